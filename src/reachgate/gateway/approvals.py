"""Approval requests: opened and used in the admission, and answered by people."""

from datetime import timedelta
from typing import TYPE_CHECKING

from reachgate.base.enums import Verdict
from reachgate.base.errors import NotPermitted
from reachgate.base.text import quote, series
from reachgate.gateway.runtime import webhooks
from reachgate.policy.approvals import Approval, ApprovalState, Move
from reachgate.policy.decision import Decision
from reachgate.policy.people import People
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.history import StoredHistory
from reachgate.store.tables import approvals

if TYPE_CHECKING:
    from reachgate.gateway.pipeline.admit import Admission


def settle(tx: Transaction, admission: "Admission", history: StoredHistory) -> str | None:
    """Open, reopen or use up the request that a decision calls for, and return its id."""
    decision, approval = admission.decision, admission.decision.approval
    settings = admission.attempt.project.policy.settings.approvals
    if decision.verdict is Verdict.ALLOW and approval:
        approvals.move(tx, approval, Move.USE)
    elif decision.verdict is Verdict.ASK and approval is None:
        approval = _request(tx, admission, timedelta(seconds=settings.expire_after))
        approvals.add(tx, approval, history.fingerprint)
        webhooks.announce(tx, settings.webhooks, approval)
    elif decision.verdict is Verdict.ASK and approval and _is_outdated(approval, decision):
        approval = approvals.move(tx, approval, Move.REOPEN, approvers=decision.approvers)
        webhooks.announce(tx, settings.webhooks, approval)
    return approval.id if approval else None


def _is_outdated(approval: Approval, decision: Decision) -> bool:
    """The call is still held though it was approved, or now waits for other people."""
    return approval.state is ApprovalState.APPROVED or approval.approvers != decision.approvers


def _request(tx: Transaction, admission: "Admission", life: timedelta) -> Approval:
    attempt, run, decision = admission.attempt, admission.run, admission.decision
    return Approval(
        id=new_id("apr"),
        state=ApprovalState.PENDING,
        agent_id=run.agent_id,
        operation=attempt.call.name,
        arguments=attempt.masking.arguments(attempt.call.arguments),
        resources=[str(attempt.masking.resource(each)) for each in attempt.call.resources],
        request=list(map(attempt.masking.text, run.request)),
        context=run.context,
        rule=decision.rule,
        why=attempt.masking.message(decision.why_held, decision.resource),
        approvers=decision.approvers,
        run_id=run.id,
        trace_id=run.trace_id,
        request_id=attempt.request_id,
        created_at=tx.now,
        expires_at=tx.now + life,
    )


def may_answer(people: People, approval: Approval, by: str) -> bool:
    return any(people.acts_for(by, group) for group in approval.approvers)


def answer(
    tx: Transaction, people: People, id: str, by: str, reason: str, *, agree: bool
) -> Approval:
    """Where several must agree, the request stays pending until the last of them has."""
    approval = approvals.get(tx, id, hold=True)
    if not may_answer(people, approval, by):
        who = series(dict.fromkeys(name for group in approval.approvers for name in group))
        raise NotPermitted(f"{quote(by)} cannot answer this request. It is for {who}, or an admin.")
    if not agree:
        return approvals.move(tx, approval, Move.REJECT, by=by, reason=reason)
    waiting = people.still_needed(approval.approvers, [*approval.approved_by, by])
    return approvals.move(
        tx, approval, Move.SIGN if waiting else Move.APPROVE, by=by, reason=reason
    )
