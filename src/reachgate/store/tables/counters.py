"""What rates and budgets have used."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal

from sqlalchemy import BigInteger, bindparam, func, select

from reachgate.policy.counter_key import CounterKey
from reachgate.policy.facts import Charge, Counter
from reachgate.policy.limits import total
from reachgate.policy.memory import CLOCK_SLACK
from reachgate.store.engine.locks import operation_lock
from reachgate.store.engine.prepared import Prepared
from reachgate.store.engine.transaction import Transaction, from_micros, to_micros
from reachgate.store.schema import counters, delete_some, hits
from reachgate.store.tables.windows import Window

_USED = Prepared(
    select(counters.c.operation, counters.c.used).where(counters.c.key == bindparam("key"))
)
_LIVE = (hits.c.key == bindparam("key")) & (hits.c.expires_at > bindparam("now"))
_HITS = (
    select(hits.c.operation, func.count().label("calls")).where(_LIVE).group_by(hits.c.operation)
)
_NTH_NEWEST = Prepared(
    select(hits.c.expires_at)
    .where(_LIVE)
    .order_by(hits.c.expires_at.desc())
    .limit(1)
    .offset(bindparam("skip", type_=BigInteger))
)
_ANY_LATER = Prepared(select(hits.c.expires_at).where(_LIVE).limit(1))
_LEFT = (hits.c.key == bindparam("key")) & (hits.c.expires_at <= bindparam("now"))
_EXPIRE = Prepared(delete_some(hits, _LEFT, 20))  # Each call adds only one.
_FORGET = hits.delete().where(
    hits.c.key == bindparam("key"), hits.c.request_id == bindparam("request_id")
)


def spent(tx: Transaction, counter: Counter) -> Decimal:
    _take_turns(tx, counter)
    if counter.window:
        rows = tx.rows(_HITS, key=counter.key, now=to_micros(tx.now))
    else:
        rows = tx.rows(_USED, key=counter.key)
    return total(Decimal(used) for operation, used in rows if operation in counter.operations)


def full_until(tx: Transaction, counter: Counter, calls: int, request_id: str) -> datetime | None:
    """When the window next has room, or None if it has room now."""
    until = _full_until(tx, counter, calls, request_id)
    if until is None:
        return None
    latest = tx.now + timedelta(seconds=counter.window or 0)
    if tx.writes and tx.row(_ANY_LATER, key=counter.key, now=to_micros(latest + CLOCK_SLACK)):
        # The clock was ahead when these calls were counted. They count as if they were made now.
        if _can_use_redis(counter):
            Window(tx, counter, request_id).withdraw()
        _take_turns(tx, counter)
        later = (hits.c.key == counter.key) & (hits.c.expires_at > to_micros(latest))
        tx.run(hits.update().where(later).values(expires_at=to_micros(latest)))
    return latest if until > latest + CLOCK_SLACK else until


def _full_until(tx: Transaction, counter: Counter, calls: int, request_id: str) -> datetime | None:
    if _can_use_redis(counter):
        until = Window(tx, counter, request_id).full_until(calls)
        if until is not None:
            return from_micros(until) if until else None
    _take_turns(tx, counter)
    window = {"key": counter.key, "now": to_micros(tx.now), "skip": calls - 1}
    if tx.row(_NTH_NEWEST, **window) is None:  # Not full, even with other limits' operations.
        return None
    row = tx.row(_NTH_NEWEST.statement.where(hits.c.operation.in_(counter.operations)), **window)
    return row and from_micros(row.expires_at)


def keys_like(tx: Transaction, prefix: str) -> Iterator[str]:
    for table in (counters, hits):
        query = select(table.c.key).where(table.c.key.startswith(prefix, autoescape=True))
        yield from (key for (key,) in tx.rows(query.distinct()) if key.startswith(prefix))


def charge(tx: Transaction, charges: Iterable[Charge], request_id: str) -> None:
    for counter, operation, amount in charges:
        if counter.window:
            if _can_use_redis(counter):
                Window(tx, counter, request_id).take()
            tx.run(_EXPIRE, key=counter.key, now=to_micros(tx.now))
            end = to_micros(tx.now + timedelta(seconds=counter.window))
            tx.insert(
                hits, key=counter.key, expires_at=end, request_id=request_id, operation=operation
            )
        else:
            _add(tx, counter.key, operation, amount)


def refund(tx: Transaction, charges: Iterable[Charge], request_id: str) -> None:
    for counter, operation, amount in charges:
        if counter.window:
            if _can_use_redis(counter):
                Window(tx, counter, request_id).give_back()
            tx.run(_FORGET, key=counter.key, request_id=request_id)
        else:
            _add(tx, counter.key, operation, amount.copy_negate())


def _can_use_redis(counter: Counter) -> bool:
    return counter.key.is_shared and not counter.key.shadow


def _take_turns(tx: Transaction, counter: Counter) -> None:
    """Any other counter is an agent's, whose lock its call holds."""
    if counter.key.is_shared:
        tx.lock(*map(operation_lock, counter.operations))


def _add(tx: Transaction, key: CounterKey, operation: str, amount: Decimal) -> None:
    used = total([spent(tx, Counter(key, {operation}, None)), amount])
    tx.put(counters, key=key, operation=operation, used=str(used))
