"""The remote backend, which forwards each request to a gateway's server and keeps nothing."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mcp import MCPError, types

from reachgate.adapters.base import Progress
from reachgate.adapters.errors import Interrupted, ToolError
from reachgate.adapters.mcp.call import Client, ErrorResponse, UpstreamCall
from reachgate.adapters.mcp.config import McpConfig
from reachgate.adapters.mcp.definitions import LISTED, TOOL, DefinitionKind
from reachgate.adapters.mcp.upstream import Upstream
from reachgate.base.secrets import Secrets
from reachgate.base.values import InexactNumber, Json, plain

INSTRUCTIONS_SECONDS = 10
_REQUEST_KEYS = ("name", "uri", "arguments", "ref", "argument", "context")


class RemoteBackend:
    owner = quota_key = None
    max_waiting = 100

    def __init__(self, url: str, key: str) -> None:
        endpoint = url.rstrip("/").removesuffix("/mcp") + "/mcp"
        config = McpConfig(
            url=endpoint, transport="http", headers={"authorization": f"Bearer {key}"}
        )
        self._upstream = Upstream("the gateway", config, Path(), Secrets(Path()))

    async def listing(self, kind: DefinitionKind) -> list[Json]:
        try:
            listing = await (await self._upstream.connection()).listing(kind, anew=True)
        except ToolError as error:
            raise MCPError(types.INTERNAL_ERROR, _error_message(error)) from None
        return list(listing.items.values())

    async def instructions(self) -> str:
        """Return the gateway's instructions. The client can still connect while that is down."""
        try:
            async with asyncio.timeout(INSTRUCTIONS_SECONDS):
                return (await self._upstream.connection()).instructions
        except (ToolError, TimeoutError):
            return ""

    async def versions(self) -> Mapping[str, object]:
        """Return the lists. They are seldom fetched, because the server announces changes."""
        lists: dict[str, list[Json]] = {}
        try:
            connection = await self._upstream.connection()
            for kind in LISTED:
                lists.setdefault(kind.capability, []).append((await connection.listing(kind)).items)
        except ToolError:
            return {}
        return lists

    async def call(
        self,
        kind: DefinitionKind,
        params: Mapping[str, Any],
        client: Client,
        progress: Progress | None,
    ) -> Json:
        request = {key: params[key] for key in _REQUEST_KEYS if params.get(key) is not None}
        try:
            plain(request.get("arguments"))
        except InexactNumber as error:  # The SDK would send the Decimal as text.
            return _tool_error(f"The arguments are {error}. {error.advice}")
        except ValueError:
            pass  # The server refuses these arguments too, and records the call.
        try:
            connection = await self._upstream.connection()
            if kind is TOOL:
                await connection.listing(TOOL)  # The list says which arguments go into headers.
            return await connection.call(kind, request, UpstreamCall("", progress, client))
        except ErrorResponse as error:
            raise MCPError(**error.result["error"]) from None
        except ToolError as error:
            if kind is not TOOL:
                raise MCPError(types.INTERNAL_ERROR, _error_message(error)) from None
            return _tool_error(_error_message(error))

    async def close(self) -> None:
        await self._upstream.close()


def _tool_error(message: str) -> Json:
    return {"content": [{"type": "text", "text": message}], "isError": True}


def _error_message(error: ToolError) -> str:
    if isinstance(error, Interrupted):
        return f"The call may or may not have happened: {error} Check before you repeat it."
    return f"The gateway cannot be used: {error}"
