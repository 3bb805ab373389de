"""What needs a person now, and how the agents have been doing."""

from datetime import timedelta

from fastapi import Response

from reachgate.audit import activity
from reachgate.server.console import health
from reachgate.server.console.chart import chart
from reachgate.server.console.queries import share_of
from reachgate.server.console.request import SignedInRequest
from reachgate.server.console.routing import Pages
from reachgate.store.browsing import Search

NEARLY_SPENT = 0.8
_LISTED = 5

pages = Pages()


@pages.get("")
def overview(visit: SignedInRequest) -> Response:
    access, wanted = visit.access, visit.query.get("span", "")
    span = wanted if wanted in activity.SPANS else "day"
    with visit.read() as tx:
        slots = activity.activity(tx, access.sight, span, visit.zone)
        refused = activity.most_refused(tx, access.sight, tx.now - timedelta(hours=1), _LISTED)
        waiting = access.find_approvals(tx, Search(), _LISTED, "", pending=True)
        budgets = [use for use in access.budgets(tx) if share_of(use) >= NEARLY_SPENT]
    symptoms = health.symptoms(visit)
    return visit.render(
        "overview",
        span=span,
        spans=activity.SPANS,
        chart=chart(slots),
        counts=activity.summed(slots),
        refused=refused,
        waiting=waiting.items,
        budgets=budgets[:_LISTED],
        failing=symptoms and [symptom for symptom in symptoms if symptom.status == "failed"],
        stops=access.suspensions(),
        load_error=access.sees_all and visit.served.pipeline.source.error,
    )
