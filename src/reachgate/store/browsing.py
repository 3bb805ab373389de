"""Counting and paging through a long history, from indexes alone wherever that can be done."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, exists, func, select, true

from reachgate.base.enums import Verdict
from reachgate.base.values import to_json
from reachgate.store.engine.transaction import Transaction, to_micros
from reachgate.store.run_filter import RunFilter
from reachgate.store.schema import approvals, literally, messages, records, runs
from reachgate.store.tables.approvals import PENDING

RUNS_SCANNED = 2000
"""How many runs one page looks into, when it must read their calls to choose among them."""

_IS_CALL = records.c.disposition.is_not(None)
_VERDICTS = [
    func.count().filter(records.c.disposition == verdict.value)
    for verdict in (Verdict.ALLOW, Verdict.ASK, Verdict.DENY)
]


class VisibilityScope(NamedTuple):
    """The calls that someone may see: all of these agents', and all on these operations."""

    agents: Collection[str]
    operations: Collection[str]


class Counts(NamedTuple):
    allowed: int = 0
    held: int = 0
    refused: int = 0

    @property
    def total(self) -> int:
        return sum(self)


@dataclass(frozen=True)
class Search:
    """What to search for. Every field that is set must match."""

    text: str = ""
    """Part of a run's request, a call's operation, or what an approval request shows."""
    agent_id: str = ""
    verdict: Verdict | None = None
    runs: RunFilter = field(default_factory=RunFilter)


def count_calls(
    tx: Transaction,
    scope: VisibilityScope | None,
    since: datetime,
    until: datetime,
    agent_id: str = "",
) -> Counts:
    span = records.c.at >= to_micros(since), records.c.at < to_micros(until)
    query = _calls(select(*_VERDICTS), scope, Search(agent_id=agent_id)).where(*span)
    return Counts(*tx.rows(query)[0])


def count_by_agent(
    tx: Transaction, scope: VisibilityScope | None, since: datetime
) -> dict[str, Counts]:
    query = _calls(select(records.c.agent_id, *_VERDICTS), scope, Search())
    query = query.where(records.c.at >= to_micros(since)).group_by(records.c.agent_id)
    return {agent_id: Counts(*counts) for agent_id, *counts in tx.rows(query)}


def count_by_run(tx: Transaction, trace_ids: Collection[str]) -> dict[str, Counts]:
    query = select(records.c.trace_id, *_VERDICTS).where(records.c.trace_id.in_(trace_ids))
    found = {id: Counts(*counts) for id, *counts in tx.rows(query.group_by(records.c.trace_id))}
    return {id: found.get(id, Counts()) for id in trace_ids}


def find_calls(
    tx: Transaction,
    scope: VisibilityScope | None,
    search: Search,
    limit: int,
    *,
    before: str = "",
    since: datetime | None = None,
) -> list[str]:
    """The request ids of matching calls that are older than the call `before`, newest first."""
    query = _calls(select(records.c.id), scope, search)
    if since is not None:
        query = query.where(records.c.at >= to_micros(since))
    last = select(records.c.at, records.c.id).where(records.c.request_id == before, _IS_CALL)
    if before and (row := tx.row(last)):
        query = query.where(_earlier(records.c.at, records.c.id + 0, *row))
    # `+ 0` keeps SQLite off the plain index of times, from which it would fetch every row.
    newest = records.c.at.desc(), (records.c.id + 0).desc()
    positions = _column(tx, query.order_by(*newest).limit(limit))
    return _column(
        tx, select(records.c.request_id).where(records.c.id.in_(positions)).order_by(*newest)
    )


def find_runs(
    tx: Transaction, agents: Collection[str] | None, search: Search, limit: int, before: str = ""
) -> tuple[list[str], str | None]:
    """The root runs that these agents took part in, newest first, and the next page's start."""
    query = select(runs.c.id).where(runs.c.id == runs.c.trace_id, search.runs.on_runs())
    if agents is not None:
        query = query.where(_took_part(agents))
    if search.agent_id:
        query = query.where(_took_part([search.agent_id]))
    if search.text:
        later = messages.c.run_id == runs.c.id, _contains(messages.c.text, search.text)
        is_own = true() if agents is None else runs.c.agent_id.in_(agents)
        query = query.where(
            _contains(runs.c.request, search.text)
            | _contains(runs.c.context, search.text)
            | (is_own & exists().where(*later))
        )
    if before and (row := tx.row(select(runs.c.opened_at).where(runs.c.id == before))):
        query = query.where(_earlier(runs.c.opened_at, runs.c.id, row.opened_at, before))
    query = query.order_by(runs.c.opened_at.desc(), runs.c.id.desc())
    maximum = limit if search.verdict is None else RUNS_SCANNED
    scanned = _column(tx, query.limit(maximum + 1))
    found = scanned[:maximum] if search.verdict is None else []
    for start in range(0, len(scanned[:maximum]) if search.verdict else 0, 200):
        found += _having(tx, scanned[start : min(start + 200, maximum)], str(search.verdict))
        if len(found) > limit:
            return found[:limit], found[limit - 1]
    return found, scanned[maximum - 1] if len(scanned) > maximum else None


def find_approvals(
    tx: Transaction, search: Search, limit: int, *, pending: bool, before: str = ""
) -> list[str]:
    """The ids of the pending requests, or of all the others, newest first."""
    query = select(approvals.c.id).where(PENDING if pending else ~PENDING)
    query = query.where(search.runs.on(approvals.c.trace_id))
    if search.agent_id:
        query = query.where(approvals.c.agent_id == search.agent_id)
    if search.text:
        query = query.where(_contains(approvals.c.details, search.text))
    if before and (row := tx.row(select(approvals.c.created_at).where(approvals.c.id == before))):
        query = query.where(_earlier(approvals.c.created_at, approvals.c.id, row[0], before))
    query = query.order_by(approvals.c.created_at.desc(), approvals.c.id.desc()).limit(limit)
    return [id for (id,) in tx.rows(query, now=to_micros(tx.now))]


def agents_of(tx: Transaction, trace_id: str) -> list[str]:
    return _column(tx, select(runs.c.agent_id).where(runs.c.trace_id == trace_id).distinct())


def position_before(tx: Transaction, trace_id: str, position: int, back: int) -> int:
    """Where to read a run from, so that `back` of its records come before this position."""
    query = select(records.c.id).where(records.c.trace_id == trace_id, records.c.id < position)
    row = tx.row(query.order_by(records.c.id.desc()).offset(back).limit(1))
    return row.id if row else 0


def _calls(query: Select[*tuple[Any, ...]], scope: VisibilityScope | None, search: Search) -> Any:
    seen: ColumnElement[bool] = true()
    if scope is not None:
        seen = records.c.agent_id.in_(scope.agents) | records.c.operation.in_(scope.operations)
    query = query.select_from(records).where(_IS_CALL, seen, search.runs.on(records.c.trace_id))
    if search.agent_id:
        query = query.where(records.c.agent_id == search.agent_id)
    if search.verdict:
        # `concat` keeps the database off the index of refusals, which holds no names.
        query = query.where(records.c.disposition.concat("") == search.verdict.value)
    return query.where(_contains(records.c.operation, search.text)) if search.text else query


def _took_part(agents: Collection[str]) -> ColumnElement[bool]:
    children = runs.alias()
    below = select(children.c.trace_id).where(
        children.c.agent_id.in_(agents), children.c.id != children.c.trace_id
    )
    return runs.c.agent_id.in_(agents) | runs.c.id.in_(below)


def _having(tx: Transaction, trace_ids: Sequence[str], verdict: str) -> list[str]:
    decided = records.c.disposition.concat("") == verdict
    query = select(records.c.trace_id).where(records.c.trace_id.in_(trace_ids), decided)
    having = set(_column(tx, query.distinct()))
    return [id for id in trace_ids if id in having]


def _contains(column: ColumnElement[str], text: str) -> ColumnElement[bool]:
    """Whether a JSON column contains the text, in which quotes and backslashes are escaped."""
    return column.ilike(f"%{literally(to_json(text)[1:-1])}%", escape="!")


def _earlier(time: ColumnElement[int], id: ColumnElement[Any], at: int, last: Any) -> Any:
    return (time <= at) & ((time < at) | (id < last))


def _column(tx: Transaction, query: Select[*tuple[Any, ...]]) -> list[Any]:
    return [row[0] for row in tx.rows(query)]
