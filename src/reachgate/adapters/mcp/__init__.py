"""The adapter for MCP servers, over stdio or streamable HTTP, in any version of the protocol.

    definitions   a server's tools, prompts and resources, as pinned operations
    results       the data inside a result
    upstream      starts a server when it is needed, and again when it has ended or hung
    connection    the requests to one server, over a `process` and its `pipes`, or `remote`
    elicitation   routes a server's questions to the right client
    watchdog      tells a hung server from a slow one

The SDK takes a second to import, so nothing imports it until a server is used.
"""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from reachgate.adapters.base import Adapter, Invocation, Progress, Site
from reachgate.adapters.errors import DefinitionChanged, ToolError, Unreachable
from reachgate.adapters.mcp import definitions, programs, results
from reachgate.adapters.mcp.call import CLIENT_KEY, ErrorResponse, UpstreamCall
from reachgate.adapters.mcp.config import McpConfig
from reachgate.adapters.mcp.definitions import McpBinding
from reachgate.base.secrets import Secrets
from reachgate.policy.declarations.tools import OperationSpec
from reachgate.policy.operations import Operation

_STARTUP_SHARE = 0.9


class McpAdapter(Adapter):
    Config = McpConfig
    Binding = McpBinding
    filters = False
    drifts = True

    @classmethod
    def operations(cls, site: Site) -> dict[str, OperationSpec]:
        for name, spec in site.tool.operations.items():
            definitions.check(name, spec)
        return dict(site.tool.operations)

    @classmethod
    def local_folders(cls, site: Site) -> Sequence[Path]:
        working = programs.working_folder(site)
        if working and programs.inherits(site):
            return list(filter(None, (working, site.root)))
        return site.folders(working) if working else ()

    @classmethod
    def sources(cls, site: Site) -> Sequence[Path]:
        return programs.scripts(site)

    @classmethod
    def guarded(cls, site: Site) -> Sequence[Path]:
        return programs.files(site)

    @classmethod
    def data(cls, result: Any) -> Any:
        return results.data(result)

    @classmethod
    def trimmed(cls, result: Any, trim: Callable[[Any], Any]) -> Any:
        return results.trimmed(result, trim)

    def __init__(self, site: Site, config: McpConfig, secrets: Secrets) -> None:
        from reachgate.adapters.mcp.upstream import Upstream

        super().__init__(site, config, secrets)
        self._upstream = Upstream(site.tool.name, config, site.folder, secrets)

    async def call(self, invocation: Invocation) -> Any:
        operation = invocation.operation
        kind = definitions.kind_of(operation)
        try:  # This ends before the call's timeout, which would not know that nothing was sent.
            async with asyncio.timeout(invocation.timeout * _STARTUP_SHARE):
                connection = await self._upstream.connection()
                listing = await connection.listing(kind)
        except TimeoutError:
            raise Unreachable("its server is not ready.", retry_after=invocation.timeout) from None
        if listing.differs(operation):
            raise DefinitionChanged(operation.name)
        call = UpstreamCall(
            invocation.run_id,
            _without_message(invocation.progress) if operation.spec.trim else invocation.progress,
            invocation.passing.get(CLIENT_KEY),
            invocation.paused,
            operation.idempotent,
            invocation.timeout,
        )
        params = definitions.params(operation, invocation.arguments)
        try:
            result = await connection.call(kind, params, call)
        except ErrorResponse as error:
            if operation.spec.trim:  # A message is not trimmed, so it must not repeat the result.
                raise ToolError("its server answered with an error.", result=error.result) from None
            raise
        if result.get("isError"):
            words = "" if operation.spec.trim else results.text(result)
            raise ToolError(words or "its server answered with an error.", result=result)
        return result

    async def changed(self, operation: Operation) -> bool:
        connection = await self._upstream.connection()
        return (await connection.listing(definitions.kind_of(operation))).differs(operation)

    async def probe(self) -> None:
        await (await self._upstream.connection()).listing(definitions.TOOL)

    async def close(self) -> None:
        await self._upstream.close()


def _without_message(report: Progress | None) -> Progress | None:
    """Drop the text from progress reports. It is not trimmed, and could repeat the result."""
    return report and (lambda done, total, _: report(done, total, None))


ADAPTER = McpAdapter
