"""The console's sessions and sign-in links. Each rests on a person's key, and is kept as a hash."""

import secrets
from datetime import timedelta
from typing import Literal

from sqlalchemy import select

from reachgate.store.engine.transaction import Transaction, to_micros
from reachgate.store.schema import sessions
from reachgate.store.tables import keys
from reachgate.store.tables.keys import Key

Pass = Literal["link", "session"]


def add(tx: Transaction, kind: Pass, key_id: str, life: timedelta) -> str:
    """Returns the secret, which can never be had again."""
    tx.lock("sessions")
    tx.run(sessions.delete().where(sessions.c.expires_at <= to_micros(tx.now)))
    secret, end = secrets.token_urlsafe(32), to_micros(tx.now + life)
    tx.insert(sessions, digest=tx.digest(kind, secret), kind=kind, key_id=key_id, expires_at=end)
    return secret


def key_of(tx: Transaction, kind: Pass, secret: str) -> Key | None:
    """None once it has ended, or its key has."""
    mine = sessions.c.digest == tx.digest(kind, secret)
    row = tx.row(select(sessions.c.key_id).where(mine, sessions.c.expires_at > to_micros(tx.now)))
    found = keys.get(tx, row.key_id) if row else None
    return found if found and found.state(tx.now) == "live" else None


def end(tx: Transaction, kind: Pass, secret: str) -> bool:
    """Of several who end it at once, only one is told True."""
    return tx.run(sessions.delete().where(sessions.c.digest == tx.digest(kind, secret))) > 0
