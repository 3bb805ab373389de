"""The resources of a shell line: one for each command, each file and each doubt."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from reachgate.adapters.coding.activities import activities
from reachgate.adapters.coding.commands import MAX_FLAGS, command_names
from reachgate.adapters.coding.emptying import emptied_files
from reachgate.adapters.coding.files import FileResources, replaced
from reachgate.adapters.coding.network import is_local
from reachgate.adapters.coding.operations import COMMAND, TEMPORARY, VARIABLE, activity, unknown
from reachgate.adapters.coding.patches import patched_files
from reachgate.adapters.coding.restores import restores_unchanged_files
from reachgate.adapters.coding.scripts import CodeEffects, effects_of, inline_code
from reachgate.adapters.coding.searches import search_of_command
from reachgate.adapters.coding.workspace import Workspace
from reachgate.adapters.programs import program_resource
from reachgate.adapters.shell.lines import parse_line
from reachgate.adapters.shell.operands import SEARCHES, FileUse, Use, file_uses
from reachgate.adapters.shell.options import Options, options_of
from reachgate.adapters.shell.words import (
    ANY_TEXT,
    Destination,
    Line,
    Place,
    RedirectedFile,
    ShellCommand,
    Word,
)
from reachgate.base.enums import Action
from reachgate.policy.resources import PROGRAM, Resource

_MAX_NESTED_CODE = 2
_OUTPUT_VARIABLE = re.compile(r"\$([A-Z]+_)*(LOG|OUT|OUTPUT|TE?MP|REPORT|SUMMARY)(_?FILE|_PATH)?")
_HOLDS_A_LINE = re.compile(r"(COMMAND|EDITOR|PAGER)$")


def line_resources(
    text: str, folder: str, files: FileResources, depth: int = 0
) -> Iterator[Resource]:
    """What a line touches. `depth` counts the scripts that it was found in."""
    variables = {"CLAUDE_PROJECT_DIR": files.workspace.folders[0]}
    line = parse_line(text, folder, strict=False, variables=variables)
    if not depth and not any(map(_moves_files, line.commands)):
        files.deletions.new_folders.update(filter(None, line.made_folders))
    is_idle = not depth and restores_unchanged_files(line.commands)
    for command in line.commands:
        for resource in _command(command, files, depth):
            parts = (
                p for p in resource.parts if not (is_idle and p == activity("discard-changes"))
            )
            yield resource._replace(parts=tuple(parts))
    for file in line.files:
        yield from () if _is_named_output(file.word, line) else _redirection(file, files)
    for word, folders in dict.fromkeys(emptied_files(line)):
        yield from () if _is_named_output(word, line) else files.emptied(word, folders)
    yield from (Resource(VARIABLE, name, Action.EXECUTE) for name in line.variables)
    yield from (unknown(doubt.cause) for doubt in line.doubts if not (doubt.is_minor or depth))


def _command(command: ShellCommand, files: FileResources, depth: int) -> Iterator[Resource]:
    name, options = command.name, options_of(command.name, command.arguments)
    folder = min(filter(None, command.folders), default=files.workspace.cwd)
    code = inline_code(command, options)
    effects = effects_of(code) if code else CodeEffects()
    program = _program(command, Path(folder))
    parts = [
        *program.parts,
        *(Resource(COMMAND, each, Action.EXECUTE) for each in command_names(command, options)),
        *map(activity, (*activities(command, options), *effects.activities)),
    ]
    if _is_in_temporary_folder(command, options, files.workspace):
        parts.append(activity("work-in-temporary-folder"))
    yield program._replace(parts=tuple(dict.fromkeys(parts)))
    if len(set(options.flags)) > MAX_FLAGS // 2 and name not in ("echo", "printf"):
        yield unknown(f"a command has more than {MAX_FLAGS // 2} flags")
    uses = [*file_uses(command, options), *effects.files]
    if name in ("apply_patch", "applypatch"):
        uses = patched_files(
            "\n".join([*command.texts, command.input.text if command.input else ""])
        )
    if command.destination is Destination.ENVIRONMENT:  # As `source` does, it only loads a file.
        uses = [use._replace(use=Use.NAME) if use.use is Use.READ else use for use in uses]
    if "/" in command.program:
        uses.append(FileUse(Word(command.program), Use.NAME))
    search = search_of_command(name, options) if name in SEARCHES else None
    for use in uses:
        yield from files.of(use, command.folders, command.place, search)
    held = [word.text for key, word in command.environment.items() if _HOLDS_A_LINE.search(key)]
    for text in [*effects.lines, *held] if depth < _MAX_NESTED_CODE else ():
        yield from line_resources(text, folder, files, depth + 1)


def _moves_files(command: ShellCommand) -> bool:
    return not {"mv", "ln", "--remove-source-files"}.isdisjoint([command.name, *command.texts])


def _is_in_temporary_folder(command: ShellCommand, options: Options, workspace: Workspace) -> bool:
    is_moved = not {"GIT_DIR", "GIT_WORK_TREE"}.isdisjoint(command.environment)
    if command.place is not Place.HERE or is_moved or options.has("--git-dir", "--work-tree"):
        return False
    inner = [word.text for word in options.values("-C")]
    return all(
        folder and workspace.locate(os.path.realpath(Path(folder, *inner))).type == TEMPORARY
        for folder in command.folders
    )


def _program(command: ShellCommand, folder: Path) -> Resource:
    """Raises Refused for the gateway's own program."""
    program = Word(command.program).shown or "true"
    if command.place is not Place.HERE or len(program) > 255:
        return Resource(PROGRAM, command.name[:255] or "true", Action.EXECUTE)
    # The line already lists what a launcher starts, so only Python's arguments matter.
    arguments = command.texts if command.name == "python" else []
    return program_resource([program, *arguments], folder)


def _is_named_output(file: Word, line: Line) -> bool:
    """Whether the environment names a file, in a variable that is for output, such as `$LOG`."""
    sources = file.sources if file.text == ANY_TEXT else ()
    return bool(sources) and all(
        _OUTPUT_VARIABLE.fullmatch(each) and each[1:] not in line.variables for each in sources
    )


def _redirection(file: RedirectedFile, files: FileResources) -> Iterator[Resource]:
    if file.word.text.startswith(("/dev/tcp/", "/dev/udp/")):
        if not is_local(file.word.text.split("/")[3]):
            yield activity("open-remote-shell")
        return
    use = Use.READ if file.action is Action.READ else Use.WRITE
    if file.replaces and file.word.is_pattern:  # A loop empties each file that matches.
        use = Use.DELETE
    yield from files.of(FileUse(file.word, use), file.folders, file.place)
    if file.replaces and file.place is Place.HERE:
        yield from replaced(file.word, file.folders)
