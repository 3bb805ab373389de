"""Many patterns against many resources: finding the few that are worth trying."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from reachgate.policy.resources import Resource, ResourcePattern

T = TypeVar("T")

_FEW = 8


class PatternIndex(Generic[T]):
    """Items, each filed under the text that its patterns start or end with.

    It only saves work: whatever it leaves out would not have matched. With `loose`, that is as a
    deny matches, on any part of a resource; otherwise as an allow does.
    """

    __slots__ = ("_always", "_filed", "_items", "_loose", "_sizes")

    def __init__(
        self,
        items: Sequence[T],
        patterns: Callable[[T], Sequence[ResourcePattern]],
        *,
        loose: bool,
    ) -> None:
        self._items = items
        self._loose = loose
        self._sizes: tuple[int, ...] = ()
        if len(items) <= _FEW:  # Most are, and a large policy has thousands: keep them small.
            return
        self._always: set[int] = set()
        self._filed: dict[tuple[int, str], list[int]] = {}
        for place, item in enumerate(items):
            ends = [_longer_end(pattern.index_key(loose=loose)) for pattern in patterns(item)]
            if not ends:
                self._always.add(place)
            for end in ends:
                self._filed.setdefault(end, []).append(place)
        self._sizes = tuple({size for size, _ in self._filed})

    def candidates(self, resource: Resource) -> Sequence[T]:
        """The items that may match the resource, in their original order."""
        if not self._sizes:
            return self._items
        places = set(self._always)
        for part in (resource, *resource.parts) if self._loose else (resource,):
            names = part.index_keys(loose=self._loose)
            if names is None:
                return self._items
            for end in (end for name in names for end in self._ends_of(name)):
                places.update(self._filed.get(end, ()))
        return [self._items[place] for place in sorted(places)]

    def _ends_of(self, name: str) -> Iterable[tuple[int, str]]:
        return ((size, name[size:] if size < 0 else name[:size]) for size in self._sizes)


def _longer_end(pattern: str) -> tuple[int, str]:
    """The pattern's longer literal end: its length (negative for a suffix) and its text.

    What stands beside a wildcard is left off: a slash or a space there need not be in the name,
    and a letter can have merged with an accent.
    """
    literals = re.split(r"[*?]", pattern)
    if len(literals) == 1:
        return len(pattern), pattern
    head, tail = literals[0][:-1].rstrip(), literals[-1][1:].lstrip()
    return (len(head), head) if len(head) >= len(tail) else (-len(tail), tail)
