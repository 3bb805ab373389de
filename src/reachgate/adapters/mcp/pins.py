"""Pins: the digest of what a definition means, which the order of a set does not change."""

import copy
import hashlib
from collections.abc import Mapping
from typing import Any

from reachgate.adapters.mcp import definitions
from reachgate.adapters.mcp.definitions import DefinitionKind, Listing
from reachgate.base.values import Json, canonical
from reachgate.policy.arguments.dialects import subschemas
from reachgate.policy.operations import Operation

_SETS = ("required", "enum", "type", "examples", "allOf", "anyOf", "oneOf")
_MAPS_OF_SETS = ("dependentRequired", "dependencies")


def digest(kind: DefinitionKind, item: Json) -> str:
    return _digest(_meaning(definitions.lasting(kind, item)))


def matches(kind: DefinitionKind, item: Json, pinned: object, written: Mapping[str, Any]) -> bool:
    """Whether an item means what was pinned. `written` has the operation's definition.

    0.1.0 took the digest of the item as it came, in the order that the tool's file still shows.
    """
    if (meant := digest(kind, item)) == pinned:
        return True
    item = definitions.lasting(kind, item)
    model = {**(written.get("definition") or {}), "inputSchema": written.get("parameters")}
    reordered = _ordered_like(item, model)
    return _digest(item) == pinned or (
        _digest(reordered) == pinned and digest(kind, reordered) == meant
    )


def has_changed(listing: Listing, operation: Operation) -> bool:
    """Whether the server's definition is not the pinned one. False if there is no digest."""
    binding = operation.spec.model_extra or {}
    key, pinned = definitions.key_of(operation), binding.get("digest")
    if pinned is None or key not in listing.items:
        return pinned is not None
    if (key, pinned) not in listing.compared:
        written = {**binding, "parameters": operation.spec.parameters}
        listing.compared[key, pinned] = matches(listing.kind, listing.items[key], pinned, written)
    return not listing.compared[key, pinned]


def _digest(value: Any) -> str:
    return "sha256:" + hashlib.sha256(canonical(value).encode()).hexdigest()[:32]


def _meaning(item: Json) -> Json:
    """A copy of a definition, with one spelling for all that means the same."""
    item = {key: copy.deepcopy(value) for key, value in item.items() if value not in (None, {}, [])}
    for key in ("inputSchema", "outputSchema"):
        schemas = list(subschemas(item.get(key)))
        for schema in reversed(schemas):  # A list is sorted after the lists inside it.
            _sort_sets(schema)
    for key in item.keys() & {"annotations", "icons", "_meta", "arguments"}:
        item[key] = _unordered(item[key])
    return item


def _sort_sets(schema: Json) -> None:
    if isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"]]
    if schema.get("required") == []:
        del schema["required"]
    for key in schema.keys() & _SETS:
        schema[key] = _sorted(schema[key])
    for key in _MAPS_OF_SETS:
        if isinstance(schema.get(key), dict):
            schema[key] = {name: _sorted(names) for name, names in schema[key].items()}


def _sorted(value: Any) -> Any:
    return sorted(value, key=canonical) if isinstance(value, list) else value


def _unordered(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unordered(item) for key, item in value.items()}
    return _sorted(list(map(_unordered, value))) if isinstance(value, list) else value


def _ordered_like(value: Any, model: Any) -> Any:
    """The value, with the model's order in each list that has the same items."""
    if isinstance(value, dict) and isinstance(model, dict):
        return {key: _ordered_like(item, model.get(key)) for key, item in value.items()}
    return model if canonical(_unordered(value)) == canonical(_unordered(model)) else value
