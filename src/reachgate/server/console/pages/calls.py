"""Pages for calls and their decisions."""

import contextlib
from typing import Any

from fastapi import Response

from reachgate.admin import queries
from reachgate.admin.explanations.causes import causes_of
from reachgate.admin.models import RecordedCall
from reachgate.admin.proposals import wants_grant
from reachgate.base.enums import Verdict
from reachgate.base.errors import NotFound
from reachgate.server.console.request import PAGE_SIZE, SignedInRequest
from reachgate.server.console.routing import Pages

pages = Pages()


def explained(request: SignedInRequest, call: RecordedCall) -> dict[str, Any]:
    """Return a call with what decided it."""
    approval = None
    if call.disposition is Verdict.ASK and call.approval_id:
        with contextlib.suppress(NotFound):
            approval = request.governance.approval(call.approval_id)
    return {
        "call": call,
        "approval": approval,
        "run": queries.find_root_run(request.actor, call.trace_id),
        "causes": causes_of(request.actor, call),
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
    decision, result = explained(request, found), queries.result_of(request.actor, found)
    return request.render("call", call=found, decision=decision, result=result)
