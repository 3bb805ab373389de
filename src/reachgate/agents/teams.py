"""A team: its steps in order, as a graph, or as a router picks one."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable

from reachgate.agents import model_turn
from reachgate.agents.conversation import Conversation, Prompt
from reachgate.agents.models import Models
from reachgate.agents.plan import Plan, step_key
from reachgate.agents.work import Rest, Stop, Work, open_task
from reachgate.base.errors import Refused
from reachgate.base.text import quote, series
from reachgate.base.units import show_duration
from reachgate.base.values import to_json
from reachgate.formats.turns import Tool, Turn
from reachgate.gateway.runs import open_child
from reachgate.gateway.turns import as_they_finish
from reachgate.policy.arguments.normalise import read_arguments
from reachgate.policy.policy import Policy
from reachgate.store import chain
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import runs, tasks
from reachgate.store.tables.tasks import Details, StoredTask, TaskState

Drive = Callable[[Work], Awaitable[None]]


async def run_team(work: Work, models: Models, drive: Drive) -> Rest:
    """A step that fails takes with it only the steps that need it. Raises Stop."""
    plan = Plan.load(work.task.details.plan)
    if plan.mode == "router" and plan.chosen is None:
        plan = await _route(work, models, plan)
    rested: dict[int, StoredTask] = {}
    passed = {position: asyncio.Event() for position in plan.wanted}

    async def take(position: int) -> None:
        needs = plan.steps[position].needs
        for need in needs:
            await passed[need].wait()
        if all(need in rested and rested[need].state is TaskState.DONE for need in needs):
            task = await work.pipeline.store.awrite(lambda tx: _step(tx, work.task, plan, position))
            step = Work(work.pipeline, task, work.watch)
            if not task.state.is_final:
                await drive(step)
            rested[position] = step.task
        passed[position].set()

    if plan.mode == "sequential":
        for position in plan.wanted:
            await take(position)
            if position in rested and rested[position].state is TaskState.PENDING:
                break
    else:
        await as_they_finish(map(take, plan.wanted))
    return await _sum_up(work, plan, dict(sorted(rested.items())))


def _step(tx: Transaction, team: StoredTask, plan: Plan, position: int) -> StoredTask:
    """The step's task, held unless it has ended."""
    step, key = plan.steps[position], step_key(team.run_id, position)
    tx.lock(*map(chain.chain_of, (team.agent_id, step.agent)))
    tasks.save(tx, team)  # Only the team's holder may begin a step, or take one over.
    for begun in tasks.by_key(tx, key):
        return tasks.claim(tx, begun.run_id, force=True) or begun
    run = open_child(tx, team.run_id, step.agent, None, asked=False)
    talk = Conversation.begin(run, step.task, [plan.steps[need].agent for need in step.needs])
    details = Details(timeout=step.timeout)
    return open_task(tx, run, "step", details, step.task, talk.dump(), parent=team, key=key)


async def _sum_up(work: Work, plan: Plan, rested: dict[int, StoredTask]) -> Rest:
    held = [step for step in rested.values() if step.state is TaskState.PENDING]
    failed = [step for step in rested.values() if step.state is TaskState.FAILED]
    if held:
        approvals = list(dict.fromkeys(id for step in held for id in step.details.approvals))
        who = series((step.agent_id for step in held), "and")
        return Rest(TaskState.PENDING, f"It waits for approval in {who}.", approvals)
    if failed:
        raise Stop(f"{series((step.agent_id for step in failed), 'and')} failed.")
    needed = {need for position in rested for need in plan.steps[position].needs}
    last = rested[max(rested.keys() - needed)]
    output = await work.pipeline.store.aread(lambda tx: tasks.recall(tx, last.run_id))
    return Rest(TaskState.DONE, output or "")


async def _route(work: Work, models: Models, plan: Plan) -> Plan:
    """The router has no reach of its own: all that it can do is to name one of the steps."""
    task, agents = work.task, [step.agent for step in plan.steps]
    run = await work.pipeline.store.aread(lambda tx: runs.get(tx, task.run_id))
    policy = (await work.pipeline.project()).policy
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
            turn, content = await model_turn.think(
                work, models, prompt, default_model=plan.router_model
            )
    except TimeoutError:
        raise Stop(f"The router timed out after {show_duration(plan.router_timeout)}.") from None
    choice = _choice(turn)
    if choice in agents:
        plan = dataclasses.replace(plan, chosen=agents.index(choice))
        task.details.plan = plan.dump()

    def keep(tx: Transaction) -> None:
        model_turn.record(tx, work, turn, content)
        tasks.save(tx, task)

    await work.pipeline.store.awrite(keep)
    if plan.chosen is None:
        raise Stop(f"The router chose {quote(choice)}, and not {series(agents)}.")
    return plan


def _candidates(policy: Policy, plan: Plan) -> str:
    lines = []
    for step in (step for step in plan.steps if step.agent in policy.agents):
        agent = policy.agents[step.agent]
        spec, able = agent.spec, policy.reachable(agent)
        about = {
            "agent": agent.id,
            "name": spec.name,
            "description": spec.description,
            "task": step.task,
            # No allow goes beyond an agent's `capabilities`, and one with no allow is of no use.
            "capabilities": {op.name: op.spec.description[:200] for op in able[:30]},
        }
        lines.append(to_json({key: value for key, value in about.items() if value}))
    return "\n".join(lines)


def _choice(turn: Turn) -> object:
    """A small model may answer with the bare name."""
    try:
        if turn.calls:
            return read_arguments(turn.calls[0].arguments).get("agent")
    except Refused:
        return None
    return turn.text.strip(" \n\"'`.。")
