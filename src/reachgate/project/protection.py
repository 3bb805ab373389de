"""The files that no rule can open, because an agent could use them to change its own reach."""

import copy
import os
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Self

from reachgate.adapters.python_modules import has_name, local_imports
from reachgate.base.enums import Reason
from reachgate.base.errors import Refused
from reachgate.base.text import quote
from reachgate.policy.rules.patterns import fold
from reachgate.project import layout

_CODE = (".py", ".pyc", ".pyd", ".so", ".pth")


class Protection:
    """A project's protected paths. Case and Unicode form are ignored, as on some file systems."""

    def __init__(
        self,
        folder: Path,
        files: Iterable[Path],
        programs: Iterable[Path],
        modules: Iterable[Path],
        repositories: Mapping[Path, str],
    ) -> None:
        self.reserved = {folder / name: True for name in (layout.STATE_FOLDER, *layout.FOLDERS)}
        """The project's own names, and whether each is a folder."""
        self.reserved |= {
            folder / n: False for n in (layout.PROJECT_FILE, *layout.ENVIRONMENT_FILES)
        }
        self.repositories = repositories
        """The Git folders of `git` tools, each with its tool."""
        modules = [module for module in modules if module.suffix == ".py"]
        # A module can import what lies beside it, so that is the project's code too.
        self.code_folders = sorted({module.resolve().parent for module in modules})
        self._code_folders = set(map(_key, self.code_folders))
        self._nested_names = [
            (_key(module.parent).rstrip(os.sep) + os.sep, {name and fold(name) for name in names})
            for module in {module.resolve() for module in modules}
            if (names := local_imports(module).nested_names)
        ]
        """For each module that changes `sys.path`: its folder, and the names that it imports."""
        code = [*programs, *modules, Path(__file__).parent.parent]
        code += [each / "__pycache__" for each in self.code_folders]
        code += [p.parent for each in self.code_folders for p in each.glob("*/__init__.py")]
        self._code = _spellings(code)
        self.files = sorted(_spellings([*self.reserved, *files]) - self._code)
        """The protected paths that are neither code nor a Git folder."""
        self._trees = set(map(_key, (*self.files, *self._code, *_spellings(repositories))))
        self._held = self._trees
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
        for folder, names in self._nested_names:
            parts = key.removeprefix(folder).split(os.sep) if key.startswith(folder) else []  # noqa: PTH206
            is_package = subtree and parts and parts[-1] in names
            if is_package or (parts and key.endswith(_CODE) and has_name(parts, names)):
                return True
        inside = key.rstrip(os.sep) + os.sep
        return subtree and any(tree.startswith(inside) for tree in self._held)

    def refuse(self, path: Path, subtree: bool) -> None:
        """Raise Refused if the path is protected."""
        if self.covers(path, subtree=subtree):
            raise protected_refusal(str(path))

    def code(self) -> list[Path]:
        """The protected modules and scripts, with the code that is now beside a module."""
        beside = (p for each in self.code_folders if each.is_dir() for p in each.iterdir())
        return [*self._code, *(path for path in beside if _key(path).endswith(_CODE))]

    @cached_property
    def for_commands(self) -> Self:
        """A copy under which a command may be given a folder that holds a repository."""
        other = copy.copy(self)
        other._held = set(map(_key, (*self.files, *self._code)))
        return other


def _spellings(paths: Iterable[Path]) -> set[Path]:
    """Where each path leads, and also the path itself if it is a link."""
    resolve = cache(Path.resolve)  # Hundreds of files can share a folder.
    named = {resolve(path.parent) / path.name for path in paths}
    return named | {path.resolve() for path in named if path.name == ".." or os.path.islink(path)}  # noqa: PTH114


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
