"""The transactions that remove content. Each is short, and leaves a trace that verifies.

A run keeps its user and its context until the last of them, so one that was cut off is found again.
"""

import contextlib
import time
from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from datetime import datetime
from json import loads
from typing import TypeVar

from sqlalchemy import ColumnElement, select

from reachgate.store import chain, pruning
from reachgate.store.engine.prepared import Row
from reachgate.store.engine.store import Job, Store
from reachgate.store.engine.transaction import Transaction, new_id, to_micros
from reachgate.store.erasure import rows
from reachgate.store.records import codec, removal
from reachgate.store.records.kinds import (
    ERASED_NAME,
    ApprovalRecord,
    CallRecord,
    OutcomeRecord,
    Record,
    RemovalRecord,
    RunRecord,
)
from reachgate.store.schema import about, approvals, grants, records
from reachgate.store.schema import runs as table
from reachgate.store.tables import deliveries, runs, suspensions
from reachgate.store.tables.approvals import withdraw_all

T = TypeVar("T")
RECORDS_AT_ONCE = 200
_EXPIRED_UNTIL = "content expired until"
"""The row of `about` with the time before which no call has content left."""


def write_in_turn(store: Store, job: Job[T]) -> T:
    """Run a job, and then leave the locks to calls for as long as it took."""
    began = time.monotonic()
    result = store.write(job)
    time.sleep(min(time.monotonic() - began, 0.2))
    return result


def repeat_step(store: Store, step: Job[bool]) -> None:
    while write_in_turn(store, step):
        pass


@dataclass(frozen=True)
class Remover:
    """Removes content for one cause. A step returns whether it must be run again."""

    cause: str
    by: str
    """Who is recorded as having closed the runs and revoked the grants."""
    staff: Collection[str]
    """The project's people. Their names stay on what they did, even in their own runs."""
    erasure_id: str | None = None
    names: Set[str] = frozenset()
    """The names of the person who is erased, unless they are of the staff."""

    def close(self, tx: Transaction, trace_id: str) -> None:
        lock_trace(tx, trace_id)
        close_trace(tx, trace_id, self.by)
        withdraw_all(tx, runs.get(tx, trace_id))
        deliveries.forget_run(tx, trace_id)  # Also those that tell of the withdrawals.

    def trace_step(self, tx: Transaction, trace_id: str, only_if: ColumnElement[bool]) -> bool:
        """Remove a part of a root run and its children, if the root's row meets `only_if`."""
        family = lock_trace(tx, trace_id)
        if tx.row(select(table.c.id).where(table.c.id == trace_id, only_if)) is None:
            return False
        close_trace(tx, trace_id, self.by)
        names, run_ids = self.names | user_names(family, self.staff), [run.id for run in family]
        left = records.c.trace_id == trace_id, records.c.erased.is_(None)
        query = select(records).where(*left, records.c.kind != RemovalRecord.kind)
        query = query.order_by(records.c.id)
        found = tx.rows(query.where(records.c.kind != RunRecord.kind).limit(RECORDS_AT_ONCE))
        if len(found) == RECORDS_AT_ONCE:
            self._remove(tx, found, names)
            return True
        if not rows.forget_some_facts(tx, run_ids):
            return True
        found = tx.rows(query)
        self._remove(tx, found, names, ends_run=True)
        if not found:  # Its records are in an archive.
            chain.append(tx, replace(self._removal, **runs.get(tx, trace_id).keys, ends_run=True))
        rows.forget_mentions(tx, trace_id, run_ids)
        for run in family:
            closed_by = ERASED_NAME if run.closed_by in names else run.closed_by or self.by
            person = {"context": "{}", "user_id": None, "user_details": None, "archive_key": None}
            empty_run(tx, run, erased=self.cause, closed_by=closed_by, **person)
        return False

    def remove_at(self, tx: Transaction, positions: Collection[int]) -> None:
        query = select(records).where(records.c.id.in_(positions), records.c.erased.is_(None))
        self._remove(tx, tx.rows(query), self.names)

    def remove_grant(self, tx: Transaction, id: str) -> None:
        own = tx.rows(select(grants.c.user_id).where(grants.c.id == id))
        names = self.names | user_names(own, self.staff)
        self._remove(tx, rows.empty_grant(tx, id, self.by, names), names)

    def old_calls_step(self, tx: Transaction, before: datetime) -> bool:
        """Erase some of the old calls of runs that are still in use."""
        tx.lock(_EXPIRED_UNTIL)
        known = tx.row(select(about.c.value).where(about.c.name == _EXPIRED_UNTIL))
        span = records.c.at >= int(known.value if known else 0), records.c.at < to_micros(before)
        is_call = records.c.kind.in_([CallRecord.kind, OutcomeRecord.kind])
        query = select(records).where(*span, is_call, records.c.erased.is_(None))
        found = tx.rows(query.order_by(records.c.at).limit(RECORDS_AT_ONCE))
        self._remove(tx, found)
        pruning.forget_observations(tx, [row.request_id for row in found])
        tx.put(about, name=_EXPIRED_UNTIL, value=str(found[-1].at if found else to_micros(before)))
        return bool(found)

    def old_approvals_step(self, tx: Transaction, before: datetime) -> bool:
        """Erase some of the requests that ran out long ago, in runs that are still in use."""
        is_old = approvals.c.expires_at < to_micros(before), approvals.c.fingerprint != ""
        old = tx.rows(select(approvals).where(*is_old).limit(RECORDS_AT_ONCE // 10))
        tx.lock(*(chain.chain_of(row.agent_id) for row in old))
        held = records.c.request_id.in_([loads(row.details)["request_id"] for row in old])
        query = select(records).where(held, records.c.kind == ApprovalRecord.kind)
        self._remove(tx, tx.rows(query.where(records.c.erased.is_(None))))
        rows.empty_approvals(tx, [row.id for row in old])
        return bool(old)

    def old_grants_step(self, tx: Transaction, before: datetime) -> bool:
        """Erase some of the grants that ran out long ago. An erased one has no reason."""
        is_old = grants.c.expires_at < to_micros(before), grants.c.reason != ""
        old = tx.rows(select(grants.c.id).where(*is_old).limit(RECORDS_AT_ONCE // 10))
        for row in old:
            self.remove_grant(tx, row.id)
        return bool(old)

    def _remove(
        self,
        tx: Transaction,
        found: Sequence[Row],
        names: Set[str] = frozenset(),
        *,
        ends_run: bool = False,
    ) -> None:
        tx.lock(*(row.chain for row in found))
        forget_beside(tx, found)
        removal.remove_content(tx, found, replace(self._removal, ends_run=ends_run), names)

    @property
    def _removal(self) -> RemovalRecord:
        return RemovalRecord(cause=self.cause, erasure_id=self.erasure_id)


def lock_trace(tx: Transaction, trace_id: str) -> Sequence[Row]:
    """Lock the agents of a root run and its children, and return those runs' rows."""
    names = "id", "agent_id", "user_id", "closed_by", "labels", "standing"
    family = tx.rows(select(*(table.c[name] for name in names)).where(table.c.trace_id == trace_id))
    tx.lock(*(chain.chain_of(run.agent_id) for run in family))
    return family


def user_names(found: Sequence[Row], staff: Collection[str]) -> set[str]:
    return {row.user_id for row in found if row.user_id and row.user_id not in staff}


def close_trace(tx: Transaction, trace_id: str, by: str) -> None:
    """Close a root run and its children. Rules could not read their history any more."""
    is_open = table.c.trace_id == trace_id, table.c.closed_by.is_(None)
    tx.run(table.update().where(*is_open), closed_by=by)
    rows.end_tasks(tx, trace_id)


def empty_run(tx: Transaction, run: Row, **changes: object) -> None:
    """Take the messages out of a run's row, which stays so that its id cannot be used again."""
    # The next standing run must still get this one's labels, and be stopped by its suspension.
    passes_on = run.labels != "[]" or suspensions.concerning(tx, (), [run.id], None)
    emptied = {
        "request": "[]",
        "unmasked": None,
        "last_message_id": None,
        "opening_id": new_id("opening"),  # So no process uses the messages that it has cached.
        "standing": run.standing if passes_on else None,
    }
    tx.run(table.update().where(table.c.id == run.id), **emptied | changes)


def forget_beside(tx: Transaction, found: Sequence[Row]) -> None:
    """Remove what other tables hold for these records."""
    if request_ids := {row.request_id for row in found if row.request_id}:
        rows.forget_results(tx, request_ids)
    approval_ids = set[str]()
    for record in _requests_and_refusals(found):
        if isinstance(record, ApprovalRecord):
            approval_ids.add(record.id)
        elif isinstance(record, CallRecord) and record.owner is None and not record.erased:
            rows.forget_unregistered_name(tx, record)
    if approval_ids:
        rows.empty_approvals(tx, approval_ids)


def _requests_and_refusals(found: Sequence[Row]) -> Iterator[Record]:
    for row in found:
        if row.kind == ApprovalRecord.kind or row.disposition == "deny":
            with contextlib.suppress(codec.UnreadableRecord):  # It is erased all the same.
                yield codec.decode(row)
