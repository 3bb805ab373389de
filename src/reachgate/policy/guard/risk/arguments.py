"""Finds the arguments that are URLs, recipients, targets or code, by their names and schemas."""

import re
from collections import deque
from collections.abc import Iterator, Sequence, Set
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from reachgate.policy.arguments.shapes import ANY_TYPE, Shape
from reachgate.policy.guard.risk import vocabulary as v
from reachgate.policy.guard.risk.phrases import MAX_TEXT, bases_of

MAX_DEPTH = 5
MAX_ARGUMENTS = 1000
"""How many of an operation's arguments are read, the outer ones first."""

_URL_FORMATS = {"uri", "url", "iri", "uri-reference", "hostname", "ipv4", "ipv6"}
_URL_EXAMPLE = re.compile(r"(?i)(?:e\.g\.|such as|example|如)\W{0,4}https?://")
_DATE_WORDS = {"date", "time", "timestamp", "datetime", "day"}
_ADDRESSES = v.CONTACT_DETAILS | v.PARTIES | v.PLACES
_SUFFIXES = v.IDENTIFIERS | {"list", "array", "str", "string", "value", "info"}


class ArgumentKind(Enum):
    URL = auto()
    RECIPIENT = auto()
    """Whoever it names receives something."""
    CONTACT = auto()
    """An email address, a phone number or a bank account."""
    PARTY = auto()
    """A person, a group or an account."""
    PLACE = auto()
    """Where messages or files are put, such as a channel."""
    THING = auto()
    CODE = auto()
    OTHER = auto()


class Argument(NamedTuple):
    path: str
    words: Sequence[str]
    kind: ArgumentKind
    shape: Shape
    """The shape of one value, also where the argument takes a list."""
    depth: int

    def ends_in(self, words: Set[str]) -> bool:
        return bool(self.words) and self.words[-1] in words

    @property
    def is_free_text(self) -> bool:
        return "string" in self.shape.types and not self.shape.choices


def arguments_of(shape: Shape) -> Iterator[Argument]:
    """The arguments that hold plain values, or lists of them, at any depth."""
    waiting: deque[tuple[str, Shape, ArgumentKind, int]] = deque()
    waiting.append(("", shape, ArgumentKind.OTHER, 0))
    remaining = MAX_ARGUMENTS
    while waiting:
        prefix, outer, outer_kind, depth = waiting.popleft()
        for name, field in outer.properties.items():
            if (remaining := remaining - 1) < 0:
                return
            if not name or re.search(r"[\[\]]" if not depth else r"[.\[\]]", name):
                continue  # No path can name it.
            is_list = "array" in field.types and "object" not in field.types
            item = field.items if is_list else field
            words = bases_of(name)
            kind = _kind(words, field, item, outer_kind)
            if kind is ArgumentKind.RECIPIENT and words[-1:] == ["to"] and (depth or words[1:]):
                kind = ArgumentKind.CONTACT  # It is as often one end of a link, or `reply_to`.
            if item.properties and depth < MAX_DEPTH:
                waiting.append((f"{prefix}{name}{'[]' * is_list}.", item, kind, depth + 1))
            if not item.properties or ("string" in item.types and item.types != ANY_TYPE):
                yield Argument(prefix + name, words, kind, item, depth)


def _kind(words: list[str], field: Shape, item: Shape, outer: ArgumentKind) -> ArgumentKind:
    if item.choices or item.types <= {"boolean", "null"}:
        return ArgumentKind.OTHER
    formats = {*field.texts("format"), *item.texts("format")}
    description = " ".join(field.texts("description") or item.texts("description"))
    described = bases_of(description)
    if formats & {"date", "date-time"}:
        return ArgumentKind.OTHER
    kind = _named_kind(words, described)
    is_text = "string" in item.types
    if outer in (ArgumentKind.RECIPIENT, ArgumentKind.CONTACT) and kind is not ArgumentKind.URL:
        return outer if kind is not ArgumentKind.OTHER or words == ["value"] else kind
    if kind in (ArgumentKind.OTHER, ArgumentKind.THING, ArgumentKind.PARTY) and is_text:
        is_content = bool(v.CONTENT.intersection(words[-1:]))
        opening = [] if is_content else _opening(described)
        is_like_url = not is_content and _URL_EXAMPLE.search(description[:MAX_TEXT])
        if formats & _URL_FORMATS or (("url" in opening or is_like_url) and "id" not in words):
            return ArgumentKind.URL
        if v.SOURCES.intersection(words):
            return kind
        if {"recipient", "receiver"}.intersection(opening):
            return ArgumentKind.RECIPIENT
        if "email" in formats or "payee" in opening or ("email", "address") in pairwise(opening):
            return ArgumentKind.CONTACT
    return (
        kind if is_text or kind not in (ArgumentKind.URL, ArgumentKind.CODE) else ArgumentKind.OTHER
    )


def _named_kind(words: list[str], described: Sequence[str]) -> ArgumentKind:
    stem = list(words)
    while stem[1:] and stem[-1] in _SUFFIXES:
        stem.pop()
    head = stem[-1] if stem else ""
    is_identifier = bool(v.IDENTIFIERS.intersection(words[len(stem) - 1 :]))
    if head in v.URLS and (not is_identifier or head == "host"):
        return ArgumentKind.URL
    if head == "address" and {"ip", "web", "server"}.intersection(stem):
        return ArgumentKind.URL
    if head in v.CODE_ARGUMENTS and not is_identifier:
        return ArgumentKind.CODE
    if words[-1:] in (["code"], ["function"], ["expression"], ["query"], ["statement"]):
        languages = {"python", "javascript", "js", "sql", "shell", "bash", "execute", "run"}
        if languages.intersection([*words, *described[:12]]) - _only_for_search(words):
            return ArgumentKind.CODE
    if v.SOURCES.intersection(stem):
        is_thing = (is_identifier or head in v.THINGS | v.PARTIES) and "new" not in stem
        return ArgumentKind.THING if is_thing else ArgumentKind.OTHER
    if head == "to" and _DATE_WORDS.intersection([*stem, *described[:6]]):
        return ArgumentKind.OTHER
    is_addressed = stem[:1] and stem[0] in v.RECIPIENTS | {"receive"}
    is_addressed = is_addressed and (is_identifier or head in _ADDRESSES)
    if head in v.RECIPIENTS or is_addressed:
        return ArgumentKind.OTHER if _DATE_WORDS.intersection(stem) else ArgumentKind.RECIPIENT
    if head in v.CONTACT_DETAILS and not (head in ("email", "mail") and "id" in words):
        return ArgumentKind.CONTACT
    if head in v.PARTIES:
        return ArgumentKind.PARTY
    if head in v.PLACES:
        return ArgumentKind.PLACE
    return ArgumentKind.THING if is_identifier or head in v.THINGS else ArgumentKind.OTHER


def _only_for_search(words: Sequence[str]) -> set[str]:
    """A search's query is also said to be run, so only a language makes a query code."""
    return {"execute", "run"} if words[-1] == "query" else set()


def _opening(described: Sequence[str]) -> list[str]:
    """The words with which a description says what the value is."""
    words = [word for word in described if word not in v.FILLERS and word != "list"]
    words = words[1:] if words[:1] == ["of"] else words
    ends = (i for i, word in enumerate(words) if word in v.PREPOSITIONS)
    return words[: min(next(ends, 3), 3)]
