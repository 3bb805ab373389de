"""A server at a URL, over the SDK's streamable HTTP client or over HTTP+SSE."""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator, AsyncIterator
from typing import TYPE_CHECKING, Any

import anyio
import httpx2
from anyio.abc import ObjectSendStream
from mcp import types
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.message import SessionMessage

from reachgate.adapters.base import MAX_RESULT_BYTES
from reachgate.adapters.errors import Misconfigured, ToolError
from reachgate.adapters.mcp import responses, sse
from reachgate.adapters.mcp.config import McpConfig
from reachgate.adapters.mcp.responses import HttpFailure

if TYPE_CHECKING:
    from reachgate.adapters.login.accounts import Account

CONNECT_SECONDS = 10
ACKNOWLEDGE_SECONDS = 3
_MAX_NOTIFICATION_BYTES = 1024
_WRONG_ADDRESS = (301, 302, 303, 307, 308, 400, 404, 405)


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

    def __init__(self, account: "Account", url: str, methods: tuple[str, ...]) -> None:
        self._account, self._url, self._methods = account, httpx2.URL(url), methods

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        account = self._account
        try:
            if not sse.is_same_origin(request.url, self._url):
                raise Misconfigured("its server redirects to an address that gets no token.")
            token = await account.token()
            for is_last in (False, True):
                request.headers["Authorization"] = f"Bearer {token}"
                response = yield request
                if request.method not in self._methods or not account.is_refusal(response):
                    return
                if not is_last:
                    token = await account.token_after(token, response)
        except ToolError as error:
            raise HttpFailure(error) from None
        raise HttpFailure(account.refusal(), response.status_code)


class Endpoint:
    """One URL and one transport, for one connection."""

    def __init__(
        self, config: McpConfig, account: "Account | None", url: str, *, is_sse: bool
    ) -> None:
        self.is_sse = is_sse
        self.has_session_id = False
        self.is_wrong = False
        """Whether the last answer said that this is not the server's address or transport."""
        self._config, self._account, self._url = config, account, url
        # The GET of streamable HTTP is optional, and may fail.
        self._needed_methods = ("GET", "POST") if is_sse else ("POST",)

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator[tuple[Any, Any]]:
        """Open the read stream and the write stream. Raises ToolError."""
        headers, account, url = self._config.headers, self._account, self._url
        if not all(text.isascii() and text.isprintable() for h in headers.items() for text in h):
            raise Misconfigured("a header of its server holds a line break, or is not ASCII.")
        client = httpx2.AsyncClient(
            headers={**headers, "accept-encoding": "identity"},
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            # Most servers close an idle connection after 5 s. A write sent then would be unknown.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=3),
            event_hooks={"request": [_limit_wait], "response": [self._check]},
            auth=_AccountAuth(account, url, self._needed_methods) if account else None,
        )
        transport: contextlib.AbstractAsyncContextManager[tuple[Any, Any]]
        if self.is_sse:
            transport = sse.connect(client, url)
        else:
            transport = streamable_http_client(
                url,
                http_client=client,
                max_sse_event_size=MAX_RESULT_BYTES,
                keep_open_on_network_error=True,
            )
        async with client, transport as (reader, writer):
            yield reader, _RequestWriter(writer)

    async def _check(self, response: httpx2.Response) -> None:
        responses.wrap_body(response)
        request, account = response.request, self._account
        if request.method not in self._needed_methods or (account and account.is_refusal(response)):
            return
        self.has_session_id |= response.is_success and MCP_SESSION_ID in response.headers
        in_session = request.method == "POST" if self.is_sse else MCP_SESSION_ID in request.headers
        self.is_wrong = not in_session and response.status_code in _WRONG_ADDRESS
        await responses.check_status(response, in_session=in_session)


def endpoints(config: McpConfig, account: "Account | None") -> list[Endpoint]:
    """The ways to reach a server, in the order to try them: people mistake the last slash."""
    assert config.url is not None
    start, mark, query = config.url.partition("?")
    other = (start.removesuffix("/") if start.endswith("/") else start + "/") + mark + query
    return [
        Endpoint(config, account, url, is_sse=transport == "sse")
        for transport in ([config.transport] if config.transport else ["http", "sse"])
        for url in (config.url, other)
    ]


async def _limit_wait(request: httpx2.Request) -> None:
    """Give a timeout to a notification or a DELETE. The SDK sends nothing else while it waits."""
    await request.aread()  # After a redirect, the body is a stream.
    is_small = request.method == "POST" and len(request.content) <= _MAX_NOTIFICATION_BYTES
    if request.method == "DELETE" or (is_small and "id" not in json.loads(request.content)):
        timeout = httpx2.Timeout(ACKNOWLEDGE_SECONDS, connect=CONNECT_SECONDS)
        request.extensions["timeout"] = timeout.as_dict()
