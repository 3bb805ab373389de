"""Held calls, and answering them."""

import json
from typing import Any

from fastapi import Response

from reachgate.admin import explain, queries
from reachgate.admin.answers import may_answer
from reachgate.base.errors import Misuse
from reachgate.base.text import quote
from reachgate.base.values import parse_json
from reachgate.policy.approvals import Approval, ApprovalState
from reachgate.server.console.request import PAGE_SIZE, SignedInRequest, url
from reachgate.server.console.routing import Pages

_RECENT_CALLS = 12
_ARGUMENT = "argument."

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
        fields={name: _field_text(value) for name, value in found.arguments.items()},
        needed=found.still_needed(request.policy.people),
    )


@pages.post("/approvals/{id}/approve")
def approve(request: SignedInRequest) -> Response:
    id = request.path["id"]
    reason, always = request.form.get("reason", ""), "always" in request.form
    seen = request.form.get("version", "")
    version = int(seen) if seen.isdecimal() and len(seen) < 10 else None
    arguments = _edited(request, request.governance.approval(id))
    moved = request.governance.approve(
        id, reason=reason, always=always, arguments=arguments, version=version
    )
    done = "approved" if moved.state is ApprovalState.APPROVED else "signed"
    return request.done(done, url("approvals", id))


@pages.post("/approvals/{id}/reject")
def reject(request: SignedInRequest) -> Response:
    id = request.path["id"]
    request.governance.reject(id, reason=request.form.get("reason", ""))
    return request.done("rejected", url("approvals", id))


def _is_plain(value: object) -> bool:
    """Whether a browser's one-line field gives this value back as it was. Others go as JSON."""
    return isinstance(value, str) and value.isprintable()


def _field_text(value: Any) -> str:
    if _is_plain(value):
        return str(value)
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def _edited(request: SignedInRequest, approval: Approval) -> dict[str, Any]:
    """The arguments that the form changes."""
    changes = {}
    for name, value in approval.arguments.items():
        text = request.form.get(_ARGUMENT + name)
        if text is not None and text != _field_text(value):
            try:
                changes[name] = text if _is_plain(value) else parse_json(text)
            except ValueError:
                message = request.language.gettext("Write %(name)s as a number, or as JSON.")
                raise Misuse(message % {"name": quote(name)}) from None
    return changes
