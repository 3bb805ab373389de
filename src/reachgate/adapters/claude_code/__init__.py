"""Claude Code's own tools. It runs them itself, so this adapter only says what a call touches."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from reachgate.adapters.base import Adapter, Invocation, Site
from reachgate.adapters.claude_code.operations import (
    FOLDER,
    OPERATIONS,
    SHELL_TOOLS,
    refuse_nul,
    with_added,
)
from reachgate.adapters.errors import Misconfigured
from reachgate.adapters.programs import program_resource
from reachgate.adapters.shell.lines import parse_line
from reachgate.adapters.shell.wildcards import fixed_part, matches
from reachgate.adapters.shell.words import ANY_NAME, ANY_TEXT, RedirectedFile, ShellCommand
from reachgate.base.enums import Action, Reason
from reachgate.base.errors import Refused
from reachgate.base.git_files import controls_git, in_main_work_tree
from reachgate.base.paths import GIT
from reachgate.base.text import quote
from reachgate.policy.declarations.tools import OperationSpec
from reachgate.policy.operations import Operation
from reachgate.policy.resources import MAX_RESOURCES, PATH, PROGRAM, Resource
from reachgate.policy.rules.patterns import fold

_MAX_OPERAND_LENGTH = 1024
_READ_ONLY_PROGRAMS = frozenset(
    {"cat", "cd", "diff", "du", "grep", "head", "ls", "stat", "tail", "wc"}
)
# Claude Code's settings can turn the hook off. The state folder holds its runs and tickets.
_HOOK_FILES = re.compile(r"/\.claude(/settings[^/]*\.json)?$|/\.reachgate(/|$)")


class ClaudeCodeAdapter(Adapter):
    filters = False

    @classmethod
    def operations(cls, site: Site) -> dict[str, OperationSpec]:
        return with_added(OPERATIONS, site.tool)

    @classmethod
    def resources(
        cls, site: Site, operation: Operation, arguments: Mapping[str, Any]
    ) -> Sequence[Resource]:
        root = site.root or site.folder
        refuse_nul(arguments)
        if operation.short_name in SHELL_TOOLS:
            return _line_resources(root, arguments["command"], str(root / arguments[FOLDER]))
        if operation.short_name in ("Glob", "Grep"):
            path = root / arguments[FOLDER] / _expanded(arguments.get("path", ""))
            if operation.short_name == "Glob":
                path /= _glob_folder(arguments["pattern"])
            return [Resource(PATH, str(path), Action.READ, not os.path.isfile(path))]  # noqa: PTH113
        name = "notebook_path" if operation.short_name == "NotebookEdit" else "file_path"
        return [_file(root, _expanded(arguments[name]), operation.action)]

    async def call(self, invocation: Invocation) -> Any:
        raise Misconfigured("only Claude Code runs its own tools, through its hook")


def _expanded(path: str) -> str:
    return os.path.expanduser(path) if path.startswith("~") else path  # noqa: PTH111


def _glob_folder(pattern: str) -> str:
    if (folder := fixed_part(pattern)) is None:
        raise Refused(f"Where {quote(pattern)} leads is not known. Give its folder as the path.")
    return _expanded(folder)


def _cannot_tell(cause: str, hint: str = "Write it as plain commands") -> Refused:
    return Refused(f"The gateway cannot tell what this line would do: {cause}. {hint}.")


def _file(root: Path, path: str, action: Action) -> Resource:
    if action is not Action.READ:
        _refuse_hook_files(root / path)
    return Resource(PATH, path, action)


def _refuse_hook_files(path: Path) -> None:
    for spelling in (os.path.normpath(path), os.path.realpath(path)):
        if _HOOK_FILES.search(fold(spelling).replace(os.sep, "/")):
            message = f"{quote(path.name)} holds the settings or the state of this guard."
            raise Refused(f"{message} No agent can change it.", Reason.PROTECTED)


def _line_resources(root: Path, text: str, folder: str) -> list[Resource]:
    line = parse_line(text, folder, strict=True)
    if line.doubts:
        raise _cannot_tell(line.doubts[0].cause)
    programs = []
    remaining = MAX_RESOURCES
    for command in line.commands:
        parts = tuple(itertools.islice(_parts(root, command), remaining + 1))
        if (remaining := remaining - len(parts)) < 0:
            raise Refused("This line has too many arguments to check. Split it up.")
        for program in () if command.program == "[" else _programs(root, command):
            programs.append(program._replace(parts=tuple(dict.fromkeys(program.parts + parts))))
    return [
        *programs,
        *(_file(root, path, file.action) for file in line.files for path in redirected_paths(file)),
        *(Resource("variable", name, Action.EXECUTE) for name in line.variables),
    ] or [Resource(PROGRAM, "true", Action.EXECUTE)]


def redirected_paths(file: RedirectedFile) -> Iterator[str]:
    """The absolute paths that a redirection may open. Raises Refused if they are not known."""
    word = file.word
    if word.is_pattern or ANY_TEXT in word.text or ANY_NAME in word.text:
        raise _cannot_tell(
            f"the file {quote(word.shown)} is known only when it runs", "Write it out"
        )
    for folder in sorted(file.folders, key=str):
        if folder is None and not word.text.startswith("/"):
            raise _cannot_tell(
                f"the folder of {quote(word.shown)} is not known", "Give its full path"
            )
        path = os.path.join(folder or "/", word.shown)  # noqa: PTH118
        yield from [path] if word.is_known else [path, *matches(word.shown, folder or "/")]


def _programs(root: Path, command: ShellCommand) -> Iterator[Resource]:
    """A command's `program` resources. A path is named from the root, so it means one file."""
    arguments = [word.shown for word in command.arguments]
    if "/" not in command.program or command.program.startswith("/"):
        yield program_resource([command.program, *arguments], root)
        return
    for folder in sorted(command.folders, key=str):
        if folder is None:
            raise _cannot_tell(
                f"the folder of {quote(command.program)} is not known", "Give its path"
            )
        yield program_resource([f"{folder}/{command.program}", *arguments], root)


def _parts(root: Path, command: ShellCommand) -> Iterator[Resource]:
    """What a deny or an ask can fire on: `git push`, and each argument taken for a file."""
    name = command.program.rpartition("/")[2]
    # Any other program may read or write each of its arguments.
    actions = [Action.READ] if name in _READ_ONLY_PROGRAMS else [Action.READ, Action.WRITE]
    for word in () if name in ("echo", "printf") else command.arguments:
        text = word.shown
        is_unknown = word.text == ANY_TEXT
        if not text or is_unknown or len(text) > _MAX_OPERAND_LENGTH or "\n" in text:
            continue
        if re.fullmatch(r"[\w:=-]+", text):
            yield Resource(PROGRAM, f"{name} {text}", Action.EXECUTE)
        text = text.partition("=")[2] if text.startswith("-") else text
        folders = ["/"] if text.startswith("/") else sorted(filter(None, command.folders))
        for folder in folders if text else ():
            # The shell passes a pattern itself if nothing matches it.
            for operand in [text, *(matches(text, folder) if word.is_pattern else ())]:
                yield from _operand(root, Path(folder, operand), actions)


def _operand(root: Path, path: Path, actions: Sequence[Action]) -> Iterator[Resource]:
    if Action.WRITE in actions:
        _refuse_hook_files(path)
    real = Path(os.path.realpath(path))
    # A bare `.git` is nearly always a folder to leave out, as in `rsync --exclude .git`.
    if Action.WRITE in actions and real.name != GIT and controls_git(real):
        message = f"{quote(path.name)} is one of Git's hooks or its configuration."
        raise Refused(f"{message} No agent can change it.", Reason.PROTECTED)
    for each in (real, *map(Path, filter(None, [in_main_work_tree(str(real))]))):
        # A file outside the root has its full name, which a pattern that starts with `**/` matches.
        name = each.relative_to(root) if each.is_relative_to(root) else each
        yield from (Resource(PATH, name.as_posix(), action) for action in actions)


ADAPTER = ClaudeCodeAdapter
