"""The writes that wait, and which of them share a transaction and its one disk flush.

Jobs that need the same lock share a transaction. So do small jobs of different agents, which then
only try their locks: a job whose lock is busy is left out, and waits for it apart from the others.
While a transaction runs, later jobs wait here and not on a thread.
"""

import bisect
import itertools
import threading
import time
from collections.abc import Callable, Hashable, Sequence, Set
from concurrent.futures import Future
from typing import Any, NamedTuple

from reachgate.base.errors import StoreUnavailable
from reachgate.store.engine import locks
from reachgate.store.engine.prepared import CacheKey

DELAY_SECONDS = 0.05
"""How long a job that is not urgent waits for another job, whose commit it can share."""
GATHER_SECONDS = 0.005
"""How long jobs wait for a transaction of small jobs to end, so that they share the next one."""
MAX_BATCH = 64
MAX_QUEUED = 10_000
_numbers = itertools.count()


class QueuedJob:
    """A job, and what is known so far about how it must run."""

    alone = False
    """It failed in a batch, so it is run again in a transaction of its own."""
    blocked = False
    """One of its locks was busy, so it must wait for that lock."""
    failures = 0
    done = False

    def __init__(
        self,
        job: Callable[[Any], Any],
        future: "Future[Any]",
        names: Set[str],
        *,
        urgent: bool = True,
        small: bool = False,
        topic: Hashable = None,
        reads: Sequence[CacheKey] = (),
    ) -> None:
        self.job = job
        self.future = future
        self.locks = names
        self.exclusive = locks.exclusive(names)
        self.urgent = urgent
        self.small = small
        self.topic = topic
        self.reads = reads
        self.since = time.monotonic()
        self.number = next(_numbers)

    def add_locks(self, names: Set[str]) -> None:
        self.locks |= names
        self.exclusive = locks.exclusive(self.locks)

    def fail(self, error: BaseException) -> None:
        self.done = True
        self.future.set_exception(error)


class Batch(NamedTuple):
    jobs: list[QueuedJob]
    exclusive: Set[str]
    waits: bool
    """Whether it waits for its locks. If not, it only tries them."""


class WriteQueue:
    """The queue of jobs, from which writers take batches."""

    def __init__(self, max_waiting: int = 1, *, closed: bool = False) -> None:
        """At most `max_waiting` batches wait for locks at once, which leaves a writer free."""
        self.closed = closed
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._queued: list[QueuedJob] = []
        self._delayed: list[QueuedJob] = []
        self._unfinished: set[QueuedJob] = set()
        self._held: dict[str, float] = {}
        """The locks of the running transactions, each with the time when it began."""
        self._may_wait = max_waiting
        self._alarm: float | None = None
        """When a writer will look at the queue without being woken."""
        self._gather_until = 0.0

    def add(self, job: QueuedJob) -> int:
        """Queue a job, and return how many are unfinished. For an urgent one, call `wake` next."""
        with self._lock:
            if self.closed:
                raise StoreUnavailable("the gateway is closed")
            if len(self._unfinished) >= MAX_QUEUED:
                raise StoreUnavailable(f"{MAX_QUEUED:,} writes are waiting already")
            self._unfinished.add(job)
            self._queued.append(job)
            if not job.urgent:
                self._delayed.append(job)
            elif self._delayed:
                self._make_urgent(lambda other: not other.locks.isdisjoint(job.locks))
            if self._alarm is None:
                self._alarm = job.since + DELAY_SECONDS
                self._changed.notify()
            return len(self._unfinished)

    def make_urgent(self, jobs: Set[QueuedJob]) -> None:
        """Stop delaying these jobs, and the earlier ones that need their locks."""
        names = set[str]().union(*[job.locks for job in jobs])
        with self._lock:
            self._make_urgent(lambda job: job in jobs or not names.isdisjoint(job.locks))

    def wake(self) -> None:
        with self._lock:
            self._wake_if_needed()

    def take(self) -> Batch | None:
        """Wait for the next batch. None once the queue is closed and all jobs are done."""
        with self._lock:
            while True:
                if self._alarm is not None and self._alarm <= time.monotonic():
                    due = time.monotonic() - DELAY_SECONDS
                    self._make_urgent(lambda job, due=due: job.since <= due)  # type: ignore[misc]
                    self._alarm = self._delayed[0].since + DELAY_SECONDS if self._delayed else None
                if (remaining := self._gather_until - time.monotonic()) > 0:
                    self._changed.wait(remaining)
                    continue
                batch = self._pick(may_wait=self._may_wait > 0, only_small=False)
                if batch or (self.closed and not self._unfinished):
                    if self._queued or self.closed:
                        self._changed.notify()
                    return batch
                self._changed.wait(self._alarm and self._alarm - time.monotonic())

    def take_now(self, *, only_small: bool) -> Batch | None:
        """A batch for a thread that must not wait. If there is none, a writer is woken."""
        with self._lock:
            batch = self._pick(may_wait=False, only_small=only_small)
            if batch is None and not self._held:
                self._wake_if_needed()
            return batch

    def finish(self, batch: Batch) -> None:
        """Release a batch's locks. Its jobs that have no result go back to their places."""
        with self._lock:
            self._may_wait += batch.waits
            self._gather_until = 0.0
            for name in batch.exclusive:
                del self._held[name]
            for job in batch.jobs:
                if job.done:
                    self._unfinished.discard(job)
                else:
                    bisect.insort(self._queued, job, key=lambda job: job.number)
            self._wake_if_needed()

    def flush(self, timeout: float | None = None) -> None:
        """Wait for all jobs that were added, except those blocked for longer than `timeout`."""
        with self._lock:
            if not self._unfinished:
                return
            self._make_urgent(lambda _: True)
            self._wake_if_needed()
            now, held = time.monotonic(), self._held
            waits = [
                (job.future, min([job.since, *(held.get(name, now) for name in job.locks)]))
                for job in self._unfinished
            ]
        for future, since in waits:
            try:
                future.exception(timeout and max(0, since + timeout - time.monotonic()))
            except TimeoutError:
                continue

    def close(self) -> None:
        with self._lock:
            self.closed = True
            self._make_urgent(lambda _: True)
            self._changed.notify_all()

    def _wake_if_needed(self) -> None:
        if self.closed or len(self._queued) > len(self._delayed):
            self._changed.notify()

    def _make_urgent(self, which: Callable[[QueuedJob], bool]) -> None:
        for job in self._delayed:
            job.urgent = which(job)
        self._delayed = [job for job in self._delayed if not job.urgent]

    def _pick(self, *, may_wait: bool, only_small: bool) -> Batch | None:
        """The first job that can run, and those that can join it.

        No job overtakes an earlier one that needs the same lock."""
        jobs: list[QueuedJob] = []
        taken, unavailable = set[str](), set(self._held)
        all_shareable, is_shared = True, False
        for job in self._queued:
            names = job.exclusive
            shareable = job.small and bool(names) and not job.blocked
            is_related = not taken.isdisjoint(names)
            if not jobs:
                joins = job.urgent and (may_wait or not job.blocked)
            elif is_related:
                joins = not job.alone and (shareable or not is_shared)
            else:
                joins = not job.alone and job.urgent and shareable and all_shareable
            if not joins or (only_small and not job.small) or not unavailable.isdisjoint(names):
                unavailable |= names
                continue
            is_shared |= bool(jobs) and not is_related
            all_shareable &= shareable
            jobs.append(job)
            taken |= names
            if job.alone or len(jobs) == MAX_BATCH:
                break
        if not jobs:
            return None
        picked = set(jobs)
        self._queued = [job for job in self._queued if job not in picked]
        if self._delayed:
            self._make_urgent(picked.__contains__)
        self._held |= dict.fromkeys(taken, time.monotonic())
        if all_shareable:
            self._gather_until = time.monotonic() + GATHER_SECONDS
        waits = may_wait and not is_shared
        self._may_wait -= waits
        return Batch(jobs, taken, waits)
