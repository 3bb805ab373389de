"""Approval requests. Every change of state goes through `move`, and into the chain."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from json import loads
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select

from reachgate.base.errors import Misuse, NotFound
from reachgate.base.phrases import Phrase, dump_phrase, load_phrase, phrase
from reachgate.base.text import quote
from reachgate.base.values import to_json
from reachgate.policy.approvals import TRANSITIONS, Approval, ApprovalState, Transition
from reachgate.policy.guard.concerns import Concern
from reachgate.policy.people import RUN_USER, Approvers, claims_fields, read_claims
from reachgate.policy.personal.echoes import HiddenValue
from reachgate.policy.users import read_user
from reachgate.store import chain, unmasked
from reachgate.store.engine.prepared import Lookup, Prepared, Row
from reachgate.store.engine.transaction import Transaction, from_micros, to_micros
from reachgate.store.records.kinds import ApprovalRecord
from reachgate.store.run_filter import RunFilter
from reachgate.store.schema import approvals
from reachgate.store.tables import deliveries, runs, search_texts, waivers
from reachgate.store.tables.runs import StoredRun

_DETAILS = (
    *("operation", "arguments", "resources", "request", "context"),
    *("rule", "approvers", "run_id", "request_id"),
)
_AT_ONCE = 50
_REPORTED = (Transition.APPROVE, Transition.REJECT, Transition.EXPIRE, Transition.WITHDRAW)
_UNEXPIRED = approvals.c.expires_at > bindparam("now")
PENDING = (approvals.c.state == "pending") & _UNEXPIRED
_OPEN = approvals.c.state.in_(["pending", "approved"]) & _UNEXPIRED
_ROWS = select(
    *(column for column in approvals.c if column.name not in ("held_call", "search_text"))
)
_FOR_CALL = _ROWS.where(
    approvals.c.fingerprint == bindparam("fingerprint"),
    approvals.c.state.not_in(["used", "withdrawn", "expired"]),
    _UNEXPIRED,
)
_ON_SUBJECT = Prepared(
    select(*approvals.c["id", "state", "fingerprint", "wording", "edited"])
    .where(approvals.c.subject == bindparam("subject"), _UNEXPIRED)
    .order_by(approvals.c.created_at.desc())
)
_LAST_TO_EXPIRE = Lookup(
    approvals,
    select(approvals.c.expires_at)
    .where(approvals.c.agent_id == bindparam("agent_id"))
    .order_by(approvals.c.expires_at.desc())
    .limit(1),
    parameters=("agent_id",),
)
_WAITING = (
    select(func.count().filter(approvals.c.trace_id == bindparam("trace_id")), func.count())
    .select_from(approvals)
    .where(PENDING, approvals.c.agent_id == bindparam("agent_id"))
)


class HeldCall(NamedTuple):
    """A held call as it would run, with nothing masked. It is stored encrypted."""

    arguments: Mapping[str, Any]
    revealed: Mapping[str, HiddenValue]
    is_ticket: bool
    """Whether its caller runs the tool."""


class CallDigests(NamedTuple):
    """The keyed digests by which later calls find a request."""

    fingerprint: str
    """The digest of the exact call. An edit changes only this one."""
    wording: str
    """The digest of the call without its explanations."""
    subject: str
    """The digest that all similar calls share."""


def _load(tx: Transaction, row: Row) -> Approval:
    """The approval in a row. It expires by the clock alone, so its state may not be stored."""
    state = ApprovalState(row.state)
    if row.expires_at <= to_micros(tx.now):
        state = TRANSITIONS.get((state, Transition.EXPIRE), state)
    details = loads(row.details)
    details["why"] = load_phrase(details["why"])
    details["waives"] = {key: load_phrase(v) for key, v in details.get("waives", {}).items()}
    details["reason"] = load_phrase(details.get("reason", row.reason))
    details["claims"] = read_claims(details.get("claims"))
    details["user"] = read_user(details.get("user"))
    details["concerns"] = list(map(Concern.of, details.get("concerns", ())))
    return Approval(
        id=row.id,
        state=state,
        agent_id=row.agent_id,
        trace_id=row.trace_id,
        created_at=from_micros(row.created_at),
        expires_at=from_micros(row.expires_at),
        approved_by=loads(row.approved_by),
        rejected_by=row.rejected_by,
        used_by=row.used_by,
        **details,
    )


def get(tx: Transaction, id: str, *, lock: bool = False) -> Approval:
    """Get an approval. With `lock`, its agent is locked so that it cannot change."""
    query = _ROWS.where(approvals.c.id == id)
    row = tx.row(query)
    if row is not None and lock:
        tx.lock(chain.chain_of(row.agent_id))
        row = tx.row(query)
    if row is None:
        hint = (
            phrase(" That is a publication: use `reachgate revisions`.")
            if id.startswith("pub_")
            else ""
        )
        raise NotFound(
            phrase("There is no approval request %(id)s.%(hint)s", id=quote(id), hint=hint)
        )
    return _load(tx, row)


def each(tx: Transaction, ids: Sequence[str]) -> Iterator[Approval]:
    """These requests, in this order. They are read a few at a time."""
    for start in range(0, len(ids), _AT_ONCE):
        some = ids[start : start + _AT_ONCE]
        rows = {row.id: row for row in tx.rows(_ROWS.where(approvals.c.id.in_(some)))}
        yield from (_load(tx, rows[id]) for id in some)


def for_call(tx: Transaction, fingerprint: str) -> Approval | None:
    row = tx.row(_FOR_CALL, fingerprint=fingerprint, now=to_micros(tx.now))
    return row and _load(tx, row)


def has_any(tx: Transaction, agent_id: str) -> bool:
    """Whether the agent has an unexpired request, in any state."""
    rows = tx.lookup(_LAST_TO_EXPIRE, "", agent_id)
    return bool(rows and rows[0].expires_at > tx.now_micros)


def on_subject(tx: Transaction, subject: str) -> list[Row]:
    """The ids, states and digests of the unexpired requests about one thing, newest first."""
    return list(tx.rows(_ON_SUBJECT, subject=subject, now=tx.now_micros))


def has_subject(tx: Transaction, id: str) -> bool:
    """Whether a request can be found by its subject. Those of earlier versions cannot."""
    return bool(tx.rows(select(approvals.c.subject).where(approvals.c.id == id))[0].subject)


def held_call(tx: Transaction, id: str) -> HeldCall | None:
    [row] = tx.rows(select(approvals.c.held_call).where(approvals.c.id == id))
    if (kept := unmasked.decrypt(tx, id, row.held_call)) is None:
        return None
    arguments, revealed, is_ticket = kept
    return HeldCall(arguments, {t: HiddenValue(*each) for t, each in revealed.items()}, is_ticket)


def replace_call(tx: Transaction, id: str, fingerprint: str, held: HeldCall) -> None:
    """Keep an edited call in place of the one that was held."""
    encrypted = unmasked.encrypt(tx, id, held)
    changed = approvals.update().where(approvals.c.id == id)
    tx.run(changed, fingerprint=fingerprint, held_call=encrypted, edited=1)


def forget_call(tx: Transaction, id: str) -> None:
    """Delete the original arguments of a request whose call cannot be made any more."""
    tx.run(approvals.update().where(approvals.c.id == id), held_call=None)


def withdraw_all(tx: Transaction, run: StoredRun) -> None:
    """Withdraw the open requests of a run that was closed, and of the runs below it."""
    in_trace = _ROWS.where(_OPEN, approvals.c.trace_id == run.trace_id)
    for row in tx.rows(in_trace.order_by(approvals.c.agent_id), now=tx.now_micros):
        approval = get(tx, row.id, lock=True)
        if approval.state.is_open and run.id in runs.get(tx, approval.run_id).lineage:
            move(tx, approval, Transition.WITHDRAW, reason=phrase("Its run was closed."))


def restore(tx: Transaction, id: str) -> None:
    """Make a used approval usable again, unless the same call has a newer request."""
    row = tx.row(_ROWS.where(approvals.c.id == id, approvals.c.state == "used"))
    if row and for_call(tx, row.fingerprint) is None:
        move(tx, _load(tx, row), Transition.RESTORE)


def count_pending(tx: Transaction, agent_id: str, trace_id: str) -> tuple[int, int]:
    """The number of held calls in that run, and in all of the agent's runs."""
    in_run, in_all = tx.rows(_WAITING, agent_id=agent_id, trace_id=trace_id, now=to_micros(tx.now))[
        0
    ]
    return in_run, in_all


def listed(
    tx: Transaction, only: RunFilter, *, answered: bool = False, limit: int | None = None
) -> list[Approval]:
    """The pending requests, or with `answered` all requests, newest first."""
    query = _ROWS.where(only.on(tx, approvals.c.trace_id))
    query = query.order_by(approvals.c.created_at.desc()).limit(limit)
    rows = tx.rows(query) if answered else tx.rows(query.where(PENDING), now=to_micros(tx.now))
    return [_load(tx, row) for row in rows]


def add(tx: Transaction, approval: Approval, digests: CallDigests, held: HeldCall) -> None:
    tx.insert(
        approvals,
        id=approval.id,
        state=approval.state.value,
        **digests._asdict(),
        held_call=unmasked.encrypt(tx, approval.id, held),
        agent_id=approval.agent_id,
        trace_id=approval.trace_id,
        **_described(approval),
        approved_by="[]",
        reason="",
        created_at=to_micros(approval.created_at),
        expires_at=to_micros(approval.expires_at),
    )
    _record(tx, approval, None, None, "")


def move(
    tx: Transaction,
    approval: Approval,
    how: Transition,
    *,
    by: str | None = None,
    reason: str = "",
    approvers: Approvers | None = None,
    used_by: str | None = None,
) -> Approval:
    """Change an approval's state, with its agent locked. Raises Misuse if it cannot change so."""
    state = TRANSITIONS.get((approval.state, how))
    if state is None:
        raise Misuse(
            phrase("The request %(id)s is already %(state)s.", id=approval.id, state=approval.state)
        )
    signed = by is not None and how in (Transition.SIGN, Transition.APPROVE)
    approved_by = [] if how is Transition.EDIT else approval.approved_by
    moved = dataclasses.replace(
        approval,
        state=state,
        approvers=approvers or approval.approvers,
        approved_by=[*approved_by, by] if by and signed else approved_by,
        used_by=used_by,
        rejected_by=by if how is Transition.REJECT else None,
        reason=reason or ("" if how is Transition.REJECT else approval.reason),
    )
    tx.run(
        approvals.update().where(approvals.c.id == approval.id),
        state=state.value,
        **_described(moved),
        approved_by=to_json(moved.approved_by),
        rejected_by=moved.rejected_by,
        reason=moved.reason,
        used_by=used_by,
        expires_at=to_micros(moved.expires_at),
    )
    if how in (Transition.REJECT, Transition.WITHDRAW, Transition.EXPIRE):
        forget_call(tx, approval.id)
    if approval.concerns and how is Transition.APPROVE:
        waivers.add(tx, approval.run_id, approval.concerns)
    elif (
        approval.concerns and approval.state is ApprovalState.APPROVED and how is not Transition.USE
    ):
        waivers.withdraw(tx, approval.run_id, approval.concerns)
    _record(tx, moved, how, by, reason)
    if how in _REPORTED:
        deliveries.add_new_state(tx, moved)
    return moved


def _described(approval: Approval) -> dict[str, str]:
    """The columns that say what the request is about."""
    details = {name: getattr(approval, name) for name in _DETAILS}
    details["claims"] = claims_fields(approval.claims)
    details["why"] = dump_phrase(approval.why)
    if isinstance(approval.reason, Phrase):  # The gateway's own reason, and not a person's.
        details["reason"] = dump_phrase(approval.reason)
    if approval.waives:
        details["waives"] = {key: dump_phrase(words) for key, words in approval.waives.items()}
    if approval.edited:
        details |= {name: getattr(approval, name) for name in ("edited", "edited_by", "version")}
    if approval.earlier_arguments or approval.earlier_reason:
        details |= {n: getattr(approval, n) for n in ("earlier_arguments", "earlier_reason")}
    if approval.concerns:
        details["concerns"] = list(map(vars, approval.concerns))
    if approval.user:
        details["user"] = approval.user.fields()
    return {"details": to_json(details), "search_text": search_texts.of_approval(details)}


def _record(
    tx: Transaction, approval: Approval, action: Transition | None, by: str | None, reason: str
) -> None:
    record = ApprovalRecord(
        agent_id=approval.agent_id,
        run_id=approval.run_id,
        trace_id=approval.trace_id,
        request_id=approval.request_id,
        operation=approval.operation,
        id=approval.id,
        state=approval.state,
        action=action,
        by=RUN_USER if approval.user and by == approval.user.id else by,  # Not erasable.
        approvers=approval.approvers,
        expires_at=approval.expires_at,
        claims=claims_fields(approval.claims),
        reason=reason,
        arguments=approval.arguments if action is Transition.EDIT else {},
    )
    chain.append(tx, record)
