"""Held calls, and answering them."""

import contextlib
import hashlib
import json
from typing import Any

from fastapi import Response

from reachgate.admin import queries
from reachgate.admin.approvals.answers import always_covers
from reachgate.admin.approvals.edits import EditRefused, check_edit
from reachgate.admin.approvals.queue import (
    exclusion,
    kept_grants,
    may_keep,
    may_reject,
    needs,
    obstacle,
    run_so_far,
)
from reachgate.admin.explanations import causes, explain
from reachgate.base.enums import Verdict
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


def _show(
    request: SignedInRequest, found: Approval, error: Misuse | None = None, anyway: str = ""
) -> Response:
    """Show a request. With an `error`, its edit form is back, with what was typed."""
    actor, refusal = request.actor, error.decision if isinstance(error, EditRefused) else None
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
        422 if error else 200,
        approval=found,
        problem=error and request.describe(error),
        refusal=error if refusal else None,
        refusing=explain.rules_behind(
            request.policy, [found.agent_id], found.operation, refusal.rules
        )
        if refusal and refusal.rules and actor.sees(found.agent_id, found.operation)
        else [],
        anyway=anyway,
        answered=_just_answered(request),
        following=request.approval_queue.after(found),
        agent=request.policy.agents.get(found.agent_id),
        operation=operation,
        recent_calls=recent_calls,
        has_earlier=has_earlier,
        run=queries.find_root_run(actor, found.trace_id),
        rules=causes.rules_of_approval(actor, found),
        needed=found.still_needed(request.policy.people),
        obstacle=obstacle(actor, found),
        exclusion=exclusion(actor, found),
        may_approve=may_approve,
        may_reject=may_reject(actor, found),
        may_keep=may_keep(actor, found),
        grants=kept_grants(actor, found),
        fields=fields,
        is_editing=may_approve and ("edit" in request.query or error is not None),
    )


@pages.post("/approvals/{id}/approve")
def approve(request: SignedInRequest) -> Response:
    found, form = request.governance.approval(request.path["id"]), request.form
    seen = form.get("version", "")
    version = int(seen) if seen.isdecimal() and len(seen) < 10 else None
    is_edit = any(name.startswith(_ARGUMENT) for name in form)
    if request.viewer in found.approved_by and not (is_edit or needs(request.actor, found)):
        return request.done("repeated", url("approvals", found.id))
    if "always" in form and "confirmed" not in form and may_keep(request.actor, found):
        covers, refusal = always_covers(found).values(), obstacle(request.actor, found)
        return request.render("always", approval=found, covers=covers, obstacle=refusal)
    is_editable = is_edit and version == found.version and needs(request.actor, found)
    try:
        changes = _edited(request, found)
        if is_editable and (warning := _warn_of_refusal(request, found, changes)):
            return warning
        moved = request.governance.approve(
            found.id,
            reason=form.get("reason", ""),
            always="always" in form,
            arguments=changes,
            version=version,
        )
    except Misuse as error:
        if not is_editable:
            raise
        return _show(request, found, error)
    if moved.state is ApprovalState.PENDING:
        return _go_on(request, "signed", moved)
    if obstacle(request.actor, moved):
        return request.done("cannot_run", url("approvals", moved.id))
    return _go_on(request, "always" if "always" in form else "approved", moved)


def _warn_of_refusal(
    request: SignedInRequest, found: Approval, changes: dict[str, Any]
) -> Response | None:
    """The form again, if the edited call is refused for now and its approver was not told so."""
    edit = check_edit(request.actor, found, changes)
    digest = hashlib.sha256(json.dumps(changes).encode()).hexdigest()
    if edit and edit.decision.verdict is Verdict.DENY and request.form.get("anyway") != digest:
        return _show(request, found, EditRefused(edit.decision), anyway=digest)
    return None


@pages.post("/approvals/{id}/revoke")
def revoke(request: SignedInRequest) -> Response:
    """Undo an "always". An approver who owns nothing has no other page with their grant."""
    found = request.governance.approval(request.path["id"])
    if not (grants := kept_grants(request.actor, found)):
        return request.done("repeated", url("approvals", found.id))
    for grant in grants:
        request.governance.revoke(grant.id)
    return request.done("revoked", url("approvals", found.id))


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
    if (notice := request.notice) and notice.kind in ("approved", "always", "signed", "rejected"):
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
