"""Filtered writes: a statement changes only rows that are within the filter."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from reachgate.adapters.sql.catalog import Access
from reachgate.adapters.sql.lineage import accesses
from reachgate.adapters.sql.rows.coverage import ANY_TABLE, whole_reads
from reachgate.adapters.sql.rows.editing import Editor
from reachgate.adapters.sql.rows.new_rows import NewRows, RowCheck
from reachgate.adapters.sql.rows.planning import conjuncts, plain_conditions
from reachgate.adapters.sql.rows.reads import ROW, ReadFilter
from reachgate.adapters.sql.rows.side_effects import CascadeCheck, SideEffects
from reachgate.adapters.sql.statements.analysis import Analysis
from reachgate.adapters.sql.statements.parsing import CHANGES
from reachgate.adapters.sql.statements.pieces import Piece, compose, joined
from reachgate.adapters.sql.statements.scopes import Source
from reachgate.base.enums import Action
from reachgate.base.errors import Refused


def refuse_side_effects(reads: ReadFilter, analysis: Analysis) -> list[CascadeCheck]:
    """Refuse the changes that no condition can confine, and return checks for the others.

    Raises Refused.
    """
    coverage, effects = reads.coverage, SideEffects(reads)
    lineage = coverage.lineage

    def reached(found: Sequence[Access]) -> str | None:
        reads = whole_reads(access.table for access in found if not access.inherited)
        return coverage.first_filtered(lineage.follow([*found, *reads]))

    found = sorted(lineage.follow(accesses(analysis.uses)), key=str)
    if analysis.action is Action.EXECUTE:
        unnamed = any(resource.name is None for resource in analysis.resources)
        if table := ANY_TABLE if unnamed else reached(found):
            raise Refused(
                f"This definition reaches {table}, and its row filter cannot be applied there."
            )
    for access in (access for access in found if access.event):
        for changed in coverage.catalog.find(access.table or ""):
            # A trigger's use of NEW and OLD is an access to columns, and stays within the row.
            if table := reached([e for e in effects.unconfined(changed, access) if not e.column]):
                raise Refused(
                    f"This change to {changed.name} can reach {table} through a trigger, a cascade "
                    "or a conflict rule, where row filters cannot be applied. The tool's owner can "
                    "declare this change in another tool, as a statement that names the run's rows."
                )
    if table := coverage.first_deciding(found):
        raise Refused(f"A row filter reads {table}, so it cannot be changed.")
    return list(effects.checks.values())


def confine(reads: ReadFilter, editor: Editor, target: Source) -> RowCheck | None:
    """Confine a statement's change to one table, if it has a filter. Raises Refused."""
    coverage, name = reads.coverage, target.name
    tables, change = coverage.catalog.find(name), target.node.find_ancestor(*CHANGES)
    hidden = next(filter(None, map(coverage.behind, tables)), None)
    if change is None or not (hidden or coverage.filters(name)):
        return None
    if hidden or tables[0].query:
        raise Refused(
            f"{name} shows rows of {hidden or 'other tables'}, so row filters cannot confine a "
            "change to it."
        )
    _refuse_other_forms(editor, change, name)
    conflict = change.args.get("conflict")
    if not isinstance(change, exp.Insert):
        _add_filter(reads, editor, target, change)
    elif conflict and conflict.expressions:
        _add_filter(reads, editor, target, conflict)
    return NewRows(reads, editor, target, change).check()


def _refuse_other_forms(editor: Editor, change: exp.Expr, name: str) -> None:
    conflict = change.args.get("conflict")
    replaces = change.text("alternative").upper() == "REPLACE"
    if isinstance(change, exp.Merge) or replaces or (conflict and conflict.args.get("duplicate")):
        raise Refused(
            f"{name} has a row filter, and this statement could overwrite a row outside it. "
            "Use INSERT and UPDATE."
        )
    joins = change.this.args.get("joins") or change.args.get("using") or change.args.get("tables")
    if editor.dialect == "mysql" and (joins or not isinstance(change.this, exp.Table | exp.Schema)):
        raise Refused(f"{name} has a row filter. Use a subquery, and not a join, to change it.")


def _add_filter(reads: ReadFilter, editor: Editor, target: Source, change: exp.Expr) -> None:
    """Add the filter to the WHERE of an UPDATE, a DELETE or an ON CONFLICT DO UPDATE.

    The statement's own condition goes into a CASE, so that it sees only rows within the filter.
    """
    alias, table = editor.alias(target.node), reads.coverage.catalog.find(target.name)[0]
    condition = reads.condition(reads.coverage.filters(target.name), alias)
    if where := change.args.get("where"):
        plain = plain_conditions(editor, target, table, alias, strict=editor.dialect == "mysql")
        conditions = joined(
            " AND ", [condition, *plain, *_join_keys(reads, editor, target, change)]
        )
        if editor.dialect != "postgresql":  # They would take a repeated equality for true.
            one_row = f"(SELECT 1 AS {ROW}) AS {ROW}"
            condition = compose(f"EXISTS (SELECT 1 FROM {one_row} WHERE ", condition, ")")
        first, last = editor.span(where)
        editor.insert_after(first, " ", conditions, " AND CASE WHEN ", condition, " THEN (")
        editor.insert_after(last, ") ELSE 0 = 1 END ")
    elif later := [c for key in ("returning", "order", "limit") if (c := change.args.get(key))]:
        first = min(editor.span(clause).first for clause in later)
        editor.insert_before(first, " WHERE ", condition, " ")
    else:
        editor.insert_after(editor.span(change).last, " WHERE ", condition, " ")


def _join_keys(
    reads: ReadFilter, editor: Editor, target: Source, change: exp.Expr
) -> Iterator[Sequence[Piece]]:
    """The equalities of two columns, by which `UPDATE … FROM` joins without trying all pairs."""
    if not (change.args.get("from_") or change.args.get("using")):
        return
    coverage, scope = reads.coverage, editor.scopes.of(change)
    tables = (table for source in scope.sources for table in coverage.catalog.find(source.name))
    has_expressions = scope.others or any(table.query for table in tables)
    if has_expressions and any(each.reads for each in coverage.filters(target.name)):
        return  # Such a column can fail, and the join could come before the filter's own.
    for node in conjuncts(change.args["where"].this):
        sides = node.iter_expressions()
        if isinstance(node, exp.EQ) and all(isinstance(c, exp.Column) and not c.db for c in sides):
            yield editor.original(editor.span(node))
