"""Imports one MCP server: lists its definitions, and writes them to its tool's file.

Older schemas are converted to draft 2020-12, and invalid defaults are dropped.
"""

import dataclasses
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from reachgate.adapters.errors import ToolError
from reachgate.adapters.mcp.config import McpConfig
from reachgate.adapters.mcp.definitions import COMPLETION, KINDS, TOOL
from reachgate.base.errors import MissingSecret, Misuse
from reachgate.base.secrets import Secrets
from reachgate.base.text import count, quote
from reachgate.base.values import Json, leaves
from reachgate.importers.baseline import Baseline
from reachgate.importers.mcp.credentials import FOLDER, SecretFiles
from reachgate.importers.mcp.listing import OfferLogin, list_server
from reachgate.importers.mcp.operations import SOURCE_KEYS, OperationMerger, hides_text
from reachgate.importers.toolfile import Imported, declared_tool, write_tool
from reachgate.policy.declarations.tools import ToolSpec
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project
from reachgate.project.validation import validated

HEADING = """\
Imported from an MCP server. Review it: `action` and every description are the server's own claims.
An operation that the server changes is refused until `reachgate import mcp {name}` is run again.
That shows the difference, and keeps your edits."""
MAX_INSTRUCTIONS = 50_000
_INSTRUCTIONS_KEY = "(instructions)"
"""Their name in the baseline, which no operation can have."""


@dataclass(frozen=True)
class ImportOptions:
    """The user's options for an import. An option that is left out keeps the file's value."""

    name: str
    config: Mapping[str, Any] = field(default_factory=dict)
    owner: str | None = None
    root: str | None = None
    capabilities: Collection[str] = ()
    """The capabilities to import besides tools: `prompts`, `resources`."""
    prefix: bool | None = None
    likely_root: str | None = None
    """The root to use if the server has path arguments."""
    names_files: bool = False
    """Whether, with no root, path arguments become `file` resources for the `files` preset."""
    replaces_config: bool = False
    """Whether `config` is the whole config, and not only the keys that change."""
    timeout: float | None = None
    """The seconds that a call of each new operation may take."""
    included: Collection[str] | None = None
    excluded: Collection[str] = ()
    """A new tool of the server is disabled if it is `excluded`, or is not `included`."""
    offer_login: OfferLogin | None = None
    user: str | None = None
    """Whose login lists the definitions, if each user has their own."""


class ServerImport(NamedTuple):
    imported: Imported
    notes: list[str]


def import_server(folder: Path, options: ImportOptions) -> ServerImport:
    """Write or update a server's tool. Raises Misuse or ProjectError, with nothing changed."""
    written = declared_tool(folder, options.name) or {}
    if written and written.get("adapter") != "mcp":
        raise Misuse(f"{options.name} is already a tool of another kind. Pick another name.")
    if not written and not options.config.keys() & {"command", "url"}:
        raise Misuse(f"There is no tool {quote(options.name)} yet. Give --url, or -- COMMAND.")
    if not (owner := options.owner or written.get("owner")):
        raise Misuse("Name the tool's owner with --owner.")
    if options.root and not (folder / Path(options.root).expanduser()).is_dir():
        raise Misuse(f"The root {quote(options.root)} is not a folder. It starts at {folder}.")
    tool: Json = {"name": options.name, "owner": owner, "adapter": "mcp"}
    validated(ToolSpec, tool)
    folder.mkdir(parents=True, exist_ok=True)
    secret_files, baseline = SecretFiles(folder, options.name), Baseline(folder, options.name)
    try:
        kept = {} if options.replaces_config else written.get("config") or {}
        config = secret_files.with_settings_restored(kept)
        tool["config"] = _config(config, secret_files.with_references(options.config))
        notes = _add_operations(folder, tool, written, options, baseline)
        imported = write_tool(folder, tool, SOURCE_KEYS, HEADING.format(name=options.name))
    except BaseException:
        secret_files.discard()
        raise
    baseline.save()
    if secret_files.added:
        moved = count(len(secret_files.added), "value")
        notes.append(f"Moved {moved} to {FOLDER / options.name}, which is private and not in Git.")
    try:
        Project.load(folder)
    except ProjectError:  # A rule may name an argument that has gone, say.
        notes.append("The project does not load as it now is. `reachgate check` says why.")
    return ServerImport(imported, notes)


def _config(written: Json, given: Json) -> Json:
    """Merge the given config into the written one. A new URL gets none of the old credentials."""
    moves = "url" in given and given["url"] != written.get("url")
    config = {} if moves or ("command" in given and "url" in written) else dict(written)
    for key, value in given.items():
        if key == "login" and isinstance(config.get(key), dict):
            value = {"type": value}
        config[key] = {**(config.get(key) or {}), **value} if isinstance(value, dict) else value
    validated(McpConfig, config)
    return config


def _add_operations(
    folder: Path, tool: Json, written: Json, options: ImportOptions, baseline: Baseline
) -> list[str]:
    """Add the server's operations and the root to `tool`. Returns notes for the reviewer."""
    secrets, old = Secrets(folder), written.get("operations") or {}
    try:
        listings, capabilities, instructions = list_server(
            folder, tool, secrets, options.user, options.offer_login
        )
    except (ToolError, MissingSecret) as error:
        raise Misuse(f"{options.name} cannot be imported: {secrets.mask(str(error))}") from None
    before = (KINDS.get(spec.get("kind"), TOOL).capability for spec in old.values())
    taken = {TOOL.capability, *options.capabilities, *before}
    root = options.root or (None if written else options.likely_root)
    rooted = bool(root or written.get("root"))
    merger = OperationMerger(
        old,
        baseline,
        secrets.mask,
        rooted=rooted,
        remap=bool(root),
        names_files=options.names_files or _names_files(old),
    )
    left = dict.fromkeys(capabilities, 0)
    for listing in listings:
        if listing.kind.capability in taken:
            merger.add(listing)
        elif listing.items:
            left[listing.kind.capability] += len(listing.items)
    if COMPLETION.capability in capabilities and len(taken) > 1:
        merger.add_completions()
    merger.finish()
    merger.notes += _add_instructions(tool, written, secrets.mask(instructions).strip(), baseline)
    if root and (options.root or any("resources" in spec for spec in merger.operations.values())):
        tool["root"] = root
        if folder.is_relative_to((folder / Path(root).expanduser()).resolve()):
            merger.notes.append(
                "The root holds this project, so no operation on the whole root can be allowed. "
                "Keep the project outside it."
            )
    if options.prefix is not None:
        tool["prefix"] = options.prefix
    options = dataclasses.replace(options, timeout=options.timeout or _shared_timeout(old))
    tool["operations"] = {
        name: spec if name in old else _with_client_settings(name, spec, options)
        for name, spec in merger.operations.items()
    }
    return merger.notes + [
        f"It also offers {count(number, what[:-1])}. Add --{what} to register them."
        for what, number in left.items()
        if number and not written
    ]


def _names_files(operations: Json) -> bool:
    """Whether an earlier import gave `file` resources, which new operations then need too."""
    resources = leaves([spec.get("resources") for spec in operations.values()])
    return any(text.startswith("file:{") for text in resources)


def _shared_timeout(operations: Json) -> float | None:
    """The seconds that every operation may take, as after an import from a client's config."""
    timeouts = {str(spec.get("timeout")) for spec in operations.values()}
    found = re.fullmatch(r"(\d+)s", timeouts.pop()) if len(timeouts) == 1 else None
    return float(found[1]) if found else None


def _add_instructions(tool: Json, written: Json, text: str, baseline: Baseline) -> list[str]:
    """Add the server's instructions to `tool`, unless the user has edited them. Returns notes."""
    if len(text) > MAX_INSTRUCTIONS:
        return [f"Left out its instructions, of more than {MAX_INSTRUCTIONS:,} characters."]
    own = written.get("instructions", "")
    if not (text or own):
        return []
    merge = baseline.merge(_INSTRUCTIONS_KEY, {}, {"text": text})
    before = merge.base["text"] if written and merge.base else ""
    if text in (before, own):
        return []
    if own != before:
        return ["The server's instructions have changed. Your own are kept."]
    tool["instructions"] = text
    hidden = " They hold invisible characters." if hides_text(text) else ""
    return [f"Review its instructions, which the models of its agents will read.{hidden}"]


def _with_client_settings(name: str, spec: Json, options: ImportOptions) -> Json:
    """A new operation, with the timeout and the choice of tools that the client's config had."""
    own_name = spec.get("definition", {}).get("name", name)
    is_included = options.included is None or own_name in options.included
    is_off = "kind" not in spec and (own_name in options.excluded or not is_included)
    settings: Json = {"status": "disabled"} if is_off else {}
    if options.timeout:
        settings["timeout"] = f"{math.ceil(options.timeout)}s"
    return settings | spec
