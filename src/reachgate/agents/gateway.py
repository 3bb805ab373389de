"""The public gateway: the core one, which can also run agents and teams."""

import os
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from reachgate.adapters.agents import AgentsAdapter
from reachgate.adapters.base import Invocation
from reachgate.agents.hosting import TaskHosting
from reachgate.base.forks import reset_after_fork
from reachgate.gateway import gateway
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.runtime.loop import LoopThread
from reachgate.gateway.transport import Caller

if TYPE_CHECKING:
    from reachgate.agents.models import Model
    from reachgate.agents.remote import RemoteGateway
    from reachgate.agents.scheduler import Scheduler
    from reachgate.agents.tasks import Task
    from reachgate.agents.work import Watch


class _LiveAgents(AgentsAdapter):
    def __init__(self, scheduler: Callable[[], "Scheduler"]) -> None:
        self._scheduler = scheduler

    async def call(self, invocation: Invocation) -> Any:
        return await self._scheduler().call(invocation)


class Gateway(TaskHosting, gateway.Gateway):
    """Safe to share between threads and event loops. Close it, or use it in a `with`."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(pipeline)
        self._models: dict[str, Model] = {}
        pipeline.tools.handed["agents"] = _LiveAgents(lambda: self.scheduler)
        reset_after_fork(self, Gateway._after_fork)

    @staticmethod
    def connect(
        url: str, key: str, *, timeout: float = 600, ca: str | os.PathLike[str] | None = None
    ) -> "RemoteGateway":
        """The gateway that `reachgate serve` runs at `url`. Nothing is sent until it is used.

        `timeout` is the seconds to wait for one answer. `ca` is a PEM file to trust for TLS.
        """
        from reachgate.agents.remote import RemoteGateway

        return RemoteGateway(url, key, timeout, ca)

    @cached_property
    def scheduler(self) -> "Scheduler":
        """Made at first use, on the gateway's loop: most gateways run no agent."""
        from reachgate.agents.scheduler import Scheduler

        return Scheduler(self.pipeline, self._models)

    def add_model(self, name: str, model: "Model") -> None:
        """An async function from a `Prompt` to a `Turn`, as the model `host:NAME`."""
        self._models[name] = model

    def task(self, run_id: str) -> "Task":
        from reachgate.agents.tasks import read

        with self.pipeline.store.read() as tx:
            return read(tx, run_id)

    def messages(self, run_id: str) -> list[dict[str, Any]]:
        from reachgate.agents.messages import in_trace
        from reachgate.store.tables import runs

        with self.pipeline.store.read() as tx:
            return in_trace(tx, runs.get(tx, run_id).trace_id)

    def close(self) -> None:
        if self._has_run_agents:
            self.pipeline.loop_thread.block(self.scheduler.close())
        super().close()

    async def aclose(self) -> None:
        if self._has_run_agents:
            await self.pipeline.loop_thread.wait(self.scheduler.close())
        await super().aclose()

    def _after_fork(self) -> None:
        vars(self).pop("scheduler", None)  # Its tasks go on in the parent.

    @property
    def _loop_thread(self) -> LoopThread:
        return self.pipeline.loop_thread

    async def _run_agent(self, caller: Caller, model: str | None, watch: "Watch | None") -> "Task":
        return await self.scheduler.finish(await self.scheduler.begin_agent(caller, model), watch)

    async def _run_team(
        self, caller: Caller, model: str | None, mode: str | None, watch: "Watch | None"
    ) -> "Task":
        task = await self.scheduler.begin_team(caller, model, mode)
        return await self.scheduler.finish(task, watch)

    async def _resume_task(self, run_id: str, watch: "Watch | None") -> "Task":
        return await self.scheduler.resume(run_id, watch)

    @property
    def _has_run_agents(self) -> bool:
        return "scheduler" in vars(self) and not self.pipeline.loop_thread.closed
