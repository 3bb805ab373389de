"""What is wrong with a project, and where."""

from collections.abc import Sequence
from typing import NamedTuple

from reachgate.base.errors import ReachgateError
from reachgate.base.text import visible

Keys = tuple[str | int, ...]
"""The way to a value, through mappings and lists."""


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
