"""The tools of coding agents, in whichever repository they work."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from reachgate.adapters.base import Adapter, Invocation, Site
from reachgate.adapters.claude_code.lines import parse_line
from reachgate.adapters.claude_code.operations import FOLDER, SHELL_TOOLS, with_added
from reachgate.adapters.coding.operations import COMMAND, FILE, OPERATIONS, UNKNOWN
from reachgate.adapters.errors import Misconfigured
from reachgate.base.enums import Action
from reachgate.base.errors import Refused
from reachgate.policy.declarations.tools import OperationSpec
from reachgate.policy.operations import Operation
from reachgate.policy.resources import PATH, PROGRAM, Resource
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
        if operation.short_name not in SHELL_TOOLS:
            path = Path(arguments[FOLDER], arguments.get("file_path", "")).resolve()
            check_path(path, False)
            file = Resource(FILE, str(path), operation.action)
            name = os.path.relpath(path, arguments[FOLDER]).replace("../", "")
            return [Resource(PATH, name, operation.action, parts=(file,))]
        try:
            line = parse_line(arguments["command"], arguments[FOLDER])
        except Refused as refusal:
            return [Resource(UNKNOWN, refusal.message, Action.EXECUTE)]
        found = []
        for command in line.commands:
            words = [command.program, *(word.written for word in command.arguments[:4])]
            names = (" ".join(words[:n]).replace("..", "_") for n in range(1, len(words) + 1))
            parts = tuple(Resource(COMMAND, name, Action.EXECUTE) for name in names)
            found.append(Resource(PROGRAM, command.program, Action.EXECUTE, parts=parts))
        return found

    async def call(self, invocation: Invocation) -> Any:
        raise Misconfigured("only a coding agent runs its own tools, through its hook")


def only_reads(operation: str, arguments: Mapping[str, Any]) -> bool:
    """Whether a call plainly only reads, inside the workspace. `operation` is the short name."""
    return operation in SHELL_TOOLS and arguments.get("command") in ("git status", "ls", "pwd")


ADAPTER = CodingAdapter
