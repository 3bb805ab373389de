"""What the shell may hold at one point of a line: its folder and its variables."""

import os
from collections.abc import Mapping
from typing import NamedTuple, Self

from reachgate.adapters.shell.expansion import Values, merged, widened
from reachgate.adapters.shell.words import ANY_TEXT, Folders, Word

_MAX_FOLDERS = 16


class ShellState(NamedTuple):
    folders: Folders
    variables: Mapping[str, Values]
    earlier_folders: Folders = frozenset([None])
    """Where `cd -` or `popd` leads."""

    def merge(self, other: Self) -> "ShellState":
        """The state after either of two branches. One with no folder has exited."""
        if self is other or not (self.folders and other.folders):
            return self if self.folders else other
        return ShellState(
            _bounded(self.folders | other.folders),
            merged(self.variables, other.variables),
            _bounded(self.earlier_folders | other.earlier_folders),
        )

    def widen(self, after: Self) -> "ShellState":
        """The state at the start of any round of a loop, whose first round led to `after`."""
        variables = dict(self.variables)
        for name, values in after.variables.items():
            if name not in variables:
                variables[name] = widened((), values)
            elif not set(values) <= set(variables[name]):
                variables[name] = widened(variables[name], values)
        folders = self.folders if after.folders <= self.folders else self.folders | {None}
        return ShellState(folders, variables, self.earlier_folders)

    def assign(self, name: str, values: Values) -> "ShellState":
        return self._replace(variables={**self.variables, name: values})

    def enter(self, target: Word) -> "ShellState":
        """The state after a `cd` that succeeded."""
        if target.text == "-":
            return ShellState(self.earlier_folders, self.variables, self.folders)
        found: set[str | None] = set()
        for folder in self.folders:
            if ANY_TEXT in target.text or not (folder or target.text.startswith("/")):
                found.add(None)
            else:  # The shell folds `..` first, and follows links only if that fails.
                path = os.path.join(folder or "/", target.text)  # noqa: PTH118
                folded = os.path.normpath(path)
                found |= {folded, os.path.realpath(folded), os.path.realpath(path)}
        return ShellState(_bounded(frozenset(found)), self.variables, self.folders)


def _bounded(folders: Folders) -> Folders:
    return folders if len(folders) <= _MAX_FOLDERS else frozenset([None])
