"""Running transactions: writes on the store's own threads, reads on the caller's."""

import asyncio
import contextlib
import hmac
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from reachgate.base import sqlite_forks
from reachgate.base.errors import Misuse, StoreUnavailable
from reachgate.base.forks import reset_after_fork
from reachgate.base.secrets import HOW_TO_ESCAPE, Secrets, has_unescaped_password
from reachgate.base.threads import running_loop
from reachgate.store import chain
from reachgate.store.engine import locks, setup
from reachgate.store.engine.dialects import SQLite, dialect_for
from reachgate.store.engine.prepared import driver
from reachgate.store.engine.queue import QueuedJob, WriteQueue
from reachgate.store.engine.transaction import Clock, Transaction

if TYPE_CHECKING:
    from reachgate.store.engine.redis import Redis

T = TypeVar("T")
Job = Callable[[Transaction], T]
"""It may be run again after a rollback, so it changes nothing outside the transaction."""

_MOST_FAILURES = 3
_PAUSE_SECONDS = 0.05


class Store:
    def __init__(
        self,
        database: str,
        folder: Path,
        state: Path,
        clock: Clock | None = None,
        redis: str | None = None,
        secrets: Secrets | None = None,
    ) -> None:
        """Nothing is opened until it is needed, and what failed to open is tried again.

        `secrets` learns the chain key, to mask it."""
        self._addresses = database, folder, redis
        self._backlog = WriteQueue()
        try:
            self._make_pools()
        except ValueError as error:
            raise Misuse(str(error)) from None
        self._state = state
        self._clock = clock
        self._secrets = secrets
        self._keyed: hmac.HMAC | None = None
        self._errors = SQLAlchemyError, self.dialect.engine.dialect.loaded_dbapi.Error
        if isinstance(self.dialect, SQLite):
            sqlite_forks.GUARD.closers[self] = Store._close_connections
        reset_after_fork(self, Store._after_fork)

    def _make_pools(self) -> None:
        """Make the connection pools and locks that belong to one process."""
        database, folder, redis = self._addresses
        self.dialect = dialect_for(database, folder)
        self.redis = _redis(redis) if redis and not isinstance(self.dialect, SQLite) else None
        self._preparing = threading.Lock()
        self._reading = threading.Semaphore(self.dialect.readers)
        self._hiring = threading.Lock()
        self._writers: list[threading.Thread] = []
        self._kept_connection: Connection | None = None

    def _after_fork(self) -> None:
        """Queued jobs are left to the parent, so that none is written twice."""
        self._backlog = WriteQueue(closed=self._backlog.closed)
        self._make_pools()

    def _close_connections(self) -> None:
        if self._kept_connection:
            self._kept_connection.close()
            self._kept_connection = None
        self.dialect.engine.dispose()

    def submit(self, job: Job[T], *, urgent: bool = True, locks: Iterable[str] = ()) -> "Future[T]":
        """The future is done once the job's work is durable. Without `hurry`, the job waits a
        moment for another, whose commit it can share. Naming its `locks` saves it a false start."""
        # An event loop wakes the writer once it has nothing more to add. Or the two would take the
        # interpreter from each other at every statement, and commit more often.
        loop = running_loop() if urgent else None
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()  # One who stops waiting does not stop the job.
        with self._hiring:
            work = QueuedJob(job, future, self.dialect.locks(locks), lingers=not urgent)
            unfinished = self._backlog.add(work, quietly=loop is not None)
            if len(self._writers) < min(self.dialect.writers, unfinished):
                self._writers.append(threading.Thread(target=self._write_forever, daemon=True))
                self._writers[-1].start()
        if loop:
            loop.call_soon(self._backlog.wake)
        if not unfinished:
            future.set_exception(StoreUnavailable("the gateway is closed"))
        return future

    def write(self, job: Job[T], *, locks: Iterable[str] = ()) -> T:
        """Raises what the job raised, and then nothing was written; or StoreUnavailable.

        If the connection broke in the very commit, nobody knows whether it was. Such a job is
        never run again.
        """
        return self.submit(job, locks=locks).result()

    async def awrite(self, job: Job[T], *, locks: Iterable[str] = ()) -> T:
        return await asyncio.wrap_future(self.submit(job, locks=locks))

    async def aread(self, job: Job[T]) -> T:
        def read() -> T:
            with self.read() as tx:
                return job(tx)

        return await asyncio.to_thread(read)

    @contextlib.contextmanager
    def read(self, *, patient: bool = False) -> Iterator[Transaction]:
        """One consistent view. It has all that this process submitted before, unless that is held
        up. Only if it is `patient` may a statement take however long, as a report's can."""
        self._backlog.flush(self.dialect.flush_seconds)
        with self._in_turn(self._reading), self._as_unavailable(), self._connect() as connection:
            self.dialect.begin_reading(connection, patient)
            yield self._transaction(connection)
            driver(connection).execute("COMMIT")

    @contextlib.contextmanager
    def browse(self) -> Iterator[Transaction]:
        """Read with no snapshot, for output that goes at its reader's pace, as into a pager.

        A snapshot that stayed open would make SQLite's log grow, and hold up PostgreSQL's vacuum.
        """
        self._backlog.flush(self.dialect.flush_seconds)
        with self._in_turn(self._reading), self._as_unavailable(), self._connect() as connection:
            self.dialect.allow_slow_statements(connection)
            yield self._transaction(connection)

    @contextlib.contextmanager
    def overhaul(self) -> Iterator[Transaction]:
        """One long write on the caller's thread, which must lock the tables itself."""
        with self._as_unavailable(), self._connect() as connection:
            self.dialect.begin_writing(connection, set())
            self.dialect.disable_timeouts(connection)
            yield self._transaction(connection)
            self.dialect.commit(connection)

    def flush(self) -> None:
        self._backlog.flush()

    def wait_for_news(self, seconds: float, stop: threading.Event) -> None:
        """Wait that long, or until Redis says that something was published."""
        if self.redis:
            self.redis.listen(seconds, stop)
        else:
            stop.wait(seconds)

    def close(self) -> None:
        with self._hiring:
            self._backlog.close()
        for writer in self._writers:
            writer.join()
        with sqlite_forks.GUARD:
            self._close_connections()
        if self.redis:
            self.redis.close()

    def exists(self) -> bool:
        """Asking does not make it."""
        if isinstance(self.dialect, SQLite) and not self.dialect.path.exists():
            return False
        with self._as_unavailable(), self.dialect.engine.connect() as connection:
            return setup.is_made(connection)

    def prepare(self) -> None:
        """Make or migrate the database now. Raises StoreUnavailable or WrongStore."""
        self._refuse_after_unsafe_fork()
        with self._in_turn(self._preparing), self._as_unavailable():
            if self._keyed is None:
                try:
                    with self.dialect.engine.connect() as connection:
                        key = setup.prepare(connection, self.dialect, self._state)
                except OSError as error:
                    raise StoreUnavailable(f"{error.filename}: {error.strerror}") from error
                if self._secrets:
                    self._secrets.add(key.decode(errors="replace"))
                self._keyed = hmac.new(key, digestmod="sha256")

    def _connect(self) -> Connection:
        self._refuse_after_unsafe_fork()
        if self._keyed is None:
            self.prepare()
        return self.dialect.engine.connect()

    def _refuse_after_unsafe_fork(self) -> None:
        if isinstance(self.dialect, SQLite) and sqlite_forks.GUARD.is_unsafe:
            raise setup.WrongStore(sqlite_forks.UNSAFE)

    def _transaction(
        self, connection: Connection, held: Set[str] | None = None, now: int | None = None
    ) -> Transaction:
        assert self._keyed is not None
        return Transaction(
            connection, self.dialect, self._keyed, self._clock, self.redis, held, now
        )

    def _write_forever(self) -> None:
        while batch := self._backlog.take():
            held = {name for work in batch for name in work.locks}
            if timely := self._without_overdue(batch):
                with sqlite_forks.GUARD:
                    self._kept_connection = self._settle(timely, held, self._kept_connection)
            self._backlog.put_down(batch, held)

    def _without_overdue(self, batch: list[QueuedJob]) -> list[QueuedJob]:
        if (maximum := self.dialect.queue_seconds) is None:
            return batch
        oldest = time.monotonic() - maximum
        overdue = [work for work in batch if work.since < oldest]
        _fail(overdue, StoreUnavailable(f"it took no write for {maximum:g} seconds"))
        return [work for work in batch if work.since >= oldest]

    def _settle(
        self, batch: Sequence[QueuedJob], held: Set[str], connection: Connection | None
    ) -> Connection | None:
        """Those that get no result are to be run again. Returns the connection, if it is kept."""
        results: list[Any] = []
        can_repeat = False
        try:
            connection = connection or self._connect()
            can_repeat = True
            tx = self._transaction(connection, held, self.dialect.begin_writing(connection, held))
            for work in batch:
                results.append(work.job(tx))
            chain.seal_heads(tx)
            can_repeat = False
            self.dialect.commit(connection)
        except locks.NeedsLocks as need:
            work = batch[len(results)]
            work.locks = work.locks | need.names
        except Exception as error:
            self._recover(batch, error, can_repeat)
        else:
            for work, result in zip(batch, results, strict=True):
                work.future.set_result(result)
            if self.redis and chain.CONTROL in tx.heads:
                self.redis.announce()
            if self.dialect.keeps_connection:
                return connection
        if connection:
            with contextlib.suppress(*self._errors):
                connection.close()
        if any(work.failures and not work.future.done() for work in batch):
            time.sleep(_PAUSE_SECONDS)  # Or it could get in the way of a deadlock's winner again.
        return None

    def _recover(self, batch: Sequence[QueuedJob], error: Exception, can_repeat: bool) -> None:
        cause = _cause(error) if isinstance(error, self._errors) else None
        if can_repeat and cause and self.dialect.is_retryable(cause):
            for work in batch:
                work.failures += 1
            batch = [work for work in batch if work.failures >= _MOST_FAILURES]
        elif can_repeat and len(batch) > 1 and not (cause and self.dialect.is_general(cause)):
            for work in batch:  # One job's fault is not the others'.
                work.alone = True
            return
        _fail(batch, _unavailable(error) if cause else error)

    @contextlib.contextmanager
    def _in_turn(self, turn: "threading.Lock | threading.Semaphore") -> Iterator[None]:
        if not turn.acquire(timeout=self.dialect.turn_seconds):
            raise StoreUnavailable("it does not answer")
        try:
            yield
        finally:
            turn.release()

    @contextlib.contextmanager
    def _as_unavailable(self) -> Iterator[None]:
        try:
            with sqlite_forks.GUARD:
                yield
        except self._errors as error:
            raise _unavailable(error) from error


def _cause(error: BaseException) -> BaseException:
    return (error.orig if isinstance(error, DBAPIError) else None) or error


def _unavailable(error: BaseException) -> StoreUnavailable:
    unavailable = StoreUnavailable(str(_cause(error)).strip().partition("\n")[0])
    unavailable.__cause__ = error
    return unavailable


def _fail(batch: Iterable[QueuedJob], error: Exception) -> None:
    for work in batch:
        work.future.set_exception(error)


def _redis(url: str) -> "Redis":
    """Raises ValueError, which never quotes the URL: it may hold a password."""
    try:
        from reachgate.store.engine.redis import Redis

        if not has_unescaped_password(url):
            return Redis(url)
    except ImportError:
        raise ValueError("Redis needs its client: install reachgate[redis].") from None
    except ValueError:
        pass
    raise ValueError(f"settings.redis must be redis://HOST:PORT or rediss://…. {HOW_TO_ESCAPE}.")
