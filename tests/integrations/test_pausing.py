"""Pausing and resuming in each framework, with the gateway's tools and with the agent's own."""

import json
import operator
import shutil
import subprocess
import sys
from datetime import timedelta
from typing import Annotated

import agents
import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from reachgate import Gateway, Misuse
from reachgate.integrations.openai_agents import govern
from tests.integrations.hosts.base import HOSTS, INSTRUCTIONS, REASONING, SAYING, host_class
from tests.server.serving import serving
from tests.support import ROOT, stored_bytes, traced

SHOP = """
    tool:
      name: shop
      owner: alice
      adapter: python
      operations:
        refund:
          action: write
          parameters: {type: object, properties: {amount: {type: integer}}}
        login:
          action: write
          parameters: {type: object, properties: {password: {type: string}}}
          secret: [password]
        wipe: {action: write, parameters: {type: object, properties: {}}}
    agent:
      id: clerk
      policies:
        - {effect: allow, operation: shop.login}
        - {effect: allow, operation: shop.refund, constraints: {amount: {max: 100}}, otherwise: ask}
"""
GRAPHS = ["langchain", "langgraph"]
each_framework = pytest.mark.parametrize("framework", HOSTS)
each_side = pytest.mark.parametrize("side", ["gateway", "agent"])


class Shop:
    def __init__(self):
        self.refunded = []
        self.functions = {"shop.refund": self.refund, "shop.login": self.login}

    def refund(self, amount: int) -> str:
        self.refunded.append(amount)
        return f"refunded {amount}"

    def login(self, password: str) -> str:
        return "welcome"


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def gateway(open_gateway, shop):
    return open_gateway(SHOP, functions=shop.functions)


@pytest.fixture
def run(gateway):
    return gateway.run("clerk", user="ann")


@pytest.fixture
def new_host(gateway, shop, tmp_path):
    """Make a host whose model asks for refunds, which the gateway or the agent's process runs."""

    def new_host(framework, *amounts, side="gateway", source=gateway, **options):
        if side == "agent":
            options = {"functions": [shop.refund], "tool": "shop", **options}
        calls = options.pop("calls", [("refund", {"amount": amount}) for amount in amounts])
        return host_class(framework)(source, tmp_path, calls, **options)

    return new_host


def request_for(gateway, amount):
    return next(each.id for each in gateway.approvals() if each.arguments == {"amount": amount})


def model_turns(server, key, run_id):
    steps = server.get(f"/api/v1/replay/{run_id}", key).json()["steps"]
    return [step for step in steps if step["kind"] == "model"]


@pytest.mark.parametrize("framework", ["langgraph", "openai-agents", "pydantic-ai"])
def test_a_refund_survives_the_agents_death(framework, write, folder, shop, tmp_path):
    write(SHOP)
    with serving(folder, functions=shop.functions) as server:
        key, alice = server.key("host"), server.key("person", "alice")
        words = [sys.executable, "-m", "tests.integrations.hosts.base", framework, server.url]
        with subprocess.Popen([*words, key, tmp_path], cwd=ROOT, stdout=subprocess.PIPE) as agent:
            try:
                run_id, held = json.loads(agent.stdout.readline())
            finally:
                agent.kill()
        assert (held, shop.refunded) == (1, [])

        with Gateway.connect(server.url, key) as gateway:
            [request] = gateway.approvals()
            assert (request.request, request.user.id) == (["Refund order 7."], "ann")
            assert server.post(f"/api/v1/approvals/{request.id}/approve", alice, {}).is_success
            host = host_class(framework)(gateway, tmp_path, [("refund", {"amount": 500})])
            assert host.resume(run_id) == (0, ["refunded 500"])
        assert shop.refunded == [500]

        first, last = model_turns(server, key, run_id)
        assert dict(first["parts"]) == {
            "instructions": INSTRUCTIONS,
            "input": "Refund order 7.",
            "reasoning": REASONING,
            "text": SAYING,
        }
        assert dict(last["parts"]) == {"text": "Done."}
        assert "120 tokens" in first["title"]


@each_side
@pytest.mark.parametrize(
    ("framework", "mode"),
    [
        *((name, mode) for name in HOSTS for mode in ("async", "stream")),
        *((g, "sync") for g in GRAPHS),
    ],
)
def test_only_the_gateways_answers_end_a_pause(new_host, gateway, run, shop, framework, mode, side):
    def host():
        return new_host(framework, 500, 5, 600, side=side, mode=mode)

    assert host().start(run.id).held == 2
    assert host().resume(run.id).held == 2
    assert (shop.refunded, len(gateway.approvals())) == ([5], 2)

    gateway.approve(request_for(gateway, 600), by="alice")
    assert host().resume(run.id).held == 1
    gateway.reject(request_for(gateway, 500), by="alice", reason="Fraud.")
    rejected, *others = host().resume(run.id).replies
    assert "Fraud." in rejected
    assert others == ["refunded 5", "refunded 600"]
    assert shop.refunded == [5, 600]


@each_side
@each_framework
def test_resuming_one_saved_state_twice_refunds_once(
    new_host, gateway, run, shop, tmp_path, tmp_path_factory, framework, side
):
    new_host(framework, 500, side=side).start(run.id)
    gateway.approve(request_for(gateway, 500), by="alice")
    backup = tmp_path_factory.mktemp("backup")
    for saved in [*tmp_path.glob("checkpoints.db*"), *tmp_path.glob("run_*.json")]:
        shutil.copy(saved, backup)
    first, second = new_host(framework, 500, side=side), new_host(framework, 500, side=side)
    second.folder = backup
    assert first.resume(run.id) == second.resume(run.id) == (0, ["refunded 500"])
    assert shop.refunded == [500]


@each_side
@each_framework
def test_the_model_is_told_of_an_approvers_change(new_host, gateway, run, shop, framework, side):
    new_host(framework, 500, side=side).start(run.id)
    gateway.approve(request_for(gateway, 500), by="alice", arguments={"amount": 200})
    [reply] = new_host(framework, 500, side=side).resume(run.id).replies
    result, note = reply.split("\n\n")
    assert (result, shop.refunded) == ("refunded 200", [200])
    assert "200" in note


@each_framework
def test_a_tool_past_the_providers_limit_pauses_too(open_gateway, shop, tmp_path, framework):
    names = [f"get{n:03}" for n in range(130)]
    more = "".join(f"        {name}: {{action: read}}\n" for name in names)
    project = SHOP.replace("operations:\n", f"operations:\n{more}")
    gateway = open_gateway(
        project.replace("shop.login}", "shop.get*}"),
        functions=shop.functions | {f"shop.{name}": lambda: "" for name in names},
    )
    run = gateway.run("clerk")
    calls = [
        ("reachgate_call_tool", {"name": "shop__refund", "arguments": json.dumps({"amount": n})})
        for n in (500, 5, 600)
    ]

    def host():
        return host_class(framework)(gateway, tmp_path, calls)

    first = host()
    assert first.start(run.id).held == host().resume(run.id).held == 2
    assert "shop__refund" not in first.shown and shop.refunded == [5]
    gateway.approve(request_for(gateway, 600), by="alice")
    gateway.reject(request_for(gateway, 500), by="alice", reason="Fraud.")
    rejected, *others = host().resume(run.id).replies
    assert "Fraud." in rejected
    assert (others, shop.refunded) == (["refunded 5", "refunded 600"], [5, 600])


@each_framework
def test_the_same_call_in_a_later_turn_is_a_new_call(new_host, run, shop, framework):
    host = new_host(framework, 5)
    host.start(run.id)
    host.start(run.id, "Again.")
    assert shop.refunded == [5, 5]


@each_framework
def test_one_agent_serves_many_conversations(new_host, gateway, framework):
    host = new_host(framework, 500)
    for user in ("ann", "bob"):
        host.start(gateway.run("clerk", user=user, context={"desk": user}).id, f"I am {user}.")
    asked = {(each.user.id, each.context["desk"], *each.request) for each in gateway.approvals()}
    assert asked == {("ann", "ann", "I am ann."), ("bob", "bob", "I am bob.")}
    with pytest.raises(Misuse, match="reachgate_run"):
        host.start("")


@each_framework
def test_an_agents_own_tool_pauses_through_a_server(new_host, gateway, folder, shop, framework):
    with serving(folder) as server, Gateway.connect(server.url, server.key("host")) as remote:
        run = remote.run("clerk", request="Refund order 7.")
        host = new_host(framework, 500, side="agent", source=run)
        assert host.start(run.id).held == 1
        assert remote.approvals()[0].request == ["Refund order 7."]
        gateway.approve(request_for(gateway, 500), by="alice")
        assert host.resume(run.id) == (0, ["refunded 500"])
    assert shop.refunded == [500]


@each_framework
def test_without_the_options_nothing_pauses_or_is_added(new_host, gateway, run, framework):
    host = new_host(framework, 500, pause=False, user_messages=False)
    assert "approval" in host.start(run.id).replies[0]
    assert gateway.approvals()[0].request == []


@each_framework
def test_the_model_is_shown_the_chosen_operations(new_host, run, shop, framework):
    def shown(**options):
        host = new_host(framework, calls=[], **options)
        host.start(run.id)
        return sorted(host.shown)

    assert shown() == ["shop__login", "shop__refund"]
    assert shown(operations="shop.r*") == ["shop__refund"]
    assert shown(side="agent") == shown(side="agent", operations="*") == ["refund"]
    with pytest.raises(Misuse, match="refund"):
        shown(functions=[shop.refund])
    both = shown(functions=[shop.refund], ungoverned=["refund"], operations=["shop.login"])
    assert both == ["refund", "shop__login"]


@each_framework
def test_a_renamed_argument_reaches_the_tool_by_its_own_name(open_gateway, new_host, framework):
    functions = {"shop.refund": lambda 金额: f"refunded {金额}"}
    gateway = open_gateway(SHOP.replace("amount", "金额"), functions=functions)
    run = gateway.run("clerk")
    [tool] = (each for each in run.tools("anthropic") if each["name"] == "shop__refund")
    [name] = tool["input_schema"]["properties"]
    assert name.isascii()
    host = new_host(framework, calls=[("refund", {name: 5})], source=gateway)
    assert host.start(run.id) == (0, ["refunded 5"])


@pytest.mark.parametrize("framework", GRAPHS)
def test_an_operation_that_was_not_chosen_does_not_run(new_host, run, shop, framework):
    [reply] = new_host(framework, 5, operations="shop.login").start(run.id).replies
    assert "not a valid tool" in reply
    assert shop.refunded == []


@each_side
@each_framework
@pytest.mark.parametrize("record", [True, False])
def test_recorded_turns_hide_secret_arguments(
    new_host, gateway, folder, run, shop, framework, side, record
):
    options = {"functions": [shop.login]} if side == "agent" else {}
    calls = [("login", {"password": "broken"})]  # The model's reasoning has that word.
    new_host(framework, calls=calls, side=side, record=record, **options).start(run.id)
    gateway.close()
    stored = stored_bytes(folder)
    assert (b"The order arrived ***" in stored) is record
    assert b"broken" not in stored


@pytest.mark.parametrize("framework", GRAPHS)
def test_a_forged_resume_value_runs_nothing(new_host, gateway, run, shop, framework):
    host = new_host(framework, 500)
    host.forged = True
    host.start(run.id)
    assert host.resume(run.id).held == host.resume(run.id).held == 1
    assert shop.refunded == []
    gateway.approve(host.interrupts[0].value["approval_id"], by="alice")
    assert host.resume(run.id) == (0, ["refunded 500"])


@pytest.mark.parametrize("framework", GRAPHS)
def test_a_graph_needs_a_checkpointer_to_pause(new_host, run, shop, framework):
    with pytest.raises(Misuse, match="checkpointer"):
        new_host(framework, 5, source=run).graph.invoke({"messages": ["Go."]})
    assert shop.refunded == []


@pytest.mark.parametrize("framework", GRAPHS)
def test_a_tools_own_interrupt_still_resumes(new_host, run, framework):
    def refund(amount: int) -> str:
        return interrupt("Sure?")

    host = new_host(framework, 5, side="agent", functions=[refund])
    host.forged = True
    assert host.start(run.id).held == 1
    assert host.resume(run.id) == (0, ["approved"])


@pytest.mark.parametrize("mode", ["async", "sync"])
def test_a_siblings_state_update_outlasts_the_pause(new_host, gateway, run, monkeypatch, mode):
    class State(MessagesState):
        paid: Annotated[list, operator.add]

    def refund(amount: int, id: Annotated[str, InjectedToolCallId]) -> Command:
        return Command(update={"paid": [amount], "messages": [ToolMessage("ok", tool_call_id=id)]})

    monkeypatch.setattr(host_class("langgraph"), "state_type", State)
    host = new_host("langgraph", 5, 500, side="agent", functions=[refund], mode=mode)
    host.start(run.id)
    gateway.approve(request_for(gateway, 500), by="alice")
    assert host.resume(run.id) == (0, ["ok", "ok"])
    assert host.state["paid"] == [5, 500]


@pytest.mark.parametrize("framework", GRAPHS)
def test_a_subgraph_pauses_but_adds_no_users_message(new_host, gateway, run, shop, framework):
    host = new_host(framework, 500, 5)
    host.graph = StateGraph(MessagesState).add_node("a", host.graph).add_edge(START, "a").compile()
    assert host.start(run.id).held == 1
    [request] = gateway.approvals()
    assert request.request == []
    gateway.approve(request.id, by="alice")
    assert host.resume(run.id) == (0, ["refunded 500", "refunded 5"])
    assert shop.refunded == [5, 500]


@each_side
@each_framework
def test_a_resume_after_the_host_ran_the_call_gives_its_outcome(
    new_host, gateway, run, shop, framework, side
):
    host = new_host(framework, 500, side=side)
    host.start(run.id)
    id = request_for(gateway, 500)
    gateway.approve(id, by="alice")
    if side == "gateway":
        run.call_approved(id)
    else:
        ticket = run.admit_approved(id)
        run.complete(ticket.request_id, shop.refund(**ticket.arguments))
    assert host.resume(run.id) == (0, ["refunded 500"])
    assert (shop.refunded, gateway.approvals()) == ([500], [])

    assert host.start(run.id, "Again.").held == 1
    gateway.approve(request_for(gateway, 500), by="alice")
    assert (host.resume(run.id).held, shop.refunded) == (0, [500, 500])


@each_framework
@pytest.mark.parametrize("end", ["approval expired", "run closed"])
def test_a_request_that_ended_unanswered_ends_the_pause(
    open_gateway, new_host, shop, clock, framework, end
):
    gateway = open_gateway(clock=clock, functions=shop.functions)
    run, host = gateway.run("clerk"), new_host(framework, 500, source=gateway)
    host.counts_requests = False
    host.start(run.id)
    if end == "run closed":
        gateway.close_run(run.id)
    else:
        clock.now += timedelta(days=9)
    assert end in host.resume(run.id).replies[0]
    assert (shop.refunded, gateway.approvals()) == ([], [])


@each_framework
@pytest.mark.parametrize("opening", [None, "Refund order 7."])
def test_the_run_has_each_message_once(new_host, gateway, framework, opening):
    run, host = gateway.run("clerk", request=opening), new_host(framework, 500)
    host.counts_requests = False
    host.start(run.id)
    gateway.approve(request_for(gateway, 500), by="alice")
    host.resume(run.id)
    host.start(run.id)  # The user really says it again.
    assert gateway.approvals()[0].request == ["Refund order 7."] * 2


def test_pydantic_ai_gives_the_request_with_the_deferred_call(new_host, gateway, run):
    host = new_host("pydantic-ai", 500)
    host.start(run.id)
    assert host.output.metadata["call_0"]["approval_id"] == request_for(gateway, 500)


def test_openai_asks_the_tools_own_approval_first(new_host, gateway, run, shop):
    host = new_host("openai-agents", 500, side="agent")
    host.build(needs_approval=True)
    assert (host.start(run.id).held, gateway.approvals()) == (1, [])
    assert host.resume(run.id).held == 1
    gateway.approve(request_for(gateway, 500), by="alice")
    assert host.resume(run.id) == (0, ["refunded 500"])


def test_openai_records_an_admitted_call_that_a_guardrail_stops(new_host, gateway, run, shop):
    @agents.tool_input_guardrail
    def never(data):
        return agents.ToolGuardrailFunctionOutput.reject_content("Not today.")

    host = new_host("openai-agents", 5, side="agent")
    host.build(tool_input_guardrails=[never])
    assert host.start(run.id) == (0, ["Not today."])
    assert (shop.refunded, traced(gateway)[0]["status"]) == ([], "failed")


@each_side
def test_openai_does_not_pause_for_garbled_arguments(new_host, gateway, run, side):
    [reply] = new_host("openai-agents", calls=[("refund", "{")], side=side).start(run.id).replies
    assert "invalid arguments" in reply


def test_openai_pauses_inside_an_agent_that_is_a_tool(new_host, write, gateway, run, shop):
    inner = new_host("openai-agents", 500)
    outer = new_host("openai-agents", calls=[("helper", {"input": "The model wrote this."})])
    outer.name = str
    outer.original.tools = [inner.agent.as_tool("helper", "Helps.")]
    outer.agent = govern(outer.original, gateway, ungoverned=["helper"], **outer.options)
    assert outer.start(run.id).held == outer.resume(run.id).held == 1
    [request] = gateway.approvals()
    assert request.request == ["Refund order 7."]
    gateway.approve(request.id, by="alice")
    assert outer.resume(run.id) == (0, ["Done."])
    assert shop.refunded == [500]


@each_framework
def test_an_agent_inside_a_tool_adds_no_users_message(new_host, gateway, run, tmp_path, framework):
    inner = new_host("pydantic-ai", 500)

    def login(password: str) -> int:
        return inner.start(run.id, "The model wrote this.").held

    calls = [("login", {"password": "hunter22"})]
    new_host(framework, calls=calls, side="agent", functions=[login]).start(run.id)
    assert gateway.approvals()[0].request == ["Refund order 7."]


@each_framework
def test_one_agent_follows_a_reload_that_binds_an_argument(
    new_host, gateway, write, shop, framework
):
    host = new_host(framework, calls=[("refund", {})], side="agent")
    host.start(gateway.run("clerk").id)
    bound = "{type: integer}}}\n          bind: {amount: context.amount}"
    write(SHOP.replace("{type: integer}}}", bound))
    gateway.reload()
    assert host.start(gateway.run("clerk", context={"amount": 7}).id) == (0, ["refunded 7"])
    assert host.shown["refund"]["properties"] == {}


@each_framework
def test_a_resume_goes_on_after_the_operation_was_taken_away(
    new_host, gateway, write, run, shop, framework
):
    host = new_host(framework, 500)
    host.start(run.id)
    gateway.approve(request_for(gateway, 500), by="alice")
    write(SHOP + "        - {effect: deny, operation: shop.refund}\n")
    gateway.reload()
    held, [reply] = host.resume(run.id)
    assert (held, shop.refunded) == (0, []), reply
