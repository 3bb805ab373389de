import asyncio
import json
import threading

import pytest

from reachgate import Misuse
from reachgate.gateway.runs import open_child
from reachgate.policy import provenance
from reachgate.store.tables import runs
from tests.gateway.conftest import bank_project
from tests.support import eventually, stored_bytes

NO_SMS_AFTER = (
    "policies: [{effect: allow, operation: 'bank.*'}, "
    "{effect: deny, operation: bank.sms, when: {seen: confidential}}]"
)
VIP = {"account": "VIP-1"}


def refund_when(keys):
    return f"policies: [{{effect: allow, operation: bank.balance}}, {{effect: allow, operation: bank.refund, {keys}}}]"  # noqa: E501


def may_refund(run, account):
    return run.call("bank.refund", {"amount": 1, "account": account}).status == "done"


def test_a_label_marks_its_run_for_good_and_no_other(bank):
    run = bank(NO_SMS_AFTER).run("teller")
    run.call("bank.balance")
    assert run.call("bank.sms").status == "done"
    run.call("bank.balance", VIP)
    restarted = bank(NO_SMS_AFTER)
    assert restarted.resume(run.id).call("bank.sms").reason == "denied_by_rule"
    assert restarted.run("teller").call("bank.sms").status == "done"


def test_a_parallel_call_does_not_slip_past_a_label(bank, effects):
    release = threading.Event()
    run = bank(NO_SMS_AFTER, balance=lambda account: release.wait(60)).run("teller")

    async def scenario():
        reading = asyncio.create_task(run.acall("bank.balance", VIP))
        await asyncio.to_thread(eventually, lambda: effects)
        sent = await run.acall("bank.sms")
        release.set()
        return (await reading).status, sent.status

    assert asyncio.run(scenario()) == ("done", "denied")


def test_after_needs_a_success_with_the_same_values(bank):
    def balance(account):
        return {"a": 5}[account]

    gateway = bank(
        refund_when("when: {after: {operation: bank.balance, same: account}}"), balance=balance
    )
    run = gateway.run("teller")
    assert not may_refund(run, "a")
    assert [run.call("bank.balance", {"account": a}).status for a in "ab"] == ["done", "failed"]
    assert [may_refund(run, account) for account in ("a", "b", None)] == [True, False, False]
    assert not may_refund(gateway.run("teller"), "a")


def test_provenance_follows_the_request_and_named_fields(bank, folder):
    def balance(account):
        return {"payees": [{"iban": "DE-Canary"}, {"iban": account}], "memo": "XX-1"}

    rule = refund_when("constraints: {account: {from: [request, 'bank.balance:payees']}}")
    gateway = bank(rule, balance=balance)
    run = gateway.run("teller", request="请退款到账户CN-1。")
    run.call("bank.balance", {"account": "ECHO-1"})
    run.add_request("还有CN-2")
    accounts = {
        "CN-1": True,
        "CN-2": True,
        "de-canary": True,
        "XX-1": False,
        "ECHO-1": False,
        "DE": False,
    }
    assert {
        account: may_refund(gateway.resume(run.id), account) for account in accounts
    } == accounts
    assert not may_refund(gateway.run("teller"), "DE-Canary")


def test_provenance_is_kept_without_its_values(bank, folder):
    rule = refund_when("constraints: {account: {from: bank.balance}}")
    gateway = bank(rule, balance=lambda account: ["CANARY"])
    gateway.run("teller").call("bank.balance")
    gateway.close()
    assert b"canary" not in stored_bytes(folder)  # The result itself is kept, in capitals.


@pytest.mark.parametrize(
    ("module", "bound"), [(provenance, "MAX_VALUES_PER_RESULT"), (runs, "MAX_MARKS")]
)
def test_past_its_bound_provenance_is_unknown(bank, monkeypatch, module, bound):
    monkeypatch.setattr(module, bound, 3)
    rule = refund_when("constraints: {account: {not: {from: bank.balance}}}")
    run = bank(rule, balance=lambda account: list(account.upper().split("-")[1])).run("teller")
    run.call("bank.balance", {"account": "x-pq"})
    assert (may_refund(run, "p"), may_refund(run, "z")) == (False, True)
    run.call("bank.balance", {"account": "x-abcdz"})
    assert not may_refund(run, "z")


def test_a_standing_run_outlasts_connections_and_its_labels_outlast_it(bank, clock):
    agent = NO_SMS_AFTER + ", limits: [{operation: bank.balance, rate: 1/run}]"
    first = bank(agent).standing_run("teller")
    first.call("bank.balance", VIP)
    gateway = bank(agent)
    run = gateway.standing_run("teller")
    for _ in range(2):
        clock.advance(minutes=29)
        assert (run.call("bank.balance").reason, run.id) == ("rate_limited", first.id)

    clock.advance(minutes=30)
    assert (run.call("bank.balance").status, run.call("bank.sms").status) == ("done", "denied")
    assert run.id != first.id

    gateway.close_run(run.id, by="carol")
    assert run.call("bank.sms").status == "done"


def test_a_closed_run_takes_no_more_calls(bank):
    gateway = bank()
    run = gateway.run("teller")
    with pytest.raises(Misuse):
        gateway.close_run(run.id, by="bob")
    gateway.close_run(run.id)
    assert run.call("bank.sms").reason == "agent_suspended"
    with pytest.raises(Misuse, match="There is no run"):
        gateway.resume("run_0")


@pytest.mark.parametrize(
    ("scope", "target", "by", "reasons"),
    [
        ("agent", "teller", "carol", ["agent_suspended"] * 3 + ["allowed"]),
        ("operation", "bank__balance", "alice", ["disabled", "allowed", "disabled", "disabled"]),
        ("run", None, "carol", ["agent_suspended"] * 2 + ["allowed"] * 2),
        ("everything", "*", "root", ["agent_suspended"] * 4),
    ],
)
def test_a_stop_holds_from_the_next_call_in_every_gateway(bank, scope, target, by, reasons):
    gateway, elsewhere = bank(), bank()
    run = gateway.run("teller")
    calls = [(run, "balance"), (run, "login")]
    calls += [(gateway.run(agent), "balance") for agent in ("teller", "other")]
    target = target or run.id

    with pytest.raises(Misuse):
        elsewhere.suspend(scope, target, by="bob")
    elsewhere.suspend(scope, target, by=by, reason="incident")
    assert [run.call(f"bank.{name}").reason for run, name in calls] == reasons

    with pytest.raises(Misuse):
        elsewhere.lift(scope, target, by="bob")
    elsewhere.lift(scope, target, by=by)
    assert {run.call(f"bank.{name}").reason for run, name in calls} == {"allowed"}


def test_waiting_does_not_end_the_stop_of_a_standing_run(bank, clock):
    gateway = bank()
    run = gateway.standing_run("teller")
    gateway.suspend("run", run.id, by="root")
    clock.advance(hours=5)
    assert run.call("bank.sms").reason == "agent_suspended"


def test_from_the_command_line(cli, write):
    write(bank_project())

    def call(*options):
        return json.loads(
            cli("call", "teller", "bank.balance", '{"account": "vip-1"}', "--json", *options).stdout
        )

    run_id = call("--request", "你好", "--context", "a=1", "--context", '{"b": 2}')["run_id"]
    [run] = json.loads(cli("runs", "--json").stdout)
    assert (run["context"], run["labels"]) == ({"a": "1", "b": 2}, ["confidential"])

    for name, reason in [
        ("teller", "agent_suspended"),
        ("bank.balance", "disabled"),
        (run_id, "agent_suspended"),
    ]:
        assert cli("suspend", name, "--as", "root").exit_code == 0
        assert name in cli("suspend").stdout
        assert call("--run", run_id)["reason"] == reason
        assert cli("resume", name, "--as", "root").exit_code == 0
    assert "Say who you are" in cli("suspend", "--all").stderr
    assert cli("runs", "close", run_id).exit_code == 0
    assert "closed" in cli("runs").stdout


def test_closing_a_run_stops_the_calls_of_its_children(bank):
    gateway = bank()
    root = gateway.run("teller")
    opened = gateway.pipeline.store.write(
        lambda tx: open_child(tx, root.id, "teller", None, asked=False)
    )
    child = gateway.resume(opened.id)
    assert child.call("bank.sms").status == "done"
    gateway.suspend("run", root.id, by="carol", reason="closed")
    assert "this run is suspended" in child.call("bank.sms").message
    gateway.lift("run", root.id, by="carol")
    gateway.close_run(root.id)
    assert "closed for good" in child.call("bank.sms").message
