"""The names that links give to a file, as when `~/.zshrc` leads into a repository of dotfiles.

A rule on such a name must also hold when a call names the link's target.
"""

import os
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import takewhile

from reachgate.adapters.coding.workspace import Workspace, is_within
from reachgate.base.paths import scan
from reachgate.policy.resources import FILE, PATH
from reachgate.policy.rules.patterns import fold, is_pattern
from reachgate.policy.rules.rule import Rule

_Places = Mapping[str, "_Places"]
"""A tree of the names in patterns, up to each pattern's first wildcard."""


class LinkedFiles:
    """The links at the places that rules name, in the home folder and the workspace."""

    def __init__(self, workspace: Workspace, rules: tuple[Rule, ...]) -> None:
        self._links = list(_links(workspace.home, _places(rules, ("~/", "**/"), FILE)))
        for top in workspace.folders:
            self._links += _links(top, _places(rules, ("**/",), FILE))
            self._links += _links(top, _places(rules, ("**/", ""), PATH))
        self.targets = tuple(target for _, target in self._links)

    def other_names(self, path: str) -> list[str]:
        """The other paths of a file, whose own links must already be followed."""
        names = (link + path[len(to) :] for link, to in self._links if is_within(path, to))
        return list(dict.fromkeys(names))


def _links(folder: str, places: _Places) -> Iterator[tuple[str, str]]:
    """Each link, with its target, in a folder and in those beneath it that `places` name."""
    found = scan(folder)
    for name in found.links:
        link = f"{folder}/{name}"
        if "*" in places or fold(name) in places:
            target = os.path.realpath(link)
            # A link to a folder above itself would give its name to all that is in that folder.
            if not is_within(link, target):
                yield link, target
    for name in (*found.folders, *found.links):
        if inner := places.get(fold(name)):
            yield from _links(f"{folder}/{name}", inner)


@lru_cache(maxsize=64)
def _places(rules: tuple[Rule, ...], starts: tuple[str, ...], kind: str) -> _Places:
    """The places of the patterns of one kind that begin with one of `starts`."""
    tree: dict[str, _Places] = {}
    for pattern in (p.pattern for rule in rules for p in rule.patterns if p.type == kind):
        start = next((start for start in starts if pattern and pattern.startswith(start)), None)
        if pattern and start is not None:
            steps = fold(pattern.removeprefix(start)).split("/")
            fixed = list(takewhile(lambda step: not is_pattern(step), steps))
            _add(tree, fixed if fixed == steps else [*fixed, "*"])
    return tree


def _add(tree: dict[str, _Places], steps: list[str]) -> None:
    if steps:
        tree[steps[0]] = inner = dict(tree.get(steps[0], {}))
        _add(inner, steps[1:])
