"""The teams part of `Gateway.connect`: the server runs each task, and this polls it."""

import asyncio
import time
from collections.abc import Iterator
from typing import Any

from reachgate.agents.plan import TEAM_PREFIX
from reachgate.agents.tasks import Task
from reachgate.agents.work import Progress, ProgressCallback, notify
from reachgate.base.errors import StoreUnavailable
from reachgate.client.admin import RemoteHost
from reachgate.client.http import escaped, parsed
from reachgate.gateway.transport import Caller
from reachgate.store.tables.tasks import TaskState

MAX_OUTAGE_SECONDS = 60
"""How long a server may be unavailable, as in a restart, before the wait for a task fails."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0


class RemoteTeams:
    """Runs agents and teams on a server. `watch` is told of changes in status, not of calls."""

    def __init__(self, host: RemoteHost) -> None:
        self._request = host.request
        self._send = host.transport.client.send

    async def run_agent(
        self, caller: Caller, model: str | None, watch: ProgressCallback | None
    ) -> Task:
        path = f"/agents/{escaped(caller.agent_id)}/runs"
        return await self._run(path, _body(caller, model), watch)

    async def run_team(
        self, caller: Caller, model: str | None, mode: str | None, watch: ProgressCallback | None
    ) -> Task:
        path = f"/teams/{escaped(caller.agent_id.removeprefix(TEAM_PREFIX))}/runs"
        return await self._run(path, {**_body(caller, model), "mode": mode}, watch)

    async def resume(self, run_id: str, watch: ProgressCallback | None) -> Task:
        return await self._run(f"{_path(run_id)}/resume", None, watch)

    def task(self, run_id: str) -> Task:
        return parsed(Task, self._request("GET", _path(run_id)))

    def messages(self, run_id: str) -> list[dict[str, Any]]:
        return parsed(list[dict[str, Any]], self._request("GET", f"{_path(run_id)}/messages"))

    async def close(self) -> None:
        """Do nothing: the tasks go on in the server."""

    async def _run(self, path: str, body: Any, watch: ProgressCallback | None) -> Task:
        reported: dict[str, TaskState] = {}
        pause = _FIRST_PAUSE
        task = parsed(Task, await self._send("POST", path, body))
        while True:
            for part in _in_order(task):
                if part.run_id and reported.get(part.run_id) is not part.status:
                    reported[part.run_id] = part.status
                    progress = Progress(part.agent_id, part.run_id, part.status, part.message)
                    watch = notify(watch, progress)
            if task.status is not TaskState.RUNNING:
                return task
            await asyncio.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE))
            task = await self._poll(str(task.run_id))

    async def _poll(self, run_id: str) -> Task:
        deadline = time.monotonic() + MAX_OUTAGE_SECONDS
        while True:
            try:
                return parsed(Task, await self._send("GET", _path(run_id)))
            except StoreUnavailable as error:
                if time.monotonic() >= deadline:
                    raise StoreUnavailable(
                        f"{error}. The task has started. Continue it with resume_task({run_id!r})."
                    ) from None
            await asyncio.sleep(_LONGEST_PAUSE)


def _path(run_id: str) -> str:
    return f"/team-runs/{escaped(run_id)}"


def _body(caller: Caller, model: str | None) -> dict[str, Any]:
    request, user = next(iter(caller.request), None), caller.user and caller.user.fields()
    return {"request": request, "context": caller.context, "user": user, "model": model}


def _in_order(task: Task) -> Iterator[Task]:
    """A task and its steps, in the order of their changes: a task starts first and ends last."""
    if task.status is TaskState.RUNNING:
        yield task
    for step in task.steps:
        yield from _in_order(step)
    yield task
