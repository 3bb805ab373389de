"""The configs of MCP clients: Claude Desktop and Claude Code, Cursor, VS Code."""

import contextlib
import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

import json5

from reachgate.adapters.mcp.definitions import Json
from reachgate.base.errors import Misuse
from reachgate.base.text import quote
from reachgate.base.values import map_leaves
from reachgate.importers.mcp.importing import ImportOptions
from reachgate.project.problems import Problem, ProjectError

ENTRY = "reachgate"
_VARIABLE = re.compile(r"\$\{([^}]*)\}")
_SERVER_KEYS = (("mcpServers",), ("servers",), ("mcp", "servers"), ("mcp.servers",))
_WORKSPACE_FOLDERS = (".vscode", ".cursor")


class ClientConfig:
    def __init__(self, path: Path) -> None:
        """Read a config file. Raises Misuse or ProjectError."""
        document = _read(path)
        self.passed_variables: dict[str, str] = {}
        """The variables that the client must now hand to the gateway, as the client writes them."""
        self._path = path.absolute()
        for self._keys in _SERVER_KEYS:
            servers: Any = document
            for key in self._keys:
                servers = servers.get(key) if isinstance(servers, dict) else None
            if isinstance(servers, dict) and servers:
                self.servers: Json = servers
                return
        raise Misuse(f'{path} names no servers under "mcpServers" or "servers".')

    def options(self, key: str, folder: Path, owner: str | None) -> ImportOptions | None:
        """One server's options, or None if it is disabled or is the gateway. Raises Misuse."""
        entry = self.servers[key]
        if not isinstance(entry, dict):
            raise Misuse("Its entry is not an object.")
        if entry.get("disabled") or key == ENTRY:
            return None
        if entry.get("type") == "sse" or entry.get("envFile"):
            what = "envFile" if entry.get("envFile") else "the old SSE transport"
            raise Misuse(f"It uses {what}, which the gateway does not. See `import mcp --help`.")
        entry = map_leaves(entry, self._text)
        for name, form in (("args", list), ("env", dict), ("headers", dict)):
            inner = entry[name] = entry.get(name) or form()
            values = inner.values() if isinstance(inner, dict) else inner
            if not isinstance(inner, form) or any(isinstance(v, dict | list) for v in values):
                shape = "a list" if form is list else "an object"
                raise Misuse(f"Its {quote(name)} is not {shape} of texts.")
        config = self._config(entry, folder)
        name = re.sub(r"[^\w-]+", "_", key).lstrip("-")[:128]
        return ImportOptions(name, config, owner, likely_root=_likely_root(config))

    def replacement(self, command: list[str]) -> Json:
        """The gateway's entry, which replaces all the servers, in this file's format."""
        entry: Json = {"type": "stdio"} if self._keys != _SERVER_KEYS[0] else {}
        entry |= {"command": command[0], "args": command[1:]}
        document = {
            ENTRY: {**entry, "env": self.passed_variables} if self.passed_variables else entry
        }
        for key in reversed(self._keys):
            document = {key: document}
        return document

    def _config(self, entry: Json, folder: Path) -> Json:
        def given(entries: Json) -> Json:
            return {name: value for name, value in entries.items() if value is not None}

        config: Json
        command = entry.get("command")
        if isinstance(url := entry.get("url") or entry.get("serverUrl"), str):
            config = {"url": url, "headers": given(entry["headers"])}
        elif isinstance(command, str) and command.strip():
            whole_line = not entry["args"] and not os.path.exists(command)  # noqa: PTH110
            try:
                words = shlex.split(command) if whole_line else [command, *entry["args"]]
            except ValueError as error:
                raise Misuse(f"Its command cannot be split into words: {error}.") from None
            words = [word for word in words if word is not None]
            cwd = self._cwd(entry.get("cwd"), words)
            config = {"command": words, "env": given(entry["env"])}
            config["cwd"] = cwd and cwd != folder and str(cwd)
        else:
            raise Misuse('It has neither a "command" nor a "url".')
        return {key: value for key, value in config.items() if value}

    def _cwd(self, given: object, words: list[str]) -> Path | None:
        """A server's `cwd`. One that is given folders starts elsewhere, to run no code in them."""
        workspace = self._workspace
        if isinstance(given, str):
            return (workspace or Path.cwd()) / given
        relative = (word for word in words if word and not word.startswith(os.sep))
        needs_workspace = workspace and any(os.path.exists(workspace / word) for word in relative)  # noqa: PTH110
        return workspace if needs_workspace or not _likely_root({"command": words}) else None

    @property
    def _workspace(self) -> Path | None:
        """The workspace that the file belongs to, if any. The client starts its servers there."""
        parent = self._path.parent
        if parent.name in _WORKSPACE_FOLDERS and parent.parent != Path.home():
            return parent.parent
        return parent if self._path.name == ".mcp.json" else None

    def _text(self, value: Any) -> Any:
        if isinstance(value, str):
            return _VARIABLE.sub(self._variable, value)
        return value if value is None else json.dumps(value)

    def _variable(self, found: re.Match[str]) -> str:
        workspace = self._workspace or Path.cwd()
        fixed = {
            "workspaceFolder": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        if found[1] in fixed:
            return fixed[found[1]]
        if variable := re.fullmatch(r"(?:env:)?(\w+)", found[1]):
            name = variable[1]
        elif found[1].startswith("input:"):
            name = re.sub(r"\W", "_", found[1].removeprefix("input:")).upper()
        elif variable := re.fullmatch(r"(\w+):-(.*)", found[1]):
            if (name := variable[1]) not in os.environ:
                return variable[2]
            self.passed_variables[name] = f"${{{name}}}"  # Its default may be a secret.
            return f"${{env:{name}}}"
        else:
            raise Misuse("It uses a variable that only its client can fill in.")
        self.passed_variables[name] = found[0]
        return f"${{env:{name}}}"


def _read(path: Path) -> Any:
    """Parse a file of JSON, which may have comments and trailing commas."""
    try:
        text = path.read_text("utf-8-sig")
        # Claude Code's file is plain JSON of several megabytes, for which json5 needs minutes.
        with contextlib.suppress(json.JSONDecodeError):
            return json.loads(text)
        document, error, position = json5.parse(text)
    except UnicodeError:
        raise Misuse(f"{path} is not UTF-8. Save it as that.") from None
    except RecursionError:
        raise Misuse(f"{path} is nested too deeply.") from None
    if error:
        line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
        found = quote(text[position]) if position < len(text) else "end of the file"
        problem = Problem(str(path), line, column, f"This is not JSON: unexpected {found}.")
        raise ProjectError([problem])
    return document


def _likely_root(config: Json) -> str | None:
    """The common parent of the folders at the end of a command, to which servers limit access."""
    folders, words = [], config.get("command", [])[1:]
    while words and (path := Path(config.get("cwd", ""), words.pop()).expanduser()).is_absolute():
        if not os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises on a name too long.
            break
        folders.append(path.resolve())
    return os.path.commonpath(folders) if folders else None
