"""The columns of a statement that go straight into its result, and affect nothing else."""

from collections.abc import Iterator

from sqlglot import exp

from reachgate.adapters.sql.parsing import CHANGES

_GROUPINGS = (exp.Rollup, exp.Cube, exp.GroupingSets, exp.Tuple, exp.Paren, exp.Group, exp.Order)


def result_columns(tree: exp.Expr) -> list[exp.Expr]:
    """The bare columns and stars of the outermost SELECT or RETURNING."""
    listing = tree.args.get("returning") if isinstance(tree, CHANGES) else tree
    if not isinstance(listing, exp.Returning) and not has_independent_columns(tree):
        return []
    assert listing is not None
    return [item for item in listing.expressions if isinstance(item, exp.Column | exp.Star)]


def has_independent_columns(query: exp.Expr) -> bool:
    """Whether this is a plain SELECT, whose columns do not choose or order its rows."""
    if not isinstance(query, exp.Select) or query.args.get("distinct") or query.args.get("into"):
        return False
    clauses = filter(None, (query.args.get("group"), query.args.get("order")))
    return not any(_may_be_position(key) for clause in clauses for key in _keys(clause))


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
