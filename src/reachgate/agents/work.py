"""One task in hand: how it is opened, held, saved and ended."""

import asyncio
import contextlib
import dataclasses
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from reachgate.agents import messages
from reachgate.agents.tasks import read
from reachgate.base.errors import StoreUnavailable
from reachgate.base.text import well_formed
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.runs import pass_labels
from reachgate.gateway.runtime import webhooks
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import deliveries, runs, tasks
from reachgate.store.tables.runs import StoredRun
from reachgate.store.tables.tasks import Details, StoredTask, Superseded, TaskKind, TaskState

log = logging.getLogger("reachgate")

_CALLBACK_LIFE = timedelta(days=1)


@dataclass(frozen=True)
class Progress:
    """A task has begun or come to rest; or, with an `outcome`, has made a call."""

    agent_id: str
    run_id: str
    status: TaskState
    message: str = ""
    outcome: Outcome | None = None


Watch = Callable[[Progress], None]
"""It is called on the gateway's own event loop, so it must be quick."""


def tell(watch: Watch | None, progress: Progress) -> Watch | None:
    """Returns the watcher to tell next time."""
    try:
        if watch:
            watch(progress)
    except Exception:  # An onlooker's fault, such as a closed pipe, is not the task's.
        log.exception("A watcher failed, and is told no more.")
        return None
    return watch


class Rest(NamedTuple):
    """Where a task has got to, when it can go no further for now."""

    state: TaskState
    text: str
    """The output of one that is done. Otherwise, why it is not."""
    approvals: Sequence[str] = ()


class Stop(Exception):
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
    """Record the message that sets the task, and hold it. A part uses its whole's model."""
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


class Work:
    def __init__(self, pipeline: Pipeline, task: StoredTask, watch: Watch | None) -> None:
        self.pipeline = pipeline
        self.task = task
        self.watch = watch

    def tell(self, message: str = "", outcome: Outcome | None = None) -> None:
        task = self.task
        progress = Progress(task.agent_id, task.run_id, task.state, message, outcome)
        self.watch = tell(self.watch, progress)

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Keeps other processes off the task. Left early, it can be taken up again at once."""
        beating = asyncio.create_task(self._beat())
        try:
            yield
        except BaseException:
            left = dataclasses.replace(self.task, state=TaskState.INTERRUPTED)
            self.pipeline.store.submit(lambda tx: tasks.save(tx, left))
            raise
        finally:
            beating.cancel()

    async def rest(self, rest: Rest) -> None:
        text, is_done = (
            self.pipeline.secrets.credential_mask.text(well_formed(rest.text)),
            rest.state == "done",
        )
        details = dataclasses.replace(
            self.task.details, message="" if is_done else text, approvals=rest.approvals
        )
        task = dataclasses.replace(self.task, state=rest.state, details=details)
        callback = self.pipeline.source.project.policy.settings.agents.callback

        def record(tx: Transaction) -> None:
            if task.state.is_final:
                _answer(tx, task, text)
            else:
                tasks.save(tx, task)
            if callback and task.background:
                event = {"type": f"team.{task.state}", "data": read(tx, task.run_id).fields()}
                deliveries.add(tx, webhooks.name_of(callback), event, tx.now + _CALLBACK_LIFE)

        await self.pipeline.store.awrite(record)
        self.task = task
        self.tell(details.message)
        if task.background:
            self.pipeline.dispatcher.wake()

    async def _beat(self) -> None:
        with contextlib.suppress(Superseded):  # The next save will stop the work.
            while True:
                await asyncio.sleep(tasks.LEASE.total_seconds() / 3)
                with contextlib.suppress(StoreUnavailable):
                    await self.pipeline.store.awrite(lambda tx: tasks.save(tx, self.task))


def _answer(tx: Transaction, task: StoredTask, text: str) -> None:
    """The output takes the conversation's place."""
    is_done, details = task.state is TaskState.DONE, task.details
    tasks.save(tx, task, text if is_done else None)
    if task.kind == "team":  # Only now: each step begins with the labels of the team's run.
        for step in tasks.in_trace(tx, task.trace_id):
            pass_labels(tx, step.run_id, task.run_id)
    run = runs.get(tx, task.run_id)
    messages.send(
        tx, run, "result" if is_done else "error", details.sender, details.message_id, text
    )
