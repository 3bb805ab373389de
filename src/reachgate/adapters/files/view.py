"""`list` and `search`: a folder with only the entries that one agent may see."""

import itertools
import os
import stat
import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from reachgate.adapters.base import Invocation, Standing
from reachgate.adapters.content import ANY_NAME, ContentAccess
from reachgate.adapters.errors import ToolError
from reachgate.adapters.files import disk
from reachgate.adapters.searching import KeywordSearch
from reachgate.adapters.text import (
    LEFT_OUT,
    MAX_FILE_BYTES,
    Escaper,
    decoded,
    excerpt,
    lines_of,
    note,
)
from reachgate.base.enums import Action
from reachgate.base.git_files import controls_git
from reachgate.base.masking import Mask
from reachgate.policy.resources import PATH, Resource

MAX_SKIPPED_NAMES = 20


class FolderView:
    def __init__(self, root: Path, invocation: Invocation) -> None:
        self.abandoned = threading.Event()
        """An event that stops the thread that walks the folder, once the call is over."""
        self.access = ContentAccess(invocation, "read")
        self._escape = Escaper()
        self._root = root
        self._may = invocation.may
        self._arguments = invocation.arguments
        self._operation = invocation.operation.short_name

    def name(self, path: Path) -> str:
        """A path's name from the root. Bytes that are not UTF-8 are escaped."""
        return self._escape(os.fsencode(path.relative_to(self._root).as_posix()))

    def listing(self, path: Path) -> dict[str, Any]:
        entries: list[dict[str, Any]] = []
        found = {"path": self.name(path), "entries": entries, "truncated": False}
        skip, limit = self._arguments.get("skip", 0), self._arguments["limit"]
        for name, own in disk.entries(path):
            target, status = self._link_target(path / name, own)
            if status is None or not self._is_listed(path / name, target, status):
                continue
            if (skip := skip - 1) >= 0:
                continue
            if len(entries) == limit:
                found["truncated"] = True
                break
            entry = {"path": self.name(path / name), **_describe(status)}
            entries.append(entry | ({"link_to": self.name(target)} if status is not own else {}))
        return found | self._note(path)

    def search(self, path: Path, mask: Mask) -> dict[str, Any]:
        if self.access.hides_field("content"):
            raise ToolError(
                "The trim of read hides the content of files, so it cannot be searched."
            )
        wanted = KeywordSearch(self._arguments["text"], exact=not self._arguments["ignore_case"])
        matches: list[dict[str, Any]] = []
        skipped: list[str] = []
        found: dict[str, Any] = {"matches": matches, "truncated": False}
        for file in self._readable(path, disk.status(path)):
            try:
                content = decoded(file.name, disk.read(file, MAX_FILE_BYTES + 1))
            except (OSError, ToolError):
                skipped.append(self.name(file))
                continue
            if not (
                wanted.is_in(content) and wanted.is_in(content := self.access.mask.lines(content))
            ):
                continue
            self._label(file)
            for number, line in enumerate(lines_of(content), 1):
                # Masked first: else a search could spell out a secret, one guess at a time.
                if wanted.is_in(line) and wanted.is_in(line := mask.text(line)):
                    if len(matches) == self._arguments["limit"]:
                        found["truncated"] = True
                        break
                    text = excerpt(line, wanted.start(line))
                    matches.append({"path": self.name(file), "line": number, "text": text})
            if found["truncated"]:
                break
        if skipped:
            found["not_searched"] = {
                "count": len(skipped),
                "why": f"not UTF-8 text, unreadable, or over {MAX_FILE_BYTES >> 20} MiB",
                "first": skipped[:MAX_SKIPPED_NAMES],
            }
        return found | self._note(path)

    def move_reveals(self, source: Path, destination: Path) -> bool:
        """Whether a move would lift a restriction on reading one of its files."""
        stack = [(source, destination, disk.status(source))]
        while stack and not self.abandoned.is_set():
            old, new, status = stack.pop()
            if stat.S_ISDIR(status.st_mode):
                stack += ((old / name, new / name, inner) for name, inner in disk.entries(old))
            elif not self._is_readable(old) and (self._is_readable(new) or self._escapes(old, new)):
                return True
        return bool(stack)

    def may_write_every_name(self, status: os.stat_result) -> bool:
        """Whether each hard link of a file is in the root, and the agent may write it."""
        names = list(itertools.islice(disk.hard_links(self._root, status), status.st_nlink))
        for path in names:
            resource = self._resource(path)._replace(action=Action.WRITE)
            arguments = {**self._arguments, "path": resource.name}
            standing = self._may.standing(resource, arguments=arguments)
            if standing is not Standing.ALLOWED or controls_git(path):
                return False
        return len(names) == status.st_nlink

    def _is_readable(self, path: Path) -> bool:
        """Whether the agent can get a file's content, by `read` or else by `search`."""
        standing, resource = self._read_standing(path), self._resource(path)
        if standing is not Standing.UNMENTIONED:
            return standing is Standing.ALLOWED
        for top in map(self._resource, (path, *path.parents[: self._depth(path)])):
            arguments = {"path": top.name, "text": "a"}
            standing = self._may.standing(resource, "search", arguments)
            if standing is not Standing.UNCOVERED and top == resource:
                return standing is Standing.ALLOWED
            if self._may.standing(top, "search", arguments) is Standing.BARRED:
                break
            if self._may.allows_whole_folder(resource, "search", arguments):
                return True
        return False

    def _depth(self, path: Path) -> int:
        return len(path.parts) - len(self._root.parts)

    def _escapes(self, old: Path, new: Path) -> bool:
        """Whether a file would leave a deny or an ask on reading, so that others could read it."""
        if self._read_standing(old) is not Standing.BARRED:
            return False
        before, after = (
            self._may.restricting_rules(resource, "read", {"path": resource.name})
            for resource in map(self._resource, (old, new))
        )
        return not before <= after

    def _note(self, path: Path) -> dict[str, str]:
        """Say if names were escaped, and if the agent may read only part of the folder."""
        is_whole = self._standing(path) is Standing.ALLOWED
        if is_whole and path.is_dir() and self._read_standing(path) is Standing.UNMENTIONED:
            is_whole = self._standing(path / ANY_NAME) is Standing.ALLOWED
        left_out = [] if is_whole else [LEFT_OUT]
        return note(*left_out, *self._escape.notes)

    def _resource(self, path: Path) -> Resource:
        """A path's resource. It slices text, since `relative_to` is too slow for every file."""
        return Resource(PATH, str(path)[len(str(self._root)) :].lstrip("/") or ".", Action.READ)

    def _read_standing(self, path: Path) -> Standing:
        resource = self._resource(path)
        return self.access.standing(resource, {"path": resource.name})

    def _standing(self, path: Path) -> Standing:
        """Whether a path may be shown. The rules of `read` decide, or, if the agent has none, those
        of the running operation. A deny or an ask on either operation hides the path."""
        read = self._read_standing(path)
        if read is Standing.BARRED:
            return read
        resource = self._resource(path)
        own = self._may.standing(resource, arguments={**self._arguments, "path": resource.name})
        if own is Standing.UNCOVERED and read is Standing.UNMENTIONED and self._is_included(path):
            return Standing.ALLOWED
        return own if own is Standing.BARRED or read is Standing.UNMENTIONED else read

    def _is_included(self, path: Path) -> bool:
        """Whether an allow that names the call's folder exactly covers a path beneath it."""
        folder = Path(self._arguments["path"])
        arguments = {**self._arguments, "path": self._resource(folder).name}
        return path.is_relative_to(folder) and self._may.allows_whole_folder(
            self._resource(path), self._operation, arguments
        )

    def _label(self, path: Path) -> None:
        """Give the run the labels of a file whose content it sees."""
        resource = self._resource(path)
        self.access.label(resource, {"path": resource.name})
        if not self._may(resource, arguments={**self._arguments, "path": resource.name}):
            self._may(resource)  # An allow on the call's folder has admitted it.

    def _link_target(
        self, path: Path, status: os.stat_result
    ) -> tuple[Path, os.stat_result | None]:
        """An entry's target and its status, which is None for a broken link or one out of root."""
        if not stat.S_ISLNK(status.st_mode):
            return path, status
        target = Path(os.path.realpath(path))
        try:
            return target, disk.status(target) if target.is_relative_to(self._root) else None
        except OSError:
            return target, None

    def _is_listed(self, path: Path, target: Path, status: os.stat_result) -> bool:
        """Whether to list an entry. A folder is also listed if it holds something readable."""
        if self.abandoned.is_set() or (path != target and self._standing(path) is Standing.BARRED):
            return False
        standing = self._standing(target)
        if standing in (Standing.ALLOWED, Standing.BARRED):
            return standing is Standing.ALLOWED
        return any(self._walk(target, status))

    def _readable(self, path: Path, status: os.stat_result) -> Iterator[Path]:
        if stat.S_ISDIR(status.st_mode):
            return (path for path, is_file in self._walk(path, status) if is_file)
        is_open = stat.S_ISREG(status.st_mode) and self._standing(path) is Standing.ALLOWED
        return iter([path] if is_open else [])

    def _walk(self, top: Path, status: os.stat_result) -> Iterator[tuple[Path, bool]]:
        """Each readable path under a folder, and whether it is a file.

        The walk follows no link, and enters no denied folder and no `.git`.
        """
        stack = [(top, status)] if stat.S_ISDIR(status.st_mode) else []
        while stack and not self.abandoned.is_set():
            path, status = stack.pop()
            standing = Standing.UNCOVERED if path == top else self._standing(path)
            if standing is Standing.ALLOWED:
                yield path, stat.S_ISREG(status.st_mode)
            if stat.S_ISDIR(status.st_mode) and standing is not Standing.BARRED:
                try:
                    inside = disk.entries(path)
                except OSError:
                    if standing is Standing.ALLOWED:
                        yield path, True  # Reading it fails too, so it is reported as skipped.
                    continue
                stack += (
                    (path / name, inner)
                    for name, inner in reversed(inside)
                    if name != ".git" and not stat.S_ISLNK(inner.st_mode)
                )


def _describe(status: os.stat_result) -> dict[str, Any]:
    if stat.S_ISDIR(status.st_mode):
        return {"type": "folder"}
    if not stat.S_ISREG(status.st_mode):
        return {"type": "other"}
    modified = datetime.fromtimestamp(int(status.st_mtime), UTC)
    return {"type": "file", "bytes": status.st_size, "modified": modified.isoformat()}
