"""Writes the tools of an agent framework as a tool of the `python` adapter."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reachgate.importers.baseline import Baseline
from reachgate.importers.merging import DEFINITION
from reachgate.importers.toolfile import Imported, declared_tool, write_tool

_HEADING = """\
Imported from {source}. The program that holds these tools runs them.
Review it: each operation is a write until you say otherwise."""


def import_functions(
    folder: Path, name: str, owner: str, source: str, operations: Mapping[str, Any]
) -> tuple[Imported, list[str]]:
    """Write `tools/NAME.yaml`, or bring it up to date. Also returns notes for the reviewer."""
    baseline, merged, notes = Baseline(folder, name), dict(operations), []
    written = (declared_tool(folder, name) or {}).get("operations") or {}
    for key, new in operations.items():
        merge = baseline.merge(key, written.get(key) or {}, new)
        if merge.written.get("parameters") or (merge.written and merge.base):
            merged[key] = merge.definition(new) | merge.status()
            notes += [f"{key}: {note}." for note in merge.notes]
    tool = {"name": name, "owner": owner, "adapter": "python", "operations": merged}
    imported = write_tool(folder, tool, DEFINITION, _HEADING.format(source=source))
    baseline.save()
    return imported, notes
