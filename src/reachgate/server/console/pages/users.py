"""Pages for the users whom agents work for: a list, one user, and erasing their data."""

from dataclasses import replace
from typing import Any

from fastapi import Response

from reachgate.admin import erasure, queries
from reachgate.admin.logins import Logins
from reachgate.admin.models import RunFilter
from reachgate.base.errors import Misuse
from reachgate.base.phrases import phrase
from reachgate.server.console.request import PAGE_SIZE, SignedInRequest, url
from reachgate.server.console.routing import Pages

RECENT = 10
"""The runs and the approval requests that a user's page shows."""

pages = Pages(queue="users")


@pages.get("/users")
def listing(request: SignedInRequest) -> Response:
    start, after = request.search.text, request.query.get("after", "")
    found = queries.find_users(request.actor, start, after, PAGE_SIZE + 1)
    last = found[PAGE_SIZE - 1].id if len(found) > PAGE_SIZE else None
    return request.render("users", users=found[:PAGE_SIZE], after=last)


@pages.get("/user")
def user(request: SignedInRequest) -> Response:
    """Show one user. The id is in the query, as it can hold a slash."""
    id, governance, logins = request.query.get("id", ""), request.governance, Logins(request.actor)
    search = replace(request.search, runs=RunFilter.of(id))
    return request.render(
        "user",
        id=id,
        runs=queries.find_runs(request.actor, search, RECENT).items,
        approvals=governance.approvals(answered=True, limit=RECENT, user=id),
        approvals_url=url("approvals", answered=1, user=id),
        grants=[grant for grant in governance.grants() if grant.user == id],
        logins=logins.logins(user=id),
        manages=logins.manages,
    )


@pages.get("/erase")
def blank(request: SignedInRequest) -> Response:
    request.actor.require_admin()
    return request.render(
        "erase", user=request.query.get("user", ""), entry="", preview=None, problem=None
    )


@pages.post("/erase")
def preview(request: SignedInRequest) -> Response:
    """Count what an erasure covers. It is a POST, to keep the name out of the browser's history."""
    request.actor.require_admin()
    form = request.form
    given: dict[str, Any] = {"user": form.get("user", ""), "entry": form.get("context", "")}
    try:
        user, context = _subject(request)
        found = erasure.erase(request.actor, user, context, None, "", confirm=False)
    except Misuse as error:
        return request.render("erase", 422, preview=None, problem=str(error), **given)
    logins = Logins(request.actor).logins(user=user) if user else []
    return request.render("erase", preview=found, logins=logins, problem=None, **given)


@pages.post("/erase/confirm")
def erase(request: SignedInRequest) -> Response:
    request.actor.require_admin()
    if "understood" not in request.form:
        raise Misuse(phrase("Confirm that you understand that an erasure cannot be undone."))
    user, context = _subject(request)
    done = erasure.erase(request.actor, user, context, None, request.required_reason, confirm=True)
    kind = "erased_here" if done.not_revoked else "erased"
    return request.done(kind if done.complete else "partly_erased", url("erase"))


def _subject(request: SignedInRequest) -> tuple[str | None, dict[str, str]]:
    user, entry = (request.form.get(name, "").strip() for name in ("user", "context"))
    only = RunFilter.parse(user or None, [entry] if entry else [])
    return only.user, dict(only.entries)
