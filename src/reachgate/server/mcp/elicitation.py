"""Passes a server's questions to the user. A call is decided and charged once, however many it has.

In MCP 2025-11-25 and earlier, a question is a request in the middle of the call. In MCP 2026-07-28
it is a result, and the client sends the call again with the answer. The first call then waits
here, and the second only carries the answer to it.
"""

import asyncio
import os
import secrets
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata

from reachgate.adapters.base import Progress
from reachgate.adapters.mcp.call import MAX_ANSWER_SECONDS, Ask
from reachgate.base.values import Json

MAX_WAITING_CALLS = 10_000

RunCall = Callable[[Ask | None, Progress | None], Awaitable[Json]]
Subject = tuple[object, ...]
"""A call's identity: its caller, then its kind, name, URI and arguments."""


def modes(context: ServerRequestContext[Any, Any]) -> frozenset[str]:
    capabilities = context.session.client_capabilities
    declared = capabilities and capabilities.elicitation
    if declared is None:
        return frozenset()
    named = frozenset(mode for mode in ("form", "url") if getattr(declared, mode) is not None)
    return named or frozenset({"form"})


async def ask_directly(
    context: ServerRequestContext[Any, Any], requests: Mapping[str, Json]
) -> Json:
    answers = {}
    within_call = ServerMessageMetadata(related_request_id=context.request_id)
    for key, request in requests.items():
        params = request["params"]
        if params.get("mode") == "url":
            params = {"elicitationId": secrets.token_hex(16), **params}
        question = types.ElicitRequest.model_validate({"params": params})
        answer = await context.session.send_request(
            question, types.ElicitResult, metadata=within_call
        )
        answers[key] = answer.model_dump(by_alias=True, exclude_none=True, mode="json")
    return answers


class _WaitingCall:
    def __init__(
        self, subject: Subject, run: RunCall, progress: Progress | None, given: Json
    ) -> None:
        loop = asyncio.get_running_loop()
        self.subject, self.progress = subject, progress
        self.question: asyncio.Future[Mapping[str, Json]] = loop.create_future()
        self.answer: asyncio.Future[Json] = loop.create_future()
        self.expiry: asyncio.TimerHandle | None = None
        self._given = given
        self.running = asyncio.ensure_future(run(self._ask, progress and self._report))
        self.running.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def _ask(self, requests: Mapping[str, Json]) -> Json:
        given, self._given = self._given, {}
        if requests.keys() <= given.keys():  # The client knew what would be asked.
            return given
        self.answer = asyncio.get_running_loop().create_future()
        self.question.set_result(requests)
        return await self.answer

    async def _report(self, done: float, total: float | None, message: str | None) -> None:
        if self.progress:
            await self.progress(done, total, message)


class WaitingCalls:
    """The calls that wait for an answer, each under a random state that can be used once."""

    def __init__(self) -> None:
        self._calls: dict[str, _WaitingCall] = {}

    async def run_or_resume(
        self,
        subject: Subject,
        params: Mapping[str, Any],
        run: RunCall,
        progress: Progress | None,
        maximum: int,
    ) -> Json:
        """Start or resume a call, and return its result or its next question."""
        answers, state = params.get("inputResponses") or {}, params.get("requestState")
        if state is None:
            call = _WaitingCall(subject, run, progress, answers)
        else:
            call = self._resume(state, subject, answers)
            call.progress = progress
        either: list[asyncio.Future[Any]] = [call.running, call.question]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            call.running.cancel()
            raise
        if call.running.done():
            return call.running.result()
        return {
            "resultType": "input_required",
            "inputRequests": call.question.result(),
            "requestState": self._hold(call, maximum),
        }

    async def close(self) -> None:
        ending = [self._drop(state) for state in list(self._calls)]
        await asyncio.gather(*ending, return_exceptions=True)

    def _hold(self, call: _WaitingCall, maximum: int) -> str:
        """Keep a call and return its state. It uses one of its run's slots, so the oldest end."""
        own = [state for state, other in self._calls.items() if other.subject[0] == call.subject[0]]
        for state in own[: max(0, len(own) + 1 - maximum)]:
            self._drop(state)
        if len(self._calls) >= MAX_WAITING_CALLS:
            call.running.cancel()
            message = "Too many calls wait for a user's answer, so this call was cancelled."
            raise MCPError(types.INTERNAL_ERROR, message)
        # The process id lets another worker of the same server pass the answer here.
        state = f"{os.getpid()}.{secrets.token_urlsafe(24)}"
        self._calls[state], call.progress = call, None
        call.expiry = asyncio.get_running_loop().call_later(MAX_ANSWER_SECONDS, self._drop, state)
        return state

    def _resume(self, state: str, subject: Subject, answers: Json) -> _WaitingCall:
        if state not in self._calls or self._calls[state].subject != subject:
            message = "This requestState has expired, or is not for this call."
            raise MCPError(types.INVALID_PARAMS, message)
        call = self._take(state)
        call.question = asyncio.get_running_loop().create_future()
        if not call.answer.done():
            call.answer.set_result(answers)
        return call

    def _take(self, state: str) -> _WaitingCall:
        call = self._calls.pop(state)
        if call.expiry:
            call.expiry.cancel()
        return call

    def _drop(self, state: str) -> "asyncio.Future[Json]":
        running = self._take(state).running
        running.cancel()
        return running
