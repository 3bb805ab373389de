"""The gateway's event loop, and running work on it from blocking code and from other loops."""

import asyncio
import contextvars
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from reachgate.base.errors import Misuse
from reachgate.base.forks import reset_after_fork
from reachgate.base.threads import call_on, on_loop, running_loop

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

T = TypeVar("T")

CLOSE_SECONDS = 5
"""How long closing waits for tasks that ignore their cancellation."""

blocked_loops = contextvars.ContextVar[tuple[asyncio.AbstractEventLoop, ...]]("blocked", default=())
"""The event loops that are blocked until this task ends, so that it must give them no work."""


class LoopThread:
    """An event loop that any thread can run coroutines on."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """Use the given `loop`, as the server does, or else start one on a new thread."""
        self.closed = False
        self.on_restart: list[Callable[[asyncio.AbstractEventLoop], None]] = []
        """Called with the new loop, when a forked child first uses the gateway."""
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = loop or self._start()
        reset_after_fork(self, LoopThread._after_fork)

    @property
    def is_borrowed(self) -> bool:
        """Whether the loop is the host program's."""
        return self._thread is None

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self._loop or self._restart()

    def block(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` on the loop, and block until it ends. Any other thread may call this."""
        loop, here = self._loop_for(work), running_loop()
        if here is loop:
            work.close()
            raise Misuse("This would block the gateway's own event loop. Await the async form.")
        running = threading.Lock()
        task: asyncio.Task[T]

        def start() -> None:
            nonlocal task
            if here:
                blocked_loops.set((*blocked_loops.get(), here))
            task = loop.create_task(work)
            task.add_done_callback(lambda _: running.release())

        running.acquire()
        loop.call_soon_threadsafe(start)
        try:
            running.acquire()
        except BaseException:  # Ctrl-C.
            call_on(loop, lambda: task.cancel())
            raise
        return task.result()

    async def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` on the loop, and await it from any event loop."""
        loop = self._loop_for(work)
        return await (work if loop is running_loop() else on_loop(loop, work))

    def close(self, wait: float = CLOSE_SECONDS) -> None:
        self.closed = True
        if self._thread and self._loop:
            call_on(self._loop, self._loop.stop)
            self._thread.join(wait)

    def _loop_for(self, work: Coroutine[Any, Any, T]) -> asyncio.AbstractEventLoop:
        try:
            if self.closed:
                raise Misuse("The gateway is closed.")
            return self.loop
        except Misuse:
            work.close()
            raise

    def _start(self) -> asyncio.AbstractEventLoop:
        loop: asyncio.AbstractEventLoop = new_event_loop()
        self._thread = threading.Thread(target=_serve, args=(loop,), daemon=True)
        self._thread.start()
        return loop

    def _after_fork(self) -> None:
        self._loop, self._starting = None, threading.Lock()

    def _restart(self) -> asyncio.AbstractEventLoop:
        if self._thread is None:
            raise Misuse(
                "This gateway runs on an event loop of the process that this one was forked from. "
                "Open a gateway after the fork, or open it without `loop`."
            )
        with self._starting:
            if self._loop is None:
                loop = self._start()
                for restarted in self.on_restart:
                    restarted(loop)
                self._loop = loop
            return self._loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:  # It cancels what is left.
        runner.get_loop().run_forever()
