"""Signing in and out, choosing a language, and the files that every page loads."""

from fastapi import APIRouter, Response

from reachgate.admin.keys import SESSION_LIFE
from reachgate.base.errors import NotFound
from reachgate.server.console.i18n import negotiate_language
from reachgate.server.console.request import (
    LANGUAGE_COOKIE,
    ROOT,
    SESSION_COOKIE,
    AnonymousRequest,
    asset,
    local_address,
    url,
)
from reachgate.server.console.routing import Pages

_YEAR = 365 * 86400
_TYPES = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}

public, fallback = Pages(public=True), Pages(for_users=True)


@public.get("/sign-in")
def ask(request: AnonymousRequest) -> Response:
    """Show the sign-in form. This does not use up a link, as chat apps open links to preview."""
    if not (link := request.query.get("link")):
        return request.render("sign_in", invited=None, problem=None)
    if (key := request.sessions.key_of_link(link)) is None:
        return refuse(request, "link")
    return request.render("sign_in", invited=key.name, problem=None)


@public.post("/sign-in")
def sign_in(request: AnonymousRequest) -> Response:
    nonce = request.form.get("nonce", "")
    if link := request.form.get("link"):
        secret = request.sessions.sign_in_by_link(link, nonce)
    else:
        secret = request.sessions.sign_in_by_key(request.form.get("key", "").strip(), nonce)
    if not secret:
        return refuse(request, "link" if link else "key")
    return enter(request, secret, local_address(request.query.get("next", ROOT)))


def enter(
    request: AnonymousRequest,
    session: str,
    address: str,
    seconds: float = SESSION_LIFE.total_seconds(),
) -> Response:
    """Give the browser its new session, and send it to a page."""
    response = request.redirect(address)
    request.set_cookie(response, SESSION_COOKIE, session, int(seconds))
    return response


def refuse(request: AnonymousRequest, problem: str, cause: str = "", status: int = 403) -> Response:
    return request.render("sign_in", status, invited=None, problem=problem, cause=cause)


@public.post("/sign-out")
def sign_out(request: AnonymousRequest) -> Response:
    """End the session. It is no error if that has ended already."""
    session = request.http.cookies.get(SESSION_COOKIE)
    if session and request.sessions.identify(session):
        request.require_token()
        request.sessions.sign_out(session)
    response = request.redirect(url("sign-in"))
    request.set_cookie(response, SESSION_COOKIE, "", 0)
    return response


@public.get("/language")
def choose_language(request: AnonymousRequest) -> Response:
    response = request.redirect(local_address(request.query.get("next", ROOT)))
    request.set_cookie(
        response, LANGUAGE_COOKIE, negotiate_language(request.query.get("to"), ""), _YEAR
    )
    return response


@public.get("/static/{name}")
def static(request: AnonymousRequest) -> Response:
    if (name := request.path["name"]) not in _TYPES:
        return missing(request)
    content, version = asset(name)
    seconds = _YEAR if request.query.get("v") == version else 3600
    return Response(content, 200, {"Cache-Control": f"max-age={seconds}"}, _TYPES[name])


@fallback.get("/{rest:path}")
def missing(request: AnonymousRequest) -> Response:
    if (path := request.http.scope["path"]).endswith("/"):
        return request.redirect(local_address(path.rstrip("/")))
    raise NotFound(request.language.gettext("There is no such page."))


router = APIRouter()
router.include_router(public.router)
