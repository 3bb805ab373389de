"""Admission, in one transaction: read the facts, decide, charge, and record the decision."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from reachgate.adapters import is_filtered
from reachgate.base.enums import Reason, Verdict
from reachgate.base.errors import Refused
from reachgate.base.secrets import Secrets
from reachgate.base.text import clip, quote
from reachgate.gateway import approvals
from reachgate.gateway.pipeline import placeholders
from reachgate.gateway.pipeline.redact import Redactor, redacted_fields
from reachgate.gateway.pipeline.shadow import ShadowCall
from reachgate.gateway.runs import enter
from reachgate.gateway.transport import CallRequest
from reachgate.policy.call import Call
from reachgate.policy.context import entry_read
from reachgate.policy.decide import decide
from reachgate.policy.decision import OBSERVED, Decision
from reachgate.policy.facts import Grant
from reachgate.policy.resources import PATH, Resource
from reachgate.project.project import Project
from reachgate.store import calls, chain, unmasked
from reachgate.store.engine.locks import operation_lock, shared
from reachgate.store.engine.transaction import Transaction
from reachgate.store.history import StoredHistory
from reachgate.store.records.kinds import CallProblem, CallRecord, RepeatRecord, ShadowDecision
from reachgate.store.tables import counters, grants, idempotency, revisions, runs, shadows
from reachgate.store.tables.payloads import CachedResult
from reachgate.store.tables.runs import StoredRun

MAX_RECORDED_PARTS = 1000
_GRACE = timedelta(seconds=5)


@dataclass(frozen=True)
class PreparedCall:
    """A prepared call, on its way in."""

    project: Project
    intent: CallRequest
    call: Call
    request_id: str
    secrets: Secrets
    masking: Redactor
    definition_changed: bool = False
    external: bool = False
    """The caller will run the tool itself."""
    trial: ShadowCall | None = None
    """The same call under the candidate in shadow."""
    unseen: str = ""
    """Why it is not known whether `project` is the one in force."""
    overwrites: Refused | None = None
    """Set if it would store `***` over a masked value in a file."""

    @property
    def name(self) -> str:
        """The operation's, or as much of an unknown name as is safe to keep."""
        return (
            self.call.name if self.call.operation else clip(self.masking.text(self.call.name), 200)
        )

    def locks(self, *, in_redis: bool) -> list[str]:
        """On all that it counts against. A candidate's windows are never in Redis."""
        both = (self.call, self.trial.call) if self.trial else (self.call,)
        limited = (call.name for call in both if call.operation and call.operation.spec.rate_limit)
        names = map(operation_lock, limited)
        common = map(shared, names) if in_redis and not self.trial else names
        return [*self.intent.caller.locks, *common]

    @property
    def timeout(self) -> float:
        operation = self.call.operation
        return (
            operation and operation.spec.timeout
        ) or self.project.policy.settings.function_timeout


@dataclass
class Admission:
    """A decision that is on disk."""

    attempt: PreparedCall
    run: StoredRun
    decision: Decision
    at: datetime
    approval_id: str | None = None
    grants: Sequence[Grant] = ()
    """Those that the decision saw, for the adapter's `may`."""
    answer: CachedResult | None = None
    """The stored result that stands in for running it."""
    answer_is_masked: bool = False
    answer_key: str | None = None
    """Set if its result may later answer for a spent budget."""
    repeat_key: str | None = None
    labels: set[str] = field(default_factory=set)
    """Of resources that came to light only while it ran."""
    new_labels: frozenset[str] = frozenset()
    """Those that the run did not have before this call."""
    in_shadow: Decision | None = None


def admit(
    tx: Transaction, attempt: PreparedCall, *, new_revision: bool
) -> Admission | idempotency.IdempotencyRecord:
    """Returns the first call instead, if this one repeats it under an idempotency key."""
    project, call = attempt.project, attempt.call
    tx.lock(*attempt.intent.caller.locks)
    run = enter(tx, attempt.intent.caller, attempt.secrets.credential_mask)
    if new_revision:
        revisions.keep(tx, project.revision, project.snapshot)
    history = StoredHistory(
        tx, run, project.policy, call, attempt.request_id, filtered=is_filtered(call)
    )

    repeat_key, key_fault = _repeat_key(tx, attempt.intent), None
    if repeat_key and history.suspensions():
        repeat_key = None  # A suspended agent is refused, and is not given earlier results either.
    if repeat_key and (first := idempotency.find(tx, repeat_key)):
        if first.fingerprint == history.fingerprint:
            chain.append(tx, RepeatRecord(**run.keys, request_id=first.request_id))
            return first
        call.fault = key_fault = Refused("That idempotency key was used for another call.")
        repeat_key = None

    call.fault = call.fault or _lost_context(attempt, run)
    facts = run.facts(tx.now, history)
    facts.definition_changed = attempt.definition_changed
    impostor = _refuse_impostor(attempt)
    decision = impostor or decide(project.policy, call, facts)
    # After the rules, so that an agent learns nothing of a resource that it may not write.
    overwrites = _overwrites(tx, attempt) if decision.verdict is not Verdict.DENY else None
    if overwrites:
        call.fault = overwrites
        decision = decide(project.policy, call, facts)
    admission = Admission(attempt, run, decision, tx.now)
    if attempt.trial and not impostor:
        attempt.trial.call.fault = attempt.trial.call.fault or key_fault or overwrites
        admission.in_shadow = attempt.trial.decide(tx, run, facts)
    admission.approval_id = approvals.settle(tx, admission, history)
    if decision.verdict is Verdict.ALLOW:
        _let_through(tx, admission, history)
    if attempt.trial and admission.in_shadow:
        tally = _tally(admission, admission.in_shadow)
        attempt.trial.record(tx, run, admission.in_shadow, tally, admission.new_labels)
    if repeat_key and _is_final(decision):
        deadline = tx.now + timedelta(seconds=attempt.timeout) + _GRACE
        idempotency.add(
            tx,
            repeat_key,
            idempotency.IdempotencyRecord(history.fingerprint, attempt.request_id, deadline),
        )
        admission.repeat_key = repeat_key
    chain.append(tx, _record(tx, admission))
    return admission


def _lost_context(attempt: PreparedCall, run: StoredRun) -> Refused | None:
    """A rule cannot be decided on a masked value, as a deny would miss."""
    if entry := entry_read(attempt.project.policy, attempt.call, run.lost_entries):
        message = f"The true {quote(entry)} of this run was not kept. The host must open a new run."
        return Refused(message, Reason.DENIED_BY_RULE)
    return None


def _overwrites(tx: Transaction, attempt: PreparedCall) -> Refused | None:
    if not placeholders.could_overwrite(attempt.call):
        return None
    return attempt.overwrites or placeholders.check_shown(tx, attempt.call)


def _refuse_impostor(attempt: PreparedCall) -> Decision | None:
    """No rule has a say when the caller claims to be another agent than its key's."""
    call, claimed = attempt.call, attempt.intent.claimed_agent
    if claimed is None:
        return None
    message = (
        f"permission denied: this key is {call.agent_id}'s, and cannot act as "
        f"{quote(attempt.masking.text(claimed))}. Leave out X-Agent-ID."
    )
    return Decision(Verdict.DENY, Reason.UNKNOWN_AGENT, message, call.arguments)


def _let_through(tx: Transaction, admission: Admission, history: StoredHistory) -> None:
    attempt, decision = admission.attempt, admission.decision
    if is_filtered(attempt.call):
        admission.grants = history.all_grants
    counters.charge(tx, decision.charges, attempt.request_id)
    grants.use(tx, decision.grants)
    labels = decision.labels
    if decision.cached and history.answer:
        admission.answer = history.answer
        first = calls.get(tx, history.answer.request_id).ended
        admission.answer_is_masked = bool(first and first.result_masked)
        labels |= frozenset(history.answer.labels)
    elif attempt.project.policy.caches(attempt.call):
        admission.answer_key = history.answer_key
    admission.new_labels = labels - admission.run.labels
    runs.label(tx, admission.run, labels)


def _tally(admission: Admission, candidate: Decision) -> shadows.Tally:
    attempt = admission.attempt
    verdicts = admission.decision.verdict.value, candidate.verdict.value
    why = candidate.reason.value, candidate.rule or ""
    return shadows.Tally(
        attempt.call.agent_id, attempt.name, *verdicts, *why, 1, attempt.request_id
    )


def _repeat_key(tx: Transaction, intent: CallRequest) -> str | None:
    caller, key = intent.caller, intent.idempotency_key
    return tx.digest("repeat", caller.agent_id, caller.run_id or "", ascii(key)) if key else None


def _is_final(decision: Decision) -> bool:
    """A caller who is told to come back must get a fresh decision, under the same key."""
    later = (Reason.NEEDS_APPROVAL, Reason.RATE_LIMITED, Reason.BUDGET_EXHAUSTED)
    return decision.reason not in later


def _record(tx: Transaction, admission: Admission) -> CallRecord:
    attempt, decision = admission.attempt, admission.decision
    call, mask, operation = attempt.call, attempt.masking, attempt.call.operation
    arguments = mask.arguments(call.arguments)
    checked = arguments if call.checked is call.arguments else mask.arguments(call.checked)
    many = sum(len(r.parts) for r in call.resources if r.type == PATH) > MAX_RECORDED_PARTS
    resources = [r._replace(parts=()) if many and r.type == PATH else r for r in call.resources]
    shown = list(map(mask.resource, resources))
    deciding = decision.resource or next(iter(call.resources), None)
    runs_tool = decision.verdict is Verdict.ALLOW and not decision.cached
    other, claimed = admission.in_shadow, attempt.intent.claimed_agent
    record = CallRecord(
        **admission.run.keys,
        request_id=attempt.request_id,
        operation=attempt.name,
        verdict=decision.verdict,
        reason=decision.reason,
        revision=attempt.project.revision,
        rules=decision.rules,
        grants=decision.grants,
        askers=call.askers,
        new_labels=sorted(admission.new_labels),
        approval_id=admission.approval_id,
        observed=decision.verdict is Verdict.ALLOW and OBSERVED in decision.rules,
        cached=decision.cached,
        parts_left_out=many,
        arguments=arguments,
        resources=shown,
        resource=str(mask.resource(deciding)) if deciding else None,
        message=mask.message(decision.message, decision.resource),
        claimed_action=call.claimed_action and clip(mask.text(call.claimed_action), 40),
        claimed_agent=None if claimed is None else clip(mask.text(claimed), 200) or " ",
        prompted_by=attempt.intent.prompted_by and clip(attempt.intent.prompted_by, 40),
    )
    if operation:
        record.action, record.owner = operation.action, operation.owner
        record.cost = operation.spec.cost if runs_tool else record.cost
    if checked is not arguments:
        record.resolved_arguments = {k: v for k, v in checked.items() if v != arguments.get(k)}
    if arguments != call.arguments or checked != call.checked or shown != resources:
        record.redactions = _redactions(mask, call, resources)
    if call.fault:
        record.problem = CallProblem(call.fault.reason, mask.message(call.fault.message))
    if other and other.verdict is not decision.verdict:
        record.shadow = ShadowDecision(other.verdict, other.reason, other.rule)
    if attempt.external:
        record.external, record.cache_key = True, admission.answer_key
        record.encrypted_arguments = _for_ticket(tx, attempt, arguments) if runs_tool else None
    return record


def _redactions(mask: Redactor, call: Call, resources: Sequence[Resource]) -> dict[str, list[str]]:
    """The redacted fields by kind: a `secret` argument, or a value that holds a `credential`."""
    secret, credential = set[str](), set[str]()
    for true in (call.arguments, call.checked):
        without_secrets = mask.without_secret_arguments(true)
        secret.update(redacted_fields(true, without_secrets, "arguments"))
        credential.update(redacted_fields(without_secrets, mask.arguments(true), "arguments"))
    for resource in resources:
        if (shown := mask.resource(resource)) != resource:
            only_credential = shown == resource._replace(name=mask.text(resource.name or ""))
            (credential if only_credential else secret).add("resources")
    kinds = {"secret": secret, "credential": credential}
    return {kind: sorted(paths) for kind, paths in kinds.items() if paths}


def _for_ticket(tx: Transaction, attempt: PreparedCall, shown: Any) -> str | None:
    """The arguments with their credentials, encrypted. Secret arguments are never stored."""
    call = attempt.call
    true = list(map(attempt.masking.without_secret_arguments, (call.arguments, call.checked)))
    return unmasked.encrypt(tx, attempt.request_id, true) if true[0] != shown else None
