"""Recording: the result is made safe to show, and the outcome is written."""

from collections.abc import Set
from typing import Any

from reachgate.adapters import find_adapter
from reachgate.base.enums import NO_TOKEN, Reason, Status, Verdict
from reachgate.base.large_values import is_small, parse_cooperatively, to_json_in_pieces, utf8_size
from reachgate.base.text import MASK, series, well_formed
from reachgate.base.tool_results import as_json_values
from reachgate.base.units import show_duration
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.pipeline.admit import AdmittedCall
from reachgate.gateway.pipeline.execute import ExecutionResult
from reachgate.gateway.pipeline.placeholders import has_placeholder, shown_places
from reachgate.gateway.pipeline.shadow import contain_shadow_errors
from reachgate.gateway.pipeline.trim import NOTE, Trimmer
from reachgate.policy.call import Call
from reachgate.policy.guard.observation import observe
from reachgate.policy.personal.kinds import TOKEN
from reachgate.policy.personal.replace import NewToken, Replacer
from reachgate.store import calls, chain
from reachgate.store.engine.prepared import CacheKey
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.kinds import OutcomeRecord
from reachgate.store.records.removal import without_content
from reachgate.store.tables import (
    approvals,
    counters,
    grants,
    idempotency,
    observations,
    payloads,
    personal,
    placeholders,
    runs,
)
from reachgate.store.tables.observations import NewObservation
from reachgate.store.tables.placeholders import Place

MAX_MESSAGE_LENGTH = 8000
MASKED_NOTE = f"Masked: {MASK} stands for a hidden value in this result. Do not write it back."
TOKEN_NOTE = (
    "Each tok_… stands for a hidden value. Pass it, whole, to an argument that takes a token. "
    "Anywhere else it is only text."
)


_LARGE_BODY = 64_000
_HUGE_BODY = 1_000_000
_NONE: frozenset[Any] = frozenset()


class Completion:
    """An ended call: the outcome for its caller, and all that must be written about it.

    A result that is not `trusted` was reported by the agent itself, and so gives no provenance.
    """

    def __init__(
        self,
        admitted: AdmittedCall,
        execution: ExecutionResult,
        seconds: float,
        trusted: bool = True,
    ) -> None:
        operation, record, cached = admitted.operation, admitted.record, admitted.cached
        self.admitted, self.trusted = admitted, trusted
        self.attempts, self.never_sent = execution.attempts, execution.never_sent
        self.held_approval_id = execution.approval_id
        self.marks: Set[str] = _NONE
        self.shadow_marks: Set[str] = _NONE
        self.masked_locations: Set[Place] = _NONE
        replacer = admitted.redactor.replacer()
        status, message, shown, original, masked = _present(admitted, execution, replacer)
        cached_kinds = admitted.cached_outcome.redacted_kinds if admitted.cached_outcome else ()
        kinds = sorted({*replacer.found, *cached_kinds})
        self.labels = admitted.found_labels
        if replacer.found:
            self.labels |= admitted.call.redaction.labels_for(replacer.found)
        shadow, tool_output = admitted.shadow, [original, execution.message]
        self.shadow_labels = shadow.found_labels(tool_output) if shadow else _NONE
        has_result = status is Status.DONE or shown is not None
        self.body = to_json_in_pieces(shown) if has_result else ""
        """The result as JSON text."""
        self.size = utf8_size(self.body)
        self._digests: tuple[str | None, list[str]] | None = None
        # What was masked may have been cut off since, or never have been part of the result.
        if masked := masked and has_placeholder(self.body):
            # What an adapter has masked itself looks like a literal `***`.
            literal = None if execution.masked or operation.spec.trim else original
            self.masked_locations = shown_places(admitted.call, literal, shown)
        self.tokens = _shown_tokens(replacer, self.body, message) if replacer.tokens else {}
        if kinds or masked or record.message:
            notes = _notes(kinds, self.body if masked else "", message)
            message = _with_notes(message, *notes, record.message)
        if trusted and status is Status.DONE:
            self._find_marks(original)
        error = well_formed(execution.message) if kinds else message
        # Hiding a long value makes room, so a cut result can show more than the original one has.
        is_cut = operation.spec.trim and operation.spec.trim.characters
        read = [original, shown] if is_cut and shown != original else [original]
        self.observations = _observe(admitted, status, error, read, trusted)
        """What the guard keeps of the call, for the live policy and for the shadow."""
        self.outcome = Outcome(
            status,
            execution.reason,
            message,
            shown,
            record.request_id,
            record.run_id,
            admitted.call.name,
            execution.approval_id or record.approval_id,
            cached=cached is not None,
            cache_age=cached and (admitted.at - cached.at).total_seconds(),
            latency_ms=round(seconds * 1000, 3),
            masked=masked,
            redacted=kinds,
        )

    def _find_marks(self, result: Any) -> None:
        """Note what later `from` and `after` conditions can ask about this successful call."""
        admitted = self.admitted
        policy, operation = admitted.project.policy, admitted.operation
        if policy.watches(operation):
            data = find_adapter(operation.tool.adapter).data(result)
            self.marks = policy.marks(operation, admitted.call.checked, data)
        if admitted.shadow:
            self.shadow_marks = admitted.shadow.marks(result)

    @property
    def is_large(self) -> bool:
        """Whether writing it takes too long for the event loop."""
        rows = len(self.marks) + len(self.shadow_marks) + len(self.masked_locations)
        rows += len(self.tokens)
        return self.size > _LARGE_BODY or rows > 200

    @property
    def is_huge(self) -> bool:
        """Whether writing it takes long enough for other agents to notice."""
        return self.size > _HUGE_BODY or len(self.marks) + len(self.shadow_marks) > 5000

    @property
    def has_new_labels(self) -> bool:
        return not self.labels <= self.admitted.run.labels

    @property
    def must_be_stored(self) -> bool:
        """Whether later decisions must know of the result before the model may see it."""
        return self.has_new_labels or bool(self.tokens) or observations.LIVE in self.observations

    @property
    def can_wait(self) -> bool:
        """Whether it is a read that no later decision depends on, and may join a later commit."""
        admitted = self.admitted
        return admitted.call.only_reads and not (
            self.marks
            or self.shadow_marks
            or self.shadow_labels
            or self.observations
            or self.masked_locations
            or self.tokens
            or self.never_sent
            or self.size > _HUGE_BODY
            or (self.labels and self.has_new_labels)
            or admitted.cache_key
            or admitted.idempotency_key
            or admitted.record.approval_id
        )

    @property
    def reads(self) -> list[CacheKey]:
        """The lookups that `write` will make."""
        id = self.admitted.run.id
        return [runs.lookup_of(id), *[observations.lookup_of(id, by) for by in self.observations]]

    def sign(self, signer: Store | Transaction) -> tuple[str | None, list[str]]:
        """The digests of the result and of its marks. Call it early, to shorten `write`."""
        if self._digests is None:
            id, body = self.outcome.request_id, self.body
            digest = payloads.digest(signer, id, body) if body else None
            self._digests = digest, runs.mark_digests(signer.digest, self.marks)
        return self._digests

    def write(self, tx: Transaction) -> None:
        """Write the outcome. Only a refund takes the operation's lock, so other writes go on."""
        admitted, outcome = self.admitted, self.outcome
        run, request_id, shadow = admitted.run, outcome.request_id, admitted.shadow
        tx.lock(*admitted.locks)
        if cause := runs.why_erased(tx, run.id):  # The run was erased while the tool ran.
            runs.label(tx, runs.get(tx, run.id), self.labels)
            chain.append(tx, without_content(self._record(None), cause))
            return
        payload_digest, mark_digests = self.sign(tx)
        if shadow:
            shadow.relabel(tx, run, self.labels - admitted.found_labels, self.shadow_labels)
        if self.marks or (self.labels and self.has_new_labels):
            run = runs.get(tx, run.id)  # Other calls may have changed it since.
            runs.remember(tx, run, mark_digests)
            runs.label(tx, run, self.labels)
        for observer, observed in self.observations.items():
            observations.add(tx, run.id, observer, observed)
        if self.tokens:
            personal.add_tokens(tx, run.trace_id, self.tokens)
        if self.masked_locations:
            placeholders.remember(tx, self.masked_locations)
        if shadow:
            shadow.remember(tx, run, self.shadow_marks)
        can_retry = self.never_sent and outcome.reason in NO_TOKEN
        if can_retry:
            grants.give_back(tx, admitted.record.grants)
        if approval_id := admitted.record.approval_id:
            (approvals.restore if can_retry else approvals.forget_call)(tx, approval_id)
        if self.never_sent:
            counters.refund(tx, admitted.charges, request_id)
            if admitted.idempotency_key:
                idempotency.forget(tx, admitted.idempotency_key)
            if shadow:
                shadow.refund(tx, admitted.shadow_charges, request_id)
        if admitted.cache_key and outcome.status is Status.DONE and self.trusted:
            payloads.keep_answer(tx, admitted.cache_key, request_id, self.labels)
        if self.body:
            payloads.add(tx, request_id, run.trace_id, self.body)
        chain.append(tx, self._record(payload_digest))

    def _record(self, payload_digest: str | None) -> OutcomeRecord:
        admitted, outcome = self.admitted, self.outcome
        return OutcomeRecord(
            **admitted.run.keys,
            request_id=outcome.request_id,
            status=outcome.status,
            latency_ms=outcome.latency_ms or 0.0,
            reason=None if outcome.reason is Reason.ALLOWED else outcome.reason,
            retries=self.attempts - 1,
            approval_id=self.held_approval_id,
            labels=sorted(self.labels),
            refunded=self.never_sent,
            untrusted=not self.trusted,
            cached_from=admitted.cached.request_id if admitted.cached else None,
            result_masked=outcome.masked,
            redacted_kinds=outcome.redacted,
            result_bytes=self.size,
            message=outcome.message,
            payload_digest=payload_digest,
        )


def is_quick(admitted: AdmittedCall, execution: ExecutionResult) -> bool:
    """Whether a call's `Completion` can be made on the event loop."""
    is_costly = admitted.is_large or admitted.redactor.hides_personal
    return not is_costly and is_small((execution.result, execution.message))


def _shown_tokens(replacer: Replacer, *texts: str) -> dict[str, NewToken]:
    """The new tokens that `trim` has left in."""
    shown = (found[0] for text in texts for found in TOKEN.finditer(text))
    return {token: replacer.tokens[token] for token in shown if token in replacer.tokens}


def _notes(kinds: list[str], masked_body: str, message: str) -> list[str]:
    """What the model must know of the values that were hidden from it."""
    has_tokens = kinds and (TOKEN.search(masked_body) or TOKEN.search(message))
    return [
        f"Redacted: {series(kinds, 'and')}." if kinds else "",
        MASKED_NOTE if MASK in masked_body else "",
        TOKEN_NOTE if has_tokens else "",
    ]


def _with_notes(message: str, *notes: str) -> str:
    """A message and the gateway's notes. A tool's error need not end as a sentence does."""
    added = " ".join(filter(None, notes))
    if not (message and added):
        return message or added
    return f"{message} {added}" if message.endswith((*".!?。！？",)) else f"{message}\n{added}"


def _observe(
    admitted: AdmittedCall, status: Status, message: str, results: list[Any], trusted: bool
) -> dict[str, NewObservation]:
    """A call's observations, by observer. An error is text that the model reads too."""
    shadow, found = admitted.shadow, {}
    error = None if status is Status.DONE else message
    if shadow and shadow.call.operation and shadow.shadow.project.policy.observes(shadow.call):
        with contain_shadow_errors():
            observer = shadow.observer(admitted.run)
            found[observer] = _observation(admitted, shadow.call, results, error, trusted)
    if admitted.project.policy.observes(admitted.call):
        found[observations.LIVE] = _observation(admitted, admitted.call, results, error, trusted)
    return found


def _observation(
    admitted: AdmittedCall, call: Call, results: list[Any], error: str | None, trusted: bool
) -> NewObservation:
    data = list(map(find_adapter(admitted.operation.tool.adapter).all_data, results))
    seen = observe(call, data, admitted.run.original.request, error=error, trusted=trusted)
    return NewObservation(admitted.record.request_id, admitted.call.name, seen, seen.pack())


def _present(
    admitted: AdmittedCall, execution: ExecutionResult, replacer: Replacer
) -> tuple[Status, str, Any, Any, bool]:
    """The status, the message, the result to show, the original result, and whether any was masked.

    The result becomes JSON values, is masked, and is trimmed last: a cut must split no secret.
    """
    redactor, operation, status = admitted.redactor, admitted.operation, execution.status
    message = execution.message and redactor.error(well_formed(execution.message))
    try:
        original = as_json_values(execution.result)
    except ValueError as error:
        is_read = admitted.call.only_reads
        status = Status.FAILED if is_read else status  # A write has happened all the same.
        hint = " Ask for less." if is_read else ""
        cause = f"The result of {operation.name} cannot be passed on: {error}.{hint}"
        original, message = None, message or cause
    shown = redactor.result(original) if status is Status.DONE else redactor.error(original)
    if redactor.hides_personal:
        shown, message = (redactor.without_encoded(replacer(each)) for each in (shown, message))
    masked = shown != original
    if admitted.cached is None and (trimmer := Trimmer.of(operation)):
        if shown is not None:
            trimmed = find_adapter(operation.tool.adapter).trimmed
            shown = trimmed(shown, trimmer)
            original = trimmed(original, Trimmer.of(operation) or trimmer) if masked else shown
        masked |= trimmer.masked
        note = trimmer.note if status is Status.DONE or not message else ""
        message = f"{message and trimmer.message(message)} {note}".strip()
    return status, message[:MAX_MESSAGE_LENGTH], shown, original, masked or execution.masked


def from_cache(admitted: AdmittedCall) -> Completion:
    """Complete a call that a stored result answers."""
    assert admitted.cached is not None
    age = show_duration((admitted.at - admitted.cached.at).total_seconds())
    message = f"The budget is used up, so this is a cached result from {age} ago."
    result, first = parse_cooperatively(admitted.cached.body), admitted.cached_outcome
    masked = bool(first and first.result_masked)
    if first and (trimmed := NOTE.search(first.message)):
        message += f" {trimmed[0]}"
    return Completion(admitted, ExecutionResult(Status.DONE, result, message, masked=masked), 0)


def recorded(tx: Transaction, request_id: str) -> Outcome | None:
    """A call's outcome, from the trace. None while it has none."""
    call = calls.get(tx, request_id)
    if call.disposition is Verdict.ALLOW and call.ended is None:
        return None
    ended, body = call.ended, payloads.find(tx, request_id)
    expired = body is None and (call.decided.erased or (ended and ended.payload_digest))
    return Outcome(
        call.status,
        call.reason,
        "Its result is no longer kept." if expired else call.message,
        body and parse_cooperatively(body),
        request_id,
        call.run_id,
        call.operation,
        call.approval_id,
        cached=call.decided.cached,
        latency_ms=ended.latency_ms if ended else None,
        masked=bool(body and ended and ended.result_masked),
        redacted=list(ended.redacted_kinds) if ended else [],
    )
