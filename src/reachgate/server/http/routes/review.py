"""Routes for changing the policy: comparing, backtesting, publishing, review and rollback."""

import contextlib
import itertools
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from pydantic import AwareDatetime, Field

from reachgate.admin import analysis, review
from reachgate.admin.actor import Actor
from reachgate.admin.review import InForce, actions
from reachgate.admin.review.status import Review, ReviewStatus
from reachgate.base.errors import Misuse
from reachgate.control.diff.difference import Diff
from reachgate.control.shadow import ShadowReport
from reachgate.project.project import Project
from reachgate.project.uploads import Upload
from reachgate.server.http.errors import Rejection
from reachgate.server.http.fields import ApiRoute, Body, By, Sentence, Word
from reachgate.server.http.state import ActorDep

MAX_CHANGES = 100_000
_UPLOADS_AT_ONCE = 2
_WAIT_SECONDS = 60
_uploads = threading.Semaphore(_UPLOADS_AT_ONCE)


async def _not_for_agents(actor: ActorDep) -> None:
    actor.require_reviewer()


async def _not_for_ci(actor: ActorDep) -> None:
    actor.require_person_or_host()


router = APIRouter(
    prefix="/api/v1", tags=["Review"], route_class=ApiRoute, dependencies=[Depends(_not_for_agents)]
)
_FOR_PEOPLE = [Depends(_not_for_ci)]


class CandidateBody(Body):
    candidate: Upload


class BacktestBody(CandidateBody):
    since: AwareDatetime | None = None
    agent: Word | None = None


class PublishBody(CandidateBody):
    note: Sentence = ""
    commit: Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}(-dirty)?$")] | None = None
    shadow: bool = False
    by: By = None


class ReviewBody(Body):
    reason: Sentence = ""
    by: By = None


class RollbackBody(ReviewBody):
    id: Word | None = Field(None, description="The publication that must still be live.")


class ShadowBody(Body):
    id: Word | None = Field(None, description="The publication that must still be in shadow.")
    by: By = None


class PromoteBody(ShadowBody):
    force: bool = False


@dataclass
class BacktestResult:
    counts: dict[str, int]
    changes: list[dict[str, Any]]
    """Each as `reachgate backtest --json` prints it, oldest first."""


@contextlib.contextmanager
def _uploaded(actor: Actor, body: CandidateBody) -> Iterator[Project]:
    """The candidate of a request. Few are worked on at once, as calls need the same processor."""
    actor.require_publisher()
    if not _uploads.acquire(timeout=_WAIT_SECONDS):
        raise Rejection(503, "The server is busy with other candidates.", retry_after=10)
    try:
        yield body.candidate.checked(actor.project)
    finally:
        _uploads.release()


@router.get("/revision")
def revision_in_force(actor: ActorDep) -> InForce:
    """The revision that decides calls now."""
    return review.in_force(actor)


@router.post("/diff")
def diff(body: CandidateBody, actor: ActorDep) -> Diff:
    """What a candidate widens and narrows, from the revision in force."""
    with _uploaded(actor, body) as candidate:
        return analysis.diff(actor, None, candidate)


@router.post("/backtest")
def backtest(body: BacktestBody, actor: ActorDep) -> BacktestResult:
    """Decide the recorded calls again under a candidate. A `ci` key gets no messages."""
    with (
        _uploaded(actor, body) as candidate,
        analysis.backtest(actor, candidate, body.since, body.agent) as test,
    ):
        changes = list(itertools.islice(test.changes(None), MAX_CHANGES + 1))
    if len(changes) > MAX_CHANGES:
        raise Misuse(
            f"More than {MAX_CHANGES:,} calls would change or are undetermined. Narrow the "
            "backtest with --since or --agent."
        )
    return BacktestResult(test.counts, [change._asdict() for change in changes])


@router.post("/publications/preview")
def preview(body: CandidateBody, actor: ActorDep) -> Diff:
    """What reviewers would see of a candidate, and who would have to agree. Nothing is kept."""
    with _uploaded(actor, body) as candidate:
        return review.preview(actor, candidate)


@router.post("/publications")
def publish(body: PublishBody, actor: ActorDep) -> ReviewStatus:
    """Submit a candidate for review, or start it as a shadow."""
    with _uploaded(actor, body) as candidate:
        return actions.publish(
            actor, candidate, body.by, note=body.note, commit=body.commit, in_shadow=body.shadow
        )


@router.get("/publications")
def publications(
    actor: ActorDep,
    limit: Annotated[int, Query(ge=1, le=10**9)] = 20,
    skip: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> list[ReviewStatus]:
    """The newest publications, and whom each waits for."""
    return review.listed(actor, limit, skip)


@router.get("/publications/{id}")
def publication(id: str, actor: ActorDep) -> Review:
    """A publication, with those of its differences that this key may see."""
    return review.get(actor, id).without_hidden()


@router.get("/publications/{id}/policy", dependencies=_FOR_PEOPLE)
def publication_policy(id: str, actor: ActorDep) -> dict[str, Any]:
    """The whole revision of a publication."""
    return review.declarations(actor, id)


@router.post("/publications/{id}/approve", dependencies=_FOR_PEOPLE)
def approve_publication(id: str, actor: ActorDep, body: ReviewBody | None = None) -> ReviewStatus:
    """Approve a publication. It goes live with the last approval that it needs."""
    return actions.approve(actor, id, **(body or ReviewBody()).model_dump())


@router.post("/publications/{id}/reject", dependencies=_FOR_PEOPLE)
def reject_publication(id: str, actor: ActorDep, body: ReviewBody | None = None) -> ReviewStatus:
    """Reject a publication, or withdraw your own."""
    return actions.reject(actor, id, **(body or ReviewBody()).model_dump())


@router.post("/rollback", dependencies=_FOR_PEOPLE)
def rollback(actor: ActorDep, body: RollbackBody | None = None) -> ReviewStatus:
    """Go back to the revision before the live one: at once, or after review if that may widen."""
    body = body or RollbackBody(id=None)
    return actions.rollback(actor, body.id, body.by, body.reason)


@router.get("/shadow", dependencies=_FOR_PEOPLE)
def shadow(actor: ActorDep, id: str | None = None) -> ShadowReport:
    """Where the candidate in shadow, or an earlier one, differs from the live policy."""
    return review.shadow_report(actor, id)


@router.post("/shadow/promote", dependencies=_FOR_PEOPLE)
def promote(actor: ActorDep, body: PromoteBody | None = None) -> ReviewStatus:
    """End the shadow, and submit its candidate for review."""
    body = body or PromoteBody(id=None)
    return actions.promote(actor, body.id, body.by, force=body.force)


@router.post("/shadow/stop", dependencies=_FOR_PEOPLE)
def stop_shadow(actor: ActorDep, body: ShadowBody | None = None) -> ReviewStatus:
    """End the shadow without promoting it."""
    body = body or ShadowBody(id=None)
    return actions.stop_shadow(actor, body.id, body.by)
