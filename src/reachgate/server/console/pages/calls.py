"""Pages for calls and their decisions, and for giving a grant after a refusal."""

from typing import Any

from fastapi import Response

from reachgate.admin import explain, queries
from reachgate.admin.models import RecordedCall
from reachgate.admin.proposals import LOOK_BACK, also_allowed, wants_grant
from reachgate.base.errors import Misuse
from reachgate.server.console.request import PAGE_SIZE, SignedInRequest, url
from reachgate.server.console.routing import Pages

DURATIONS = (900, 3600, 4 * 3600, 86400, 7 * 86400)
USES = ("1", "10", "100", "unlimited")

pages = Pages()


def explained(request: SignedInRequest, call: RecordedCall) -> dict[str, Any]:
    """Return a call with its rules, as they were in the revision that decided it."""
    return {
        "call": call,
        "rules": explain.rules_of_call(request.actor, call),
        "grants": call.decided.grants,
        "wants_grant": wants_grant(call),
    }


@pages.get("/calls")
def listing(request: SignedInRequest) -> Response:
    before = request.query.get("before", "")
    page = queries.find_calls(request.actor, request.search, PAGE_SIZE, before)
    return request.render("calls", page=page, wants_grant=wants_grant)


@pages.get("/calls/{id}")
def call(request: SignedInRequest) -> Response:
    found = queries.call(request.actor, request.path["id"])
    decision, run = explained(request, found), queries.find_root_run(request.actor, found.trace_id)
    return request.render("call", call=found, decision=decision, run=run)


@pages.get("/calls/{id}/grant")
def propose(request: SignedInRequest) -> Response:
    id, free = request.path["id"], request.query.getlist("free")
    denied = queries.call(request.actor, id)
    try:
        proposal = request.governance.propose_grant(id, free=free)
    except Misuse as obstacle:
        return request.render("grant", call=denied, proposal=None, obstacle=str(obstacle))
    return request.render(
        "grant",
        call=denied,
        proposal=proposal,
        free=free,
        admitted=also_allowed(request.actor, proposal, id),
        days=LOOK_BACK.days,
        owner=request.policy.registry.operations[proposal.operation].owner,
        durations=DURATIONS,
        uses=USES,
    )


@pages.post("/calls/{id}/grant")
def grant(request: SignedInRequest) -> Response:
    """Give a grant. Its rule is computed again here, so a changed form cannot widen it."""
    form = request.form
    proposal = request.governance.propose_grant(request.path["id"], free=form.getlist("free"))
    if (uses := form.get("uses", "")) not in USES:
        raise Misuse(request.language.gettext("Choose how many times the grant can be used."))
    terms: dict[str, Any] = vars(proposal) | {"uses": int(uses) if uses.isdigit() else None}
    request.governance.grant(
        **terms, duration=form.get("duration", ""), reason=request.required_reason
    )
    return request.done("granted", url("grants"))
