"""The bubblewrap sandbox: the system's programs, the working folder, and little else."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from reachgate.adapters.base import Site
from reachgate.adapters.errors import Misconfigured
from reachgate.base.git_files import git_mounts
from reachgate.policy.declarations.base import Declared, Flag, Many

WITHOUT_SANDBOX = "To run commands without one, the tool's owner can set config.sandbox to false."
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# The shared parts of /etc. The rest holds keys and password hashes.
_SETTINGS = (
    *("alternatives", "ld.so.cache", "passwd", "group", "nsswitch.conf", "localtime", "fonts"),
    *("hosts", "resolv.conf", "ssl/certs", "pki/tls/certs", "pki/ca-trust"),
)


class Protects(Protocol):
    def __call__(self, path: Path, *, subtree: bool = False) -> bool: ...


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

    def around(
        self,
        argv: Sequence[str],
        site: Site,
        folder: Path,
        scripts: Sequence[Path],
        protects: Protects,
    ) -> list[str]:
        """The command that runs `argv` in the sandbox. The tool's `scripts` are readable there."""
        program = shutil.which("bwrap")
        if program is None:
            raise Misconfigured(
                f"its sandbox needs bubblewrap (bwrap), which is not installed. {WITHOUT_SANDBOX}"
            )
        words = [program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
        words += ["--share-net"] if self.network else []
        words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        mounts: dict[Path, bool] = {}
        for path in map(Path, SYSTEM):
            if path.is_symlink():
                words += ["--symlink", str(path.readlink()), str(path)]
            elif path.exists():
                mounts[path] = False
        for name in _SETTINGS:
            words += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
        mounts |= self.mounts(site, folder)
        steps = dict(step for mount in mounts.items() for step in _shared(*mount, mounts, protects))
        for top in (path for path, writable in mounts.items() if writable):
            steps = dict(_git_steps(top, mounts, protects)) | steps
        steps |= {script: ["--ro-bind-try", str(script)] for script in scripts}
        for path in sorted(steps):  # A folder comes before what is mounted in it.
            words += [*steps[path], str(path)]
        for path in (Path("/proc"), *(path for path in steps if steps[path] == ["--tmpfs"])):
            words += ["--remount-ro", str(path)]
        return [*words, "--chdir", str(folder), "--", *argv]


def _git_steps(
    top: Path, mounts: dict[Path, bool], protects: Protects
) -> Iterator[tuple[Path, list[str]]]:
    """The mounts that make Git's hooks and configuration read-only in a writable folder.

    Each Git folder is a mount of its own, so that it cannot be renamed and replaced.
    """
    for path, is_git_folder in git_mounts(top):
        if protects(path) or not mounts[max(filter(path.is_relative_to, mounts))]:
            continue
        mode = "--bind" if is_git_folder else "--ro-bind"
        yield path, [mode, str(path)] if path.exists() else ["--tmpfs"]


def _shared(
    path: Path, writable: bool, mounts: dict[Path, bool], protects: Protects
) -> Iterator[tuple[Path, list[str]]]:
    """The mounts that share a file or folder, and hide the gateway's own files in it.

    Each folder on the way to such a file is a mount of its own, so that it cannot be renamed.
    """
    if protects(path):
        yield path, ["--tmpfs"] if path.is_dir() else ["--ro-bind", os.devnull]
        return
    yield path, ["--bind" if writable else "--ro-bind", str(path)]
    if protects(path, subtree=True) and path.is_dir():
        for inner in path.iterdir():
            if inner not in mounts and protects(inner, subtree=True) and not inner.is_symlink():
                yield from _shared(inner, writable, mounts, protects)
