"""Where a path lies: in the workspace, in a temporary folder, or outside both."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from reachgate.adapters.claude_code.operations import FOLDER
from reachgate.adapters.coding.operations import OUTSIDE, TEMPORARY, WORKSPACE
from reachgate.base.errors import Refused
from reachgate.base.git_files import main_work_tree, work_tree_of
from reachgate.policy.resources import PATH

_GIT_SECONDS = 5


class Location(NamedTuple):
    type: str
    """The type of the path's resource."""
    name: str
    top: str | None = None
    """The folder of the workspace that the name starts from."""


class Workspace:
    """The folders that the user has opened, each widened to its repository and its worktrees."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.cwd: str = arguments[FOLDER]
        given = arguments.get(WORKSPACE) or [self.cwd]
        if not all(text.startswith("/") and "\0" not in text for text in (self.cwd, *given)):
            raise Refused(f"{FOLDER} and {WORKSPACE} are full paths.")
        self.home = os.path.realpath(Path.home())
        self.folders = [self._widened(os.path.realpath(folder)) for folder in given]
        self._repositories = {main_work_tree(folder) or folder for folder in self.folders}
        temporary = (tempfile.gettempdir(), "/tmp", "/var/tmp")
        self._temporary = sorted(set(map(os.path.realpath, temporary)), key=len, reverse=True)

    def locate(self, path: str) -> Location:
        """Where a path is. Its links must already be followed."""
        tree = work_tree_of(path)
        is_worktree = tree and main_work_tree(tree) in self._repositories
        for top in [tree] if tree and is_worktree else self.folders:
            if is_within(path, top):
                return Location(PATH, path[len(top) :].lstrip("/") or ".", top)
        return Location(TEMPORARY if self._is_temporary(path) else OUTSIDE, self.full_name(path))

    def full_name(self, path: str) -> str:
        """An absolute path as rules write it, with `~` for the home folder."""
        for home in (self.home, str(Path.home())):
            if home != "/" and is_within(path, home):
                return "~" + path[len(home) :]
        return path

    def holds_home(self, folder: str) -> bool:
        return is_within(self.home, folder)

    def is_temporary_root(self, path: str) -> bool:
        return path in self._temporary

    def _widened(self, folder: str) -> str:
        top = work_tree_of(folder)
        return top if top and not self.holds_home(top) else folder

    def _is_temporary(self, path: str) -> bool:
        """Whether a path is scratch space. What is kept beside a home or a workspace is not."""
        for root in self._temporary:
            if is_within(path, root):
                own = f"{root}/{path[len(root) + 1 :].partition('/')[0]}"
                return (
                    not any(is_within(kept, own) for kept in (self.home, *self.folders))
                    or path == root
                )
        return False


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def files_in_git(top: str, paths: Sequence[str]) -> dict[str, bool] | None:
    """Each file at these paths that Git does not ignore, and whether it is tracked.

    None if Git cannot say, as outside a repository.
    """
    listed = git_entries(top, "-t", "--cached", "--others", "--exclude-standard", "--", *paths)
    return None if listed is None else {f"{top}/{entry[2:]}": entry[0] != "?" for entry in listed}


def git_entries(folder: str, *arguments: str) -> list[str] | None:
    """What `git ls-files` lists, or None if it fails."""
    listed = _git(folder, "ls-files", "-z", *arguments)
    return None if listed is None else listed.split("\0")[:-1]


def has_ref(folder: str, name: str) -> bool:
    """Whether a branch, a remote branch or a tag has a full name that ends in these steps."""
    return _git(folder, "show-ref", "--", name) is not None


def _git(folder: str, *arguments: str) -> str | None:
    # A repository's own setting could make Git start a program.
    git = ["git", "--literal-pathspecs", "-c", "core.fsmonitor=false", "-C", folder]
    try:
        done = subprocess.run(
            [*git, *arguments], capture_output=True, check=True, timeout=_GIT_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout)
