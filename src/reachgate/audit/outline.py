"""Where a run's steps and refusals are in the trace, found without reading the calls."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select

from reachgate.audit import timeline
from reachgate.base.enums import Status, Verdict
from reachgate.store.engine.prepared import Row
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records import codec
from reachgate.store.records.kinds import CallRecord, LabelsRecord, OutcomeRecord
from reachgate.store.schema import records
from reachgate.store.tables.runs import StoredRun

_PLAIN_KINDS = (*timeline.ALWAYS_STEPS, OutcomeRecord.kind)
"""The kinds that are a step, or are none, whatever they hold."""
_WAS_DENIED = (records.c.kind == OutcomeRecord.kind) & codec.has_text("status", Status.DENIED)


class Outline(NamedTuple):
    steps: list[int]
    """The position of each step, in order."""
    refusals: list[int]
    """The positions of the calls that the rules refused, or that an adapter refused later."""


def outline(tx: Transaction, root: StoredRun) -> Outline:
    if root.archive:
        return Outline([step.position for step in timeline.steps(tx, root)], [])
    columns = records.c["id", "kind", "request_id", "disposition"]
    query = select(*columns, _WAS_DENIED.label("was_denied")).where(records.c.trace_id == root.id)
    rows = sorted(tx.rows(query))
    denied = {row.request_id for row in rows if row.was_denied}
    others = _other_steps(tx, root.id, rows)
    return Outline(
        [r.id for r in rows if r.id in others or r.kind in timeline.ALWAYS_STEPS],
        [
            row.id
            for row in rows
            if row.kind == CallRecord.kind
            and (row.disposition == Verdict.DENY or row.request_id in denied)
        ],
    )


def _other_steps(tx: Transaction, trace_id: str, rows: Sequence[Row]) -> set[int]:
    """The positions of the steps among the records that must be read to tell."""
    after_labels = {a.id: b.id for a, b in itertools.pairwise(rows) if a.kind == LabelsRecord.kind}
    wanted = records.c.kind.not_in(_PLAIN_KINDS) | records.c.id.in_(after_labels.values())
    query = select(records).where(records.c.trace_id == trace_id, wanted)
    read = {row.id: codec.decode(row) for row in tx.rows(query)}
    return {
        id
        for id, record in read.items()
        if timeline.is_step(record, read.get(after_labels.get(id, 0)))
    }
