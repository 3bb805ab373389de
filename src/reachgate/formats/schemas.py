"""Portable schemas: an operation's schema, in a form that every provider accepts.

A provider refuses a whole request for one schema that it dislikes. What cannot be respelt moves
into a description, where the model still reads it. The gateway enforces the original.

Complex patterns, top-level keywords such as `oneOf`, lengths over 1,000 and bounds beyond 2^53 move
to the description. Gemini also gets `x-tenant`, `a.b` and `2fa` as `x_tenant`, `a_b` and `arg_2fa`.
"""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from reachgate.base.errors import Refused
from reachgate.base.values import MAX_SAFE_INTEGER, to_json
from reachgate.formats.patterns import portable_pattern
from reachgate.policy.arguments.dialects import update_keywords
from reachgate.policy.arguments.shapes import Schema, Shape, referenced
from reachgate.policy.arguments.wire_names import rename

COMBINATORS = ("oneOf", "anyOf", "allOf")
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
# OpenAI and Anthropic refuse these at the top of a schema.
_BANNED_AT_TOP_LEVEL = (*COMBINATORS, "enum", "const", "not")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_MAX_COUNT = 1000
"""llama.cpp writes a rule for each repetition, and refuses a grammar with 2,000."""
_MAX_INLINED = 8
_ONE_SCHEMA = (
    *("items", "additionalProperties", "unevaluatedItems", "unevaluatedProperties"),
    *("not", "if", "then", "else", "contains", "contentSchema"),
)
_DROPPED = {
    *("$schema", "$id", "id", "$anchor", "$defs", "definitions", "$vocabulary"),
    *("$dynamicRef", "$dynamicAnchor", "$recursiveRef", "$recursiveAnchor", "components"),
}
# An older draft ignores a keyword that it does not know, so that can hold anything.
_KEYWORD_TYPES: dict[str, type] = {
    **dict.fromkeys(("description", "title", "format", "pattern", "$comment", "$ref"), str),
    **dict.fromkeys(("required", "enum", "examples", "prefixItems", *COMBINATORS), list),
    **dict.fromkeys(("properties", "patternProperties", "dependencies"), dict),
    **dict.fromkeys(("dependentRequired", "dependentSchemas"), dict),
    **dict.fromkeys(("deprecated", "readOnly", "writeOnly", "uniqueItems"), bool),
}


def portable(schema: Schema, wire_names: Mapping[str, str]) -> tuple[Schema, str]:
    """A new, portable schema, and a sentence for the tool's description if the schema lost any."""
    text, note = _portable_text(to_json([schema, dict(wire_names)]))
    return json.loads(text), note


@lru_cache(maxsize=2048)
def _portable_text(given: str) -> tuple[str, str]:
    schema, lifted = _Repair(*json.loads(given)).whole()
    note = f"The arguments must also fit this schema: {to_json(lifted)}" if lifted else ""
    return to_json(schema), note


def type_names(schema: Schema) -> list[Any]:
    types = schema.get("type", [])
    return types if isinstance(types, list) else [types]


def with_wire_names(value: Any, shape: Shape, wire_names: Mapping[str, str]) -> Any:
    """An example or a default, as a model would write it."""
    try:
        return rename(value, shape, wire_names)
    except Refused:  # It has one argument under both names.
        return value


class _Repair:
    """The repair of one schema. All that it refers to is gathered under `$defs`."""

    def __init__(self, root: Schema, wire_names: Mapping[str, str]) -> None:
        self._root, self._wire_names = root, wire_names
        self._names: dict[str, str] = {}
        """The name in `$defs` for each reference."""
        self._definitions: dict[str, Schema] = {}

    def whole(self) -> tuple[Schema, Schema]:
        """The schema, and the keywords that had to leave its top."""
        schema = self._node(self._inlined(self._root), ())
        while waiting := [
            ref for ref, name in self._names.items() if name not in self._definitions
        ]:
            for reference in waiting:
                self._define(reference, ())
        lifted = {key: schema.pop(key) for key in _BANNED_AT_TOP_LEVEL if key in schema}
        properties = self._branch_properties(lifted, _MAX_INLINED) | schema.get("properties", {})
        schema |= {"type": "object", "properties": properties}
        return schema | ({"$defs": self._definitions} if self._definitions else {}), lifted

    def _branch_properties(self, node: Schema, depth: int) -> Schema:
        """The properties that a node's combinators name, each with all the forms it can have."""
        forms: dict[str, list[Schema]] = {}
        for branch in (branch for key in COMBINATORS for branch in node.get(key, ()) if depth):
            own = self._definitions.get(branch.get("$ref", "").rpartition("/")[2], branch)
            found = self._branch_properties(own, depth - 1) | own.get("properties", {})
            for name, form in found.items():
                if form not in forms.setdefault(name, []):
                    forms[name].append(form)
        return {name: {"anyOf": each} if each[1:] else each[0] for name, each in forms.items()}

    def _target(self, reference: Any) -> Schema:
        try:
            target = referenced(self._root, reference)
        except LookupError:
            return {}
        return target if isinstance(target, dict) else {}

    def _inlined(self, node: Schema) -> Schema:
        """A node with its target in place of its `$ref`."""
        for _ in range(_MAX_INLINED):
            if "$ref" in node:
                own = {key: value for key, value in node.items() if key != "$ref"}
                target = self._target(node["$ref"])
                node = target | own
                if all(isinstance(each.get("properties"), dict) for each in (target, own)):
                    node["properties"] = target["properties"] | own["properties"]
        return {key: value for key, value in node.items() if key != "$ref"}

    def _define(self, reference: str, required_in: tuple[str, ...]) -> None:
        if (name := self._names[reference]) not in self._definitions:
            self._definitions[name] = {}
            self._definitions[name] = self._node(self._target(reference), (*required_in, reference))

    def _reference(self, node: Schema, required_in: tuple[str, ...]) -> Schema:
        """Repair a `$ref`.

        Gemini refuses a loop of references that are all required, and keywords beside one.
        """
        reference = node["$ref"]
        target = self._target(reference)
        kept: Schema = {key: node[key] for key in ("description", "default") if key in node}
        beside = {key: node[key] for key in node if key not in (*kept, "$ref", "title")}
        if not target or reference in required_in:
            outline = {key: target[key] for key in ("type", "description") if key in target}
            return self._node(outline | beside | kept, ())
        if reference not in self._names:
            name = re.sub(r"[^A-Za-z0-9_]+", "_", reference.rpartition("/")[2]).strip("_") or "top"
            is_taken = name in self._names.values()
            self._names[reference] = f"{name}-{len(self._names)}" if is_taken else name
        if 0 < len(required_in) < _MAX_INLINED:
            self._define(reference, required_in)
        return _described({"$ref": f"#/$defs/{self._names[reference]}", **kept}, beside)

    def _node(self, given: Any, required_in: tuple[str, ...]) -> Schema:
        """`required_in` has the definitions that no value can fit without a value here."""
        if not isinstance(given, dict):
            return {"not": {}} if given is False else {}
        node: Schema = {
            key: value
            for key, value in given.items()
            if key not in _DROPPED and isinstance(value, _KEYWORD_TYPES.get(key, object))
        }
        if self._wire_names:
            self._rename_in_values(node, Shape(self._root, [given]))
        if "$ref" in node:
            return self._reference(node, required_in)
        _update_draft(node)
        for key in (key for key in _ONE_SCHEMA if key in node):
            if key.endswith("Properties") and isinstance(node[key], bool):
                continue
            node[key] = self._node(node[key], ())
        for key in (key for key in (*COMBINATORS, "prefixItems") if key in node):
            node[key] = [self._node(each, required_in) for each in node[key]]
        self._repair_object(node, required_in)
        if "array" in type_names(node):
            node.setdefault("items", {})
        return _described(node, self._take_unsupported(node))

    def _rename_in_values(self, node: Schema, shape: Shape) -> None:
        for key in node.keys() & {"default", "const", "example"}:
            node[key] = with_wire_names(node[key], shape, self._wire_names)
        for key in node.keys() & {"enum", "examples"}:
            node[key] = [with_wire_names(each, shape, self._wire_names) for each in node[key]]

    def _wire(self, name: Any) -> str:
        return self._wire_names.get(str(name), str(name))

    def _repair_object(self, node: Schema, required_in: tuple[str, ...]) -> None:
        required = node.get("required", [])
        if "properties" in node:
            node["properties"] = {
                self._wire(name): self._property(name, each, required_in * (name in required))
                for name, each in node["properties"].items()
                if each is not False
            }
        if required:
            node["required"] = list(map(self._wire, required))
        for key in sorted(node.keys() & {"dependentRequired", "dependentSchemas"}):
            node[key] = {
                self._wire(name): list(map(self._wire, each))
                if isinstance(each, list)
                else self._node(each, ())
                for name, each in node[key].items()
            }
        if patterns := node.get("patternProperties"):
            node["patternProperties"] = {p: self._node(each, ()) for p, each in patterns.items()}

    def _property(self, name: str, given: Any, required_in: tuple[str, ...]) -> Schema:
        node = self._node(given, required_in)
        if name in self._wire_names:
            node["description"] = f"{name}: {node.get('description', '')}".removesuffix(": ")
        return node

    def _take_unsupported(self, node: Schema) -> Schema:
        """Remove and return the keywords that some provider cannot compile."""
        limits = dict.fromkeys(_COUNTS, _MAX_COUNT) | dict.fromkeys(BOUNDS, MAX_SAFE_INTEGER)
        keys = [key for key in limits if key in node and abs(node[key]) > limits[key]]
        if "pattern" in node:
            if pattern := portable_pattern(node["pattern"]):
                node["pattern"] = pattern
            else:
                keys.append("pattern")
        if any(portable_pattern(each) != each for each in node.get("patternProperties", ())):
            keys.append("patternProperties")
            node["additionalProperties"] = True
        if "propertyNames" in node:
            names = node["propertyNames"]
            if self._wire_names or self._node(names, ()) != names:
                keys.append("propertyNames")
        if node.get("enum") == []:
            keys.append("enum")
        return {key: node.pop(key) for key in keys}


def _described(node: Schema, keywords: Schema) -> Schema:
    """The node, with a description that states keywords which it no longer has."""
    if keywords:
        said = f"It must also fit: {to_json(keywords)}"
        node["description"] = f"{node.get('description', '')} {said}".strip()
    return node


def _update_draft(node: Schema) -> None:
    """Write the forms of drafts 4 to 2019-09 as 2020-12 does. Anthropic takes no other."""
    update_keywords(node)
    for key in node.keys() & {*BOUNDS, *_COUNTS}:
        if type(node[key]) not in (int, float):
            del node[key]
    members = node.get("prefixItems", [])
    if node.get("items") is False:
        node["maxItems"], node["items"] = min(len(members), node.get("maxItems", len(members))), {}
    if members and node.get("maxItems", len(members) + 1) <= len(members):
        # Some providers read only `items`. No item is past the tuple, so this forbids nothing.
        forms = [each for index, each in enumerate(members) if each not in members[:index]]
        node["items"] = {"anyOf": forms} if forms[1:] else forms[0]
