"""Paths on this machine: where a name leads, and which names are links."""

# pathlib raises on a name that is too long, and os.path does not.
# ruff: noqa: PTH111, PTH114, PTH116

import os
import re
import time
import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

MAX_PATH_LENGTH = 4096
GIT = ".git"

_COARSEST_TIMESTAMP_NS = 2_000_000_000
_FILE_URL = re.compile(r"(?is)file:(?://[^/]*)?(.*)")
_PATH_NAME = re.compile(
    r"(.*_)?(paths?|files?|file_?names?|filepaths?|dirs?|director(y|ies)|folders?)"
    r"|source|destination|src|dst|dest|cwd"
)
_TEXT_NAME = re.compile(
    r"(.*_)?(content|text|body|message|msg|comment|description|title|subject|summary|prompt)s?"
    r"|(old|new|search|replace)_(str|string)|replacement"
    r"|(?!.*(path|file|dir|folder|glob))(.*_)?(pattern|regexp?|query|search|term|keyword)s?"
)


def is_path_argument(name: str) -> bool:
    """Whether an argument's name says that it holds a path, as `outputDir` does."""
    return bool(_PATH_NAME.fullmatch(_snake_case(name)))


def is_text_argument(name: str) -> bool:
    """Whether an argument's name says that it holds content, a message or a search pattern."""
    return bool(_TEXT_NAME.fullmatch(_snake_case(name)))


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()


def readings(text: str) -> set[str]:
    """The paths that a program may take a text for: itself, with `~` expanded, or as a URL."""
    if len(text) > 3 * MAX_PATH_LENGTH or "\0" in text:
        return set()
    found = {text, text.strip()}
    if url := _FILE_URL.fullmatch(text.strip()):
        found |= {url[1], unquote(re.split(r"[?#]", url[1])[0]), text.strip()[len("file://") :]}
    found |= {os.path.expanduser(path) for path in found if path.startswith("~")}
    return {path for path in found if 0 < len(path) <= MAX_PATH_LENGTH and "\0" not in path}


def names_a_folder(given: str) -> bool:
    """Whether a path can only be a folder: it ends in `/`, `.` or `..`."""
    return given.rpartition("/")[2] in ("", ".", "..")


def real_path(path: Path) -> Path:
    """The path with `..` folded, links followed, and each name in the Unicode form on disk."""
    real = os.path.realpath(path)
    return Path(real if real.isascii() else os.path.realpath(_as_stored(Path(real))))


def final_link(path: Path) -> Path | None:
    """The link that a path's last name is, however the path is spelt. None if it is no link."""
    if path.name == "..":
        path = Path(os.path.normpath(path))
    entry = real_path(path.parent) / path.name
    entry = entry if path.name.isascii() else _as_stored(entry)
    return entry if os.path.islink(entry) else None


def _as_stored(path: Path) -> Path:
    """The path as it is spelt on disk. A model writes é as one character, and a Mac as two."""
    found = Path(path.anchor)
    for index, part in enumerate(path.parts[1:], 1):
        spellings = (part, unicodedata.normalize("NFC", part), unicodedata.normalize("NFD", part))
        stored = next((s for s in spellings if os.path.lexists(found / s)), None)
        if stored is None:
            return found / "/".join(path.parts[index:])
        found /= stored
    return found


class FolderScan(NamedTuple):
    """The names of the subfolders and the links in one folder."""

    folders: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    has_git: bool = False


def scan(folder: str) -> FolderScan:
    """Scan a folder, or reuse the last scan if it has not changed. An unreadable one is empty."""
    try:
        status = os.stat(folder)
        # A second change within one tick of the file system's clock would have the same time.
        is_recent = time.time_ns() - status.st_ctime_ns < _COARSEST_TIMESTAMP_NS
        read = _scan.__wrapped__ if is_recent else _scan
        return read(folder, (status.st_ino, status.st_ctime_ns, status.st_mtime_ns))
    except OSError:
        return FolderScan()


@lru_cache(maxsize=65_536)
def _scan(folder: str, version: tuple[int, ...]) -> FolderScan:
    folders, links, has_git = [], [], False
    with os.scandir(folder) as entries:
        for entry in entries:
            has_git |= entry.name == GIT
            if entry.is_symlink():
                links.append(entry.name)
            elif entry.is_dir():
                folders.append(entry.name)
    return FolderScan(tuple(folders), tuple(links), has_git)
