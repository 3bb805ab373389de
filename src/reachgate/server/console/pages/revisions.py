"""Pages for published revisions: review, promotion from shadow, and rollback."""

from collections.abc import Callable

from fastapi import Response

from reachgate.admin import review
from reachgate.admin.models import Stage
from reachgate.admin.review import actions
from reachgate.admin.review.reviewers import review_options
from reachgate.admin.review.status import ReviewStatus
from reachgate.base.errors import Misuse
from reachgate.control.shadow import MAX_BLOCKED_SHARE
from reachgate.server.console.request import SignedInRequest, url
from reachgate.server.console.routing import Pages

LISTED = 10
"""Revisions on a page. Each is compiled and compared with the one before it, which is slow."""

pages = Pages()


@pages.get("/revisions")
def listing(request: SignedInRequest) -> Response:
    number = request.query_int("page")
    found = review.listed(request.actor, LISTED + 1, skip=number * LISTED)
    return request.render(
        "revisions",
        reviews=[review.get(request.actor, one.publication.id) for one in found[:LISTED]],
        number=number,
        has_more=len(found) > LISTED,
        follows_files=not request.state.pipeline.provider.published,
    )


@pages.get("/revisions/{id}")
def revision(request: SignedInRequest) -> Response:
    found = review.get(request.actor, request.path["id"])
    report = review.shadow_report(request.actor, found.publication.id)
    return request.render(
        "revision",
        review=found,
        publication=found.publication,
        differences=request.paginate(found.shown, 100),
        report=report if report.calls or found.publication.state is Stage.SHADOW else None,
        tallies=request.paginate(report.differences, name="tallies"),
        disruptive=report.objection is not None,
        options=review_options(request.actor, found.publication)
        if found.publication.state is Stage.PENDING
        else None,
        max_blocked=round(100 * MAX_BLOCKED_SHARE),
    )


def _act(
    request: SignedInRequest,
    done: str,
    action: Callable[..., ReviewStatus],
    **options: object,
) -> Response:
    """Run one of `admin.review.actions` on this page's publication, and show the result."""
    try:
        result = action(request.actor, request.path["id"], **options).publication
    except actions.PublicationSuperseded:
        message = request.language.gettext("This revision has changed since the page was loaded.")
        raise Misuse(message) from None
    needs_review = action is actions.rollback and result.state is Stage.PENDING
    return request.done("submitted" if needs_review else done, url("revisions", result.id))


@pages.post("/revisions/{id}/approve")
def approve(request: SignedInRequest) -> Response:
    return _act(request, "reviewed", actions.approve, reason=request.form.get("reason", ""))


@pages.post("/revisions/{id}/reject")
def reject(request: SignedInRequest) -> Response:
    return _act(request, "rejected", actions.reject, reason=request.form.get("reason", ""))


@pages.post("/revisions/{id}/promote")
def promote(request: SignedInRequest) -> Response:
    return _act(request, "promoted", actions.promote, force="force" in request.form)


@pages.post("/revisions/{id}/stop")
def stop(request: SignedInRequest) -> Response:
    return _act(request, "stopped", actions.stop_shadow)


@pages.post("/revisions/{id}/rollback")
def rollback(request: SignedInRequest) -> Response:
    return _act(request, "rolled_back", actions.rollback, reason=request.required_reason)
