"""Routes each of a server's questions to the client whose call raised it, and to no other."""

import asyncio
import contextlib
import time
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from mcp import MCPError, types

from reachgate.adapters.errors import ToolError
from reachgate.adapters.mcp.call import ELICIT, MAX_ANSWER_SECONDS, UpstreamCall
from reachgate.base.secrets import Secrets
from reachgate.base.text import quote
from reachgate.base.values import Json

MODES = frozenset({"form", "url"})
MAX_OPEN_QUESTIONS = 1000
_CANCELLED_CALL_SECONDS = 60
_ATTRIBUTION_SECONDS = 3
_POLL_SECONDS = 0.25
# Over HTTP the SDK reads a response stream, questions included, in its request's context.
_current_call = ContextVar[UpstreamCall | None]("exchange", default=None)


class ElicitationRouter:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._open = 0
        self._running: dict[UpstreamCall, asyncio.Lock] = {}
        self._cancelled_at: dict[str, float] = {}
        """When each run last cancelled a call, which the server may still be working on."""

    @contextlib.contextmanager
    def during(self, call: UpstreamCall) -> Iterator[None]:
        self._running[call] = asyncio.Lock()
        token = _current_call.set(call)
        try:
            yield
        except asyncio.CancelledError:
            self._cancelled_at = {**self._recently_cancelled(), call.run_id: time.monotonic()}
            raise
        finally:
            _current_call.reset(token)
            del self._running[call]

    async def answer(self, result: Json, call: UpstreamCall) -> Json:
        """Return the fields for a request's next round, in MCP 2026-07-28. Raises ToolError."""
        again = {"requestState": result["requestState"]} if "requestState" in result else {}
        if requests := result.get("inputRequests"):
            return {**again, "inputResponses": await self._ask(requests, call)}
        await asyncio.sleep(_POLL_SECONDS)
        return again

    async def on_request(self, _: object, method: str, params: Mapping[str, Any] | None) -> Json:
        """Answer a request from the server, in MCP 2025-11-25 and earlier."""
        if method == "ping":
            return {}
        if method != ELICIT:
            raise MCPError(types.METHOD_NOT_FOUND, f"The gateway does not pass on {method}.")
        if self._open >= MAX_OPEN_QUESTIONS:
            raise MCPError(types.INTERNAL_ERROR, "Too many questions are waiting for an answer.")
        self._open += 1
        try:
            return await self._ask_caller(params)
        finally:
            self._open -= 1

    async def _ask_caller(self, params: Mapping[str, Any] | None) -> Json:
        call = _current_call.get() or await self._only_caller()
        if call is None or call not in self._running:
            raise MCPError(
                types.INVALID_REQUEST, "The gateway cannot tell whom this question is for."
            )
        try:
            answers = await self._ask({"input": {"method": ELICIT, "params": params}}, call)
        except ToolError as error:
            raise MCPError(types.INVALID_REQUEST, f"Not answered: {error}") from None
        answer: Json = answers.get("input", {"action": "cancel"})
        return answer

    async def _only_caller(self) -> UpstreamCall | None:
        """Find the call that raised a question on stdio: the one that does not end meanwhile."""
        candidates, deadline = list(self._running), time.monotonic() + _ATTRIBUTION_SECONDS
        while len(candidates) > 1 and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS / 5)
            candidates = [call for call in candidates if call in self._running]
        runs = {call.run_id for call in candidates} | self._recently_cancelled().keys()
        idle = [call for call in candidates if not self._running[call].locked()]
        return (idle or candidates)[0] if candidates and len(runs) == 1 else None

    def _recently_cancelled(self) -> dict[str, float]:
        since = time.monotonic() - _CANCELLED_CALL_SECONDS
        return {run_id: at for run_id, at in self._cancelled_at.items() if at > since}

    async def _ask(self, requests: Mapping[str, Json], call: UpstreamCall) -> Json:
        client = call.client
        for request in requests.values():
            if request.get("method") != ELICIT:
                method = quote(request.get("method"))
                raise ToolError(f"its server needs {method}, which the gateway does not pass on.")
            if not client or (request.get("params") or {}).get("mode", "form") not in client.modes:
                raise ToolError("its server has a question for a user, and this caller has none.")
        assert client and client.ask
        try:
            async with self._running[call], asyncio.timeout(MAX_ANSWER_SECONDS):
                with call.paused():
                    answers = await client.ask(self._secrets.mask(dict(requests)))
        except (TimeoutError, MCPError):
            raise ToolError("its server's question to the user got no answer.") from None
        return {key: answer for key, answer in answers.items() if key in requests}
