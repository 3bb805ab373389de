"""The users that runs name."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import func, select

from reachgate.store.engine.transaction import Transaction, from_micros
from reachgate.store.schema import runs


class UserActivity(NamedTuple):
    id: str
    runs: int
    """Root runs."""
    latest: datetime


def listed(
    tx: Transaction, agents: Collection[str] | None, start: str, after: str, limit: int
) -> list[UserActivity]:
    """The users whose ids have this `start`, in the order of their ids, from the one `after`."""
    query = select(runs.c.user_id, func.count(), func.max(runs.c.opened_at))
    query = query.where(runs.c.user_id > after, runs.c.id == runs.c.trace_id)
    if start:
        query = query.where(runs.c.user_id.istartswith(start, autoescape=True))
    if agents is not None:
        query = query.where(runs.c.agent_id.in_(agents))
    rows = tx.rows(query.group_by(runs.c.user_id).order_by(runs.c.user_id).limit(limit))
    return [UserActivity(id, count, from_micros(latest)) for id, count, latest in rows]
