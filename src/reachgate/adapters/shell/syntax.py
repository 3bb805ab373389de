"""The syntax tree of a shell line."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Unparsable(Exception):
    """A line is not bash, or not in a form that is known here. Its text gives the cause."""


class Text(NamedTuple):
    value: str
    quoted: bool


class Parameter(NamedTuple):
    """`$name`, or `${prefix name [subscript] operator operand}`."""

    name: str
    quoted: bool
    prefix: str = ""
    subscript: str = ""
    operator: str = ""
    operand: "list[Piece] | None" = None


class Substitution(NamedTuple):
    """`$(…)` or backquotes. With `is_file`, `<(…)` or `>(…)`."""

    script: "Script"
    quoted: bool
    is_file: bool = False


class Arithmetic(NamedTuple):
    pieces: "list[Piece]"


Piece = Text | Parameter | Substitution | Arithmetic


class Token(NamedTuple):
    """A word as it is written, before any expansion."""

    written: str
    pieces: list[Piece]


@dataclass
class Redirection:
    operator: str
    target: Token
    """For a here-document, its text."""
    descriptor: str = ""

    @property
    def takes_output(self) -> bool:
        return ">" in self.operator and self.descriptor in ("", "1")


class Assignment(NamedTuple):
    name: str
    values: list[Token]
    is_array: bool = False
    appends: bool = False
    subscript: str = ""


@dataclass
class SimpleCommand:
    assignments: list[Assignment] = field(default_factory=list)
    """Those before the program, or after a builtin such as `export`."""
    words: list[Token] = field(default_factory=list)
    redirections: list[Redirection] = field(default_factory=list)


@dataclass
class Compound:
    """A command that holds others. A `test` is `[[ … ]]`."""

    kind: Literal["subshell", "group", "if", "case", "loop", "test", "arithmetic", "function"]
    scripts: "list[Script]" = field(default_factory=list)
    words: list[Token] = field(default_factory=list)
    name: str = ""
    """A loop's variable, or a function's name."""
    redirections: list[Redirection] = field(default_factory=list)


class Pipe(NamedTuple):
    """Commands that are joined by `|`. `operator` is the `&&` or `||` before them, if any."""

    operator: str
    commands: list[SimpleCommand | Compound]
    is_negated: bool = False


class Chain(NamedTuple):
    pipes: list[Pipe]
    in_background: bool = False


Script = list[Chain]
