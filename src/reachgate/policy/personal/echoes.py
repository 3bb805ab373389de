"""Finding values that were revealed to a tool, however the tool spells them in its answer."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from reachgate.policy.personal.kinds import PHONE, Find, kind_of
from reachgate.policy.personal.numbers import national_digits

_NOT_IN_WORD = re.compile(r"[\W_]+")
_GAP = r"[\W_]{0,3}"
_LONG_NUMBER = 7


class HiddenValue(NamedTuple):
    """What a token stands for."""

    written: str
    normal: str
    """Its form with no separators. A phone number has its country code, if that is known."""


class Echoes:
    """The revealed values, by their tokens, that a folded text may hold."""

    def __init__(self, revealed: Mapping[str, HiddenValue], everything: str) -> None:
        squeezed = _squeeze(everything)
        self._patterns = {}
        for token, value in revealed.items():
            is_phone = kind_of(token) == PHONE
            core = national_digits(value.normal) if is_phone else _squeeze(value.written)
            if core in squeezed:
                self._patterns[token] = _pattern(value, core, is_phone=is_phone)

    def find(self, text: str) -> Iterator[Find]:
        """Each echo. Its `normal` is the value's token."""
        for token, pattern in self._patterns.items():
            yield from (Find(*m.span(), kind_of(token), token) for m in pattern.finditer(text))


def _squeeze(text: str) -> str:
    return _NOT_IN_WORD.sub("", text).lower()


def _pattern(value: HiddenValue, core: str, *, is_phone: bool) -> re.Pattern[str]:
    loose = _GAP.join(map(re.escape, core)) or re.escape(value.written)
    if is_phone:
        country = value.normal.lstrip("+0").removesuffix(core)
        prefix = rf"(?:(?:\+|00)?{country}[ .-]?)?" if country else ""
        loose = rf"{prefix}(?:\(0\) ?|0)?(?:\((?=[0-9]+\)))?{loose}"
    elif not (core.isdigit() and len(core) >= _LONG_NUMBER):
        loose = f"(?<![a-z0-9]){loose}(?![a-z0-9])"
    return re.compile(f"{re.escape(value.written)}|{loose}", re.I)
