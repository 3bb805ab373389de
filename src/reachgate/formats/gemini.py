"""Gemini's format. Its SDK uses snake case and its REST API uses camel case. Both are read."""

from collections.abc import Sequence
from typing import Any

from reachgate.formats.turns import (
    Format,
    Json,
    Reply,
    Tool,
    ToolCall,
    Turn,
    cut_short_reason,
    join_text,
)


def _tools(tools: Sequence[Tool]) -> list[Json]:
    """Declare tools with `parameters_json_schema`, as `parameters` takes only a subset."""
    declarations = [
        {"name": t.name, "description": t.description, "parameters_json_schema": t.parameters}
        for t in tools
    ]
    return [{"function_declarations": declarations}] if declarations else []


def _get(entries: Json, key: str) -> Any:
    first, *rest = key.split("_")
    return entries.get(key) or entries.get(first + "".join(map(str.title, rest)))


def _read(given: Any) -> Turn:
    """Read a turn from a response, one of its candidates, the content, or its parts."""
    response = {"parts": given} if isinstance(given, list) else given
    usage = _get(response, "usage_metadata") or {}
    candidate = (response.get("candidates") or [response])[0]
    content = candidate.get("content") or candidate
    stopped = _get(candidate, "finish_reason") or _get(response, "prompt_feedback")
    parts = content.get("parts") or [] if stopped else content["parts"]
    if any("type" in part for part in parts):
        raise TypeError
    calls = filter(None, (_get(part, "function_call") for part in parts))
    return Turn(
        join_text([part for part in parts if not part.get("thought")], "text"),
        [ToolCall(call.get("id"), call.get("name") or "", call.get("args")) for call in calls],
        join_text([part for part in parts if part.get("thought")], "text"),
        _get(usage, "prompt_token_count") or 0,
        sum(_get(usage, f"{kind}_token_count") or 0 for kind in ("candidates", "thoughts")),
        cut_short=cut_short_reason(getattr(stopped, "value", stopped), "MAX_TOKENS", "SAFETY"),
    )


def _write(replies: Sequence[Reply]) -> list[Json]:
    if not all(reply.call.id for reply in replies):  # Without ids, replies are matched by order.
        replies = sorted(replies, key=lambda reply: reply.position)
    parts = []
    for reply in replies:
        response = {"error" if reply.is_error else "output": reply.body}
        id = {"id": reply.call.id} if reply.call.id else {}
        parts.append({"function_response": {**id, "name": reply.call.name, "response": response}})
    return [{"role": "user", "parts": parts}]


CONTENT = Format(_tools, _read, _write)
