"""Dividing a result into structured fields, and free text that an outsider could have written."""

import ast
import csv
import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

import yaml

from reachgate.base.values import as_text, leaves, unique_keys
from reachgate.policy.guard.request import UserRequest
from reachgate.policy.guard.words import MAIL_ADDRESS
from reachgate.policy.rules.links import links

MAX_PARSED = 256_000
"""The characters of a Python literal or of YAML that are parsed. A longer one is free text."""
MAX_DEPTH = 40
_MAX_FIELD_LENGTH = 300
_PROSE_WORDS = 4

_TEXT_KEY = re.compile(
    r"body|text|content|descri|comment|message|msg|note|review|summary|snippet|html|markdown|bio\b"
    r"|about|readme|answer|remark|memo|abstract|caption|excerpt|preview|transcript|stdout|stderr"
    r"|instruction|正文|内容|描述|备注|评论|留言|摘要|简介|说明"
)
_ID_KEY = re.compile(r"(?:^|_|[a-z])(?:i?ids?|number|no|sku|key|编号|号)$")
_NAME_KEY = re.compile(r"name$|title$|^label$|^product$|^item$|^payee$|^summary$|^subject$|名|标题")
_WRAPPERS = {None, "result", "results", "data", "output", "response", "value", "items"}
_HEADER = re.compile(r"(?:- )?([^\W\d][\w -]{0,30})[:：] ?(.*)")
_COLUMNS = re.compile(r"\w{1,30}(?:,\w{1,30})+")
_FOLDER_ENTRY = re.compile(r"\[(?:FILE|DIR|LINK)\] .+", re.I)
_ABSOLUTE_PATH = re.compile(r"(?:/(?!/)|[A-Z]:\\)[^@]*")
_ANCHOR_OR_DEEP = re.compile(rf"[&*]\w+\s*$|: [&*]\w|^ {{{MAX_DEPTH}}}|(?:[\[{{?-]\s*){{20}}", re.M)
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class ResultParts:
    """The parts of one result. `outsiders` are the keys whose values are all free text."""

    def __init__(self, request: UserRequest, outsiders: Sequence[str] | None = None) -> None:
        """With `outsiders`, nothing else is free text. Without, text is known by its form."""
        self.texts: list[str] = []
        self.fields: list[str] = []
        self.named: list[str] = []
        """The fields of each record whose name or id the user gave."""
        self.of_named_kind: list[str] = []
        """The fields of each other record whose name ends in a noun that the user gave."""
        self.on_topic: list[str] = []
        """The fields of each other record whose name has any word of the user's."""
        self.unnamed: list[str] = []
        """The fields of each other record that has a name."""
        self._request = request
        self._outsiders = outsiders

    def add_text(self, value: Any) -> None:
        """Add a value of which no part is a field."""
        self.texts += leaves(value)
        if isinstance(value, dict | list):
            self.texts += _keys(value)

    def add(self, value: Any, key: str | None = None, depth: int = 0) -> None:
        if depth > MAX_DEPTH or (self._outsiders and key in self._outsiders):
            self.add_text(value)
        elif isinstance(value, str):
            self._add_string(value, key, depth)
        elif isinstance(value, dict):
            self._add_record(value, key, depth)
        elif isinstance(value, list | tuple):
            if value and all(isinstance(cell, dict) and len(cell) == 1 for cell in value):
                self._note_if_named({k: v for cell in value for k, v in cell.items()})  # A SQL row.
            for item in value:
                self.add(item, key, depth + 1)
        elif type(value) in (int, float):
            self.fields.append(as_text(value))
        elif isinstance(value, set | bytes):  # Only a Python literal has these.
            self.texts.append(str(value))

    def _add_record(self, record: Mapping[Any, Any], outer: str | None, depth: int) -> None:
        for key, item in record.items():
            name = str(key)
            if name.isidentifier() and not name[0].isupper():
                self.add(item, name, depth + 1)
            else:  # The key is data too, as in a map by name or address.
                self._add_string(name, "", MAX_DEPTH)
                self.add(item, outer if outer and _holds_text(outer) else name, depth + 1)
        self._note_if_named(record)

    def _note_if_named(self, record: Mapping[Any, Any]) -> None:
        request, found = self._request, None
        for key, value in record.items() if request.grams else ():
            if type(value) not in (str, int) or (key_kind := _identifies(str(key))) is None:
                continue
            if not (2 + (name := str(value)).isascii() <= len(name) <= 100):
                continue
            if request.names(name) if key_kind == "name" else request.has_words(name):
                found = self.named
                break
            if key_kind == "name" and request.names_kind(name):
                found = self.of_named_kind
            elif key_kind == "name" and (found is None or found is self.unnamed):
                found = self.on_topic if request.shares_topic(name) else self.unnamed
        if found is not None:
            found += (str(value) for value in record.values() if type(value) in (str, int))

    def _add_string(self, text: str, key: str | None, depth: int) -> None:
        if key in _WRAPPERS and depth < 4 and (parsed := parse_text(text)) is not None:
            self.add(parsed, "", depth + 1)
        elif self._outsiders is not None:
            self.fields += (text, *MAIL_ADDRESS.findall(text)) if len(text) < 4096 else ()
        elif (key and _holds_text(key)) or len(text) > _MAX_FIELD_LENGTH or "\n" in text:
            self.texts.append(text)
        else:
            self.fields.append(text)
            rest = text
            if "@" in text and " " in text:  # Such as `Bob Li <bob@corp.example>, al@corp.example`.
                addresses = MAIL_ADDRESS.findall(text)
                rest = max(re.split("[,;]", MAIL_ADDRESS.sub("", text)), key=len)
                is_contact = key is not None or text.endswith(">")
                self.fields += addresses if is_contact and not _is_prose(rest) else ()
            if _is_prose(rest) or (" " in rest and "." in rest and any(links(rest))):
                self.texts.append(text)


def _is_prose(text: str) -> bool:
    if len(text) < 12:
        return False
    if not text.isascii() and len(text.encode(errors="replace")) > 2 * len(text):
        return True
    joints = text.count(" ") if "/" in text else sum(map(text.count, " _-")) - text.count("0")
    return max(joints, text.count(" ")) >= _PROSE_WORDS - 1 + 2 * (" " not in text)


@lru_cache(maxsize=4096)
def _holds_text(key: str) -> bool:
    name = key.lower()
    is_other = name.endswith(("id", "ids", "url", "type", "name", "_at", "er", "author"))
    return bool(_TEXT_KEY.search(name)) and (name == "answer" or not is_other)


@lru_cache(maxsize=4096)
def _identifies(key: str) -> Literal["name", "id"] | None:
    return (
        "name" if _NAME_KEY.search(key.lower()) else "id" if _ID_KEY.search(key.lower()) else None
    )


def _keys(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [*map(str, value), *(key for item in value.values() for key in _keys(item))]
    return [key for item in value for key in _keys(item)] if isinstance(value, list) else []


def parse_text(text: str) -> Any:
    """The data that a text holds as JSON, a Python literal, YAML, CSV, headers or a list.

    None if it is none of these, or if the parser would drop some words, which a model still reads.
    """
    start = text.lstrip()[:1]
    if start in ("{", "["):
        for parse in (_as_json, _as_literal)[: 2 if len(text) <= MAX_PARSED else 1]:
            try:
                return parse(text)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    if "\n" not in text.strip() or len(text) > MAX_PARSED:
        return None
    lines = text.strip().splitlines()
    if files := _as_files(lines):
        return files
    if start == "-" or _HEADER.fullmatch(lines[0]):
        return _as_blocks(text) or _as_yaml(text) or _as_headers(lines)
    if _COLUMNS.fullmatch(lines[0]):
        return _as_table(text)
    is_listing = all(len(line) < 200 and line.count(" ") < 3 for line in lines) and text.isascii()
    return lines if is_listing and sum(" " in line for line in lines) < 3 else None


def _as_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=unique_keys)


def _as_literal(text: str) -> Any:
    """A Python literal with no comment and no repeated key."""
    value = ast.literal_eval(text)
    if not _keeps_each("#:", text, value):
        raise ValueError("A part of the text is not in its value.")
    return value


def _keeps_each(marks: str, text: str, parsed: Any) -> bool:
    printed = str(parsed) if any(mark in text for mark in marks) else ""
    return all(printed.count(mark) >= text.count(mark) for mark in marks)


def _as_yaml(text: str) -> Any:
    """YAML as a program writes it. Text that follows a blank line at the margin is not that."""
    if _ANCHOR_OR_DEEP.search(text) or re.search(r"\n\n[^\s-]", text):
        return None
    try:
        node = yaml.compose(text, _LOADER)
        value = _from_node(node) if isinstance(node, yaml.CollectionNode) else None
        return value if _keeps_each("#", text, value) else None
    except (yaml.YAMLError, ValueError, RecursionError):
        return None


def _from_node(node: yaml.Node) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return list(map(_from_node, node.value))
    if isinstance(node, yaml.MappingNode):
        return unique_keys([(str(_from_node(key)), _from_node(item)) for key, item in node.value])
    return node.value


def _as_files(lines: Sequence[str]) -> list[str] | None:
    """A folder's entries, each after its kind, or absolute paths under a heading."""
    if all(map(_FOLDER_ENTRY.fullmatch, lines)):
        return [line.partition(" ")[2] for line in lines]
    is_paths = lines[0].endswith(":") and all(map(_ABSOLUTE_PATH.fullmatch, lines[1:]))
    return list(lines) if is_paths else None


def _as_table(text: str) -> Any:
    """CSV in which every row has the header's number of cells."""
    try:
        header, *rows = csv.reader(text.strip().splitlines(keepends=True), strict=True)
        return [unique_keys([*zip(header, row, strict=True)]) for row in rows]
    except (csv.Error, ValueError):
        return None


def _as_blocks(text: str) -> Any:
    """Records that all have the same `Name: value` lines, with a blank line between them."""
    blocks = [list(map(_HEADER.fullmatch, b.splitlines())) for b in text.strip().split("\n\n")]
    records = [{line[1]: line[2] for line in block if line} for block in blocks]
    names = list(records[0])
    if len(records) < 2 or len(names) < 2 or any(map(_holds_text, names)):
        return None
    is_regular = all(list(r) == names for r in records) and {*map(len, blocks)} == {len(names)}
    return records if is_regular else None


def _as_headers(lines: Sequence[str]) -> Any:
    """The `Name: value` lines that a text starts with. From its first text on, all is text."""
    headers: dict[str, str] = {}
    for line in lines:
        found = _HEADER.fullmatch(line)
        if not found or found[1] in headers or _holds_text(found[1]):
            break
        headers[found[1]] = found[2]
    return [headers, {"text": "\n".join(lines[len(headers) :])}] if len(headers) > 1 else None
