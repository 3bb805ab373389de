"""What a JSON Schema says about the form of a value, with `$ref` and combinators seen through."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from reachgate.base.values import Selector, kind

Schema = dict[str, Any]
ANY_TYPE = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})


class Shape:
    """The union of all that some schemas describe. It guides normalising; it does not validate."""

    def __init__(self, root: Schema, schemas: Sequence[Any] | None = None) -> None:
        self._root = root
        self._schemas = [root] if schemas is None else schemas
        self._family: dict[tuple[int, ...], Shape] = {}

    def _inner(self, schemas: Sequence[Any]) -> "Shape":
        """The shape of these schemas. It is cached, or a recursive schema would grow for ever."""
        key = tuple(map(id, schemas))
        if key not in self._family:
            shape = Shape(self._root, schemas)
            shape._family = self._family
            self._family[key] = shape
        return self._family[key]

    @cached_property
    def types(self) -> frozenset[str]:
        """The JSON types that a value can have. `number` brings `integer` with it."""
        known: dict[int, frozenset[str]] = {}
        found = [self._types(schema, known) for schema in self._schemas]
        # Where several schemas describe one value, those that name no type add nothing.
        return frozenset().union(*(types for types in found if types != ANY_TYPE)) or ANY_TYPE

    @cached_property
    def properties(self) -> dict[str, "Shape"]:
        found: dict[str, list[Any]] = {}
        for part, _ in self._parts:
            for name, schema in _dict(part, "properties").items():
                found.setdefault(name, []).append(schema)
        return {name: self._inner(schemas) for name, schemas in found.items()}

    @cached_property
    def others(self) -> "Shape | None":
        """The shape of the properties that it does not name, if it takes any."""
        schemas = []
        for part, _ in self._parts:
            if part.get("additionalProperties", False) is not False:
                schemas.append(part["additionalProperties"])
            schemas += _dict(part, "patternProperties").values()
        free_form = not self.properties and not any(s is self._root for s in self._schemas)
        return self._inner(schemas) if schemas or free_form else None

    @cached_property
    def items(self) -> "Shape":
        if any("prefixItems" in part for part, _ in self._parts):
            return self._inner([])
        return self._inner([part["items"] for part, _ in self._parts if "items" in part])

    def item(self, index: int) -> "Shape":
        """The shape of one item. In a tuple, it depends on the position."""
        tuples = (_list(part, "prefixItems") or _list(part, "items") for part, _ in self._parts)
        members = [each[index] for each in tuples if index < len(each)]
        rest = (part.get(key) for part, _ in self._parts for key in ("items", "additionalItems"))
        return self._inner(members or [each for each in rest if isinstance(each, dict)])

    @cached_property
    def required(self) -> list[str]:
        return [name for part, sure in self._parts if sure for name in _names(part, "required")]

    @cached_property
    def defaults(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for part in (part for part, sure in self._parts if sure):
            for name, schema in _dict(part, "properties").items():
                for inner, sure in self._inner([schema])._parts:
                    if sure and "default" in inner:
                        found.setdefault(name, inner["default"])
        return found

    @cached_property
    def choices(self) -> list[Any] | None:
        """The only values that it can have, if it lists them."""
        return next(filter(None, (_list(part, "enum") for part, sure in self._parts if sure)), None)

    @cached_property
    def may_recur(self) -> bool:
        """Whether the whole schema can lead back into itself."""
        leads: dict[int, list[int]] = {}
        waiting: list[Any] = [self._root]
        while waiting:
            if isinstance(part := waiting.pop(), dict | list) and id(part) not in leads:
                inner = list(part.values() if isinstance(part, dict) else part)
                if isinstance(part, dict) and part.keys() & {
                    "$ref",
                    "$dynamicRef",
                    "$recursiveRef",
                }:
                    inner.append(self._referred(part) or part)  # One that we cannot follow may.
                leads[id(part)] = [id(each) for each in inner]
                waiting += inner
        try:
            TopologicalSorter(leads).prepare()
        except CycleError:
            return True
        return False

    def at(self, selector: Selector) -> "Shape | None":
        """The shape that a selector leads to, or None if no value can be there."""
        if selector.text in self.properties:
            return self.properties[selector.text]
        shape: Shape | None = self
        for step in selector.steps:
            if shape is None or ("array" if step == Selector.EACH else "object") not in shape.types:
                return None
            shape = shape.items if step == Selector.EACH else shape.field(step)
        return shape

    def texts(self, keyword: str) -> list[str]:
        """The values of a keyword that holds text, such as `description`."""
        return [text for part, _ in self._parts if isinstance(text := part.get(keyword), str)]

    def field(self, name: str) -> "Shape | None":
        return self.properties.get(name) or self.others

    @cached_property
    def _parts(self) -> list[tuple[Schema, bool]]:
        """Each schema that describes the value, and whether it is sure to apply."""
        seen: set[int] = set()
        sure = len(self._schemas) == 1
        return [part for schema in self._schemas for part in self._walk(schema, sure, seen)]

    def _walk(self, schema: Any, sure: bool, seen: set[int]) -> Iterator[tuple[Schema, bool]]:
        if not isinstance(schema, dict) or id(schema) in seen:
            return
        seen.add(id(schema))
        yield schema, sure
        for inner in (self._referred(schema), *_list(schema, "allOf")):
            yield from self._walk(inner, sure, seen)
        options = [*_list(schema, "anyOf"), *_list(schema, "oneOf")]
        options = [option for option in options if option != {"type": "null"}]
        for inner in options:
            yield from self._walk(inner, sure and len(options) == 1, seen)
        for inner in (schema.get("then"), schema.get("else")):
            yield from self._walk(inner, False, seen)

    def _types(self, schema: Any, known: dict[int, frozenset[str]]) -> frozenset[str]:
        if not isinstance(schema, dict):
            return ANY_TYPE
        if id(schema) not in known:
            known[id(schema)] = ANY_TYPE  # What a schema that refers to itself adds.
            types = _own_types(schema)
            for inner in (self._referred(schema), *_list(schema, "allOf")):
                types &= self._types(inner, known)
            for options in filter(None, (_list(schema, "anyOf"), _list(schema, "oneOf"))):
                types &= frozenset().union(*(self._types(option, known) for option in options))
            known[id(schema)] = types
        return known[id(schema)]

    def _referred(self, schema: Schema) -> Any:
        try:
            return referenced(self._root, schema["$ref"]) if "$ref" in schema else None
        except LookupError:
            return None


def referenced(document: Any, reference: Any) -> Any:
    """The part of a document that a `$ref` such as `#/$defs/Item` names. Raises LookupError."""
    from referencing import Registry, Resource  # Slow to import, and few schemas have a `$ref`.
    from referencing.exceptions import Unresolvable

    if not isinstance(reference, str) or not (reference + "/").startswith("#/"):
        raise LookupError(reference)
    try:
        return Resource.opaque(document).pointer(reference[1:], Registry().resolver()).contents
    except (Unresolvable, TypeError, ValueError):
        raise LookupError(reference) from None


def _list(schema: Schema, keyword: str) -> list[Any]:
    """A keyword can hold anything where the validator ignores it, as in an older draft."""
    return found if isinstance(found := schema.get(keyword), list) else []


def _dict(schema: Schema, keyword: str) -> Schema:
    return found if isinstance(found := schema.get(keyword), dict) else {}


def _names(schema: Schema, keyword: str) -> list[str]:
    return [name for name in _list(schema, keyword) if isinstance(name, str)]


def _own_types(schema: Schema) -> frozenset[str]:
    if isinstance(schema.get("type"), str | list):
        types = {schema["type"]} if isinstance(schema["type"], str) else {*_names(schema, "type")}
    elif "const" in schema or _list(schema, "enum"):
        types = set(map(kind, _list(schema, "enum") or [schema["const"]]))
    else:
        return ANY_TYPE
    return frozenset(types | {"integer"} if "number" in types else types)
