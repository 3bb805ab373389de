"""Held calls, and answering them."""

import contextlib
import json
from typing import Any

from fastapi import Response

from reachgate.admin import explain, queries
from reachgate.admin.approval_queue import exclusion, may_reject, needs, obstacle, run_so_far
from reachgate.base.errors import Misuse, NotFound
from reachgate.base.text import quote
from reachgate.base.values import parse_json
from reachgate.policy.approvals import Approval, ApprovalState
from reachgate.server.console.filters import contains_hidden
from reachgate.server.console.request import PAGE_SIZE, SignedInRequest, url
from reachgate.server.console.routing import Pages

_RECENT_CALLS = 12
_ARGUMENT = "argument."
_MAX_FIELD_LENGTH = 4000
"""A longer argument cannot be edited here, as a form has a limit on its size."""

pages = Pages(for_users=True)


@pages.get("/approvals")
def listing(request: SignedInRequest) -> Response:
    actor, queue, query = request.actor, request.approval_queue, request.query
    if "answered" in query:
        tab = "answered"
    elif (tab := query.get("for", "")) not in ("me", "others"):
        is_search = any(value for name, value in query.items() if name != "before")
        tab = "all" if is_search else "others" if queue.others and not queue.mine else "me"

    def is_in_tab(approval: Approval) -> bool:
        return tab in ("answered", "all") or needs(actor, approval) == (tab == "me")

    before, held = query.get("before", ""), tab != "answered"
    page = queries.find_approvals(
        actor, request.search, PAGE_SIZE, before, held=held, keep=is_in_tab
    )
    if before and not (page.items or page.older):  # All of this page has been answered since.
        return request.redirect(request.url_with(before=None))
    return request.render("approvals", page=page, tab=tab, answered=_just_answered(request))


@pages.get("/approvals/{id}")
def approval(request: SignedInRequest) -> Response:
    return _show(request, request.governance.approval(request.path["id"]))


def _show(request: SignedInRequest, found: Approval, problem: str | None = None) -> Response:
    actor = request.actor
    operation = request.policy.registry.find(found.operation)
    recent_calls, has_earlier = run_so_far(actor, found, _RECENT_CALLS)
    may_approve, bound = needs(actor, found), operation.spec.bind if operation else {}
    fields = {
        name: request.form.get(_ARGUMENT + name, text)
        for name, value in found.arguments.items()
        if name not in bound and _is_plain(name)
        if len(text := _field_text(value)) <= _MAX_FIELD_LENGTH
    }
    return request.render(
        "approval",
        422 if problem else 200,
        approval=found,
        problem=problem,
        answered=_just_answered(request),
        following=request.approval_queue.after(found),
        agent=request.policy.agents.get(found.agent_id),
        operation=operation,
        recent_calls=recent_calls,
        has_earlier=has_earlier,
        run=queries.find_root_run(actor, found.trace_id),
        rules=explain.rules_of_approval(actor, found),
        needed=found.still_needed(request.policy.people),
        obstacle=obstacle(actor, found),
        exclusion=exclusion(actor, found),
        may_approve=may_approve,
        may_reject=may_reject(actor, found),
        fields=fields,
        is_editing=may_approve and ("edit" in request.query or problem is not None),
    )


@pages.post("/approvals/{id}/approve")
def approve(request: SignedInRequest) -> Response:
    found, form = request.governance.approval(request.path["id"]), request.form
    seen = form.get("version", "")
    version = int(seen) if seen.isdecimal() and len(seen) < 10 else None
    is_edit = any(name.startswith(_ARGUMENT) for name in form)
    if request.viewer in found.approved_by and not (is_edit or needs(request.actor, found)):
        return request.done("repeated", url("approvals", found.id))
    try:
        moved = request.governance.approve(
            found.id,
            reason=form.get("reason", ""),
            always="always" in form,
            arguments=_edited(request, found),
            version=version,
        )
    except Misuse as error:
        if not (is_edit and version == found.version and needs(request.actor, found)):
            raise
        return _show(request, found, request.describe(error))  # What was typed stays.
    if moved.state is ApprovalState.PENDING:
        return _go_on(request, "signed", moved)
    if obstacle(request.actor, moved):
        return request.done("cannot_run", url("approvals", moved.id))
    return _go_on(request, "approved", moved)


@pages.post("/approvals/{id}/reject")
def reject(request: SignedInRequest) -> Response:
    found = request.governance.approval(request.path["id"])
    if found.rejected_by == request.viewer:
        return request.done("repeated", url("approvals", found.id))
    moved = request.governance.reject(found.id, reason=request.form.get("reason", ""))
    return _go_on(request, "rejected", moved)


def _go_on(request: SignedInRequest, kind: str, answered: Approval) -> Response:
    """Go to the next request that needs this person, or else to their empty queue."""
    following = request.approval_queue.after(answered)
    address = url("approvals", following.id) if following else url("approvals", **{"for": "me"})
    return request.done(kind, address, answered.id)


def _just_answered(request: SignedInRequest) -> Approval | None:
    """The request that this page's banner is about."""
    if (notice := request.notice) and notice.kind in ("approved", "signed", "rejected"):
        with contextlib.suppress(NotFound):
            return request.governance.approval(notice.subject)
    return None


def _is_plain(value: object) -> bool:
    """Whether a browser's one-line field gives this value back as it was. Others go as JSON."""
    return isinstance(value, str) and value.isprintable() and not contains_hidden(value)


def _field_text(value: Any) -> str:
    if _is_plain(value):
        return str(value)
    text = json.dumps(value, ensure_ascii=False)
    return text if _is_plain(text) else json.dumps(value)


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
