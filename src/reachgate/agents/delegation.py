"""The live side of the `agents` tool. A call gets here only after it was allowed."""

from reachgate.adapters.base import Invocation
from reachgate.adapters.errors import Held, ToolError
from reachgate.agents.conversation import Conversation
from reachgate.agents.loop import ASKER, Asker
from reachgate.agents.models import model_name
from reachgate.agents.teams import Drive
from reachgate.agents.work import Work, open_task
from reachgate.base.values import canonical
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.runs import open_child, pass_labels
from reachgate.store import chain
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import runs, tasks
from reachgate.store.tables.tasks import Details, StoredTask, TaskState


async def read_output(pipeline: Pipeline, invocation: Invocation) -> str:
    """Only a step has an output. What an agent answers when it is asked is for the asker alone."""
    agent_id = invocation.arguments["agent"]

    def read(tx: Transaction) -> str | None:
        for task in reversed(tasks.in_trace(tx, runs.get(tx, invocation.run_id).trace_id)):
            if (task.agent_id, task.kind, task.state) == (agent_id, "step", TaskState.DONE):
                pass_labels(tx, task.run_id, invocation.run_id)
                output: str | None = tasks.recall(tx, task.run_id)
                return output
        return None

    output = await pipeline.store.awrite(read)
    if output is None:
        raise ToolError(f"{agent_id} has not finished a step in this team's run.")
    return output


async def ask(pipeline: Pipeline, invocation: Invocation, drive: Drive) -> str:
    given, agent_id = invocation.passing.get(ASKER), invocation.arguments["agent"]
    asker = given if isinstance(given, Asker) else None
    model_name(pipeline.source.project.policy, agent_id, asker and asker.work.task.details.model)
    text = pipeline.secrets.credential_mask.text(invocation.arguments["task"])
    task = await pipeline.store.awrite(lambda tx: _asked(tx, invocation, text, asker))
    work = Work(pipeline, task, asker.work.watch if asker else None)
    if not task.state.is_final:
        await drive(work)

    def hand_back(tx: Transaction) -> str | None:
        pass_labels(tx, task.run_id, invocation.run_id)  # A failure's message is data too.
        return tasks.recall(tx, task.run_id) if work.task.state is TaskState.DONE else None

    answer, details = await pipeline.store.awrite(hand_back), work.task.details
    if work.task.state is TaskState.PENDING:
        raise Held(
            f"approval needed: {agent_id} has begun. {details.message} Tell the user, and make the "
            "very same call again once that has been answered: it will go on from there.",
            details.approvals[0],
        )
    if answer is None:
        raise ToolError(f"{agent_id} did not finish. {details.message}")
    return answer


def _asked(tx: Transaction, invocation: Invocation, text: str, asker: Asker | None) -> StoredTask:
    """The task that this same call began before, or else a new one. Held, unless it has ended.

    The loop names each of its calls. From any other host, "the same call" is what it is to an
    approval, so that a client with a new run for each call can go on too.
    """
    agent_id, parent = invocation.arguments["agent"], runs.get(tx, invocation.run_id)
    tx.lock(*map(chain.chain_of, (agent_id, parent.agent_id)))
    same = [parent.agent_id, parent.askers, parent.true.request[:1], parent.true.context]
    key = tx.digest("ask", canonical([asker.key if asker else same, invocation.arguments]))
    for begun in tasks.by_key(tx, key):
        if asker or begun.state is TaskState.PENDING:
            pass_labels(tx, parent.id, begun.run_id)
            return tasks.claim(tx, begun.run_id, force=True) or begun
    run = open_child(tx, parent.id, agent_id, invocation.request_id, asked=True)
    memory, above = Conversation.begin(run, text).dump(), asker.work.task if asker else None
    return open_task(tx, run, "ask", Details(), text, memory, parent=above, key=key)
