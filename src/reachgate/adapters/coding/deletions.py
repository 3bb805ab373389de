"""What a call deletes in the workspace, and whether that is somebody's work."""

# ruff: noqa: PTH112, PTH113

import os
import re
from collections.abc import Iterable
from pathlib import Path

from reachgate.adapters.coding.operations import DELETED, activity
from reachgate.adapters.coding.workspace import Location, Workspace, files_in_git, is_within
from reachgate.base.enums import Action
from reachgate.base.git_files import work_tree_of
from reachgate.policy.resources import Resource

BULK = 5
"""How many tracked files one call must delete for that to count as in bulk."""

_DISPOSABLE = re.compile(
    r"(^|[/._-])(te?mp|scratch|caches?|builds?|dist|out|outputs?|target|obj|coverage|htmlcov|logs?"
    r"|venv|repro|sandbox|playground|test-(app|project|repo|run)"
    r"|generated|artifacts|reports?|results|snapshots|egg-info|modules(?<=node_modules))"
    r"($|[/._*-])|临时|缓存|输出|构建"
    r"|(^|/)(vendor|bin|env(?!$)|deps|_site|site|pods|deriveddata|bower_components|testresults"
    r"|storybook-static|dist-newstyle|cmakefiles|bazel-\w+|__pycache__|elm-stuff|\.(next|nuxt|tox"
    r"|nox|turbo|gradle|svelte-kit|angular|astro|expo|vite|dart_tool|terraform|eggs|hypothesis"
    r"|stack-work|docusaurus|serverless|aws-sam|wrangler|ipynb_checkpoints|pnpm-store|cxx))($|/)",
    re.I,
)
_SOURCES = re.compile(
    r"\*\.(py|[jt]sx?|go|rs|java|kt|rb|php|cs|swift|c|cc|cpp|h|vue|md|sql|ya?ml|ipynb|\*)$"
)


def is_disposable(name: str) -> bool:
    """Whether a name says that it is, or lies in, build output, a cache or installed packages."""
    return _DISPOSABLE.search(name) is not None


def is_large_loss(path: str, is_recursive: bool, is_wild: bool) -> bool:
    """Whether removing a path outside the workspace takes more than one ordinary file."""
    top = work_tree_of(path)
    name = os.path.relpath(path, top) if top else Path(path).name
    if is_disposable(name):
        return False
    is_folder = os.path.isdir(path) or (is_recursive and not os.path.lexists(path))
    return is_wild or is_folder or re.search(r"(^|/)\.(git|env)($|/)", name) is not None


class Deletions:
    """Gathers a call's deletions, so that Git is asked once about all of them."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._paths: dict[str, list[str]] = {}
        self._emptied: dict[str, list[str]] = {}
        self.new_folders: set[str] = set()
        """The folders that the call makes, if it moves nothing into them."""

    def add(
        self, path: str, location: Location, is_recursive: bool, is_wild: bool
    ) -> list[Resource]:
        """Note a deletion in the workspace, and return the parts that its name alone gives."""
        name = location.name
        if is_wild and re.search(r"(^|/)\*+$", name):  # All that a folder holds.
            name, is_recursive = re.sub(r"(/?(?<![^/])\*+)+$", "", name) or ".", True
            path = os.path.normpath(f"{location.top}/{name}")
        if name == ".":
            return [activity("delete-workspace")]
        if os.path.lexists(path):
            self._paths.setdefault(location.top or "", []).append(path)
        elif path in self.new_folders:
            return []
        if is_disposable(name):
            return []
        if is_wild and _SOURCES.fullmatch(name.rpartition("/")[2]):
            return [activity("delete-in-bulk")]
        has_extension = re.search(r"[^/]\.\w+$", name) or os.path.isfile(path)
        is_folder = is_recursive and (os.path.isdir(path) or not has_extension)
        return [Resource(DELETED, name + "/" * is_folder, Action.WRITE)]

    def add_matches(self, paths: Iterable[str]) -> None:
        for path in map(os.path.normpath, paths):
            for top in self._workspace.folders:
                if is_within(path, top):
                    self._paths.setdefault(top, []).append(path)

    def add_emptied(self, path: str) -> None:
        if top := self._workspace.locate(path).top:
            self._emptied.setdefault(top, []).append(path)

    def empties_tracked_file(self) -> bool:
        listed = (files_in_git(top, paths) or {} for top, paths in self._emptied.items())
        return any(any(files.values()) for files in listed)

    def is_in_bulk(self) -> bool:
        """Whether many tracked files are among all that was noted."""
        for top, paths in self._paths.items():
            is_few = len(set(paths)) < BULK and not any(map(os.path.isdir, paths))
            if not is_few and sum((files_in_git(top, paths) or {}).values()) >= BULK:
                return True
        return False
