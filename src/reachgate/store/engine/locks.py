"""The names of the locks that transactions take.

A job runs with all its locks held from its first statement. One that asks for another is rolled
back and run again with that one too. So the locks are always taken in one order, nothing is read
before them, and the transaction's time is taken after them.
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
    """The lock on an operation's limit for all agents. An agent's lock is its chain's name."""
    return f"operation:{name}"


def shared(name: str) -> str:
    """The shared form of a lock. Many can hold it, but not while one holds the lock itself."""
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


def missing(wanted: Iterable[str], held: Set[str]) -> set[str]:
    return {name for name in wanted if name not in held and name.removeprefix(_SHARED) not in held}


def in_order(names: Set[str]) -> list[tuple[str, bool]]:
    """The locks in the order to take them, each with whether it is shared.

    Agents come before operations, so that an operation's lock is held for less time."""
    return [(name, name not in names) for name in sorted({n.removeprefix(_SHARED) for n in names})]
