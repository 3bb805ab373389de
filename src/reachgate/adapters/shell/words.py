"""The words and commands of a line, as the shell will hand them to programs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from reachgate.base.enums import Action

# Unicode reserves these characters for a program's own use.
ANY_TEXT = "\ufdd0"
"""In a word, it stands for text that is known only at run time."""
ANY_NAME = "\ufdd1"
"""Like `ANY_TEXT`, for text that cannot lead out of a folder, such as a number or a file in it."""
ANY_NUMBER = "\ufdd2"
"""Like `ANY_NAME`, for digits."""
PLACEHOLDERS = re.compile(f"[{ANY_TEXT}{ANY_NAME}{ANY_NUMBER}]")

_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|SECRET|PASS|PASSWD|PASSPHRASE|PAT|CREDENTIALS|(API|ACCESS|PRIVATE|SIGNING)?KEY)"
    r"(?!_(FILE|PATH|DIR|NAME|URL|TTL))($|_)|PASSWORD|WEBHOOK|_DSN$|CONNECTION_STRING"
    r"|^(DATABASE|DB|REDIS|MONGO(DB)?)_UR[LI]$"
)

Folders = frozenset[str | None]
"""The shell's possible working folders at one point of the line. None is an unknown folder."""


class Word(NamedTuple):
    text: str
    is_pattern: bool = False
    """Whether the shell replaces it by the names of the files that match."""
    sources: frozenset[str] = frozenset()
    """Where its text came from: each `$VARIABLE`, and each program whose output it holds."""

    @property
    def is_known(self) -> bool:
        return not PLACEHOLDERS.search(self.text)

    @property
    def shown(self) -> str:
        """The text, with a star for each part that is not known."""
        return PLACEHOLDERS.sub("*", self.text)

    def with_text(self, text: str) -> "Word":
        return self._replace(text=text)


UNKNOWN_WORD = Word(ANY_TEXT)


class Place(Enum):
    """Where a command runs."""

    HERE = auto()
    NEW_CONTAINER = auto()
    ELSEWHERE = auto()
    """On another machine, or in a container that is already running."""


class Destination(Enum):
    """Where a command's output goes, if it is in a `$(…)`."""

    SHOWN = auto()
    VARIABLE = auto()
    ENVIRONMENT = auto()
    """It is itself a list of assignments, as in `export $(…)`."""


@dataclass(eq=False)
class ShellCommand:
    program: str
    arguments: Sequence[Word]
    folders: Folders
    place: Place = Place.HERE
    input: Word | None = None
    """What it reads from a pipe, a here-document or a file. None if it is given nothing."""
    reader: "ShellCommand | None" = None
    """The next command of its pipe."""
    destination: Destination = Destination.SHOWN
    launches: bool = False
    """Whether its arguments are another command, which the line lists too."""
    is_function: bool = False
    """Whether the line defines it, and so lists the commands in it too."""
    script: Word | None = None
    """The text of the file that it runs, if the line itself writes or downloads that."""
    environment: Mapping[str, Word] = field(default_factory=dict)
    """The variables that are assigned in the command itself."""
    input_file: str = ""
    output_files: list[Word] = field(default_factory=list)

    @property
    def name(self) -> str:
        return program_name(self.program)

    @property
    def texts(self) -> list[str]:
        return [word.text for word in self.arguments]


class RedirectedFile(NamedTuple):
    word: Word
    action: Action
    folders: Folders
    place: Place
    replaces: bool = False


class Doubt(NamedTuple):
    """Something in a line whose effect cannot be told."""

    cause: str
    is_minor: bool = False
    """True for an everyday form that hides a command only if it is built to."""


@dataclass
class Line:
    commands: list[ShellCommand] = field(default_factory=list)
    files: list[RedirectedFile] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    """The variables that the line sets and that a program could see."""
    empty_outputs: list[Word] = field(default_factory=list)
    """The files that get the output of a command which prints nothing."""
    made_folders: list[str | None] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)


def program_name(program: str) -> str:
    """A program's usual name: no folder, no version as in `vercel@latest` or `python3.12`."""
    name = program.rpartition("/")[2].lower().removesuffix(".exe")
    name = re.sub(r"^(python|pip|pypy|perl|ruby|php)[\d.]+$", r"\1", name)
    return name.partition("@")[0] or name


def is_secret_name(name: str) -> bool:
    """Whether an environment variable's name says that it holds a credential."""
    return _SECRET_NAME.search(name) is not None


def names(text: str) -> frozenset[str]:
    """The names in a table that is written as one text, with spaces between them."""
    return frozenset(text.split())
