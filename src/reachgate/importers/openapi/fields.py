"""Decides which properties of a document's schemas a request can have, and which it needs.

One object is often described by several schemas: a shared base marks `id` as `readOnly`, and a
branch of an `allOf` requires it. Documents also use one schema for a response and for a reference
to it in a request. So a `readOnly` property is left out unless the document shows that it is sent.
Where an operation's example and its schema disagree on an object's form, both are accepted.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from reachgate.base.values import kind
from reachgate.importers.openapi.document import OpenApiDocument, Skipped
from reachgate.policy.arguments.shapes import Schema

MAX_DEPTH = 40


class _SchemaPart(NamedTuple):
    """One of the schemas that describe a value."""

    schema: Schema
    branch: tuple[int, int] | None
    """The list of alternatives that it is in, and its place there. None if it always applies."""

    @property
    def properties(self) -> Schema:
        return self.schema.get("properties") or {}

    def applies_with(self, other: "_SchemaPart") -> bool:
        ours, theirs = self.branch, other.branch
        return not (ours and theirs) or ours == theirs or ours[0] != theirs[0]


class RequestFields:
    """The decisions for one operation.

    They are kept by the identity of a schema's `properties` or `required`, which `follow` keeps.
    """

    def __init__(self, document: OpenApiDocument) -> None:
        self._document = document
        self._sent: set[tuple[int, str]] = set()
        self._optional: set[tuple[int, str]] = set()
        self._undeclared: dict[int, Schema] = defaultdict(dict)
        self._other_types: dict[tuple[int, str], set[str]] = defaultdict(set)
        self._extended: set[int] = set()

    def of(self, schema: Schema) -> tuple[dict[str, Any], list[str]]:
        """A schema's own properties and required names, for a request."""
        properties, required = schema.get("properties") or {}, _required(schema)
        read_only = {name for name, field in properties.items() if self._is_read_only(field)}
        sent = {
            name: _or_types(field, self._other_types.get((id(properties), name)))
            for name, field in properties.items()
            if name not in read_only or (id(properties), name) in self._sent
        }
        needed = [
            name
            for name in dict.fromkeys(required)
            if name not in read_only and (id(required), name) not in self._optional
        ]
        return sent | self._undeclared.get(id(properties), {}), needed

    def is_extended(self, schema: Schema) -> bool:
        """Whether other schemas add properties that `additionalProperties: false` refuses."""
        is_composed = bool(schema.keys() & {"allOf", "anyOf", "oneOf", "$ref"})
        return is_composed or id(schema.get("properties")) in self._extended

    def is_list(self, schema: Any) -> bool:
        """Whether a value can be a list, also by a branch such as that of an optional one."""
        return any("array" in str(part.schema.get("type")) for part in self._parts([schema]))

    def study(self, schema: Any, examples: Iterable[Any] = ()) -> None:
        """Make the decisions for a schema and all that is in it. Raises Skipped."""
        waiting, seen = [schema], set()
        while waiting:
            if isinstance(inner := waiting.pop(), dict) and id(inner) not in seen:
                seen.add(id(inner))
                parts = self._parts([inner])
                self._reconcile(parts)
                self._add_subtypes(parts)
                for part in parts:
                    waiting += part.properties.values()
                    waiting += (part.schema.get(key) for key in ("items", "additionalProperties"))
        for example in examples:
            self._accept(example, [schema], 0)

    def _reconcile(self, parts: list[_SchemaPart]) -> None:
        """Make it possible to give, or to leave out, each property that one part requires."""
        for part in parts:
            together = [other for other in parts if other.applies_with(part)]
            if part.properties and any(o.properties.keys() - part.properties for o in together):
                self._extended.add(id(part.properties))
            for name in (required := _required(part.schema)):
                owners = [other for other in together if name in other.properties]
                if not owners:
                    self._declare(name, together)
                elif any(self._is_read_only(other.properties[name]) for other in owners):
                    self._optional.add((id(required), name))
                    if name not in part.properties:
                        self._sent |= {(id(other.properties), name) for other in owners}

    def _add_subtypes(self, parts: list[_SchemaPart]) -> None:
        """Let a base with a `discriminator` have the properties of the schemas that extend it."""
        bases = [part.schema for part in parts if "discriminator" in part.schema]
        if not bases or any(part.branch for part in parts):
            return
        root = self._document.root
        named = root.get("definitions") or (root.get("components") or {}).get("schemas") or {}
        own = {id(part.schema) for part in parts if part.properties}
        names = {name for part in parts for name in part.properties}
        for title, schema in named.items():
            with contextlib.suppress(Skipped):
                subtype = self._parts([schema])
                if not own <= {id(part.schema) for part in subtype}:
                    continue
                for name, field in (pair for part in subtype for pair in part.properties.items()):
                    if name not in names and not self._is_read_only(field):
                        self._declare(name, parts, f"A field of {title}.")

    def _accept(self, example: Any, schemas: list[Any], depth: int) -> None:
        """Let a request have the properties that an example has, and lack those that it lacks."""
        if depth > MAX_DEPTH or not isinstance(example, dict | list):
            return
        parts = self._parts(schemas)
        if isinstance(example, list):
            for item in example:
                self._accept(item, [part.schema.get("items") for part in parts], depth + 1)
            return
        for required in (_required(part.schema) for part in parts if example and not part.branch):
            self._optional |= {(id(required), name) for name in required if name not in example}
        for name, value in example.items():
            owners = [part.properties for part in parts if name in part.properties]
            self._sent |= {(id(properties), name) for properties in owners}
            if not owners:
                self._declare(str(name), parts)
            elif self._has_other_form(value, [properties[name] for properties in owners]):
                for properties in owners:
                    self._other_types[id(properties), name].add(kind(value))
            others = [part.schema.get("additionalProperties") for part in parts]
            self._accept(value, [properties[name] for properties in owners] or others, depth + 1)

    def _has_other_form(self, value: Any, fields: list[Any]) -> bool:
        """Whether a value is an object and its schemas allow none, or the other way round."""
        types = [p.schema["type"] for p in self._parts(fields) if "type" in p.schema]
        if isinstance(value, dict):
            return bool(types) and not any("object" in each for each in types)
        return isinstance(value, str | int | float | list) and set(map(str, types)) == {"object"}

    def _declare(self, name: str, parts: list[_SchemaPart], description: str = "") -> None:
        """Add a property that no schema names. The gateway refuses those, unless any is allowed."""
        for schema in (part.schema for part in parts):
            if (
                schema.get("additionalProperties", False) is not False
                or "patternProperties" in schema
            ):
                return
        if holder := next((part.properties for part in parts if part.properties), None):
            self._undeclared[id(holder)].setdefault(name, {"description": description})

    def _is_read_only(self, field: Any, depth: int = 0) -> bool:
        schema = self._document.follow(field)
        if "readOnly" in schema or depth > 3:
            return bool(schema.get("readOnly"))
        # `allOf` is how OpenAPI 3.0 writes a keyword beside a `$ref`.
        parts = schema.get("allOf") or ()
        options = [each for each in schema.get("anyOf") or () if each != {"type": "null"}]
        parts = [*parts, *options] if len(options) == 1 else parts
        return any(self._is_read_only(part, depth + 1) for part in parts)

    def _parts(self, schemas: list[Any]) -> list[_SchemaPart]:
        seen: set[object] = set()
        return [part for schema in schemas for part in self._walk(schema, None, seen, 0)]

    def _walk(
        self, schema: Any, branch: tuple[int, int] | None, seen: set[object], depth: int
    ) -> Iterator[_SchemaPart]:
        if not isinstance(schema, dict) or (id(schema), branch) in seen or depth > 10 * MAX_DEPTH:
            return
        seen.add((id(schema), branch))
        yield _SchemaPart(schema, branch)
        target = self._document.target(schema["$ref"]) if "$ref" in schema else None
        for inner in (target, *(schema.get("allOf") or ()), schema.get("then"), schema.get("else")):
            yield from self._walk(inner, branch, seen, depth + 1)
        for options in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
            for place, inner in enumerate(options):
                yield from self._walk(inner, branch or (id(options), place), seen, depth + 1)


def _required(schema: Schema) -> list[str]:
    return schema["required"] if isinstance(schema.get("required"), list) else []


def _or_types(field: Any, types: set[str] | None) -> Any:
    return {"anyOf": [field, *({"type": name} for name in sorted(types))]} if types else field
