"""The sessions that users have with one MCP server. No two users share one."""

import asyncio
import contextlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

from reachgate.adapters.errors import Unreachable
from reachgate.adapters.mcp.upstream import Upstream

MAX_SESSIONS = 100
"""The sessions of one tool in a process. One more closes the one that was idle longest."""
IDLE_SECONDS = 600


@dataclass
class _OpenSession:
    upstream: Upstream
    calls: int = 0
    expiry: asyncio.TimerHandle | None = None


class UserSessions:
    def __init__(self) -> None:
        self._open: OrderedDict[Hashable, _OpenSession] = OrderedDict()
        self._closing: set[asyncio.Task[None]] = set()

    @contextlib.contextmanager
    def use(self, key: Hashable, new: Callable[[], Upstream]) -> Iterator[Upstream]:
        """The session of one user, which stays open during the block. Raises Unreachable."""
        session = self._open.get(key)
        if session is None:
            self._make_room()
            session = self._open[key] = _OpenSession(new())
        if session.expiry:
            session.expiry.cancel()
        session.calls += 1
        try:
            yield session.upstream
        finally:
            session.calls -= 1
            if not session.calls and self._open.get(key) is session:
                self._open.move_to_end(key)
                session.expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._end, key)

    async def close(self) -> None:
        for key in list(self._open):
            self._end(key)
        await asyncio.gather(*self._closing)

    def _make_room(self) -> None:
        if len(self._open) < MAX_SESSIONS:
            return None
        for key, session in self._open.items():
            if not session.calls:
                return self._end(key)
        raise Unreachable(f"{MAX_SESSIONS} users have calls running on its server.", retry_after=1)

    def _end(self, key: Hashable) -> None:
        session = self._open.pop(key)
        if session.expiry:
            session.expiry.cancel()
        closing = asyncio.create_task(session.upstream.close())
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)
