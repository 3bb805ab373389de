"""The scheduler: it starts and resumes tasks, and runs each as far as it can go."""

import asyncio
import contextlib
import logging
from collections.abc import Iterable, Mapping
from typing import Any

from reachgate.adapters.base import Invocation
from reachgate.adapters.errors import Misconfigured
from reachgate.agents import delegation
from reachgate.agents.conversation import Conversation
from reachgate.agents.loop import run_agent
from reachgate.agents.models import Model, Models, model_name
from reachgate.agents.plan import TEAM_PREFIX, Plan
from reachgate.agents.tasks import Task, read_task
from reachgate.agents.teams import run_team
from reachgate.agents.work import ActiveTask, ProgressCallback, TaskFailed, TaskResult, open_task
from reachgate.base.errors import Misuse, NotFound, StoreUnavailable
from reachgate.base.text import did_you_mean, quote, series
from reachgate.base.units import show_duration
from reachgate.base.values import canonical
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.runs import enter
from reachgate.gateway.transport import Caller
from reachgate.policy.approvals import ApprovalState
from reachgate.policy.policy import Policy
from reachgate.store import chain
from reachgate.store.engine.setup import WrongStore
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import approvals, tasks
from reachgate.store.tables.tasks import Details, StoredTask, Superseded, TaskState

log = logging.getLogger("reachgate")

MAX_IN_BACKGROUND = 100
MODES = ("sequential", "parallel", "router")
_POLL_SECONDS = 1.0


class TooManyTasks(Misuse):
    """The limit on background tasks has been reached."""


class Scheduler:
    """Starts, resumes and runs tasks. Every method runs on the gateway's event loop."""

    def __init__(self, pipeline: Pipeline, host_models: Mapping[str, Model]) -> None:
        self.pipeline = pipeline
        self.models = Models(pipeline.secrets, host_models)
        self._driving: set[asyncio.Task[None]] = set()
        self._asks: set[asyncio.Future[None]] = set()

    async def begin_agent(self, caller: Caller, model: str | None) -> StoredTask:
        details = await self._plan_agent(caller, model)
        return await self.pipeline.store.awrite(lambda tx: self._begin(tx, caller, details))

    async def begin_team(self, caller: Caller, model: str | None, mode: str | None) -> StoredTask:
        details = await self._plan_team(caller, model, mode)
        return await self.pipeline.store.awrite(lambda tx: self._begin(tx, caller, details))

    async def start_agent(self, caller: Caller, model: str | None, key: str | None) -> Task:
        return await self._start(caller, await self._plan_agent(caller, model), key)

    async def start_team(
        self, caller: Caller, model: str | None, mode: str | None, key: str | None
    ) -> Task:
        return await self._start(caller, await self._plan_team(caller, model, mode), key, mode)

    async def _start(
        self, caller: Caller, details: Details, idempotency_key: str | None, mode: str | None = None
    ) -> Task:
        """Start a task in the background. A repeat with the same key returns the same run."""
        asked: list[object] = [caller.agent_id, caller.request, caller.context, details.model, mode]
        asked += [caller.user.fields()] if caller.user else []
        same = canonical([ascii(idempotency_key), *asked])

        def begin(tx: Transaction) -> StoredTask:
            tx.lock(chain.chain_of(caller.agent_id), "background")
            key = tx.digest("team", same) if idempotency_key else None
            for first in tasks.by_key(tx, key) if key else ():
                return first
            if tasks.running_in_background(tx) >= MAX_IN_BACKGROUND:
                raise TooManyTasks(
                    f"{MAX_IN_BACKGROUND} teams and agents are running already. Try again later."
                )
            return self._begin(tx, caller, details, key, background=True)

        task = await self.pipeline.store.awrite(begin)
        if task.run_id == caller.run_id:
            self._run_in_background(task)
        return await self.read_task(task.run_id)

    async def finish(self, task: StoredTask, watch: ProgressCallback | None) -> Task:
        with contextlib.suppress(Superseded):
            await self._spawn(ActiveTask(self.pipeline, task, watch))
        return await self.read_task(task.run_id)

    async def resume(
        self, run_id: str, watch: ProgressCallback | None, *, wait: bool = True
    ) -> Task:
        """Resume a task. One that has ended, or that another process runs, is only read."""

        def claim(tx: Transaction) -> StoredTask | None:
            task = tasks.get(tx, run_id)
            if task.parent_run_id:
                raise Misuse(
                    f"That run is a part of {task.trace_id}, and continues when that run continues."
                )
            return tasks.claim(tx, run_id)

        task = await self.pipeline.store.awrite(claim)
        if task and wait:
            return await self.finish(task, watch)
        if task:
            self._run_in_background(task)
        return await self.read_task(run_id)

    async def read_task(self, run_id: str) -> Task:
        return await self.pipeline.store.aread(lambda tx: read_task(tx, run_id))

    async def follow(self) -> None:
        """Resume each background task when it can continue. This runs until it is cancelled."""
        while True:
            with contextlib.suppress(StoreUnavailable, WrongStore):  # Each call logs these.
                for run_id in await self.pipeline.store.aread(_resumable):
                    await self.resume(run_id, None, wait=False)
            await asyncio.sleep(_POLL_SECONDS)

    async def call(self, invocation: Invocation) -> Any:
        """Run an operation of the `agents` tool."""
        if invocation.operation.short_name == "read_output":
            return await delegation.read_output(self.pipeline, invocation)
        if invocation.operation.short_name != "ask":
            raise Misconfigured("the tool agents has only ask and read_output")
        self._asks.add(ended := self.pipeline.loop_thread.loop.create_future())
        try:
            return await delegation.ask(self.pipeline, invocation, self.drive)
        finally:
            self._asks.discard(ended)
            ended.set_result(None)

    async def drive(self, active: ActiveTask) -> None:
        """Run a task. Raises StoreUnavailable or Superseded. Any other error fails the task."""
        task, timeout = active.task, active.task.details.timeout
        async with active.lease():
            active.report_progress()
            try:
                async with asyncio.timeout(timeout) as timer:
                    if task.kind == "team":
                        result = await run_team(active, self.models, self.drive)
                    else:
                        result = await run_agent(active, self.models)
            except (StoreUnavailable, Superseded):
                raise
            except Exception as error:
                why = (
                    str(error)
                    if isinstance(error, TaskFailed)
                    else f"{type(error).__name__}: {error}"
                )
                if timeout and timer.expired():
                    why = f"It timed out after {show_duration(timeout)}."
                result = TaskResult(TaskState.FAILED, why)
            await active.save_result(result)

    async def close(self) -> None:
        """Interrupt the running tasks. A host's `agents.ask` finishes first, like any call."""
        for driving in self._driving:
            driving.cancel()
        await asyncio.gather(*self._driving, *self._asks, return_exceptions=True)
        await self.models.close()

    async def _plan_agent(self, caller: Caller, model: str | None) -> Details:
        policy = (await self.pipeline.project()).policy
        _find("agent", caller.agent_id, policy.agents)
        await self._check_models(policy, [(caller.agent_id, None)], model)
        return Details(model=model, timeout=policy.settings.agents.timeout)

    async def _plan_team(self, caller: Caller, model: str | None, mode: str | None) -> Details:
        policy, id = (
            (await self.pipeline.project()).policy,
            caller.agent_id.removeprefix(TEAM_PREFIX),
        )
        _find("team", id, policy.declarations.teams)
        try:
            if mode not in (None, *MODES):
                raise ValueError(f"A mode is {series(MODES)}.")
            plan = Plan.of(policy.declarations.teams[id], policy.declarations.scheduler, mode)
        except ValueError as error:
            raise Misuse(f"The team {id} cannot run as {quote(mode)}. {error}") from None
        router = [(caller.agent_id, plan.router_model)] if plan.mode == "router" else []
        await self._check_models(policy, [*router, *((s.agent, None) for s in plan.steps)], model)
        return Details(model=model, plan=plan.dump())

    async def _check_models(
        self, policy: Policy, agents: Iterable[tuple[str, str | None]], model: str | None
    ) -> None:
        """Load every model now, so that a missing API key is reported before any step runs."""
        try:
            for agent_id, default in agents:
                name = model_name(policy, agent_id, model, default)
                await self.models.find(policy.settings.agents, name)
        except Misconfigured as error:
            raise Misuse(f"Nothing has run: {error}.") from None

    def _begin(
        self,
        tx: Transaction,
        caller: Caller,
        details: Details,
        key: str | None = None,
        *,
        background: bool = False,
    ) -> StoredTask:
        policy = self.pipeline.provider.project.policy
        run = enter(tx, caller, self.pipeline.secrets.credential_mask, policy)
        request = "\n\n".join(run.request)
        if details.plan:
            return open_task(tx, run, "team", details, request, key=key, background=background)
        memory = Conversation.begin(run, "").dump()
        return open_task(tx, run, "agent", details, request, memory, key=key, background=background)

    def _spawn(self, active: ActiveTask) -> "asyncio.Task[None]":
        driving = asyncio.create_task(self.drive(active))
        self._driving.add(driving)
        driving.add_done_callback(self._driving.discard)
        return driving

    def _run_in_background(self, task: StoredTask) -> None:
        def ended(driving: "asyncio.Task[None]") -> None:
            if not driving.cancelled() and (error := driving.exception()):
                log.warning("The run %s was interrupted: %s", task.run_id, type(error).__name__)

        self._spawn(ActiveTask(self.pipeline, task, None)).add_done_callback(ended)


def _find(what: str, id: str, known: Mapping[str, object]) -> None:
    if id not in known:
        others = f" There is {series(known, 'and')}." if known else ""
        raise NotFound(f"There is no {what} {quote(id)}.{did_you_mean(id, known) or others}")


def _resumable(tx: Transaction) -> list[str]:
    """List the background tasks to resume. An expired approval resumes none, to avoid a loop."""
    unanswered = (ApprovalState.PENDING, ApprovalState.EXPIRED)
    return [
        task.run_id
        for task in tasks.open_in_background(tx)
        if task.state is TaskState.INTERRUPTED
        or any(approvals.get(tx, id).state not in unanswered for id in task.details.approvals)
    ][: max(0, MAX_IN_BACKGROUND - tasks.running_in_background(tx))]
