"""One statement under row filters: its rewriting, and the checks around its run."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from reachgate.adapters.errors import Denied
from reachgate.adapters.sql.catalog import Catalog
from reachgate.adapters.sql.databases.session import BadQuery, Session
from reachgate.adapters.sql.operations import Statement
from reachgate.adapters.sql.results import Result
from reachgate.adapters.sql.rows.coverage import FilterCoverage, missing_tables
from reachgate.adapters.sql.rows.editing import Editor
from reachgate.adapters.sql.rows.filters import Lookup, RowFilter
from reachgate.adapters.sql.rows.new_rows import RowCheck
from reachgate.adapters.sql.rows.reads import ReadFilter
from reachgate.adapters.sql.rows.side_effects import CascadeCheck
from reachgate.adapters.sql.rows.writes import confine, refuse_side_effects
from reachgate.adapters.sql.statements.pieces import Bound, assemble
from reachgate.base.enums import Action, Reason
from reachgate.base.errors import Refused
from reachgate.base.text import quote


class FilteredStatement:
    """A statement that is rewritten for the tool's row filters, with its checks."""

    def __init__(
        self, statement: Statement, catalog: Catalog, filters: Sequence[RowFilter], lookup: Lookup
    ) -> None:
        """Rewrite the statement. Raises Denied."""
        self._reads = ReadFilter(FilterCoverage(catalog, filters), lookup)
        self._new_rows: RowCheck | None = None
        self._cascades: list[CascadeCheck] = []
        try:
            self.statement = statement._replace(bound=self._rewrite(statement))
        except Refused as error:
            raise Denied(error.message, Reason.INVALID_ARGUMENTS) from None

    def _rewrite(self, statement: Statement) -> Bound:
        reads, analysis = self._reads, statement.analysis
        coverage = reads.coverage
        editor = Editor(statement.bound, coverage.catalog.settings)
        writes = analysis.action is not Action.READ
        if writes:
            self._cascades = refuse_side_effects(reads, analysis)
        targets = [source for source in editor.scopes.sources if source.events]
        barrier = writes or reads.needs_barrier(editor)
        strict = writes and editor.dialect == "mysql"
        reads.apply(editor, barrier=barrier, strict=strict, skip=targets)
        for target in targets:
            self._new_rows = confine(reads, editor, target) or self._new_rows
        if analysis.explains and reads.used:
            raise Refused(
                "EXPLAIN reveals rows that a row filter hides, so it cannot be used here."
            )
        if reads.used and editor.dialect == "sqlite":
            _refuse_truth_names(editor)
        return assemble(editor.edited(), editor.dialect)

    def is_same(self, other: "FilteredStatement | None") -> bool:
        return other is not None and other.statement.bound.text == self.statement.bound.text

    def check(self, session: Session) -> None:
        """Try each filter alone. In the statement, another table could supply a missing column."""
        for row_filter in list(self._reads.used):
            if problem := _problem(session, self._reads, row_filter):
                raise Denied(f"{problem} It is refused until that is corrected.", Reason.DISABLED)

    def run(self, session: Session, *, writes: bool) -> Result:
        """Run the statement and its checks. Raises Denied, which rolls the transaction back."""
        for cascade in self._cascades:
            cascade.run(session)
        if self._new_rows:
            return self._new_rows.run(session, self.statement)
        return session.run(self.statement, writes=writes)


def _refuse_truth_names(editor: Editor) -> None:
    """Refuse `true` and `false` as names.

    SQLite reads the TRUE in a filter as a column, if the statement gives one that name.
    """
    for name in editor.tree.find_all(exp.Identifier):
        if name.name.lower() in ("true", "false"):
            raise Refused(f"Use another name than {quote(name.name)}.")


def filter_problems(
    session: Session, catalog: Catalog, filters: Sequence[RowFilter]
) -> Iterator[str]:
    """For `doctor`: a sentence for each filter that cannot work."""
    yield from missing_tables(catalog, filters)
    for row_filter in (each for each in filters if catalog.find(each.table)):
        reads = ReadFilter(FilterCoverage(catalog, filters), lambda name: None)
        if problem := _problem(session, reads, row_filter):
            yield problem


def _problem(session: Session, reads: ReadFilter, row_filter: RowFilter) -> str | None:
    try:
        session.select(reads.probe(row_filter))
    except (BadQuery, Refused) as error:
        return f"The row filter of {row_filter.table} cannot be used: {str(error).rstrip('.')}."
    return None
