"""Claude Code's own tools. Unknown arguments are accepted, because new versions add some."""

from typing import Any

from reachgate.policy.declarations.tools import OperationSpec

FOLDER = "cwd"
"""The argument in which the hook says where Claude Code is working."""


def _operation(
    action: str, description: str, required: str = "", optional: str = "", **keys: Any
) -> OperationSpec:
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
    return _operation(action, description, path, optional, resources=["path"], derived=True)


def _search(description: str, optional: str = "") -> OperationSpec:
    return _file("read", description, f"pattern {FOLDER}", f"path {optional}")


_BOOKKEEPING = (
    *("AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "TodoWrite", "ToolSearch"),
    *("TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskStop", "TaskUpdate"),
)
OPERATIONS = {
    "Read": _file("read", "Read a file.", "file_path"),
    "Write": _file("write", "Create or replace a file.", "file_path", "content"),
    "Edit": _file("write", "Change a part of a file.", "file_path", "old_string new_string"),
    "NotebookEdit": _file("write", "Change a cell of a notebook.", "notebook_path", "new_source"),
    "Glob": _search("Find files by name."),
    "Grep": _search("Search in files.", "glob"),
    "Bash": _operation(
        "execute",
        "Run a shell line.",
        f"command {FOLDER}",
        resources=["program", "path", "variable"],
        derived=True,
        free_form=True,
    ),
    "WebFetch": _operation("read", "Fetch a page.", "url", "prompt", resources=["web"]),
    "WebSearch": _operation("read", "Search the web.", "query", resources=["web"]),
    "Agent": _operation(
        "execute", "Start a subagent.", "prompt", "subagent_type isolation", free_form=True
    ),
    "Skill": _operation("execute", "Use a skill.", optional="skill", free_form=True),
    **{
        name: _operation("read", "Keep track of the work.", resources=["session"], free_form=True)
        for name in _BOOKKEEPING
    },
}
WITH_FOLDER = ("Bash", "Glob", "Grep")
"""The operations that take `FOLDER`."""
