"""Routes for approvals, grants, suspensions and `reload`."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field, StrictFloat, StrictInt

from reachgate.admin import maintenance
from reachgate.admin.callers import caller_in
from reachgate.admin.governance import Governance
from reachgate.admin.models import RunFilter
from reachgate.admin.proposals import Proposal
from reachgate.policy.approvals import Approval, ApprovalState
from reachgate.policy.facts import Grant, Scope
from reachgate.server.http.fields import (
    ApiRoute,
    Body,
    By,
    ContextQuery,
    Entries,
    Sentence,
    UserQuery,
    Word,
    header_fields,
)
from reachgate.server.http.state import ActorDep, StateDep

router = APIRouter(prefix="/api/v1", route_class=ApiRoute)


class AnswerBody(Body):
    reason: Sentence = Field("", description="The model reads the reason for a rejection.")
    by: By = None


class ApproveBody(AnswerBody):
    always: bool | int | float | str = False
    """Keep the approval as a grant: for 30 days, or for this duration."""
    arguments: Entries | None = Field(None, description="The ones to change. Null removes one.")
    version: StrictInt | None = Field(None, description="The version of the request that you read.")


@dataclass
class ApprovalStateBody:
    """The state of an approval request."""

    state: ApprovalState


class GrantBody(Body):
    agent: Word
    operation: Word
    duration: StrictFloat | Word = Field(description="Seconds, or such as 2h.")
    reason: Sentence
    resource: Word | list[Word] | None = None
    action: Word | list[Word] | None = None
    constraints: Entries | None = None
    uses: StrictInt | None = None
    user: Word | None = Field(None, description="Only in the runs of the user with this id.")
    run_id: Word | None = Field(None, description="Only in this run and its child runs.")
    by: By = None


class SuspendBody(Body):
    scope: Scope
    target: Word = "*"
    reason: Sentence = ""
    by: By = None


@dataclass
class SuspensionBody:
    """A suspension."""

    scope: Scope
    target: str
    by: str
    reason: str
    since: datetime


@dataclass
class Reloaded:
    revision: str
    warnings: list[str]


@router.get("/approvals", tags=["Approvals"])
def list_approvals(
    actor: ActorDep,
    answered: bool = False,
    limit: Annotated[int | None, Query(ge=1, le=10**6)] = None,
    user: UserQuery = None,
    context: ContextQuery = None,
) -> list[Approval]:
    """The requests for held calls, newest first; with `answered`, the others too."""
    entries = dict(RunFilter.parse(user, context).entries)
    return Governance(actor).approvals(
        answered=answered, limit=limit or (1000 if answered else None), user=user, context=entries
    )


@router.get("/approvals/{approval_id}", tags=["Approvals"])
def get_approval(approval_id: str, actor: ActorDep) -> Approval:
    """All that an approver needs in order to judge a held call."""
    return Governance(actor).approval(approval_id)


@router.get("/approvals/{approval_id}/state", tags=["Approvals"])
async def approval_state(
    approval_id: str, request: Request, state: StateDep, actor: ActorDep
) -> ApprovalStateBody:
    """The state of a request, for the agent whose call is held or for its host."""
    run_id = header_fields(request.scope).get("run")
    if actor.is_host and not run_id:
        found = await run_in_threadpool(Governance(actor).approval, approval_id)
        return ApprovalStateBody(found.state)
    caller = await caller_in(actor, run_id)
    return ApprovalStateBody(await state.pipeline.approval_state(caller, approval_id))


@router.post("/approvals/{approval_id}/approve", tags=["Approvals"])
def approve(approval_id: str, actor: ActorDep, body: ApproveBody | None = None) -> Approval:
    """Approve a held call. Nothing runs until it is called by its id, or made again."""
    return Governance(actor).approve(approval_id, **(body or ApproveBody()).model_dump())


@router.post("/approvals/{approval_id}/reject", tags=["Approvals"])
def reject(approval_id: str, actor: ActorDep, body: AnswerBody | None = None) -> Approval:
    """Reject a held call. The same call is then denied until the request expires."""
    body = body or AnswerBody()
    return Governance(actor).reject(approval_id, by=body.by, reason=body.reason)


@router.get("/grants", tags=["Grants"], response_model_exclude_unset=True)
def list_grants(actor: ActorDep) -> list[Grant]:
    """The live grants, soonest to end first."""
    return Governance(actor).grants()


@router.post("/grants", tags=["Grants"], response_model_exclude_unset=True)
def grant(body: GrantBody, actor: ActorDep) -> Grant:
    """Allow an agent one operation for a limited time. It never overrides a deny or an ask."""
    return Governance(actor).grant(**body.model_dump())


@router.get("/proposals/{request_id}", tags=["Grants"])
def propose_grant(
    request_id: str,
    actor: ActorDep,
    free: Annotated[list[str] | None, Query(description="Arguments to leave unpinned.")] = None,
) -> Proposal:
    """The narrowest grant that would have allowed a denied call. Nothing is granted."""
    return Governance(actor).propose_grant(request_id, free=free or ())


@router.delete("/grants/{grant_id}", tags=["Grants"], response_model_exclude_unset=True)
def revoke(grant_id: str, actor: ActorDep, by: Annotated[By, Query()] = None) -> Grant:
    """End a grant now."""
    return Governance(actor).revoke(grant_id, by=by)


@router.get("/suspensions", tags=["Suspensions"])
def list_suspensions(actor: ActorDep) -> list[SuspensionBody]:
    """The suspensions in force."""
    return [SuspensionBody(*suspension) for suspension in Governance(actor).suspensions()]


@router.post("/suspensions", tags=["Suspensions"])
def suspend(body: SuspendBody, actor: ActorDep) -> SuspensionBody:
    """Suspend an agent, an operation, a run or everything, from the next call on."""
    return SuspensionBody(*Governance(actor).suspend(**body.model_dump()))


@router.delete("/suspensions", tags=["Suspensions"], status_code=204)
def lift(
    scope: Scope,
    actor: ActorDep,
    target: str = "*",
    by: Annotated[By, Query()] = None,
) -> None:
    """End a suspension."""
    Governance(actor).lift(scope, target, by=by)


@router.post("/reload", tags=["Operations"])
def reload(state: StateDep, actor: ActorDep) -> Reloaded:
    """Load the project now. Edits load by themselves too, but here a 422 lists each problem."""
    project, mask = maintenance.reload(actor), state.pipeline.secrets.mask
    return Reloaded(project.revision, [mask.text(str(warning)) for warning in project.warnings])
