"""Execution: the adapter, under the timeout and the retry rule."""

import asyncio
import contextlib
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

from reachgate.adapters.base import Invocation, Progress
from reachgate.adapters.errors import (
    DefinitionChanged,
    Denied,
    Held,
    Interrupted,
    Misconfigured,
    ToolError,
    Unreachable,
)
from reachgate.base.enums import Reason, Status
from reachgate.base.units import show_duration
from reachgate.gateway.pipeline.admit import Admission
from reachgate.gateway.pipeline.trim import Trimmer
from reachgate.gateway.pipeline.visibility import Visibility
from reachgate.gateway.runtime.adapters import AdapterPool
from reachgate.policy import messages
from reachgate.policy.operations import Operation
from reachgate.store.engine.store import Store

FIRST_PAUSE_SECONDS = 0.1


class ExecutionResult(NamedTuple):
    """How running a tool ended, before anything is masked."""

    status: Status
    result: Any = None
    message: str = ""
    never_left: bool = False
    attempts: int = 1
    reason: Reason = Reason.ALLOWED
    approval_id: str | None = None
    masked: bool = False
    """Whether a value in the result is masked. An adapter masks a text before it cuts it."""


class _Deadline:
    """One timeout for all attempts."""

    def __init__(self, seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._at = self._loop.time() + seconds
        self._timer: asyncio.Timeout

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


async def execute(tools: AdapterPool, admission: Admission, store: Store) -> ExecutionResult:
    attempt = admission.attempt
    call, intent, operation = attempt.call, attempt.intent, attempt.call.operation
    assert operation is not None
    deadline = _Deadline(attempt.timeout)
    invocation = Invocation(
        operation,
        call.arguments,
        call.resources,
        Visibility(admission, store),
        attempt.timeout,
        attempt.request_id,
        admission.run.id,
        intent.progress and _trimmed_progress(operation, intent.progress),
        intent.caller_loop,
        intent.passing,
        deadline.paused,
        attempt.project.policy.restrictions(operation.tool.name),
    )
    attempts, never_left = 0, True
    while True:
        attempts += 1
        try:
            async with (
                deadline.timer() as timer,
                tools.use(attempt.project, operation.tool.name) as adapter,
            ):
                return ExecutionResult(
                    Status.DONE, await adapter.call(invocation), attempts=attempts
                )
        except ToolError as raised:
            error = raised
        except Exception as raised:
            if timer.expired():
                cause = f"it timed out after {show_duration(attempt.timeout)}"
                return cut_off(operation, cause)._replace(attempts=attempts)
            error = ToolError(f"{type(raised).__name__}: {raised}")
        never_left &= isinstance(error, Unreachable | Misconfigured | Held)
        safe = isinstance(error, Unreachable) or (
            isinstance(error, Interrupted) and operation.idempotent
        )
        pause = error.retry_after or FIRST_PAUSE_SECONDS * 2 ** (attempts - 1) * random.uniform(
            1, 1.5
        )
        out_of_tries = attempts > attempt.project.policy.settings.max_retries
        if not safe or out_of_tries or pause >= deadline.left:
            return _failure(operation, error)._replace(attempts=attempts, never_left=never_left)
        await asyncio.sleep(pause)


def _trimmed_progress(operation: Operation, progress: Progress) -> Progress:
    async def report(done: float, total: float | None, message: str | None) -> None:
        trimmer = Trimmer.of(operation)
        await progress(done, total, trimmer.message(message) if trimmer and message else message)

    return report


def cut_off(operation: Operation, cause: str) -> ExecutionResult:
    """No answer came. What is not idempotent may have happened, and is never repeated."""
    if operation.idempotent:
        return ExecutionResult(
            Status.FAILED, message=f"{operation.name} failed: {cause.rstrip('.')}."
        )
    return ExecutionResult(
        Status.UNKNOWN,
        message=f"{operation.name} may or may not have happened: {cause.rstrip('.')}. "
        "Do not repeat it. Check, or tell the user.",
    )


def _failure(operation: Operation, error: ToolError) -> ExecutionResult:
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
        return cut_off(operation, str(error))
    wait = f" Retry in {show_duration(error.retry_after)}." if error.retry_after else ""
    return ExecutionResult(Status.FAILED, error.result, f"{operation.name} failed: {error}{wait}")
