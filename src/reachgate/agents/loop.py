"""The agent loop: ask the model, run its calls, and repeat until it makes no call.

A turn is stored before any of its calls is made, and each call has an idempotency key. So a loop
that is resumed after an approval or a crash repeats nothing that has run.
"""

import asyncio
import collections
import contextlib
import dataclasses
import json
from typing import Any, NamedTuple

from reachgate.agents import model_turn
from reachgate.agents.context_window import (
    BYTES_PER_TOKEN,
    PromptTooLarge,
    estimate_tokens,
    fit_prompt,
    truncate_reply,
)
from reachgate.agents.conversation import Conversation, Prompt, Round
from reachgate.agents.models import Models
from reachgate.agents.work import ActiveTask, TaskFailed, TaskResult
from reachgate.base.enums import Status
from reachgate.base.errors import Refused
from reachgate.base.masking import Mask
from reachgate.base.text import clip
from reachgate.base.values import canonical
from reachgate.formats import overflow
from reachgate.formats.images import split_images
from reachgate.formats.turns import MAX_TOOLS, ToolCall, tool_from_offer
from reachgate.gateway.events import secrets_in
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.personal import redact_in_run
from reachgate.gateway.runs import caller_of
from reachgate.gateway.transport import Caller, CallRequest
from reachgate.gateway.turns import gather_or_cancel, reply_body, search_tools
from reachgate.policy import messages
from reachgate.policy.arguments.normalise import read_arguments
from reachgate.policy.policy import Policy
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import runs, tasks
from reachgate.store.tables.tasks import TaskState

MAX_REFUSALS = 3
"""How many separate turns may make the same refused call before the task fails."""
ASKER = "asker"


class AskingTask(NamedTuple):
    """The task behind an `agents.ask` call, and a key that lets a retry find the same child."""

    active: ActiveTask
    key: str


async def run_agent(active: ActiveTask, models: Models) -> TaskResult:
    """Run an agent until it finishes or needs an approval. Raises TaskFailed."""
    id = active.task.run_id
    run, memory = await active.pipeline.store.aread(
        lambda tx: (runs.get(tx, id), tasks.load_memory(tx, id))
    )
    conversation = Conversation.load(memory)
    if redaction := active.pipeline.provider.project.policy.redaction([run.agent_id]):
        # A child run has its root's messages, which were redacted for the root's agent.
        conversation.opening = await active.pipeline.store.awrite(
            lambda tx: redact_in_run(tx, redaction, run.trace_id, conversation.opening)
        )
    return await _AgentLoop(active, models, caller_of(run), conversation).run()


class _AgentLoop:
    def __init__(
        self, active: ActiveTask, models: Models, caller: Caller, conversation: Conversation
    ) -> None:
        self.active = active
        self.pipeline = active.pipeline
        self.models = models
        self.caller = caller
        self.conversation = conversation
        self._slots = asyncio.Semaphore(self.policy.settings.max_parallel_calls)

    @property
    def policy(self) -> Policy:
        return self.pipeline.provider.project.policy

    async def run(self) -> TaskResult:
        conversation = self.conversation
        if held := await self._run_calls(conversation.inputs):
            return held
        for call, reply in zip(
            conversation.inputs.turn.calls, conversation.inputs.replies, strict=True
        ):
            if reply["status"] != Status.DONE:
                agent = call.arguments["agent"]
                raise TaskFailed(f"It needs the output of {agent}: {reply['message']}")
        while True:
            if conversation.rounds:
                turn = conversation.rounds[-1].turn
                if turn.cut_short:  # Its last call may be only the beginning of one.
                    raise TaskFailed(f"The model did not finish: {turn.cut_short}.")
                if not turn.calls and not turn.text.strip():
                    raise TaskFailed("The model answered with nothing.")
                if not turn.calls:
                    return TaskResult(TaskState.DONE, self._secret_mask().text(turn.text))
                if held := await self._run_calls(conversation.rounds[-1]):
                    return held
                self._stop_if_stuck()
            await self._take_turn()

    async def _take_turn(self) -> None:
        conversation, prompt = self.conversation, await self._prompt()
        turn, content = await model_turn.take_turn(self.active, self.models, prompt)
        # In a short prompt, the provider's own preamble would outweigh all the rest.
        if turn.input_tokens > self.policy.settings.context_token_limit / 4:
            conversation.density = max(1.0, turn.input_tokens / estimate_tokens(prompt))
        for earlier in conversation.rounds:
            earlier.images.clear()
        conversation.rounds.append(round := Round.of(turn))
        content = self._secret_mask()(content)

        def save_turn(tx: Transaction) -> None:
            round.event_id = model_turn.record(tx, self.active, turn, content)
            tasks.save(tx, self.active.task, conversation.dump())

        await self.pipeline.store.awrite(save_turn)

    async def _prompt(self) -> Prompt:
        conversation, agent_id = self.conversation, self.caller.agent_id
        offers = await self.pipeline.offers(self.caller)
        tools = overflow.within_limit(list(map(tool_from_offer, offers)), MAX_TOOLS)
        agent, limit = self.policy.agents.get(agent_id), self.policy.settings.context_token_limit
        if agent is None:
            raise TaskFailed(messages.unknown_agent(agent_id))
        reads = zip(conversation.inputs.turn.calls, conversation.inputs.replies, strict=True)
        inputs = {call.arguments["agent"]: reply["result"] for call, reply in reads}
        instructions = agent.spec.instructions or agent.spec.description
        prompt = Prompt(
            agent_id, instructions, conversation.opening, tools, inputs, list(conversation.rounds)
        )
        try:
            return await asyncio.to_thread(fit_prompt, prompt, int(limit / conversation.density))
        except PromptTooLarge as error:
            raise TaskFailed(
                f"Its instructions, tools, request and last turn come to about "
                f"{int(error.args[0] * conversation.density):,} tokens, and "
                f"settings.context_token_limit is {limit:,}. "
                "Raise that, or allow it fewer operations."
            ) from None

    async def _run_calls(self, round: Round) -> TaskResult | None:
        """Run the calls that have no reply yet. If any is held, return a pending result."""
        unanswered = [position for position, reply in enumerate(round.replies) if not reply]
        outcomes = await gather_or_cancel(self._call(round, position) for position in unanswered)
        held = [outcome for outcome in outcomes if outcome.status is Status.PENDING]
        if not held:
            return None
        memory = self.conversation.dump()
        await self.pipeline.store.awrite(lambda tx: tasks.save(tx, self.active.task, memory))
        waiting = ", ".join(dict.fromkeys(outcome.operation for outcome in held))
        approvals = list(dict.fromkeys(filter(None, (outcome.approval_id for outcome in held))))
        return TaskResult(TaskState.PENDING, f"It waits for approval: {waiting}.", approvals)

    async def _call(self, round: Round, position: int) -> Outcome:
        call = overflow.unwrapped(round.turn.calls[position])
        key = f"{round.event_id or 'input'} {position}"
        operation = self.policy.registry.find(call.name)
        asks = operation and (operation.tool.adapter, operation.short_name) == ("agents", "ask")
        request = CallRequest(
            self.caller,
            call.name,
            call.arguments,
            idempotency_key=None if asks else key,
            prompted_by=round.event_id,
            passing={ASKER: AskingTask(self.active, key)} if asks else {},
        )
        async with self._slots:
            calling = (
                search_tools(self.pipeline, self.caller, call.arguments)
                if call.name == overflow.FIND
                else self.pipeline.call(request)
            )
            # A started call finishes even if the task is cancelled, so its outcome is known.
            outcome = await (calling if asks else asyncio.shield(calling))
        if outcome.status is not Status.PENDING:
            maximum = self.policy.settings.context_token_limit * BYTES_PER_TOKEN
            result, images = split_images(outcome.result)
            if images:
                round.images[str(position)] = list(map(list, images))
            body = reply_body(dataclasses.replace(outcome, result=result))
            round.replies[position] = truncate_reply(body, maximum)
        self.active.report_progress(outcome.message, outcome)
        return outcome

    def _stop_if_stuck(self) -> None:
        rounds, maximum = self.conversation.rounds, self.policy.settings.agents.max_turns
        refusals = [self._refused(round) for round in rounds]
        times = collections.Counter(same for refused in refusals for same in refused)
        for same, reply in refusals[-1].items():
            if times[same] >= MAX_REFUSALS:
                raise TaskFailed(
                    f"It was stopped, having made the same refused call {MAX_REFUSALS} times: "
                    + clip(reply["message"], 600)
                )
            if times[same] > 1:
                reply["message"] += (
                    " You have tried this before. If you try it again, your task will end."
                )
        if len(rounds) >= maximum:
            raise TaskFailed(
                f"It has not finished in {maximum} turns, which is settings.agents.max_turns."
            )

    def _refused(self, round: Round) -> dict[str, dict[str, Any]]:
        exchanges = zip(round.turn.calls, round.replies, strict=True)
        return {
            self._call_key(c): reply for c, reply in exchanges if reply["status"] == Status.DENIED
        }

    def _call_key(self, call: ToolCall) -> str:
        """Return a key that is equal for calls that differ only in spelling."""
        operation, arguments = self.policy.registry.find(call.name), json.dumps(call.arguments)
        with contextlib.suppress(Refused):
            arguments = canonical(read_arguments(call.arguments))
        return f"{operation.name if operation else call.name} {arguments}"

    def _secret_mask(self) -> Mask:
        """Return a mask for `secret` arguments, which a model may repeat in its own text."""
        calls = (call for round in self.conversation.rounds for call in round.turn.calls)
        return secrets_in(self.policy, [vars(overflow.unwrapped(call)) for call in calls])
