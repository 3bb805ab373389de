"""The two writes of a call, its decision and its outcome, whatever becomes of the caller."""

import asyncio
import dataclasses
import logging
from concurrent.futures import Future

from reachgate.base.enums import Reason, Status, Verdict
from reachgate.base.errors import StoreUnavailable
from reachgate.base.forks import is_forked
from reachgate.base.secrets import Secrets
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.pipeline.admit import Admission, PreparedCall, admit
from reachgate.gateway.pipeline.execute import ExecutionResult
from reachgate.gateway.pipeline.record import Completion, recorded
from reachgate.gateway.runtime.retry_queue import OutcomeRetryQueue
from reachgate.store.engine.setup import WrongStore
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables.idempotency import IdempotencyRecord

log = logging.getLogger("reachgate")

_UNRECORDED = "store unavailable: the call could not be recorded, so it did not run. Retry later."
_UNFINISHED = "The first call under this key has no outcome yet. Do not repeat it."
_WITHHELD = "It ran, but its result is withheld: the run's labels could not be stored."


def _is_urgent(completion: Completion) -> bool:
    """Whether the caller waits for the record. A forked worker may exit without closing."""
    return not completion.can_wait or is_forked()


class CallRecorder:
    def __init__(self, store: Store, secrets: Secrets, loop: asyncio.AbstractEventLoop) -> None:
        self._store = store
        self._secrets = secrets
        self._arrears = OutcomeRetryQueue(store, loop)
        self._stored_revisions: set[str] = set()

    async def admit(self, attempt: PreparedCall) -> Admission | Outcome:
        """The decision, once it is on disk. An outcome instead if it cannot be written, or if the
        call repeats another under an idempotency key."""
        try:
            admission = await self._decide(attempt)
            if isinstance(admission, IdempotencyRecord):
                return await self._first_outcome(admission, attempt)
        except (StoreUnavailable, WrongStore) as error:
            return self.unrecorded(attempt, str(error))
        return admission

    def unrecorded(self, attempt: PreparedCall, cause: str) -> Outcome:
        """No record, no call."""
        log.error("A call was refused: the store is unavailable: %s", self._secrets.mask(cause))
        return Outcome(
            Status.DENIED,
            Reason.STORE_UNAVAILABLE,
            _UNRECORDED,
            request_id=attempt.request_id,
            run_id=attempt.intent.caller.run_id or "",
            operation=attempt.name,
        )

    async def finish(self, completion: Completion) -> Outcome:
        """Record the outcome, and return it as soon as a later decision would see it."""
        stored = self.record(completion)
        try:
            if _is_urgent(completion):
                await asyncio.wrap_future(stored)
        except StoreUnavailable:
            if completion.admission.labels - completion.admission.run.labels:
                return dataclasses.replace(completion.outcome, result=None, message=_WITHHELD)
        return completion.outcome

    def record(self, completion: Completion) -> "Future[None]":
        """Nobody need wait for it."""

        def report(stored: "Future[None]") -> None:
            if error := stored.exception():
                request_id = completion.admission.attempt.request_id
                cause = self._secrets.mask(str(error))
                log.error("The outcome of %s is not recorded yet: %s", request_id, cause)
                self._arrears.owe(completion)

        urgent = _is_urgent(completion)
        stored = self._store.submit(completion.record, urgent=urgent, locks=completion.locks)
        stored.add_done_callback(report)
        return stored

    async def close(self) -> None:
        await self._arrears.close()

    async def _decide(self, attempt: PreparedCall) -> Admission | IdempotencyRecord:
        revision, decided = attempt.project.revision, list[Admission | IdempotencyRecord]()
        is_new = revision not in self._stored_revisions

        def job(tx: Transaction) -> Admission | IdempotencyRecord:
            decided[:] = [admit(tx, attempt, new_revision=is_new)]
            return decided[0]

        in_redis = bool(self._store.redis and self._store.redis.is_up)
        stored = self._store.submit(job, locks=attempt.locks(in_redis=in_redis))
        try:
            admission = await asyncio.wrap_future(stored)
        except (asyncio.CancelledError, StoreUnavailable):
            stored.add_done_callback(lambda _: self._abandon(decided, stored.exception()))
            raise
        self._stored_revisions.add(revision)
        return admission

    def _abandon(
        self, decided: list[Admission | IdempotencyRecord], error: BaseException | None
    ) -> None:
        """Nothing will run: the caller left while the decision was being written, or the store
        failed then. In that case it may have been written all the same."""
        for admission in decided:
            if isinstance(admission, Admission) and admission.decision.verdict is Verdict.ALLOW:
                why = "The store failed" if error else "It was cancelled"
                ending = ExecutionResult(
                    Status.FAILED, message=f"{why} before it ran.", never_left=True
                )
                record = self._arrears.owe if error else self.record
                record(Completion.of(admission, ending, 0))

    async def _first_outcome(self, first: IdempotencyRecord, attempt: PreparedCall) -> Outcome:
        id = first.request_id
        while True:
            outcome, now = await self._store.aread(lambda tx: (recorded(tx, id), tx.now))
            if outcome:
                return outcome
            if now > first.deadline or attempt.external:
                return Outcome(
                    Status.UNKNOWN,
                    Reason.ALLOWED,
                    _UNFINISHED,
                    request_id=id,
                    operation=attempt.name,
                )
            await asyncio.sleep(0.05)
