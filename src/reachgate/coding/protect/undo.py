"""Undoes `protect` in the clients' files. What the user has changed since then stays."""

from collections.abc import Sequence
from pathlib import Path

from reachgate.coding.clients.catalog import ClientApp
from reachgate.coding.protect import hooks, servers
from reachgate.coding.protect.journal import FileEditor, Journal
from reachgate.coding.protect.survey import FILE_ERRORS, describe_error
from reachgate.importers.mcp.client_files import server_entries


class UndoPlan:
    def __init__(self, apps: Sequence[ClientApp], folder: Path, journal: Journal) -> None:
        """Work out the edits. Nothing is written before `save`."""
        self.problems: list[str] = []
        """What cannot be undone."""
        self._folder, self._journal = folder, journal
        self._editors: list[FileEditor] = []
        for app in apps:
            recorded = [edit.file for edit in journal.edits if edit.client == app.name]
            editors = {}
            for path in dict.fromkeys(filter(None, (app.hook_file, *app.server_files, *recorded))):
                try:
                    editors[path] = self._undone(app, path)
                    if path.suffix == ".toml" and app.hook_file in editors:
                        hooks.keep_trust(editors[app.hook_file], editors[path])
                except FILE_ERRORS as error:
                    self.problems += [describe_error(error)] if path in recorded else []
            self._editors += editors.values()

    @property
    def files(self) -> list[Path]:
        return [editor.file.path for editor in self._editors if editor.has_changed]

    def save(self) -> list[Path]:
        """Write each file that can be written, and return those that have changed."""
        restored = []
        for editor in self._editors:
            try:
                editor.save(self._folder)
                restored += [editor.file.path] if editor.has_changed else []
            except FILE_ERRORS as error:
                self.problems.append(describe_error(error))
        return restored

    def _undone(self, app: ClientApp, path: Path) -> FileEditor:
        editor = FileEditor(app.name, path, self._journal)
        for entry in reversed(server_entries(path, editor.file.value, app.dialect)):
            if edit := servers.routing_edit(entry, self._folder, self._journal):
                editor.restore(entry.keys, servers.unrouted(entry, edit).value)
            elif servers.routed_tool(entry, self._folder):
                self.problems.append(f"{entry.label} stays in {path}: its old entry is not known.")
        hooks.remove_hooks(editor, self._folder)
        editor.edits = []  # The user has removed or replaced the other entries.
        return editor
