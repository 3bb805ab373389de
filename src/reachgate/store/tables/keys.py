"""The server's keys. Only a hash of each is kept: a key is random, so no guess can be tried."""

import asyncio
import contextlib
import hashlib
import json
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from pydantic import TypeAdapter
from sqlalchemy import bindparam, func, select

from reachgate.base.errors import NotFound
from reachgate.base.text import quote
from reachgate.policy.people import Claims
from reachgate.store import chain
from reachgate.store.engine.dialects import SQLite, unavailable
from reachgate.store.engine.drivers import Driver
from reachgate.store.engine.prepared import Prepared, Row
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction, from_micros, new_id, to_micros
from reachgate.store.records.kinds import KeyRecord
from reachgate.store.schema import about, delete_some, keys

PREFIX = "rgk_"
_BRIEF_KEYS_KEPT = timedelta(days=1)
_LOOKUPS_AT_ONCE = 4
"""The most lookups at once. Anyone can cause one, and calls need the connections."""

_issuers = keys.alias("issuers")
_KEYS = select(
    *(column for column in keys.c if column.name != "revoked_at"),
    func.coalesce(keys.c.revoked_at, _issuers.c.revoked_at).label("revoked_at"),
).outerjoin(_issuers, _issuers.c.id == keys.c.issuer_id)
_BY_DIGEST = Prepared(_KEYS.where(keys.c.digest == bindparam("digest")))
_IS_BRIEF = (keys.c.kind == "run") | ((keys.c.kind == "person") & keys.c.claims.is_not(None))
_OLD = _IS_BRIEF & (keys.c.expires_at < bindparam("before"))
_FORGET = Prepared(delete_some(keys, _OLD, 100))  # Each run or sign-in adds only one.
_PEOPLE = "people"
"""The row of `about` that lists the people of the latest policy in force."""


class KeyKind(StrEnum):
    """Who holds a key."""

    AGENT = "agent"
    RUN = "run"
    """An agent, in one run that a host opened."""
    HOST = "host"
    PERSON = "person"
    METRICS = "metrics"
    CI = "ci"
    """A pipeline that puts changes up for review. It approves nothing, and sees no call."""


@dataclass(frozen=True)
class HostLimits:
    """What a limited host key may do. It is never an admin, so it makes no key but a run's."""

    agents: tuple[str, ...] | None = None
    """The agents that it may run and see. None stands for all."""
    can_approve: bool = True
    """Whether it may act in a person's name: to answer, grant, revoke, suspend or resume."""

    @classmethod
    def of(cls, agents: Collection[str] | None, *, can_approve: bool) -> "HostLimits | None":
        """The limits, or None if they limit nothing."""
        limits = cls(tuple(dict.fromkeys(agents)) if agents else None, can_approve)
        return None if limits == cls() else limits

    def __str__(self) -> str:
        agents = ", ".join(self.agents or ["all agents"])
        return agents if self.can_approve else f"{agents}; cannot approve"


@dataclass(frozen=True)
class Key:
    id: str
    kind: KeyKind
    name: str
    """The agent's id or the person's name; for the other kinds, the kind."""
    note: str
    run_id: str | None
    issuer_id: str | None
    """The host key that made a run's key. Revoking that one revokes this one too."""
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None = None
    limits: HostLimits | None = None
    claims: Claims | None = None
    """For the key behind a single sign-on: what the provider said of the person."""

    def state(self, now: datetime) -> str:
        if self.revoked_at is not None:
            return "revoked"
        return "expired" if self.expires_at is not None and now >= self.expires_at else "live"


_LIMITS = TypeAdapter(HostLimits)


def _load(row: Row) -> Key:
    times = (row.created_at, row.expires_at, row.revoked_at)
    created_at, expires_at, revoked_at = (at and from_micros(at) for at in times)
    holder = KeyKind(row.kind), row.name, row.note, row.run_id, row.issuer_id
    limits = _LIMITS.validate_json(row.limits) if row.limits else None
    claims = Claims.read(json.loads(row.claims)) if row.claims else None
    return Key(row.id, *holder, created_at, expires_at, revoked_at, limits, claims)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def add(
    tx: Transaction,
    kind: KeyKind,
    name: str,
    life: timedelta | None,
    *,
    note: str = "",
    run_id: str | None = None,
    issuer_id: str | None = None,
    limits: HostLimits | None = None,
    claims: Claims | None = None,
) -> tuple[Key, str]:
    """Make a key, and return it with its secret. The secret cannot be read again."""
    tx.lock(chain.chain_of(name if run_id else None))
    end = tx.now + life if life else None
    made = Key(
        new_id("key"), kind, name, note, run_id, issuer_id, tx.now, end, None, limits, claims
    )
    secret = PREFIX + secrets.token_hex(24)
    encoded = {
        "kind": kind.value,
        "created_at": to_micros(tx.now),
        "expires_at": end and to_micros(end),
        "limits": limits and json.dumps(vars(limits)),
        "claims": claims and json.dumps(vars(claims)),
    }
    tx.insert(keys, **vars(made) | encoded, digest=_digest(secret))
    _record(tx, made, "create")
    if run_id or claims:  # There is one for each conversation, and for each sign-in.
        tx.run(_FORGET, before=to_micros(tx.now - _BRIEF_KEYS_KEPT))
    return made, secret


def get(tx: Transaction, id_or_secret: str) -> Key:
    if id_or_secret.startswith(PREFIX):
        row, shown = tx.row(_BY_DIGEST, digest=_digest(id_or_secret)), "like that"
    else:
        row, shown = tx.row(_KEYS.where(keys.c.id == id_or_secret)), quote(id_or_secret)
    if row is None:
        raise NotFound(f"There is no key {shown}.")
    return _load(row)


def listed(tx: Transaction, *, everything: bool = False) -> list[Key]:
    """The live keys except those of runs, oldest first. With `everything`, all keys."""
    query = _KEYS.order_by(keys.c.created_at)
    if everything:
        return list(map(_load, tx.rows(query)))
    lasting = map(_load, tx.rows(query.where(keys.c.run_id.is_(None))))
    return [found for found in lasting if found.state(tx.now) == "live"]


def revoke(tx: Transaction, id_or_secret: str) -> Key:
    found = get(tx, id_or_secret)
    tx.lock(chain.chain_of(found.name if found.run_id else None))
    unrevoked = keys.update().where(keys.c.id == found.id, keys.c.revoked_at.is_(None))
    if tx.run(unrevoked, revoked_at=to_micros(tx.now)):
        _record(tx, found, "revoke")
    return get(tx, found.id)


def are_in_step(tx: Transaction, people: Collection[str]) -> bool:
    """Whether `revoke_removed` would change nothing."""
    return _last_people(tx) == set(people) and not _of_removed(tx, people)


def revoke_removed(tx: Transaction, people: Collection[str]) -> None:
    """Revoke the keys, and so the sessions, of everyone who is no longer among these people."""
    tx.lock(chain.CONTROL)
    for key in _of_removed(tx, people):
        revoke(tx, key.id)
    tx.put(about, name=_PEOPLE, value=json.dumps(sorted(people)))


def _of_removed(tx: Transaction, people: Collection[str]) -> list[Key]:
    """The live keys of people who have been removed from the project.

    With no list of people any name can act, so only those of the last list count as removed.
    """
    held = _KEYS.where(keys.c.kind == KeyKind.PERSON.value, keys.c.revoked_at.is_(None))
    removed = keys.c.name.not_in(people) if people else keys.c.name.in_(_last_people(tx))
    live = (key for key in map(_load, tx.rows(held.where(removed))) if key.state(tx.now) == "live")
    # Someone who signed in under the provider's name for them was never on the list.
    return [key for key in live if not (key.claims and key.claims.subject == key.name)]


def _last_people(tx: Transaction) -> set[str]:
    row = tx.row(select(about.c.value).where(about.c.name == _PEOPLE))
    return set(json.loads(row.value)) if row else set()


def _record(tx: Transaction, key: Key, action: str) -> None:
    record = KeyRecord(
        agent_id=key.name if key.run_id else "",
        run_id=key.run_id or "",
        trace_id=key.run_id or "",
        id=key.id,
        action=action,
        key_kind=key.kind,
        name=key.name,
        issuer_id=key.issuer_id,
        expires_at=key.expires_at,
        limits=vars(key.limits) if key.limits else {},
        note=key.note,
    )
    chain.append(tx, record)


class KeyLookup:
    """Finds the key of every request in the database itself, so that a revocation holds at once.

    It is one statement, and unlike `Store.read` it waits for no write. In SQLite that takes less
    time than the hop to a thread would.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: Driver | None = None
        self._turns = asyncio.Semaphore(_LOOKUPS_AT_ONCE)

    async def find(self, secret: str) -> Key | None:
        """The key with this secret, if any. Raises StoreUnavailable or WrongStore."""
        values = {"digest": _digest(secret)}
        try:
            if self._held:
                rows = self._held.rows(_BY_DIGEST, values)
            else:
                async with self._turns:
                    rows = await asyncio.to_thread(self._read, values)
                if isinstance(self._store.dialect, SQLite):
                    self._held = self._held or self._store.connect()
        except self._store.dialect.errors as error:
            self.close()
            raise unavailable(error) from error
        return _load(rows[0]) if rows else None

    def close(self) -> None:
        held, self._held = self._held, None
        if held:
            held.close()

    def _read(self, values: dict[str, str]) -> list[Row]:
        with contextlib.closing(self._store.connect()) as driver:
            return driver.rows(_BY_DIGEST, values)
