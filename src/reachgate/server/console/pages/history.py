"""The history page: who suspended, granted, answered or published what, when and why."""

from fastapi import Response

from reachgate.admin import history
from reachgate.server.console.request import PAGE_SIZE, SignedInRequest
from reachgate.server.console.routing import Pages

pages = Pages()


@pages.get("/history")
def listing(request: SignedInRequest) -> Response:
    topic, by = (request.query.get(name, "").strip() for name in ("topic", "by"))
    before = request.query_int("before")
    page = history.find_acts(request.actor, request.search, PAGE_SIZE, before, topic=topic, by=by)
    return request.render("history", page=page, topic=topic, by=by)
