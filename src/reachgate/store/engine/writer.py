"""Committing queued jobs: on writer threads, or for SQLite on the thread that submits them.

A transaction is tried up to three times if its connection breaks before the commit, or if rows
deadlock.
"""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Generator, Hashable, Sequence, Set
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from reachgate.base import sqlite_forks
from reachgate.base.errors import StoreUnavailable
from reachgate.base.threads import running_loop
from reachgate.store import chain
from reachgate.store.engine import locks
from reachgate.store.engine.dialects import Dialect, driver_error, unavailable
from reachgate.store.engine.drivers import Driver
from reachgate.store.engine.prepared import CacheKey
from reachgate.store.engine.queue import Batch, QueuedJob, WriteQueue
from reachgate.store.engine.transaction import Transaction

T = TypeVar("T")

FAST_SECONDS = 0.005
"""An event loop commits by itself only while a job and its flush take less than this on average."""
MAX_TOPICS = 4096
MAX_EXPECTED = 32
"""How many of a job's lookups are remembered for its topic."""
_MAX_FAILURES = 3
_RETRY_SECONDS = 0.05


class WriteFuture(Future[T]):
    """A job's result. It can be awaited, and a waiter that is cancelled does not stop the job."""

    def cancel(self) -> bool:
        return False

    def __await__(self) -> Generator[Any, None, T]:
        if not self.done():
            waiter = asyncio.get_running_loop().create_future()
            self.add_done_callback(partial(_wake, waiter))
            yield from waiter
        return self.result()


def _wake(waiter: "asyncio.Future[None]", _: object = None) -> None:
    loop = waiter.get_loop()
    if running_loop() is not loop:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nothing waits there.
            loop.call_soon_threadsafe(_wake, waiter)
    elif not waiter.cancelled():
        waiter.set_result(None)


class _LoopState(threading.local):
    """What the event loop of a thread has submitted lately."""

    def __init__(self) -> None:
        self.scheduled: asyncio.AbstractEventLoop | None = None
        """The loop, from its first job in an iteration until the next iteration."""
        self.deferred: set[QueuedJob] = set()
        """The jobs that wait for the next iteration."""
        self.is_concurrent = False
        """Whether the last iteration with a job had more than one."""


class Writer:
    """The write queue of one process, with its threads and their connections."""

    def __init__(
        self,
        dialect: Dialect,
        connect: Callable[[], Driver],
        transaction: Callable[[Driver, Set[str], int], Transaction],
        *,
        closed: bool = False,
    ) -> None:
        self.queue = WriteQueue(max(1, dialect.writers - 1), closed=closed)
        self._dialect = dialect
        self._connect = connect
        self._transaction = transaction
        self._threads: list[threading.Thread] = []
        self._threads_lock = threading.Lock()
        self._idle: list[Driver] = []
        self._average_seconds = 0.0
        self._on_loop = _LoopState()
        self._lookups: dict[Hashable, Sequence[CacheKey]] = {}
        """What the last job of each topic looked up. It only says which rows to fetch early."""

    def submit(self, job: QueuedJob, *, blocking: bool = False) -> None:
        """Queue a job, and see that it starts. `blocking` says that this thread will wait."""
        loop = running_loop() if job.urgent and not blocking else None
        if loop and self._should_defer(loop):
            job.urgent = False  # If the loop stalls, a writer takes the job after the usual delay.
            self._on_loop.deferred.add(job)
        is_urgent = job.urgent
        try:
            with self._threads_lock:
                unfinished = self.queue.add(job)
                if len(self._threads) < min(self._dialect.writers, unfinished):
                    thread = threading.Thread(target=self._work, daemon=True)
                    thread.start()
                    self._threads.append(thread)
        except StoreUnavailable as error:
            job.fail(error)
            return
        if is_urgent and loop:
            self._start_on_loop()
        elif is_urgent:
            self._start(only_small=not blocking)

    def close(self) -> None:
        with self._threads_lock:
            self.queue.close()
        for thread in self._threads:
            thread.join()

    def close_connections(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _should_defer(self, loop: asyncio.AbstractEventLoop) -> bool:
        """A single caller's job starts now. Concurrent callers' jobs wait, to share one commit."""
        state = self._on_loop
        if state.scheduled is loop:
            state.is_concurrent = True
            return True
        was_concurrent, state.is_concurrent, state.scheduled = state.is_concurrent, False, loop
        loop.call_soon(self._end_iteration)
        return was_concurrent

    def _end_iteration(self) -> None:
        state = self._on_loop
        state.scheduled = None
        if deferred := state.deferred:
            state.deferred = set()
            self.queue.make_urgent(deferred)
            self._start_on_loop()

    def _start_on_loop(self) -> None:
        if self._average_seconds < FAST_SECONDS:
            self._start(only_small=True)
        else:
            self.queue.wake()

    def _start(self, *, only_small: bool) -> None:
        """Commit on this thread if that needs no waiting. Otherwise leave it to a writer thread."""
        if not (self._dialect.is_local and self._idle):
            self.queue.wake()
        elif batch := self.queue.take_now(only_small=only_small):
            self._run(batch)

    def _work(self) -> None:
        while batch := self.queue.take():
            self._run(batch)

    def _run(self, batch: Batch) -> None:
        try:
            if jobs := self._without_overdue(batch.jobs):
                with sqlite_forks.GUARD:
                    self._attempt(jobs, wait=batch.waits)
        except BaseException:  # Ctrl-C, on a caller's thread.
            for job in batch.jobs:
                if job.done and not job.future.done():
                    job.fail(StoreUnavailable("the write was interrupted"))
            raise
        finally:
            self.queue.finish(batch)

    def _without_overdue(self, jobs: list[QueuedJob]) -> list[QueuedJob]:
        if (maximum := self._dialect.queue_seconds) is None:
            return jobs
        oldest = time.monotonic() - maximum
        for job in jobs:
            if job.since < oldest:
                job.fail(StoreUnavailable(f"it took no write for {maximum:g} seconds"))
        return [job for job in jobs if not job.done]

    def _attempt(self, jobs: list[QueuedJob], *, wait: bool) -> None:
        """Run the jobs in one transaction. Those that get no result will be run again."""
        driver, running, results = None, None, []
        try:
            driver = self._driver()
            names = set[str]().union(*[job.locks for job in jobs])
            now, busy = driver.begin(names, self._expected(jobs), wait=wait)
            if busy:
                names, jobs = locks.without(names, busy), _unblocked(jobs, busy)
            if not jobs:
                driver.rollback()
                self._idle.append(driver)
                return
            tx, began = self._transaction(driver, names, now), time.monotonic()
            for running in jobs:
                results.append(running.job(tx))
                if tx.looked_up:
                    self._remember_lookups(running, tx.looked_up)
            running = None
            chain.seal_heads(tx)
            ran = time.monotonic()
            for job in jobs:  # Before the commit, so that no interrupt can make them run again.
                job.done = True
            driver.commit()
        except BaseException as error:
            is_interrupt = not isinstance(error, Exception | locks.NeedsLocks)
            in_doubt = (
                driver is None
                or driver.commit_in_doubt
                or (is_interrupt and any(j.done for j in jobs))
            )
            if driver:
                with contextlib.suppress(*self._dialect.errors):
                    driver.close()
            self._recover(jobs, running, error, can_repeat=not in_doubt)
            if is_interrupt and threading.current_thread() not in self._threads:
                raise
            return
        self._idle.append(driver)
        seconds = (ran - began) / len(jobs) + time.monotonic() - ran
        self._average_seconds += (min(seconds, 8 * FAST_SECONDS) - self._average_seconds) / 8
        for job, result in zip(jobs, results, strict=True):
            job.future.set_result(result)
        if tx.redis and chain.CONTROL in tx.heads:
            tx.redis.announce()

    def _driver(self) -> Driver:
        while True:
            try:
                driver = self._idle.pop()
            except IndexError:
                return self._connect()
            if driver.is_current():
                return driver
            driver.close()

    def _expected(self, jobs: Sequence[QueuedJob]) -> Set[CacheKey]:
        """The lookups that the jobs will probably make: those of the last similar job."""
        expected = set[CacheKey]()
        if not self._dialect.is_local:
            known = self._lookups.get
            for job in jobs:
                expected.update([(chain.HEAD, name, ()) for name in job.exclusive], job.reads)
                if job.topic is not None:
                    expected.update(known(job.topic) or known(min(job.exclusive, default=""), ()))
        return expected

    def _remember_lookups(self, job: QueuedJob, looked_up: list[CacheKey]) -> None:
        if job.topic is not None:
            if len(self._lookups) >= MAX_TOPICS:
                self._lookups.clear()
            agent = min(job.exclusive, default="")
            self._lookups[job.topic] = self._lookups[agent] = looked_up[:MAX_EXPECTED]
        looked_up.clear()

    def _recover(
        self,
        jobs: list[QueuedJob],
        running: QueuedJob | None,
        error: BaseException,
        *,
        can_repeat: bool,
    ) -> None:
        """Fail the jobs that must not run again. `running` is the one that raised, if one did."""
        for job in jobs:
            job.done = not can_repeat
        if running and isinstance(error, locks.NeedsLocks):
            running.add_locks(error.names)
            return
        cause = driver_error(error) if isinstance(error, self._dialect.errors) else None
        if cause:
            error = unavailable(error)
        elif not isinstance(error, Exception):
            error = StoreUnavailable("the write was interrupted")
        if can_repeat and cause and self._dialect.is_retryable(cause):
            for job in jobs:
                job.failures += 1
                job.alone |= job.failures > 1
            jobs = [job for job in jobs if job.failures >= _MAX_FAILURES]
            time.sleep(_RETRY_SECONDS)  # After a deadlock, let the other transaction finish.
        elif can_repeat and len(jobs) > 1 and not (cause and self._dialect.is_general(cause)):
            # One job's error must not fail the others. A database error may be a deferred write's.
            for job in [running] if running and not cause else jobs:
                job.alone = True
            return
        for job in jobs:
            job.fail(error)


def _unblocked(jobs: Sequence[QueuedJob], busy: Set[str]) -> list[QueuedJob]:
    """The jobs that have all their locks, and that follow no job which lacks one."""
    behind = set[str]()
    for job in jobs:
        job.blocked = locks.without(job.locks, busy) != job.locks or bool(job.exclusive & behind)
        if job.blocked:
            behind |= job.exclusive
    return [job for job in jobs if not job.blocked]
