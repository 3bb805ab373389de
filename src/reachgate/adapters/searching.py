"""Comparing text as a person who searches does, whatever its case, accents and Unicode form."""

import bisect
import re
from collections.abc import Callable
from functools import partial

from reachgate.policy.rules.patterns import normal

_OPTIONAL = re.compile(
    "[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f"  # Accents.
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"  # Hebrew's vowel points.
    "\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06dc\u06df-\u06e4"  # Arabic's, and tatweel.
    "\u0730-\u074a\u093c\u09bc\u0a3c\u0abc\u0b3c"  # Syriac's, and the nukta of Indian scripts.
    "\u00ad\u200c-\u200f\u2060\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]+"  # Invisible.
)
"""Marks that writers often leave out. The vowels of Thai or Hindi are not among them."""
_PLAIN_LETTERS = {
    **dict(zip("đðħıłøŧ", "ddhilot", strict=True)),
    **{"æ": "ae", "œ": "oe", "þ": "th", "’": "'"},
    **{"\u0649": "\u064a", "\u06cc": "\u064a", "\u06a9": "\u0643", "\u0629": "\u0647"},
    "\u0671": "\u0627",
}
"""Letters that Unicode does not split into a base and a mark, and Arabic's variant forms."""
_OTHER_LETTER = re.compile(f"[{''.join(_PLAIN_LETTERS)}]")
_OTHER_DIGIT = re.compile(r"[^\D0-9]")


def search_key(text: str) -> str:
    """The text without its letter case, accents and full-width forms, and with ASCII digits."""
    if text.isascii():
        return text.lower()
    bare = _OPTIONAL.sub("", normal("NFKD", normal("NFKD", text).casefold()))
    bare = _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), bare)
    return normal("NFC", _OTHER_LETTER.sub(lambda letter: _PLAIN_LETTERS[letter[0]], bare))


class KeywordSearch:
    """A search for plain text. Even an exact one finds `é` written as one character or as two."""

    def __init__(self, text: str, *, exact: bool) -> None:
        is_exact = exact or not search_key(text)  # A mark alone would match everywhere.
        self._key: Callable[[str], str] = partial(normal, "NFC") if is_exact else search_key
        self._wanted = self._key(text)

    def is_in(self, text: str) -> bool:
        return self._wanted in self._key(text)

    def start(self, text: str) -> int:
        """Where the first match is in a text that has one."""
        key = self._key(text)
        at = key.index(self._wanted)
        if text.isascii() or key == text:
            return at
        return bisect.bisect_left(range(len(text)), at, key=lambda end: len(self._key(text[:end])))
