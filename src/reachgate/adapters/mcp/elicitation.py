"""A server's questions to a user, each put to the client whose call raised it, and to no other."""

import asyncio
import contextlib
import time
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from mcp import MCPError, types

from reachgate.adapters.errors import ToolError
from reachgate.adapters.mcp.definitions import Json
from reachgate.adapters.mcp.exchange import ELICIT, MAX_ANSWER_SECONDS, Exchange
from reachgate.base.secrets import Secrets
from reachgate.base.text import quote

MODES = frozenset({"form", "url"})
MAX_OPEN_QUESTIONS = 1000
_LINGER_SECONDS = 60
_SORTING_SECONDS = 3
_POLL_SECONDS = 0.25
# Over HTTP the SDK reads the answer to a request in that request's context, questions included.
_raised_by = ContextVar[Exchange | None]("exchange", default=None)


class Questions:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._open = 0
        self._running: dict[Exchange, asyncio.Lock] = {}
        self._abandoned: dict[str, float] = {}
        """When each run last gave up a call, which the server may still be working on."""

    @contextlib.contextmanager
    def during(self, exchange: Exchange) -> Iterator[None]:
        self._running[exchange] = asyncio.Lock()
        token = _raised_by.set(exchange)
        try:
            yield
        except asyncio.CancelledError:
            self._abandoned = {**self._lingering(), exchange.run_id: time.monotonic()}
            raise
        finally:
            _raised_by.reset(token)
            del self._running[exchange]

    async def answer(self, result: Json, exchange: Exchange) -> Json:
        """The newer generation: what to send a request again with. Raises ToolError."""
        again = {"requestState": result["requestState"]} if "requestState" in result else {}
        if requests := result.get("inputRequests"):
            return {**again, "inputResponses": await self._ask(requests, exchange)}
        await asyncio.sleep(_POLL_SECONDS)
        return again

    async def on_request(self, _: object, method: str, params: Mapping[str, Any] | None) -> Json:
        """The older generation: the server sends a request of its own."""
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
        exchange = _raised_by.get() or await self._only_caller()
        if exchange is None or exchange not in self._running:
            raise MCPError(
                types.INVALID_REQUEST, "The gateway cannot tell whom this question is for."
            )
        try:
            answers = await self._ask({"input": {"method": ELICIT, "params": params}}, exchange)
        except ToolError as error:
            raise MCPError(types.INVALID_REQUEST, f"Not answered: {error}") from None
        answer: Json = answers.get("input", {"action": "cancel"})
        return answer

    async def _only_caller(self) -> Exchange | None:
        """On stdio a question does not say which call it is for: the one that cannot go on."""
        suspects, deadline = list(self._running), time.monotonic() + _SORTING_SECONDS
        while len(suspects) > 1 and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS / 5)
            suspects = [exchange for exchange in suspects if exchange in self._running]
        runs = {exchange.run_id for exchange in suspects} | self._lingering().keys()
        idle = [exchange for exchange in suspects if not self._running[exchange].locked()]
        return (idle or suspects)[0] if suspects and len(runs) == 1 else None

    def _lingering(self) -> dict[str, float]:
        since = time.monotonic() - _LINGER_SECONDS
        return {run_id: at for run_id, at in self._abandoned.items() if at > since}

    async def _ask(self, requests: Mapping[str, Json], exchange: Exchange) -> Json:
        client = exchange.client
        for request in requests.values():
            if request.get("method") != ELICIT:
                method = quote(request.get("method"))
                raise ToolError(f"its server needs {method}, which the gateway does not pass on.")
            if not client or (request.get("params") or {}).get("mode", "form") not in client.modes:
                raise ToolError("its server has a question for a user, and this caller has none.")
        assert client and client.ask
        try:
            async with self._running[exchange], asyncio.timeout(MAX_ANSWER_SECONDS):
                with exchange.paused():
                    answers = await client.ask(self._secrets.mask(dict(requests)))
        except (TimeoutError, MCPError):
            raise ToolError("its server's question to the user got no answer.") from None
        return {key: answer for key, answer in answers.items() if key in requests}
