"""Beginning tasks, taking them up again, and driving each as far as it can go."""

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
from reachgate.agents.plan import TEAM, Plan
from reachgate.agents.tasks import Task, read
from reachgate.agents.teams import run_team
from reachgate.agents.work import Rest, Stop, Watch, Work, open_task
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
_LOOK_SECONDS = 1.0


class Busy(Misuse):
    """As many teams as may run in the background already do."""


class Scheduler:
    """All of it runs on the gateway's event loop."""

    def __init__(self, pipeline: Pipeline, handed: Mapping[str, Model]) -> None:
        self.pipeline = pipeline
        self.models = Models(pipeline.secrets, handed)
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
        """In the background. The same request under the same key is the same run."""
        asked = [caller.agent_id, caller.request, caller.context, details.model, mode]
        same = canonical([ascii(idempotency_key), *asked])

        def begin(tx: Transaction) -> StoredTask:
            tx.lock(chain.chain_of(caller.agent_id), "background")
            key = tx.digest("team", same) if idempotency_key else None
            for first in tasks.by_key(tx, key) if key else ():
                return first
            if tasks.running_in_background(tx) >= MAX_IN_BACKGROUND:
                raise Busy(
                    f"{MAX_IN_BACKGROUND} teams and agents are running already. Try again later."
                )
            return self._begin(tx, caller, details, key, background=True)

        task = await self.pipeline.store.awrite(begin)
        if task.run_id == caller.run_id:
            self._leave_running(task)
        return await self.read(task.run_id)

    async def finish(self, task: StoredTask, watch: Watch | None) -> Task:
        with contextlib.suppress(Superseded):
            await self._spawn(Work(self.pipeline, task, watch))
        return await self.read(task.run_id)

    async def resume(self, run_id: str, watch: Watch | None, *, wait: bool = True) -> Task:
        """One that has ended, or that another process is driving, is only read."""

        def claim(tx: Transaction) -> StoredTask | None:
            task = tasks.get(tx, run_id)
            if task.parent_run_id:
                raise Misuse(f"That run is a part of {task.trace_id}, and goes on when that does.")
            return tasks.claim(tx, run_id)

        task = await self.pipeline.store.awrite(claim)
        if task and wait:
            return await self.finish(task, watch)
        if task:
            self._leave_running(task)
        return await self.read(run_id)

    async def read(self, run_id: str) -> Task:
        return await self.pipeline.store.aread(lambda tx: read(tx, run_id))

    async def follow(self) -> None:
        """For as long as it is awaited, take up the background teams that can go on."""
        while True:
            with contextlib.suppress(StoreUnavailable, WrongStore):  # Each call logs these.
                for run_id in await self.pipeline.store.aread(_can_go_on):
                    await self.resume(run_id, None, wait=False)
            await asyncio.sleep(_LOOK_SECONDS)

    async def call(self, invocation: Invocation) -> Any:
        """An operation of the `agents` tool."""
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

    async def drive(self, work: Work) -> None:
        """Raises StoreUnavailable or Superseded; any other fault fails the task."""
        task, timeout = work.task, work.task.details.timeout
        async with work.held():
            work.tell()
            try:
                async with asyncio.timeout(timeout) as timer:
                    if task.kind == "team":
                        rest = await run_team(work, self.models, self.drive)
                    else:
                        rest = await run_agent(work, self.models)
            except (StoreUnavailable, Superseded):
                raise
            except Exception as error:
                why = str(error) if isinstance(error, Stop) else f"{type(error).__name__}: {error}"
                if timeout and timer.expired():
                    why = f"It timed out after {show_duration(timeout)}."
                rest = Rest(TaskState.FAILED, why)
            await work.rest(rest)

    async def close(self) -> None:
        """What is being driven is left interrupted. A host's `agents.ask` finishes, as calls do."""
        for driving in self._driving:
            driving.cancel()
        await asyncio.gather(*self._driving, *self._asks, return_exceptions=True)
        await self.models.close()

    async def _plan_agent(self, caller: Caller, model: str | None) -> Details:
        policy = (await self.pipeline.project()).policy
        _find("agent", caller.agent_id, policy.agents)
        await self._try_models(policy, [(caller.agent_id, None)], model)
        return Details(model=model, timeout=policy.settings.agents.timeout)

    async def _plan_team(self, caller: Caller, model: str | None, mode: str | None) -> Details:
        policy, id = (await self.pipeline.project()).policy, caller.agent_id.removeprefix(TEAM)
        _find("team", id, policy.declarations.teams)
        try:
            if mode not in (None, *MODES):
                raise ValueError(f"A mode is {series(MODES)}.")
            plan = Plan.of(policy.declarations.teams[id], policy.declarations.scheduler, mode)
        except ValueError as error:
            raise Misuse(f"The team {id} cannot run as {quote(mode)}. {error}") from None
        router = [(caller.agent_id, plan.router_model)] if plan.mode == "router" else []
        await self._try_models(policy, [*router, *((s.agent, None) for s in plan.steps)], model)
        return Details(model=model, plan=plan.dump())

    async def _try_models(
        self, policy: Policy, agents: Iterable[tuple[str, str | None]], model: str | None
    ) -> None:
        """So that a missing key is told before any step has spent or changed anything."""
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
        run = enter(tx, caller, self.pipeline.secrets.credential_mask)
        request = "\n\n".join(run.request)
        if details.plan:
            return open_task(tx, run, "team", details, request, key=key, background=background)
        memory = Conversation.begin(run, "").dump()
        return open_task(tx, run, "agent", details, request, memory, key=key, background=background)

    def _spawn(self, work: Work) -> "asyncio.Task[None]":
        driving = asyncio.create_task(self.drive(work))
        self._driving.add(driving)
        driving.add_done_callback(self._driving.discard)
        return driving

    def _leave_running(self, task: StoredTask) -> None:
        def ended(driving: "asyncio.Task[None]") -> None:
            if not driving.cancelled() and (error := driving.exception()):
                log.warning("The run %s was interrupted: %s", task.run_id, type(error).__name__)

        self._spawn(Work(self.pipeline, task, None)).add_done_callback(ended)


def _find(what: str, id: str, known: Mapping[str, object]) -> None:
    if id not in known:
        others = f" There is {series(known, 'and')}." if known else ""
        raise NotFound(f"There is no {what} {quote(id)}.{did_you_mean(id, known) or others}")


def _can_go_on(tx: Transaction) -> list[str]:
    """A request that has expired is not made again by itself, or it would be made for ever."""
    unanswered = (ApprovalState.PENDING, ApprovalState.EXPIRED)
    return [
        task.run_id
        for task in tasks.open_in_background(tx)
        if task.state is TaskState.INTERRUPTED
        or any(approvals.get(tx, id).state not in unanswered for id in task.details.approvals)
    ][: max(0, MAX_IN_BACKGROUND - tasks.running_in_background(tx))]
