"""Checking that the rows which a statement adds or updates end up within the filter.

The rows are checked as they are stored, and the transaction is rolled back if one is outside. But a
database checks keys before that, and a duplicate would tell what another tenant holds. So constant
values are checked first too. If that does not show the rows to be inside, all errors read the same.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from reachgate.adapters.errors import Denied
from reachgate.adapters.sql.catalog import (
    Access,
    Catalog,
    Table,
    TriggerEvent,
    mentioned,
    name_key,
    words,
)
from reachgate.adapters.sql.databases.session import BadQuery, Session
from reachgate.adapters.sql.operations import Statement
from reachgate.adapters.sql.results import Result
from reachgate.adapters.sql.rows.editing import Editor
from reachgate.adapters.sql.rows.filters import RowFilter
from reachgate.adapters.sql.rows.reads import ROW, ReadFilter
from reachgate.adapters.sql.statements.analysis import ROW_IDS
from reachgate.adapters.sql.statements.changes import assigned_columns
from reachgate.adapters.sql.statements.pieces import Bound, assemble, compose, joined, quoted
from reachgate.adapters.sql.statements.scopes import Source
from reachgate.base.enums import Action, Reason
from reachgate.base.errors import Refused
from reachgate.base.text import quote, series
from reachgate.policy.resources import EVERY_COLUMN

_OUTSIDE = "reachgate_outside_the_filter"
_FAIL_UNLESS = {
    "postgresql": ("CAST(CASE WHEN ", f" THEN '0' ELSE '{_OUTSIDE}' END AS int)"),
    "sqlite": ("json_extract('0', CASE WHEN ", f" THEN '$' ELSE '{_OUTSIDE}' END)"),
}
"""What goes around a condition to make it an error, with that text, if it does not hold."""
_MAX_CONSTANT_ROWS = 400
_EQUALITY = re.compile(r"""(\w+)["`]?\s*=\s*:p(\d+)""")


class RowCheck(NamedTuple):
    rule: str
    """What to say of a row that is outside."""
    outside: Bound | None
    """A query for the rows that would be outside. None unless their values are constants."""
    counting: Bound | None
    """A query that counts the rows inside. None if the statement's RETURNING checks its rows."""
    adds_rows: bool
    needs_constants: bool
    """Whether the later check is not enough. ON CONFLICT tells of hidden rows with no error."""

    def run(self, session: Session, statement: Statement) -> Result:
        """Run the statement. Raises Denied if a new row is outside, which rolls it back."""
        is_inside = self._is_inside(session)
        if not is_inside and self.needs_constants:
            raise Denied(f"{self.rule} Give its columns plain values.", Reason.INVALID_ARGUMENTS)
        also = "" if is_inside else " It must also meet the table's constraints."
        denial = Denied(self.rule + also, Reason.INVALID_ARGUMENTS)
        before = session.select(self.counting)[0][0] if self.counting else 0
        try:
            result = session.run(statement, writes=True)
        except session.Error as error:
            if _OUTSIDE in str(error) or (not is_inside and session.is_about_rows(error)):
                raise denial from None
            raise
        if self.counting is None:
            columns = result["columns"][:-1]
            rows = [row[:-1] for row in result["rows"] if columns]
            truncated = result["truncated"] and bool(columns)
            return {**result, "columns": columns, "rows": rows, "truncated": truncated}
        if session.select(self.counting)[0][0] < before + result["changed"] * self.adds_rows:
            raise denial
        return result

    def _is_inside(self, session: Session) -> bool:
        try:
            return self.outside is not None and not session.select(self.outside)
        except BadQuery:  # The database may still convert the values when it stores them.
            return False


class NewRows:
    """Builds the check for one change to a filtered table."""

    def __init__(self, reads: ReadFilter, editor: Editor, target: Source, change: exp.Expr) -> None:
        self._reads, self._editor, self._node, self._change = reads, editor, target.node, change
        self._dialect, catalog = editor.dialect, reads.coverage.catalog
        self._filters = reads.coverage.filters(target.name)
        self._table = catalog.find(target.name)[0]
        self._columns = deciding_columns(catalog, self._table, self._filters)

    def check(self) -> RowCheck | None:
        """The check of the new rows, or None if none can leave the filter. Raises Refused."""
        change, name = self._change, self._table.name
        is_insert, conflict = isinstance(change, exp.Insert), change.args.get("conflict")
        if conflict and (moved := self._moved(conflict)):
            raise Refused(f"The row filter of {name} reads {moved}, so DO UPDATE cannot set it.")
        if not is_insert and not self._moved(change):
            return None
        if change is not self._editor.tree:
            raise Refused(f"{name} has a row filter. Make this change outside a CTE.")
        if not self._table.transactional:
            raise Refused(f"{name} has a row filter, and its engine could not undo this change.")
        conditions = " AND ".join(each.condition.strip() for each in self._filters)
        ignores = change.args.get("ignore") or change.text("alternative").upper() == "IGNORE"
        return RowCheck(
            f"Each row of {name} must be within its row filter: {conditions}.{self._advice()}",
            self._outside(self._inserted() if is_insert else [self._assigned()]),
            self._check_stored_rows(),
            adds_rows=is_insert,
            # MySQL's UPDATE can change rows that are newer than the count's snapshot.
            needs_constants=bool(
                ignores or conflict or (self._dialect == "mysql" and not is_insert)
            ),
        )

    def _advice(self) -> str:
        """The filter's columns that an insert leaves out, and the value that each must have."""
        is_insert = isinstance(self._change, exp.Insert)
        given = next(self._inserted(), {}) if is_insert else {}
        advice = ""
        if given and (lacking := [column for column in self._columns if column not in given]):
            advice = f" The statement gives {series(lacking, 'and')} no value."
        for each in self._filters:
            for column, at in _EQUALITY.findall(each.query):
                if name_key(column) in self._columns:
                    value = quote(self._reads.lookup(each.names[int(at)]))
                    advice += f" In this run, set {column} to {value}."
        return advice

    def _moved(self, change: exp.Expr) -> str | None:
        """A column that the filter reads and that an update sets, itself or by a trigger."""
        coverage = self._reads.coverage
        names = {
            name_key(name.name)
            for column in assigned_columns(change)
            for name in column.find_all(exp.Identifier, exp.Literal)
        }
        names |= {EVERY_COLUMN} if names & ROW_IDS[self._dialect] else set()
        updates = (Access(self._table.name, n, Action.WRITE, TriggerEvent.UPDATE) for n in names)
        written = {
            access.column
            for access in coverage.lineage.follow(updates)
            if access.action is Action.WRITE and coverage.filters(access.table or "")
        }
        return next((column for column in self._columns if column in written), None)

    def _check_stored_rows(self) -> Bound | None:
        """Add the check to RETURNING. On MySQL, return the query for `RowCheck.counting`."""
        editor, change, reads = self._editor, self._change, self._reads
        if self._dialect == "mysql":
            start = f"SELECT count(*) FROM {reads.full_name(self._table)} AS {ROW} WHERE "
            return assemble(compose(start, reads.condition(self._filters, ROW)), "mysql")
        # SQLite's RETURNING knows the table only by its name.
        is_sqlite = self._dialect == "sqlite"
        alias = editor.text(self._node.this) if is_sqlite else editor.alias(self._node)
        before, after = _FAIL_UNLESS[self._dialect]
        check = compose(before, reads.condition(self._filters, alias), after, " ")
        if returning := change.args.get("returning"):
            editor.insert_after(editor.span(returning).last, ", ", check)
        elif later := change.args.get("order") or change.args.get("limit"):
            editor.insert_before(editor.span(later).first, " RETURNING ", check)
        else:
            editor.insert_after(len(editor.pieces) - 1, " RETURNING ", check)
        return None

    def _inserted(self) -> Iterator[Mapping[str, exp.Expr]]:
        """Each new row's expressions by their columns. It is empty where they cannot be told."""
        source, alias = self._change.expression, self._node.args.get("alias")
        listed = self._change.this.expressions or (alias.columns if alias else None)
        names = [name_key(column.name) for column in listed] if listed else self._table.columns
        for row in source.expressions if isinstance(source, exp.Values) else [source]:
            items = row.expressions if isinstance(row, exp.Tuple | exp.Select) else []
            is_plain = len(items) == len(set(names)) == len(names)
            is_plain = is_plain and not any(item.is_star for item in items)
            yield dict(zip(names, items, strict=True)) if is_plain else {}

    def _assigned(self) -> Mapping[str, exp.Expr]:
        items = self._change.expressions
        plain = (i for i in items if isinstance(i, exp.EQ) and isinstance(i.this, exp.Column))
        found = {name_key(item.this.name): item.expression for item in plain}
        return found if len(found) == len(items) else {}

    def _outside(self, rows: Iterable[Mapping[str, exp.Expr]]) -> Bound | None:
        editor, selects = self._editor, {}
        for row in rows:
            values = [row.get(column, exp.Null()).unalias() for column in self._columns]
            if not values or not all(isinstance(v, exp.Literal) and v.meta for v in values):
                return None
            pieces = joined(", ", (editor.original(editor.span(value)) for value in values))
            key = tuple(repr(p.parameter.value) if p.parameter else p.text for p in pieces)
            selects[key] = compose(" UNION ALL SELECT ", pieces)
        if len(selects) > _MAX_CONSTANT_ROWS:
            return None
        exact = dict(zip(self._table.columns, self._table.exact_columns, strict=True))
        columns = ", ".join(quoted(exact[column], self._dialect) for column in self._columns)
        # The first branch has no rows, and gives the values the types of their columns.
        typed = f"SELECT {columns} FROM {self._reads.full_name(self._table)} WHERE 1 = 0"
        start = compose(f"SELECT 1 FROM ({typed}", *selects.values(), f" LIMIT {len(selects)})")
        condition = self._reads.condition(self._filters, ROW)
        pieces = compose(start, f" AS {ROW} WHERE CASE WHEN ", condition, " THEN 0 ELSE 1 END = 1")
        return assemble(pieces, self._dialect)


def _outer_names(row_filter: RowFilter, catalog: Catalog) -> Iterator[str]:
    """The bare names in a filter's subqueries that may be columns of the filter's own table."""
    editor = Editor(row_filter.bind(lambda name: None, catalog.settings.dialect), catalog.settings)
    for node, context in editor.scopes.nodes:
        if (
            isinstance(node, exp.Column)
            and not node.table
            and node.parent_select is not editor.tree
        ):
            tables = (table for s in context.scope.sources for table in catalog.find(s.name))
            if not any(node.name in table.exact_columns for table in tables):
                yield name_key(node.name)


def deciding_columns(catalog: Catalog, table: Table, filters: Sequence[RowFilter]) -> list[str]:
    """The columns that the filters may read, and those that these are computed from."""
    if any(not each.columns <= set(table.columns) for each in filters):  # The whole row.
        return table.columns
    named = {column for each in filters for column in (*each.columns, *_outer_names(each, catalog))}
    columns = [column for column in table.columns if column in named]
    for column in columns:
        inputs = mentioned(table.columns, words(table.generated.get(column, "")))
        columns += [name for name in inputs if name not in columns]
    return columns
