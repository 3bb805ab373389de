"""The files that a patch in Codex's `apply_patch` format changes."""

import re

from reachgate.adapters.shell.operands import FileUse, Use
from reachgate.adapters.shell.words import Word

_HEADING = re.compile(r"^[ \t]*\*\*\* (Add File|Update File|Delete File|Move to): *(.*\S)", re.M)


def patched_files(patch: str) -> list[FileUse]:
    return [
        FileUse(Word(name), Use.DELETE if change == "Delete File" else Use.WRITE)
        for change, name in _HEADING.findall(patch)
    ]
