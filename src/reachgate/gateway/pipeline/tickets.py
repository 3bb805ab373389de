"""Tickets: reading back an admitted call that its caller ran, maybe in another process."""

from collections.abc import Mapping
from typing import Any

from reachgate.base.enums import Status, Verdict
from reachgate.base.errors import Misuse, NotFound
from reachgate.base.large_values import is_small
from reachgate.base.secrets import Secrets
from reachgate.base.text import quote
from reachgate.base.values import Selector, big_integers_as_text, plain, same
from reachgate.gateway.pipeline.admit import AdmittedCall
from reachgate.gateway.pipeline.execute import ExecutionResult, interrupted_result
from reachgate.gateway.pipeline.redact import Redactor
from reachgate.gateway.pipeline.shadow import Shadow
from reachgate.gateway.transport import Caller, Report
from reachgate.policy.call import Call
from reachgate.policy.inputs import build_call
from reachgate.policy.operations import Operation
from reachgate.project.project import Project
from reachgate.store import calls, unmasked
from reachgate.store.engine.store import Store
from reachgate.store.tables import revisions, runs


def resume(
    store: Store,
    project: Project,
    shadow: Shadow | None,
    secrets: Secrets,
    caller: Caller,
    request_id: str,
    report: Report,
) -> tuple[AdmittedCall, ExecutionResult, float]:
    """Read back a ticket's call, with its result and its duration in seconds. This blocks.

    Raises Misuse unless the ticket is this caller's, and still open.
    """
    with store.read() as tx:
        recorded = calls.get(tx, request_id)
        record = recorded.decided
        if record.agent_id != caller.agent_id or caller.run_id not in (None, record.run_id):
            raise NotFound(f"There is no call {quote(request_id)} in the trace.")
        if not record.external or record.verdict is not Verdict.ALLOW or recorded.ended:
            raise no_open_ticket(request_id)
        if record.erased:  # Without its arguments, the result could not be masked.
            raise Misuse(f"The call {request_id} is {record.erased}, so it takes no result.")
        if record.operation not in project.policy.registry.operations:
            project = Project.from_snapshot(project.folder, revisions.snapshot(tx, record.revision))
        original = unmasked.decrypt(tx, request_id, record.encrypted_arguments)
        run, seconds = runs.get(tx, record.run_id), (tx.now - record.at).total_seconds()

    arguments, checked = original or (record.arguments, record.checked)
    parts = record.agent_id, record.operation, arguments, checked, record.resources
    call = build_call(project.policy, *parts, askers=record.askers)
    can_mask, operation = _restore_secrets(call, secrets, report.arguments), call.operation
    assert operation is not None
    redactor, is_large = Redactor(secrets, call), not is_small(call.arguments)
    # An agent gets no tokens for what it reports, or it could match guesses against them in bulk.
    if report.trusted and (call.redaction or project.policy.has_reveal):
        with store.read() as tx:
            redactor.enter_run(tx, project.policy, run.trace_id)
    admitted = AdmittedCall(
        project, call, operation, redactor, record, run, record.at, caller.locks, is_large
    )
    admitted.cache_key = record.cache_key
    if shadow and record.shadow is None:  # So the shadow allowed the call too.
        admitted.shadow = shadow.resume(call)
    execution = _reported(operation, report) if can_mask else _withheld(operation, report)
    return admitted, execution, seconds


def no_open_ticket(request_id: str) -> Misuse:
    return Misuse(f"The call {request_id} has no open ticket.")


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
    # A JavaScript host was given the ticket's large integers as text.
    return not names or same(*big_integers_as_text([*map(redactor.arguments, (given, recorded))]))


def _reported(operation: Operation, report: Report) -> ExecutionResult:
    if report.unknown:
        return interrupted_result(operation, report.error or "it was cut off")
    if report.error is not None:
        return ExecutionResult(
            Status.FAILED, report.result, f"{operation.name} failed: {report.error}"
        )
    return ExecutionResult(Status.DONE, report.result)


def _withheld(operation: Operation, report: Report) -> ExecutionResult:
    """The result with all that the tool said left out, as that could hold a secret argument."""
    why = "its answer is withheld, as it was reported without the ticket's arguments"
    execution = _reported(
        operation, Report(None, None if report.error is None else why, report.unknown)
    )
    execution.message = execution.message or f"It ran, but {why}."
    return execution
