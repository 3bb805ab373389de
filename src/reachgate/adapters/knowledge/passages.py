"""A file of the knowledge base, cut into the passages that a search can find."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import yaml

from reachgate.adapters.field_mask import FieldMask
from reachgate.base.values import float_or_text, parse_json, without_half_characters

PASSAGE_LENGTH = 2000
_MARKDOWN, _TEXT, _RECORDS = (".md", ".markdown"), (".txt",), (".jsonl", ".ndjson")
SUFFIXES = _MARKDOWN + _TEXT + _RECORDS
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?\n)---[ \t]*(\n|\Z)", re.S)
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(.*)")
_FENCE = re.compile(r"[ \t]*(`{3,}(?!.*`)|~{3,})")

Passage = dict[str, Any]


def passages(
    path: str, text: str, problems: list[str], mask: FieldMask
) -> Iterator[tuple[int, Passage]]:
    """A file's masked passages, each with its first line. Unreadable lines go into `problems`."""
    is_records = path.lower().endswith(_RECORDS)
    found = _records(path, text, problems) if is_records else _document(path, mask.lines(text))
    return ((line, mask.data(passage) if mask else passage) for line, passage in found)


def _records(path: str, text: str, problems: list[str]) -> Iterator[tuple[int, Passage]]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            record = _record(line) if line.strip() else {}
        except ValueError as error:
            problems.append(f"{path}:{number} is not valid JSON: {getattr(error, 'msg', error)}")
            continue
        if record:
            yield number, record if isinstance(record, dict) else {"text": record}


def _record(line: str) -> Any:
    """A line's value, read as a tool's result is: NaN is null, and a long decimal is text."""
    return parse_json(without_half_characters(line), float_or_text, lambda _: None)


def _document(path: str, text: str) -> Iterator[tuple[int, Passage]]:
    """A document's passages: one for each section, titled with the headings above it."""
    is_markdown = path.lower().endswith(_MARKDOWN)
    metadata, text = _front_matter(text) if is_markdown else ({}, text)
    votes = {"votes": metadata["votes"]} if type(metadata.get("votes")) in (int, float) else {}
    named = [metadata["title"]] if isinstance(metadata.get("title"), str) else []
    sections = itertools.chain(_sections(text) if is_markdown else [(1, [], text)], [(0, [], "")])
    for (line, headings, body), (_, following, _) in itertools.pairwise(sections):
        title = " > ".join(dict.fromkeys(named + headings)) or PurePosixPath(path).stem
        if headings and not body.strip() and following[: len(headings)] != headings:
            yield line - 1, {"title": title, "text": "", **votes}  # No other passage has its words.
        for piece in _pieces(body):
            if piece.strip():
                blank = piece[: len(piece) - len(piece.lstrip())].count("\n")
                yield line + blank, {"title": title, "text": piece.strip(), **votes}
            line += piece.count("\n")


def _front_matter(text: str) -> tuple[dict[str, Any], str]:
    """A document's front matter, and its text with blank lines in the front matter's place."""
    if found := _FRONT_MATTER.match(text[:10_000]):
        with contextlib.suppress(yaml.YAMLError, ValueError, RecursionError):
            if isinstance(metadata := yaml.safe_load(found[1]), dict):
                return metadata, "\n" * found[0].count("\n") + text[found.end() :]
    return {}, text


def _sections(text: str) -> Iterator[tuple[int, list[str], str]]:
    """Each section's first line, headings and text. A `#` in a code block is no heading."""
    headings: dict[int, str] = {}
    start, fence = 1, ""
    lines: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not fence and (heading := _HEADING.match(line)):
            yield start, list(headings.values()), "\n".join(lines)
            level = len(heading[1])
            headings = {above: words for above, words in headings.items() if above < level}
            headings[level] = heading[2].strip()[:200]
            start, lines = number + 1, []
            continue
        if (edge := _FENCE.match(line)) and edge[1].startswith(fence):
            fence = "" if fence else edge[1]
        lines.append(line)
    yield start, list(headings.values()), "\n".join(lines)


def _pieces(text: str) -> Iterator[str]:
    """Split a long text at the end of a paragraph, or else of a line, a sentence or a word."""
    at = 0
    while len(text) - at > PASSAGE_LENGTH:
        window = (at + PASSAGE_LENGTH // 4, at + PASSAGE_LENGTH)
        ends = (text.rfind(mark, *window) + 1 for mark in ("\n\n", "\n", "。", ". ", "，", " "))
        end = next(filter(None, ends), window[1])
        yield text[at:end]
        at = end
    yield text[at:]
