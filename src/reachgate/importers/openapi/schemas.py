"""OpenAPI's schemas as the JSON Schema of one operation's parameters.

`oneOf` becomes `anyOf`. `readOnly` fields are left out, unless an `allOf` or the example needs
them. If an example disagrees with its schema, both are accepted, but an `enum`, a `pattern` or a
bound is never widened. An invalid keyword is left out, with a note. A `$ref` is written in place,
or under `$defs` if it is shared or cyclic. Before OpenAPI 3.1, a type or a limit beside a `$ref` is
ignored. A base schema with a `discriminator` also accepts the fields of the schemas that extend it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from reachgate.base.text import quote
from reachgate.importers.openapi.document import MISSING_SCHEMA, OpenApiDocument, Skipped, one_line
from reachgate.importers.openapi.fields import MAX_DEPTH, RequestFields
from reachgate.importers.schemas import repair_unsatisfiable
from reachgate.policy.arguments.dialects import is_nullable, or_null, usable_pattern
from reachgate.policy.arguments.shapes import ANY_TYPE, Schema

_INLINE_DEPTH = 12
_SINGLE_SCHEMAS = (
    "items",
    "additionalProperties",
    "not",
    "if",
    "then",
    "else",
    "contains",
    "propertyNames",
)
_SCHEMA_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_SCHEMA_MAPS = ("properties", "patternProperties")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_KEPT = (
    *("type", "enum", "const", "format", "minLength", "maxLength", "minItems", "maxItems"),
    *("uniqueItems", "minProperties", "maxProperties", "dependentRequired"),
)


class Schemas:
    """Converts schemas. One that is used once is inlined, and any other goes under `$defs`.

    So cycles end, and the result is no larger than the part of the document that it comes from.
    """

    def __init__(self, document: OpenApiDocument, notes: list[str]) -> None:
        self._document = document
        self._notes = notes
        self.request_fields = RequestFields(document)
        self._uses: Counter[str] = Counter()
        self._names: dict[str, str] = {}
        self._pending: list[str] = []

    def parameters(self, properties: dict[str, Any], required: list[str]) -> Schema:
        """The JSON Schema of an operation's arguments. Raises Skipped."""
        self._count({"properties": properties})
        converted: Schema = {
            "type": "object",
            "properties": {name: self._convert(field, 1) for name, field in properties.items()},
            **({"required": required} if required else {}),
        }
        definitions = {}
        while self._pending:
            reference = self._pending.pop(0)
            definitions[self._names[reference]] = self._convert(self._document.target(reference), 0)
        return converted | {"$defs": definitions} if definitions else converted

    def fields(self, schema: Any, depth: int = 0) -> tuple[dict[str, Any], list[str]] | None:
        """The properties and the required names of a plain object. None for any other schema."""
        schema = self._document.follow(schema)
        types = schema.get("type", "object")
        is_object = "object" in types if isinstance(types, list) else types == "object"
        is_open = schema.get("additionalProperties", False) is not False
        branches = schema.keys() & {"oneOf", "anyOf", "if", "not", "patternProperties"}
        if not is_object or is_open or branches or depth > _INLINE_DEPTH:
            return None
        properties, required = self.request_fields.of(schema)
        for part in schema.get("allOf", ()):
            if (inner := self.fields(part, depth + 1)) is None:
                return None
            for name, field in inner[0].items():
                both = name in properties and properties[name] != field
                properties[name] = {"allOf": [properties[name], field]} if both else field
            required += inner[1]
        return properties, required

    def _count(self, schema: Any) -> None:
        waiting = [schema]
        while waiting:
            if isinstance(schema := waiting.pop(), dict):
                waiting += _subschemas(schema)
                if "$ref" in schema:
                    target = self._document.target(schema["$ref"])
                    if target is MISSING_SCHEMA:
                        self._notes.append(f"{quote(schema['$ref'])}, which is not in the document")
                    self._uses[schema["$ref"]] += 1
                    waiting += [target] if self._uses[schema["$ref"]] == 1 else []

    def _convert(self, schema: Any, depth: int) -> Any:
        if not isinstance(schema, dict):
            return schema if isinstance(schema, bool) else {}
        if depth > MAX_DEPTH:
            raise Skipped(f"a schema is nested more than {MAX_DEPTH} levels deep")
        converted = self._scalar_keywords(schema)
        properties, required = self.request_fields.of(schema)
        inner = {**schema, "properties": properties}
        for key in filter(inner.get, _SCHEMA_MAPS):
            converted[key] = {n: self._convert(item, depth + 1) for n, item in inner[key].items()}
        converted |= {"required": required} if required else {}
        converted |= {
            key: self._convert(schema[key], depth + 1) for key in _SINGLE_SCHEMAS if key in schema
        }
        if converted.get("additionalProperties") is False and self.request_fields.is_extended(
            schema
        ):
            del converted["additionalProperties"]  # The gateway refuses what no schema names.
        for key in filter(schema.get, _SCHEMA_LISTS):
            # Real documents list alternatives that overlap, and `oneOf` would refuse valid values.
            loose = key == "oneOf" and "anyOf" not in schema
            converted["anyOf" if loose else key] = [
                self._convert(s, depth + 1) for s in schema[key]
            ]
        repair_unsatisfiable(converted)
        if "$ref" in schema:
            converted = self._with_target(converted, schema["$ref"], depth)
        return or_null(converted) if is_nullable(schema) else converted

    def _scalar_keywords(self, schema: Schema) -> Schema:
        """The keywords that hold no schema."""
        own = {key: schema[key] for key in _KEPT if key in schema}
        if isinstance(own.get("type"), str) and own["type"] not in ANY_TYPE:
            self._notes.append(f"the unknown type {quote(own.pop('type'))}")
        for key in _BOUNDS:
            if isinstance(schema.get(key), str):
                self._notes.append(f"the invalid {quote(key)}")
            # Generators write the largest double where they mean no bound.
            if type(schema.get(key)) in (int, float) and not 0 < abs(schema[key]) < 1e-90:
                own |= {key: schema[key]} if abs(schema[key]) < 1e90 else {}
        for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if schema.get(flag) is True and bound in own:
                own[flag] = own.pop(bound)
        if isinstance(pattern := schema.get("pattern"), str):
            if (usable := usable_pattern(pattern)) is not None:
                own["pattern"] = usable
            else:
                self._notes.append(f"the pattern {quote(pattern)}, which does not compile")
        # The gateway sends a `default`, and in an update that would overwrite what is there.
        default = schema.get("default")
        mention = None if default in (None, "") else f"Default: {quote(default)}."
        if description := one_line(schema.get("description"), mention):
            own["description"] = description
        return own

    def _with_target(self, beside: Schema, reference: str, depth: int) -> Any:
        target = self._document.target(reference)
        is_leaf = not isinstance(target, dict) or not ("$ref" in target or any(_subschemas(target)))
        if is_leaf or (self._uses[reference] == 1 and depth < _INLINE_DEPTH):
            inner = self._convert(target, depth + 1)
            if isinstance(inner, dict) and beside.keys() <= {"description"}:
                return inner | beside
            return beside | {"allOf": [inner, *beside.get("allOf", ())]}
        if reference not in self._names:
            self._document.follow({"$ref": reference})  # A cycle of bare references has no end.
            name = re.sub(r"[^A-Za-z0-9_.-]+", "_", reference.rpartition("/")[2])
            self._names[reference] = unique_name(name, set(self._names.values()))
            self._pending.append(reference)
        return {"$ref": f"#/$defs/{self._names[reference]}", **beside}


def unique_name(name: str, taken: Any) -> str:
    """The name, or else the first of `name_2`, `name_3`… that is not taken."""
    number, free = 1, name
    while free in taken:
        number += 1
        free = f"{name}_{number}"
    return free


def _subschemas(schema: Schema) -> Iterator[Any]:
    yield from (schema[key] for key in _SINGLE_SCHEMAS if key in schema)
    for key in filter(schema.get, _SCHEMA_LISTS):
        yield from schema[key]
    for key in filter(schema.get, _SCHEMA_MAPS):
        yield from schema[key].values()
