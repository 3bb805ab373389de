"""Idempotency keys: the first call that each key was used for."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import bindparam, select

from reachgate.store.engine.transaction import Transaction, from_micros, to_micros
from reachgate.store.schema import repeats

GRACE = timedelta(seconds=5)
"""The time past its timeout in which a call's outcome can still be written."""
_BY_KEY = select(repeats).where(repeats.c.key == bindparam("key"))


class IdempotencyRecord(NamedTuple):
    """The call that a key was first used for."""

    fingerprint: str
    request_id: str
    deadline: datetime
    """If the call has no outcome by this time, its gateway is assumed to have died."""


def find(tx: Transaction, key: str) -> IdempotencyRecord | None:
    row = tx.row(_BY_KEY, key=key)
    return row and IdempotencyRecord(row.fingerprint, row.request_id, from_micros(row.deadline))


def add(tx: Transaction, key: str, first: IdempotencyRecord) -> None:
    tx.insert(repeats, key=key, **first._asdict() | {"deadline": to_micros(first.deadline)})


def put(tx: Transaction, key: str, first: IdempotencyRecord) -> None:
    """Like `add`, for a key that may be stored already."""
    tx.put(repeats, key=key, **first._asdict() | {"deadline": to_micros(first.deadline)})


def pass_on(tx: Transaction, old_id: str, new_id: str) -> None:
    """Move a request's idempotency keys to the request that replaces it."""
    tx.run(repeats.update().where(repeats.c.request_id == old_id), request_id=new_id)


def forget(tx: Transaction, key: str) -> None:
    tx.run(repeats.delete().where(repeats.c.key == key))
