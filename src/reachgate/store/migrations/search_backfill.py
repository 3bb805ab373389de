"""Making the records and approvals that earlier versions stored searchable."""

import contextlib
from collections.abc import Iterator, Sequence
from json import loads
from typing import Any

from sqlalchemy import Connection, MetaData, Row, Select, Table, bindparam, select

from reachgate.store.records import codec
from reachgate.store.tables import search_texts

_AT_ONCE = 500


def fill_search_texts(connection: Connection) -> None:
    """The tables are read from the database, as a later version's may have more columns."""
    records, approvals, texts = (
        Table(name, MetaData(), autoload_with=connection)
        for name in ("records", "approvals", "search_texts")
    )
    for rows in _batches(connection, select(records).where(records.c.kind.in_(search_texts.KINDS))):
        if readable := list(_text_rows(rows)):
            connection.execute(texts.insert(), readable)
    update = approvals.update().where(approvals.c.id == bindparam("its_id"))
    for rows in _batches(connection, select(approvals.c.id, approvals.c.details)):
        changes = [
            {"its_id": id, "search_text": search_texts.of_approval(loads(details))}
            for id, details in rows
        ]
        connection.execute(update, changes)


def _batches(
    connection: Connection, query: Select[*tuple[Any, ...]]
) -> Iterator[Sequence[Row[*tuple[Any, ...]]]]:
    id = query.selected_columns.id
    page = first = query.order_by(id).limit(_AT_ONCE)
    while rows := connection.execute(page).all():
        yield rows
        page = first.where(id > rows[-1].id)


def _text_rows(rows: Sequence[Row[*tuple[Any, ...]]]) -> Iterator[dict[str, Any]]:
    for row in rows:
        with contextlib.suppress(codec.UnreadableRecord):  # `verify` reports it.
            record = codec.decode(row)
            yield search_texts.row_of(record, row.at, row.seq, search_texts.of_record(record))
