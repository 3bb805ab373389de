"""The SDK's streamable HTTP client, with errors for HTTP statuses and a limit on size."""

import asyncio
import codecs
import contextlib
import json
from collections.abc import AsyncGenerator, AsyncIterator
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
import httpx2
from anyio.abc import ObjectSendStream
from mcp import types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from reachgate.adapters.base import MAX_RESULT_BYTES
from reachgate.adapters.errors import (
    AsksForLogin,
    Interrupted,
    Misconfigured,
    ToolError,
    Unreachable,
)
from reachgate.adapters.mcp.config import McpConfig
from reachgate.adapters.network import NEVER_SENT

if TYPE_CHECKING:
    from reachgate.adapters.login.accounts import Account

CONNECT_SECONDS = 10
ACKNOWLEDGE_SECONDS = 3
_MAX_NOTIFICATION_BYTES = 1024


class _HttpFailure(httpx2.RequestError):
    """An error that carries a ToolError through the SDK, which passes on only network errors."""

    def __init__(self, failure: ToolError) -> None:
        super().__init__(str(failure))
        self.failure = failure


class SessionLost(httpx2.RequestError):
    pass


class UnreadableResponse(httpx2.RequestError):
    pass


class _RequestWriter(ObjectSendStream[SessionMessage]):
    """The SDK's write stream, except that a call which has timed out does not wait to cancel."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._cancellations: set[asyncio.Task[None]] = set()

    async def send(self, item: SessionMessage) -> None:
        match item.message:
            case types.JSONRPCNotification(method="notifications/cancelled"):
                task = asyncio.create_task(self._send_if_open(item))
                self._cancellations.add(task)
                task.add_done_callback(self._cancellations.discard)
            case _:
                await self._stream.send(item)

    async def _send_if_open(self, item: SessionMessage) -> None:
        with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            await self._stream.send(item)

    async def aclose(self) -> None:
        await self._stream.aclose()


class _AccountAuth(httpx2.Auth):
    """Adds an account's token to each request, and sends it again once if that is refused."""

    def __init__(self, account: "Account", url: str) -> None:
        self._account, self._url = account, httpx2.URL(url)

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        account = self._account
        try:
            if (request.url.scheme, request.url.netloc) != (self._url.scheme, self._url.netloc):
                raise Misconfigured("its server redirects to an address that gets no token.")
            token = await account.token()
            for is_last in (False, True):
                request.headers["Authorization"] = f"Bearer {token}"
                response = yield request
                if request.method != "POST" or not account.is_refusal(response):
                    return
                if not is_last:
                    token = await account.token_after(token, response)
            raise account.refusal()
        except ToolError as error:
            raise _HttpFailure(error) from None


@contextlib.asynccontextmanager
async def connect(config: McpConfig, account: "Account | None") -> AsyncIterator[tuple[Any, Any]]:
    """Open the read stream and the write stream to a server. Raises Misconfigured."""
    assert config.url is not None
    if not all(text.isascii() and text.isprintable() for h in config.headers.items() for text in h):
        raise Misconfigured("a header of its server holds a line break, or is not ASCII.")
    client = httpx2.AsyncClient(
        headers={**config.headers, "accept-encoding": "identity"},
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        # Most servers close an idle connection after 5 s. A write sent just then would be unknown.
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=3),
        event_hooks={"request": [_limit_wait], "response": [partial(_check_response, account)]},
        auth=_AccountAuth(account, config.url) if account else None,
    )
    transport = streamable_http_client(
        config.url,
        http_client=client,
        max_sse_event_size=MAX_RESULT_BYTES,
        keep_open_on_network_error=True,
    )
    async with client, transport as (reader, writer):
        yield reader, _RequestWriter(writer)


def failure(cause: BaseException | None) -> ToolError | None:
    """Return the ToolError for a network error, unless it only says that the connection broke."""
    if isinstance(cause, _HttpFailure):
        return cause.failure
    if isinstance(cause, NEVER_SENT):
        return Unreachable(f"its server cannot be reached: {str(cause) or type(cause).__name__}.")
    return None


async def _limit_wait(request: httpx2.Request) -> None:
    """Give a timeout to a notification or a DELETE. The SDK sends nothing else while it waits."""
    is_small = request.method == "POST" and len(request.content) <= _MAX_NOTIFICATION_BYTES
    if request.method == "DELETE" or (is_small and "id" not in json.loads(request.content)):
        timeout = httpx2.Timeout(ACKNOWLEDGE_SECONDS, connect=CONNECT_SECONDS)
        request.extensions["timeout"] = timeout.as_dict()


async def _check_response(account: "Account | None", response: httpx2.Response) -> None:
    status, headers = response.status_code, response.headers
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    is_events = headers.get("content-type", "").lower().startswith("text/event-stream")
    if is_events and headers.get("content-encoding", "identity") == "identity":
        response.stream = _Utf8Stream(response.stream)
    if response.request.method != "POST" or (account and account.is_refusal(response)):
        return
    if status == 401 and "authorization" not in response.request.headers:
        raise _HttpFailure(AsksForLogin("its server refused the credentials (HTTP 401)."))
    if status in (401, 403):
        raise _HttpFailure(Misconfigured(f"its server refused the credentials (HTTP {status})."))
    if status == 429:
        wait = headers.get("retry-after", "")
        seconds = float(wait) if wait.isdecimal() and len(wait) < 8 else None
        raise _HttpFailure(Unreachable("its server is busy (HTTP 429).", retry_after=seconds))
    # A server of MCP 2025-11-25 or earlier may fail on `server/discover`.
    if status >= 500 and response.request.headers.get("mcp-method") != "server/discover":
        raise _HttpFailure(Interrupted(f"its server failed (HTTP {status})."))
    if headers.get("content-encoding", "identity") != "identity":
        raise _HttpFailure(Interrupted("its server compressed an answer, and was asked not to."))
    if not is_events:
        response.stream = _SizeLimitedStream(response.stream)
        # The protocol says 404 for a session that is forgotten, but many servers say 400.
        has_session = "mcp-session-id" in response.request.headers
        if status == 400 and has_session and b"session" in (await response.aread()).lower():
            raise SessionLost("HTTP 400")


class _CheckedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def aclose(self) -> None:
        await self._stream.aclose()


class _Utf8Stream(_CheckedStream):
    """A stream that fails on bytes that are not UTF-8, which the SDK would silently replace."""

    async def __aiter__(self) -> AsyncIterator[bytes]:
        decoder = codecs.getincrementaldecoder("utf-8")()
        async for chunk in self._stream:
            try:
                decoder.decode(chunk)
            except UnicodeDecodeError:
                raise UnreadableResponse("it is not UTF-8") from None
            yield chunk


class _SizeLimitedStream(_CheckedStream):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        remaining = MAX_RESULT_BYTES
        async for chunk in self._stream:
            remaining -= len(chunk)
            if remaining < 0:
                raise UnreadableResponse(f"it is larger than {MAX_RESULT_BYTES >> 20} MiB")
            yield chunk
