"""A database's catalog: its tables, and the definitions that connect one table to another.

Each kind of session reads it into these values. Tables have the names that rules give them.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from reachgate.adapters.sql.config import ParseSettings
from reachgate.base.enums import Action
from reachgate.policy.rules.ids import without_accents

_WORD = re.compile(r"[\w$]+|\S")
_TRIGGER_EVENTS = re.compile(r"\b(?:INSERT|UPDATE|DELETE|TRUNCATE)\b.*?\b(?:ON|TO)\b", re.I | re.S)
_CHANGING_ACTIONS = ("CASCADE", "SET NULL", "SET DEFAULT")
TOOL_ROLE = 0
"""In place of a PostgreSQL role's oid, the role that the tool connects as."""


class TriggerEvent(StrEnum):
    """A kind of change to a table's rows."""

    INSERT = "insert"
    UPDATE = "update"
    DELETE = "delete"
    TRUNCATE = "truncate"


class Access(NamedTuple):
    """One access to a table, or to one of its columns."""

    table: str | None
    """None if the catalog does not tell which. It is then any table, and any column."""
    column: str | None
    action: Action
    event: TriggerEvent | None = None
    inherited: bool = False
    """Whether it was reached from a partition. It then does not extend to the other partitions."""


class Trigger(NamedTuple):
    """Code that runs when a table changes. A PostgreSQL rule is one too."""

    events: frozenset[TriggerEvent]
    columns: frozenset[str]
    """The columns of `UPDATE OF`. Empty if every update fires it."""
    body: str | None
    """None if the tool's database role may not see it."""
    is_after: bool = False
    is_rule: bool = False

    @classmethod
    def from_definition(cls, definition: str) -> "Trigger":
        """The trigger that a CREATE TRIGGER or CREATE RULE statement defines."""
        rest = re.sub(r'^\s*CREATE\b.*?\b(TRIGGER|RULE)\s+"(?:[^"]|"")*"', "", definition, count=1)
        header = _TRIGGER_EVENTS.search(rest)
        if header is None or re.search(r"--|/\*", rest[: header.end()]):
            return cls(frozenset(TriggerEvent), frozenset(), definition)
        named = words(header[0])
        events = frozenset(event for event in TriggerEvent if event in named)
        columns = named[named.index("of") + 1 :] if "of" in named else ()
        is_after = words(rest[: header.start()])[-1:] == ["after"]
        is_rule = definition.startswith("CREATE RULE")
        return cls(events, frozenset(columns), rest[header.end() :], is_after, is_rule)


class ForeignKey(NamedTuple):
    """One column of a foreign key, as the table that it references sees it."""

    child: str
    child_column: str
    column: str
    """The referenced column."""
    on_delete: str
    on_update: str
    """The action as SQL spells it, such as `CASCADE` or `SET NULL`."""
    constraint: str
    """The same for all columns of one of the child's keys."""

    def rule_for(self, change: Access) -> str | None:
        """The action, if this change to the referenced table makes it change the child's rows."""
        is_updated = change.event is TriggerEvent.UPDATE and change.column in (None, self.column)
        rule = self.on_update if is_updated else None
        rule = self.on_delete if change.event is TriggerEvent.DELETE else rule
        return rule if rule in _CHANGING_ACTIONS else None


@dataclass(eq=False)
class Table:
    """A table or a view. Its columns are named by their `name_key`."""

    name: str
    columns: list[str] = field(default_factory=list)
    exact_columns: list[str] = field(default_factory=list)
    """The columns as the database spells them."""
    types: dict[str, str] = field(default_factory=dict)
    """Each column's type, on MySQL."""
    primary_key: list[str] = field(default_factory=list)
    """Its `exact_columns`, on PostgreSQL and SQLite."""
    transactional: bool = True
    materialized: bool = False
    generated: dict[str, str] = field(default_factory=dict)
    """The expression of each generated column."""
    query: str | None = None
    """The query that defines a view."""
    opaque: bool = False
    """Whether it shows other tables' rows, and the catalog does not say which."""
    partial: bool = False
    """Whether it may have more columns, which the tool's database role cannot see."""
    mirrors: list[str] = field(default_factory=list)
    """The tables whose data it holds in another form, as a full-text index does."""
    parents: list[str] = field(default_factory=list)
    children: list[str] = field(default_factory=list)
    """Its partitions, and the tables that inherit from it."""
    triggers: list[Trigger] = field(default_factory=list)
    referenced_by: list[ForeignKey] = field(default_factory=list)
    replaces_rows: bool = False
    """Whether a conflict deletes the older row, as with SQLite's ON CONFLICT REPLACE."""

    # What PostgreSQL's row-level security depends on.
    oid: int = 0
    owner: int = TOOL_ROLE
    row_security: bool = False
    policies: list[str] = field(default_factory=list)
    """Their conditions."""
    security_invoker: bool = False
    sources: list[str] = field(default_factory=list)
    """The tables that a view's query names."""

    def add_column(self, name: str, expression: str | None = None) -> None:
        self.columns.append(name_key(name))
        self.exact_columns.append(name)
        if expression:
            self.generated[name_key(name)] = expression


@dataclass(eq=False)
class Catalog:
    """The catalog at one moment. It is not changed after it has been read."""

    settings: ParseSettings
    tables: dict[str, Table] = field(default_factory=dict)
    functions: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    """The bodies of the database's own functions by `name_key`. None for a hidden body."""
    row_functions: frozenset[str] = frozenset()
    """The functions that PostgreSQL can call on a row, written as `row.function`."""
    definers: dict[str, list[int]] = field(default_factory=dict)
    """The owners of PostgreSQL's SECURITY DEFINER functions, by `name_key`."""
    _by_key: dict[str, list[Table]] = field(default_factory=lambda: defaultdict(list))

    def name(self, schema: str, table: str) -> str:
        """A table's name in rules."""
        name = self.settings.fold(table, quoted=True)
        return name if schema == self.settings.schema else f"{schema}.{name}"

    def add(self, schema: str, table: str) -> Table:
        """The table of this name, which is added if it is new."""
        name = self.name(schema, table)
        if name not in self.tables:
            self.tables[name] = Table(name)
            self._by_key[name_key(name)].append(self.tables[name])
        return self.tables[name]

    def is_complete(self, table: str) -> bool:
        """Whether the catalog has this table with all its columns."""
        return any(found.columns and not found.partial for found in self.find(table))

    def has_column(self, table: str, column: str) -> bool:
        """Whether a PostgreSQL table has a column of exactly this name."""
        return table in self.tables and column in self.tables[table].exact_columns

    def find(self, name: str) -> Sequence[Table]:
        """The tables that a name can mean. Some MySQL servers ignore a name's letter case."""
        if name in self.tables:
            return [self.tables[name]]
        return self._by_key.get(name_key(name), ())


def name_key(name: str) -> str:
    """A name without letter case and accents, which some databases ignore."""
    return name.lower() if name.isascii() else without_accents(name)


def words(code: str) -> list[str]:
    """The words and signs of some code, without quotation marks. Words in strings count too."""
    return [word for word in _WORD.findall(name_key(code)) if word not in "\"'`[]"]


def mentioned(names: Iterable[str], code: Sequence[str]) -> list[str]:
    """The names whose words all occur in this code's `words`."""
    present = set(code)
    return [name for name in names if present.issuperset(words(name))]
