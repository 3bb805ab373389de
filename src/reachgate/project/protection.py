"""The files that no rule can open, because an agent could use them to change its own reach."""

import os
from collections.abc import Iterable
from pathlib import Path

from reachgate.base.enums import Reason
from reachgate.base.errors import Refused
from reachgate.base.text import quote
from reachgate.policy.rules.patterns import fold
from reachgate.project import layout

_CODE = (".py", ".pyc", ".pyd", ".so", ".pth")


class Protection:
    """A project's protected paths. Case and Unicode form are ignored, as on some file systems."""

    def __init__(self, folder: Path, files: Iterable[Path], modules: Iterable[Path]) -> None:
        names = layout.MARKER, layout.STATE, *layout.FOLDERS, *layout.ENVIRONMENT_FILES
        own = [folder / name for name in names]
        modules = [module for module in modules if module.suffix == ".py"]
        # A module can import what lies beside it, so that is the project's code too.
        self._code_folders = {_key(module.resolve().parent) for module in modules}
        own += [module.resolve().parent / "__pycache__" for module in modules]
        own += [p.parent for m in modules for p in m.resolve().parent.glob("*/__init__.py")]
        own.append(Path(__file__).parent.parent)
        self._trees = {
            _key(spelling)
            for path in (*own, *files, *modules)
            for spelling in (path.resolve(), path.parent.resolve() / path.name)
        }
        self.names = {name for tree in self._trees for name in Path(tree).parts}
        """Every file or folder name that occurs in a protected path."""
        self._prefixes = tuple(tree + os.sep for tree in self._trees)

    def covers(self, path: Path, *, subtree: bool = False) -> bool:
        """Whether a resolved path is protected. With `subtree`, also if it holds such a path."""
        key = _key(path)
        if key in self._trees or key.startswith(self._prefixes):
            return True
        if key.endswith(_CODE) and _key(path.parent) in self._code_folders:
            return True
        inside = key.rstrip(os.sep) + os.sep
        return subtree and any(tree.startswith(inside) for tree in self._trees)


def protected_refusal(name: str | None) -> Refused:
    return Refused(
        f"{quote(name)} is or holds a file of the gateway's own, which no agent can reach. "
        "Name something else.",
        Reason.PROTECTED,
    )


def git_refusal(name: str | None) -> Refused:
    return Refused(
        f"{quote(name)} leads to Git's hooks or configuration, which no agent can change. "
        "Use git to work with the repository.",
        Reason.PROTECTED,
    )


def _key(path: Path) -> str:
    return fold(str(path))
