"""The gateway's event loop, and the way to it from blocking code and from other loops."""

import asyncio
import sys
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from reachgate.base.errors import Misuse
from reachgate.base.threads import on_loop, running_loop

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

T = TypeVar("T")


class LoopThread:
    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """With no `loop`, it runs one on a thread of its own. A server saves that hop."""
        self.loop: asyncio.AbstractEventLoop = loop or new_event_loop()
        self._thread = None if loop else threading.Thread(target=self._serve, daemon=True)
        self.closed = False
        if self._thread:
            self._thread.start()

    def block(self, work: Coroutine[Any, Any, T]) -> T:
        """From any thread but the loop's own, even one that is running another loop."""
        if running_loop() is self.loop:
            work.close()
            raise Misuse("This would block the gateway's own event loop. Await the async form.")
        future = asyncio.run_coroutine_threadsafe(self._unless_closed(work), self.loop)
        try:
            return future.result()
        finally:
            future.cancel()  # On Ctrl-C.

    async def wait(self, work: Coroutine[Any, Any, T]) -> T:
        return await on_loop(self.loop, self._unless_closed(work))

    def close(self) -> None:
        self.closed = True
        if self._thread:
            self.loop.call_soon_threadsafe(self.loop.stop)
            self._thread.join()

    def _unless_closed(self, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        if self.closed:
            work.close()
            raise Misuse("The gateway is closed.")
        return work

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:  # It cancels what is left.
            runner.get_loop().run_forever()
