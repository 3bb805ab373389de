"""The folder of the personal project, which governs one person's coding agents and MCP clients."""

import shlex
from pathlib import Path

import platformdirs


def personal_folder() -> Path:
    return platformdirs.user_config_path("reachgate")


def personal_command(folder: Path, *words: str) -> str:
    """A `reachgate` command on a project, as a person can paste it into a shell."""
    return shlex.join(["reachgate", "-C", str(folder), *words])
