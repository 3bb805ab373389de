"""Tasks: the runs that the gateway drives itself, kept so that any process can go on with one."""

import base64
import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Literal

from sqlalchemy import ColumnElement, func, select

from reachgate.base.errors import Misuse, NotFound
from reachgate.base.text import quote
from reachgate.base.values import to_json
from reachgate.policy.declarations.settings import Settings
from reachgate.store import chain
from reachgate.store.engine.prepared import Row
from reachgate.store.engine.transaction import Transaction, from_micros, new_id, to_micros
from reachgate.store.schema import tasks

LEASE = timedelta(seconds=30)
"""A task whose holder has been silent this long was interrupted."""

TaskKind = Literal["team", "agent", "step", "ask"]


class TaskState(StrEnum):
    RUNNING = "running"
    PENDING = "pending"
    INTERRUPTED = "interrupted"
    DONE = "done"
    FAILED = "failed"
    # These two are for a team's steps that have not begun, which are not in the table.
    WAITING = "waiting"
    SKIPPED = "skipped"

    @property
    def is_final(self) -> bool:
        return self in (TaskState.DONE, TaskState.FAILED, TaskState.SKIPPED)


_OPEN = tasks.c.state.in_(["running", "pending", "interrupted"])


class Superseded(Exception):
    """Another process has taken the task over."""


@dataclass
class Details:
    message_id: str = ""
    """The message that set the task."""
    sender: str = ""
    model: str | None = None
    """The model to use in place of each agent's own."""
    timeout: float | None = None
    message: str = ""
    """Why the task failed, or what it waits for."""
    approvals: Sequence[str] = ()
    tokens: int = 0
    plan: dict[str, Any] = field(default_factory=dict)
    """A team's steps as they were when it began: see `agents.plan`."""


@dataclass
class StoredTask:
    run_id: str
    trace_id: str
    agent_id: str
    kind: TaskKind
    state: TaskState
    details: Details
    started_at: datetime
    changed_at: datetime
    parent_run_id: str | None = None
    key: str | None = None
    """The key by which the task's sender finds it, to resume it and not start it again."""
    holder: str | None = None
    background: bool = False


def _load(tx: Transaction, row: Row) -> StoredTask:
    state, changed_at = TaskState(row.state), from_micros(row.changed_at)
    if state is TaskState.RUNNING and tx.now > changed_at + LEASE:
        state = TaskState.INTERRUPTED
    return StoredTask(
        row.run_id,
        row.trace_id,
        row.agent_id,
        row.kind,
        state,
        Details(**json.loads(row.details)),
        from_micros(row.started_at),
        changed_at,
        row.parent_run_id,
        row.key,
        row.holder,
        bool(row.background),
    )


def _where(tx: Transaction, *conditions: ColumnElement[bool]) -> list[StoredTask]:
    query = select(*(column for column in tasks.c if column.name != "memory")).where(*conditions)
    return [_load(tx, row) for row in tx.rows(query.order_by(tasks.c.started_at, tasks.c.run_id))]


def get(tx: Transaction, run_id: str) -> StoredTask:
    for task in _where(tx, tasks.c.run_id == run_id):
        return task
    raise NotFound(f"There is no run of a team or an agent called {quote(run_id)}.")


def by_key(tx: Transaction, key: str) -> list[StoredTask]:
    return _where(tx, tasks.c.key == key)


def in_trace(tx: Transaction, trace_id: str) -> list[StoredTask]:
    return _where(tx, tasks.c.trace_id == trace_id)


def open_in_background(tx: Transaction) -> list[StoredTask]:
    return _where(tx, _OPEN, tasks.c.background == 1)


def running_in_background(tx: Transaction) -> int:
    live = (tasks.c.state == "running") & (tasks.c.changed_at >= to_micros(tx.now - LEASE))
    return int(tx.rows(select(func.count()).where(live, tasks.c.background == 1))[0][0])


def add(tx: Transaction, task: StoredTask, memory: Any) -> StoredTask:
    """Store a new task, which the caller then holds."""
    held = dataclasses.replace(task, holder=new_id("hold"))
    fixed = ("run_id", "trace_id", "agent_id", "kind", "parent_run_id", "key", "holder")
    tx.insert(
        tasks,
        **{name: getattr(held, name) for name in fixed},
        **_changed_columns(tx, held),
        background=int(task.background),
        started_at=to_micros(task.started_at),
        memory=_encrypted(tx, task.run_id, memory),
    )
    return held


def claim(tx: Transaction, run_id: str, *, force: bool = False) -> StoredTask | None:
    """Take over a task. None if it has ended, or if another holds it and `force` is not set."""
    tx.lock(chain.chain_of(get(tx, run_id).agent_id))
    task = get(tx, run_id)
    if task.state.is_final or (task.state is TaskState.RUNNING and not force):
        return None
    details = dataclasses.replace(task.details, message="", approvals=())
    held = dataclasses.replace(
        task, state=TaskState.RUNNING, holder=new_id("hold"), details=details
    )
    tx.run(
        tasks.update().where(tasks.c.run_id == run_id),
        holder=held.holder,
        **_changed_columns(tx, held),
    )
    return held


def save(tx: Transaction, task: StoredTask, memory: Any = ...) -> None:
    """Store a task's changes and renew its lease. Raises Superseded."""
    tx.lock(chain.chain_of(task.agent_id))
    changes = _changed_columns(tx, task)
    if memory is not ...:
        changes["memory"] = _encrypted(tx, task.run_id, memory)
    if task.state is not TaskState.RUNNING:
        changes["holder"] = None
    mine = (tasks.c.run_id == task.run_id) & (tasks.c.holder == task.holder)
    if not tx.run(tasks.update().where(mine), **changes):
        raise Superseded(task.run_id)


def load_memory(tx: Transaction, run_id: str) -> Any:
    """An open task's conversation, or a finished task's output. None once that is pruned."""
    row = tx.row(select(tasks.c.memory).where(tasks.c.run_id == run_id))
    if row is None or row.memory is None:
        return None
    text = tx.decrypt(run_id, base64.b64decode(row.memory))
    if text is None:
        raise Misuse(f"What the run {run_id} remembers was edited in the database.")
    return json.loads(text)


def forget(tx: Transaction, settings: Settings) -> int:
    """Fail the tasks that nobody resumed, and delete old outputs. Returns the outputs' count."""
    old = tx.now - timedelta(seconds=settings.payload_retention)
    stale = old - timedelta(seconds=settings.approvals.expire_after) - LEASE
    recent = select(tasks.c.trace_id).where(_OPEN, tasks.c.changed_at >= to_micros(stale))
    unneeded = tasks.c.trace_id.not_in(recent)
    for task in _where(tx, _OPEN, unneeded):
        tx.lock(chain.chain_of(task.agent_id))
        if get(tx, task.run_id).changed_at != task.changed_at:
            continue  # It has just been resumed.
        message = "Nobody resumed it in time."
        details = dataclasses.replace(task.details, message=message, approvals=())
        tx.run(
            tasks.update().where(tasks.c.run_id == task.run_id),
            state=TaskState.FAILED.value,
            details=to_json(vars(details)),
            holder=None,
        )
    expired = tasks.c.memory.is_not(None) & (tasks.c.changed_at < to_micros(old))
    return tx.run(tasks.update().where(expired, unneeded), memory=None)


def _changed_columns(tx: Transaction, task: StoredTask) -> dict[str, Any]:
    details = to_json(vars(task.details))
    return {"state": task.state.value, "details": details, "changed_at": to_micros(tx.now)}


def _encrypted(tx: Transaction, run_id: str, memory: Any) -> str | None:
    """Encrypt a task's memory. It is not masked, as a held call must be made again exactly."""
    if memory is None:
        return None
    return base64.b64encode(tx.encrypt(run_id, json.dumps(memory, ensure_ascii=False))).decode()
