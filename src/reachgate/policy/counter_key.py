"""The key of a limit's counter. Only this module knows how it is stored."""

import hashlib
import json
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Self

from reachgate.base.units import EVER

ALL_AGENTS = "*"
"""The `agent_id` of an operation's own limit."""
_SHADOW = "shadow "
_RUN = "run "
_HASHED = re.compile("…[0-9a-f]{32}")


def hashed_entry(text: str) -> str:
    """The entry for a value that must not be readable. The store adds its key to the hash."""
    return f"…{hashlib.sha256(text.encode()).hexdigest()[:32]}"


class CounterKey(str):
    """What a counter counts. As text it is the stored spelling, which must never change."""

    __slots__ = ("agent_id", "entry", "measure", "per", "period", "shadow")
    agent_id: str
    measure: str
    period: str
    """A window such as `60s`, a calendar period such as `2027-01`, `ever`, or a `run_period`."""
    per: str | None
    entry: str | None
    """The value of `per` in the run's context, its user or the call's arguments."""
    shadow: str | None
    """The publication in shadow that the counter belongs to. None for the live policy."""

    @classmethod
    def of(
        cls,
        agent_id: str,
        measure: str,
        period: str,
        per: str | None = None,
        entry: str | None = None,
        shadow: str | None = None,
    ) -> Self:
        prefix = cls.shadow_prefix(shadow) if shadow else ""
        key = cls(prefix + json.dumps([agent_id, measure, period, per, entry]))
        key.agent_id, key.measure, key.period = agent_id, measure, period
        key.per, key.entry, key.shadow = per, entry, shadow
        return key

    @classmethod
    def parse(cls, stored: str) -> Self:
        shadow = None
        if stored.startswith(_SHADOW):
            shadow, _, stored = stored.removeprefix(_SHADOW).partition(" ")
        agent_id, measure, period, per, entry = json.loads(stored)
        return cls.of(agent_id, measure, period, per, entry, shadow)

    @staticmethod
    def run_period(trace_id: str) -> str:
        return _RUN + trace_id

    @staticmethod
    def shadow_prefix(publication: str | None = None) -> str:
        """The start of the keys of one shadow, or of every shadow."""
        return _SHADOW if publication is None else f"{_SHADOW}{publication} "

    @property
    def entries_prefix(self) -> str:
        """The start of all keys that differ from this one only in their `entry`."""
        return self.removesuffix(f"{json.dumps(self.entry)}]")

    @property
    def is_shared(self) -> bool:
        """Whether all agents count against it together."""
        return self.agent_id == ALL_AGENTS

    @property
    def has_hashed_entry(self) -> bool:
        return bool(self.entry and _HASHED.fullmatch(self.entry))

    def in_shadow(self, publication: str) -> Self:
        return self.of(self.agent_id, self.measure, self.period, self.per, self.entry, publication)

    def in_run(self, trace_id: str) -> Self:
        period = self.run_period(trace_id)
        return self.of(self.agent_id, self.measure, period, self.per, self.entry, self.shadow)

    def with_entry(self, entry: str) -> Self:
        return self.of(self.agent_id, self.measure, self.period, self.per, entry, self.shadow)

    def is_finished(self, now: datetime, run_is_over: Callable[[str], bool]) -> bool:
        """Whether its run is over, or its calendar period has ended in every time zone."""
        if self.period.startswith(_RUN):
            return run_is_over(self.period.removeprefix(_RUN))
        day = self.period[:10]
        return day != EVER and day < f"{now - timedelta(days=2):%Y-%m-%d}"[: len(day)]
