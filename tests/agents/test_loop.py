import asyncio
import json
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reachgate import Misuse, Prompt, Turn
from reachgate.agents.context_window import estimate_tokens, fit_prompt
from reachgate.agents.conversation import Round
from reachgate.store.tables import payloads, tasks
from tests.agents.support import Script, call, calls, last_reply
from tests.support import ROOT, eventually, stored_bytes, traced

CLERK = """
agent:
  id: clerk
  instructions: Be brief.
  policies:
    - {effect: allow, operation: [shop.look, shop.note]}
    - {effect: allow, operation: shop.refund, constraints: {amount: {max: 10}}, otherwise: ask}
"""
REFUNDING = [
    call("shop.note", text="first"),
    calls(("shop.note", {"text": "second"}), ("shop.refund", {"amount": 50, "pin": "pin-9z8y7x"})),
    last_reply,
]


def turns_of(gateway, task):
    from reachgate.store.schema import records

    query = records.select().where(records.c.run_id == task.run_id, records.c.kind == "model")
    with gateway.pipeline.store.read() as tx:
        return [json.loads(payloads.find(tx, row.request_id)) for row in tx.rows(query)]


def test_an_agent_calls_tools_until_it_has_an_answer(scripted_gateway):
    look = calls(("shop.look", {"item": "茶"}), text="I will look.", tokens=7)
    script = Script(clerk=[look, last_reply])
    gateway = scripted_gateway(CLERK, script)
    task = gateway.run_agent("clerk", "还有茶吗？", context={"shop": "east"})

    assert (task.status, task.output) == ("done", "done: {'item': '茶', 'stock': 3}")
    assert (task.tokens, task.participants) == (7, ["clerk"])
    first = script.prompts[0]
    assert first.instructions == "Be brief."
    assert "还有茶吗？" in first.opening and "east" in first.opening
    assert [tool.name for tool in first.tools] == ["shop__look", "shop__note", "shop__refund"]
    assert turns_of(gateway, task)[0]["text"] == "I will look."
    assert gateway.task(task.run_id) == task


def test_a_model_that_repeats_a_refused_call_is_warned_and_then_stopped(scripted_gateway):
    script = Script(clerk=[call("shop.payroll"), calls(("shop.payroll", "{ }"))])
    task = scripted_gateway(CLERK, script).run_agent("clerk", "Go.")
    assert task.status == "failed"
    assert "same refused call 3 times: permission denied" in task.message
    assert len(script.prompts) == 3
    assert "your task will end" in script.prompts[-1].rounds[-1].replies[0]["message"]


def test_different_refusals_and_repeated_successes_do_not_stop_it(scripted_gateway):
    wrong = [call("shop.look", wrong=n) for n in range(4)]
    script = Script(clerk=[*wrong, *[call("shop.look", item="tea")] * 4, "Found."])
    assert scripted_gateway(CLERK, script).run_agent("clerk", "Go.").output == "Found."


def test_it_has_a_limit_on_turns(scripted_gateway):
    script = Script(clerk=[call("shop.look", item="tea")])
    gateway = scripted_gateway(CLERK, script, "agents: {model: 'host:script', max_turns: 4}")
    assert "not finished in 4 turns" in gateway.run_agent("clerk", "Go.").message
    assert len(script.prompts) == 4


def test_a_spent_token_budget_stops_the_model_from_being_asked(scripted_gateway):
    script = Script(clerk=[Turn("Hello.", input_tokens=50, output_tokens=10)])
    gateway = scripted_gateway(CLERK + "  limits: [{budget: 100/day, sum: tokens}]", script)
    ran = [gateway.run_agent("clerk", "Hi.") for _ in range(3)]
    assert [task.status for task in ran] == ["done", "done", "failed"]
    assert ran[2].message == "budget exhausted: clerk is limited to 100/day in tokens."
    assert len(script.prompts) == 2


def test_a_suspended_agent_spends_no_more_tokens(scripted_gateway):
    async def suspend(prompt):
        await asyncio.to_thread(gateway.suspend, "agent", "clerk", by="alice")
        return call("shop.look", item="tea")

    script = Script(clerk=[suspend])
    gateway = scripted_gateway(CLERK, script)
    assert "agent suspended" in gateway.run_agent("clerk", "Go.").message
    assert len(script.prompts) == 1


@pytest.mark.parametrize(
    ("turn", "why"),
    [
        (Turn(" "), "answered with nothing"),
        (Turn("", call("shop.note").calls, cut_short="no room"), "did not finish: no room"),
        (lambda prompt: 1 / 0, "The model host:script failed: ZeroDivisionError"),
    ],
)
def test_a_turn_that_cannot_be_used_fails_the_task(scripted_gateway, shop, turn, why):
    task = scripted_gateway(CLERK, Script(clerk=[turn])).run_agent("clerk", "Go.")
    assert (task.status, task.output, shop.effects) == ("failed", None, [])
    assert why in task.message


def test_garbled_output_is_answered(scripted_gateway):
    garbled = calls(("shop.look", '{"item": '), ("\ud83d", {"a": "\ud83d"}), text="\ud83d")
    script = Script(clerk=[garbled, "Sorry \ud83d"])
    assert scripted_gateway(CLERK, script).run_agent("clerk", "Go.").output == "Sorry ?"
    assert [reply["status"] for reply in script.prompts[1].rounds[0].replies] == ["denied"] * 2


def test_what_cannot_run_is_told_before_anything_is_stored(scripted_gateway):
    gateway = scripted_gateway(CLERK)
    with pytest.raises(Misuse, match='Did you mean "clerk"'):
        gateway.run_agent("clark")
    with pytest.raises(Misuse, match="OPENAI_API_KEY is not set"):
        gateway.run_agent("clerk", model="gpt-4o-mini")
    assert gateway.runs() == []


def test_a_held_run_goes_on_in_another_process_and_repeats_nothing(scripted_gateway, shop, folder):
    gateway = scripted_gateway(CLERK, Script(clerk=REFUNDING))
    held = gateway.run_agent("clerk", "Refund me.")
    assert (held.status, held.message) == ("pending", "It waits for approval: shop.refund.")
    assert gateway.resume_task(held.run_id).approvals == held.approvals
    assert shop.effects == [("note", "first"), ("note", "second")]
    gateway.approve(held.approvals[0], by="alice")
    gateway.close()
    assert b"pin-9z8y7x" not in stored_bytes(folder)

    program = f"""
from reachgate import Gateway
from tests.agents.support import Script, Shop, last_reply
shop = Shop()
with Gateway.open({str(folder)!r}, functions=shop.functions) as gateway:
    gateway.add_model("script", Script(clerk=[last_reply]))
    print(gateway.resume_task({held.run_id!r}).output, shop.effects)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    assert printed == "done: refunded [('refund', 50, 'pin-9z8y7x')]\n"


def test_a_rejection_goes_back_to_the_model(scripted_gateway):
    gateway = scripted_gateway(CLERK, Script(clerk=REFUNDING))
    held = gateway.run_agent("clerk", "Refund me.")
    gateway.reject(held.approvals[0], by="alice", reason="Too much.")
    assert "Too much." in gateway.resume_task(held.run_id).output


def test_a_secret_argument_is_masked_in_the_models_own_words(scripted_gateway, folder):
    refund = calls(("shop.refund", {"amount": 1, "pin": "pin-9z8y7x"}), text="With pin-9z8y7x.")
    gateway = scripted_gateway(CLERK, Script(clerk=[refund, "I used pin-9z8y7x."]))
    assert gateway.run_agent("clerk", "Go.").output == "I used ***."
    gateway.close()
    assert b"pin-9z8y7x" not in stored_bytes(folder)


def test_of_many_who_resume_at_once_one_goes_on(scripted_gateway, shop):
    script = Script(clerk=REFUNDING)
    gateways = [scripted_gateway(CLERK, script), scripted_gateway(None, script)]
    held = gateways[0].run_agent("clerk", "Refund me.")
    gateways[0].approve(held.approvals[0], by="alice")

    async def together():
        await asyncio.gather(*(gateway.aresume_task(held.run_id) for gateway in gateways * 4))

    asyncio.run(together())
    assert gateways[0].task(held.run_id).status == "done"
    assert (len(shop.effects), len(script.prompts)) == (3, 3)


def test_a_run_whose_holder_went_silent_is_taken_over(scripted_gateway, shop, clock):
    thinking, wake = threading.Event(), threading.Event()

    async def hang(prompt):
        thinking.set()
        await asyncio.to_thread(wake.wait)
        return call("shop.note", text="late")

    first = scripted_gateway(
        CLERK, Script(clerk=[call("shop.note", text="once"), hang]), clock=clock
    )
    second = scripted_gateway(None, Script(clerk=[last_reply]), clock=clock)
    running = threading.Thread(target=first.run_agent, args=("clerk", "Go."))
    running.start()
    try:
        assert thinking.wait(30)
        run_id = eventually(second.runs)[0].id
        assert second.resume_task(run_id).status == "running"
        clock.advance(minutes=1)
        assert second.task(run_id).status == "interrupted"
        assert second.resume_task(run_id).output == "done: noted"
    finally:
        wake.set()
        running.join()
    assert shop.effects == [("note", "once")]
    assert len(traced(second)) == 1


def test_a_write_that_a_crash_cut_off_is_not_repeated(scripted_gateway, shop, folder):
    script = Script(clerk=[last_reply])
    later = scripted_gateway(CLERK, script, clock=lambda: datetime.now(UTC) + timedelta(minutes=5))
    program = f"""
import os
from reachgate import Gateway
from tests.agents.support import Script, call
gateway = Gateway.open({str(folder)!r}, functions={{"shop.note": lambda: os._exit(9)}})
gateway.add_model("script", Script(clerk=[call("shop.note")]))
gateway.run_agent("clerk", "Go.")
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 9
    assert later.resume_task(later.runs()[0].id).output.startswith("unknown:")
    assert shop.effects == []


def test_old_outputs_are_forgotten_and_forsaken_runs_given_up(scripted_gateway, clock):
    gateway = scripted_gateway(CLERK, Script(clerk=REFUNDING), clock=clock)
    held = gateway.run_agent("clerk", "Refund me.")
    gateway.add_model("script", Script(clerk=["Hello."]))
    done = gateway.run_agent("clerk", "Hi.")

    def forget(days):
        clock.advance(days=days)
        gateway.pipeline.store.write(lambda tx: tasks.forget(tx, gateway.project.policy.settings))
        return gateway.task(done.run_id).output, gateway.task(held.run_id).status

    assert forget(6) == ("Hello.", "pending")
    assert forget(1.5) == (None, "pending")
    assert forget(1) == (None, "failed")


def test_the_oldest_and_largest_results_are_cut_first(scripted_gateway, shop):
    shop.functions["shop.look"] = lambda item: "small" if item == "s" else "长" * 20_000
    looks = [call("shop.look", item=item) for item in "sLLL"]
    script = Script(clerk=[*looks, "Done."])
    assert (
        scripted_gateway(CLERK, script, "context_token_limit: 3000")
        .run_agent("clerk", "Go.")
        .output
    )
    assert all(estimate_tokens(prompt) <= 3000 for prompt in script.prompts)
    small, *large = [round.replies[0]["result"] for round in script.prompts[-1].rounds]
    assert small == "small"
    assert len(large[0]) < len(large[1]) < len(large[2])
    assert "The rest is cut" in large[2]


def test_what_the_provider_counts_corrects_the_estimate(scripted_gateway, shop):
    shop.functions["shop.look"] = lambda item: "7" * 50_000

    def dense(prompt):
        return Turn("", call("shop.look", item="x").calls, input_tokens=2 * estimate_tokens(prompt))

    script = Script(clerk=[dense, dense, "Done."])
    scripted_gateway(CLERK, script, "context_token_limit: 4000").run_agent("clerk", "Go.")
    assert 3500 < 2 * estimate_tokens(script.prompts[-1]) <= 4000


def test_a_request_that_cannot_fit_says_so(scripted_gateway):
    task = scripted_gateway(CLERK, Script(), "context_token_limit: 500").run_agent(
        "clerk", "x" * 9000
    )
    assert "settings.context_token_limit is 500" in task.message


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.integers(0, 9000), min_size=1, max_size=4), max_size=25),
    st.integers(800, 6000),
)
def test_a_fitted_prompt_is_under_the_limit_with_each_call_answered(sizes, limit):
    rounds = [
        Round(
            calls(*[("shop.look", {"round": number})] * len(results)),
            [{"status": "done", "result": ["字" * size]} for size in results],
        )
        for number, results in enumerate(sizes)
    ]
    fitted = fit_prompt(
        Prompt("clerk", "Be brief.", "Go.", (), {"other": "x" * 5000}, rounds), limit
    )
    assert estimate_tokens(fitted) <= limit
    kept = rounds[len(rounds) - len(fitted.rounds) :]
    assert bool(kept) == bool(rounds)
    assert [round.turn for round in fitted.rounds] == [round.turn for round in kept]
    assert all(len(round.replies) == len(round.turn.calls) for round in fitted.rounds)
