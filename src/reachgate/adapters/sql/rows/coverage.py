"""Which filters apply to each table of a catalog, and what else could show filtered rows."""

from collections.abc import Iterable, Iterator, Sequence

from reachgate.adapters.sql.catalog import Access, Catalog, Table, words
from reachgate.adapters.sql.lineage import Lineage
from reachgate.adapters.sql.routines import called_accesses
from reachgate.adapters.sql.rows.filters import RowFilter
from reachgate.adapters.sql.statements.scopes import is_system_table
from reachgate.base.enums import Action
from reachgate.base.text import did_you_mean
from reachgate.policy.resources import EVERY_COLUMN

ANY_TABLE = "any table"


def missing_tables(catalog: Catalog, filters: Sequence[RowFilter]) -> Iterator[str]:
    """A sentence for each filter whose table the database does not have."""
    for each in filters:
        if not any(table.columns for table in catalog.find(each.table)):
            hint = did_you_mean(each.table, catalog.tables)
            yield f"row_filters names {each.table}, but there is no such table.{hint}"


class FilterCoverage:
    def __init__(self, catalog: Catalog, filters: Sequence[RowFilter]) -> None:
        self.catalog, self.lineage = catalog, Lineage(catalog)
        self._filters: dict[str, list[RowFilter]] = {}
        for each in filters:
            for table in self._with_children(catalog.find(each.table)):
                self._filters.setdefault(table.name, []).append(each)
        self._declared = filters

    def filters(self, name: str) -> list[RowFilter]:
        """The table's own filter, and those of the tables that it is a partition or a child of."""
        return [f for table in self.catalog.find(name) for f in self._filters.get(table.name, ())]

    def behind(self, table: Table) -> str | None:
        """A filtered table whose rows this one shows, and which its own filters do not cover."""
        own = {each.condition for each in self.filters(table.name)}
        family = self._with_children([table])
        for child in family:
            if any(each.condition not in own for each in self.filters(child.name)):
                return child.name
        if own and (table.materialized or table.query is None):
            return None  # It holds rows itself, and the tool's owner has said how to filter them.
        names = {child.name for child in family}
        return self.first_filtered(
            access
            for access in self.lineage.follow(whole_reads([table.name]))
            if access.table not in names and not access.inherited
        )

    def first_filtered(self, found: Iterable[Access]) -> str | None:
        """One of the tables in these accesses that has a filter, or that may show such rows."""
        for name in sorted({access.table or ANY_TABLE for access in found if not access.inherited}):
            is_statistics = is_system_table(name, self.catalog.settings)
            if name == ANY_TABLE or is_statistics or self.filters(name):
                return name
        return None

    def first_deciding(self, found: Iterable[Access]) -> str | None:
        """One of the changed tables that a filter reads, and that has no filter of its own."""
        reads = whole_reads(name for each in self._declared for name in each.reads)
        for each in self._declared:
            reads += called_accesses(self.catalog, words(each.condition), None)
        deciding = {access.table for access in self.lineage.follow(reads) if access.table}
        changed = {access.table for access in found if access.action is not Action.READ}
        return min(
            (name for name in deciding & changed if name and not self.filters(name)), default=None
        )

    def _with_children(self, tables: Sequence[Table]) -> list[Table]:
        found = list(tables)
        for table in found:
            found += [c for name in table.children if (c := self.catalog.tables[name]) not in found]
        return found


def whole_reads(tables: Iterable[str | None]) -> list[Access]:
    return [Access(name, column, Action.READ) for name in tables for column in (None, EVERY_COLUMN)]
