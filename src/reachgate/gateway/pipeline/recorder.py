"""Writing a call's decision and its outcome, even if the caller leaves or the store fails."""

import asyncio
import contextlib
import dataclasses
import logging
import time
from concurrent.futures import Future
from functools import partial

from sqlalchemy import bindparam, select

from reachgate.base.enums import Reason, Status
from reachgate.base.errors import StoreUnavailable
from reachgate.base.forks import is_forked
from reachgate.base.secrets import Secrets
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.pipeline.admit import Admission, AdmittedCall, admit
from reachgate.gateway.pipeline.execute import ExecutionResult
from reachgate.gateway.pipeline.precheck import Precheck
from reachgate.gateway.pipeline.prepare import PreparedCall
from reachgate.gateway.pipeline.record import Completion, recorded
from reachgate.gateway.pipeline.tickets import no_open_ticket
from reachgate.gateway.transport import Caller
from reachgate.store import calls
from reachgate.store.engine.prepared import Prepared
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.engine.writer import WriteFuture
from reachgate.store.records.kinds import CallRecord, OutcomeRecord
from reachgate.store.schema import records
from reachgate.store.tables import revisions
from reachgate.store.tables.idempotency import IdempotencyRecord

log = logging.getLogger("reachgate")

_UNRECORDED = "store unavailable: the call could not be recorded, so it did not run. Retry later."
_UNFINISHED = "The first such call has no outcome yet. Do not repeat it."
_WITHHELD = "It ran, but its result is withheld: what the run has seen could not be stored."

MAX_RETRIED_OUTCOMES = 2000
MAX_RETRIED_BYTES = 64 << 20
RETRY_SECONDS = 600
_PAUSE_SECONDS = 0.5
_KINDS = Prepared(select(records.c.kind).where(records.c.request_id == bindparam("request_id")))


class CallRecorder:
    """Submits the two writes of each call to the store: its admission and its outcome."""

    def __init__(self, store: Store, secrets: Secrets, loop: asyncio.AbstractEventLoop) -> None:
        self._store = store
        self._secrets = secrets
        self._retries = OutcomeRetryQueue(store, loop)
        self._stored_snapshot: str | None = None
        """The last snapshot that was stored. Ids are not compared: moving a rule keeps the id."""

    async def admit(self, prepared: PreparedCall, precheck: Precheck | None) -> Admission:
        """Run `admit` in a transaction, and commit. Raises StoreUnavailable or WrongStore."""
        project, store = prepared.project, self._store
        is_new = project.snapshot is not self._stored_snapshot
        admission: Admission | None = None

        def job(tx: Transaction) -> Admission:
            nonlocal admission
            if is_new:
                revisions.keep(tx, project.revision, project.snapshot)
            admission = admit(tx, prepared, precheck)
            return admission

        locks = prepared.locks(in_redis=bool(store.redis and store.redis.is_up))
        call, run_id = prepared.call, prepared.request.caller.run_id
        small = not (is_new or precheck or prepared.is_large or prepared.overwrite_check)
        topic = call.operation and (run_id or call.agent_id, call.name)
        stored = store.submit(job, locks=locks, small=small, topic=topic)
        try:
            admission = await stored
        except (asyncio.CancelledError, StoreUnavailable):
            stored.add_done_callback(lambda _: self._abandon(admission, stored.exception()))
            raise
        self._stored_snapshot = project.snapshot
        return admission

    def unrecorded(self, caller: Caller, record: CallRecord | None, cause: str) -> Outcome:
        """The refusal of a call whose decision cannot be written."""
        log.error("A call was refused: the store is unavailable: %s", self._secrets.mask(cause))
        return Outcome(
            Status.DENIED,
            Reason.STORE_UNAVAILABLE,
            _UNRECORDED,
            request_id=record.request_id if record else "",
            run_id=caller.run_id or "",
            operation=record.operation if record else "",
        )

    async def first_outcome(self, first: IdempotencyRecord, *, wait: bool) -> Outcome:
        """The outcome of the call that is being repeated. With `wait`, it may still be running."""
        id = first.request_id
        while True:
            outcome, now = await self._store.aread(lambda tx: (recorded(tx, id), tx.now))
            if outcome:
                return outcome
            if now > first.deadline or not wait:
                call = await self._store.aread(lambda tx: calls.get(tx, id))
                ids = id, call.run_id, call.operation, call.approval_id
                return Outcome(Status.UNKNOWN, Reason.ALLOWED, _UNFINISHED, None, *ids)
            await asyncio.sleep(0.05)

    async def finish(self, completion: Completion) -> Outcome:
        """Write the outcome, and return it as soon as a later decision would see it."""
        urgent = is_forked() or not completion.can_wait  # A forked worker may exit without closing.
        stored = self.submit(completion, urgent=urgent)
        try:
            if urgent:
                await stored
        except StoreUnavailable:
            if completion.must_be_stored:
                return dataclasses.replace(completion.outcome, result=None, message=_WITHHELD)
        return completion.outcome

    async def finish_ticket(self, completion: Completion) -> Outcome:
        """Write a ticket's outcome, unless it has one. Raises Misuse or StoreUnavailable."""
        job = partial(_write_once, completion)
        locks, small = completion.admitted.locks, not completion.is_large
        if not await self._store.submit(job, locks=locks, small=small, reads=completion.reads):
            raise no_open_ticket(completion.outcome.request_id)
        return completion.outcome

    def submit(self, completion: Completion, *, urgent: bool = True) -> WriteFuture[None]:
        """Start writing an outcome. If that fails it is tried again, so nobody has to wait."""

        def report(stored: "Future[None]") -> None:
            if error := stored.exception():
                request_id, cause = completion.outcome.request_id, self._secrets.mask(str(error))
                log.error("The outcome of %s is not recorded yet: %s", request_id, cause)
                self._retries.add(completion)

        locks, small = completion.admitted.locks, not completion.is_large
        stored = self._store.submit(
            completion.write, locks=locks, urgent=urgent, small=small, reads=completion.reads
        )
        stored.add_done_callback(report)
        return stored

    async def close(self) -> None:
        await self._retries.close()

    def _abandon(self, admission: Admission | None, error: BaseException | None) -> None:
        """End a call whose caller left, or whose store failed, while it was being admitted.

        Nothing will run. After a failure, the decision may have been written all the same.
        """
        if isinstance(admission, AdmittedCall):
            message = f"{'The store failed' if error else 'It was cancelled'} before it ran."
            execution = ExecutionResult(Status.FAILED, message=message, never_sent=True)
            write = self._retries.add if error else self.submit
            write(Completion(admission, execution, 0))


class OutcomeRetryQueue:
    """The outcomes that the store could not take. They are tried again until it does."""

    def __init__(self, store: Store, loop: asyncio.AbstractEventLoop) -> None:
        self._store = store
        self._loop = loop
        self._queued: list[tuple[Completion, float]] = []
        self._bytes = 0
        self._task: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()

    def add(self, completion: Completion) -> None:
        """Queue an outcome, from any thread."""
        try:
            self._loop.call_soon_threadsafe(self._keep, completion, time.monotonic())
        except RuntimeError:  # The loop has closed.
            _log_loss(completion)

    async def close(self) -> None:
        """Give each outcome one more try."""
        self._closing.set()
        if self._task:
            await self._task

    def _keep(self, completion: Completion, since: float) -> None:
        if (
            self._closing.is_set()
            or time.monotonic() - since > RETRY_SECONDS
            or len(self._queued) >= MAX_RETRIED_OUTCOMES
            or self._bytes > MAX_RETRIED_BYTES
        ):
            _log_loss(completion)
            return
        self._queued.append((completion, since))
        self._bytes += completion.size
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._retry())

    async def _retry(self) -> None:
        while self._queued:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), _PAUSE_SECONDS)
            due, self._queued, self._bytes = self._queued, [], 0
            tries = [self._write(completion) for completion, _ in due]
            errors = await asyncio.gather(*tries, return_exceptions=True)
            for (completion, since), error in zip(due, errors, strict=True):
                if isinstance(error, StoreUnavailable):
                    self._keep(completion, since)
                elif error:
                    _log_loss(completion)

    async def _write(self, completion: Completion) -> None:
        await self._store.awrite(partial(_write_once, completion), locks=completion.admitted.locks)


def _write_once(completion: Completion, tx: Transaction) -> bool:
    """Write an outcome if its call is in the trace and has none. Returns whether it did.

    With the locks held, a commit that was in doubt has either happened or never will.
    """
    tx.lock(*completion.admitted.locks)
    kinds = {row.kind for row in tx.rows(_KINDS, request_id=completion.outcome.request_id)}
    if is_open := CallRecord.kind in kinds and OutcomeRecord.kind not in kinds:
        completion.write(tx)
    return is_open


def _log_loss(completion: Completion) -> None:
    log.error("The outcome of %s was lost.", completion.outcome.request_id)
