"""Work on another thread: a function that blocks, or a coroutine for another event loop."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import ParamSpec, TypeVar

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
