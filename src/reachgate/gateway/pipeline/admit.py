"""Admission, in one transaction: read the facts, decide, charge, and record the decision."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from reachgate.adapters import is_filtered
from reachgate.base.enums import NO_TOKEN, Reason, Status, Verdict
from reachgate.base.errors import Refused
from reachgate.base.text import quote, series
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.pipeline import held_keys, holding, tokens
from reachgate.gateway.pipeline.precheck import Precheck, is_costly
from reachgate.gateway.pipeline.prepare import PreparedCall
from reachgate.gateway.pipeline.redact import Redactor
from reachgate.gateway.pipeline.resume import Resume, replaced_note
from reachgate.gateway.pipeline.shadow import ShadowCall
from reachgate.gateway.runs import enter
from reachgate.policy.approvals import ApprovalState
from reachgate.policy.arguments.wire_names import reword, wire_path
from reachgate.policy.call import Call
from reachgate.policy.context import entry_read
from reachgate.policy.decide import decide
from reachgate.policy.decision import OBSERVED, Decision
from reachgate.policy.facts import Charge, Facts, Grant
from reachgate.policy.inputs import run_facts
from reachgate.policy.operations import Operation
from reachgate.project.project import Project
from reachgate.store import calls, chain, unmasked
from reachgate.store.engine.transaction import Transaction
from reachgate.store.history import StoredHistory
from reachgate.store.records.kinds import (
    CallProblem,
    CallRecord,
    OutcomeRecord,
    RepeatRecord,
    ShadowDecision,
)
from reachgate.store.records.removal import without_content
from reachgate.store.tables import (
    approvals,
    counters,
    grants,
    idempotency,
    personal,
    runs,
    search_texts,
)
from reachgate.store.tables.idempotency import IdempotencyRecord
from reachgate.store.tables.payloads import CachedResult
from reachgate.store.tables.runs import StoredRun

_NO_COST = Decimal(0)
_TEMPORARY_REFUSALS = (
    *NO_TOKEN,
    Reason.NEEDS_APPROVAL,
    Reason.RATE_LIMITED,
    Reason.BUDGET_EXHAUSTED,
)
"""The refusals after which a repeat is decided again, even under the same idempotency key."""


@dataclass(slots=True)
class AdmittedCall:
    """An allowed call whose record is on disk."""

    project: Project
    call: Call
    operation: Operation
    redactor: Redactor
    record: CallRecord
    run: StoredRun
    at: datetime
    locks: Sequence[str]
    is_large: bool
    shadow: ShadowCall | None = None
    """Set if the policy in shadow allowed the call too."""
    cache_key: str | None = None
    """Set if its result may later answer calls whose budget is spent."""
    cached: CachedResult | None = None
    """The stored result that answers it, so that no tool runs."""
    cached_outcome: OutcomeRecord | None = None
    """The outcome of the call that gave that result."""
    grants: Sequence[Grant] = ()
    """The grants that the decision saw, for the adapter's `may`."""
    found_labels: frozenset[str] = frozenset()
    """The labels of the resources that the adapter found while it ran."""

    # What to give back if the call never reaches its tool.
    charges: Sequence[Charge] = ()
    shadow_charges: Sequence[Charge] = ()
    idempotency_key: str | None = None


Admission = AdmittedCall | Outcome | IdempotencyRecord | Precheck | Resume
"""The result of `admit`: an allowed call, a refusal, or the earlier call under the same idempotency
key. Or a `Precheck`, which the caller must run outside the lock and pass to `admit` again.
Or a `Resume`: the caller must read that request, and admit its stored call in place of this one."""


def admit(tx: Transaction, prepared: PreparedCall, precheck: Precheck | None = None) -> Admission:
    """Decide a call and record the decision. After a rollback it can be run again."""
    call, caller, policy = prepared.call, prepared.request.caller, prepared.project.policy
    tx.lock(*caller.locks)
    run = enter(tx, caller, prepared.redactor.credentials, policy)
    request_id = prepared.record.request_id
    history = StoredHistory(tx, run, policy, call, request_id, filtered=is_filtered(call))
    facts = run_facts(run, tx.now, history, definition_changed=prepared.definition_changed)
    if precheck or is_costly(tx, prepared, run, history):
        current = Precheck(tx, prepared, run, history)
        if precheck is None:
            return current
        if not precheck.is_valid_for(current, facts):  # The run or the grants changed meanwhile.
            if not precheck.was_quick:
                return current
            precheck = None  # The rules are quick enough to try again here.

    resumes = prepared.request.resumes
    key, conflict = None, None
    # A suspended agent is refused, and is not given earlier results either.
    if prepared.request.idempotency_key and not history.suspensions():
        key = prepared.request.stored_key(tx, run, is_bound=bool(call.references))
        earlier = _under_key(tx, prepared, run, history, key)
        if isinstance(earlier, Refused):
            key, conflict = None, earlier
        elif earlier:
            return earlier
    if resumes and approvals.get(tx, resumes.approval_id).state is not ApprovalState.APPROVED:
        return Resume(resumes.approval_id, history.fingerprint)  # Another process was first.
    is_plain = not (resumes or conflict or prepared.request.claimed_agent is not None)
    approved = holding.approved_otherwise(history) if is_plain else None
    if approved and not holding.is_run_as_sent(prepared):
        return Resume(approved.id, history.fingerprint)

    decision, in_shadow = _decide(tx, prepared, run, facts, conflict, precheck)
    decision = holding.ask_to_resend(approved, decision) if approved else decision
    _fill_record(tx, prepared, run, decision, in_shadow)
    record = prepared.record
    record.approval_id = (
        approved.id if approved else holding.update(tx, prepared, run, decision, history)
    )
    key = key and _keep_key(tx, prepared, history, key)
    if prepared.redactor.typed and decision.verdict is not Verdict.DENY:
        personal.add_typed(tx, run.trace_id, request_id, prepared.redactor.typed)
    admission: Admission
    if decision.verdict is Verdict.ALLOW:
        admission = _allow(tx, prepared, run, decision, history)
        admission.idempotency_key = key
        if in_shadow and in_shadow.verdict is Verdict.ALLOW:
            admission.shadow, admission.shadow_charges = prepared.shadow, in_shadow.charges
    else:
        admission = _refusal(record, decision, prepared.call.operation)
    if run.erased:  # An erased run is closed, so the call was refused.
        record = without_content(record, run.erased)
    if prepared.shadow and in_shadow:
        prepared.shadow.record(tx, run, in_shadow, record)
    chain.append(tx, record)
    text = search_texts.of_record(record) if run.erased else prepared.search_text
    search_texts.add(tx, record, text, None if run.erased else run.user)
    return admission


def _under_key(
    tx: Transaction, prepared: PreparedCall, run: StoredRun, history: StoredHistory, key: str
) -> IdempotencyRecord | Resume | Refused | None:
    """The earlier call or request under this key. A refusal if that was a different call."""
    if prepared.request.is_key_only_if_held:
        return None
    if first := idempotency.find(tx, key):
        if first.fingerprint != _as_sent(prepared, history):
            return Refused("That idempotency key was used for another call.")
        chain.append(tx, RepeatRecord(**run.keys, request_id=first.request_id))
        return first
    if prepared.request.resumes or prepared.request.approval_id:
        return None
    ended = held_keys.ended_request(tx, key, history.fingerprint)
    return Resume(ended.id, history.fingerprint) if ended else None


def _keep_key(
    tx: Transaction, prepared: PreparedCall, history: StoredHistory, key: str
) -> str | None:
    """Store a decided call's idempotency key. Returns it if a repeat gets this call's outcome."""
    record, fingerprint = prepared.record, _as_sent(prepared, history)
    is_only_if_held = prepared.request.is_key_only_if_held
    if record.verdict is Verdict.ASK and record.approval_id:
        held_keys.keep(tx, key, fingerprint, record.approval_id)
        if is_only_if_held:
            idempotency.forget(tx, key)  # An earlier call may have had the same id.
    if is_only_if_held or record.reason in _TEMPORARY_REFUSALS:
        return None
    deadline = tx.now + timedelta(seconds=prepared.timeout) + idempotency.GRACE
    first = IdempotencyRecord(fingerprint, record.request_id, deadline)
    idempotency.add(tx, key, first)
    if record.approval_id:
        held_keys.note_use(tx, first)
    return key


def _as_sent(prepared: PreparedCall, history: StoredHistory) -> str:
    """The fingerprint of the call that the agent sent. An approved call may run in its place."""
    resumes = prepared.request.resumes
    return (resumes and resumes.fingerprint) or history.fingerprint


def _decide(
    tx: Transaction,
    prepared: PreparedCall,
    run: StoredRun,
    facts: Facts,
    conflict: Refused | None,
    precheck: Precheck | None,
) -> tuple[Decision, Decision | None]:
    """The live policy's decision, and the shadow's."""
    call, policy, shadow = prepared.call, prepared.project.policy, prepared.shadow
    call.fault = conflict or call.fault or _lost_context(prepared, run)
    call.fault = call.fault or _hidden_in_ticket(prepared) or tokens.refusal(tx, prepared, run)
    if prepared.request.claimed_agent is not None:
        return _refuse_impostor(prepared), None
    decision = decide(policy, call, facts, precheck.results if precheck else None)
    overwrite = None
    # After the rules, so that an agent learns nothing of a resource that it may not write.
    if prepared.overwrite_check and decision.verdict is not Verdict.DENY:
        call.fault = overwrite = prepared.overwrite_check.refusal(tx)
        decision = decide(policy, call, facts) if overwrite else decision
    if shadow is None:
        return decision, None
    shadow.call.fault = shadow.call.fault or conflict or overwrite
    results = precheck.shadow_results if precheck else None
    return decision, shadow.decide(tx, run, results, definition_changed=facts.definition_changed)


def _lost_context(prepared: PreparedCall, run: StoredRun) -> Refused | None:
    """Refuse a call whose rules would read a masked context value, since a deny could not match."""
    lost = run.context and run.lost_entries
    if lost and (entry := entry_read(prepared.project.policy, prepared.call, lost)):
        message = f"The true {quote(entry)} of this run was not kept. The host must open a new run."
        return Refused(message, Reason.DENIED_BY_RULE)
    return None


def _hidden_in_ticket(prepared: PreparedCall) -> Refused | None:
    """Refuse an agent's ticket if it would show a token's value or a masked bound argument."""
    call, record = prepared.call, prepared.record
    if not (record.external and prepared.request.by_agent and call.operation):
        return None
    bound = call.operation.spec.bind
    if call.revealed or any(record.arguments.get(n) != call.arguments.get(n) for n in bound):
        return Refused("A ticket would show a hidden value. Only a host may ask for it.")
    return None


def _refuse_impostor(prepared: PreparedCall) -> Decision:
    """Refuse a caller that claims to be another agent than its key's, whatever the rules say."""
    call, claimed = prepared.call, prepared.redactor.text(prepared.request.claimed_agent or "")
    message = (
        f"permission denied: this key is {call.agent_id}'s, and cannot act as "
        f"{quote(claimed)}. Leave out X-Agent-ID."
    )
    return Decision(Verdict.DENY, Reason.UNKNOWN_AGENT, message, call.arguments)


def _fill_record(
    tx: Transaction,
    prepared: PreparedCall,
    run: StoredRun,
    decision: Decision,
    in_shadow: Decision | None,
) -> None:
    """Set each field that depends on the decision, so that a rolled-back attempt leaves none."""
    record, call, redactor = prepared.record, prepared.call, prepared.redactor
    is_allowed = decision.verdict is Verdict.ALLOW
    runs_tool = is_allowed and not decision.cached
    vars(record).update(run.keys)
    record.verdict, record.reason = decision.verdict, decision.reason
    record.rules, record.grants, record.cached = decision.rules, decision.grants, decision.cached
    record.observed = is_allowed and OBSERVED in decision.rules
    deciding = decision.resource or next(iter(call.resources), None)
    record.resource = str(redactor.resource(deciding)) if deciding else None
    record.message = decision.message and redactor.message(decision.message, decision.resource)
    if record.replaced and prepared.request.resumes:
        note = replaced_note(record, prepared.request.resumes.reason)
        record.message = f"{record.message} {note}".lstrip()
    if call.dropped_nulls and decision.verdict is not Verdict.DENY:
        record.message = f"{record.message} {redactor.text(_null_note(call))}".strip()
    record.cost = call.operation.spec.cost if call.operation and runs_tool else _NO_COST
    if call.fault:
        record.problem = CallProblem(call.fault.reason, redactor.message(call.fault.message))
    record.approval_id = record.cache_key = record.encrypted_arguments = record.shadow = None
    record.new_labels = ()
    if in_shadow and in_shadow.verdict is not decision.verdict:
        record.shadow = ShadowDecision(in_shadow.verdict, in_shadow.reason, in_shadow.rule)
    if runs_tool and (original := prepared.original_arguments):
        record.encrypted_arguments = unmasked.encrypt(tx, record.request_id, original)


def _null_note(call: Call) -> str:
    """The note on dropped nulls. A model may have meant "clear this", and not "not given"."""
    wire_names = call.operation.wire_names if call.operation else {}
    paths = (quote(wire_path(path, wire_names)) for path in dict.fromkeys(call.dropped_nulls))
    return (
        f"Left out: the null for {series(paths, 'and', maximum=10)}. This operation takes no null "
        "there, so it counts as not given and clears nothing."
    )


def _allow(
    tx: Transaction,
    prepared: PreparedCall,
    run: StoredRun,
    decision: Decision,
    history: StoredHistory,
) -> AdmittedCall:
    """Charge the call's limits, use its grants and label its run."""
    project, call, record = prepared.project, prepared.call, prepared.record
    assert call.operation is not None
    admitted = AdmittedCall(
        project,
        call,
        call.operation,
        prepared.redactor,
        record,
        run,
        tx.now,
        prepared.request.caller.locks,
        prepared.is_large,
    )
    if call.revealed:
        personal.add_revealed(tx, run.trace_id, call.revealed)
    prepared.redactor.enter_run(tx, project.policy, run.trace_id)
    if is_filtered(call):
        admitted.grants = history.all_grants
    if decision.charges:
        admitted.charges = decision.charges
        counters.charge(tx, decision.charges, record.request_id)
    if decision.grants:
        grants.use(tx, decision.grants)
    labels = decision.labels
    if decision.cached and history.answer:
        admitted.cached = history.answer
        admitted.cached_outcome = calls.get(tx, history.answer.request_id).ended
        labels |= frozenset(history.answer.labels)
    elif project.policy.caches(call):
        admitted.cache_key = history.answer_key
        record.cache_key = admitted.cache_key if record.external else None
    if labels:
        record.new_labels = sorted(labels - run.labels)
        runs.label(tx, run, labels)
    return admitted


def _refusal(record: CallRecord, decision: Decision, operation: Operation | None) -> Outcome:
    return Outcome(
        Status.PENDING if decision.verdict is Verdict.ASK else Status.DENIED,
        decision.reason,
        reword(record.message, operation.wire_names) if operation else record.message,
        request_id=record.request_id,
        run_id=record.run_id,
        operation=record.operation,
        approval_id=record.approval_id,
        retry_after=decision.retry_after,
    )
