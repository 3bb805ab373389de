"""Imports all the servers in an MCP client's config, and declares an agent for the client."""

import dataclasses
import getpass
import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

from reachgate.adapters.mcp.definitions import Json
from reachgate.base.errors import Misuse
from reachgate.importers.mcp.clients import ClientConfig
from reachgate.importers.mcp.importing import ServerImport, import_server
from reachgate.importers.toolfile import declared_tool
from reachgate.policy.declarations.agents import AgentSpec
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project
from reachgate.project.validation import validated


@dataclass
class ClientImport:
    imports: dict[str, ServerImport] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """`imports` and `failures` are keyed by the server's name in the config."""
    agent_file: Path | None = None
    entry: Json | None = None


def import_client_config(
    folder: Path, file: Path, owner: str | None, agent_id: str
) -> ClientImport:
    """Import each server, even if another fails. Raises Misuse or ProjectError."""
    validated(AgentSpec, {"id": agent_id})
    config, report = ClientConfig(file), ClientImport()
    names: list[str] = []
    for key in config.servers:
        try:
            if options := config.options(key, folder, owner):
                if options.name in names:
                    raise Misuse(f"Another server is named {options.name} already. Rename one.")
                if not (owner or declared_tool(folder, options.name)):
                    options = dataclasses.replace(options, owner=getpass.getuser())
                report.imports[key] = import_server(folder, options)
                names.append(options.name)
        except Misuse as error:
            report.failures[key] = str(error)
    if names:
        report.agent_file = _write_agent(folder, agent_id, names)
        # A desktop client has a PATH of its own, so the command is given in full.
        program = [sys.executable, "-P", "-m", "reachgate"]
        report.entry = config.replacement([*program, "-C", str(folder), "mcp", "--agent", agent_id])
    return report


def _write_agent(folder: Path, agent_id: str, tools: list[str]) -> Path | None:
    """Declare the agent if it is new. It gets no rules: "read-only" is only a server's claim."""
    path = folder / "agents" / f"{agent_id}.yaml"
    try:
        if path.exists() or agent_id in Project.load(folder).policy.agents:
            return None
    except ProjectError:
        return None  # `check` will say what is wrong.
    suggested = (
        f'  # - {{effect: allow, operation: "{tool}.*", action: read}}\n' for tool in tools
    )
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        f"agent:\n  id: {json.dumps(agent_id, ensure_ascii=False)}\n"
        "  # Review each tool's file, and then take the # off what this agent may do.\n"
        f"  # policies:\n{''.join(suggested)}",
        "utf-8",
    )
    return path
