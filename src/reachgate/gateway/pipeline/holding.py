"""The admission's work on approval requests: opening them, finding them again and using them."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from reachgate.base.enums import Reason, Verdict
from reachgate.base.phrases import all_of, phrase, redact_phrase, sentences
from reachgate.base.text import clip
from reachgate.base.values import to_json
from reachgate.gateway.pipeline.excerpts import for_approvers
from reachgate.gateway.pipeline.prepare import PreparedCall
from reachgate.gateway.pipeline.resume import changes, edit_reason
from reachgate.gateway.runtime import webhooks
from reachgate.policy.approvals import Approval, ApprovalState, Transition
from reachgate.policy.decision import Decision
from reachgate.policy.guard.concerns import describe
from reachgate.policy.retries import EXPLANATIONS
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.history import StoredHistory
from reachgate.store.records.kinds import CallRecord
from reachgate.store.tables import approvals, idempotency, personal, waivers
from reachgate.store.tables.approvals import HeldCall
from reachgate.store.tables.runs import StoredRun


def approved_otherwise(history: StoredHistory) -> Approval | None:
    """The request that this call repeats, if that was approved with different arguments."""
    earlier = history.earlier_request
    is_approved = earlier and earlier.state is ApprovalState.APPROVED
    return earlier if is_approved and history.approval() is None else None


def is_run_as_sent(prepared: PreparedCall) -> bool:
    """Whether a coding agent's client runs the call, and so may ignore a ticket's arguments."""
    operation = prepared.call.operation
    return operation is not None and operation.tool.adapter in ("coding", "claude_code")


def ask_to_resend(approval: Approval, decision: Decision) -> Decision:
    """Hold a call that was approved in another form, and tell the model to send that form."""
    if decision.verdict is Verdict.DENY:
        return decision
    names = [*approval.edited, *sorted(EXPLANATIONS & approval.arguments.keys())]
    message = (
        "approval needed: this call was approved with other arguments, and nothing has run. Tell "
        f"the user, and make it again with these: {changes(names, approval.arguments)}."
    ) + edit_reason(approval)
    parts = decision.arguments, decision.rules, decision.resource
    return Decision(Verdict.ASK, Reason.NEEDS_APPROVAL, message, *parts)


def update(
    tx: Transaction,
    prepared: PreparedCall,
    run: StoredRun,
    decision: Decision,
    history: StoredHistory,
) -> str | None:
    """Open, reopen or use the approval request that a decision needs, and return its id."""
    approval, settings = decision.approval, prepared.project.policy.settings.approvals
    resumes, call, record = prepared.request.resumes, prepared.call, prepared.record
    resumed = approvals.get(tx, resumes.approval_id) if resumes else None
    if decision.verdict is Verdict.ALLOW:
        # A request ends with its call even if that no longer needs it, or it could run twice.
        found = (approval, resumed or history.earlier_request)
        if not any(found):
            return None
        return _use(tx, {each.id: each for each in found if each}, record.request_id)
    if decision.verdict is Verdict.ASK and approval is None:
        approval = new_approval(tx, prepared, run, decision, settings.expire_after)
        if earlier := history.overruled():
            asked = {**earlier.arguments, **earlier.edited}
            approval = replace(approval, earlier_arguments=asked, earlier_reason=earlier.reason)
        held = HeldCall(call.arguments, call.revealed, record.external)
        approvals.add(tx, approval, history.digests, held)
        personal.add_original_fields(tx, approval, original_fields(prepared, run, decision))
        if resumed:
            reason = phrase("The operation has changed, so %(id)s takes its place.", id=approval.id)
            approvals.move(tx, resumed, Transition.WITHDRAW, reason=reason)
            idempotency.pass_on(tx, resumed.id, approval.id)
        webhooks.announce(tx, settings.webhooks, approval)
    elif (
        decision.verdict is Verdict.ASK
        and approval
        and _is_outdated(approval, decision)
        and approvals.for_call(tx, history.fingerprint)  # And not only a similar call's request.
    ):
        approval = approvals.move(tx, approval, Transition.REOPEN, approvers=decision.approvers)
        webhooks.announce(tx, settings.webhooks, approval)
    return approval.id if approval else None


def _use(tx: Transaction, found: dict[str, Approval], request_id: str) -> str | None:
    """End the approval requests of an allowed call. Returns the id of the one that it used."""
    used = None
    for approval in found.values():
        if approval.state is ApprovalState.APPROVED:
            approvals.move(tx, approval, Transition.USE, used_by=request_id)
            used = used or approval.id
        elif approval.state is ApprovalState.PENDING:
            reason = phrase("The call has run without it.")
            approvals.move(tx, approval, Transition.WITHDRAW, reason=reason, used_by=request_id)
    return used


def _is_outdated(approval: Approval, decision: Decision) -> bool:
    """Whether the call is still held though it was approved, or now waits for other people."""
    return approval.state is ApprovalState.APPROVED or approval.approvers != decision.approvers


def new_approval(
    tx: Transaction, prepared: PreparedCall, run: StoredRun, decision: Decision, seconds: float
) -> Approval:
    """A pending request for a call, not yet stored, that expires after `seconds`."""
    record, redactor, now = prepared.record, prepared.redactor, tx.now
    concerns = for_approvers(tx, prepared.project.policy, redactor, decision.concerns)
    why = redact_phrase(decision.why_held, lambda text: redactor.message(text, decision.resource))
    return Approval(
        id=new_id("apr"),
        state=ApprovalState.PENDING,
        agent_id=run.agent_id,
        operation=prepared.call.name,
        arguments=record.arguments,
        resources=list(map(str, record.resources)),
        request=list(map(redactor.text, run.request)),
        context=redactor.personal(run.context),
        user=run.user,
        rule=decision.rule,
        why=sentences(why, describe(concerns)),
        concerns=concerns,
        waives=_rule_waiver(tx, record, decision),
        approvers=decision.approvers,
        run_id=run.id,
        trace_id=run.trace_id,
        request_id=record.request_id,
        created_at=now,
        expires_at=now + timedelta(seconds=seconds),
    )


def _rule_waiver(tx: Transaction, record: CallRecord, decision: Decision) -> dict[str, str]:
    if decision.waiver is None:
        return {}
    words = all_of(map(str, record.resources), 3)
    if not decision.waiver.by_files:
        words = phrase(
            "calls with exactly the arguments %(arguments)s",
            arguments=clip(to_json(record.arguments)),
        )
    return {waivers.digest(tx, decision.waiver.key): words}


def original_fields(prepared: PreparedCall, run: StoredRun, decision: Decision) -> dict[str, Any]:
    """The fields of an approval with their personal data, which an approver must see to judge."""
    call, redactor = prepared.call, prepared.redactor
    if not (redactor.hides_personal or run.unmasked):
        return {}
    request, context = redactor.credentials(run.original)
    return {
        "arguments": redactor.arguments_for_approvers(call.arguments),
        "resources": [str(redactor.resource_for_approvers(each)) for each in call.resources],
        "request": request,
        "context": context,
        "concern_values": [redactor.credentials.text(each.value) for each in decision.concerns],
    }
