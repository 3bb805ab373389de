"""One MCP server: connected at first need, kept, and connected again when it is gone."""

import asyncio
import contextvars
import logging
import time
from pathlib import Path

from reachgate.adapters.errors import Interrupted, Misconfigured, ToolError, Unreachable
from reachgate.adapters.mcp import remote
from reachgate.adapters.mcp.config import McpConfig
from reachgate.adapters.mcp.connection import Connection
from reachgate.adapters.mcp.process import ServerProcess
from reachgate.base.secrets import Secrets

log = logging.getLogger("reachgate")

START_SECONDS = 120
"""A launcher such as npx may have to download the server first."""
REST_SECONDS = 1
"""After a command has failed to start, so that a flood of calls is no flood of processes."""


class Upstream:
    def __init__(self, name: str, config: McpConfig, folder: Path, secrets: Secrets) -> None:
        self._name, self._config, self._folder, self._secrets = name, config, folder, secrets
        self._current: asyncio.Future[Connection | ToolError] | None = None
        self._rest_until = 0.0
        self._lives: set[asyncio.Task[None]] = set()

    async def connection(self) -> Connection:
        """Raises Unreachable or Misconfigured. A start goes on if its caller gives up."""
        if self._current is None or self._is_over(self._current):
            self._current = asyncio.get_running_loop().create_future()
            # It serves every caller, so it takes over the context of none.
            work = self._live(self._current, list(self._lives))
            life = asyncio.create_task(work, context=contextvars.Context())
            self._lives.add(life)
            life.add_done_callback(self._lives.discard)
        current = self._current
        made = current.result() if current.done() else await asyncio.shield(current)
        if isinstance(made, ToolError):
            raise type(made)(str(made), retry_after=made.retry_after)
        return made

    async def close(self) -> None:
        for life in self._lives:
            life.cancel()
        await asyncio.gather(*self._lives, return_exceptions=True)

    def _is_over(self, current: "asyncio.Future[Connection | ToolError]") -> bool:
        if not current.done():
            return False
        made = current.result()
        return made.is_over if isinstance(made, Connection) else time.monotonic() > self._rest_until

    async def _live(
        self, made: "asyncio.Future[Connection | ToolError]", earlier: "list[asyncio.Task[None]]"
    ) -> None:
        """From the start of one connection to its end."""
        config = self._config
        process = (
            None if config.url else ServerProcess(self._name, config, self._folder, self._secrets)
        )
        failure: ToolError | None = Unreachable("the gateway is closing.")
        try:
            if process and earlier:  # The previous process may still hold a file or a port.
                await asyncio.wait(earlier)
            for probe in (True, False):  # Some old servers die of a request that they do not know.
                async with process.connect() if process else remote.connect(config) as streams:
                    connection = Connection(streams, self._secrets)
                    failure = await _converse(connection, made, probe=probe)
                    if connection.is_hung:
                        log.warning("The server of %s has stopped responding.", self._name)
                if not (process and isinstance(failure, Interrupted)):
                    break
            if process:
                said = "".join(f"\n  {line}" for line in process.last_words)
                log.warning("The server of %s has ended.%s", self._name, said)
        except ToolError as error:
            failure = error
        except Exception as error:
            failure = Unreachable(f"the connection to its server failed: {type(error).__name__}.")
        finally:
            if not made.done():
                self._rest_until = time.monotonic() + (REST_SECONDS if process else 0)
                sorted_out = isinstance(failure, Misconfigured | Unreachable)
                unready = Unreachable(f"its server did not start: {failure}")
                made.set_result(failure if failure and sorted_out else unready)


async def _converse(
    connection: Connection, made: "asyncio.Future[Connection | ToolError]", *, probe: bool
) -> ToolError | None:
    """Until either side ends it. Returns why it could not begin."""
    async with connection.running():
        try:
            async with asyncio.timeout(START_SECONDS):
                await connection.begin(probe=probe)
        except TimeoutError:
            return Unreachable(f"its server gave no answer in {START_SECONDS} seconds.")
        except ToolError as error:
            return error
        made.set_result(connection)
        await connection.until_over()
    return None
