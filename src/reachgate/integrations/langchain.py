"""LangChain and LangGraph: `create_agent(…, middleware=[Govern(run, "shop")])`."""

import itertools
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    convert_to_messages,
)
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.pregel import Pregel

from reachgate.api import Gateway
from reachgate.base.enums import Status
from reachgate.formats.openai import CHAT
from reachgate.formats.turns import ToolCall, Turn, join_text
from reachgate.gateway.outcome import Outcome, Ticket
from reachgate.gateway.run import Run
from reachgate.integrations.definitions import Definition, hosted_name, no_tools_error
from reachgate.integrations.governor import Governor, RunSource, is_new_request, listed_beside
from reachgate.integrations.langgraph_calls import GraphCall, ResumableToolNode, configurable
from reachgate.integrations.tickets import agoverned_call, governed_call, reject_ungovernable

_NAMING_A_RUN = 'config={"configurable": {}}'


class Govern(AgentMiddleware[Any, Any]):
    """Middleware that governs an agent's tools. Put it last, to see what runs.

    The agent's own tools are operations of `tool`. It also gets the gateway's `operations`: by
    default all if there is no `tool`, and otherwise none. With `pause`, a held call interrupts the
    graph. Given a gateway, it takes the run from `reachgate_run` in each invocation's config.
    """

    def __init__(
        self,
        run: Run | Gateway,
        tool: str | None = None,
        *,
        operations: str | Collection[str] | None = None,
        pause: bool = False,
        record: bool = True,
        ungoverned: Collection[str] = (),
    ) -> None:
        super().__init__()
        self._runs, self._pause = RunSource(run, _NAMING_A_RUN), pause
        self._governor = Governor(tool, operations, ungoverned, record)

    # A graph that you build yourself

    def model(
        self, model: BaseChatModel, tools: Sequence[Any] = (), **options: Any
    ) -> Runnable[Any, AIMessage]:
        """Return the model with its tools bound, and its turns recorded."""

        def invoke(input: Any) -> AIMessage:
            run = self._runs.find(configurable())
            shown = run.transport.loop_thread.block(self._tools(run, tools))
            answer = model.bind_tools(shown, **options).invoke(input)
            run.transport.loop_thread.block(self._record(run, _as_messages(input), [answer]))
            return answer

        async def ainvoke(input: Any) -> AIMessage:
            run = await self._runs.afind(configurable())
            answer = await model.bind_tools(await self._tools(run, tools), **options).ainvoke(input)
            await self._record(run, _as_messages(input), [answer])
            return answer

        return RunnableLambda(invoke, ainvoke, name="governed_model")

    def for_model(self, tools: Sequence[Any] = ()) -> list[Any]:
        """Return the tools for `bind_tools`: with the gateway's, and without bound arguments."""
        run = self._runs.find(configurable())
        return run.transport.loop_thread.block(self._tools(run, tools))

    def tool_node(self, tools: Sequence[Any] = (), **options: Any) -> ToolNode:
        """Return a governed `ToolNode`."""
        options |= {"wrap_tool_call": self.wrap_tool_call, "awrap_tool_call": self.awrap_tool_call}
        return (ResumableToolNode if self._pause else ToolNode)(tools, **options)

    # Tool calls

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        run, call = self._runs.find(configurable()), GraphCall(request, self._pause)
        block = run.transport.loop_thread.block
        if request.tool is None and block(self._governor.is_gateway_tool(run, call.name)):
            found = block(self._governor.resolve(run, call.name, call.given))
            if isinstance(found, ToolCall):
                found = run.call(found.name, found.arguments, idempotency_key=call.key())
            return call.reply(found)
        if not (operation := self._operation(request)):
            return handler(request)

        def execute(arguments: dict[str, Any]) -> Any:
            return call.result(handler(call.checked(arguments)))

        ticket = block(_admit(run, operation, call))
        return call.reply(governed_call(run, operation, ticket, execute, (GraphBubbleUp,)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        run, call = await self._runs.afind(configurable()), GraphCall(request, self._pause)
        if request.tool is None and await self._governor.is_gateway_tool(run, call.name):
            return call.reply(await self._governor.call(run, call.name, call.given, call.key()))
        if not (operation := self._operation(request)):
            return await handler(request)

        async def execute(arguments: dict[str, Any]) -> Any:
            return call.result(await handler(call.checked(arguments)))

        ticket = await _admit(run, operation, call)
        return call.reply(await agoverned_call(run, operation, ticket, execute, (GraphBubbleUp,)))

    def _operation(self, request: ToolCallRequest) -> str | None:
        if request.tool is None and self._governor.tool is None:
            return None  # The node answers that it has no such tool.
        return self._governor.operation(request.tool_call["name"])

    # Model calls

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        run = self._runs.find(configurable())
        block = run.transport.loop_thread.block
        self._reject_hosted(request.tools)
        response = handler(request.override(tools=block(self._tools(run, request.tools))))
        block(self._record(run, [request.system_message, *request.messages], response.result))
        return response

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        run = await self._runs.afind(configurable())
        self._reject_hosted(request.tools)
        response = await handler(request.override(tools=await self._tools(run, request.tools)))
        await self._record(run, [request.system_message, *request.messages], response.result)
        return response

    def _reject_hosted(self, tools: Sequence[Any]) -> None:
        hosted = (hosted_name(tool) for tool in tools if isinstance(tool, dict))
        reject_ungovernable(hosted, self._governor.ungoverned)

    async def _tools(self, run: Run, tools: Sequence[Any]) -> list[Any]:
        """Return the tools to show to the model."""
        own = [tool.name for tool in tools if isinstance(tool, BaseTool)]
        self._governor.require_registered(own)
        await self._governor.bound.load(run)
        added = listed_beside(len(tools), await self._governor.gateway_tools(run, own))
        return [*map(self._shown, tools), *CHAT.tools(added)]

    def _shown(self, tool: Any) -> Any:
        bound = self._governor.bound
        if not isinstance(tool, BaseTool):
            return tool
        function = convert_to_openai_tool(tool).get("function", {})
        own = function.get("parameters")
        if not own or (parameters := bound.hide(tool.name, own)) == own:
            return tool
        return {"type": "function", "function": {**function, "parameters": parameters}}

    async def _record(self, run: Run, sent: Sequence[Any], answers: Sequence[BaseMessage]) -> None:
        answer = next((each for each in answers if isinstance(each, AIMessage)), None)
        if not (self._governor.record and answer):
            return
        instructions = "\n".join(each.text for each in sent if isinstance(each, SystemMessage))
        latest = itertools.takewhile(lambda each: not isinstance(each, AIMessage), reversed(sent))
        said = [each.text for each in latest if isinstance(each, HumanMessage)]
        earlier = [call for each in sent if isinstance(each, AIMessage) for call in _calls(each)]
        input = "\n".join(reversed(said))
        await self._governor.record_turn(run, _turn(answer), instructions, input, earlier)


class UserMessages(AgentMiddleware[Any, Any]):
    """Middleware that adds the message which starts each invocation to the run, as the user's.

    Put it first, before other middleware adds text. In a graph of your own, it is the first node.
    """

    def __init__(self, run: Run | Gateway) -> None:
        super().__init__()
        self._runs = RunSource(run, _NAMING_A_RUN)

    def before_agent(self, state: Any, runtime: Any = None) -> None:
        run, text = self._runs.find(configurable()), _user_text(state)
        if is_new_request(run, text):
            run.add_request(text)

    async def abefore_agent(self, state: Any, runtime: Any = None) -> None:
        run, text = await self._runs.afind(configurable()), _user_text(state)
        if is_new_request(run, text):
            await run.aadd_request(text)

    def __call__(self, state: Any) -> None:
        self.before_agent(state)


def _user_text(state: Any) -> str:
    """Return the user's latest message. A nested graph has none: a model may have written it."""
    messages = state["messages"] if isinstance(state, dict) else state.messages
    if not messages or "|" in configurable().get("checkpoint_ns", ""):
        return ""
    [last] = convert_to_messages(messages[-1:])
    return str(last.text) if isinstance(last, HumanMessage) else ""


async def _admit(run: Run, operation: str, call: GraphCall) -> Ticket:
    """Admit a call. One that its tool's own `interrupt` ended is made again, under the next key."""
    for attempt in itertools.count():
        ticket = await run.aadmit(operation, call.given, idempotency_key=call.key(attempt))
        if not (call.pauses and _was_interrupted(ticket.outcome)):
            break
    return ticket


def _was_interrupted(outcome: Outcome | None) -> bool:
    if outcome is None or outcome.status not in (Status.FAILED, Status.UNKNOWN):
        return False
    return f": {GraphInterrupt.__name__}: " in outcome.message


def _as_messages(input: Any) -> list[BaseMessage]:
    if isinstance(input, PromptValue):
        return input.to_messages()
    return convert_to_messages([input] if isinstance(input, str) else input)


def _calls(message: AIMessage) -> list[ToolCall]:
    return [ToolCall(call["id"], call["name"], call["args"]) for call in message.tool_calls]


def _turn(message: AIMessage) -> Turn:
    usage: Any = message.usage_metadata or {}
    return Turn(
        str(message.text),
        _calls(message),
        join_text(message.content_blocks, "reasoning"),
        usage.get("input_tokens", 0),
        usage.get("output_tokens", 0),
    )


def definitions(source: Any) -> Iterator[Definition]:
    if isinstance(source, BaseTool):
        function = convert_to_openai_tool(source)["function"]
        yield Definition(source.name, source.description, function["parameters"])
    elif isinstance(source, ToolNode):
        for tool in source.tools_by_name.values():
            yield from definitions(tool)
    elif isinstance(source, Pregel):
        for node in source.nodes.values():
            if isinstance(node.bound, ToolNode | Pregel):
                yield from definitions(node.bound)
    else:
        raise no_tools_error(source)
