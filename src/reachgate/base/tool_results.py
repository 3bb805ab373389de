"""Converting a tool's result into JSON values, within the limits on size and depth."""

import base64
import dataclasses
import json
import math
from collections import deque
from collections.abc import Iterator
from enum import Enum
from itertools import repeat
from json.encoder import encode_basestring
from typing import Any

import pydantic_core

from reachgate.base.large_values import SMALL, text_pieces

MAX_RESULT_BYTES = 32 * 1024 * 1024
MAX_RESULT_DEPTH = 200
_SHORT_ESCAPES = b'"\\\b\f\n\r\t'
_NOT_ESCAPED = bytes(range(32, 256)).translate(None, _SHORT_ESCAPES)


class ResultTooLarge(ValueError):
    def __init__(self) -> None:
        super().__init__(f"it is larger than {MAX_RESULT_BYTES >> 20} MiB")


def as_json_values(value: Any) -> Any:
    """A tool's result as JSON's own types. Raises ValueError with the cause.

    Models, dataclasses, dates and the like take their JSON form, and bytes become base64.
    """
    try:
        return _convert(value, MAX_RESULT_DEPTH, [MAX_RESULT_BYTES])
    except ResultTooLarge:
        raise
    except Exception:  # A generator or a model's serializer can raise anything.
        raise ValueError("it is nested too deeply, or cannot be written as JSON") from None


def _convert(value: Any, depth: int, remaining: list[int]) -> Any:
    """`remaining` holds the bytes that are left. Each value counts with the comma after it."""
    if type(value) is str and len(value) <= SMALL:
        remaining[0] -= len(encode_basestring(value).encode()) + 1
    elif type(value) is str:
        remaining[0] -= sum(map(_escaped_size, text_pieces(value))) + 3
    elif type(value) is int or type(value) is float:
        remaining[0] -= len(repr(value)) + 1
        value = value if type(value) is int or math.isfinite(value) else None
    elif value is None or type(value) is bool:
        remaining[0] -= 5
    elif depth == 0:
        raise RecursionError
    elif isinstance(value, dict):
        remaining[0] -= 2
        items, value = value.items(), {}
        for key, item in items:
            text = _convert(key if type(key) is str else _json_key(key), depth, remaining)
            value[text] = _convert(item, depth - 1, remaining)
    elif isinstance(value, list | tuple | set | frozenset | deque | Iterator):
        remaining[0] -= 2
        value = list(map(_convert, value, repeat(depth - 1), repeat(remaining)))
    else:
        return _convert(_json_form(value), depth - 1, remaining)
    if remaining[0] < -1:
        raise ResultTooLarge
    return value


def _escaped_size(text: str) -> int:
    """The bytes that a text has inside a JSON string, counted without writing that string."""
    raw = text.encode()
    escaped = raw.translate(None, _NOT_ESCAPED)
    return len(raw) + len(escaped) + 4 * len(escaped.translate(None, _SHORT_ESCAPES))


def _json_form(value: Any) -> Any:
    """A value of another type, one step nearer to JSON. Pydantic's own base64 is URL-safe."""
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, Enum):
        return value.value
    if serializer := getattr(type(value), "__pydantic_serializer__", None):
        if _has_bytes(fields := serializer.to_python(value, by_alias=True, warnings=False)):
            return fields
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return json.loads(pydantic_core.to_json(value, inf_nan_mode="null", fallback=str))


def _json_key(key: Any) -> str:
    key = _json_form(key) if isinstance(key, bytes) else key
    return str(next(iter(pydantic_core.to_jsonable_python({key: None}, fallback=str))))


def _has_bytes(value: Any) -> bool:
    if isinstance(value, dict):
        return _has_bytes([*value, *value.values()])
    if isinstance(value, list | tuple | set | frozenset | deque):
        return any(map(_has_bytes, value))
    return isinstance(value, bytes | bytearray)
