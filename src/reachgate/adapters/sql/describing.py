"""`describe`: the tables and columns that this agent could query, and no others."""

import itertools
from collections.abc import Sequence
from typing import Any

from reachgate.adapters.base import Invocation, Standing
from reachgate.adapters.errors import ToolError
from reachgate.adapters.sql.catalog import Access, Catalog, name_key
from reachgate.adapters.sql.checks import read_catalog
from reachgate.adapters.sql.databases.session import Column, Session
from reachgate.adapters.sql.lineage import Lineage
from reachgate.adapters.sql.rows.refusals import unreadable_tables
from reachgate.adapters.sql.statements.scopes import is_system_table
from reachgate.base.enums import Action
from reachgate.base.text import did_you_mean, quote
from reachgate.policy.resources import TABLE, Resource
from reachgate.policy.rules.patterns import fold

MAX_COLUMNS = 5000
"""After this many columns, the remaining tables are listed by name only."""


def read_columns(session: Session, invocation: Invocation) -> tuple[list[Column], Catalog]:
    """The columns of the tables that are not refused for the rows that they would show."""
    columns = session.columns()
    schemas = {column.schema for column in columns} if session.config.row_filters else ()
    catalog = read_catalog(session, invocation, sorted(schemas))
    refused = unreadable_tables(session, catalog, table_names(columns, catalog))
    return [c for c in columns if catalog.name(c.schema, c.table) not in refused], catalog


def table_names(columns: Sequence[Column], catalog: Catalog) -> list[str]:
    return list(dict.fromkeys(catalog.name(column.schema, column.table) for column in columns))


def describe(columns: Sequence[Column], catalog: Catalog, invocation: Invocation) -> dict[str, Any]:
    settings, lineage = catalog.settings, Lineage(catalog)

    def readable(table: str, *column: str) -> bool:
        reads = [Access(table, name, Action.READ) for name in (None, *map(name_key, column))]
        parts = lineage.resources(lineage.follow(reads))
        resource = Resource(TABLE, table, Action.READ, parts=parts)
        standing = invocation.may.standing  # Names alone must not label the run.
        return standing(resource) is standing(resource, "query", {}) is Standing.ALLOWED

    tables = {}
    for (schema, table), members in itertools.groupby(columns, key=lambda column: column[:2]):
        name = catalog.name(schema, table)
        if not is_system_table(name, settings) and readable(name):
            tables[name] = list(members)
    if wanted := invocation.arguments.get("table"):
        known = tables
        tables = {name: group for name, group in known.items() if fold(name) == fold(wanted)}
        if not tables:
            hint = did_you_mean(wanted, known)
            raise ToolError(f"there is no table {quote(wanted)} that you may query.{hint}")
    shown: list[dict[str, Any]] = []
    remaining = MAX_COLUMNS
    for name, group in tables.items():
        shown.append({"name": name})
        if (remaining := remaining - len(group)) >= 0:
            shown[-1]["columns"] = [_shown(c) for c in group if readable(name, c.name)]
    return {"dialect": settings.dialect, "tables": shown, "truncated": remaining < 0}


def _shown(column: Column) -> dict[str, Any]:
    key = {"primary_key": True} if column.primary_key else {}
    return {"name": column.name, "type": column.type, "nullable": column.nullable, **key}
