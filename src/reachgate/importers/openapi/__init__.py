"""Imports an OpenAPI document as a tool of the `http` adapter, and reports what it skipped.

An operation is named by its `operationId`, or else by its method and path. Parameters and body
fields become arguments. A repeated name gets a prefix such as `query_`, and a body that is not a
plain object becomes the argument `body`. A query in a path is sent, but a fragment is not.
"""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from reachgate.adapters.http.declarations import METHODS, HttpConfig
from reachgate.base.errors import Misuse
from reachgate.base.text import clip, did_you_mean, quote
from reachgate.importers.baseline import Baseline
from reachgate.importers.openapi import connection
from reachgate.importers.openapi.document import OpenApiDocument, Skipped, one_line
from reachgate.importers.openapi.merging import merged_operation
from reachgate.importers.openapi.operations import Conversion
from reachgate.importers.openapi.schemas import unique_name
from reachgate.importers.toolfile import Imported, declared_tool, write_tool
from reachgate.project.validation import validated

SOURCE_KEYS = (
    *("description", "parameters", "method", "path", "query", "headers", "body"),
    *("content_type", "separators"),
)
_MALFORMED = (AttributeError, LookupError, TypeError)
_HEADING = """\
Imported from {source} by `reachgate import openapi`.
Review the config, and each operation's action and description: models read the descriptions.
Importing again takes the document's changes, and keeps your edits."""


class OperationSelection(NamedTuple):
    """The operations to import: those that match any pattern or tag, or all if none is given."""

    patterns: Sequence[str] = ()
    """Glob patterns for an operation's name, or for `GET /its/path`."""
    tags: Sequence[str] = ()


class ImportNote(NamedTuple):
    about: str
    text: str


class OpenApiImport(NamedTuple):
    imported: Imported
    skipped: list[ImportNote]
    """Operations that are not in the file."""
    notes: list[ImportNote]


class _SpecOperation(NamedTuple):
    name: str
    method: str
    path: str
    item: dict[str, Any]

    @property
    def line(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def tags(self) -> list[str]:
        return [str(tag) for tag in self.item[self.method.lower()].get("tags") or ()]

    def matches(self, pattern: str) -> bool:
        return any(fnmatchcase(text.lower(), pattern.lower()) for text in (self.name, self.line))


def import_openapi(
    folder: Path,
    source: Path,
    name: str,
    owner: str | None,
    url: str | None,
    selection: OperationSelection,
) -> OpenApiImport:
    """Write `tools/NAME.yaml`, or bring it up to date. Raises Misuse or ProjectError."""
    document, before = OpenApiDocument(source), declared_tool(folder, name) or {}
    if not (owner := owner or before.get("owner")):
        raise Misuse("Name the tool's owner with --owner.")
    skipped: list[ImportNote] = []
    notes: list[ImportNote] = []
    try:
        schemes = connection.security_schemes(document)
        entries = _selected(list(_entries(document, skipped)), selection)
        config = dict(before.get("config") or {})
        config["url"] = url or config.get("url") or connection.server_url(document)
        if not before and (auth := connection.auth(schemes, name, config["url"])):
            config["auth"] = auth
        info = document.root.get("info") or {}
        about = {
            "version": one_line(str(info.get("version", ""))),
            "description": one_line(info.get("title")),
        }
    except (Skipped, *_MALFORMED) as error:
        raise Misuse(f"{source} does not follow the OpenAPI format: {_cause(error)}.") from None
    validated(HttpConfig, config)
    if not config.keys() & {"auth", "headers"}:
        why = "names none that the adapter has" if schemes else "names none"
        notes.append(ImportNote("config", f"there is no auth, as the document {why}"))
    keys = {(str(s.get("in")), str(s["name"]).lower()) for s in schemes if "name" in s}
    operations = {}
    for entry in entries:
        conversion = Conversion(document, keys)
        try:
            operations[entry.name] = conversion.run(entry.method, entry.path, entry.item)
        except (Skipped, *_MALFORMED) as error:
            skipped.append(ImportNote(entry.line, _cause(error)))
        else:
            notes += [
                ImportNote(entry.name, f"left out {p}") for p in dict.fromkeys(conversion.left_out)
            ]
    if not operations:
        first = f" {clip(skipped[0].about)}: {skipped[0].text}." if skipped else ""
        raise Misuse(f"{source} has no operation that can be imported.{first}")
    baseline = Baseline(folder, name)
    operations = _merged(before, operations, baseline, notes)
    about = {key: text for key, text in about.items() if text and (key == "version" or not before)}
    tool = {"name": name, **about, "owner": owner, "adapter": "http", "config": config}
    heading = _HEADING.format(source=clip(source.name))
    imported = write_tool(folder, tool | {"operations": operations}, SOURCE_KEYS, heading)
    baseline.save()
    return OpenApiImport(imported, skipped, notes)


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, Skipped) else f"it is malformed ({clip(repr(error))})"


def _entries(document: OpenApiDocument, skipped: list[ImportNote]) -> Iterator[_SpecOperation]:
    """Every operation of the document. All get names, so no name depends on the selection."""
    names: set[str] = set()
    for name in document.root.get("webhooks") or ():
        skipped.append(ImportNote(f"webhook {name}", "the API sends it, and cannot be sent it"))
    for path, written in (document.root.get("paths") or {}).items():
        try:
            item = {} if path.startswith("x-") else document.follow(written)
        except Skipped as cause:
            skipped.append(ImportNote(path, str(cause)))
            continue
        for method in (
            *sorted(item.keys() & {"trace", "query"}),
            *item.get("additionalOperations", ()),
        ):
            skipped.append(ImportNote(f"{method.upper()} {path}", "the adapter lacks this method"))
        for method in (m for m in METHODS if isinstance(item.get(m.lower()), dict)):
            given = str(item[method.lower()].get("operationId") or "").replace("/", ".")
            base_name = _as_name(given) or _as_name(f"{method.lower()} {path}".replace(".", "_"))
            names.add(name := unique_name(base_name, names))
            yield _SpecOperation(name, method, path, item)


def _as_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text).strip("_.-")[:120]


def _selected(entries: list[_SpecOperation], selection: OperationSelection) -> list[_SpecOperation]:
    tags = {tag for entry in entries for tag in entry.tags} if selection.tags else set()
    for tag in selection.tags:
        if tag not in tags:
            raise Misuse(f"No operation has the tag {quote(tag)}.{did_you_mean(tag, tags)}")
    for pattern in selection.patterns:
        if not any(entry.matches(pattern) for entry in entries):
            hint = did_you_mean(pattern, [entry.name for entry in entries])
            raise Misuse(f"No operation fits {quote(pattern)}.{hint}")
    if not any(selection):
        return entries
    wanted = set(selection.tags)
    return [e for e in entries if wanted & set(e.tags) or any(map(e.matches, selection.patterns))]


def _merged(
    tool: dict[str, Any], imported: dict[str, Any], baseline: Baseline, notes: list[ImportNote]
) -> dict[str, Any]:
    """The imported operations with the user's edits. Raises Misuse if a read becomes a write."""
    merged, headers = dict(imported), (tool.get("config") or {}).get("headers") or ()
    for name, new in imported.items():
        written = (tool.get("operations") or {}).get(name) or {}
        merge = baseline.merge(name, written, new)
        if not written:
            continue
        changed = new["method"] not in (op.get("method") for op in (written, merge.base or {}))
        if changed and (written.get("action"), new["action"]) == ("read", "write"):
            raise Misuse(
                f"{name} is a read in the tool's file, and the document now makes it a "
                f"{new['method']}. Change its action or its method there, and import again."
            )
        merged[name] = merged_operation(merge, new, headers)
        notes += [ImportNote(name, text) for text in merge.notes]
    return merged
