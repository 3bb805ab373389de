"""How much of a resource the `except` of a deny or an ask exempts."""

import re
from collections.abc import Collection, Sequence

from reachgate.policy.resources import PATH, Resource, ResourcePattern

_OF_COMMANDS = ("command", "activity")


def not_excepted(
    parts: Sequence[Resource],
    selected: Sequence[Resource],
    excepted: Collection[Resource],
    patterns: Sequence[ResourcePattern],
) -> Resource | None:
    """The first of the parts that a rule selects which its exceptions leave.

    An exception that names a cause, as `git push --force-with-lease` does, exempts only that
    cause. One that names none, as `git push fork` or a dry run, exempts the whole command.
    """
    if all(part.type == PATH for part in parts):  # A folder's files, or a link and its target.
        return next((part for part in selected if part not in excepted), None)
    if any(part.type not in _OF_COMMANDS for part in excepted):  # The names of one file or program.
        return None
    left = causes = _causes(selected, patterns)
    for exception in _shortest(excepted):
        words = {*_words(exception), *re.split("[ =]", exception.name or "")}
        named = [cause for cause in causes if _words(cause)[-1] in words]
        if not named:
            return None
        # An activity only describes the command, so the exception of a command covers it.
        kinds = (exception.type, "command")
        left = [cause for cause in left if cause not in named and cause.type in kinds]
    return next((cause for cause in left if cause not in excepted), None)


def _causes(selected: Sequence[Resource], patterns: Sequence[ResourcePattern]) -> list[Resource]:
    """The selected parts, except those that only add a flag to another match of their pattern."""
    found = set(selected) if not patterns else set()
    for pattern in patterns:
        found.update(_shortest([part for part in selected if pattern.touches(part)]))
    return [part for part in selected if part in found]


def _shortest(parts: Collection[Resource]) -> list[Resource]:
    names = {part.name for part in parts}
    return [part for part in parts if (part.name or "").rpartition(" -")[0] not in names]


def _words(part: Resource) -> list[str]:
    return (part.name or "").split(" ")
