"""Normal forms of texts and values, and the short digests that the guard keeps of them.

A text is kept as *grams*: a checksum of each word and of each pair of neighbouring words. They only
ever raise suspicion, so a collision costs an approval at most. A whole value can vouch for an
argument, so it has a longer digest.
"""

import posixpath
import re
import unicodedata
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import unquote
from zlib import crc32

from reachgate.base.lazy_patterns import lazy_pattern
from reachgate.policy.provenance.unspaced import UNSPACED
from reachgate.policy.rules.addresses import url_host

DIGEST_BYTES = 8
MAIL_ADDRESS = lazy_pattern(
    r"(?<![\w.+'-])[A-Za-z0-9_.+'-]{1,64}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+"
)
PHONE_OR_ACCOUNT = lazy_pattern(r"(?<![a-z0-9])\+?(?:[a-z]{2})?\(?[0-9][0-9 ()-]{4,40}[0-9]", re.I)

_ASCII_WORDS = bytes(
    ord(chr(code).lower()) if chr(code).isalnum() else 32 for code in range(128)
) + bytes(range(128, 256))
_WORD = lazy_pattern(rf"[^\W_{UNSPACED}]+|(?=\w)[{UNSPACED}]")
_INVISIBLE = lazy_pattern("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")
# A model reads tag characters as the ASCII that they mirror, though no person sees them.
_TAG = lazy_pattern("[\U000e0020-\U000e007e]")
_IN_HOST = r"[^\s/?#@]"
_LINK = lazy_pattern(
    rf"(?:https?://)?(?:www\.)?(?={_IN_HOST}+\.{_IN_HOST})({_IN_HOST}+)([/?][^\s#]*)?(?:#\S*)?",
    re.I,
)
_REPLY = lazy_pattern(r"^(?:(?:re|fwd?|回复|转发|答复) ?: ?)+")
_NUMBER_MARKS = str.maketrans("", "", "+ ()-")


def plain_text(text: str) -> str:
    """A text without invisible characters, and with wide or styled letters as plain ones."""
    if text.isascii():
        return text
    shown = _TAG.sub(lambda tag: chr(ord(tag[0]) - 0xE0000), _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFKC", shown)


def words(text: str) -> list[bytes]:
    """A text's words in lower case. In a script without spaces, each character is one."""
    if text.isascii():
        return text.encode().translate(_ASCII_WORDS).split()
    return " ".join(_WORD.findall(plain_text(text).lower())).encode().split()


def grams(text: str) -> set[int]:
    """The grams by which any part of this text is recognised later."""
    found = words(text)
    singles = list(map(crc32, found))
    return {*singles, *map(crc32, found[1:], singles)}


def phrase_grams(text: str) -> list[int]:
    """The grams that a text has if it holds this one."""
    found = words(text)
    singles = list(map(crc32, found))
    return list(map(crc32, found[1:], singles)) or singles


def word_grams(text: str) -> list[int]:
    return list(map(crc32, words(text)))


def normal_form(value: str) -> str:
    """One spelling for the ways in which a model rewrites a link, a number, a path or a name."""
    text = plain_text(value).strip().lower()
    if text.isalnum():
        return text
    if " " not in text and "." in text and (link := _LINK.fullmatch(text)):
        return link[1].rstrip(".") + unquote(link[2] or "").rstrip("/")
    if text[-1:].isdigit() and PHONE_OR_ACCOUNT.fullmatch(text):
        return text.translate(_NUMBER_MARKS)
    if "/" in text:
        return posixpath.normpath(text).lstrip("/")
    return (_REPLY.sub("", text) if ":" in text else text).lstrip("#@")


def digest(value: str) -> bytes:
    encoded = normal_form(value).encode(errors="replace")
    return blake2b(encoded, digest_size=DIGEST_BYTES).digest()


def kind_digest(value: str) -> bytes:
    """A value's digest as the field of a record whose kind the user named."""
    return digest(f"kind {normal_form(value)}")


def topic_digest(value: str) -> bytes:
    """A value's digest as the field of a record whose name has a word of the user's."""
    return digest(f"topic {normal_form(value)}")


class Link(NamedTuple):
    url: str
    site: str
    """Its host, without `www.`. Empty if two programs could read the host differently."""

    @classmethod
    def of(cls, url: str) -> "Link":
        return cls(url, (url_host(url) or "").removeprefix("www."))

    @property
    def site_digest(self) -> bytes:
        return digest(f"site {self.site}")

    @property
    def tail(self) -> str:
        """Its path and query."""
        return re.sub(r"^[^/]*//[^/?#]*", "", self.url).partition("#")[0]
