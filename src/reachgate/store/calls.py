"""Recorded calls: each decision, with the outcome that followed it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from json import loads
from typing import Any

from sqlalchemy import Select, bindparam, func, literal_column, select

from reachgate.base.enums import Status, Verdict
from reachgate.base.errors import NotFound
from reachgate.base.text import quote
from reachgate.base.units import show_timestamp
from reachgate.policy.resources import Resource
from reachgate.store.engine.prepared import Row
from reachgate.store.engine.transaction import Transaction, from_micros, to_micros
from reachgate.store.schema import literally, records, runs
from reachgate.store.unmasked import is_redacted, redacted_in

FIELDS = (
    *("timestamp", "request_id", "parent_request_id", "run_id", "trace_id", "agent_id"),
    *("operation", "action", "resource", "resources", "arguments", "disposition", "reason"),
    *("rule", "revision", "status", "latency_ms", "result_bytes", "cost"),
    *("message", "approval_id", "cached", "observed"),
)
_PAGE = 200
_outcomes = records.alias("outcomes")
_CALLS = (
    select(records, _outcomes.c.body.label("outcome"))
    .outerjoin(
        _outcomes,
        (_outcomes.c.request_id == records.c.request_id) & (_outcomes.c.kind == "outcome"),
    )
    .where(records.c.kind == "call")
)
_BY_REQUEST = _CALLS.where(records.c.request_id == bindparam("request_id"))


@dataclass(frozen=True)
class RecordedCall:
    position: int
    """Its place in the trace, for paging."""
    at: datetime
    request_id: str
    parent_request_id: str | None
    run_id: str
    trace_id: str
    agent_id: str
    operation: str
    disposition: Verdict
    decided: dict[str, Any]
    """The body of its `call` record: see `gateway.admission`."""
    ended: dict[str, Any] | None
    """The body of its `outcome` record, if it has one: see `gateway.completion`."""

    @property
    def status(self) -> Status:
        """An admitted call with no outcome is still running, or was cut off: nobody knows."""
        if self.disposition is Verdict.ALLOW:
            return Status(self.ended["status"]) if self.ended else Status.UNKNOWN
        return Status.DENIED if self.disposition is Verdict.DENY else Status.PENDING

    @property
    def observed(self) -> bool:
        """No rule allowed it: only `observe_until` did."""
        return "observed" in self.decided

    @property
    def message(self) -> str:
        return str((self.ended or self.decided).get("message", ""))

    @property
    def resources(self) -> tuple[Resource, ...]:
        return tuple(map(Resource.load, self.decided["resources"]))

    @property
    def checked(self) -> dict[str, Any]:
        """The arguments as conditions saw them."""
        return {**self.decided["arguments"], **self.decided.get("checked", {})}

    @property
    def redacted(self) -> list[str]:
        return redacted_in(self.decided)

    def is_redacted(self, argument: str) -> bool:
        """Whether the record lacks the true value of an argument, or of a part of it."""
        return is_redacted(self.redacted, argument)

    def fields(self) -> dict[str, Any]:
        """As `trace --json` prints it."""
        decided, ended = self.decided, self.ended or {}
        return {
            "timestamp": show_timestamp(self.at),
            "request_id": self.request_id,
            "parent_request_id": self.parent_request_id,
            "run_id": self.run_id,
            "trace_id": self.trace_id,
            "agent_id": self.agent_id,
            "operation": self.operation,
            "action": decided.get("action"),
            "resource": decided.get("resource"),
            "redacted": self.redacted,
            "resources": list(map(str, self.resources)),
            "arguments": decided["arguments"],
            "disposition": self.disposition,
            "reason": ended.get("reason", decided["reason"]),
            "rule": next(iter(decided.get("rules", ())), None),
            "revision": decided["revision"],
            "status": self.status,
            "latency_ms": ended.get("latency_ms"),
            "result_bytes": ended.get("result_bytes"),
            "cost": 0.0 if ended.get("refunded") else float(decided.get("cost", 0)),
            "message": self.message,
            "approval_id": decided.get("approval_id") or ended.get("approval_id"),
            "cached": decided.get("cached", False),
            "observed": self.observed,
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


def _load(row: Row) -> RecordedCall:
    return RecordedCall(
        row.id,
        from_micros(row.at),
        row.request_id,
        row.parent_request_id,
        row.run_id,
        row.trace_id,
        row.agent_id,
        row.operation,
        Verdict(row.disposition),
        loads(row.body),
        row.outcome and loads(row.outcome),
    )


def get(tx: Transaction, request_id: str) -> RecordedCall:
    row = tx.row(_BY_REQUEST, request_id=request_id)
    if row is None:
        raise NotFound(f"There is no call {quote(request_id)} in the trace.")
    return _load(row)


def matching(
    tx: Transaction, selection: Selection, *, after: int = 0, limit: int | None = None
) -> Iterator[RecordedCall]:
    """Oldest first, from past the position `after`, in bounded memory."""
    query = _narrowed(tx, selection).order_by(records.c.id)
    while limit is None or limit > 0:
        size = _PAGE if limit is None else min(limit, _PAGE)
        rows = tx.rows(query.where(records.c.id > after).limit(size))
        yield from map(_load, rows)
        if len(rows) < size:
            return
        after, limit = rows[-1].id, None if limit is None else limit - size


def latest(
    tx: Transaction, selection: Selection, limit: int, *, before: int | None = None
) -> list[RecordedCall]:
    """Newest first, from short of the position `before`."""
    query = _narrowed(tx, selection).order_by(records.c.id.desc()).limit(limit)
    return list(
        map(_load, tx.rows(query if before is None else query.where(records.c.id < before)))
    )


def _narrowed(tx: Transaction, selection: Selection) -> Select[*tuple[Any, ...]]:
    query = _CALLS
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
        # It is the last entry of its record, where no argument can stand.
        query = query.where(records.c.body.endswith(',"observed":true}'))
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
