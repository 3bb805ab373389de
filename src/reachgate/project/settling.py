"""Loading one whole version of a project, while an editor or Git may be writing its files.

A half-written file, or files from two commits, can load without a deny that every real version
has. So a load counts only if nothing was writing the files, and they are still as they were read.
"""

import contextlib
import os
import signal
import stat
import sys
import time
from pathlib import Path

from reachgate.adapters.base import Functions
from reachgate.project import layout
from reachgate.project.loading import Loader
from reachgate.project.problems import Problem, ProjectError
from reachgate.project.reading import read_file

QUIET_SECONDS = 0.1
"""How long after the last edit the files count as complete."""
WAIT_SECONDS = 5.0
"""How long a load waits for a writer to finish."""
_SLOWEST_SAVE_SECONDS = 60
_RETRY_SECONDS = 0.02
_GIT_MARKERS = {
    "index*.lock": "Git is writing the project's files. If no Git command runs, delete this file.",
    "rebase-*/head-name": "A Git rebase has changed the project's files. Finish or abort it.",
    "rebase-apply/applying": "`git am` has changed the project's files. Finish or abort it.",
    "sequencer/head": "A cherry-pick or revert has changed the project's files. Finish it.",
}
"""Files that Git creates before it changes the working tree, and deletes afterwards."""


class FilesChanging(ProjectError):
    """The project's files are being written, so there is no whole version to load."""

    def __init__(self, path: Path | str, message: str) -> None:
        super().__init__([Problem(str(path), 1, 1, message)])


def load_settled(
    folder: Path, functions: Functions, previous: Loader | None = None, wait: float | None = None
) -> Loader:
    """Load one whole version of the files. The result's `error` says whether it is valid.

    `previous` is an earlier valid load, whose work is reused. Raises FilesChanging if the files
    are still being written after `wait` seconds.
    """
    deadline, reusable = None, previous
    while True:
        loader = Loader(folder, functions)
        with contextlib.suppress(ProjectError):
            loader.load(reusable)
            reusable = loader
        deadline = deadline or time.monotonic() + (WAIT_SECONDS if wait is None else wait)
        try:
            _require_settled(loader, previous)
            return loader
        except FilesChanging:
            if time.monotonic() >= deadline:
                raise
        time.sleep(_RETRY_SECONDS)


def require_no_writer(folder: Path, stamps: layout.Stamps) -> None:
    """Raise FilesChanging if Git or another program is in the middle of writing these files."""
    times = {path: stamp.changed_ns for path, stamp in stamps.items() if stamp}
    git, newest = _git_folder(folder), max(times.values(), default=0)
    for pattern, message in _GIT_MARKERS.items():
        for marker in git.glob(pattern) if git else ():
            # Files that are all older than the marker are the whole version from before it.
            if (began := layout.stamp(str(marker))) and began.changed_ns <= newest:
                raise FilesChanging(marker, message)
    recent = time.time_ns() - _SLOWEST_SAVE_SECONDS * 10**9
    for path, changed in times.items():
        if changed > recent and _is_open_for_writing(path):
            raise FilesChanging(path, "A program is still writing this file.")


def _require_settled(loader: Loader, previous: Loader | None) -> None:
    """Raise FilesChanging unless the loader read a whole version. Waits out a fresh edit."""
    known = previous.contents if previous else {}
    unedited = {path for path, content in loader.contents.items() if known.get(path) == content}
    stamps = dict(loader.stamps)
    if previous:  # A deleted folder has no time of its own.
        deleted = (path for path, old in previous.stamps.items() if old and not stamps.get(path))
        stamps = layout.stamps({Path(path).parent for path in deleted}) | stamps
    edits = (stamp.changed_ns for path, stamp in stamps.items() if stamp and path not in unedited)
    age = (time.time_ns() - max(edits, default=0)) / 1e9
    time.sleep(max(0, QUIET_SECONDS - max(0, age)))
    # In this order: a writer that finishes before this check is then seen by its changes.
    require_no_writer(loader.folder, stamps)
    for path, stamp in loader.stamps.items():
        if layout.stamp(path) != stamp and not (path in unedited and _holds(path, known[path])):
            raise FilesChanging(path, "This keeps changing, so the project cannot be loaded.")


def _holds(path: str, content: bytes) -> bool:
    with contextlib.suppress(ProjectError):
        return read_file(Path(path), path) == content
    return False


def _git_folder(folder: Path) -> Path | None:
    """The Git folder of the working tree that holds `folder`."""
    for parent in (folder, *folder.parents):
        with contextlib.suppress(OSError, ValueError):
            if (git := parent / ".git").is_dir():
                return git
            return parent / git.read_text().removeprefix("gitdir:").strip()  # A linked worktree.
    return None


def _is_open_for_writing(path: str) -> bool:
    """Whether some process has the file open for writing. Only Linux can tell."""
    if sys.platform != "linux":
        return False
    import fcntl

    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        stack.callback(os.close, descriptor)
        # A writer that arrives during the lease sends a signal. The default one would be fatal.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except BlockingIOError:  # NFS also refuses leases when there is no writer.
            return _has_writer(os.path.realpath(path))
    return False


def _has_writer(path: str) -> bool:
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            for link in (process / "fd").iterdir():
                with contextlib.suppress(OSError):
                    if str(link.readlink()) == path and link.lstat().st_mode & stat.S_IWUSR:
                        return True
    return False
