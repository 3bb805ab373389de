"""What must hold with every framework, and then what is particular to each."""

import asyncio
import json
from pathlib import Path
from typing import Annotated

import agents
import pydantic
import pydantic_ai
import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId
from langgraph.types import Command, interrupt
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.native_tools import WebSearchTool

from reachgate import Gateway, Misuse, StoreUnavailable
from reachgate.gateway.pipeline.record import MASKED_NOTE
from reachgate.integrations.openai_agents import govern
from tests.integrations import frameworks
from tests.integrations.frameworks import DRIVERS, SHOP, openai_model, run_openai
from tests.server.serving import serving
from tests.support import stored_bytes, traced

CANARY = "canary-7f3a9c"
REFUND = [("refund", {"amount": 5})]


@pytest.fixture
def gateway(open_gateway, write):
    write("", "files/a.txt")
    return open_gateway(SHOP)


@pytest.fixture
def run(gateway):
    return gateway.run("clerk")


@pytest.fixture(params=DRIVERS)
def drive(request, run):
    return lambda functions, calls: asyncio.run(DRIVERS[request.param](run, functions, calls))


def statuses(gateway):
    return [call["status"] for call in traced(gateway)]


def test_the_tool_runs_with_the_checked_arguments(drive, gateway, folder):
    def refund(amount: int, note: str = "none") -> str:
        return f"{amount!r} {note}"

    def read(path: str) -> str:
        return path

    calls = [("refund", {"amount": "20"}), ("read", {"path": "x/../a.txt"})]
    assert drive([refund, read], calls) == ["20 退款", str(folder / "files/a.txt")]
    assert statuses(gateway) == ["done", "done"]


def test_a_refused_or_unregistered_tool_does_not_run_and_sinks_no_other(drive, gateway):
    ran = []

    def read(path: str) -> str:
        ran.append(path)
        return "text"

    def wipe() -> None:
        ran.append("wipe")

    calls = [("read", {"path": "../../x"}), ("wipe", {}), ("read", {"path": "a.txt"})]
    outside, unregistered, allowed = drive([read, wipe], calls)
    assert "outside the folder" in outside
    assert "resource not registered" in unregistered
    assert allowed == "text"
    assert len(ran) == 1
    assert sorted(statuses(gateway)) == ["denied", "denied", "done"]


@pytest.mark.parametrize("framework", DRIVERS)
def test_tools_past_a_providers_limit_are_found_and_called(
    open_gateway, write, monkeypatch, framework
):
    def customer() -> str:
        return "Li"

    def tool(name, count):
        read = {"action": "read", "parameters": {"properties": {"n": {"type": "integer"}}}}
        operations = {f"get{n:03}": read for n in range(count)}
        declared = {"name": name, "owner": "alice", "adapter": "python", "operations": operations}
        write(json.dumps({"tool": declared}), f"tools/{name}.yaml")
        return {f"{name}.{each}": lambda n=0, each=each: f"{each} {n}" for each in operations}

    write("", "files/a.txt")
    allowing = SHOP.replace("shop.login]", "shop.login, big.*, other.*]")
    gateway = open_gateway(allowing, functions=tool("big", 150) | tool("other", 1))
    shown = []
    monkeypatch.setattr(frameworks, "on_schemas", lambda schemas: shown.append(len([*schemas])))
    calls = [
        ("reachgate_find_tools", {"query": "get149"}),
        ("reachgate_call_tool", {"name": "big__get149", "arguments": '{"n": 7}'}),
        ("big__get000", {"n": 1}),
        ("reachgate_find_tools", {"query": "other"}),
        ("reachgate_call_tool", {"name": "other__get000"}),
    ]
    driven = DRIVERS[framework](gateway.run("clerk"), [customer], calls, operations=["big.*"])
    found, late, listed, unoffered, refused = asyncio.run(driven)

    assert set(shown) == {120}
    assert [each["name"] for each in json.loads(found)["tools"]] == ["big__get149"]
    assert (late, listed, json.loads(unoffered)["matches"]) == ("get149 7", "get000 1", 0)
    assert "There is no tool" in refused
    assert sorted(call["operation"] for call in traced(gateway)) == ["big.get000", "big.get149"]


def test_a_held_call_runs_once_after_approval(drive, gateway):
    ran = []

    def refund(amount: int, note: str = "") -> None:
        ran.append(amount)

    calls = [("refund", {"amount": 500})]
    assert "approval" in drive([refund], calls)[0]
    assert ran == []
    gateway.approve(traced(gateway)[0]["approval_id"], by="alice")
    drive([refund], calls)
    drive([refund], calls)
    assert ran == [500]


def test_the_model_reads_the_trimmed_result_and_it_feeds_provenance(drive):
    def customer() -> dict:
        return {"email": "li@a.example", "phone": "13800138000"}

    def mail(to: str) -> str:
        return "sent"

    [read] = drive([customer], [("customer", {})])
    assert "li@a.example" in read
    assert "13800138000" not in read
    calls = [("mail", {"to": "li@a.example"}), ("mail", {"to": "x@b.example"})]
    known, other = drive([mail], calls)
    assert known == "sent"
    assert "permission denied" in other


@pytest.mark.parametrize("fails", [False, True])
def test_an_echo_of_a_secret_argument_is_masked(drive, gateway, folder, fails):
    def login(password: str) -> str:
        if fails:
            raise ValueError(f"wrong: {password}")
        return f"right: {password}"

    [read] = drive([login], [("login", {"password": CANARY})])
    assert ("wrong: ***" if fails else "right: ***") in read
    assert statuses(gateway) == ["failed" if fails else "done"]
    gateway.close()
    assert CANARY.encode() not in stored_bytes(folder)


class ReadTimeout(Exception):
    """A timeout like those of HTTP clients, which does not inherit from TimeoutError."""


@pytest.mark.parametrize("error", [TimeoutError, ConnectionResetError, ReadTimeout])
def test_a_write_that_lost_touch_may_have_happened(drive, gateway, error):
    def refund(amount: int, note: str = "") -> None:
        raise error()

    assert "Do not repeat it" in drive([refund], REFUND)[0]
    assert statuses(gateway) == ["unknown"]


@pytest.mark.parametrize("framework", ["openai-agents", "langchain", "pydantic-ai"])
def test_a_cancel_is_recorded_and_goes_on(framework, run, gateway):
    async def scene():
        started = asyncio.Event()

        async def refund(amount: int, note: str = "") -> None:
            started.set()
            await asyncio.Event().wait()

        task = asyncio.create_task(DRIVERS[framework](run, [refund], REFUND))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        while "cancelled" not in traced(gateway)[0]["message"]:
            await asyncio.sleep(0.01)

    asyncio.run(scene())
    assert statuses(gateway) == ["unknown"]


@pytest.mark.parametrize(
    ("framework", "option"), [("openai-agents", "timeout"), ("pydantic-ai", "tool_timeout")]
)
def test_the_frameworks_own_timeout_is_recorded(framework, option, run, gateway):
    async def refund(amount: int, note: str = "") -> None:
        await asyncio.Event().wait()

    [read] = asyncio.run(DRIVERS[framework](run, [refund], REFUND, **{option: 0.5}))
    assert "imed out" in read
    [call] = traced(gateway)
    # On a slow machine the time can run out during admission, before the tool starts.
    assert call["status"] == "unknown" or "before it ran" in call["message"]


def test_a_result_that_cannot_be_recorded_is_withheld(drive, gateway, monkeypatch):
    async def unavailable(*_):
        raise StoreUnavailable("down")

    def login(password: str) -> str:
        return password

    monkeypatch.setattr(gateway.pipeline, "complete", unavailable)
    [read] = drive([login], [("login", {"password": CANARY})])
    assert "withheld" in read
    assert CANARY not in read


def refund(amount: int, note: str = "") -> str:
    return f"refunded {amount} {note}"


@pytest.mark.parametrize("holder", [["host"], ["agent", "clerk"]])
def test_the_same_line_works_with_a_server(gateway, folder, holder):
    def login(password: str) -> str:
        raise ValueError(f"wrong: {password}")

    calls = [*REFUND, ("refund", {"amount": 500}), ("login", {"password": CANARY})]
    with serving(folder) as server, Gateway.connect(server.url, server.key(*holder)) as remote:
        for drive in DRIVERS.values():
            done, held, failed = asyncio.run(drive(remote.run("clerk"), [refund, login], calls))
            assert done == "refunded 5 退款"
            assert "approval" in held
            assert "wrong: ***" in failed
    assert sorted(statuses(gateway)) == sorted(["done", "pending", "failed"] * len(DRIVERS))


@pytest.mark.parametrize("wrap", [lambda agent: agent, agents.handoff])
def test_openai_handoffs_are_governed_too(run, gateway, wrap):
    model = openai_model([("transfer_to_till", {})], [("refund", {"amount": 500})])
    till = agents.Agent(name="till", model=model, tools=[agents.function_tool(refund)])
    front = agents.Agent(name="front", model=model, handoffs=[wrap(till)])
    till.handoffs = [front]
    asyncio.run(run_openai(govern(front, run, "shop"), model))
    assert statuses(gateway) == ["pending"]


def test_openai_keeps_its_own_approval_check_and_the_original_agent(run, gateway):
    async def needs_approval(context, arguments, call_id):
        return arguments["amount"] > 50

    model = openai_model([("refund", {"amount": 5, "note": "n"})])
    tool = agents.function_tool(refund, needs_approval=needs_approval)
    agent = agents.Agent(name="clerk", model=model, tools=[tool])
    assert asyncio.run(run_openai(govern(agent, run, "shop"), model)) == ["refunded 5 n"]
    assert agent.tools[0] is tool


def test_openai_goes_on_after_a_refusal_of_a_tool_with_an_output_schema(run):
    class Receipt(pydantic.BaseModel):
        amount: int

    def refund(amount: int, note: str = "") -> Receipt:
        return Receipt(amount=amount)

    calls = [*REFUND, ("refund", {"amount": 500})]
    done, held = asyncio.run(frameworks.drive_openai(run, [refund], calls, output_type=Receipt))
    assert json.loads(done) == {"amount": 5}
    assert "approval" in held


def test_openai_tools_that_cannot_be_stopped_must_be_named(run):
    inner = agents.Agent(name="inner", tools=[agents.function_tool(refund)])
    agent = agents.Agent(name="a", tools=[agents.WebSearchTool(), inner.as_tool("helper", "Helps")])
    with pytest.raises(Misuse, match='"web_search" and "helper"'):
        govern(agent, run, "shop")
    agent.tools = [agents.WebSearchTool(), govern(inner, run, "shop").as_tool("helper", "Helps")]
    assert len(govern(agent, run, "shop", ungoverned=["web_search"]).tools) == 2


def test_langchain_hosted_tools_must_be_named(run):
    tools = [*frameworks.langchain_tools([refund]), {"type": "web_search"}]
    with pytest.raises(Misuse, match="web_search"):
        frameworks.langchain_agent(run, tools, REFUND).invoke({"messages": ["Go."]})
    agent = frameworks.langchain_agent(run, tools, REFUND, ungoverned=["web_search"])
    assert frameworks.replies(agent.invoke({"messages": ["Go."]})) == ["refunded 5 退款"]


def test_langchain_masks_the_message_in_a_command(run):
    def login(password: str, call_id: Annotated[str, InjectedToolCallId]) -> Command:
        return Command(update={"messages": [ToolMessage(f"is {password}", tool_call_id=call_id)]})

    calls = [("login", {"password": CANARY})]
    assert asyncio.run(frameworks.drive_langchain(run, [login], calls)) == [
        f"is ***\n\n{MASKED_NOTE}"
    ]


def test_langgraph_interrupts_still_pause_the_graph(run, gateway):
    def refund(amount: int, note: str = "") -> str:
        return interrupt("Sure?")

    agent = frameworks.langchain_agent(run, frameworks.langchain_tools([refund]), REFUND)
    assert agent.invoke({"messages": ["Go."]})["__interrupt__"][0].value == "Sure?"
    assert statuses(gateway) == ["unknown"]


def test_pydantic_ai_hosted_tools_must_be_named(run):
    hosted = {"capabilities": [NativeTool(WebSearchTool())]}
    with pytest.raises(Misuse, match="web_search"):
        asyncio.run(frameworks.drive_pydantic_ai(run, [refund], REFUND, **hosted))
    named = frameworks.drive_pydantic_ai(run, [refund], REFUND, ["web_search"], **hosted)
    assert asyncio.run(named) == ["refunded 5 退款"]


def test_pydantic_ai_keeps_its_types_and_its_retries(run, gateway):
    def read(path: Path) -> str:
        return path.name

    def login(password: str) -> None:
        raise pydantic_ai.ModelRetry(f"{password} is too short")

    calls = [("read", {"path": "a.txt"}), ("login", {"password": CANARY})]
    name, retry = asyncio.run(frameworks.drive_pydantic_ai(run, [read, login], calls))
    assert name == "a.txt"
    assert "*** is too short" in retry
    assert sorted(statuses(gateway)) == ["done", "failed"]
    with pytest.raises(pydantic_ai.UnexpectedModelBehavior, match="retries"):
        asyncio.run(frameworks.drive_pydantic_ai(run, [login], calls[1:], retries=0))


@pytest.mark.parametrize("framework", DRIVERS)
def test_a_bound_argument_is_hidden_and_filled(framework, open_gateway, write, monkeypatch):
    def mail(to: str, text: str = "") -> str:
        return f"sent to {to}"

    write("", "files/a.txt")
    bound = "{to: {type: string}, text: {type: string}}}\n          bind: {to: user.id}"
    project = SHOP.replace("{to: {type: string}}}", bound).partition("    agent:")[0]
    agent = "    agent: {id: clerk, policies: [{effect: allow, operation: shop.mail}]}"
    run = open_gateway(project + agent).run("clerk", user="ann")
    shown = []
    monkeypatch.setattr(frameworks, "on_schemas", shown.extend)
    calls = [("mail", {}), ("mail", {"to": "eve"})]

    assert asyncio.run(DRIVERS[framework](run, [mail], calls)) == ["sent to ann"] * 2
    assert shown
    for schema in shown:
        assert list(schema["properties"]) == ["text"]
        assert "to" not in schema.get("required", ())
