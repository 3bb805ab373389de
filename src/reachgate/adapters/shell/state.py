"""What the shell may hold at one point of a line: its folder and its variables."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Self

from reachgate.adapters.shell.expansion import LIST, Values, as_list, merged, widened, without_first
from reachgate.adapters.shell.words import ANY_TEXT, Folders, Word

_MAX_FOLDERS = 16
_MAX_ARGUMENTS = 16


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
        variables = {**self.variables, name: values}
        variables.pop(name + LIST, None)
        return self._replace(variables=variables)

    def with_arguments(self, words: Sequence[Word]) -> "ShellState":
        """The state in which these words are `$1`, `$2` and so on."""
        kept = {name: v for name, v in self.variables.items() if not _is_argument(name)}
        numbered = {str(n): (word,) for n, word in enumerate(words[:_MAX_ARGUMENTS], 1)}
        any_one = tuple(words[:_MAX_ARGUMENTS]) or (Word(""),)
        whole = {"@": any_one, f"@{LIST}": as_list([(word,) for word in words])}
        return self._replace(variables=kept | numbered | whole)

    def after_function(self, caller: Self, local_names: Collection[str]) -> "ShellState":
        """The state after a function returns. It may have set a variable before `local` hid it."""
        kept = {name: v for name, v in self.variables.items() if not _is_argument(name)}
        outer = {name: v for name, v in caller.variables.items() if _is_argument(name)}
        hidden = [
            {n: v for n, v in each.items() if n.removesuffix(LIST) in local_names}
            for each in (caller.variables, kept)
        ]
        outer |= merged(*hidden)
        return self._replace(variables=kept | outer)

    def shift(self, count: int) -> "ShellState":
        variables = {}
        for name, values in self.variables.items():
            if name == f"@{LIST}":
                variables[name] = without_first(values, count)
            elif not name.isdecimal() or name == "0":
                variables[name] = values
            elif int(name) > count:
                variables[str(int(name) - count)] = values
        shifted = self._replace(variables=variables)
        # With too few arguments, it shifts none.
        return shifted if str(count) in self.variables else shifted.merge(self)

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


def _is_argument(name: str) -> bool:
    return name.startswith("@") or (name.isdecimal() and name != "0")


def _bounded(folders: Folders) -> Folders:
    return folders if len(folders) <= _MAX_FOLDERS else frozenset([None])
