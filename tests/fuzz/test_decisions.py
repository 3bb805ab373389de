"""Odd schemas, conditions and arguments: a decision always comes, and doubt never allows."""

import json
from decimal import Decimal

import jsonschema_rs
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pydantic import ValidationError

from reachgate.base.values import plain, same
from tests.fuzz.strategies import NAMES, VALUES, decide, examples, project

TYPES = st.sampled_from(["string", "integer", "number", "boolean", "array", "object", "null"])
REFERENCES = ["#", "#/$defs/d", "#/properties/a", "#/properties", "#/default", "#/$defs/d/items"]
DRAFTS = [f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 7)]


def _keywords(inner):
    several = st.lists(inner, min_size=1, max_size=2)
    keywords = {
        "type": TYPES | st.lists(TYPES, min_size=1, max_size=2, unique=True),
        "properties": st.dictionaries(NAMES, inner, max_size=2),
        "patternProperties": st.dictionaries(st.just("^a"), inner),
        "required": st.lists(NAMES, max_size=1),
        "enum": st.lists(VALUES, max_size=2),
        "uniqueItems": st.booleans(),
        "$ref": st.sampled_from(REFERENCES),
        **dict.fromkeys(("default", "const"), VALUES | st.sampled_from([{}, [{}]])),
        **dict.fromkeys(("items", "additionalProperties", "not", "if", "then"), inner),
        **dict.fromkeys(("anyOf", "oneOf", "allOf", "prefixItems"), several),
    }
    pairs = st.one_of([st.tuples(st.just(key), value) for key, value in keywords.items()])
    return st.lists(pairs, max_size=3).map(dict)


PARTS = st.recursive(
    TYPES.map(lambda name: {"type": name}) | st.sampled_from([True, {}, {"$ref": "#"}]),
    _keywords,
    max_leaves=5,
)
SCHEMAS = st.fixed_dictionaries(
    {"properties": st.fixed_dictionaries({"a": PARTS, "b": PARTS})},
    optional={
        "$defs": st.fixed_dictionaries({"d": PARTS}),
        "$schema": st.sampled_from(DRAFTS),
        "default": st.dictionaries(st.sampled_from(["type", "required", "properties"]), VALUES),
    },
)
ARGUMENTS = st.dictionaries(st.sampled_from("ab"), VALUES)


@examples(120)
@given(SCHEMAS, st.lists(ARGUMENTS, min_size=1, max_size=3))
def test_what_is_normalised_fits_its_schema_and_the_limits(schema, calls):
    try:
        loaded = project(parameters=schema)
    except ValidationError:
        assume(False)
    for arguments in calls:
        decision = decide(loaded, arguments)
        assert decide(loaded, json.dumps(arguments)).verdict == decision.verdict
        if decision.verdict == "allow":
            assert jsonschema_rs.is_valid({"type": "object", **schema}, plain(decision.arguments))
        else:
            assert decision.reason == "invalid_arguments"


def _conditions(inner):
    return st.dictionaries(st.sampled_from(["not", "links"]), inner, min_size=1)


CLAUSES = [
    *({"in": ["a", 5, True]}, {"in": [{"a": 5}, [5]]}, {"min": 0}, {"max": 5.5}, {"max_items": 1}),
    *({"glob": "a*"}, {"regex": "[a-z]+"}, {"max_length": 1}, {"email_domain": "corp.example"}),
    *({"url_host": "*.corp.example"}, {"context": "a"}, {"context": "a[].b"}),
    {"from": ["request", "t.op:a"]},
]
CONDITIONS = st.recursive(
    st.tuples(*[st.sampled_from(CLAUSES)] * 2).map(lambda two: two[0] | two[1])
    | st.sampled_from(CLAUSES),
    _conditions,
    max_leaves=2,
)
EXPRESSIONS = [
    *("args.a == context.a", "args.a.b > 1", "size(args.a) < 3", "args.a.all(x, x != 5)"),
    *("args.a in context.a", "args.a.matches(args.b)", "duration(args.a) > duration('1h')"),
    *("int(args.a) % int(args.b) == 0", "args[args.b] == 5", "timestamp(args.a) < now"),
]


@examples(150)
@given(
    st.sampled_from(["a", "a.b", "a[].b", "a[]"]),
    CONDITIONS,
    st.sampled_from(EXPRESSIONS),
    ARGUMENTS,
    ARGUMENTS,
)
def test_what_may_meet_a_deny_never_passes_it(name, condition, expr, arguments, context):
    def allows(*rules):
        decision = decide(project(rules), arguments, context=context, request="a 5 中文")
        return decision.verdict == "allow"

    checks = (
        [{"constraints": {name: each}} for each in (condition, {"not": condition})],
        [{"expr": each} for each in (expr, f"!({expr})")],
    )
    for check, opposite in checks:
        passes_deny = allows({"effect": "allow"}, {"effect": "deny", **check})
        assert passes_deny == allows({"effect": "allow", **opposite})
        assert not (passes_deny and allows({"effect": "allow", **check}))
        assert not passes_deny or "a" in arguments or "expr" in check


class Awkward(dict):
    def keys(self):
        raise OSError("no keys")

    def __iter__(self):
        raise OSError("no keys")


LOOP = []
LOOP.append(LOOP)
NOT_JSON = [
    *(float("nan"), Decimal("sNaN"), Decimal("1e9999"), b"\xff", {1: 2}, {"\ud800": 1}, "\ud800"),
    *({1, 2}, object(), range(3), 10**5000, LOOP, {(1, 2): 3}, Awkward(a=1), 1j),
]
SERVED = """
    tool:
      name: t
      owner: o
      adapter: python
      root: work
      operations:
        op:
          action: write
          secret: b
          resources: ["path:{a}", "r:{a}/{a}"]
          parameters: {properties: {a: {}, b: {}}}
    agent:
      id: a
      policies:
        - {effect: allow, operation: t.op}
        - {effect: deny, operation: t.op, resource: "path:a/**"}
"""


@pytest.fixture
def served(open_gateway, folder):
    (folder / "work").mkdir()
    ran = []
    gateway = open_gateway(SERVED, functions={"t.op": lambda **given: ran.append(given) or given})
    return gateway, ran


@examples(80)
@given(
    name=st.sampled_from(["t.op"] * 6 + ["t__op", "", "\ud800", "\0", "t." * 5000, None, 7, ["t"]]),
    arguments=ARGUMENTS | VALUES | st.fixed_dictionaries({"a": st.sampled_from(NOT_JSON)}),
)
def test_any_call_has_an_outcome_and_runs_only_if_it_is_allowed(served, folder, name, arguments):
    gateway, ran = served
    ran.clear()
    outcome = gateway.run("a").call(name, arguments)
    decision = gateway.project.decide("a", name, arguments)
    assert outcome.reason == decision.reason
    assert same(ran, [decision.arguments] if decision.verdict == "allow" else [])
    outcome.message.encode()


@pytest.mark.parametrize("value", NOT_JSON, ids=lambda value: type(value).__name__)
def test_what_is_not_json_is_refused(served, value):
    gateway, ran = served
    for arguments in (value, {"a": "f", "b": value}):
        assert gateway.run("a").call("t.op", arguments).reason == "invalid_arguments"
    assert not ran
