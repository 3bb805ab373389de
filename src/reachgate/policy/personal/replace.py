"""Replacing the personal data in JSON values by masks and tokens."""

import base64
import contextlib
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any, NamedTuple

from reachgate.base.large_values import json_pieces
from reachgate.base.text import MASK
from reachgate.base.values import as_text
from reachgate.policy.personal.credentials import is_secret_key
from reachgate.policy.personal.echoes import Echoes, HiddenValue
from reachgate.policy.personal.finders import find_built_in, find_pattern, is_label
from reachgate.policy.personal.folding import FoldedText, folded_pattern
from reachgate.policy.personal.kinds import (
    CARD,
    CN_ID,
    EMAIL,
    IBAN,
    PHONE,
    TOKEN,
    TOKEN_PREFIX,
    Find,
    RedactStyle,
    kind_of,
    token_of,
)
from reachgate.policy.personal.redaction import Redaction

MAX_TOKENS = 10_000
"""The most values that get tokens in one result or message. Further ones are masked."""
PARTIAL_MASK = re.compile(r"[^\W_]{0,4}\*{4}[0-9A-Z]{4}|\w\*{3}@[\w.-]+")

_MIN_BUILT_IN = 4
_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?')
_JSON_NUMBER_START = re.compile(r'[^\\]":\s?$')
_JSON_KEY = re.compile(r'[{,]\s*"([^"\\]+)":\s?"?$')
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
_MIN_BINARY = 64
_TYPE_KEYS = {"data": "mimeType", "base64": "content_type"}
"""The keys that hold base64 in MCP and in the `http` adapter, each with the key of its type."""
_VALUE_KEYS = frozenset({"value", "number", "num", "no", "home", "work", "值", "号码"})
"""Keys that do not say what they hold. The key around them may, or the value of a naming key."""
_NAMING_KEYS = frozenset({"name", "key", "type", "field", "label"})

Signer = Callable[[str, str], str]
"""A function that gives the hex digest of a kind and a value. Each run has its own."""


class NewToken(NamedTuple):
    value: HiddenValue
    is_field: bool
    """Whether the value filled a whole field, and was not only mentioned in a text."""


class Replacer:
    """Redacts values, and remembers what it found. With no `sign`, a new token becomes a mask.

    So does the token of a value that the agent has `typed`, which would confirm a guess.
    """

    def __init__(
        self,
        redaction: Redaction,
        revealed: Mapping[str, HiddenValue] | None = None,
        sign: Signer | None = None,
        typed: Container[str] = (),
    ) -> None:
        self._typed = typed
        self._redaction, self._revealed, self._sign = redaction, revealed, sign
        self._echoes: Echoes | None = None
        self.found: set[str] = set()
        self.tokens: dict[str, NewToken] = {}

    def __call__(self, value: Any) -> Any:
        """A copy with each find replaced, in keys too. With nothing to look for, the same value."""
        if self._revealed:
            self._echoes = Echoes(self._revealed, FoldedText("".join(json_pieces(value))).text)
        return self._value(value, "") if self._redaction or self._revealed else value

    def _value(self, value: Any, key: str, label: str = "") -> Any:
        if isinstance(value, str):
            return self._text(value, key, label)
        if isinstance(value, dict):
            return self._object(value, label or key)
        if isinstance(value, list | tuple):
            return [self._value(item, key, label) for item in value]
        if type(value) in (int, float):
            text = as_text(value)
            return value if (shown := self._text(text, key, label)) == text else shown
        return value

    def _object(self, given: dict[str, Any], outer_key: str) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        for number, (key, item) in enumerate(given.items(), 1):
            name = self._text(key, "")
            if name != key and (name in shown or name in given):  # No entry may be lost.
                name = f"{name} ({number})"
            if isinstance(item, str) and (key == "blob" or _TYPE_KEYS.get(key) in given):
                shown[name] = self._encoded(item)
            elif key == "rows" and _is_table(columns := given.get("columns", ""), item):
                shown[name] = [list(map(self._value, row, map(str, columns))) for row in item]
            else:
                label = _label(given, key, outer_key) if key.lower() in _VALUE_KEYS else ""
                shown[name] = self._value(item, key, label)
        return shown

    def _encoded(self, encoded: str) -> str:
        """Content in base64. Text is redacted within it, and a picture is left whole."""
        with contextlib.suppress(ValueError):
            text = base64.b64decode(encoded).decode()
            if self._revealed:
                inner = Replacer(Redaction(), self._revealed, typed=self._typed)
                encoded = _encode(text := inner(text))
                self.found |= inner.found
            if (shown := self._text(text, "")) != text:
                return _encode(shown)
        is_binary = len(encoded) >= _MIN_BINARY and _BASE64.fullmatch(encoded)
        return encoded if is_binary else self._text(encoded, "")

    def _text(self, text: str, key: str, label: str = "") -> str:
        if len(text) < _MIN_BUILT_IN and not (self._redaction.patterns or self._revealed):
            return text
        finds = self.finds(text, key, label)
        if not finds:
            return text
        pieces, position, is_bare = list[str](), 0, _bare_json_numbers(text)
        for find, written in finds:
            self.found.add(find.kind)
            shown = self._replacement(find, written, len(text.strip()) == find.end - find.start)
            pieces += text[position : find.start], f'"{shown}"' if is_bare(find) else shown
            position = find.end
        return "".join([*pieces, text[position:]])

    def finds(self, text: str, key: str = "", label: str = "") -> list[tuple[Find, str]]:
        """The finds in order, each with its folded text. Those that overlap become one.

        `label` says what the text is, if its key does not.
        """
        merged: list[tuple[Find, str]] = []
        found = self._all_finds(text, key, label or key)
        ordered = sorted(found, key=lambda e: (e[0].start, -e[0].end))
        for find, written in _outside_tokens(text, ordered):
            if not merged or find.start >= merged[-1][0].end:
                merged.append((find, written))
                continue
            last, last_written = merged[-1]
            if self._is_echo(find) and find.kind == last.kind:
                last = last._replace(normal=find.normal)
            elif find.end > last.end:  # The whole is neither of the two values.
                last = last._replace(normal="")
            merged[-1] = last._replace(end=max(last.end, find.end)), last_written
        return merged

    def _all_finds(self, text: str, key: str, label: str) -> Iterator[tuple[Find, str]]:
        folded, redaction = FoldedText(text), self._redaction
        finds = list(find_built_in(folded.text, redaction.styles, label)) if redaction else []
        found_as_written = list[Find]()
        for kind, pattern in sorted(redaction.patterns):
            finds += find_pattern(folded.text, kind, folded_pattern(pattern))
            if folded.text != text:  # The pattern itself may spell an escape.
                found_as_written += find_pattern(text, kind, pattern)
        if redaction.exempt:
            finds = [f for f in finds if not self._is_exempt(f, folded.text, key)]
            found_as_written = [f for f in found_as_written if not self._is_exempt(f, text, key)]
        yield from ((find, find.normal) for find in found_as_written)
        finds += self._echoes.find(folded.text) if self._echoes else ()
        if self._revealed and self._typed:  # Or the right guess would be the only one that changes.
            kinds = {*map(kind_of, self._revealed)} - redaction.styles.keys()
            finds += (
                f for f in find_built_in(folded.text, kinds, label) if f.normal in self._typed
            )
        for start, end, kind, normal in finds:
            yield Find(*folded.original_span(start, end), kind, normal), folded.text[start:end]

    def _is_exempt(self, find: Find, text: str, key: str) -> bool:
        """Whether a find is in an exempt field, or is the whole of one in JSON text."""
        if (find.kind, key) in self._redaction.exempt:
            return True
        named = _JSON_KEY.search(text, max(0, find.start - 100), find.start)
        is_whole = text[find.end : find.end + 1] in ('"', ",", "}", "\n")
        return bool(named and is_whole and (find.kind, named[1]) in self._redaction.exempt)

    def _is_echo(self, find: Find) -> bool:
        return find.normal in (self._revealed or ())

    def _replacement(self, find: Find, written: str, is_field: bool) -> str:
        if echoed := (self._revealed or {}).get(find.normal):
            return MASK if echoed.normal in self._typed else find.normal
        style = self._redaction.styles.get(find.kind) if find.normal else None
        if style is RedactStyle.PARTIAL:
            return _partial(find.kind, find.normal)
        if style is not RedactStyle.TOKEN or self._sign is None or find.normal in self._typed:
            return MASK
        token = token_of(find.kind, self._sign(find.kind, find.normal))
        known = self.tokens.get(token)
        if known is None and len(self.tokens) >= MAX_TOKENS:
            return MASK
        if known is None or is_field > known.is_field:
            self.tokens[token] = NewToken(HiddenValue(written, find.normal), is_field)
        return token


def _label(given: dict[str, Any], key: str, outer_key: str) -> str:
    """What an object's `value` or `number` is, as in `{"name": "password", "value": …}`."""
    names = [v for k, v in given.items() if k.lower() in _NAMING_KEYS and isinstance(v, str)]
    if key.lower() == "value" and not isinstance(given[key], str):  # A chart's figure for `Mobile`.
        names = [*filter(is_secret_key, names)]
    return next(filter(is_label, [*names, outer_key]), "")


def _encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _is_table(columns: Any, rows: Any) -> bool:
    if not (isinstance(columns, list) and isinstance(rows, list)):
        return False
    return all(isinstance(row, list) and len(row) == len(columns) for row in rows)


def _outside_tokens(text: str, finds: list[tuple[Find, str]]) -> list[tuple[Find, str]]:
    """The finds that are not a part of a token, so that redacting twice changes nothing."""
    if not finds or TOKEN_PREFIX not in text:
        return finds
    # A kind's name is short, but could still be made to hold a number.
    spans = [m.span() for m in TOKEN.finditer(text) if not re.search("[0-9]{4}", m[1])]
    return [each for each in finds if not _is_within(spans, each[0])]


def _is_within(spans: list[tuple[int, int]], find: Find) -> bool:
    index = bisect_right(spans, find.start, key=lambda span: span[0])
    return index > 0 and spans[index - 1][1] >= find.end


def _bare_json_numbers(text: str) -> Callable[[Find], bool]:
    """A test of whether a find is a number in JSON text, whose replacement needs quotes."""
    stripped = text.strip()
    is_json = stripped.startswith(("{", '["', "[{", "[[")) or stripped[:1] + stripped[-1:] == "[]"
    strings = [m.span() for m in _JSON_STRING.finditer(text)] if is_json else []

    def is_bare(find: Find) -> bool:
        before = text[max(0, find.start - 40) : find.start]
        if not text[find.start : find.end].removesuffix(".0").isdigit():
            return False
        if not is_json:
            return bool(_JSON_NUMBER_START.search(before))
        return before.rstrip()[-1:] in (":", ",", "[") and not _is_within(strings, find)

    return is_bare


def _partial(kind: str, normal: str) -> str:
    """Enough of a value for a person to recognise it. A short value, or a key, shows nothing."""
    if kind == EMAIL:
        return f"{normal[0]}{MASK}@{normal.rpartition('@')[2]}"
    if kind == PHONE and len(national := normal.removeprefix("+86")) == 11 and national[0] == "1":
        return f"{national[:3]}****{national[-4:]}"
    if kind in (PHONE, CN_ID, CARD, IBAN) and len(normal) >= 10:
        return f"{normal[:2] * (kind == IBAN)}****{normal[-4:]}"
    return MASK


def tokens_as_masks(text: str) -> str:
    return TOKEN.sub(MASK, text) if TOKEN_PREFIX in text else text


def values_in(text: str, redaction: Redaction) -> Counter[str]:
    """How often a text has each value that the redaction hides."""
    return Counter(find.normal for find, _ in Replacer(redaction).finds(text))


def masked(text: str, redaction: Redaction) -> str:
    """A text that belongs to no run, and so has masks in place of tokens."""
    shown: str = Replacer(redaction)(text)
    return shown
