"""The guard's observations. A process indexes each run's once, and then reads only the new ones.

A shadow keeps its own under its publication's id. They are encrypted, since anyone could test a
guess against their digests.
"""

import threading
from base64 import b64decode, b64encode
from typing import NamedTuple

from sqlalchemy import bindparam, case, func, select

from reachgate.policy.guard.observation import UNKNOWN_RESULT, GuardObservation
from reachgate.policy.guard.origins import Origins, RunIndex
from reachgate.store.engine.prepared import CacheKey, Lookup, Prepared, Row
from reachgate.store.engine.transaction import Transaction, inserting
from reachgate.store.schema import observations, runs
from reachgate.store.tables.runs import MAX_CONTINUED, StoredRun, find

LIVE = ""
QUICK_BYTES = 100_000
"""The most bytes of new observations that are indexed inside the write lock."""
_PAGE = 100
_ENTRY_SIZE = 24
"""What an entry of an index counts as in the process's cache, whose unit is a character."""
_UNINDEXED_SIZE = 8
"""The same for each stored character of an observation that is not indexed yet."""
_NONCE_LENGTH = 16

_COLUMNS = observations.c
_NONCE = func.substr(_COLUMNS.digests, 1, _NONCE_LENGTH).label("nonce")
_OF_SHADOW = _COLUMNS.shadow == bindparam("owner")
_LAST_OF_RUN = (
    select(observations)
    .where(_COLUMNS.run_id == runs.c.id, _OF_SHADOW)
    .order_by(_COLUMNS.number.desc())
    .limit(1)
)
_LAST = Lookup(
    observations,
    select(
        runs.c.id,
        *(_LAST_OF_RUN.with_only_columns(c).label(c.name) for c in (_COLUMNS.number, _NONCE)),
    ),
    runs.c.id,
    ("owner",),
)
_IS_NEW = _COLUMNS.number > bindparam("known")
_FROM_KNOWN = Prepared(
    select(
        *(_COLUMNS.number, _NONCE, _COLUMNS.request_id, _COLUMNS.operation),
        case((_IS_NEW, _COLUMNS.digests)).label("digests"),
    )
    .where(_COLUMNS.run_id == bindparam("run"), _OF_SHADOW, _COLUMNS.number >= bindparam("known"))
    .order_by(_COLUMNS.number)
    .limit(_PAGE)
)
_OF_TRACE = Prepared(select(runs.c.id).where(runs.c.trace_id == bindparam("trace_id")))

_Position = tuple[int, str]
"""A row's number, and the random start of its encrypted text. It stands for all rows up to there,
since a row that is written again after a rollback starts differently."""
_START: _Position = 0, ""


class IndexBehind(Exception):
    """A run has too many new observations to index inside the write lock."""


class NewObservation(NamedTuple):
    request_id: str
    operation: str
    seen: GuardObservation
    packed: bytes


class _Cached:
    """A run's index, and the rows that this process has written after those in it.

    Their commit may have failed. So they are indexed only if the last of them is the stored last.
    """

    def __init__(self, is_first: bool) -> None:
        self.index = RunIndex(is_first=is_first)
        self.lock = threading.Lock()
        self.indexed_to(_START)

    def indexed_to(self, position: _Position) -> None:
        self.last_indexed = self.last_written = position
        self.written: list[NewObservation] = []
        self.written_bytes = 0

    @property
    def size(self) -> int:
        return _ENTRY_SIZE * (self.index.size + 50) + _UNINDEXED_SIZE * self.written_bytes


def lookup_of(run_id: str, shadow: str) -> CacheKey:
    """The lookup that `add` makes."""
    return _LAST, run_id, (shadow,)


def add(tx: Transaction, run_id: str, shadow: str, new: NewObservation) -> None:
    """Store an observation. The run's agent must be locked."""
    text = b64encode(
        tx.encrypt_bytes(f"observation {run_id} {new.request_id}", new.packed)
    ).decode()
    before = _last(tx, run_id, shadow)
    after = before[0] + 1, text[:_NONCE_LENGTH]
    row = {
        "run_id": run_id,
        "shadow": shadow,
        "number": after[0],
        "request_id": new.request_id,
        "operation": new.operation,
        "digests": text,
    }
    last = _LAST.one.row_type(run_id, *after)
    tx.write_through(inserting(observations), row, {(_LAST, run_id): [last]}, (shadow,))

    key = _cache_key(run_id, shadow)
    cached: _Cached | None = tx.texts.get(key)
    if cached and cached.lock.acquire(blocking=False):
        try:
            size = cached.written_bytes + len(text)
            if cached.last_written == before and size < QUICK_BYTES and len(cached.written) < _PAGE:
                cached.written.append(new)
                cached.last_written, cached.written_bytes = after, size
                tx.texts.put(key, cached, cached.size)
        finally:
            cached.lock.release()


def origins(
    tx: Transaction, run: StoredRun, shadow: str, *, whole_trace: bool, quick: bool = False
) -> Origins:
    """The origins of a run's values. With `quick`, raises IndexBehind where that takes long."""
    indexes = _indexes(tx, run, shadow, whole_trace, quick)
    for id in run.continues:
        earlier = find(tx, id)
        if earlier and not earlier.closed_by:
            indexes += _indexes(tx, earlier, shadow, whole_trace, quick)
        else:  # Its observations may have been pruned.
            indexes.append(RunIndex.unknown(id, id))
    if len(run.continues) >= MAX_CONTINUED:
        indexes.append(RunIndex.unknown(run.continues[0], run.continues[0]))
    return Origins(indexes)


def _indexes(
    tx: Transaction, run: StoredRun, shadow: str, whole_trace: bool, quick: bool
) -> list[RunIndex]:
    ids = [run.id]
    if whole_trace:
        ids += sorted(
            row.id for row in tx.rows(_OF_TRACE, trace_id=run.trace_id) if row.id != run.id
        )
    first = None if run.continues else run.trace_id
    return [_index(tx, id, shadow, id == first, quick) for id in ids]


def _cache_key(run_id: str, shadow: str) -> str:
    return f"observations {run_id} {shadow}"


def _last(tx: Transaction, run_id: str, shadow: str) -> _Position:
    rows = tx.lookup(_LAST, run_id, shadow)
    return (rows[0].number, rows[0].nonce) if rows and rows[0].number else _START


def _index(tx: Transaction, run_id: str, shadow: str, is_first: bool, quick: bool) -> RunIndex:
    key, last = _cache_key(run_id, shadow), _last(tx, run_id, shadow)
    cached: _Cached = tx.texts.get(key) or _Cached(is_first)
    if not cached.lock.acquire(blocking=not quick):
        raise IndexBehind
    try:
        is_current = True
        if last == cached.last_written:
            for request_id, operation, seen, _ in cached.written:
                cached.index.add(request_id, operation, seen)
            cached.indexed_to(last)
        elif last != cached.last_indexed:
            is_current = _catch_up(tx, cached, run_id, shadow, quick)
    finally:
        cached.lock.release()
    tx.texts.put(key, cached if is_current else None, cached.size)
    return cached.index if is_current else _index(tx, run_id, shadow, is_first, quick)


def _catch_up(tx: Transaction, cached: _Cached, run_id: str, shadow: str, quick: bool) -> bool:
    """Index the new rows. False if the last known one is gone, as after a rollback."""
    while True:
        known = cached.index.count
        rows = tx.rows(_FROM_KNOWN, run=run_id, owner=shadow, known=known)
        if known and (not rows or (rows[0].number, rows[0].nonce) != cached.last_indexed):
            return False
        new = rows[1:] if known else rows
        if quick and (len(rows) == _PAGE or sum(len(row.digests) for row in new) > QUICK_BYTES):
            raise IndexBehind
        for row in new:
            while cached.index.count + 1 < row.number:  # Someone has deleted a row.
                cached.index.add(row.request_id, row.operation, UNKNOWN_RESULT)
            cached.index.add(row.request_id, row.operation, _open(tx, run_id, row))
            cached.indexed_to((row.number, row.nonce))
        if len(rows) < _PAGE:
            return True


def _open(tx: Transaction, run_id: str, row: Row) -> GuardObservation:
    packed = tx.decrypt_bytes(f"observation {run_id} {row.request_id}", b64decode(row.digests))
    return UNKNOWN_RESULT if packed is None else GuardObservation.unpack(packed)
