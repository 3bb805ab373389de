"""Completing a ticket: the outcome of a call that its caller ran, maybe in another process."""

from collections.abc import Mapping
from typing import Any

from reachgate.base.enums import Reason, Status, Verdict
from reachgate.base.errors import Misuse, NotFound
from reachgate.base.secrets import Secrets
from reachgate.base.text import quote
from reachgate.base.values import Selector, plain, same
from reachgate.gateway.pipeline.admit import Admission, PreparedCall
from reachgate.gateway.pipeline.execute import ExecutionResult, cut_off
from reachgate.gateway.pipeline.record import Completion
from reachgate.gateway.pipeline.redact import Redactor
from reachgate.gateway.transport import Caller, CallRequest, Report
from reachgate.policy.call import Call
from reachgate.policy.decision import Decision
from reachgate.policy.operations import Operation
from reachgate.project.project import Project
from reachgate.store import calls, chain, unmasked
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import revisions, runs


def complete(
    tx: Transaction,
    project: Project,
    secrets: Secrets,
    caller: Caller,
    request_id: str,
    report: Report,
) -> Completion:
    """Raises Misuse unless the ticket is this caller's, and still open."""
    tx.lock(chain.chain_of(caller.agent_id))
    call = calls.get(tx, request_id)
    if call.agent_id != caller.agent_id or caller.run_id not in (None, call.run_id):
        raise NotFound(f"There is no call {quote(request_id)} in the trace.")
    if not call.decided.external or call.disposition is not Verdict.ALLOW or call.ended:
        raise Misuse(f"The call {request_id} has no open ticket.")
    if call.operation not in project.policy.registry.operations:
        snapshot = revisions.snapshot(tx, call.decided.revision)
        project = Project.from_snapshot(project.folder, snapshot)
    operation = project.policy.registry.operations[call.operation]

    true = unmasked.decrypt(tx, request_id, call.decided.encrypted_arguments)
    arguments, checked = true or (call.decided.arguments, call.checked)
    prepared = Call(call.agent_id, call.operation, operation, arguments, checked, call.resources)
    prepared.secret = operation.spec.secret
    can_mask = _restore_secrets(prepared, secrets, report.arguments)
    intent = CallRequest(caller, call.operation)
    attempt = PreparedCall(
        project, intent, prepared, request_id, secrets, Redactor(secrets, prepared)
    )
    decision = Decision(Verdict.ALLOW, Reason.ALLOWED, "", arguments)
    admission = Admission(attempt, runs.get(tx, call.run_id), decision, call.at)
    admission.approval_id = call.decided.approval_id
    admission.answer_key = call.decided.cache_key

    ending = _ending(operation, report) if can_mask else _withheld(operation, report)
    seconds = (tx.now - call.at).total_seconds()
    completion = Completion.of(admission, ending, seconds, trusted=report.trusted)
    completion.record(tx)
    return completion


def _restore_secrets(call: Call, secrets: Secrets, reported: Mapping[str, Any] | None) -> bool:
    """Put back the secret arguments that the record has masked. False if the report lacks one."""
    names = {
        text if text in call.arguments else Selector(text).steps[0] for text in call.secret
    } & call.arguments.keys()
    try:
        given = {name: plain((reported or {})[name]) for name in names}
    except (KeyError, ValueError):
        return False
    recorded = {name: call.arguments[name] for name in names}
    call.arguments, call.checked = {**call.arguments, **given}, {**call.checked, **given}
    redactor = Redactor(secrets, call)
    return not names or same(redactor.arguments(given), redactor.arguments(recorded))


def _ending(operation: Operation, report: Report) -> ExecutionResult:
    if report.unknown:
        return cut_off(operation, report.error or "it was cut off")
    if report.error is not None:
        return ExecutionResult(
            Status.FAILED, report.result, f"{operation.name} failed: {report.error}"
        )
    return ExecutionResult(Status.DONE, report.result)


def _withheld(operation: Operation, report: Report) -> ExecutionResult:
    """Whatever the tool said could hold a secret argument."""
    why = "its answer is withheld, as it was reported without the ticket's arguments"
    ending = _ending(operation, Report(None, None if report.error is None else why, report.unknown))
    return ending._replace(message=ending.message or f"It ran, but {why}.")
