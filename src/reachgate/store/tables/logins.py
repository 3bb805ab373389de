"""The tokens of tools' logins, the logins that have begun, and users' own tokens. All encrypted."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, or_, select

from reachgate.adapters.login.declarations import TokenType
from reachgate.adapters.login.storage import CONNECTION, EXCHANGED, LoginEntry
from reachgate.base.values import canonical
from reachgate.store import chain, unmasked
from reachgate.store.engine.prepared import Row
from reachgate.store.engine.transaction import Transaction, from_micros, to_micros
from reachgate.store.records.kinds import LoginRecord
from reachgate.store.schema import delete_some, logins

MAX_BEGUN = 20
"""How many unfinished logins an account can have. Another one ends the oldest."""
_BEGUN = "pending_authorization"
_NO_TOOL = ""
_DELETED_AT_ONCE = 100


class StoredLogin(NamedTuple):
    entry: LoginEntry
    value: str | None
    """None if it cannot be decrypted."""
    changed_at: datetime


def get(tx: Transaction, entry: LoginEntry) -> str | None:
    row = tx.row(select(logins).where(_is(entry), _is_live(tx)))
    return _stored(tx, row).value if row else None


def swap(
    tx: Transaction,
    entry: LoginEntry,
    expected: str | None,
    value: str | None,
    seconds: float | None,
) -> bool:
    """Replace a value only if it is the `expected` one, and say whether it was."""
    _lock(tx, entry.user)
    if get(tx, entry) != expected:
        return False
    if value is None:
        tx.run(logins.delete().where(_is(entry)))
        return True
    if entry.kind == _BEGUN and expected is None:
        begun = _of(entry.tool, entry.user), logins.c.kind == _BEGUN
        newest = select(logins.c.key).where(*begun).order_by(logins.c.changed_at.desc())
        kept = [row.key for row in tx.rows(newest.limit(MAX_BEGUN - 1))]
        tx.run(logins.delete().where(*begun, logins.c.key.not_in(kept)))
    _put(tx, entry, value, None if seconds is None else tx.now + timedelta(seconds=seconds))
    return True


def record(tx: Transaction, action: str, tool: str, user: str, by: str) -> None:
    # A user who acts for themself is named only in the erasable field.
    chain.append(tx, LoginRecord(action=action, tool=tool, user=user, by="" if by == user else by))


def with_tokens(tx: Transaction, tool: str | None, user: str | None) -> list[StoredLogin]:
    """The entries that can hold a tool's tokens, by tool and user."""
    query = select(logins).where(logins.c.kind.in_([CONNECTION, EXCHANGED]), _is_live(tx))
    if tool is not None:
        query = query.where(logins.c.tool == tool)
    if user is not None:
        query = query.where(logins.c.user_id == user)
    return [_stored(tx, row) for row in tx.rows(query.order_by(logins.c.tool, logins.c.user_id))]


def revoke(tx: Transaction, tool: str, user: str, by: str) -> list[StoredLogin]:
    """Delete all of an account, and return its tokens. With none, nothing is recorded."""
    _lock(tx, user)
    found = with_tokens(tx, tool, user)
    tx.run(logins.delete().where(_of(tool, user)))
    if any(each.entry.kind == EXCHANGED for each in found):  # Or the next call gets new ones.
        tx.run(logins.delete().where(_of(_NO_TOOL, user)))
    if found:
        record(tx, "revoke", tool, user, by)
    return found


def user_token(tx: Transaction, user: str, type: TokenType) -> str | None:
    return get(tx, LoginEntry(_NO_TOOL, user, type))


def has_user_token(tx: Transaction, user: str, type: TokenType, until: datetime) -> bool:
    """Whether a token of the user is kept that lasts until then, or longer."""
    lasts = logins.c.expires_at >= to_micros(until)
    return (
        tx.row(select(logins.c.key).where(_is(LoginEntry(_NO_TOOL, user, type)), lasts)) is not None
    )


def set_user_token(
    tx: Transaction, user: str, type: TokenType, token: str, expires_at: datetime
) -> None:
    """Keep a user's own token, and drop the tokens and failures that came from an earlier one."""
    _lock(tx, user)
    if user_token(tx, user, type) != token:
        tx.run(logins.delete().where(logins.c.user_id == user, logins.c.kind == EXCHANGED))
    _put(tx, LoginEntry(_NO_TOOL, user, type), token, expires_at)


def _put(tx: Transaction, entry: LoginEntry, value: str, expires_at: datetime | None) -> None:
    tx.run(delete_some(logins, logins.c.expires_at <= tx.now_micros, _DELETED_AT_ONCE))
    tx.put(
        logins,
        tool=entry.tool,
        user_id=entry.user,
        kind=entry.kind,
        key=entry.key,
        value=unmasked.encrypt(tx, _name(entry), value),
        changed_at=tx.now_micros,
        expires_at=expires_at and to_micros(expires_at),
    )


def _stored(tx: Transaction, row: Row) -> StoredLogin:
    entry = LoginEntry(row.tool, row.user_id, row.kind, row.key)
    value = unmasked.decrypt(tx, _name(entry), row.value)
    return StoredLogin(entry, value, from_micros(row.changed_at))


def _name(entry: LoginEntry) -> str:
    """The name that a value is encrypted under, so that it is useless in another user's row."""
    return f"login {canonical(list(entry))}"


def _lock(tx: Transaction, user: str) -> None:
    tx.lock(f"logins:{user}")


def _of(tool: str, user: str) -> ColumnElement[bool]:
    return and_(logins.c.tool == tool, logins.c.user_id == user)


def _is(entry: LoginEntry) -> ColumnElement[bool]:
    return and_(_of(entry.tool, entry.user), logins.c.kind == entry.kind, logins.c.key == entry.key)


def _is_live(tx: Transaction) -> ColumnElement[bool]:
    return or_(logins.c.expires_at.is_(None), logins.c.expires_at > tx.now_micros)
