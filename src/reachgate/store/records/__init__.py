"""The records of the trace: `kinds` has their types, and `codec` has their stored form."""

from collections.abc import Iterator

from sqlalchemy import bindparam, func, select

from reachgate.store.engine.prepared import Prepared
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.codec import decode
from reachgate.store.records.kinds import Record
from reachgate.store.schema import records

_PAGE = 200
_AFTER = (
    select(records).where(records.c.id > bindparam("after")).order_by(records.c.id).limit(_PAGE)
)
_ALL = Prepared(_AFTER)
_OF_TRACE = Prepared(_AFTER.where(records.c.trace_id == bindparam("trace_id")))
# `+ 0` keeps PostgreSQL on the index of traces, instead of walking back through all ids.
_END = Prepared(
    select(func.max(records.c.id + 0).label("id")).where(
        records.c.trace_id == bindparam("trace_id")
    )
)


def stream(tx: Transaction, trace_id: str | None = None, *, after: int = 0) -> Iterator[Record]:
    """All records in order, or those of one root run and its children, in bounded memory."""
    while True:
        if trace_id is None:
            rows = tx.rows(_ALL, after=after)
        else:
            rows = tx.rows(_OF_TRACE, after=after, trace_id=trace_id)
        yield from map(decode, rows)
        if len(rows) < _PAGE:
            return
        after = rows[-1].id


def end(tx: Transaction, trace_id: str | None = None) -> int:
    """The position of the last record."""
    if trace_id is None:
        return int(tx.rows(select(func.max(records.c.id)))[0][0] or 0)
    return int(tx.rows(_END, trace_id=trace_id)[0].id or 0)
