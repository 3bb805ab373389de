"""The checks that need the catalog. They run in the statement's own transaction.

The decision saw the names in the statement. Here the same rules, through `invocation.may`, see
what those names lead to.
"""

from collections.abc import Iterator

from reachgate.adapters.base import Invocation, Standing
from reachgate.adapters.errors import Denied, ToolError
from reachgate.adapters.sql import results
from reachgate.adapters.sql.catalog import Catalog, TriggerEvent
from reachgate.adapters.sql.databases.session import Session
from reachgate.adapters.sql.lineage import Lineage, accesses
from reachgate.adapters.sql.masks import (
    ColumnTrim,
    columns_to_mask,
    computed_columns_to_mask,
    declared_columns_to_mask,
    refuse_placeholder,
)
from reachgate.adapters.sql.misspellings import misspellings, named_tables
from reachgate.adapters.sql.operations import EXECUTE, QUERY, Statement, declared_sql, must_change
from reachgate.adapters.sql.results import Result
from reachgate.adapters.sql.rows.coverage import missing_tables
from reachgate.adapters.sql.rows.filters import row_filters
from reachgate.adapters.sql.rows.refusals import refuse_open_tables
from reachgate.adapters.sql.rows.running import FilteredStatement
from reachgate.adapters.sql.rows.session_values import CHANGED, refuse_changes, session_values
from reachgate.adapters.sql.statements.functions import COMMON_FUNCTIONS
from reachgate.base.enums import Action, Reason
from reachgate.base.text import quote
from reachgate.policy.resources import NO_TABLE, TABLE, Resource


def read_catalog(
    session: Session, invocation: Invocation, tables: list[str], *, writes: bool = False
) -> Catalog:
    """The catalog for these tables. Raises Denied while the policy names what is missing."""
    tool, rules = invocation.operation.tool, invocation.restrictions
    filters = row_filters(session.config)
    is_restricted = rules or filters or tool.labels or any(s.trim for s in tool.operations.values())
    if (
        not is_restricted and session.settings.dialect != "postgresql"
    ):  # There it also finds `u.f` calls.
        return Catalog(session.settings)
    names = [*tables, *named_tables(tool, rules, filters)]
    catalog = session.catalog(names, writes=writes or bool(filters))  # Filters need foreign keys.
    for problem in (*missing_tables(catalog, filters), *misspellings(catalog, tool, rules)):
        message = f"{problem} Calls of {tool.name} are refused until the policy is corrected."
        raise Denied(message, Reason.DISABLED)
    return catalog


class CheckedStatement:
    """Runs one statement, if the rules allow all that it really touches."""

    def __init__(self, invocation: Invocation, statement: Statement) -> None:
        self._invocation, self._may = invocation, invocation.may
        self._statement, self._analysis = statement, statement.analysis
        self._operation = invocation.operation
        self._is_execute = self._operation.short_name == EXECUTE
        self._masked: set[str] = set()
        self._filtered: FilteredStatement | None = None
        self.has_masked = False
        self.writes = any(resource.action is not Action.READ for resource in invocation.resources)
        self.column_trims = list(self._column_trims())

    def check(self, session: Session) -> Catalog:
        """Make every check that comes before the statement. Raises Denied."""
        catalog = self._catalog(session)
        refuse_placeholder(self._operation.tool, self._statement, Lineage(catalog))
        self._check(catalog)
        if session.config.session:
            refuse_changes(self._statement, catalog, session.config.session)
        self._filtered = self._filter(session, catalog)
        if self._filtered:
            self._filtered.check(session)
        refuse_open_tables(session, catalog, self._statement)
        return catalog

    def run(self, session: Session) -> Result:
        """Check the statement and run it. Raises Denied, which rolls the transaction back."""
        catalog = self.check(session)
        result = self._execute(session)
        # The schema can change between the check and the statement, which now locks its tables.
        if session.reusable and self._analysis.action is not Action.EXECUTE:
            latest = self._catalog(session)
            if latest is not catalog:
                self._check(catalog := latest)
                refuse_open_tables(session, latest, self._statement)
                if (filtered := self._filter(session, latest)) and not filtered.is_same(
                    self._filtered
                ):
                    raise Denied("The schema changed while the statement ran. Try it again.")
        if (sql := declared_sql(self._operation.spec)) and self.column_trims:
            trim, names = self.column_trims[0], result["columns"]
            self._masked = declared_columns_to_mask(trim, self._analysis, Lineage(catalog), names)
            if trim.spec.mask and names:
                self._masked |= computed_columns_to_mask(trim, catalog, sql, names)
        if self._is_execute and self._counts_unreadable_rows():
            del result["changed"]
        shown = results.masked(result, self._masked) if self._masked else result
        self.has_masked = shown != result
        return shown

    def _filter(self, session: Session, catalog: Catalog) -> FilteredStatement | None:
        if filters := row_filters(session.config):
            return FilteredStatement(self._statement, catalog, filters, self._invocation.resolve)
        return None

    def _execute(self, session: Session) -> Result:
        if values := session_values(session.config.session, self._invocation.resolve):
            session.configure(values)
        if self._filtered:
            result = self._filtered.run(session, writes=self.writes)
        else:
            result = session.run(self._statement, writes=self.writes)
        if values and not session.has_settings(values):
            raise Denied(CHANGED, Reason.INVALID_ARGUMENTS)
        if must_change(self._operation.spec) and not result["changed"]:
            raise ToolError("no row matched, so nothing was changed. Check the arguments")
        return result

    def _column_trims(self) -> Iterator[ColumnTrim]:
        tool, own = self._operation.tool, self._operation.short_name
        for name in (own, QUERY) if self._is_execute else (own,):
            trim = tool.operations[name].trim
            if trim and (trim.mask or trim.fields):
                yield ColumnTrim(f"{tool.name}.{name}", trim, applied=name == own)

    def _catalog(self, session: Session) -> Catalog:
        tables = [use.table for use in self._analysis.uses]
        return read_catalog(session, self._invocation, tables, writes=self.writes)

    def _check(self, catalog: Catalog) -> None:
        lineage = Lineage(catalog)
        if not self._statement.is_declared:
            self._refuse_row_functions(catalog)
            self._refuse_overloads(catalog)
        found = lineage.follow([*accesses(self._analysis.uses), *lineage.row_calls(self._analysis)])
        parts = lineage.resources(found)
        if self._is_execute:
            self._require_reads(tuple(part for part in parts if part.action is Action.READ))
        for trim in () if self._statement.is_declared else self.column_trims:
            self._masked |= columns_to_mask(trim, self._analysis, lineage)
        self._require_parts(parts)

    def _require_parts(self, parts: tuple[Resource, ...]) -> None:
        """Try denies, asks and labels on the parts. They need no allow: a view's is enough."""
        resources = self._invocation.resources
        decided = {part[:3] for whole in resources for part in (whole, *whole.parts)}
        named = tuple(part for part in parts if part.name and part[:3] not in decided)
        if named:
            self._may.require(resources[0]._replace(parts=named))
        unknown = resources[0]._replace(parts=tuple(part for part in parts if part.name is None))
        if unknown.parts and not self._may(unknown):
            raise Denied(
                "permission denied: a view or a trigger in this statement could touch any table, "
                "and some are denied. It builds SQL from text, or the tool's database role cannot "
                "see its definition."
            )

    def _refuse_row_functions(self, catalog: Catalog) -> None:
        for name, tables, derived in self._analysis.qualified_names:
            if name not in catalog.row_functions or name.lower() in catalog.settings.functions:
                continue
            if derived or not all(catalog.has_column(table, name) for table in tables):
                raise Denied(
                    f"PostgreSQL can read {quote(name)} as a call of the function of that name, "
                    "which could reach beyond the tables. If you mean a column, write it without "
                    "a table in front.",
                    Reason.INVALID_ARGUMENTS,
                )

    def _refuse_overloads(self, catalog: Catalog) -> None:
        """Refuse a built-in function that the database overloads, as PostgreSQL may call either."""
        names = self._analysis.calls - COMMON_FUNCTIONS - catalog.settings.functions
        for name in sorted(names) if catalog.settings.dialect == "postgresql" else ():
            if any(catalog.functions.get(name, ())):
                raise Denied(
                    f"The database has its own function {quote(name)}, which could reach beyond "
                    f"the tables. For the built-in one, write pg_catalog.{name}.",
                    Reason.INVALID_ARGUMENTS,
                )

    def _require_reads(self, parts: tuple[Resource, ...]) -> None:
        """Require that `execute` reads only what `query` may, even in a WHERE."""
        named = {a.table for a in accesses(self._analysis.uses) if a.action is Action.READ}
        tables = [Resource(TABLE, name, Action.READ) for name in sorted(filter(None, named))]
        for table in tables:
            self._may.require(table, self._reader(table))
        whole = Resource(TABLE, tables[0].name if tables else NO_TABLE, Action.READ, parts=parts)
        if parts and self._may.standing(whole, QUERY) is Standing.BARRED:
            self._may.require(whole, QUERY)

    def _reader(self, table: Resource) -> str | None:
        """The operation whose rules decide a read: `query`, or None for an agent without it."""
        return None if self._may.standing(table, QUERY) is Standing.UNMENTIONED else QUERY

    def _counts_unreadable_rows(self) -> bool:
        """Whether `changed` would tell how many rows a write-only table has."""
        changed = (use.table for use in self._analysis.uses if use.events - {TriggerEvent.INSERT})
        return self.writes and any(
            self._may.standing(table, self._reader(table)) is not Standing.ALLOWED
            for table in (Resource(TABLE, name, Action.READ) for name in changed)
        )
