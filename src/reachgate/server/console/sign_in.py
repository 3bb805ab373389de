"""Signing in and out, choosing a language, and the files that every page loads."""

from fastapi import APIRouter, Response

from reachgate.base.errors import NotFound
from reachgate.server.auth import sessions
from reachgate.server.console.i18n import negotiate_language
from reachgate.server.console.request import (
    LANGUAGE_COOKIE,
    ROOT,
    SESSION_COOKIE,
    AnonymousRequest,
    SignedInRequest,
    asset,
    url,
)
from reachgate.server.console.routing import Pages, local_address
from reachgate.store.tables import sessions as stored_sessions

_YEAR = 365 * 86400
_TYPES = {"console.css": "text/css", "icon.svg": "image/svg+xml"}

public, private, elsewhere = Pages(public=True), Pages(), Pages()


@public.get("/sign-in")
def ask(visit: AnonymousRequest) -> Response:
    """Opening a link does not use it up: chats and mail filters open links to preview them."""
    if not (link := visit.query.get("link")):
        return visit.render("sign_in", invited=None, problem=None)
    with visit.read() as tx:
        key = sessions.holder(tx, visit.policy, "link", link)
    return (
        visit.render("sign_in", invited=key.name, problem=None) if key else _refuse(visit, "link")
    )


@public.post("/sign-in")
def sign_in(visit: AnonymousRequest) -> Response:
    link, store = visit.form.get("link"), visit.served.pipeline.store
    with visit.read() as tx:  # So that a wrong guess costs no write.
        if link:
            key = sessions.holder(tx, visit.policy, "link", link)
        else:
            key = sessions.person_with(tx, visit.policy, visit.form.get("key", "").strip())
    secret = key and store.write(
        lambda tx: sessions.redeem(tx, visit.policy, link) if link else sessions.begin(tx, key.id)
    )
    if not secret:
        return _refuse(visit, "link" if link else "key")
    response = visit.redirect(local_address(visit.query.get("next", ROOT)))
    visit.set_cookie(response, SESSION_COOKIE, secret, int(sessions.SESSION_LIFE.total_seconds()))
    return response


def _refuse(visit: AnonymousRequest, problem: str) -> Response:
    return visit.render("sign_in", 403, invited=None, problem=problem)


@private.post("/sign-out")
def sign_out(visit: SignedInRequest) -> Response:
    secret = visit.request.cookies[SESSION_COOKIE]
    visit.served.pipeline.store.write(lambda tx: stored_sessions.end(tx, "session", secret))
    response = visit.redirect(url("sign-in"))
    visit.set_cookie(response, SESSION_COOKIE, "", 0)
    return response


@public.get("/language")
def choose_language(visit: AnonymousRequest) -> Response:
    response = visit.redirect(local_address(visit.query.get("next", ROOT)))
    visit.set_cookie(
        response, LANGUAGE_COOKIE, negotiate_language(visit.query.get("to"), ""), _YEAR
    )
    return response


@public.get("/static/{name}")
def static(visit: AnonymousRequest) -> Response:
    if (name := visit.path["name"]) not in _TYPES:
        return missing(visit)
    content, version = asset(name)
    seconds = _YEAR if visit.query.get("v") == version else 3600
    return Response(content, 200, {"Cache-Control": f"max-age={seconds}"}, _TYPES[name])


@elsewhere.get("/{rest:path}")
def missing(visit: AnonymousRequest) -> Response:
    if (path := visit.request.scope["path"]).endswith("/"):
        return visit.redirect(local_address(path.rstrip("/")))
    raise NotFound(visit.language.gettext("There is no such page."))


router = APIRouter()
router.include_router(public.router)
router.include_router(private.router)
