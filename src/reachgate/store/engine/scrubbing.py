"""Removing from a SQLite file the copies that deleted rows leave, while others go on using it.

`secure_delete` clears a deleted row and a freed page. Two kinds of copy remain: old pages in the
write-ahead log, and rows that once moved to another page, in the unused middle of the page they
left. VACUUM would clear those, but it stops every writer for as long as it takes to copy the file.
So they are overwritten in place, a few pages at a time. SQLite never reads those bytes.

The layout of a page is in https://www.sqlite.org/fileformat2.html, under "B-tree Pages".
"""

import contextlib
import os
import sqlite3
import struct
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import BinaryIO

from reachgate.store.engine.dialects import BUSY_SECONDS

WAIT_SECONDS = 20.0
"""How long to wait for a reader of an old snapshot, which keeps the log from being emptied."""
_BYTES_AT_ONCE = 16 << 20
_PAUSE_SECONDS = 0.02
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
"""By the first byte of a b-tree page. Other pages start with a page's number."""
_MAX_PAGES = 2 << 24
"""From here on, a page's number can start with one of those bytes."""


def scrub(path: Path) -> bool:
    """Clear the old copies. False if a reader prevented it, so that it must be done again."""
    with _connected(path, BUSY_SECONDS) as writer, _connected(path, 0.1) as other:
        if not _empty_log(other):
            return False
        size, pages = _pragma(writer, "page_size"), _pragma(writer, "page_count")
        if pages >= _MAX_PAGES // 2 or _pragma(writer, "auto_vacuum"):
            writer.execute("VACUUM")  # The first byte of a page may not tell its type.
            return _empty_log(other)
        file, start = _opened(path, path.stat().st_ino), size  # Page 1 has only the schema.
        while start < path.stat().st_size:
            if not _clear_part(writer, other, file, start, size):
                return False
            start += _BYTES_AT_ONCE
            time.sleep(_PAUSE_SECONDS)
        return _empty_log(other)


def _clear_part(
    writer: sqlite3.Connection, other: sqlite3.Connection, file: BinaryIO, start: int, size: int
) -> bool:
    for _ in _tries():
        writer.execute("BEGIN IMMEDIATE")
        # With the write lock held and the whole log copied back, nothing else changes the file.
        busy, logged, copied = other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        if not busy and logged == copied:
            file.seek(start)
            for offset, length in _used_gaps(file.read(_BYTES_AT_ONCE), size):
                file.seek(start + offset)
                file.write(bytes(length))
            os.fsync(file.fileno())
            # A commit makes other connections drop the pages that they have cached.
            writer.execute(f"PRAGMA user_version={_pragma(writer, 'user_version')}")
            writer.execute("COMMIT")
            return True
        writer.execute("ROLLBACK")
    return False


def _used_gaps(pages: bytes, size: int) -> Iterator[tuple[int, int]]:
    """The offset and length of each page's unallocated space, where that is not all zeros."""
    for page in range(0, len(pages), size):
        if header := _HEADER_BYTES.get(pages[page]):
            cells, content = struct.unpack_from(">HH", pages, page + 3)
            first, end = page + header + 2 * cells, page + (content or 65536)
            if first < end <= page + size and pages.count(0, first, end) < end - first:
                yield first, end - first


def _empty_log(connection: sqlite3.Connection) -> bool:
    return any(
        not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] for _ in _tries()
    )


def _tries() -> Iterator[None]:
    """Try until the time is up. Writers wait during a try, so most of the time is left to them."""
    deadline, pause = time.monotonic() + WAIT_SECONDS, _PAUSE_SECONDS
    yield
    while time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(2 * pause, 0.5)
        yield


@cache
def _opened(path: Path, inode: int) -> BinaryIO:
    """The database file. It is never closed, as that would drop this process's locks on it."""
    return open(os.open(path, os.O_RDWR | getattr(os, "O_BINARY", 0)), "r+b", 0, closefd=False)


def _connected(path: Path, busy_seconds: float) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(path, busy_seconds, isolation_level=None))


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])
