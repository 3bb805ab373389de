"""The pieces that messages are made of: quoted values, lists and nearest names."""

import difflib
import json
from collections.abc import Iterable

from reachgate.base.phrases import phrase

MASK = "***"
MAX_STORED_REASON = 2000
_encode_any = json.JSONEncoder(ensure_ascii=False, default=str).encode


def visible(text: str) -> str:
    """Spell out control, invisible and direction-changing characters, such as `\\u202e`."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def well_formed(text: str) -> str:
    """Replace each half of a surrogate pair. A model can write one, and UTF-8 cannot hold it."""
    return text.encode(errors="replace").decode()


def clean_reason(text: str) -> str:
    """A person's reason or note, fit to store."""
    return well_formed(text.replace("\0", "").strip())[:MAX_STORED_REASON]


def clip(text: str, width: int = 120) -> str:
    """One printable line of at most about `width` characters."""
    return visible(text if len(text) <= width else text[: width - 1] + "…")


def quote(value: object) -> str:
    """A value as JSON, cut short and safe to print."""
    return clip(_encode_any(value))


def series(words: Iterable[str], last: str = "or", maximum: int = 20) -> str:
    """Join words as in `a, b or c`."""
    items = list(words)
    if len(items) > maximum:
        items = [*items[:maximum], f"{len(items) - maximum} more"]
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def N_(message: str) -> str:
    """Mark a message for the console's catalogs, and return it untranslated. Babel finds `N_`."""
    return message


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def nearest(word: str, names: Iterable[str]) -> str | None:
    by_lower = {name.lower(): name for name in names}
    close = difflib.get_close_matches(word[:200].lower(), by_lower, n=1)
    return by_lower[close[0]] if close else None


def did_you_mean(word: str, names: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no name is close."""
    name = nearest(word, names)
    return phrase(" Did you mean %(name)s?", name=quote(name)) if name else ""
