"""The calls in flight: so many of one run at once, and all of them done before closing."""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator, Iterator

from reachgate.gateway.transport import Caller


class ConcurrencyLimiter:
    def __init__(self) -> None:
        self._slots = weakref.WeakValueDictionary[object, asyncio.Semaphore]()
        self._in_flight: set[asyncio.Future[None]] = set()

    @contextlib.asynccontextmanager
    async def turn(self, caller: Caller, maximum: int) -> AsyncIterator[None]:
        """A call that waits here is not yet decided."""
        key = caller.run_id or (caller.agent_id, repr((caller.request, caller.context))), maximum
        slots = self._slots.get(key)
        if slots is None:
            slots = self._slots[key] = asyncio.Semaphore(maximum)
        with self.counted():
            async with slots:
                yield

    @contextlib.contextmanager
    def counted(self) -> Iterator[None]:
        done = asyncio.get_running_loop().create_future()
        self._in_flight.add(done)
        try:
            yield
        finally:
            self._in_flight.discard(done)
            done.set_result(None)

    async def drain(self) -> None:
        while self._in_flight:
            await asyncio.wait(self._in_flight)
