"""One transaction, and how values are written in the tables."""

import hmac
import os
import time
from collections.abc import Callable, Mapping, Sequence, Set
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Executable, Table

from reachgate.policy.facts import Suspension
from reachgate.store.engine.dialects import Dialect, SQLite
from reachgate.store.engine.locks import NeedsLocks, lacking
from reachgate.store.engine.prepared import Prepared, Row

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    from reachgate.store.engine.redis import Redis

Clock = Callable[[], datetime]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NONCE_BYTES = 12
_COUNTED = {"preserve_rowcount": True}


def to_micros(from_micros: datetime) -> int:
    return (from_micros - _EPOCH) // timedelta(microseconds=1)


def from_micros(to_micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=to_micros)


def new_id(prefix: str) -> str:
    """Ids sort by time, which keeps new rows together in each index."""
    return f"{prefix}_{time.time_ns() // 1_000_000:011x}{os.urandom(7).hex()}"


class Transaction:
    def __init__(
        self,
        connection: Connection,
        dialect: Dialect,
        keyed: hmac.HMAC,
        clock: Clock | None,
        redis: "Redis | None",
        held: Set[str] | None,
        began: int | None,
    ) -> None:
        """One that only reads has no locks `held`, and no moment until it is asked for one."""
        self.connection = connection
        self.dialect = dialect
        self.writes = held is not None
        self.redis = None if held is None else redis
        self.heads: dict[str, tuple[int, str]] = {}
        """The chains that grew, each with its last number and MAC, to be sealed at the commit."""
        self.counted: dict[tuple[str, str], tuple[str, int]] = {}
        """For each window and call that Redis has counted: the epoch, and the limit."""
        self.suspensions: list[Suspension] | None = None
        """Read once for all the calls that share the transaction."""
        self._keyed = keyed
        self._clock = clock
        self._held = None if isinstance(dialect, SQLite) else held
        self._began = began
        self._now: datetime | None = None

    @property
    def now(self) -> datetime:
        """One moment for the whole transaction, after it had its locks."""
        if self._now is None:
            self._now = (
                self._clock()
                if self._clock
                else from_micros(self._began or self.dialect.now(self.connection))
            )
        return self._now

    def lock(self, *names: str) -> None:
        """Take turns with other transactions on these names, from the job's start: see `locks`."""
        if self._held is not None and (wanted := lacking(names, self._held)):
            raise NeedsLocks(wanted)

    def digest(self, *parts: str) -> str:
        """Keyed, so that one who holds only the database can neither forge nor guess from it."""
        encoded = [part.encode(errors="surrogatepass") for part in parts]
        mac = self._keyed.copy()
        mac.update(b"".join(b"%d:%b" % (len(part), part) for part in encoded))
        return mac.hexdigest()[:32]

    def encrypt(self, name: str, text: str) -> bytes:
        """Only the store's key opens it, and only under this name."""
        nonce, plain = os.urandom(_NONCE_BYTES), text.encode(errors="surrogatepass")
        return nonce + self._cipher().encrypt(nonce, plain, name.encode())

    def decrypt(self, name: str, sealed: bytes) -> str | None:
        """None if it was tampered with."""
        from cryptography.exceptions import InvalidTag

        try:
            nonce, rest = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
            return self._cipher().decrypt(nonce, rest, name.encode()).decode(errors="surrogatepass")
        except (InvalidTag, ValueError):
            return None

    def _cipher(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # Few calls need it.

        return AESGCM(bytes.fromhex(self.digest("memory key")))

    def rows(self, query: Executable | Prepared, /, **values: Any) -> Sequence[Row]:
        if isinstance(query, Prepared):
            return query.rows(self.connection, values)
        return self.connection.execute(query, values).all()

    def row(self, query: Executable | Prepared, /, **values: Any) -> Row | None:
        rows = self.rows(query, **values)
        return rows[0] if rows else None

    def run(self, statement: Executable | Prepared, /, **values: Any) -> int:
        """Returns how many rows changed."""
        if isinstance(statement, Prepared):
            return statement.run(self.connection, values)
        return self.connection.execute(statement, values).rowcount

    def insert(self, table: Table, /, **values: Any) -> None:
        self.run(_insert(table), **values)

    def put(self, table: Table, /, **values: Any) -> None:
        """Insert a whole row, or replace the one with its primary key."""
        self.run(_upsert(table, self.dialect.insert), **values)

    def insert_new(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> int:
        """Insert the rows that are not there yet, and return how many that was."""
        statement = self.dialect.insert(table).on_conflict_do_nothing()
        return self.connection.execute(statement, rows, execution_options=_COUNTED).rowcount


@cache
def _insert(table: Table) -> Prepared:
    return Prepared(table.insert().inline())


@cache
def _upsert(table: Table, insert: Callable[[Table], Any]) -> Prepared:
    statement = insert(table).inline()
    changes = {column.name: column for column in statement.excluded}
    return Prepared(statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes))
