"""Running agents and teams, alike on a gateway in this process and on one across the network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from reachgate.gateway.runs import new_caller
from reachgate.gateway.runtime.loop import LoopThread
from reachgate.gateway.transport import Caller

if TYPE_CHECKING:
    from reachgate.agents.tasks import Task
    from reachgate.agents.work import Watch

Context = Mapping[str, Any] | None


class TaskHosting(ABC):
    """A task that fails or waits for approval is a returned value. `model` takes the place of every
    agent's own, and `watch` is told of each step and call as it happens.
    """

    def run_agent(
        self,
        agent: str,
        request: str | None = None,
        *,
        context: Context = None,
        model: str | None = None,
        watch: "Watch | None" = None,
    ) -> "Task":
        return self._loop_thread.block(
            self.arun_agent(agent, request, context=context, model=model, watch=watch)
        )

    async def arun_agent(
        self,
        agent: str,
        request: str | None = None,
        *,
        context: Context = None,
        model: str | None = None,
        watch: "Watch | None" = None,
    ) -> "Task":
        caller = new_caller(agent, request, context)
        return await self._loop_thread.wait(self._run_agent(caller, model, watch))

    def run_team(
        self,
        team: str,
        request: str | None = None,
        *,
        context: Context = None,
        model: str | None = None,
        mode: str | None = None,
        watch: "Watch | None" = None,
    ) -> "Task":
        return self._loop_thread.block(
            self.arun_team(team, request, context=context, model=model, mode=mode, watch=watch)
        )

    async def arun_team(
        self,
        team: str,
        request: str | None = None,
        *,
        context: Context = None,
        model: str | None = None,
        mode: str | None = None,
        watch: "Watch | None" = None,
    ) -> "Task":
        from reachgate.agents.plan import TEAM

        caller = new_caller(TEAM + team, request, context)
        return await self._loop_thread.wait(self._run_team(caller, model, mode, watch))

    def resume_task(self, run_id: str, *, watch: "Watch | None" = None) -> "Task":
        """Go on with a team or an agent that any process left pending or interrupted."""
        return self._loop_thread.block(self.aresume_task(run_id, watch=watch))

    async def aresume_task(self, run_id: str, *, watch: "Watch | None" = None) -> "Task":
        return await self._loop_thread.wait(self._resume_task(run_id, watch))

    @abstractmethod
    def task(self, run_id: str) -> "Task":
        """How a team's or an agent's run stands."""

    @abstractmethod
    def messages(self, run_id: str) -> list[dict[str, Any]]:
        """All that passed between the agents of that run's trace, oldest first."""

    @property
    @abstractmethod
    def _loop_thread(self) -> LoopThread: ...

    @abstractmethod
    async def _run_agent(
        self, caller: Caller, model: str | None, watch: "Watch | None"
    ) -> "Task": ...

    @abstractmethod
    async def _run_team(
        self, caller: Caller, model: str | None, mode: str | None, watch: "Watch | None"
    ) -> "Task": ...

    @abstractmethod
    async def _resume_task(self, run_id: str, watch: "Watch | None") -> "Task": ...
