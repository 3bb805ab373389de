"""What was published: reviewing it, promoting it from shadow, and going back."""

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
"""Each is compared with the one before it, which takes compiling both."""

pages = Pages()


@pages.get("/revisions")
def listing(visit: SignedInRequest) -> Response:
    number = visit.number("page")
    with visit.read() as tx:
        found = publications.newest(tx, LISTED + 1, skip=number * LISTED)
        reviews = [visit.access.review(tx, one.id) for one in found[:LISTED]]
    return visit.render(
        "revisions",
        reviews=reviews,
        number=number,
        has_more=len(found) > LISTED,
        follows_files=not visit.served.pipeline.source.published,
    )


@pages.get("/revisions/{id}")
def revision(visit: SignedInRequest) -> Response:
    with visit.read() as tx:
        review = visit.access.review(tx, visit.path["id"])
        publication = review.publication
        report = shadow.report(tx, publication.id)
        waiting = publishing.waiting_for(publishing.judge(tx, publication), publication)
        base = publications.previous(tx, publication)
    seen = [t for t in report.differences if visit.access.sees(t.agent_id, t.operation)]
    return visit.render(
        "revision",
        review=review,
        publication=publication,
        differences=visit.leaf(review.shown, 100),
        report=report if report.calls or publication.state is Stage.SHADOW else None,
        tallies=visit.leaf(seen, name="tallies"),
        disruptive=not report.calls or report.blocked_share > shadow.MAX_BLOCKED_SHARE,
        waiting=waiting,
        base=base,
    )


def _act(
    visit: SignedInRequest,
    stage: Stage,
    done: str,
    action: Callable[[Transaction, str], Publication],
) -> Response:
    """Only while the publication stands as the page showed it: a second click does nothing."""
    id = visit.path["id"]

    def act(tx: Transaction, by: str) -> Publication:
        tx.lock(chain.CONTROL)
        if publications.get(tx, id).state is not stage:
            raise Misuse(
                visit.language.gettext("This revision has moved on since the page was loaded.")
            )
        return action(tx, by)

    result = visit.access.decide_on(id, act)
    needs_review = stage is Stage.LIVE and result.state is Stage.PENDING
    return visit.redirect(url("revisions", result.id, done="submitted" if needs_review else done))


@pages.post("/revisions/{id}/approve")
def approve(visit: SignedInRequest) -> Response:
    id, said = visit.path["id"], _reason(visit)
    return _act(
        visit, Stage.PENDING, "reviewed", lambda tx, by: publishing.approve(tx, id, by, said)
    )


@pages.post("/revisions/{id}/reject")
def reject(visit: SignedInRequest) -> Response:
    id, said = visit.path["id"], _reason(visit)
    return _act(
        visit, Stage.PENDING, "rejected", lambda tx, by: publishing.reject(tx, id, by, said)
    )


@pages.post("/revisions/{id}/promote")
def promote(visit: SignedInRequest) -> Response:
    force = "force" in visit.form
    return _act(visit, Stage.SHADOW, "promoted", lambda tx, by: shadow.promote(tx, by, force=force))


@pages.post("/revisions/{id}/stop")
def stop(visit: SignedInRequest) -> Response:
    return _act(visit, Stage.SHADOW, "stopped", shadow.stop)


@pages.post("/revisions/{id}/rollback")
def rollback(visit: SignedInRequest) -> Response:
    said = _reason(visit)
    return _act(visit, Stage.LIVE, "rolled_back", lambda tx, by: publishing.rollback(tx, by, said))


def _reason(visit: SignedInRequest) -> str:
    return visit.served.pipeline.secrets.mask.text(visit.form.get("reason", ""))
