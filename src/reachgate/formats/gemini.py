"""Gemini's format. Its SDK uses snake case and its REST API uses camel case. Both are read."""

from collections.abc import Sequence
from typing import Any

from reachgate.base.values import Json, big_integers_as_text, to_json
from reachgate.formats.turns import Format, Reply, Tool, ToolCall, Turn, cut_short_reason, join_text

_MAX_TOOLS = 512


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
    feedback = _get(response, "prompt_feedback")
    stop = _get(candidate, "finish_reason") or _get(feedback or {}, "block_reason")
    parts = content.get("parts") or [] if stop or feedback else content["parts"]
    if any("type" in part for part in parts):
        raise TypeError
    calls = filter(None, (_get(part, "function_call") for part in parts))
    return Turn(
        join_text([part for part in parts if not part.get("thought")], "text"),
        [ToolCall(call.get("id"), call.get("name") or "", call.get("args")) for call in calls],
        join_text([part for part in parts if part.get("thought")], "text"),
        _get(usage, "prompt_token_count") or 0,
        sum(_get(usage, f"{kind}_token_count") or 0 for kind in ("candidates", "thoughts")),
        cut_short=cut_short_reason(stop),
    )


def _write(replies: Sequence[Reply]) -> list[Json]:
    """Write images as parts after the replies. Only Gemini 3 takes them inside a reply."""
    parts: list[Json] = []
    attached: list[Json] = []
    for reply in replies:
        body, images = reply.split()
        response = {"error" if reply.is_error else "output": _as_struct(body)}
        id = {"id": reply.call.id} if reply.call.id else {}
        parts.append({"function_response": {**id, "name": reply.call.name, "response": response}})
        attached += [
            {"inline_data": {"mime_type": image.media_type, "data": image.data}}
            for image in images
            if image.media_type != "image/gif"
        ]
    return [{"role": "user", "parts": parts + attached}]


def _as_struct(body: Json) -> Any:
    """A reply in a form that Gemini reads correctly.

    Gemini reads each number of a reply as a double, and refuses a `$ref` that names no part.
    """
    result = to_json(body.get("result"))
    return body | {"result": result} if '"$ref":' in result else big_integers_as_text(body)


CONTENT = Format(_tools, _read, _write, _MAX_TOOLS, needs_identifiers=True)
