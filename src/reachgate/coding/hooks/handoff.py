"""Tells `reachgate mcp` which conversation a call belongs to, which MCP itself does not say.

The hook sees each MCP call just before the server does, and notes its run in a file that is named
after the arguments. The server can then give the call that conversation's request and labels.
"""

import contextlib
import time
from pathlib import Path

from reachgate.base.values import canonical, plain
from reachgate.coding.hooks.control import replace_file
from reachgate.coding.hooks.conversations import short_digest

MCP_SUFFIX = "-mcp"
"""The agent `NAME-mcp` stands for the MCP calls of the client whose hook has the agent `NAME`."""
_CALL_SECONDS = 24 * 3600
"""How long a note lasts. The client's own permission prompt can stay open for long."""
_LATEST_SECONDS = 600
"""How long the latest note also serves a call whose arguments the client has changed."""


def note_call(folder: Path, agent: str, arguments: object, run_id: str) -> None:
    for path in (_note(folder, agent, arguments), _latest(folder, agent)):
        replace_file(path, run_id.encode())


def forget_call(folder: Path, agent: str, arguments: object) -> None:
    _note(folder, agent, arguments).unlink(missing_ok=True)


def run_of_call(folder: Path, agent: str, arguments: object) -> str | None:
    """The run of the conversation that makes this call. None if the client has no hook."""
    agent = agent.removesuffix(MCP_SUFFIX)
    notes = {
        _note(folder, agent, arguments): _CALL_SECONDS,
        _latest(folder, agent): _LATEST_SECONDS,
    }
    for path, seconds in notes.items():
        with contextlib.suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime < seconds:
                return path.read_text()
    return None


def _note(folder: Path, agent: str, arguments: object) -> Path:
    try:
        text = canonical([agent, plain(arguments or {})])
    except ValueError:  # The gateway will refuse such arguments.
        text = agent
    return folder / f"mcp-{short_digest(text)}"


def _latest(folder: Path, agent: str) -> Path:
    return folder / f"mcp-latest-{short_digest(agent)}"
