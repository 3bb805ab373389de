"""The files among a command's arguments, which are confined and checked like any path."""

# pathlib raises on a name that is too long, and os.path does not.
# ruff: noqa: PTH110, PTH112, PTH113

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from reachgate.adapters.command.vectors import Command
from reachgate.base.enums import Action, Reason
from reachgate.base.errors import Refused
from reachgate.base.paths import MAX_PATH_LENGTH, is_path_argument, readings, real_path
from reachgate.base.text import quote
from reachgate.policy.operations import Operation
from reachgate.policy.resources import PATH, Resource, bounded

_TEXT_NAME = re.compile(r"(?i)(.*_)?(text|pattern|regex|query|term|word|keyword|message|title)s?")
_RECURSIVE_OPTION = re.compile(r"-[A-Za-z]*[rR][A-Za-z\d]*|--(dereference-)?recursive|.*recurse")


def declared_files(
    command: Command, operation: Operation, arguments: Mapping[str, Any], allowed: Sequence[Path]
) -> list[Resource]:
    """The files that a declared command is given. `allowed` starts with its working folder.

    Raises Refused if the agent's text leads out of the allowed folders.
    """
    folder, files = allowed[0], []
    words = list(command.filled(arguments, operation.parameters.shape))
    for word, free in words:
        names = [name for name in free if name not in command.text]
        is_path = any(map(is_path_argument, names))
        is_text = all(map(_TEXT_NAME.fullmatch, names))
        for reading, path in _paths(word, folder) if names else ():
            if not (is_path or _is_file_name(reading, path, is_text=is_text)):
                continue
            if not any(map(path.is_relative_to, allowed)):
                raise Refused(
                    f"{quote(word)} is outside the folder that this tool works in. Give a path "
                    f"inside it. If {quote(names[0])} is never a file, the tool's owner can list "
                    "it under the operation's text key.",
                    Reason.OUTSIDE_ROOT,
                )
            files.append((path, os.path.isdir(path)))
    searched = _searched_folders([word for word, _ in words], folder)
    return _resources(files, reads_only=operation.action is Action.READ) + searched


def exec_files(argv: Sequence[str], folder: Path) -> list[Resource]:
    """The files that the words of `exec` plainly name. Its sandbox is what confines it."""
    files = [
        (path, False)
        for word in dict.fromkeys(argv[1:])
        for reading, path in _paths(word, folder)
        if "/" in reading or os.path.isfile(path)
    ]
    return _resources(files, reads_only=False) + _searched_folders(argv, folder)


def _paths(word: str, folder: Path) -> Iterator[tuple[str, Path]]:
    """Each way to read a word as a path, also after `=` or `@`, and where that leads."""
    texts = {word.partition("=")[2]} | (set() if word.startswith("-") else {word})
    for text in sorted(texts | {text.partition("@")[2] for text in texts}):
        for reading in sorted(readings(text)):
            yield reading, real_path(folder / reading)


def _is_file_name(text: str, path: Path, *, is_text: bool) -> bool:
    """Whether a value names a file, or one that the program could make. `/api/users` does not."""
    if is_text:
        return os.path.isfile(path) or (".." in text.split("/") and "/" in text)
    if os.path.lexists(path) or ".." in text.split("/"):
        return True
    if text.startswith("/"):
        return os.path.exists(Path(*path.parts[:2]))
    return not any(map(str.isspace, text)) or (os.path.isdir(path.parent) and "/" in text)


def _searched_folders(argv: Sequence[str], folder: Path) -> list[Resource]:
    """The folders that a recursive search reads, which is the working folder if none is named."""
    program = argv[0].rpartition("/")[2]
    is_recursive = program.endswith("grep") and any(map(_RECURSIVE_OPTION.fullmatch, argv[1:]))
    if not is_recursive and program not in ("rg", "ag", "ack", "rgrep"):
        return []
    operands = [word for word in argv[1:] if not word.startswith("-")]
    # The first operand is the pattern, unless an option gives that.
    paths = [real_path(folder / word) for word in operands[1:] if 0 < len(word) <= MAX_PATH_LENGTH]
    if any(re.match(r"-[A-Za-z]*[ef]|--regexp|--file", word) for word in argv[1:]):
        paths += [
            real_path(folder / word) for word in operands[:1] if 0 < len(word) <= MAX_PATH_LENGTH
        ]
    named = [path for path in paths if os.path.exists(path)]
    return _resources([(p, True) for p in named or [folder] if os.path.isdir(p)], reads_only=True)


def _resources(files: Sequence[tuple[Path, bool]], *, reads_only: bool) -> list[Resource]:
    """A resource for each action: only the program knows if it reads or writes an argument."""
    actions = [Action.READ] if reads_only else [Action.READ, Action.WRITE]
    return bounded(
        Resource(PATH, str(p), action, whole) for p, whole in files for action in actions
    )
