"""Where on the disk a path pattern leads, through symbolic links and hard links."""

# pathlib raises on a name that is too long, and os.path does not.
# ruff: noqa: PTH112, PTH113

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from reachgate.policy.rules.patterns import fold, glob


class PathPattern(NamedTuple):
    """A real path, and the segments of a pattern beneath it."""

    path: Path
    rest: tuple[str, ...] = ()

    def from_root(self, root: Path, *, loose: bool = False) -> str | None:
        """The place as a pattern from a root, or None if nothing in it is under the root."""
        path, rest = self
        if path.is_relative_to(root):
            return PurePosixPath(path.relative_to(root), *rest).as_posix()
        if not rest or not root.is_relative_to(path):
            return None
        for folder in root.relative_to(path).parts:
            if rest and "**" in rest[0]:
                return "**" if "**" in rest[-1] else f"**/{rest[-1]}"
            if not rest or not glob(rest[0])(fold(folder) if loose else folder):
                return None
            rest = rest[1:]
        return "/".join(rest) or "."

    def holds(self, file: Path) -> bool:
        return file.is_relative_to(self.path) and glob("/".join(self.rest))(
            "/".join(file.relative_to(self.path).parts)
        )


class Contents:
    """What some places hold now. Only the links that lead into `roots` are followed."""

    def __init__(
        self, places: Iterable[PathPattern], roots: Collection[Path], *, loose: bool = False
    ) -> None:
        """With `loose`, the patterns are folded, and match names in any letter case."""
        self._roots, self._loose = roots, loose
        self.linked: list[PathPattern] = []
        """Where the symbolic links among them lead."""
        waiting, files = list(places), set[str]()
        seen = set(waiting)
        files.update(str(place.path) for place in waiting if os.path.isfile(place.path))
        while waiting:
            for place in set(self._visit(waiting.pop(), files)) - seen:
                seen.add(place)
                waiting.append(place)
        self.files = sorted(files)

    @cached_property
    def hard_linked(self) -> list[PathPattern]:
        """The other names that hard links give to the files."""
        if not (shared := set(filter(None, map(_shared_inode, self.files)))):
            return []
        everything = Contents((PathPattern(root, ("**",)) for root in self._roots), ()).files
        others = sorted({*everything} - {*self.files})
        return [PathPattern(Path(file)) for file in others if _shared_inode(file) in shared]

    def _visit(self, place: PathPattern, files: set[str]) -> Iterator[PathPattern]:
        """Record a folder's files and links, and return the places to visit next."""
        for entry in _entries(place.path) if place.rest else ():
            for rest in _beneath(place.rest, fold(entry.name) if self._loose else entry.name):
                path = os.path.realpath(entry) if entry.is_symlink() else entry.path
                is_folder = os.path.isdir(path)
                if not is_folder and rest not in ((), ("**",)):
                    continue
                if entry.is_symlink():
                    # A link to a folder above itself would bring in all that is in that folder.
                    is_inside = any(map(Path(path).is_relative_to, self._roots))
                    if not is_inside or place.path.is_relative_to(path):
                        continue
                    self.linked.append(PathPattern(Path(path), rest if is_folder else ()))
                if is_folder:
                    yield PathPattern(Path(path), rest)
                elif os.path.isfile(path):
                    files.add(path)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as listing:
        return list(listing)
    return []


def _beneath(rest: tuple[str, ...], name: str) -> Iterator[tuple[str, ...]]:
    """What remains of a pattern, for each way in which it matches a name as its next segment."""
    if rest[0] == "**":
        yield rest
        yield from _beneath(rest[1:], name) if rest[1:] else ()
        return
    if glob(rest[0])(name):
        yield rest[1:]
    head, is_deep, tail = rest[0].partition("**")
    if is_deep and glob(f"{head}*")(name):
        yield (f"**{tail}", *rest[1:])


def _shared_inode(file: str) -> tuple[int, int] | None:
    """What identifies a file that has several names."""
    with contextlib.suppress(OSError):
        status = Path(file).stat()
        return (status.st_dev, status.st_ino) if status.st_nlink > 1 else None
    return None
