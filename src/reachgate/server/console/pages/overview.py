"""The overview page: what needs attention, and the agents' recent calls."""

from datetime import timedelta

from fastapi import Response

from reachgate.audit import activity
from reachgate.server.console import health
from reachgate.server.console.chart import chart
from reachgate.server.console.queries import share_of
from reachgate.server.console.request import SignedInRequest
from reachgate.server.console.routing import Pages
from reachgate.store.browsing import Search

BUDGET_WARNING_SHARE = 0.8
_LISTED = 5

pages = Pages()


@pages.get("")
def overview(request: SignedInRequest) -> Response:
    access, wanted = request.access, request.query.get("span", "")
    span = wanted if wanted in activity.SPANS else "day"
    with request.read() as tx:
        slots = activity.activity(tx, access.visibility, span, request.zone)
        refused = activity.most_refused(tx, access.visibility, tx.now - timedelta(hours=1), _LISTED)
        waiting = access.find_approvals(tx, Search(), _LISTED, "", pending=True)
        budgets = [use for use in access.budgets(tx) if share_of(use) >= BUDGET_WARNING_SHARE]
    checks = health.check_results(request)
    return request.render(
        "overview",
        span=span,
        spans=activity.SPANS,
        chart=chart(slots),
        counts=activity.summed(slots),
        refused=refused,
        waiting=waiting.items,
        budgets=budgets[:_LISTED],
        failing=checks and [check for check in checks if check.status == "failed"],
        suspensions=access.suspensions(),
        load_error=access.sees_all and request.state.pipeline.source.error,
    )
