"""Tables that look like tenants' data but have no filter. They are refused unless shared."""

import re
from collections.abc import Hashable, Iterable, Iterator, Set
from typing import NamedTuple
from weakref import WeakKeyDictionary

from reachgate.adapters.sql.catalog import (
    Access,
    Catalog,
    Table,
    TriggerEvent,
    mentioned,
    name_key,
    words,
)
from reachgate.adapters.sql.config import SqlConfig
from reachgate.adapters.sql.rows.coverage import FilterCoverage
from reachgate.adapters.sql.rows.filters import row_filters
from reachgate.base.enums import Action

_TEXT_OR_PLACEHOLDER = re.compile(r"'(?:[^']|'')*'|::?[A-Za-z_][\w.]*")
_QUALIFIED = re.compile(r"""(\w+)["`]?\.["`]?\w+""")
_DEPENDS_ON_THE_RUN = re.compile(r"""(?<!:):[a-z_]|\w\(|\bselect\b|[\w"`]\.[a-z_"`]""", re.I)


class _TenantSigns(NamedTuple):
    """What shows that a table holds tenants' rows. Each value is a filtered table."""

    columns: dict[str, str]
    """By a column that says whose a row is."""
    parents: dict[str, str]
    """By a table that has a foreign key to it."""


_signs: WeakKeyDictionary[Catalog, dict[Hashable, _TenantSigns]] = WeakKeyDictionary()


class UnfilteredTables:
    """Finds the tables that have a filter's column, or a foreign key to a filtered table.

    With `session`, a policy of PostgreSQL's row security counts as a filter.
    """

    def __init__(self, catalog: Catalog, config: SqlConfig) -> None:
        self._catalog, self._config = catalog, config
        self.coverage = FilterCoverage(catalog, row_filters(config))
        prefix = f"{catalog.settings.schema}."
        self._shared = {name_key(name.removeprefix(prefix)) for name in config.shared_tables}
        known = _signs.setdefault(catalog, {})
        key = (bool(config.session), *config.row_filters.items())
        if key not in known:
            known[key] = _find_signs(self.coverage, with_policies=bool(config.session))
        self._columns, self._parents = known[key]

    def refusal(self, named: Iterable[Access]) -> str | None:
        """Why a statement that makes these accesses is refused, if it is."""
        named, coverage = set(named), self.coverage

        def is_filtered(access: Access) -> bool:  # A view's own filter covers what it reads.
            return access.action is Action.READ and bool(coverage.filters(access.table or ""))

        names = {
            access.table or ""
            for access in coverage.lineage.follow(named, until=is_filtered)
            if access in named or _shows_or_changes_rows(access)
        }
        tables = (table for name in sorted(names) for table in self._catalog.find(name))
        return next(filter(None, map(self._problem, tables)), None)

    def _problem(self, table: Table) -> str | None:
        if column := next((name for name in table.columns if name in self._columns), None):
            sign = f"the column {column}, by which {self._columns[column]} is filtered"
        elif table.name in self._parents:
            sign = f"a foreign key to {self._parents[table.name]}, which is filtered"
        else:
            return None
        if table.query is not None or table.mirrors or self._is_declared(table):
            return None
        how = "row-level security" if self._config.session else "a filter in row_filters"
        return (
            f"{table.name} has {sign}, but nothing limits its own rows. The tool's owner must give "
            f"it {how}, or list it in shared_tables if every run may use all of it."
        )

    def _is_declared(self, table: Table) -> bool:
        return (
            name_key(table.name) in self._shared
            or bool(self.coverage.filters(table.name))
            or bool(self._config.session and table.row_security)
            or any(self._is_declared(self._catalog.tables[name]) for name in table.parents)
        )


def _find_signs(coverage: FilterCoverage, *, with_policies: bool) -> _TenantSigns:
    signs = _TenantSigns({}, {})
    for table in coverage.catalog.tables.values():
        conditions = [(each.condition, each.columns) for each in coverage.filters(table.name)]
        conditions += [(each, frozenset()) for each in table.policies if with_policies]
        for column in (c for each in conditions for c in _owner_columns(table, *each)):
            signs.columns.setdefault(column, table.name)
        for key in table.referenced_by if conditions else ():
            signs.parents.setdefault(key.child, table.name)
    return signs


def _shows_or_changes_rows(access: Access) -> bool:
    """Whether an access shows or changes rows. Adding rows, as to an audit table, does neither."""
    changes = access.event not in (None, TriggerEvent.INSERT)
    return not access.inherited and (access.action is not Action.WRITE or changes)


def _owner_columns(table: Table, condition: str, own: Set[str]) -> Iterator[str]:
    """The columns by which a condition tells whose a row is. Every table can have an `id`.

    `own` are its mentions of the table's columns, if they are known.
    """
    name = table.name.rpartition(".")[2]
    columns = [column for column in table.columns if column in own] or table.columns
    terms = re.split(r"\b(?:and|or)\b", condition, flags=re.I)
    for term in [*filter(_DEPENDS_ON_THE_RUN.search, terms)] or terms:
        code = _TEXT_OR_PLACEHOLDER.sub(" ", term)
        code = _QUALIFIED.sub(lambda c: c[0] if name_key(c[1]) == name_key(name) else " ", code)
        yield from (column for column in mentioned(columns, words(code)) if column != "id")
