"""One connection to an MCP server, in whichever version of the protocol the server speaks.

The connection uses the SDK's dispatcher and not its typed session, whose models would drop unknown
fields from definitions and results. It offers the server neither roots nor sampling.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import anyio
import httpx2
from anyio.abc import ObjectReceiveStream
from mcp import ConnectionClosedError, MCPError, types
from mcp.shared import inbound
from mcp.shared.dispatcher import CallOptions
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp.shared.message import SessionMessage
from mcp.types.version import (
    HANDSHAKE_PROTOCOL_VERSIONS,
    LATEST_HANDSHAKE_VERSION,
    LATEST_MODERN_VERSION,
)
from opentelemetry import baggage, context

from reachgate.adapters.errors import Interrupted, Misconfigured, ToolError, Unreachable
from reachgate.adapters.mcp import paging, responses
from reachgate.adapters.mcp.blocks import with_valid_blocks
from reachgate.adapters.mcp.call import ErrorResponse, UpstreamCall
from reachgate.adapters.mcp.definitions import LISTED, TOOL, DefinitionKind, Listing
from reachgate.adapters.mcp.elicitation import MODES, ElicitationRouter
from reachgate.adapters.mcp.pipes import UNREADABLE
from reachgate.adapters.mcp.recovery import Failure, SessionCheck
from reachgate.adapters.mcp.remote import Endpoint
from reachgate.adapters.mcp.watchdog import Watchdog
from reachgate.base.secrets import Secrets
from reachgate.base.text import quote
from reachgate.base.values import Json

LIST_CACHE_SECONDS = 30
"""How long a list is trusted if the server announces no change."""
PROBE_SECONDS = 5
PAGE_SECONDS = 30
MAX_ROUNDS = 20
IDENTITY = {"name": "reachgate", "version": version("reachgate")}
_PROTOCOL_KEYS = ("resultType", "ttlMs", "cacheScope")


@dataclass
class _ServerMessages(ObjectReceiveStream[SessionMessage | Exception]):
    """The server's messages, on their way from the transport to the dispatcher."""

    stream: Any
    on_response: Callable[[], None]

    @property
    def last_context(self) -> Context | None:
        """The context of the request that the last message belongs to, if the transport knows."""
        return getattr(self.stream, "last_context", None)

    async def receive(self) -> SessionMessage | Exception:
        item: SessionMessage | Exception = await self.stream.receive()
        message = item.message if isinstance(item, SessionMessage) else None
        if isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
            self.on_response()
        if isinstance(message, types.JSONRPCError):
            # The dispatcher puts an error's message into a span, and the message can hold secrets.
            error = message.error
            message.error = types.ErrorData(code=error.code, message="Request failed", data=error)
        return item

    async def aclose(self) -> None:
        await self.stream.aclose()


class Connection:
    def __init__(
        self, streams: tuple[Any, Any], secrets: Secrets, endpoint: Endpoint | None = None
    ) -> None:
        """`streams` are a transport's read stream and write stream."""
        self.capabilities: Json = {}
        self.instructions = ""
        self._endpoint = endpoint
        self._session: SessionCheck | None = None
        self._is_session_lost = False
        self._calls = 0
        self.is_hung = False
        self._watchdog = Watchdog(self._end_as_hung)
        incoming = _ServerMessages(streams[0], self._watchdog.note_response)
        self._dispatcher = JSONRPCDispatcher[Any](incoming, streams[1])
        self._secrets = secrets
        self._elicitation = ElicitationRouter(secrets)
        self._version = LATEST_MODERN_VERSION
        self._closed = asyncio.Event()
        self._listings: dict[DefinitionKind, tuple[float, asyncio.Task[Listing | ToolError]]] = {}
        self._header_maps: dict[str, Mapping[tuple[str, ...], str]] = {}
        self._listening: asyncio.Task[None] | None = None
        self._is_subscribed = False

    @property
    def is_closed(self) -> bool:
        """Whether it takes no more calls."""
        return self._closed.is_set() or self._is_session_lost

    async def wait_closed(self) -> None:
        await self._closed.wait()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async def run(task_status: Any) -> None:
            await self._dispatcher.run(
                self._elicitation.on_request,
                _ignore,
                self._on_notification,
                task_status=task_status,
            )
            self._closed.set()

        async with anyio.create_task_group() as group:
            await group.start(run)
            try:
                yield
            finally:
                self._closed.set()
                self._watchdog.close()
                group.cancel_scope.cancel()

    async def negotiate(self, *, probe: bool) -> None:
        """Agree on a protocol version. With `probe`, try MCP 2026-07-28 first. Raises ToolError."""
        if probe and await self._discover(PROBE_SECONDS):
            return
        self._version = LATEST_HANDSHAKE_VERSION
        hello = {
            "protocolVersion": self._version,
            "capabilities": _capabilities(MODES),
            "clientInfo": IDENTITY,
        }
        try:
            answer = await self._send("initialize", hello, {"cancel_on_abandon": False})
        except ErrorResponse:
            if probe and await self._discover(None):  # The server was only slow to start.
                return
            raise
        self._version = str(answer.get("protocolVersion"))
        if self._version not in HANDSHAKE_PROTOCOL_VERSIONS:
            raise Misconfigured(
                f"its server uses the unknown protocol version {quote(self._version)}."
            )
        self._set_capabilities(answer)
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: self._version}
        await self._dispatcher.notify("notifications/initialized", None, {"headers": headers})
        if self._endpoint:
            request = partial(self._request, params={}, options={})
            self._session = SessionCheck(request, self._harmless_methods[0], self._end_session)

    async def listing(self, kind: DefinitionKind, *, anew: bool = False) -> Listing:
        """Return the server's list of one kind. Raises Unreachable or Misconfigured."""
        fresh = 0 if anew else LIST_CACHE_SECONDS
        for _ in range(3):  # A change that is announced meanwhile makes the answer stale.
            kept = self._listings.get(kind)
            if kept is None or (kept[1].done() and time.monotonic() - kept[0] > fresh):
                kept = time.monotonic(), asyncio.create_task(self._list(kind))
                self._listings[kind] = kept
            found = kept[1].result() if kept[1].done() else await asyncio.shield(kept[1])
            if isinstance(found, ToolError):
                self._listings.pop(kind, None)
                if isinstance(found, Misconfigured | Unreachable):
                    raise found
                raise Unreachable(f"its server did not list its {kind.capability}: {found}")
            if self._listings.get(kind) is kept:
                break
        assert isinstance(found, Listing)
        return found

    async def call(self, kind: DefinitionKind, params: Json, call: UpstreamCall) -> Json:
        """Return a call's final result, after any questions to the user. Raises ToolError."""
        if self._is_session_lost:
            raise Unreachable("its server has ended the session.")
        self._calls += 1
        try:
            has_id = self._endpoint and self._endpoint.has_session_id
            if self._session and has_id and not call.idempotent:
                await self._session.before_write(call.timeout / 4)
            with self._elicitation.during(call):
                return await self._call(kind, params, call)
        finally:
            self._calls -= 1
            if self._is_session_lost:
                self._end_session()

    async def _call(self, kind: DefinitionKind, params: Json, call: UpstreamCall) -> Json:
        options: CallOptions = {}
        if kind is TOOL and (header_map := self._header_maps.get(params["name"])):
            options["headers"] = inbound.mcp_param_headers(header_map, params.get("arguments", {}))
        in_order = asyncio.Lock()

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            if call.restart_timeout:
                call.restart_timeout()
                self._watchdog.note_progress(call.timeout)
            if call.progress:
                async with in_order:
                    await call.progress(progress, total, self._secrets.mask(message))

        if call.progress or call.restart_timeout:
            options["on_progress"] = on_progress
        answers: Json = {}
        for round_ in range(MAX_ROUNDS):
            try:
                with self._watchdog.watch(call.timeout):
                    result = await self._send(kind.method, params | answers, options, call)
            except (Unreachable, Misconfigured) as error:
                raise Interrupted(str(error)) if round_ else error from None
            async with in_order:  # The last progress goes out before the result.
                if result.get("resultType") != "input_required":
                    result = _without_protocol_fields(result)
                    return await with_valid_blocks(result) if kind is TOOL else result
            answers = await self._elicitation.answer(result, call)
        raise ToolError(f"its server asked for input more than {MAX_ROUNDS} times.")

    def _set_capabilities(self, answer: Json) -> None:
        self.capabilities = answer.get("capabilities") or {}
        if not any(kind.capability in self.capabilities for kind in LISTED):
            self.capabilities = {**self.capabilities, TOOL.capability: {}}  # It forgot to say so.
        self.instructions = text if isinstance(text := answer.get("instructions"), str) else ""
        self._watchdog.probes = [partial(self._send, m, {}, {}) for m in self._harmless_methods]

    @property
    def _harmless_methods(self) -> list[str]:
        """The methods that test a server. Some ignore `ping`, and some list slowly."""
        return ["tools/list", "ping"] if TOOL.capability in self.capabilities else ["ping"]

    def _end_session(self) -> None:
        """Take no more calls, and close once each call in flight has its own answer."""
        self._is_session_lost = True
        if not self._calls:
            self._closed.set()

    def _end_as_hung(self) -> None:
        self.is_hung = True
        self._closed.set()

    async def _discover(self, seconds: float | None) -> bool:
        self._version = LATEST_MODERN_VERSION
        try:
            async with asyncio.timeout(seconds):
                answer = await self._send("server/discover", {}, {"cancel_on_abandon": False})
        except (ErrorResponse, TimeoutError):
            return False
        self._set_capabilities(answer)
        return self._version in answer.get("supportedVersions", ())

    async def _list(self, kind: DefinitionKind) -> Listing | ToolError:
        if (method := kind.list_method) is None or kind.capability not in self.capabilities:
            return Listing(kind, [])
        if self._version == LATEST_MODERN_VERSION and self._listening is None:
            self._listening = asyncio.create_task(self._listen())

        async def read_page(params: Json) -> Json:
            async with asyncio.timeout(PAGE_SECONDS):
                with self._watchdog.watch(0):
                    return await self._send(method, params, {})

        try:
            items = await paging.all_items(kind, read_page)
        except TimeoutError:
            return ToolError(f"it gave no answer in {PAGE_SECONDS} seconds.")
        except ToolError as error:
            return error
        if kind is TOOL and self._version == LATEST_MODERN_VERSION:
            self._header_maps = {
                tool["name"]: inbound.x_mcp_header_map(tool.get("inputSchema")) for tool in items
            }
        return Listing(kind, items)

    async def _listen(self) -> None:
        """Subscribe to changes of the lists, which MCP 2026-07-28 announces only on request."""
        wanted = {
            f"{kind.capability}ListChanged": True
            for kind in LISTED
            if (self.capabilities.get(kind.capability) or {}).get("listChanged")
        }
        if wanted:
            with contextlib.suppress(ToolError):
                await self._send("subscriptions/listen", {"notifications": wanted}, {})
            if self._is_subscribed:  # Another version of the server may have taken its place.
                self._listings.clear()
            self._listening, self._is_subscribed = None, False

    def _on_notification(self, method: str, params: Mapping[str, Any] | None) -> bool:
        if method == "notifications/subscriptions/acknowledged":
            self._is_subscribed = True
            self._listings.clear()
        for kind in LISTED:
            if method == kind.changed_method:
                self._listings.pop(kind, None)
        return True

    async def _send(
        self, method: str, params: Json, options: CallOptions, call: UpstreamCall | None = None
    ) -> Json:
        answer = await self._request(method, params, options, call)
        if not isinstance(answer, Failure):
            return answer
        if self._session:
            raise await self._session.error_for(answer)
        raise answer.error

    async def _request(
        self, method: str, params: Json, options: CallOptions, call: UpstreamCall | None = None
    ) -> Json | Failure:
        if self._closed.is_set():
            return Failure(Unreachable("its server has ended."))
        client = call.client if call else None
        meta: Json = dict(client.trace) if client else {}
        headers = dict(options.get("headers", {}))
        if method != "initialize":
            headers[inbound.MCP_PROTOCOL_VERSION_HEADER] = self._version
        if self._version == LATEST_MODERN_VERSION:
            modes = client.modes if client else frozenset() if call else MODES
            meta[types.PROTOCOL_VERSION_META_KEY] = self._version
            meta[types.CLIENT_INFO_META_KEY] = IDENTITY
            meta[types.CLIENT_CAPABILITIES_META_KEY] = _capabilities(modes)
            headers[inbound.MCP_METHOD_HEADER] = method
            if key := inbound.NAME_BEARING_METHODS.get(method):
                headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[key])
        token = context.attach(baggage.clear())  # The SDK would send the host's baggage upstream.
        try:
            return await self._dispatcher.send_raw_request(
                method, {**params, "_meta": meta}, {**options, "headers": headers}
            )
        except (MCPError, httpx2.RequestError) as error:
            cause = error.__cause__ if isinstance(error, MCPError) else error
            status = cause.status if isinstance(cause, responses.HttpFailure) else None
            return Failure(
                self._as_tool_error(error, cause, bool(call and call.idempotent)), status
            )
        finally:
            context.detach(token)

    def _as_tool_error(
        self, error: Exception, cause: BaseException | None, idempotent: bool
    ) -> ToolError:
        if failure := responses.failure(cause):
            if not isinstance(failure, ErrorResponse):
                self._listings.clear()
            return failure
        if not isinstance(error, MCPError):
            return Interrupted("the connection to its server broke.")
        if isinstance(error.data, types.ErrorData):  # `_ServerMessages` has wrapped it.
            error.error = error.data
        is_unreadable = error.message.startswith(
            ("SSE stream failed", "Failed to parse", UNREADABLE)
        )
        if isinstance(cause, responses.UnreadableResponse) or is_unreadable:
            why = cause or error.message.partition(": ")[2].partition("\n")[0].rstrip(".")
            message = f"its answer cannot be read: {why}."
            return ToolError(f"{message} Ask for less.") if idempotent else Interrupted(message)
        if isinstance(error, ConnectionClosedError):
            self._listings.clear()
            if self.is_hung:
                return Interrupted("its server stopped responding, and is being restarted.")
            return Interrupted("the connection to its server broke.")
        return ErrorResponse(error.error.model_dump(exclude_none=True))


def _capabilities(modes: frozenset[str]) -> Json:
    return {"elicitation": {mode: {} for mode in modes}} if modes else {}


def _without_protocol_fields(result: Json) -> Json:
    """Remove the fields that describe this connection, so that all versions give one result."""
    if result.get("resultType", "complete") != "complete":
        raise Interrupted(
            f"its server answered with a {quote(result['resultType'])}, not a result."
        )
    for key in _PROTOCOL_KEYS:
        result.pop(key, None)
    meta = result.get("_meta")
    if isinstance(meta, dict) and meta.pop(types.SERVER_INFO_META_KEY, None) and not meta:
        del result["_meta"]
    return result


async def _ignore(*_: object) -> None:
    """Do nothing: `Connection._on_notification` has already handled each notification."""
