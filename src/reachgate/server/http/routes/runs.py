"""Runs: a host opens them, and hands each one's key to its agent."""

import dataclasses
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Self

from fastapi import APIRouter, Query, Request
from pydantic import Field, model_validator

from reachgate.base.errors import Misuse
from reachgate.gateway.events import require_open
from reachgate.gateway.keys import issue
from reachgate.gateway.runs import enter, new_caller
from reachgate.policy.declarations.base import Duration
from reachgate.server.auth.callers import caller_as_stated, stated
from reachgate.server.auth.identity import Identity
from reachgate.server.http.fields import ApiRoute, Body, By, Entries, Word
from reachgate.server.http.state import AccessDep, StateDep
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables.keys import KeyKind
from reachgate.store.tables.runs import StoredRun

router = APIRouter(prefix="/api/v1", tags=["Runs"], route_class=ApiRoute)
CURRENT = "current"


class Opening(Body):
    """Rules trust `request` as the user's words, and `context` as the host's."""

    agent: Word
    request: str | None = None
    context: Entries | None = None
    run_id: str | None = Field(
        None,
        pattern=r"^run_[0-9a-f]{25}$",
        description="The host's own choice, so that opening can be repeated.",
    )
    standing: bool = Field(False, description="The standing run of this request and context.")
    key: bool = Field(True, description="Whether to make a key for the run.")
    expires_in: Duration | None = Field(None, description="The key's life, such as 2h.")


@dataclass
class Opened:
    run_id: str
    key: str | None = None
    """Good for this run only, and never shown again."""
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
    """A model's turn has one, for X-Reach-Prompted-By."""


@router.get("/whoami")
async def who_am_i(asker: AccessDep) -> Identity:
    """Whom this key stands for."""
    return asker.identity


@router.post("/runs")
async def open_run(opening: Opening, here: StateDep, asker: AccessDep) -> Opened:
    """Open a run, or get another key for one. For a host."""
    asker.require(KeyKind.HOST)
    if opening.standing and opening.run_id:
        raise Misuse("A standing run's id cannot be chosen.")
    caller = new_caller(opening.agent, opening.request, opening.context, standing=opening.standing)
    caller = dataclasses.replace(caller, run_id=opening.run_id or caller.run_id)
    life = opening.expires_in or asker.policy.settings.server.run_key_life

    def open_(tx: Transaction) -> Opened:
        run = enter(tx, caller, here.pipeline.secrets.credential_mask)
        given = (
            (list(caller.request), list(run.true.request[:1])),
            (caller.context, run.true.context),
        )
        if opening.run_id and any(sent and sent != kept for sent, kept in given):
            raise Misuse(f"The run {run.id} keeps the request and the context that it began with.")
        require_open(tx, run)
        if not opening.key:
            return Opened(run.id)
        issuer_id = asker.identity.key_id
        key, secret = issue(
            tx, asker.policy, KeyKind.RUN, run.agent_id, life, run_id=run.id, issuer_id=issuer_id
        )
        return Opened(run.id, secret, key.id, key.expires_at)

    return await here.pipeline.store.awrite(open_, locks=caller.locks)


@router.get("/runs")
def list_runs(
    asker: AccessDep, agent: str | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 50
) -> list[StoredRun]:
    """Newest first."""
    return asker.runs(agent, limit=limit)


@router.get("/runs/{run_id}")
def get_run(run_id: str, asker: AccessDep) -> StoredRun:
    """A run, with its request, context and labels."""
    return asker.run(run_id)


@router.post("/runs/{run_id}/events")
async def add_event(
    run_id: str, event: Event, request: Request, here: StateDep, asker: AccessDep
) -> Added:
    """Add a user's message or a model's turn. An agent can write `current` as the id."""
    if event.request is not None:
        asker.require(KeyKind.HOST)
    said = stated(request.scope) | {"run": "" if run_id == CURRENT else run_id}
    caller = await caller_as_stated(here.pipeline, asker.identity, said)
    if event.request is not None:
        await here.pipeline.add_request(caller, event.request)
        return Added(None)
    return Added(await here.pipeline.add_event(caller, event.model or {}, event.tokens))


@router.post("/runs/{run_id}/close")
def close_run(
    run_id: str, here: StateDep, asker: AccessDep, by: Annotated[By, Query()] = None
) -> StoredRun:
    """End a run for good. The next standing run starts with no labels."""
    closer = None if asker.is_host and by is None else asker.stopper("run", run_id, by)
    here.gateway.close_run(run_id, by=closer)
    return asker.run(run_id)
