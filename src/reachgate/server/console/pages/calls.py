"""Pages for calls and their decisions, and for giving a grant after a refusal."""

from typing import Any

from fastapi import Response

from reachgate.audit.revisions import past_projects
from reachgate.base.errors import Misuse, NotFound
from reachgate.control.admitted import LOOK_BACK, also_admitted, wants_grant
from reachgate.control.explaining import behind
from reachgate.server.console.request import PAGE_SIZE, SignedInRequest, url
from reachgate.server.console.routing import Pages
from reachgate.store.calls import RecordedCall
from reachgate.store.engine.transaction import Transaction

DURATIONS = (900, 3600, 4 * 3600, 86400, 7 * 86400)
USES = ("1", "10", "100", "unlimited")

pages = Pages()


def explained(request: SignedInRequest, tx: Transaction, call: RecordedCall) -> dict[str, Any]:
    """Return a call with its rules, as they were in the revision that decided it."""
    revision, project = call.decided.revision, request.state.pipeline.source.project
    then = (project if project.revision == revision else past_projects(tx)(revision)).policy
    agents = call.agent_id, *call.decided.askers
    return {
        "call": call,
        "rules": behind(then, agents, call.operation, call.decided.rules),
        "grants": call.decided.grants,
        "wants_grant": wants_grant(call),
    }


@pages.get("/calls")
def listing(request: SignedInRequest) -> Response:
    with request.read() as tx:
        page = request.access.find_calls(
            tx, request.search, PAGE_SIZE, request.query.get("before", "")
        )
    return request.render("calls", page=page, wants_grant=wants_grant)


@pages.get("/calls/{id}")
def call(request: SignedInRequest) -> Response:
    with request.read() as tx:
        found = request.access.call(tx, request.path["id"])
        decision, run = explained(request, tx, found), request.access.root_run(tx, found.trace_id)
    return request.render("call", call=found, decision=decision, run=run)


@pages.get("/calls/{id}/grant")
def propose(request: SignedInRequest) -> Response:
    id, free, access = request.path["id"], request.query.getlist("free"), request.access
    with request.read() as tx:
        refused = access.call(tx, id)
    try:
        proposal = access.proposal(id, free)
    except NotFound:
        raise
    except Misuse as obstacle:
        return request.render("grant", call=refused, proposal=None, obstacle=str(obstacle))
    with request.read() as tx:
        admitted = also_admitted(tx, request.policy, proposal, id)
    return request.render(
        "grant",
        call=refused,
        proposal=proposal,
        free=free,
        admitted=admitted,
        days=LOOK_BACK.days,
        owner=request.policy.registry.operations[proposal.operation].owner,
        durations=DURATIONS,
        uses=USES,
    )


@pages.post("/calls/{id}/grant")
def grant(request: SignedInRequest) -> Response:
    """Give a grant. Its rule is computed again here, so a changed form cannot widen it."""
    form = request.form
    proposal = request.access.proposal(request.path["id"], form.getlist("free"))
    if (uses := form.get("uses", "")) not in USES:
        raise Misuse(request.language.gettext("Choose how many times the grant can be used."))
    terms: dict[str, Any] = vars(proposal) | {"uses": int(uses) if uses.isdigit() else None}
    request.gateway.grant(
        **terms,
        duration=form.get("duration", ""),
        reason=form.get("reason", ""),
        by=request.viewer,
    )
    return request.redirect(url("grants", done="granted"))
