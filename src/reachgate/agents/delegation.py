"""The implementation of the `agents` tool. A call gets here only after it was allowed."""

from reachgate.adapters.base import Invocation
from reachgate.adapters.errors import Held, ToolError
from reachgate.agents.conversation import Conversation
from reachgate.agents.loop import ASKER, AskingTask
from reachgate.agents.models import model_name
from reachgate.agents.teams import Drive
from reachgate.agents.work import ActiveTask, open_task
from reachgate.base.values import canonical
from reachgate.gateway.personal import redact_in_run
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.runs import open_child, pass_labels
from reachgate.policy.policy import Policy
from reachgate.store import chain
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import runs, tasks
from reachgate.store.tables.tasks import Details, StoredTask, TaskState


async def read_output(pipeline: Pipeline, invocation: Invocation) -> str:
    """Return the output of a team's step. An answer to `agents.ask` is for its asker only."""
    agent_id = invocation.arguments["agent"]

    def read(tx: Transaction) -> str | None:
        for task in reversed(tasks.in_trace(tx, runs.get(tx, invocation.run_id).trace_id)):
            if (task.agent_id, task.kind, task.state) == (agent_id, "step", TaskState.DONE):
                pass_labels(tx, task.run_id, invocation.run_id)
                output: str | None = tasks.load_memory(tx, task.run_id)
                return output
        return None

    output = await pipeline.store.awrite(read)
    if output is None:
        raise ToolError(f"{agent_id} has not finished a step in this team's run.")
    return output


async def ask(pipeline: Pipeline, invocation: Invocation, drive: Drive) -> str:
    given, agent_id = invocation.passing.get(ASKER), invocation.arguments["agent"]
    asker = given if isinstance(given, AskingTask) else None
    policy = pipeline.provider.project.policy
    model_name(policy, agent_id, asker and asker.active.task.details.model)
    text = pipeline.secrets.credential_mask.text(invocation.arguments["task"])
    task = await pipeline.store.awrite(
        lambda tx: _find_or_open_task(tx, policy, invocation, text, asker)
    )
    active = ActiveTask(pipeline, task, asker.active.watch if asker else None)
    if not task.state.is_final:
        await drive(active)

    def read_answer(tx: Transaction) -> str | None:
        pass_labels(tx, task.run_id, invocation.run_id)  # A failure's message is data too.
        return tasks.load_memory(tx, task.run_id) if active.task.state is TaskState.DONE else None

    answer, details = await pipeline.store.awrite(read_answer), active.task.details
    if active.task.state is TaskState.PENDING:
        raise Held(
            f"approval needed: {agent_id} has begun. {details.message} Tell the user, and make the "
            "very same call again once that has been answered: it will go on from there.",
            details.approvals[0],
        )
    if answer is None:
        raise ToolError(f"{agent_id} did not finish. {details.message}")
    return answer


def _find_or_open_task(
    tx: Transaction, policy: Policy, invocation: Invocation, text: str, asker: AskingTask | None
) -> StoredTask:
    """Return the task that the same call started earlier, or else a new one.

    The task is claimed, unless it has ended. The agent loop gives each call a key. Other hosts'
    calls are matched as approvals are, so a client that opens a new run for each call can resume.
    """
    agent_id, parent = invocation.arguments["agent"], runs.get(tx, invocation.run_id)
    tx.lock(*map(chain.chain_of, (agent_id, parent.agent_id)))
    same: list[object] = [
        parent.agent_id,
        parent.askers,
        parent.original.request[:1],
        parent.original.context,
    ]
    same += [parent.user.fields()] if parent.user else []
    key = tx.digest("ask", canonical([asker.key if asker else same, invocation.arguments]))
    for existing in tasks.by_key(tx, key):
        is_waiting = existing.state is TaskState.PENDING
        if asker or (is_waiting and not _is_closed(tx, existing.run_id)):
            pass_labels(tx, parent.id, existing.run_id)
            return tasks.claim(tx, existing.run_id, force=True) or existing
    run = open_child(tx, parent.id, agent_id, invocation.request_id, asked=True)
    text = redact_in_run(tx, policy.redaction([agent_id, *run.askers]), run.trace_id, text)
    memory, above = Conversation.begin(run, text).dump(), asker.active.task if asker else None
    return open_task(tx, run, "ask", Details(), text, memory, parent=above, key=key)


def _is_closed(tx: Transaction, run_id: str) -> bool:
    return any(runs.get(tx, id).closed_by for id in runs.get(tx, run_id).lineage)
