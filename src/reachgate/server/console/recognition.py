"""Finds the phrase in a plain text that the gateway wrote, so that it can be translated.

The trace and revisions keep only English: default reasons, the descriptions of built-in operations,
and what an agent was told. A text is recognized only if all of it fits messages of the catalog.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from reachgate.base.phrases import PLACEHOLDER, Phrase, one_of, phrase, sentences
from reachgate.base.text import N_
from reachgate.base.translations import source_messages

MAX_LENGTH = 600
_WORDS = ("cause", "limit")
"""The placeholders that always hold more of the gateway's words, and not data."""
_WORDS_OR_DATA = (*_WORDS, "expected", "given", "error", "where")
_VALUE = r'(?:"(?:[^"\\]|\\.)*"|(?!\. )[^"])+?'
"""A value ends with its sentence, unless it is in quotes."""

SCHEMA_ERRORS = (
    N_("%(name)s: %(value)s is greater than the maximum of %(num)s."),
    N_("%(name)s: %(value)s is less than the minimum of %(num)s."),
    N_("%(name)s: %(value)s is longer than %(num)s characters."),
    N_("%(name)s: %(value)s is shorter than %(num)s characters."),
    N_("%(name)s: %(value)s is not one of %(values)s."),
    N_("%(name)s: %(value)s does not match %(pattern)s."),
)
"""The commonest messages of the JSON Schema library, listed here to put them in the catalog."""


class _MessagePattern(NamedTuple):
    message: str
    literals: list[str]
    names: list[str]

    def match(self, text: str) -> re.Match[str] | None:
        if not all(literal in text for literal in self.literals):
            return None
        is_open = not self.literals[-1]
        groups = [_VALUE] * (len(self.names) - is_open) + [".+"] * is_open
        first, *rest = map(re.escape, self.literals)
        pattern = first + "".join(map("({}){}".format, groups, rest))
        return re.fullmatch(pattern, text)


def as_phrase(text: str) -> str:
    """The phrase that reads as this text, or else the text. A single word is always data."""
    if isinstance(text, Phrase) or " " not in text or len(text) > MAX_LENGTH:
        return text
    return next(_readings(text), text)


def _readings(text: str) -> Iterator[str]:
    if text in source_messages() and "%" not in text:
        yield phrase(text)
    for template in _templates():
        if found := template.match(text):
            values = dict(zip(template.names, found.groups(), strict=True))
            nested = {n: v for n, v in values.items() if n in _WORDS_OR_DATA}
            worded = {n: next(_readings(v), None) for n, v in nested.items()}
            if all(worded.get(name, True) for name in _WORDS):
                yield phrase(template.message, **{n: worded.get(n) or values[n] for n in values})
    for separator, join in ((r"(?<=[.?]) ", sentences), (" or ", lambda *both: one_of(both))):
        first, *rest = re.split(separator, text, maxsplit=1)
        if rest and (a := next(_readings(first), None)) and (b := next(_readings(rest[0]), None)):
            yield join(a, b)


@cache
def _templates() -> list[_MessagePattern]:
    """The messages that have values and are whole sentences, the most specific first."""
    found = []
    for message in source_messages():
        parts = PLACEHOLDER.split(message.lstrip())
        is_sentence = (
            message.endswith((".", "?", ": %(cause)s", ": %(error)s")) and "%%" not in message
        )
        if parts[1:] and is_sentence and len(re.findall(r"\w+", " ".join(parts[::2]))) > 1:
            found.append(_MessagePattern(message, parts[::2], parts[1::2]))
    return sorted(found, key=lambda t: (not t.literals[0], -len("".join(t.literals)), t.message))
