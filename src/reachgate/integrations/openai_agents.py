"""OpenAI Agents: `Runner.run(govern(agent, run, "shop"), …)`."""

import dataclasses
import itertools
import weakref
from collections.abc import Collection, Iterator
from typing import Any

from agents import Agent, AgentHooks, FunctionTool, Handoff, ModelResponse, RunContextWrapper
from agents.lifecycle import AgentHooksBase
from agents.tool_context import ToolContext

from reachgate.api import Gateway
from reachgate.base.errors import Misuse
from reachgate.formats.providers import read_turn
from reachgate.formats.turns import ToolCall, join_text
from reachgate.gateway.run import Run
from reachgate.integrations.definitions import Definition, no_tools_error
from reachgate.integrations.governor import Governor, RunSource, is_new_request
from reachgate.integrations.openai_tools import GovernedTools
from reachgate.integrations.tickets import reject_ungovernable

_GOVERNED, _STARTED = "_reachgate_governed", "_reachgate_started"
_FORMAT = "openai-responses"


def govern(
    agent: Agent,
    run: Run | Gateway,
    tool: str | None = None,
    *,
    operations: str | Collection[str] | None = None,
    pause: bool = False,
    user_messages: bool = False,
    record: bool = True,
    ungoverned: Collection[str] = (),
) -> Agent:
    """Copy an agent and its handoffs, with their tools governed.

    Their own tools are operations of `tool`. They also get the gateway's `operations`: by default
    all if there is no `tool`, and otherwise none. With `pause`, a held call is an interruption.
    Given a gateway, they take the run from `reachgate_run` in each invocation's context.
    Raises Misuse for a tool that cannot be stopped, unless `ungoverned` names it.
    """
    copies: dict[int, tuple[Agent, Agent]] = {}  # Keeps originals, so no id() is reused.
    runs, governor = RunSource(run, "context={}"), Governor(tool, operations, ungoverned, record)
    tools = GovernedTools(runs, governor, pause)

    def governed(agent: Agent) -> Agent:
        if id(agent) not in copies:
            if getattr(agent, _GOVERNED, None) is not None:
                raise Misuse(f"{agent.name} is governed already. Pass the original agent.")
            reject_ungovernable(_ungovernable(agent), ungoverned)
            clone = agent.clone(
                tools=[tools.own(t) if isinstance(t, FunctionTool) else t for t in agent.tools],
                hooks=_Hooks(agent.hooks or AgentHooks(), runs, governor, user_messages),
            )
            tools.extend(clone)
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


class _Hooks(AgentHooks[Any]):
    """Hooks that pass the user's message and the model's turns to the run, and call the agent's."""

    def __init__(
        self, own: AgentHooks[Any], runs: RunSource, governor: Governor, user_messages: bool
    ) -> None:
        self._own, self._runs, self._governor = own, runs, governor
        self._user_messages = user_messages
        self._sent = weakref.WeakKeyDictionary[RunContextWrapper[Any], tuple[str, list[Any]]]()
        for name in vars(AgentHooksBase).keys() - vars(_Hooks).keys():
            if name.startswith("on_"):
                setattr(self, name, getattr(own, name))

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Any, system_prompt: Any, input_items: Any
    ) -> None:
        self._sent[context] = system_prompt or "", list(input_items)
        is_nested = isinstance(context, ToolContext)  # An agent as a tool: a model wrote its input.
        is_first = not (vars(context).get(_STARTED) or _is_resumed(context, input_items))
        vars(context)[_STARTED] = True
        if self._user_messages and is_first and not is_nested:
            run, text = await self._runs.afind(context.context), _said(context.turn_input[-1:])
            if is_new_request(run, text):
                await run.aadd_request(text)
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Any, response: ModelResponse
    ) -> None:
        instructions, sent = self._sent.pop(context, ("", []))
        if self._governor.record:
            whole = {"output": response.output, "usage": vars(response.usage)}
            earlier = [
                ToolCall(item["call_id"], item["name"], item["arguments"])
                for item in sent
                if item.get("type") == "function_call"
            ]
            run, turn = await self._runs.afind(context.context), read_turn(whole, _FORMAT)
            await self._governor.record_turn(run, turn, instructions, _said(sent), earlier)
        await self._own.on_llm_end(context, agent, response)


def _is_resumed(context: RunContextWrapper[Any], items: list[Any]) -> bool:
    """Whether the model has had a turn since the user's message. Not every model counts them."""
    since = itertools.takewhile(lambda item: item.get("role") != "user", reversed(items))
    has_reply = any(item.get("type") == "function_call_output" for item in since)
    return has_reply or bool(context.usage.requests)


def _said(items: list[Any]) -> str:
    """Return the text of the user's messages that end these input items."""
    latest = itertools.takewhile(lambda item: item.get("role") == "user", reversed(items))
    contents = reversed([item["content"] for item in latest])
    return "\n".join(c if isinstance(c, str) else join_text(c, "text") for c in contents)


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
