"""Where a value came from, and what has succeeded in a run.

A run remembers *marks*: short texts that each state one such fact. The store keeps only their
keyed digests. The user's messages are kept whole, and `search` looks for values in them.

A near miss, such as a link in another letter case, is unknown: it meets no allow, and fires a deny.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import lru_cache
from typing import Any

from reachgate.base.values import as_text, canonical, leaves
from reachgate.policy.provenance.marks import Mark, MarkKind
from reachgate.policy.provenance.search import LINK_TAIL, SCHEME, SearchableText, TextSearch

REQUEST = "request"
MAX_VALUES_PER_RESULT = 10_000
MAX_VALUE_LENGTH = 4096
MAX_LOOKUPS = 20_000
"""The most values that one call looks up in the run's marks. The store is locked meanwhile."""

_FULL_WIDTH = re.compile(r"[０-９Ａ-Ｚａ-ｚ＠．]+")


class ProvenanceLookup:
    """One call's questions about where its values came from. Past the limits, it cannot tell."""

    def __init__(self, request: Sequence[str], remembers: Callable[[Mark], bool | None]) -> None:
        self._request = tuple(request)
        self._remembers = remembers
        # Not a `cached_property`: on Python 3.11 its lock would make other calls wait for this one.
        self._search: TextSearch | None = None
        self._said: dict[str, bool | None] = {}
        self._marks: dict[Mark, bool | None] = {}

    def vouches(self, source: str, value: str | float) -> bool | None:
        if source == REQUEST:
            found = [self._was_said(words) for words in _spellings(value)]
            return True if True in found else None if None in found else False
        text = as_text(value)
        if len(text) > MAX_VALUE_LENGTH:
            return None
        known = self._has(_value_mark(source, text))
        if not known:
            return None if self._has(_gap_mark(source)) is not False else known
        scheme = "http" if text[:5].lower() == "http:" else "https"
        if not _is_link(text) or self._has(_link_mark(source, text, scheme)):
            return True
        # A bare host has no link marks, and nor has a run that version 0.1.0 stored.
        return True if self._has(_is_link_mark(source, text)) is False else None

    def _was_said(self, words: str) -> bool | None:
        if words not in self._said:
            self._search = self._search or TextSearch(_searchable_request(self._request))
            has_letters = any(map(str.isalnum, _loosely(words)))
            self._said[words] = has_letters and self._search.finds(words)
        return self._said[words]

    def _has(self, mark: Mark) -> bool | None:
        if mark not in self._marks and len(self._marks) < MAX_LOOKUPS:
            self._marks[mark] = self._remembers(mark)
        return self._marks.get(mark)


@lru_cache(maxsize=8)
def _searchable_request(request: tuple[str, ...]) -> SearchableText:
    """Each message as typed, and with full-width letters and digits as their plain forms."""
    plain = (_FULL_WIDTH.sub(lambda m: unicodedata.normalize("NFKC", m[0]), t) for t in request)
    return SearchableText.of(dict.fromkeys([*request, *plain]))


def _spellings(value: str | float) -> list[str]:
    spellings = [as_text(value)]
    if not isinstance(value, str) and abs(value) < 1e21:  # As amounts are written: 1,200 and 20.50.
        fixed = (f"{value:{commas}.{places}f}" for commas in ("", ",") for places in (0, 1, 2))
        spellings += [text for text in fixed if float(text.replace(",", "")) == value]
    return spellings


def _loosely(text: str) -> str:
    """A value without its letter case and its leading `http://` or `https://`."""
    return text[scheme.end() :].lower() if (scheme := SCHEME.match(text)) else text.lower()


def _is_link(text: str) -> bool:
    return bool(SCHEME.match(text) or LINK_TAIL.search(text))


def _value_mark(source: str, text: str) -> Mark:
    return Mark.of(MarkKind.VALUE, source, _loosely(text))


def _link_mark(source: str, text: str, scheme: str) -> Mark:
    tails = " ".join(LINK_TAIL.findall(SCHEME.sub(".", text)))
    return Mark.of(MarkKind(scheme), source, _loosely(text), tails)


def _is_link_mark(source: str, text: str) -> Mark:
    return Mark.of(MarkKind.IS_LINK, source, _loosely(text))


def _gap_mark(source: str) -> Mark:
    return Mark.of(MarkKind.GAP, source)


def success_mark(operation: str, same: Sequence[str], arguments: Mapping[str, Any]) -> Mark | None:
    """The mark of a call that succeeded. None when one of the arguments to compare is absent."""
    values = {name: arguments.get(name) for name in same}
    if any(value is None or value == [] for value in values.values()):
        return None
    return Mark.of(MarkKind.SUCCESS, operation, canonical(values))


def value_marks(
    operation: str, fields: Set[str | None], arguments: Mapping[str, Any], result: Any
) -> Iterator[Mark]:
    """The marks that a result earns, for the `fields` that rules name. None is the whole result."""
    sent = dict.fromkeys([*leaves(arguments), *_inner_keys(list(arguments.values()))])
    whole_echoes, said = set(map(_loosely, sent)), SearchableText.of(sent)
    for field in fields:
        echoes = TextSearch(said)
        source = operation if field is None else f"{operation}:{field}"
        found = list(_under(field, result))
        # A named field can be a map by address or id, such as who has which rights.
        keys = [key for value in found if field and isinstance(value, dict) for key in value]
        values = dict.fromkeys(leaves([found, keys]))
        kept = [value for value in values if 0 < len(_loosely(value)) <= MAX_VALUE_LENGTH]
        if len(kept) > MAX_VALUES_PER_RESULT:
            yield _gap_mark(source)
        for value in kept[:MAX_VALUES_PER_RESULT]:
            is_echo = _loosely(value) in whole_echoes or echoes.finds_loosely(value)
            if is_echo is None:
                yield _gap_mark(source)
            elif not is_echo:
                yield from _marks_of(source, value)


def _marks_of(source: str, text: str) -> Iterator[Mark]:
    """The marks that one value gives.

    A link vouches for itself over `https`, and over `http` unless it said `https`.
    """
    yield _value_mark(source, text)
    if _is_link(text):
        yield _is_link_mark(source, text)
        yield _link_mark(source, text, "https")
        if text[:6].lower() != "https:":
            yield _link_mark(source, text, "http")


def _inner_keys(value: Any) -> Iterator[str]:
    """The keys of all objects in a value. Where any key is allowed, the agent chooses them."""
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _inner_keys(item)


def _under(field: str | None, value: Any) -> Iterator[Any]:
    if field is None:
        yield value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _under(None if key == field else field, item)
    elif isinstance(value, list):
        for item in value:
            yield from _under(field, item)
