"""Execution: calling the adapter, under the timeout and the retry rule."""

import asyncio
import contextlib
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from reachgate.adapters.base import Invocation, Progress
from reachgate.adapters.errors import (
    DefinitionChanged,
    Denied,
    Held,
    Interrupted,
    Misconfigured,
    NotConnected,
    ToolError,
    Unreachable,
)
from reachgate.base.enums import Reason, Status
from reachgate.base.masking import MaskingWatch
from reachgate.base.text import N_
from reachgate.base.threads import run_by_size
from reachgate.base.units import show_duration
from reachgate.gateway.pipeline.admit import AdmittedCall
from reachgate.gateway.pipeline.prepare import PreparedCall
from reachgate.gateway.pipeline.trim import Trimmer
from reachgate.gateway.pipeline.visibility import Visibility
from reachgate.gateway.runtime.adapters import AdapterPool
from reachgate.gateway.runtime.logins import not_connected_message
from reachgate.policy import messages
from reachgate.policy.operations import Operation
from reachgate.store.engine.store import Store

FIRST_PAUSE_SECONDS = 0.1
MAX_SECONDS_WITH_PROGRESS = 300


@dataclass(slots=True)
class ExecutionResult:
    """How running a tool ended, before anything is masked."""

    status: Status
    result: Any = None
    message: str = ""
    never_sent: bool = False
    """Whether the call provably never reached the tool, so that its charges are given back."""
    attempts: int = 1
    reason: Reason = Reason.ALLOWED
    approval_id: str | None = None
    masked: bool = False
    """Whether the adapter masked a value itself, as it does in a text before it cuts it."""


class _Deadline:
    """One timeout for all attempts."""

    __slots__ = ("_at", "_loop", "_seconds", "_timer", "expired_in_queue", "extension")

    def __init__(self, seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._at = self._loop.time() + seconds
        self._timer: asyncio.Timeout
        self._seconds = seconds
        self.expired_in_queue = False
        self.extension = 0.0
        """The seconds that progress has added."""

    def restart(self) -> None:
        """Give the call its whole timeout again, up to the maximum."""
        remaining = MAX_SECONDS_WITH_PROGRESS - self._seconds - self.extension
        added = min(self._seconds - self.left, remaining)
        if added > 0 and self._timer.when() is not None:  # It is not paused.
            with contextlib.suppress(RuntimeError):  # The attempt has ended meanwhile.
                self._timer.reschedule(self._at + added)
                self._at += added
                self.extension += added

    def note_not_started(self) -> None:
        self.expired_in_queue = True

    @property
    def left(self) -> float:
        return self._at - self._loop.time()

    def timer(self) -> asyncio.Timeout:
        self._timer = asyncio.timeout_at(self._at)
        return self._timer

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        left = self.left
        self._timer.reschedule(None)
        try:
            yield
        finally:
            self._at = self._loop.time() + left
            with contextlib.suppress(RuntimeError):  # The attempt has ended meanwhile.
                self._timer.reschedule(self._at)


async def execute(
    adapters: AdapterPool, store: Store, prepared: PreparedCall, admitted: AdmittedCall
) -> ExecutionResult:
    """Run an admitted call."""
    request, remaining = prepared.request, prepared.timeout - prepared.seconds_used
    project, call, operation = admitted.project, admitted.call, admitted.operation
    deadline = _Deadline(remaining)
    invocation = Invocation(
        operation,
        call.arguments,
        call.resources,
        Visibility(admitted, store),
        remaining,
        admitted.record.request_id,
        admitted.run.id,
        request.progress and _redacted_progress(admitted, request.progress),
        request.caller_loop,
        request.passing,
        deadline.paused,
        project.policy.restrictions(operation.tool.name),
        partial(adapters.function_loop, operation.tool),
        deadline.note_not_started,
        admitted.run.user,
        admitted.run.original.context,
        None if operation.spec.timeout else deadline.restart,
    )
    with MaskingWatch() as masking:
        result = await _attempt(adapters, admitted, invocation, deadline, prepared.timeout)
    result.masked = masking.has_masked
    return result


async def _attempt(
    adapters: AdapterPool,
    admitted: AdmittedCall,
    invocation: Invocation,
    deadline: _Deadline,
    timeout: float,
) -> ExecutionResult:
    """Call the adapter, and retry while that is safe and there is time."""
    project, operation = admitted.project, admitted.operation
    attempts, never_sent = 0, True
    while True:
        attempts += 1
        lease = adapters.use(project, operation.tool.name)
        try:
            async with deadline.timer() as timer, lease:
                result = await lease.call(admitted.call.agent_id, invocation)
            return ExecutionResult(Status.DONE, result, attempts=attempts)
        except ToolError as raised:
            error = raised
        except Exception as raised:
            if not timer.expired():
                error = ToolError(f"{type(raised).__name__}: {raised}")
            elif deadline.expired_in_queue:
                error = Misconfigured("too many earlier calls of it are still running.")
            elif lease.adapter:
                waited = show_duration(timeout + round(deadline.extension))
                error = Interrupted(f"it timed out after {waited}")
            else:
                error = Misconfigured(f"its tool did not start within {show_duration(timeout)}.")
        never_sent &= isinstance(error, Unreachable | Misconfigured | Held)
        pause = error.retry_after or FIRST_PAUSE_SECONDS * 2 ** (attempts - 1) * random.uniform(
            1, 1.5
        )
        is_safe = isinstance(error, Interrupted) and operation.idempotent
        is_safe = is_safe or isinstance(error, Unreachable)
        if not is_safe or attempts > project.policy.settings.max_retries or pause >= deadline.left:
            failure = _failure(admitted, error)
            failure.attempts, failure.never_sent = attempts, never_sent
            return failure
        await asyncio.sleep(pause)


def _redacted_progress(admitted: AdmittedCall, progress: Progress) -> Progress:
    async def report(done: float, total: float | None, message: str | None) -> None:
        trimmer = Trimmer.of(admitted.operation)
        if message:
            message = await run_by_size(message, admitted.redactor.progress, message)
        if trimmer and message:
            message = await run_by_size(message, trimmer.message, message)
        await progress(done, total, message)

    return report


def interrupted_result(operation: Operation, cause: str) -> ExecutionResult:
    """The result when no answer came. A call that is not idempotent may have happened."""
    if operation.idempotent:
        return ExecutionResult(Status.FAILED, message=_failed(operation, f"{cause.rstrip('.')}."))
    return ExecutionResult(
        Status.UNKNOWN,
        message=f"{operation.name} may or may not have happened: {cause.rstrip('.')}. "
        "Do not repeat it. Check, or tell the user.",
    )


def _failure(admitted: AdmittedCall, error: ToolError) -> ExecutionResult:
    operation = admitted.operation
    if isinstance(error, NotConnected):
        settings, user = admitted.project.policy.settings, admitted.run.user
        message = not_connected_message(settings, operation, user, error)
        return ExecutionResult(Status.DENIED, message=message, reason=error.reason)
    if isinstance(error, Held):
        reason, approval_id = Reason.NEEDS_APPROVAL, error.approval_id
        return ExecutionResult(
            Status.PENDING, message=str(error), reason=reason, approval_id=approval_id
        )
    if isinstance(error, DefinitionChanged):
        message = messages.definition_changed(operation.name)
        return ExecutionResult(Status.DENIED, message=message, reason=Reason.DEFINITION_CHANGED)
    if isinstance(error, Denied):
        return ExecutionResult(Status.DENIED, message=str(error), reason=error.reason)
    if isinstance(error, Interrupted):
        return interrupted_result(operation, str(error))
    wait = f" Retry in {show_duration(error.retry_after)}." if error.retry_after else ""
    return ExecutionResult(Status.FAILED, error.result, _failed(operation, f"{error}{wait}"))


def _failed(operation: Operation, error: str) -> str:
    return N_("%(operation)s failed: %(error)s") % {"operation": operation.name, "error": error}
