"""Counts of what waits in the store, for the server's metrics."""

from typing import NamedTuple

from sqlalchemy import func, select

from reachgate.admin.actor import Actor
from reachgate.gateway.runtime.webhooks import by_setting, name_of
from reachgate.store.schema import approvals
from reachgate.store.tables import deliveries
from reachgate.store.tables.approvals import PENDING


class Backlog(NamedTuple):
    waiting: int
    """Approval requests that wait for an answer."""
    oldest_seconds: float
    undelivered: dict[str, int]
    """Messages, by the setting of their webhook."""
    dropped: dict[str, int]


def backlog(actor: Actor) -> Backlog:
    names = {key: name_of(webhook) for key, webhook in by_setting(actor.policy.settings).items()}
    with actor.store.read() as tx:
        query = select(func.count(), func.min(approvals.c.created_at)).where(PENDING)
        [(waiting, oldest)] = tx.rows(query, now=tx.now_micros)
        return Backlog(
            waiting,
            (tx.now_micros - oldest) / 1e6 if waiting else 0,
            {key: deliveries.count_undelivered(tx, name) for key, name in names.items()},
            {key: deliveries.state_of(tx, name).dropped for key, name in names.items()},
        )
