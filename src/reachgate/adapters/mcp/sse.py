"""The HTTP+SSE transport of MCP 2024-11-05: one event stream in, and a POST for each message out.

The SDK's client for it stops sending after one POST fails, and leaves that request waiting.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from typing import cast

import anyio
import httpx2
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

from reachgate.adapters.base import MAX_RESULT_BYTES
from reachgate.adapters.errors import Interrupted, Misconfigured, Unreachable
from reachgate.adapters.mcp import responses
from reachgate.adapters.mcp.pipes import parse, parse_error

ENDPOINT_SECONDS = 10
MAX_REDIRECTS = 5
_Events = AsyncGenerator[httpx2.ServerSentEvent]


class NoEventStream(Unreachable):
    """The URL answers, but not as a server of this transport."""


@dataclass
class _EventReader(ObjectReceiveStream[SessionMessage | Exception]):
    events: _Events

    async def receive(self) -> SessionMessage:
        with contextlib.suppress(httpx2.RequestError):
            async for event in self.events:
                if event.event == "message" and (data := event.data.encode()):
                    if message := await parse(data):
                        return SessionMessage(message)
                    if (error := parse_error(data, is_whole=True)).id is not None:
                        return SessionMessage(error)
        raise anyio.EndOfStream

    async def aclose(self) -> None:
        """Do nothing: `connect` closes the response."""


@dataclass
class _PostWriter(ObjectSendStream[SessionMessage]):
    client: httpx2.AsyncClient
    endpoint: httpx2.URL

    async def send(self, item: SessionMessage) -> None:
        """Post a message. Raises httpx2.RequestError if it is a request, whose caller waits."""
        if self.client.is_closed:
            raise anyio.ClosedResourceError
        fields = item.message.model_dump(by_alias=True, mode="json", exclude_unset=True)
        request = self.client.build_request("POST", self.endpoint, json=fields)
        try:
            async with contextlib.aclosing(await _send(self.client, request)) as response:
                await response.aread()
        except httpx2.RequestError:
            if isinstance(item.message, types.JSONRPCRequest):
                raise

    async def aclose(self) -> None:
        """Do nothing: the client has an owner."""


@contextlib.asynccontextmanager
async def connect(
    client: httpx2.AsyncClient, url: str
) -> AsyncIterator[tuple[_EventReader, _PostWriter]]:
    """Open the read stream and the write stream to a server. Raises ToolError."""
    request = client.build_request("GET", url, headers={"accept": "text/event-stream"})
    async with contextlib.AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(ENDPOINT_SECONDS):
                response = await _send(client, request)
                stack.push_async_callback(response.aclose)
                if not (response.is_success and responses.is_event_stream(response)):
                    status = response.status_code
                    raise NoEventStream(f"its server has no event stream there (HTTP {status}).")
                events = cast(_Events, aiter(httpx2.EventSource(response, MAX_RESULT_BYTES)))
                stack.push_async_callback(events.aclose)
                endpoint = await _endpoint(events, response.url)
        except TimeoutError:
            raise NoEventStream(f"its server named no endpoint in {ENDPOINT_SECONDS} s.") from None
        except httpx2.RequestError as error:
            raise responses.failure(error) or Unreachable("its event stream broke.") from None
        yield _EventReader(events), _PostWriter(client, endpoint)


async def _endpoint(events: _Events, url: httpx2.URL) -> httpx2.URL:
    async for event in events:
        if event.event == "endpoint":
            if not is_same_origin(endpoint := url.join(event.data), url):
                raise Misconfigured("its server wants messages sent to another address.")
            return endpoint
    raise NoEventStream("its server named no endpoint.")


async def _send(client: httpx2.AsyncClient, request: httpx2.Request) -> httpx2.Response:
    """Send a request, and follow the redirects that keep its origin and its method."""
    for _ in range(MAX_REDIRECTS):
        response = await client.send(request, stream=True)
        if (following := response.next_request) is None:
            return response
        await response.aclose()
        if following.method != request.method or not is_same_origin(following.url, request.url):
            break
        request = following
    # A redirect can also be the answer to a POST that has run.
    kind = NoEventStream if request.method == "GET" else Interrupted
    raise responses.HttpFailure(kind("its server redirects to another address."))


def is_same_origin(one: httpx2.URL, other: httpx2.URL) -> bool:
    return (one.scheme, one.netloc) == (other.scheme, other.netloc)
