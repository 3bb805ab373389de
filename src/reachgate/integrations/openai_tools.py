"""Function tools for OpenAI Agents: governed copies of an agent's own, and the gateway's."""

import copy
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from agents import Agent, AgentsException, FunctionTool, ModelBehaviorError, RunContextWrapper
from agents.tool import ToolOutputImage, ToolOutputText, set_function_tool_failure_error_function
from agents.tool_context import ToolContext

from reachgate.adapters.errors import ToolError
from reachgate.base.values import to_json
from reachgate.formats.turns import Tool
from reachgate.gateway.outcome import Ticket
from reachgate.gateway.run import GivenArguments, Run
from reachgate.integrations.governor import Governor, RunSource, listed_beside
from reachgate.integrations.tickets import (
    agoverned_call,
    reply_text,
    result_for_model,
    without_images,
)

if TYPE_CHECKING:
    from reachgate.integrations.openai_pausing import Pausing

_OWN_SCHEMA = "_reachgate_schema"


class GovernedTools:
    """The tools of the agents that one `govern` copies."""

    def __init__(self, runs: RunSource, governor: Governor, pause: bool) -> None:
        self._runs, self._governor = runs, governor
        self._pausing: Pausing | None = None
        if pause:
            from reachgate.integrations import openai_pausing

            self._pausing = openai_pausing.Pausing(runs)

    def extend(self, agent: Agent) -> None:
        """Make an agent list the gateway's tools too. The SDK asks before each turn and resume."""
        listed, bound = agent.get_all_tools, self._governor.bound

        async def get_all_tools(context: RunContextWrapper[Any]) -> list[Any]:
            run = await self._runs.afind(context.context)
            tools = await listed(context)
            await bound.load(run)
            for tool in tools:
                if isinstance(tool, FunctionTool) and (own := vars(tool).get(_OWN_SCHEMA)):
                    tool.params_json_schema = bound.hide(tool.qualified_name, own)
            added = await self._governor.gateway_tools(run, [tool.name for tool in tools])
            shown = listed_beside(len(tools) + len(agent.handoffs), added)
            tools = [*tools, *map(self._from_gateway, shown)]
            if self._pausing:
                self._pausing.recheck_approvals(context, agent, tools)
            return tools

        vars(agent)["get_all_tools"] = get_all_tools

    def own(self, original: FunctionTool) -> FunctionTool:
        """Return a governed copy of one of the agent's own tools."""
        if (operation := self._governor.operation(original.qualified_name)) is None:
            return original
        # By default the SDK turns an exception into a text, which would be recorded as a success.
        raising = set_function_tool_failure_error_function(copy.copy(original), None)

        def send(run: Run, arguments: GivenArguments, key: str | None) -> Awaitable[Ticket]:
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
            ticket = self._take_ticket(context) or await send(run, given, None)
            outcome = await agoverned_call(run, operation, ticket, execute, (AgentsException,))
            is_typed = original.output_json_schema is not None
            return reply_text(outcome) if is_typed else result_for_model(outcome)

        governed = copy.copy(original)
        governed.on_invoke_tool = invoke
        vars(governed)[_OWN_SCHEMA] = original.params_json_schema
        # A refusal is words, and a masked result may not fit. The SDK would end the run for either.
        governed.output_json_schema = governed._output_type_adapter = None
        if self._pausing:
            self._pausing.add_to(governed, original, send)
        return governed

    def _from_gateway(self, tool: Tool) -> FunctionTool:
        async def send(run: Run, arguments: GivenArguments, key: str | None) -> Ticket:
            outcome = await self._governor.call(run, tool.name, arguments, key)
            return Ticket(outcome.request_id, outcome=outcome)

        async def invoke(context: ToolContext[Any], given: str) -> Any:
            run = await self._runs.afind(context.context)
            ticket = self._take_ticket(context) or await send(run, given, None)
            assert ticket.outcome
            outcome, images = without_images(ticket.outcome)
            items = [ToolOutputImage(image_url=image.url) for image in images]
            return (
                [ToolOutputText(text=reply_text(outcome)), *items] if items else reply_text(outcome)
            )

        native = FunctionTool(*tool, invoke, strict_json_schema=False)
        if self._pausing:
            self._pausing.add_to(native, copy.copy(native), send)
        return native

    def _take_ticket(self, context: ToolContext[Any]) -> Ticket | None:
        return self._pausing.take_ticket(context) if self._pausing else None
