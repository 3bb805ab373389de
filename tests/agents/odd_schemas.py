"""Arguments that some provider refuses, and the rules that providers are reported to apply."""

import re

import jsonschema_rs

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
TEXT = {"type": "string"}


def takes(value, **more):
    return {"type": "object", "properties": {"a": value}, **more}


def text(pattern):
    return takes({"type": "string", "pattern": pattern})


NODE = {"anyOf": [TEXT, takes({"$ref": "#/$defs/Node"}, required=["a"])]}
# Each has a schema, a value of "a" that fits it, and one that does not.
ODD = {
    "no items": (takes({"type": "array", "minItems": 1}), [1], []),
    "no items or null": (takes({"type": ["array", "null"], "maxItems": 1}), [1], [1, 2]),
    "no items inside": (
        takes({"anyOf": [{"type": "array", "items": {"type": "array"}}]}),
        [[1]],
        [None],
    ),
    "boolean bound": (
        takes({"type": "integer", "minimum": 0, "exclusiveMinimum": True}, **{"$schema": DRAFT_4}),
        1,
        0,
    ),
    "old tuple": (
        takes(
            {"type": "array", "items": [TEXT, {"type": "boolean"}], "additionalItems": False},
            **{"$schema": DRAFT_7},
        ),
        ["x", True],
        ["x", True, 1],
    ),
    "new tuple": (takes({"type": "array", "prefixItems": [TEXT], "items": False}), ["x"], [{}]),
    "dependencies": (
        takes(
            {"type": "object", "dependencies": {"b": ["c"], "d": {"required": ["e"]}}},
            **{"$schema": DRAFT_7},
        ),
        {"b": 1, "c": 1},
        {"b": 1},
    ),
    "boolean schemas": (
        {"properties": {"a": takes(True, required=["a"]), "b": False}},
        {"a": 1},
        {},
    ),
    "unicode class": (text(r"^[\p{L} ]+$"), "茶", "1"),
    "unanchored": (text(r"\S"), "x", " "),
    "look-ahead": (text(r"^(?!\.)[a-z.]+$"), "a.b", ".a"),
    "shorthand": (text(r"^\d{4}-[\w.-]+$"), "2024-a", "x"),
    "needless escape": (text(r"^https\://.+$"), "https://a", "x"),
    "bare choice": (text("^a|b$"), "ax", "x"),
    "long text": (
        takes(takes({"type": "string", "maxLength": 2000})),
        {"a": ""},
        {"a": "x" * 2001},
    ),
    "64 bits": (takes({"type": "integer", "maximum": 2**63 - 1}), 2**63 - 1, 2**63),
    "pattern for keys": (
        takes({"patternProperties": {r"^\p{L}$": TEXT}, "additionalProperties": False}),
        {"é": "x"},
        {"1": "x"},
    ),
    "reference to a property": (
        {
            "properties": {
                "b[]": {"type": "array", "maxItems": 0},
                "a": {"$ref": "#/properties/b%5B%5D"},
            }
        },
        [],
        [1],
    ),
    "reference at the top": (
        {"$ref": "#/definitions/A", "definitions": {"A": takes({"enum": ["x"]})}},
        "x",
        "y",
    ),
    "reference to the top": (takes({"$ref": "#"}), {"a": {}}, 1),
    "required loop": (
        takes({"$ref": "#/$defs/Node"}, **{"$defs": {"Node": NODE}}),
        {"a": {"a": "x"}},
        {"a": {}},
    ),
    "choice at the top": (
        {"oneOf": [takes({"const": "x"}, required=["a"]), takes({"const": "y"}, required=["a"])]},
        "y",
        "z",
    ),
}


def nodes(schema):
    yield schema
    for key in ("properties", "$defs", "patternProperties", "dependentSchemas"):
        for inner in schema.get(key, {}).values():
            yield from nodes(inner)
    for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
        for inner in schema.get(key, ()):
            yield from nodes(inner)
    if "items" in schema:
        yield from nodes(schema["items"])


def assert_providers_accept(schema):
    modern = {key: value for key, value in schema.items() if key != "$schema"}
    jsonschema_rs.Draft202012Validator(modern)
    assert schema["type"] == "object" and "properties" in schema
    assert not schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not", "$ref"}
    for node in nodes(schema):
        assert all(re.fullmatch(r"[\w.-]{1,64}", n, re.ASCII) for n in node.get("properties", ()))
        assert "items" in node or "array" not in node.get("type", ())
        assert node.get("maxLength", 0) < 2000 and node.get("maximum", 0) < 2**53
        if "$ref" in node:
            assert node["$ref"].removeprefix("#/$defs/") in schema["$defs"]
        for pattern in [*node.get("patternProperties", ()), node.get("pattern", "^$")]:
            assert re.fullmatch(r"\^.*\$", pattern) and not re.search(r"\\[\w:]|\(\?", pattern)
