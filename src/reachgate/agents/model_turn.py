"""One turn of a model: whether it may be asked, asking it, and recording what it said."""

import dataclasses
from typing import Any

from reachgate.adapters.errors import Misconfigured
from reachgate.agents.conversation import Prompt
from reachgate.agents.models import Models, model_name
from reachgate.agents.work import ActiveTask, TaskFailed
from reachgate.base.text import clip, well_formed
from reachgate.formats.turns import ToolCall, Turn
from reachgate.gateway import events
from reachgate.gateway.runs import caller_of
from reachgate.gateway.turns import turn_content
from reachgate.policy import messages
from reachgate.policy.policy import Policy
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import counters, runs, suspensions


async def take_turn(
    active: ActiveTask, models: Models, prompt: Prompt, *, default_model: str | None = None
) -> tuple[Turn, dict[str, Any]]:
    """Ask the model, and return its turn and the content to record. Raises TaskFailed."""
    policy, task = (await active.pipeline.project()).policy, active.task
    if reason := await active.pipeline.store.aread(
        lambda tx: _blocked_reason(tx, policy, task.run_id)
    ):
        raise TaskFailed(reason)
    try:
        name = model_name(policy, task.agent_id, task.details.model, default_model)
        model = await models.find(policy.settings.agents, name)
    except Misconfigured as error:
        raise TaskFailed(f"It cannot run: {error}.") from None
    try:
        turn = await model(prompt)
    except Exception as error:
        cause = active.pipeline.secrets.mask.text(f"{type(error).__name__}: {error}")
        raise TaskFailed(f"The model {name} failed: {clip(cause, 600)}") from None
    task.details.tokens += turn.tokens
    calls = [
        ToolCall(
            call.id or f"call_{len(prompt.rounds)}_{n}", well_formed(call.name), call.arguments
        )
        for n, call in enumerate(turn.calls)
    ]
    content = {"model": name, **turn_content(turn)}
    if not prompt.rounds:
        content |= {"instructions": prompt.instructions, "input": well_formed(prompt.first_message)}
    return dataclasses.replace(turn, calls=calls), content


def record(tx: Transaction, active: ActiveTask, turn: Turn, content: dict[str, Any]) -> str:
    pipeline, caller = active.pipeline, caller_of(runs.get(tx, active.task.run_id))
    policy, mask = pipeline.provider.project.policy, pipeline.secrets.credential_mask
    body = events.prepare_model_turn(policy, caller, mask, content)
    return events.add_model_turn(tx, policy, caller, mask, body, turn.tokens, in_progress=True)


def _blocked_reason(tx: Transaction, policy: Policy, run_id: str) -> str | None:
    """Why the model may not be asked, if so. Models cost money, so suspensions stop them too."""
    run = runs.get(tx, run_id)
    for suspension in suspensions.of_run(tx, run):
        return messages.suspended(suspension)
    for limit, counter in events.token_counters(policy, run, tx.now):
        if counters.spent(tx, counter) >= limit.quota.amount:
            return f"budget exhausted: {limit.agent_id} is limited to {limit.quota} in tokens."
    return None
