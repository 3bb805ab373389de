"""The `mcp` command, which serves the project's tools on standard input and output."""

import os
from typing import Any

import click

from reachgate.base.variables import KEY_VARIABLE
from reachgate.cli import common


@click.command()
@click.option("--agent", metavar="ID", help="Serve this project's tools to this agent.")
@click.option("--tool", metavar="NAME", help="Serve only this tool, with its server's own names.")
@click.option(
    "--url", help=f"Forward to this server instead, with the agent's key in {KEY_VARIABLE}."
)
@common.request_option
@common.context_option
@common.user_option
@click.option("--verbose", is_flag=True, help="Also show what the servers behind it print.")
def mcp(
    agent: str | None,
    tool: str | None,
    url: str | None,
    request: str | None,
    context: dict[str, Any],
    user: Any,
    verbose: bool,
) -> None:
    """Serve the project's tools as one MCP server on stdio.

    It lists the operations that the agent could be allowed to call. Every call is decided and
    recorded in the agent's standing run. Put this command in your MCP client's config:

    \b
      reachgate -C /path/to/project mcp --agent helper
    """
    if bool(agent) == bool(url):
        raise click.UsageError("Give --agent ID; or --url, where the key says which agent it is.")
    if url and tool:
        raise click.UsageError("--tool goes with --agent. A server decides what it offers.")
    if url and (request or context or user):
        raise click.UsageError(
            "On a server only a host gives a request, a context or a user: use a run's key."
        )
    if url and not url.lower().startswith(("http://", "https://")):
        raise click.UsageError("The URL starts with https:// or http://.")
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if url and not key:
        raise click.UsageError(f"Set {KEY_VARIABLE} to the agent's key.")

    import uvloop

    from reachgate.server.mcp import stdio

    pipes = stdio.claim_pipes()
    set_up_mcp_logs(verbose)
    common.freeze_gc()
    if agent:
        uvloop.run(stdio.serve_project(pipes, common.folder(), agent, request, context, user, tool))
    elif url:
        uvloop.run(stdio.serve_bridge(pipes, url, key))


def set_up_mcp_logs(verbose: bool) -> None:
    import logging

    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # It logs what servers send, unmasked.
    if verbose:
        logging.getLogger("reachgate").setLevel(logging.INFO)
        logging.getLogger("reachgate").addHandler(logging.StreamHandler())


COMMANDS = [mcp]
