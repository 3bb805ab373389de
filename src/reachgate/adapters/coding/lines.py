"""The resources of a shell line: one for each command, each file and each doubt."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from reachgate.adapters.coding.activities import activities
from reachgate.adapters.coding.commands import MAX_FLAGS, command_names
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
from reachgate.adapters.shell.operands import SEARCHES, FileUse, Use, emptied_files, file_uses
from reachgate.adapters.shell.options import Options, options_of
from reachgate.adapters.shell.words import Destination, Place, RedirectedFile, ShellCommand, Word
from reachgate.base.enums import Action
from reachgate.policy.resources import PROGRAM, Resource

_MAX_NESTED_CODE = 2
_HOLDS_A_LINE = re.compile(r"(COMMAND|EDITOR|PAGER)$")


def line_resources(
    text: str, folder: str, files: FileResources, depth: int = 0
) -> Iterator[Resource]:
    """What a line touches. `depth` counts the scripts that it was found in."""
    variables = {"CLAUDE_PROJECT_DIR": files.workspace.folders[0]}
    line = parse_line(text, folder, strict=False, variables=variables)
    is_idle = not depth and restores_unchanged_files(line.commands)
    for command in line.commands:
        for resource in _command(command, files, depth):
            parts = (
                p for p in resource.parts if not (is_idle and p == activity("discard-changes"))
            )
            yield resource._replace(parts=tuple(parts))
    for file in line.files:
        yield from _redirection(file, files)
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
    for word in emptied_files(command, options):
        yield from files.emptied(word, command.folders, command.place)
    held = [word.text for key, word in command.environment.items() if _HOLDS_A_LINE.search(key)]
    for text in [*effects.lines, *held] if depth < _MAX_NESTED_CODE else ():
        yield from line_resources(text, folder, files, depth + 1)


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
    if file.empties:
        yield from files.emptied(file.word, file.folders, file.place)
