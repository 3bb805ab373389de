"""Counts of allowed, held and denied calls over time."""

import itertools
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from reachgate.base.enums import Verdict
from reachgate.store import browsing, calls
from reachgate.store.browsing import Counts, Period, Search, VisibilityScope
from reachgate.store.calls import RecordedCall
from reachgate.store.engine.transaction import Transaction

SPANS = {
    "hour": (30, timedelta(minutes=2)),
    "day": (24, timedelta(hours=1)),
    "week": (28, timedelta(hours=6)),
}
"""For each span, the number of its slots and the length of one."""


class Slot(NamedTuple):
    start: datetime
    """A round time. The first slot's period begins after it."""
    period: Period
    counts: Counts


class AgentDenials(NamedTuple):
    """The number of an agent's denied calls, and the latest one."""

    calls: int
    last: RecordedCall


def last(span: str, now: datetime) -> Period:
    """Exactly the last hour, day or week, up to and including `now`."""
    number, length = SPANS[span]
    return Period(now - length * number, now + timedelta.resolution)


def activity(
    tx: Transaction, scope: VisibilityScope | None, span: str, now: datetime, agent_id: str = ""
) -> list[Slot]:
    """The slots that make up `last`, oldest first. They meet at round times in `now`'s zone."""
    number, length = SPANS[span]
    wall = now.replace(tzinfo=UTC)
    since_midnight = wall - wall.replace(hour=0, minute=0, second=0, microsecond=0)
    now = now.astimezone(UTC)
    first = now - since_midnight % length - length * number
    starts = [first + length * index for index in range(number + 1)]
    since, until = last(span, now)
    periods = map(Period._make, itertools.pairwise([since, *starts[1:], until]))
    return [
        Slot(at, period, browsing.count_calls(tx, scope, Search("", agent_id, period=period)))
        for at, period in zip(starts, periods, strict=True)
    ]


def total_counts(slots: list[Slot]) -> Counts:
    return Counts(*map(sum, zip(*(slot.counts for slot in slots), strict=True)))


def most_denied(
    tx: Transaction, scope: VisibilityScope | None, period: Period, limit: int
) -> list[AgentDenials]:
    """The agents with the most denied calls, highest first."""
    counted = browsing.count_by_agent(tx, scope, period)
    ranked = sorted((-counts.refused, id) for id, counts in counted.items() if counts.refused)
    return [
        AgentDenials(-negated, calls.get(tx, newest))
        for negated, id in ranked[:limit]
        for newest in browsing.newest_calls(
            tx, scope, Search("", id, Verdict.DENY, period=period), 1
        )
    ]
