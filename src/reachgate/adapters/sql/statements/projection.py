"""The columns of a statement that go straight into its result, and affect nothing else."""

import re
from collections.abc import Iterator

from sqlglot import exp

from reachgate.adapters.sql.statements.parsing import CHANGES

_GROUPINGS = (exp.Rollup, exp.Cube, exp.GroupingSets, exp.Tuple, exp.Paren, exp.Group, exp.Order)
_KEYS = r"(?a:[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)"
_JSON_FUNCTIONS = ("json_extract", "json_value")


def result_columns(tree: exp.Expr) -> list[exp.Expr]:
    """The bare columns and stars of the outermost SELECT or RETURNING."""
    listing = tree.args.get("returning") if isinstance(tree, CHANGES) else tree
    if isinstance(listing, exp.Returning):
        items = listing.expressions
    elif (positions := _key_positions(tree)) is not None:
        items, after_star = [], False
        for position, item in enumerate(tree.expressions, 1):
            after_star |= item.is_star  # From a star on, an item can be at any later position.
            if not any(p == position or (after_star and p > position) for p in positions):
                items.append(item)
    else:
        return []
    return [item for item in items if isinstance(item, exp.Column | exp.Star)]


def json_path(column: exp.Expr) -> str | None:
    """The keys, as `a.b`, if the column is used only as in `c->'a'->>'b'` or `json_extract`."""
    around = column.parent
    if isinstance(around, exp.Anonymous) and around.name.lower() in _JSON_FUNCTIONS:
        first, *paths = around.expressions
        is_plain = first is column and len(paths) == 1 and paths[0].is_string
        found = re.fullmatch(rf"\$\.({_KEYS})", paths[0].name) if is_plain else None
        return found and found[1]
    if not isinstance(around, exp.JSONExtract | exp.JSONExtractScalar) or column.arg_key != "this":
        return None
    steps = around.expression.expressions[1:] if isinstance(around.expression, exp.JSONPath) else ()
    keys = [step.this if isinstance(step, exp.JSONPathKey) else "" for step in steps]
    if not re.fullmatch(_KEYS, path := ".".join(map(str, keys))):
        return None
    return ".".join(filter(None, (path, json_path(around))))


def has_independent_columns(query: exp.Expr) -> bool:
    """Whether this is a plain SELECT, whose columns do not choose or order its rows."""
    return _key_positions(query) == set()


def _key_positions(query: exp.Expr) -> set[int] | None:
    """The column numbers in ORDER BY and GROUP BY. None if any column could affect the rows."""
    if not isinstance(query, exp.Select) or query.args.get("distinct") or query.args.get("into"):
        return None
    clauses = filter(None, (query.args.get("group"), query.args.get("order")))
    keys = [key for clause in clauses for key in _keys(clause) if _may_be_position(key)]
    if all(isinstance(key, exp.Literal) and key.is_int and len(key.name) < 6 for key in keys):
        return {int(key.name) for key in keys}
    return None


def _keys(node: exp.Expr) -> Iterator[exp.Expr]:
    if not isinstance(node, _GROUPINGS):
        yield node.this if isinstance(node, exp.Ordered) else node
        return
    for child in node.iter_expressions():
        yield from _keys(child)


def _may_be_position(key: exp.Expr) -> bool:
    """Whether a sort or group key is a constant, as in `ORDER BY 2` or `ORDER BY likely(+2)`."""
    nodes = list(key.walk(prune=_is_collation))
    if any(isinstance(node, exp.Column | exp.Star) and not _is_collation(node) for node in nodes):
        return False
    return any(isinstance(node, exp.Literal | exp.HexString | exp.Boolean) for node in nodes)


def _is_collation(node: exp.Expr) -> bool:
    return isinstance(node.parent, exp.Collate) and node.arg_key == "expression"
