"""Rows as a caller gets them: JSON values, within bounds."""

import base64
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

from reachgate.adapters.errors import ToolError
from reachgate.adapters.sql.catalog import name_key
from reachgate.base.text import MASK

MAX_CHARACTERS = 4_000_000
"""The limit on the characters in all values of one result. It is below the gateway's limit."""
_MAX_WRITTEN_ZEROS = 1000

Result = dict[str, Any]


def gather(columns: Sequence[str], found: Iterable[Sequence[Any]], maximum: int) -> Result:
    """Build a result. One extra row is read, to tell whether the result is truncated."""
    rows: list[list[Any]] = []
    remaining = MAX_CHARACTERS
    for row in found:
        values = [_plain(value) for value in row]
        remaining -= sum(len(str(value)) + 1 for value in values)
        if len(rows) == maximum or remaining < 0:
            return {"columns": list(columns), "rows": rows, "truncated": True}
        rows.append(values)
    return {"columns": list(columns), "rows": rows, "truncated": False}


def masked(result: Result, columns: Collection[str]) -> Result:
    """The result with the mask in place of each value of these columns, named by `name_key`."""
    hidden = [name_key(name) in columns for name in result["columns"]]
    rows = [
        [MASK if hide else value for hide, value in zip(hidden, row, strict=True)]
        for row in result["rows"]
    ]
    return {**result, "rows": rows}


def refuse_if_nothing_fits(result: Result) -> None:
    if result["truncated"] and not result["rows"]:
        raise ToolError(
            f"its first row alone has over {MAX_CHARACTERS:,} characters. "
            "Select fewer columns, or a part of each."
        )


def cells(result: Result) -> list[list[dict[str, Any]]]:
    """The rows as lists of `{column: value}`, because a join can repeat a column's name."""
    columns = result["columns"]
    return [[{c: v} for c, v in zip(columns, row, strict=True)] for row in result["rows"]]


def trimmed(result: Result, trim: Callable[[Any], Any]) -> Result:
    kept = trim(cells(result))
    columns = [name for cell in kept[0] for name in cell] if kept else result["columns"]
    rows = [[value for cell in row for value in cell.values()] for row in kept]
    return {
        **result,
        "columns": columns,
        "rows": [row + ["…"] * (len(columns) - len(row)) for row in rows],
        "truncated": result["truncated"] or len(rows) < len(result["rows"]),
    }


def _plain(value: Any) -> Any:
    """A database value as JSON. A number that JSON would round becomes text."""
    if isinstance(value, Decimal):
        if value.is_finite() and abs(value.adjusted()) > _MAX_WRITTEN_ZEROS:
            return str(value)
        if value.is_finite() and value.copy_abs() < 2**63 and value == value.to_integral_value():
            return int(value)
        exact = value.is_finite() and Decimal(repr(float(value))) == value
        return float(value) if exact else f"{value:f}"
    if isinstance(value, float):
        return value if math.isfinite(value) else str(Decimal(value))
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value if value is None or isinstance(value, str | int) else str(value)
