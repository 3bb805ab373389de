"""The ids that a name can stand for. Databases and APIs read `02`, `2.0` and `2-slug` as 2."""

import re
import unicodedata
from decimal import Decimal

from reachgate.base.values import as_text
from reachgate.policy.rules.patterns import fold

_SEGMENT = re.compile(r"[^/#]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_HAS_DIGIT = re.compile(r"\d").search
_NUMBER = re.compile(r"[+-]?\d(?:_?\d){0,300}(?:\.0{0,300})?|[+-]?\d{0,99}\.?\d{1,99}e[+-]?\d{1,2}")
_FLOAT = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?")
_HEXADECIMAL = re.compile(r"0x[0-9a-f]{1,64}")
_LEADING_NUMBER = re.compile(r"[+-]?\d{1,300}+")
_UUID = re.compile(r"(?:urn:uuid:)?\{?((?:[0-9a-f]-?){32})\}?")


def canonical_id(name: str) -> str:
    """A name in lower case, with one spelling of each whole number and UUID in it."""
    return _SEGMENT.sub(lambda found: _canonical(found[0]), name) if _HAS_DIGIT(name) else name


def canonical_value(value: str | float) -> str:
    """The text that all spellings of a value share: `C1` and `ç1 `, or `8`, `+8` and `8.0`."""
    return canonical_id(collated(fold(as_text(value))))


def collated(text: str) -> str:
    """Text without the accents and invisible characters that MySQL's collations can ignore."""
    if not text.isprintable():
        text = "".join(c for c in text if unicodedata.category(c) not in ("Cc", "Cf"))
    return (text if text.isascii() else without_accents(text)).strip()


def without_accents(name: str) -> str:
    """The name in lower case, with its accents removed as MySQL removes them."""
    letters = unicodedata.normalize("NFD", name.replace("ß", "s").upper())
    return unicodedata.normalize("NFC", _ACCENT.sub("", letters)).lower()


def possible_ids(name: str) -> set[str]:
    """The name itself, and each `canonical_id` that a lenient reader could take it for."""
    if not _HAS_DIGIT(name):
        return {name}
    return {name, canonical_id(name), _SEGMENT.sub(lambda found: _lenient(found[0]), name)}


def _canonical(segment: str) -> str:
    text = segment.strip()
    if uuid := _UUID.fullmatch(text):
        return uuid[1].replace("-", "").lstrip("0") or "0"
    if _HEXADECIMAL.fullmatch(text):
        return str(int(text, 16))
    if _NUMBER.fullmatch(text) and (number := Decimal(text)) == int(number):
        return str(int(number))
    # SQLite and JavaScript round to a float, so they read `8.e0` and `7.99999999999999999` as 8.
    if _FLOAT.fullmatch(text) and abs(rounded := float(text)) < 2**53 and rounded.is_integer():
        return str(int(rounded))
    return segment


def _lenient(segment: str) -> str:
    """The number at the start of a segment. MySQL, PHP and Rails ignore the rest."""
    leading = _LEADING_NUMBER.match(segment.strip())
    return str(int(leading[0])) if leading and not _UUID.fullmatch(segment) else segment
