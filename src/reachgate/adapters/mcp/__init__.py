"""The adapter for MCP servers, over stdio or HTTP, in any version of the protocol.

    definitions   a server's tools, prompts and resources, as pinned operations
    pins          whether a server's definition still means what was imported
    results       the data inside a result
    upstream      starts a server when it is needed, and again when it has ended or hung
    sessions      keeps each user's `upstream` apart, if the server knows who they are
    connection    the requests to one server, over a `process` and its `pipes`, or `remote`
    responses     checks HTTP responses, for `remote` and the older transport in `sse`
    repair        makes a message with broken Unicode or long decimals readable
    blocks        makes the content of a tool's result valid
    paging        reads a whole list
    recovery      finds out that a restarted server has forgotten the session
    elicitation   routes a server's questions to the right client
    watchdog      tells a hung server from a slow one

The SDK takes a second to import, so nothing imports it until a server is used.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reachgate.adapters import identity_headers
from reachgate.adapters.base import Adapter, Invocation, Progress, Site
from reachgate.adapters.errors import DefinitionChanged, ToolError, Unreachable
from reachgate.adapters.mcp import definitions, pins, programs, results
from reachgate.adapters.mcp.call import CLIENT_KEY, ErrorResponse, UpstreamCall
from reachgate.adapters.mcp.config import McpConfig
from reachgate.adapters.mcp.definitions import McpBinding
from reachgate.base.secrets import Secrets
from reachgate.policy.declarations.tools import OperationSpec
from reachgate.policy.operations import Operation

if TYPE_CHECKING:
    from reachgate.adapters.login.accounts import Account
    from reachgate.adapters.mcp.upstream import Upstream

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
    def references(cls, site: Site, operation: Operation) -> Sequence[str]:
        return identity_headers.references(site)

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
    def all_data(cls, result: Any) -> Any:
        return results.all_data(result)

    @classmethod
    def trimmed(cls, result: Any, trim: Callable[[Any], Any]) -> Any:
        return results.trimmed(result, trim)

    def __init__(self, site: Site, config: McpConfig, secrets: Secrets) -> None:
        from reachgate.adapters.mcp.sessions import UserSessions

        super().__init__(site, config, secrets)
        if config.login and config.url:
            from reachgate.adapters.login.accounts import ToolLogin

            self.login = ToolLogin(site.tool.name, config.login, config.url, secrets, is_mcp=True)
        self._sessions = UserSessions()
        self._shared: Upstream | None = None
        """The session of all runs. There is none if each user has their own login."""
        if not (self.login and self.login.spec.is_per_user):
            self._shared = self._new_upstream(self.account_of(None), {})

    async def call(self, invocation: Invocation) -> Any:
        with self._session_for(invocation) as upstream:
            return await self._call(upstream, invocation)

    @contextlib.contextmanager
    def _session_for(self, invocation: Invocation) -> Iterator["Upstream"]:
        account = self.account_of(invocation.user)
        headers = identity_headers.render(self.config.identity_headers, invocation)
        try:
            if self._shared and not headers:
                yield self._shared
            else:
                key = account, *headers.values()
                with self._sessions.use(
                    key, partial(self._new_upstream, account, headers)
                ) as upstream:
                    yield upstream
        finally:
            if account:
                account.keep_masked()

    def _new_upstream(self, account: "Account | None", headers: dict[str, str]) -> "Upstream":
        from reachgate.adapters.mcp.upstream import Upstream

        config = self.config.model_copy(update={"headers": self.config.headers | headers})
        return Upstream(self.site.tool.name, config, self.site.folder, self.secrets, account)

    async def _call(self, upstream: "Upstream", invocation: Invocation) -> Any:
        operation = invocation.operation
        kind = definitions.kind_of(operation)
        try:  # This ends before the call's timeout, which would not know that nothing was sent.
            async with asyncio.timeout(invocation.timeout * _STARTUP_SHARE):
                connection = await upstream.connection()
                listing = await connection.listing(kind)
        except TimeoutError:
            raise Unreachable("its server is not ready.", retry_after=invocation.timeout) from None
        if pins.has_changed(listing, operation):
            raise DefinitionChanged(operation.name)
        call = UpstreamCall(
            invocation.run_id,
            _without_message(invocation.progress) if operation.spec.trim else invocation.progress,
            invocation.passing.get(CLIENT_KEY),
            invocation.paused,
            operation.idempotent,
            invocation.timeout,
            invocation.restart_timeout,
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
        if self._shared is None or self.config.identity_headers:
            return False  # Only a user's session shows it, so each call checks.
        connection = await self._shared.connection()
        return pins.has_changed(await connection.listing(definitions.kind_of(operation)), operation)

    async def probe(self) -> None:
        if self._shared:
            await (await self._shared.connection()).listing(definitions.TOOL, anew=True)
        elif self.login:
            await self.login.probe()

    async def close(self) -> None:
        await asyncio.gather(
            self._sessions.close(), *([self._shared.close()] if self._shared else [])
        )


def _without_message(report: Progress | None) -> Progress | None:
    """Drop the text from progress reports. It is not trimmed, and could repeat the result."""
    return report and (lambda done, total, _: report(done, total, None))


ADAPTER = McpAdapter
