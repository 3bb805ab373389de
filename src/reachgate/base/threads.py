"""Running a coroutine on another event loop."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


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
