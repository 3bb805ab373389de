"""A task that this process is running: opening it, its lease, its progress and its result."""

import asyncio
import contextlib
import dataclasses
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from reachgate.agents import messages
from reachgate.agents.tasks import read_task
from reachgate.base.errors import StoreUnavailable
from reachgate.base.text import well_formed
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.runs import pass_labels
from reachgate.gateway.runtime import webhooks
from reachgate.policy.personal.replace import Replacer
from reachgate.policy.policy import Policy
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import deliveries, runs, tasks
from reachgate.store.tables.runs import StoredRun
from reachgate.store.tables.tasks import Details, StoredTask, Superseded, TaskKind, TaskState

log = logging.getLogger("reachgate")


@dataclass(frozen=True)
class Progress:
    """A report that a task has started or stopped or, with an `outcome`, has made a call."""

    agent_id: str
    run_id: str
    status: TaskState
    message: str = ""
    outcome: Outcome | None = None


ProgressCallback = Callable[[Progress], None]
"""A progress callback. It runs on the gateway's own event loop, so it must be quick."""


def notify(watch: ProgressCallback | None, progress: Progress) -> ProgressCallback | None:
    """Call a progress callback. Return it, or None if it failed and must not be called again."""
    try:
        if watch:
            watch(progress)
    except Exception:  # A callback's error, such as a closed pipe, must not fail the task.
        log.exception("A watcher failed, and gets no more events.")
        return None
    return watch


class TaskResult(NamedTuple):
    """The state of a task that has ended, or that is waiting for an approval."""

    state: TaskState
    text: str
    """The output if the task is done, and otherwise the reason why it is not."""
    approvals: Sequence[str] = ()


class TaskFailed(Exception):
    """The task fails, for the reason given."""


def open_task(
    tx: Transaction,
    run: StoredRun,
    kind: TaskKind,
    details: Details,
    text: str,
    memory: Any = None,
    *,
    parent: StoredTask | None = None,
    key: str | None = None,
    background: bool = False,
) -> StoredTask:
    """Record the task's opening message and claim it. A child task uses its parent's model."""
    sender = run.askers[-1] if kind == "ask" else parent.agent_id if parent else messages.USER
    parent_id = parent.details.message_id if parent else None
    details = dataclasses.replace(
        details,
        sender=sender,
        message_id=messages.send(tx, run, "task", sender, parent_id, text),
        model=parent.details.model if parent else details.model,
    )
    task = StoredTask(
        run.id, run.trace_id, run.agent_id, kind, TaskState.RUNNING, details, tx.now, tx.now
    )
    task.parent_run_id = run.ancestors[-1] if run.ancestors else None
    task.key, task.background = key, background
    return tasks.add(tx, task, memory)


class ActiveTask:
    def __init__(
        self, pipeline: Pipeline, task: StoredTask, watch: ProgressCallback | None
    ) -> None:
        self.pipeline = pipeline
        self.task = task
        self.watch = watch

    def report_progress(self, message: str = "", outcome: Outcome | None = None) -> None:
        task = self.task
        progress = Progress(task.agent_id, task.run_id, task.state, message, outcome)
        self.watch = notify(self.watch, progress)

    @contextlib.asynccontextmanager
    async def lease(self) -> AsyncIterator[None]:
        """Keep other processes off the task. After an error, any of them can resume it at once."""
        renewing = asyncio.create_task(self._renew_lease())
        try:
            yield
        except BaseException:
            interrupted = dataclasses.replace(self.task, state=TaskState.INTERRUPTED)
            self.pipeline.store.submit(lambda tx: tasks.save(tx, interrupted))
            raise
        finally:
            renewing.cancel()

    async def save_result(self, result: TaskResult) -> None:
        text, is_done = (
            self.pipeline.secrets.credential_mask.text(well_formed(result.text)),
            result.state == "done",
        )
        details = dataclasses.replace(
            self.task.details, message="" if is_done else text, approvals=result.approvals
        )
        task = dataclasses.replace(self.task, state=result.state, details=details)
        policy = self.pipeline.provider.project.policy
        callback = policy.settings.agents.callback

        def record(tx: Transaction) -> None:
            if task.state.is_final:
                _record_end(tx, policy, task, text)
            else:
                tasks.save(tx, task)
            if callback and task.background:
                event = {"type": f"team.{task.state}", "data": read_task(tx, task.run_id).fields()}
                deliveries.add(tx, webhooks.name_of(callback), event, tx.now + deliveries.TRIED_FOR)

        await self.pipeline.store.awrite(record)
        self.task = task
        self.report_progress(details.message)
        if task.background:
            self.pipeline.dispatcher.wake()

    async def _renew_lease(self) -> None:
        with contextlib.suppress(Superseded):  # The next save will stop the work.
            while True:
                await asyncio.sleep(tasks.LEASE.total_seconds() / 3)
                with contextlib.suppress(StoreUnavailable):
                    await self.pipeline.store.awrite(lambda tx: tasks.save(tx, self.task))


def _record_end(tx: Transaction, policy: Policy, task: StoredTask, text: str) -> None:
    """Record the task's end. Its output replaces the stored conversation."""
    is_done, details = task.state is TaskState.DONE, task.details
    tasks.save(tx, task, text if is_done else None)
    if task.kind == "team":  # Only now: each step begins with the labels of the team's run.
        for step in tasks.in_trace(tx, task.trace_id):
            pass_labels(tx, step.run_id, task.run_id)
    run = runs.get(tx, task.run_id)
    text = Replacer(policy.redaction([run.agent_id, *run.askers]))(text)
    messages.send(
        tx, run, "result" if is_done else "error", details.sender, details.message_id, text
    )
