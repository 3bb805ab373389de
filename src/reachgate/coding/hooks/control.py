"""The hook's folder, and finding and stopping the resident processes that serve it."""

import contextlib
import fcntl
import json
import os
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from reachgate.project.layout import STATE_FOLDER

RELAY = "relay.py"
_STOP_SECONDS = 5.0


class ResidentStatus(NamedTuple):
    pid: int
    version: str
    started: float
    """As `time.time()` gives it."""


def hook_folder(project: Path) -> Path:
    return project / STATE_FOLDER / "hook"


def make_hook_folder(project: Path) -> Path:
    """Make the hook's folder. Only this user can enter it, which keeps the socket private."""
    from reachgate.store.engine.setup import make_state_folder

    make_state_folder(project / STATE_FOLDER)
    folder = hook_folder(project)
    folder.mkdir(exist_ok=True)
    folder.chmod(0o700)
    return folder


def install_relay(project: Path) -> None:
    """Copy the relay to the hook's folder, where an upgrade of the package cannot move it."""
    source, folder = Path(__file__).with_name(RELAY).read_bytes(), make_hook_folder(project)
    if not (folder / RELAY).exists() or (folder / RELAY).read_bytes() != source:
        replace_file(folder / RELAY, source)


def replace_file(path: Path, content: bytes) -> None:
    """Write a file in one step, for another process. Events cannot wait for a flush to disk."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content)
    Path(draft.name).replace(path)


def resident_status(project: Path) -> ResidentStatus | None:
    """The newest resident process of a project, if one is running."""
    return max(_running(project), key=lambda status: status.started, default=None)


def stop_resident(project: Path) -> bool:
    """Stop a project's resident processes, and return whether there were any."""
    found = list(_running(project))
    for number in (signal.SIGTERM, signal.SIGKILL):
        for status in _running(project):
            with contextlib.suppress(ProcessLookupError):
                os.kill(status.pid, number)
        deadline = time.monotonic() + _STOP_SECONDS
        while resident_status(project) and time.monotonic() < deadline:
            time.sleep(0.02)
    return bool(found)


def _running(project: Path) -> Iterator[ResidentStatus]:
    """The processes that hold the lock on their status file. So no stale pid is ever used."""
    for path in hook_folder(project).glob("resident-*.pid"):
        with contextlib.suppress(FileNotFoundError, ValueError), path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                yield ResidentStatus(*json.load(file))
