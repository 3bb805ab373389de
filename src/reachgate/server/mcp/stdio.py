"""Runs the MCP server on this process's standard input and output."""

import asyncio
import dataclasses
import os
import signal
import stat
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import anyio
from mcp import MCPError
from mcp.server.connection import Connection
from mcp.server.runner import ServerRunner
from mcp.shared.dispatcher import DispatchContext
from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp.types import PROTOCOL_VERSION_META_KEY

from reachgate.adapters.mcp.pipes import open_streams
from reachgate.base.errors import Misuse, NotFound
from reachgate.base.text import did_you_mean, quote
from reachgate.base.values import Json
from reachgate.policy.users import User
from reachgate.server.mcp.server import Backend, McpServer

Pipes = tuple[IO[bytes], IO[bytes]]


def claim_pipes() -> Pipes:
    """Take standard input and output for MCP. Other code then prints to standard error."""
    nothing = os.open(os.devnull, os.O_RDONLY)
    if any(stat.S_ISREG(os.fstat(n).st_mode) or os.path.sameopenfile(n, nothing) for n in (0, 1)):
        raise Misuse(
            "This command uses MCP on its standard input and output, which must be pipes and not "
            "files. Let a client start it."
        )
    pipes = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return pipes


async def serve_project(
    pipes: Pipes,
    folder: Path,
    agent_id: str,
    request: str | None,
    context: Mapping[str, Any],
    user: User | None,
    tool: str | None = None,
) -> None:
    from reachgate.api import Gateway
    from reachgate.gateway.runs import new_caller
    from reachgate.server.mcp.local import LocalBackend

    caller = new_caller(agent_id, request, context, user, standing=True)
    async with Gateway.open(folder, loop=asyncio.get_running_loop()) as gateway:
        gateway.project.policy.agent(agent_id)
        if tool and tool not in (tools := gateway.project.sites):
            raise NotFound(f"There is no tool {quote(tool)}.{did_you_mean(tool, tools)}")
        if not gateway.project.policy.settings.personal:
            await _serve(pipes, LocalBackend(gateway.pipeline, caller, {}, tool))
            return
        from reachgate.admin.deployment import Deployment
        from reachgate.admin.periodic_pruning import prune_forever
        from reachgate.coding.hooks.control import make_hook_folder
        from reachgate.coding.personal import client_session
        from reachgate.server.mcp.personal import PersonalBackend

        with client_session(make_hook_folder(gateway.project.folder)) as session:
            caller = dataclasses.replace(caller, session=session)
            pruning = asyncio.create_task(prune_forever(Deployment.of(gateway.pipeline)))
            try:
                await _serve(pipes, PersonalBackend(gateway.pipeline, caller, {}, tool))
            finally:
                pruning.cancel()


async def serve_bridge(pipes: Pipes, url: str, key: str) -> None:
    from reachgate.server.mcp.remote import RemoteBackend

    backend = RemoteBackend(url, key)
    try:
        await _serve(pipes, backend)
    finally:
        await backend.close()


async def _serve(pipes: Pipes, backend: Backend) -> None:
    """Serve until the client leaves or a signal comes, then cancel the calls in flight."""
    server = McpServer(lambda _: backend)
    async with open_streams(*pipes, is_server=True) as streams:
        # `Server.run` would tie the pipes to the protocol version of the client's first request.
        dispatcher = JSONRPCDispatcher[Any](*streams, inline_methods=frozenset({"initialize"}))
        session_runner = ServerRunner(server, Connection.for_loop(dispatcher), {})

        async def on_request(
            request: DispatchContext[Any], method: str, params: Mapping[str, Any] | None
        ) -> Json:
            """Handle a request. In MCP 2026-07-28 it describes its client, and needs no session."""
            meta = (params or {}).get("_meta")
            if not isinstance(meta, dict) or PROTOCOL_VERSION_META_KEY not in meta:
                return await session_runner.on_request(request, method, params)
            route = classify_inbound_request({"method": method, "params": params})
            if isinstance(route, InboundLadderRejection):
                raise MCPError(route.code, route.message, route.data)
            client = Connection.from_envelope(
                route.protocol_version, None, route.client_capabilities
            )
            return await ServerRunner(server, client, {}).on_request(request, method, params)

        with anyio.CancelScope() as serving:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
            await dispatcher.run(on_request, session_runner.on_notify)
    await server.close()
