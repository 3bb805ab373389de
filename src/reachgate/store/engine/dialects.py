"""All that differs between SQLite and PostgreSQL."""

import contextlib
import hashlib
import os
import sqlite3
import time
from collections.abc import Iterable, Set
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, make_url
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import ArgumentError

from reachgate.base.secrets import HOW_TO_ESCAPE, has_unescaped_password
from reachgate.store.engine.locks import in_order
from reachgate.store.engine.prepared import driver

BUSY_SECONDS = 30
"""How long a transaction waits for another before SQLite counts as unavailable."""
WAIT_SECONDS = 15.0
"""The same on PostgreSQL, which ends the transaction of a frozen gateway in two thirds of it."""
KEPT_WAL_BYTES = 8 << 20
"""A write-ahead log that grew during a long read shrinks to this size afterwards."""


class SQLite:
    """One writer at a time, so concurrent calls share a transaction and its one disk flush."""

    writers = 1
    readers = 1000
    keeps_connection = True
    queue_seconds = flush_seconds = None
    turn_seconds = 2.0 * BUSY_SECONDS

    def __init__(self, url: URL, folder: Path) -> None:
        self.path = folder / Path(url.database or "").expanduser()
        self.engine: Engine = create_engine(
            url.set(database=str(self.path)),
            isolation_level="AUTOCOMMIT",  # Transactions are begun here, in `begin`.
            connect_args={"timeout": BUSY_SECONDS},
            max_overflow=-1,
            hide_parameters=True,
        )
        event.listen(self.engine, "do_connect", self._create_file)
        event.listen(self.engine, "connect", self._configure)

    def _create_file(self, *_: object) -> None:
        """Private, as its log then is. One that exists is left: closing it would drop locks."""
        if not self.path.exists():
            with contextlib.suppress(OSError):  # SQLite then says that it cannot open it.
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                os.close(os.open(self.path, os.O_CREAT | os.O_RDONLY, 0o600))

    @staticmethod
    def _configure(connection: sqlite3.Connection, _: object) -> None:
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                connection.execute("PRAGMA journal_mode=WAL")
                break
            except sqlite3.OperationalError as error:  # Changing the mode does not wait its turn.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute(f"PRAGMA journal_size_limit={KEPT_WAL_BYTES}")
        connection.execute("PRAGMA case_sensitive_like=ON")  # As on PostgreSQL.
        connection.execute("PRAGMA secure_delete=ON")  # A pruned result must not stay in a page.
        connection.execute("PRAGMA fullfsync=ON")  # macOS flushes to the disk only when asked so.

    def keep_others_out(self) -> bool:
        """Until the engine's one connection closes. False if another has the database open."""
        with self.engine.connect() as connection:
            try:
                driver(connection).executescript(
                    "PRAGMA busy_timeout=500; PRAGMA locking_mode=EXCLUSIVE; "
                    "BEGIN EXCLUSIVE; COMMIT"
                )
            except sqlite3.OperationalError:
                return False
        return True

    def locks(self, names: Iterable[str]) -> set[str]:
        """Those that a job starts with."""
        return {"database"}

    def begin_writing(self, connection: Connection, locks: Set[str]) -> int:
        """Returns the moment at which it had the locks."""
        # A plain BEGIN would read the counters before it held the right to write them.
        driver(connection).execute("BEGIN IMMEDIATE")
        return self.now(connection)

    def begin_reading(self, connection: Connection, patient: bool) -> None:
        driver(connection).execute("BEGIN")

    def commit(self, connection: Connection) -> None:
        driver(connection).execute("COMMIT")

    def disable_timeouts(self, connection: Connection) -> None:
        """It always is."""

    def allow_slow_statements(self, connection: Connection) -> None:
        """SQLite has no limit to lift."""

    def encoding(self, connection: Connection) -> str:
        return "UTF8"

    def is_retryable(self, error: BaseException) -> bool:
        """Whether the same transaction may well work if it is run again."""
        return False

    def is_general(self, error: BaseException) -> bool:
        """Whether it would befall any other job too."""
        return isinstance(error, sqlite3.OperationalError)

    def now(self, connection: Connection) -> int:
        return time.time_ns() // 1000

    @staticmethod
    def insert(table: Table) -> Any:
        return sqlite.insert(table)


class PostgreSQL:
    """Many writers, each holding a lock on just the agents and operations that it counts for."""

    writers = 8
    readers = 8
    keeps_connection = False
    flush_seconds = 2.0
    _CONNECTIONS = writers + readers + 4  # The rest are for looking up keys.
    _NOW = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint"

    def __init__(self, url: URL) -> None:
        from reachgate.store.engine.postgresql import PostgresqlPool

        self.queue_seconds = self.turn_seconds = WAIT_SECONDS
        self.engine = PostgresqlPool(
            url, self._CONNECTIONS, WAIT_SECONDS, WAIT_SECONDS * 4 / 3
        ).engine
        # Plans are kept, and one that was made while a table was small must suit it when large.
        self._begin = (
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL enable_seqscan = off; SET LOCAL "
            f"idle_in_transaction_session_timeout = {WAIT_SECONDS * 2 / 3 * 1000:.0f}"
        )

    def locks(self, names: Iterable[str]) -> set[str]:
        return set(names)

    def begin_writing(self, connection: Connection, locks: Set[str]) -> int:
        """In one round trip. Each statement after it sees all that the locks' last holders did."""
        taking = (
            f"SELECT pg_advisory_xact_lock{'_shared' if is_shared else ''}({lock_number(name)})"
            for name, is_shared in in_order(locks)
        )
        script = "; ".join([self._begin, *taking, self._NOW])
        cursor = driver(connection).execute(script, prepare=False)
        return int(cursor.set_result(-1).fetchone()[0])

    def begin_reading(self, connection: Connection, patient: bool) -> None:
        driver(connection).execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        if patient:
            self.disable_timeouts(connection)

    def commit(self, connection: Connection) -> None:
        """After an error that a job caught, COMMIT rolls back, and raises nothing."""
        if driver(connection).execute("COMMIT", prepare=False).statusmessage != "COMMIT":
            raise self.engine.dialect.loaded_dbapi.InternalError("the transaction had failed")

    def disable_timeouts(self, connection: Connection) -> None:
        """For the rest of the transaction."""
        driver(connection).execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        self.allow_slow_statements(connection)

    def allow_slow_statements(self, connection: Connection) -> None:
        """Wait for any answer, until the connection goes back to the pool."""
        driver(connection).silence = None

    def encoding(self, connection: Connection) -> str:
        return str(driver(connection).info.parameter_status("server_encoding"))

    def is_retryable(self, error: BaseException) -> bool:
        """A lost connection; or a deadlock or a collision over rows that no lock covers."""
        from reachgate.store.engine.postgresql import is_loss

        return is_loss(error) or getattr(error, "sqlstate", None) in ("40001", "40P01", "23505")

    def is_general(self, error: BaseException) -> bool:
        """A full disk, a wait that was too long, or an operator's cancel."""
        return (getattr(error, "sqlstate", None) or "").startswith(("53", "55", "57", "58"))

    def now(self, connection: Connection) -> int:
        """The database's, so that gateways with different clocks agree."""
        return int(driver(connection).execute(self._NOW).fetchone()[0])

    @staticmethod
    def insert(table: Table) -> Any:
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)


Dialect = SQLite | PostgreSQL


def lock_number(name: str) -> int:
    """As `pg_locks` shows it, in `classid` and `objid`."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 1


def dialect_for(database: str, folder: Path) -> Dialect:
    """Raises ValueError, which never quotes the URL: it may hold a password."""
    scheme = database.partition("://")[0]
    if database.startswith("sqlite:///") and database[10:] not in ("", ":memory:"):
        return SQLite(URL.create("sqlite", database=database[10:]), folder)
    if scheme in ("postgres", "postgresql", "postgresql+psycopg"):
        try:
            if not has_unescaped_password(database):
                return PostgreSQL(make_url(database))
        except ImportError:
            raise ValueError(
                "PostgreSQL needs its driver: install reachgate[postgresql]."
            ) from None
        except (ArgumentError, ValueError):
            pass
        raise ValueError(
            f"Write the database as postgresql://USER:PASSWORD@HOST:PORT/NAME. {HOW_TO_ESCAPE}."
        )
    raise ValueError("The database must be sqlite:///PATH or postgresql://….")
