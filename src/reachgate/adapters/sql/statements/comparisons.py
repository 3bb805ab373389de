"""Giving a SQLite parameter the type of what it is compared with.

SQLite converts a value only to the type of a table's column. Compared with anything computed, the
text '1' is greater than every number, and the number 2027 equals no text.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from sqlglot import exp

from reachgate.adapters.sql.statements.parsing import parse
from reachgate.base.errors import Refused
from reachgate.base.text import quote

OperandType = Literal["number", "text", "column", "unknown"]


class Comparison(NamedTuple):
    other: OperandType
    """The type of what a placeholder is compared with."""
    orders: bool
    """Whether it asks which is greater, and not only whether they are equal."""


_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?")
_MARKER = re.compile(r"\x01(\d+)")
_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.Anonymous)
_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)
_ASSIGNING = (exp.Update, exp.OnConflict)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.BitwiseAnd, exp.BitwiseOr)
_NUMBER_FUNCTION = re.compile(
    r"count|sum|total|avg|abs|round|ceil(ing)?|floor|sign|mod|pow(er)?|sqrt|(\w+_)?length|instr"
    r"|julianday|unixepoch|row_number|(\w+_)?rank|ntile"
)
_TEXT_FUNCTION = re.compile(
    r"strftime|date|time|datetime|substr(ing)?|lower|upper|[lr]?trim|replace|printf|format|hex"
    r"|(group_)?concat(_ws)?|string_agg"
)
_TYPE_OF_ARGUMENTS = ("min", "max", "coalesce", "ifnull", "nullif")


def marker(index: int) -> str:
    """The parser's text for the placeholder with this index."""
    return f" '\x01{index}' "


def may_need_conversion(value: Any) -> bool:
    return type(value) in (int, float) or bool(type(value) is str and _NUMERAL.fullmatch(value))


def converted(placeholder: str, value: Any, comparison: Comparison | None) -> str:
    """The SQL for a placeholder in a comparison. A cast also converts the other side."""
    if comparison is None or not may_need_conversion(value):
        return placeholder
    other, orders = comparison
    if other == "text":
        return f" CAST({placeholder}AS TEXT) "
    if other == "unknown" and orders and isinstance(value, str):
        raise Refused(
            f"SQLite could compare {quote(value)} as a number or as text here. Send a number, or "
            "write CAST(… AS TEXT) around its placeholder."
        )
    if other == "unknown" and (orders or isinstance(value, str)):
        return f" CAST({placeholder}AS {'NUMERIC' if orders else 'TEXT'}) "
    # A view's column can be a computed number. A text column converts the number back.
    converts_back = "." not in str(value) or not str(value).endswith("0")
    return f"({placeholder}+ 0)" if other == "number" or (orders and converts_back) else placeholder


@lru_cache(maxsize=64)
def find(outline: str) -> Mapping[int, Comparison]:
    """For the index of each `marker` in a statement, the comparison that it is in."""
    try:
        tree = parse(outline, "sqlite").tree
    except Refused:  # The analysis will say why.
        return {}
    aliases = {alias.alias.lower(): alias.this for alias in tree.find_all(exp.Alias)}
    found: dict[int, Comparison] = {}
    for comparison in tree.find_all(*_ORDERINGS, *_EQUALITIES):
        operands = [node.unnest() for node in comparison.iter_expressions()]
        if _is_comparison(comparison):
            kind = Comparison(_common_type(operands, aliases), isinstance(comparison, _ORDERINGS))
            found |= {index: kind for index in map(_index, operands) if index is not None}
    return found


def _is_comparison(node: exp.Expr) -> bool:
    if isinstance(node, exp.Anonymous):
        return node.name.lower() in ("min", "max") and len(node.expressions) > 1
    return not (node.arg_key == "expressions" and isinstance(node.parent, _ASSIGNING))


def _index(node: exp.Expr) -> int | None:
    found = _MARKER.fullmatch(node.name) if node.is_string else None
    return int(found[1]) if found else None


def _common_type(nodes: Sequence[exp.Expr], aliases: Mapping[str, exp.Expr]) -> OperandType:
    types = {type_ for node in nodes for type_ in _types(node, dict(aliases))}
    if ("number" in types) != ("text" in types):
        return "number" if "number" in types else "text"
    return "unknown" if "unknown" in types else "column"


def _types(node: exp.Expr, aliases: dict[str, exp.Expr]) -> Iterator[OperandType]:
    """What is known of an expression's type. Each alias is followed once."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        name = node.name.lower() if isinstance(node, exp.Anonymous) else ""
        if isinstance(node, exp.Column):
            # `substr(code, 2) AS code` leaves the name to the table's column too.
            named = aliases.pop(node.name.lower(), None)
            is_own = named and any(c.name == node.name for c in named.find_all(exp.Column))
            waiting += [named] if named and not is_own else []
            yield "unknown" if named and not is_own else "column"
        elif isinstance(node, _ARITHMETIC) or node.is_number or _NUMBER_FUNCTION.fullmatch(name):
            yield "number"
        elif isinstance(node, exp.DPipe | exp.Substring | exp.Trim) or _TEXT_FUNCTION.fullmatch(
            name
        ):
            yield "text"
        elif node.is_string:
            yield "column" if _index(node) is not None else "text"
        elif isinstance(node, exp.Cast | exp.Collate):  # These keep SQLite's own conversion.
            yield "column"
        else:
            yield "unknown"
            if isinstance(node, exp.Select) or name in _TYPE_OF_ARGUMENTS:
                waiting += node.expressions
            elif isinstance(node, exp.Case):
                waiting += [branch.args["true"] for branch in node.args["ifs"]]
            elif isinstance(node, exp.Paren | exp.Subquery | exp.Alias | exp.Window | exp.Filter):
                waiting.append(node.this)
