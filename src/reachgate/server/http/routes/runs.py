"""Routes for runs. A host opens them, and hands each one's key to its agent."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Self

from fastapi import APIRouter, Query, Request
from pydantic import Field, model_validator

from reachgate.admin import callers
from reachgate.admin.governance import Governance
from reachgate.admin.models import HostLimits, KeyKind, RunFilter, StoredRun
from reachgate.base.errors import Misuse
from reachgate.gateway.runs import new_caller
from reachgate.policy.declarations.base import Duration
from reachgate.server.http.fields import (
    ApiRoute,
    Body,
    By,
    ContextQuery,
    Entries,
    UserField,
    UserQuery,
    Word,
    header_fields,
)
from reachgate.server.http.state import ActorDep, StateDep

router = APIRouter(prefix="/api/v1", tags=["Runs"], route_class=ApiRoute)
CURRENT = "current"


class Opening(Body):
    """A run to open. Rules trust `request` as the user's words, and `context` as the host's."""

    agent: Word
    request: str | None = None
    context: Entries | None = None
    user: UserField = None
    run_id: str | None = Field(
        None,
        pattern=r"^run_[0-9a-f]{25}$",
        description="The host's own choice, so that opening can be repeated.",
    )
    standing: bool = Field(False, description="The standing run of this request, context and user.")
    key: bool = Field(True, description="Whether to make a key for the run.")
    expires_in: Duration | None = Field(None, description="The key's life, such as 2h.")


@dataclass
class Opened:
    run_id: str
    key: str | None = None
    """A key for this run only. It is never shown again."""
    key_id: str | None = None
    expires_at: datetime | None = None


class Event(Body):
    """Either the user's next message, or a turn of the model."""

    request: str | None = Field(None, description="The user's words. Only a host can add them.")
    model: Entries | None = Field(None, description="Such as `input`, `text` and `reasoning`.")
    tokens: int = Field(0, ge=0, le=10**12, description="What the model's turn used.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.request is None) == (self.model is None):
            raise ValueError("An event has either `request` or `model`.")
        return self


@dataclass
class Added:
    event_id: str | None
    """The id of a model's turn, for X-Reach-Prompted-By."""


@dataclass
class Closed:
    closed: list[str]
    """The ids of the runs."""


@dataclass
class KeyHolder:
    """Whom a key or a token stands for."""

    kind: KeyKind
    name: str
    """The agent's id or the person's name; for the other kinds, the kind."""
    run_id: str | None
    key_id: str | None
    """Null for a token."""
    agents: Sequence[str] | None
    """The agents to which a host's key is limited."""
    can_approve: bool
    """Whether it can answer requests and give grants."""


@router.get("/whoami")
async def who_am_i(actor: ActorDep) -> KeyHolder:
    """The holder of this key."""
    who, limits = actor.identity, actor.identity.limits or HostLimits()
    can_approve = who.kind in (KeyKind.HOST, KeyKind.PERSON) and limits.can_approve
    return KeyHolder(who.kind, who.name, who.run_id, who.key_id, limits.agents, can_approve)


@router.post("/runs")
def open_run(body: Opening, actor: ActorDep) -> Opened:
    """Open a run, or get another key for one. For a host."""
    actor.require_host_of(body.agent)
    if body.standing and body.run_id:
        raise Misuse("A standing run's id cannot be chosen.")
    caller = new_caller(body.agent, body.request, body.context, body.user, standing=body.standing)
    caller = dataclasses.replace(caller, run_id=body.run_id or caller.run_id)
    run_id, new = callers.open_run(actor, caller, with_key=body.key, seconds=body.expires_in)
    return Opened(run_id, new.secret, new.key.id, new.key.expires_at) if new else Opened(run_id)


@router.get("/runs")
def list_runs(
    actor: ActorDep,
    agent: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10**6)] = 50,
    user: UserQuery = None,
    context: ContextQuery = None,
) -> list[StoredRun]:
    """The runs, newest first."""
    entries = dict(RunFilter.parse(user, context).entries)
    return Governance(actor).runs(agent, limit=limit, user=user, context=entries)


@router.get("/runs/{run_id}")
def get_run(run_id: str, actor: ActorDep) -> StoredRun:
    """A run, with its request, context and labels."""
    return Governance(actor).stored_run(run_id)


@router.post("/runs/{run_id}/events")
async def add_event(
    run_id: str, event: Event, request: Request, state: StateDep, actor: ActorDep
) -> Added:
    """Add a user's message or a model's turn. An agent can write `current` as the id."""
    if event.request is not None and not actor.is_host:
        actor.require(KeyKind.HOST)
    claimed_agent = header_fields(request.scope).get("agent")
    caller = await callers.checked_caller(actor, "" if run_id == CURRENT else run_id, claimed_agent)
    if event.request is not None:
        await state.pipeline.add_request(caller, event.request)
        return Added(None)
    return Added(await state.pipeline.add_event(caller, event.model or {}, event.tokens))


@router.post("/runs/{run_id}/close")
def close_run(run_id: str, actor: ActorDep, by: Annotated[By, Query()] = None) -> StoredRun:
    """Close a run permanently. The next standing run starts with no labels."""
    governance = Governance(actor)
    governance.close_run(run_id, by=by)
    return governance.stored_run(run_id)


@router.post("/runs/close")
def close_standing_runs(
    agent: Annotated[Word, Query()], actor: ActorDep, by: Annotated[By, Query()] = None
) -> Closed:
    """End each of an agent's standing runs."""
    return Closed(Governance(actor).close_standing_runs(agent, by=by))
