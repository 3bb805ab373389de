"""Connections to PostgreSQL that never wait for ever, and that notice a server's restart."""

import contextlib
import threading
import time
from collections.abc import Generator, Sequence
from typing import Any

import psycopg
from psycopg import generators
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult
from psycopg.types.string import StrDumperUnknown
from psycopg.waiting import Wait
from sqlalchemy import URL, Engine, Text, create_engine, event
from sqlalchemy.dialects.postgresql.base import PGDDLCompiler
from sqlalchemy.exc import DisconnectionError

_DEFAULTS = {
    "application_name": "reachgate",
    "connect_timeout": "5",
    "target_session_attrs": "read-write",  # If the URL has several hosts, use the primary.
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}
_DURABLE = (
    "SELECT set_config('synchronous_commit', 'on', false) "
    "WHERE current_setting('synchronous_commit') = 'off'"
)
_ONE_SEND_BYTES = 32 << 10

Statement = tuple[str, list[bytes | None]]
"""SQL, and its parameters as text."""
COMMIT: Statement = "COMMIT", []
"""It is never prepared, so that a pooler or a packet capture can see it."""


class PostgresqlConnection(psycopg.Connection[Any]):
    """A psycopg connection with a timeout on each answer, which can pipeline statements."""

    answer_seconds: float | None = None
    """How long one answer may take. A server that hangs cannot enforce its own timeouts."""
    opened_at: float
    pool: "PostgresqlPool | None" = None
    statement_names: dict[str, bytes]
    """The server's name for each statement that `prepare_all` has prepared."""

    def prepare_all(self, statements: Sequence[Statement]) -> None:
        for sql, _ in statements:
            if sql not in self.statement_names and sql != COMMIT[0]:
                name = b"reachgate_%d" % len(self.statement_names)
                self.wait(self._prepare(name, sql))
                self.statement_names[sql] = name

    def pipelined(self, statements: Sequence[Statement]) -> list[PGresult]:
        """Run statements in one round trip, inside a transaction. Raises the first error."""
        self.prepare_all(statements)
        results: list[PGresult] = self.wait(self._exchange(statements))
        return results

    def is_current(self) -> bool:
        """Whether the connection was opened after the pool last lost one."""
        return self.pool is None or self.opened_at >= self.pool.last_loss_at

    def check_open(self) -> None:
        """Raise if the server has closed the connection. It takes no round trip."""
        self.pgconn.consume_input()  # The server's last message,
        self.pgconn.consume_input()  # and then the end of the stream.

    def _prepare(self, name: bytes, sql: str) -> Generator[Any, Any, None]:
        self.pgconn.send_prepare(name, sql.encode())
        _raise_first_error((yield from generators.execute(self.pgconn)))

    def _exchange(self, statements: Sequence[Statement]) -> Generator[Any, Any, list[PGresult]]:
        pgconn, syncs, size, results = self.pgconn, 1, 0, []
        pgconn.enter_pipeline_mode()
        for sql, parameters in statements:
            size += sum(map(len, filter(None, parameters)))
            if size > _ONE_SEND_BYTES:
                # The server ends a frozen gateway's transaction only if it froze after a sync.
                pgconn.pipeline_sync()
                syncs += 1
            if name := self.statement_names.get(sql):
                pgconn.send_query_prepared(name, parameters)
            else:
                pgconn.send_query_params(sql.encode(), parameters)
        pgconn.pipeline_sync()
        yield from generators.send(pgconn)
        while syncs:
            while pgconn.is_busy():
                if (yield Wait.R):
                    pgconn.consume_input()
            if (result := pgconn.get_result()) is None:
                if self.closed:
                    raise psycopg.OperationalError("the connection is lost")
            elif result.status == ExecStatus.PIPELINE_SYNC:
                syncs -= 1
            else:
                results.append(result)
        pgconn.exit_pipeline_mode()
        _raise_first_error(results)
        return results

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.answer_seconds)
        except psycopg.Error as error:
            timed_out = self.pgconn.transaction_status == TransactionStatus.ACTIVE
            if timed_out or self.closed or self.pgconn.pipeline_status or is_loss(error):
                self.pgconn.finish()
                if self.pool:  # The other connections are probably lost too.
                    self.pool.last_loss_at = time.monotonic()
            if timed_out and error.sqlstate is None:
                raise psycopg.OperationalError("the server does not answer") from error
            raise

    def rollback(self) -> None:
        """Roll back, and keep the prepared statements, which psycopg's own method would drop."""
        if not self.closed and self.pgconn.pipeline_status:
            self.pgconn.finish()  # It was interrupted, and the next user would get its results.
        if not self.closed and self.pgconn.transaction_status != TransactionStatus.IDLE:
            with contextlib.suppress(psycopg.Error):
                self.pgconn.send_query(b"ROLLBACK")
                self.wait(generators.execute(self.pgconn))


def _raise_first_error(results: Sequence[PGresult]) -> None:
    for result in results:
        if result.status == ExecStatus.FATAL_ERROR:
            raise error_from_result(result)


def is_loss(error: BaseException) -> bool:
    """Whether the connection broke or was ended, or the server is no longer the primary."""
    if (state := getattr(error, "sqlstate", None)) is None:
        return isinstance(error, psycopg.OperationalError)
    return bool(state.startswith(("08", "57P")) or state in ("25P03", "25006"))


class _WithoutNul(StrDumperUnknown):
    """Replaces NUL, which text cannot hold. JSON escapes it, so only notes and bad ids change."""

    def dump(self, obj: str) -> bytes:
        return obj.replace("\0", "\ufffd").encode()


class _ByteOrder(PGDDLCompiler):
    """Makes text sort as in SQLite, whatever the database's language and the system's library."""

    def get_column_specification(self, column: Any, **options: Any) -> str:
        written = super().get_column_specification(column, **options)  # type: ignore[no-untyped-call]
        return f'{written} COLLATE "C"' if isinstance(column.type, Text) else str(written)


class PostgresqlPool:
    """The pool of connections. It replaces those that were lost."""

    def __init__(self, url: URL, size: int, lock_seconds: float, answer_seconds: float) -> None:
        """Options in the URL replace the defaults."""
        self._lock_seconds = lock_seconds
        self._answer_seconds = answer_seconds
        self.last_loss_at = 0.0
        self._hangs = False
        self._probing = threading.Lock()
        self.engine: Engine = create_engine(
            url.set(drivername="postgresql+psycopg", query={**_DEFAULTS, **url.query}),
            isolation_level="AUTOCOMMIT",  # Transactions are begun by the dialect.
            pool_size=size,
            max_overflow=0,
            pool_timeout=lock_seconds,
            pool_use_lifo=True,
            use_native_hstore=False,
            hide_parameters=True,
        )
        self.engine.dialect.ddl_compiler = _ByteOrder
        event.listen(self.engine, "do_connect", self._connect)
        event.listen(self.engine, "checkout", self._check)

    def _connect(self, _: object, __: object, arguments: Any, options: Any) -> PostgresqlConnection:
        options = {**options, "client_encoding": "utf8", "autocommit": True}
        connection = self._open(arguments, options)
        connection.answer_seconds, connection.opened_at = self._answer_seconds, time.monotonic()
        connection.pool, connection.statement_names = self, {}
        connection.adapters.register_dumper(str, _WithoutNul)
        settings = f"SET lock_timeout = {self._lock_seconds * 1000:.0f}; SET jit = off; {_DURABLE}"
        connection.execute(settings.encode())
        return connection

    def _open(self, arguments: Any, options: Any) -> PostgresqlConnection:
        """Open a connection. While the server hangs, one thread tries and the others fail."""
        is_probe = self._hangs
        if is_probe and not self._probing.acquire(blocking=False):
            raise psycopg.OperationalError("the server does not answer")
        hangs = False
        try:
            return PostgresqlConnection.connect(*arguments, **options)
        except psycopg.errors.ConnectionTimeout:
            hangs = True
            raise
        finally:
            self._hangs = hangs
            if is_probe:
                self._probing.release()

    def _check(self, connection: PostgresqlConnection, *_: object) -> None:
        """Make the pool replace a connection that is lost, or probably lost."""
        connection.answer_seconds = self._answer_seconds
        if not connection.is_current():
            raise DisconnectionError
        try:
            connection.check_open()
        except psycopg.OperationalError:
            raise DisconnectionError from None
