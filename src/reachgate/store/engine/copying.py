"""Copying every row of a SQLite store into an empty one on PostgreSQL."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from sqlalchemy import Table, func, select

from reachgate.base.errors import Misuse
from reachgate.store.engine.prepared import raw_connection
from reachgate.store.engine.transaction import Transaction
from reachgate.store.schema import about, metadata

_CHARACTERS_AT_ONCE = 4 << 20
"""Within one COPY, the driver buffers all that the server has not taken yet."""


def copy_rows(
    source: Transaction, target: Transaction, progress: Callable[[str], None]
) -> dict[str, int]:
    """Copy all tables, and return each one's row count. Raises Misuse if the target has rows."""
    tables = metadata.sorted_tables
    name_of = target.connection.dialect.identifier_preparer.format_table
    names = ", ".join(map(name_of, tables))
    target.connection.exec_driver_sql(f"LOCK TABLE {names} IN EXCLUSIVE MODE")
    for table in tables:
        if table is not about and target.row(select(table).limit(1)):
            raise Misuse(
                f"The target is in use: its table {table.name} has rows. Nothing was copied. "
                "Name an empty database."
            )
    target.run(about.delete())
    for table in tables:
        progress(table.name)
        _copy(source, target, table)
        if (serial := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(name_of(table), serial.name)
            target.rows(select(func.setval(sequence, func.max(serial))))
    target.connection.exec_driver_sql(f"ANALYZE {names}")
    return count_rows(target)


def count_rows(tx: Transaction) -> dict[str, int]:
    return {
        table.name: tx.rows(select(func.count()).select_from(table))[0][0]
        for table in metadata.sorted_tables
    }


def _copy(source: Transaction, target: Transaction, table: Table) -> None:
    quoting = target.connection.dialect.identifier_preparer
    columns = ", ".join(map(quoting.format_column, table.c))
    statement = f"COPY {quoting.format_table(table)} ({columns}) FROM STDIN"
    rows: Iterator[Any] = iter(source.connection.execute(select(table)))
    for first in rows:
        with raw_connection(target.connection).cursor().copy(statement) as copy:
            sent = 0
            for row in itertools.chain([first], rows):
                copy.write_row(tuple(row))
                sent += sum(len(value) if isinstance(value, str) else 8 for value in row)
                if sent > _CHARACTERS_AT_ONCE:
                    break
