"""The data within an MCP result, which may be there twice: structured, and as text."""

import base64
import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any

from reachgate.adapters.mcp.repair import without_half_characters
from reachgate.base.values import Json, float_or_text

STRUCTURED = "structuredContent"


def text(result: Json) -> str:
    return "\n".join(content["text"] for content in _content_blocks(result))


def data(result: Any) -> Any:
    if not isinstance(result, dict):
        return result
    found = [_read(content["text"]) for content in _content_blocks(result)]
    found += [result[STRUCTURED]] if STRUCTURED in result else []
    return found[0] if len(found) == 1 else found


def trimmed(result: Any, trim: Callable[[Any], Any]) -> Any:
    """Trim a result in place. What is removed from one copy of its data must leave the other."""
    if not isinstance(result, dict):
        return trim(result)
    if result.keys() == {"error"}:
        error = result["error"]
        error |= {key: trim(error[key]) for key in ("data", "message") if key in error}
    for content in _content_blocks(result, "blob"):
        with contextlib.suppress(ValueError):  # It is not text in base64.
            whole = base64.b64decode(content["blob"]).decode()
            if (shown := trim(whole)) != whole:
                content["blob"] = base64.b64encode(shown.encode()).decode()
    if STRUCTURED in result:
        whole = result[STRUCTURED]
        key = _wrapping_key(whole)
        opened = {key: _read(whole[key])} if key and isinstance(whole[key], str) else whole
        if (shown := trim(opened)) != opened:
            words = _write(shown[key] if key and key in shown else shown)
            result[STRUCTURED] = {key: words} if opened is not whole and shown else shown
            others = [
                block for block in result.get("content", []) if not any(_content_blocks(block))
            ]
            result["content"] = [{"type": "text", "text": words}, *others]
            return result
    for content in _content_blocks(result):
        whole = _read(content["text"])
        if (shown := trim(whole)) != whole:
            content["text"] = _write(shown)
    return result


def _wrapping_key(structured: Any) -> str | None:
    """Return the key under which a server wrapped a value, even JSON text, to make it an object."""
    keys = list(structured) if isinstance(structured, dict) else []
    return str(keys[0]) if keys in (["result"], ["content"]) else None


def _content_blocks(value: Any, kind: str = "text") -> Iterator[Json]:
    """Yield each object with a `text`, or a `blob`, in a tool's, resource's or prompt's result."""
    if isinstance(value, list):
        for item in value:
            yield from _content_blocks(item, kind)
    elif isinstance(value, dict):
        if isinstance(value.get(kind), str):
            yield value
        for key in ("content", "contents", "messages", "resource"):
            yield from _content_blocks(value.get(key), kind)


def _read(text: str) -> Any:
    if not text.lstrip().startswith(("{", "[")):
        return text
    try:
        return json.loads(without_half_characters(text), parse_float=float_or_text)
    except (ValueError, RecursionError):
        return text


def _write(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
