"""Statements on the path of every call: SQLAlchemy compiles each once, and the driver runs it.

That takes a fifth of the time of `Connection.execute`. It works because every column is plain text
or an integer, which need no conversion.
"""

from collections import namedtuple
from collections.abc import Mapping
from typing import Any, TypeAlias

from sqlalchemy import Connection

Row: TypeAlias = Any
"""A named tuple, or SQLAlchemy's row, which acts as one."""


class Prepared:
    """Keep it in a module's constant. An update or an insert sets the columns that it is given."""

    def __init__(self, statement: Any) -> None:
        self.statement = statement
        self._compiled: dict[tuple[str, ...], tuple[str, dict[str, Any], Any]] = {}
        self._row: Any = None

    def rows(self, connection: Connection, values: Mapping[str, Any]) -> list[Row]:
        cursor = self._execute(connection, values)
        if self._row is None:
            self._row = namedtuple("Row", [column[0] for column in cursor.description])  # type: ignore[misc]
        return list(map(self._row._make, cursor.fetchall()))

    def run(self, connection: Connection, values: Mapping[str, Any]) -> int:
        return int(self._execute(connection, values).rowcount)

    def _execute(self, connection: Connection, values: Mapping[str, Any]) -> Any:
        key = (connection.dialect.name, *values)
        if key not in self._compiled:
            compiled = self.statement.compile(dialect=connection.dialect, column_keys=list(values))
            self._compiled[key] = compiled.string, compiled.params, compiled.positiontup
        sql, constants, order = self._compiled[key]
        values = {**constants, **values}
        # sqlite3 lets go of the interpreter for each named parameter, and must wait to get it back.
        return driver(connection).execute(sql, [*map(values.get, order)] if order else values)


def driver(connection: Connection) -> Any:
    """sqlite3's or psycopg's own connection."""
    return connection.connection.driver_connection
