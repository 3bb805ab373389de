"""Checks on every console request: the concurrency limit, the session and the CSRF token."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams

from reachgate.admin.actor import Actor
from reachgate.base.errors import NotPermitted
from reachgate.base.phrases import phrase
from reachgate.server.console.forms import act_once
from reachgate.server.console.notices import NOTICE_COOKIE, Notice
from reachgate.server.console.request import (
    NOTICE_SECONDS,
    ROOT,
    SESSION_COOKIE,
    AnonymousRequest,
    SignedInRequest,
    url,
)
from reachgate.server.http import errors, load_shedding
from reachgate.server.http.state import app_state
from reachgate.server.process.logs import about_request

MAX_CONCURRENT_PAGES = 4
"""Anyone can request a page, so pages must not use up the threads that calls need."""
MAX_WAITING_PAGES = 100

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; script-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
Handler = TypeVar("Handler", bound=Callable[[Any], Response])


class Pages:
    """Routes whose handlers run in a thread. Only public ones get an `AnonymousRequest`."""

    def __init__(self, *, public: bool = False, for_users: bool = False, queue: str = "") -> None:
        """`for_users` lets in people who have no role. Pages that can be slow name a `queue`."""
        self._for_users, self._queue = for_users, queue
        self.router = APIRouter(prefix=ROOT)
        self._public = public

    def get(self, path: str) -> Callable[[Handler], Handler]:
        return lambda handler: self._add("GET", path, handler)

    def post(self, path: str) -> Callable[[Handler], Handler]:
        return lambda handler: self._add("POST", path, handler)

    def _add(self, method: str, path: str, handler: Handler) -> Handler:
        async def endpoint(http: Request) -> Response:
            state, shared = app_state(http.scope), http.app.state
            if not hasattr(shared, "console_limiters"):
                shared.console_limiters = defaultdict(_PageLimiter)
            anonymous = AnonymousRequest(http, state, _form(await http.body()))
            async with shared.console_limiters[self._queue]:
                anonymous.project = await state.pipeline.project()
                response = await run_in_threadpool(self._answer, anonymous, handler)
            response.headers.update(HEADERS)
            return response

        self.router.add_api_route(path, endpoint, methods=[method])
        return handler

    def _answer(self, anonymous: AnonymousRequest, handler: Callable[[Any], Response]) -> Response:
        request, http = anonymous, anonymous.http
        try:
            given = (*anonymous.query.multi_items(), *anonymous.form.multi_items())
            if "\0" in http.scope["path"] or any("\0" in value for _, value in given):
                raise errors.Rejection(400, phrase("A URL or a form cannot hold a NUL character."))
            if http.method == "POST" and not _is_same_origin(anonymous):
                raise NotPermitted(anonymous.language.gettext("That form came from another site."))
            if self._public:
                return handler(anonymous)
            if (known := _signed_in(anonymous)) is None:
                return _to_sign_in(anonymous)
            request = known
            if not (self._for_users or known.actor.has_role):
                if http.scope["path"] == ROOT:
                    return known.redirect(url("approvals"))
                raise NotPermitted(known.language.gettext("You can see only your own requests."))
            if http.method == "GET":
                return handler(known)
            known.require_token()
            return act_once(known, handler)
        except Exception as error:
            answer = errors.answer(error, anonymous.state.pipeline.secrets.mask, anonymous.describe)
            status, detail = answer.status_code, json.loads(bytes(answer.body))["detail"]
            # The signed-in menu reads the store, which may be the cause of the error.
            return (request if status < 500 else anonymous).render(
                "problem", status, code=status, detail=detail, back=request.referring_page
            )


class _PageLimiter:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(MAX_CONCURRENT_PAGES)
        self._waiting = 0

    async def __aenter__(self) -> None:
        if self._waiting >= MAX_WAITING_PAGES:
            raise load_shedding.busy()
        self._waiting += 1
        try:
            await self._slots.acquire()
        finally:
            self._waiting -= 1

    async def __aexit__(self, *_: object) -> None:
        self._slots.release()


def _form(body: bytes) -> QueryParams:
    """Parse a form's body. Browsers send each line break as CRLF, which becomes LF here."""
    return QueryParams(body.decode("latin-1").replace("%0D%0A", "%0A"))


def _to_sign_in(anonymous: AnonymousRequest) -> Response:
    """Ask for a sign-in. The page of a form that came too late says so, and keeps its reason."""
    is_form = anonymous.http.method == "POST"
    wanted = anonymous.referring_page if is_form else anonymous.current_url
    response = anonymous.redirect(url("sign-in", next=wanted if wanted != ROOT else None))
    if is_form:
        notice = Notice("signed_out", wanted, anonymous.form.get("reason", ""))
        anonymous.set_cookie(response, NOTICE_COOKIE, notice.encode(), NOTICE_SECONDS)
    return response


def _signed_in(anonymous: AnonymousRequest) -> SignedInRequest | None:
    secret = anonymous.http.cookies.get(SESSION_COOKIE)
    if not (found := secret and anonymous.sessions.identify(secret)):
        return None
    identity, now = found
    if (about := about_request.get(None)) is not None:
        about.update(kind=identity.kind, name=identity.name, key_id=identity.key_id)
    actor = Actor(anonymous.state.deployment, identity, anonymous.project)
    return SignedInRequest(anonymous, actor, now)


def _is_same_origin(anonymous: AnonymousRequest) -> bool:
    """Whether the console sent the form. Over plain HTTP, browsers omit Sec-Fetch-Site."""
    headers = anonymous.http.headers
    if site := headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    own = headers.get("host"), urlsplit(anonymous.state.url(anonymous.http.scope)).netloc
    return "origin" not in headers or headers["origin"].partition("://")[2] in own
