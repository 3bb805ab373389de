"""Counting, searching and paging through a long history, without reading its records."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from json import loads
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, Table, and_, exists, func, select, true, tuple_

from reachgate.base.enums import Verdict
from reachgate.store import chain
from reachgate.store.engine.transaction import Transaction, to_micros
from reachgate.store.records import codec
from reachgate.store.records.kinds import RequestRecord, RunRecord
from reachgate.store.run_filter import RunFilter
from reachgate.store.schema import approvals, records, runs, search_texts
from reachgate.store.tables.approvals import PENDING
from reachgate.store.tables.search_texts import contains

_ID = re.compile(r"(req|run|apr)_[0-9a-f]{25}")
"""Only a whole id is looked up. Pieces of random ids would match any short number."""
_IS_CALL = records.c.disposition.is_not(None)
_VERDICTS = [
    func.count().filter(records.c.disposition == verdict.value)
    for verdict in (Verdict.ALLOW, Verdict.ASK, Verdict.DENY)
]
_Query = Select[*tuple[Any, ...]]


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


class Period(NamedTuple):
    """A range of time that includes `since` and not `until`. None leaves an end open."""

    since: datetime | None = None
    until: datetime | None = None

    def on(self, time: ColumnElement[int]) -> ColumnElement[bool]:
        start = [time >= to_micros(self.since)] if self.since else []
        return and_(true(), *start, *([time < to_micros(self.until)] if self.until else []))


@dataclass(frozen=True)
class Search:
    """What to search for. Every field that is set must match."""

    text: str = ""
    """A piece of any value that `search_texts` has, or a whole id."""
    agent_id: str = ""
    verdict: Verdict | None = None
    runs: RunFilter = field(default_factory=RunFilter)
    period: Period = field(default_factory=Period)
    trace_id: str = ""

    @property
    def is_empty(self) -> bool:
        return self == Search()

    @property
    def id(self) -> str | None:
        return self.text.lower() if _ID.fullmatch(self.text.lower()) else None


class Found(NamedTuple):
    """One page of ids, newest first, and the number of matches on all pages."""

    ids: list[str]
    total: int


def count_calls(tx: Transaction, scope: VisibilityScope | None, search: Search) -> Counts:
    """Count by verdict. The search must have no text."""
    return Counts(*tx.rows(select(*_VERDICTS).where(_calls(tx, records, scope, search)))[0])


def count_by_agent(
    tx: Transaction, scope: VisibilityScope | None, period: Period
) -> dict[str, Counts]:
    chosen = _calls(tx, records, scope, Search(period=period))
    query = select(records.c.agent_id, *_VERDICTS).where(chosen).group_by(records.c.agent_id)
    return {agent_id: Counts(*counts) for agent_id, *counts in tx.rows(query)}


def count_by_run(
    tx: Transaction, scope: VisibilityScope | None, trace_ids: Collection[str]
) -> dict[str, Counts]:
    chosen = records.c.trace_id.in_(trace_ids), _visible(records, scope)
    query = select(records.c.trace_id, *_VERDICTS).where(*chosen).group_by(records.c.trace_id)
    found = {id: Counts(*counts) for id, *counts in tx.rows(query)}
    return {id: found.get(id, Counts()) for id in trace_ids}


def newest_calls(
    tx: Transaction, scope: VisibilityScope | None, search: Search, limit: int
) -> list[str]:
    """Like `find_calls`, for the first page and with no total."""
    return _CallQuery(tx, scope, search).page(limit, None)[0]


def find_calls(
    tx: Transaction, scope: VisibilityScope | None, search: Search, limit: int, before: str = ""
) -> Found:
    """The matching calls that are older than the call `before`. It passes over each row once."""
    query = _CallQuery(tx, scope, search)
    start = query.key_of(before) if before else None
    ids, last = query.page(limit, start)
    total = len(ids) + (query.count(~query.earlier(start)) if start else 0)
    return Found(ids, total + (query.count(query.earlier(last)) if len(ids) == limit else 0))


class _CallQuery:
    """A search of calls: in `search_texts` if it needs text or runs, and else in an index."""

    def __init__(self, tx: Transaction, scope: VisibilityScope | None, search: Search) -> None:
        self._tx, named = tx, _calls_named(tx, search.id) if search.id else None
        self._table = table = (
            search_texts if named is None and (search.text or any(search.runs)) else records
        )
        self._chosen = _calls(tx, table, scope, search)
        if named is not None or search.text:
            self._chosen &= contains(table.c.text, search.text) if named is None else named
        # `+ 0` keeps SQLite off the plain index of times, from which it would fetch every row.
        self._key: list[ColumnElement[Any]] = (
            [records.c.at, records.c.id + 0] if table is records else [*table.primary_key]
        )

    def key_of(self, request_id: str) -> Sequence[Any] | None:
        names = ("at", "id") if self._table is records else ("at", "agent_id", "seq")
        query = select(*records.c[names]).where(records.c.request_id == request_id, _IS_CALL)
        return self._tx.row(query)

    def earlier(self, key: Sequence[Any]) -> ColumnElement[bool]:
        return _earlier(self._key, key)

    def count(self, condition: ColumnElement[bool]) -> int:
        return _count(self._tx, self._table, self._chosen, condition)

    def page(self, limit: int, start: Sequence[Any] | None) -> tuple[list[str], Sequence[Any]]:
        """The request ids, and the last one's key."""
        query = select(*self._key).where(self._chosen, self.earlier(start) if start else true())
        keys = self._tx.rows(query.order_by(*(part.desc() for part in self._key)).limit(limit))
        ids = [self._tx.rows(self._request_at(key))[0][0] for key in keys]
        return ids, keys[-1] if keys else ()

    def _request_at(self, key: Sequence[Any]) -> _Query:
        query = select(records.c.request_id)
        if self._table is records:
            return query.where(records.c.id == key[1])
        name = chain.chain_of(key[1] or None)
        return query.where(records.c.chain == name, records.c.seq == key[2])


def find_runs(
    tx: Transaction, scope: VisibilityScope | None, search: Search, limit: int, before: str = ""
) -> Found:
    """The root runs that the scope's agents took part in, and that are older than `before`."""
    chosen = _runs(tx, scope, search)
    start = tx.row(select(runs.c.opened_at, runs.c.id).where(runs.c.id == before))
    listed = select(runs.c.opened_at, runs.c.id).where(chosen)
    is_scan = bool(search.text or search.verdict)  # Then one pass also gives the total.
    found = (listed.add_columns(func.count().over()) if is_scan else listed).subquery()
    query = select(found).where(_earlier(found.c[:2], start) if start else true())
    rows = tx.rows(query.order_by(found.c.opened_at.desc(), found.c.id.desc()).limit(limit))
    if is_scan and (rows or not start):
        return Found([row.id for row in rows], rows[0][2] if rows else 0)
    return Found([row.id for row in rows], _count(tx, runs, chosen))


def find_approvals(
    tx: Transaction, search: Search, limit: int, *, pending: bool, before: str = ""
) -> list[str]:
    """The ids of the pending requests, or of all the others, newest first."""
    key = approvals.c.created_at, approvals.c.id
    query = select(approvals.c.id).where(_approvals(tx, search, pending))
    if start := tx.row(select(*key).where(approvals.c.id == before)):
        query = query.where(_earlier(key, start))
    query = query.order_by(*(part.desc() for part in key)).limit(limit)
    return _column(tx, query.params(now=tx.now_micros))


def count_approvals(tx: Transaction, search: Search, *, pending: bool) -> int:
    query = select(func.count()).select_from(approvals).where(_approvals(tx, search, pending))
    return int(tx.rows(query, now=tx.now_micros)[0][0])


def agents_of(tx: Transaction, trace_id: str) -> list[str]:
    return _column(tx, select(runs.c.agent_id).where(runs.c.trace_id == trace_id).distinct())


def _visible(table: Table, scope: VisibilityScope | None) -> ColumnElement[bool]:
    if scope is None:
        return true()
    return table.c.agent_id.in_(scope.agents) | table.c.operation.in_(scope.operations)


def _calls(
    tx: Transaction, table: Table, scope: VisibilityScope | None, search: Search
) -> ColumnElement[bool]:
    """All of a search but its text, on `records` or on `search_texts`."""
    is_call = table.c.disposition.is_not(None)
    chosen = is_call & _visible(table, scope) & search.period.on(table.c.at)
    if search.trace_id:
        chosen &= table.c.trace_id == search.trace_id
    if search.agent_id:
        chosen &= table.c.agent_id == search.agent_id
    if search.verdict:
        # `concat` keeps the database off the index of refusals, which holds no names.
        chosen &= table.c.disposition.concat("") == search.verdict.value
    return chosen & search.runs.on(tx, table.c.trace_id)


def _calls_named(tx: Transaction, id: str) -> ColumnElement[bool] | None:
    """The condition for the calls of a call's, a run's or an approval's id, if there is one."""
    if (trace_id := _trace_named(tx, id)) is None:
        return None
    in_trace = records.c.trace_id == trace_id
    if id.startswith("req_"):
        return records.c.request_id == id
    if id.startswith("run_"):
        return in_trace if id == trace_id else in_trace & (records.c.run_id == id)
    [row] = tx.rows(select(approvals.c.details, approvals.c.used_by).where(approvals.c.id == id))
    held = codec.has_text("approval_id", id)
    retries = _column(tx, select(records.c.request_id).where(in_trace, held))
    return records.c.request_id.in_({loads(row.details)["request_id"], row.used_by, *retries})


def _trace_named(tx: Transaction, id: str) -> str | None:
    column = {"req": records.c.request_id, "run": runs.c.id, "apr": approvals.c.id}[id[:3]]
    return next(iter(_column(tx, select(column.table.c.trace_id).where(column == id))), None)


def _runs(tx: Transaction, scope: VisibilityScope | None, search: Search) -> ColumnElement[bool]:
    chosen = (runs.c.id == runs.c.trace_id) & search.period.on(runs.c.opened_at)
    chosen &= search.runs.on_runs(tx) & (_took_part(scope.agents) if scope else true())
    traces = select(search_texts.c.trace_id)
    if search.agent_id:
        chosen &= _took_part([search.agent_id])
    if search.verdict:
        decided = _calls(tx, search_texts, scope, Search(verdict=search.verdict))
        chosen &= runs.c.id.in_(traces.where(decided))
    if named := search.id and _trace_named(tx, search.id):
        return chosen & (runs.c.id == named)
    if search.text:
        matches = contains(search_texts.c.text, search.text), _visible_in_run(scope)
        chosen &= runs.c.id.in_(traces.where(*matches))
    return chosen


def _visible_in_run(scope: VisibilityScope | None) -> ColumnElement[bool]:
    """The texts that one may search in a run that one sees. `admin.run_access` has the rules."""
    if scope is None:
        return true()
    own, text = runs.alias(), search_texts.c
    was_given = exists().where(
        own.c.trace_id == text.trace_id, own.c.agent_id.in_(scope.agents), own.c.opened_at > text.at
    )
    is_given = (text.kind == RequestRecord.kind) & was_given
    return _visible(search_texts, scope) | (text.kind == RunRecord.kind) | is_given


def _took_part(agents: Collection[str]) -> ColumnElement[bool]:
    children = runs.alias()
    below = select(children.c.trace_id).where(
        children.c.agent_id.in_(agents), children.c.id != children.c.trace_id
    )
    return runs.c.agent_id.in_(agents) | runs.c.id.in_(below)


def _approvals(tx: Transaction, search: Search, pending: bool) -> ColumnElement[bool]:
    chosen = (PENDING if pending else ~PENDING) & search.period.on(approvals.c.created_at)
    chosen &= search.runs.on(tx, approvals.c.trace_id)
    if search.agent_id:
        chosen &= approvals.c.agent_id == search.agent_id
    if (id := search.id) and (trace_id := _trace_named(tx, id)):
        if id == trace_id:
            return chosen & (approvals.c.trace_id == id)
        is_own = (approvals.c.trace_id == trace_id) & approvals.c.details.contains(id)
        return chosen & ((approvals.c.id == id) | (approvals.c.used_by == id) | is_own)
    return chosen & contains(approvals.c.search_text, search.text) if search.text else chosen


def _earlier(key: Any, last: Sequence[Any]) -> ColumnElement[bool]:
    """Whether a key sorts before another. The first part is repeated so that an index is used."""
    return and_(key[0] <= last[0], tuple_(*key) < tuple(last))


def _count(tx: Transaction, table: Table, *conditions: ColumnElement[bool]) -> int:
    return int(tx.rows(select(func.count()).select_from(table).where(*conditions))[0][0])


def _column(tx: Transaction, query: _Query) -> list[Any]:
    return [row[0] for row in tx.rows(query)]
