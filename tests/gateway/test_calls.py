import asyncio
import dataclasses
import datetime
import threading
import time

import pytest

from reachgate import Gateway, Interrupted, Misuse, ToolError, Unreachable
from reachgate.base import tool_results
from reachgate.gateway.pipeline import execute
from tests.gateway.conftest import ALLOW_ALL, bank_project
from tests.support import eventually, traced


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(execute, "FIRST_PAUSE_SECONDS", 0.001)


def failing(*errors):
    """Raises each in turn, and then works."""
    waiting = list(errors)

    def body(**_):
        if waiting:
            raise waiting.pop(0)
        return "ok"

    return body


def test_what_was_checked_is_what_runs_and_what_is_recorded(bank, effects):
    gateway = bank()
    run = gateway.run("teller", request="退款")

    outcome = run.call("bank__refund", '{"amount": "20", "tags": "a"}')

    assert (outcome.status, outcome.reason, outcome.result) == ("done", "allowed", "refund 1")
    assert effects == [("refund", {"amount": 20, "tags": ["a"]})]
    [call] = traced(gateway)
    assert call == call | {
        "timestamp": "2027-01-04T10:00:00.000000Z",
        "request_id": outcome.request_id,
        "parent_request_id": None,
        "run_id": run.id,
        "trace_id": run.id,
        "agent_id": "teller",
        "operation": "bank.refund",
        "action": "write",
        "resource": "bank",
        "resources": ["bank"],
        "arguments": effects[0][1],
        "disposition": "allow",
        "rule": "teller#1",
        "revision": gateway.project.revision,
        "status": "done",
        "result_bytes": 10,
    }


@pytest.mark.parametrize(
    ("agent", "operation", "arguments", "action", "reason"),
    [
        ("ghost", "bank.refund", {}, None, "unknown_agent"),
        ("teller", "bank.\0\ud800" + "x" * 9999, {}, None, "not_registered"),
        ("teller", "bank.refund", {"amount": 1}, "read", "action_mismatch"),
        ("teller", "bank.refund", "{garbled", None, "invalid_arguments"),
        ("teller", "bank.refund", {"amount": "\0"}, None, "invalid_arguments"),
        ("teller", "bank.sms", {}, None, "no_matching_allow"),
    ],
    ids=range(6),
)
def test_a_refusal_is_a_value_and_is_recorded(
    bank, effects, agent, operation, arguments, action, reason
):
    gateway = bank("policies: [{effect: allow, operation: bank.refund}]")
    outcome = gateway.run(agent).call(operation, arguments, action=action)
    assert (outcome.status, outcome.reason, effects) == ("denied", reason, [])
    [call] = traced(gateway)
    assert (call["disposition"], call["reason"], call["message"]) == (
        "deny",
        reason,
        outcome.message,
    )


def test_the_decision_is_on_disk_before_the_tool_starts(bank, in_store):
    def look(**_):
        return in_store("SELECT operation FROM records WHERE kind = 'call'")

    assert bank(balance=look).run("teller").call("bank.balance").result == [["bank.balance"]]


@pytest.mark.parametrize(
    ("operation", "errors", "status", "tries"),
    [
        ("balance", [ConnectionResetError(), Interrupted("503")], "done", 3),
        ("balance", [Interrupted("503")] * 3, "failed", 3),
        ("balance", [ToolError("no such account")], "failed", 1),
        ("balance", [KeyError("x")], "failed", 1),
        ("balance", [SystemExit(1)], "failed", 1),
        ("balance", [StopIteration()], "failed", 1),
        ("balance", [Unreachable("busy", retry_after=3600)], "failed", 1),
        ("sms", [Unreachable("refused")], "done", 2),
        ("sms", [Interrupted("503")], "unknown", 1),
        ("sms", [ConnectionRefusedError()], "unknown", 1),
        ("sms", [TimeoutError()], "unknown", 1),
        ("sms", [ValueError("bad number")], "failed", 1),
    ],
)
def test_only_what_is_safe_is_tried_again(bank, effects, operation, errors, status, tries):
    gateway = bank(**{operation: failing(*errors)})
    outcome = gateway.run("teller").call(f"bank.{operation}")
    assert (outcome.status, len(effects)) == (status, tries)
    assert [call["status"] for call in traced(gateway)] == [status]


@pytest.mark.parametrize(("operation", "status"), [("balance", "failed"), ("sms", "unknown")])
def test_a_timeout_is_never_repeated(bank, effects, operation, status):
    release = threading.Event()
    gateway = bank(settings="function_timeout: 500ms", **{operation: lambda **_: release.wait(60)})
    run = gateway.run("teller")
    eventually(lambda: run.call("bank.login").status == "done")  # Starting the tool takes time too.
    outcome = run.call(f"bank.{operation}")
    release.set()
    ran = eventually(lambda: [name for name, _ in effects if name == operation])
    assert (outcome.status, ran) == (status, [operation])
    assert "timed out after 500ms" in outcome.message


@pytest.mark.databases("sqlite")
def test_a_run_has_only_so_many_calls_at_once(bank, effects):
    release = threading.Event()
    gateway = bank(settings="max_parallel_calls: 2", balance=lambda **_: release.wait(60))
    run = gateway.run("teller")

    async def scenario():
        calls = [
            asyncio.create_task(gateway.resume(run.id).acall("bank.balance")) for _ in range(5)
        ]
        await asyncio.to_thread(eventually, lambda: len(effects) == 2)
        assert (await gateway.run("teller").acall("bank.sms")).status == "done"
        assert len(effects) == 3
        release.set()
        return await asyncio.gather(*calls)

    assert [outcome.status for outcome in asyncio.run(scenario())] == ["done"] * 5


@pytest.mark.databases("sqlite")
def test_async_functions_run_on_the_callers_loop_and_blocking_calls_work_inside_it(folder, write):
    write(bank_project())
    loops = []

    async def balance(account):
        loops.append(asyncio.get_running_loop())
        return account

    async def scenario():
        async with Gateway.open(folder, functions={"bank.balance": balance}) as gateway:
            run = gateway.run("teller")
            assert (await run.acall("bank.balance")).result == "main"
            assert run.call("bank.balance", {"account": "b"}).result == "b"
            assert loops[0] is asyncio.get_running_loop() is not loops[1]
        with pytest.raises(Misuse, match="closed"):
            run.call("bank.balance")

    asyncio.run(scenario())


def test_a_cancelled_write_is_recorded_as_unknown(bank, effects):
    release = threading.Event()
    gateway = bank(sms=lambda: release.wait(60))

    async def scenario():
        call = asyncio.create_task(gateway.run("teller").acall("bank.sms"))
        await asyncio.to_thread(eventually, lambda: effects)
        call.cancel()

    asyncio.run(scenario())
    eventually(lambda: "cancelled" in traced(gateway)[0]["message"])
    release.set()
    assert traced(gateway)[0]["status"] == "unknown"


def test_closing_waits_for_calls_in_flight(bank, effects):
    gateway = bank(sms=lambda: time.sleep(0.2))
    threading.Thread(target=gateway.run("teller").call, args=["bank.sms"]).start()
    eventually(lambda: effects)
    gateway.close()
    assert [call["status"] for call in traced(bank())] == ["done"]


def test_results_are_json_values_within_the_limit(bank, monkeypatch):
    @dataclasses.dataclass
    class Line:
        day: datetime.date
        amount: float

    monkeypatch.setattr(tool_results, "MAX_RESULT_BYTES", 100)
    lines = [Line(datetime.date(2027, 1, 4), float("nan"))]
    run = bank(balance=lambda account: lines * int(account), sms=lambda: "x" * 100).run("teller")
    assert run.call("bank.balance", {"account": 1}).result == [
        {"day": "2027-01-04", "amount": None}
    ]
    read, written = run.call("bank.balance", {"account": 9}), run.call("bank.sms")
    assert (read.status, written.status, written.result) == ("failed", "done", None)
    assert "larger than" in read.message


def test_a_ticket_is_completed_once_from_any_process(bank, effects):
    rules = "policies: [{effect: allow, operation: bank.balance}, "
    rules += "{effect: allow, operation: bank.sms, when: {after: bank.balance}}]"
    run = bank(rules).run("teller")
    assert run.admit("bank.sms").outcome.status == "denied"
    ticket = run.admit("bank.balance")
    assert (ticket.outcome, ticket.arguments) == (None, {"account": "main"})

    elsewhere = bank(rules)
    with pytest.raises(Misuse):
        elsewhere.run("other").complete(ticket.request_id, 5)
    assert elsewhere.resume(run.id).complete(ticket.request_id, 5).result == 5
    with pytest.raises(Misuse, match="no open ticket"):
        run.complete(ticket.request_id, 6)
    assert (run.admit("bank.sms").outcome, effects) == (None, [])


def test_an_idempotency_key_gives_the_first_outcome_again(bank, effects):
    run = bank().run("teller")
    first, again = (run.call("bank.refund", {"amount": 5}, idempotency_key="k") for _ in range(2))
    other = run.call("bank.refund", {"amount": 6}, idempotency_key="k")
    assert (again, other.reason, len(effects)) == (first, "invalid_arguments", 1)


@pytest.mark.databases("sqlite")
def test_edits_take_effect_and_a_broken_one_changes_nothing(bank, write, caplog):
    gateway = bank()
    run = gateway.run("teller")
    assert run.call("bank.balance").status == "done"

    write(bank_project(ALLOW_ALL.replace("allow", "ask")))
    assert run.call("bank.balance").status == "pending"

    write(bank_project(ALLOW_ALL.replace("allow", "alow")))
    assert [run.call("bank.balance").status for _ in range(2)] == ["pending"] * 2
    assert caplog.text.count('not "alow"') == 1

    write(bank_project())
    write(
        "agent: {id: new, policies: [{effect: allow, operation: bank.sms}]}", "agents/deep/n.yaml"
    )
    assert gateway.run("new").call("bank.sms").status == "done"
    assert len({call["revision"] for call in traced(gateway)}) == 3
