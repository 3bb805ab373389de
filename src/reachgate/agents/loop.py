"""The agent loop: ask the model, answer its calls, and again, until it calls nothing.

A turn is stored before any of its calls is made, and each call has an idempotency key. So a loop
that is taken up again, after an approval or a crash, repeats nothing that has run.
"""

import asyncio
import collections
import contextlib
import json
from typing import Any, NamedTuple

from reachgate.agents import model_turn
from reachgate.agents.context_window import (
    BYTES_PER_TOKEN,
    PromptTooLarge,
    cut_reply,
    estimate,
    fit,
)
from reachgate.agents.conversation import Conversation, Prompt, Round
from reachgate.agents.models import Models
from reachgate.agents.work import Rest, Stop, Work
from reachgate.base.enums import Status
from reachgate.base.errors import Refused
from reachgate.base.secrets import Mask
from reachgate.base.text import clip
from reachgate.base.values import canonical
from reachgate.formats.turns import ToolCall, tool_of
from reachgate.gateway.events import secrets_in
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.runs import caller_of
from reachgate.gateway.transport import Caller, CallRequest
from reachgate.gateway.turns import as_they_finish, reply_body
from reachgate.policy import messages
from reachgate.policy.arguments.normalise import read_arguments
from reachgate.policy.policy import Policy
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import runs, tasks
from reachgate.store.tables.tasks import TaskState

MAX_REFUSALS = 3
"""Of the very same call, in separate turns."""
ASKER = "asker"


class Asker(NamedTuple):
    """Passed along with an `agents.ask`, so that the same call finds the same task again."""

    work: Work
    key: str


async def run_agent(work: Work, models: Models) -> Rest:
    """Raises Stop."""
    id = work.task.run_id
    run, memory = await work.pipeline.store.aread(
        lambda tx: (runs.get(tx, id), tasks.recall(tx, id))
    )
    return await _Loop(work, models, caller_of(run), Conversation.load(memory)).run()


class _Loop:
    def __init__(self, work: Work, models: Models, caller: Caller, talk: Conversation) -> None:
        self.work = work
        self.pipeline = work.pipeline
        self.models = models
        self.caller = caller
        self.talk = talk
        self._slots = asyncio.Semaphore(self.policy.settings.max_parallel_calls)

    @property
    def policy(self) -> Policy:
        return self.pipeline.source.project.policy

    async def run(self) -> Rest:
        talk = self.talk
        if held := await self._answer(talk.inputs):
            return held
        for call, reply in zip(talk.inputs.turn.calls, talk.inputs.replies, strict=True):
            if reply["status"] != Status.DONE:
                agent = call.arguments["agent"]
                raise Stop(f"It needs the output of {agent}: {reply['message']}")
        while True:
            if talk.rounds:
                turn = talk.rounds[-1].turn
                if turn.cut_short:  # Its last call may be only the beginning of one.
                    raise Stop(f"The model did not finish: {turn.cut_short}.")
                if not turn.calls and not turn.text.strip():
                    raise Stop("The model answered with nothing.")
                if not turn.calls:
                    return Rest(TaskState.DONE, self._secrets().text(turn.text))
                if held := await self._answer(talk.rounds[-1]):
                    return held
                self._stop_if_stuck()
            await self._think()

    async def _think(self) -> None:
        talk, prompt = self.talk, await self._prompt()
        turn, content = await model_turn.think(self.work, self.models, prompt)
        # In a short prompt, the provider's own preamble would outweigh all the rest.
        if turn.input_tokens > self.policy.settings.context_token_limit / 4:
            talk.density = max(1.0, turn.input_tokens / estimate(prompt))
        talk.rounds.append(round := Round.of(turn))
        content = self._secrets()(content)

        def keep(tx: Transaction) -> None:
            round.event_id = model_turn.record(tx, self.work, turn, content)
            tasks.save(tx, self.work.task, talk.dump())

        await self.pipeline.store.awrite(keep)

    async def _prompt(self) -> Prompt:
        talk, agent_id = self.talk, self.caller.agent_id
        tools = list(map(tool_of, await self.pipeline.offers(self.caller)))
        agent, limit = self.policy.agents.get(agent_id), self.policy.settings.context_token_limit
        if agent is None:
            raise Stop(messages.unknown_agent(agent_id))
        reads = zip(talk.inputs.turn.calls, talk.inputs.replies, strict=True)
        inputs = {call.arguments["agent"]: reply["result"] for call, reply in reads}
        instructions = agent.spec.instructions or agent.spec.description
        prompt = Prompt(agent_id, instructions, talk.opening, tools, inputs, list(talk.rounds))
        try:
            return await asyncio.to_thread(fit, prompt, int(limit / talk.density))
        except PromptTooLarge as error:
            raise Stop(
                f"Its instructions, tools, request and last turn come to about "
                f"{int(error.args[0] * talk.density):,} tokens, and settings.context_token_limit "
                f"is {limit:,}. Raise that, or allow it fewer operations."
            ) from None

    async def _answer(self, round: Round) -> Rest | None:
        """Make the calls that are still owed. If any is held, the task rests."""
        owed = [position for position, reply in enumerate(round.replies) if not reply]
        outcomes = await as_they_finish(self._call(round, position) for position in owed)
        held = [outcome for outcome in outcomes if outcome.status is Status.PENDING]
        if not held:
            return None
        memory = self.talk.dump()
        await self.pipeline.store.awrite(lambda tx: tasks.save(tx, self.work.task, memory))
        waiting = ", ".join(dict.fromkeys(outcome.operation for outcome in held))
        approvals = list(dict.fromkeys(filter(None, (outcome.approval_id for outcome in held))))
        return Rest(TaskState.PENDING, f"It waits for approval: {waiting}.", approvals)

    async def _call(self, round: Round, position: int) -> Outcome:
        call, key = round.turn.calls[position], f"{round.event_id or 'input'} {position}"
        operation = self.policy.registry.find(call.name)
        asks = operation and (operation.tool.adapter, operation.short_name) == ("agents", "ask")
        intent = CallRequest(
            self.caller,
            call.name,
            call.arguments,
            idempotency_key=None if asks else key,
            prompted_by=round.event_id,
            passing={ASKER: Asker(self.work, key)} if asks else {},
        )
        async with self._slots:
            calling = self.pipeline.call(intent)
            # A call that has begun finishes even if the task is cut off, so its outcome is known.
            outcome = await (calling if asks else asyncio.shield(calling))
        if outcome.status is not Status.PENDING:
            maximum = self.policy.settings.context_token_limit * BYTES_PER_TOKEN
            round.replies[position] = cut_reply(reply_body(outcome), maximum)
        self.work.tell(outcome.message, outcome)
        return outcome

    def _stop_if_stuck(self) -> None:
        rounds, maximum = self.talk.rounds, self.policy.settings.agents.max_turns
        refusals = [self._refused(round) for round in rounds]
        times = collections.Counter(same for refused in refusals for same in refused)
        for same, reply in refusals[-1].items():
            if times[same] >= MAX_REFUSALS:
                raise Stop(
                    f"It was stopped, having made the same refused call {MAX_REFUSALS} times: "
                    + clip(reply["message"], 600)
                )
            if times[same] > 1:
                reply["message"] += " You have tried this before. Once more will end your task."
        if len(rounds) >= maximum:
            raise Stop(
                f"It has not finished in {maximum} turns, which is settings.agents.max_turns."
            )

    def _refused(self, round: Round) -> dict[str, dict[str, Any]]:
        exchanges = zip(round.turn.calls, round.replies, strict=True)
        return {self._same(c): reply for c, reply in exchanges if reply["status"] == Status.DENIED}

    def _same(self, call: ToolCall) -> str:
        """Equal for two calls that differ only in how they are spelt."""
        operation, arguments = self.policy.registry.find(call.name), json.dumps(call.arguments)
        with contextlib.suppress(Refused):
            arguments = canonical(read_arguments(call.arguments))
        return f"{operation.name if operation else call.name} {arguments}"

    def _secrets(self) -> Mask:
        """A model may repeat in its own words what it has passed as a `secret` argument."""
        calls = [vars(call) for round in self.talk.rounds for call in round.turn.calls]
        return secrets_in(self.policy, calls)
