"""Pages for grants: giving one after a refusal, listing them and revoking them."""

from typing import Any

from fastapi import Response

from reachgate.admin import queries
from reachgate.admin.proposals import LOOK_BACK, also_allowed
from reachgate.base.errors import Misuse
from reachgate.server.console.pages.calls import explained
from reachgate.server.console.request import SignedInRequest, url
from reachgate.server.console.routing import Pages

DURATIONS = (900, 3600, 4 * 3600, 86400, 7 * 86400)
USES = ("1", "10", "100", "unlimited")

pages = Pages()


@pages.get("/calls/{id}/grant")
def propose(request: SignedInRequest) -> Response:
    return _show(request, request.query.getlist("free"))


def _show(request: SignedInRequest, free: list[str], *, has_changed: bool = False) -> Response:
    denied = queries.call(request.actor, request.path["id"])
    try:
        proposal = request.governance.propose_grant(denied.request_id, free=free)
    except Misuse as obstacle:
        decision, said = explained(request, denied), request.describe(obstacle)
        return request.render("grant", call=denied, proposal=None, obstacle=said, decision=decision)
    return request.render(
        "grant",
        call=denied,
        proposal=proposal,
        free=free,
        has_changed=has_changed,
        admitted=also_allowed(request.actor, proposal, denied.request_id),
        days=LOOK_BACK.days,
        owner=request.policy.registry.operations[proposal.operation].owner,
        durations=DURATIONS,
        uses=USES,
    )


@pages.post("/calls/{id}/grant")
def grant(request: SignedInRequest) -> Response:
    """Give a grant, if the ticked boxes are those of the rule that was shown. Else show theirs."""
    form, free = request.form, request.form.getlist("free")
    if "update" in form or set(free) != set(form.getlist("shown")):
        return _show(request, free, has_changed="update" not in form)
    proposal = request.governance.propose_grant(request.path["id"], free=free)
    if (uses := form.get("uses", "")) not in USES:
        raise Misuse(request.language.gettext("Choose how many times the grant can be used."))
    terms: dict[str, Any] = vars(proposal) | {"uses": int(uses) if uses.isdigit() else None}
    request.governance.grant(
        **terms, duration=form.get("duration", ""), reason=request.required_reason
    )
    return request.done("granted", url("grants"))


@pages.get("/grants")
def grants(request: SignedInRequest) -> Response:
    return request.render("grants", paginator=request.paginate(request.governance.grants()))


@pages.post("/grants/{id}/revoke")
def revoke(request: SignedInRequest) -> Response:
    request.governance.revoke(request.path["id"])
    return request.done("revoked", url("grants"))
