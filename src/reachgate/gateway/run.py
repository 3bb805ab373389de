"""A run: one conversation or task of one agent, as its host holds it."""

import asyncio
import dataclasses
import time
import uuid
from collections.abc import Mapping
from typing import Any

from reachgate.base.arguments import require_id
from reachgate.base.enums import Reason, Status
from reachgate.base.errors import CutShort, Misuse
from reachgate.base.text import well_formed
from reachgate.base.units import parse_duration
from reachgate.base.values import Json
from reachgate.formats import overflow
from reachgate.formats.providers import find_format, read_turn, tool_definitions
from reachgate.formats.turns import Reply, ToolCall
from reachgate.gateway import turns
from reachgate.gateway.outcome import Outcome, Ticket
from reachgate.gateway.transport import Caller, CallRequest, Report, Transport
from reachgate.policy.approvals import ApprovalState
from reachgate.policy.offers import Offer

GivenArguments = Mapping[str, Any] | str | None
"""A mapping, or JSON text as a model wrote it."""

_POLL_SECONDS = 0.1
_MAX_TOKENS = 10**12


class Run:
    """One agent's run. Each method has a blocking form, which also works inside an event loop."""

    def __init__(self, transport: Transport, caller: Caller, id: str) -> None:
        self.transport = transport
        self.caller = caller
        self.id = id
        """The run's id. For a standing run, it is the one that its latest call used."""

    @property
    def agent_id(self) -> str:
        return self.caller.agent_id

    def call(
        self,
        operation: str,
        arguments: GivenArguments = None,
        *,
        wait: float | str | None = None,
        action: str | None = None,
        idempotency_key: str | int | uuid.UUID | None = None,
    ) -> Outcome:
        """Decide a call, run it if it is allowed, and record both. A refusal is returned.

        With `wait` (seconds, or such as "5m"), a held call waits that long for its answer.
        """
        request = self._request(operation, arguments, action, idempotency_key)
        return self.transport.loop_thread.block(self._call(request, wait))

    async def acall(
        self,
        operation: str,
        arguments: GivenArguments = None,
        *,
        wait: float | str | None = None,
        action: str | None = None,
        idempotency_key: str | int | uuid.UUID | None = None,
    ) -> Outcome:
        request = self._request(operation, arguments, action, idempotency_key)
        request.caller_loop = asyncio.get_running_loop()
        return await self.transport.loop_thread.wait(self._call(request, wait))

    def call_approved(self, approval_id: str, *, wait: float | str | None = None) -> Outcome:
        """Decide a held call afresh and run it as it was approved: once, from any process.

        Until the request is answered the outcome is `pending`. A repeat returns the first outcome.
        """
        return self.transport.loop_thread.block(self._call(self._resuming(approval_id), wait))

    async def acall_approved(self, approval_id: str, *, wait: float | str | None = None) -> Outcome:
        request = self._resuming(approval_id)
        request.caller_loop = asyncio.get_running_loop()
        return await self.transport.loop_thread.wait(self._call(request, wait))

    def admit_approved(self, approval_id: str) -> Ticket:
        """Like `call_approved`, for a call that `admit` held. Use the ticket's arguments."""
        return self.transport.loop_thread.block(self.transport.admit(self._resuming(approval_id)))

    async def aadmit_approved(self, approval_id: str) -> Ticket:
        request = self._resuming(approval_id)
        return await self.transport.loop_thread.wait(self.transport.admit(request))

    def admit(
        self,
        operation: str,
        arguments: GivenArguments = None,
        *,
        idempotency_key: str | int | uuid.UUID | None = None,
    ) -> Ticket:
        """Decide and record a call that the host will run itself, and then `complete`."""
        request = self._request(operation, arguments, key=idempotency_key)
        return self.transport.loop_thread.block(self.transport.admit(request))

    async def aadmit(
        self,
        operation: str,
        arguments: GivenArguments = None,
        *,
        idempotency_key: str | int | uuid.UUID | None = None,
    ) -> Ticket:
        request = self._request(operation, arguments, key=idempotency_key)
        return await self.transport.loop_thread.wait(self.transport.admit(request))

    def complete(
        self,
        request_id: str,
        result: Any = None,
        *,
        error: str | BaseException | None = None,
        unknown: bool = False,
        arguments: Mapping[str, Any] | None = None,
    ) -> Outcome:
        """Record how an admitted call ended. Show the model the outcome's result: it is masked.

        Pass the ticket's `arguments`: without them, the result of an operation that has `secret`
        ones is withheld.
        """
        report = _report(request_id, result, error, unknown, arguments)
        return self.transport.loop_thread.block(
            self.transport.complete(self.caller, request_id, report)
        )

    async def acomplete(
        self,
        request_id: str,
        result: Any = None,
        *,
        error: str | BaseException | None = None,
        unknown: bool = False,
        arguments: Mapping[str, Any] | None = None,
    ) -> Outcome:
        report = _report(request_id, result, error, unknown, arguments)
        return await self.transport.loop_thread.wait(
            self.transport.complete(self.caller, request_id, report)
        )

    def add_request(self, text: str) -> None:
        """Add the user's next message. Never pass what a model or a tool wrote."""
        self.transport.loop_thread.block(self.transport.add_request(self.caller, text))

    async def aadd_request(self, text: str) -> None:
        await self.transport.loop_thread.wait(self.transport.add_request(self.caller, text))

    def add_event(self, content: Mapping[str, Any], *, tokens: int = 0) -> str:
        """Keep a model's turn (`input`, `text`, `reasoning`) for replay, and count its tokens."""
        return self.transport.loop_thread.block(self.aadd_event(content, tokens=tokens))

    async def aadd_event(self, content: Mapping[str, Any], *, tokens: int = 0) -> str:
        if not isinstance(content, Mapping):
            raise Misuse('`content` must be a mapping, such as {"text": "Hello"}.')
        if not isinstance(tokens, int) or tokens > _MAX_TOKENS:
            raise Misuse(f"`tokens` must be a whole number, of at most {_MAX_TOKENS:,}.")
        return await self.transport.loop_thread.wait(
            self.transport.add_event(self.caller, content, tokens)
        )

    def offers(self) -> list[Offer]:
        """The operations that this agent could be allowed."""
        return self.transport.loop_thread.block(self.transport.offers(self.caller))

    async def aoffers(self) -> list[Offer]:
        return await self.transport.loop_thread.wait(self.transport.offers(self.caller))

    def tools(self, format: str) -> list[Json]:
        """The offers as a provider takes them: openai, openai-responses, anthropic or gemini."""
        return self.transport.loop_thread.block(self.atools(format))

    async def atools(self, format: str) -> list[Json]:
        return tool_definitions(await self.aoffers(), format)

    def handle(self, message: Any, format: str, *, wait: float | str | None = None) -> list[Json]:
        """Answer every call in a model's message, and return the messages to append after it.

        With no calls in it, there are none. Pass the whole response to have its tokens counted.
        Raises CutShort if the answer has no calls and is not whole.
        """
        return self.transport.loop_thread.block(self._handle(message, format, wait, None))

    async def ahandle(
        self, message: Any, format: str, *, wait: float | str | None = None
    ) -> list[Json]:
        loop = asyncio.get_running_loop()
        return await self.transport.loop_thread.wait(self._handle(message, format, wait, loop))

    def _request(
        self,
        operation: object,
        arguments: GivenArguments,
        action: object = None,
        key: object = None,
    ) -> CallRequest:
        """A call with its names as text, so that every transport carries the same."""
        name = well_formed(str(operation))
        return CallRequest(self.caller, name, arguments, _text(action), _text(key))

    def _resuming(self, approval_id: str) -> CallRequest:
        require_id("approval_id", approval_id)
        return CallRequest(self.caller, "", approval_id=approval_id)

    async def _handle(
        self,
        message: Any,
        format: str,
        wait: float | str | None,
        loop: asyncio.AbstractEventLoop | None,
    ) -> list[Json]:
        written = read_turn(message, format)
        turn = dataclasses.replace(written, calls=list(map(overflow.unwrapped, written.calls)))
        event = await turns.store_turn(self.transport, self.caller, turn)
        if turn.cut_short and not turn.calls:  # No replies would mean that it has finished.
            raise CutShort(f"The model did not finish: {turn.cut_short}.")

        async def answer(position: int, call: ToolCall) -> Reply:
            if call.name == overflow.FIND:
                found = await turns.search_tools(self.transport, self.caller, call.arguments)
                return Reply(call, turns.reply_body(found))
            is_cut = turn.discarded or (turn.cut_short and position == len(turn.calls) - 1)
            arguments = turns.mark_cut_off(call.arguments) if is_cut else call.arguments
            request = CallRequest(
                self.caller, call.name, arguments, prompted_by=event, caller_loop=loop
            )
            outcome = await self._call(request, wait)
            body = turns.reply_body(outcome)
            if is_cut and outcome.reason is Reason.INVALID_ARGUMENTS:
                body["message"] = (
                    f"Nothing ran, as the model did not finish this call: {turn.cut_short}. "
                    "Make it again, or in smaller parts."
                )
            return Reply(written.calls[position], body)

        replies = await turns.gather_or_cancel(answer(*each) for each in enumerate(turn.calls))
        return find_format(format).write(replies) if replies else []

    async def _call(self, request: CallRequest, wait: float | str | None) -> Outcome:
        try:
            deadline = time.monotonic() + (parse_duration(wait) if wait else 0)
        except ValueError as error:
            raise Misuse(str(error)) from None
        while True:
            outcome = await self.transport.call(request)
            self.id = outcome.run_id or self.id
            if outcome.status is not Status.PENDING or not await self._answered(outcome, deadline):
                return outcome
            if request.approval_id:  # The call may be held under a new request by now.
                request.approval_id = outcome.approval_id

    async def _answered(self, held: Outcome, deadline: float) -> bool:
        while held.approval_id and (left := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(_POLL_SECONDS, left))
            if (
                await self.transport.approval_state(self.caller, held.approval_id)
                != ApprovalState.PENDING
            ):
                return True
        return False


def _report(
    request_id: str, result: Any, error: object, unknown: bool, arguments: Mapping[str, Any] | None
) -> Report:
    """The checked arguments of `complete`. Raises Misuse."""
    require_id("request_id", request_id)
    if not isinstance(arguments, Mapping | None):
        raise Misuse("`arguments` must be the ticket's arguments.")
    return Report(result, _text(error), bool(unknown), arguments=dict(arguments or {}))


def _text(value: object) -> str | None:
    return None if value is None else well_formed(str(value))
