"""Resolving `path` resources against a tool's root, so that rules see the real files."""

# pathlib raises on a name that is too long, and os.path does not.
# ruff: noqa: PTH110, PTH112

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from reachgate.base.enums import Action, Reason
from reachgate.base.errors import Refused
from reachgate.base.git_files import controls_git, in_main_work_tree
from reachgate.base.paths import (
    GIT,
    MAX_PATH_LENGTH,
    final_link,
    is_path_argument,
    names_a_folder,
    real_path,
)
from reachgate.base.text import quote
from reachgate.policy.operations import Operation
from reachgate.policy.resources import PATH, Resource
from reachgate.project.links import Links, Segments
from reachgate.project.protection import Protection, git_refusal, protected_refusal

MAX_FOLDER_ENTRIES = 200_000
_LISTING = re.compile(r"ls|stat|list( (dir|directory|folder|files)( with sizes)?)?|get file info")


class Root:
    """One tool's root, for the length of one call.

    `patterns` are those of the tool's denies, asks and labels. With `unconfined`, the tool opens
    paths itself, so it may read all of a folder that it is given, or remove a link.
    """

    def __init__(
        self, path: Path, protection: Protection, patterns: Segments, *, unconfined: bool
    ) -> None:
        self._path = path
        self._protection = protection
        self._patterns = patterns
        self._unconfined = unconfined
        self._resolved: dict[str, Path] = {}
        self._entries = 0

    def resolve(self, given: str) -> Path:
        """The absolute path, with `..` folded and links followed. Raises Refused."""
        if given not in self._resolved:
            self._resolved[given] = self._resolve(given)
        return self._resolved[given]

    def name(self, given: str) -> str:
        """The path as rules name it: from the root."""
        return self.resolve(given).relative_to(self._path).as_posix()

    def argument(self, given: str, action: Action) -> str:
        """The path as the tool gets it. A final link stays, so that a delete spares its target."""
        if link := self._changed_link(given, action):
            return str(link)
        path = self.resolve(given)
        is_new_folder = names_a_folder(given) and not os.path.lexists(path)
        return f"{path}/" if is_new_folder else str(path)

    def resolve_all(
        self, resources: Sequence[Resource], *, look_inside: bool, only_lists: bool
    ) -> list[Resource]:
        """The same resources with each path resolved, and each folder marked as a subtree.

        With `look_inside`, a folder's parts are what is really there. If a folder is written
        beside a path that does not exist yet, as in a move, that path gets the same parts.
        With `only_lists`, a read does not reach what is in a folder. Raises Refused.
        """
        deep = self._unconfined and not only_lists
        found = [self._resource(r, look_inside, deep) if r.type == PATH else r for r in resources]
        moved = [r for r in found if r.type == PATH and r.subtree and r.action is not Action.READ]
        moved = [source for source in moved if not self._is_new(source)]
        new = [index for index, resource in enumerate(found) if moved and self._is_new(resource)]
        inner = [_relative(part, source) for source in moved if new for part in source.parts]
        if len(new) * len(inner) > MAX_FOLDER_ENTRIES:
            raise _too_many(moved[0].name or ".")
        for index in new:
            resource = found[index]
            parts = (Resource(PATH, f"{resource.name}/{name}", resource.action) for name in inner)
            found[index] = resource._replace(subtree=True, parts=tuple(parts))
        found = list(map(self._with_written_name, found, resources))
        found += self._changed_links(resources)
        if self._unconfined and self._patterns:
            found = list(map(self._with_main_names, found))
        for resource in found:
            if resource.type == PATH:
                self._refuse_protected(resource)
        return list(map(self.with_link_names, found))

    def operands(self, files: Iterable[Resource], *, look_inside: bool) -> Iterator[Resource]:
        """The names that denies are tried on, for files that a program is given. Raises Refused."""
        for file in files:
            path = real_path(self._path / (file.name or "."))
            if path.is_relative_to(self._path):
                resource = self._resource(file, look_inside and file.subtree, False)
                resource = resource._replace(subtree=file.subtree)
                self._refuse_protected(resource)
                yield resource._replace(parts=())
                yield from self.with_link_names(resource).parts
            else:
                self._refuse_protected(file._replace(name=str(path)))

    def with_link_names(self, resource: Resource) -> Resource:
        """The resource with more parts: the other names that links give to its paths."""
        if not self._patterns:
            return resource
        names = (
            Resource(PATH, name, path.action)
            for path in (resource, *resource.parts)
            if path.type == PATH and path.name
            for name in self._links.other_names(path.name)
        )
        others = tuple(itertools.islice(names, MAX_FOLDER_ENTRIES + 1))
        if len(others) > MAX_FOLDER_ENTRIES:
            raise _too_many(resource.name or ".")
        return resource._replace(parts=resource.parts + others) if others else resource

    def protects(self, resource: Resource) -> bool:
        whole = resource.subtree or resource.name is None
        return self._protection.covers(self._path / (resource.name or "."), subtree=whole)

    @cached_property
    def _links(self) -> Links:
        return Links(self._path, self._patterns)

    def _refuse_protected(self, resource: Resource) -> None:
        if self.protects(resource):
            raise protected_refusal(resource.name)
        path = self._path / (resource.name or ".")
        if resource.action is not Action.READ and controls_git(path, subtree=resource.subtree):
            raise git_refusal(resource.name)

    def _with_written_name(self, resolved: Resource, written: Resource) -> Resource:
        """The resource with the agent's own name for it as a part, if links make that differ."""
        if resolved.type != PATH or not written.name:
            return resolved
        path = Path(os.path.normpath(self._path / written.name))
        name = path.relative_to(self._path).as_posix() if path.is_relative_to(self._path) else None
        return resolved if name is None or name == resolved.name else resolved.given_as(name)

    def _with_main_names(self, resource: Resource) -> Resource:
        """The resource with more parts: the names of a worktree's files in the main work tree."""
        if resource.type != PATH or not resource.name:
            return resource
        # The parts of a folder that holds worktrees lie in several. Each has a `.git` file.
        inner = (
            p.name.removesuffix(GIT)
            for p in resource.parts
            if p.name and p.name.endswith(f"/{GIT}")
        )
        others = []
        for start in dict.fromkeys([f"{resource.name}/", *inner]):
            main = in_main_work_tree(str(self._path / start))
            if main and Path(main).is_relative_to(self._path):
                for path in (resource, *resource.parts):
                    if path.name and f"{path.name}/".startswith(start):
                        name = Path(main, path.name[len(start) :]).relative_to(self._path)
                        others.append(Resource(PATH, name.as_posix(), path.action))
        return resource._replace(parts=(*resource.parts, *others))

    def _is_new(self, resource: Resource) -> bool:
        return resource.type == PATH and not os.path.lexists(self._path / (resource.name or "."))

    def _changed_link(self, given: str, action: Action) -> Path | None:
        """The link that the tool may itself delete, move or replace, if the path is one."""
        if action is Action.READ or not self._unconfined:
            return None
        link = final_link(self._path / given)
        if link is None or link.is_relative_to(self._path):
            return link
        if self.resolve(given) != self._path:  # The root itself can be named by a link.
            raise _outside(given)
        return None

    def _changed_links(self, resources: Sequence[Resource]) -> Iterator[Resource]:
        for path in (resource for resource in resources if resource.type == PATH):
            if link := self._changed_link(path.name or ".", path.action):
                yield Resource(PATH, link.relative_to(self._path).as_posix(), path.action)

    def _resource(self, resource: Resource, look_inside: bool, reads_deep: bool) -> Resource:
        given, action = resource.name, resource.action
        if given is None:
            return resource
        path, name = self.resolve(given), self.name(given)
        is_folder = os.path.isdir(path)
        if names_a_folder(given) and not is_folder and os.path.exists(path):
            raise Refused(f"{quote(given)} names a folder, but {quote(name)} is a file.")
        reaches_inside = action is not Action.READ or reads_deep
        subtree = resource.subtree or (reaches_inside and (is_folder or names_a_folder(given)))
        inside = self._walk(path, name) if subtree and is_folder and look_inside else ()
        return Resource(
            PATH, name, action, subtree, tuple(Resource(PATH, n, action) for n in inside)
        )

    def _resolve(self, given: str) -> Path:
        if len(given) > MAX_PATH_LENGTH or "\0" in given:
            raise Refused(f"A path has at most {MAX_PATH_LENGTH} characters, and no NUL.")
        path = real_path(self._path / given)
        steps = itertools.accumulate(path.parts, os.path.join)
        if any(map(os.path.islink, itertools.takewhile(os.path.lexists, steps))):
            raise Refused(f"{quote(given)} leads through a loop of links.")
        if not path.is_relative_to(self._path):
            raise _outside(given)
        return path

    def _walk(self, folder: Path, name: str) -> Iterator[str]:
        """The name of everything beneath a folder. A link also gives the name of its target."""
        # Paths are kept as text, because a Path for each costs ten times more.
        inside = str(self._path).rstrip(os.sep) + os.sep
        waiting, seen = [str(folder)], {str(folder)}
        while waiting:
            try:
                with os.scandir(waiting.pop()) as listing:
                    entries = list(itertools.islice(listing, MAX_FOLDER_ENTRIES + 1))
            except OSError as error:
                raise Refused(f"Not all of {quote(name)} can be read: {error.strerror}.") from None
            self._entries += len(entries)
            if self._entries > MAX_FOLDER_ENTRIES:
                raise _too_many(name)
            for entry in entries:
                path = entry.path
                yield path.removeprefix(inside).replace(os.sep, "/")
                is_folder = entry.is_dir(follow_symlinks=False)
                if entry.is_symlink():
                    path, is_folder = os.path.realpath(path), os.path.isdir(path)
                    if not (path + os.sep).startswith(inside):
                        continue
                    yield path[len(inside) :].replace(os.sep, "/") or "."
                if is_folder and path not in seen:
                    seen.add(path)
                    waiting.append(path)


def only_lists(operation: Operation) -> bool:
    """Whether an operation's name and parameters say that it lists or describes one folder."""
    words = re.findall(r"[a-z]+|[A-Z][a-z]*", operation.short_name)
    return bool(_LISTING.fullmatch(" ".join(words).lower())) and all(
        is_path_argument(name) or name.startswith("sort")
        for name in operation.parameters.shape.properties
    )


def _outside(given: str) -> Refused:
    return Refused(
        f"{quote(given)} is outside the folder that this tool works in. Give a path inside it, "
        "relative to that folder.",
        Reason.OUTSIDE_ROOT,
    )


def _too_many(name: str) -> Refused:
    return Refused(
        f"With {quote(name)}, this call reaches more than {MAX_FOLDER_ENTRIES:,} files. "
        "Name a smaller folder."
    )


def _relative(part: Resource, folder: Resource) -> str:
    return (part.name or "").removeprefix(f"{folder.name}/")
