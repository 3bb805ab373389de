"""The files that a wildcard or a folder stands for, found with a bounded look at the disk."""

import collections
import fnmatch
import glob
import itertools
import os
import re
from collections.abc import Iterator

from reachgate.adapters.shell.words import names

MAX_MATCHES = 1000
MAX_ENTRIES = 10_000
_MAX_WILD_LEVELS = 16
_FIRST_OF_WILD_LEVELS = re.compile(r"([^*?\[]*[*?\[][^/]*/)/*(?=.*[*?\[])", re.S)
_NOT_ENTERED = names(".git node_modules .venv venv site-packages __pycache__ .tox target Pods")


def matches(pattern: str, folder: str) -> Iterator[str]:
    """The absolute paths that match a pattern. `**/` stands for any folders, as `find` has it."""
    start, is_deep, ending = pattern.partition("**/")
    found: Iterator[str] = iter(())
    if is_deep and not glob.has_magic(start):
        paths = (entry.path for entry in entries(os.path.join(folder, start)))  # noqa: PTH118
        found = (path for path in paths if ends_with(path, ending))
    elif sum(map(glob.has_magic, pattern.split("/"))) <= _MAX_WILD_LEVELS:
        found = _expand(pattern, folder, iter(range(MAX_ENTRIES)))
    return itertools.islice(found, MAX_MATCHES)


def _expand(pattern: str, folder: str, steps: Iterator[int]) -> Iterator[str]:
    """A pattern's matches, a level at a time. Each match, on any level, uses one of the `steps`."""
    first = _FIRST_OF_WILD_LEVELS.match(pattern)
    found = glob.iglob(first[1] if first else pattern, root_dir=folder)  # noqa: PTH207
    for name, _ in zip(found, steps, strict=False):
        path = os.path.join(folder, name)  # noqa: PTH118
        yield from _expand(pattern[first.end() :], path, steps) if first else (path,)


def ends_with(path: str, pattern: str) -> bool:
    """Whether the last names of a path match a pattern that has as many."""
    last = path.rsplit("/", pattern.count("/") + 1)[1:]
    return fnmatch.fnmatchcase("/".join(last), pattern)


def entries(folder: str) -> Iterator[os.DirEntry[str]]:
    """What lies beneath a folder, nearest first, but not inside links or installed packages."""
    waiting, count = collections.deque([folder]), 0
    while waiting and count < MAX_ENTRIES:
        try:
            with os.scandir(waiting.popleft()) as listing:
                found = list(itertools.islice(listing, MAX_ENTRIES - count))
        except OSError:
            continue  # A command could not look into it either.
        count += len(found)
        yield from found
        inner = (entry for entry in found if entry.name not in _NOT_ENTERED)
        waiting += (entry.path for entry in inner if entry.is_dir(follow_symlinks=False))


def fixed_part(pattern: str) -> str | None:
    """The folder that the pattern of a `Glob` call cannot leave. None if it can lead anywhere."""
    plain = re.split(r"[*?\[{(\\]", pattern, maxsplit=1)[0]
    fixed = plain[: plain.rfind("/") + 1]
    leaves = re.search(r"(^|[/{,(|])\.\.($|[/},)|])|^[{(](.*[,|])?[/~]", pattern[len(fixed) :])
    return None if leaves else fixed
