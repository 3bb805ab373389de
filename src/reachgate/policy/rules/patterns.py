"""Globs and regular expressions, both matched in linear time: agents choose the text."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal

import re2

from reachgate.base.text import quote

Matcher = Callable[[str], bool]

_MARKS = re.compile(r"([\W\uff9e\uff9f]{64})")


def normal(form: Literal["NFC", "NFD", "NFKC", "NFKD"], text: str) -> str:
    """Normalise Unicode. A long run of combining marks is split, as it takes quadratic time."""
    if text.isascii():
        return text
    return "".join([unicodedata.normalize(form, piece) for piece in _MARKS.split(text)])


def fold(text: str) -> str:
    """Text without its letter case, Unicode form and outer spaces, for what must not miss."""
    if text.isascii():
        return text.lower().strip()
    return normal("NFKC", normal("NFKD", text).casefold()).strip()


@lru_cache(maxsize=4096)
def regex(pattern: str) -> Matcher:
    """Compile a regex that must match in full. Raises ValueError if RE2 cannot."""
    compiled = compiled_regex(pattern.encode())
    return lambda text: compiled.fullmatch(text.encode(errors="replace")) is not None


@lru_cache(maxsize=4096)
def compiled_regex(pattern: str | bytes) -> Any:
    """RE2's own object, for text of the pattern's type. Raises ValueError."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        pattern = pattern if isinstance(pattern, str) else pattern.decode()
        raise ValueError(
            f"{quote(pattern)} is not a regular expression: {cause}. "
            "The syntax is RE2's, which has no look-around or back-references."
        ) from None


def is_pattern(text: str) -> bool:
    return "*" in text or "?" in text


def glob_pieces(pattern: str) -> list[str]:
    """A glob's literal texts and wildcards. `**` takes a slash that it makes optional with it."""
    once = re.sub(r"(?<![^/])\*\*(/\*\*)+(?![^/])", "**", pattern)
    return re.split(r"(/\*\*$|(?<![^/])\*\*/|\*\*|\*|\?)", once)


def glob(pattern: str, *, any_case: bool = False) -> Matcher:
    """Compile a glob. `*` and `?` stay in a segment, `**` crosses, and `a/**` covers `a`."""
    if not is_pattern(pattern) and not any_case:
        return pattern.__eq__
    pieces = glob_pieces(pattern)
    wildcards = {"/**": "(?:/.*)?", "**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    flags = "(?is)" if any_case else "(?s)"
    try:
        return regex(flags + "".join(wildcards.get(each) or re2.escape(each) for each in pieces))
    except ValueError:
        raise ValueError(f"{quote(pattern)} is too long for a pattern.") from None


def name_glob(pattern: str) -> Matcher:
    """Compile a glob for operation names, where a star also crosses slashes."""
    return glob(re.sub(r"\*+", "**", pattern))


def has_dotdot(name: str) -> bool:
    """Whether a name has a `..` segment, so that no wildcard can say where it leads."""
    return ".." in name and ".." in re.split(r"[/\\]", name)
