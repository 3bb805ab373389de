"""Rewrites the variables in a client's config as the gateway's references."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from reachgate.adapters.mcp.programs import WORKSPACE
from reachgate.base.errors import Misuse
from reachgate.base.variables import WORKSPACE_VARIABLE
from reachgate.importers.mcp.client_files import Dialect, ServerEntry

_SYNTAX = {
    Dialect.COMMON: re.compile(r"\$\{([^}]*)\}"),
    Dialect.GEMINI: re.compile(r"\$\{([^}]*)\}|\$([A-Za-z_]\w*)"),
    Dialect.OPENCODE: re.compile(r"\{((?:env|file):[^}]+)\}"),
}
_VARIABLE = re.compile(r"(?:env:)?(?P<name>[\w-]+)(?::-(?P<default>.*))?", re.S)


class ClientVariables:
    def __init__(self, entry: ServerEntry, own: Collection[str], *, inherit: bool) -> None:
        """`own` are the variables that the entry gives a fixed value."""
        self.passed: dict[str, str] = {}
        """The variables that the client must now hand to the gateway, as the client writes them."""
        self.values: dict[str, str] = {}
        """The present values of those that are the client's own."""
        self.notes: list[str] = []
        self._entry, self._own, self._inherit = entry, own, inherit

    def rewrite(self, value: Any) -> str:
        """A value as text, with references. Raises Misuse."""
        if not isinstance(value, str):
            return json.dumps(value, default=str)
        syntax = _SYNTAX.get(self._entry.dialect)
        return syntax.sub(self._replacement, value) if syntax else value

    def reference(self, name: str, written: str = "") -> str:
        self.passed[name] = written
        return f"${{env:{name}}}"

    def _replacement(self, found: re.Match[str]) -> str:
        text = found[found.lastindex or 0]
        if (fixed := self._fixed(text, found[0])) is not None:
            return fixed
        kind, _, rest = text.partition(":")
        if kind == "input":
            return self.reference(re.sub(r"\W", "_", rest).upper(), found[0])
        if kind == "file" and self._entry.dialect is Dialect.OPENCODE:
            return f"${{file:{self._entry.file.parent / os.path.expanduser(rest)}}}"  # noqa: PTH111
        if not (variable := _VARIABLE.fullmatch(text)) or "${" in text:
            raise Misuse("It uses a variable that only its client can fill in.")
        name, default = variable["name"], variable["default"]
        if name not in os.environ:
            if default is not None:
                self.notes.append(f"{name} is not set, so its default is used from now on.")
                return default
            # Clients leave it as it is, and a launcher such as mcp-remote fills it in.
            if name in self._own and kind != "env":
                return found[0]
        # An entry that is printed must not show a default, which may be a secret.
        return self.reference(name, found[0] if self._inherit or not default else f"${{{name}}}")

    def _fixed(self, text: str, written: str) -> str | None:
        """The value of a variable that holds a folder. A reference would be masked in results."""
        workspace = self._entry.workspace or Path.cwd()
        name = text.removeprefix("env:").partition(":-")[0]
        if name in ("workspaceFolder", "CLAUDE_PROJECT_DIR", "PWD") and self._inherit:
            if name == "workspaceFolder":
                self.passed[WORKSPACE_VARIABLE] = written
            return WORKSPACE
        if name == "workspaceFolderBasename" and self._inherit:
            self.values["WORKSPACE_NAME"] = workspace.name
            return self.reference("WORKSPACE_NAME", written)
        return {
            "workspaceFolder": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "CLAUDE_PLUGIN_ROOT": str(self._entry.file.parent),
            "extensionPath": str(self._entry.file.parent),
            **dict.fromkeys(("userHome", "HOME"), str(Path.home())),
            **dict.fromkeys(("pathSeparator", "/"), os.sep),
        }.get(name)
