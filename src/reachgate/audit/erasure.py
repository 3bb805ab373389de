"""Erasing a person: all that their runs said and saw goes, and who called what remains.

The calls of archived runs are counted only if their files are present.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sqlalchemy import true

from reachgate.audit import archived
from reachgate.policy.counter_key import CounterKey
from reachgate.store import chain
from reachgate.store.engine import scrubbing
from reachgate.store.engine.dialects import SQLite
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.erasure import finding, rows
from reachgate.store.erasure.finding import ErasureSubject
from reachgate.store.erasure.jobs import RECORDS_AT_ONCE, Remover, repeat_step, write_in_turn
from reachgate.store.records.kinds import ERASED, ERASED_NAME, CallRecord, ErasureRecord
from reachgate.store.tables import counters


@dataclass(frozen=True)
class Erasure:
    """What an erasure covers."""

    runs: int
    """Root runs. Each includes its child runs."""
    archived_runs: int
    """How many of those are in archives."""
    calls: int
    """These and `records` include those in archives, if their files are at hand."""
    records: int
    grants: int
    limits: int
    """The limits that go on counting for this person, under a digest."""
    matched: bool
    """Whether the store knows this person, or an earlier erasure of them found runs."""
    id: str | None = None
    """None for a preview."""
    complete: bool = False
    """False for a preview, and if SQLite's files may still hold old copies."""
    not_revoked: list[str] = field(default_factory=list)
    """The tools whose provider did not end the user's tokens. The gateway's copies are gone."""


def preview(
    store: Store, archive_folder: Path, subject: ErasureSubject, staff: Collection[str]
) -> Erasure:
    with store.read(slow=True) as tx:
        traces = finding.traces_of(tx, subject)
        kinds = archived.count_records(tx, archive_folder, traces)
        kinds.update(finding.count_records(tx, traces))
        grants = finding.grants_of(tx, subject.user, traces)
        limits = _counted_entries(tx, archive_folder, subject, traces)
        own_records = finding.control_records(tx, subject.user, subject.names(staff), traces)
        return Erasure(
            len(traces),
            finding.count_archived(tx, traces),
            kinds[CallRecord.kind],
            kinds.total(),
            len(grants),
            len(limits),
            bool(traces or grants or limits) or any(own_records) or finding.was_erased(tx, subject),
        )


def erase(
    store: Store,
    archive_folder: Path,
    subject: ErasureSubject,
    by: str,
    reason: str,
    staff: Collection[str],
) -> Erasure:
    """Erase in short transactions, while calls go on. If it is cut off, do it again."""
    found, id = preview(store, archive_folder, subject, staff), new_id("ers")
    names = subject.names(staff)
    remover = Remover(ERASED, ERASED_NAME if by in names else by, staff, id, names)
    record = ErasureRecord(
        id=id,
        action="begin",
        by=remover.by,
        subject=", ".join(subject.values),
        subject_digest=subject.digest(store.digest),
        runs=found.runs,
        reason=_without_subject(reason, subject),
    )
    store.write(lambda tx: chain.append(tx, record))
    _remove(store, archive_folder, subject, remover)
    store.forget_cached_texts()
    complete = not isinstance(store.dialect, SQLite) or scrubbing.scrub(store.dialect.path)
    if complete:
        store.write(lambda tx: chain.append(tx, replace(record, action="finish")))
    return replace(found, id=id, complete=complete)


def _remove(store: Store, archive_folder: Path, subject: ErasureSubject, remover: Remover) -> None:
    write = partial(write_in_turn, store)
    with store.read(slow=True) as tx:
        traces = finding.traces_of(tx, subject)
    # No call runs from here on, so nothing is added to what the next read finds.
    for trace_id in traces:
        write(partial(remover.close, trace_id=trace_id))
    with store.read(slow=True) as tx:
        entries = _counted_entries(tx, archive_folder, subject, traces)
        grant_ids = finding.grants_of(tx, subject.user, traces)
        positions = list(finding.control_records(tx, subject.user, remover.names, traces))
    # These are found through the runs, so they go first.
    for key in entries:
        write(partial(counters.hide_entry, key=key))
    for grant_id in grant_ids:
        write(partial(remover.remove_grant, id=grant_id))
    for start in range(0, len(positions), RECORDS_AT_ONCE):
        write(partial(remover.remove_at, positions=positions[start : start + RECORDS_AT_ONCE]))
    if subject.user:
        write(partial(rows.forget_person, user=subject.user, names=remover.names))
    for trace_id in traces:
        repeat_step(store, partial(remover.trace_step, trace_id=trace_id, only_if=true()))


def _counted_entries(
    tx: Transaction, archive_folder: Path, subject: ErasureSubject, traces: Collection[str]
) -> list[CounterKey]:
    in_archives = archived.whole_records(tx, archive_folder, traces)
    return finding.counted_entries(tx, subject, {*traces}, in_archives)


def _without_subject(reason: str, subject: ErasureSubject) -> str:
    for value in subject.values.values():
        whole = rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])"
        reason = re.sub(whole, ERASED_NAME, reason, flags=re.IGNORECASE)
    return reason
