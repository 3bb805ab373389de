"""The console's sessions and sign-in links. Each belongs to a key, and is stored as a hash."""

import secrets
from datetime import timedelta
from typing import Literal

from sqlalchemy import select

from reachgate.store.engine.transaction import Transaction, to_micros
from reachgate.store.schema import sessions
from reachgate.store.tables import keys
from reachgate.store.tables.keys import Key

SessionKind = Literal["link", "session"]


def add(
    tx: Transaction, kind: SessionKind, key_id: str, life: timedelta, secret: str | None = None
) -> str:
    """Add a session or a link, and return its secret: a random one, unless it is given."""
    tx.lock("sessions")
    tx.run(sessions.delete().where(sessions.c.expires_at <= to_micros(tx.now)))
    secret, end = secret or secrets.token_urlsafe(32), to_micros(tx.now + life)
    tx.insert(sessions, digest=tx.digest(kind, secret), kind=kind, key_id=key_id, expires_at=end)
    return secret


def key_of(tx: Transaction, kind: SessionKind, secret: str) -> Key | None:
    """The key behind a session or a link. None if that or the key has ended."""
    mine = sessions.c.digest == tx.digest(kind, secret)
    row = tx.row(select(sessions.c.key_id).where(mine, sessions.c.expires_at > to_micros(tx.now)))
    found = keys.get(tx, row.key_id) if row else None
    return found if found and found.state(tx.now) == "live" else None


def end(tx: Transaction, kind: SessionKind, secret: str) -> bool:
    """End a session or a link. If several callers do so at once, only one gets True."""
    return tx.run(sessions.delete().where(sessions.c.digest == tx.digest(kind, secret))) > 0
