"""The teams part of `Gateway.open`. Most programs run no agent, so it imports the rest late."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from reachgate.adapters.agents import AgentsAdapter
from reachgate.adapters.base import Invocation
from reachgate.base.forks import reset_after_fork
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.transport import Caller
from reachgate.store.tables import runs

if TYPE_CHECKING:
    from reachgate.agents.models import Model
    from reachgate.agents.scheduler import Scheduler
    from reachgate.agents.tasks import Task
    from reachgate.agents.work import ProgressCallback


class EmbeddedTeams:
    """Runs agents and teams in this process. Its coroutines run on the gateway's event loop."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.models: dict[str, Model] = {}
        """The models that the host has added, by name."""
        pipeline.adapters.provided["agents"] = _AgentsTool(self)
        reset_after_fork(self, EmbeddedTeams._after_fork)

    @cached_property
    def scheduler(self) -> "Scheduler":
        from reachgate.agents.scheduler import Scheduler

        return Scheduler(self.pipeline, self.models)

    async def run_agent(
        self, caller: Caller, model: str | None, watch: "ProgressCallback | None"
    ) -> "Task":
        return await self.scheduler.finish(await self.scheduler.begin_agent(caller, model), watch)

    async def run_team(
        self, caller: Caller, model: str | None, mode: str | None, watch: "ProgressCallback | None"
    ) -> "Task":
        task = await self.scheduler.begin_team(caller, model, mode)
        return await self.scheduler.finish(task, watch)

    async def resume(self, run_id: str, watch: "ProgressCallback | None") -> "Task":
        return await self.scheduler.resume(run_id, watch)

    def task(self, run_id: str) -> "Task":
        from reachgate.agents.tasks import read_task

        with self.pipeline.store.read() as tx:
            return read_task(tx, run_id)

    def messages(self, run_id: str) -> list[dict[str, Any]]:
        from reachgate.agents.messages import in_trace

        with self.pipeline.store.read() as tx:
            return in_trace(tx, runs.get(tx, run_id).trace_id)

    async def close(self) -> None:
        if "scheduler" in vars(self):
            await self.scheduler.close()

    def _after_fork(self) -> None:
        vars(self).pop("scheduler", None)  # Its tasks go on in the parent.


class _AgentsTool(AgentsAdapter):
    """The adapter that runs `agents.ask` and `agents.read_output`."""

    def __init__(self, teams: EmbeddedTeams) -> None:
        self._teams = teams

    async def call(self, invocation: Invocation) -> Any:
        return await self._teams.scheduler.call(invocation)
