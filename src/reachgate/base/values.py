"""JSON values: the only kind that arguments and contexts hold."""

import base64
import contextlib
import dataclasses
import json
import math
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from itertools import islice, repeat
from json.encoder import encode_basestring
from pathlib import PurePath
from typing import Any
from uuid import UUID

import pydantic_core

from reachgate.base.text import clip, quote

Json = dict[str, Any]
"""A JSON object."""

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 100
MAX_VALUES = 1_000_000
MAX_RESULT_BYTES = 32 * 1024 * 1024
MAX_RESULT_DEPTH = 200
MAX_SAFE_INTEGER = 2**53 - 1
"""The largest integer that a program whose numbers are doubles, as in JavaScript, keeps exact."""
SMALL = 4096
"""The size up to which work on a value takes too little time to be worth a thread."""
_VALUE_SIZE = 32
"""Working on one more value costs about as much as on this many characters."""
_PIECE_SIZE = 1 << 18
_PIECE_ITEMS = 256
_SHORT_ESCAPES = b'"\\\b\f\n\r\t'
_NOT_ESCAPED = bytes(range(32, 256)).translate(None, _SHORT_ESCAPES)
_MAX_INTEGER_BITS = 1000
_SPELT_OUT = 10**21
_TOO_MANY_DIGITS = "out of range: an integer has more than 300 digits"
_NUMBERS = (int, float, Decimal)

_LOOKALIKES = dict(zip("，：“”｛｝［］【】\u3000", [*',:""{}[][]', "space"], strict=True))
_KINDS = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
"""Compact, with Chinese text as it is: escaped, it costs several times the bytes and the tokens."""


def is_small(value: object, size: int = SMALL) -> bool:
    """Whether a value is within a size. It is found in bounded time, and other types are not."""
    pending = [value]
    for item in pending:
        if type(item) is str:
            size -= len(item)
        elif type(item) is dict or type(item) is list or type(item) is tuple:
            size -= _VALUE_SIZE * len(item)
            if size >= 0:
                pending += item
                pending += item.values() if type(item) is dict else ()
        elif type(item) not in _KINDS:
            return False
        if size < 0:
            return False
    return True


def is_huge(value: object) -> bool:
    """Whether a value is more than one piece of work. It does not look into other objects."""
    size, pending = _PIECE_SIZE, [value]
    for item in pending:
        if isinstance(item, str | bytes):
            size -= len(item)
        elif isinstance(item, dict | list | tuple) and (size := size - _VALUE_SIZE * len(item)) > 0:
            pending += item.values() if isinstance(item, dict) else item
        if size <= 0:
            return True
    return False


def text_pieces(text: str) -> Iterator[str]:
    """A long text in short pieces. Other threads can run between two pieces."""
    for start in range(0, len(text), _PIECE_SIZE):
        yield text[start : start + _PIECE_SIZE]


def utf8_size(text: str) -> int:
    return len(text) if text.isascii() else sum(len(each.encode()) for each in text_pieces(text))


def to_json_in_pieces(value: Any) -> str:
    """The same text as `to_json`. One native call on a large value would stop every thread."""
    return to_json(value) if is_small(value, _PIECE_SIZE) else "".join(json_pieces(value))


def json_pieces(value: Any) -> Iterator[str]:
    """The text of `to_json`, in pieces that each take a short time to make."""
    if type(value) not in (str, dict, list) or is_small(value, _PIECE_SIZE):
        yield to_json(value)
    elif type(value) is str:
        yield '"'
        yield from (encode_basestring(piece)[1:-1] for piece in text_pieces(value))
        yield '"'
    else:
        is_list = type(value) is list
        items, comma = iter(value if is_list else value.items()), ""
        yield "[" if is_list else "{"
        while batch := list(islice(items, _PIECE_ITEMS)):
            if is_small(piece := batch if is_list else dict(batch), _PIECE_SIZE):
                yield comma + to_json(piece)[1:-1]
            else:
                for item in batch:
                    yield comma if is_list else f"{comma}{to_json(item[0])}:"
                    yield from json_pieces(item if is_list else item[1])
                    comma = ","
            comma = ","
        yield "]" if is_list else "}"


def parse_cooperatively(
    text: str | bytes,
    parse_float: Callable[[str], Any] = float,
    parse_int: Callable[[str], Any] = int,
) -> Any:
    """Parse JSON with hooks written in Python, at which the parser lets other threads run."""
    return json.loads(
        text if isinstance(text, str) else text.decode("utf-8-sig"),
        object_hook=lambda value: value,
        parse_int=lambda digits: parse_int(digits),
        parse_float=lambda digits: parse_float(digits),
    )


def kind(value: object) -> str:
    """The JSON type of a plain value. Integers are numbers, and booleans are not."""
    return _KINDS[type(value)]


def same(a: Any, b: Any) -> bool:
    """Equality as JSON sees it: `1` is `1.0`, and is not `true`."""
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)


def as_text(value: str | float) -> str:
    """Text as it is, and a number in one spelling: `20.0` is `20`."""
    return str(_one_spelling(value) if isinstance(value, float) else value)


def canonical(value: Any) -> str:
    """JSON text that is equal exactly for values that are the `same`."""
    spelt = map_leaves(value, _one_spelling)
    return json.dumps(spelt, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def _one_spelling(value: Any) -> Any:
    """A whole number is an integer, unless that would make 300 digits of `1e300`."""
    if type(value) is float and abs(value) < _SPELT_OUT and value.is_integer():
        return int(value)
    if type(value) is int and _SPELT_OUT <= abs(value) < sys.float_info.max:
        return float(value) if float(value) == value else value
    return value


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: map_leaves(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_leaves(item, change) for item in value]
    return change(value)


def big_integers_as_text(value: Any) -> Any:
    """A copy in which each integer that a double could round is text."""
    return map_leaves(
        value,
        lambda leaf: str(leaf) if type(leaf) is int and abs(leaf) > MAX_SAFE_INTEGER else leaf,
    )


def leaves(value: Any) -> Iterator[str]:
    """Every text and number in a value, as text."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif type(value) in (str, int, float):
        yield as_text(value)


ROUND_IT = "Round it to 15 significant digits."


class InexactNumber(ValueError):
    """A number has more digits than a float keeps."""

    def __init__(self, written: object) -> None:
        is_rounded = isinstance(written, RoundedInteger)
        cause = "may have been rounded" if is_rounded else "has more digits than a number keeps"
        super().__init__(f"not exact: {clip(str(written), 60)} {cause}")
        self.advice = (
            "Give the exact integer as text, in quotes."
            if is_rounded
            else f"{ROUND_IT} Only an argument that takes text can have them all, in quotes."
        )


class RoundedInteger(int):
    """An integer that a client may have rounded on the way. `plain` refuses it."""


def suspect_integer(written: str) -> int:
    """A JSON integer. It is a RoundedInteger if JavaScript would write a longer one like this."""
    number = int(written)
    is_long = MAX_SAFE_INTEGER < abs(number) < _SPELT_OUT and len(written.strip("-0")) >= 15
    return RoundedInteger(number) if is_long and Decimal(repr(float(number))) == number else number


def exact_float(written: str) -> float:
    """A JSON number as a float. Raises InexactNumber. A float printed in full is still a float."""
    number = float(written)
    if len(written) <= 15 and "e" not in written.lower():
        return number
    with contextlib.suppress(ArithmeticError):
        if Decimal(written) in map(Decimal, (repr(number), f"{number:.17g}")):
            return number
    raise InexactNumber(written)


def float_or_text(written: str) -> float | str:
    """A JSON number as a float, or as text if a float would round it."""
    try:
        return exact_float(written)
    except InexactNumber:
        return written


def parse_json(text: str, parse_float: Callable[[str], float] = exact_float) -> Any:
    """Plain values from JSON text, with no number rounded. Raises ValueError with the cause."""
    try:
        value = json.loads(text, parse_float=parse_float)
    except InexactNumber:
        raise
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep") from None
    except json.JSONDecodeError as error:
        if plain_one := _LOOKALIKES.get(found := text[error.pos : error.pos + 1]):
            cause = f"Write the ASCII {plain_one} for {found} (U+{ord(found):04X})"
            raise json.JSONDecodeError(cause, text, error.pos) from None
        raise
    except ValueError:
        raise ValueError(_TOO_MANY_DIGITS) from None
    return plain(value)


def plain(value: object) -> Any:
    """A copy made of JSON's own types, within the limits. Raises ValueError with the cause."""
    return _copy(value, MAX_DEPTH, [MAX_BYTES, MAX_VALUES])


def _copy(value: Any, depth: int, remaining: list[int]) -> Any:
    """`remaining` holds the bytes and the values that are left. The commonest types come first."""
    if type(value) is str:
        remaining[0] -= len(value) if value.isascii() else _size(value)
        if remaining[0] < 0:
            raise ValueError(f"larger than {MAX_BYTES >> 20} MiB")
        return value
    if type(value) is int and value.bit_length() <= _MAX_INTEGER_BITS:
        return value
    if type(value) is dict or type(value) is list:
        remaining[1] -= len(value)
        if depth == 0:
            raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
        if remaining[1] < 0:
            raise ValueError(f"more than {MAX_VALUES:,} values")
        if isinstance(value, list):
            return list(map(_copy, value, repeat(depth - 1), repeat(remaining)))
        copy = {}
        for key, item in value.items():
            if type(key) is str and key.isascii() and len(key) < remaining[0]:
                remaining[0] -= len(key)
            elif not isinstance(key := _copy(key, depth - 1, remaining), str):
                raise ValueError(f"not JSON: the key {quote(key)} is not text")
            copy[key] = _copy(item, depth - 1, remaining)
        return copy
    if value is None or type(value) is bool:
        return value
    return (
        _number(value) if isinstance(value, _NUMBERS) else _copy(_as_json(value), depth, remaining)
    )


def _size(text: str) -> int:
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise ValueError(
            "not valid Unicode: a text is not UTF-8, or holds a lone surrogate"
        ) from None


def _as_json(value: object) -> Any:
    """The JSON type that another type stands for."""
    if isinstance(value, str | PurePath | UUID):
        return str.__str__(value) if isinstance(value, str) else str(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping | list | tuple):
        return dict(value) if isinstance(value, Mapping) else list(value)
    raise ValueError(f"not JSON: a value is of type {type(value).__name__}")


def _number(value: float | Decimal) -> float:
    if isinstance(value, RoundedInteger):
        raise InexactNumber(value)
    if isinstance(value, int):
        if value.bit_length() > _MAX_INTEGER_BITS:
            raise ValueError(_TOO_MANY_DIGITS)
        return int(value)
    if not math.isfinite(value):
        raise ValueError(f"not JSON: {value} is not a finite number")
    if isinstance(value, Decimal) and Decimal(repr(float(value))) != value:
        raise InexactNumber(value)
    return float(value)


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


class Selector:
    """A way into the arguments: `a`, `a.b` into an object, `a[].b` into a list of them."""

    EACH = "[]"
    _FORM = re.compile(r"[^.\[\]]+(\[\])*(\.[^.\[\]]+(\[\])*)*")

    def __init__(self, text: str) -> None:
        if not self._FORM.fullmatch(text):
            raise ValueError(f"{quote(text)} does not name an argument. Write a, a.b or a[].b.")
        self.text = text
        self.steps: list[str] = re.findall(r"\[\]|[^.\[\]]+", text)
        self.is_name = len(self.steps) == 1
        self.quoted = quote(text)

    def select(self, arguments: Mapping[str, Any]) -> list[Any]:
        """Every value that it leads to: None where one is absent, `...` where it cannot go on."""
        if self.is_name:
            return [arguments.get(self.text)]
        found: list[Any] = [arguments.get(self.steps[0])]
        for step in self.steps[1:]:
            found = [item for value in found for item in self._step(value, step)]
        if self.text in arguments:  # An argument's own name can hold a dot. It hides no other.
            return [arguments[self.text], *(found if self.steps[0] in arguments else ())]
        return found

    def _step(self, value: Any, step: str) -> list[Any]:
        if value is None or value == []:
            return [None]
        if step == self.EACH:
            return value if isinstance(value, list) else [...]
        return [value.get(step) if isinstance(value, dict) else ...]

    def rewrite(self, arguments: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
        """A copy with each selected value changed; in a selected list, each element."""

        def descend(value: Any, steps: list[str]) -> Any:
            if not steps:
                return map_leaves(value, change)
            if steps[0] == self.EACH and isinstance(value, list):
                return [descend(item, steps[1:]) for item in value]
            if isinstance(value, dict) and steps[0] in value:
                return {**value, steps[0]: descend(value[steps[0]], steps[1:])}
            return value

        changed = descend(arguments, self.steps)
        return dict(changed if self.is_name else descend(changed, [self.text]))
