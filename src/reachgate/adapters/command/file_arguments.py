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
from reachgate.base.paths import (
    MAX_PATH_LENGTH,
    is_path_argument,
    is_text_argument,
    readings,
    real_path,
)
from reachgate.base.text import quote
from reachgate.policy.operations import Operation
from reachgate.policy.resources import PATH, Resource, bounded

_SEARCHES = frozenset({"grep", "egrep", "fgrep", "rgrep", "rg", "ag", "ack"})
_LISTS = frozenset({"ls", "du", "df", "stat", "realpath", "readlink", "basename", "dirname"})
_READS = frozenset({"cat", "head", "tail", "wc", "diff", "cmp", "cut", "nl", "od", "sha256sum"})
_CHANGES = frozenset(
    {"cp", "mv", "rm", "rmdir", "mkdir", "touch", "ln", "tee", "chmod", "truncate"}
)
_PACKS = frozenset({"tar", "zip", "gzip", "rsync", "scp", "cpio", "7z", "chown", "chgrp"})
_PRINTS = frozenset({"echo", "printf", "date", "uname", "uptime", "id", "pwd", "true", "sleep"})
RUNS_NO_FILES = _SEARCHES | _LISTS | _READS | _CHANGES | _PRINTS
"""Programs that take no code or settings from the files of their working folder."""
_TEXT_OPTIONS = {
    "git": ("-m", "-am", "--message", "--grep"),
    "find": ("-name", "-iname", "-path", "-ipath", "-regex"),
    **dict.fromkeys(_SEARCHES, ("-e", "--regexp")),
}
_GIVES_PATTERN = re.compile(r"-[A-Za-z]*[ef]|--regexp|--file")
_RECURSIVE_OPTION = re.compile(r"-[A-Za-z]*[rR][A-Za-z\d]*|--(dereference-)?recursive|.*recurse")


def declared_files(
    command: Command, operation: Operation, arguments: Mapping[str, Any], allowed: Sequence[Path]
) -> list[Resource]:
    """The files that a declared command is given. `allowed` starts with its working folder.

    Raises Refused if the agent's text leads out of the allowed folders.
    """
    folder, files = allowed[0], []
    words = list(command.filled(arguments, operation.parameters.shape))
    argv = [word for word, _ in words]
    texts = _texts(argv)
    for index, (word, free) in enumerate(words):
        names = [name for name in free if name not in command.text and index not in texts]
        is_path = any(map(is_path_argument, names))
        is_text = all(is_text_argument(name) or name.endswith(("word", "words")) for name in names)
        for reading, path in _paths(word, folder, _name(argv)) if names else ():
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
    searched = _searched_folders(argv, folder)
    return _resources(files, reads_only=operation.action is Action.READ) + searched


def exec_files(argv: Sequence[str], folder: Path, *, is_sandboxed: bool) -> list[Resource]:
    """The files and folders that the words of `exec` name. A folder counts with all that it holds.

    The exceptions are a listing, and in a sandbox the working folder, as in `pytest .`, for a
    program that does not just copy or change it. The sandbox hides the denied files in it.
    """
    program, texts = _name(argv), _texts(argv)
    takes_all = program in _READS | _CHANGES | _PACKS
    only_lists = program in _LISTS | _PRINTS or (
        program == "find" and not any(re.match(r"-(delete|exec|ok|fp|fls)", w) for w in argv)
    )
    words = {word: None for index, word in enumerate(argv) if index and index not in texts}
    reads_only = only_lists or program in _SEARCHES | _READS
    is_plain_copy = program == "cp" and all(re.fullmatch(r"-[afiprRv]+|[^-].*", w) for w in words)
    read: list[tuple[Path, bool]] = []
    changed: list[tuple[Path, bool]] = []
    for word in words:
        is_read = reads_only or (is_plain_copy and word != argv[-1])
        for reading, path in _paths(word, folder, program):
            is_folder = os.path.isdir(path)
            if "/" in reading or os.path.exists(path) or program in _CHANGES:
                is_only_entered = is_sandboxed and not takes_all and path == folder
                is_target = program in ("cp", "mv") and word == argv[-1] and is_sandboxed
                whole = is_folder and not (only_lists or is_only_entered or is_target)
                (read if is_read else changed).append((path, whole))
    found = _resources(read, reads_only=True) + _resources(changed, reads_only=False)
    return found + _searched_folders(argv, folder)


def _name(argv: Sequence[str]) -> str:
    return argv[0].rpartition("/")[2]


def _texts(argv: Sequence[str]) -> set[int]:
    """The places of the words that are surely no files, such as the pattern of a search."""
    options = _TEXT_OPTIONS.get(_name(argv), ())
    end = argv.index("--") if "--" in argv else len(argv)
    found = {i for i in range(2, end) if argv[i - 1] in options and argv[i - 2] not in options}
    if _name(argv) in _SEARCHES and not any(map(_GIVES_PATTERN.match, argv[1:])):
        first = next((i for i, word in enumerate(argv) if i and not word.startswith("-")), 0)
        if not argv[first - 1].endswith(("-from", "-file")):
            found.add(first)
    return found


def _paths(word: str, folder: Path, program: str) -> Iterator[tuple[str, Path]]:
    """Each way to read a word as a path, also after `=`, `@` or Git's `:`, and where that leads."""
    texts = {word.partition("=")[2]} | (set() if word.startswith("-") else {word})
    if program == "git" and re.match(r"[^\s:]*:[^/]", word):
        texts.add(word.partition(":")[2])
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
    program = _name(argv)
    is_recursive = program.endswith("grep") and any(map(_RECURSIVE_OPTION.fullmatch, argv[1:]))
    if not is_recursive and program not in ("rg", "ag", "ack", "rgrep"):
        return []
    operands = [word for word in argv[1:] if not word.startswith("-")]
    # The first operand is the pattern, unless an option gives that.
    paths = [real_path(folder / word) for word in operands[1:] if 0 < len(word) <= MAX_PATH_LENGTH]
    if any(map(_GIVES_PATTERN.match, argv[1:])):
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
