"""Imports all the servers in an MCP client's config, and declares an agent for the client.

Gemini CLI's `$X`, opencode's `{env:X}`, and Codex's `env_vars`, `env_http_headers` and
`bearer_token_env_var` become `${env:X}`. `${workspaceFolder}` and `${userHome}` become those
folders. A timeout becomes each operation's `timeout`, and a tool that the client had off gets
`status: disabled`. A key that only the client knows, such as `trust`, is skipped and named.
"""

import dataclasses
import getpass
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from reachgate.base.errors import Misuse
from reachgate.base.text import series
from reachgate.base.values import Json
from reachgate.importers.mcp.client_files import (
    ServerEntry,
    parse_config,
    read_text,
    server_entries,
)
from reachgate.importers.mcp.clients import gateway_entry, is_gateway, read_server, unread_keys
from reachgate.importers.mcp.importing import ImportOptions, ServerImport, import_server
from reachgate.importers.toolfile import declared_tool
from reachgate.policy.declarations.agents import AgentSpec
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project
from reachgate.project.validation import validated

ENTRY = "reachgate"


@dataclass
class ClientImport:
    imports: dict[str, ServerImport] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """`imports` and `failures` are keyed by the server's name in the config."""
    skipped: list[str] = field(default_factory=list)
    """The servers that are disabled."""
    agent_file: Path | None = None
    entry: Json | None = None


def import_client_config(
    folder: Path, file: Path, owner: str | None, agent_id: str
) -> ClientImport:
    """Import each server, even if another fails. Raises Misuse or ProjectError."""
    validated(AgentSpec, {"id": agent_id})
    entries = server_entries(file.absolute(), parse_config(file, read_text(file)))
    if not entries:
        raise Misuse(f'{file} names no servers, under "mcpServers" or in any other way.')
    report, passed = ClientImport(), dict[str, str]()
    imported: dict[str, ImportOptions] = {}
    for entry in entries:
        if entry.is_disabled:
            report.skipped.append(entry.label)
        elif not (entry.name == ENTRY or is_gateway(entry)):
            try:
                server = read_server(entry)
                name = server.options.name
                if name not in imported:
                    done = _import(folder, server.options, owner)
                    done.notes.extend([*server.notes, *_client_notes(entry)])
                    report.imports[entry.label], imported[name] = done, server.options
                elif imported[name] != server.options:
                    raise Misuse(f"Another server is named {name} already. Rename one.")
                passed |= server.passed
            except Misuse as error:
                report.failures[entry.label] = str(error)
    if imported:
        report.agent_file = _write_agent(folder, agent_id, list(imported))
        # A desktop client has a PATH of its own, so the command is given in full.
        program = [sys.executable, "-P", "-m", "reachgate"]
        command = [*program, "-C", str(folder), "mcp", "--agent", agent_id]
        report.entry = _replacement(entries[0], command, passed)
    return report


def _import(folder: Path, options: ImportOptions, owner: str | None) -> ServerImport:
    if not (owner or declared_tool(folder, options.name)):
        owner = getpass.getuser()
    config = {k: v for k, v in options.config.items() if (k, v) != ("cwd", str(folder))}
    return import_server(folder, dataclasses.replace(options, owner=owner, config=config))


def _client_notes(entry: ServerEntry) -> Iterator[str]:
    if entry.value.get("envFile"):
        yield "Its envFile was copied. Import again when that file changes."
    if keys := unread_keys(entry):
        yield f"Not imported, because only its client uses them: {series(keys, 'and')}."


def _replacement(first: ServerEntry, command: list[str], passed: dict[str, str]) -> Json:
    """The gateway's entry, which replaces all the servers, in their file's format."""
    entry, wrapper = gateway_entry(first.dialect, command, passed), first.keys[:-1]
    is_vscode = bool(wrapper) and wrapper[-1] in ("servers", "mcp.servers")
    document: Json = {ENTRY: {"type": "stdio", **entry} if is_vscode else entry}
    for key in reversed(wrapper):
        document = {key: document}
    return document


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
        f"agent:\n  id: {json.dumps(agent_id, ensure_ascii=False)}\n  guard: true\n"
        "  # Review each tool's file, and then take the # off what this agent may do.\n"
        f"  # policies:\n{''.join(suggested)}",
        "utf-8",
    )
    return path
