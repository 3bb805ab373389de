"""A server's entry with the gateway in the server's place, and the way back."""

import dataclasses
import hashlib
import itertools
import sys
from pathlib import Path

from reachgate.base.values import Json, canonical
from reachgate.coding.protect.journal import ClientEdit, Journal
from reachgate.importers.mcp.client_files import ServerEntry, members
from reachgate.importers.mcp.clients import (
    TRANSPORT_KEYS,
    ClientServer,
    command_words,
    env_key,
    gateway_entry,
    is_gateway,
)


def routed_value(
    entry: ServerEntry, server: ClientServer, project: Path, agent: str, tool: str
) -> Json:
    """The entry that starts the gateway for one tool. The client's own keys stay."""
    # The client's folder and its PYTHON* variables are the server's, and must not load code here.
    python = [sys.executable, "-E", "-P", "-m", "reachgate"]
    command = [*python, "-C", str(project), "mcp", "--agent", agent, "--tool", tool]
    ours, old = gateway_entry(entry.dialect, command, server.passed), entry.value
    if "env_vars" in ours:
        ours["env_vars"] = [*(old.get("env_vars") or ()), *ours["env_vars"]]
    if "type" in old:
        ours.setdefault("type", "local" if old["type"] == "local" else "stdio")
    empty: Json = {key: {} for key in old.keys() & {env_key(entry.dialect)}}
    return empty | {key: value for key, value in old.items() if key not in TRANSPORT_KEYS} | ours


def routed_tool(entry: ServerEntry, project: Path) -> str | None:
    """The tool that an entry starts this project's gateway for, if it does."""
    options = dict(itertools.pairwise(map(str, command_words(entry.value))))
    is_ours = is_gateway(entry) and options.get("-C") == str(project)
    return options.get("--tool") if is_ours else None


def routing_edit(entry: ServerEntry, project: Path, journal: Journal) -> ClientEdit | None:
    """The edit that routed an entry. The user may have renamed or copied the entry since."""
    if not (tool := routed_tool(entry, project)):
        return None
    edits = [edit for edit in reversed(journal.edits) if edit.tool == tool]
    edits.sort(key=lambda edit: (edit.file != entry.file, edit.keys != entry.keys))
    return next((edit for edit in edits if edit.file.suffix == entry.file.suffix), None)


def unrouted(entry: ServerEntry, edit: ClientEdit) -> ServerEntry:
    """The entry as it was before an edit, with the changes that the user has made since."""
    now, before, after = entry.value, edit.before, edit.after
    value: Json = {key: before[key] for key in before if key in now or key in TRANSPORT_KEYS}
    value |= {key: item for key, item in now.items() if key not in TRANSPORT_KEYS}
    key = env_key(entry.dialect)
    was, written, present = (members(each, (key,)) for each in (before, after, now))
    added = {name: text for name, text in present.items() if written.get(name) != text}
    if added and "command" in before:
        value[key] = was | added
    if "command" not in before:  # Codex takes env_vars only with a command.
        value.pop("env_vars", None)
    return dataclasses.replace(entry, value=value)


def server_digest(server: ClientServer) -> str:
    """A digest of all that decides which server runs. Entries with the same one share a tool."""
    facts = [server.options.name, server.options.config, str(server.cwd)]
    return hashlib.sha256(canonical([*facts, server.options.timeout]).encode()).hexdigest()
