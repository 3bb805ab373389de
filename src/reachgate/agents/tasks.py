"""A task as callers see it: its status, its output and its participants."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from reachgate.agents.plan import Plan, step_key
from reachgate.base.text import series
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import tasks
from reachgate.store.tables.tasks import StoredTask, TaskState


@dataclass(frozen=True)
class Task:
    agent_id: str
    """The agent's id, or `team:ID` for a team."""
    status: TaskState
    run_id: str | None = None
    """The task's run. None for a step that has not started."""
    trace_id: str | None = None
    output: str | None = None
    """The agent's final answer. For a team, that of its last step."""
    message: str = ""
    """Why it failed or was skipped, or what it waits for."""
    approvals: Sequence[str] = ()
    """The ids of the approvals that the task waits for."""
    tokens: int = 0
    """The tokens that the task and its steps have used."""
    seconds: float = 0
    participants: Sequence[str] = ()
    steps: Sequence["Task"] = ()
    """A team's steps, or the agents that an agent asked."""

    def fields(self) -> dict[str, Any]:
        """Return the task as JSON values."""
        return dataclasses.asdict(self)


def read_task(tx: Transaction, run_id: str) -> Task:
    task = tasks.get(tx, run_id)
    children: dict[str | None, list[StoredTask]] = {}
    for other in tasks.in_trace(tx, task.trace_id):
        children.setdefault(other.parent_run_id, []).append(other)
    return _view(tx, task, children)


def _view(tx: Transaction, task: StoredTask, children: dict[str | None, list[StoredTask]]) -> Task:
    below = [(child.key, _view(tx, child, children)) for child in children.get(task.run_id, ())]
    steps = _planned(task, dict(below)) if task.kind == "team" else [step for _, step in below]
    own = [] if task.kind == "team" else [task.agent_id]
    until = tx.now if task.state is TaskState.RUNNING else task.changed_at
    return Task(
        task.agent_id,
        task.state,
        task.run_id,
        task.trace_id,
        tasks.load_memory(tx, task.run_id) if task.state is TaskState.DONE else None,
        task.details.message,
        task.details.approvals,
        task.details.tokens + sum(step.tokens for step in steps),
        round((until - task.started_at).total_seconds(), 3),
        list(dict.fromkeys(own + [agent for step in steps for agent in step.participants])),
        steps,
    )


def _planned(team: StoredTask, existing: dict[str | None, Task]) -> list[Task]:
    plan = Plan.load(team.details.plan)
    found = [existing.get(step_key(team.run_id, at)) for at in range(len(plan.steps))]
    done = {at for at, task in enumerate(found) if task and task.status is TaskState.DONE}
    wanted, steps = plan.wanted, []
    for position, step in enumerate(plan.steps):
        state = TaskState.SKIPPED if team.state.is_final else TaskState.WAITING
        missing = [plan.steps[need].agent for need in step.needs if need not in done]
        message = f"It needs {series(missing, 'and')}." if missing else ""
        if plan.chosen is not None and position not in wanted:
            state, message = TaskState.SKIPPED, "The router chose another."
        steps.append(found[position] or Task(step.agent, state, message=message))
    return steps
