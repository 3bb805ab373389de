"""The two bubblewrap sandboxes. Both hide the protected and the denied files.

The full one shares the system's programs, the working folder, and little else. The light one, for
declared commands, shares the rest of the machine.
"""

# pathlib raises on a folder that cannot be searched, and os.path does not.
# ruff: noqa: PTH110, PTH112, PTH114

import contextlib
import itertools
import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from reachgate.adapters.base import FileLimits, Site
from reachgate.adapters.errors import Misconfigured
from reachgate.base.enums import Action
from reachgate.policy.declarations.base import Declared, Flag, Many

WITHOUT_SANDBOX = "To run commands without one, the tool's owner can set config.sandbox to false."
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
MAX_COVERED_PATHS = 1000
# The shared parts of /etc. The rest holds keys and password hashes.
_SETTINGS = (
    *("alternatives", "ld.so.cache", "passwd", "group", "nsswitch.conf", "localtime", "fonts"),
    *("hosts", "resolv.conf", "ssl/certs", "pki/tls/certs", "pki/ca-trust"),
)
_ALWAYS = ("--die-with-parent", "--cap-drop", "ALL")
_LIGHT = (*_ALWAYS, "--unshare-user", "--dev-bind", "/", "/")

Covers = Mapping[Path, Action]
"""Paths that a command must not read, which are hidden, or must not write."""


class Sandbox(Declared):
    network: Flag = False
    read: Many[str] = []
    """More folders or files that commands can read."""
    write: Many[str] = []
    """More folders or files that commands can change."""
    read_only: Flag = False
    """Whether the working folder is only readable too."""

    def mounts(self, site: Site, folder: Path) -> dict[Path, bool]:
        """Each place that is shared, and whether it is writable."""
        named = [*((path, False) for path in self.read), *((path, True) for path in self.write)]
        places = {(site.folder / Path(path).expanduser()).resolve(): w for path, w in named}
        return {folder: not self.read_only} | places

    def command(
        self, site: Site, folder: Path, covers: Covers, scripts: Sequence[Path]
    ) -> list[str]:
        """The words that start the full sandbox. The tool's `scripts` are readable there."""
        words = [bubblewrap(), *_ALWAYS, "--unshare-all"]
        words += ["--share-net"] if self.network else []
        words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        shared: dict[Path, str] = {}
        for path in map(Path, SYSTEM):
            if path.is_symlink():
                words += ["--symlink", str(path.readlink()), str(path)]
            elif path.exists():
                shared[path] = "--ro-bind"
        for name in _SETTINGS:
            words += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
        for path, writable in self.mounts(site, folder).items():
            shared[path] = "--bind" if writable else "--ro-bind"
        words += _mounts(shared, covers, scripts)
        return [*words, "--remount-ro", "/proc", "--chdir", str(folder), "--"]


def light_command(
    folder: Path, covers: Covers, scripts: Sequence[Path], limits: FileLimits
) -> list[str]:
    """The words that start the light sandbox."""
    fixed = _fixed_folders(folder, limits)
    tops = {Path(*path.parts[:2]) for path in covers}
    shared = {top: "--dev-bind" for top in tops if os.path.isdir(top) and not top.is_symlink()}
    for path in fixed:
        shared |= {entry: "--bind-try" for entry in path.iterdir() if not entry.is_symlink()}
    shared |= dict.fromkeys(fixed, "--ro-bind")
    return [bubblewrap(), *_LIGHT, *_mounts(shared, covers, scripts), "--chdir", str(folder), "--"]


def reserve_names(folder: Path, limits: FileLimits) -> None:
    """Make the project's missing files and folders, since a mount needs something to cover."""
    fixed = _fixed_folders(folder, limits)
    for path, is_folder in limits.reserved.items():
        if path.parent not in fixed and not os.path.lexists(path):
            with contextlib.suppress(OSError):  # Then a command cannot make it either.
                path.mkdir() if is_folder else path.touch(0o600, exist_ok=False)


def _fixed_folders(folder: Path, limits: FileLimits) -> set[Path]:
    """The folders whose own entries must not change: no mount stops a new module or link."""
    with_links = {path.parent for path in limits.protected if os.path.islink(path)}
    return with_links | {path for path in limits.code_folders if path != folder}


def bubblewrap() -> str:
    if program := shutil.which("bwrap"):
        return program
    raise Misconfigured(
        f"its sandbox needs bubblewrap (bwrap), which is not installed. {WITHOUT_SANDBOX}"
    )


def has_light_sandbox() -> bool:
    program = shutil.which("bwrap")
    return program is not None and _starts(program)


@cache
def _starts(program: str) -> bool:
    return not subprocess.run([program, *_LIGHT, "true"], capture_output=True).returncode


def strictest(*covers: Covers) -> dict[Path, Action]:
    """All the covers together. A hidden path stays hidden."""
    pairs = (pair for each in covers for pair in each.items())
    return dict(sorted(pairs, key=lambda pair: pair[1] is Action.READ))


def _mounts(shared: Mapping[Path, str], covers: Covers, scripts: Sequence[Path]) -> list[str]:
    """The options that share some places, each by its own option, and cover paths in them."""
    covers = _needed(shared, covers)
    if len(covers) > MAX_COVERED_PATHS:
        raise Misconfigured(
            f"its sandbox would have to cover more than {MAX_COVERED_PATHS:,} paths. Its owner "
            "can deny whole folders in place of single files, or give it a smaller root."
        )
    for path in itertools.filterfalse(os.path.exists, covers):
        path.mkdir(parents=True, exist_ok=True)
    sharing = [word for path in sorted(shared) for word in (shared[path], str(path), str(path))]
    # A folder on the way to a covered path must not be renamed, and a mount point cannot be. That
    # holds also after the places are shared again, which lets files move in and out of it.
    above = {parent for path in covers for parent in path.parents if parent not in shared}
    fixed = [path for path in sorted(above) if _lies_in(path, shared)]
    words = [*sharing, *_bound("--ro-bind", fixed), *sharing] if fixed else sharing
    emptied = []
    for path in sorted(covers):  # A folder comes before what is mounted in it.
        if covers[path] is Action.WRITE:
            words += _bound("--ro-bind", [path])
        elif os.path.isdir(path):
            words += ["--tmpfs", str(path)]
            emptied += ["--remount-ro", str(path)]
        else:
            words += ["--ro-bind", os.devnull, str(path)]
    return [*words, *_bound("--ro-bind-try", scripts), *emptied]


def _needed(shared: Mapping[Path, str], covers: Covers) -> dict[Path, Action]:
    """The covers that change what a command sees. One above a shared place moves down to it."""
    inherited = [{path: covers[p]} for path in shared for p in path.parents if p in covers]
    found = {
        path: action
        for path, action in strictest(covers, *inherited).items()
        if _lies_in(path, shared) and not os.path.islink(path)
    }
    hidden = {path: "" for path, action in found.items() if action is Action.READ}
    return {
        path: action
        for path, action in found.items()
        if (os.path.exists(path) or (action is Action.WRITE and _can_make(path, shared, found)))
        and not _lies_in(path.parent, hidden)
    }


def _can_make(path: Path, shared: Mapping[Path, str], covers: Covers) -> bool:
    """Whether a command could make a missing folder, as for Git's hooks."""
    nearest = max(filter(path.is_relative_to, shared))
    existing = next(filter(os.path.exists, path.parents))
    is_open = shared[nearest] != "--ro-bind" and not _lies_in(path.parent, covers)
    return is_open and os.path.isdir(existing) and os.access(existing, os.W_OK)


def _lies_in(path: Path, places: Mapping[Path, object]) -> bool:
    return path in places or any(parent in places for parent in path.parents)


def _bound(option: str, paths: Iterable[Path]) -> list[str]:
    return [word for path in paths for word in (option, str(path), str(path))]
