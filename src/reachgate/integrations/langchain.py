"""LangChain and LangGraph: `create_agent(…, middleware=[Govern(run, "shop")])`."""

import contextlib
import dataclasses
import json
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.pregel import Pregel
from langgraph.types import Command

from reachgate.adapters.errors import ToolError
from reachgate.base.enums import Status
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.run import Run
from reachgate.integrations.bound import BoundArguments
from reachgate.integrations.definitions import Definition, hosted_name, no_tools_error
from reachgate.integrations.tickets import (
    agoverned_call,
    as_text,
    governed_call,
    reject_ungovernable,
)


class Govern(AgentMiddleware[Any, Any]):
    """Middleware that governs tools as operations of `tool`. Put it last, to see what runs."""

    def __init__(self, run: Run, tool: str, *, ungoverned: Collection[str] = ()) -> None:
        super().__init__()
        self._run, self._tool, self._ungoverned = run, tool, ungoverned
        self._bound = BoundArguments(run, tool)

    def for_model(self, tools: Sequence[Any]) -> list[Any]:
        """Return the tools without their bound arguments, for `bind_tools` in your own graph."""
        self._bound.load()
        return list(map(self._shown, tools))

    def tool_node(self, tools: Sequence[Any], **options: Any) -> ToolNode:
        """Return a governed `ToolNode`, for a graph that you build yourself."""
        options |= {"wrap_tool_call": self.wrap_tool_call, "awrap_tool_call": self.awrap_tool_call}
        return ToolNode(tools, **options)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        call = _LangChainCall(request, self._tool)

        def execute(arguments: dict[str, Any]) -> Any:
            return call.result(handler(call.checked(arguments)))

        return call.reply(
            governed_call(self._run, call.name, call.given, execute, (GraphBubbleUp,))
        )

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        call = _LangChainCall(request, self._tool)

        async def execute(arguments: dict[str, Any]) -> Any:
            return call.result(await handler(call.checked(arguments)))

        outcome = await agoverned_call(self._run, call.name, call.given, execute, (GraphBubbleUp,))
        return call.reply(outcome)

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        self._bound.load()
        return handler(self._model_request(request))

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        await self._bound.aload()
        return await handler(self._model_request(request))

    def _model_request(self, request: Any) -> Any:
        hosted = (hosted_name(tool) for tool in request.tools if isinstance(tool, dict))
        reject_ungovernable(hosted, self._ungoverned)
        return request.override(tools=list(map(self._shown, request.tools)))

    def _shown(self, tool: Any) -> Any:
        if not (isinstance(tool, BaseTool) and self._bound.of(tool.name)):
            return tool
        function = convert_to_openai_tool(tool)["function"]
        parameters = self._bound.hide(tool.name, function["parameters"])
        return {"type": "function", "function": {**function, "parameters": parameters}}


class _LangChainCall:
    """One tool call. Its response is a message, or graph commands that contain one."""

    def __init__(self, request: ToolCallRequest, tool: str) -> None:
        self._request = request
        self.name = f"{tool}.{request.tool_call['name']}"
        self.given = request.tool_call["args"]
        self._response: Any = None
        self._message: ToolMessage | None = None
        self._result: Any = None

    def checked(self, arguments: dict[str, Any]) -> ToolCallRequest:
        return self._request.override(tool_call={**self._request.tool_call, "args": arguments})

    def result(self, response: Any) -> Any:
        self._response, call_id = response, self._request.tool_call["id"]
        self._message = next((m for m in _messages(response) if m.tool_call_id == call_id), None)
        self._result = content = self._message and self._message.content
        if self._message and self._message.status == "error":
            raise ToolError(self._message.text)
        if isinstance(content, str) and content.startswith(("{", "[")):
            with contextlib.suppress(ValueError, RecursionError):  # For `trim` and `from`.
                self._result = json.loads(content)
        return self._result

    def reply(self, outcome: Outcome) -> Any:
        call, done = self._request.tool_call, outcome.status is Status.DONE
        if done and not outcome.message and self._response and outcome.result == self._result:
            return self._response
        message = self._message or ToolMessage("", tool_call_id=call["id"], name=call["name"])
        has_blocks = done and isinstance(message.content, list) and not outcome.message
        content = outcome.result if has_blocks else as_text(outcome)
        status = "success" if done else "error"
        new = message.model_copy(update={"content": content, "status": status})
        return _replaced(self._response, message, new) if self._message else self._response or new


def _messages(value: Any) -> Iterator[ToolMessage]:
    if isinstance(value, ToolMessage):
        yield value
    elif isinstance(value, Command):
        yield from _messages(value.update)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _messages(item)


def _replaced(value: Any, old: ToolMessage, new: ToolMessage) -> Any:
    if not any(message is old for message in _messages(value)):
        return value
    if isinstance(value, Command):
        return dataclasses.replace(value, update=_replaced(value.update, old, new))
    if isinstance(value, dict):
        return {key: _replaced(item, old, new) for key, item in value.items()}
    return [_replaced(item, old, new) for item in value] if isinstance(value, list) else new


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
