"""MCP over streamable HTTP at /mcp, and the metadata that tells a client where to sign in."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Hashable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import anyio
from fastapi import APIRouter, FastAPI, Request
from mcp import types
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from sse_starlette.sse import AppStatus
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from reachgate.adapters.base import MAX_RESULT_BYTES
from reachgate.admin.callers import caller_for
from reachgate.base.text import quote
from reachgate.server.http.errors import Rejection
from reachgate.server.http.state import AppState, StateDep, app_state, identity_in
from reachgate.server.mcp.local import LocalBackend, Versions
from reachgate.server.mcp.server import SESSION_HEADER, McpServer

METADATA = "/.well-known/oauth-protected-resource"
PUBLIC = (METADATA, f"{METADATA}/mcp")
MAX_SESSIONS_EACH = 1000
MAX_SESSIONS = 10_000
SESSION_IDLE_SECONDS = 30 * 60
_TOO_MANY_SESSIONS = JSONResponse(
    {
        "jsonrpc": "2.0",
        "id": None,
        "error": {"code": types.INTERNAL_ERROR, "message": "Too many open sessions"},
    },
    503,
)

_backend = ContextVar[LocalBackend]("back")


@dataclass(eq=False)
class _McpSession:
    owner: Hashable
    requests: int = 0
    last_used: float = field(default_factory=time.monotonic)

    def is_expired(self) -> bool:
        return not self.requests and time.monotonic() - self.last_used > SESSION_IDLE_SECONDS


class _McpSessions:
    """The SDK's HTTP transport, with a quota of sessions so that no caller can take them all."""

    def __init__(self) -> None:
        self.versions: Versions = {}
        self.server = McpServer(_backend_of)
        self.server.get_tool_input_schema = lambda name: _backend.get().input_schema(name)
        self.transport = StreamableHTTPSessionManager(
            self.server,
            session_idle_timeout=SESSION_IDLE_SECONDS,
            max_request_body_size=MAX_RESULT_BYTES,
            max_sessions=MAX_SESSIONS,
        )
        self._open: dict[object, _McpSession] = {}

    async def handle(self, owner: Hashable, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if headers.get(MCP_PROTOCOL_VERSION_HEADER) not in (None, *HANDSHAKE_PROTOCOL_VERSIONS):
            return await self.transport.handle_request(scope, receive, send)  # It has no session.
        key: object = headers.get(SESSION_HEADER)
        if key is None:
            self._open = {k: each for k, each in self._open.items() if not each.is_expired()}
            if sum(each.owner == owner for each in self._open.values()) >= MAX_SESSIONS_EACH:
                return await _TOO_MANY_SESSIONS(scope, receive, send)
            key = placeholder = object()  # The session counts before the SDK gives it an id.
            self._open[placeholder] = _McpSession(owner)
        session = self._open.get(key)
        if session is None or session.owner != owner:
            return await self.transport.handle_request(scope, receive, send)  # It answers 404.

        async def track(message: Message) -> None:
            if message["type"] == "http.response.start":
                status, given = message["status"], Headers(raw=message.get("headers", []))
                if status == 404 or (status < 400 and scope["method"] == "DELETE"):
                    self._open.pop(key, None)
                elif status < 400 and not isinstance(key, str):
                    self._open[given[SESSION_HEADER]] = self._open.pop(key)
            await send(message)

        session.requests += 1
        try:
            return await self.transport.handle_request(scope, receive, track)
        finally:
            session.requests -= 1
            session.last_used = time.monotonic()
            if not isinstance(key, str):
                self._open.pop(key, None)


def _backend_of(context: Any) -> LocalBackend:
    backend: LocalBackend = context.request.scope["state"]["backend"]
    return backend


@contextlib.asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    logging.getLogger("mcp").setLevel(logging.WARNING)  # Below that it logs the ids of sessions.
    AppStatus.enable_automatic_graceful_drain = False  # It cuts off calls in flight at SIGTERM.
    sessions = app.state.mcp = _McpSessions()
    app.router.routes[:0] = _ROUTES  # Trying the other routes first costs a tenth of a call.

    async def end_streams() -> None:
        await app.state.app_state.stopping.wait()
        await sessions.server.close()

    ending = asyncio.create_task(end_streams())
    try:
        async with sessions.transport.run():
            yield
    finally:
        ending.cancel()
        await sessions.server.close()


router = APIRouter(lifespan=_lifespan)


class _McpRoute:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state, sessions = app_state(scope), scope["app"].state.mcp
        _check_origin(state, scope)
        caller = caller_for(identity_in(scope))
        backend = scope["state"]["backend"] = LocalBackend(
            state.pipeline, caller, sessions.versions
        )
        scope["route"] = _ROUTES[0]  # For the metrics and the log.
        if scope["method"] != "POST":
            receive = _until_stopping(state, receive)
        # The SDK lets only a session's owner use it. It never sees the key.
        owner = repr(backend.quota_key)
        who = AccessToken(token="", client_id=caller.agent_id, subject=owner, scopes=[])
        scope["user"] = AuthenticatedUser(who)
        token = _backend.set(backend)
        try:
            await sessions.handle(backend.quota_key, scope, receive, send)
        finally:
            _backend.reset(token)


_ROUTES = [
    Route(path, _McpRoute(), methods=["GET", "POST", "DELETE"], include_in_schema=False)
    for path in ("/mcp", "/mcp/")
]


def _check_origin(state: AppState, scope: Scope) -> None:
    """Refuse a browser's request unless the settings name its origin.

    The Host header proves nothing: after DNS rebinding, a page sends its own name in both headers.
    """
    origin = next((value for name, value in scope["headers"] if name == b"origin"), None)
    if origin is None:
        return
    settings = state.pipeline.provider.project.policy.settings.server
    port = (scope.get("server") or (None, None))[1]
    own = [f"{scope['scheme']}://{host}:{port}" for host in ("localhost", "127.0.0.1", "[::1]")]
    allowed = [
        "/".join(url.lower().split("/")[:3]) for url in (*settings.origins, settings.url or "")
    ]
    text = origin.decode("latin-1")
    if not text or text.lower() not in (*own, *allowed):
        message = f"The origin {quote(text)} may not call this. See settings.server.origins."
        raise Rejection(403, message)


def _until_stopping(state: AppState, receive: Receive) -> Receive:
    """Wrap `receive` so that a notification stream sees a shutdown as a disconnect."""

    async def receive_or_stop() -> Message:
        message: Message = {"type": "http.disconnect"}
        async with anyio.create_task_group() as either:

            async def stop() -> None:
                await state.stopping.wait()
                either.cancel_scope.cancel()

            either.start_soon(stop)
            message = await receive()
            either.cancel_scope.cancel()
        return message

    return receive_or_stop


@router.get(METADATA, include_in_schema=False)
@router.get(f"{METADATA}/mcp", include_in_schema=False)
async def protected_resource(state: StateDep, request: Request) -> Mapping[str, Any]:
    """Describe this server as a protected resource (RFC 9728)."""
    policy = (await state.pipeline.project()).policy
    issuers, scopes = state.identities.tokens.agent_issuers(policy), policy.settings.server.scopes
    return {
        "resource": state.url(request.scope) + request.scope["path"].removeprefix(METADATA),
        "resource_name": "Agent-Reach",
        "bearer_methods_supported": ["header"],
        **({"authorization_servers": issuers} if issuers else {}),
        **({"scopes_supported": scopes} if scopes else {}),
    }
