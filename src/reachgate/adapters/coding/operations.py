"""The operations of a `coding` tool, and the types of resource that they touch."""

from reachgate.adapters.claude_code import operations as claude_code
from reachgate.adapters.claude_code.operations import FOLDER, SHELL_TOOLS, client_tool
from reachgate.base.enums import Action
from reachgate.base.text import N_
from reachgate.policy.declarations.tools import OperationSpec
from reachgate.policy.resources import FILE, PATH, PROGRAM, Resource

WORKSPACE = "workspace"
"""The argument in which the hook lists the folders that the user has opened."""

COMMAND = "command"
ACTIVITY = "activity"
UNKNOWN = "unknown"
VARIABLE = "variable"
OUTSIDE = "outside"
TEMPORARY = "temporary"
DELETED = "deleted"

_OF_FILES = [PATH, FILE, OUTSIDE, TEMPORARY, DELETED, ACTIVITY, UNKNOWN]
_OF_LINES = [PROGRAM, COMMAND, VARIABLE, *_OF_FILES]


def _in_workspace(spec: OperationSpec, types: list[str]) -> OperationSpec:
    written = spec.model_dump(exclude_unset=True)
    parameters = written["parameters"]
    parameters["properties"] |= {
        FOLDER: {"type": "string"},
        WORKSPACE: {"type": "array", "items": {"type": "string"}},
    }
    parameters["required"] = list(dict.fromkeys([*parameters["required"], FOLDER]))
    return OperationSpec.model_validate(written | {"resources": types, "derived": True})


OPERATIONS = {
    **{
        name: _in_workspace(spec, _OF_LINES if name in SHELL_TOOLS else _OF_FILES)
        if spec.derived
        else spec
        for name, spec in claude_code.OPERATIONS.items()
    },
    "Patch": _in_workspace(
        client_tool("write", N_("Add, change or delete files."), "patch"), _OF_FILES
    ),
    "Other": client_tool(
        "execute", N_("Use any other tool."), "tool", resources=["tool:{tool}"], free_form=True
    ),
}
WITH_WORKSPACE = tuple(name for name, spec in OPERATIONS.items() if spec.derived)
"""The operations that take `FOLDER` and `WORKSPACE`."""


def activity(name: str) -> Resource:
    """The resource for something that a call does, which no one flag or file name says."""
    return Resource(ACTIVITY, name, Action.EXECUTE)


def unknown(cause: str) -> Resource:
    """The resource for a part of a call whose effect cannot be told."""
    return Resource(UNKNOWN, cause, Action.EXECUTE)
