"""Other dialects of JSON Schema, such as older drafts and OpenAPI's, written as draft 2020-12."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from reachgate.policy.arguments.shapes import Schema
from reachgate.policy.arguments.validation import validator

SCHEMA_MAPS = {
    *("properties", "patternProperties", "dependentSchemas", "dependencies"),
    *("$defs", "definitions"),
}
_SCHEMA_HOLDERS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}
_NULLABLE = ("nullable", "x-nullable")
_MAY_REFUSE_NULL = {"$ref", "allOf", "anyOf", "oneOf", "prefixItems", "const", "not"}
_PATTERN_PART = re.compile(r"(?s)\\.|\[(?:\\.|[^\\\[\]])*\]")
_SHORT_CLASSES = {f"\\{letter}" for letter in "dDsSwW"}


def subschemas(schema: Any) -> Iterator[Schema]:
    """Yield a JSON Schema and all the schemas in it, each before those that it holds."""
    if isinstance(schema, list):
        for item in schema:
            yield from subschemas(item)
    elif isinstance(schema, dict):
        yield schema
        for key, value in schema.items():
            if key in SCHEMA_MAPS and isinstance(value, dict):
                yield from subschemas(list(value.values()))
            elif key in _SCHEMA_HOLDERS:
                yield from subschemas(value)


def is_nullable(schema: Schema) -> bool:
    """Whether a schema allows null as OpenAPI 3.0 or Swagger 2.0 writes it.

    `allOf` is how they write a keyword beside a `$ref`, so a part with no type of its own counts.
    """
    parts = schema["allOf"] if isinstance(schema.get("allOf"), list) else []
    beside = [part for part in parts if isinstance(part, dict) and "type" not in part]
    return any(part.get(key) is True for part in (schema, *beside) for key in _NULLABLE)


def or_null(schema: Schema) -> Schema:
    """A schema that also takes null."""
    if not isinstance(schema.get("type"), str) or schema.keys() & _MAY_REFUSE_NULL:
        return {"anyOf": [schema, {"type": "null"}]}
    choices = schema.get("enum", [None])
    types = list(dict.fromkeys([schema["type"], "null"]))
    return schema | {"type": types} | ({} if None in choices else {"enum": [*choices, None]})


def with_null_types(parameters: Schema) -> Schema:
    """An operation's schema with the type `null` in place of each `nullable`."""
    if 'nullable": true' not in (text := json.dumps(parameters)):
        return parameters
    root: Schema = json.loads(text)
    for node in [each for each in subschemas(root) if each is not root and is_nullable(each)]:
        inner = {key: value for key, value in node.items() if key not in _NULLABLE}
        outer = {key: inner.pop(key) for key in ("description", "default") if key in inner}
        node.clear()
        # A default is filled in, and null for an argument that was left out could clear a value.
        node |= or_null(inner) | {key: value for key, value in outer.items() if value is not None}
    return root if compiles(root) else parameters  # A `$ref` may lead into a part that moved.


def update_keywords(node: Schema) -> None:
    """Write one node's bounds, dependencies and tuple, of drafts 4 to 2019-09, as 2020-12 does."""
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    for name, needs in node.pop("dependencies", {}).items():
        key = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        node[key] = {**node.get(key, {}), name: needs}
    rest = node.pop("additionalItems", True)
    if isinstance(node.get("items"), list):
        node["prefixItems"], node["items"] = node["items"], rest
    if not node.get("prefixItems"):
        node.pop("prefixItems", None)


@lru_cache(maxsize=1024)
def usable_pattern(pattern: str) -> str | None:
    """A pattern as the gateway can compile it, or None. JavaScript and Python take more forms."""
    respelt = _PATTERN_PART.sub(_respelt, pattern)
    return next((each for each in (pattern, respelt) if compiles({"pattern": each})), None)


def _respelt(part: re.Match[str]) -> str:
    r"""`\Z` is the end of the text. In a set, a hyphen beside `\w` or the like is no range."""
    if not part[0].startswith("["):
        return "$" if part[0] == r"\Z" else part[0]
    members = ["", *re.findall(r"(?s)\\.|.", part[0]), ""]
    return "".join(
        r"\-" if own == "-" and _SHORT_CLASSES & {before, after} else own
        for before, own, after in zip(members, members[1:], members[2:], strict=False)
    )


def compiles(schema: Schema) -> bool:
    try:
        validator(schema)
    except ValueError:
        return False
    return True
