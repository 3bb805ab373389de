"""One MCP server, which is connected at its first call and again when the connection ends."""

import asyncio
import contextvars
import time
from pathlib import Path
from typing import TYPE_CHECKING

from reachgate.adapters.base import tool_log
from reachgate.adapters.errors import Interrupted, Misconfigured, ToolError, Unreachable
from reachgate.adapters.mcp import remote, sse
from reachgate.adapters.mcp.config import McpConfig
from reachgate.adapters.mcp.connection import Connection
from reachgate.adapters.mcp.process import ServerProcess
from reachgate.base.secrets import Secrets

if TYPE_CHECKING:
    from reachgate.adapters.login.accounts import Account


START_SECONDS = 120
"""How long a server may take to start. A launcher such as npx may download it first."""
RESTART_DELAY_SECONDS = 1
"""The pause after a failed start, so that many calls do not start many processes."""

_Started = asyncio.Future[Connection | ToolError]


class Upstream:
    def __init__(
        self,
        name: str,
        config: McpConfig,
        folder: Path,
        secrets: Secrets,
        account: "Account | None" = None,
    ) -> None:
        self._account = account
        self._name, self._config, self._folder, self._secrets = name, config, folder, secrets
        self._current: _Started | None = None
        self._restart_at = 0.0
        self._tasks: set[asyncio.Task[None]] = set()

    async def connection(self) -> Connection:
        """Return the connection, starting it if needed. Raises Unreachable or Misconfigured.

        A start continues if its caller gives up.
        """
        if self._current is None or self._needs_reconnect(self._current):
            self._current = asyncio.get_running_loop().create_future()
            # The connection serves every caller, so it inherits no caller's context.
            work = self._run_connection(self._current, list(self._tasks))
            task = asyncio.create_task(work, context=contextvars.Context())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        current = self._current
        started = current.result() if current.done() else await asyncio.shield(current)
        if isinstance(started, ToolError):
            raise type(started)(str(started), retry_after=started.retry_after)
        return started

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _needs_reconnect(self, current: _Started) -> bool:
        if not current.done():
            return False
        started = current.result()
        return (
            started.is_closed
            if isinstance(started, Connection)
            else time.monotonic() > self._restart_at
        )

    async def _run_connection(self, started: _Started, earlier: list[asyncio.Task[None]]) -> None:
        """Open one connection, give it or its failure to `started`, and run it until it ends."""
        failure: ToolError | None = Unreachable("the gateway is closing.")
        try:
            if self._config.url:
                failure = await self._run_remote(started)
            else:
                if earlier:  # The previous process may still hold a file or a port.
                    await asyncio.wait(earlier)
                failure = await self._run_process(started)
        except ToolError as error:
            failure = error
        except Exception as error:
            failure = Unreachable(f"the connection to its server failed: {type(error).__name__}.")
        finally:
            if not started.done():
                self._restart_at = time.monotonic() + (
                    0 if self._config.url else RESTART_DELAY_SECONDS
                )
                is_classified = isinstance(failure, Misconfigured | Unreachable)
                unready = Unreachable(f"its server did not start: {failure}")
                started.set_result(failure if failure and is_classified else unready)

    async def _run_process(self, started: _Started) -> ToolError | None:
        process = ServerProcess(self._name, self._config, self._folder, self._secrets)
        for probe in (True, False):  # Some old servers exit on an unknown request.
            async with process.connect() as streams:
                failure = await self._run(Connection(streams, self._secrets), started, probe=probe)
            if not isinstance(failure, Interrupted):
                break
        output = "".join(f"\n  {line}" for line in process.stderr_tail)
        tool_log.warning("The server of %s has ended.%s", self._name, output)
        return failure

    async def _run_remote(self, started: _Started) -> ToolError | None:
        """Run a connection to the first endpoint that is the server's."""
        first: ToolError | None = None
        for endpoint in remote.endpoints(self._config, self._account):
            try:
                async with endpoint.connect() as streams:
                    connection = Connection(streams, self._secrets, endpoint)
                    failure = await self._run(connection, started, probe=not endpoint.is_sse)
                if not (failure and endpoint.is_wrong):
                    return failure
            except sse.NoEventStream as error:
                failure = error
            first = first or failure
        return first

    async def _run(
        self, connection: Connection, started: _Started, *, probe: bool
    ) -> ToolError | None:
        """Run a connection until either side ends it. Return the error if it could not start."""
        async with connection.running():
            try:
                async with asyncio.timeout(START_SECONDS):
                    await connection.negotiate(probe=probe)
            except TimeoutError:
                return Unreachable(f"its server gave no answer in {START_SECONDS} seconds.")
            except ToolError as error:
                return error
            started.set_result(connection)
            await connection.wait_closed()
        if connection.is_hung:
            tool_log.warning("The server of %s has stopped responding.", self._name)
        return None
