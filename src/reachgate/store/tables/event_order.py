"""The order of the event stream: one number for each record, given after its commit.

On PostgreSQL a record's position is taken before its commit, so positions become visible out of
order, and a rollback leaves a hole. But each chain grows under a lock, with no holes. So a reader
of the stream finds the chains that have grown, and numbers their new records. The numbers are
given under one lock that no call takes, and they never change.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import func, select

from reachgate.store.engine.prepared import Row
from reachgate.store.engine.transaction import Transaction
from reachgate.store.schema import chains, event_chains, event_order, records

LOCK = "events"
_NUMBERED = func.coalesce(event_chains.c.seq, 0)
_FIRST_NEW = (
    select(records.c.id)
    .where(records.c.chain == chains.c.name, records.c.seq > _NUMBERED)
    .order_by(records.c.seq)
    .limit(1)
    .correlate(chains, event_chains)
    .scalar_subquery()
)
_GROWN = (
    select(chains.c.name, chains.c.seq, _NUMBERED.label("numbered"), _FIRST_NEW.label("position"))
    .outerjoin_from(chains, event_chains, event_chains.c.name == chains.c.name)
    .where(chains.c.seq > _NUMBERED)
)
_NEW = (
    select(records.c.chain, records.c.seq, _NUMBERED.label("numbered"))
    .outerjoin_from(records, event_chains, event_chains.c.name == records.c.chain)
    .where(records.c.seq > _NUMBERED)
    .order_by(records.c.id)
)
_ITS_RECORD = (records.c.chain == event_order.c.name) & (records.c.seq == event_order.c.last)
_calls = records.alias("calls")
_CALLED = (
    select(_calls.c.operation)
    .where(_calls.c.request_id == records.c.request_id, _calls.c.disposition.is_not(None))
    .limit(1)
    .scalar_subquery()
    .label("called")
)


class ChainPart(NamedTuple):
    """What one number stands for: a record, or records that left before they had a number."""

    name: str
    first: int
    last: int


def last_number(tx: Transaction) -> int:
    return int(tx.rows(select(func.max(event_order.c.number)))[0][0] or 0)


def unnumbered(tx: Transaction, limit: int) -> list[ChainPart]:
    """The oldest records that have no number. The transaction must read from one snapshot."""
    grown = tx.rows(_GROWN)
    parts = [ChainPart(row.name, row.numbered + 1, row.seq) for row in grown if not row.position]
    if positions := [row.position for row in grown if row.position]:
        reached: dict[str, int] = {}
        for row in tx.rows(_NEW.where(records.c.id >= min(positions)).limit(limit)):
            if (expected := reached.get(row.chain, row.numbered) + 1) < row.seq:
                parts.append(ChainPart(row.chain, expected, row.seq - 1))
            parts.append(ChainPart(row.chain, row.seq, row.seq))
            reached[row.chain] = row.seq
    return parts


def add(tx: Transaction, parts: Sequence[ChainPart], after: int) -> None:
    """Give out the numbers that follow `after`, unless another reader has done so meanwhile."""
    tx.lock(LOCK)
    if last_number(tx) != after:
        return
    tag = os.urandom(4).hex()
    rows = [{"number": n, "tag": tag, **part._asdict()} for n, part in enumerate(parts, after + 1)]
    for row in rows:
        tx.insert(event_order, **row)
    for name, seq in {part.name: part.last for part in parts}.items():
        tx.put(event_chains, name=name, seq=seq)


def tag_of(tx: Transaction, number: int) -> str | None:
    """A random text that was stored with a number. Another store has another for that number."""
    row = tx.row(select(event_order.c.tag).where(event_order.c.number == number))
    return row and row.tag


def following(tx: Transaction, number: int, limit: int) -> Sequence[Row]:
    """The next numbers, each with the columns of its record. They are None if it is gone.

    `called` is the operation of the record's call, which the record of an outcome does not repeat.
    """
    query = select(event_order, records, _CALLED).outerjoin_from(event_order, records, _ITS_RECORD)
    query = query.where(event_order.c.number > number)
    return tx.rows(query.order_by(event_order.c.number).limit(limit))
