"""The operations of a `files` tool."""

from typing import Any

from reachgate.adapters.edits import built_in
from reachgate.adapters.text import ONE_LINE, PAGE_PARAMETERS, limit_parameter
from reachgate.base.enums import Action
from reachgate.base.text import N_
from reachgate.policy.declarations.tools import OperationSpec

_PATH = {"type": "string", "description": "From the top folder, such as docs/plan.md."}
_FOLDER = {"type": "string", "default": ".", "description": "A folder, such as docs."}


def _operation(
    action: Action, description: str, *required: str, **properties: Any
) -> OperationSpec:
    paths = [name for name in properties if name in ("path", "source", "destination")]
    resources = [f"path:{{{name}}}" for name in paths]
    return built_in(action, description, properties, required, resources=resources)


OPERATIONS = {
    "read": _operation(Action.READ, N_("Read a text file."), "path", path=_PATH, **PAGE_PARAMETERS),
    "list": _operation(
        Action.READ,
        N_("List the files and folders in a folder."),
        path=_FOLDER,
        limit=limit_parameter(1000, 10_000),
        skip={"type": "integer", "minimum": 0},
    ),
    "search": _operation(
        Action.READ,
        N_("Find the lines that hold a text, in all files beneath a folder."),
        "text",
        text={"type": "string", "pattern": ONE_LINE, "maxLength": 4096},
        path=_FOLDER,
        ignore_case={"type": "boolean", "default": False, "description": "Also ignores accents."},
        limit=limit_parameter(100, 1000),
    ),
    "write": _operation(
        Action.WRITE,
        N_("Create a text file, or replace all of its content. Missing folders are made."),
        "path",
        "content",
        path=_PATH,
        content={"type": "string"},
    ),
    "move": _operation(
        Action.WRITE,
        N_("Move or rename a file or folder. The destination must not exist yet."),
        "source",
        "destination",
        source=_PATH,
        destination={"type": "string", "description": "The full new path, with the name."},
    ),
    "delete": _operation(
        Action.WRITE, N_("Delete a file, or a folder with all that is in it."), "path", path=_PATH
    ),
}
