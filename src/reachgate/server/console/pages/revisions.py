"""Pages for published revisions: review, promotion from shadow, and rollback."""

from collections.abc import Callable

from fastapi import Response

from reachgate.base.errors import Misuse
from reachgate.control import publishing, shadow
from reachgate.server.console.request import SignedInRequest, url
from reachgate.server.console.routing import Pages
from reachgate.store import chain
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import publications
from reachgate.store.tables.publications import Publication, Stage

LISTED = 10
"""Revisions on a page. Each is compiled and compared with the one before it, which is slow."""

pages = Pages()


@pages.get("/revisions")
def listing(request: SignedInRequest) -> Response:
    number = request.query_int("page")
    with request.read() as tx:
        found = publications.newest(tx, LISTED + 1, skip=number * LISTED)
        reviews = [request.access.review(tx, one.id) for one in found[:LISTED]]
    return request.render(
        "revisions",
        reviews=reviews,
        number=number,
        has_more=len(found) > LISTED,
        follows_files=not request.state.pipeline.source.published,
    )


@pages.get("/revisions/{id}")
def revision(request: SignedInRequest) -> Response:
    with request.read() as tx:
        review = request.access.review(tx, request.path["id"])
        publication = review.publication
        report = shadow.report(tx, publication.id)
        waiting = publishing.waiting_for(publishing.judge(tx, publication), publication)
        base = publications.previous(tx, publication)
    seen = [t for t in report.differences if request.access.sees(t.agent_id, t.operation)]
    return request.render(
        "revision",
        review=review,
        publication=publication,
        differences=request.paginate(review.shown, 100),
        report=report if report.calls or publication.state is Stage.SHADOW else None,
        tallies=request.paginate(seen, name="tallies"),
        disruptive=not report.calls or report.blocked_share > shadow.MAX_BLOCKED_SHARE,
        waiting=waiting,
        base=base,
    )


def _act(
    request: SignedInRequest,
    stage: Stage,
    done: str,
    action: Callable[[Transaction, str], Publication],
) -> Response:
    """Run `action` only if the publication is still at `stage`, so a second click does nothing."""
    id = request.path["id"]

    def act(tx: Transaction, by: str) -> Publication:
        tx.lock(chain.CONTROL)
        if publications.get(tx, id).state is not stage:
            raise Misuse(
                request.language.gettext("This revision has moved on since the page was loaded.")
            )
        return action(tx, by)

    result = request.access.decide_on(id, act)
    needs_review = stage is Stage.LIVE and result.state is Stage.PENDING
    return request.redirect(url("revisions", result.id, done="submitted" if needs_review else done))


@pages.post("/revisions/{id}/approve")
def approve(request: SignedInRequest) -> Response:
    id, said = request.path["id"], _reason(request)
    return _act(
        request, Stage.PENDING, "reviewed", lambda tx, by: publishing.approve(tx, id, by, said)
    )


@pages.post("/revisions/{id}/reject")
def reject(request: SignedInRequest) -> Response:
    id, said = request.path["id"], _reason(request)
    return _act(
        request, Stage.PENDING, "rejected", lambda tx, by: publishing.reject(tx, id, by, said)
    )


@pages.post("/revisions/{id}/promote")
def promote(request: SignedInRequest) -> Response:
    force = "force" in request.form
    return _act(
        request, Stage.SHADOW, "promoted", lambda tx, by: shadow.promote(tx, by, force=force)
    )


@pages.post("/revisions/{id}/stop")
def stop(request: SignedInRequest) -> Response:
    return _act(request, Stage.SHADOW, "stopped", shadow.stop)


@pages.post("/revisions/{id}/rollback")
def rollback(request: SignedInRequest) -> Response:
    said = _reason(request)
    return _act(
        request, Stage.LIVE, "rolled_back", lambda tx, by: publishing.rollback(tx, by, said)
    )


def _reason(request: SignedInRequest) -> str:
    return request.state.pipeline.secrets.mask.text(request.form.get("reason", ""))
