"""The files that make Git run code: its hooks, its configuration, and what points to them."""

# pathlib raises on a name that is too long, and os.path does not.
# ruff: noqa: PTH112, PTH113

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from reachgate.base.paths import GIT, scan

HOOKS = "hooks"
_CONTROL_NAMES = (HOOKS, "config", "config.worktree", "commondir")
_NESTED = ("modules", "worktrees")
"""The subfolders of a Git folder that hold the Git folders of submodules and worktrees."""


def controls_git(path: Path, *, subtree: bool = False) -> bool:
    """Whether a write to this absolute path could change what Git runs."""
    names = [name.casefold() for name in path.parts]
    if names[-1] == GIT or (subtree and _is_git_folder(path)):
        return True
    for index, name in enumerate(names):
        is_last = index == len(names) - 1
        if name == GIT and names[index + 1] in _NESTED:
            if subtree or not set(names[index:]).isdisjoint(_CONTROL_NAMES):
                return True
        elif (name == HOOKS or (is_last and name in _CONTROL_NAMES)) and (
            names[index - 1] == GIT or _is_git_folder(Path(*path.parts[:index]))
        ):
            return True
    folders = itertools.takewhile(os.path.isdir, itertools.accumulate(path.parts, os.path.join))
    targets = (target for folder in folders for target in _link_targets(f"{folder}/{GIT}"))
    return any(map(path.is_relative_to, targets))


def git_mounts(top: Path) -> Iterator[tuple[Path, bool]]:
    """Each Git folder beneath `top` with True, and each of its control files with False."""
    waiting = [(str(top), False)]
    while waiting:
        folder, in_git = waiting.pop()
        found, path = scan(folder), Path(folder)
        if found.has_git and GIT not in (*found.folders, *found.links):
            yield path / GIT, False
        if (in_git or "refs" in found.folders) and _is_git_folder(path):
            yield path, True
            own = (path / name for name in _CONTROL_NAMES if name not in found.links)
            yield from ((file, False) for file in own if file.name == HOOKS or file.exists())
            targets = (target for target in _link_targets(folder) if target.exists())
            yield from ((target, False) for target in targets if target.is_relative_to(top))
            waiting += ((f"{folder}/{name}", True) for name in _NESTED if name in found.folders)
        else:
            waiting += ((f"{folder}/{name}", in_git) for name in found.folders)


def _is_git_folder(path: Path) -> bool:
    """Whether Git would take a folder for a repository's, whatever it is called."""
    return os.path.isfile(path / "HEAD") and (
        os.path.isdir(path / "objects") or os.path.isfile(path / "commondir")
    )


def _link_targets(git_folder: str) -> Iterator[Path]:
    """Where the control files of a Git folder lead, if they are links."""
    if os.path.isdir(git_folder):
        links = [name for name in scan(git_folder).links if name in _CONTROL_NAMES]
        links += (f"{HOOKS}/{name}" for name in scan(f"{git_folder}/{HOOKS}").links)
        yield from (Path(os.path.realpath(f"{git_folder}/{name}")) for name in links)
