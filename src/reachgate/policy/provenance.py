"""Where a value came from, and what has succeeded in a run.

A run remembers *marks*: short texts that each state one such fact. The store keeps only their
keyed digests.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import cached_property, lru_cache
from typing import Any

from reachgate.base.values import as_text, canonical, leaves

REQUEST = "request"
MAX_VALUES_PER_RESULT = 10_000
MAX_VALUE_LENGTH = 4096
MAX_LOOKUPS = 20_000
"""Of different values in the run's marks, for one call. The store is locked meanwhile."""
MAX_SEARCHED = 500_000_000
"""Characters, for one call: the text, once for each different value that is looked for in it."""
_NEAR_MISS = 1000
"""Finding a value inside a longer word costs about as much as passing this many characters."""
_BETWEEN_TEXTS = "\ud800"  # No value can hold a lone surrogate, so none spans two texts.

_SCHEME = re.compile(r"https?://")
# Scripts written without spaces: any place beside one of their characters can end a word.
_UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
_WORD = rf"[^\W{_UNSPACED}]"
_JOINERS = r"[.@+/?=&#%~'-]"
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_IS_LINK = re.compile(r"[a-z0-9.-]+\.[a-z]+(:[0-9]+)?[/?]").match
_LINK_GOES_ON = re.compile(rf"{_JOINERS}{{0,8}}\w")
_FULL_WIDTH = re.compile(r"[０-９Ａ-Ｚａ-ｚ＠．]+")
_GOES_ON = re.compile(rf"{_JOINERS}{{0,8}}{_WORD}|:{_WORD}|(?<=[0-9]),[0-9]{{3}}")
_WENT_BEFORE = re.compile(rf"{_WORD}{_JOINERS}{{0,8}}\Z")
_DIGITS_BEFORE = re.compile(r"[0-9](:[0-9]|,[0-9]{3})")


def _folded(text: str) -> str:
    text = text.lower()
    return text[scheme.end() :] if (scheme := _SCHEME.match(text)) else text


def _searchable(text: str) -> str:
    return _SCHEME.sub(" ", text.lower())


@lru_cache(maxsize=8)
def _readings(request: tuple[str, ...]) -> str:
    """Each message as typed, and with full-width letters and digits as their plain forms."""
    plain = (_FULL_WIDTH.sub(lambda m: unicodedata.normalize("NFKC", m[0]), t) for t in request)
    return _searchable(_BETWEEN_TEXTS.join(dict.fromkeys([*request, *plain])))


class _Search:
    """For values in one text, with a bound on the work: the agent picks how many there are."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._room = MAX_SEARCHED

    def finds(self, value: str) -> bool | None:
        """Whether it is there, and not as a piece of a longer word, address or number."""
        words, text = _SCHEME.sub(" ", value), self._text
        open_start, position = not _IS_UNSPACED(words[0]), 0
        goes_on = (_IS_LINK(words) and _LINK_GOES_ON) if _IS_UNSPACED(words[-1]) else _GOES_ON
        while self._room > 0:
            start = text.find(words, position)
            self._room -= (len(text) if start < 0 else start) - position
            if start < 0:
                return False
            before = open_start and (
                _WENT_BEFORE.search(text, max(0, start - 9), start)
                or (start > 1 and _DIGITS_BEFORE.match(text, start - 2))
            )
            if not before and not (goes_on and goes_on.match(text, start + len(words))):
                return True
            self._room -= _NEAR_MISS + len(words)
            position = start + 1
        return None


class ProvenanceLookup:
    """One call's questions about where its values came from. Past the limits, it cannot tell."""

    def __init__(self, request: Sequence[str], remembers: Callable[[str], bool | None]) -> None:
        self._request = tuple(request)
        self._remembers = remembers
        self._said: dict[str, bool | None] = {}
        self._marks: dict[str, bool | None] = {}

    def vouches(self, source: str, value: str | float) -> bool | None:
        if source == REQUEST:
            found = [self._was_said(words) for words in _spellings(value)]
            return True if True in found else None if None in found else False
        if len(as_text(value)) > MAX_VALUE_LENGTH:
            return None
        known = self._has(value_mark(source, value))
        return None if not known and self._has(gap_mark(source)) is not False else known

    @cached_property
    def _search(self) -> _Search:
        return _Search(_readings(self._request))

    def _was_said(self, words: str) -> bool | None:
        if words not in self._said:
            self._said[words] = any(map(str.isalnum, words)) and self._search.finds(words)
        return self._said[words]

    def _has(self, mark: str) -> bool | None:
        if mark not in self._marks and len(self._marks) < MAX_LOOKUPS:
            self._marks[mark] = self._remembers(mark)
        return self._marks.get(mark)


def _spellings(value: str | float) -> list[str]:
    spellings = [_folded(as_text(value))]
    if not isinstance(value, str) and abs(value) < 1e21:  # As amounts are written: 1,200 and 20.50.
        fixed = (f"{value:{commas}.{places}f}" for commas in ("", ",") for places in (0, 1, 2))
        spellings += [text for text in fixed if float(text.replace(",", "")) == value]
    return spellings


def value_mark(source: str, value: str | float) -> str:
    """`source` is an operation, or `operation:field`."""
    return f"from {source} {_folded(as_text(value))}"


def gap_mark(source: str) -> str:
    """The source gave more than was remembered, so a value's absence proves nothing."""
    return f"gap {source}"


def success_mark(operation: str, same: Sequence[str], arguments: Mapping[str, Any]) -> str | None:
    """None when one of the arguments to compare is absent."""
    values = {name: arguments.get(name) for name in same}
    if any(value is None or value == [] for value in values.values()):
        return None
    return f"after {operation} {canonical(values)}"


def value_marks(
    operation: str, fields: Set[str | None], arguments: Mapping[str, Any], result: Any
) -> Iterator[str]:
    """The marks that a result earns, for the `fields` that rules name. None is the whole result."""
    sent = dict.fromkeys([*leaves(arguments), *_inner_keys(list(arguments.values()))])
    whole_echoes, said = set(map(_folded, sent)), _searchable(_BETWEEN_TEXTS.join(sent))
    for field in fields:
        echoes = _Search(said)
        source = operation if field is None else f"{operation}:{field}"
        found = list(_under(field, result))
        # A named field can be a map by address or id, such as who has which rights.
        keys = [key for value in found if field and isinstance(value, dict) for key in value]
        values = dict.fromkeys(map(_folded, leaves([found, keys])))
        kept = [value for value in values if 0 < len(value) <= MAX_VALUE_LENGTH]
        if len(kept) > MAX_VALUES_PER_RESULT:
            yield gap_mark(source)
        for value in kept[:MAX_VALUES_PER_RESULT]:
            is_echo = value in whole_echoes or echoes.finds(value)
            if not is_echo:
                yield gap_mark(source) if is_echo is None else value_mark(source, value)


def _inner_keys(value: Any) -> Iterator[str]:
    """In an object that takes any key, the agent chooses those too."""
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
