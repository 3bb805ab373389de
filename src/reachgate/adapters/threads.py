"""Running an adapter's blocking work on a thread."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

from reachgate.base.threads import start_in_thread, thread_limit

P = ParamSpec("P")
T = TypeVar("T")


async def in_thread(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `asyncio.to_thread`, but work that hangs holds up neither other tools nor the exit.

    During a call, the thread counts against the limit of the call's tool.
    """
    limit, job = thread_limit.get(), partial(work, *args, **kwargs)
    if limit and limit.loop is asyncio.get_running_loop():
        return await limit.run(job)
    return await start_in_thread(job)
