"""The middleware that authenticates and limits each request, and records its telemetry.

It is plain ASGI, around the whole app. So no route can forget to ask for a key, and no body is
read for a caller who has none.
"""

import logging
import os
import time
from collections.abc import Callable
from typing import Any

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reachgate.admin.actor import Identity
from reachgate.base.text import clip
from reachgate.base.tool_results import MAX_RESULT_BYTES
from reachgate.gateway.observers import OTHER, is_tracing, tracer
from reachgate.gateway.runtime import nesting
from reachgate.policy.declarations.server import ServerSettings
from reachgate.server.http import errors, load_shedding
from reachgate.server.http.connections import HEAD_TOO_LARGE, MAX_HEAD_BYTES
from reachgate.server.http.errors import Rejection, Unauthenticated
from reachgate.server.http.state import AppState
from reachgate.server.process.logs import about_request

log = logging.getLogger("reachgate.http")

MAX_PUBLIC_BODY_BYTES = 64 * 1024
_REJECTIONS_LOGGED_PER_SECOND = 10
"""A limit on log lines for requests that are not accepted. The metrics count them all."""
_CLIENT_CLOSED = 499
_DEFAULT_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


class Exchange:
    """One request and its response."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.id = os.urandom(8).hex()
        self.about: dict[str, Any] = {"http_request_id": self.id}
        self.code: int | None = None
        self.accepted = False
        self.identity: Identity | None = None
        self.size = 0
        self.body: bytes | None = None
        self.receive_more = receive
        self._send = send

    async def receive(self) -> Message:
        body, self.body = self.body, None
        return await self.receive_more() if body is None else {"type": "http.request", "body": body}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.code = message["status"]
            given = dict(headers := message.get("headers", ()))
            added = [header for header in _DEFAULT_HEADERS if header[0] not in given]
            message["headers"] = [*headers, *added, (b"x-request-id", self.id.encode())]
        await self._send(message)

    @property
    def route(self) -> str:
        """The route's declared path. A plain ASGI route leaves only its endpoint in the scope."""
        scope = self.scope
        is_fixed = "endpoint" in scope and not scope.get("path_params")
        path = scope["path"] if is_fixed else OTHER
        return str(getattr(scope.get("route"), "path_format", path))


class AuthMiddleware:
    def __init__(self, app: ASGIApp, state: AppState, is_public: Callable[[str], bool]) -> None:
        self._app = app
        self._state = state
        self._is_public = is_public
        self._load = load_shedding.Load()
        self._rejections = load_shedding.PerSecond()
        state.metrics.in_flight.set_function(lambda: self._load.requests)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        started, exchange = time.perf_counter(), Exchange(scope, receive, send)
        token = about_request.set(exchange.about)
        try:
            await self._handle(exchange)
        except Exception as error:
            await self._reject(exchange, error)
        finally:
            self._load.add_bytes(exchange.identity, -exchange.size)
            self._report(exchange, time.perf_counter() - started)
            about_request.reset(token)

    async def _handle(self, exchange: Exchange) -> None:
        scope = exchange.scope
        path, query = scope["path"], scope["query_string"]
        if sum(len(name) + len(value) for name, value in scope["headers"]) > MAX_HEAD_BYTES:
            raise Rejection(431, HEAD_TOO_LARGE)
        if self._is_public(path):
            if await self._read_body(exchange, MAX_PUBLIC_BODY_BYTES):
                await self._app(scope, exchange.receive, exchange.send)
            return
        identity = exchange.identity = scope["state"]["identity"] = await self._identify(exchange)
        exchange.about.update(kind=identity.kind, name=identity.name, key_id=identity.key_id)
        self._load.enter(identity, self._settings)
        try:
            if "\0" in path or b"%00" in query:
                raise Rejection(400, "A URL cannot hold a NUL character.")
            if await self._read_body(exchange, self._max_body(path)):
                exchange.accepted = True
                token = exchange.headers.get(nesting.HEADER.encode(), b"").decode("latin-1")
                with nesting.inside_outer_call(token):
                    if is_tracing() or b"traceparent" in exchange.headers:
                        await self._traced(exchange)
                    else:
                        await self._app(scope, exchange.receive, exchange.send)
        finally:
            self._load.leave(identity)

    @property
    def _settings(self) -> ServerSettings:
        return self._state.pipeline.provider.project.policy.settings.server

    def _max_body(self, path: str) -> int:
        """The limit in bytes. Unless the project sets one, a ticket's largest result also fits."""
        settings = self._settings
        is_default = "max_body_mib" not in settings.model_fields_set
        has_result = is_default and path.startswith("/api/v1/complete/")
        return (settings.max_body_mib << 20) + (MAX_RESULT_BYTES if has_result else 0)

    async def _identify(self, exchange: Exchange) -> Identity:
        words = exchange.headers.get(b"authorization", b"").split()
        if len(words) != 2 or words[0].lower() != b"bearer":
            raise Unauthenticated("This needs a key: send the header Authorization: Bearer KEY.")
        return await self._state.identities.identify(words[1].decode("latin-1"))

    async def _read_body(self, exchange: Exchange, maximum: int) -> bool:
        """Read the body. Returns False if the client left. `connections` times out slow ones."""
        parts, declared = [], int(exchange.headers.get(b"content-length", 0))
        while max(declared, exchange.size) <= maximum:
            self._load.check_memory(exchange.identity, self._settings)
            message = await exchange.receive_more()
            if message["type"] != "http.request":
                return False
            parts.append(message.get("body", b""))
            exchange.size += len(parts[-1])
            self._load.add_bytes(exchange.identity, len(parts[-1]))
            if not message.get("more_body") and exchange.size <= maximum:
                exchange.body = b"".join(parts)
                return True
        raise Rejection(413, f"The request is too large: a body is at most {maximum:,} bytes.")

    async def _traced(self, exchange: Exchange) -> None:
        names = ("traceparent", "tracestate")
        given = {name: exchange.headers.get(name.encode(), b"").decode("latin-1") for name in names}
        method = exchange.scope["method"]
        with tracer.start_as_current_span(
            method,
            TraceContextTextMapPropagator().extract(given),
            trace.SpanKind.SERVER,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            exchange.about["otel_trace_id"] = trace.format_trace_id(
                span.get_span_context().trace_id
            )
            try:
                await self._app(exchange.scope, exchange.receive, exchange.send)
            finally:
                code = exchange.code or 500
                span.update_name(f"{method} {exchange.route}")
                span.set_attributes({"http.request.method": method, "http.route": exchange.route})
                span.set_attribute("http.response.status_code", code)
                # A path can hold an agent's text or a sign-in code, so its route stands for it.
                scheme = exchange.scope["scheme"]
                span.set_attributes({"url.path": exchange.route, "url.scheme": scheme})
                if code >= 500:
                    span.set_attribute("error.type", str(code))
                    span.set_status(trace.StatusCode.ERROR)

    async def _reject(self, exchange: Exchange, error: Exception) -> None:
        response = errors.answer(error, self._state.pipeline.secrets.mask)
        if isinstance(error, Rejection):
            exchange.about["detail"] = error.detail
        if isinstance(error, Unauthenticated):
            response.headers["WWW-Authenticate"] = self._challenge(exchange)
        if exchange.code is None:
            await response(exchange.scope, exchange.receive, exchange.send)

    def _challenge(self, exchange: Exchange) -> str:
        """The WWW-Authenticate header of RFC 6750, with the metadata URL of RFC 9728."""
        parts = ['realm="reachgate"']
        if b"authorization" in exchange.headers:
            parts.append('error="invalid_token"')
        if self._settings.scopes:
            parts.append(f'scope="{" ".join(self._settings.scopes)}"')
        if self._settings.jwt or self._settings.sign_in:
            suffix = "/mcp" if exchange.scope["path"] in ("/mcp", "/mcp/") else ""
            url = f"{self._state.url(exchange.scope)}/.well-known/oauth-protected-resource{suffix}"
            parts.append(f'resource_metadata="{url}"')
        return f"Bearer {', '.join(parts)}"

    def _report(self, exchange: Exchange, seconds: float) -> None:
        code, route, scope = exchange.code or _CLIENT_CLOSED, exchange.route, exchange.scope
        self._state.metrics.requests.labels(route, code).inc()
        level = logging.INFO if exchange.accepted or code >= 400 else logging.DEBUG
        if log.isEnabledFor(level) and (
            exchange.accepted or self._rejections.add(level) <= _REJECTIONS_LOGGED_PER_SECOND
        ):
            client = scope.get("client") or [None]
            exchange.about.update(
                method=clip(scope["method"], 10),
                route=route,  # Not the path or the query, in which a caller can put anything.
                code=code,
                ms=round(seconds * 1000, 1),
                client=client[0],
            )
            # `log.log` would also walk the stack, to find a caller that the line does not name.
            log.handle(log.makeRecord(log.name, level, "", 0, "request", (), None))
