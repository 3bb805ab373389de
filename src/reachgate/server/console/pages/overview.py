"""The overview page: what needs attention, and the agents' recent calls."""

from fastapi import Response

from reachgate.admin import queries
from reachgate.admin.models import Search
from reachgate.audit import activity
from reachgate.server.console.chart import chart
from reachgate.server.console.request import SignedInRequest, url
from reachgate.server.console.routing import Pages

BUDGET_WARNING_SHARE = 0.8
_LISTED = 5

pages = Pages()


@pages.get("")
def overview(request: SignedInRequest) -> Response:
    if not request.is_operator:
        return request.redirect(url("approvals"))
    actor, wanted = request.actor, request.query.get("span", "")
    span = wanted if wanted in activity.SPANS else "day"
    slots = queries.count_over_time(actor, span, request.now)
    last_hour = activity.last("hour", request.now)
    budgets = [b for b in queries.budgets(actor) if queries.share_of(b) >= BUDGET_WARNING_SHARE]
    health = request.state.tool_health.results(actor)
    return request.render(
        "overview",
        span=span,
        spans=activity.SPANS,
        chart=chart(slots),
        period=activity.last(span, request.now),
        counts=activity.total_counts(slots),
        refused=queries.most_denied(actor, last_hour, _LISTED),
        last_hour=last_hour,
        waiting=queries.find_approvals(actor, Search(), _LISTED, held=True).items,
        budgets=budgets[:_LISTED],
        failing=[check for check in health.results if check.status == "failed"],
        checking=health.checking,
        suspensions=[s for s in request.governance.suspensions() if s.scope != "everything"],
        load_error=actor.sees_all and request.state.pipeline.provider.error,
    )
