"""Held calls, and answering them."""

from fastapi import Response

from reachgate.admin import explain, queries
from reachgate.admin.governance import may_answer
from reachgate.policy.approvals import ApprovalState
from reachgate.server.console.request import PAGE_SIZE, SignedInRequest, url
from reachgate.server.console.routing import Pages

_RECENT_CALLS = 12

pages = Pages(for_users=True)


@pages.get("/approvals")
def listing(request: SignedInRequest) -> Response:
    answered, before = "answered" in request.query, request.query.get("before", "")
    page = queries.find_approvals(
        request.actor, request.search, PAGE_SIZE, before, held=not answered
    )
    return request.render("approvals", page=page, answered=answered)


@pages.get("/approvals/{id}")
def approval(request: SignedInRequest) -> Response:
    found, people = request.governance.approval(request.path["id"]), request.actor.people
    latest = queries.calls_before(request.actor, found, _RECENT_CALLS + 1)
    return request.render(
        "approval",
        approval=found,
        agent=request.policy.agents.get(found.agent_id),
        operation=request.policy.registry.find(found.operation),
        recent_calls=latest[:_RECENT_CALLS][::-1],
        has_earlier=len(latest) > _RECENT_CALLS,
        run=queries.find_root_run(request.actor, found.trace_id),
        rules=explain.rules_of_approval(request.actor, found),
        may_answer=may_answer(people, found, request.viewer),
        needed=found.still_needed(request.policy.people),
    )


@pages.post("/approvals/{id}/approve")
def approve(request: SignedInRequest) -> Response:
    id = request.path["id"]
    reason, always = request.form.get("reason", ""), "always" in request.form
    moved = request.governance.approve(id, reason=reason, always=always)
    done = "approved" if moved.state is ApprovalState.APPROVED else "signed"
    return request.redirect(url("approvals", id, done=done))


@pages.post("/approvals/{id}/reject")
def reject(request: SignedInRequest) -> Response:
    id = request.path["id"]
    request.governance.reject(id, reason=request.form.get("reason", ""))
    return request.redirect(url("approvals", id, done="rejected"))
