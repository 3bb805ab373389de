"""Keeping the `session` values, which PostgreSQL's row security reads, as the gateway set them."""

import re
from collections.abc import Collection, Mapping

from sqlglot import exp

from reachgate.adapters.errors import Denied
from reachgate.adapters.sql.catalog import Catalog, words
from reachgate.adapters.sql.lineage import Lineage, accesses
from reachgate.adapters.sql.operations import Statement
from reachgate.adapters.sql.routines import builds_statements, called_bodies
from reachgate.adapters.sql.rows.coverage import whole_reads
from reachgate.adapters.sql.rows.editing import Editor
from reachgate.adapters.sql.rows.filters import Lookup
from reachgate.base.enums import Reason
from reachgate.base.values import canonical

CHANGED = "The statement could change a setting that the gateway makes for this run."

_SETTERS = re.compile(
    r"""\bset_config"?\s*\(\s*(?:'(?P<literal>[a-z_][\w.]*)'(?:::text)?\s*,)?"""
    r"""|\b(?:re)?set\s+(?:(?:local|session)\s+)?(?P<name>[\w"]+\.[\w."]+)"""
    r"""|\breset\s+all\b|\bset_config\b|\bpg_settings\b""",
    re.I,
)


def session_values(references: Mapping[str, str], lookup: Lookup) -> dict[str, str]:
    """Each setting's value for this run. One that is not text is written as JSON."""
    values = {name: lookup(reference) for name, reference in references.items()}
    return {name: v if isinstance(v, str) else canonical(v) for name, v in values.items()}


def may_change(code: str, settings: Collection[str]) -> bool:
    """Whether code sets one of these settings, or one whose name it does not write out."""
    named = (found["literal"] or found["name"] for found in _SETTERS.finditer(code))
    own = {name.lower() for name in settings}
    return any(name is None or name.replace('"', "").lower() in own for name in named)


def refuse_changes(statement: Statement, catalog: Catalog, settings: Collection[str]) -> None:
    """Raises Denied if the statement, or code that it leads to, could change or bypass them."""
    if statement.analysis.explains:
        message = "EXPLAIN reveals rows that row security hides, so it cannot be used here."
        raise Denied(message, Reason.INVALID_ARGUMENTS)
    code = [statement.bound.outline]
    found = Lineage(catalog).follow(accesses(statement.analysis.uses))
    if any(access.event for access in found):
        _refuse_upsert_conditions(statement, catalog)
    for name, event in {(access.table, access.event) for access in found}:
        for table in catalog.find(name or ""):
            code += [
                table.query or "",
                *(t.body or "" for t in table.triggers if event in t.events),
            ]
    code += [body or "" for body in called_bodies(catalog, words(" ".join(code)))]
    # SQL that is built from text is trusted in a trigger, but not in a function that is called.
    called = (body or "" for body in called_bodies(catalog, words(code[0])))
    builds = any(builds_statements(words(text)) for text in (code[0], *called))
    if builds or any(may_change(text, settings) for text in code):
        raise Denied(CHANGED, Reason.INVALID_ARGUMENTS)


def _refuse_upsert_conditions(statement: Statement, catalog: Catalog) -> None:
    """Refuse a WHERE after DO UPDATE on a table with row security.

    PostgreSQL tests the WHERE of DO UPDATE on the conflicting row before it applies a policy.
    """
    for target in Editor(statement.bound, catalog.settings).scopes.sources:
        insert = target.node.find_ancestor(exp.Insert) if target.events else None
        conflict = insert.args.get("conflict") if insert else None
        if conflict and conflict.args.get("where"):
            found = Lineage(catalog).follow(whole_reads([target.name]))
            if any(t.row_security for access in found for t in catalog.find(access.table or "")):
                raise Denied(
                    "A WHERE after DO UPDATE reveals rows that row security hides. "
                    "Put the condition in a CASE after SET.",
                    Reason.INVALID_ARGUMENTS,
                )
