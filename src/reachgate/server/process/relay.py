"""Forwards an MCP request to the worker that has its session or its waiting call.

Both live in one process, but a client's next connection can reach any worker. So their ids begin
with the process id, and each worker also listens on a socket of that name. It checks the key again.
"""

import asyncio
import os
import re
from pathlib import Path

import httpx2
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SESSION = b"mcp-session-id"
_SESSION_ID = re.compile(rb"(\d{1,10})\.(.*)")
_STATE = re.compile(rb'"requestState"\s*:\s*"(\d{1,10})\.')
_HOP_BY_HOP = (b"connection", b"content-length", b"transfer-encoding", b"expect", b"date")


def address(shared_folder: Path, process: int) -> Path:
    return shared_folder / f"{process}.http"


class Relay:
    def __init__(self, app: ASGIApp, shared_folder: Path, tls: bool) -> None:
        """The relay runs after `AuthMiddleware`, which has checked the key and read the body."""
        self._app = app
        self._shared_folder = shared_folder
        self._url = f"http{'s' if tls else ''}://worker/mcp"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != "/mcp":
            return await self._app(scope, receive, send)
        unread = [await receive()]
        body = unread[0].get("body", b"")
        session = _SESSION_ID.fullmatch(dict(scope["headers"]).get(_SESSION, b""))
        owner = int(found[1]) if (found := session or _STATE.search(body)) else os.getpid()
        if owner != os.getpid() and await self._forward_while_connected(
            owner, scope, body, receive, send
        ):
            return None
        if session:
            scope["headers"] = [
                (k, session[2] if k == _SESSION else v) for k, v in scope["headers"]
            ]

        async def replay_body() -> Message:
            return unread.pop() if unread else await receive()

        async def prefix_session_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [
                    (name, b"%d.%b" % (os.getpid(), value) if name == _SESSION else value)
                    for name, value in message.get("headers", ())
                ]
            await send(message)

        return await self._app(scope, replay_body, prefix_session_id)

    async def _forward_while_connected(
        self, owner: int, scope: Scope, body: bytes, receive: Receive, send: Send
    ) -> bool:
        """Forward a request until the client disconnects. False if there is no such worker."""
        forwarding = asyncio.ensure_future(self._forward(owner, scope, body, send))
        disconnect = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([forwarding, disconnect], return_when=asyncio.FIRST_COMPLETED)
            return forwarding.result() if forwarding.done() else True
        finally:
            forwarding.cancel()
            disconnect.cancel()

    async def _forward(self, owner: int, scope: Scope, body: bytes, send: Send) -> bool:
        headers = [header for header in scope["headers"] if header[0] not in _HOP_BY_HOP]
        request = httpx2.Request(scope["method"], self._url, headers=headers, content=body)
        # No certificate is checked: the socket's private folder proves who listens on it.
        transport = httpx2.AsyncHTTPTransport(
            uds=str(address(self._shared_folder, owner)), verify=False
        )
        async with transport:
            try:
                response = await transport.handle_async_request(request)
            except httpx2.ConnectError:
                return False
            left_out = (*_HOP_BY_HOP, b"x-request-id")
            headers = [(k.lower(), v) for k, v in response.headers.raw if k.lower() not in left_out]
            await send(
                {"type": "http.response.start", "status": response.status_code, "headers": headers}
            )
            async for part in response.aiter_raw():
                await send({"type": "http.response.body", "body": part, "more_body": True})
            await send({"type": "http.response.body"})
        return True
