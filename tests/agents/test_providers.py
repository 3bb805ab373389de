import json
import subprocess
import sys

import pytest

from reachgate.formats import overflow
from tests.agents.fake_provider import RESPONSE_BUILDERS, SIGNATURE, chat
from tests.agents.support import project
from tests.agents.test_portable_tools import PNG
from tests.support import stored_bytes

CLERK = """
agent:
  id: clerk
  instructions: Be brief.
  policies:
    - {effect: allow, operation: shop.look}
    - {effect: ask, operation: shop.refund}
"""
KEY = "sk-canary-4d5e6f7a"


def provider_settings(fake_provider, api, more=""):
    provider = f"{{api: {api}, url: '{fake_provider.url}/{api}'{more}}}"
    model = "gpt-6.1-sol" if api == "openai-responses" else "m"  # One that is known to reason.
    return f"agents: {{model: 'near:{model}', providers: {{near: {provider}}}}}"


@pytest.mark.parametrize("api", RESPONSE_BUILDERS)
def test_an_agent_runs_on_each_provider_and_is_resumed_on_it(
    scripted_gateway, fake_provider, monkeypatch, api
):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY"):
        monkeypatch.setenv(name, KEY)
    gateway = scripted_gateway(CLERK, settings=provider_settings(fake_provider, api))
    held = gateway.run_agent("clerk", "Any tea?")
    assert held.status == "pending", held.message
    gateway.approve(held.approvals[0], by="alice")
    task = scripted_gateway(None).resume_task(held.run_id)
    assert (task.output, task.tokens) == ("Done.", 30), task.message

    last = json.dumps(fake_provider.received[-1].body, ensure_ascii=False)
    assert all(words in last for words in ("Be brief.", "Any tea?", "stock", "refunded"))
    assert SIGNATURE in last or api == "openai"
    assert KEY not in str(fake_provider.received), "a provider's key went to another address"


def test_a_bare_name_means_openai(scripted_gateway, fake_provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{fake_provider.url}/openai")
    scripted_gateway(CLERK).run_agent("clerk", "Any tea?", model="gpt-4o-mini")
    [(headers, body)] = fake_provider.received
    assert body["model"] == "gpt-4o-mini" and f"Bearer {KEY}" in headers.values()


def test_a_providers_error_is_told_without_the_key(
    scripted_gateway, fake_provider, monkeypatch, folder
):
    monkeypatch.setenv("NEAR_KEY", KEY)
    fake_provider.answer = 401, {"error": {"message": f"Incorrect API key: {KEY}"}}
    gateway = scripted_gateway(
        CLERK, settings=provider_settings(fake_provider, "openai", ", api_key: '${env:NEAR_KEY}'")
    )
    task = gateway.run_agent("clerk", "Any tea?")
    assert task.status == "failed" and "Incorrect API key: ***" in task.message
    gateway.close()
    assert KEY.encode() not in stored_bytes(folder)


def test_an_answer_that_was_cut_off_runs_nothing(scripted_gateway, fake_provider):
    answer = chat(True)
    answer["choices"][0]["finish_reason"] = "length"
    fake_provider.answer = 200, answer
    task = scripted_gateway(CLERK, settings=provider_settings(fake_provider, "openai")).run_agent(
        "clerk", "Any tea?"
    )
    assert (task.status, task.tokens) == ("failed", 15) and "cut off" in task.message


@pytest.mark.parametrize(
    ("stop", "more"), [("insufficient_system_resource", ""), (None, ", stream: true")]
)
def test_an_interrupted_answer_is_not_the_output(scripted_gateway, fake_provider, stop, more):
    answer = chat(False)
    answer["choices"][0]["finish_reason"] = stop
    fake_provider.answer = 200, answer
    gateway = scripted_gateway(CLERK, settings=provider_settings(fake_provider, "openai", more))
    task = gateway.run_agent("clerk", "Any tea?")
    assert task.status == "failed" and "did not finish" in task.message


def test_a_provider_can_stream_and_take_more_fields(scripted_gateway, fake_provider):
    more = ", stream: true, extra_body: {enable_thinking: true}"
    settings = provider_settings(fake_provider, "openai", more)
    task = scripted_gateway(CLERK.replace("ask", "allow"), settings=settings).run_agent("clerk")
    assert (task.output, task.tokens) == ("Done.", 30), task.message
    assert all(body["stream"] and body["enable_thinking"] for _, body in fake_provider.received)


def test_deepseek_gets_its_reasoning_field_back_even_if_empty(scripted_gateway, fake_provider):
    answer = chat(True)
    answer["choices"][0]["message"]["reasoning_content"] = ""
    fake_provider.answer = 200, answer
    settings = provider_settings(fake_provider, "openai").replace("{model", "{max_turns: 2, model")
    gateway = scripted_gateway(CLERK.replace("ask", "allow"), settings=settings)
    gateway.run_agent("clerk", model="near:deepseek-v4-pro")
    [turn] = [m for m in fake_provider.received[-1].body["messages"] if m["role"] == "assistant"]
    assert "reasoning_content" in turn


@pytest.mark.parametrize(("api", "copies"), [("anthropic", 1), ("openai", 0)])
def test_an_agent_sees_an_image_as_an_image(scripted_gateway, fake_provider, shop, api, copies):
    shop.functions["shop.look"] = lambda item: {"content_type": "image/png", "base64": PNG}
    settings = provider_settings(fake_provider, api)
    task = scripted_gateway(CLERK.replace("ask", "allow"), settings=settings).run_agent("clerk")
    sent = json.dumps(fake_provider.received[-1].body)
    assert task.output == "Done." and sent.count(PNG) == sent.count(f'"data": "{PNG}"') == copies


def test_an_agent_can_search_for_a_tool_and_call_it(scripted_gateway, fake_provider):
    answer = chat(True)
    find, call = (made["function"] for made in answer["choices"][0]["message"]["tool_calls"])
    find.update(name=overflow.FIND, arguments='{"query": "look"}')
    call.update(name=overflow.CALL, arguments='{"name": "shop__look", "arguments": {"item": "x"}}')
    fake_provider.answer = 200, answer
    settings = provider_settings(fake_provider, "openai").replace("{model", "{max_turns: 2, model")
    scripted_gateway(CLERK, settings=settings).run_agent("clerk")
    found, result = fake_provider.received[-1].body["messages"][-2:]
    assert "Look an item up." in found["content"] and "stock" in result["content"]


def test_a_call_loads_nothing_of_agents_and_a_model_says_what_to_install(write, folder):
    write(
        project(CLERK, "agents: {model: 'near:m', providers: {near: {url: 'http://127.0.0.1:1'}}}")
    )
    program = f"""
import sys, reachgate
sys.modules["pydantic_ai"] = None
with reachgate.Gateway.open({str(folder)!r}) as gateway:
    gateway.run("clerk").call("shop.payroll")
    assert "reachgate.agents.scheduler" not in sys.modules
    gateway.run_agent("clerk")
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.stderr.strip().endswith("pip install 'reachgate[models]'.")
