"""The other names that links give to a path, so that a deny, an ask or a label holds on each."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from reachgate.base.errors import Refused
from reachgate.base.paths import scan
from reachgate.policy.resources import PATH, ResourcePattern
from reachgate.policy.rules.patterns import fold, is_pattern

MAX_SCANNED_FOLDERS = 200_000
_MAX_COMBINED_NAMES = 64
"""Links to links multiply a path's names. Past this many, each further link adds only one."""

Segments = frozenset[tuple[str, ...]]
"""Path patterns, each split at its slashes."""


def split_patterns(patterns: Iterable[ResourcePattern]) -> Segments:
    paths = (pattern for pattern in patterns if pattern.type == PATH and not pattern.everything)
    return frozenset(tuple(path.index_key(loose=True).split("/")) for path in paths)


def near_root(patterns: Segments) -> Segments:
    """The patterns that name one place if a leading `**/` stands for no folder.

    Their links are found without a search of the whole root, which may be a home folder.
    """
    from_root = (pattern[1:] if pattern[0] == "**" else pattern for pattern in patterns)
    return frozenset(
        pattern
        for pattern in from_root
        if not any(map(is_pattern, pattern[:-1] if pattern[-1:] == ("**",) else pattern))
    )


class Links:
    """The links in a root whose names a pattern could match, or lead through."""

    def __init__(self, root: Path, patterns: Segments) -> None:
        self._prefix = str(root).rstrip("/") + "/"
        self._by_target: dict[str, set[str]] = {}
        waiting, seen = [(self._prefix, patterns)], set[tuple[str, Segments]]()
        while waiting:
            step = waiting.pop()
            if step[1] and step not in seen:
                seen.add(step)
                waiting += self._visit(*step)
            if len(seen) > MAX_SCANNED_FOLDERS:
                raise Refused(
                    f"This tool's root has more than {MAX_SCANNED_FOLDERS:,} folders, which is too "
                    "many to check for links. Its owner must give it a smaller root."
                )

    def other_names(self, name: str) -> list[str]:
        """The names that lead to the same place as this one. All are named from the root."""
        if not self._by_target:
            return []
        names, used = {name: None}, set[str]()
        waiting = [(name, frozenset[str]())]
        for current, followed in waiting:
            for link, other in self._through_one_link(current):
                is_spent = link in (used if len(names) > _MAX_COMBINED_NAMES else followed)
                if other not in names and not is_spent:
                    names[other] = None
                    used.add(link)
                    waiting.append((other, followed | {link}))
        return list(names)[1:]

    def _through_one_link(self, name: str) -> Iterator[tuple[str, str]]:
        target = name
        while target:
            for link in sorted(self._by_target.get(target, ())):
                yield link, link + name[len(target) :]
            target = target.rpartition("/")[0]

    def _visit(self, folder: str, patterns: Segments) -> Iterator[tuple[str, Segments]]:
        """Record a folder's links, and return the folders to visit next. Each ends in a slash."""
        found = scan(folder)
        for name in found.folders:
            yield f"{folder}{name}/", beneath(patterns, name) - {()}
        for name in found.links:
            if not (rest := beneath(patterns, name)):
                continue
            target = os.path.realpath(folder + name) + "/"
            # A link to a folder above itself would give its name to all that is in that folder.
            if target.startswith(self._prefix) and not folder.startswith(target):
                links = self._by_target.setdefault(target[len(self._prefix) : -1], set())
                links.add(folder[len(self._prefix) :] + name)
                yield target, rest - {()}


def beneath(patterns: Segments, name: str) -> Segments:
    """What remains of each pattern that may match a name as its next segment."""
    name = fold(name)
    return frozenset(
        ("**",) if "**" in first else tuple(rest)
        for first, *rest in patterns
        if is_pattern(first) or first.strip() == name
    )
