"""Reading the catalog of a MySQL or MariaDB server.

The server has no cheap way to tell that a schema has changed, so it is read for each call. Only
the databases that the statement leads to are read.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from reachgate.adapters.sql.catalog import (
    Catalog,
    ForeignKey,
    Trigger,
    TriggerEvent,
    mentioned,
    name_key,
    words,
)
from reachgate.adapters.sql.config import ParseSettings
from reachgate.adapters.sql.statements.scopes import is_system_table

RunQuery = Callable[..., Sequence[Any]]

_ALL_ROWS = "LIMIT 18446744073709551615"
"""A read sets `sql_select_limit`, which must not cut the catalog short."""
_COLUMNS = """table_name, column_name, generation_expression, data_type
FROM information_schema.columns WHERE table_schema = %s ORDER BY ordinal_position"""
_VIEWS = "table_name, view_definition FROM information_schema.views WHERE table_schema = %s"
_WITHOUT_TRANSACTIONS = """table_name, t.engine FROM information_schema.tables t
JOIN information_schema.engines e USING (engine)
WHERE table_schema = %s AND transactions != 'YES'"""
_PARTIAL = """DISTINCT table_name FROM information_schema.column_privileges
WHERE table_schema = %s"""
_ROUTINES = """routine_name, routine_definition FROM information_schema.routines
WHERE routine_schema = %s"""
_TRIGGERS = """event_object_table, event_manipulation, action_statement
FROM information_schema.triggers WHERE event_object_schema = %s"""
_ACTIONS = """constraint_schema, table_name, constraint_name, delete_rule, update_rule
FROM information_schema.referential_constraints WHERE unique_constraint_schema = %s"""
_KEY_COLUMNS = """table_name, constraint_name, column_name, referenced_table_name,
referenced_column_name FROM information_schema.key_column_usage
WHERE table_schema = %s AND referenced_table_schema = %s"""


def read_catalog(
    query_rows: RunQuery, settings: ParseSettings, tables: Collection[str], *, writes: bool
) -> Catalog:
    """Read the catalog for these tables.

    Triggers and foreign keys are read only for a statement that `writes`.
    """

    def select(text: str, *values: str) -> Sequence[Any]:
        return query_rows(f"SELECT {text} {_ALL_ROWS}", *values)

    functions: dict[str, list[str | None]] = defaultdict(list)
    catalog = Catalog(settings, functions=functions)
    schemas = select("schema_name FROM information_schema.schemata")
    unread = {name for (name,) in schemas if not is_system_table(f"{name}.t", settings)}
    code = [settings.schema or "", *tables]
    while wanted := mentioned(unread, words(" ".join(code))):
        unread -= set(wanted)
        code = []
        for schema in wanted:
            for name, body in select(_ROUTINES, schema):
                functions[name_key(name)].append(body)
                code.append(body or "")
            code += _read_tables(select, catalog, schema)
            code += _read_effects(select, catalog, schema) if writes else ()
    return catalog


def _read_tables(select: RunQuery, catalog: Catalog, schema: str) -> Iterator[str]:
    """Add a database's tables and views. Yields the text that can name other databases."""
    for name, column, expression, type_ in select(_COLUMNS, schema):
        table = catalog.add(schema, name)
        table.add_column(column, expression)
        table.types[name_key(column)] = type_
    for (name,) in select(_PARTIAL, schema):
        catalog.add(schema, name).partial = True
    for name, engine in select(_WITHOUT_TRANSACTIONS, schema):
        table = catalog.add(schema, name)
        table.transactional, table.opaque = False, engine.lower() == "mrg_myisam"
    for name, query in select(_VIEWS, schema):
        view = catalog.add(schema, name)
        view.query, view.opaque = query or None, not query  # Empty without SHOW VIEW.
        yield query or ""


def _read_effects(select: RunQuery, catalog: Catalog, schema: str) -> Iterator[str]:
    """Add a database's triggers and foreign keys. Yields the text that can name other databases."""
    for name, event, body in select(_TRIGGERS, schema):
        trigger = Trigger(frozenset([TriggerEvent(event.lower())]), frozenset(), body or None)
        catalog.add(schema, name).triggers.append(trigger)
        yield body or ""
    actions = {row[:3]: row[3:] for row in select(_ACTIONS, schema)}
    for other in {key[0] for key in actions}:
        for child, constraint, own, parent, column in select(_KEY_COLUMNS, other, schema):
            rules = actions.get((other, child, constraint), ("CASCADE", "CASCADE"))
            names = catalog.name(other, child), name_key(own), name_key(column)
            key = ForeignKey(*names, rules[0], rules[1], constraint)
            catalog.add(schema, parent).referenced_by.append(key)
        yield other
