"""The tables and statements that would show every tenant's rows, and are therefore refused."""

from collections.abc import Collection

from reachgate.adapters.errors import Denied
from reachgate.adapters.sql.catalog import Catalog, words
from reachgate.adapters.sql.databases.session import Session
from reachgate.adapters.sql.lineage import accesses
from reachgate.adapters.sql.operations import Statement
from reachgate.adapters.sql.routines import called_accesses
from reachgate.adapters.sql.rows.coverage import FilterCoverage, whole_reads
from reachgate.adapters.sql.rows.filters import row_filters
from reachgate.adapters.sql.rows.reads import ReadFilter
from reachgate.adapters.sql.rows.row_security import RowSecurity
from reachgate.adapters.sql.rows.shared_tables import UnfilteredTables
from reachgate.base.enums import Reason


def refuse_open_tables(session: Session, catalog: Catalog, statement: Statement) -> None:
    """Raises Denied if the statement reaches rows that neither a filter nor a policy limits."""
    config, analysis, outline = session.config, statement.analysis, statement.bound.outline
    if not (config.row_filters or config.session):
        return
    tables = UnfilteredTables(catalog, config)
    bypass = config.session and RowSecurity(session, tables.coverage).refusal(analysis, outline)
    named = [*accesses(analysis.uses), *called_accesses(catalog, words(outline), None)]
    if message := bypass or tables.refusal(named):
        raise Denied(message, Reason.DISABLED)


def open_tables(session: Session, catalog: Catalog, names: Collection[str]) -> dict[str, str]:
    """The tables that `refuse_open_tables` lets no query read, each with the cause."""
    config = session.config
    if not (config.row_filters or config.session):
        return {}
    tables = UnfilteredTables(catalog, config)
    found = {name: cause for name in names if (cause := tables.refusal(whole_reads([name])))}
    if config.session:
        found |= RowSecurity(session, tables.coverage).read_refusals(names)
    return found


def unused_session(session: Session, catalog: Catalog) -> list[str]:
    """For `doctor`: a sentence if nothing in the database could read the `session` values."""
    names, tables = session.config.session, catalog.tables.values()
    bodies = (body for some in catalog.functions.values() for body in some)
    code = " ".join(filter(None, (*(table.query for table in tables), *bodies))).lower()
    if not names or any(t.row_security for t in tables) or any(n.lower() in code for n in names):
        return []
    return [
        "session limits nothing: no table has row-level security. Enable it, or use row_filters."
    ]


def unreadable_tables(session: Session, catalog: Catalog, names: Collection[str]) -> set[str]:
    """The tables that are open, or that the row filters cannot be applied to."""
    found = set(open_tables(session, catalog, names))
    if filters := row_filters(session.config):
        coverage = FilterCoverage(catalog, filters)
        found |= {n for n in names if not ReadFilter(coverage, lambda _: None).can_filter(n)}
    return found
