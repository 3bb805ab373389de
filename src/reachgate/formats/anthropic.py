"""Anthropic's Messages. All replies go in the very next message, matched by id."""

from collections.abc import Sequence
from typing import Any

from reachgate.base.values import Json, to_json
from reachgate.formats.turns import Format, Reply, Tool, ToolCall, Turn, cut_short_reason, join_text

_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def _tools(tools: Sequence[Tool]) -> list[Json]:
    return [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
        for tool in tools
    ]


def _read(given: Any) -> Turn:
    """Read a turn from a message, or from its content."""
    message: Json = {"content": given} if isinstance(given, list) else given
    blocks, usage = message["content"], message.get("usage") or {}
    if isinstance(blocks, str):
        blocks = [{"type": "text", "text": blocks}]
    if message.get("tool_calls") or any(block["type"] == "function_call" for block in blocks):
        raise TypeError
    return Turn(
        join_text(blocks, "text"),
        [
            ToolCall(block["id"], block["name"], block.get("input"))
            for block in blocks
            if block["type"] == "tool_use"
        ],
        join_text(blocks, "thinking"),
        sum(usage.get(key) or 0 for key in _INPUT),
        usage.get("output_tokens") or 0,
        cut_short=cut_short_reason(message.get("stop_reason")),
        discarded=message.get("stop_reason") == "schema_enforcement_failed",
    )


def _write(replies: Sequence[Reply]) -> list[Json]:
    return [{"role": "user", "content": list(map(_tool_result, replies))}]


def _tool_result(reply: Reply) -> Json:
    body, images = reply.split()
    content: str | list[Json] = to_json(body)
    if images and not reply.is_error:  # An error can hold only text.
        sources = ({"type": "base64", **image._asdict()} for image in images)
        blocks = [{"type": "image", "source": source} for source in sources]
        content = [{"type": "text", "text": content}, *blocks]
    id = reply.call.id
    return {
        "type": "tool_result",
        "tool_use_id": id,
        "content": content,
        "is_error": reply.is_error,
    }


MESSAGES = Format(_tools, _read, _write)
