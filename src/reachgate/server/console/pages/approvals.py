"""Held calls, and answering them."""

from fastapi import Response

from reachgate.gateway.approvals import may_answer
from reachgate.policy.approvals import ApprovalState
from reachgate.server.console.pages.calls import explained
from reachgate.server.console.request import PAGE_SIZE, SignedInRequest, url
from reachgate.server.console.routing import Pages
from reachgate.store import calls
from reachgate.store.calls import Selection

_SO_FAR = 12

pages = Pages()


@pages.get("/approvals")
def listing(visit: SignedInRequest) -> Response:
    answered, before = "answered" in visit.query, visit.query.get("before", "")
    with visit.read() as tx:
        page = visit.access.find_approvals(
            tx, visit.search, PAGE_SIZE, before, pending=not answered
        )
    return visit.render("approvals", page=page, answered=answered)


@pages.get("/approvals/{id}")
def approval(visit: SignedInRequest) -> Response:
    found, people = visit.access.approval(visit.path["id"]), visit.policy.people
    with visit.read() as tx:
        latest = calls.latest(tx, Selection(run_id=found.trace_id), _SO_FAR + 1)
        run = visit.access.root_run(tx, found.trace_id)
        held = explained(visit, tx, calls.get(tx, found.request_id))
    return visit.render(
        "approval",
        approval=found,
        agent=visit.policy.agents.get(found.agent_id),
        operation=visit.policy.registry.find(found.operation),
        so_far=latest[:_SO_FAR][::-1],
        has_earlier=len(latest) > _SO_FAR,
        run=run,
        rules=held["rules"],
        may_answer=may_answer(people, found, visit.me),
        needed=people.still_needed(found.approvers, found.approved_by),
    )


@pages.post("/approvals/{id}/approve")
def approve(visit: SignedInRequest) -> Response:
    id = visit.access.approval(visit.path["id"]).id
    moved = visit.gateway.approve(id, by=visit.me, reason=visit.form.get("reason", ""))
    done = "approved" if moved.state is ApprovalState.APPROVED else "signed"
    return visit.redirect(url("approvals", id, done=done))


@pages.post("/approvals/{id}/reject")
def reject(visit: SignedInRequest) -> Response:
    id = visit.access.approval(visit.path["id"]).id
    visit.gateway.reject(id, by=visit.me, reason=visit.form.get("reason", ""))
    return visit.redirect(url("approvals", id, done="rejected"))
