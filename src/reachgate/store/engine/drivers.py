"""Running prepared statements on one connection, and the driver that does so for SQLite."""

import sqlite3
import time
from collections.abc import Collection, Mapping, Set
from typing import Any, Protocol

from sqlalchemy import Connection

from reachgate.store.engine.prepared import CacheKey, Prepared, Row, RowCache, raw_connection


class Driver(Protocol):
    """One connection. After a failed transaction it is closed, which also drops its cache."""

    connection: Connection
    cache: RowCache
    commit_in_doubt: bool
    """Whether a commit was sent, and may have happened although `commit` did not return."""

    def begin(
        self, locks: Set[str], /, expected: Collection[CacheKey], *, wait: bool
    ) -> tuple[int, Set[str]]:
        """Begin a write. Returns the time after the locks, and the locks that were busy.

        From then on the cache holds only current rows. `expected` are the likely lookups."""

    def rows(self, query: Prepared, values: Mapping[str, Any]) -> list[Row]: ...

    def run(self, statement: Prepared, values: Mapping[str, Any]) -> int:
        """Run a write now, and return how many rows it changed."""

    def defer(self, statement: Prepared, values: Mapping[str, Any]) -> None:
        """Run a write now, or at the latest before the next statement that is not deferred."""

    def flush(self) -> None:
        """Run the deferred writes."""

    def commit(self) -> None: ...

    def rollback(self) -> None:
        """End a transaction that has written nothing."""

    def is_current(self) -> bool:
        """False if the connection is probably lost."""

    def close(self) -> None:
        """Roll back, and give the connection back to its pool."""


class SQLiteDriver:
    """The SQLite driver. Its cache lasts across writes, until another connection commits."""

    def __init__(self, connection: Connection, busy_seconds: float) -> None:
        self.connection = connection
        self.cache = RowCache()
        self.commit_in_doubt = False
        self._dialect = connection.dialect
        self._raw: sqlite3.Connection = raw_connection(connection)
        self._busy_seconds = busy_seconds
        self._waits = True
        self._version = None

    def begin(
        self, locks: Set[str], /, expected: Collection[CacheKey], *, wait: bool
    ) -> tuple[int, Set[str]]:
        self._set_waiting(wait)
        try:
            # A plain BEGIN would read the counters before it held the right to write them.
            self._raw.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if wait or error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            return 0, locks
        [(version,)] = self._raw.execute("PRAGMA data_version")
        if version != self._version:
            self.cache.clear()
            self._version = version
        return time.time_ns() // 1000, frozenset()

    def rows(self, query: Prepared, values: Mapping[str, Any]) -> list[Row]:
        cursor = self._raw.execute(*query.bind(self._dialect, values))
        return list(map(query.row_type._make, cursor.fetchall()))

    def run(self, statement: Prepared, values: Mapping[str, Any]) -> int:
        return self._raw.execute(*statement.bind(self._dialect, values)).rowcount

    def defer(self, statement: Prepared, values: Mapping[str, Any]) -> None:
        self._raw.execute(*statement.bind(self._dialect, values))

    def flush(self) -> None:
        """Nothing is deferred, as a statement costs no round trip."""

    def commit(self) -> None:
        self.commit_in_doubt = True
        self._raw.execute("COMMIT")
        self.commit_in_doubt = False

    def rollback(self) -> None:
        self._raw.rollback()

    def is_current(self) -> bool:
        return True

    def close(self) -> None:
        try:
            self._set_waiting(True)
        finally:
            self.connection.close()

    def _set_waiting(self, wait: bool) -> None:
        if wait != self._waits:
            self._raw.execute(f"PRAGMA busy_timeout={self._busy_seconds * 1000 * wait:.0f}")
            self._waits = wait
