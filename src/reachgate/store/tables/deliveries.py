"""Webhook messages, kept until they arrive or are too old to matter."""

from datetime import datetime, timedelta
from json import loads
from typing import Any, NamedTuple

from sqlalchemy import func, select

from reachgate.base.values import to_json
from reachgate.store.engine.transaction import Transaction, from_micros, new_id, to_micros
from reachgate.store.schema import deliveries

_MAX_RETRY_SECONDS = 3600


class Delivery(NamedTuple):
    id: str
    webhook: str
    """The name that `gateway.webhooks` knows its address by. The address can be a secret."""
    event: dict[str, Any]
    attempts: int


def add(tx: Transaction, webhook: str, event: dict[str, Any], expires_at: datetime) -> None:
    tx.insert(
        deliveries,
        id=new_id("msg"),
        webhook=webhook,
        body=to_json(event),
        attempts=0,
        due_at=to_micros(tx.now),
        expires_at=to_micros(expires_at),
    )


def claim(tx: Transaction, maximum: int, lease: float) -> list[Delivery]:
    """Take the deliveries that are due. No other gateway takes them for `lease` seconds."""
    tx.lock("deliveries")
    tx.run(deliveries.delete().where(deliveries.c.expires_at <= to_micros(tx.now)))
    due = select(deliveries).where(deliveries.c.due_at <= to_micros(tx.now))
    rows = tx.rows(due.order_by(deliveries.c.due_at).limit(maximum))
    for row in rows:
        _update(tx, row.id, lease, attempts=row.attempts + 1)
    return [Delivery(row.id, row.webhook, loads(row.body), row.attempts + 1) for row in rows]


def record_attempt(tx: Transaction, delivery: Delivery, error: str | None) -> None:
    if error is None:
        tx.run(deliveries.delete().where(deliveries.c.id == delivery.id))
    else:
        pause = min(_MAX_RETRY_SECONDS, 2 ** min(delivery.attempts - 1, 12))
        _update(tx, delivery.id, pause, error=error)


def next_due(tx: Transaction) -> float | None:
    """The seconds until the next delivery is due."""
    due = tx.rows(select(func.min(deliveries.c.due_at)))[0][0]
    return None if due is None else (from_micros(due) - tx.now).total_seconds()


def _update(tx: Transaction, id: str, pause: float, **changes: Any) -> None:
    due_at = to_micros(tx.now + timedelta(seconds=pause))
    tx.run(deliveries.update().where(deliveries.c.id == id), due_at=due_at, **changes)
