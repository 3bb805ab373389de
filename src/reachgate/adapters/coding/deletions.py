"""What a call deletes in the workspace, and whether that is somebody's work."""

# ruff: noqa: PTH112, PTH113, PTH114

import os
import re
from collections.abc import Iterable, Iterator

from reachgate.adapters.coding.operations import DELETED, activity
from reachgate.adapters.coding.workspace import Location, Workspace, files_in_git, is_within
from reachgate.base.enums import Action
from reachgate.policy.resources import Resource

BULK = 5
"""How many tracked files one call must delete for that to count as in bulk."""

_DISPOSABLE = re.compile(
    r"(^|[/._-])(te?mp|scratch|caches?|builds?|dist|out|outputs?|target|obj|coverage|htmlcov|logs?"
    r"|venv|generated|artifacts|reports?|results|snapshots|egg-info|modules(?<=node_modules))"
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


class Deletions:
    """Gathers a call's deletions, so that Git is asked once about all of them."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._paths: dict[str, list[str]] = {}
        self._folders: list[str] = []
        """The folders among them whose names do not say that they can be made again."""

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
        if is_disposable(name):
            return []
        if is_wild and _SOURCES.fullmatch(name.rpartition("/")[2]):
            return [activity("delete-in-bulk")]
        has_extension = re.search(r"[^/]\.\w+$", name) or os.path.isfile(path)
        is_folder = is_recursive and (os.path.isdir(path) or not has_extension)
        if is_folder and os.path.isdir(path) and not os.path.islink(path):
            self._folders.append(path)
        return [Resource(DELETED, name + "/" * is_folder, Action.WRITE)]

    def add_matches(self, paths: Iterable[str]) -> None:
        for path in map(os.path.normpath, paths):
            for top in self._workspace.folders:
                if is_within(path, top):
                    self._paths.setdefault(top, []).append(path)

    def resources(self) -> Iterator[Resource]:
        """`delete-in-bulk`, for many tracked files or for a folder of files that Git would keep."""
        for top, paths in self._paths.items():
            folders = tuple(f"{folder}/" for folder in self._folders if is_within(folder, top))
            if len(set(paths)) < BULK and not any(map(os.path.isdir, paths)):
                continue
            files = files_in_git(top, paths)
            if files is None:
                is_bulk = bool(folders)
            else:
                is_bulk = sum(files.values()) >= BULK or any(f.startswith(folders) for f in files)
            if is_bulk:
                yield activity("delete-in-bulk")
