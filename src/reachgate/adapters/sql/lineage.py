"""What a statement really touches: its own tables and columns, and all that the catalog adds.

Each step is one access, such as reading a column or deleting rows. A step leads to other steps
through views, generated columns, partitions, full-text indexes, foreign keys and triggers.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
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
from reachgate.adapters.sql.routines import called_accesses, code_accesses, tables_in
from reachgate.adapters.sql.statements.analysis import Analysis, TableUse
from reachgate.adapters.sql.statements.scopes import is_system_table
from reachgate.adapters.sql.views import analyse_view
from reachgate.base.enums import Action
from reachgate.policy.resources import COLUMN, EVERY_COLUMN, TABLE, Resource

READ, WRITE = Action.READ, Action.WRITE


def accesses(uses: Iterable[TableUse]) -> Iterator[Access]:
    """The accesses that a statement names."""
    for use in uses:
        yield from (Access(use.table, None, action) for action in use.actions)
        yield from (Access(use.table, name_key(column), how) for column, how in use.columns)
        written = [name_key(column) for column, how in use.columns if how is WRITE]
        for event in use.events:
            columns: Sequence[str | None] = written if event is TriggerEvent.UPDATE else ()
            yield from (Access(use.table, column, WRITE, event) for column in columns or [None])
        if any(how is READ for _, how in use.columns):
            yield Access(use.table, None, READ)


_steps: WeakKeyDictionary[Catalog, dict[Access, frozenset[Access]]] = WeakKeyDictionary()


class Lineage:
    """Follows accesses through one catalog."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._steps = _steps.setdefault(catalog, {})

    def follow(
        self, start: Iterable[Access], until: Callable[[Access], bool] | None = None
    ) -> set[Access]:
        """These accesses, and all that they lead to. One that meets `until` leads no further."""
        found = set(start)
        waiting = list(found)
        while waiting:
            access = waiting.pop()
            if not (until and until(access)):
                fresh = self._next(access) - found
                found |= fresh
                waiting += fresh
        return found

    def resources(self, found: Iterable[Access]) -> tuple[Resource, ...]:
        """The accesses as rules name them, tables first."""
        resources = set()
        for name, column, action, *_ in found:
            if name is None:
                resources |= {Resource(TABLE, None, action), Resource(COLUMN, None, action)}
            elif column is None:
                resources.add(Resource(TABLE, name, action))
            else:
                exact = (c for table in self.catalog.find(name) for c in table.exact_columns)
                spellings = {c.lower() for c in exact if name_key(c) == column}
                spellings |= set() if self.catalog.is_complete(name) else {column}
                resources |= {Resource(COLUMN, f"{name}.{c}", action) for c in spellings}
        return tuple(sorted(resources, key=lambda r: (r.type != TABLE, r.name or "", r.action)))

    def _next(self, access: Access) -> frozenset[Access]:
        if access in self._steps:
            return self._steps[access]
        tables = self.catalog.find(access.table) if access.table else ()
        steps = frozenset(step for table in tables for step in self._from(table, access))
        if any(access.column in (None, EVERY_COLUMN, *table.columns) for table in tables):
            self._steps[access] = steps  # Names that an agent invents must not fill the memory.
        return steps

    def _from(self, table: Table, access: Access) -> Iterator[Access]:
        column = access.column
        if column == EVERY_COLUMN:
            yield from (access._replace(table=table.name, column=c) for c in table.columns)
        elif column is not None and column not in table.columns:
            return
        yield access._replace(table=table.name)
        yield from (access._replace(table=name, inherited=True) for name in table.parents)
        if access.inherited:
            return
        yield from (access._replace(table=name) for name in table.children)
        if table.opaque:
            yield Access(None, None, access.action)
        for name in table.mirrors:
            yield Access(name, None, access.action)
            if column:
                same_columns = set(table.columns) <= set(self.catalog.tables[name].columns)
                yield Access(name, column if same_columns else EVERY_COLUMN, access.action)
        if column in table.generated and access.action is READ:
            inputs = mentioned(table.columns, words(table.generated[column]))
            yield from (Access(table.name, name, READ) for name in inputs)
        if table.query is not None and column != EVERY_COLUMN:
            yield from self._through_view(table, access)
        if access.event:
            yield from self.effects(table, access)

    def _through_view(self, view: Table, access: Access) -> Iterator[Access]:
        if access.action is Action.EXECUTE:  # Dropping a view leaves its tables as they are.
            return
        code = words(view.query or "")
        if analysis := analyse_view(self.catalog, view, access.column):
            reads = [*accesses(analysis.uses), *self.row_calls(analysis)]
        else:
            reads = [
                Access(table.name, column, READ)
                for table in tables_in(self.catalog, code)
                for column in (None, EVERY_COLUMN)
            ]
        if access.action is READ:
            yield from reads
            if self._any_hidden(reads):
                yield Access(None, None, READ)
            yield from called_accesses(self.catalog, code, None)
        elif self.catalog.settings.dialect != "sqlite":  # SQLite writes to a view by triggers only.
            for read in reads:
                if (read.column is None) == (access.column is None):
                    yield Access(read.table, read.column, WRITE, access.event)

    def _any_hidden(self, reads: Iterable[Access]) -> bool:
        """Whether a view reads something that MySQL's catalog hides, which may be another view."""
        settings = self.catalog.settings
        return settings.dialect == "mysql" and any(
            not self.catalog.find(name) and not is_system_table(name, settings)
            for name in filter(None, {read.table for read in reads})
        )

    def row_calls(self, analysis: Analysis) -> Iterator[Access]:
        """The whole rows that PostgreSQL passes to functions that are written as `u.name`."""
        for name, tables, _ in analysis.qualified_names:
            if name in self.catalog.row_functions:
                yield from (
                    Access(table, EVERY_COLUMN, READ)
                    for table in tables
                    if not self.catalog.has_column(table, name)
                )

    def effects(self, table: Table, access: Access) -> Iterator[Access]:
        """What a change to a table's rows sets off: cascades and triggers."""
        event, column = access.event, access.column
        if table.replaces_rows and event in (TriggerEvent.INSERT, TriggerEvent.UPDATE):
            yield Access(table.name, None, WRITE, TriggerEvent.DELETE)
        if event is TriggerEvent.UPDATE and column:
            for name, expression in table.generated.items():
                if mentioned([column], words(expression)):
                    yield Access(table.name, name, WRITE, event)
        for key in table.referenced_by:
            if rule := key.rule_for(access):
                yield Access(key.child, None, WRITE)
                if event is TriggerEvent.DELETE and rule == "CASCADE":
                    yield Access(key.child, None, WRITE, TriggerEvent.DELETE)
                else:
                    yield Access(key.child, key.child_column, WRITE, TriggerEvent.UPDATE)
        for trigger in table.triggers:
            listed = not trigger.columns or mentioned([column or ""], list(trigger.columns))
            if event in trigger.events and (event is not TriggerEvent.UPDATE or listed):
                yield from code_accesses(self.catalog, trigger.body, table)
                yield from called_accesses(self.catalog, words(trigger.body or ""), table)
