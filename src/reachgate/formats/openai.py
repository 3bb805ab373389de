"""OpenAI's Chat Completions and Responses."""

from collections.abc import Sequence
from typing import Any

from reachgate.base.values import Json, to_json
from reachgate.formats.turns import (
    MAX_TOOLS,
    Format,
    Reply,
    Tool,
    ToolCall,
    Turn,
    cut_short_reason,
    join_text,
)


def _chat_tools(tools: Sequence[Tool]) -> list[Json]:
    return [{"type": "function", "function": tool._asdict()} for tool in tools]


def _read_chat(given: Any) -> Turn:
    """Read a turn from a completion, one of its choices, or the message."""
    choice = given["choices"][0] if "choices" in given else given
    message = choice.get("message", choice)
    content, usage = message.get("content") or "", given.get("usage") or {}
    if not isinstance(content, str):
        if any(part["type"] == "tool_use" for part in content):
            raise TypeError
        content = join_text(content, "text")
    if not message.keys() & {"content", "tool_calls", "refusal"} and message.keys() != {"role"}:
        raise TypeError
    return Turn(
        content or message.get("refusal") or "",
        [_chat_call(call) for call in message.get("tool_calls") or ()],
        # Not OpenAI's own: DeepSeek, Qwen and llama.cpp use the first, vLLM and Ollama the second.
        message.get("reasoning_content") or message.get("reasoning") or "",
        usage.get("prompt_tokens") or 0,
        usage.get("completion_tokens") or 0,
        cut_short=cut_short_reason(choice.get("finish_reason")),
    )


def _chat_call(call: Json) -> ToolCall:
    function = call.get("function") or call["custom"]
    return ToolCall(
        call["id"], function.get("name") or "", function.get("arguments", function.get("input"))
    )


def _write_chat(replies: Sequence[Reply]) -> list[Json]:
    """Write the replies without their images, as a tool's message holds only text."""
    return [
        {"role": "tool", "tool_call_id": reply.call.id, "content": to_json(reply.split()[0])}
        for reply in replies
    ]


def _responses_tools(tools: Sequence[Tool]) -> list[Json]:
    """Declare tools with `strict` off. It is on by default, and makes every argument required."""
    return [{"type": "function", **tool._asdict(), "strict": False} for tool in tools]


def _read_responses(given: Any) -> Turn:
    """Read a turn from a response, its output, or one output item."""
    response = given if isinstance(given, dict) and "output" in given else {"output": given}
    items = response["output"] if isinstance(response["output"], list) else [given]
    usage = response.get("usage") or {}

    def parts(kind: str, *keys: str) -> list[Json]:
        found = (item for item in items if item["type"] == kind)
        return [part for item in found for key in keys for part in item.get(key) or ()]

    status = response.get("status")
    last = items[-1] if items else {}
    if not status or (status == "completed" and last.get("status") == "incomplete"):
        status = last.get("status")
    content = parts("message", "content")
    if any(part["type"] == "tool_use" for part in (*items, *content)):
        raise TypeError
    return Turn(
        join_text(content, "text") or join_text(content, "refusal"),
        [
            ToolCall(item["call_id"], item["name"], item.get("arguments"))
            for item in items
            if item["type"] == "function_call"
        ],
        join_text(parts("reasoning", "summary", "content"), "text"),
        usage.get("input_tokens") or 0,
        usage.get("output_tokens") or 0,
        cut_short=cut_short_reason(status),
    )


def _write_responses(replies: Sequence[Reply]) -> list[Json]:
    return [
        {"type": "function_call_output", "call_id": reply.call.id, "output": _output(reply)}
        for reply in replies
    ]


def _output(reply: Reply) -> str | list[Json]:
    body, images = reply.split()
    items = [{"type": "input_image", "image_url": image.url} for image in images]
    return [{"type": "input_text", "text": to_json(body)}, *items] if items else to_json(body)


CHAT = Format(_chat_tools, _read_chat, _write_chat, MAX_TOOLS)
RESPONSES = Format(_responses_tools, _read_responses, _write_responses, MAX_TOOLS)
