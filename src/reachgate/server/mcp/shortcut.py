"""A well-formed tool call over HTTP, answered without the SDK's transport.

That transport's tasks and queues cost more than all the gateway's own work. It still gets every
other request, and every call that is at all unusual, so it alone words the protocol's refusals.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mcp import types
from mcp.server.connection import Connection
from mcp.server.context import CallNext, HandlerResult
from mcp.server.runner import ServerRunner, modern_error_data
from mcp.shared import inbound
from mcp.shared.jsonrpc_dispatcher import cancelled_request_id_from_params
from mcp.shared.message import ServerMessageMetadata
from mcp.types.methods import validate_client_request
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from starlette.requests import Request
from starlette.types import Send

from reachgate.adapters.mcp.definitions import TOOL, Json
from reachgate.adapters.mcp.wire import Received, encoded, parsed
from reachgate.server.mcp import questions
from reachgate.server.mcp.local import LocalBackend
from reachgate.server.mcp.server import Context, McpServer

SESSION = "mcp-session-id"
PING_SECONDS = 15
_UNSEEN_SECONDS = 60
"""The SDK ends a session that seems idle, so now and then it is given a call."""
_CANCELLED = {"code": -32800, "message": "The request was cancelled."}


@dataclass
class _Session:
    """Of the older generation, with no user to ask."""

    owner: object
    version: str
    seen: float = field(default_factory=time.monotonic)
    calls: dict[object, "asyncio.Task[Json]"] = field(default_factory=dict)


class Shortcut:
    def __init__(self, front: McpServer, back_of: Callable[[Context], LocalBackend]) -> None:
        self._front, self._back_of = front, back_of
        self._sessions: dict[str, _Session] = {}
        front.middleware.insert(0, self._follow)

    async def answer(self, request: Request, back: LocalBackend, send: Send) -> bool:
        """False if it is one for the SDK."""
        headers = request.headers
        version = headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER, "")
        session = None if version in MODERN_PROTOCOL_VERSIONS else self._session(request, back)
        accepted = headers.get("accept", "")
        if not (
            (session.version == version if session else version in MODERN_PROTOCOL_VERSIONS)
            and headers.get("content-type") == "application/json"
            and "application/json" in accepted
            and "text/event-stream" in accepted
        ):
            return False
        message = parsed(await request.body()) or {}
        if message.get("jsonrpc") != "2.0" or message.get("id") is None:
            return False
        capabilities = _capabilities(message, version, headers, back)
        if capabilities is None:
            return False
        client = Connection.from_envelope(version, None, capabilities)
        reply = _Reply(request, message, send)
        runner = ServerRunner(self._front, client, {})
        call = asyncio.ensure_future(runner.on_request(reply.received, TOOL.method, reply.params))
        if session:  # Here a client cancels with a notice, and leaving cancels nothing.
            session.calls[message["id"]] = call
            call.add_done_callback(lambda _: session.calls.pop(message["id"], None))
            await reply.finish(call)
        else:
            left = asyncio.ensure_future(request.receive())
            left.add_done_callback(lambda _: call.cancel())
            try:
                await reply.finish(call)
            finally:
                left.cancel()
        return True

    def _session(self, request: Request, back: LocalBackend) -> _Session | None:
        session = self._sessions.get(request.headers.get(SESSION, ""))
        if session is None or session.owner != back.owner:
            return None
        if time.monotonic() - session.seen < _UNSEEN_SECONDS:
            return session
        session.seen = time.monotonic()
        return None

    async def _follow(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """Learns of sessions and cancellations, which the SDK has found to be the caller's own."""
        id = ctx.request.headers.get(SESSION) if ctx.request_id is None and ctx.request else None
        if ctx.method == "notifications/cancelled" and id in self._sessions:
            if call := self._sessions[id].calls.get(cancelled_request_id_from_params(ctx.params)):
                call.cancel()
        elif ctx.method == "notifications/initialized" and id and not questions.modes(ctx):
            if id in self._sessions:
                return None
            session = self._sessions[id] = _Session(self._back_of(ctx).owner, ctx.protocol_version)
            try:
                return await call_next(ctx)  # Lasts as long as the session.
            finally:
                del self._sessions[id]
                for call in list(session.calls.values()):
                    call.cancel()
        return await call_next(ctx)


def _capabilities(
    message: Json, version: str, headers: Mapping[str, str], back: LocalBackend
) -> Json | None:
    """The client's, if this is a call that the SDK's own checks find no fault with."""
    if message.get("method") != TOOL.method:
        return None
    try:
        validate_client_request(TOOL.method, version, message.get("params"))
    except ValueError:
        return None
    if version not in MODERN_PROTOCOL_VERSIONS:
        return {}
    route, params = inbound.classify_inbound_request(message, headers=headers), message["params"]
    schema = back.input_schema(params["name"]) or {}
    if (
        isinstance(route, inbound.InboundLadderRejection)
        or inbound.find_duplicated_routing_header(headers.items())
        or inbound.validate_mcp_param_headers(schema, params.get("arguments") or {}, headers)
    ):
        return None
    return dict(route.client_capabilities)


class _Reply:
    """Plain JSON; or a stream of events, once there is progress to tell or the call is slow."""

    def __init__(self, request: Request, message: Json, send: Send) -> None:
        self.params = message["params"]
        self.received = Received(message["id"], self.params, self._notify)
        self.received.message_metadata = ServerMessageMetadata(request_context=request)
        self._id, self._send = message["id"], send
        self._is_streaming = False

    async def finish(self, call: "asyncio.Task[Json]") -> None:
        try:
            while not (await asyncio.wait([call], timeout=PING_SECONDS))[0]:
                await self._event(b": ping\r\n\r\n")
        finally:
            call.cancel()
            self.received.is_open = False
        status, ending = 200, {"error": _CANCELLED}
        try:
            ending = ending if call.cancelled() else {"result": call.result()}
        except Exception as raised:
            error = modern_error_data(raised)
            ending = {"error": error.model_dump(exclude_none=True)}
            if error.code == types.MISSING_REQUIRED_CLIENT_CAPABILITY and self._is_newer:
                status = inbound.ERROR_CODE_HTTP_STATUS[error.code]
        body = encoded(id=self._id, **ending)
        if self._is_streaming:
            body = _framed(body)
        else:
            await self._start(status, b"application/json", (b"content-length", b"%d" % len(body)))
        await self._send({"type": "http.response.body", "body": body})

    @property
    def _is_newer(self) -> bool:
        return types.PROTOCOL_VERSION_META_KEY in (self.params.get("_meta") or {})

    async def _notify(self, method: str, params: Any, opts: object = None) -> None:
        await self._event(_framed(encoded(method=method, params=params)))

    async def _event(self, data: bytes) -> None:
        if not self._is_streaming:
            self._is_streaming = True
            await self._start(200, b"text/event-stream", (b"x-accel-buffering", b"no"))
        await self._send({"type": "http.response.body", "body": data, "more_body": True})

    def _start(self, status: int, kind: bytes, header: tuple[bytes, bytes]) -> Awaitable[None]:
        headers = [(b"content-type", kind), header]
        return self._send({"type": "http.response.start", "status": status, "headers": headers})


def _framed(message: bytes) -> bytes:
    return b"event: message\r\ndata: %b\r\n\r\n" % message
