"""One transaction, and how values are written in the tables."""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence, Set
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from sqlalchemy import Column, Connection, CursorResult, Executable, Table, literal, select, true

from reachgate.store.engine.dialects import Dialect
from reachgate.store.engine.drivers import Driver
from reachgate.store.engine.keyring import FINGERPRINT, RETIRED, Keyring
from reachgate.store.engine.locks import NeedsLocks, missing
from reachgate.store.engine.prepared import CacheKey, Lookup, Prepared, Row
from reachgate.store.schema import about

if TYPE_CHECKING:
    from reachgate.store.engine.redis import Redis

Clock = Callable[[], datetime]
Digest = Callable[..., str]
"""`Keyring.digest`, as a store and its transactions offer it."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_KEY_ROWS = select(about).where(about.c.name.in_([FINGERPRINT, RETIRED]))
_COUNTED = {"preserve_rowcount": True}


def to_micros(timestamp: datetime) -> int:
    return (timestamp - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + _MICROSECOND * micros


def new_id(prefix: str) -> str:
    """A new random id. Ids sort by time, which keeps new rows together in each index."""
    return f"{prefix}_{time.time_ns() // 1_000_000:011x}{os.urandom(7).hex()}"


class TextCache:
    """Large values that a process has parsed. A reader must check that a value is current."""

    MAX_CHARACTERS = 64 << 20
    MAX_ENTRIES = 2048

    def __init__(self) -> None:
        self._entries: OrderedDict[str, tuple[Any, int]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def get(self, key: str) -> Any:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._size = 0

    def put(self, key: str, value: Any, size: int) -> None:
        """Store a value, and drop the least recently used ones that no longer fit."""
        with self._lock:
            self._size += size - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, size
            while self._size > self.MAX_CHARACTERS or len(self._entries) > self.MAX_ENTRIES:
                self._size -= self._entries.popitem(last=False)[1][1]


class Transaction:
    """A transaction on either database, with the store's clock, keys and cached lookups."""

    def __init__(
        self,
        driver: Driver,
        dialect: Dialect,
        keys: Keyring,
        current_keys: Callable[[Mapping[str, str]], Keyring],
        texts: TextCache,
        clock: Clock | None,
        redis: "Redis | None",
        held: Set[str] | None,
        began: int | None,
    ) -> None:
        """A transaction that only reads has no locks `held`, and no time until it is asked."""
        self.dialect = dialect
        self.keys, self.digest = keys, keys.digest
        self._current_keys = current_keys
        self.texts = texts
        self.writes = held is not None
        self.redis = None if held is None else redis
        self.heads: dict[str, tuple[int, str]] = {}
        """The chains that grew, each with its last number and MAC, to be sealed at the commit."""
        self.counted: dict[tuple[str, str], tuple[str, int]] = {}
        """For each window and call that Redis has counted: the epoch, and the limit."""
        self.looked_up: list[CacheKey] = []
        """The lookups so far, where fetching them early saves round trips."""
        self._driver = driver
        self._cached = driver.cache.tables
        self._clock = clock
        self._held = None if dialect.is_local else held
        self._began = None if clock else began
        self._now: datetime | None = None

    @property
    def connection(self) -> Connection:
        """SQLAlchemy's connection. Its user may change any table, so the cache is dropped."""
        self._driver.flush()
        self._driver.cache.clear()
        return self._driver.connection

    @property
    def now_micros(self) -> int:
        """One time for the whole transaction, taken after it had its locks."""
        if self._began is None:
            self._began = (
                to_micros(self._clock())
                if self._clock
                else self.dialect.now(self._driver.connection)
            )
        return self._began

    @property
    def now(self) -> datetime:
        if self._now is None:
            self._now = from_micros(self.now_micros)
        return self._now

    def lock(self, *names: str) -> None:
        """Require these locks to be held from the job's start: see `locks`."""
        if self._held is not None and (wanted := missing(names, self._held)):
            raise NeedsLocks(wanted)

    def encrypt(self, name: str, text: str) -> bytes:
        """Encrypt text, so that only the store's key can decrypt it, and only under this name."""
        return self.encrypt_bytes(name, text.encode(errors="surrogatepass"))

    def decrypt(self, name: str, encrypted: bytes) -> str | None:
        """The text that `encrypt` was given, or None if the bytes were changed."""
        plain = self.decrypt_bytes(name, encrypted)
        return None if plain is None else plain.decode(errors="surrogatepass")

    def encrypt_bytes(self, name: str, plain: bytes) -> bytes:
        return self.keys.current.encrypt(name, plain)

    def decrypt_bytes(self, name: str, encrypted: bytes) -> bytes | None:
        plain = self.keys.decrypt(name, encrypted)
        if plain is None and self.refresh_keys():
            return self.keys.decrypt(name, encrypted)
        return plain

    def refresh_keys(self) -> bool:
        """Follow a rotation of the key, and say whether there was one. Raises WrongChainKey."""
        stored = {row.name: row.value for row in self.rows(_KEY_ROWS)}
        if is_rotated := stored != self.keys.rows:
            self.keys = self._current_keys(stored)
            self.digest = self.keys.digest
        return is_rotated

    def rows(self, query: Executable | Prepared, /, **values: Any) -> Sequence[Row]:
        if isinstance(query, Prepared):
            return self._driver.rows(query, values)
        return self._execute(query, values).all()

    def row(self, query: Executable | Prepared, /, **values: Any) -> Row | None:
        rows = self.rows(query, **values)
        return rows[0] if rows else None

    def lookup(self, lookup: Lookup, key: str = "", *values: Any) -> Sequence[Row]:
        """The rows of a lookup, from the cache if possible. `values` are for its parameters.

        A write to a table drops all of that table's cached rows, except in `write_through`."""
        entry = lookup, key, values
        if self._held is not None:
            self.looked_up.append(entry)
        entries = self._cached.get(lookup.table)
        if entries is None or (rows := entries.get(entry)) is None:
            named = dict(zip(lookup.parameters, values, strict=True))
            rows = self._driver.rows(lookup.one, named | {"key": key} if lookup.column else named)
            self._driver.cache.put(entry, rows)
        return rows

    def run(self, statement: Executable | Prepared, /, **values: Any) -> int:
        """Run a write now, and return how many rows it changed."""
        if isinstance(statement, Prepared):
            self._cached.pop(statement.statement.table, None)
            return self._driver.run(statement, values)
        return self._execute(statement, values).rowcount

    def write(self, statement: Prepared, /, **values: Any) -> None:
        """Run a write whose count is not needed. Its error may be raised as late as the commit."""
        self._cached.pop(statement.statement.table, None)
        self._driver.defer(statement, values)

    def write_through(
        self,
        statement: Prepared,
        values: Mapping[str, Any],
        changes: Mapping[tuple[Lookup, str], list[Row] | None],
        parameters: tuple[Any, ...] = (),
    ) -> None:
        """Like `write`, but keep the table's cached rows.

        `changes` must name every lookup and key that the write affects, each with its new rows,
        or with None to have them read again. `parameters` are the values for those lookups."""
        self._driver.defer(statement, values)
        for (lookup, key), rows in changes.items():
            if rows is None:
                self._cached.get(lookup.table, {}).pop((lookup, key, parameters), None)
            else:
                self._driver.cache.put((lookup, key, parameters), rows)

    def insert(self, table: Table, /, **values: Any) -> None:
        self._cached.pop(table, None)
        self._driver.defer(inserting(table), values)

    def put(self, table: Table, /, **values: Any) -> None:
        """Insert a whole row, or replace the one with its primary key."""
        self.write(self.upserting(table), **values)

    def upserting(self, table: Table) -> Prepared:
        """The statement that `put` runs."""
        return _upsert(table, self.dialect.insert)

    def insert_new(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> int:
        """Insert the rows that are not there yet, and return how many that was."""
        statement = self.dialect.insert(table).on_conflict_do_nothing()
        return self._execute(statement, rows, execution_options=_COUNTED).rowcount

    def insert_new_texts(self, column: Column[str], texts: list[str], /, **same: str) -> int:
        """Like `insert_new`, for rows that differ in one column. It is a single statement."""
        given = select(self.dialect.as_table(texts).c.value, *map(literal, same.values()))
        # Without a WHERE, SQLite reads ON CONFLICT as a part of the SELECT.
        statement = self.dialect.insert(column.table).from_select(
            [column.name, *same], given.where(true())
        )
        return self._execute(
            statement.on_conflict_do_nothing(), {}, execution_options=_COUNTED
        ).rowcount

    def _execute(self, statement: Any, values: Any, **options: Any) -> CursorResult[Any]:
        self._driver.flush()
        if statement.is_dml:
            self._cached.pop(statement.table, None)
        elif not statement.is_select:
            self._driver.cache.clear()
        return self._driver.connection.execute(statement, values, **options)


@cache
def inserting(table: Table) -> Prepared:
    return Prepared(table.insert().inline())


@cache
def _upsert(table: Table, insert: Callable[[Table], Any]) -> Prepared:
    statement = insert(table).inline()
    changes = {column.name: column for column in statement.excluded}
    return Prepared(statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes))
