"""The store's entry point: opening the database, and running jobs in transactions."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from reachgate.base import sqlite_forks
from reachgate.base.credentials import HOW_TO_ESCAPE, has_unescaped_password
from reachgate.base.errors import Misuse, StoreUnavailable
from reachgate.base.forks import reset_after_fork
from reachgate.base.secrets import Secrets
from reachgate.store.engine import setup
from reachgate.store.engine.dialects import SQLite, dialect_for, unavailable
from reachgate.store.engine.drivers import Driver
from reachgate.store.engine.keyring import Keyring
from reachgate.store.engine.prepared import CacheKey, raw_connection
from reachgate.store.engine.queue import QueuedJob
from reachgate.store.engine.transaction import Clock, TextCache, Transaction
from reachgate.store.engine.writer import WriteFuture, Writer

if TYPE_CHECKING:
    from reachgate.store.engine.redis import Redis

T = TypeVar("T")
Job = Callable[[Transaction], T]
"""A write. It may run again after a rollback, so it must change only the store."""


class Store:
    """One database. `read` opens a transaction, and `submit` and `write` queue a job."""

    def __init__(
        self,
        database: str,
        folder: Path,
        state: Path,
        clock: Clock | None = None,
        redis: str | None = None,
        secrets: Secrets | None = None,
    ) -> None:
        """The database is opened when it is first needed, and a failure to open it is retried.

        The chain key is added to `secrets`, so that it is masked."""
        self._addresses = database, folder, redis
        try:
            self._make_pools()
        except ValueError as error:
            raise Misuse(str(error)) from None
        self.state = state
        self._clock = clock
        self._secrets = secrets
        self._keys: Keyring | None = None
        if isinstance(self.dialect, SQLite):
            sqlite_forks.GUARD.closers[self] = Store._close_connections
        reset_after_fork(self, Store._after_fork)

    def _make_pools(self, *, closed: bool = False) -> None:
        """Make the connection pools and locks that belong to one process."""
        database, folder, redis = self._addresses
        self.dialect = dialect_for(database, folder)
        self.redis = _redis(redis) if redis and not isinstance(self.dialect, SQLite) else None
        self._preparing = threading.Lock()
        self._reading = threading.Semaphore(self.dialect.readers)
        self._writer = Writer(self.dialect, self.connect, self._transaction, closed=closed)
        self._texts = TextCache()

    def _after_fork(self) -> None:
        """Reset a forked child. Queued jobs are left to the parent, so none is written twice."""
        self._make_pools(closed=self._writer.queue.closed)

    def _close_connections(self) -> None:
        self._writer.close_connections()
        self.dialect.engine.dispose()

    def local_now(self) -> datetime:
        """The time by the given clock, or else by this machine's. It needs no query."""
        return self._clock() if self._clock else datetime.now(UTC)

    def submit(
        self,
        job: Job[T],
        *,
        locks: Iterable[str] = (),
        urgent: bool = True,
        small: bool = False,
        topic: Hashable = None,
        reads: Sequence[CacheKey] = (),
    ) -> WriteFuture[T]:
        """Queue a job. The future is done once the job's work is durable.

        - Naming the job's `locks` saves it from being run twice.
        - A job that is not `urgent` waits a moment for another, whose commit it can share.
        - A `small` job may run on this thread, even on its event loop, and may share a commit with
          other agents' jobs.
        - Jobs of one `topic` tend to look up the same rows, which are then fetched with the locks.
          So are the lookups in `reads`.
        """
        future: WriteFuture[T] = WriteFuture()
        names = self.dialect.locks(locks)
        queued = QueuedJob(job, future, names, urgent=urgent, small=small, topic=topic, reads=reads)
        self._writer.submit(queued)
        return future

    def write(self, job: Job[T], *, locks: Iterable[str] = ()) -> T:
        """Run a job, and wait for its commit.

        Raises what the job raised, and then nothing was written; or StoreUnavailable. If the
        connection broke during the commit, nobody knows whether it happened. Such a job is never
        run again.
        """
        future: WriteFuture[T] = WriteFuture()
        self._writer.submit(QueuedJob(job, future, self.dialect.locks(locks)), blocking=True)
        return future.result()

    async def awrite(
        self, job: Job[T], *, locks: Iterable[str] = (), small: bool = False, topic: Hashable = None
    ) -> T:
        return await self.submit(job, locks=locks, small=small, topic=topic)

    async def aread(self, job: Job[T]) -> T:
        def read() -> T:
            with self.read() as tx:
                return job(tx)

        return await asyncio.to_thread(read)

    @contextlib.contextmanager
    def read(self, *, slow: bool = False) -> Iterator[Transaction]:
        """A read transaction, with one consistent view of the database.

        It sees all jobs that this process submitted before, except any that are blocked. Pass
        `slow` for a report, whose statements may take any time."""
        self._writer.queue.flush(self.dialect.flush_seconds)
        with self._acquired(self._reading), self._connected() as driver:
            self.dialect.begin_reading(driver.connection, slow)
            yield self._transaction(driver)
            raw_connection(driver.connection).execute("COMMIT")

    @contextlib.contextmanager
    def browse(self) -> Iterator[Transaction]:
        """Read with no snapshot, for output that goes at its reader's pace, as into a pager.

        A snapshot that stayed open would make SQLite's log grow, and hold up PostgreSQL's vacuum.
        """
        self._writer.queue.flush(self.dialect.flush_seconds)
        with self._acquired(self._reading), self._connected() as driver:
            self.dialect.allow_slow_statements(driver.connection)
            yield self._transaction(driver)

    @contextlib.contextmanager
    def long_write(self) -> Iterator[Transaction]:
        """One long write on the caller's thread. The caller must lock the tables itself."""
        with self._connected() as driver:
            self.dialect.begin_writing(driver.connection, "maintenance")
            self.dialect.disable_timeouts(driver.connection)
            yield self._transaction(driver)
            driver.commit()

    def flush(self) -> None:
        self._writer.queue.flush()

    def wait_for_publication(self, seconds: float, stop: threading.Event) -> None:
        """Wait for `seconds`, or until Redis says that a policy was published."""
        if self.redis:
            self.redis.listen(seconds, stop)
        else:
            stop.wait(seconds)

    def close(self) -> None:
        self._writer.close()
        with sqlite_forks.GUARD:
            self._close_connections()
        if self.redis:
            self.redis.close()

    def exists(self) -> bool:
        """Whether the database has been made. This check does not make it."""
        if isinstance(self.dialect, SQLite) and not self.dialect.path.exists():
            return False
        with self._as_unavailable(), self.dialect.engine.connect() as connection:
            return setup.is_made(connection)

    def prepare(self) -> None:
        """Make or migrate the database now. Raises StoreUnavailable or WrongStore."""
        self._refuse_after_unsafe_fork()
        with self._acquired(self._preparing), self._as_unavailable():
            if self._keys is None:
                try:
                    with self.dialect.engine.connect() as connection:
                        self._use(setup.prepare(connection, self.dialect, self.state))
                except OSError as error:
                    raise StoreUnavailable(f"{error.filename}: {error.strerror}") from error

    def _current_keys(self, stored: Mapping[str, str]) -> Keyring:
        return self._use(setup.open_keyring(stored, self.dialect, self.state))

    def _use(self, keys: Keyring) -> Keyring:
        if self._secrets:
            for key in (*setup.known_keys(self.state), *(signer.key for signer in keys.signers)):
                self._secrets.add(key.decode(errors="replace"))
        self._keys = keys
        return keys

    def forget_cached_texts(self) -> None:
        self._texts.clear()

    def digest(self, *parts: str) -> str:
        """A keyed digest, made outside any transaction. The store must have been used before."""
        assert self._keys is not None
        return self._keys.digest(*parts)

    def connect(self) -> Driver:
        """A connection outside any transaction. The caller must close it."""
        self._refuse_after_unsafe_fork()
        if self._keys is None:
            self.prepare()
        return self.dialect.driver(self.dialect.engine.connect())

    @contextlib.contextmanager
    def _connected(self) -> Iterator[Driver]:
        with self._as_unavailable(), contextlib.closing(self.connect()) as driver:
            yield driver

    def _refuse_after_unsafe_fork(self) -> None:
        if isinstance(self.dialect, SQLite) and sqlite_forks.GUARD.is_unsafe:
            raise setup.WrongStore(sqlite_forks.UNSAFE)

    def _transaction(
        self, driver: Driver, held: Set[str] | None = None, now: int | None = None
    ) -> Transaction:
        assert self._keys is not None
        shared = self._keys, self._current_keys, self._texts, self._clock, self.redis
        return Transaction(driver, self.dialect, *shared, held, now)

    @contextlib.contextmanager
    def _acquired(self, lock: "threading.Lock | threading.Semaphore") -> Iterator[None]:
        if not lock.acquire(timeout=self.dialect.acquire_seconds):
            raise StoreUnavailable("it does not answer")
        try:
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def _as_unavailable(self) -> Iterator[None]:
        try:
            with sqlite_forks.GUARD:
                yield
        except self.dialect.errors as error:
            raise unavailable(error) from error


def _redis(url: str) -> "Redis":
    """A Redis client. A ValueError never quotes the URL, which may hold a password."""
    try:
        from reachgate.store.engine.redis import Redis

        if not has_unescaped_password(url):
            return Redis(url)
    except ImportError:
        raise ValueError("Redis needs its client: install reachgate[redis].") from None
    except ValueError:
        pass
    raise ValueError(f"settings.redis must be redis://HOST:PORT or rediss://…. {HOW_TO_ESCAPE}.")
