"""A null reaches the tool where its schema allows one. Otherwise the model is told."""

import json

import pytest

TEXT = {"type": "string"}
REFERRED = {"$ref": "#/$defs/Text"}


@pytest.fixture
def start(open_gateway):
    def start(properties, effect="allow"):
        parameters = {"properties": properties, "$defs": {"Text": TEXT}}
        operations = {"go": {"action": "write", "parameters": parameters}}
        tool = {"name": "t", "owner": "o", "adapter": "python", "operations": operations}
        rules = [{"effect": each, "operation": "t.go"} for each in {"allow", effect}]
        text = json.dumps({"tool": tool, "agent": {"id": "a", "policies": rules}})
        return open_gateway(text, functions={"t.go": lambda **given: given}).run("a")

    return start


def test_null_is_sent_in_every_spelling(start):
    spellings = [
        {"type": ["string", "null"]},
        {"anyOf": [TEXT, {"type": "null"}]},
        {**TEXT, "nullable": True, "default": None},
        {**TEXT, "x-nullable": True, "enum": ["x"]},
        {**TEXT, "nullable": True, "const": "x"},
        {**REFERRED, "nullable": True},
        {"allOf": [REFERRED, {"nullable": True}]},
    ]
    properties = {f"v{at}": schema for at, schema in enumerate(spellings)}
    run = start(properties | {"rows": {"type": "array", "items": spellings[2]}})
    for value in (None, "x"):
        given = dict.fromkeys(properties, value) | {"rows": [value]}
        outcome = run.call("t.go", given)
        assert (outcome.result, outcome.message) == (given, "")
    assert run.call("t.go").result == {}
    assert run.call("t.go", {"v3": "y"}).reason == "invalid_arguments"


def test_the_model_is_told_of_each_null_that_is_left_out(start):
    rows = {"type": "array", "items": {"properties": {"b": TEXT}}}
    run = start({"$a": {**TEXT, "nullable": False}, "rows": rows})
    given = {"$a": None, "rows": [{"b": None}]}
    outcome, ticket = run.call("t.go", given), run.admit("t.go", given)
    assert outcome.status == "done" and outcome.result == ticket.arguments == {"rows": [{}]}
    assert 'the null for "a" and "rows[0].b"' in outcome.message
    assert run.complete(ticket.request_id, "ok").message == outcome.message


def test_a_held_call_names_the_null_that_is_left_out(start):
    held = start({"a": TEXT}, "ask").call("t.go", {"a": None})
    assert held.status == "pending" and 'the null for "a"' in held.message
