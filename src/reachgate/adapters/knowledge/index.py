"""The full-text index of a knowledge base.

A word in a title counts three times.
"""

import contextlib
import json
import os
import sqlite3
import stat
import threading
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple

from reachgate.adapters.errors import Misconfigured
from reachgate.adapters.field_mask import FieldMask
from reachgate.adapters.knowledge.passages import SUFFIXES, Passage, passages
from reachgate.adapters.knowledge.terms import indexed_text
from reachgate.base.text import N_, well_formed
from reachgate.base.values import leaves

MAX_FILES = 100_000
MAX_FILE_BYTES = 64 * 1024 * 1024
MAX_TOTAL_BYTES = 512 * 1024 * 1024
MAX_PROBLEMS = 10

_SCHEMA = """
CREATE TABLE passages (id INTEGER PRIMARY KEY, path TEXT, votes REAL, shown TEXT);
CREATE INDEX passages_by_path ON passages (path);
CREATE VIRTUAL TABLE words USING fts5 (
  title, text, tokenize = "porter unicode61 categories 'L* N* M* Co'"
);
"""
_SEARCH = """
SELECT id, path FROM words JOIN passages ON id = words.rowid WHERE words MATCH ?
ORDER BY CASE WHEN ? THEN votes END DESC, bm25(words, 3, 1), path, id
"""

Order = Literal["relevance", "votes"]


class _Indexed(NamedTuple):
    stamp: tuple[int, ...]
    problems: list[str]


class Index:
    """An index in memory, refreshed before each search. Hold `lock` to use it."""

    def __init__(self, root: Path) -> None:
        self.lock = threading.Lock()
        self._root = root
        self._files: dict[str, _Indexed] = {}
        self._masked: tuple[str, ...] = ()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.executescript(_SCHEMA)

    def refresh(self, masked: tuple[str, ...]) -> None:
        """Index the files that changed. `masked` fields are not indexed, so no query finds them."""
        if masked != self._masked:
            for path in list(self._files):
                self._forget(path)
            self._masked = masked
        if not self._root.is_dir() or not os.access(self._root, os.R_OK | os.X_OK):
            raise Misconfigured(N_("its root is not a folder that it can read"))
        # List the files first, so that a root that is too large is refused before any is read.
        stamps = {path: _stamp(found) for path, _, found in _files_within_limits(self._root)}
        for path in [path for path, file in self._files.items() if file.stamp != stamps.get(path)]:
            self._forget(path)
        if len(stamps) > len(self._files):
            for path, folder, found in _files_within_limits(self._root):
                if path not in self._files:
                    self._forget(path)  # An earlier try may have failed halfway.
                    self._files[path] = _Indexed(_stamp(found), self._add(path, folder, found))
        self._db.commit()

    def search(self, terms: list[str], order: Order) -> Iterator[tuple[int, str]]:
        """Matching passages. Those with every term come first, and only they go by votes."""
        every, any_ = " AND ".join(terms), " OR ".join(terms)
        yield from self._db.execute(_SEARCH, [every, order == "votes"]).fetchall()
        yield from self._db.execute(_SEARCH, [f"({any_}) NOT ({every})", False]).fetchall()

    def passage(self, id: int) -> Any:
        (shown,) = self._db.execute("SELECT shown FROM passages WHERE id = ?", [id]).fetchone()
        return json.loads(shown)

    def problems(self) -> Iterator[tuple[str, str]]:
        return ((path, problem) for path, file in self._files.items() for problem in file.problems)

    def close(self) -> None:
        with self.lock:
            self._db.close()

    def _add(self, path: str, folder: int, found: os.stat_result) -> list[str]:
        if (printable := well_formed(path)) != path:
            return [f"{printable} has a name that is not UTF-8"]
        if stat.S_ISDIR(found.st_mode):
            return [f"the folder {path} cannot be read: Permission denied"]
        if found.st_size > MAX_FILE_BYTES:
            return [f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB"]
        try:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            opened = os.open(PurePosixPath(path).name, flags, dir_fd=folder)
            with os.fdopen(opened, encoding="utf-8-sig") as file:
                text = file.read(MAX_FILE_BYTES)
        except (OSError, UnicodeError) as error:
            return [f"{path} cannot be read: {getattr(error, 'strerror', 'it is not UTF-8')}"]
        problems: list[str] = []
        for line, passage in passages(path, text, problems, FieldMask(self._masked)):
            shown = json.dumps({**passage, "source": f"{path}:{line}"})
            row = self._db.execute(
                "INSERT INTO passages VALUES (NULL, ?, ?, ?)", [path, _votes(passage), shown]
            )
            title = passage.get("title") or passage.get("question")
            rest = [
                value for key, value in passage.items() if key != "votes" and value is not title
            ]
            self._db.execute(
                "INSERT INTO words (rowid, title, text) VALUES (?, ?, ?)",
                [
                    row.lastrowid,
                    *(indexed_text("\n".join(leaves(part))) for part in (title, rest)),
                ],
            )
        return problems[:MAX_PROBLEMS]

    def _forget(self, path: str) -> None:
        self._files.pop(path, None)
        path = path.encode(errors="backslashreplace").decode()
        of_file = "SELECT id FROM passages WHERE path = ?"
        self._db.execute(f"DELETE FROM words WHERE rowid IN ({of_file})", [path])
        self._db.execute("DELETE FROM passages WHERE path = ?", [path])


def _stamp(found: os.stat_result) -> tuple[int, ...]:
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _files_within_limits(root: Path) -> Iterator[tuple[str, int, os.stat_result]]:
    total = 0
    for number, (path, folder, found) in enumerate(_files(root), 1):
        total += found.st_size if found.st_size <= MAX_FILE_BYTES else 0
        if number > MAX_FILES or total > MAX_TOTAL_BYTES:
            raise Misconfigured(
                f"its root holds over {MAX_FILES:,} files or {MAX_TOTAL_BYTES >> 20} MiB"
            )
        yield path, folder, found


def _files(root: Path) -> Iterator[tuple[str, int, os.stat_result]]:
    """Each document with its folder's descriptor. Links and hidden names are skipped.

    A folder that cannot be entered is yielded too, so that it can be reported.
    """
    for place, folders, names, folder in os.fwalk(root):
        unreadable = {
            name for name in folders if not os.access(name, os.R_OK | os.X_OK, dir_fd=folder)
        }
        folders[:] = [
            name for name in folders if not name.startswith(".") and name not in unreadable
        ]
        prefix = "".join(f"{part}/" for part in Path(place).relative_to(root).parts)
        documents = [name for name in names if name.lower().endswith(SUFFIXES)]
        for name in (*documents, *sorted(unreadable)):
            if not name.startswith("."):
                with contextlib.suppress(FileNotFoundError):
                    found = os.stat(name, dir_fd=folder, follow_symlinks=False)
                    if stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode):
                        yield prefix + name, folder, found


def _votes(passage: Passage) -> float:
    try:
        return float(passage.get("votes", 0))
    except (TypeError, ValueError):
        return 0
