"""MCP over streamable HTTP at /mcp, and the metadata that tells a client where to sign in."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Mapping
from contextvars import ContextVar
from typing import Any

import anyio
from fastapi import APIRouter, FastAPI, Request
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from reachgate.adapters.base import MAX_RESULT_BYTES
from reachgate.base.text import quote
from reachgate.server.auth.identity import caller_for
from reachgate.server.http.errors import Rejection
from reachgate.server.http.state import AppState, StateDep, app_state, identity_in
from reachgate.server.mcp.local import LocalBackend, Versions
from reachgate.server.mcp.server import McpServer
from reachgate.server.mcp.shortcut import Shortcut

METADATA = "/.well-known/oauth-protected-resource"
PUBLIC = (METADATA, f"{METADATA}/mcp")
MAX_SESSIONS_EACH = 1000

_back = ContextVar[LocalBackend]("back")


class _Sessions(StreamableHTTPSessionManager):
    """One front for every caller. The older generation's sessions each belong to one of them."""

    def __init__(self) -> None:
        self.versions: Versions = {}
        self.front = McpServer(_back_of)
        self.front.get_tool_input_schema = lambda name: _back.get().input_schema(name)
        self.shortcut = Shortcut(self.front, _back_of)
        super().__init__(self.front, max_request_body_size=MAX_RESULT_BYTES)

    def _admit_session(self, requestor: Any) -> Any:
        """One caller that never ends its sessions must not shut the others out."""
        own = sum(owner == requestor for owner in self._session_owners.values())
        return super()._admit_session(requestor) if own < MAX_SESSIONS_EACH else None


def _back_of(context: Any) -> LocalBackend:
    back: LocalBackend = context.request.scope["state"]["back"]
    return back


@contextlib.asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    logging.getLogger("mcp").setLevel(logging.WARNING)  # Below that it logs the ids of sessions.
    sessions = app.state.mcp = _Sessions()
    app.router.routes.insert(0, _ROUTE)  # Trying every other route first is a tenth of a call.

    async def end_streams() -> None:
        await app.state.served.stopping.wait()
        await sessions.front.close()

    ending = asyncio.create_task(end_streams())
    try:
        async with sessions.run():
            yield
    finally:
        ending.cancel()
        await sessions.front.close()


router = APIRouter(lifespan=_lifespan)


class _Endpoint:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        served, sessions = app_state(scope), scope["app"].state.mcp
        _check_origin(served, scope)
        caller = caller_for(identity_in(scope))
        back = scope["state"]["back"] = LocalBackend(served.pipeline, caller, sessions.versions)
        scope["route"] = _ROUTE  # For the metrics and the log.
        if scope["method"] == "POST":
            request = Request(scope, receive)
            body = await request.body()
            if await sessions.shortcut.answer(request, back, send):
                return
            receive = _again(body, receive)
        else:
            receive = _until_stopping(served, receive)
        # The SDK keeps a session to the one who opened it. It is never shown the key.
        who = AccessToken(token="", client_id=caller.agent_id, subject=caller.run_id, scopes=[])
        scope["user"] = AuthenticatedUser(who)
        token = _back.set(back)
        try:
            await sessions.handle_request(scope, receive, send)
        finally:
            _back.reset(token)


_ROUTE = Route("/mcp", _Endpoint(), methods=["GET", "POST", "DELETE"], include_in_schema=False)


def _again(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again


def _check_origin(served: AppState, scope: Scope) -> None:
    """A page in a browser may call only from an origin that the settings name.

    The Host header proves nothing: a page that has rebound its own name sends that name in both.
    """
    origin = next((value for name, value in scope["headers"] if name == b"origin"), None)
    if origin is None:
        return
    settings = served.pipeline.source.project.policy.settings.server
    port = (scope.get("server") or (None, None))[1]
    own = [f"{scope['scheme']}://{host}:{port}" for host in ("localhost", "127.0.0.1", "[::1]")]
    allowed = [
        "/".join(url.lower().split("/")[:3]) for url in (*settings.origins, settings.url or "")
    ]
    text = origin.decode("latin-1")
    if not text or text.lower() not in (*own, *allowed):
        message = f"The origin {quote(text)} may not call this. See settings.server.origins."
        raise Rejection(403, message)


def _until_stopping(served: AppState, receive: Receive) -> Receive:
    """To a stream of announcements, a shutdown looks as if the client had left."""

    async def receive_or_stop() -> Message:
        message: Message = {"type": "http.disconnect"}
        async with anyio.create_task_group() as either:

            async def stop() -> None:
                await served.stopping.wait()
                either.cancel_scope.cancel()

            either.start_soon(stop)
            message = await receive()
            either.cancel_scope.cancel()
        return message

    return receive_or_stop


@router.get(METADATA, include_in_schema=False)
@router.get(f"{METADATA}/mcp", include_in_schema=False)
async def protected_resource(here: StateDep, request: Request) -> Mapping[str, Any]:
    """RFC 9728."""
    settings = (await here.pipeline.project()).policy.settings.server
    issuers = list(dict.fromkeys(spec.issuer for spec in settings.jwt if spec.kind == "agent"))
    return {
        "resource": here.url(request.scope) + request.scope["path"].removeprefix(METADATA),
        "resource_name": "Agent-Reach",
        "bearer_methods_supported": ["header"],
        **({"authorization_servers": issuers} if issuers else {}),
    }
