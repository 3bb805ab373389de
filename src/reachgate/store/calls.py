"""Recorded calls: each decision, with the outcome that followed it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from json import loads
from typing import Any, cast

from sqlalchemy import Select, bindparam, func, literal_column, select

from reachgate.base.enums import Reason, Status, Verdict
from reachgate.base.errors import NotFound
from reachgate.base.phrases import phrase
from reachgate.base.text import quote
from reachgate.base.units import show_timestamp
from reachgate.policy.users import User, read_user
from reachgate.store.engine.prepared import Prepared, Row
from reachgate.store.engine.transaction import Transaction, to_micros
from reachgate.store.records.codec import decode
from reachgate.store.records.kinds import CallRecord, OutcomeRecord
from reachgate.store.run_filter import RunFilter
from reachgate.store.schema import literally, records, runs

FIELDS = (
    *("timestamp", "request_id", "parent_request_id", "run_id", "trace_id", "agent_id"),
    *("operation", "action", "resource", "resources", "arguments", "disposition", "reason"),
    *("rule", "revision", "status", "latency_ms", "result_bytes", "cost"),
    *("message", "approval_id", "cached", "observed", "user", "context", "erased"),
)
_PAGE = 200
_CALLS = select(records).where(records.c.kind == "call")
_OUTCOMES = select(records).where(records.c.kind == "outcome")
_OF_REQUEST = Prepared(select(records).where(records.c.request_id == bindparam("request_id")))


@dataclass(kw_only=True)
class RecordedCall:
    """A call's record, with its outcome's record if there is one yet."""

    decided: CallRecord
    ended: OutcomeRecord | None
    user: User | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    """With `user`, its run's. `get` leaves both out: see `with_runs`."""

    def __post_init__(self) -> None:
        call = self.decided
        self.position, self.at, self.request_id = call.position, call.at, call.request_id
        self.run_id, self.trace_id = call.run_id, call.trace_id
        self.parent_request_id = call.parent_request_id
        self.agent_id, self.operation = call.agent_id, call.operation
        self.disposition, self.observed = call.verdict, call.observed
        self.resources = tuple(call.resources)

    @property
    def status(self) -> Status:
        """The call's status. An allowed call with no outcome is still running, or was cut off."""
        if self.disposition is Verdict.ALLOW:
            return self.ended.status if self.ended else Status.UNKNOWN
        return Status.DENIED if self.disposition is Verdict.DENY else Status.PENDING

    @property
    def is_stopped_later(self) -> bool:
        """Whether the call was allowed, and then refused or held while it ran."""
        return self.disposition is Verdict.ALLOW and self.status in (Status.DENIED, Status.PENDING)

    @property
    def reason(self) -> Reason:
        return (self.ended and self.ended.reason) or self.decided.reason

    @property
    def message(self) -> str:
        return (self.ended or self.decided).message

    @property
    def approval_id(self) -> str | None:
        return self.decided.approval_id or (self.ended.approval_id if self.ended else None)

    @property
    def cost(self) -> Decimal:
        return Decimal(0) if self.ended and self.ended.refunded else self.decided.cost

    @property
    def checked(self) -> dict[str, Any]:
        """The arguments as conditions saw them, with any redacted values masked."""
        return self.decided.checked

    def fields(self) -> dict[str, Any]:
        """The call as `trace --json` prints it."""
        decided, ended = self.decided, self.ended
        return {
            "timestamp": show_timestamp(self.at),
            "request_id": self.request_id,
            "parent_request_id": self.parent_request_id,
            "run_id": self.run_id,
            "trace_id": self.trace_id,
            "agent_id": self.agent_id,
            "operation": self.operation,
            "action": decided.action,
            "resource": decided.resource,
            "redacted": decided.redacted,
            "redacted_kinds": list(ended.redacted_kinds) if ended else [],
            "resources": list(map(str, self.resources)),
            "arguments": decided.arguments,
            "disposition": self.disposition,
            "reason": self.reason,
            "rule": decided.rule,
            "revision": decided.revision,
            "status": self.status,
            "latency_ms": ended and ended.latency_ms,
            "result_bytes": (ended and ended.result_bytes) or None,
            "cost": float(self.cost),
            "message": self.message,
            "approval_id": self.approval_id,
            "cached": decided.cached,
            "observed": self.observed,
            "erased": decided.erased or None,
            "user": self.user and self.user.id,
            "context": self.context,
        }


@dataclass(frozen=True)
class Selection:
    """Which calls. Every field that is set must match."""

    agent_id: str | None = None
    run_id: str | None = None
    """A root run brings its child runs with it."""
    request_id: str | None = None
    """That call, and all that it led other agents to make."""
    operation: str | None = None
    """A name, in either spelling, or a pattern with stars."""
    disposition: Verdict | None = None
    since: datetime | None = None
    until: datetime | None = None
    observed: bool = False
    runs: RunFilter = field(default_factory=RunFilter)


def get(tx: Transaction, request_id: str) -> RecordedCall:
    rows = {row.kind: row for row in tx.rows(_OF_REQUEST, request_id=request_id)}
    if CallRecord.kind not in rows:
        raise NotFound(
            phrase("There is no call %(request_id)s in the trace.", request_id=quote(request_id))
        )
    return _load(rows[CallRecord.kind], rows.get(OutcomeRecord.kind))


def matching(
    tx: Transaction, selection: Selection, *, after: int = 0, limit: int | None = None
) -> Iterator[RecordedCall]:
    """The selected calls after the position `after`, oldest first, in bounded memory."""
    return _paged(tx, selection, limit, after, newest_first=False)


def latest(
    tx: Transaction, selection: Selection, limit: int, *, before: int | None = None
) -> list[RecordedCall]:
    """The selected calls before the position `before`, newest first."""
    return list(_paged(tx, selection, limit, before, newest_first=True))


def with_runs(tx: Transaction, found: list[RecordedCall]) -> list[RecordedCall]:
    """Fill in each call's user and context."""
    query = select(runs.c.id, runs.c.user_details, runs.c.context).where(
        runs.c.id.in_({call.run_id for call in found}),
        runs.c.user_id.is_not(None) | (runs.c.context != "{}"),
    )
    known = {
        row.id: (read_user(loads(row.user_details or "null")), loads(row.context))
        for row in tx.rows(query)
    }
    for call in found:
        call.user, call.context = known.get(call.run_id, (None, {}))
    return found


def _paged(
    tx: Transaction,
    selection: Selection,
    limit: int | None,
    past: int | None,
    *,
    newest_first: bool,
) -> Iterator[RecordedCall]:
    id = records.c.id
    query = _narrowed(tx, selection).order_by(id.desc() if newest_first else id)
    while limit is None or limit > 0:
        size = _PAGE if limit is None or selection.observed else min(limit, _PAGE)
        page = query if past is None else query.where(id < past if newest_first else id > past)
        rows = tx.rows(page.limit(size))
        ids = [row.request_id for row in rows]
        ended = {r.request_id: r for r in tx.rows(_OUTCOMES.where(records.c.request_id.in_(ids)))}
        found = [_load(row, ended.get(row.request_id)) for row in rows]
        found = [call for call in found if call.observed or not selection.observed][:limit]
        yield from with_runs(tx, found)
        if len(rows) < size:
            return
        past, limit = rows[-1].id, None if limit is None else limit - len(found)


def _load(call: Row, outcome: Row | None) -> RecordedCall:
    ended = cast(OutcomeRecord, decode(outcome)) if outcome else None
    return RecordedCall(decided=cast(CallRecord, decode(call)), ended=ended)


def _narrowed(tx: Transaction, selection: Selection) -> Select[*tuple[Any, ...]]:
    query = _CALLS.where(selection.runs.on(tx, records.c.trace_id))
    if selection.agent_id is not None:
        query = query.where(records.c.agent_id == selection.agent_id)
    if selection.run_id is not None:
        run = tx.row(select(runs.c.trace_id).where(runs.c.id == selection.run_id))
        query = query.where(records.c.trace_id == (run.trace_id if run else selection.run_id))
        if run and run.trace_id != selection.run_id:
            query = query.where(records.c.run_id == selection.run_id)
    if selection.request_id is not None:
        query = query.where(records.c.request_id.in_(_with_children(selection.request_id)))
    if (name := selection.operation) is not None:
        like = literally(name).replace("*", "%")
        exact = records.c.operation.in_([name, name.replace("__", ".")])
        query = query.where(records.c.operation.like(like, escape="!") if "*" in name else exact)
    if selection.disposition is not None:
        # Spelt out in the statement, so that the index of refusals can be used.
        query = query.where(
            records.c.disposition == literal_column(f"'{selection.disposition.value}'")
        )
    if selection.observed:
        # Format 1 has no such column, so `_paged` checks those records after it decodes them.
        unknown = records.c.version.is_(None) & (records.c.disposition == Verdict.ALLOW.value)
        query = query.where(records.c.observed.is_not(None) | unknown)
    if selection.since is not None:
        recent = records.c.at >= to_micros(selection.since)
        # `+ 0` keeps the database on the index of times, instead of walking all ids.
        first = tx.rows(select(func.min(records.c.id + 0)).where(recent))[0][0]
        query = query.where(recent, records.c.id >= (first if first is not None else 2**62))
    if selection.until is not None:
        query = query.where(records.c.at < to_micros(selection.until))
    return query


def _with_children(request_id: str) -> Select[*tuple[Any, ...]]:
    inner = records.alias("family")
    own = select(inner.c.request_id).where(inner.c.request_id == request_id).cte(recursive=True)
    children = select(inner.c.request_id).where(inner.c.parent_request_id == own.c.request_id)
    return select(own.union(children).c.request_id)
