"""The watchdog, which tells a hung MCP server from one that is busy with a slow call.

A server that handles one request at a time answers nothing while it works, so silence alone proves
nothing. When a request ends without a response, the watchdog sends a probe. Only the calls that
were sent before the probe can delay it. The server is hung if it still answers nothing after all
those calls have passed their timeouts.
"""

import asyncio
import contextlib
import contextvars
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence

from reachgate.adapters.errors import ToolError

PROBE_SECONDS = 5.0
"""How long each probe waits, once the server has no reason left to be silent."""

Probe = Callable[[], Awaitable[object]]


class Watchdog:
    def __init__(self, on_hang: Callable[[], None]) -> None:
        self.probes: Sequence[Probe] = ()
        """Each sends a request that changes nothing. They are tried in order."""
        self._on_hang = on_hang
        self._deadlines: dict[object, float] = {}
        """The deadline of each request in flight."""
        self._busy_until = 0.0
        """The latest deadline of the cancelled calls, which the server may still be running."""
        self._last_response = 0.0
        self._check: asyncio.Task[None] | None = None

    @contextlib.contextmanager
    def watch(self, timeout: float) -> Iterator[None]:
        """Track one request, which may keep the server busy for `timeout` seconds."""
        request = object()
        self._deadlines[request] = time.monotonic() + timeout
        try:
            yield
        except asyncio.CancelledError:
            self._busy_until = max(self._busy_until, self._deadlines[request])
            if self._check is None or self._check.done():
                self._check = asyncio.create_task(self._probe(), context=contextvars.Context())
            raise
        finally:
            del self._deadlines[request]

    def note_response(self) -> None:
        self._last_response = time.monotonic()

    def note_progress(self, timeout: float) -> None:
        """Note that a call's timeout has started again."""
        self._busy_until = max(self._busy_until, time.monotonic() + timeout)

    def close(self) -> None:
        self.probes = ()
        if self._check:
            self._check.cancel()

    async def _probe(self) -> None:
        earlier = set(self._deadlines)
        busy_until = max([self._busy_until, *self._deadlines.values()])
        sent: list[asyncio.Task[None]] = []
        try:
            for probe in self.probes:
                sent.append(asyncio.create_task(_send(probe)))
                busy_until = max(busy_until, time.monotonic())
                while time.monotonic() < max(busy_until, self._last_response) + PROBE_SECONDS:
                    answered, _ = await asyncio.wait(
                        sent, timeout=PROBE_SECONDS / 10, return_when=asyncio.FIRST_COMPLETED
                    )
                    if answered:
                        self._busy_until = 0.0
                        return
                    # A call outlasts its deadline while it waits for a user's answer.
                    if not earlier.isdisjoint(self._deadlines):
                        busy_until = max(busy_until, time.monotonic())
            if sent:
                self._on_hang()
        finally:
            for task in sent:
                task.cancel()


async def _send(probe: Probe) -> None:
    with contextlib.suppress(ToolError):  # An error is an answer too.
        await probe()
