"""All that differs between SQLite and PostgreSQL.

On PostgreSQL, commits are durable even if `synchronous_commit` is off. Times come from the
database's clock. If it jumps ahead and is corrected, a rate counts the calls from that time for one
more window.
"""

import contextlib
import os
import re
import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sqlalchemy import (
    ARRAY,
    URL,
    Connection,
    Engine,
    Table,
    Text,
    create_engine,
    event,
    func,
    literal,
    make_url,
)
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from reachgate.base.credentials import HOW_TO_ESCAPE, has_unescaped_password
from reachgate.base.errors import StoreUnavailable
from reachgate.base.values import to_json
from reachgate.store.engine import locks
from reachgate.store.engine.drivers import Driver, SQLiteDriver
from reachgate.store.engine.prepared import raw_connection

BUSY_SECONDS = 30
"""How long a transaction waits for another before SQLite counts as unavailable."""
WAIT_SECONDS = 15.0
"""The same limit for PostgreSQL. A frozen gateway's transaction ends after two thirds of it."""
KEPT_WAL_BYTES = 8 << 20
"""A write-ahead log that grew during a long read shrinks to this size afterwards."""


class SQLite:
    """The SQLite dialect. It has one writer, so concurrent calls share a transaction."""

    writers = 1
    readers = 1000
    is_local = True
    """A statement costs no round trip, so a caller's own thread may commit."""
    errors = SQLAlchemyError, sqlite3.Error
    queue_seconds = flush_seconds = None
    acquire_seconds = 2.0 * BUSY_SECONDS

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
        """Make the file private. An existing file is not opened: closing it would drop locks."""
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
            except sqlite3.OperationalError as error:  # Changing the mode ignores the timeout.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute(f"PRAGMA journal_size_limit={KEPT_WAL_BYTES}")
        connection.execute("PRAGMA case_sensitive_like=ON")  # As on PostgreSQL.
        connection.execute("PRAGMA secure_delete=ON")  # A pruned result must not stay in a page.
        connection.execute("PRAGMA fullfsync=ON")  # macOS flushes to the disk only when asked so.

    def lock_exclusively(self) -> bool:
        """Lock the database until the connection closes. False if another process has it open."""
        with self.engine.connect() as connection:
            try:
                raw_connection(connection).executescript(
                    "PRAGMA busy_timeout=500; PRAGMA locking_mode=EXCLUSIVE; "
                    "BEGIN EXCLUSIVE; COMMIT"
                )
            except sqlite3.OperationalError:
                return False
        return True

    def driver(self, connection: Connection) -> Driver:
        return SQLiteDriver(connection, BUSY_SECONDS)

    def locks(self, names: Iterable[str]) -> set[str]:
        """The locks that a job starts with."""
        return {"database"}

    def begin_writing(self, connection: Connection, lock: str) -> None:
        """Begin a write that does not go through the queue."""
        raw_connection(connection).execute("BEGIN IMMEDIATE")

    def begin_reading(self, connection: Connection, slow: bool) -> None:
        raw_connection(connection).execute("BEGIN")

    def commit(self, connection: Connection) -> None:
        raw_connection(connection).execute("COMMIT")

    def disable_timeouts(self, connection: Connection) -> None:
        """SQLite has no timeout to disable."""

    def allow_slow_statements(self, connection: Connection) -> None:
        """SQLite has no limit to lift."""

    def encoding(self, connection: Connection) -> str:
        return "UTF8"

    def is_retryable(self, error: BaseException) -> bool:
        """Whether the same transaction is likely to succeed if it is run again."""
        return False

    def is_general(self, error: BaseException) -> bool:
        """Whether any other job would get this error too."""
        return isinstance(error, sqlite3.OperationalError)

    def now(self, connection: Connection) -> int:
        return time.time_ns() // 1000

    @staticmethod
    def insert(table: Table) -> Any:
        return sqlite.insert(table)

    @staticmethod
    def as_table(texts: list[str]) -> Any:
        """A table with the column `value`. It is one parameter, however many texts there are."""
        return func.json_each(to_json(texts)).table_valued("value")


class PostgreSQL:
    """The PostgreSQL dialect. Each writer locks only the agents and operations that it needs."""

    writers = 8
    readers = 8
    is_local = False
    flush_seconds = 2.0
    _CONNECTIONS = writers + readers + 4  # The rest are for looking up keys.
    _NOW = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint"

    def __init__(self, url: URL) -> None:
        from reachgate.store.engine.postgresql import PostgresqlPool

        self.queue_seconds = self.acquire_seconds = WAIT_SECONDS
        self.engine = PostgresqlPool(
            url, self._CONNECTIONS, WAIT_SECONDS, WAIT_SECONDS * 4 / 3
        ).engine
        self.errors = SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error
        self._idle_seconds = WAIT_SECONDS * 2 / 3

    def driver(self, connection: Connection) -> Driver:
        from reachgate.store.engine.postgresql_driver import PostgresqlDriver

        return PostgresqlDriver(connection, self._idle_seconds)

    def locks(self, names: Iterable[str]) -> set[str]:
        return set(names)

    def begin_writing(self, connection: Connection, lock: str) -> None:
        script = (
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = "
            f"{self._idle_seconds * 1000:.0f}; SELECT pg_advisory_xact_lock({locks.number(lock)})"
        )
        raw_connection(connection).execute(script, prepare=False)

    def begin_reading(self, connection: Connection, slow: bool) -> None:
        raw_connection(connection).execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        if slow:
            self.disable_timeouts(connection)

    def commit(self, connection: Connection) -> None:
        """Commit, or raise if an earlier error made PostgreSQL roll back instead."""
        if raw_connection(connection).execute("COMMIT", prepare=False).statusmessage != "COMMIT":
            raise self.engine.dialect.loaded_dbapi.InternalError("the transaction had failed")

    def disable_timeouts(self, connection: Connection) -> None:
        """Disable the timeouts for the rest of the transaction."""
        raw_connection(connection).execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        self.allow_slow_statements(connection)

    def allow_slow_statements(self, connection: Connection) -> None:
        """Wait for answers with no time limit, until the connection goes back to the pool."""
        raw_connection(connection).answer_seconds = None

    def encoding(self, connection: Connection) -> str:
        return str(raw_connection(connection).info.parameter_status("server_encoding"))

    def is_retryable(self, error: BaseException) -> bool:
        """Whether the error is a lost connection, a deadlock, or a conflict over unlocked rows."""
        from reachgate.store.engine.postgresql import is_loss

        return is_loss(error) or getattr(error, "sqlstate", None) in ("40001", "40P01", "23505")

    def is_general(self, error: BaseException) -> bool:
        """Whether the error is a full disk, a timeout, or a cancellation by an operator."""
        return (getattr(error, "sqlstate", None) or "").startswith(("53", "55", "57", "58"))

    def now(self, connection: Connection) -> int:
        """The database's time, so that gateways with different clocks agree."""
        return int(raw_connection(connection).execute(self._NOW).fetchone()[0])

    @staticmethod
    def insert(table: Table) -> Any:
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)

    @staticmethod
    def as_table(texts: list[str]) -> Any:
        return func.unnest(literal(texts, ARRAY(Text))).table_valued("value").render_derived()


Dialect = SQLite | PostgreSQL


def driver_error(error: BaseException) -> BaseException:
    """sqlite3's or psycopg's own error, which SQLAlchemy may have wrapped."""
    return (error.orig if isinstance(error, DBAPIError) else None) or error


def unavailable(error: BaseException) -> StoreUnavailable:
    result = StoreUnavailable(str(driver_error(error)).strip().partition("\n")[0])
    result.__cause__ = error
    return result


def dialect_for(database: str, folder: Path) -> Dialect:
    """The dialect for a URL. A ValueError never quotes the URL, which may hold a password."""
    scheme = database.partition("://")[0]
    if database.startswith("sqlite:///") and database[10:] not in ("", ":memory:"):
        return SQLite(URL.create("sqlite", database=database[10:]), folder)
    if scheme in ("postgres", "postgresql", "postgresql+psycopg"):
        try:
            if not has_unescaped_password(database):
                return PostgreSQL(_postgresql_url(database))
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


def _postgresql_url(text: str) -> URL:
    """SQLAlchemy cannot read libpq's list of hosts, or its percent-encoded socket folder."""
    rest = text.partition("://")[2]
    if not re.search("[,%]", re.split("[/?]", rest)[0].rpartition("@")[2]):
        return make_url(text)
    from psycopg import ProgrammingError, conninfo

    try:
        parts = {k: str(v) for k, v in conninfo.conninfo_to_dict(f"postgresql://{rest}").items()}
    except ProgrammingError:
        raise ValueError from None
    user, password, name = (parts.pop(key, None) for key in ("user", "password", "dbname"))
    return URL.create("postgresql", user, password, database=name, query=parts)
