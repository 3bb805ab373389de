"""The trace as it was written: records of every kind, in order."""

from collections.abc import Iterator
from datetime import datetime
from json import loads
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select

from reachgate.store.chain import INDEXED
from reachgate.store.engine.prepared import Prepared, Row
from reachgate.store.engine.transaction import Transaction, from_micros
from reachgate.store.schema import records

_PAGE = 200
_NAMES = ("kind", *INDEXED)
_AFTER = (
    select(records.c.id, records.c.at, *(records.c[name] for name in _NAMES), records.c.body)
    .where(records.c.id > bindparam("after"))
    .order_by(records.c.id)
    .limit(_PAGE)
)
_ALL = Prepared(_AFTER)
_OF_TRACE = Prepared(_AFTER.where(records.c.trace_id == bindparam("trace_id")))
# `+ 0` keeps PostgreSQL on the index of traces, instead of walking back through all ids.
_END = Prepared(
    select(func.max(records.c.id + 0).label("id")).where(
        records.c.trace_id == bindparam("trace_id")
    )
)


class Record(NamedTuple):
    """A column that its kind does not have is empty."""

    position: int
    at: datetime
    kind: str
    agent_id: str
    run_id: str
    trace_id: str
    request_id: str
    parent_request_id: str
    operation: str
    disposition: str
    body: dict[str, Any]


def _load(row: Row) -> Record:
    return Record._make(
        (row.id, from_micros(row.at), *(v or "" for v in row[2:-1]), loads(row.body))
    )


def stream(tx: Transaction, trace_id: str | None = None, *, after: int = 0) -> Iterator[Record]:
    """All of them, or those of one root run and its children. In bounded memory."""
    while True:
        if trace_id is None:
            rows = tx.rows(_ALL, after=after)
        else:
            rows = tx.rows(_OF_TRACE, after=after, trace_id=trace_id)
        yield from map(_load, rows)
        if len(rows) < _PAGE:
            return
        after = rows[-1].id


def end(tx: Transaction, trace_id: str | None = None) -> int:
    """The position of the last one."""
    if trace_id is None:
        return int(tx.rows(select(func.max(records.c.id)))[0][0] or 0)
    return int(tx.rows(_END, trace_id=trace_id)[0].id or 0)
