"""Function tools for OpenAI Agents: governed copies of an agent's own, and the gateway's.

The SDK can pause a call only before it invokes the tool, in `needs_approval`. So a tool that
pauses sends its call to the gateway there, and keeps the answer until it is invoked.
"""

import copy
import dataclasses
import functools
import inspect
import json
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

from agents import Agent, AgentsException, FunctionTool, ModelBehaviorError, RunContextWrapper
from agents.run_internal.guardrails import raise_if_input_guardrail_rejected
from agents.tool import ToolOutputImage, ToolOutputText, set_function_tool_failure_error_function
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval, parse_function_tool_arguments

from reachgate.adapters.errors import ToolError
from reachgate.base.enums import Status
from reachgate.base.values import to_json
from reachgate.formats.turns import Tool
from reachgate.gateway.outcome import Ticket
from reachgate.gateway.run import Arguments, Run
from reachgate.gateway.transport import Report
from reachgate.integrations.governor import Governor, RunSource, listed_beside, pausing_key
from reachgate.integrations.tickets import (
    agoverned_call,
    as_text,
    complete,
    result_for_model,
    without_images,
)

Context = RunContextWrapper[Any]
Send = Callable[[Run, Arguments, str | None], Awaitable[Ticket]]
"""Sends a call to the gateway, with its idempotency key."""

_PAUSING, _APPROVED = "_reachgate_pausing", "_reachgate_approved"
_tickets: dict[tuple[int, str, str], Ticket] = {}
"""The answers to calls that are not yet invoked, by `_slot`."""


class GovernedTools:
    """The tools of the agents that one `govern` copies."""

    def __init__(self, runs: RunSource, governor: Governor, pause: bool) -> None:
        self._runs, self._governor, self._pause = runs, governor, pause

    def extend(self, agent: Agent) -> None:
        """Make an agent list the gateway's tools too. The SDK asks before each turn and resume."""
        listed = agent.get_all_tools

        async def get_all_tools(context: Context) -> list[Any]:
            run = await self._runs.afind(context.context)
            tools = await listed(context)
            added = await self._governor.gateway_tools(run, [tool.name for tool in tools])
            shown = listed_beside(len(tools) + len(agent.handoffs), added)
            tools = [*tools, *map(self._from_gateway, shown)]
            if self._pause:
                _recheck_approvals(context, agent, tools)
            return tools

        vars(agent)["get_all_tools"] = get_all_tools

    def own(self, original: FunctionTool) -> FunctionTool:
        """Return a governed copy of one of the agent's own tools."""
        name, bound = original.qualified_name, self._governor.bound
        if (operation := self._governor.operation(name)) is None:
            return original
        # By default the SDK turns an exception into a text, which would be recorded as a success.
        raising = set_function_tool_failure_error_function(copy.copy(original), None)

        def send(run: Run, arguments: Arguments, key: str | None) -> Awaitable[Ticket]:
            return run.aadmit(operation, arguments, idempotency_key=key)

        async def invoke(context: ToolContext[Any], given: str) -> Any:
            async def execute(arguments: dict[str, Any]) -> Any:
                context.tool_arguments = to_json(arguments)
                context._function_tool_arguments = None  # Parsed from what the model sent.
                try:
                    return await raising.on_invoke_tool(context, context.tool_arguments)
                except ModelBehaviorError as error:  # The tool's own validation failed.
                    raise ToolError(str(error)) from None

            run = await self._runs.afind(context.context)
            ticket = _take_ticket(context) or await send(run, given, None)
            outcome = await agoverned_call(run, operation, ticket, execute, (AgentsException,))
            is_typed = original.output_json_schema is not None
            return as_text(outcome) if is_typed else result_for_model(outcome)

        async def is_enabled(context: Any, agent: Any) -> bool:
            # The SDK asks this before each turn, and only then reads the schema.
            await bound.load(await self._runs.afind(context.context))
            governed.params_json_schema = bound.hide(name, original.params_json_schema)
            enabled = original.is_enabled(context, agent) if callable(original.is_enabled) else True
            return bool(await enabled if inspect.isawaitable(enabled) else enabled)

        governed = copy.copy(original)
        governed.on_invoke_tool = invoke
        governed.is_enabled = original.is_enabled and is_enabled
        # A refusal is words, and a masked result may not fit. The SDK would end the run for either.
        governed.output_json_schema = governed._output_type_adapter = None
        if self._pause:
            governed.needs_approval = _Pause(self._runs, original, send)
            guardrails = original.tool_input_guardrails or ()
            governed.tool_input_guardrails = [self._closing(g, operation) for g in guardrails]
        return governed

    def _from_gateway(self, tool: Tool) -> FunctionTool:
        async def send(run: Run, arguments: Arguments, key: str | None) -> Ticket:
            outcome = await self._governor.call(run, tool.name, arguments, key)
            return Ticket(outcome.request_id, outcome=outcome)

        async def invoke(context: ToolContext[Any], given: str) -> Any:
            run = await self._runs.afind(context.context)
            ticket = _take_ticket(context) or await send(run, given, None)
            assert ticket.outcome
            outcome, images = without_images(ticket.outcome)
            items = [ToolOutputImage(image_url=image.url) for image in images]
            return [ToolOutputText(text=as_text(outcome)), *items] if items else as_text(outcome)

        native = FunctionTool(*tool, invoke, strict_json_schema=False)
        if self._pause:
            native.needs_approval = _Pause(self._runs, copy.copy(native), send)
        return native

    def _closing(self, guardrail: Any, operation: str) -> Any:
        """Copy a tool's input guardrail, so that an admitted call which it stops is recorded."""

        async def check(data: Any) -> Any:
            verdict = None
            try:
                verdict = await guardrail.run(data)
                return verdict
            finally:
                is_allowed = verdict is not None and verdict.behavior["type"] == "allow"
                ticket = None if is_allowed else _take_ticket(data.context)
                if ticket and not ticket.outcome:
                    run = await self._runs.afind(data.context.context)
                    report = Report(error="a guardrail stopped it before it ran")
                    await complete(run, operation, ticket, report)

        return dataclasses.replace(guardrail, guardrail_function=check, name=guardrail.get_name())


@dataclasses.dataclass
class _Pause:
    """A tool's `needs_approval`: true while its own check or the gateway holds the call."""

    runs: RunSource
    original: FunctionTool
    send: Send

    async def __call__(self, context: Context, arguments: dict[str, Any], call_id: str) -> bool:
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


def _slot(context: Context, name: str, call_id: str) -> tuple[int, str, str]:
    """Identify a call in this process. An invocation's context and its tools' share `usage`."""
    return id(context.usage), name, call_id


def _take_ticket(context: ToolContext[Any]) -> Ticket | None:
    return _tickets.pop(_slot(context, context.tool_name, context.tool_call_id), None)


def _recheck_approvals(context: Context, agent: Agent, tools: list[Any]) -> None:
    """Make the SDK ask `needs_approval` of these tools, even after `state.approve`.

    It would otherwise invoke an approved call at once, which is too late to pause again.
    """
    kind: Any = type(context)
    if not issubclass(kind, _Rechecking):
        context.__class__ = _rechecking(kind)
    pausing = {
        (id(agent), tool.name): tool.needs_approval.original
        for tool in tools
        if isinstance(getattr(tool, "needs_approval", None), _Pause)
    }
    vars(context)[_PAUSING] = {**vars(context).get(_PAUSING, {}), **pausing}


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
def _rechecking(kind: type) -> type[Context]:
    bases = (_Rechecking,) if kind is RunContextWrapper else (_Rechecking, kind)
    return type(kind.__name__, bases, {})
