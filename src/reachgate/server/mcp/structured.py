"""Structured content, which some clients show to the model in place of a result's text."""

import contextlib
from typing import Any

from reachgate.base.values import MAX_SAFE_INTEGER, Json, big_integers_as_text
from reachgate.formats.schemas import COMBINATORS, type_names
from reachgate.policy.arguments.dialects import SCHEMA_MAPS
from reachgate.policy.arguments.shapes import referenced

NOTE_KEY = "reachgate_note"
_NOTE = {NOTE_KEY: {"type": "string"}}
_OTHER_PROPERTIES = ("additionalProperties", "unevaluatedProperties")
_VALUES = ("const", "enum", "default", "examples", "example")


def with_note(structured: Any, note: str) -> Any:
    """Structured content with the note first, so that a client which cuts it keeps the note."""
    if not note or not isinstance(structured, dict):
        return structured
    return {NOTE_KEY: note, **structured} | {NOTE_KEY: note}


def output_schema(schema: Json) -> Json:
    """A tool's output schema that also fits a note, and text in place of a large number."""
    shown: Json = _numbers_or_text(schema, declared_only=False)
    waiting, seen = [shown], set[int]()
    while waiting:  # Through each schema that describes the whole object.
        if not isinstance(part := waiting.pop(), dict) or id(part) in seen:
            continue
        seen.add(id(part))
        if any(part.get(key, True) is not True for key in _OTHER_PROPERTIES):
            own = part.get("properties")  # PHP writes an empty object as a list.
            part["properties"] = (own if isinstance(own, dict) else {}) | _NOTE
        for key in ("propertyNames", "maxProperties"):
            part.pop(key, None)
        waiting += (b for key in COMBINATORS if isinstance(part.get(key), list) for b in part[key])
        with contextlib.suppress(LookupError):
            waiting.append(referenced(shown, part["$ref"]))
    return shown


def input_schema(schema: Json) -> Json:
    """An input schema in which an integer that is declared to have 64 bits can be text too."""
    shown: Json = _numbers_or_text(schema, declared_only=True)
    return shown


def _numbers_or_text(node: Any, *, declared_only: bool) -> Any:
    def change(inner: Any) -> Any:
        return _numbers_or_text(inner, declared_only=declared_only)

    if not isinstance(node, dict):
        return list(map(change, node)) if isinstance(node, list) else node
    changed = {
        key: {name: change(each) for name, each in value.items()}
        if key in SCHEMA_MAPS and isinstance(value, dict)
        else value
        if key in _VALUES
        else change(value)
        for key, value in node.items()
    }
    if changed.get("oneOf") != node.get("oneOf") and "anyOf" not in node:
        changed["anyOf"] = changed.pop("oneOf")  # Text may now fit two of them.
    for key in changed.keys() & {"enum", "const"}:
        changed[key] = big_integers_as_text(changed[key])
    types = type_names(node)
    is_wanted = not declared_only or (
        node.get("format") in ("int64", "uint64") and "x-mcp-header" not in node
    )
    has_large_choices = any(changed.get(key) != node.get(key) for key in ("enum", "const"))
    is_number = "integer" in types or "number" in types
    if (
        is_number
        and "string" not in types
        and (has_large_choices or (is_wanted and _is_open(node)))
    ):
        changed["type"] = [*types, "string"]
    return changed


def _is_open(node: Json) -> bool:
    """Whether a number's schema allows values that a double would round."""
    bounds = node.get("minimum"), node.get("maximum")
    is_bounded = all(isinstance(b, int | float) and abs(b) <= MAX_SAFE_INTEGER for b in bounds)
    return not (is_bounded or node.keys() & {"enum", "const"})
