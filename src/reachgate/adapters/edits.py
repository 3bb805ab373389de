"""Built-in operations. A tool's file may edit them, but not their parameters or resources."""

from collections.abc import Iterable, Mapping
from typing import Any

from reachgate.adapters.errors import Unusable
from reachgate.base.enums import Action
from reachgate.base.text import did_you_mean, quote, series
from reachgate.policy.arguments.shapes import Schema
from reachgate.policy.declarations.tools import OperationSpec, ToolSpec


def built_in(
    action: Action, description: str, properties: Schema, required: Iterable[str], **keys: Any
) -> OperationSpec:
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return OperationSpec.model_validate(
        {"action": action, "description": description, "parameters": parameters, **keys}
    )


def with_edits(own: Mapping[str, OperationSpec], tool: ToolSpec) -> dict[str, OperationSpec]:
    """Return an adapter's operations as the tool's file edits them, and those the file adds."""
    operations = {**own, **tool.operations}
    for name in own.keys() & tool.operations.keys():
        edit = tool.operations[name]
        changes = {key: getattr(edit, key) for key in edit.model_fields_set}
        operations[name] = own[name].model_copy(update=changes)
    return operations


def only_edits(own: Mapping[str, OperationSpec], tool: ToolSpec) -> dict[str, OperationSpec]:
    """Like `with_edits`, but the file may not add operations. Raises Unusable."""
    for name, edit in tool.operations.items():
        if name not in own:
            hint = did_you_mean(name, own) or f" It has {series(own, 'and')}."
            message = f"A {tool.adapter} tool has no operation {quote(name)}.{hint}"
            raise Unusable(message, "operations", name)
        reject_shape_edits(name, edit)
    return with_edits(own, tool)


def reject_shape_edits(name: str, edit: OperationSpec) -> None:
    """Reject an edit to parameters or resources: the call that ran would not be the one checked."""
    for key in ("parameters", "resources", "derived"):
        if key in edit.model_fields_set:
            message = f"{name} brings its own {key}. To narrow it, use a rule's constraints."
            raise Unusable(message, "operations", name, key)
