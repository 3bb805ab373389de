"""A tool's connection pool. Cancelling a call stops the statement on its connection."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from reachgate.adapters.errors import Misconfigured, ToolError, Unreachable
from reachgate.adapters.sql.databases.session import Session, StaleConnection
from reachgate.adapters.threads import in_thread
from reachgate.base import sqlite_forks

GRACE_SECONDS = 1.0
"""The database's own timeout comes this much after the gateway's, in case the gateway is gone."""
_STOP_TRIES = 20

T = TypeVar("T")


class Pool:
    def __init__(self, connect: Callable[[], Session], size: int, *, sqlite: bool) -> None:
        self._connect = connect
        self._run = self._run_between_forks if sqlite else self._run_job
        self._slots = asyncio.Semaphore(size)
        self._idle: list[Session] = []
        self._lock = threading.Lock()
        self._closed = False
        self._stopping: set[asyncio.Task[None]] = set()

    async def run(self, work: Callable[[Session], T], *, writes: bool, seconds: float) -> T:
        """Run `work` in one transaction, on a thread."""
        job = _Job(work, writes, seconds + GRACE_SECONDS)
        await self._slots.acquire()
        running = asyncio.ensure_future(in_thread(self._run, job))
        try:
            return await asyncio.shield(running)
        finally:
            if running.done():
                self._slots.release()
            else:
                job.cancelled = True
                stopping = asyncio.create_task(self._stop(job, running))
                self._stopping.add(stopping)
                stopping.add_done_callback(self._stopping.discard)

    async def close(self) -> None:
        with self._lock:
            self._closed, idle, self._idle = True, self._idle, []
        await asyncio.gather(*self._stopping, *(in_thread(_close, session) for session in idle))

    def _run_between_forks(self, job: "_Job[T]") -> T:
        """Run a SQLite job, whose open connection a forked process must not inherit."""
        if sqlite_forks.GUARD.is_unsafe:
            raise Misconfigured(sqlite_forks.UNSAFE)
        with sqlite_forks.GUARD:
            return self._run_job(job)

    def _run_job(self, job: "_Job[T]") -> T:
        while True:
            with self._lock:
                kept = self._idle.pop() if self._idle else None
            job.session = session = kept or self._open()
            try:
                if job.cancelled:
                    raise ToolError("it was cancelled")
                return job.run(session)
            except StaleConnection:
                if kept is None:  # Only an idle connection can be stale, so only that is retried.
                    raise
            finally:
                job.session = None
                self._release(session, keep=not job.cancelled)

    def _open(self) -> Session:
        session = self._connect()
        try:
            session.refuse_store()
        except Exception as error:
            _close(session)
            if isinstance(error, session.Error):
                raise Unreachable(str(session.classify(error))) from None
            raise
        return session

    def _release(self, session: Session, *, keep: bool) -> None:
        with self._lock:
            if keep and session.reusable and not self._closed:
                self._idle.append(session)
                return
        _close(session)

    async def _stop(self, job: "_Job[Any]", running: "asyncio.Future[Any]") -> None:
        """Stop a job. The request is repeated, as one sent just before a statement is lost."""
        running.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            for attempt in range(_STOP_TRIES):
                if session := job.session:
                    with contextlib.suppress(ToolError, *session.Error):
                        await in_thread(session.stop)
                if (await asyncio.wait([running], timeout=0.05 * (attempt + 1)))[0]:
                    return
        finally:
            self._slots.release()


class _Job(Generic[T]):
    def __init__(self, work: Callable[[Session], T], writes: bool, seconds: float) -> None:
        self._work, self._writes, self._seconds = work, writes, seconds
        self.session: Session | None = None
        self.cancelled = False

    def run(self, session: Session) -> T:
        def work() -> T:
            found = self._work(session)
            if self.cancelled:  # The stop request may not have reached the database yet.
                session.stopped.set()
            return found

        return session.transaction(work, writes=self._writes, seconds=self._seconds)


def _close(session: Session) -> None:
    with contextlib.suppress(*session.Error):
        session.close()
