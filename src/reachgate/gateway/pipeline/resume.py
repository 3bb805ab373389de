"""Resuming a held call: from an approval's id to the call that was approved, or to its outcome.

If another run of the same caller has used the approval, this run gets that outcome and its labels,
but no result if the guard is on.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from reachgate.base.enums import Reason, Status
from reachgate.base.errors import Misuse, NotFound
from reachgate.base.text import clip, quote
from reachgate.base.values import canonical, to_json
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.runs import find_run
from reachgate.gateway.transport import Caller, CallRequest, Resumption
from reachgate.policy import messages
from reachgate.policy.approvals import Approval, ApprovalState
from reachgate.policy.policy import Policy
from reachgate.policy.retries import EXPLANATIONS
from reachgate.store import calls, unmasked
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.kinds import CallRecord
from reachgate.store.tables import approvals, idempotency, runs, suspensions, tasks
from reachgate.store.tables.approvals import HeldCall
from reachgate.store.tables.idempotency import GRACE, IdempotencyRecord
from reachgate.store.tables.runs import StoredRun
from reachgate.store.tables.tasks import TaskState

_ENDED = {
    ApprovalState.EXPIRED: (
        Reason.APPROVAL_EXPIRED,
        "approval expired: the request ran out of time, and nothing has run. If the user still "
        "wants this, make the call again.",
    ),
    ApprovalState.WITHDRAWN: (
        Reason.APPROVAL_WITHDRAWN,
        "approval withdrawn: the request is no longer open, and nothing has run.",
    ),
}
_ELSEWHERE = "It has already run, in another run, which has its result. Do not repeat it."
_UNTRACKED = "That request has already been acted on. Do not repeat the call."


class Resume(NamedTuple):
    """The admission's answer when the stored call of an approval must be decided instead."""

    approval_id: str
    fingerprint: str
    """The fingerprint of the call that was being admitted."""


class AlreadyUsed(NamedTuple):
    """The call that used an approval."""

    first: IdempotencyRecord
    is_ticket: bool


def look_up(
    tx: Transaction, policy: Policy, request: CallRequest, approval_id: str, *, external: bool
) -> CallRequest | AlreadyUsed | Outcome:
    """Find an approval's call to decide, the call that has used it, or else its outcome.

    Raises NotFound if it is not the caller's, and Misuse if it cannot be resumed in this way.
    """
    approval, run = approvals.get(tx, approval_id), find_run(tx, request.caller)
    held_in = runs.get(tx, approval.run_id)
    asked = _asked_run(tx, held_in, run)
    if not (asked or _is_same_caller(held_in, run, request.caller)):
        raise NotFound(f"There is no approval request {quote(approval_id)}.")
    if approval.state is ApprovalState.PENDING:
        message = calls.get(tx, approval.request_id).message
        return _outcome(approval, Status.PENDING, Reason.NEEDS_APPROVAL, message)
    if asked:
        return _ask_again(tx, request, approval, asked)
    if approval.used_by:
        if run and (stopped := suspensions.of_run(tx, run)):
            message = messages.suspended(stopped[0])
            return _outcome(approval, Status.DENIED, Reason.AGENT_SUSPENDED, message)
        return _already_used(tx, policy, approval.used_by)
    if approval.state is not ApprovalState.APPROVED:
        return _ended(approval)

    held = held_call(tx, approval)
    shows_edit = external and request.by_agent and approval.edited
    if held.is_ticket != external and (request.resumes is None or shows_edit):
        method = "admit_approved" if held.is_ticket else "call_approved"
        runner = "its caller" if held.is_ticket else "the gateway"
        raise Misuse(f"That call is run by {runner}. Resume it with `{method}`.")
    sent = request.resumes.sent if request.resumes else held.arguments
    reworded = (name for name in sorted(EXPLANATIONS) if sent.get(name) != held.arguments.get(name))
    changed = list(dict.fromkeys([*approval.edited, *reworded]))
    resumes = Resumption(approval.id, held.revealed, changed, sent, reason=edit_reason(approval))
    if request.resumes:
        resumes = resumes._replace(fingerprint=request.resumes.fingerprint)
    return dataclasses.replace(
        request, operation=approval.operation, arguments=held.arguments, resumes=resumes
    )


def state_for(tx: Transaction, caller: Caller, approval_id: str) -> ApprovalState:
    """The state of a request of the caller's agent and user, or of an agent that it asked."""
    approval, run = approvals.get(tx, approval_id), find_run(tx, caller)
    is_own = (approval.agent_id, approval.user) == (caller.agent_id, (run or caller).user)
    if not (is_own or _asked_run(tx, runs.get(tx, approval.run_id), run)):
        raise NotFound(f"There is no approval request {quote(approval_id)}.")
    return approval.state


def held_call(tx: Transaction, approval: Approval) -> HeldCall:
    """A request's original call. Earlier versions kept only its record. Raises Misuse."""
    if held := approvals.held_call(tx, approval.id):
        return held
    record = calls.get(tx, approval.request_id).decided
    if record.redactions or approval.edited or record.arguments != approval.arguments:
        raise Misuse(
            "The unmasked arguments of that call are not kept. The agent must make it again."
        )
    return HeldCall(record.arguments, {}, record.external)


def in_run(tx: Transaction, policy: Policy, run: StoredRun, first: Outcome) -> Outcome:
    """Another run's outcome, as this run may see it. The result's labels come with it."""
    if first.run_id == run.id:
        return first
    runs.label(tx, run, runs.get(tx, first.run_id).labels)
    agents = filter(None, map(policy.agents.get, (run.agent_id, *run.askers)))
    if any(agent.spec.guard for agent in agents):  # This run's guard has not read the result.
        return dataclasses.replace(first, result=None, message=_ELSEWHERE)
    return first


def replaced_note(record: CallRecord, reason: str) -> str:
    """What the model is told when an approved call is not quite the one that it made."""
    return (
        "The approved call has these arguments in place of yours: "
        f"{changes(record.replaced, record.arguments)}. Tell the user so."
    ) + reason


def edit_reason(approval: Approval) -> str:
    """The sentence that tells the model why its call was edited. It starts with a space."""
    is_given = approval.edited and approval.reason
    return f" The approver's reason: {approval.reason}" if is_given else ""


def changes(names: Sequence[str], arguments: Mapping[str, Any]) -> str:
    """The arguments that differ from the model's own, as JSON. One that was removed is null."""
    return clip(to_json({name: arguments.get(name) for name in names}), 2000)


def _is_same_caller(held_in: StoredRun, run: StoredRun | None, caller: Caller) -> bool:
    """Whether the same call in the caller's run would match the request."""
    request, context = run.original if run else (caller.request, caller.context)
    user = run.user if run else caller.user
    return (
        (held_in.agent_id, [*held_in.askers]) == (caller.agent_id, [*caller.askers])
        and held_in.user == user
        and canonical([held_in.original.request[:1], held_in.original.context])
        == canonical([request[:1], context])
    )


def _asked_run(tx: Transaction, held_in: StoredRun, run: StoredRun | None) -> StoredRun | None:
    """The run that this one opened with `agents.ask`, if the call was held in it or below it."""
    if run is None or run.id not in held_in.ancestors:
        return None
    child = runs.get(tx, [*held_in.ancestors, held_in.id][held_in.ancestors.index(run.id) + 1])
    return child if len(child.askers) > len(run.askers) else None


def _ask_again(
    tx: Transaction, request: CallRequest, approval: Approval, asked: StoredRun
) -> CallRequest | Outcome:
    """Repeat the `agents.ask`, so that the agent which was asked goes on from its held call."""
    record = calls.get(tx, asked.parent_request_id or "").decided
    original = unmasked.decrypt(tx, record.request_id, record.encrypted_arguments)
    if record.redactions and (not original or "secret" in record.redactions):
        raise Misuse(f"Another agent made that call. Repeat {record.operation} to let it continue.")
    again = dataclasses.replace(
        request,
        operation=record.operation,
        arguments=original[0] if original else record.arguments,
        idempotency_key=f"resume {approval.id}",
    )
    is_repeat = idempotency.find(tx, again.stored_key(tx, asked, is_bound=False))
    if is_repeat or tasks.get(tx, asked.id).state is TaskState.PENDING:
        return again
    return _outcome(approval, Status.UNKNOWN, Reason.ALLOWED, _UNTRACKED)  # It would start anew.


def _already_used(tx: Transaction, policy: Policy, request_id: str) -> AlreadyUsed:
    record = calls.get(tx, request_id).decided
    operation = policy.registry.find(record.operation)
    seconds = (operation and operation.spec.timeout) or policy.settings.function_timeout
    deadline = record.at + timedelta(seconds=seconds) + GRACE
    return AlreadyUsed(IdempotencyRecord("", request_id, deadline), record.external)


def _ended(approval: Approval) -> Outcome:
    if approval.state is ApprovalState.USED:
        return _outcome(approval, Status.UNKNOWN, Reason.ALLOWED, _UNTRACKED)
    if approval.state is ApprovalState.REJECTED:
        message = messages.rejected(approval)
        return _outcome(approval, Status.DENIED, Reason.APPROVAL_REJECTED, message)
    reason, message = _ENDED[approval.state]
    if approval.state is ApprovalState.WITHDRAWN:
        message = f"{message} {approval.reason}"
    return _outcome(approval, Status.DENIED, reason, message)


def _outcome(approval: Approval, status: Status, reason: Reason, message: str) -> Outcome:
    ids = approval.request_id, approval.run_id, approval.operation, approval.id
    return Outcome(status, reason, message, None, *ids)
