"""Pausing a held call in OpenAI Agents.

The SDK can pause a call only before it invokes the tool, in `needs_approval`. So a tool that
pauses sends its call to the gateway there, and keeps the answer until it is invoked.

This needs private parts of the SDK, so it is imported only for an agent that pauses.
"""

import dataclasses
import functools
import json
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

from agents import Agent, FunctionTool, RunContextWrapper
from agents.run_internal.guardrails import raise_if_input_guardrail_rejected
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval, parse_function_tool_arguments

from reachgate.base.enums import Status
from reachgate.gateway.outcome import Ticket
from reachgate.gateway.run import GivenArguments, Run
from reachgate.gateway.transport import Report
from reachgate.integrations.governor import RunSource, pausing_key
from reachgate.integrations.tickets import complete

SdkContext = RunContextWrapper[Any]
Send = Callable[[Run, GivenArguments, str | None], Awaitable[Ticket]]
"""Sends a call to the gateway, with its idempotency key."""

_PAUSING, _APPROVED = "_reachgate_pausing", "_reachgate_approved"
_tickets: dict[tuple[int, str, str], Ticket] = {}
"""The answers to calls that are not yet invoked, by `_slot`."""


class Pausing:
    """Makes the tools of one `govern` pause while the gateway holds their calls."""

    def __init__(self, runs: RunSource) -> None:
        self._runs = runs

    def add_to(self, tool: FunctionTool, original: FunctionTool, send: Send) -> None:
        tool.needs_approval = _NeedsApproval(self._runs, original, send)
        tool.tool_input_guardrails = list(map(self._closing, original.tool_input_guardrails or ()))

    def take_ticket(self, context: ToolContext[Any]) -> Ticket | None:
        """Return the answer that the gateway gave in this call's `needs_approval`."""
        return _tickets.pop(_slot(context, context.tool_name, context.tool_call_id), None)

    def recheck_approvals(self, context: SdkContext, agent: Agent, tools: list[Any]) -> None:
        """Make the SDK ask `needs_approval` of these tools, even after `state.approve`.

        It would otherwise invoke an approved call at once, which is too late to pause again.
        """
        kind: Any = type(context)
        if not issubclass(kind, _Rechecking):
            context.__class__ = _rechecking(kind)
        pausing = {
            (id(agent), tool.name): tool.needs_approval.original
            for tool in tools
            if isinstance(getattr(tool, "needs_approval", None), _NeedsApproval)
        }
        vars(context)[_PAUSING] = {**vars(context).get(_PAUSING, {}), **pausing}

    def _closing(self, guardrail: Any) -> Any:
        """Copy a tool's input guardrail, so that an admitted call which it stops is recorded."""

        async def check(data: Any) -> Any:
            verdict = None
            try:
                verdict = await guardrail.run(data)
                return verdict
            finally:
                is_allowed = verdict is not None and verdict.behavior["type"] == "allow"
                ticket = None if is_allowed else self.take_ticket(data.context)
                if ticket and not ticket.outcome:
                    run = await self._runs.afind(data.context.context)
                    report = Report(error="a guardrail stopped it before it ran")
                    await complete(run, data.context.tool_name, ticket, report)

        return dataclasses.replace(guardrail, guardrail_function=check, name=guardrail.get_name())


@dataclasses.dataclass
class _NeedsApproval:
    """A tool's `needs_approval`: true while its own check or the gateway holds the call."""

    runs: RunSource
    original: FunctionTool
    send: Send

    async def __call__(self, context: SdkContext, arguments: dict[str, Any], call_id: str) -> bool:
        is_resumed = call_id in vars(context).get(_APPROVED, ())
        turn = len(context.turn_input), context.usage.requests
        key = pausing_key(*turn, call_id, arguments, is_resumed=is_resumed)
        if not is_resumed:
            text = json.dumps(arguments)
            own = await evaluate_function_tool_approval(self.original, context, text, call_id)
            if own.outcome != "invoke":
                return True
        raise_if_input_guardrail_rejected()
        ticket = await self.send(await self.runs.afind(context.context), arguments, key)
        if ticket.outcome and ticket.outcome.status is Status.PENDING:
            return True
        slot = _slot(context, self.original.name, call_id)
        _tickets[slot] = ticket
        weakref.finalize(context.usage, _tickets.pop, slot, None)  # If the run ends before it.
        return False


def _slot(context: SdkContext, name: str, call_id: str) -> tuple[int, str, str]:
    """Identify a call in this process. An invocation's context and its tools' share `usage`."""
    return id(context.usage), name, call_id


class _Rechecking(RunContextWrapper[Any]):
    """A run context in which the host's approval of a call only sends it to the gateway again."""

    def get_approval_status(self, tool_name: str, call_id: str, **options: Any) -> bool | None:
        status = super().get_approval_status(tool_name, call_id, **options)
        call: Any = options.get("current_invocation")
        original = call and vars(self).get(_PAUSING, {}).get((id(call.agent), tool_name))
        if not original or status is False or options.get("existing_pending"):
            return status
        if parse_function_tool_arguments(call.arguments) is None:
            # The SDK would pause for such arguments. The gateway refuses them when it is invoked.
            return status if original.needs_approval else True
        if status:
            vars(self)[_APPROVED] = {*vars(self).get(_APPROVED, ()), call_id}
        return None


@functools.cache
def _rechecking(kind: type) -> type[SdkContext]:
    bases = (_Rechecking,) if kind is RunContextWrapper else (_Rechecking, kind)
    return type(kind.__name__, bases, {})
