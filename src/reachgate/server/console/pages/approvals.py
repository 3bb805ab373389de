"""Held calls, and answering them."""

from fastapi import Response

from reachgate.gateway.approvals import may_answer
from reachgate.policy.approvals import ApprovalState
from reachgate.server.console.pages.calls import explained
from reachgate.server.console.request import PAGE_SIZE, SignedInRequest, url
from reachgate.server.console.routing import Pages
from reachgate.store import calls
from reachgate.store.calls import Selection

_RECENT_CALLS = 12

pages = Pages()


@pages.get("/approvals")
def listing(request: SignedInRequest) -> Response:
    answered, before = "answered" in request.query, request.query.get("before", "")
    with request.read() as tx:
        page = request.access.find_approvals(
            tx, request.search, PAGE_SIZE, before, pending=not answered
        )
    return request.render("approvals", page=page, answered=answered)


@pages.get("/approvals/{id}")
def approval(request: SignedInRequest) -> Response:
    found, people = request.access.approval(request.path["id"]), request.policy.people
    with request.read() as tx:
        latest = calls.latest(tx, Selection(run_id=found.trace_id), _RECENT_CALLS + 1)
        run = request.access.root_run(tx, found.trace_id)
        held = explained(request, tx, calls.get(tx, found.request_id))
    return request.render(
        "approval",
        approval=found,
        agent=request.policy.agents.get(found.agent_id),
        operation=request.policy.registry.find(found.operation),
        recent_calls=latest[:_RECENT_CALLS][::-1],
        has_earlier=len(latest) > _RECENT_CALLS,
        run=run,
        rules=held["rules"],
        may_answer=may_answer(people, found, request.viewer),
        needed=people.still_needed(found.approvers, found.approved_by),
    )


@pages.post("/approvals/{id}/approve")
def approve(request: SignedInRequest) -> Response:
    id = request.access.approval(request.path["id"]).id
    moved = request.gateway.approve(id, by=request.viewer, reason=request.form.get("reason", ""))
    done = "approved" if moved.state is ApprovalState.APPROVED else "signed"
    return request.redirect(url("approvals", id, done=done))


@pages.post("/approvals/{id}/reject")
def reject(request: SignedInRequest) -> Response:
    id = request.access.approval(request.path["id"]).id
    request.gateway.reject(id, by=request.viewer, reason=request.form.get("reason", ""))
    return request.redirect(url("approvals", id, done="rejected"))
