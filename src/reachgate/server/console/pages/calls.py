"""Calls, each with its decision; and from a refused one to a grant."""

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


def explained(visit: SignedInRequest, tx: Transaction, call: RecordedCall) -> dict[str, Any]:
    """A call with its rules, as they stood in the revision that decided it."""
    revision, project = call.decided["revision"], visit.served.pipeline.source.project
    then = (project if project.revision == revision else past_projects(tx)(revision)).policy
    agents = call.agent_id, *call.decided.get("askers", ())
    return {
        "call": call,
        "rules": behind(then, agents, call.operation, call.decided.get("rules", ())),
        "grants": call.decided.get("grants", ()),
        "wants_grant": wants_grant(call),
    }


@pages.get("/calls")
def listing(visit: SignedInRequest) -> Response:
    with visit.read() as tx:
        page = visit.access.find_calls(tx, visit.search, PAGE_SIZE, visit.query.get("before", ""))
    return visit.render("calls", page=page, wants_grant=wants_grant)


@pages.get("/calls/{id}")
def call(visit: SignedInRequest) -> Response:
    with visit.read() as tx:
        found = visit.access.call(tx, visit.path["id"])
        decision, run = explained(visit, tx, found), visit.access.root_run(tx, found.trace_id)
    return visit.render("call", call=found, decision=decision, run=run)


@pages.get("/calls/{id}/grant")
def propose(visit: SignedInRequest) -> Response:
    id, free, access = visit.path["id"], visit.query.getlist("free"), visit.access
    with visit.read() as tx:
        refused = access.call(tx, id)
    try:
        proposal = access.proposal(id, free)
    except NotFound:
        raise
    except Misuse as obstacle:
        return visit.render("grant", call=refused, proposal=None, obstacle=str(obstacle))
    with visit.read() as tx:
        admitted = also_admitted(tx, visit.policy, proposal, id)
    return visit.render(
        "grant",
        call=refused,
        proposal=proposal,
        free=free,
        admitted=admitted,
        days=LOOK_BACK.days,
        owner=visit.policy.registry.operations[proposal.operation].owner,
        durations=DURATIONS,
        uses=USES,
    )


@pages.post("/calls/{id}/grant")
def grant(visit: SignedInRequest) -> Response:
    """The rule is proposed afresh, so no form can give more than the refused call leads to."""
    form = visit.form
    proposal = visit.access.proposal(visit.path["id"], form.getlist("free"))
    if (uses := form.get("uses", "")) not in USES:
        raise Misuse(visit.language.gettext("Choose how many times the grant can be used."))
    terms: dict[str, Any] = vars(proposal) | {"uses": int(uses) if uses.isdigit() else None}
    visit.gateway.grant(
        **terms,
        duration=form.get("duration", ""),
        reason=form.get("reason", ""),
        by=visit.me,
    )
    return visit.redirect(url("grants", done="granted"))
