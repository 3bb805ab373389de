"""Errors and warnings about a project, with their positions."""

from collections.abc import Sequence
from typing import NamedTuple

from reachgate.base.errors import ReachgateError
from reachgate.base.text import visible

Keys = tuple[str | int, ...]
"""The path to a value, as mapping keys and list indexes."""


class Problem(NamedTuple):
    file: str
    line: int
    column: int
    message: str
    warning: bool = False

    def __str__(self) -> str:
        label = "warning: " if self.warning else ""
        return visible(f"{self.file}:{self.line}:{self.column}: {label}{self.message}")


class ProjectError(ReachgateError):
    """A project does not load. `problems` has every error, and the warnings beside them."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(str(problem) for problem in problems if not problem.warning))
        self.problems = problems
