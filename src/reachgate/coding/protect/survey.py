"""Finds what is governed in a client, and what `protect` would change. It writes nothing."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Literal, NamedTuple

from reachgate.base.errors import Misuse
from reachgate.base.secrets import references
from reachgate.base.text import series
from reachgate.coding.clients.catalog import ClientApp
from reachgate.coding.clients.config_file import ConfigFile
from reachgate.coding.hooks.control import RELAY, hook_folder
from reachgate.coding.protect import hooks, servers
from reachgate.coding.protect.journal import FileEditor, Journal
from reachgate.coding.protect.project import CODING_TOOL
from reachgate.importers.mcp.client_files import Dialect, ServerEntry, server_entries
from reachgate.importers.mcp.clients import ClientServer, is_gateway, read_server
from reachgate.project.layout import PROJECT_FILE
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project

DEFAULT_SECONDS = 600
"""The timeout of a server's calls, if its entry has none. The gateway's own is too short."""
FILE_ERRORS = (Misuse, ProjectError, OSError)


class Coverage(StrEnum):
    GOVERNED = "governed"
    NEW = "new"
    """Not governed, and `protect` would change that."""
    OUTDATED = "outdated"
    """Governed, and `protect` would bring it up to date."""
    LEFT = "left"
    """Not governed, and `protect` cannot change that."""
    OFF = "off"
    """Turned off in the client."""


@dataclass(frozen=True)
class ClientPart:
    """A client's hooks, one of its servers, or a file that cannot be read."""

    kind: Literal["hooks", "server", "file"]
    label: str
    file: Path
    coverage: Coverage = Coverage.GOVERNED
    detail: str = ""
    plan: str = ""
    """What else the change of this part does."""
    entry: ServerEntry | None = None
    """A server's entry, as it would be without the gateway."""
    server: ClientServer | None = None

    @property
    def needs_change(self) -> bool:
        return self.coverage in (Coverage.NEW, Coverage.OUTDATED)

    def marked(self, coverage: Coverage, detail: str = "") -> "ClientPart":
        return dataclasses.replace(self, coverage=coverage, detail=detail)


class Survey(NamedTuple):
    app: ClientApp
    parts: list[ClientPart]


def describe_error(error: Exception) -> str:
    return f"{error.filename}: {error.strerror}." if isinstance(error, OSError) else str(error)


@dataclass(frozen=True)
class Surveyor:
    folder: Path
    journal: Journal
    project: Project | None
    """None if there is no project yet, or it does not load."""

    def survey(self, app: ClientApp) -> Survey:
        parts = [self._hooks(app, app.hook_file)] if app.hook_file else []
        shared = [place / name for place in _workspace_folders() for name in app.workspace_files]
        owners = {
            **dict.fromkeys(app.server_files, ""),
            **{path: "the repository's" for path in shared if path not in app.server_files},
            **dict.fromkeys(app.plugin_files, "a plugin's"),
        }
        for path, owner in owners.items():
            try:
                parts += self._servers(app, path, owner)
            except FILE_ERRORS as error:
                reason = describe_error(error)
                parts.append(ClientPart("file", path.name, path, Coverage.LEFT, reason))
        reason = "It is an extension, which the client starts itself. Add it as a server instead."
        parts += (ClientPart("server", p.name, p, Coverage.LEFT, reason) for p in app.extensions)
        return Survey(app, parts)

    def _hooks(self, app: ClientApp, path: Path) -> ClientPart:
        part = ClientPart("hooks", "hooks", path)
        try:
            is_there = hooks.has_hooks(FileEditor(app.name, path, self.journal), self.folder)
            editors = hooks.add_hooks(app, self.folder, self.journal)
        except FILE_ERRORS as error:
            return part.marked(Coverage.LEFT, describe_error(error))
        if reason := hooks.switched_off(editors, self.folder):
            return part.marked(Coverage.LEFT, reason)
        is_whole = (
            self._declares(app.hook_agent, CODING_TOOL)
            and (hook_folder(self.folder) / RELAY).exists()
        )
        if is_whole and not any(editor.has_changed for editor in editors):
            reason = hooks.switched_off(list(self._workspace_settings(app)), self.folder)
            return part.marked(Coverage.LEFT, f"In this folder, {reason}") if reason else part
        settings = dict.fromkeys(
            f"trusts them in {edit.file}" if edit.keys[0] == "hooks" else f"sets {edit.keys[0]}"
            for editor in editors
            for edit in editor.edits
            if edit.kind == "setting" and edit not in self.journal.edits
        )
        # Codex skips a hook that it does not trust.
        is_skipped = not is_there or any(editor.has_changed for editor in editors[1:])
        plan = f"It also {series(settings, 'and')}." if settings else ""
        coverage = Coverage.NEW if is_skipped else Coverage.OUTDATED
        return dataclasses.replace(part, coverage=coverage, plan=plan)

    def _workspace_settings(self, app: ClientApp) -> Iterator[FileEditor]:
        for place, name in itertools.product(_workspace_folders(), app.workspace_settings):
            with contextlib.suppress(*FILE_ERRORS):  # The client cannot read it either.
                yield FileEditor(app.name, place / name, self.journal)

    def _servers(self, app: ClientApp, path: Path, owner: str) -> Iterator[ClientPart]:
        """The servers of a file. `owner` says whose it is, if it is not the user's own."""
        settings = ConfigFile.read(path).value
        mcp = settings.get("mcp") if app.dialect is Dialect.GEMINI else None
        if isinstance(mcp, dict) and mcp.get("serverCommand"):
            reason = "Hooks see its calls. To route it, move it to mcpServers."
            yield ClientPart("server", "mcp.serverCommand", path, Coverage.LEFT, reason)
        for entry in server_entries(path, settings, app.dialect):
            part = ClientPart("server", entry.label, path, entry=entry)
            if not (entry.keys[1:] or owner):
                continue  # Among a client's settings, one with a "command" need not be a server.
            if entry.is_disabled:
                yield part.marked(Coverage.OFF)
            elif is_gateway(entry) and (owner or not servers.routed_tool(entry, self.folder)):
                yield part
            elif owner:
                yield part.marked(Coverage.LEFT, f"It is in {owner} file {path}.")
            else:
                yield self._server(app, entry, part)

    def _server(self, app: ClientApp, entry: ServerEntry, part: ClientPart) -> ClientPart:
        tool = servers.routed_tool(entry, self.folder)
        edit = servers.routing_edit(entry, self.folder, self.journal)
        is_declared = self._declares(app.mcp_agent, tool)
        if tool and not edit:
            reason = f"Its tool {tool} and its old entry no longer exist. Add the server again."
            return part if is_declared else part.marked(Coverage.LEFT, reason)
        original = servers.unrouted(entry, edit) if edit else entry
        try:
            server = _read(app, original)
            part = dataclasses.replace(part, entry=original, server=server)
            digest = servers.server_digest(server)
            if tool and is_declared and self.journal.tools.get(tool) == digest:
                wanted = servers.routed_value(original, server, self.folder, app.mcp_agent, tool)
                return part if wanted == entry.value else part.marked(Coverage.OUTDATED)
            if digest not in self.journal.tools.values():
                _check_can_start(original, server)
        except Misuse as error:
            if edit:
                return part.marked(Coverage.GOVERNED, f"It runs as it was imported. {error}")
            return part.marked(Coverage.LEFT, str(error))
        coverage = Coverage.OUTDATED if edit and is_declared else Coverage.NEW
        return part.marked(coverage, self.journal.failures.get(digest, ""))

    def _declares(self, agent: str, tool: str | None) -> bool:
        """Whether the project has an agent and a tool. One with an error may have."""
        if self.project is None:
            return (self.folder / PROJECT_FILE).exists()
        return agent in self.project.policy.agents and tool in self.project.sites


def _workspace_folders() -> list[Path]:
    """This folder, and those above it up to the top of its Git repository."""
    chain = [Path.cwd(), *Path.cwd().parents]
    top = next((index for index, path in enumerate(chain) if (path / ".git").exists()), 0)
    return chain[: top + 1]


def _read(app: ClientApp, entry: ServerEntry) -> ClientServer:
    server = read_server(entry, inherit=app.has_workspace)
    # A root makes path arguments absolute, which other servers, such as a vault's, may not take.
    takes_root = any("filesystem" in word for word in server.options.config.get("command", ()))
    # The client goes on applying its own lists of tools, and another may share this import.
    options = dataclasses.replace(
        server.options,
        capabilities=("prompts", "resources"),
        likely_root=server.options.likely_root if takes_root else None,
        names_files="command" in server.options.config,
        replaces_config=True,
        timeout=server.options.timeout or DEFAULT_SECONDS,
        included=None,
        excluded=(),
    )
    return dataclasses.replace(server, options=options)


def _check_can_start(entry: ServerEntry, server: ClientServer) -> None:
    named = {name for kind, name in references(server.options.config) if kind == "env"}
    if unset := sorted(named - {*os.environ, *server.variables}):
        raise Misuse(f"To import it, set {series(unset, 'and')} and run protect again.")
    if (folder := server.cwd or entry.workspace) and not folder.is_dir():
        raise Misuse(f"Its folder {folder} is not there.")
