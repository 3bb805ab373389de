"""Large integers and notes, as a client whose numbers are doubles reads them."""

import json

import jsonschema_rs
import pytest

from reachgate.adapters.mcp.definitions import PROMPT, RESOURCE, TOOL
from reachgate.base.enums import Reason, Status
from reachgate.base.errors import Refused
from reachgate.base.values import suspect_integer
from reachgate.gateway.outcome import Outcome
from reachgate.policy.arguments.normalise import read_arguments
from reachgate.policy.declarations.tools import ToolSpec
from reachgate.policy.operations import Registry
from reachgate.server.mcp import convert, structured

BIG = 2**53 + 1
NOTE = "Trimmed: left out 47 more items."
INTEGER = {"type": "integer"}
CLOSED = {"type": "object", "properties": {"id": INTEGER}, "additionalProperties": False}


def operation(adapter, **spec):
    tool = {"name": "t", "owner": "o", "adapter": adapter, "operations": {"go": spec}}
    return Registry([ToolSpec.model_validate(tool)]).find("t.go")


def done(result, message=""):
    return Outcome(Status.DONE, Reason.ALLOWED, message, result)


def as_javascript_reads(value):
    return json.loads(json.dumps(value), parse_int=lambda digits: int(float(digits)))


def test_large_integers_and_the_note_are_in_structured_content():
    value = {"rows": [[BIG, -BIG, BIG - 2, 1.5, True]]}
    result = as_javascript_reads(convert.result(TOOL, operation("python"), done(value, NOTE)))
    note, rows = result["structuredContent"].values()
    assert rows == [[str(BIG), str(-BIG), BIG - 2, 1.5, True]]
    assert note == f"{NOTE} {convert.INTEGERS_NOTE}" == result["content"][1]["text"]
    assert convert.result(TOOL, operation("python"), done({"n": 1}))["structuredContent"] == {
        "n": 1
    }


@pytest.mark.parametrize(
    "schema",
    [
        CLOSED,
        {"type": "object", "additionalProperties": {"type": "number"}, "maxProperties": 1},
        {"type": "object", "$ref": "#/$defs/Row", "$defs": {"Row": CLOSED}},
        {"allOf": [CLOSED], "unevaluatedProperties": False},
        {"properties": {"id": {"oneOf": [INTEGER, {"type": "string"}]}}},
        {"properties": {"id": {"type": "integer", "enum": [1, BIG]}}},
    ],
)
def test_a_changed_result_fits_the_listed_output_schema(schema):
    upstream = {"content": [], "structuredContent": {"id": BIG}}
    shown = convert.result(TOOL, operation("mcp"), done(upstream, "Cached."))["structuredContent"]
    assert shown["id"] == str(BIG) and "Cached." in shown[structured.NOTE_KEY]
    listed = as_javascript_reads(structured.output_schema(schema))
    assert jsonschema_rs.is_valid(listed, shown) and jsonschema_rs.is_valid(listed, {"id": 1})
    assert not jsonschema_rs.is_valid(listed, {"id": []})


def with_field(field):
    return {"type": "object", "properties": {"a": field}}


def listed_output_schema(schema):
    tool = operation("mcp", definition={"outputSchema": schema})
    return convert.definition(tool, "").get("outputSchema", "none")


@pytest.mark.parametrize(
    "schema",
    [
        None,
        {"type": "object", "properties": []},
        {"type": "object", "id": "urn:order"},
        with_field({"$ref": "#/$defs/Gone"}),
        with_field({"type": "int"}),
        with_field({"nullable": True, "allOf": [INTEGER]}),
        with_field({"minimum": 0, "exclusiveMinimum": True})
        | {"$schema": "http://json-schema.org/draft-04/schema#"},
        *(with_field({"pattern": each}) for each in (r"a\:b", r"[\w-.]", "(?i)a", "a]", "a$?")),
    ],
)
def test_an_output_schema_that_would_break_a_clients_list_is_left_out(schema):
    assert listed_output_schema(schema) == "none"


def test_an_output_schema_that_clients_compile_is_kept():
    email = with_field({"pattern": r"^(?!\.)([\w'+\-\.]*)@(?:[a-z0-9][a-z\d-]*\.)+[a-z]{2,}$"})
    assert listed_output_schema(email) == email
    assert listed_output_schema(with_field(True)) == with_field({})


def test_an_input_schema_names_only_a_draft_that_clients_know():
    for draft, shown in [
        (structured.DRAFT_7, structured.DRAFT_7),
        ("http://json-schema.org/draft-04/schema#", None),
    ]:
        tool = operation("mcp", parameters=with_field(INTEGER) | {"$schema": draft})
        assert convert.input_schema(tool)[0].get("$schema") == shown


def test_a_prompt_and_a_resource_carry_the_note():
    for kind, key in ((PROMPT, "messages"), (RESOURCE, "contents")):
        read = operation("mcp", kind=kind.name)
        assert NOTE in str(convert.result(kind, read, done({key: []}, NOTE))[key])


@pytest.mark.parametrize("declared", ["image/gif", "application/octet-stream"])
def test_an_image_from_an_http_tool_is_an_image_block(declared):
    result = {"content_type": declared, "base64": "R0lGODlhAQAB"}
    assert convert.result(TOOL, operation("python"), done(result)) == {
        "content": [{"type": "image", "data": "R0lGODlhAQAB", "mimeType": "image/gif"}]
    }


def test_an_integer_that_javascript_may_have_rounded_is_refused():
    for rounded in ("9007199254740992", "-1234567890123456800"):
        with pytest.raises(Refused, match="Give the exact integer as text"):
            read_arguments({"ids": [suspect_integer(rounded)]})
    for exact in (BIG, BIG - 2, 10**18, 2**63, 1234567890123456789):
        assert read_arguments({"id": suspect_integer(str(exact))}) == {"id": exact}
