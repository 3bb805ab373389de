"""The check that no argument of a tool on this machine leads to a protected file.

It covers the arguments that no `path` resource names. The gateway cannot know how the tool will
read such a value, so it tries each reading, from each folder that the tool may start from.
"""

# pathlib raises on a name that is too long, and os.path does not.
# ruff: noqa: PTH110, PTH113

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from reachgate.base.errors import Refused
from reachgate.base.git_files import controls_git
from reachgate.base.paths import is_path_argument, is_text_argument, readings, real_path
from reachgate.policy.rules.patterns import fold, normal
from reachgate.project.protection import Protection, git_refusal, protected_refusal

MAX_PATHS = 10_000

_TOP = Path("/")
_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")
_MAY_BE_PROTECTED = re.compile(r"(?i)(^|/)(\.\.|\.git)(/|$)|^[^/]*\.(py[cd]?|so|pth|ya?ml)$")
"""Paths that can be protected although their first name is not on disk."""
_EXCLUSIONS = ("exclude", "ignore")
_is_path_argument = lru_cache(maxsize=1024)(is_path_argument)
_is_text_argument = lru_cache(maxsize=1024)(is_text_argument)


def refuse_protected(
    arguments: Mapping[str, Any], folders: Sequence[Path], protection: Protection
) -> None:
    """Raise Refused if an argument leads to a protected file."""
    candidates = (
        (text, folder, reading, is_path)
        for text, is_path in set(_texts(arguments))
        for reading in readings(text)
        for folder in ([_TOP] if reading.startswith("/") else folders)
        if _needs_resolving(folder, reading, protection, is_path=is_path)
    )
    found = list(itertools.islice(candidates, MAX_PATHS + 1))
    if len(found) > MAX_PATHS:
        raise Refused(f"One call can hold at most {MAX_PATHS:,} possible paths. Split it up.")
    for text, folder, reading, is_path in found:
        _check(text, folder, reading, protection, is_path=is_path)


def _texts(value: Any, name: str = "") -> Iterator[tuple[str, bool]]:
    """Each text that could be a path, keys too, and whether its argument's name says so."""
    is_path = _is_path_argument(name)
    if isinstance(value, str):
        if not _is_text_argument(name):
            yield value, is_path
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, name)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            if is_path or "/" in key or "." in key:
                yield key, False
            if not (isinstance(item, list) and key.lower().startswith(_EXCLUSIONS)):
                yield from _texts(item, key if len(key) < 100 else "")


def _needs_resolving(folder: Path, text: str, protection: Protection, *, is_path: bool) -> bool:
    """Whether text could lead to a protected file. One system call rules out most text."""
    first = text.lstrip("/").partition("/")[0]
    if os.access(f"{folder}/{first}", os.F_OK, follow_symlinks=False):
        return True
    if not (is_path or "/" in text or "." in text):
        return False
    return (
        _MAY_BE_PROTECTED.search(text) is not None
        or fold(first) in protection.names
        or any(
            os.path.lexists(f"{folder}/{normal(f, first)}") for f in _FORMS if not first.isascii()
        )
        or (is_path and protection.covers(folder))
    )


def _check(text: str, folder: Path, reading: str, protection: Protection, *, is_path: bool) -> None:
    written = folder / reading
    # Some programs fold `..` before they follow links, and others after.
    folded = Path(os.path.normpath(written))
    for path in {real_path(spelling) for spelling in {written, folded}}:
        if not (is_path or _looks_like_file(reading, path)):
            continue
        is_whole_folder = is_path and reading.startswith("/") and path != path.parent
        if protection.covers(path, subtree=is_whole_folder):
            raise protected_refusal(text)
        if controls_git(path) or controls_git(folded):
            raise git_refusal(text)


def _looks_like_file(text: str, path: Path) -> bool:
    """Whether text names a file. `tools`, `tools/call` and `see main.py` are only words."""
    if os.path.isfile(path) or text.startswith(("/", "./", "../")):
        return True
    if os.path.exists(path):
        return "/" in text
    if any(map(str.isspace, text)):
        return "/" in text and path.suffix.lower() in (".yaml", ".yml")
    return "." in text and ("/" in text or path.suffix != ".py")
