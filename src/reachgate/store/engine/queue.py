"""The writes that wait, and which of them go together.

Jobs that want the same lock share a transaction, and its one disk flush. While it runs, later ones
wait here and not on a thread, so that an agent that is held up holds up no other.
"""

import bisect
import itertools
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from reachgate.store.engine import locks

LINGER_SECONDS = 0.05
MOST_TOGETHER = 64
_numbers = itertools.count()


@dataclass(eq=False)
class QueuedJob:
    job: Callable[[Any], Any]
    future: "Future[Any]"
    locks: set[str]
    """Those that it is known to need."""
    since: float = field(default_factory=time.monotonic)
    number: int = field(default_factory=_numbers.__next__)
    lingers: bool = False
    alone: bool = False
    failures: int = 0


class WriteQueue:
    def __init__(self, *, closed: bool = False) -> None:
        self._changed = threading.Condition()
        self._waiting: list[QueuedJob] = []
        self._lingering: list[QueuedJob] = []
        self._unfinished: set[QueuedJob] = set()
        self._held: dict[str, float] = {}
        """The locks of the transactions that run, each with when that began."""
        self.closed = closed

    def add(self, work: QueuedJob, *, quietly: bool = False) -> int:
        """Returns how many are unfinished, or 0 if it is closed. After `quietly`, call `wake`."""
        with self._changed:
            if self.closed:
                return 0
            self._unfinished.add(work)
            self._queue(work)
            if not quietly and (not work.lingers or len(self._lingering) == 1):
                self._changed.notify()
            return len(self._unfinished)

    def wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def take(self) -> list[QueuedJob]:
        """Wait for the next batch. There is none once it is closed and all is done."""
        with self._changed:
            while True:
                if self._lingering:
                    ripe = time.monotonic() - LINGER_SECONDS
                    self._hurry(lambda work, ripe=ripe: work.since <= ripe)  # type: ignore[misc]
                batch = self._pick()
                if batch or (self.closed and not self._unfinished):
                    if self._waiting or self.closed:
                        self._changed.notify()
                    return batch
                first = self._lingering[0].since if self._lingering else None
                self._changed.wait(first and first + LINGER_SECONDS - time.monotonic())

    def put_down(self, batch: Sequence[QueuedJob], held: Iterable[str]) -> None:
        """Those with no result yet go back to their places in the queue."""
        with self._changed:
            for name in held:
                self._held.pop(name, None)
            for work in batch:
                if work.future.done():
                    self._unfinished.discard(work)
                else:
                    self._queue(work)
                    self._changed.notify()

    def flush(self, patience: float | None = None) -> None:
        """Wait for all that was added, but for what has been held up longer than `patience`."""
        with self._changed:
            if self._waiting:
                self._hurry(lambda _: True)
                self._changed.notify()
            now, held = time.monotonic(), self._held
            waits = [
                (work.future, min([work.since, *(held.get(name, now) for name in work.locks)]))
                for work in self._unfinished
            ]
        for future, since in waits:
            try:
                future.exception(patience and max(0, since + patience - time.monotonic()))
            except TimeoutError:
                continue

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._hurry(lambda _: True)
            self._changed.notify_all()

    def _queue(self, work: QueuedJob) -> None:
        bisect.insort(self._waiting, work, key=lambda work: work.number)
        if work.lingers:
            self._lingering.append(work)
        elif self._lingering:
            self._hurry(lambda other: not other.locks.isdisjoint(work.locks))

    def _hurry(self, which: Callable[[QueuedJob], bool]) -> None:
        for work in self._lingering:
            work.lingers = not which(work)
        self._lingering = [work for work in self._lingering if work.lingers]

    def _pick(self) -> list[QueuedJob]:
        """The first that is free to go, and those that would only wait for it. None overtakes."""
        batch: list[QueuedJob] = []
        taken, barred = set[str](), set(self._held)
        for work in self._waiting:
            names = locks.exclusive(work.locks)
            goes = not (work.alone or taken.isdisjoint(names)) if batch else not work.lingers
            if goes and barred.isdisjoint(names):
                batch.append(work)
                taken |= names
                if work.alone or len(batch) == MOST_TOGETHER:
                    break
            else:
                barred |= names
        if batch:
            gone = set(batch)
            self._waiting = [work for work in self._waiting if work not in gone]
            self._hurry(gone.__contains__)
            self._held |= dict.fromkeys(taken, time.monotonic())
        return batch
