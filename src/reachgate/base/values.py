"""JSON values: the only kind that arguments and contexts hold."""

import contextlib
import json
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from decimal import Decimal
from itertools import repeat
from pathlib import PurePath
from typing import Any
from uuid import UUID

from reachgate.base.text import clip, quote

Json = dict[str, Any]
"""A JSON object."""

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 100
MAX_VALUES = 1_000_000
MAX_SAFE_INTEGER = 2**53 - 1
"""The largest integer that a program whose numbers are doubles, as in JavaScript, keeps exact."""
_MAX_INTEGER_BITS = 1000
_SPELT_OUT = 10**21
_TOO_MANY_DIGITS = "out of range: an integer has more than 300 digits"
_NUMBERS = (int, float, Decimal)

_LOOKALIKES = dict(zip("，：“”｛｝［］【】\u3000", [*',:""{}[][]', "space"], strict=True))
_SURROGATE = re.compile(r"(?i)\\ud[89a-f]")
_ESCAPE = re.compile(r"(?i)\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(?P<half>\\ud[89a-f][\da-f]{2})")
JSON_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
"""Compact JSON text. Chinese is not escaped, which would cost many more bytes and tokens."""


def kind(value: object) -> str:
    """The JSON type of a plain value. Integers are numbers, and booleans are not."""
    return JSON_TYPES[type(value)]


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
    """A number in its canonical type: a whole number is an int, but `1e300` stays a float."""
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


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object. Raises ValueError for a repeated key, whose first value would be missed."""
    if len(data := dict(pairs)) < len(pairs):
        raise ValueError("A key is repeated.")
    return data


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


def without_half_characters(json_text: str) -> str:
    """Replace each escape of half a surrogate pair, which is left when a text is cut in one."""
    if not _SURROGATE.search(json_text):
        return json_text
    return _ESCAPE.sub(lambda found: r"\ufffd" if found["half"] else found[0], json_text)


def parse_json(
    text: str,
    parse_float: Callable[[str], float | str] = exact_float,
    parse_constant: Callable[[str], Any] | None = None,
) -> Any:
    """Plain values from JSON text, with no number rounded. Raises ValueError with the cause."""
    try:
        value = json.loads(text, parse_float=parse_float, parse_constant=parse_constant)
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


class Selector:
    """A path into the arguments: `a`, `a.b` for an object, or `a[].b` for a list of objects."""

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
