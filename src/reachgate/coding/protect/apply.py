"""Makes the changes that a survey found. One part's failure stops no other."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from reachgate.base.errors import Misuse
from reachgate.base.text import series
from reachgate.coding.clients.catalog import ClientApp
from reachgate.coding.hooks.control import install_relay
from reachgate.coding.protect import hooks, servers
from reachgate.coding.protect.journal import FileEditor, Journal
from reachgate.coding.protect.project import CODING_TOOL, allow_tool, write_missing_files
from reachgate.coding.protect.survey import FILE_ERRORS, ClientPart, Coverage, describe_error
from reachgate.importers.mcp.client_files import ServerEntry
from reachgate.importers.mcp.clients import ClientServer
from reachgate.importers.mcp.importing import import_server
from reachgate.importers.mcp.listing import LoginDeclined
from reachgate.importers.toolfile import declared_tool
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project


@dataclass(frozen=True)
class Protector:
    app: ClientApp
    folder: Path
    journal: Journal
    offer_login: Callable[[str], bool]

    def change(self, part: ClientPart) -> ClientPart:
        """Change a part, and return it as it then is."""
        digest = servers.server_digest(part.server) if part.server else ""
        self.journal.failures.pop(digest, None)
        try:
            owner = write_missing_files(self.folder, self.app, for_hooks=not part.server)
            notes = self._route(part, digest, owner) if part.server else self._add_hooks()
        except FILE_ERRORS as error:
            if digest:
                self.journal.failures[digest] = describe_error(error)
                self.journal.save(self.folder)
            return part.marked(part.coverage, describe_error(error))
        return part.marked(Coverage.GOVERNED, "\n".join(notes))

    def _add_hooks(self) -> list[str]:
        install_relay(self.folder)
        for editor in hooks.add_hooks(self.app, self.folder, self.journal):
            editor.save(self.folder)
        return []

    def _route(self, part: ClientPart, digest: str, owner: str) -> list[str]:
        entry, server, folder, journal = part.entry, part.server, self.folder, self.journal
        assert entry and server
        tool, notes = self._tool_name(entry, server, digest), list(server.notes)
        if journal.tools.get(tool) != digest or not declared_tool(folder, tool):
            notes += self._import(entry, server, tool, owner)
            journal.tools[tool] = digest
            journal.save(folder)
        previous = journal.edit_at(entry.file, entry.keys)
        if previous and previous.tool != tool:
            notes.append(f"It is now the tool {tool}. Rules on {previous.tool} do not apply to it.")
        elif tool != entry.name:
            notes.append(f"Rules name it {tool}.")
        # An update adds no rule, so that one which the user has deleted stays deleted.
        if not (part.coverage is Coverage.OUTDATED and previous and previous.tool == tool):
            allow_tool(folder, self.app.mcp_agent, tool)
        # The file is read only now, as a running client may have written it during the import.
        editor = FileEditor(self.app.name, entry.file, journal)
        now = dataclasses.replace(entry, value=editor.get(entry.keys))
        edit = servers.routing_edit(now, folder, journal)
        if (servers.unrouted(now, edit) if edit else now) != entry:
            raise Misuse("Its entry has just changed. Run protect again.")
        editor.restore(entry.keys, entry.value)
        routed = servers.routed_value(entry, server, folder, self.app.mcp_agent, tool)
        editor.set("server", entry.keys, routed, tool)
        editor.save(folder)
        return notes

    def _tool_name(self, entry: ServerEntry, server: ClientServer, digest: str) -> str:
        """The tool of the same server, or else one that no other entry uses."""
        journal, name = self.journal, server.options.name or "server"
        if same := next((tool for tool, known in journal.tools.items() if known == digest), None):
            return same
        previous = journal.edit_at(entry.file, entry.keys)
        used = {CODING_TOOL, *(edit.tool for edit in journal.edits if edit is not previous)}
        names = itertools.chain(
            [previous.tool] if previous and previous.tool else [],
            [name],  # A client's name would mislead, as other clients can share the tool.
            (f"{name}-{number}" for number in itertools.count(2)),
        )
        free = (tool for tool in names if tool not in used)
        return next(t for t in free if t in journal.tools or not declared_tool(self.folder, t))

    def _import(self, entry: ServerEntry, server: ClientServer, tool: str, owner: str) -> list[str]:
        path = self.folder / "tools" / f"{tool}.yaml"
        old = path.read_bytes() if path.exists() else None
        options = dataclasses.replace(
            server.options, name=tool, owner=owner, offer_login=self.offer_login
        )
        try:
            with (
                contextlib.chdir(server.cwd or entry.workspace or "."),
                _with_variables(server.variables),
            ):
                done = import_server(self.folder, options)
        except LoginDeclined:
            raise Misuse("It asks for a login. To log in, run protect in a terminal.") from None
        try:
            Project.load(self.folder)
        except ProjectError:  # That would block every client.
            path.unlink(missing_ok=True)
            if old is not None:
                path.write_bytes(old)
            raise
        operations = (declared_tool(self.folder, tool) or {}).get("operations", {})
        off = [name for name, spec in operations.items() if spec.get("status") == "disabled"]
        review = [f"Disabled until you review {path}: {series(off, 'and')}."] if off else []
        return [*done.notes, *review]


@contextlib.contextmanager
def _with_variables(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for a while, as the client does for the gateway."""
    before = os.environ.copy()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
