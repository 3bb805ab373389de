"""Phrases: English text that remembers its message and values, so that it can be translated."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

PLACEHOLDER = re.compile(r"%\((\w+)\)s")


class Phrase(str):
    """Text for a person. Models, the CLI and the API use it as the English string that it is.

    Any string operation gives plain text, so build larger phrases with this module's functions.
    """

    __slots__ = ("message", "values")
    message: str
    values: Mapping[str, object]

    def __str__(self) -> str:
        return self  # So `str(error)` is still the phrase that the error was raised with.


def phrase(message: str, /, **values: object) -> Phrase:
    """Fill a message's `%(name)s` placeholders. `make messages` puts it in the catalog."""
    text = Phrase(message % values)
    text.message, text.values = message, values
    return text


def translate(text: str, gettext: Callable[[str], str], show: Callable[[object], str] = str) -> str:
    """A phrase in another language. `show` words its values. Plain text is data, and stays."""
    if not isinstance(text, Phrase):
        return text
    first, *rest = PLACEHOLDER.split(gettext(text.message).replace("%%", "%"))
    for name, after in zip(rest[::2], rest[1::2], strict=True):
        value = translate(show(text.values[name]), gettext, show)
        # Chinese puts a space around Latin text, but not between its own characters.
        if first.endswith(" ") and _are_wide(first[-2:-1] + value[:1]):
            first = first[:-1]
        if after.startswith(" ") and _are_wide(value[-1:] + after[1:2]):
            after = after[1:]
        first += value + after
    return first


def _are_wide(pair: str) -> bool:
    return len(pair) == 2 and all(unicodedata.east_asian_width(c) in "WF" for c in pair)


def dump_phrase(text: str) -> Any:
    """A phrase or a plain text as JSON values."""
    if not isinstance(text, Phrase):
        return text
    return [text.message, {name: dump_phrase(str(value)) for name, value in text.values.items()}]


def load_phrase(dumped: Any) -> str:
    if isinstance(dumped, str):
        return dumped
    message, values = dumped
    return phrase(message, **{name: load_phrase(value) for name, value in values.items()})


def redact_phrase(text: str, redact: Callable[[str], str]) -> str:
    """Redact each of a phrase's values. If that differs from redacting it whole, it is plain."""

    def by_value(text: str) -> str:
        if not isinstance(text, Phrase):
            return redact(text)
        return phrase(text.message, **{name: by_value(str(v)) for name, v in text.values.items()})

    if (whole := redact(text)) == text:
        return text
    redacted = by_value(text)
    return redacted if redacted == whole else whole


def chain(items: Sequence[str], join: Callable[[str, str], str]) -> str:
    """Join texts in pairs. Taking halves keeps a long list from nesting deeply."""
    if len(items) < 2:
        return items[0] if items else ""
    middle = len(items) // 2
    return join(chain(items[:middle], join), chain(items[middle:], join))


def one_of(items: Iterable[str], maximum: int = 20) -> str:
    """Join phrases as in `a, b or c`."""
    first, last = _first_and_last(list(items), maximum)
    return last if first is None else phrase("%(first)s or %(last)s", first=first, last=last)


def all_of(items: Iterable[str], maximum: int = 20) -> str:
    """Join phrases as in `a, b and c`."""
    first, last = _first_and_last(list(items), maximum)
    return last if first is None else phrase("%(first)s and %(last)s", first=first, last=last)


def _first_and_last(items: list[str], maximum: int) -> tuple[str | None, str]:
    if len(items) > maximum:
        items = [*items[:maximum], phrase("%(num)s more", num=len(items) - maximum)]
    if len(items) < 2:
        return None, items[0] if items else ""
    first = chain(items[:-1], lambda a, b: phrase("%(item)s, %(next)s", item=a, next=b))
    return first, items[-1]


def conjunction(conditions: Sequence[str]) -> str:
    """Conditions that must all hold."""
    return chain(conditions, lambda a, b: phrase("%(condition)s and %(next)s", condition=a, next=b))


def sentences(*items: str) -> str:
    """Sentences in a row. Empty ones are left out."""
    given = [item for item in items if item]
    return chain(given, lambda a, b: phrase("%(sentence)s %(next)s", sentence=a, next=b))
