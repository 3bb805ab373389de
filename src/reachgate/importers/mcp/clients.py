"""Turns a server's entry in a client's config into an import, and writes the gateway's entry."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dotenv

from reachgate.adapters.mcp.programs import WORKSPACE
from reachgate.base.errors import Misuse
from reachgate.base.text import quote, well_formed
from reachgate.base.values import Json, leaves
from reachgate.importers.mcp.client_files import Dialect, ServerEntry
from reachgate.importers.mcp.client_variables import ClientVariables
from reachgate.importers.mcp.importing import ImportOptions

_URL_KEYS = ("httpUrl", "url", "serverUrl")
TRANSPORT_KEYS = {
    *_URL_KEYS,
    *("type", "command", "args", "env", "environment", "oauth"),
    *("headers", "http_headers", "env_http_headers", "bearer_token_env_var"),
}
"""The keys that say how to reach a server. The gateway's entry replaces them."""
_INCLUDED_KEYS, _EXCLUDED_KEYS = (
    ("includeTools", "enabled_tools"),
    ("excludeTools", "disabled_tools", "disabledTools"),
)
_READ_KEYS = {
    *TRANSPORT_KEYS,
    *_INCLUDED_KEYS,
    *_EXCLUDED_KEYS,
    *("cwd", "envFile", "env_vars", "timeout", "tool_timeout_sec", "enabled", "disabled"),
}
_TYPES = {"stdio", "local", "http", "streamable-http", "streamablehttp", "remote", "sse"}
_UNSUPPORTED = {
    "sandboxEnabled": "It runs in its client's sandbox, which the gateway would take it out of",
    "dev": "Its client watches or debugs it",
    "tcp": "It uses WebSocket, which the gateway does not",
    **dict.fromkeys(("headersHelper", "http_headers_helper"), "A program makes its headers"),
    **dict.fromkeys(("environment_id", "experimental_environment"), "It runs on another machine"),
    **dict.fromkeys(
        ("oauth", "auth", "authProviderType", "oauth_resource", "scopes", "bearer_token"),
        "It signs in with its client's own settings",
    ),
}
_DEFAULTS = ("local", "dynamic_discovery", {"enabled": False})


@dataclass(frozen=True)
class ClientServer:
    options: ImportOptions
    passed: Mapping[str, str]
    """The variables that the client must now hand to the gateway, as the client writes them."""
    variables: Mapping[str, str]
    """What else the client sets for the gateway, as from an `envFile`. An import needs these."""
    cwd: Path | None
    """The folder that it needs to start in, if not any will do."""
    notes: Sequence[str]


def read_server(entry: ServerEntry, *, inherit: bool = False) -> ClientServer:
    """Read an entry. Raises Misuse, with the reason why the gateway cannot run that server.

    With `inherit`, the entry will keep its other keys, and the client will start the gateway in
    the server's place. The client then still applies `cwd` and `envFile`.
    """
    value = entry.value
    _check_supported(value)
    env = _texts(value, env_key(entry.dialect), dict)
    variables = ClientVariables(
        entry, [name for name in env if "$" not in str(env[name])], inherit=inherit
    )
    config: Json
    from_file, cwd = {}, None
    if url := next((value[key] for key in _URL_KEYS if isinstance(value.get(key), str)), None):
        config = {"url": variables.rewrite(url), "headers": _headers(value, variables)}
        config["transport"] = "sse" if str(value.get("type")).lower() == "sse" else None
    else:
        words = _command(value, variables)
        env = {name: variables.rewrite(text) for name, text in env.items()}
        config = {"command": words, "env": env, "inherit": inherit}
        from_file = _env_file(entry)
        cwd = _local_path(entry, "cwd") or _needed_workspace(entry, words)
        if not inherit:
            named = (name for name in _forwarded(value) if name in os.environ)
            config["env"] = {name: variables.reference(name) for name in named} | from_file | env
            # One that is given folders starts elsewhere, to run no code in them.
            cwd = cwd or (None if _likely_root(words, None) else entry.workspace)
            config["cwd"], from_file = cwd and str(cwd), {}
    options = ImportOptions(
        re.sub(r"[^\w-]+", "_", entry.name).lstrip("-")[:100],
        {key: given for key, given in config.items() if given},
        likely_root=_likely_root(config.get("command", []), None if inherit else cwd),
        timeout=_timeout(value),
        included=next((_texts(value, key, list) for key in _INCLUDED_KEYS if key in value), None),
        excluded=[name for key in _EXCLUDED_KEYS for name in _texts(value, key, list)],
    )
    return ClientServer(
        options, variables.passed, from_file | variables.values, cwd, variables.notes
    )


def unread_keys(entry: ServerEntry) -> list[str]:
    """The keys of an entry that mean something only to its client."""
    return [key for key in entry.value if key not in _READ_KEYS]


def env_key(dialect: Dialect) -> str:
    return "environment" if dialect is Dialect.OPENCODE else "env"


def command_words(value: Any) -> list[Any]:
    """The command and the arguments of an entry, as they are written."""
    if not isinstance(value, dict):
        return []
    command, args = value.get("command"), value.get("args")
    words = command if isinstance(command, list) else [command]
    return [*words, *args] if isinstance(args, list) else words


def is_gateway(entry: ServerEntry) -> bool:
    words = list(map(str, command_words(entry.value)))
    return "mcp" in words and any(Path(word).name == "reachgate" for word in words)


def gateway_entry(dialect: Dialect, command: Sequence[str], passed: Mapping[str, str]) -> Json:
    """An entry that starts the gateway, and hands it these variables."""
    entry: Json = {"command": command[0], "args": list(command[1:])}
    if dialect is Dialect.CODEX:
        return entry | ({"env_vars": list(passed)} if passed else {})
    if dialect is Dialect.OPENCODE:
        entry = {"type": "local", "command": list(command)}
    return entry | ({env_key(dialect): dict(passed)} if passed else {})


def _check_supported(value: Any) -> None:
    if not isinstance(value, dict):
        raise Misuse("Its entry is not an object.")
    if any(text != well_formed(text) for text in leaves(value)):
        raise Misuse("Its entry holds half of a Unicode character.")
    kind = str(value.get("type") or "stdio")
    if kind.lower() not in _TYPES:
        raise Misuse(f"It uses the transport {quote(kind)}, which the gateway does not.")
    for key, reason in _UNSUPPORTED.items():
        if value.get(key) and value[key] not in _DEFAULTS:
            raise Misuse(f"{reason} ({key}).")


def _texts(value: Json, key: str, form: type[list[Any]] | type[dict[str, Any]]) -> Any:
    """A list or an object of plain values, without its nulls."""
    inner = value.get(key) or form()
    items = inner.values() if isinstance(inner, dict) else inner
    if not isinstance(inner, form) or any(isinstance(item, dict | list) for item in items):
        raise Misuse(
            f"Its {quote(key)} is not {'a list' if form is list else 'an object'} of texts."
        )
    if isinstance(inner, dict):
        return {name: item for name, item in inner.items() if item is not None}
    return [item for item in inner if item is not None]


def _headers(value: Json, variables: ClientVariables) -> dict[str, str]:
    written = _texts(value, "headers", dict) | _texts(value, "http_headers", dict)
    headers = {name: variables.rewrite(text) for name, text in written.items()}
    for name, variable in _texts(value, "env_http_headers", dict).items():
        headers[name] = variables.reference(str(variable))
    if variable := value.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer {variables.reference(str(variable))}"
    return headers


def _command(value: Json, variables: ClientVariables) -> list[str]:
    command, args = value.get("command"), _texts(value, "args", list)
    if isinstance(command, list) and (words := _texts(value, "command", list)):
        return [variables.rewrite(word) for word in (*words, *args)]
    if not (isinstance(command, str) and command.strip()):
        raise Misuse('It has neither a "command" nor a "url".')
    command = variables.rewrite(command)
    if args or os.path.exists(command):  # noqa: PTH110  Any text.
        return [command, *map(variables.rewrite, args)]
    try:
        return shlex.split(command)
    except ValueError as error:
        raise Misuse(f"Its command cannot be split into words: {error}.") from None


def _forwarded(value: Json) -> list[str]:
    """The variables that Codex hands on from its own environment."""
    named = value.get("env_vars")
    items = named if isinstance(named, list) else []
    return [str(item.get("name") if isinstance(item, dict) else item) for item in items]


def _local_path(entry: ServerEntry, key: str) -> Path | None:
    """The file or folder that a key names, as its client would find it now."""
    if not isinstance(text := entry.value.get(key), str) or not text:
        return None
    text = ClientVariables(entry, (), inherit=False).rewrite(text)
    text = os.path.expandvars(text.replace("${env:", "${"))
    return (entry.workspace or Path.cwd()) / os.path.expanduser(text)  # noqa: PTH111


def _env_file(entry: ServerEntry) -> dict[str, str]:
    if not (path := _local_path(entry, "envFile")):
        return {}
    try:
        with path.open(encoding="utf-8-sig") as file:
            values = dotenv.dotenv_values(stream=file, interpolate=False)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8")
        raise Misuse(f"Its envFile {path} cannot be read: {cause}.") from None
    return {name: text for name, text in values.items() if text is not None}


def _needed_workspace(entry: ServerEntry, words: Sequence[str]) -> Path | None:
    """The entry's workspace, if the command names a file in it."""
    workspace = entry.workspace
    paths = (word.replace(WORKSPACE, ".") for word in words if word and not word.startswith(os.sep))
    is_needed = workspace and any(os.path.exists(workspace / path) for path in paths)  # noqa: PTH110
    return workspace if is_needed else None


def _timeout(value: Json) -> float | None:
    """The seconds that a call may take. Most clients write milliseconds, and Cline seconds."""
    for key in ("tool_timeout_sec", "timeout"):
        if isinstance(given := value.get(key), int | float) and 0 < given < 1e12:
            return float(given / 1000 if key == "timeout" and given >= 1000 else given)
    return None


def _likely_root(command: Sequence[str], cwd: Path | None) -> str | None:
    """The common parent of the folders at the end of a command, to which servers limit access."""
    folders = []
    for word in reversed(command[1:]):
        path = Path(cwd or "", os.path.expanduser(word))  # noqa: PTH111
        if word.startswith(WORKSPACE) or (not cwd and word.partition(os.sep)[0] in (".", "..")):
            return None  # This folder is another in each workspace.
        if not (path.is_absolute() and os.path.isdir(path)):  # noqa: PTH112  Any text.
            break
        folders.append(path.resolve())
    return os.path.commonpath(folders) if folders else None
