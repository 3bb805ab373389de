"""What a database may evaluate before a row filter.

A planner tests conditions in any order. One that can fail, such as a cast or a division, would then
tell by its error what a hidden row holds. So a statement with any such expression reads its
filtered tables through a barrier, which the planner cannot look into. Plain comparisons cannot fail
(PostgreSQL says "leakproof"), and are copied inside the barrier, where they can use an index.
"""

import re
from collections.abc import Iterator
from typing import Any

from sqlglot import exp

from reachgate.adapters.sql.catalog import Table, name_key
from reachgate.adapters.sql.rows.editing import Editor
from reachgate.adapters.sql.statements.binding import is_number
from reachgate.adapters.sql.statements.parsing import CHANGES
from reachgate.adapters.sql.statements.pieces import Piece, compose
from reachgate.adapters.sql.statements.scopes import Source
from reachgate.policy.rules.patterns import fold

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE)
_NEVER_FAIL = (
    *_COMPARISONS,
    *(exp.And, exp.Or, exp.Not, exp.Is, exp.Between, exp.In, exp.Exists, exp.Paren, exp.Tuple),
    *(exp.Select, exp.From, exp.Join, exp.Where, exp.Group, exp.Having, exp.Distinct, exp.Order),
    *(exp.Ordered, exp.With, exp.CTE, exp.Lateral, exp.Table, exp.TableAlias, exp.Alias),
    *(exp.Column, exp.Identifier, exp.Star, exp.Literal, exp.Null, exp.Boolean),
)
_NEVER_FAILING_CALLS = ("count", "min", "max", "lower", "upper")
_AGGREGATES = ("count", "min", "max", "sum", "avg")
_CLOCKS = (exp.CurrentDate, exp.CurrentTimestamp)
_PLAIN_TYPES = ("date", "timestamp", "timestamptz", "datetime", "int", "bigint", "text", "uuid")
_UNITS = ("second", "minute", "hour", "day", "week", "month", "year")
_AFTER_THE_FILTER = ("expressions", "group", "order", "limit", "offset", "windows", "distinct")


def can_fail_early(editor: Editor, *, outermost: bool) -> bool:
    """Whether an expression that can fail could be evaluated on a row that a filter hides.

    With `outermost`, the select list of the statement's result is taken to see filtered rows only.
    """
    waiting = [(editor.tree, outermost)]
    while waiting:
        node, is_late = waiting.pop()
        if is_late and isinstance(node, exp.Select):
            waiting += _clauses(node)
        elif is_late:
            waiting += [(child, child.arg_key != "with_") for child in node.iter_expressions()]
        elif outermost and is_aggregate(node) and node.parent_select is editor.tree:
            waiting += [(child, True) for child in node.iter_expressions()]
        elif not _is_constant(editor, node):
            if not _never_fails(editor, node):
                return True
            waiting += [(child, False) for child in node.iter_expressions()]
    return False


def _clauses(select: exp.Select) -> Iterator[tuple[exp.Expr, bool]]:
    """The parts of a SELECT, each with whether it is evaluated only after all conditions."""
    conditions = (c for c in select.iter_expressions() if c.arg_key not in _AFTER_THE_FILTER)
    columns = (column for clause in conditions for column in clause.find_all(exp.Column))
    names = {fold(column.name) for column in columns if not column.table}
    # MySQL moves the select list of `x IN (SELECT …)` into its WHERE. And a condition can name an
    # item of the select list by its alias, or by its text.
    is_moved = select.find_ancestor(exp.In, exp.Any, exp.All, exp.Anonymous) is not None
    is_moved |= any("(" in name for name in names)
    for child in select.iter_expressions():
        is_late = child.arg_key in _AFTER_THE_FILTER and fold(child.alias) not in names
        yield child, is_late and not is_moved


def is_aggregate(node: exp.Expr) -> bool:
    """Whether the node is a call of a common aggregate, and not of a window function."""
    is_call = isinstance(node, exp.Anonymous) and node.name.lower() in _AGGREGATES
    return is_call and len(node.expressions) == 1 and not isinstance(node.parent, exp.Window)


def _never_fails(editor: Editor, node: exp.Expr) -> bool:
    if isinstance(node, exp.Subquery):  # One that stands for a value fails if it has two rows.
        around = node.parent
        return (
            isinstance(around, exp.From | exp.Join | exp.Lateral) and node.arg_key == "this"
        ) or (node.arg_key == "query")
    if isinstance(node, exp.Limit | exp.Offset):
        return all(child.is_int and len(child.name) < 10 for child in node.iter_expressions())
    if isinstance(node, exp.Like):  # A pattern fails if it is long, or ends in an escape.
        pattern = constant_value(editor, node.expression)
        return isinstance(pattern, str) and len(pattern) < 1000 and "\\" not in pattern
    if isinstance(node, exp.Anonymous):
        return node.name.lower() in _NEVER_FAILING_CALLS
    return type(node) in _NEVER_FAIL


def _is_constant(editor: Editor, node: exp.Expr) -> bool:
    """Whether the node is a literal or a time such as `now() - interval '7 days'`."""
    if isinstance(node, exp.Neg):
        return isinstance(node.this, exp.Literal) and node.this.is_number
    if isinstance(node, exp.Cast):  # PostgreSQL converts a literal before it reads any row.
        return isinstance(node.this, exp.Literal) and node.to.is_type(*_PLAIN_TYPES)
    if isinstance(node, exp.Any) and isinstance(node.parent, exp.EQ):
        return isinstance(node.this.unnest(), exp.Literal)
    if isinstance(node, exp.Add | exp.Sub) and isinstance(node.expression, exp.Interval):
        amount = node.expression.this
        is_short = isinstance(amount, exp.Literal) and _is_short_interval(amount)
        return is_short and _is_clock(node.this)
    if editor.dialect == "sqlite" and isinstance(node, exp.Anonymous):
        is_time = node.name.lower() in ("date", "datetime", "unixepoch", "julianday")
        return is_time and all(isinstance(item, exp.Literal) for item in node.expressions)
    return isinstance(node, exp.Literal | exp.Boolean) or _is_clock(node)


def _is_clock(node: exp.Expr) -> bool:
    is_call = isinstance(node, exp.Anonymous) and node.name.lower() in ("now", "curdate")
    return (is_call or isinstance(node, _CLOCKS)) and not any(node.iter_expressions())


def _is_short_interval(amount: exp.Literal) -> bool:
    """Whether it is under 1,000 of a unit up to years. The outline has 0 for what it hides."""
    around = amount.parent
    unit = around.text("unit").lower() if around else ""
    is_short = re.fullmatch(r"[1-9]\d{0,2}", amount.name) is not None
    return is_short and unit.rstrip("s") in _UNITS


def constant_value(editor: Editor, node: exp.Expr) -> Any:
    """The value of a placeholder, or a literal's: a number, or text with its escapes as written."""
    if not isinstance(node, exp.Literal) or "start" not in node.meta:
        return None
    piece = editor.original(editor.span(node))[0]
    if piece.parameter:
        return piece.parameter.value
    return piece.text[1:-1] if node.is_string else 0


def plain_conditions(
    editor: Editor, source: Source, table: Table, alias: str, *, strict: bool
) -> Iterator[list[Piece]]:
    """The statement's comparisons of this table's columns, written for the table as `alias`.

    Each is false or unknown for a row of NULLs, so to apply it early changes no outer join.
    `strict` is for MySQL's writes, where to compare text with a number is an error.
    """
    query = source.node.find_ancestor(exp.Select, *CHANGES)
    if query is None or table.query is not None or not _keeps_its_names(source.node, query):
        return
    clauses = [query.args["where"].this] if query.args.get("where") else []
    join = source.node.parent
    if isinstance(join, exp.Join) and join.side in ("", "LEFT") and join.args.get("on"):
        clauses.append(join.args["on"])
    inner = query.find_all(exp.Table, exp.TableAlias, exp.Anonymous, exp.Unnest)
    aliases = {fold(each.name or each.key) for each in inner}
    merges = any(join.method or join.args.get("using") for join in query.find_all(exp.Join))
    for condition in (c for clause in clauses for c in conjuncts(clause)):
        operands = _operands(editor, condition)
        own = [node for node in operands if _is_column_of(editor, node, source, table)]
        others = [node for node in operands if not own or node is not own[0]]
        if not own or (own[0] is not operands[0] and not isinstance(condition, _COMPARISONS)):
            continue
        if merges and not own[0].text("table"):  # It can be the joined column of two tables.
            continue
        if not all(_is_constant(editor, n) or _is_outer_column(editor, n, aliases) for n in others):
            continue
        if strict and not all(
            _has_type(constant_value(editor, n), table, own[0].name) for n in others
        ):
            continue
        whole, column = editor.span(condition), editor.span(own[0])
        before = editor.pieces[whole.first : column.first]
        after = editor.pieces[column.last + 1 : whole.last + 1]
        yield compose(before, f" {alias}.{editor.text(own[0].this)} ", after)


def _keeps_its_names(node: exp.Table, query: exp.Expr) -> bool:
    """Whether the table's columns have their own names in the query's conditions."""
    around = node.find_ancestor(exp.Subquery, exp.Select, *CHANGES)
    return around is query and not node.alias_column_names


def conjuncts(clause: exp.Expr) -> Iterator[exp.Expr]:
    waiting = [] if clause.find(exp.Xor) else [clause]
    while waiting:
        node = waiting.pop()
        if isinstance(node, exp.And | exp.Paren):
            waiting += reversed(list(node.iter_expressions()))
        elif "span" in node.meta:
            yield node


def _operands(editor: Editor, condition: exp.Expr) -> list[exp.Expr]:
    """What a plain comparison compares, from the left. Nothing for any other condition."""
    is_plain = isinstance(condition, (*_COMPARISONS, exp.Between)) or (
        isinstance(condition, exp.In | exp.Like)
        and bool(condition.expressions or condition.expression)
        and _never_fails(editor, condition)
    )
    rest = (child for child in condition.iter_expressions() if child is not condition.this)
    return [condition.this, *rest] if is_plain else []


def _is_column_of(editor: Editor, node: exp.Expr, source: Source, table: Table) -> bool:
    if not isinstance(node, exp.Column) or not isinstance(node.this, exp.Identifier):
        return False
    settings, alias = editor.scopes.settings, source.node.args.get("alias")

    def exact(name: exp.Expr) -> str:
        return settings.fold(name.name, quoted=bool(name.args.get("quoted")))

    if node.db or (node.table and exact(node.args["table"]) != exact((alias or source.node).this)):
        return False
    if editor.dialect == "postgresql":
        return exact(node.this) in table.exact_columns
    return node.name.isascii() and node.name.lower() in map(str.lower, table.exact_columns)


def _is_outer_column(editor: Editor, node: exp.Expr, inner_aliases: set[str]) -> bool:
    """Whether this is a column of an enclosing query. MySQL hides those from a FROM."""
    if editor.dialect == "mysql" or not isinstance(node, exp.Column) or not node.table or node.db:
        return False
    return fold(node.table) not in inner_aliases


def holds_numbers(table: Table, column: str) -> bool:
    type_ = table.types.get(name_key(column), "")
    return re.fullmatch("(tiny|small|medium|big)?int|decimal|double|float", type_) is not None


def _has_type(value: Any, table: Table, column: str) -> bool:
    """Whether MySQL compares the value with the column without a conversion that can fail."""
    if not isinstance(value, str):
        return is_number(value) and holds_numbers(table, column)
    if holds_numbers(table, column):
        return re.fullmatch("[0-9]{1,18}", value) is not None
    return table.types.get(name_key(column), "").endswith(("char", "text"))
