"""Tool calls in a LangGraph node: their replies, and pausing without running any of them twice."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import json
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.errors import GraphInterrupt
from langgraph.func import task
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from reachgate.adapters.errors import ToolError
from reachgate.base.enums import Status
from reachgate.base.errors import Misuse
from reachgate.gateway.outcome import Outcome
from reachgate.integrations.governor import call_key, pause_details
from reachgate.integrations.tickets import reply_text, without_images


def configurable() -> dict[str, Any]:
    """Return the `configurable` values of the running graph."""
    return ensure_config().get("configurable", {})


def require_checkpointer() -> None:
    if not configurable().get("__pregel_checkpointer"):
        raise Misuse("pause=True needs a graph with a checkpointer, or it could never resume.")


class ResumableToolNode(ToolNode):
    """A `ToolNode` that runs each call as a LangGraph task.

    A resumed node runs again from its start, but a finished task's result is in the checkpoint.
    """

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        invoke = super().invoke

        def tool_call(one: Any) -> Any:
            return invoke(one, **options)

        started = [task(tool_call)(one) for one in self._split(input)]
        concurrent.futures.wait(started)  # An interrupt must not end the node before its siblings.
        return self._join(input, started)

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Any:
        ainvoke = super().ainvoke

        async def tool_call(one: Any) -> Any:
            return await ainvoke(one, **options)

        started: list[Any] = [task(tool_call)(one) for one in self._split(input)]
        await asyncio.gather(*started, return_exceptions=True)
        return self._join(input, started)

    def _split(self, input: Any) -> list[Any]:
        """Return one input for each call."""
        require_checkpointer()
        calls, kind = self._parse_input(input)
        if kind == "tool_calls":
            return [[call] for call in calls] if isinstance(input, list) else [input]
        return [{"__type": "tool_call_with_context", "tool_call": c, "state": input} for c in calls]

    def _join(self, input: Any, finished: list[Any]) -> Any:
        """Return the node's output. Raises a task's error, or else the interrupts of all."""
        errors = [error for each in finished if (error := each.exception())]
        for error in errors:
            if not isinstance(error, GraphInterrupt):
                raise error
        if errors:
            raise GraphInterrupt([each for error in errors for each in error.args[0]])
        outputs = [each.result() for each in finished]
        parts = (part for each in outputs for part in (each if isinstance(each, list) else [each]))
        replies = [part[self._messages_key] if isinstance(part, dict) else part for part in parts]
        return self._combine_tool_outputs(replies, self._parse_input(input)[1])


class GraphCall:
    """One tool call. Its response is a message, or graph commands that contain one."""

    def __init__(self, request: ToolCallRequest, pauses: bool) -> None:
        if pauses:
            require_checkpointer()
        self._request, self.pauses = request, pauses
        self._task = configurable().get("checkpoint_ns")
        self.name = request.tool_call["name"]
        self.given = request.tool_call["args"]
        self._response: Any = None
        self._message: ToolMessage | None = None
        self._result: Any = None

    def key(self, attempt: int = 0) -> str | None:
        """Return a key that is the same each time that this call's node is resumed."""
        return call_key(self._task, self._request.tool_call["id"], attempt) if self.pauses else None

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
        """Return the call's response, or interrupt the graph while the call is held."""
        while self.pauses and outcome.status is Status.PENDING:
            interrupt(pause_details(outcome))  # It returns each resume value so far, then raises.
        call, done = self._request.tool_call, outcome.status is Status.DONE
        if done and not outcome.message and self._response and outcome.result == self._result:
            return self._response
        message = self._message or ToolMessage("", tool_call_id=call["id"], name=call["name"])
        if self._response is None:  # Chat Completions refuses an image in a tool's message.
            outcome, images = without_images(outcome)
            message.artifact = [image.url for image in images] or None
        has_blocks = done and isinstance(message.content, list) and not outcome.message
        content = outcome.result if has_blocks else reply_text(outcome)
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
