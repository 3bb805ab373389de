from decimal import Decimal
from http import HTTPStatus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reachgate.base.errors import Refused
from reachgate.base.values import MAX_BYTES
from reachgate.policy.arguments.normalise import Parameters, read_arguments

INTEGER, NUMBER, TEXT, FLAG = ({"type": t} for t in ("integer", "number", "string", "boolean"))
TEXTS = {"type": "array", "items": TEXT}
POINT = {"type": "object", "properties": {"x": INTEGER, "y": {**INTEGER, "default": 0}}}
OPTIONAL = {"anyOf": [INTEGER, {"type": "null"}]}
REFERRED = {"$ref": "#/$defs/point"}


def normalise(schema, value):
    whole = {"type": "object", "properties": {"v": schema}, "$defs": {"point": POINT}}
    return Parameters(whole, {}, secret=False).normalise(read_arguments({"v": value}))


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        (INTEGER, "5", 5),
        (INTEGER, 5.0, 5),
        (INTEGER, HTTPStatus.OK, 200),
        (INTEGER, " -5.0 ", -5),
        (INTEGER, "12345678901234567890", 12345678901234567890),
        (NUMBER, "100.01", 100.01),
        (NUMBER, Decimal("0.10"), 0.1),
        (FLAG, "False", False),
        (TEXT, 5, "5"),
        (TEXT, "[1]", "[1]"),
        (TEXTS, "a", ["a"]),
        (TEXTS, '["a", 5]', ["a", "5"]),
        (TEXTS, "[urgent] call me", ["[urgent] call me"]),
        (TEXTS, ("a",), ["a"]),
        (POINT, '{"x": "1"}', {"x": 1, "y": 0}),
        (REFERRED, {"x": "1"}, {"x": 1, "y": 0}),
        ({"anyOf": [REFERRED, {"type": "null"}]}, {"x": "1"}, {"x": 1, "y": 0}),
        ({"type": "array", "items": POINT}, {"x": 1}, [{"x": 1, "y": 0}]),
        (OPTIONAL, "5", 5),
        (OPTIONAL, None, None),
        ({"type": ["string", "integer"]}, "5", "5"),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": "object"}, {"any": {"thing": None}}, {"any": {"thing": None}}),
        ({**INTEGER, "default": 3}, None, 3),
        ({}, "5", "5"),
    ],
)
def test_what_loses_nothing_is_converted(schema, value, expected):
    assert repr(normalise(schema, value)) == repr({"v": expected})


def test_null_for_what_cannot_be_null_is_left_out():
    assert normalise(TEXT, None) == {}
    assert normalise({**TEXT, "default": None}, None) == {}


@pytest.mark.parametrize(
    ("schema", "value", "says"),
    [
        (INTEGER, 5.5, "must be an integer, not a fraction"),
        (INTEGER, True, "must be an integer"),
        (INTEGER, "007", "must be an integer"),
        (INTEGER, "1_000", "must be an integer"),
        (INTEGER, 1e30, "must be an integer"),
        (NUMBER, "NaN", "must be a number"),
        (NUMBER, "1e999", "more digits"),
        (NUMBER, "0.10000000000000000001", "more digits"),
        (NUMBER, float("inf"), "not a finite number"),
        (FLAG, 1, "must be true or false"),
        (TEXT, True, "must be text"),
        (TEXT, "\ud800", "not valid Unicode"),
        (TEXT, b"x", "of type bytes"),
        (TEXTS, [None], '"v[0]" must be text'),
        (POINT, {"X": 1}, '"v.X" is not an argument. Did you mean "x"?'),
        ({**INTEGER, "maximum": 3}, "4", '"v": 4 is greater than the maximum of 3'),
    ],
)
def test_what_would_lose_something_is_refused(schema, value, says):
    with pytest.raises(Refused) as refusal:
        normalise(schema, value)
    assert says in refusal.value.message


def test_an_alias_and_its_name_must_agree():
    parameters = Parameters({"properties": {"keyword": TEXT}}, {"query": "keyword"}, secret=False)
    assert parameters.normalise({"query": "a", "keyword": "a"}) == {"keyword": "a"}
    with pytest.raises(Refused, match="given twice"):
        parameters.normalise({"query": "a", "keyword": "b"})


def test_unnamed_arguments_need_additional_properties():
    with pytest.raises(Refused, match="It takes no arguments"):
        Parameters({"type": "object"}, {}, secret=False).normalise({"a": 1})
    open_ended = Parameters({"additionalProperties": INTEGER}, {}, secret=False)
    assert open_ended.normalise({"a": "1"}) == {"a": 1}


def test_a_schema_that_refers_to_itself_works():
    tree = {"type": "object", "properties": {"n": INTEGER, "child": {"$ref": "#"}}}
    given = {"child": {"child": {"n": "1"}}}
    assert Parameters(tree, {}, secret=False).normalise(given) == {"child": {"child": {"n": 1}}}


def test_a_remote_reference_is_never_fetched():
    with pytest.raises(ValueError, match="not a usable JSON Schema"):
        Parameters({"properties": {"a": {"$ref": "file:///schema.json"}}}, {}, secret=False)


def nested(depth):
    return "[" * depth + "]" * depth


def test_large_and_deep_arguments_pass_below_the_limits():
    assert len(read_arguments({"v": "中" * (MAX_BYTES // 4)})["v"]) == MAX_BYTES // 4
    assert list(normalise({}, read_arguments(f'{{"v": {nested(64)}}}')["v"])) == ["v"]


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"v": "x" * MAX_BYTES + "x"}, "larger than 8 MiB"),
        ({"v": [0] * 1_000_001}, "more than 1,000,000 values"),
        (f'{{"v": {nested(100)}}}', "nested more than 100 levels"),
        (f'{{"v": {nested(100_000)}}}', "nested more than 100 levels"),
        ('{"v": ', "not valid JSON"),
        ("[1]", "must be an object"),
        ({1: 2}, "is not text"),
    ],
    ids=range(7),
)
def test_arguments_past_a_limit_are_refused(given, says):
    with pytest.raises(Refused, match=says):
        read_arguments(given)


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["5", "true", "[1]", "x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner),
    max_leaves=5,
)


@given(st.sampled_from([INTEGER, NUMBER, TEXT, FLAG, TEXTS, POINT, OPTIONAL, REFERRED]), VALUES)
def test_normalising_twice_changes_nothing(schema, value):
    try:
        once = normalise(schema, value)
    except Refused as refusal:
        assert refusal.reason == "invalid_arguments"
    else:
        assert repr(normalise(schema, once.get("v"))) == repr(once) or once == {}


@pytest.mark.parametrize("text", ['{"a": 1，"b": 2}', '{"a"：1}', "{“a”: 1}", '{"a":\u30001}'])
def test_a_character_that_only_looks_like_json_is_named(decide, text):
    assert "Write the ASCII" in decide([{"effect": "allow"}], text).message


def test_a_refusal_names_no_resource_where_the_operation_has_none(decide):
    rules = [{"effect": "allow"}, {"effect": "deny", "action": "write", "expr": "args.a > 1"}]
    assert "may not use t.op when" in decide(rules, {"a": 2}).message


def from_text(schema, written):
    whole = {"type": "object", "properties": {"v": schema}}
    return Parameters(whole, {}, secret=False).normalise(read_arguments(f'{{"v": {written}}}'))["v"]


@pytest.mark.parametrize(
    ("schema", "written", "says"),
    [
        (NUMBER, "0.123456789012345678", "more digits than a number keeps"),
        (NUMBER, "12345678901234567890.5", "more digits"),
        (NUMBER, "0.123456789012345678", "Round it to 15 .* Only an argument that takes text"),
        (NUMBER, '"0.123456789012345678"', '^"v" has more digits .* Round it to 15'),
        (NUMBER, "1e-400", "more digits"),
        ({}, '{"deep": [9007199254740993.0]}', "more digits"),
        (TEXT, "1.10", "Put the number in quotes"),
        (TEXT, "1e3", "Put the number in quotes"),
        (TEXTS, '"[1.10]"', "Put the number in quotes"),
    ],
)
def test_a_number_in_json_text_is_never_changed(schema, written, says):
    with pytest.raises(Refused, match=says):
        from_text(schema, written)


@pytest.mark.parametrize(
    ("schema", "written", "expected"),
    [
        (NUMBER, "20.50", 20.5),
        (NUMBER, "0.30000000000000004", 0.1 + 0.2),
        (NUMBER, "0.10000000000000001", 0.1),
        (NUMBER, "1E3", 1000.0),
        (NUMBER, "123456789012345678901234567890", 123456789012345678901234567890),
        (TEXT, "1.5", "1.5"),
    ],
)
def test_a_number_that_loses_nothing_is_taken(schema, written, expected):
    assert repr(from_text(schema, written)) == repr(expected)


def test_a_pattern_that_backtracks_is_tried_in_bounded_time():
    mixed = {**TEXT, "pattern": "(?=.*[0-9])(?=.*[A-Z])"}
    assert normalise(mixed, "aB3" + "a" * 100_000)
    assert normalise({**TEXT, "pattern": "^(?:(?!<b).)*$", "not": mixed}, "a" * 1000)
    for schema, text, says in [
        (mixed, "a" * 1000, "does not match"),
        ({**mixed, "maxLength": 64}, "a" * 1_000_000, "longer than 64"),
        (mixed, "a" * 1_000_000, "too long to check"),
        ({"not": mixed}, "a" * 100_000 + "\nA1", "too long to check"),
    ]:
        with pytest.raises(Refused, match=says):
            normalise(schema, text)
