"""What people decide: approvals, grants and suspensions. And `reload`."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field, StrictFloat, StrictInt

from reachgate.gateway.proposals import Proposal
from reachgate.policy.approvals import Approval, ApprovalState
from reachgate.policy.facts import Grant, Scope
from reachgate.server.auth.identity import caller_for
from reachgate.server.http.fields import ApiRoute, Body, By, Entries, Sentence, Word
from reachgate.server.http.state import AccessDep, StateDep
from reachgate.store.tables import approvals

router = APIRouter(prefix="/api/v1", route_class=ApiRoute)


class AnswerBody(Body):
    reason: Sentence = Field("", description="A rejection's goes back to the model.")
    by: By = None


@dataclass
class ApprovalStateBody:
    """How an approval request stands."""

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
    asker: AccessDep,
    answered: bool = False,
    limit: Annotated[int | None, Query(ge=1, le=10**6)] = None,
) -> list[Approval]:
    """The pending requests, newest first; with `answered`, the others too."""
    return asker.approvals(answered=answered, limit=limit or (1000 if answered else None))


@router.get("/approvals/{approval_id}", tags=["Approvals"])
def get_approval(approval_id: str, asker: AccessDep) -> Approval:
    """All that an approver needs in order to judge a held call."""
    return asker.approval(approval_id)


@router.get("/approvals/{approval_id}/state", tags=["Approvals"])
async def approval_state(approval_id: str, here: StateDep, asker: AccessDep) -> ApprovalStateBody:
    """For the agent that waits, or its host."""
    if asker.is_host:
        found = await here.pipeline.store.aread(lambda tx: approvals.get(tx, approval_id))
        return ApprovalStateBody(found.state)
    return ApprovalStateBody(
        await here.pipeline.approval_state(caller_for(asker.identity), approval_id)
    )


@router.post("/approvals/{approval_id}/approve", tags=["Approvals"])
def approve(
    approval_id: str, here: StateDep, asker: AccessDep, answer: AnswerBody | None = None
) -> Approval:
    """Nothing runs now: the agent makes the same call again, and it is decided afresh."""
    answer = answer or AnswerBody()
    by = asker.actor(answer.by)
    return here.gateway.approve(asker.approval(approval_id).id, by=by, reason=answer.reason)


@router.post("/approvals/{approval_id}/reject", tags=["Approvals"])
def reject(
    approval_id: str, here: StateDep, asker: AccessDep, answer: AnswerBody | None = None
) -> Approval:
    """The same call is refused from now on, until the request expires."""
    answer = answer or AnswerBody()
    by = asker.actor(answer.by)
    return here.gateway.reject(asker.approval(approval_id).id, by=by, reason=answer.reason)


@router.get("/grants", tags=["Grants"], response_model_exclude_unset=True)
def list_grants(asker: AccessDep) -> list[Grant]:
    """The live ones, soonest to end first."""
    return asker.grants()


@router.post("/grants", tags=["Grants"], response_model_exclude_unset=True)
def grant(granting: GrantBody, here: StateDep, asker: AccessDep) -> Grant:
    """Allow an agent one operation for a while. It never beats a deny or an ask."""
    return here.gateway.grant(**granting.model_dump(exclude={"by"}), by=asker.actor(granting.by))


@router.get("/proposals/{request_id}", tags=["Grants"])
def propose_grant(
    request_id: str,
    asker: AccessDep,
    free: Annotated[list[str] | None, Query(description="Arguments to leave unpinned.")] = None,
) -> Proposal:
    """The narrowest grant that would have admitted a refused call. Nothing is granted."""
    return asker.proposal(request_id, free or ())


@router.delete("/grants/{grant_id}", tags=["Grants"], response_model_exclude_unset=True)
def revoke(
    grant_id: str, here: StateDep, asker: AccessDep, by: Annotated[By, Query()] = None
) -> Grant:
    """End a grant now."""
    name = asker.actor(by)
    return here.gateway.revoke(asker.grant(grant_id).id, by=name)


@router.get("/suspensions", tags=["Suspensions"])
def list_suspensions(asker: AccessDep) -> list[SuspensionBody]:
    """What is stopped."""
    return [SuspensionBody(*suspension) for suspension in asker.suspensions()]


@router.post("/suspensions", tags=["Suspensions"])
def suspend(stopping: SuspendBody, here: StateDep, asker: AccessDep) -> SuspensionBody:
    """Stop an agent, an operation, a run or everything, from the next call on."""
    scope, target = stopping.scope, stopping.target
    by = asker.stopper(scope, target, stopping.by)
    return SuspensionBody(*here.gateway.suspend(scope, target, by=by, reason=stopping.reason))


@router.delete("/suspensions", tags=["Suspensions"], status_code=204)
def lift(
    scope: Scope,
    here: StateDep,
    asker: AccessDep,
    target: str = "*",
    by: Annotated[By, Query()] = None,
) -> None:
    """End a suspension."""
    here.gateway.lift(scope, target, by=asker.stopper(scope, target, by))


@router.post("/reload", tags=["Operations"])
def reload(here: StateDep, asker: AccessDep) -> Reloaded:
    """Edits take effect by themselves. This says whether they load: 422 lists each problem."""
    asker.require_admin()
    project, mask = here.pipeline.source.reload(), here.pipeline.secrets.mask
    return Reloaded(project.revision, [mask.text(str(warning)) for warning in project.warnings])
