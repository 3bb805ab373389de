import json
import threading

import pytest

from reachgate import Misuse
from reachgate.policy.approvals import TRANSITIONS, ApprovalState
from tests.gateway.conftest import bank_project
from tests.support import eventually, traced

ASK = "policies: [{effect: ask, operation: bank.refund}]"
BIG = {"amount": 500}


def test_a_held_call_runs_once_after_its_owner_agrees(bank, effects):
    gateway = bank(ASK)
    run = gateway.run("teller", request="Refund order 7", context={"customer": "c-1"})
    held, again = run.call("bank.refund", BIG), run.call("bank.refund", {"amount": "500.0"})
    assert (held.status, held.reason, again.approval_id) == (
        "pending",
        "needs_approval",
        held.approval_id,
    )
    assert "payments" in held.message
    assert "reachgate" not in held.message

    [request] = gateway.approvals()
    assert (request.agent_id, request.request, request.rule) == (
        "teller",
        ["Refund order 7"],
        "teller#1",
    )
    assert request.arguments == BIG
    gateway.approve(held.approval_id, by="alice")
    assert effects == []

    run.add_request("Is it done?")
    done, third = run.call("bank.refund", BIG), run.call("bank.refund", BIG)
    assert (done.status, done.approval_id, len(effects)) == ("done", held.approval_id, 1)
    assert (third.status, third.approval_id != held.approval_id) == ("pending", True)
    assert [call["disposition"] for call in traced(gateway)] == ["ask", "ask", "allow", "ask"]


def test_an_approval_is_for_the_same_call_in_any_run(bank):
    gateway = bank(ASK)
    same = {"request": "r", "context": {"c": 1}}
    gateway.approve(gateway.run("teller", **same).call("bank.refund", BIG).approval_id, by="root")
    for change, arguments in [
        ({}, {"amount": 501}),
        ({"request": "s"}, BIG),
        ({"context": {}}, BIG),
    ]:
        assert (
            gateway.run("teller", **same | change).call("bank.refund", arguments).status
            == "pending"
        )
    assert bank(ASK).run("teller", **same).call("bank.refund", BIG).status == "done"


@pytest.mark.parametrize("by", ["bob", "teller", "payments", "nobody", ""])
def test_only_an_owner_or_an_admin_answers(bank, by):
    gateway = bank(ASK)
    held = gateway.run("teller").call("bank.refund", BIG)
    for answer in (gateway.approve, gateway.reject):
        with pytest.raises(Misuse, match="It is for payments"):
            answer(held.approval_id, by=by)


def test_without_people_one_acts_under_the_owners_name(open_gateway):
    project = bank_project(ASK)
    gateway = open_gateway(project[project.index("tool:") :])
    held = gateway.run("teller").call("bank.refund", BIG)
    with pytest.raises(Misuse):
        gateway.approve(held.approval_id, by="alice")
    assert gateway.approve(held.approval_id, by="payments").state == "approved"


def test_each_ask_that_fires_needs_its_own_approvers(bank):
    gateway = bank(ASK.replace("]", ", {effect: ask, operation: 'bank.*', approvers: [security]}]"))
    run = gateway.run("teller")
    held = run.call("bank.refund", BIG)
    assert gateway.approve(held.approval_id, by="bob").state == "pending"
    assert run.call("bank.refund", BIG).status == "pending"
    assert gateway.approve(held.approval_id, by="alice").approved_by == ["bob", "alice"]
    assert run.call("bank.refund", BIG).status == "done"


def test_a_rejection_tells_the_model_why(bank):
    gateway = bank(ASK)
    run = gateway.run("teller")
    held = run.call("bank.refund", BIG)
    gateway.reject(held.approval_id, by="alice", reason="金额过大")
    refused = run.call("bank.refund", BIG)
    assert (refused.status, refused.reason) == ("denied", "approval_rejected")
    assert refused.message.endswith("金额过大")
    with pytest.raises(Misuse, match="already rejected"):
        gateway.approve(held.approval_id, by="root")


@pytest.mark.parametrize("approved", [True, False])
def test_a_request_expires(bank, clock, approved):
    gateway = bank(ASK, "approvals: {expire_after: 1h}")
    run = gateway.run("teller")
    held = run.call("bank.refund", BIG)
    if approved:
        gateway.approve(held.approval_id, by="alice")
    clock.advance(hours=1)
    assert gateway.approvals() == []
    with pytest.raises(Misuse, match="already expired"):
        gateway.approve(held.approval_id, by="alice")
    assert run.call("bank.refund", BIG).approval_id != held.approval_id


def test_an_approved_call_is_decided_afresh(bank, write, effects):
    gateway = bank(ASK)
    run = gateway.run("teller")
    id = run.call("bank.refund", BIG).approval_id
    gateway.approve(id, by="alice")

    write(bank_project(ASK.replace("]", ", {effect: deny, operation: bank.refund}]")))
    assert run.call("bank.refund", BIG).reason == "denied_by_rule"
    write(bank_project(ASK + ", limits: [{budget: 0/day}]"))
    assert run.call("bank.refund", BIG).reason == "budget_exhausted"
    write(bank_project(ASK.replace("}", ", approvers: bob}")))
    assert (run.call("bank.refund", BIG).approval_id, effects) == (id, [])

    gateway.approve(id, by="bob")
    assert run.call("bank.refund", BIG).status == "done"


def test_a_call_can_wait_for_its_answer(bank):
    gateway = bank(ASK)
    run = gateway.run("teller")
    assert run.call("bank.refund", BIG, wait=0.05).status == "pending"

    def answer():
        eventually(lambda: len(traced(gateway)) == 2)
        gateway.approve(gateway.approvals()[0].id, by="alice")

    threading.Thread(target=answer).start()
    assert run.call("bank.refund", BIG, wait="1m").status == "done"


def test_pending_requests_are_bounded(bank):
    gateway = bank(ASK, "approvals: {max_pending_per_agent: 22}")
    first, second = gateway.run("teller", request="1"), gateway.run("teller", request="2")
    statuses = [
        run.call("bank.refund", {"amount": n}).status for run in (first, second) for n in range(21)
    ]
    assert statuses == ["pending"] * 20 + ["denied"] + ["pending"] * 2 + ["denied"] * 19
    assert first.call("bank.refund", {"amount": 0}).status == "pending"
    gateway.reject(gateway.approvals()[0].id, by="alice")
    assert gateway.run("teller").call("bank.refund", BIG).status == "pending"


def test_nothing_leaves_a_final_state():
    """Only a use is ever undone, for a call whose token the tool's server refused."""
    left = {state for state, how in TRANSITIONS if how != "restore"}
    assert left == {ApprovalState.PENDING, ApprovalState.APPROVED}
    assert [state for state, how in TRANSITIONS if how == "restore"] == [ApprovalState.USED]


def test_from_the_command_line(cli, write):
    write(bank_project(ASK))
    call = (
        "call",
        "teller",
        "bank.refund",
        '{"amount": 5, "account": "a\\u202e\\n  For x"}',
        "--json",
    )
    held = cli(*call, "--request", "\x1b[2Jhello")
    id = json.loads(held.stdout)["approval_id"]
    assert held.exit_code == 3

    listing = cli("approvals").stdout
    assert "a\\u202e\\n  For x" in listing
    assert "\\x1b[2Jhello" in listing
    assert json.loads(cli("approvals", "--as", "bob", "--json").stdout) == []
    assert cli("approve", id, "--as", "bob").exit_code == 2
    assert cli("approve", id, "--as", "alice").exit_code == 0
    assert cli("reject", id, "--as", "alice", "--reason", "On second thought").exit_code == 0
    assert "On second thought" in cli(*call, "--request", "\x1b[2Jhello").stdout
    assert cli("verify").exit_code == 0
