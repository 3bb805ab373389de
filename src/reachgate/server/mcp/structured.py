"""Structured content, which some clients show to the model in place of a result's text."""

import contextlib
from typing import Any

from reachgate.base.values import MAX_SAFE_INTEGER, Json, big_integers_as_text
from reachgate.formats.patterns import is_javascript_pattern
from reachgate.formats.schemas import COMBINATORS, type_names
from reachgate.policy.arguments.dialects import SCHEMA_MAPS, compiles, subschemas
from reachgate.policy.arguments.shapes import referenced

NOTE_KEY = "reachgate_note"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
_NOTE = {NOTE_KEY: {"type": "string"}}
_OTHER_PROPERTIES = ("additionalProperties", "unevaluatedProperties")
_VALUES = ("const", "enum", "default", "examples", "example")


def with_note(structured: Any, note: str) -> Any:
    """Structured content with the note first, so that a client which cuts it keeps the note."""
    if not note or not isinstance(structured, dict):
        return structured
    return {NOTE_KEY: note, **structured} | {NOTE_KEY: note}


def output_schema(schema: Any) -> Json | None:
    """A tool's output schema that also fits a note, and text in place of a large number.

    It is None if a client could not compile it. Clients would then refuse the whole list of tools.
    """
    if not _suits_clients(schema):
        return None
    shown: Json = _numbers_or_text(schema, declared_only=False)
    for name, field in shown.get("properties", {}).items():
        if isinstance(field, bool):  # The TypeScript SDK takes only an object here.
            shown["properties"][name] = {} if field else {"not": {}}
    waiting, seen = [shown], set[int]()
    while waiting:  # Through each schema that describes the whole object.
        if not isinstance(part := waiting.pop(), dict) or id(part) in seen:
            continue
        seen.add(id(part))
        if any(part.get(key, True) is not True for key in _OTHER_PROPERTIES):
            part["properties"] = part.get("properties", {}) | _NOTE
        for key in ("propertyNames", "maxProperties"):
            part.pop(key, None)
        waiting += (b for key in COMBINATORS if isinstance(part.get(key), list) for b in part[key])
        with contextlib.suppress(LookupError):
            waiting.append(referenced(shown, part["$ref"]))
    return shown


def _suits_clients(schema: Any) -> bool:
    """The Python SDK reads a schema in its own draft. The TypeScript SDK reads it in draft 7."""
    if not (
        isinstance(schema, dict) and all(map(compiles, (schema, schema | {"$schema": DRAFT_7})))
    ):
        return False
    for node in subschemas(schema):
        patterns = [node.get("pattern", ""), *node.get("patternProperties", ())]
        has_stray_keyword = "id" in node or ("nullable" in node and "type" not in node)
        if has_stray_keyword or not all(map(is_javascript_pattern, patterns)):
            return False
    return True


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
