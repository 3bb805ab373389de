"""Work on another thread: a function that blocks, or a coroutine for another event loop.

Worker threads are kept between jobs. They are daemons, so one that hangs never blocks the exit.
"""

import asyncio
import collections
import contextlib
import contextvars
import os
import queue
import sys
import threading
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any, TypeVar

from reachgate.base.large_values import is_small

T = TypeVar("T")
_Job = Callable[[], Callable[[], None]]
"""A function that does the work, and returns another that reports the result."""

IDLE_SECONDS = 30

_idle: list[queue.SimpleQueue[_Job]] = []
"""The inbox of each idle worker. The last is used first, so that spare workers time out."""


class Slots:
    """A fair semaphore for one event loop. Unlike asyncio's, a free slot needs no `await`."""

    __slots__ = ("__weakref__", "_free", "_waiting")

    def __init__(self, maximum: int) -> None:
        self._free = maximum
        self._waiting = collections.OrderedDict[asyncio.Future[None], None]()

    def take(self) -> bool:
        """Take a slot, if one is free now."""
        if not self._free:
            return False
        self._free -= 1
        return True

    async def acquire(self) -> None:
        if self.take():
            return
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting[turn] = None
        try:
            await turn
        except asyncio.CancelledError:
            self._waiting.pop(turn, None)
            if turn.done() and not turn.cancelled():
                self.release()
            raise

    def release(self) -> None:
        while self._waiting:
            turn, _ = self._waiting.popitem(last=False)
            if not turn.done():
                turn.set_result(None)
                return
        self._free += 1


class ThreadLimit:
    """A bound on busy worker threads: each needs one of each of the given slots.

    A thread counts until its work returns, even if nobody waits for it any more.
    """

    def __init__(self, *slots: Slots) -> None:
        self.loop = asyncio.get_running_loop()
        self._slots = slots

    async def run(self, work: Callable[[], T], on_cancel: Callable[[], None] | None = None) -> T:
        """Run `work` on a thread. `on_cancel` is called if it is cancelled before it has one."""
        held: list[Slots] = []
        try:
            for slots in self._slots:
                if not slots.take():
                    await slots.acquire()
                held.append(slots)
            running = start_in_thread(work, held)
        except BaseException:
            for slots in held:
                slots.release()
            if on_cancel:
                on_cancel()
            raise
        return await running


thread_limit = contextvars.ContextVar[ThreadLimit | None]("thread_limit", default=None)
"""The limit of the tool that this task is calling."""


def start_in_thread(work: Callable[[], T], held: Sequence[Slots] = ()) -> "asyncio.Future[T]":
    """Give `work` to a worker. The `held` slots are released when it returns."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    future: asyncio.Future[T] = loop.create_future()

    def finish(settle: Callable[[Any], None], value: Any) -> None:
        for slots in held:
            slots.release()
        if not future.done():
            settle(value)

    def job() -> Callable[[], None]:
        try:
            return partial(call_on, loop, finish, future.set_result, context.run(work))
        except (StopIteration, SystemExit) as error:  # Neither may reach an event loop.
            return partial(call_on, loop, finish, future.set_exception, RuntimeError(repr(error)))
        except BaseException as error:
            return partial(call_on, loop, finish, future.set_exception, error)

    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), name="reachgate-worker", daemon=True).start()
    inbox.put(job)
    return future


def _work(inbox: "queue.SimpleQueue[_Job]") -> None:
    while True:
        try:
            job = inbox.get(timeout=IDLE_SECONDS)
        except queue.Empty:
            with contextlib.suppress(ValueError):  # It was taken, so a job is on its way.
                _idle.remove(inbox)
                return
        else:
            report = job()
            _idle.append(inbox)  # Before the report, so that the caller's next job finds it.
            report()
            del job, report


async def run_by_size(value: object, work: Callable[..., T], *args: Any) -> T:
    """Do work whose cost grows with `value`: here if that is small, and otherwise on a thread."""
    return work(*args) if is_small(value) else await start_in_thread(partial(work, *args))


async def on_loop(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """Run `work` as a task of `loop`. A cancellation is passed on to it, and not waited for."""
    here = asyncio.get_running_loop()
    ended = here.create_future()
    task: asyncio.Task[T]

    def start() -> None:
        nonlocal task
        task = loop.create_task(work)
        task.add_done_callback(end if loop is here else partial(call_on, here, end))

    def end(task: asyncio.Task[T]) -> None:
        if not ended.cancelled():
            ended.set_result(None)
        elif not task.cancelled():
            task.exception()  # Mark its error as retrieved.

    if loop is here:
        start()
    else:
        loop.call_soon_threadsafe(start)
    try:
        await ended
    except asyncio.CancelledError:
        call_on(loop, lambda: task.cancel())
        raise
    return task.result()


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: Any) -> None:
    """Schedule a callback from any thread, unless the loop has closed."""
    try:
        loop.call_soon_threadsafe(callback, *args)
    except RuntimeError:
        return


running_loop: Callable[[], asyncio.AbstractEventLoop | None] = asyncio._get_running_loop
"""The event loop that runs on this thread, or None. Despite its name, asyncio exports it."""

if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle.clear)
