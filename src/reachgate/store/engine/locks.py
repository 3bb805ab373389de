"""The names that transactions take turns on.

A job runs with all its locks held from its first statement. One that asks for another is rolled
back and run again with that one too. So the locks are always taken in one order, nothing is read
before them, and the transaction's moment comes after them.
"""

import hashlib
from collections.abc import Iterable, Set
from functools import lru_cache

_SHARED = "shared "


class NeedsLocks(BaseException):
    """The store's signal to run a job again, which no job's `except Exception` must catch."""

    def __init__(self, names: Set[str]) -> None:
        self.names = names


def operation_lock(name: str) -> str:
    """On what all agents count against together. An agent's own lock is its chain's name."""
    return f"operation:{name}"


def shared(name: str) -> str:
    """Any number can hold this at once, but not while one holds the name itself."""
    return _SHARED + name


def exclusive(names: Iterable[str]) -> set[str]:
    return {name for name in names if not name.startswith(_SHARED)}


def without(names: Iterable[str], busy: Set[str]) -> set[str]:
    """The locks, shared or not, whose names are not among the busy ones."""
    return {name for name in names if name.removeprefix(_SHARED) not in busy}


@lru_cache(maxsize=4096)
def number(name: str) -> int:
    """The number of PostgreSQL's advisory lock, which `pg_locks` shows in `classid` and `objid`."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 1


def lacking(wanted: Iterable[str], held: Set[str]) -> set[str]:
    return {name for name in wanted if name not in held and name.removeprefix(_SHARED) not in held}


def in_order(names: Set[str]) -> list[tuple[str, bool]]:
    """Each with whether it is shared. Agents come first, so that few hold what many wait for."""
    return [(name, name not in names) for name in sorted({n.removeprefix(_SHARED) for n in names})]
