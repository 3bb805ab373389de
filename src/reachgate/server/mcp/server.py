"""The MCP server's request handlers. A `Backend` decides what they list and run."""

import asyncio
import contextlib
import json
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterator, Mapping
from decimal import Decimal
from functools import partial
from typing import Any, Protocol, cast

from mcp import MCPError, types
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ResourcesListChanged,
    ServerEvent,
    ToolsListChanged,
)
from mcp.shared.jsonrpc_dispatcher import progress_token_from_params
from mcp.types.methods import validate_client_request
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from opentelemetry.context import attach, detach, set_value
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from pydantic import BaseModel, ValidationError

from reachgate.adapters.base import Progress
from reachgate.adapters.mcp.call import Ask, Client
from reachgate.adapters.mcp.connection import IDENTITY
from reachgate.adapters.mcp.definitions import (
    COMPLETION,
    LISTED,
    PROMPT,
    RESOURCE,
    TOOL,
    DefinitionKind,
)
from reachgate.adapters.mcp.repair import LARGE_MESSAGE_BYTES, MAYBE_INEXACT
from reachgate.adapters.mcp.results import STRUCTURED
from reachgate.adapters.threads import in_thread
from reachgate.base.large_values import parse_cooperatively
from reachgate.base.values import InexactNumber, Json, exact_float, suspect_integer
from reachgate.gateway.observers import MCP_METHOD
from reachgate.server.mcp import elicitation
from reachgate.server.mcp.elicitation import WaitingCalls

log = logging.getLogger("reachgate")

McpContext = ServerRequestContext[Any, Any]

WATCH_SECONDS = 1.0
MAX_REQUESTS_EACH = 1000
MAX_REQUESTS = 10_000
SESSION_HEADER = "mcp-session-id"
_CALLED = {kind.method: kind for kind in (TOOL, PROMPT, RESOURCE, COMPLETION)}
_TRACE_KEYS = ("traceparent", "tracestate")
_EXACT_CLIENTS = (IDENTITY["name"], "mcp")
"""The gateway's own client and the Python SDK's, which never round an integer."""
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_EVENTS: dict[str, ServerEvent] = {
    "tools": ToolsListChanged(),
    "prompts": PromptsListChanged(),
    "resources": ResourcesListChanged(),
}


class Backend(Protocol):
    """What one caller can list and call. The methods raise MCPError."""

    @property
    def owner(self) -> object:
        """A value that is equal for two requests of the same caller."""

    @property
    def quota_key(self) -> Hashable:
        """The agent or run whose quota a request counts against."""

    @property
    def max_waiting(self) -> int:
        """How many of the caller's calls can wait for a user, and leave room for one more."""

    async def listing(self, kind: DefinitionKind) -> list[Json]: ...

    async def instructions(self) -> str:
        """Return the instructions of the tools that the caller is offered."""

    async def versions(self) -> Mapping[str, object]:
        """Return, for each capability, a value that changes when its lists do."""

    async def call(
        self,
        kind: DefinitionKind,
        params: Mapping[str, Any],
        client: Client,
        progress: Progress | None,
    ) -> Json: ...


class McpServer(Server[Any]):
    def __init__(self, backend_of: Callable[[McpContext], Backend]) -> None:
        super().__init__(IDENTITY["name"], version=IDENTITY["version"], title="Agent-Reach")
        # These replace the SDK's middleware, whose spans hold unmasked names and errors.
        self.middleware = [self._limit_requests, self._add_instructions, self._forward_unchanged]
        self._backend_of = backend_of
        self._waiting = WaitingCalls()
        self._listeners: set[ListenHandler] = set()
        self._notified_sessions: set[str | None] = set()
        self._requests = Counter[Hashable]()
        # Handlers read the raw parameters, which the SDK has already checked for their version.
        for kind in LISTED:
            assert kind.list_method
            self.add_request_handler(kind.list_method, _RawParams, partial(self._list, kind))
        for kind in _CALLED.values():
            self.add_request_handler(kind.method, _RawParams, partial(self._call, kind))
        self.add_request_handler(
            "subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen
        )
        self.add_notification_handler("notifications/initialized", _RawParams, self._notify_changes)

    def get_capabilities(self, *_: Any, **__: Any) -> types.ServerCapabilities:
        return types.ServerCapabilities(
            tools=types.ToolsCapability(list_changed=True),
            prompts=types.PromptsCapability(list_changed=True),
            resources=types.ResourcesCapability(list_changed=True, subscribe=False),
            completions=types.CompletionsCapability(),
        )

    async def close(self) -> None:
        """End the subscriptions, and the calls that wait for a user's answer."""
        for listener in self._listeners:
            listener.close()
        await self._waiting.close()

    async def _limit_requests(self, ctx: McpContext, call_next: CallNext) -> HandlerResult:
        """Limit the requests in flight, and keep an unexpected error's text out of the log."""
        is_request = ctx.request_id is not None
        try:
            with self._counted(ctx) if is_request else contextlib.nullcontext():
                return await call_next(ctx)
        except (MCPError, ValidationError):
            raise
        except Exception as error:
            log.error("An MCP request failed: %s", type(error).__name__)
            raise MCPError(types.INTERNAL_ERROR, "Internal error") from None

    @contextlib.contextmanager
    def _counted(self, ctx: McpContext) -> Iterator[None]:
        """Count a request until it ends. In a session, a request outlives its HTTP connection."""
        key = self._backend_of(ctx).quota_key
        if self._requests[key] >= MAX_REQUESTS_EACH or self._requests.total() >= MAX_REQUESTS:
            message = "Too many requests are in flight. Nothing was done. Retry when one has ended."
            raise MCPError(types.INTERNAL_ERROR, message)
        self._requests[key] += 1
        try:
            yield
        finally:
            self._requests[key] -= 1
            if not self._requests[key]:
                del self._requests[key]

    async def _add_instructions(self, ctx: McpContext, call_next: CallNext) -> HandlerResult:
        """Give each caller its own instructions. The SDK has one text for all."""
        result = await call_next(ctx)
        is_first = ctx.method in ("initialize", "server/discover")
        if is_first and (text := await self._backend_of(ctx).instructions()):
            uncached = {} if ctx.method == "initialize" else _UNCACHED
            return {**cast(Json, result), **uncached, "instructions": text}
        return result

    async def _forward_unchanged(self, ctx: McpContext, call_next: CallNext) -> HandlerResult:
        """Answer a call without the SDK's result models, which drop the fields they do not know."""
        if ctx.method not in _CALLED or ctx.session.client_capabilities is None:
            return await call_next(ctx)
        validate_client_request(ctx.method, ctx.protocol_version, ctx.params)
        result = await self._call(_CALLED[ctx.method], ctx, None)
        if ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
            result["_meta"] = {**(result.get("_meta") or {}), types.SERVER_INFO_META_KEY: IDENTITY}
        return result

    async def _list(self, kind: DefinitionKind, context: McpContext, _: object) -> Json:
        items = await self._backend_of(context).listing(kind)
        if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return {kind.plural: items, "resultType": "complete", **_UNCACHED}
        return {kind.plural: list(map(_legacy_tool, items)) if kind is TOOL else items}

    async def _call(self, kind: DefinitionKind, context: McpContext, _: object) -> Json:
        backend, params = self._backend_of(context), await _exact_params(context)
        meta = params.get("_meta") or {}
        trace = {key: meta[key] for key in _TRACE_KEYS if isinstance(meta.get(key), str)}
        modes = elicitation.modes(context)
        wants_progress = progress_token_from_params(params) is not None
        progress = context.session.report_progress if wants_progress else None

        async def call(ask: Ask | None, progress: Progress | None) -> Json:
            with _span_context(kind, trace):
                return await backend.call(kind, params, Client(trace, modes, ask), progress)

        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            return _legacy_result(await call(partial(elicitation.ask_directly, context), progress))
        if modes or "requestState" in params:
            subject = (
                backend.owner,
                kind,
                *(params.get(key) for key in ("name", "uri", "arguments")),
            )
            result = await self._waiting.run_or_resume(
                subject, params, call, progress, backend.max_waiting
            )
        else:
            result = await call(None, progress)
        return {"resultType": "complete", **(_UNCACHED if kind is RESOURCE else {}), **result}

    async def _notify_changes(self, context: McpContext, _: object) -> None:
        """Notify a session of changes to its lists, in MCP 2025-11-25 and earlier."""
        session, backend = context.session, self._backend_of(context)
        senders = {
            "tools": session.send_tool_list_changed,
            "prompts": session.send_prompt_list_changed,
            "resources": session.send_resource_list_changed,
        }
        request: Any = context.request
        session_id = None if isinstance(request, bytes) else request.headers.get(SESSION_HEADER)
        if session_id not in self._notified_sessions:  # A client can send its notification again.
            self._notified_sessions.add(session_id)
            try:
                await _watch(
                    backend, await backend.versions(), lambda capability: senders[capability]()
                )
            finally:
                self._notified_sessions.remove(session_id)

    async def _listen(
        self, context: McpContext, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        bus, backend = InMemorySubscriptionBus(), self._backend_of(context)
        listener = ListenHandler(bus)
        params.notifications.resource_subscriptions = None
        watch = _watch(backend, await backend.versions(), lambda what: bus.publish(_EVENTS[what]))
        with self._listening(listener, asyncio.create_task(watch)):
            return await listener(context, params)

    @contextlib.contextmanager
    def _listening(self, listener: ListenHandler, watch: "asyncio.Task[None]") -> Iterator[None]:
        self._listeners.add(listener)
        try:
            yield
        finally:
            self._listeners.discard(listener)
            watch.cancel()


class _RawParams(BaseModel):
    pass


async def _exact_params(context: McpContext) -> Mapping[str, Any]:
    """Return a call's parameters, with a Decimal for each number that the SDK has rounded.

    The pipeline refuses such a Decimal, and an integer that the client may have rounded, so that
    no call runs with a number that nobody sent.
    """
    params, request = context.params or {}, cast(Any, context.request)
    message = request if isinstance(request, bytes) else await request.body()
    if "arguments" not in params:
        return params
    client = context.session.client_params
    integer = int if client and client.client_info.name in _EXACT_CLIENTS else suspect_integer
    if len(message) >= LARGE_MESSAGE_BYTES:
        exact = await in_thread(parse_cooperatively, message, _float_or_decimal, integer)
    elif MAYBE_INEXACT.search(message):
        exact = parse_cooperatively(message, _float_or_decimal, integer)
    else:
        return params
    return {**params, "arguments": exact["params"]["arguments"]}


def _float_or_decimal(text: str) -> float | Decimal:
    try:
        return exact_float(text)
    except InexactNumber:
        return Decimal(text)


async def _watch(
    backend: Backend, known: Mapping[str, object], notify: Callable[[str], Awaitable[None]]
) -> None:
    """Poll the lists for changes. An edit, a grant or its expiry can come from any process."""
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        now = await backend.versions()
        for capability, version in now.items():
            if version != known.get(capability):
                await notify(capability)
        known = {**known, **now}


@contextlib.contextmanager
def _span_context(kind: DefinitionKind, trace: Mapping[str, str]) -> Iterator[None]:
    """Give the call's span its MCP method, and the parent that the client names in `_meta`."""
    current = set_value(MCP_METHOD, kind.method)
    token = attach(TraceContextTextMapPropagator().extract(trace, current) if trace else current)
    try:
        yield
    finally:
        detach(token)


def _legacy_tool(tool: Json) -> Json:
    """Drop an output schema that is not an object's. Only MCP 2026-07-28 allows one."""
    if tool.get("outputSchema", {"type": "object"}).get("type") == "object":
        return tool
    return {key: value for key, value in tool.items() if key != "outputSchema"}


def _legacy_result(result: Json) -> Json:
    if isinstance(result.get(STRUCTURED, {}), dict):
        return result
    rest = {key: value for key, value in result.items() if key != STRUCTURED}
    text = json.dumps(result[STRUCTURED], ensure_ascii=False)
    return {**rest, "content": result.get("content") or [{"type": "text", "text": text}]}
