"""Counts of allowed, held and denied calls over time."""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from reachgate.base.enums import Verdict
from reachgate.store import browsing, calls
from reachgate.store.browsing import Counts, Search, VisibilityScope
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
    counts: Counts


class AgentDenials(NamedTuple):
    """The number of an agent's denied calls, and the latest one."""

    calls: int
    last: RecordedCall


def activity(
    tx: Transaction, scope: VisibilityScope | None, span: str, zone: tzinfo, agent_id: str = ""
) -> list[Slot]:
    """The slots of a span, oldest first. They begin at round times, and the last includes now."""
    number, length = SPANS[span]
    starts = (start_of(span, tx.now, zone) + length * index for index in range(number))
    return [Slot(at, browsing.count_calls(tx, scope, at, at + length, agent_id)) for at in starts]


def start_of(span: str, now: datetime, zone: tzinfo) -> datetime:
    number, length = SPANS[span]
    wall = now.astimezone(zone).replace(tzinfo=UTC)
    since_midnight = wall - wall.replace(hour=0, minute=0, second=0, microsecond=0)
    return now - since_midnight % length - length * (number - 1)


def total_counts(slots: list[Slot]) -> Counts:
    return Counts(*map(sum, zip(*(slot.counts for slot in slots), strict=True)))


def most_denied(
    tx: Transaction, scope: VisibilityScope | None, since: datetime, limit: int
) -> list[AgentDenials]:
    """The agents with the most denied calls, highest first."""
    counted = browsing.count_by_agent(tx, scope, since)
    ranked = sorted((-counts.refused, id) for id, counts in counted.items() if counts.refused)
    return [
        AgentDenials(-negated, calls.get(tx, last))
        for negated, id in ranked[:limit]
        for last in browsing.find_calls(tx, scope, Search("", id, Verdict.DENY), 1, since=since)
    ]
