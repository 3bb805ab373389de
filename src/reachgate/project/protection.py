"""The built-in deny: what no rule can open, because it would let an agent change its own reach."""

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
    """Names are compared without case or Unicode form, as some file systems compare them."""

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
        self.names = {name for tree in self._trees for name in tree.split(os.sep)}
        """Every file or folder name that occurs in a protected path."""
        self._prefixes = tuple(tree + os.sep for tree in self._trees)

    def covers(self, path: Path, *, subtree: bool = False) -> bool:
        """`path` is resolved. A whole folder is covered if anything beneath it is."""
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
