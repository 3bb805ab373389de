"""The data within an MCP result, which may be there twice: structured, and as text."""

import base64
import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any

from reachgate.base.values import Json, float_or_text, unique_keys, without_half_characters

STRUCTURED = "structuredContent"
_PARTS = ("content", "contents", "messages", "resource")
_NOT_DATA = {"type", "mimeType", "role", "annotations", "icons", "resultType", "cacheScope"}
_UNREADABLE = "An image, a sound or another file, which may say anything."


def text(result: Json) -> str:
    return "\n".join(content["text"] for content in _content_blocks(result))


def data(result: Any) -> Any:
    if not isinstance(result, dict):
        return result
    found = [_read(content["text"]) for content in _content_blocks(result)]
    found += [result[STRUCTURED]] if STRUCTURED in result else []
    return found[0] if len(found) == 1 else found


def all_data(result: Any) -> Any:
    found = list(_all_parts(result)) if isinstance(result, dict) else [result]
    return found[0] if len(found) == 1 else found


def _all_parts(value: Any) -> Iterator[Any]:
    """Yield each part's data. A resource is a document, so all of it is free text too."""
    if isinstance(value, list):
        for item in value:
            yield from _all_parts(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _PARTS:
                yield from _all_parts(item)
            elif key == STRUCTURED:  # Some servers only repeat their text here.
                repeats = any(item == {"content": b["text"]} for b in _content_blocks(value))
                yield from () if repeats else (item,)
            elif key == "text" and isinstance(item, str):
                yield _read(item, unique_keys)
                yield from [{"text": item}] if "uri" in value else ()
            elif key in ("blob", "data") and isinstance(item, str):
                yield {"text": _decoded(item)}
            elif key not in _NOT_DATA and not key.startswith("_") and not isinstance(item, bool):
                yield {key: item}
    else:
        yield value


def _decoded(encoded: str) -> str:
    try:
        return base64.b64decode(encoded, validate=True).decode()
    except ValueError:
        return _UNREADABLE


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
        for key in _PARTS:
            yield from _content_blocks(value.get(key), kind)


def _read(text: str, make_object: Callable[[Any], Any] | None = None) -> Any:
    if not text.lstrip().startswith(("{", "[")):
        return text
    try:
        whole = without_half_characters(text)
        return json.loads(whole, parse_float=float_or_text, object_pairs_hook=make_object)
    except (ValueError, RecursionError):
        return text


def _write(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
