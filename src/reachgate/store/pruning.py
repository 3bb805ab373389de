"""Finding and deleting the rows that have outlived their use."""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import partial

from sqlalchemy import exists, func, select

from reachgate.policy.counter_key import CounterKey
from reachgate.store.engine.prepared import Row
from reachgate.store.engine.transaction import Transaction, to_micros
from reachgate.store.records import stream
from reachgate.store.records.kinds import CallRecord
from reachgate.store.schema import (
    answers,
    approvals,
    counters,
    delete_some,
    hits,
    marks,
    observations,
    payloads,
    personal_values,
    records,
    repeats,
    runs,
    window_counts,
)

AT_ONCE = 5000
"""A function that has deleted this many rows may have left more."""


def payloads_before(tx: Transaction, before: datetime, after: int, limit: int) -> Sequence[Row]:
    query = select(payloads.c.id, payloads.c.request_id).where(
        payloads.c.id > after, payloads.c.at < to_micros(before)
    )
    return tx.rows(query.order_by(payloads.c.id).limit(limit))


def payloads_of(tx: Transaction, agents: Collection[str], after: int, limit: int) -> Sequence[Row]:
    """These agents' payloads, except those that may answer a repeated call or a cached read."""
    own = select(records.c.agent_id).where(records.c.request_id == payloads.c.request_id)
    agent_id = own.limit(1).scalar_subquery()
    query = select(
        payloads.c.id, payloads.c.request_id, payloads.c.trace_id, agent_id.label("agent_id")
    ).where(
        payloads.c.id > after,
        agent_id.in_(agents),
        payloads.c.request_id.not_in(select(answers.c.request_id)),
        payloads.c.request_id.not_in(select(repeats.c.request_id)),
    )
    return tx.rows(query.order_by(payloads.c.id).limit(limit))


def ended_quietly(tx: Transaction, trace_id: str, idle_since: datetime) -> bool:
    """Whether a run is closed or idle, and had no refusal and no approval, nor had its children."""
    notable = (records.c.disposition != "allow") | (records.c.kind == "approval")
    query = select(func.max(records.c.at), func.count().filter(notable))
    last, notes = tx.rows(query.where(records.c.trace_id == trace_id))[0]
    if notes or not (last <= to_micros(idle_since) or _is_closed(tx, trace_id)):
        return False
    # A call can use an approval that was requested in another run.
    return not any(isinstance(r, CallRecord) and r.approval_id for r in stream(tx, trace_id))


def forget_keys(tx: Transaction, before: datetime) -> int:
    return tx.run(delete_some(repeats, repeats.c.deadline < to_micros(before), AT_ONCE))


def forget_hits(tx: Transaction) -> int:
    return tx.run(delete_some(hits, hits.c.expires_at <= to_micros(tx.now), AT_ONCE))


def forget_window_counts(tx: Transaction) -> int:
    """Delete the counts of empty windows. A missing count is made again when it is needed."""
    return tx.run(delete_some(window_counts, window_counts.c.expires_at <= tx.now_micros, AT_ONCE))


def forget_answers(tx: Transaction) -> int:
    kept = exists().where(payloads.c.request_id == answers.c.request_id)
    return tx.run(delete_some(answers, ~kept, AT_ONCE))


def forget_personal_values(tx: Transaction) -> int:
    """Delete the values behind the tokens of closed runs, unless an approver may need them."""
    id = personal_values.c.run_id
    open_runs = select(runs.c.trace_id).where(runs.c.closed_by.is_(None))
    live = select(approvals.c.trace_id).where(approvals.c.expires_at > tx.now_micros)
    return tx.run(delete_some(personal_values, id.not_in(open_runs.union(live)), AT_ONCE))


def forget_held_calls(tx: Transaction) -> int:
    """Delete the original arguments of the approval requests that have expired."""
    is_over = approvals.c.held_call.is_not(None), approvals.c.expires_at <= tx.now_micros
    some = select(approvals.c.id).where(*is_over).correlate(None).limit(AT_ONCE)
    chosen = approvals.c.id.in_(some.with_for_update(skip_locked=True))
    return tx.run(approvals.update().where(chosen).values(held_call=None))


def closed_with_marks(tx: Transaction) -> list[str]:
    """The closed runs that still have marks or observations. An open child reads its parent's."""
    has_marks = exists().where(marks.c.run_id == runs.c.id)
    other = runs.alias()
    is_in_use = exists().where(other.c.trace_id == runs.c.trace_id, other.c.closed_by.is_(None))
    is_observed = exists().where(observations.c.run_id == runs.c.id)
    is_over = (has_marks & ~is_observed) | (is_observed & ~is_in_use)
    return [
        id for (id,) in tx.rows(select(runs.c.id).where(runs.c.closed_by.is_not(None), is_over))
    ]


def forget_marks(tx: Transaction, run_ids: Sequence[str]) -> int:
    tables = marks, observations
    return sum(tx.run(table.delete().where(table.c.run_id.in_(run_ids))) for table in tables)


def forget_observations(tx: Transaction, request_ids: Sequence[str]) -> None:
    """Empty the observations of calls whose results are pruned. They then stand for any text."""
    calls = select(records.c.run_id).where(records.c.request_id.in_(request_ids))
    chosen = observations.c.run_id.in_(calls), observations.c.request_id.in_(request_ids)
    tx.run(observations.update().where(*chosen).values(digests=""))


def finished_counters(tx: Transaction) -> list[str]:
    """The counters of past periods and closed runs. An idle run's stay, as it can be resumed."""
    keys = map(CounterKey.parse, tx.connection.scalars(select(counters.c.key).distinct()))
    is_closed = partial(_is_closed, tx)
    return [key for key in keys if not key.shadow and key.is_finished(tx.now, is_closed)]


def forget_counters(tx: Transaction, keys: Sequence[str]) -> int:
    return tx.run(counters.delete().where(counters.c.key.in_(keys)))


def _is_closed(tx: Transaction, trace_id: str) -> bool:
    query = select(runs.c.id).where(runs.c.trace_id == trace_id, runs.c.closed_by.is_(None))
    return tx.row(query.limit(1)) is None
