"""Work on another thread: a function that blocks, or a coroutine for another event loop."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `asyncio.to_thread`, but work that hangs holds up neither other work nor the exit."""
    done: Future[T] = Future()

    def run() -> None:
        if done.set_running_or_notify_cancel():
            try:
                done.set_result(work(*args, **kwargs))
            except (StopIteration, SystemExit) as error:  # Neither may reach an event loop.
                done.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                done.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(done)


async def on_loop(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """Like `run_coroutine_threadsafe`, awaited, at a third of its cost. Cancelling passes on."""
    here = asyncio.get_running_loop()
    if loop is here:
        return await work
    ended = here.create_future()
    task: asyncio.Task[T]

    def start() -> None:
        nonlocal task
        task = loop.create_task(work)
        task.add_done_callback(lambda _: _call(here, end))

    def end() -> None:
        if not ended.cancelled():
            ended.set_result(None)
        elif not task.cancelled():
            task.exception()  # Nobody else will ask for it.

    loop.call_soon_threadsafe(start)
    try:
        await ended
    except asyncio.CancelledError:
        _call(loop, lambda: task.cancel())
        raise
    return task.result()


def _call(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    with contextlib.suppress(RuntimeError):  # It has closed, so nothing there waits any more.
        loop.call_soon_threadsafe(callback)


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
