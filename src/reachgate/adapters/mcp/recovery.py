"""Finds out whether a server has forgotten a session, as it does when it restarts.

The protocol says HTTP 404, but servers also say 400, 401 or 500, or answer with a JSON-RPC error,
in any words. A tool can answer in the same ways after it has run. So an error alone proves
nothing: the session is lost only if the server now also refuses a request that changes nothing.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from reachgate.adapters.errors import Interrupted, ToolError, Unreachable
from reachgate.adapters.mcp.call import ErrorResponse

CHECK_SECONDS = 2.0
_ENDED = "its server has ended the session."
_NOT_INITIALIZED = re.compile(r"(?i)not (been |yet )?initiali[sz]ed|before initiali[sz]ation")


class Failure(NamedTuple):
    """A request's error, and the HTTP status if that was an error too."""

    error: ToolError
    status: int | None = None

    @property
    def is_refusal(self) -> bool:
        """Whether the server itself answered. A busy server or a proxy knows of no session."""
        if self.status is None:
            return isinstance(self.error, ErrorResponse)
        return self.status <= 500 and self.status not in (408, 429)


class SessionCheck:
    """Checks one session of MCP 2025-11-25 or earlier, over HTTP."""

    def __init__(
        self,
        request: Callable[[str], Awaitable[object]],
        harmless_method: str,
        on_lost: Callable[[], None],
    ) -> None:
        """`request` returns a result or a Failure. A sound session answers `harmless_method`."""
        self._request, self._harmless_method, self._on_lost = request, harmless_method, on_lost
        self._answers_ping = True

    async def before_write(self, seconds: float) -> None:
        """Raise Unreachable if the session is lost. Now it is still certain that nothing ran."""
        if not self._answers_ping:
            return
        try:
            async with asyncio.timeout(min(seconds, CHECK_SECONDS)):
                answer = await self._request("ping")
        except TimeoutError:
            self._answers_ping = False
            return
        if isinstance(answer, Failure) and answer.is_refusal and await self._refusal():
            self._on_lost()
            raise Unreachable(_ENDED)

    async def error_for(self, failure: Failure) -> ToolError:
        """Return the error for a failed request. It is Unreachable only if nothing ran."""
        if not failure.is_refusal:
            return failure.error
        again = failure if failure.status == 404 else await self._refusal()
        if again is None:
            return failure.error
        self._on_lost()
        if failure.status is None:
            words = str(failure.error)
            never_ran = words == str(again.error) and bool(_NOT_INITIALIZED.search(words))
        else:
            never_ran = failure.status == again.status and failure.status < 500
        return Unreachable(_ENDED) if never_ran else Interrupted(_ENDED)

    async def _refusal(self) -> Failure | None:
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                answer = await self._request(self._harmless_method)
        except TimeoutError:
            return None
        return answer if isinstance(answer, Failure) and answer.is_refusal else None
