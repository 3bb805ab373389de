"""A team: its steps in order, as a graph, or as a router picks one."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable

from reachgate.agents import model_turn
from reachgate.agents.conversation import Conversation, Prompt
from reachgate.agents.models import Models
from reachgate.agents.plan import Plan, step_key
from reachgate.agents.work import ActiveTask, TaskFailed, TaskResult, open_task
from reachgate.base.errors import Refused
from reachgate.base.text import quote, series
from reachgate.base.units import show_duration
from reachgate.base.values import to_json
from reachgate.formats.turns import Tool, Turn
from reachgate.gateway.runs import open_child
from reachgate.gateway.turns import gather_or_cancel
from reachgate.policy.arguments.normalise import read_arguments
from reachgate.policy.policy import Policy
from reachgate.store import chain
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import runs, tasks
from reachgate.store.tables.tasks import Details, StoredTask, TaskState

Drive = Callable[[ActiveTask], Awaitable[None]]


async def run_team(active: ActiveTask, models: Models, drive: Drive) -> TaskResult:
    """Run a team. A failed step skips only the steps that need it. Raises TaskFailed."""
    plan = Plan.load(active.task.details.plan)
    if plan.mode == "router" and plan.chosen is None:
        plan = await _route(active, models, plan)
    stopped: dict[int, StoredTask] = {}
    passed = {position: asyncio.Event() for position in plan.wanted}

    async def run_step(position: int) -> None:
        needs = plan.steps[position].needs
        for need in needs:
            await passed[need].wait()
        if all(need in stopped and stopped[need].state is TaskState.DONE for need in needs):
            task = await active.pipeline.store.awrite(
                lambda tx: _step(tx, active.task, plan, position)
            )
            step = ActiveTask(active.pipeline, task, active.watch)
            if not task.state.is_final:
                await drive(step)
            stopped[position] = step.task
        passed[position].set()

    if plan.mode == "sequential":
        for position in plan.wanted:
            await run_step(position)
            if position in stopped and stopped[position].state is TaskState.PENDING:
                break
    else:
        await gather_or_cancel(map(run_step, plan.wanted))
    return await _team_result(active, plan, dict(sorted(stopped.items())))


def _step(tx: Transaction, team: StoredTask, plan: Plan, position: int) -> StoredTask:
    """Find or open a step's task. It is claimed, unless it has ended."""
    step, key = plan.steps[position], step_key(team.run_id, position)
    tx.lock(*map(chain.chain_of, (team.agent_id, step.agent)))
    tasks.save(tx, team)  # Only the holder of the team's lease may start or claim a step.
    for existing in tasks.by_key(tx, key):
        return tasks.claim(tx, existing.run_id, force=True) or existing
    run = open_child(tx, team.run_id, step.agent, None, asked=False)
    conversation = Conversation.begin(
        run, step.task, [plan.steps[need].agent for need in step.needs]
    )
    details = Details(timeout=step.timeout)
    return open_task(tx, run, "step", details, step.task, conversation.dump(), parent=team, key=key)


async def _team_result(
    active: ActiveTask, plan: Plan, stopped: dict[int, StoredTask]
) -> TaskResult:
    held = [step for step in stopped.values() if step.state is TaskState.PENDING]
    failed = [step for step in stopped.values() if step.state is TaskState.FAILED]
    if held:
        approvals = list(dict.fromkeys(id for step in held for id in step.details.approvals))
        who = series((step.agent_id for step in held), "and")
        return TaskResult(TaskState.PENDING, f"It waits for approval in {who}.", approvals)
    if failed:
        raise TaskFailed(f"{series((step.agent_id for step in failed), 'and')} failed.")
    needed = {need for position in stopped for need in plan.steps[position].needs}
    last = stopped[max(stopped.keys() - needed)]
    output = await active.pipeline.store.aread(lambda tx: tasks.load_memory(tx, last.run_id))
    return TaskResult(TaskState.DONE, output or "")


async def _route(active: ActiveTask, models: Models, plan: Plan) -> Plan:
    """Ask the router to choose a step. The router can call no operation."""
    task, agents = active.task, [step.agent for step in plan.steps]
    run = await active.pipeline.store.aread(lambda tx: runs.get(tx, task.run_id))
    policy = (await active.pipeline.project()).policy
    choose = Tool(
        "choose_agent",
        "Hand the request to one agent.",
        {
            "type": "object",
            "properties": {"agent": {"type": "string", "enum": agents}},
            "required": ["agent"],
        },
    )
    instructions = "Call choose_agent with the one agent that is best able to handle the request. "
    instructions += f"The agents:\n{_candidates(policy, plan)}"
    prompt = Prompt(task.agent_id, instructions, Conversation.begin(run, "").opening, [choose])
    try:
        async with asyncio.timeout(plan.router_timeout):
            turn, content = await model_turn.take_turn(
                active, models, prompt, default_model=plan.router_model
            )
    except TimeoutError:
        raise TaskFailed(
            f"The router timed out after {show_duration(plan.router_timeout)}."
        ) from None
    choice = _choice(turn)
    if choice in agents:
        plan = dataclasses.replace(plan, chosen=agents.index(choice))
        task.details.plan = plan.dump()

    def save_turn(tx: Transaction) -> None:
        model_turn.record(tx, active, turn, content)
        tasks.save(tx, task)

    await active.pipeline.store.awrite(save_turn)
    if plan.chosen is None:
        raise TaskFailed(f"The router chose {quote(choice)}, and not {series(agents)}.")
    return plan


def _candidates(policy: Policy, plan: Plan) -> str:
    lines = []
    for step in (step for step in plan.steps if step.agent in policy.agents):
        agent = policy.agents[step.agent]
        spec, reachable = agent.spec, policy.reachable(agent)
        about = {
            "agent": agent.id,
            "name": spec.name,
            "description": spec.description,
            "task": step.task,
            # No allow goes beyond an agent's `capabilities`, and one with no allow is of no use.
            "capabilities": {op.name: op.spec.description[:200] for op in reachable[:30]},
        }
        lines.append(to_json({key: value for key, value in about.items() if value}))
    return "\n".join(lines)


def _choice(turn: Turn) -> object:
    """Return the agent that the router chose. A small model may answer with the name alone."""
    try:
        if turn.calls:
            return read_arguments(turn.calls[0].arguments).get("agent")
    except Refused:
        return None
    return turn.text.strip(" \n\"'`.。")
