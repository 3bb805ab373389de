"""A person's answer to an approval request.

A request that needs several approvals stays open until the last one.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from reachgate.admin.actor import Actor
from reachgate.admin.approvals.edits import apply_edit, check_edit, present_refusal
from reachgate.base.errors import Misuse, NotPermitted, StoreUnavailable
from reachgate.base.phrases import one_of, phrase, sentences
from reachgate.base.text import N_, quote
from reachgate.base.values import to_json
from reachgate.gateway.runtime import webhooks
from reachgate.policy.approvals import Approval, ApprovalState, Transition
from reachgate.policy.declarations.rules import RuleSpec
from reachgate.policy.facts import Grant
from reachgate.policy.people import RUN_USER, People
from reachgate.policy.personal.kinds import TOKEN
from reachgate.policy.personal.redaction import NO_REDACTION
from reachgate.policy.personal.replace import Replacer, tokens_as_masks
from reachgate.project.validation import validated
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.tables import approvals, grants, personal


def approve(
    actor: Actor,
    found: Approval,
    person: str,
    reason: str,
    always: timedelta | None,
    arguments: Mapping[str, Any] | None,
    version: int | None,
) -> Approval:
    """Sign a request, after changing these `arguments`. Raises Misuse or NotPermitted."""
    listed, reason, edit = actor.policy.people, _redacted(actor, found.id, reason), None
    hooks = actor.policy.settings.approvals.webhooks
    if arguments and found.state is ApprovalState.PENDING:
        with actor.store.read() as tx:
            stored = _as_answered_by(actor, listed, approvals.get(tx, found.id), person)
        edit = check_edit(actor, stored, arguments)
        _require_seen(stored, person, version)
        version = stored.version

    def sign(tx: Transaction) -> Approval:
        approval = _as_answered_by(actor, listed, approvals.get(tx, found.id, lock=True), person)
        _require_seen(approval, person, version)
        approval = apply_edit(tx, approval, edit, person) if edit else approval
        people, agreed = listed.including(approval.claims), [*approval.approved_by, person]
        missing = people.still_needed(approval.approvers, agreed, approval.user)
        how = Transition.SIGN if missing else Transition.APPROVE
        moved = approvals.move(tx, approval, how, by=person, reason=reason)
        if edit and missing:
            webhooks.announce(tx, hooks, moved)
        if always:
            grants.add(tx, _lasting_approval(moved, person, tx.now, always))
        return moved

    signed = _stored(actor, sign)
    with suppress(StoreUnavailable):  # The answer is stored, so it must not look as if it failed.
        if refusal := present_refusal(actor, signed):
            return replace(signed, warning=f"The call would be refused now: {refusal.message}")
    return signed


def _require_seen(approval: Approval, person: str, version: int | None) -> None:
    """Raise Misuse if the person may not have seen the request's latest edit."""
    if version not in (None, approval.version):
        raise Misuse(
            phrase("The request %(id)s has been edited since. Read it again.", id=approval.id)
        )
    is_pending = approval.state is ApprovalState.PENDING
    if is_pending and version is None and approval.edited_by not in (None, person):
        raise Misuse(
            phrase(
                "%(name)s has edited the request %(id)s. Read it again, and then approve it with "
                "version %(version)s.",
                name=approval.edited_by,
                id=approval.id,
                version=approval.version,
            )
        )


def reject(actor: Actor, id: str, person: str, reason: str) -> Approval:
    listed, reason = actor.policy.people, _redacted(actor, id, reason)

    def reject(tx: Transaction) -> Approval:
        found = approvals.get(tx, id, lock=True)
        approval = _as_answered_by(actor, listed, found, person, or_admin=True)
        return approvals.move(tx, approval, Transition.REJECT, by=person, reason=reason)

    return _stored(actor, reject)


def _redacted(actor: Actor, id: str, reason: str) -> str:
    """A reason as it is stored. It can quote a token's value, which no finder knows by itself."""
    if reason := actor.redact(reason):
        with actor.store.read() as tx:
            approval = approvals.get(tx, id)
            held = to_json([approval.arguments, approval.request, approval.context])
            values = personal.values_of(tx, approval.trace_id, {m[0] for m in TOKEN.finditer(held)})
        reason = tokens_as_masks(Replacer(NO_REDACTION, values)(reason)) if values else reason
    return reason


def _stored(actor: Actor, answer: Callable[[Transaction], Approval]) -> Approval:
    """Write an answer, and send its webhook messages even if no gateway is running."""
    approval = actor.store.write(answer)
    actor.deployment.send_webhooks()
    return approval


def _as_answered_by(
    actor: Actor, listed: People, approval: Approval, person: str, *, or_admin: bool = False
) -> Approval:
    """The request with the person's claims. Raises NotPermitted unless they may answer it."""
    approval = replace(approval, claims=actor.with_claims(approval.claims, person))
    people = listed.including(approval.claims)
    if not ((or_admin and people.is_admin(person)) or may_answer(people, approval, person)):
        is_own = approval.user and approval.user.is_named(person)
        is_for_others = any({*group} != {RUN_USER} for group in approval.approvers)
        unknown = people.why_unknown(person) if is_for_others and not is_own else ""
        raise NotPermitted(sentences(_why_not(approval, person), unknown.lstrip()))
    return approval


def may_answer(people: People, approval: Approval, person: str) -> bool:
    return any(people.can_approve(person, group, approval.user) for group in approval.approvers)


def _why_not(approval: Approval, person: str) -> str:
    names = dict.fromkeys(name for group in approval.approvers for name in group)
    who = phrase(
        "%(names)s, or an admin",
        names=one_of(phrase("the run's user") if n == RUN_USER else n for n in names),
    )
    if [*names] == [RUN_USER]:
        who = phrase("the run's user alone")
    message = N_("%(person)s cannot answer this request. It is for %(who)s.")
    if approval.user and approval.user.is_named(person) and RUN_USER not in names:
        message = N_("%(person)s cannot answer a call that was made for them. It is for %(who)s.")
    return phrase(message, person=quote(person), who=who)


def always_covers(approval: Approval) -> dict[str, str]:
    """What a grant from this approval would cover: keyed digests, each with its words."""
    return {concern.key: concern.subject for concern in approval.concerns} | {**approval.waives}


def _lasting_approval(approval: Approval, person: str, now: datetime, life: timedelta) -> Grant:
    """The grant for an answer of "always". It replaces later approvals of the same things."""
    waives = always_covers(approval)
    if approval.edited:
        raise Misuse(phrase("An edited call can only be approved once."))
    if not waives:
        raise Misuse(
            phrase(
                "A limit, an earlier answer or an earlier version held this call, so it can "
                "only be approved once."
            )
        )
    if len(approval.approvers) > 1:
        raise Misuse(
            phrase("A call that needs several people cannot have its approval kept as a grant.")
        )
    rule = validated(RuleSpec, {"effect": "allow", "operation": approval.operation})
    reason = approval.reason or N_("Approved with “always” in %(id)s.") % {"id": approval.id}
    terms = approval.agent_id, approval.operation, rule, person, reason, now, now + life
    user = approval.user.id if approval.user else None
    return Grant(new_id("grt"), *terms, waives=waives, user=user)
