"""Pages for agents, their grants and their suspensions."""

from fastapi import Response

from reachgate.audit import activity
from reachgate.policy.facts import Suspension
from reachgate.server.console.chart import chart
from reachgate.server.console.request import SignedInRequest, url
from reachgate.server.console.routing import Pages
from reachgate.store import browsing

pages = Pages()


def _agent_suspensions(request: SignedInRequest) -> dict[str, Suspension]:
    return {
        suspension.target: suspension
        for suspension in request.access.suspensions()
        if suspension.scope == "agent"
    }


@pages.get("/agents")
def listing(request: SignedInRequest) -> Response:
    access, wanted = request.access, request.search.text.lower()
    found = [
        agent
        for agent in access.agents.values()
        if wanted in f"{agent.id} {agent.spec.name or ''} {agent.spec.owner or ''}".lower()
    ]
    since = activity.start_of("day", request.now, request.zone)
    with request.read() as tx:
        counts = browsing.count_by_agent(tx, access.visibility, since)
        fullest = {use.agent: use for use in reversed(access.budgets(tx))}
    return request.render(
        "agents",
        paginator=request.paginate(found),
        counts=counts,
        fullest=fullest,
        suspensions=_agent_suspensions(request),
    )


@pages.get("/agents/{id}")
def agent(request: SignedInRequest) -> Response:
    access = request.access
    found = access.agent(request.path["id"])
    with request.read() as tx:
        slots = activity.activity(tx, None, "day", request.zone, found.id)
        budgets = [use for use in access.budgets(tx) if use.agent == found.id]
    return request.render(
        "agent",
        agent=found,
        chart=chart(slots),
        counts=activity.summed(slots),
        rules=request.paginate([*found.rules, *found.limits], 50),
        budgets=request.paginate(budgets, 10, "budgets"),
        grants=[grant for grant in access.grants() if grant.agent_id == found.id],
        suspension=_agent_suspensions(request).get(found.id),
    )


@pages.post("/agents/{id}/suspend")
def suspend(request: SignedInRequest) -> Response:
    id = request.path["id"]
    by = request.access.stopper("agent", id, None)
    request.gateway.suspend("agent", id, by=by, reason=request.form.get("reason", ""))
    return request.redirect(url("agents", id, done="suspended"))


@pages.post("/agents/{id}/resume")
def resume(request: SignedInRequest) -> Response:
    id = request.path["id"]
    request.gateway.lift("agent", id, by=request.access.stopper("agent", id, None))
    return request.redirect(url("agents", id, done="resumed"))


@pages.get("/grants")
def grants(request: SignedInRequest) -> Response:
    return request.render("grants", paginator=request.paginate(request.access.grants()))


@pages.post("/grants/{id}/revoke")
def revoke(request: SignedInRequest) -> Response:
    request.gateway.revoke(request.access.grant(request.path["id"]).id, by=request.viewer)
    return request.redirect(url("grants", done="revoked"))
