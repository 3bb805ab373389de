"""The tools of coding agents, in whichever repository they work.

The agent's client runs each tool itself, so this adapter only says what a call touches.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from reachgate.adapters.base import Adapter, Invocation, Site
from reachgate.adapters.claude_code.operations import SHELL_TOOLS, refuse_nul, with_added
from reachgate.adapters.coding.files import FileResources, replaced
from reachgate.adapters.coding.lines import line_resources
from reachgate.adapters.coding.operations import OPERATIONS, activity
from reachgate.adapters.coding.patches import patched_files
from reachgate.adapters.coding.read_only import only_reads as only_reads
from reachgate.adapters.coding.searches import search_of_tool
from reachgate.adapters.coding.workspace import Workspace
from reachgate.adapters.errors import Misconfigured
from reachgate.adapters.shell.operands import FileUse, Use
from reachgate.adapters.shell.wildcards import fixed_part
from reachgate.adapters.shell.words import Word
from reachgate.base.enums import Action
from reachgate.base.errors import Refused
from reachgate.base.paths import MAX_PATH_LENGTH
from reachgate.policy.declarations.tools import OperationSpec
from reachgate.policy.operations import Operation
from reachgate.policy.resources import PROGRAM, Resource
from reachgate.policy.rules.rule import Rule


class CodingAdapter(Adapter):
    filters = False
    has_root = False

    @classmethod
    def operations(cls, site: Site) -> dict[str, OperationSpec]:
        return with_added(OPERATIONS, site.tool)

    @classmethod
    def rootless_resources(
        cls,
        operation: Operation,
        arguments: Mapping[str, Any],
        check_path: Callable[[Path, bool], None],
        restrictions: Sequence[Rule],
    ) -> Sequence[Resource]:
        refuse_nul(arguments)
        workspace = Workspace(arguments)
        own = [rule for rule in restrictions if operation.name in rule.operations]
        files = FileResources(workspace, check_path, own)
        if operation.short_name in SHELL_TOOLS:
            found = list(line_resources(arguments["command"], workspace.cwd, files))
            found = found or [Resource(PROGRAM, "true", Action.EXECUTE)]
        else:
            found = list(_of_file_tool(operation, arguments, files))
        if files.deletions.is_in_bulk():
            found.append(activity("delete-in-bulk"))
        if files.deletions.empties_tracked_file():
            found.append(activity("discard-changes"))
        return list(dict.fromkeys(found))

    async def call(self, invocation: Invocation) -> Any:
        raise Misconfigured("only a coding agent runs its own tools, through its hook")


def _of_file_tool(
    operation: Operation, arguments: Mapping[str, Any], files: FileResources
) -> Iterator[Resource]:
    name, cwd, search = operation.short_name, files.workspace.cwd, None
    if name == "Patch":
        uses = patched_files(arguments["patch"])
    elif name == "Glob":
        inner = os.path.expanduser(fixed_part(arguments["pattern"]) or "")  # noqa: PTH111
        uses = [FileUse(_path(str(Path(arguments.get("path", ""), inner)), cwd), Use.READ)]
    elif name == "Grep":
        shows_lines = arguments.get("output_mode") not in ("files_with_matches", "count")
        uses = [FileUse(_path(arguments.get("path", ""), cwd), Use.READ, shows_lines)]
        search = search_of_tool(arguments)
    else:
        path = _path(arguments["notebook_path" if name == "NotebookEdit" else "file_path"], cwd)
        uses = [FileUse(path, Use.READ if operation.action is Action.READ else Use.WRITE)]
    for use in uses:
        if len(use.word.text) > MAX_PATH_LENGTH:
            raise Refused(f"A path has at most {MAX_PATH_LENGTH} characters.")
        yield from files.of(use, frozenset([cwd]), search=search)
        yield from replaced(use.word, frozenset([cwd])) if name == "Write" else ()


def _path(given: str, cwd: str) -> Word:
    return Word(os.path.join(cwd, os.path.expanduser(given)))  # noqa: PTH111, PTH118


ADAPTER = CodingAdapter
