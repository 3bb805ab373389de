"""The operations as their source last gave them, which tell a user's edits from its changes."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reachgate.importers.merging import Merge


class Baseline:
    """One tool's file in `tools/.imported/`. The project's loader skips names with a dot."""

    def __init__(self, folder: Path, tool: str) -> None:
        self._path = folder / "tools" / ".imported" / f"{tool}.json"
        self._operations: dict[str, Any] = {}
        # Without it, a merge takes every difference for an edit, which is the safe mistake.
        with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
            self._operations = dict(json.loads(self._path.read_bytes()))

    def merge(self, name: str, written: Mapping[str, Any], new: Mapping[str, Any]) -> Merge:
        """Start the merge of one operation, and remember `new` for the next import."""
        base, self._operations[name] = self._operations.get(name), new
        return Merge(written, base)

    def save(self) -> None:
        """Write the baseline. Call this after the tool's file is written."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_text(json.dumps(self._operations, indent=1) + "\n")
