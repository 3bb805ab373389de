"""Claude Code's own tools. Unknown arguments are accepted, because new versions add some."""

from collections.abc import Mapping
from typing import Any

from reachgate.adapters.edits import with_edits
from reachgate.base.errors import Refused
from reachgate.base.text import N_
from reachgate.policy.declarations.tools import OperationSpec, ToolSpec

FOLDER = "cwd"
"""The argument in which the hook says where Claude Code is working."""


def client_tool(
    action: str, description: str, required: str = "", optional: str = "", **keys: Any
) -> OperationSpec:
    """One of a client's own tools. `required` and `optional` list its text arguments."""
    properties = {name: {"type": "string"} for name in f"{required} {optional}".split()}
    parameters = {
        "type": "object",
        "properties": properties,
        "required": required.split(),
        "additionalProperties": True,
    }
    return OperationSpec.model_validate(
        {"action": action, "description": description, "parameters": parameters, **keys}
    )


def _file(action: str, description: str, path: str, optional: str = "") -> OperationSpec:
    return client_tool(action, description, path, optional, resources=["path"], derived=True)


def _search(description: str, optional: str = "") -> OperationSpec:
    return _file("read", description, f"pattern {FOLDER}", f"path {optional}")


_BOOKKEEPING = (
    *("AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "TodoWrite", "ToolSearch"),
    *("TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskStop", "TaskUpdate"),
    *("ListAgents", "ListMcpResourcesTool"),
)
SHELL_TOOLS = ("Bash", "Monitor")
"""The operations that run a shell line."""
OPERATIONS = {
    "Read": _file("read", N_("Read a file."), "file_path"),
    "Write": _file("write", N_("Create or replace a file."), "file_path", "content"),
    "Edit": _file("write", N_("Change a part of a file."), "file_path", "old_string new_string"),
    "NotebookEdit": _file(
        "write", N_("Change a cell of a notebook."), "notebook_path", "new_source"
    ),
    "Glob": _search(N_("Find files by name.")),
    "Grep": _search(N_("Search in files."), "glob"),
    **{
        name: client_tool(
            "execute",
            N_("Run a shell line."),
            f"command {FOLDER}",
            resources=["program", "path", "variable"],
            derived=True,
            free_form=True,
        )
        for name in SHELL_TOOLS
    },
    "WebFetch": client_tool("read", N_("Fetch a page."), "url", "prompt", resources=["web"]),
    "WebSearch": client_tool("read", N_("Search the web."), "query", resources=["web"]),
    "Agent": client_tool(
        "execute", N_("Start a subagent."), "prompt", "subagent_type isolation", free_form=True
    ),
    "Skill": client_tool("execute", N_("Use a skill."), optional="skill", free_form=True),
    **{
        name: client_tool("execute", description, free_form=True)
        for name, description in (
            ("EnterWorktree", N_("Go on in a Git worktree.")),
            ("ExitWorktree", N_("Leave a Git worktree.")),
            ("ScheduleWakeup", N_("Go on later.")),
            ("SendMessage", N_("Write to another agent.")),
            ("Workflow", N_("Run a script of subagents.")),
        )
    },
    **{
        name: client_tool(
            "read", N_("Keep track of the work."), resources=["session"], free_form=True
        )
        for name in _BOOKKEEPING
    },
}
WITH_FOLDER = (*SHELL_TOOLS, "Glob", "Grep")
"""The operations that take `FOLDER`."""


def with_added(own: Mapping[str, OperationSpec], tool: ToolSpec) -> dict[str, OperationSpec]:
    """The built-in operations and those that the tool's file adds, which take any arguments."""
    anything = {"parameters": {"type": "object", "additionalProperties": True}}
    return {
        name: spec if spec.parameters else spec.model_copy(update=anything)
        for name, spec in with_edits(own, tool).items()
    }


def refuse_nul(arguments: Mapping[str, Any]) -> None:
    """Raises Refused for a NUL in an argument that names files."""
    names = ("command", "pattern", "path", "file_path", "notebook_path", "patch", FOLDER)
    if any("\0" in str(arguments.get(name, "")) for name in names):
        raise Refused("A command, a pattern or a path cannot hold a NUL.")
