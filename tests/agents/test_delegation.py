import pytest

from reachgate import Turn
from tests.agents.support import Script, call, last_reply
from tests.support import traced

PAIR = """
agent:
  id: front
  policies:
    - {effect: allow, operation: agents.ask, resource: "agent:back"}
    - {effect: allow, operation: [shop.look, shop.payroll, shop.note]}
    - {effect: deny, operation: shop.note, when: {seen: [confidential]}}
---
agent:
  id: back
  policies:
    - {effect: allow, operation: [shop.payroll, shop.note]}
    - {effect: allow, operation: shop.refund, constraints: {amount: {max: 10}}, otherwise: ask}
"""
LENT = PAIR + "  lends: [{to: front, operation: shop.refund}]\n"
TASK = {"agent": "back", "task": "Please do it."}
ASK = call("agents.ask", **TASK)
HELD = [call("shop.note", text="once"), call("shop.refund", amount=50), last_reply]


@pytest.mark.parametrize(
    ("agents", "attempt", "answer"),
    [
        (PAIR, call("shop.note"), "done: noted"),
        (PAIR, call("shop.look", item="x"), "denied: permission denied: back may not"),
        (PAIR, call("shop.refund", amount=1), "denied: permission denied: front may not"),
        (LENT, call("shop.refund", amount=1), "done: refunded"),
        (
            LENT.replace("shop.note, when: {seen: [confidential]}", "shop.refund"),
            call("shop.refund", amount=1),
            "denied: permission denied: front may not",
        ),
    ],
    ids=["both may", "only the asker", "only the asked", "lent", "lent but denied"],
)
def test_an_asked_agent_may_do_only_what_both_may_unless_it_lends(
    scripted_gateway, agents, attempt, answer
):
    gateway = scripted_gateway(agents, Script(back=[attempt, last_reply]))
    outcome = gateway.run("front", request="Hello.").call("agents.ask", TASK)
    assert outcome.result.startswith(answer)
    asked, made = traced(gateway, request_id=outcome.request_id)
    assert (made["parent_request_id"], made["trace_id"]) == (asked["request_id"], outcome.run_id)


def test_lending_does_not_get_round_the_askers_own_ask(scripted_gateway, shop):
    own = "ask, operation: shop.refund"
    agents = LENT.replace("deny, operation: shop.note, when: {seen: [confidential]}", own)
    run = scripted_gateway(agents, Script(back=[call("shop.refund", amount=1)])).run("front")
    assert (run.call("agents.ask", TASK).status, shop.effects) == ("pending", [])


def test_the_asked_agent_is_told_who_asks_and_joins_the_tree(scripted_gateway):
    script = Script(front=[ASK, last_reply], back=[Turn("Did it.", output_tokens=9)])
    gateway = scripted_gateway(PAIR, script)
    task = gateway.run_agent("front", "Hello.")
    assert (task.output, task.participants, task.tokens) == ("done: Did it.", ["front", "back"], 9)
    assert "from the agent front, not from the user" in script.seen_by("back")[0].opening
    root, asked, answered, _ = gateway.messages(task.run_id)
    assert (asked["parent_id"], answered["parent_id"]) == (root["id"], asked["id"])
    assert (asked["sender"], asked["content"]) == ("front", "Please do it.")


@pytest.mark.databases()
def test_labels_pass_back_with_the_answer(scripted_gateway):
    run = scripted_gateway(PAIR, Script(back=[call("shop.payroll"), "Seen."])).run("front")
    assert run.call("shop.note").status == "done"
    run.call("agents.ask", TASK)
    assert run.call("shop.note").status == "denied"


def test_labels_pass_on_with_the_task(scripted_gateway):
    run = scripted_gateway(PAIR, Script(back=[call("shop.note"), last_reply])).run("front")
    run.call("shop.payroll")
    assert run.call("agents.ask", TASK).result.startswith("denied")


@pytest.mark.databases()
def test_the_asker_pays_for_the_tokens_too(scripted_gateway):
    agents = PAIR.replace("id: front", "id: front\n  limits: [{budget: 10/run, sum: tokens}]")
    spend = Turn("", call("shop.note").calls, output_tokens=10)
    outcome = scripted_gateway(agents, Script(back=[spend])).run("front").call("agents.ask", TASK)
    assert outcome.status == "failed"
    assert "front is limited to 10/run in tokens" in outcome.message


def chain(length):
    agent = "agent: {{id: a{}, policies: [{{effect: allow, operation: agents.ask}}]}}"
    return "\n---\n".join(map(agent.format, range(length)))


@pytest.mark.parametrize(
    ("length", "refusal"), [(3, "a0 is already working on this"), (8, "passed on 5 times")]
)
def test_cycles_and_long_chains_are_refused(scripted_gateway, length, refusal):
    turns = {
        f"a{n}": [call("agents.ask", agent=f"a{(n + 1) % length}", task="You do it."), last_reply]
        for n in range(length)
    }
    task = scripted_gateway(chain(length), Script(**turns)).run_agent("a0", "Go.")
    assert refusal in task.output
    assert len(task.participants) == min(length, 6)


def test_an_ask_outlasts_the_timeout_of_other_calls(scripted_gateway):
    gateway = scripted_gateway(PAIR, Script(back=["Did it."]), "function_timeout: 1ms")
    assert gateway.run("front").call("agents.ask", TASK).result == "Did it."


@pytest.mark.databases()
def test_when_the_asked_agent_is_held_so_is_the_asker(scripted_gateway, shop):
    script = Script(front=[ASK, last_reply], back=HELD)
    once = "id: front\n  limits: [{operation: agents.ask, rate: 1/run}]"
    gateway = scripted_gateway(LENT.replace("id: front", once), script)
    held = gateway.run_agent("front", "Refund me.")
    assert (held.status, held.steps[0].status) == ("pending", "pending")
    assert gateway.approval(held.approvals[0]).operation == "shop.refund"
    gateway.approve(held.approvals[0], by="alice")
    assert scripted_gateway(None, script).resume_task(held.run_id).output == "done: done: refunded"
    assert shop.effects == [("note", "once"), ("refund", 50)]


@pytest.mark.databases()
def test_any_host_goes_on_with_a_held_ask_by_making_it_again(scripted_gateway, shop):
    gateway = scripted_gateway(LENT, Script(back=HELD))
    held = gateway.run("front", request="Refund me.").call("agents.ask", TASK)
    assert (held.status, held.reason) == ("pending", "needs_approval")
    gateway.approve(held.approval_id, by="alice")
    again = gateway.run("front", request="Refund me.").call("agents.ask", TASK)
    assert again.result == "done: refunded"
    assert shop.effects == [("note", "once"), ("refund", 50)]


def test_an_asked_agent_goes_on_with_the_edited_call(scripted_gateway, shop):
    gateway = scripted_gateway(LENT, Script(front=[ASK, last_reply], back=HELD))
    held = gateway.run_agent("front", "Refund me.")
    gateway.approve(held.approvals[0], by="alice", arguments={"amount": 20})
    assert gateway.resume_task(held.run_id).status == "done"
    assert shop.effects == [("note", "once"), ("refund", 20)]


@pytest.mark.parametrize("was_repeated", [False, True])
def test_a_host_goes_on_with_a_held_ask_by_the_approvals_id(scripted_gateway, shop, was_repeated):
    gateway = scripted_gateway(LENT, Script(back=HELD))
    run = gateway.run("front", request="Refund me.")
    id = run.call("agents.ask", TASK).approval_id
    assert run.call_approved(id, wait=0.01).status == "pending"
    gateway.approve(id, by="alice")
    done = run.call("agents.ask", TASK) if was_repeated else run.call_approved(id)
    assert done.result == "done: refunded"
    assert run.call_approved(id).status == ("unknown" if was_repeated else "done")
    assert shop.effects == [("note", "once"), ("refund", 50)]


def test_an_ask_that_was_held_in_a_closed_run_begins_again(scripted_gateway):
    gateway = scripted_gateway(LENT, Script(back=HELD))
    first = gateway.run("front").call("agents.ask", TASK)
    gateway.close_run(first.run_id)
    again = gateway.run("front").call("agents.ask", TASK)
    assert again.status == "pending" and again.approval_id != first.approval_id


def test_another_users_ask_does_not_take_up_a_held_one(scripted_gateway, shop):
    gateway = scripted_gateway(LENT, Script(back=HELD))
    held = [gateway.run("front", context={"user": u}).call("agents.ask", TASK) for u in "ab"]
    assert held[0].approval_id != held[1].approval_id
    assert shop.effects == [("note", "once")] * 2


def test_an_ask_that_itself_needs_approval_is_resumed(scripted_gateway):
    agents = PAIR.replace("allow, operation: agents.ask", "ask, operation: agents.ask")
    script = Script(front=[ASK, last_reply], back=["Did it."])
    gateway = scripted_gateway(agents, script)
    held = gateway.run_agent("front", "Go.")
    assert (held.status, script.seen_by("back")) == ("pending", [])
    gateway.approve(held.approvals[0], by="alice")
    assert gateway.resume_task(held.run_id).output == "done: Did it."
