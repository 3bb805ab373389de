"""The ways around PostgreSQL's row-level security, which `session` relies on.

PostgreSQL applies a table's policies to the role that reads it. That is the tool's role, the owner
of a view or a rule, or the owner of a SECURITY DEFINER function. Some roles are exempt.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from reachgate.adapters.sql.catalog import TOOL_ROLE, Access, Table, TriggerEvent, mentioned, words
from reachgate.adapters.sql.databases.session import Session
from reachgate.adapters.sql.lineage import accesses
from reachgate.adapters.sql.routines import code_accesses
from reachgate.adapters.sql.rows.coverage import FilterCoverage, whole_reads
from reachgate.adapters.sql.statements.analysis import Analysis
from reachgate.base.enums import Action

_CAUSES = {
    "superuser": "is a superuser",
    "bypassrls": "has BYPASSRLS",
    "owner": "owns that table",
    "policies": "has other policies there than the tool's role",
}


class _TableRole(NamedTuple):
    """The role with whose rights a table is used."""

    role: int = TOOL_ROLE
    title: str = "the tool's database role"
    fix: str = "Connect as another role"


_Finding = str | tuple[_TableRole, Table]
"""A refusal, or a use of a table that is refused if the role is exempt from its policies."""


class RowSecurity:
    def __init__(self, session: Session, coverage: FilterCoverage) -> None:
        self._session, self._coverage, self._catalog = session, coverage, coverage.catalog

    def refusal(self, analysis: Analysis, outline: str) -> str | None:
        """Why this statement is refused, if it could reach rows that the policies hide."""
        named = list(accesses(analysis.uses))
        found = self._coverage.lineage.follow(named)
        if analysis.action is Action.EXECUTE and (table := self._first_secured(found)):
            return f"This definition reaches {table}, and row-level security does not apply to it."
        seen = set[object]()
        findings = [
            *self._uses({use.table for use in analysis.uses}, _TableRole(), _TableRole(), seen),
            *self._calls(outline, _TableRole(), seen),
            *self._changes(found, seen),
        ]
        return self._refusals({"": findings}).get("")

    def read_refusals(self, names: Iterable[str]) -> dict[str, str]:
        """For each of these tables that cannot be read, the cause."""
        return self._refusals(
            {n: [*self._uses([n], _TableRole(), _TableRole(), set())] for n in names}
        )

    def _refusals(self, findings: Mapping[str, Sequence[_Finding]]) -> dict[str, str]:
        uses = (each for some in findings.values() for each in some if not isinstance(each, str))
        pairs = {(reader.role, table.oid) for reader, table in uses}
        exempt = self._session.exemptions(pairs) if pairs else {}

        def message(finding: _Finding) -> str | None:
            if isinstance(finding, str):
                return finding
            reader, table = finding
            if (found := exempt.get((reader.role, table.oid))) is None:
                return None
            role, cause = found
            force = f", or run ALTER TABLE {table.name} FORCE ROW LEVEL SECURITY"
            return (
                f"The row-level security of {table.name} would be bypassed: {reader.title}, "
                f"{role}, {_CAUSES[cause]}. {reader.fix}{force if cause == 'owner' else ''}."
            )

        first = {key: next(filter(None, map(message, some)), "") for key, some in findings.items()}
        return {key: text for key, text in first.items() if text}

    def _uses(
        self, names: Iterable[str], reader: _TableRole, caller: _TableRole, seen: set[object]
    ) -> Iterator[_Finding]:
        """The uses of tables behind these names.

        `caller` is the current user, which a view does not change.
        """
        for table in (table for name in sorted(names) for table in self._catalog.find(name)):
            if (key := (table.name, reader.role, caller.role)) in seen:
                continue
            seen.add(key)
            if table.materialized:
                yield from self._materialized(table)
            elif table.query is not None:
                fix = f"Run ALTER VIEW {table.name} SET (security_invoker = true)"
                owner = _TableRole(table.owner, f"the owner of the view {table.name}", fix)
                inner = caller if table.security_invoker else owner
                yield from self._uses(table.sources, inner, caller, seen)
                yield from self._calls(table.query, caller, seen)
            elif table.row_security:
                yield reader, table
            elif cause := self._why_unsecured(table):
                yield (
                    f"{table.name} {cause}, but no row-level security. Run ALTER TABLE "
                    f"{table.name} ENABLE ROW LEVEL SECURITY, and check that it has a policy."
                )

    def _materialized(self, view: Table) -> Iterator[str]:
        table = self._first_secured(self._coverage.lineage.follow(whole_reads([view.name])))
        if table and not self._coverage.filters(view.name):
            yield (
                f"The materialized view {view.name} holds rows of {table}, and row-level security "
                "does not apply to it. Give it a filter in row_filters, or use a view with "
                "security_invoker."
            )

    def _why_unsecured(self, table: Table) -> str | None:
        """Why a table needs row security of its own, if it does.

        A partition does not have its parent's policies, nor a parent those of its children.
        """
        if self._coverage.filters(table.name):
            return None
        if table.policies:
            return "has policies"
        family = self._coverage.lineage.follow([Access(table.name, None, Action.READ)])
        other = self._first_secured(family)
        return other and f"shares rows with {other}, which has policies"

    def _calls(self, code: str, caller: _TableRole, seen: set[object]) -> Iterator[_Finding]:
        """The uses of tables in the functions that this code calls."""
        for name in mentioned(self._catalog.functions, words(code)):
            title = f"the owner of the SECURITY DEFINER function {name}"
            fix = "Make the function SECURITY INVOKER"
            owners = [_TableRole(role, title, fix) for role in self._catalog.definers.get(name, ())]
            bodies = self._catalog.functions[name]
            for reader in owners + [caller] * (len(owners) < len(bodies)):
                if (key := (name, reader.role)) not in seen:
                    seen.add(key)
                    for body in bodies:
                        yield from self._uses(self._named_in(body, None), reader, reader, seen)
                        yield from self._calls(body or "", reader, seen)

    def _changes(self, found: Iterable[Access], seen: set[object]) -> Iterator[_Finding]:
        """What the changes set off. A cascade is never subject to policies."""
        for access in sorted((each for each in found if each.event), key=str):
            for table in self._catalog.find(access.table or ""):
                fix = "Replace the rule by a trigger"
                owner = _TableRole(table.owner, f"the owner of the rule on {table.name}", fix)
                for trigger in (each for each in table.triggers if access.event in each.events):
                    names = self._named_in(trigger.body, table)
                    yield from self._uses(
                        names if trigger.is_rule else (), owner, _TableRole(), seen
                    )
                    yield from self._calls(trigger.body or "", _TableRole(), seen)
                is_shared = not (table.row_security or table.parents)
                for key in table.referenced_by if is_shared else ():
                    if key.rule_for(access) and self._catalog.tables[key.child].row_security:
                        verb = "delete" if access.event is TriggerEvent.DELETE else "change"
                        yield (
                            f"To {verb} a row of {table.name} cascades to the rows of {key.child}, "
                            "and row-level security does not apply to a cascade."
                        )

    def _named_in(self, body: str | None, row: Table | None) -> set[str]:
        found = code_accesses(self._catalog, body, row)
        return {access.table for access in found if access.table and not access.column}

    def _first_secured(self, found: Iterable[Access]) -> str | None:
        tables = (table for access in found for table in self._catalog.find(access.table or ""))
        return min((table.name for table in tables if table.row_security), default=None)
