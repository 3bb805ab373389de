"""OpenAI Agents: `Runner.run(govern(agent, run, "shop"), …)`."""

import copy
import dataclasses
import inspect
from collections.abc import Collection, Iterator
from typing import Any

from agents import Agent, AgentsException, FunctionTool, Handoff, ModelBehaviorError
from agents.tool import set_function_tool_failure_error_function
from agents.tool_context import ToolContext

from reachgate.adapters.errors import ToolError
from reachgate.base.errors import Misuse
from reachgate.base.values import to_json
from reachgate.gateway.run import Run
from reachgate.integrations.bound import BoundArguments
from reachgate.integrations.definitions import Definition, no_tools_error
from reachgate.integrations.tickets import agoverned_call, reject_ungovernable, result_for_model

_GOVERNED = "_reachgate_governed"


def govern(agent: Agent, run: Run, tool: str, *, ungoverned: Collection[str] = ()) -> Agent:
    """Copy an agent and its handoffs, with their tools governed as operations of `tool`.

    Raises Misuse for a tool that cannot be stopped, unless `ungoverned` names it.
    """
    copies: dict[int, tuple[Agent, Agent]] = {}  # Keeps originals, so no id() is reused.
    bound = BoundArguments(run, tool)

    def governed(agent: Agent) -> Agent:
        if id(agent) not in copies:
            if getattr(agent, _GOVERNED, None) is not None:
                raise Misuse(f"{agent.name} is governed already. Pass the original agent.")
            reject_ungovernable(_ungovernable(agent), ungoverned)
            tools = [
                _tool(t, run, tool, bound) if isinstance(t, FunctionTool) else t
                for t in agent.tools
            ]
            clone = agent.clone(tools=tools)
            setattr(clone, _GOVERNED, run)
            copies[id(agent)] = agent, clone
            clone.handoffs = [handoff(target) for target in agent.handoffs]
        return copies[id(agent)][1]

    def handoff(target: Any) -> Any:
        if not isinstance(target, Handoff):
            return governed(target)

        async def invoke(context: Any, arguments: str) -> Agent:
            return governed(await target.on_invoke_handoff(context, arguments))

        return dataclasses.replace(target, on_invoke_handoff=invoke)

    return governed(agent)


def _ungovernable(agent: Agent) -> Iterator[str]:
    if type(agent).get_all_tools is not Agent.get_all_tools:  # It finds more tools as it runs.
        yield agent.name
    yield from (server.name for server in agent.mcp_servers)
    for tool in agent.tools:
        inner = getattr(tool, "_agent_instance", None)
        has_ungoverned_tools = (
            inner is not None
            and getattr(inner, _GOVERNED, None) is None
            and (inner.tools or inner.mcp_servers or inner.handoffs)
        )
        if has_ungoverned_tools or not isinstance(tool, FunctionTool):
            yield tool.name


def _tool(original: FunctionTool, run: Run, tool: str, bound: BoundArguments) -> FunctionTool:
    # By default the SDK turns an exception into a text, which would be recorded as a success.
    raising = set_function_tool_failure_error_function(copy.copy(original), None)

    async def invoke(context: ToolContext[Any], given: str) -> Any:
        async def execute(arguments: dict[str, Any]) -> Any:
            context.tool_arguments = to_json(arguments)
            context._function_tool_arguments = None  # Parsed from what the model sent.
            try:
                return await raising.on_invoke_tool(context, context.tool_arguments)
            except ModelBehaviorError as error:  # The tool's own validation failed.
                raise ToolError(str(error)) from None

        operation = f"{tool}.{original.qualified_name}"
        return result_for_model(
            await agoverned_call(run, operation, given, execute, (AgentsException,))
        )

    async def is_enabled(context: Any, agent: Any) -> bool:
        # The SDK asks this before each turn, and only then reads the schema.
        await bound.aload()
        schema = original.params_json_schema
        governed.params_json_schema = bound.hide(original.qualified_name, schema)
        enabled = original.is_enabled(context, agent) if callable(original.is_enabled) else True
        return bool(await enabled if inspect.isawaitable(enabled) else enabled)

    governed = copy.copy(original)
    governed.on_invoke_tool = invoke
    governed.is_enabled = original.is_enabled and is_enabled
    return governed


def definitions(source: Any, seen: set[int] | None = None) -> Iterator[Definition]:
    seen = set() if seen is None else seen
    if isinstance(source, FunctionTool):
        yield Definition(source.qualified_name, source.description, source.params_json_schema)
    elif isinstance(source, Handoff):
        if target := source._agent_ref and source._agent_ref():
            yield from definitions(target, seen)
    elif isinstance(source, Agent):
        if id(source) not in seen:
            seen.add(id(source))
            for part in (*source.tools, *source.mcp_servers, *source.handoffs):
                yield from definitions(part, seen)
    elif hasattr(source, "name"):
        yield Definition(source.name)
    else:
        raise no_tools_error(source)
