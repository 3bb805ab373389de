"""Routes for the trace, usage, recently denied calls, explanations, replay and verifying."""

import contextlib
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field, StrictBool
from pydantic_core import to_json

from reachgate.admin import erasure, maintenance, queries
from reachgate.admin.actor import Actor
from reachgate.admin.explanations import explain
from reachgate.admin.models import RunFilter, Selection, StoredRun
from reachgate.admin.queries import Refusals
from reachgate.audit.timeline import Step
from reachgate.audit.usage import GROUPS, Usage
from reachgate.base.enums import Verdict
from reachgate.base.errors import Misuse, NotFound
from reachgate.server.http.fields import (
    ApiRoute,
    Body,
    ContextQuery,
    Entries,
    UserField,
    UserQuery,
    Word,
)
from reachgate.server.http.state import ActorDep

router = APIRouter(prefix="/api/v1", tags=["Audit"], route_class=ApiRoute)
When = Annotated[str | None, Query(description="An ISO 8601 time, or how long ago, such as 2h.")]


@dataclass
class TracePage:
    calls: list[dict[str, Any]]
    """Each as `reachgate trace --json` prints it."""
    next: int | None
    """The `cursor` of the next page. Only null means the end: a page can be short."""
    omits_archived: bool
    """Whether calls from this time range may be in archives, and so be left out."""


@dataclass
class ReplayedRun:
    run: StoredRun
    steps: list[Step]
    next: int | None
    """The `cursor` of the next page, or null at the end."""


class VerifyBody(Body):
    checkpoint: dict[str, tuple[int, str]] | None = Field(None, description="An earlier answer's.")
    archives: StrictBool = Field(True, description="Whether to read the archives' files too.")


class ExplainBody(Body):
    agent: Word
    operation: Word
    arguments: Entries | None = None
    request: str | None = Field(None, description="What the user asked for.")
    context: Entries | None = None
    user: UserField = None
    seen: list[Word] = Field([], description="The labels that the run has.")
    at: Word | None = Field(None, description="Decide as if it were this time.")
    run: Word | None = Field(None, description="Decide it as the next call of this run.")


@router.get("/trace", response_model=TracePage)
def trace(
    actor: ActorDep,
    agent: str | None = None,
    run: Annotated[str | None, Query(description="A run, with its child runs.")] = None,
    request: Annotated[str | None, Query(description="A call, with those it led to.")] = None,
    operation: Annotated[str | None, Query(max_length=500, description="Or a pattern.")] = None,
    disposition: Verdict | None = None,
    observed: Annotated[bool, Query(description="Only what observe_until allowed.")] = False,
    user: UserQuery = None,
    context: ContextQuery = None,
    since: When = None,
    until: When = None,
    order: Literal["oldest", "newest"] = "oldest",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[int | None, Query(ge=0, le=2**53)] = None,
) -> Response:
    """Recorded calls, a page at a time."""
    times = _time_range(actor, since, until)
    only = RunFilter.parse(user, context)
    selection = Selection(agent, run, request, operation, disposition, *times, observed, only)
    found, following = queries.trace_page(
        actor, selection, limit, past=cursor, newest=order == "newest"
    )
    # A page can be large, so it is serialised in this thread, one call at a time.
    calls = b",".join([to_json(call.fields()) for call in found])
    omits = to_json(erasure.omits_archived(actor, selection.since))
    page = b'{"calls":[%b],"next":%b,"omits_archived":%b}' % (calls, to_json(following), omits)
    return Response(page, media_type="application/json")


@router.get("/usage")
def usage(
    actor: ActorDep,
    agent: str | None = None,
    since: When = None,
    until: When = None,
    by: Annotated[list[Literal["agent", "operation", "owner"]] | None, Query()] = None,
) -> Usage:
    """Calls, time, bytes, cost and the use of each budget, by default in this month."""
    return queries.usage(actor, *_time_range(actor, since, until), by or GROUPS, agent)


@router.get("/refusals")
def refusals(actor: ActorDep) -> list[Refusals]:
    """The last hour's denied calls by agent, the agent with the most first."""
    return queries.refusals(actor)


@router.post("/explain")
def explain_call(body: ExplainBody, actor: ActorDep) -> dict[str, Any]:
    """Decide a call as the first of a new run, rule by rule. Nothing runs or is recorded."""
    return explain.try_call(
        actor,
        body.agent,
        body.operation,
        body.arguments,
        request=body.request,
        context=body.context,
        user=body.user,
        labels=frozenset(body.seen),
        at=body.at,
        run_id=body.run,
    ).fields()


@router.get("/replay/{id}")
def replay(
    id: str,
    actor: ActorDep,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[int, Query(ge=0, le=2**53)] = 0,
) -> ReplayedRun:
    """Replay a run across its agents, a page at a time. The id is a run's or a call's."""
    actor.require_person_or_host()
    root = queries.root_run(actor, id)
    with contextlib.suppress(NotFound):  # There is no further step.
        steps, following = queries.replay_page(actor, root, limit, after=cursor)
        return ReplayedRun(root, steps, steps[-1].position if following else None)
    return ReplayedRun(root, [], None)


@router.get("/replay/{id}/html")
def replay_html(id: str, actor: ActorDep) -> dict[str, str]:
    """A whole run as one page that needs no other file, in `html`."""
    actor.require_auditor()
    return {"html": "".join(queries.replay_html(actor, queries.root_run(actor, id)))}


@router.post("/verify")
def verify(actor: ActorDep, body: VerifyBody | None = None) -> dict[str, Any]:
    """Find records that were edited or removed. A checkpoint also detects an old copy."""
    earlier = body.model_dump_json().encode() if body and body.checkpoint is not None else None
    return vars(maintenance.verify(actor, earlier, with_archives=not body or body.archives))


def _time_range(
    actor: Actor, since: str | None, until: str | None
) -> tuple[datetime | None, datetime | None]:
    try:
        return queries.time_range(since, until, actor.policy.zone)
    except Misuse as error:
        raise Misuse(f"{error} In a URL, + is %2B.") from None
