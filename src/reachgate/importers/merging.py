"""Merges a source's new version of an operation into the one that the user has edited.

Three versions take part: `written` is in the tool's file, `base` is what the last import got from
the source, and `new` is what the source says now. An edit is a difference between `written` and
`base`, and always stays. Without a `base`, every difference may be an edit, so none is undone.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from reachgate.base.text import quote, series
from reachgate.base.values import same
from reachgate.policy.arguments.shapes import Schema, Shape

ABSENT: Any = object()
DEFINITION = ("description", "parameters")
"""The keys of an operation that every kind of source gives."""

_TIGHTER = {
    **dict.fromkeys(("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"), min),
    **dict.fromkeys(("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"), max),
}
_DEFINITIONS = ("$defs", "definitions")
_STRUCTURE = (
    *("type", "$ref", "allOf", "anyOf", "oneOf", "prefixItems"),
    *("additionalProperties", "patternProperties"),
)
"""If the source changes one of these, an edit beside it could stop having an effect."""


def pick(written: Any, base: Any, new: Any) -> Any:
    """The source's new value, unless the user has edited the old one."""
    return new if same(written, base) else written


class Merge:
    """The merge of one operation, and what the user must be told about it."""

    def __init__(self, written: Mapping[str, Any], base: Mapping[str, Any] | None) -> None:
        self.written, self.base = written, base
        self.notes: list[str] = []
        self.lost: list[str] = []
        """The edited parts that the source no longer has, perhaps because it renamed them."""
        self._gained: list[str] = []

    def definition(self, new: Mapping[str, Any], withheld: Collection[str] = ()) -> dict[str, Any]:
        """The merged `description` and `parameters`. No argument in `withheld` is added."""
        written, offered = self.written.get("parameters") or {}, new.get("parameters") or {}
        if self.base is None:
            description = self.written.get("description")
            parameters = _tightened(written, offered)
            self._note_differences(parameters, offered)
        else:
            description = pick(*(op.get("description") for op in (self.written, self.base, new)))
            base = self.base.get("parameters") or {}
            parameters = self._parameters(written, base, _without(offered, withheld, base))
            if not same(base, offered) and not same(parameters, offered):
                self.notes.append("its parameters have changed, and your edits to them are kept")
        self._gained = list(_new_arguments(Shape(written), Shape(parameters), "", set()))
        merged = {"description": description, "parameters": parameters}
        return {key: value for key, value in merged.items() if value}

    def status(self) -> dict[str, str]:
        """The keys that disable the operation, if it has lost an edit or gained an argument."""
        if self.lost:
            cause = f"you edited {series(dict.fromkeys(self.lost), 'and')}, now changed"
        elif self._gained:
            cause = f"the model can now fill in {series(map(quote, self._gained), 'and', 10)}"
        else:
            return {}
        self.notes.append(f"it is disabled until you review it: {cause}")
        return {"status": "disabled"}

    def _note_differences(self, kept: Schema, offered: Schema) -> None:
        if not same(kept, offered):
            missing = [name for name in _properties(offered) if name not in _properties(kept)]
            without = f", without {series(map(quote, missing), 'and')}" if missing else ""
            self.notes.append(
                f"its parameters differ from the source's, and are kept{without}. To take the "
                "source's, delete the operation and import again"
            )

    def _parameters(self, written: Schema, base: Schema, new: Schema) -> Any:
        edited = any(not same(written.get(key), base.get(key)) for key in _DEFINITIONS)
        if edited and not set(_references(base)) <= set(_references(new)):
            return written  # The edited definition would no longer apply where it did.
        return self._schema(written, base, new)

    def _schema(self, written: Any, base: Any, new: Any) -> Any:
        if same(written, base) or same(base, new):
            return pick(written, base, new)
        if not all(isinstance(schema, dict) for schema in (written, base, new)):
            return written
        if any(not same(base.get(key), new.get(key)) for key in _STRUCTURE):
            return written
        merged = {
            key: self._keyword(key, *(schema.get(key, ABSENT) for schema in (written, base, new)))
            for key in written | new
        }
        merged = {key: value for key, value in merged.items() if value is not ABSENT}
        removed = (_properties(written) | _properties(new)).keys() - _properties(merged).keys()
        return _without(merged, removed)

    def _keyword(self, key: str, written: Any, base: Any, new: Any) -> Any:
        if key == "properties" or key in _DEFINITIONS:
            maps = [value if isinstance(value, dict) else {} for value in (written, base, new)]
            return self._fields(*maps) if key == "properties" else self._definitions(*maps)
        if same(written, base) or same(base, new):
            return pick(written, base, new)
        if key == "required":
            written, base, new = (v if isinstance(v, list) else [] for v in (written, base, new))
            kept = [name for name in written if name in new or name not in base]
            return kept + [name for name in new if name not in base and name not in kept]
        if key == "items":
            return self._schema(written, base, new)
        return _tighter(key, written, new)

    def _fields(self, written: Schema, base: Schema, new: Schema) -> Schema:
        gone = [name for name in base if name not in new]
        self.lost += [quote(name) for name in gone if not same(written.get(name), base[name])]
        merged = {
            name: self._schema(*(fields.get(name, ABSENT) for fields in (written, base, new)))
            for name in written | new
            if name not in gone
        }
        return {name: schema for name, schema in merged.items() if schema is not ABSENT}

    def _definitions(self, written: Schema, base: Schema, new: Schema) -> Schema:
        """Merge a schema's definitions. All are kept, since an edited schema may refer to any."""
        both = {n: self._schema(written[n], base.get(n), new[n]) for n in written if n in new}
        return written | new | both


def _new_arguments(
    old: Shape, new: Shape, path: str, seen: set[tuple[Shape, Shape]]
) -> Iterator[str]:
    """The arguments, at any depth, that only `new` has. `*` stands for those of any name."""
    if (old, new) in seen:  # A schema can refer to itself.
        return
    seen.add((old, new))
    for name, field in new.properties.items():
        if name in old.properties:
            yield from _new_arguments(old.properties[name], field, f"{path}{name}.", seen)
        else:
            yield path + name
    if "object" in new.types and new.others:
        if old.others and "object" in old.types:
            yield from _new_arguments(old.others, new.others, f"{path}*.", seen)
        else:
            yield f"{path}*"
    if "array" in new.types:
        yield from _new_arguments(old.items, new.items, path, seen)


def _tightened(written: Any, new: Any) -> Any:
    """The written schema with the source's tighter bounds, and with none of its new fields."""
    if not (isinstance(written, dict) and isinstance(new, dict)):
        return written
    merged = {key: _tighter(key, value, new.get(key)) for key, value in written.items()}
    if "items" in written:
        merged["items"] = _tightened(written["items"], new.get("items"))
    for key in written.keys() & {"properties", *_DEFINITIONS}:
        theirs = new.get(key) or {}
        merged[key] = {n: _tightened(inner, theirs.get(n)) for n, inner in written[key].items()}
    return merged


def _tighter(key: str, written: Any, new: Any) -> Any:
    """The tighter value of a keyword, or the written one if the two cannot be compared."""
    if key in _TIGHTER and all(type(bound) in (int, float) for bound in (written, new)):
        return _TIGHTER[key](written, new)
    if key == "enum" and isinstance(written, list) and isinstance(new, list):
        return [choice for choice in written if any(same(choice, c) for c in new)] or written
    return written


def _properties(schema: Schema) -> Schema:
    return found if isinstance(found := schema.get("properties"), dict) else {}


def _without(schema: Schema, names: Collection[str], base: Schema | None = None) -> Schema:
    """The schema without these properties, apart from those that `base` has."""
    if not (names := set(names) - _properties(base or {}).keys()):
        return schema
    properties = {name: inner for name, inner in _properties(schema).items() if name not in names}
    required = [name for name in schema.get("required", ()) if name not in names]
    rest = {key: value for key, value in schema.items() if key != "required"}
    return rest | {"properties": properties} | ({"required": required} if required else {})


def _references(value: Any, at: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """Each `$ref` in a schema, as the keys that lead to it and then its target."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if key == "$ref" and isinstance(inner, str):
                yield (*at, inner)
            yield from _references(inner, (*at, key))
