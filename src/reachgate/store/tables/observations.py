"""The guard's observations. A process indexes each run's once, and then reads only the new ones.

A shadow keeps its own under its publication's id. They are encrypted, since anyone could test a
guess against their digests.
"""

import threading
from base64 import b64decode, b64encode

from sqlalchemy import bindparam, case, func, select

from reachgate.policy.guard.observation import UNKNOWN_RESULT, GuardObservation
from reachgate.policy.guard.origins import Origins, RunIndex
from reachgate.store.engine.prepared import Prepared, Row
from reachgate.store.engine.transaction import Transaction
from reachgate.store.schema import observations, runs
from reachgate.store.tables.runs import StoredRun

LIVE = ""
QUICK_BYTES = 100_000
"""Of new observations, that can be indexed inside the write lock."""
_PAGE = 100
_ENTRY_SIZE = 24
"""What an entry of an index counts as in the process's cache, whose unit is a character."""

_COLUMNS = observations.c
_OF_RUN = (_COLUMNS.run_id == bindparam("run"), _COLUMNS.shadow == bindparam("owner"))
_NEXT = select(func.coalesce(func.max(_COLUMNS.number), 0) + 1).where(*_OF_RUN).scalar_subquery()
_ADD = Prepared(observations.insert().values(number=_NEXT).inline())
_IS_NEW = _COLUMNS.number > bindparam("known")
_FROM_KNOWN = Prepared(
    select(
        *(_COLUMNS.number, _COLUMNS.request_id, _COLUMNS.operation),
        case((_IS_NEW, _COLUMNS.digests)).label("digests"),
    )
    .where(*_OF_RUN, _COLUMNS.number >= bindparam("known"))
    .order_by(_COLUMNS.number)
    .limit(_PAGE)
)
_OF_TRACE = Prepared(select(runs.c.id).where(runs.c.trace_id == bindparam("trace_id")))


class IndexBehind(Exception):
    """A run has too many new observations to index inside the write lock."""


class _Cached:
    def __init__(self, is_child: bool) -> None:
        self.index = RunIndex(is_child=is_child)
        self.last_request_id = ""
        self.lock = threading.Lock()


def add(
    tx: Transaction, run_id: str, shadow: str, request_id: str, operation: str, packed: bytes
) -> None:
    """Store a packed observation. The run's agent must be locked."""
    sealed = tx.encrypt_bytes(f"observation {run_id} {request_id}", packed)
    row = {"request_id": request_id, "operation": operation, "digests": b64encode(sealed).decode()}
    tx.write(_ADD, run=run_id, owner=shadow, run_id=run_id, shadow=shadow, **row)


def origins(
    tx: Transaction, run: StoredRun, shadow: str, *, whole_trace: bool, quick: bool = False
) -> Origins:
    """The origins of a run's values. With `quick`, raises IndexBehind where that takes long."""
    others = tx.rows(_OF_TRACE, trace_id=run.trace_id) if whole_trace else ()
    ids = dict.fromkeys([run.id, *sorted(row.id for row in others)])
    return Origins([_index(tx, id, shadow, id != run.trace_id, quick) for id in ids])


def _index(tx: Transaction, run_id: str, shadow: str, is_child: bool, quick: bool) -> RunIndex:
    key = f"observations {run_id} {shadow}"
    cached: _Cached = tx.texts.get(key) or _Cached(is_child)
    if not cached.lock.acquire(blocking=not quick):
        raise IndexBehind
    try:
        is_current = _catch_up(tx, cached, run_id, shadow, quick)
    finally:
        cached.lock.release()
    tx.texts.put(key, cached if is_current else None, _ENTRY_SIZE * (cached.index.size + 50))
    return cached.index if is_current else _index(tx, run_id, shadow, is_child, quick)


def _catch_up(tx: Transaction, cached: _Cached, run_id: str, shadow: str, quick: bool) -> bool:
    """Index the new rows. False if the last known one is gone, as after a rollback."""
    while True:
        known = cached.index.count
        rows = tx.rows(_FROM_KNOWN, run=run_id, owner=shadow, known=known)
        if known and (not rows or rows[0].request_id != cached.last_request_id):
            return False
        new = rows[1:] if known else rows
        if quick and (len(rows) == _PAGE or sum(len(row.digests) for row in new) > QUICK_BYTES):
            raise IndexBehind
        for row in new:
            while cached.index.count + 1 < row.number:  # Someone has deleted a row.
                cached.index.add(row.request_id, row.operation, UNKNOWN_RESULT)
            cached.index.add(row.request_id, row.operation, _open(tx, run_id, row))
            cached.last_request_id = row.request_id
        if len(rows) < _PAGE:
            return True


def _open(tx: Transaction, run_id: str, row: Row) -> GuardObservation:
    packed = tx.decrypt_bytes(f"observation {run_id} {row.request_id}", b64decode(row.digests))
    return UNKNOWN_RESULT if packed is None else GuardObservation.unpack(packed)
