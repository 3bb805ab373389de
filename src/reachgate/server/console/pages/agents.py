"""Pages for agents and their suspensions."""

from typing import cast

from fastapi import Response

from reachgate.admin import queries
from reachgate.audit import activity
from reachgate.base.errors import NotFound
from reachgate.base.phrases import phrase
from reachgate.base.text import quote
from reachgate.policy.facts import Scope, Suspension
from reachgate.server.console.chart import chart
from reachgate.server.console.request import SignedInRequest, url
from reachgate.server.console.routing import Pages

pages = Pages()


def _agent_suspensions(request: SignedInRequest) -> dict[str, Suspension]:
    return {
        suspension.target: suspension
        for suspension in request.governance.suspensions()
        if suspension.scope == "agent"
    }


@pages.get("/agents")
def listing(request: SignedInRequest) -> Response:
    wanted = request.search.text.lower()
    found = [
        agent
        for agent in request.own_agents.values()
        if wanted in f"{agent.id} {agent.spec.name or ''} {agent.spec.owner or ''}".lower()
    ]
    return request.render(
        "agents",
        paginator=request.paginate(found),
        period=(period := activity.last("day", request.now)),
        counts=queries.count_by_agent(request.actor, period),
        fullest={use.agent: use for use in reversed(queries.budgets(request.actor))},
        suspensions=_agent_suspensions(request),
    )


@pages.get("/agents/{id}")
def agent(request: SignedInRequest) -> Response:
    if (found := request.own_agents.get(request.path["id"])) is None:
        raise NotFound(phrase("There is no agent %(path)s.", path=quote(request.path["id"])))
    slots = queries.count_over_time(request.actor, "day", request.now, found.id)
    budgets = [use for use in queries.budgets(request.actor) if use.agent == found.id]
    return request.render(
        "agent",
        agent=found,
        chart=chart(slots),
        period=activity.last("day", request.now),
        counts=activity.total_counts(slots),
        rules=request.paginate([*found.rules, *found.limits], 50),
        budgets=request.paginate(budgets, 10, "budgets"),
        grants=[grant for grant in request.governance.grants() if grant.agent_id == found.id],
        suspension=_agent_suspensions(request).get(found.id),
    )


@pages.post("/agents/{id}/suspend")
def suspend(request: SignedInRequest) -> Response:
    id = request.path["id"]
    request.governance.suspend("agent", id, reason=request.required_reason)
    return request.done("suspended", url("agents", id))


@pages.post("/suspend")
def suspend_everything(request: SignedInRequest) -> Response:
    request.governance.suspend("everything", reason=request.required_reason)
    return request.done("suspended", request.referring_page)


@pages.post("/resume")
def resume(request: SignedInRequest) -> Response:
    """End a suspension of any scope, from the page that shows its banner."""
    form = request.form
    request.governance.lift(cast(Scope, form.get("scope", "")), form.get("target"))
    return request.done(
        "still_suspended" if request.global_suspension else "resumed", request.referring_page
    )
