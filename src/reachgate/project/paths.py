"""`path` resources: resolved against the tool's root, so that what is checked is what is there."""

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from reachgate.base.enums import Action, Reason
from reachgate.base.errors import Refused
from reachgate.base.text import quote
from reachgate.policy.resources import PATH, Resource
from reachgate.policy.rules.patterns import normal
from reachgate.project.protection import Protection

MAX_PATH_LENGTH = 4096
MAX_FOLDER_ENTRIES = 200_000


class Root:
    """One tool's root, for the length of one call."""

    def __init__(self, path: Path, protection: Protection) -> None:
        self._path = path
        self._protection = protection
        self._resolved: dict[str, Path] = {}
        self._entries = 0

    def resolve(self, given: str) -> Path:
        """Absolute, with `..` folded and links followed. Raises Refused."""
        if given not in self._resolved:
            self._resolved[given] = self._resolve(given)
        return self._resolved[given]

    def name(self, given: str) -> str:
        """As rules name it: from the root."""
        return self.resolve(given).relative_to(self._path).as_posix()

    def settle(self, resources: Sequence[Resource], *, look_inside: bool) -> list[Resource]:
        """The same resources with each path resolved, and each folder known for one.

        With `look_inside`, a folder's parts are what is really there. If a folder is written
        beside a path that does not exist yet, as in a move, that path gets the same parts.
        """
        settled = [self._settle(r, look_inside) if r.type == PATH else r for r in resources]
        moved = [r for r in settled if r.type == PATH and r.subtree and r.action is not Action.READ]
        new = [index for index, resource in enumerate(settled) if moved and self._is_new(resource)]
        inner = [_relative(part, source) for source in moved if new for part in source.parts]
        if len(new) * len(inner) > MAX_FOLDER_ENTRIES:
            raise _too_many(moved[0].name or ".")
        for index in new:
            resource = settled[index]
            parts = (resource._replace(name=f"{resource.name}/{name}") for name in inner)
            settled[index] = resource._replace(subtree=True, parts=tuple(parts))
        for resource in settled:
            if resource.type == PATH and self.protects(resource):
                raise Refused(
                    f"{quote(resource.name)} is or holds a file of the gateway's own, which no "
                    "agent can reach. Name something else.",
                    Reason.PROTECTED,
                )
        return settled

    def protects(self, resource: Resource) -> bool:
        whole = resource.subtree or resource.name is None
        return self._protection.covers(self._path / (resource.name or "."), subtree=whole)

    def _is_new(self, resource: Resource) -> bool:
        return resource.type == PATH and not os.path.lexists(self._path / (resource.name or "."))

    def _settle(self, resource: Resource, look_inside: bool) -> Resource:
        if resource.name is None:
            return resource
        path, name = self.resolve(resource.name), self.name(resource.name)
        is_folder = os.path.isdir(path)  # noqa: PTH112  Path.is_dir raises on a name too long.
        subtree = resource.subtree or (is_folder and resource.action is not Action.READ)
        inside = self._walk(path, name) if subtree and is_folder and look_inside else ()
        parts = tuple(Resource(PATH, part, resource.action) for part in inside)
        return Resource(PATH, name, resource.action, subtree, parts)

    def _resolve(self, given: str) -> Path:
        if len(given) > MAX_PATH_LENGTH or "\0" in given:
            raise Refused(f"A path has at most {MAX_PATH_LENGTH} characters, and no NUL.")
        path = os.path.realpath(self._path / given)
        if not path.isascii():
            path = os.path.realpath(self._as_stored(Path(path)))
        steps = itertools.accumulate(Path(path).parts, os.path.join)
        if any(map(os.path.islink, itertools.takewhile(os.path.lexists, steps))):
            raise Refused(f"{quote(given)} leads through a loop of links.")
        if not Path(path).is_relative_to(self._path):
            raise Refused(
                f"{quote(given)} is outside the folder that this tool works in. Give a path "
                "inside it, relative to that folder.",
                Reason.OUTSIDE_ROOT,
            )
        return Path(path)

    @staticmethod
    def _as_stored(path: Path) -> Path:
        """A model writes é as one character; a file from a Mac may spell it as two."""
        found = Path(path.anchor)
        for index, part in enumerate(path.parts[1:], 1):
            spellings = (part, normal("NFC", part), normal("NFD", part))
            stored = next((s for s in spellings if os.path.lexists(found / s)), None)
            if stored is None:
                return found / "/".join(path.parts[index:])
            found /= stored
        return found

    def _walk(self, folder: Path, name: str) -> Iterator[str]:
        """The name of all that is beneath a folder; for a link, also of where it leads."""
        # As text: a Path each costs ten times more.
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
                    path, is_folder = os.path.realpath(path), os.path.isdir(path)  # noqa: PTH112
                    if not (path + os.sep).startswith(inside):
                        continue
                    yield path[len(inside) :].replace(os.sep, "/") or "."
                if is_folder and path not in seen:
                    seen.add(path)
                    waiting.append(path)


def _too_many(name: str) -> Refused:
    return Refused(
        f"With {quote(name)}, this call reaches more than {MAX_FOLDER_ENTRIES:,} files. "
        "Name a smaller folder."
    )


def _relative(part: Resource, folder: Resource) -> str:
    return (part.name or "").removeprefix(f"{folder.name}/")
