"""What rates and budgets have used."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal

from sqlalchemy import BigInteger, bindparam, func, select

from reachgate.policy.counter_key import CounterKey
from reachgate.policy.facts import Charge, Counter
from reachgate.policy.limits import total
from reachgate.policy.memory import CLOCK_SLACK
from reachgate.store.chain import chain_of
from reachgate.store.engine.locks import operation_lock
from reachgate.store.engine.prepared import Lookup, Prepared
from reachgate.store.engine.transaction import Transaction, from_micros, to_micros
from reachgate.store.schema import counters, delete_some, hidden_entries, hits, window_counts
from reachgate.store.tables.windows import Window, count_name

_USED = Lookup(counters, select(counters), counters.c.key)
_COUNT = Lookup(window_counts, select(window_counts), window_counts.c.name)
_HIDDEN = Lookup(hidden_entries, select(hidden_entries), hidden_entries.c.digest)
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
_EXPIRED = (hits.c.key == bindparam("key")) & (hits.c.expires_at <= bindparam("now"))
_EXPIRE_EVERY = 16
"""One call in this many deletes expired hits, and up to 20 times as many as were added."""
_EXPIRE = Prepared(delete_some(hits, _EXPIRED, 20 * _EXPIRE_EVERY))
_ALL_HITS = select(func.count().label("hits")).where(hits.c.key == bindparam("key"))
_COUNT_OF_KEY = Prepared(_ALL_HITS)
_COUNT_OF_OPERATION = Prepared(_ALL_HITS.where(hits.c.operation == bindparam("operation")))
_DELETE_HIT = hits.delete().where(
    hits.c.key == bindparam("key"), hits.c.request_id == bindparam("request_id")
)


def hide_entry(tx: Transaction, key: CounterKey) -> None:
    """Replace an entry by its digest in the keys of all its agent's counters, now and later."""
    tx.lock(chain_of(key.agent_id))
    digest = _entry_digest(tx, key)
    tx.insert_new(hidden_entries, [{"digest": digest}])
    ending = json.dumps([key.per, key.entry])[1:]
    for table in (counters, hits):
        query = select(table.c.key).where(table.c.key.endswith(ending, autoescape=True))
        for found in (CounterKey.parse(row.key) for row in tx.rows(query.distinct())):
            if (found.agent_id, found.per, found.entry) == (key.agent_id, key.per, key.entry):
                hidden = _hidden(found, digest)
                tx.run(table.update().where(table.c.key == found).values(key=hidden))
    tx.run(window_counts.delete().where(window_counts.c.name.endswith(ending, autoescape=True)))


def _entry_digest(tx: Transaction, key: CounterKey) -> str:
    return tx.digest("entry", key.agent_id, key.per or "", key.entry or "")


def _hidden(key: CounterKey, digest: str) -> CounterKey:
    return key.with_entry(f"(erased {digest})")


def _as_stored(tx: Transaction, counter: Counter) -> Counter:
    key = counter.key
    if key.has_hashed_entry:  # With no key in the hash, one could try every phone number.
        return counter._replace(key=key.with_entry(f"…{_entry_digest(tx, key)[:24]}"))
    if key.entry is not None and tx.lookup(_HIDDEN, digest := _entry_digest(tx, key)):
        return counter._replace(key=_hidden(key, digest))
    return counter


def spent(tx: Transaction, counter: Counter) -> Decimal:
    counter = _as_stored(tx, counter)
    _lock(tx, counter)
    if counter.window:
        rows = tx.rows(_HITS, key=counter.key, now=tx.now_micros)
    else:
        rows = [(row.operation, row.used) for row in tx.lookup(_USED, counter.key)]
    return total(Decimal(used) for operation, used in rows if operation in counter.operations)


def full_until(tx: Transaction, counter: Counter, calls: int, request_id: str) -> datetime | None:
    """When the window next has room, or None if it has room now."""
    counter = _as_stored(tx, counter)
    until = _full_until(tx, counter, calls, request_id)
    if until is None:
        return None
    latest = tx.now + timedelta(seconds=counter.window or 0)
    if tx.writes and tx.row(_ANY_LATER, key=counter.key, now=to_micros(latest + CLOCK_SLACK)):
        # The clock was ahead when these calls were counted. They count as if they were made now.
        if _can_use_redis(counter):
            Window(tx, counter, request_id).invalidate()
        _lock(tx, counter)
        later = (hits.c.key == counter.key) & (hits.c.expires_at > to_micros(latest))
        tx.run(hits.update().where(later).values(expires_at=to_micros(latest)))
    return latest if until > latest + CLOCK_SLACK else until


def _full_until(tx: Transaction, counter: Counter, calls: int, request_id: str) -> datetime | None:
    if _can_use_redis(counter):
        until = Window(tx, counter, request_id).full_until(calls)
        if until is not None:
            return from_micros(until) if until else None
    _lock(tx, counter)
    counted = tx.lookup(_COUNT, count_name(counter))
    if counted and counted[0].hits < calls:
        return None
    window = {"key": counter.key, "now": tx.now_micros, "skip": calls - 1}
    # If it is not full with other limits' operations, the slower query is not needed.
    row = tx.row(_NTH_NEWEST, **window) and tx.row(
        _NTH_NEWEST.statement.where(hits.c.operation.in_(counter.operations)), **window
    )
    if row is None and tx.writes:
        _recount(tx, counter, request_id)
    return row and from_micros(row.expires_at)


def _recount(tx: Transaction, counter: Counter, request_id: str) -> None:
    """Count a window's rows. Expired ones count too, as the clock may yet be set back."""
    if _can_use_redis(counter):
        Window(tx, counter, request_id).invalidate()
    tx.write(_EXPIRE, key=counter.key, now=tx.now_micros)
    if counter.key.is_shared:
        [row] = tx.rows(_COUNT_OF_OPERATION, key=counter.key, operation=min(counter.operations))
    else:
        [row] = tx.rows(_COUNT_OF_KEY, key=counter.key)
    _set_count(tx, counter, row.hits)


def _set_count(tx: Transaction, counter: Counter, number: int) -> None:
    name = count_name(counter)
    row = {"name": name, "hits": number, "expires_at": _expiry(tx, counter)}
    cached = [_COUNT.one.row_type(**row)]
    tx.write_through(tx.upserting(window_counts), row, {(_COUNT, name): cached})


def _expiry(tx: Transaction, counter: Counter) -> int:
    """When a call that is made now leaves the window."""
    return tx.now_micros + int((counter.window or 0) * 1_000_000)


def keys_like(tx: Transaction, prefix: str) -> Iterator[str]:
    for table in (counters, hits):
        query = select(table.c.key).where(table.c.key.startswith(prefix, autoescape=True))
        yield from (key for (key,) in tx.rows(query.distinct()) if key.startswith(prefix))


def copy_run(tx: Transaction, old_id: str, new_id: str) -> None:
    """Start a new root run's counters at those of an old one."""
    period = CounterKey.run_period(old_id)
    for row in tx.rows(select(counters).where(counters.c.key.contains(period, autoescape=True))):
        if (key := CounterKey.parse(row.key)).period == period:
            _add(tx, key.in_run(new_id), row.operation, Decimal(row.used))


def charge(tx: Transaction, charges: Iterable[Charge], request_id: str) -> None:
    for charged, operation, amount in charges:
        counter = _as_stored(tx, charged)
        if counter.window:
            _add_hit(tx, counter, operation, request_id)
        else:
            _add(tx, counter.key, operation, amount)


def refund(tx: Transaction, charges: Iterable[Charge], request_id: str) -> None:
    for charged, operation, amount in charges:
        counter = _as_stored(tx, charged)
        if counter.window:
            if _can_use_redis(counter):
                Window(tx, counter, request_id).refund()
            tx.run(_DELETE_HIT, key=counter.key, request_id=request_id)
        else:
            _add(tx, counter.key, operation, amount.copy_negate())


def _can_use_redis(counter: Counter) -> bool:
    return counter.key.is_shared and not counter.key.shadow


def _lock(tx: Transaction, counter: Counter) -> None:
    """Lock a shared counter. Any other counter is an agent's, and its call holds that lock."""
    if counter.key.is_shared:
        tx.lock(*map(operation_lock, counter.operations))


def _add_hit(tx: Transaction, counter: Counter, operation: str, request_id: str) -> None:
    if _can_use_redis(counter):
        Window(tx, counter, request_id).take()
    counted = tx.lookup(_COUNT, count_name(counter))
    if counted:
        _set_count(tx, counter, counted[0].hits + 1)
    if not counted or counted[0].hits % _EXPIRE_EVERY == _EXPIRE_EVERY - 1:
        tx.write(_EXPIRE, key=counter.key, now=tx.now_micros)
    end = _expiry(tx, counter)
    tx.insert(hits, key=counter.key, expires_at=end, request_id=request_id, operation=operation)


def _add(tx: Transaction, key: CounterKey, operation: str, amount: Decimal) -> None:
    _lock(tx, Counter(key, {operation}, None))
    rows = {row.operation: row for row in tx.lookup(_USED, key)}
    used = total([Decimal(rows[operation].used if operation in rows else 0), amount])
    row = {"key": key, "operation": operation, "used": str(used)}
    rows[operation] = _USED.one.row_type(**row)
    tx.write_through(tx.upserting(counters), row, {(_USED, key): list(rows.values())})
