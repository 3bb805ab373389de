"""What every request to the console passes: its limits, its session, and the check of its form."""

import asyncio
import hmac
import json
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams

from reachgate.base.errors import NotPermitted
from reachgate.server.auth import sessions
from reachgate.server.auth.identity import Identity
from reachgate.server.console.queries import ConsoleQueries
from reachgate.server.console.request import (
    ROOT,
    SESSION_COOKIE,
    AnonymousRequest,
    SignedInRequest,
    url,
)
from reachgate.server.http import errors, load_shedding
from reachgate.server.http.state import app_state
from reachgate.server.process.logs import about_request

AT_ONCE = 4
"""Pages being made. Anyone can ask for one, so they must not take what calls need."""
MOST_WAITING = 100

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
        "frame-ancestors 'none'; base-uri 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
Handler = TypeVar("Handler", bound=Callable[[Any], Response])


class Pages:
    """A handler blocks. It gets a `SignedInRequest`, or on public pages an `AnonymousRequest`."""

    def __init__(self, *, public: bool = False) -> None:
        self.router = APIRouter(prefix=ROOT)
        self._public = public

    def get(self, path: str) -> Callable[[Handler], Handler]:
        return lambda handler: self._add("GET", path, handler)

    def post(self, path: str) -> Callable[[Handler], Handler]:
        return lambda handler: self._add("POST", path, handler)

    def _add(self, method: str, path: str, handler: Handler) -> Handler:
        async def endpoint(request: Request) -> Response:
            served, state = app_state(request.scope), request.app.state
            if not hasattr(state, "console_turns"):
                state.console_turns = _Turns()
            stranger = AnonymousRequest(request, served, _form(await request.body()))
            async with state.console_turns:
                stranger.policy = (await served.pipeline.project()).policy
                response = await run_in_threadpool(self._answer, stranger, handler)
            response.headers.update(HEADERS)
            return response

        self.router.add_api_route(path, endpoint, methods=[method])
        return handler

    def _answer(self, stranger: AnonymousRequest, handler: Callable[[Any], Response]) -> Response:
        visit, request = stranger, stranger.request
        try:
            given = (*stranger.query.multi_items(), *stranger.form.multi_items())
            if "\0" in request.scope["path"] or any("\0" in value for _, value in given):
                raise errors.Rejection(400, "A URL or a form cannot hold a NUL character.")
            if request.method == "POST" and not _is_from_here(stranger):
                raise NotPermitted(stranger.language.gettext("That form came from another site."))
            if self._public:
                return handler(stranger)
            if (known := _signed_in(stranger)) is None:
                wanted = stranger.here if request.method == "GET" else None
                return stranger.redirect(url("sign-in", next=wanted if wanted != ROOT else None))
            visit = known
            sent = known.form.get("token", "").encode()
            if request.method == "POST" and not hmac.compare_digest(sent, known.token.encode()):
                raise NotPermitted(
                    known.language.gettext("That form is out of date. Load its page again.")
                )
            return handler(known)
        except Exception as error:
            answer = errors.answer(error, stranger.served.pipeline.secrets.mask)
            status, detail = answer.status_code, json.loads(bytes(answer.body))["detail"]
            # The menu of one who is signed in reads the store, which may be what has failed.
            return (visit if status < 500 else stranger).render(
                "problem", status, code=status, detail=detail, back=_came_from(request)
            )


class _Turns:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(AT_ONCE)
        self._waiting = 0

    async def __aenter__(self) -> None:
        if self._waiting >= MOST_WAITING:
            raise load_shedding.busy()
        self._waiting += 1
        try:
            await self._slots.acquire()
        finally:
            self._waiting -= 1

    async def __aexit__(self, *_: object) -> None:
        self._slots.release()


def local_address(given: str) -> str:
    """Where to send a browser on: never out of the console."""
    inside = given == ROOT or given.startswith((f"{ROOT}/", f"{ROOT}?"))
    return given if inside and given.isprintable() else ROOT


def _form(body: bytes) -> QueryParams:
    """A browser sends each line break as CRLF."""
    return QueryParams(body.decode("latin-1").replace("%0D%0A", "%0A"))


def _came_from(request: Request) -> str:
    _, found, rest = request.headers.get("referer", "").partition(ROOT)
    return local_address(found + rest)


def _signed_in(stranger: AnonymousRequest) -> SignedInRequest | None:
    if not (secret := stranger.request.cookies.get(SESSION_COOKIE)):
        return None
    with stranger.read() as tx:
        key, now = sessions.holder(tx, stranger.policy, "session", secret), tx.now
    if key is None:
        return None
    if (about := about_request.get(None)) is not None:
        about.update(kind=key.kind, name=key.name, key_id=key.id)
    identity = Identity(key.kind, key.name, key_id=key.id)
    return SignedInRequest(
        stranger, ConsoleQueries(stranger.served.gateway, stranger.policy, identity), now
    )


def _is_from_here(stranger: AnonymousRequest) -> bool:
    """Browsers say so in Sec-Fetch-Site, but over plain HTTP only in Origin."""
    headers = stranger.request.headers
    if site := headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    own = headers.get("host"), urlsplit(stranger.served.url(stranger.request.scope)).netloc
    return "origin" not in headers or headers["origin"].partition("://")[2] in own
