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

public, private, fallback = Pages(public=True), Pages(), Pages()


@public.get("/sign-in")
def ask(request: AnonymousRequest) -> Response:
    """Show the sign-in form. This does not use up a link, as chat apps open links to preview."""
    if not (link := request.query.get("link")):
        return request.render("sign_in", invited=None, problem=None)
    with request.read() as tx:
        key = sessions.holder(tx, request.policy, "link", link)
    return (
        request.render("sign_in", invited=key.name, problem=None)
        if key
        else _refuse(request, "link")
    )


@public.post("/sign-in")
def sign_in(request: AnonymousRequest) -> Response:
    link, store = request.form.get("link"), request.state.pipeline.store
    with request.read() as tx:  # So that a wrong guess costs no write.
        if link:
            key = sessions.holder(tx, request.policy, "link", link)
        else:
            key = sessions.person_with(tx, request.policy, request.form.get("key", "").strip())
    secret = key and store.write(
        lambda tx: sessions.redeem(tx, request.policy, link) if link else sessions.begin(tx, key.id)
    )
    if not secret:
        return _refuse(request, "link" if link else "key")
    response = request.redirect(local_address(request.query.get("next", ROOT)))
    request.set_cookie(response, SESSION_COOKIE, secret, int(sessions.SESSION_LIFE.total_seconds()))
    return response


def _refuse(request: AnonymousRequest, problem: str) -> Response:
    return request.render("sign_in", 403, invited=None, problem=problem)


@private.post("/sign-out")
def sign_out(request: SignedInRequest) -> Response:
    secret = request.http.cookies[SESSION_COOKIE]
    request.state.pipeline.store.write(lambda tx: stored_sessions.end(tx, "session", secret))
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
router.include_router(private.router)
