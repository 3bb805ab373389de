"""The personal values that an agent has typed itself.

If a tool gave one back as a token, the agent could match guesses against a token that it holds.

A guess can still be tested with a search, by having a tool assemble it, or by writing it while a
read of the value is running.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from reachgate.base.values import leaves
from reachgate.policy.personal.folding import FoldedText
from reachgate.policy.personal.redaction import Redaction
from reachgate.policy.personal.replace import Replacer

MAX_TYPED = 10_000
"""The most values that are kept for one run. Past it, every value counts as typed."""
_DIGITS = re.compile(r"\+?[0-9](?:[ -]?[0-9]){6,20}[Xx]?")
_UNBROKEN = re.compile(r"[0-9]{7,21}")


@dataclass(frozen=True)
class TypedValues:
    normals: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.normals)

    def __contains__(self, normal: object) -> bool:
        return self.is_full or normal in self.normals

    def __or__(self, other: "TypedValues") -> "TypedValues":
        return TypedValues(self.normals | other.normals)

    @property
    def is_full(self) -> bool:
        return len(self.normals) > MAX_TYPED


NOTHING_TYPED = TypedValues()


def typed_in(arguments: Any, redaction: Redaction) -> TypedValues:
    """The values in arguments as the agent sent them, before any token was revealed."""
    replacer, normals = Replacer(replace(redaction, exempt=frozenset())), set[str]()
    for text, key in _readings(arguments, ""):
        for find, _ in replacer.finds(text, key):
            normals.add(find.normal)
            if len(normals) > MAX_TYPED:
                return TypedValues(frozenset(normals))
    return TypedValues(frozenset(normals - {""}))


def _readings(value: Any, key: str) -> Iterator[tuple[str, str]]:
    """Each text with its key. A tool can put a number under any label, so each is also read so."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _readings(name, "")
            yield from _readings(item, str(name))
        return
    if isinstance(value, list):
        for item in value:
            yield from _readings(item, key)
        return
    for text in leaves(value):
        yield text, key
        folded = FoldedText(text).text
        for number in {*_DIGITS.findall(folded), *_UNBROKEN.findall(folded)}:
            yield number, "phone"
            if len(number) >= 13:
                yield from ((number, label) for label in ("card_number", "id_card"))
