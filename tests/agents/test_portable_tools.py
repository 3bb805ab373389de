"""Tools that every provider accepts, and values that reach the model intact."""

import base64
import json

import jsonschema_rs
import pytest

from reachgate.formats import overflow
from reachgate.formats.patterns import portable_pattern
from reachgate.formats.providers import FORMATS, read_turn
from reachgate.formats.schemas import portable
from reachgate.formats.turns import Tool
from reachgate.server.mcp import convert
from tests.agents.odd_schemas import ODD, TEXT, assert_providers_accept, takes
from tests.agents.test_function_calling import assert_sdk_accepts, chat, two_notes
from tests.support import stored_bytes, traced

BIG = 2**53 + 1
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(250)) * 4).decode()


@pytest.fixture
def open_tools(open_gateway):
    """Open a gateway whose operations all run `function`, and whose agent "a" has one rule."""

    def open_tools(operations, function=lambda **arguments: arguments, **rule):
        operations = {name: {"action": "read", **spec} for name, spec in operations.items()}
        tool = {"name": "t", "owner": "o", "adapter": "python", "operations": operations}
        agent = {"id": "a", "policies": [{"effect": "allow", "operation": "t.*", **rule}]}
        text = json.dumps({"tool": tool, "agent": agent}, ensure_ascii=False)
        return open_gateway(text, functions={f"t.{name}": function for name in operations})

    return open_tools


def answer(run, name, arguments):
    [reply] = run.handle(chat((name, json.dumps(arguments))), "openai")
    return json.loads(reply["content"])


def test_each_odd_schema_is_repaired_and_still_enforced(open_tools):
    cases = {f"op{number}": case for number, case in enumerate(ODD.values())}
    gateway = open_tools({name: {"parameters": case[0]} for name, case in cases.items()})
    run, registry = gateway.run("a"), gateway.pipeline.provider.project.policy.registry
    tools = {tool["name"]: tool["input_schema"] for tool in run.tools("anthropic")}
    for name, (_, good, bad) in cases.items():
        over_mcp = convert.definition(registry.find(f"t.{name}"), "")["inputSchema"]
        for schema in (tools[f"t__{name}"], over_mcp):
            assert_providers_accept(schema)
            assert jsonschema_rs.is_valid(schema, {"a": good}), schema
        assert answer(run, f"t__{name}", {"a": good}).get("result") == {"a": good}, name
        assert answer(run, f"t__{name}", {"a": bad})["status"] == "denied", name


def test_an_ordinary_schema_is_unchanged_and_a_lost_keyword_is_described():
    item = takes({"type": "string", "pattern": "^[a-z]+(-[a-z]+)*$", "maxLength": 80})
    optional = {"anyOf": [{"$ref": "#/$defs/Item"}, {"type": "null"}], "default": None}
    schema = takes(optional, additionalProperties=False, **{"$defs": {"Item": item}})
    schema["properties"] |= dict.fromkeys(("pattern", "id", "items", "x-y.z"), TEXT)
    assert portable(schema, {}) == (schema, "")
    shown = portable(ODD["unanchored"][0], {})[0]["properties"]["a"]
    assert shown == {"type": "string", "description": r'It must also fit: {"pattern":"\\S"}'}


@pytest.mark.parametrize(
    ("pattern", "shown"),
    [
        (r"^\d+(?:\.\w{1,3})?$", r"^[0-9]+(\.[A-Za-z0-9_]{1,3})?$"),
        (r"^(a|b)[^/\d]$", "^(a|b)[^/0-9]$"),
        *((p, None) for p in (r"^[a[\]]$", "^a+?$", r"^a\$", "^a{2000}$", r"^[\w-.]$", "^(a$")),
    ],
)
def test_a_pattern_stays_only_if_all_providers_can_compile_it(pattern, shown):
    assert portable_pattern(pattern) == shown


ROW = {"type": "object", "properties": {"$top": {"type": "integer"}}, "required": ["$top"]}
NAMED = {
    "properties": {
        "page[size]": {"type": "integer"},
        "订单号": {"type": "string", "description": "The order."},
        "rows": {"type": "array", "items": {"$ref": "#/$defs/Row"}},
        "pair": {"type": "array", "prefixItems": [TEXT, ROW]},
        "free": {"type": "object"},
    },
    "$defs": {"Row": ROW},
}


def test_arguments_get_wire_names_and_are_mapped_back(open_tools):
    example = {"page[size]": 1, "rows": [{"$top": 2}]}
    gateway = open_tools({"go": {"parameters": NAMED, "examples": [example]}})
    run = gateway.run("a")
    [tool] = run.tools("anthropic")
    assert_providers_accept(tool["input_schema"])
    assert '{"page_size":1,"rows":[{"top":2}]}' in tool["description"]
    order, shown = list(tool["input_schema"]["properties"].items())[1]
    assert shown["description"] == "订单号: The order."

    free = {"free": {"top": 1, "page_size": 2}}
    sent = {"page_size": 1, order: "x", "rows": [{"top": 2}], "pair": ["x", {"top": 3}], **free}
    own = {**example, "订单号": "x", "pair": ["x", {"$top": 3}], **free}
    assert jsonschema_rs.is_valid(tool["input_schema"], sent)
    assert answer(run, "t__go", sent)["result"] == own == run.call("t.go", own).result
    assert [call["arguments"] for call in traced(gateway)] == [own, own]
    assert run.call("t.go", {"rows": '[{"top": 2}]'}).result == {"rows": [{"$top": 2}]}
    assert "given twice" in run.call("t.go", {"page_size": 1, "page[size]": 2}).message
    assert '"rows[0].top" is required' in run.call("t.go", {"rows": [{}]}).message
    assert 'Did you mean "page_size"?' in run.call("t.go", {"pagesize": 1}).message


def test_names_that_would_be_alike_stay_apart(open_tools):
    names = ["a[b]", "a{b}", "a_b", "x" * 70, "x" * 71, "größe", "$", "甲", "乙"]
    run = open_tools({"go": {"parameters": {"properties": dict.fromkeys(names, TEXT)}}}).run("a")
    schema = run.tools("anthropic")[0]["input_schema"]
    assert_providers_accept(schema)
    sent = dict(zip(schema["properties"], names, strict=True))
    assert answer(run, "t__go", sent)["result"] == {name: name for name in names}


def test_gemini_gets_only_identifiers_and_others_keep_their_names(open_tools):
    names = ["x-id", "a.b", "a-b", "2fa", "3[x]", "p[s]", "p-s", "tenant-id", "plain"]
    parameters = {"properties": dict.fromkeys([*names, "tenant_id"], TEXT)}
    spec = {"parameters": parameters, "bind": {"tenant_id": "context.tenant"}}
    run = open_tools({"go": spec}).run("a", context={"tenant": "ours"})
    [tool] = run.tools("gemini")[0]["function_declarations"]
    shown = list(tool["parameters_json_schema"]["properties"])
    assert shown[0] == "x_id" and all(name.isidentifier() for name in shown)
    result = answer(run, "t__go", dict(zip(shown, names, strict=True)))["result"]
    assert result == {name: name for name in names} | {"tenant_id": "ours"}
    assert "x-id" in run.tools("anthropic")[0]["input_schema"]["properties"]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("list contacts", "crm__getContacts"),
        ("contact", "crm__getContacts"),
        ("list companies", "crm__getCompany"),
        ("whitelist", "box__get_whitelist_0"),
        ("getcontacts", "crm__getContacts"),
        ("cont", "crm__getContacts"),
        ("查询订单", "shop__order"),
        ("单", "shop__order"),
    ],
)
def test_a_search_for_tools_goes_by_whole_and_rare_words(query, best):
    about = {f"box__get_whitelist_{n}": "List the whitelist." for n in range(12)}
    about |= {f"box__list_files_{n}": "List files." for n in range(12)}
    about |= {"crm__getContactHistory": "A contact's past.", "crm__getContacts": "All contacts."}
    about |= {"crm__getCompany": "One company.", "shop__order": "查询一个订单"}
    tools = [Tool(name, text, {}) for name, text in about.items()]
    assert overflow.search(tools, {"query": query})["tools"][0]["name"] == best


def test_rules_bind_and_secret_hold_under_wire_names(open_tools, folder):
    parameters = {"properties": dict.fromkeys(["$sort", "$tenant", "$key"], TEXT)}
    spec = {"parameters": parameters, "bind": {"$tenant": "context.tenant"}, "secret": ["$key"]}
    gateway = open_tools({"go": spec}, constraints={"$sort": ["$sort"]})
    run = gateway.run("a", context={"tenant": "ours"})
    [tool] = run.tools("anthropic")
    assert list(tool["input_schema"]["properties"]) == ["sort", "key"]
    assert '"sort" is "$sort"' in tool["description"]
    assert '"sort" was "x"' in answer(run, "t__go", {"sort": "x"})["message"]
    sent = {"sort": "$sort", "tenant": "theirs", "key": "canary-5f6e7d"}
    assert answer(run, "t__go", sent)["result"]["$tenant"] == "ours"
    assert answer(run, "t__nothing", sent)["status"] == "denied"
    gateway.close()
    assert b"canary-5f6e7d" not in stored_bytes(folder)


def test_tools_past_the_providers_limit_are_found_and_called(open_tools):
    operations = {f"op{n:03}": {"parameters": takes(TEXT)} for n in range(130)}
    operations["op129"]["description"] = "Water the plants."
    gateway = open_tools(operations, constraints={"a": ["yes"]})
    run = gateway.run("a")
    assert "offered 130 operations" in str(gateway.project.warnings)
    assert len(run.tools("anthropic")) == 130
    tools = [tool["function"] for tool in run.tools("openai")]
    assert len(tools) == 128 and "t__op129" in tools[-2]["description"]
    [found] = answer(run, overflow.FIND, {"query": "plants"})["result"]["tools"]
    assert (found["name"], found["parameters"]) == ("t__op129", takes(TEXT))
    assert len(answer(run, overflow.FIND, {"query": "", "offset": 125})["result"]["tools"]) == 5
    assert answer(run, overflow.FIND, {"query": 1})["status"] == "denied"
    for arguments in ('{"a": "yes"}', {"a": "yes"}, {"a": "no"}):
        answer(run, overflow.CALL, {"name": "t__op129", "arguments": arguments})
    made = sorted((call["operation"], call["status"]) for call in traced(gateway))
    assert made == [("t.op129", "denied"), ("t.op129", "done"), ("t.op129", "done")]
    assert answer(run, overflow.CALL, [])["status"] == "denied"


def reply_to_one_call(open_tools, format, result):
    run = open_tools({"go": {"parameters": {"properties": {"text": TEXT}}}}, lambda **_: result)
    message = json.dumps(two_notes(format, None)).replace("shop__note", "t__go")
    return run.run("a").handle(json.loads(message), format)


@pytest.mark.parametrize("format", FORMATS)
def test_an_image_is_a_block_and_never_text(open_tools, format):
    block = {"type": "image", "mimeType": "image/jpeg", "data": PNG}
    others = [{**block, "data": PNG[:99] + "…"}, {**block, "mimeType": "audio/wav", "data": "UklG"}]
    replies = reply_to_one_call(open_tools, format, {"content": [block, *others]})
    text = json.dumps(replies)
    assert "A file of 1,008 bytes" in text
    assert text.count(PNG[:40]) == text.count("image/png") == (0 if format == "openai" else 2)
    if format == "anthropic":
        from anthropic.types import ToolResultBlockParam

        assert_sdk_accepts(ToolResultBlockParam, replies[0]["content"])
    elif format == "openai-responses":
        from openai.types.responses.response_input_param import FunctionCallOutput

        assert_sdk_accepts(FunctionCallOutput, replies)
    elif format == "gemini":
        from google.genai.types import Content

        sent = Content.model_validate(replies[0]).parts[-1].inline_data
        assert sent.data == base64.b64decode(PNG)


@pytest.mark.parametrize(
    ("result", "sent"),
    [({"id": BIG, "n": 1}, {"id": str(BIG), "n": 1}), ([{"$ref": "#"}], '[{"$ref":"#"}]')],
)
def test_gemini_gets_no_value_that_it_would_round_or_refuse(open_tools, result, sent):
    [content] = reply_to_one_call(open_tools, "gemini", result)
    assert content["parts"][0]["function_response"]["response"]["output"]["result"] == sent


@pytest.mark.parametrize(
    ("format", "unfinished", "finished"),
    [
        ("openai", "insufficient_system_resource aborted error", "stop eos tool_calls"),
        ("openai-responses", "queued failed", "completed"),
        ("anthropic", "pause_turn refusal schema_enforcement_failed", "end_turn stop_sequence"),
        ("gemini", "RECITATION SPII MALFORMED_FUNCTION_CALL CONTINUATION OTHER", "STOP"),
    ],
)
def test_only_a_known_stop_reason_means_that_an_answer_is_whole(format, unfinished, finished):
    for stop in unfinished.split():
        assert stop in read_turn(two_notes(format, stop), format).cut_short
    for stop in (*finished.split(), None):
        assert not read_turn(two_notes(format, stop), format).cut_short


def test_a_token_is_revealed_under_a_wire_name(open_tools):
    received = []

    def go(**arguments):
        received.append(arguments)
        return "ann@example.com"

    parameters = {"properties": {"邮箱": TEXT}}
    spec = {
        "parameters": parameters,
        "redact": {"kinds": ["email"], "as": "token"},
        "reveal": ["邮箱"],
    }
    run = open_tools({"go": spec}, go).run("a")
    [name] = run.tools("anthropic")[0]["input_schema"]["properties"]
    token = answer(run, "t__go", {})["result"]
    assert token.startswith("tok_") and answer(run, "t__go", {name: token})["status"] == "done"
    assert received[1] == {"邮箱": "ann@example.com"}


def test_trim_rounds_no_decimal_in_json_text(open_tools):
    text = '[{"sum": 0.123456789012345678901, "x": 1}]'
    run = open_tools({"go": {"trim": {"fields": ["sum"]}}}, lambda: text).run("a")
    assert json.loads(run.call("t.go").result) == [{"sum": "0.123456789012345678901"}]


def test_a_cached_result_still_says_that_it_was_trimmed(open_gateway):
    project = """
        tool: {name: t, owner: o, adapter: python, operations: {go: {action: read, trim: {top: 1}}}}
        agent:
          id: a
          policies: [{effect: allow, operation: t.go}]
          limits: [{budget: 1/day, on_exceeded: cache}]
    """
    run = open_gateway(project, functions={"t.go": lambda: [1, 2, 3]}).run("a")
    first, second = run.call("t.go"), run.call("t.go")
    assert second.cached and second.message.endswith(f"ago. {first.message}")
