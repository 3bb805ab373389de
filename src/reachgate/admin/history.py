"""Who did what, when and why: the events that people caused, newest first.

An admin or an auditor sees all. Anyone else sees their own acts, those on their agents and
operations, a suspension of everything, and how revisions moved, without others' reasons for that.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, func, select, text, true

from reachgate.admin.actor import Actor
from reachgate.admin.queries import Page
from reachgate.audit.events.schema import event_of
from reachgate.base.values import same
from reachgate.policy.approvals import Transition
from reachgate.policy.rules.patterns import fold
from reachgate.store.browsing import Search
from reachgate.store.engine.prepared import Row
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records import codec
from reachgate.store.records.kinds import (
    ApprovalRecord,
    CallRecord,
    PublicationRecord,
    Record,
    ResumeRecord,
    SuspendRecord,
)
from reachgate.store.schema import IS_BY_PERSON, records
from reachgate.store.tables import runs, search_texts

TOPICS = {
    "suspensions": ("suspend", "resume"),
    "grants": ("grant", "revoke"),
    "approvals": ("approval",),
    "revisions": ("publication",),
    "access": ("key", "sign_in", "login"),
    "trace": ("erasure", "archive", "rotation"),
}
"""The kinds of record in each topic."""
MAX_READ = 10_000
"""How many events one page reads, when it must look into each."""
_IS_ANSWER = (records.c.kind != ApprovalRecord.kind) | codec.has_text("by")
"""A request, and its use or expiry, is no act of a person."""


class Act(NamedTuple):
    """An event, with the parts that all types have."""

    record: Record
    type: str
    by: str
    reason: str
    subject: str
    """What it was done to: an id or a name."""
    agent_id: str
    operation: str
    changes: Sequence[tuple[str, Any, Any]] = ()
    """For an edit of a call: each changed argument, with its old and its new value."""

    def matches(self, search: Search, by: str) -> bool:
        texts = self.by, self.reason, self.subject, self.agent_id, self.operation
        return (
            (not by or fold(by) == fold(self.by))
            and search.agent_id in ("", self.agent_id)
            and search_texts.searchable(search.text) in search_texts.searchable(*texts)
        )


def find_acts(
    actor: Actor, search: Search, size: int, before: int = 0, *, topic: str = "", by: str = ""
) -> Page[Act]:
    """The acts that are older than the record at the position `before`."""
    actor.require_person_or_host()
    chosen = and_(text(f"({IS_BY_PERSON})"), _IS_ANSWER, search.period.on(records.c.at))
    if topic in TOPICS:
        chosen &= records.c.kind.concat("").in_(TOPICS[topic])
    is_plain = actor.sees_all and not (search.text or search.agent_id or by)
    with actor.store.read() as tx:

        def acts(start: Row | None, limit: int) -> tuple[list[Act], Row | None]:
            """The matches among some records, and the last of those if there may be more."""
            rows = _newest(tx, chosen, start, limit)
            seen = filter(None, (_as_seen(tx, actor, row) for row in rows))
            matching = [act for act in seen if act.matches(search, by)]
            return matching, rows[-1] if len(rows) == limit else None

        start = tx.row(select(records.c.at, records.c.id).where(records.c.id == before))
        found, last = acts(start, size + 1 if is_plain else MAX_READ)
        older = str(found[size - 1].record.position) if found[size:] else last and str(last.id)
        if is_plain:
            total, unread = (
                tx.rows(select(func.count()).select_from(records).where(chosen))[0][0],
                None,
            )
        else:
            counted, unread = acts(None, MAX_READ) if start else (found, last)
            total = len(counted)
        shown = [_with_changes(tx, act) for act in found[:size]]
    return Page(shown, older or None, total, is_exact=unread is None)


def _with_changes(tx: Transaction, act: Act) -> Act:
    """An act with what it changed, if it is an edit whose arguments are still kept."""
    edit = act.record
    if not (isinstance(edit, ApprovalRecord) and edit.action is Transition.EDIT and edit.arguments):
        return act
    earlier = select(records).where(
        records.c.request_id == edit.request_id,
        records.c.kind.concat("").in_([CallRecord.kind, ApprovalRecord.kind]),
        records.c.id < edit.position,
    )
    found = map(codec.decode, tx.rows(earlier.order_by(records.c.id.desc())))
    versions = (each.arguments for each in found if isinstance(each, CallRecord | ApprovalRecord))
    old: Mapping[str, Any] = next(filter(None, versions), {})
    pairs = ((name, old.get(name), edit.arguments.get(name)) for name in {**old, **edit.arguments})
    return act._replace(changes=[each for each in pairs if not same(*each[1:])])


def _newest(
    tx: Transaction, chosen: ColumnElement[bool], start: Row | None, limit: int
) -> Sequence[Row]:
    at, id = records.c.at, records.c.id + 0
    earlier = (at <= start.at) & ((at < start.at) | (id < start.id)) if start else true()
    query = select(records).where(chosen, earlier).order_by(at.desc(), id.desc())
    return tx.rows(query.limit(limit))


def _as_seen(tx: Transaction, actor: Actor, row: Row) -> Act | None:
    act = _act(codec.decode(row), row)
    record = act.record
    if actor.sees_all or (act.by == actor.identity.name and not actor.is_host):
        return act
    if isinstance(record, PublicationRecord):
        names = record.author, *(name for group in record.approvers for name in group)
        return act if any(map(actor.owns, names)) else act._replace(reason="")
    if isinstance(record, SuspendRecord | ResumeRecord):
        if record.scope == "everything":
            return act
        if record.scope == "run" and (run := runs.find(tx, record.target)):
            return act if actor.sees_agent(run.agent_id) else None
    return act if actor.sees(act.agent_id, act.operation) else None


def _act(record: Record, row: Row) -> Act:
    event = event_of(record, f"{row.chain}:{row.seq}", "")
    data: dict[str, Any] = event["data"]
    scope, target = data.get("scope"), data.get("target")
    return Act(
        record,
        event["type"],
        data.get("by") or (data["name"] if record.kind == "sign_in" else data.get("user") or ""),
        data.get("reason") or data.get("comment") or _note(event),
        target or data.get("id") or data.get("tool") or data.get("name") or "",
        target if target and scope == "agent" else record.agent_id,
        target if target and scope == "operation" else record.operation,
    )


def _note(event: dict[str, Any]) -> str:
    """Every event of a key or a publication repeats its note, which is the reason of the first."""
    is_first = event["type"] in (
        "key.created",
        "publication.submitted",
        "publication.shadow_started",
    )
    return str(event["data"]["note"]) if is_first else ""
