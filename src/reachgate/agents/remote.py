"""The public gateway across the network: the server drives each task, and this one waits for it."""

import asyncio
import time
from collections.abc import Iterator
from typing import Any

from reachgate.agents.hosting import TaskHosting
from reachgate.agents.plan import TEAM
from reachgate.agents.tasks import Task
from reachgate.agents.work import Progress, Watch, tell
from reachgate.base.errors import StoreUnavailable
from reachgate.client import gateway
from reachgate.client.http import escaped
from reachgate.client.transport import loaded
from reachgate.gateway.runtime.loop import LoopThread
from reachgate.gateway.transport import Caller
from reachgate.store.tables.tasks import TaskState

PATIENCE_SECONDS = 60
"""How long a server may be away, as for a restart, before the wait for a task is given up."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0


class RemoteGateway(TaskHosting, gateway.RemoteGateway):
    """`watch` is told of each change in a task's status that is seen, and not of calls."""

    def task(self, run_id: str) -> Task:
        return loaded(Task, self.request("GET", _path(run_id)))

    def messages(self, run_id: str) -> list[dict[str, Any]]:
        return list(self.request("GET", f"{_path(run_id)}/messages"))

    @property
    def _loop_thread(self) -> LoopThread:
        return self.transport.loop_thread

    async def _run_agent(self, caller: Caller, model: str | None, watch: Watch | None) -> Task:
        path = f"/agents/{escaped(caller.agent_id)}/runs"
        return await self._drive(path, _opening(caller, model), watch)

    async def _run_team(
        self, caller: Caller, model: str | None, mode: str | None, watch: Watch | None
    ) -> Task:
        path = f"/teams/{escaped(caller.agent_id.removeprefix(TEAM))}/runs"
        return await self._drive(path, {**_opening(caller, model), "mode": mode}, watch)

    async def _resume_task(self, run_id: str, watch: Watch | None) -> Task:
        return await self._drive(f"{_path(run_id)}/resume", None, watch)

    async def _drive(self, path: str, body: Any, watch: Watch | None) -> Task:
        told: dict[str, TaskState] = {}
        pause = _FIRST_PAUSE
        task = loaded(Task, await self.transport.link.send("POST", path, body))
        while True:
            for part in _parts(task):
                if part.run_id and told.get(part.run_id) is not part.status:
                    told[part.run_id] = part.status
                    progress = Progress(part.agent_id, part.run_id, part.status, part.message)
                    watch = tell(watch, progress)
            if task.status is not TaskState.RUNNING:
                return task
            await asyncio.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE))
            task = await self._look(str(task.run_id))

    async def _look(self, run_id: str) -> Task:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return loaded(Task, await self.transport.link.send("GET", _path(run_id)))
            except StoreUnavailable as error:
                if time.monotonic() >= deadline:
                    raise StoreUnavailable(
                        f"{error}. The task has begun: go on with resume_task({run_id!r})."
                    ) from None
            await asyncio.sleep(_LONGEST_PAUSE)


def _path(run_id: str) -> str:
    return f"/team-runs/{escaped(run_id)}"


def _opening(caller: Caller, model: str | None) -> dict[str, Any]:
    return {"request": next(iter(caller.request), None), "context": caller.context, "model": model}


def _parts(task: Task) -> Iterator[Task]:
    """A task begins before its steps do, and comes to rest after them."""
    if task.status is TaskState.RUNNING:
        yield task
    for step in task.steps:
        yield from _parts(step)
    yield task
