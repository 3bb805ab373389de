"""Folding: text with full-width forms and escapes made plain, and the way back to the original."""

import html
import re
import unicodedata
from bisect import bisect_right
from functools import lru_cache

_LOOKALIKE = re.compile(
    r"[\uff01-\uff5e\u00a0\u2002-\u200a\u202f\u3000\u2010-\u2015\u2212]|[^\D0-9]"
)
_ESCAPE = re.compile(
    r"%(?:25){0,2}(?P<byte>[02][0-9A-F]|3[A-F]|40|[57][B-D])"
    r"|(?P<utf8>%[CD][0-9A-F]%[89AB][0-9A-F]|%E[0-9A-F](?:%[89AB][0-9A-F]){2})"
    r"|\\{1,8}(?:u(?P<code>[0-9A-F]{4})|x(?P<short>[0-9A-F]{2})|(?-i:[nrt]))"
    r"|(?P<entity>&(?:#[0-9]{2,5}|#x[0-9A-F]{2,4}|nbsp|commat|plus);)"
    r"|(?P<nothing>[\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufeff]|\x1b\[[0-9;]{0,20}m)",
    re.I,
)
_STARTS_ESCAPE = re.compile(r"[%\\&\x1b\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufeff]")


class FoldedText:
    """A text as the finders read it."""

    __slots__ = ("_folded_at", "_original_at", "text")

    def __init__(self, original: str) -> None:
        self._folded_at, self._original_at = [0], [0]
        self.text = _plain(original)
        if _STARTS_ESCAPE.search(self.text):
            self.text = _ESCAPE.sub(self._unescape, self.text)

    def original_span(self, start: int, end: int) -> tuple[int, int]:
        return self._original(start), self._original(end)

    def _original(self, position: int) -> int:
        index = bisect_right(self._folded_at, position) - 1
        return self._original_at[index] + position - self._folded_at[index]

    def _unescape(self, escape: re.Match[str]) -> str:
        meant = _plain(_meaning(escape))
        start = self._folded_at[-1] + escape.start() - self._original_at[-1]
        self._folded_at.append(start + len(meant))
        self._original_at.append(escape.end())
        return meant


@lru_cache(maxsize=256)
def folded_pattern(pattern: str) -> str:
    """A regular expression that matches in folded text what this one matches in the original."""
    return _LOOKALIKE.sub(lambda found: f"\\x{ord(_ascii(found)):02x}", pattern)


def _meaning(escape: re.Match[str]) -> str:
    if digits := escape["byte"] or escape["code"] or escape["short"]:
        code = int(digits, 16)
        return "\ufffd" if 0xD800 <= code < 0xE000 else chr(code)
    if escape["utf8"]:
        return bytes.fromhex(escape[0].replace("%", "")).decode(errors="replace")[0]
    if escape["entity"]:
        return html.unescape(escape[0].lower())[:1]
    return "" if escape["nothing"] else "\n"


def _plain(text: str) -> str:
    """The text with ASCII for each digit, letter, sign and space that has it. Nothing moves."""
    return text if text.isascii() else _LOOKALIKE.sub(_ascii, text)


def _ascii(found: re.Match[str]) -> str:
    character = found[0]
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    if "\uff01" <= character <= "\uff5e":
        return chr(ord(character) - 0xFEE0)
    return " " if character.isspace() else "-"
