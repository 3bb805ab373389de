"""Finding a value in a text as whole words, and not as a piece of a longer name or address."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from reachgate.base.lazy_patterns import lazy_pattern
from reachgate.policy.provenance.unspaced import UNSPACED, is_whole

MAX_SEARCHED = 500_000_000
"""The most characters that one call searches. The text counts once for each value."""

SCHEME = lazy_pattern(r"https?://", re.I | re.A)
LINK_TAIL = lazy_pattern(r"(?:\.[^\W_]{1,63}+|://[^\s/?#]{1,255}+|:[0-9]{1,5}+)([/?#]\S*)")
"""The pattern for a link's path and query, where letter case matters."""

_NEAR_MISS = 1000
"""Finding a value inside a longer word costs about as much as passing this many characters."""
_WORD_CHECK = 50_000
"""The same for a look into the dictionary."""
# No value can hold a lone surrogate, so these stand for nothing else.
_BETWEEN_TEXTS, _HTTP, _HTTPS = "\ud800", "\ud801", "\ud802"
_WORD = rf"[^\W{UNSPACED}]"
_JOINERS = r"[.@+/?=&#%~'-]"
_UNSPACED = lazy_pattern(f"[{UNSPACED}]")
_LINK = lazy_pattern(r"[a-z0-9.-]+\.[a-z]+(:[0-9]+)?[/?]")
_LINK_GOES_ON = lazy_pattern(rf"{_JOINERS}{{0,8}}\w")
_POSSESSIVE = rf"'s(?!{_JOINERS}{{0,8}}{_WORD})"
_GOES_ON = lazy_pattern(
    rf"(?!{_POSSESSIVE}){_JOINERS}{{0,8}}{_WORD}|:{_WORD}|(?<=[0-9]),[0-9]{{3}}"
)
_WENT_BEFORE = lazy_pattern(rf"{_WORD}{_JOINERS}{{0,8}}\Z")
_DIGITS_BEFORE = lazy_pattern(r"[0-9](:[0-9]|,[0-9]{3})")


class SearchableText(NamedTuple):
    """A text in two spellings of the same length."""

    exact: str
    """With one character for each `http://` and `https://`."""
    loose: str
    """In lower case, with a space for each."""

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        text = _BETWEEN_TEXTS.join(texts).replace("İ", "İ".lower())  # The one that grows.
        exact = SCHEME.sub(lambda found: _HTTP if len(found[0]) == 7 else _HTTPS, text)
        return cls(exact, exact.lower().replace(_HTTP, " ").replace(_HTTPS, " "))


class TextSearch:
    """A search for values in one text, with a bound on the work: the agent picks how many."""

    def __init__(self, text: SearchableText) -> None:
        self._text = text
        self._remaining = MAX_SEARCHED

    def finds(self, value: str) -> bool | None:
        """Whether the value is there. None for a near miss, or past the bound."""
        wanted, near_miss = SearchableText.of([value]), False
        skip = wanted.exact.startswith((_HTTP, _HTTPS))
        words = wanted.loose[skip:]
        for start in self._places(words):
            if self._is_same_link(wanted.exact, start - skip):
                self._remaining -= _WORD_CHECK * (not words.isascii())
                if is_whole(self._text.loose, start, start + len(words)):
                    return True
            near_miss = True
        return None if near_miss or self._remaining <= 0 else False

    def finds_loosely(self, value: str) -> bool | None:
        """Whether the value or a near miss is there. None past the bound."""
        wanted = SearchableText.of([value])
        skip = wanted.exact.startswith((_HTTP, _HTTPS))
        if next(self._places(wanted.loose[skip:]), None) is not None:
            return True
        return None if self._remaining <= 0 else False

    def _places(self, words: str) -> Iterator[int]:
        """Where the words start, as far as spaces and punctuation show them to be whole."""
        text, position = self._text.loose, 0
        open_start = not _UNSPACED.match(words[0])
        goes_on = (_LINK.match(words) and _LINK_GOES_ON) if _UNSPACED.match(words[-1]) else _GOES_ON
        while self._remaining > 0:
            start = text.find(words, position)
            self._remaining -= (len(text) if start < 0 else start) - position
            if start < 0:
                return
            before = open_start and (
                _WENT_BEFORE.search(text, max(0, start - 9), start)
                or (start > 1 and _DIGITS_BEFORE.match(text, start - 2))
            )
            if not before and not (goes_on and goes_on.match(text, start + len(words))):
                yield start
            self._remaining -= _NEAR_MISS + len(words)
            position = start + 1

    def _is_same_link(self, wanted: str, start: int) -> bool:
        """Whether each link in the value has the text's path and query, and has kept `https`."""
        text = self._text.exact
        for scheme in re.finditer(_HTTP, wanted):
            if start + scheme.start() >= 0 and text[start + scheme.start()] == _HTTPS:
                return False
        tails = LINK_TAIL.finditer(wanted.replace(_HTTP, ".").replace(_HTTPS, "."))
        return all(
            text.startswith(wanted[tail.start(1) : tail.end(1)], start + tail.start(1))
            for tail in tails
        )
