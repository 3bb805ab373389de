"""Routes that run teams in the background. Only hosts and admins may: rules trust `request`."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Header, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from reachgate.admin.actor import Actor
from reachgate.admin.governance import Governance
from reachgate.agents.plan import TEAM_PREFIX
from reachgate.agents.scheduler import TooManyTasks
from reachgate.agents.tasks import Task
from reachgate.gateway.runs import new_caller
from reachgate.server.http.errors import Rejection
from reachgate.server.http.fields import ApiRoute, Body, Entries, UserField, Word
from reachgate.server.http.state import ActorDep, StateDep


@contextlib.asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    following = asyncio.create_task(app.state.app_state.gateway.scheduler.follow())
    try:
        yield
    finally:
        following.cancel()
        await asyncio.wait([following])


router = APIRouter(prefix="/api/v1", tags=["Teams"], lifespan=_lifespan, route_class=ApiRoute)


class AgentRequest(Body):
    request: str | None = None
    context: Entries | None = None
    user: UserField = None
    model: Word | None = Field(None, description="In place of every agent's own.")


class TeamRequest(AgentRequest):
    mode: Word | None = Field(None, description="In place of the team's own.")


def _key(actor: ActorDep, idempotency_key: Annotated[str | None, Header()] = None) -> str | None:
    """The idempotency key, scoped to who sent it."""
    who = actor.identity
    return idempotency_key and f"{who.key_id if who.limits else who.name} {idempotency_key}"


KeyDep = Annotated[str | None, Depends(_key)]


@router.post("/teams/{team:path}/runs", status_code=202)
async def start_team(
    team: str, body: TeamRequest, state: StateDep, actor: ActorDep, key: KeyDep, response: Response
) -> Task:
    """Start a team, and answer at once. Poll the `Location`, or set a callback in the project."""
    _require_starter(actor, TEAM_PREFIX + team, body)
    caller = new_caller(TEAM_PREFIX + team, body.request, body.context, body.user)
    starting = state.gateway.scheduler.start_team(caller, body.model, body.mode, key)
    return await _started(starting, response)


@router.post("/agents/{agent:path}/runs", status_code=202)
async def start_agent(
    agent: str,
    body: AgentRequest,
    state: StateDep,
    actor: ActorDep,
    key: KeyDep,
    response: Response,
) -> Task:
    """Start one agent on its model, as a team is started."""
    _require_starter(actor, agent, body)
    caller = new_caller(agent, body.request, body.context, body.user)
    return await _started(state.gateway.scheduler.start_agent(caller, body.model, key), response)


def _require_starter(actor: Actor, agent_id: str, body: AgentRequest) -> None:
    """Require an admin or the agent's host. Only a host vouches for a user."""
    if actor.is_host or body.user is not None:
        actor.require_host_of(agent_id)
    else:
        actor.require_admin()


def _require_may_follow(actor: Actor, run_id: str) -> None:
    if actor.identity.limits:
        Governance(actor).stored_run(run_id)
    elif not actor.sees_all:
        Governance(actor).require_sees_whole_run(run_id)


async def _started(starting: Awaitable[Task], response: Response) -> Task:
    try:
        task = await starting
    except TooManyTasks as error:
        raise Rejection(429, str(error), retry_after=5) from None
    response.headers["Location"] = f"/api/v1/team-runs/{task.run_id}"
    return task


@router.get("/team-runs/{run_id}")
def read_team_run(run_id: str, state: StateDep, actor: ActorDep) -> Task:
    """The status of a team's run and of each step."""
    _require_may_follow(actor, run_id)
    return state.gateway.task(run_id)


@router.get("/team-runs/{run_id}/messages")
def list_team_messages(run_id: str, state: StateDep, actor: ActorDep) -> list[dict[str, Any]]:
    """The messages between the run's agents, oldest first."""
    _require_may_follow(actor, run_id)
    return state.gateway.messages(run_id)


@router.post("/team-runs/{run_id}/resume", status_code=202)
async def resume_team_run(run_id: str, state: StateDep, actor: ActorDep) -> Task:
    """Resume a run now. A run that this server started also resumes by itself when it can."""
    if not actor.is_host:
        actor.require_admin()
    await run_in_threadpool(_require_may_follow, actor, run_id)
    return await state.gateway.scheduler.resume(run_id, None, wait=False)
