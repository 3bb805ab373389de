"""Filtered reads: `FROM sales s` becomes `FROM (SELECT … FROM sales WHERE …) s`."""

import re
from collections.abc import Collection, Sequence

from sqlglot import exp

from reachgate.adapters.sql.catalog import Table, name_key, words
from reachgate.adapters.sql.routines import builds_statements, called_accesses
from reachgate.adapters.sql.rows.compatibility import (
    keep_column_references,
    keep_grouping,
    keep_result_names,
)
from reachgate.adapters.sql.rows.coverage import FilterCoverage
from reachgate.adapters.sql.rows.editing import Editor, PieceRange
from reachgate.adapters.sql.rows.filters import Lookup, RowFilter, own_columns
from reachgate.adapters.sql.rows.planning import (
    can_fail_early,
    constant_value,
    holds_numbers,
    plain_conditions,
)
from reachgate.adapters.sql.statements.analysis import ROW_IDS
from reachgate.adapters.sql.statements.binding import bind
from reachgate.adapters.sql.statements.pieces import Bound, Piece, assemble, compose, joined, quoted
from reachgate.adapters.sql.statements.scopes import Source
from reachgate.base.errors import Refused
from reachgate.base.text import quote
from reachgate.policy.resources import EVERY_COLUMN
from reachgate.policy.rules.patterns import fold

ROW = "reachgate_row"
_MAX_WORK = 2_000_000
"""The limit on the pieces that are gone through. Each filtered table costs its statement's."""
_WORK_OF_A_DEFINITION = 500

_BARRIERS = {
    "postgresql": " OFFSET 0",
    "sqlite": " LIMIT -1 OFFSET 0",
    "mysql": " LIMIT 9223372036854775807",
}
"""Clauses that keep a planner from merging a subquery, or moving conditions into it."""
_TABLE_PARTS = {"this", "db", "catalog", "alias", "joins", "only"}


class ReadFilter:
    """Applies the filters to what one statement reads. Its methods raise Refused."""

    def __init__(self, coverage: FilterCoverage, lookup: Lookup) -> None:
        self.coverage, self.lookup = coverage, lookup
        self._catalog, self._settings = coverage.catalog, coverage.catalog.settings
        self._dialect = self._settings.dialect
        self._open: list[RowFilter | Table] = []
        self._remaining = _MAX_WORK
        self._ctes: set[str] = set()
        self.used: dict[RowFilter, None] = {}
        """The filters that were applied."""

    def needs_barrier(self, editor: Editor, *, outermost: bool = True) -> bool:
        """Whether the statement, or a view in it, has an expression that could fail early."""
        names = {source.name for source in editor.scopes.sources}
        tables = [table for name in names for table in self._catalog.find(name)]
        views = [table for table in tables if table.query is not None and not table.materialized]
        # A filter with a subquery becomes a join, and a planner may sort before that join.
        joins = any(f.reads for name in names for f in self.coverage.filters(name)) or bool(views)
        sorts = editor.tree.find(exp.Order, exp.Group, exp.Distinct, exp.Window, exp.SetOperation)
        if can_fail_early(editor, outermost=outermost and not (joins and sorts)):
            return True
        try:
            return any(self.needs_barrier(self._view(view), outermost=False) for view in views)
        except (Refused, RecursionError):
            return True

    def apply(
        self, editor: Editor, *, barrier: bool, strict: bool = False, skip: Collection[Source] = ()
    ) -> None:
        """Filter each table in the statement. For `strict`, see `plain_conditions`."""
        self._refuse_functions(editor)
        self._ctes |= {fold(cte.alias) for cte in editor.tree.find_all(exp.CTE)}
        replaced = []
        for source in (s for s in editor.scopes.sources if s not in skip):
            if self._filter(editor, source, barrier=barrier, strict=strict):
                replaced.append(source)
            elif self._open and not source.node.db:
                editor.replace(editor.span(source.node), self._qualified(editor, source.node))
        if replaced:
            keep_column_references(editor, replaced)
            keep_result_names(editor)
        for source in replaced:
            keep_grouping(editor, source, self._catalog.find(source.name)[0])

    def can_filter(self, name: str) -> bool:
        """Whether a query can read this table. Some show filtered rows that no filter reaches."""
        tables = self._catalog.find(name)
        try:
            if hidden := next(filter(None, map(self.coverage.behind, tables)), None):
                self._expanded(tables, hidden, barrier=False)
        except Refused:
            return False
        return True

    def condition(self, filters: Sequence[RowFilter], alias: str) -> list[Piece]:
        """The filters as one condition on the table that has this alias."""
        return joined(" AND ", (compose("(", self._condition(f, alias), ")") for f in filters))

    def probe(self, row_filter: RowFilter) -> Bound:
        """A query that reads nothing, and fails if the filter names a column that is not there."""
        table = self.full_name(self._catalog.find(row_filter.table)[0])
        condition = self.condition([row_filter], ROW)
        pieces = compose(f"SELECT 1 FROM {table} AS {ROW} WHERE ", condition, " LIMIT 0")
        return assemble(pieces, self._dialect)

    def full_name(self, table: Table) -> str:
        schema, _, name = table.name.rpartition(".")
        if self._dialect == "sqlite" or not schema:
            schema, name = self._settings.schema or "", table.name
        return f"{quoted(schema, self._dialect)}.{quoted(name, self._dialect)}"

    def _filter(self, editor: Editor, source: Source, *, barrier: bool, strict: bool) -> bool:
        """Put a subquery in place of the table, if it needs one."""
        node, tables = source.node, self._catalog.find(source.name)
        filters = [f for f in self.coverage.filters(source.name) if f not in self._open]
        hidden = next(filter(None, map(self.coverage.behind, tables)), None)
        if not filters and not hidden:
            return False
        self._spend(len(editor.pieces))
        span, name = editor.span(node), compose(self._qualified(editor, node))
        if node.args.get("only"):
            span = span._replace(first=editor.previous_word(span.first))
            name = compose("ONLY ", name)
        if hidden:
            name = self._expanded(tables, hidden, barrier=barrier)
        _refuse_modifiers(editor, source, tables[0])
        if filters:
            conditions = [self.condition(filters, ROW)]
            if barrier:
                conditions += plain_conditions(editor, source, tables[0], ROW, strict=strict)
            columns = self._columns(source, tables[0])
            where, end = joined(" AND ", conditions), _BARRIERS[self._dialect] if barrier else ""
            name = compose(f"(SELECT {columns} FROM ", name, f" AS {ROW} WHERE ", where, end, ")")
        before = editor.previous_word(span.first)
        keyword = editor.pieces[before].text.upper()
        is_named = node.alias or keyword == "IN"
        editor.replace(span, name, "" if is_named else f" AS {editor.text(node.this)}")
        if keyword == "TABLE":
            editor.replace(PieceRange(before, before), "SELECT * FROM")
        return True

    def _columns(self, source: Source, table: Table) -> str:
        """The columns that the statement may use. The database role may not be granted the rest."""
        used = {name_key(column) for column, _ in source.columns}
        if EVERY_COLUMN in used or not used.isdisjoint(map(name_key, self._catalog.row_functions)):
            return "*"
        names = (quoted(c, self._dialect) for c in table.exact_columns if name_key(c) in used)
        return ", ".join(names) or f"1 AS {ROW}"

    def _qualified(self, editor: Editor, node: exp.Table) -> str:
        """The table's name with its schema, so that no CTE of the statement can stand in for it."""
        schema = self._settings.schema
        prefix = f"{quoted(schema, self._dialect)}." if schema and not node.db else ""
        return prefix + editor.text(node)

    def _expanded(self, tables: Sequence[Table], hidden: str, *, barrier: bool) -> list[Piece]:
        """A view's own query, with the filters applied to it."""
        view = tables[0]
        if view.query is None or view.materialized or len(tables) > 1 or view in self._open:
            raise Refused(
                f"{view.name} can show rows of {hidden}, and row filters cannot be applied to it."
            )
        try:
            editor = self._view(view)
            ctes = {fold(cte.alias) for cte in editor.tree.find_all(exp.CTE)}
            if self._dialect == "mysql" and ctes & self._ctes:
                raise Refused("Give each CTE a name that the view does not use, and use it once.")
            for source in editor.scopes.sources:
                if not self._catalog.find(source.name):
                    raise Refused(f"It reads {source.name}, which the tool cannot read.")
            self._apply_inside(view, editor, barrier=barrier)
        except Refused as error:
            raise Refused(f"The view {view.name} cannot be filtered. {error.message}") from None
        if self._dialect != "sqlite":  # A server's definition of a view names each column.
            return compose("(", editor.edited(), ")")
        columns = ", ".join(quoted(column, "sqlite") for column in view.exact_columns)
        start, end = f"(WITH reachgate_view({columns}) AS (", ") SELECT * FROM reachgate_view)"
        return compose(start, editor.edited(), end)

    def _view(self, view: Table) -> Editor:
        self._spend()
        return Editor(bind(view.query or "", (), self._dialect), self._settings)

    def _spend(self, work: int = _WORK_OF_A_DEFINITION) -> None:
        self._remaining -= work
        if self._remaining < 0:
            raise Refused("The statement is too long for its number of filtered tables. Split it.")

    def _apply_inside(
        self,
        owner: RowFilter | Table,
        editor: Editor,
        *,
        barrier: bool,
        skip: Sequence[Source] = (),
    ) -> None:
        self._open.append(owner)
        self.apply(editor, barrier=barrier, strict=self._dialect == "mysql", skip=skip)
        self._open.pop()

    def _condition(self, row_filter: RowFilter, alias: str) -> list[Piece]:
        self._spend()
        self.used[row_filter] = None
        editor = Editor(row_filter.bind(self.lookup, self._dialect), self._settings)
        top = editor.scopes.of(editor.tree)
        self._apply_inside(row_filter, editor, barrier=False, skip=top.sources)
        table = self._catalog.find(row_filter.table)[0]
        for column, inner in own_columns(editor, row_filter.table):
            if fold(alias.strip('"`[]')) in inner:
                raise Refused(f"Give {row_filter.table} another alias than {quote(alias)}.")
            if column.table or name_key(column.name) in table.columns:
                editor.replace(editor.span(column), f"{alias}.{editor.text(column.this)}")
            elif fold(column.name) == fold(row_filter.table.rpartition(".")[2]):  # The whole row.
                editor.replace(editor.span(column), alias)
        names = (row_filter.table, *row_filter.reads)
        _refuse_text_for_numbers(editor, [t for name in names for t in self._catalog.find(name)])
        where = editor.span(editor.tree.args["where"])
        return editor.edited(where._replace(first=where.first + 1))

    def _refuse_functions(self, editor: Editor) -> None:
        """Refuse a function that would read tables unfiltered, unless a filter itself calls it."""
        if any(isinstance(owner, RowFilter) for owner in self._open):
            return
        coverage = self.coverage
        for name in _called_names(editor, self._catalog.row_functions):
            found = coverage.lineage.follow(called_accesses(self._catalog, words(name), None))
            table = found and (coverage.first_filtered(found) or coverage.first_deciding(found))
            if table or builds_statements([name]):
                raise Refused(
                    f"The function {quote(name)} can reach {table or 'any table'}, and row filters "
                    "cannot be applied inside it."
                )


def _called_names(editor: Editor, row_functions: frozenset[str]) -> set[str]:
    """The functions that a statement may call. PostgreSQL can read `s.total` as `total(s)`."""
    calls = {name_key(node.name) for node in editor.tree.find_all(exp.Anonymous, exp.Dot)}
    fields = {name_key(column.name) for column in editor.tree.find_all(exp.Column) if column.table}
    return (calls | fields.intersection(map(name_key, row_functions))) - {""}


def _refuse_text_for_numbers(editor: Editor, tables: Sequence[Table]) -> None:
    """Refuse a filter that compares a column of numbers with text.

    MySQL would take the id "7f3a" for the number 7, and so for someone else.
    """
    for column in editor.tree.find_all(exp.Column) if editor.dialect == "mysql" else ():
        owners = [table for table in tables if name_key(column.name) in table.columns]
        if column.parent and owners and all(holds_numbers(t, column.name) for t in owners):
            for value in (constant_value(editor, n) for n in column.parent.iter_expressions()):
                if isinstance(value, str) and not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value):
                    raise Refused(
                        f"A row filter compares {column.name}, which holds numbers, with text."
                    )


def _may_stand_for(node: exp.Table, cte: exp.CTE) -> bool:
    """Whether MariaDB may take a name for a similar CTE, where `Scopes` takes it for a table."""
    with_, around = cte.parent, node.parent
    if cte.alias != node.name or not isinstance(with_, exp.With):
        return True
    while around is not None and around is not with_.parent:
        if around.parent is with_:
            return with_.recursive or (around.index or 0) > (cte.index or 0)
        around = around.parent
    return node.find_ancestor(exp.Returning, exp.OnConflict) is not None


def _refuse_modifiers(editor: Editor, source: Source, table: Table) -> None:
    """Refuse what only a real table can take, and a name that MariaDB would take for a CTE."""
    node = source.node
    for cte in editor.tree.find_all(exp.CTE) if editor.dialect == "mysql" and not node.db else ():
        if name_key(cte.alias) == name_key(node.name) and _may_stand_for(node, cte):
            raise Refused(f"Give the CTE {cte.alias} a name that is less similar to {node.name}.")
    if any(value for key, value in node.args.items() if key not in _TABLE_PARTS):
        raise Refused(
            f"{source.name} has a row filter. Name it without an index hint, a partition, a sample "
            "or a time."
        )
    row_ids = ROW_IDS[editor.dialect] - {*table.columns}
    for column, context in editor.scopes.nodes if row_ids else ():
        if isinstance(column, exp.Column) and (name := column.name.lower()) in row_ids:
            is_near = not column.table and source in context.scope.sources
            if is_near or fold(column.table) in source.aliases:  # A subquery's would be NULL.
                raise Refused(f"{source.name} has a row filter. Use its key, and not {name}.")
