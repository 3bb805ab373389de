"""Completion: the result made safe to show, and the outcome recorded."""

import json
from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any

import pydantic_core

from reachgate.adapters import find_adapter
from reachgate.adapters.base import MAX_RESULT_BYTES
from reachgate.base.enums import Reason, Status, Verdict
from reachgate.base.secrets import MASK
from reachgate.base.text import well_formed
from reachgate.base.units import show_duration
from reachgate.base.values import to_json
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.pipeline.admit import Admission
from reachgate.gateway.pipeline.execute import ExecutionResult
from reachgate.gateway.pipeline.placeholders import shown_places
from reachgate.gateway.pipeline.shadow import ShadowCall
from reachgate.gateway.pipeline.trim import Trimmer
from reachgate.store import calls, chain
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.kinds import OutcomeRecord
from reachgate.store.tables import counters, idempotency, payloads, placeholders, runs
from reachgate.store.tables.placeholders import Place

MAX_MESSAGE_LENGTH = 8000
MASKED_NOTE = f"Masked: {MASK} stands for a hidden value in this result. Do not write it back."


@dataclass(frozen=True)
class Completion:
    admission: Admission
    ending: ExecutionResult
    """Masked and trimmed."""
    body: str | None
    """The result as JSON text."""
    marks: Set[str]
    latency_ms: float
    trusted: bool
    shadow_marks: Set[str] = frozenset()
    true_result: Any = field(default=None, repr=False)
    """Trimmed, but with its secrets: what provenance is taken from. It is never shown."""
    masked_places: Set[Place] = frozenset()

    @classmethod
    def of(
        cls, admission: Admission, ending: ExecutionResult, seconds: float, *, trusted: bool = True
    ) -> "Completion":
        attempt = admission.attempt
        policy, operation = attempt.project.policy, attempt.call.operation
        assert operation is not None
        raw, (ending, true_result) = ending, _presentable(admission, ending)
        places: Set[Place] = set()
        if ending.masked:  # What an adapter has masked itself looks like a literal `***`.
            literal = None if raw.masked or operation.spec.trim else true_result
            places = shown_places(attempt.call, literal, ending.result)
        marks: Set[str] = set()
        if trusted and ending.status is Status.DONE and policy.watches(operation):
            data = find_adapter(operation.tool.adapter).data(true_result)
            marks = policy.marks(operation, attempt.call.checked, data)
        shadow_marks: Set[str] = set()
        if trusted and ending.status is Status.DONE and (trial := _allowed_in_shadow(admission)):
            shadow_marks = trial.marks(true_result)
        has_result = ending.status is Status.DONE or ending.result is not None
        body = to_json(ending.result) if has_result else None
        latency_ms = round(seconds * 1000, 3)
        return cls(
            admission, ending, body, marks, latency_ms, trusted, shadow_marks, true_result, places
        )

    @property
    def can_wait(self) -> bool:
        """A read that no later decision depends on may ride the next commit."""
        admission = self.admission
        return admission.attempt.call.only_reads and not (
            self.marks
            or self.shadow_marks
            or self.masked_places
            or self.ending.never_left
            or admission.labels - admission.run.labels
            or admission.answer_key
            or admission.repeat_key
        )

    @property
    def locks(self) -> list[str]:
        """A refund asks for its operation's lock itself, so that no other outcome waits for it."""
        return self.admission.attempt.intent.caller.locks

    @property
    def outcome(self) -> Outcome:
        admission, ending = self.admission, self.ending
        answer = admission.answer
        return Outcome(
            ending.status,
            ending.reason,
            ending.message,
            ending.result,
            admission.attempt.request_id,
            admission.run.id,
            admission.attempt.call.name,
            ending.approval_id or admission.approval_id,
            cached=answer is not None,
            cache_age=answer and (admission.at - answer.at).total_seconds(),
            latency_ms=self.latency_ms,
            masked=ending.masked,
        )

    def record(self, tx: Transaction) -> None:
        admission, ending = self.admission, self.ending
        attempt, run = admission.attempt, admission.run
        request_id = attempt.request_id
        tx.lock(*self.locks)
        if self.marks or admission.labels - run.labels:
            run = runs.get(tx, run.id)  # Other calls have changed it since.
            runs.remember(tx, run, self.marks)
            runs.label(tx, run, admission.labels)
        placeholders.remember(tx, self.masked_places)
        if ending.never_left:
            counters.refund(tx, admission.decision.charges, request_id)
            if admission.repeat_key:
                idempotency.forget(tx, admission.repeat_key)
        if attempt.trial and admission.in_shadow and _allowed_in_shadow(admission):
            attempt.trial.remember(tx, run, self.shadow_marks)
            if ending.never_left:
                attempt.trial.refund(tx, admission.in_shadow.charges, request_id)
        if admission.answer_key and ending.status is Status.DONE and self.trusted:
            payloads.keep_answer(tx, admission.answer_key, request_id, admission.labels)
        record = OutcomeRecord(
            **run.keys,
            request_id=request_id,
            status=ending.status,
            latency_ms=self.latency_ms,
            reason=None if ending.reason is Reason.ALLOWED else ending.reason,
            retries=max(ending.attempts - 1, 0),
            approval_id=ending.approval_id,
            labels=sorted(admission.labels),
            refunded=ending.never_left,
            untrusted=not self.trusted,
            cached_from=admission.answer.request_id if admission.answer else None,
            result_masked=ending.masked,
            message=ending.message,
        )
        if self.body:
            record.result_bytes = len(self.body.encode())
            record.payload_digest = payloads.keep(tx, request_id, run.trace_id, self.body)
        chain.append(tx, record)


def _allowed_in_shadow(admission: Admission) -> ShadowCall | None:
    allowed = admission.in_shadow and admission.in_shadow.verdict is Verdict.ALLOW
    return admission.attempt.trial if allowed else None


def from_cache(admission: Admission) -> ExecutionResult | None:
    if admission.answer is None:
        return None
    age = show_duration((admission.at - admission.answer.at).total_seconds())
    message = f"The budget is spent, so this is a cached result from {age} ago."
    result = json.loads(admission.answer.body)
    return ExecutionResult(Status.DONE, result, message, masked=admission.answer_is_masked)


def refusal(admission: Admission) -> Outcome:
    attempt, decision = admission.attempt, admission.decision
    return Outcome(
        Status.PENDING if decision.verdict is Verdict.ASK else Status.DENIED,
        decision.reason,
        attempt.masking.message(decision.message, decision.resource),
        request_id=attempt.request_id,
        run_id=admission.run.id,
        operation=attempt.name,
        approval_id=admission.approval_id,
        retry_after=decision.retry_after,
    )


def recorded(tx: Transaction, request_id: str) -> Outcome | None:
    """A call's outcome, from the trace. None while it has none."""
    call = calls.get(tx, request_id)
    if call.disposition is Verdict.ALLOW and call.ended is None:
        return None
    ended, body = call.ended, payloads.find(tx, request_id)
    expired = body is None and ended and ended.payload_digest
    return Outcome(
        call.status,
        call.reason,
        "Its result is no longer kept." if expired else call.message,
        body and json.loads(body),
        request_id,
        call.run_id,
        call.operation,
        call.approval_id,
        cached=call.decided.cached,
        latency_ms=ended.latency_ms if ended else None,
        masked=bool(body and ended and ended.result_masked),
    )


def _presentable(admission: Admission, ending: ExecutionResult) -> tuple[ExecutionResult, Any]:
    """The ending to show, and its result with the secrets left in.

    The result becomes JSON values, is masked, and is trimmed last: a cut must split no secret.
    """
    mask, operation = admission.attempt.masking, admission.attempt.call.operation
    assert operation is not None
    message = mask.error(well_formed(ending.message))
    trimmer = Trimmer.of(operation) if admission.answer is None else None
    try:
        true = as_json_values(ending.result)
    except ValueError as error:
        is_read = admission.attempt.call.only_reads
        status = Status.FAILED if is_read else ending.status  # A write has happened all the same.
        hint = " Ask for less." if is_read else ""
        cause = f"The result of {operation.name} cannot be passed on: {error}.{hint}"
        ending, true, message = ending._replace(status=status), None, message or cause
    result = mask.result(true) if ending.status is Status.DONE else mask.error(true)
    masked = result != true
    if trimmer:
        if result is not None:
            trimmed = find_adapter(operation.tool.adapter).trimmed
            result = trimmed(result, trimmer)
            true = trimmed(true, Trimmer.of(operation) or trimmer) if masked else result
        masked |= trimmer.masked
        message = trimmer.message(message) if message else trimmer.note
    # What was masked may have been cut off since, or never have been part of the result.
    masked = (masked or ending.masked) and MASK in to_json(result)
    message = " ".join(filter(None, [message[:MAX_MESSAGE_LENGTH], MASKED_NOTE if masked else ""]))
    return ending._replace(result=result, message=message, masked=masked), true


def as_json_values(value: Any) -> Any:
    """Models, dataclasses, dates and the like become their JSON form. Raises ValueError."""
    try:
        text = pydantic_core.to_json(value, bytes_mode="base64", inf_nan_mode="null", fallback=str)
        if len(text) <= MAX_RESULT_BYTES:
            return pydantic_core.from_json(text)
    except Exception:
        raise ValueError("it is nested too deeply, or cannot be written as JSON") from None
    raise ValueError(f"it is larger than {MAX_RESULT_BYTES >> 20} MiB")
