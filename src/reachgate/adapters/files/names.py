"""Checks on a path as the agent wrote it, before its links are followed."""

# pathlib raises on a name that is too long, and os.path does not.
# ruff: noqa: PTH113

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reachgate.base.errors import Refused
from reachgate.base.paths import MAX_PATH_LENGTH, final_link, names_a_folder, real_path
from reachgate.base.text import quote


def check_names(root: Path, operation: str, arguments: Mapping[str, Any]) -> None:
    """Refuse to delete or move a link, or to make a file where the agent named a folder."""
    given = arguments.get("source" if operation == "move" else "path", "")
    if len(given) > MAX_PATH_LENGTH or "\0" in given:
        return  # Resolving the path refuses it.
    if operation == "write" and names_a_folder(given):
        raise Refused(f"{quote(given)} names a folder. Give the name of a file in it.")
    if operation not in ("delete", "move"):
        return
    if not (path := real_path(root / given)).is_relative_to(root):
        return  # Resolving the path refuses it.
    if final_link(root / given):
        raise Refused(f"{quote(given)} is a link, which this tool does not {operation}.")
    if Path(given).name == "..":  # After a link, this is the folder that holds its target.
        raise Refused(f"{quote(given)} ends in two dots. Give the folder's own name.")
    if operation == "move" and names_a_folder(arguments["destination"]) and os.path.isfile(path):
        raise Refused(
            f"{quote(arguments['destination'])} names a folder. Give the file's full new name."
        )
