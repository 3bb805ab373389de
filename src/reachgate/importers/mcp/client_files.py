"""Parses the config files of MCP clients, and finds the servers' entries in them."""

import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

import json5

from reachgate.base.errors import Misuse
from reachgate.base.text import quote
from reachgate.project.problems import Problem, ProjectError
from reachgate.project.reading import refuse_fence

KeyPath = tuple[str, ...]

MAX_COMMENTED_LENGTH = 500_000
"""A longer file must be plain JSON."""
_WRAPPERS = (("mcpServers",), ("servers",), ("mcp", "servers"), ("mcp.servers",), ("mcp_servers",))
_PLACE_KEYS = {"command", "url", "httpUrl", "serverUrl"}
_GEMINI_KEYS = {"httpUrl", "includeTools", "excludeTools", "trust"}
_WORKSPACE_FOLDERS = (".vscode", ".cursor", ".gemini", ".codex", ".opencode")


class Dialect(Enum):
    """How a client writes a server's entry, and the variables in it."""

    COMMON = auto()
    """Claude Code, Cursor and VS Code: `${NAME}`, `${env:NAME}`, `${input:name}`."""
    LITERAL = auto()
    """Claude Desktop, which has no variables."""
    GEMINI = auto()
    """Also `$NAME`."""
    CODEX = auto()
    """No variables in texts. Keys such as `env_vars` name them."""
    OPENCODE = auto()
    """`{env:NAME}` and `{file:PATH}`. The command is one list."""


@dataclass(frozen=True)
class ServerEntry:
    file: Path
    keys: KeyPath
    value: Any
    dialect: Dialect
    workspace: Path | None
    """The folder that the entry belongs to, if any. The client starts the server there."""
    is_disabled: bool

    @property
    def name(self) -> str:
        return self.keys[-1]

    @property
    def label(self) -> str:
        """The name, with the folder if the file has servers for several."""
        is_of_project = len(self.keys) == 4 and self.keys[0] == "projects"
        return f"{self.name} (in {self.keys[1]})" if is_of_project else self.name


def read_text(path: Path) -> str:
    """A file's text, with its own line ends and any byte order mark. Raises Misuse."""
    try:
        return path.read_bytes().decode()
    except UnicodeError:
        raise Misuse(f"{path} is not UTF-8. Save it as UTF-8.") from None


def parse_config(path: Path, text: str) -> Any:
    """Parse TOML, or JSON with comments and trailing commas. Raises Misuse or ProjectError."""
    text = text.removeprefix("\ufeff")
    try:
        return _parse_toml(path, text) if path.suffix == ".toml" else _parse_json(path, text)
    except RecursionError:
        raise Misuse(f"{path} is nested too deeply.") from None
    except ProjectError:
        refuse_fence(path, text)
        raise


def _parse_toml(path: Path, text: str) -> Any:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        line, column = map(int, re.findall(r"\d+", place) or (text.count("\n") + 1, 1))
        problem = Problem(str(path), line, column, f"This is not TOML: {cause}.")
        raise ProjectError([problem]) from None


def _parse_json(path: Path, text: str) -> Any:
    if not text.strip():  # VS Code and Cursor create their files empty.
        return {}
    try:
        return json.loads(text)
    except json.JSONDecodeError as plain:
        # Claude Code's file is plain JSON of several megabytes, for which json5 needs minutes.
        is_large = len(text) > MAX_COMMENTED_LENGTH
        document, error, position = (None, plain.msg, plain.pos) if is_large else json5.parse(text)
    if error:
        if re.match(r'\s*"[^"\n]*"\s*:', text):
            raise _problem(path, text, 0, "This is only a part of a JSON object. Put it in { }.")
        if re.match("[“”]", text[max(position - 1, 0) : position + 1].lstrip(" :[{,\n")):
            raise _problem(path, text, position, 'This is not JSON: write " for each curly quote.')
        found = quote(text[position]) if position < len(text) else "end of the file"
        raise _problem(path, text, position, f"This is not JSON: unexpected {found}.")
    return document


def _problem(path: Path, text: str, position: int, message: str) -> ProjectError:
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    return ProjectError([Problem(str(path), line, column, message)])


def value_at(document: Any, keys: KeyPath) -> Any:
    """The value that the keys lead to, or None."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def server_entries(path: Path, document: Any, dialect: Dialect | None = None) -> list[ServerEntry]:
    """Every server in a parsed file. With no `dialect`, the file's name and keys tell it."""
    found = list(_server_keys(document))
    dialect = dialect or _dialect(path, document, found)
    entries = []
    for keys in found:
        value = value_at(document, keys)
        workspace = Path(keys[1]) if len(keys) == 4 else _workspace(path)
        is_disabled = _is_disabled(path, document, keys, dialect)
        entries.append(ServerEntry(path, keys, value, dialect, workspace, is_disabled))
    return entries


def _server_keys(document: Any) -> Iterator[KeyPath]:
    projects = members(document, ("projects",))
    wrappers = [*_WRAPPERS, *(("projects", folder, "mcpServers") for folder in projects)]
    wrapped = [(*keys, name) for keys in wrappers for name in members(document, keys)]
    yield from wrapped
    # opencode's servers are under "mcp", and a plugin's at the top. Other settings are there too.
    for keys in () if wrapped else (("mcp",), ()):
        for name, value in members(document, keys).items():
            if isinstance(value, dict) and any(value.get(key) for key in _PLACE_KEYS):
                yield (*keys, name)


def members(document: Any, keys: KeyPath) -> dict[str, Any]:
    """The object that the keys lead to, or an empty one."""
    value = value_at(document, keys)
    return value if isinstance(value, dict) else {}


def _dialect(path: Path, document: Any, found: list[KeyPath]) -> Dialect:
    if path.suffix == ".toml":
        return Dialect.CODEX
    if any(keys[:-1] == ("mcp",) for keys in found):
        return Dialect.OPENCODE
    has_gemini_keys = any(_GEMINI_KEYS & members(document, keys).keys() for keys in found)
    return Dialect.GEMINI if has_gemini_keys or ".gemini" in path.parts else Dialect.COMMON


def _workspace(path: Path) -> Path | None:
    if path.parent.name in _WORKSPACE_FOLDERS:
        return None if path.parents[1] == Path.home() else path.parents[1]
    is_opencode = path.stem == "opencode" and path.parent.name != "opencode"
    return path.parent if path.name == ".mcp.json" or is_opencode else None


def _is_disabled(path: Path, document: Any, keys: KeyPath, dialect: Dialect) -> bool:
    name, entry = keys[-1], members(document, keys)
    if entry.get("disabled") or entry.get("enabled") is False:
        return True
    if dialect is not Dialect.GEMINI:
        off = value_at(document, (*keys[:-2], "disabledMcpServers"))
        return isinstance(off, list) and name in off
    allowed, excluded = (value_at(document, ("mcp", key)) for key in ("allowed", "excluded"))
    switches = path.with_name("mcp-server-enablement.json")
    states = parse_config(switches, read_text(switches)) if switches.is_file() else {}
    return (
        (isinstance(allowed, list) and bool(allowed) and name not in allowed)
        or (isinstance(excluded, list) and name in excluded)
        or value_at(states, (name.strip().lower(), "enabled")) is False
    )
