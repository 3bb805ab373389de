import asyncio
import json
from datetime import datetime

import pytest
from pydantic import TypeAdapter

from reachgate import CutShort, Misuse
from reachgate.formats.providers import FORMATS
from reachgate.store import calls
from reachgate.store.tables import payloads
from tests.agents.fake_provider import RESPONSE_BUILDERS, SIGNATURE
from tests.support import stored_bytes, traced

CLERK = """
agent:
  id: clerk
  policies:
    - {effect: allow, operation: shop.look, constraints: {item: [茶, tea]}}
    - {effect: allow, operation: shop.refund, constraints: {amount: {min: 1, max: 10}}}
    - {effect: allow, operation: shop.note}
  limits: [{budget: 1000/day, sum: tokens}]
"""


@pytest.fixture
def gateway(scripted_gateway):
    return scripted_gateway(CLERK)


@pytest.fixture
def run(gateway):
    return gateway.run("clerk", request="Any tea?")


def assert_sdk_accepts(kind, values):
    """Check that the SDK's own type accepts each value, and drops no key."""
    adapter = TypeAdapter(kind)
    for value in values:
        checked = adapter.validate_python(value)
        assert json.loads(json.dumps(checked, default=list)) == value


def openai_loop(run, url):
    import openai
    from openai.types import chat

    with openai.OpenAI(base_url=url, api_key="k") as client:
        tools, history = run.tools("openai"), [{"role": "user", "content": "Any tea?"}]
        while True:
            response = client.chat.completions.create(model="m", messages=history, tools=tools)
            if not (replies := run.handle(response, "openai")):
                return response.choices[0].message.content
            assert_sdk_accepts(chat.ChatCompletionFunctionToolParam, tools)
            assert_sdk_accepts(chat.ChatCompletionToolMessageParam, replies)
            history += [response.choices[0].message, *replies]


def responses_loop(run, url):
    import openai
    from openai.types import responses

    with openai.OpenAI(base_url=url, api_key="k") as client:
        tools, history = run.tools("openai-responses"), [{"role": "user", "content": "Any tea?"}]
        while True:
            response = client.responses.create(model="m", input=history, tools=tools)
            if not (replies := run.handle(response, "openai-responses")):
                return response.output_text
            assert_sdk_accepts(responses.FunctionToolParam, tools)
            assert_sdk_accepts(responses.response_input_param.FunctionCallOutput, replies)
            history += [*response.output, *replies]


def anthropic_loop(run, url):
    import anthropic

    with anthropic.Anthropic(base_url=url, api_key="k") as client:
        tools, history = run.tools("anthropic"), [{"role": "user", "content": "Any tea?"}]
        while True:
            response = client.messages.create(
                model="m", max_tokens=99, messages=history, tools=tools
            )
            if not (replies := run.handle(response, "anthropic")):
                return response.content[0].text
            assert_sdk_accepts(anthropic.types.ToolParam, tools)
            [message] = replies
            assert_sdk_accepts(anthropic.types.ToolResultBlockParam, message["content"])
            errors = {block["tool_use_id"]: block["is_error"] for block in message["content"]}
            assert errors == {"a": False, "b": True}
            history += [{"role": "assistant", "content": response.content}, *replies]


def gemini_loop(run, url):
    from google import genai

    with genai.Client(api_key="k", http_options={"base_url": url}) as client:
        config = genai.types.GenerateContentConfig(tools=run.tools("gemini"))
        history = [{"role": "user", "parts": [{"text": "Any tea?"}]}]
        while True:
            response = client.models.generate_content(model="m", contents=history, config=config)
            if not (replies := run.handle(response, "gemini")):
                return response.text
            history += [
                response.candidates[0].content,
                *map(genai.types.Content.model_validate, replies),
            ]


LOOPS = dict(zip(FORMATS, (openai_loop, responses_loop, anthropic_loop, gemini_loop), strict=True))


@pytest.mark.parametrize("format", FORMATS)
def test_a_loop_on_the_providers_own_sdk(gateway, run, fake_provider, format):
    assert LOOPS[format](run, f"{fake_provider.url}/{format}") == "Done."

    first, second = (json.dumps(sent.body, ensure_ascii=False) for sent in fake_provider.received)
    assert "shop__look" in first and "shop__payroll" not in first
    assert "stock" in second and "permission denied" in second
    assert SIGNATURE in second or format == "openai"
    with gateway.pipeline.store.read() as tx:
        made = list(calls.matching(tx, calls.Selection()))
        [event] = {call.decided.prompted_by for call in made}
        assert json.loads(payloads.find(tx, event)) == {"text": "Looking.", "reasoning": "Hmm."}
    assert sorted(call.status for call in made) == ["denied", "done"]


@pytest.mark.parametrize("format", FORMATS)
def test_plain_dicts_are_handled_and_their_tokens_counted(scripted_gateway, format):
    run = scripted_gateway(CLERK.replace("1000/day", "30/day")).run("clerk")
    assert "stock" in str(run.handle(RESPONSE_BUILDERS[format](True), format))
    assert run.handle(RESPONSE_BUILDERS[format](False), format) == []
    assert run.call("shop.note").reason == "budget_exhausted"


@pytest.mark.parametrize(
    ("format", "part"),
    [
        ("openai", lambda whole: whole["choices"][0]),
        ("openai", lambda whole: whole["choices"][0]["message"]),
        ("openai-responses", lambda whole: whole["output"]),
        ("openai-responses", lambda whole: whole["output"][2]),
        ("anthropic", lambda whole: whole["content"]),
        ("gemini", lambda whole: whole["candidates"][0]),
        ("gemini", lambda whole: whole["candidates"][0]["content"]),
        ("gemini", lambda whole: whole["candidates"][0]["content"]["parts"]),
    ],
)
def test_the_message_alone_will_do(run, format, part):
    assert "stock" in str(run.handle(part(RESPONSE_BUILDERS[format](True)), format))


def test_a_message_in_another_format_is_an_error_and_not_an_end(run):
    for format in FORMATS:
        others = [RESPONSE_BUILDERS[other](True) for other in FORMATS if other != format]
        for message in (*others, "Hello.", None):
            with pytest.raises(Misuse, match="is not a model's message"):
                run.handle(message, format)
    with pytest.raises(Misuse, match="openai, openai-responses, anthropic or gemini"):
        run.tools("claude")


@pytest.mark.parametrize(
    "blocked",
    [{"promptFeedback": {"blockReason": "SAFETY"}}, {"candidates": [{"finishReason": "SAFETY"}]}],
)
def test_an_answer_that_gemini_withheld_is_not_finished(run, blocked):
    with pytest.raises(CutShort, match="SAFETY"):
        run.handle(blocked, "gemini")


def test_an_incomplete_item_cuts_a_completed_response_short(run):
    item = {"type": "message", "status": "incomplete", "content": []}
    with pytest.raises(CutShort):
        run.handle({"status": "completed", "output": [item]}, "openai-responses")


@pytest.mark.parametrize(
    ("format", "answer", "cut", "whole"),
    [
        ("openai", {"message": {"content": "It is"}, "finish_reason": "?"}, "length", "stop"),
        ("openai-responses", {"output": [], "status": "?"}, "incomplete", "completed"),
        ("anthropic", {"content": [], "stop_reason": "?"}, "max_tokens", "end_turn"),
        ("gemini", {"parts": [{"text": "It is"}], "finishReason": "?"}, "MAX_TOKENS", "STOP"),
    ],
)
def test_only_a_whole_answer_with_no_calls_ends_a_loop(run, format, answer, cut, whole):
    def stopped(reason):
        return json.loads(json.dumps(answer).replace("?", reason))

    with pytest.raises(CutShort, match=cut):
        run.handle(stopped(cut), format)
    assert run.handle(stopped(whole), format) == []


def test_a_description_has_the_policys_terms_and_the_examples(run):
    look, _, refund = (tool["description"] for tool in run.tools("anthropic"))
    assert look.startswith("Look an item up.\n") and look.endswith('Example: {"item":"茶"}')
    assert '"茶"' in look.splitlines()[1] and '"tea"' in look.splitlines()[1]
    assert "1" in refund and "10" in refund


def test_what_providers_refuse_at_the_top_of_a_schema_is_said_in_words(open_gateway):
    gateway = open_gateway("""
        tool:
          name: t
          owner: o
          adapter: python
          operations:
            find:
              action: read
              parameters: {properties: {a: {}, b: {}}, anyOf: [{required: [a]}, {required: [b]}]}
        agent: {id: a, policies: [{effect: allow, operation: t.find}]}
    """)
    run = gateway.run("a")
    [tool] = run.tools("anthropic")
    assert tool["input_schema"] == {"type": "object", "properties": {"a": {}, "b": {}}}
    assert '{"anyOf":[{"required":["a"]}' in tool["description"]
    assert run.call("t.find").reason == "invalid_arguments"


def chat(*calls, text=None):
    made = [
        {"id": str(id), "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": text, "tool_calls": made}


def test_each_call_gets_its_own_answer(gateway, run):
    message = chat(
        ("shop__look", '{"item": "茶"}'),
        ("shop__look", '{"item": "te'),
        ("shop__note", ""),
        ("shop__nothing", "{}"),
        ("shop__note", '{"text": "\ud83d"}'),
        ("shop__note", "[" * 5000),
        text="Half an emoji: \ud83d",
    )
    replies = sorted(run.handle(message, "openai"), key=lambda reply: reply["tool_call_id"])
    bodies = [json.loads(reply["content"].encode()) for reply in replies]
    assert [body["status"] == "done" for body in bodies] == [1, 0, 1, 0, 0, 0]
    assert "茶" in replies[0]["content"] and "not valid JSON" in bodies[1]["message"]
    assert {body["request_id"] for body in bodies} == {c["request_id"] for c in traced(gateway)}
    assert all(datetime.fromisoformat(body["time"]).tzinfo for body in bodies)


def test_a_secret_argument_is_not_kept_in_the_models_words(gateway, run, folder):
    message = chat(("shop__refund", '{"amount": 1, "pin": "pin-9z8y7x"}'), text="With pin-9z8y7x.")
    run.handle(message, "openai")
    gateway.close()
    assert b"With ***." in stored_bytes(folder) and b"pin-9z8y7x" not in stored_bytes(folder)


def test_calls_overlap_up_to_the_limit(scripted_gateway, shop):
    running, peaks = set(), []
    three = asyncio.Barrier(3)

    async def note(text):
        running.add(text)
        peaks.append(len(running))
        await three.wait()
        running.remove(text)

    shop.functions["shop.note"] = note
    run = scripted_gateway(CLERK, settings="max_parallel_calls: 3").run("clerk")
    message = chat(*[("shop__note", f'{{"text": "{n}"}}') for n in range(9)])
    assert len(asyncio.run(run.ahandle(message, "openai"))) == 9
    assert max(peaks) == 3


@pytest.mark.parametrize("ids", ["ab", [None] * 2])
def test_replies_come_in_the_order_of_the_calls(scripted_gateway, shop, ids):
    async def note(text=""):
        while not any(made["status"] == "done" for made in traced(gateway)):
            await asyncio.sleep(0.01)

    shop.functions["shop.note"] = note
    gateway = scripted_gateway(CLERK)
    parts = [
        {"function_call": {"id": ids[0], "name": "shop__note"}},
        {"function_call": {"id": ids[1], "name": "shop__look", "args": {"item": "tea"}}},
    ]
    [content] = gateway.run("clerk").handle({"parts": parts}, "gemini")
    names = [part["function_response"]["name"] for part in content["parts"]]
    assert names == ["shop__note", "shop__look"]


def two_notes(format, stop):
    given = {"a": {"text": "whole"}, "b": {}}.items()
    name = {"name": "shop__note"}
    if format == "openai":
        made = [{"id": id, "function": {**name, "arguments": json.dumps(a)}} for id, a in given]
        return {"choices": [{"finish_reason": stop, "message": {"tool_calls": made}}]}
    if format == "openai-responses":
        made = [{"type": "function_call", "call_id": id, **name, "arguments": a} for id, a in given]
        return {"status": stop, "output": made}
    if format == "anthropic":
        made = [{"type": "tool_use", "id": id, **name, "input": a} for id, a in given]
        return {"stop_reason": stop, "content": made}
    made = [{"functionCall": {**name, "args": a}} for _, a in given]
    return {"candidates": [{"finishReason": stop, "content": {"parts": made}}]}


@pytest.mark.parametrize(
    ("format", "cut", "whole"),
    [
        ("openai", "length", "tool_calls"),
        ("openai-responses", "incomplete", "completed"),
        ("anthropic", "max_tokens", "tool_use"),
        ("gemini", "MAX_TOKENS", "STOP"),
    ],
)
def test_the_last_call_of_an_answer_that_was_cut_off_does_not_run(
    gateway, run, shop, format, cut, whole
):
    replies = run.handle(two_notes(format, cut), format)
    assert shop.effects == [("note", "whole")]
    assert f"cut off ({cut})" in str(replies)
    assert sorted(call["reason"] for call in traced(gateway)) == ["allowed", "invalid_arguments"]
    run.handle(two_notes(format, whole), format)
    assert ("note", "") in shop.effects


def test_no_call_runs_if_the_provider_says_to_discard_the_answer(run, shop):
    [message] = run.handle(two_notes("anthropic", "schema_enforcement_failed"), "anthropic")
    assert not shop.effects and [block["is_error"] for block in message["content"]] == [True] * 2
