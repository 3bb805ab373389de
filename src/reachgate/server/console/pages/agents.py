"""Agents, their grants, and stopping them."""

from fastapi import Response

from reachgate.audit import activity
from reachgate.policy.facts import Suspension
from reachgate.server.console.chart import chart
from reachgate.server.console.request import SignedInRequest, url
from reachgate.server.console.routing import Pages
from reachgate.store import browsing

pages = Pages()


def _stops(visit: SignedInRequest) -> dict[str, Suspension]:
    return {stop.target: stop for stop in visit.access.suspensions() if stop.scope == "agent"}


@pages.get("/agents")
def listing(visit: SignedInRequest) -> Response:
    access, wanted = visit.access, visit.search.text.lower()
    found = [
        agent
        for agent in access.agents.values()
        if wanted in f"{agent.id} {agent.spec.name or ''} {agent.spec.owner or ''}".lower()
    ]
    since = activity.start_of("day", visit.now, visit.zone)
    with visit.read() as tx:
        counts = browsing.count_by_agent(tx, access.sight, since)
        fullest = {use.agent: use for use in reversed(access.budgets(tx))}
    return visit.render(
        "agents", leaf=visit.leaf(found), counts=counts, fullest=fullest, stops=_stops(visit)
    )


@pages.get("/agents/{id}")
def agent(visit: SignedInRequest) -> Response:
    access = visit.access
    found = access.agent(visit.path["id"])
    with visit.read() as tx:
        slots = activity.activity(tx, None, "day", visit.zone, found.id)
        budgets = [use for use in access.budgets(tx) if use.agent == found.id]
    return visit.render(
        "agent",
        agent=found,
        chart=chart(slots),
        counts=activity.summed(slots),
        rules=visit.leaf([*found.rules, *found.limits], 50),
        budgets=visit.leaf(budgets, 10, "budgets"),
        grants=[grant for grant in access.grants() if grant.agent_id == found.id],
        stop=_stops(visit).get(found.id),
    )


@pages.post("/agents/{id}/suspend")
def suspend(visit: SignedInRequest) -> Response:
    id = visit.path["id"]
    by = visit.access.stopper("agent", id, None)
    visit.gateway.suspend("agent", id, by=by, reason=visit.form.get("reason", ""))
    return visit.redirect(url("agents", id, done="suspended"))


@pages.post("/agents/{id}/resume")
def resume(visit: SignedInRequest) -> Response:
    id = visit.path["id"]
    visit.gateway.lift("agent", id, by=visit.access.stopper("agent", id, None))
    return visit.redirect(url("agents", id, done="resumed"))


@pages.get("/grants")
def grants(visit: SignedInRequest) -> Response:
    return visit.render("grants", leaf=visit.leaf(visit.access.grants()))


@pages.post("/grants/{id}/revoke")
def revoke(visit: SignedInRequest) -> Response:
    visit.gateway.revoke(visit.access.grant(visit.path["id"]).id, by=visit.me)
    return visit.redirect(url("grants", done="revoked"))
