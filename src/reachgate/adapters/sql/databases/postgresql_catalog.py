"""Reading the catalog of a PostgreSQL database."""

from collections import defaultdict
from typing import Any

import psycopg

from reachgate.adapters.sql.catalog import TOOL_ROLE, Catalog, ForeignKey, Table, Trigger, name_key
from reachgate.adapters.sql.config import ParseSettings

_OWN = ">= 16384"
"""Objects with a lower oid came with the server."""
_VERSIONED = {
    "pg_namespace": "oid",
    "pg_class": "oid",
    "pg_attribute": "attrelid",
    "pg_rewrite": "oid",
    "pg_trigger": "oid",
    "pg_constraint": "oid",
    "pg_inherits": "inhrelid",
    "pg_proc": "oid",
    "pg_policy": "oid",
}
_VERSION = " UNION ALL ".join(
    f"SELECT count(*), sum(xmin::text::bigint) FROM {table} WHERE {key} {_OWN}"
    for table, key in _VERSIONED.items()
)
"""A changed row has a new `xmin`, so any change to the schema changes this."""
_TABLES = f"""
SELECT c.oid, n.nspname, c.relname,
  CASE WHEN c.relkind IN ('v', 'm') THEN pg_get_viewdef(c.oid) END,
  c.relkind = 'm', ARRAY(SELECT attname::text FROM pg_constraint, pg_attribute WHERE contype = 'p'
    AND conrelid = c.oid AND attrelid = c.oid AND attnum = ANY (conkey))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid {_OWN} AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence != 't'
"""
_COLUMNS = f"""
SELECT attrelid, attname, CASE WHEN attgenerated != '' THEN pg_get_expr(adbin, adrelid) END
FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
WHERE attrelid {_OWN} AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum
"""
_TRIGGERS = f"""
SELECT tgrelid, pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal AND tgenabled != 'D'
UNION ALL
SELECT ev_class, pg_get_ruledef(oid) FROM pg_rewrite WHERE oid {_OWN} AND ev_type != '1'
"""
_FOREIGN_KEYS = """
SELECT confrelid, conrelid, own.attname, other.attname, confdeltype, confupdtype, conname
FROM pg_constraint, unnest(conkey, confkey) AS k(own, other), pg_attribute own, pg_attribute other
WHERE contype = 'f' AND (own.attrelid, own.attnum) = (conrelid, k.own)
AND (other.attrelid, other.attnum) = (confrelid, k.other)
"""
_FUNCTIONS = f"""
SELECT proname,
  CASE WHEN lanname IN ('c', 'internal') THEN '' WHEN prosrc = '' THEN pg_get_functiondef(p.oid)
  ELSE prosrc END,
  pronargs - pronargdefaults <= 1 AND typtype IN ('c', 'd', 'p')
FROM pg_proc p JOIN pg_language l ON l.oid = prolang LEFT JOIN pg_type t ON t.oid = proargtypes[0]
WHERE p.oid {_OWN}
"""
_ROW_SECURITY = f"""
SELECT c.oid, relowner, relrowsecurity,
  ARRAY(SELECT pg_get_expr(coalesce(polqual, polwithcheck), polrelid) FROM pg_policy
    WHERE polrelid = c.oid),
  EXISTS (SELECT FROM pg_options_to_table(reloptions)
    WHERE CASE WHEN option_name = 'security_invoker' THEN option_value::boolean END),
  ARRAY(SELECT DISTINCT refobjid FROM pg_rewrite r JOIN pg_depend ON objid = r.oid
    WHERE ev_class = c.oid AND ev_type = '1' AND refobjid != c.oid
    AND classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass)
FROM pg_class c WHERE c.oid {_OWN} AND relkind IN ('r', 'p', 'v', 'm', 'f')
"""
_DEFINERS = f"SELECT proname, proowner FROM pg_proc WHERE oid {_OWN} AND prosecdef"
_APPLIES = """EXISTS (SELECT FROM unnest(polroles) AS p(role)
  WHERE CASE WHEN p.role = 0 THEN true ELSE pg_has_role({}, p.role, 'USAGE') END)"""
EXEMPTIONS = f"""
SELECT u.role, c.oid, rolname, CASE WHEN rolsuper THEN 'superuser'
  WHEN rolbypassrls THEN 'bypassrls'
  WHEN NOT relforcerowsecurity AND pg_has_role(r.oid, relowner, 'USAGE') THEN 'owner'
  WHEN EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid
    AND {_APPLIES.format("r.oid")} = polpermissive
    AND {_APPLIES.format("current_user")} != polpermissive) THEN 'policies' END
FROM unnest($1::oid[], $2::oid[]) AS u(role, relation) JOIN pg_class c ON c.oid = relation
JOIN pg_roles r ON r.oid = u.role OR (u.role = {TOOL_ROLE} AND rolname = current_user)
"""
"""Roles are not in the catalog, as nothing tells that one has changed."""
_ACTIONS = {"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}


class CatalogReader:
    """Reads the catalog on one connection, and again only after the schema has changed."""

    def __init__(self, db: psycopg.Connection[Any], settings: ParseSettings) -> None:
        self._db, self._settings = db, settings
        self._version: list[Any] = []
        self._catalog = Catalog(settings)

    def current(self) -> Catalog:
        version = self._db.execute(_VERSION).fetchall()
        if version != self._version:
            self._catalog, self._version = self._read(), version
        return self._catalog

    def _read(self) -> Catalog:
        functions: dict[str, list[str | None]] = defaultdict(list)
        row_functions = set()
        for name, body, takes_row in self._db.execute(_FUNCTIONS):
            functions[name_key(name)].append(body)
            row_functions |= {name} if takes_row else set()
        catalog = Catalog(self._settings, {}, dict(functions), frozenset(row_functions))
        tables = {}
        for oid, schema, name, query, materialized, key in self._db.execute(_TABLES):
            tables[oid] = catalog.add(schema, name)
            tables[oid].query, tables[oid].materialized = query, materialized
            tables[oid].primary_key = key
        for oid, name, expression in self._db.execute(_COLUMNS):
            if oid in tables:
                tables[oid].add_column(name, expression)
        for child, parent in self._db.execute("SELECT inhrelid, inhparent FROM pg_inherits"):
            if child in tables and parent in tables:
                tables[child].parents.append(tables[parent].name)
                tables[parent].children.append(tables[child].name)
        for oid, definition in self._db.execute(_TRIGGERS):
            if oid in tables:
                tables[oid].triggers.append(Trigger.from_definition(definition))
        for parent, child, own, other, on_delete, on_update, id in self._db.execute(_FOREIGN_KEYS):
            if child in tables and parent in tables:
                actions = _ACTIONS[on_delete], _ACTIONS[on_update], id
                reference = ForeignKey(tables[child].name, name_key(own), name_key(other), *actions)
                tables[parent].referenced_by.append(reference)
        self._read_row_security(catalog, tables)
        return catalog

    def _read_row_security(self, catalog: Catalog, tables: dict[int, Table]) -> None:
        for oid, owner, is_on, policies, is_invoker, sources in self._db.execute(_ROW_SECURITY):
            if table := tables.get(oid):
                table.oid, table.owner, table.row_security = oid, owner, is_on
                table.policies, table.security_invoker = [p or "" for p in policies], is_invoker
                table.sources = [tables[each].name for each in sources if each in tables]
        for name, owner in self._db.execute(_DEFINERS):
            catalog.definers.setdefault(name_key(name), []).append(owner)
