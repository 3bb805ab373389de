"""Repairs an imported schema, so that one mistake in it does not cost the whole operation."""

import contextlib
import copy
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from reachgate.base.values import parse_json, to_json
from reachgate.policy.arguments.dialects import (
    SCHEMA_MAPS,
    compiles,
    subschemas,
    update_keywords,
    usable_pattern,
)
from reachgate.policy.arguments.shapes import Schema, Shape, referenced
from reachgate.policy.arguments.validation import validator

_PYTHON_TYPES = {
    **{"str": "string", "int": "integer", "float": "number", "bool": "boolean"},
    **{"list": "array", "dict": "object", "none": "null"},
}
_DELIMITED_PATTERN = re.compile(r"/(\^.*)/([gimsu]*)")
_DROPPED_IF_INVALID = (
    *("type", "enum", "format", "pattern", "multipleOf", "uniqueItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
    *("title", "description", "examples", "deprecated", "readOnly", "writeOnly", "$id"),
)


def usable_schema(given: Schema) -> tuple[Schema, list[str]]:
    """A schema that the gateway can check, and the invalid keywords that it had to drop."""
    root, dropped = copy.deepcopy(given), list[str]()
    if isinstance(root.get("type"), list) and "object" in root["type"]:
        root["type"] = "object"
    if not compiles(root):
        for node in subschemas(root):
            _update(node)
            dropped += _drop_invalid(node)
    if not compiles(root):
        for node in (node for node in subschemas(root) if "$ref" in node):
            try:
                referenced(root, node["$ref"])
            except LookupError:
                del node["$ref"]
                dropped.append("$ref")
    for node in subschemas(root):
        repair_unsatisfiable(node)
    _declare_required(root)
    _drop_invalid_defaults(root)
    return root, list(dict.fromkeys(dropped))


def repair_unsatisfiable(node: Schema) -> None:
    """Rewrite an `enum` or a `pattern` that no value could fit, as its author meant it."""
    if found := _DELIMITED_PATTERN.fullmatch(str(node.get("pattern"))):  # As in `/^[a-z]+$/i`.
        flags = "".join(sorted({"i", "m", "s"} & set(found[2])))
        inner = f"(?{flags}){found[1]}" if flags else found[1]
        node["pattern"] = usable_pattern(inner) or node["pattern"]
    members, name = node.get("enum"), node.get("type")
    if not (members and isinstance(members, list)):
        return
    if name == "array" and not any(isinstance(each, list) for each in members):
        if isinstance(items := node.get("items", {}), dict):
            node["items"] = {"enum": node.pop("enum")} | items
    elif name == "string":
        node["enum"] = _unique(to_json(m) if isinstance(m, int | float) else m for m in members)
    elif name in ("integer", "number", "boolean") and all(type(each) is str for each in members):
        with contextlib.suppress(ValueError):
            node["enum"] = list(map(parse_json, members))


def _unique(values: Iterator[Any]) -> list[Any]:
    return list({to_json(value): value for value in values}.values())


def _update(node: Schema) -> None:
    """Write one node of an older draft, or of a careless generator, in draft 2020-12."""
    for key, value in list(node.items()):
        is_empty_list = value == [] and key in (*SCHEMA_MAPS, "allOf", "anyOf", "oneOf")
        if key == "$schema" or is_empty_list or (value is None and key not in ("default", "const")):
            del node[key]
    fields = node.get("properties", {})
    if isinstance(fields.get("required"), list):  # It is one level too deep.
        node["required"] = [*node.get("required", ()), *fields.pop("required")]
    if isinstance(reference := node.get("$ref"), str):  # Generators do not escape `#/$defs/A[B]`.
        node["$ref"] = quote(reference, safe="#/%$:~")
    fields |= {name: {"type": each} for name, each in fields.items() if isinstance(each, str)}
    _update_required(node)
    if isinstance(types := node.get("type"), str | list):
        _update_type(node, [types] if isinstance(types, str) else types)
    if isinstance(pattern := node.get("pattern"), str):
        node["pattern"] = usable_pattern(pattern) or pattern
    update_keywords(node)


def _update_required(node: Schema) -> None:
    """Move draft 3's `required: true` from each property to its object's list."""
    if isinstance(node.get("required"), bool):
        del node["required"]  # The object that holds the node has read it.
    fields = node.get("properties", {}).items()
    marked = [name for name, f in fields if isinstance(f, dict) and f.get("required") is True]
    if isinstance(listed := node.get("required", []), list) and (listed or marked):
        node["required"] = list(dict.fromkeys([*listed, *marked]))


def _update_type(node: Schema, given: list[object]) -> None:
    """Convert draft 3's type `any`, and the Python type names that some servers use."""
    lowered = (str(name).lower() for name in given)
    names = list(dict.fromkeys(_PYTHON_TYPES.get(name, name) for name in lowered))
    if "any" in names:
        del node["type"]
    else:
        node["type"] = names[0] if len(names) == 1 else names


def _drop_invalid(node: Schema) -> Iterator[str]:
    for key in _DROPPED_IF_INVALID:
        if key in node and not compiles({key: node[key]}):
            del node[key]
            yield key


def _declare_required(root: Schema) -> None:
    """Add each required property that no schema names. The gateway would refuse it as unknown."""
    objects = [node for node in subschemas(root) if isinstance(node.get("properties"), dict)]
    declared = {name for node in objects for name in node["properties"]}
    for node in (node for node in objects if isinstance(node.get("required"), list)):
        if not node.keys() & {"additionalProperties", "patternProperties"}:
            node["properties"] |= {name: {} for name in node["required"] if name not in declared}


def _drop_invalid_defaults(root: Schema) -> None:
    """Drop invalid defaults. The gateway fills in and checks each, so calls would fail.

    A call cannot just skip it. There it may be the user's tighter limit that refuses the default,
    and the server would then apply a value that the user has ruled out.
    """
    shared = {k: root[k] for k in ("$schema", "$defs", "definitions", "properties") if k in root}
    for schema in list(subschemas(root)):
        if "default" not in schema:
            continue
        default = schema["default"]
        if default is None and "null" not in Shape(root, [schema]).types:
            continue  # It is never filled in.
        with contextlib.suppress(ValueError):  # The schema is unusable, which the import reports.
            if not validator(shared | {"allOf": [schema]}).is_valid(default):
                del schema["default"]
