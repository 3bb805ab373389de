"""Statements on the path of every call: SQLAlchemy compiles each once, and a driver runs it.

That takes a fifth of the time of `Connection.execute`. It works because every column is plain text
or an integer, which need no conversion.
"""

from collections import namedtuple
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, TypeAlias

from sqlalchemy import ARRAY, Column, Connection, Dialect, Select, Table, Text, any_, bindparam

Row: TypeAlias = Any
"""A named tuple, or SQLAlchemy's row, which acts as one."""


class Prepared:
    """A statement to keep in a module's constant. A write sets the columns that it is given."""

    def __init__(self, statement: Any) -> None:
        self.statement = statement
        self._compiled: dict[tuple[str, ...], tuple[str, dict[str, Any], list[str]]] = {}

    @cached_property
    def row_type(self) -> Any:
        return namedtuple("Row", self.statement.selected_columns.keys(), rename=True)

    def bind(self, dialect: Dialect, values: Mapping[str, Any]) -> tuple[str, list[Any]]:
        """The SQL and its parameters. The dialect must have positional parameters."""
        key = (dialect.name, *values)
        if key not in self._compiled:
            compiled = self.statement.compile(dialect=dialect, column_keys=list(values))
            constants = {k: v for k, v in compiled.params.items() if k not in values}
            self._compiled[key] = compiled.string, constants, compiled.positiontup
        sql, constants, order = self._compiled[key]
        return sql, [*map((constants | dict(values) if constants else values).get, order)]


class Lookup:
    """A query that most calls make, so that its rows are cached. See `Transaction.lookup`.

    It reads one table: the rows whose `column` equals a key, or with no column all rows.
    """

    def __init__(
        self,
        table: Table,
        query: Select[*tuple[Any, ...]],
        column: Column[str] | None = None,
        parameters: tuple[str, ...] = (),
    ) -> None:
        """`parameters` names the query's own bound parameters."""
        self.table = table
        self.column = None if column is None else column.name
        self.parameters = parameters
        self.one = self.many = Prepared(query)
        if column is not None:
            self.one = Prepared(query.where(column == bindparam("key")))
            self.many = Prepared(query.where(column == any_(bindparam("keys", type_=ARRAY(Text)))))


CacheKey: TypeAlias = tuple[Lookup, str, tuple[Any, ...]]
"""A lookup, its key, and the values of its parameters."""


class RowCache:
    """The rows of lookups. It is emptied whenever it grows past its size."""

    MAX_CHARACTERS = 16 << 20
    _OVERHEAD = 500
    """What an entry, or a row, is counted as besides its text."""

    def __init__(self) -> None:
        self.tables: dict[Table, dict[CacheKey, list[Row]]] = {}
        self._size = 0

    def put(self, key: CacheKey, rows: list[Row]) -> None:
        if self._size > self.MAX_CHARACTERS:
            self.clear()
        entries = self.tables.setdefault(key[0].table, {})
        if len(rows) > len(entries.get(key, ())) or key not in entries:
            self._size += len(key[1]) + self._OVERHEAD * (1 + len(rows)) + _characters(rows)
        entries[key] = rows

    def clear(self) -> None:
        self.tables.clear()
        self._size = 0


def _characters(rows: Iterable[Row]) -> int:
    return sum([len(value) for row in rows for value in row if type(value) is str])


def raw_connection(connection: Connection) -> Any:
    """sqlite3's or psycopg's own connection."""
    return connection.connection.driver_connection
