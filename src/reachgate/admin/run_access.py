"""What an actor may see of a run that several owners' agents took part in.

The user talks to the root run's agent, so its owner sees all their messages. An agent that is asked
gets the messages that exist at that time, so its owner sees those and no later ones. A team has no
owner: its own steps, such as its final answer, are for someone who sees every agent in it.
"""

import dataclasses
from typing import NamedTuple

from sqlalchemy import func, select

from reachgate.admin.actor import Actor
from reachgate.audit.timeline import Step
from reachgate.policy.declarations.teams import TEAM_PREFIX
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.kinds import RequestRecord, RunRecord
from reachgate.store.schema import records, runs
from reachgate.store.tables.runs import RunInput, StoredRun

_PUBLIC_CALL_FIELDS = (
    *("timestamp", "request_id", "parent_request_id", "run_id", "trace_id", "agent_id"),
    *("operation", "disposition", "status"),
)


class RunAccess(NamedTuple):
    """An actor's access to one root run and its children."""

    actor: Actor
    team: str | None = None
    """The root's agent, if it is a team whose own steps the actor sees."""
    messages_until: int | None = None
    """The position in the trace up to which they see the user's messages. None stands for all."""
    hidden_messages: int = 0

    def sees_run(self, run: StoredRun) -> bool:
        return run.agent_id == self.team or self.actor.sees_agent(run.agent_id)

    def run(self, run: StoredRun) -> StoredRun:
        """A run without the messages that the actor may not see."""
        if not self.hidden_messages:
            return run
        seen = dataclasses.replace(run, request=run.request[: -self.hidden_messages])
        if original := run.unmasked:
            seen.unmasked = RunInput(original.request[: len(seen.request)], original.context)
        return seen

    def step(self, step: Step) -> Step:
        """A step whole, or else with only its name and outcome."""
        if step.kind == "user":
            is_seen = self.messages_until is None or step.position <= self.messages_until
        else:
            operation = step.title if step.call else ""
            is_seen = step.agent_id == self.team or self.actor.sees(step.agent_id, operation)
        if is_seen:
            return step
        call = step.call and {name: step.call[name] for name in _PUBLIC_CALL_FIELDS}
        return dataclasses.replace(step, parts=[], call=call, hidden=True)


def run_access(tx: Transaction, actor: Actor, trace_id: str) -> RunAccess:
    if actor.sees_all:
        return RunAccess(actor)
    names = runs.c["id", "agent_id", "askers"]
    family = {row.id: row for row in tx.rows(select(*names).where(runs.c.trace_id == trace_id))}
    root = family.pop(trace_id).agent_id
    if actor.sees_agent(root):
        return RunAccess(actor)
    steps = {row.agent_id for row in family.values() if row.askers == "[]"}
    if root in own_teams(actor) and all(map(actor.sees_agent, steps)):
        return RunAccess(actor, team=root)
    own = {row.agent_id for row in family.values() if actor.sees_agent(row.agent_id)}
    in_trace = records.c.trace_id == trace_id
    opened = records.c.kind == RunRecord.kind, records.c.agent_id.in_(own)
    # `+ 0` keeps the database on the index of traces.
    until = tx.rows(select(func.max(records.c.id + 0)).where(in_trace, *opened))[0][0] or 0
    later = records.c.kind == RequestRecord.kind, records.c.id + 0 > until
    return RunAccess(
        actor, None, until, tx.rows(select(func.count()).where(in_trace, *later))[0][0]
    )


def own_teams(actor: Actor) -> list[str]:
    """The teams that are made only of agents that a person sees, as their runs name them."""
    if actor.is_host:
        return []
    return [
        TEAM_PREFIX + team.id
        for team in actor.policy.declarations.teams.values()
        if all(actor.sees_agent(step.agent) for step in team.steps)
    ]


def visible_run(tx: Transaction, actor: Actor, run: StoredRun) -> StoredRun | None:
    """A run as the actor sees it, or None if it is not theirs."""
    if not run.ancestors and actor.sees_agent(run.agent_id):
        return run
    access = run_access(tx, actor, run.trace_id)
    return access.run(run) if access.sees_run(run) else None
