"""Finds the phrase in a plain text that the gateway wrote, so that it can be translated.

The trace and revisions keep only English. A person may have written a reason or a description, so
`as_phrase` recognizes one only if all of it fits the catalog. An error mixes the gateway's
sentences with a tool's or a library's, so `error_phrase` reads it sentence by sentence.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from reachgate.base.phrases import PLACEHOLDER, Phrase, all_of, one_of, phrase, sentences
from reachgate.base.text import N_
from reachgate.base.translations import source_messages

MAX_LENGTH = 600
MAX_SENTENCES = 12
ERROR_CONTEXT = "error"
"""The gettext context of the sentences that `scripts/sentences.py` extracts."""
_MAX_SENTENCES_IN_MESSAGE = 3
_MAX_NESTING = 4
_FEW_WORDS = 4
_CAUSES = ("cause", "error", "message", "obstacle", "sentence", "next")
"""The placeholders of a phrase that can hold an error."""
_ENDS_WITH_CAUSE = (": %(cause)s", ": %(error)s", "reason: %(text)s")
_SINGLE_WORDS = ("text", "This")
"""The gateway's words that would look like a name. So does the unit of a limit's `span`."""
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_SENTENCE = re.compile(rf"(?:{_QUOTED}|.)+?(?:[.?] |\Z)", re.DOTALL)
_DATA = re.compile(rf'{_QUOTED}|"[^"]*…|[\[{{].*|`[^`]*`')
"""A quoted or clipped value, JSON, or code."""
_AMOUNT = re.compile(r"\d[^ ]* \w+")
_VALUE = rf'(?:{_QUOTED}|(?!\. )[^"])+?'
"""A value ends with its sentence, unless it is in quotes."""

LIBRARY_ERRORS = (
    N_("%(name)s: %(value)s is greater than the maximum of %(num)s."),
    N_("%(name)s: %(value)s is less than the minimum of %(num)s."),
    N_("%(name)s: %(value)s is longer than %(num)s characters."),
    N_("%(name)s: %(value)s is shorter than %(num)s characters."),
    N_("%(name)s: %(value)s is not one of %(values)s."),
    N_("%(name)s: %(value)s does not match %(pattern)s."),
    N_("%(name)s should be greater than %(num)s."),
    N_("%(name)s should be greater than or equal to %(num)s."),
    N_("%(name)s should be less than or equal to %(num)s."),
    N_("No such file or directory"),
    N_("Permission denied"),
    N_("All connection attempts failed"),
    N_("Name or service not known"),
)
"""The commonest messages of libraries and the system, listed here to put them in the catalog."""


class _MessagePattern(NamedTuple):
    message: str
    literals: list[str]
    names: list[str]
    is_sentence: bool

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
    for pattern in _patterns(None, are_sentences=True):
        if pattern.message.endswith((".", "?")) and (found := pattern.match(text)):
            yield phrase(pattern.message, **dict(zip(pattern.names, found.groups(), strict=True)))
    first, *rest = re.split(r"(?<=[.?]) ", text, maxsplit=1)
    if rest and (a := next(_readings(first), None)) and (b := next(_readings(rest[0]), None)):
        yield sentences(a, b)


def error_phrase(text: str, depth: int = _MAX_NESTING) -> str:
    """The phrase that reads as this error, or the text if its first sentence is not known."""
    if isinstance(text, Phrase):  # Its message is known, but an error that it quotes is plain text.
        quoted = {n: error_phrase(str(v), depth) for n, v in text.values.items() if n in _CAUSES}
        return phrase(text.message, **{**text.values, **quoted})
    pieces = _SENTENCE.findall(text[: MAX_SENTENCES * MAX_LENGTH])[:MAX_SENTENCES]
    unread, found = text[len("".join(pieces)) :], list[str]()
    while pieces:
        for size in range(min(len(pieces), _MAX_SENTENCES_IN_MESSAGE), 0, -1):
            piece = "".join(pieces[:size]).strip()
            if known := _error_message(piece, depth):
                break
        if not (known or found):
            return text
        found.append(known or f"{piece} ")
        pieces = pieces[size:]
    return sentences(*found, unread)


def _error_message(text: str, depth: int) -> str | None:
    """The one message that reads as this text. A cause may have gained or lost a full stop."""
    if not depth or len(text) > MAX_LENGTH or " " not in text:
        return None
    patterns = *_patterns(None, are_sentences=True), *_patterns(ERROR_CONTEXT, are_sentences=True)
    for each in (text, text.removesuffix(".") if text.endswith(".") else f"{text}."):
        if known := _fixed_message(each) or _first_match(patterns, each, depth):
            return phrase("%(error)s.", error=known) if len(each) < len(text) else known
    return None


def _fixed_message(text: str) -> str | None:
    is_known = text in source_messages() or text in source_messages(ERROR_CONTEXT)
    return phrase(text) if is_known and "%" not in text else None


def _first_match(patterns: Iterable[_MessagePattern], text: str, depth: int) -> str | None:
    for pattern in patterns:
        if found := pattern.match(text):
            values = {
                name: _filling(pattern, index, found[index + 1], depth - 1)
                for index, name in enumerate(pattern.names)
            }
            if all(values.values()):
                return phrase(pattern.message, **values)
    return None


def _filling(pattern: _MessagePattern, index: int, text: str, depth: int) -> str | None:
    """What fills a placeholder. Unknown words fit only a sentence's cause, or its open end."""
    before, after = pattern.literals[index : index + 2]
    if pattern.is_sentence and before.endswith(": ") and after in ("", "."):
        return text if before.endswith("reason: ") else error_phrase(text, depth)
    # With so few words, anyone's sentence could fit. The gateway quotes its subject.
    is_vague = pattern.is_sentence and len(" ".join(pattern.literals).split()) <= _FEW_WORDS
    if is_vague and not before and text.isalpha() and text not in _SINGLE_WORDS:
        return None
    if not after and text.endswith("."):  # That full stop ends the sentence, and not the value.
        return None
    if pattern.names[index] == "span":
        return _fixed_message(text) or _value(text, depth)
    return _value(text, depth) or (text if pattern.is_sentence and not after else None)


@lru_cache(maxsize=256)
def _value(text: str, depth: int) -> str | None:
    """A value inside an error: some of the gateway's words, data, or a series of these."""
    if (" " in text or text in _SINGLE_WORDS) and (known := _fixed_message(text)):
        return known
    if " " not in text or _DATA.fullmatch(text):
        return text
    for separator, join in ((" or ", one_of), (" and ", all_of)):
        first, _, last = text.partition(separator)
        if (
            last
            and depth
            and all(items := [_value(e, depth - 1) for e in (*first.split(", "), last)])
        ):
            return join(filter(None, items), len(items))
    known = _first_match(_patterns(None, are_sentences=False), text, depth) if depth else None
    return known or (text if _AMOUNT.fullmatch(text) else None)


@cache
def _patterns(context: str | None, *, are_sentences: bool) -> list[_MessagePattern]:
    """The sentences, or else the parts of sentences, that have values. Specific ones lead."""
    found = []
    for message in source_messages(context):
        parts = PLACEHOLDER.split(message.lstrip())
        words = len(re.findall(r"\w+", " ".join(parts[::2])))
        is_sentence = context is not None or message.endswith(_ENDS_WITH_CAUSE)
        is_sentence = is_sentence or (words > 1 and message.endswith((".", "?")))
        if parts[1:] and words and is_sentence == are_sentences and "%%" not in message:
            found.append(_MessagePattern(message, parts[::2], parts[1::2], is_sentence))
    return sorted(found, key=lambda t: (not t.literals[0], -len("".join(t.literals)), t.message))
