"""An approver changes a held call's arguments."""

import pytest

from reachgate import Misuse, NotPermitted
from reachgate.store import records
from tests.gateway.conftest import bank_project

RULES = """policies: [
  {effect: allow, operation: bank.refund, constraints: {amount: {max: 200}}, otherwise: ask},
  {effect: ask, operation: bank.refund, constraints: {amount: {min: 1000}}, approvers: [security]},
  {effect: deny, operation: bank.refund, constraints: {amount: {min: 5000}}},
  {effect: ask, operation: bank.login}]"""
BIG, SMALL = {"amount": 500}, {"amount": 50}


@pytest.fixture
def held(bank):
    gateway = bank(RULES)
    run = gateway.run("teller")
    return gateway, run, run.call("bank.refund", BIG).approval_id


@pytest.mark.parametrize("way", ["by its id", "as it was", "as edited", "as a ticket"])
def test_the_edited_call_runs_once_and_the_model_is_told(held, effects, way):
    gateway, run, id = held
    approval = gateway.approve(id, by="alice", arguments=SMALL)
    assert (approval.state, approval.arguments, approval.edited) == ("approved", SMALL, BIG)
    if way == "as a ticket":
        ticket = run.admit("bank.refund", BIG)
        effects.append(("refund", ticket.arguments))
        done = run.complete(ticket.request_id, "paid")
    elif way == "by its id":
        done = run.call_approved(id)
    else:
        done = run.call("bank.refund", BIG if way == "as it was" else SMALL)
    assert (done.status, done.approval_id) == ("done", id)
    assert ('{"amount":50}' in done.message) == (way != "as edited")
    assert run.call_approved(id) == done

    for rest in (BIG, {"amount": 150}):  # Neither the whole nor the remainder runs unasked.
        again = run.call("bank.refund", rest)
        assert (again.status, "already run" in again.message) == ("pending", True)
    assert effects == [("refund", SMALL)]


def test_the_edit_is_on_the_record(held, cli):
    gateway, run, id = held
    gateway.approve(id, by="alice", arguments=SMALL)
    with gateway.pipeline.store.read() as tx:
        answers = [r for r in records.stream(tx, run.id) if r.kind == "approval"]
    assert [(r.action, r.by, r.arguments) for r in answers[1:]] == [
        ("edit", "alice", SMALL),
        ("approve", "alice", {}),
    ]
    assert "alice changed the arguments" in cli("replay", run.id).stdout


@pytest.mark.parametrize(
    ("answer", "error", "cause"),
    [
        ({"arguments": {"amount": "much"}}, Misuse, "amount"),
        ({"arguments": {"amount": None}}, Misuse, "amount"),
        ({"arguments": {"amuont": 5}}, Misuse, "amuont"),
        ({"arguments": {"amount": float("nan")}}, Misuse, "`arguments`"),
        ({"arguments": {"amount": 9000}}, Misuse, "permission denied"),
        ({"arguments": SMALL, "always": True}, Misuse, "only be approved once"),
        ({"arguments": SMALL, "by": "bob"}, NotPermitted, "It is for payments"),
    ],
)
def test_an_edit_that_cannot_be_used_changes_nothing(held, answer, error, cause):
    gateway, _, id = held
    before = gateway.approval(id)
    with pytest.raises(error, match=cause):
        gateway.approve(id, **{"by": "alice", **answer})
    assert gateway.approval(id) == before


def test_a_larger_call_also_needs_those_whom_it_asks(held, effects):
    gateway, run, id = held
    raised = gateway.approve(id, by="alice", arguments={"amount": 2000})
    assert (raised.state, raised.approvers) == ("pending", [["payments"], ["security"]])
    assert run.call("bank.refund", BIG).approval_id == run.call_approved(id).approval_id == id

    for unseen in ({}, {"arguments": {"amount": 1500}}):
        with pytest.raises(Misuse, match="alice has edited"):
            gateway.approve(id, by="bob", **unseen)
    lowered = gateway.approve(id, by="bob", arguments={"amount": 1500}, version=raised.version)
    assert (lowered.state, lowered.approved_by, lowered.edited) == ("pending", ["bob"], BIG)
    with pytest.raises(Misuse, match="edited since"):
        gateway.approve(id, by="alice", version=raised.version)
    gateway.approve(id, by="alice", version=lowered.version)
    assert (run.call_approved(id).status, effects) == ("done", [("refund", {"amount": 1500})])


def test_a_limit_still_refuses_the_edited_call(bank, effects):
    gateway = bank(
        RULES + ", limits: [{operation: bank.refund, budget: 600/day, sum: args.amount}]"
    )
    run = gateway.run("teller")
    id = run.call("bank.refund", BIG).approval_id
    with pytest.raises(Misuse, match=r"nothing has changed: bank\.refund is limited to 600"):
        gateway.approve(id, by="alice", arguments={"amount": 700})  # It could never run.
    run.call("bank.refund", {"amount": 150, "reason": "Another"})
    effects.clear()
    assert "450 is left" in gateway.approve(id, by="alice", arguments={"amount": 550}).warning
    refused = run.call("bank.refund", BIG)
    assert (refused.reason, effects) == ("budget_exhausted", [])
    assert '{"amount":550}' in refused.message


def test_arguments_that_are_sent_back_as_shown_are_no_edit(bank, effects):
    gateway = bank(RULES)
    run = gateway.run("teller")
    first, second = (run.call("bank.login", {"password": p}).approval_id for p in ("pw-1", "pw-2"))
    assert gateway.approve(first, by="alice", arguments={"password": "***"}).edited == {}
    edited = gateway.approve(second, by="alice", arguments={"password": "hunter-22"})
    outcomes = [run.call_approved(id) for id in (first, second)]
    assert [given["password"] for _, given in effects] == ["pw-1", "hunter-22"]
    assert "hunter-22" not in repr([edited, outcomes])


def test_an_edit_cannot_become_another_request(held):
    gateway, run, id = held
    other = run.call("bank.refund", {"amount": 300}).approval_id
    with pytest.raises(Misuse, match=other):
        gateway.approve(id, by="alice", arguments={"amount": 300})


def test_the_user_cannot_edit_their_way_past_other_approvers(bank):
    gateway = bank(RULES.replace("otherwise: ask", "otherwise: ask, approvers: [user]"))
    run = gateway.run("teller", user="dora")
    id = run.call("bank.refund", BIG).approval_id
    assert gateway.approve(id, by="dora", arguments={"amount": 2000}).state == "pending"
    gateway.approve(id, by="bob", version=1)
    assert run.call_approved(id).status == "done"


def test_a_bound_argument_comes_from_the_run_and_cannot_be_edited(open_gateway):
    project = bank_project(RULES).replace(
        "    refund:\n", "    refund:\n      bind: {account: context.customer}\n"
    )
    gateway = open_gateway(project, functions={"bank.refund": lambda **given: given})
    run = gateway.run("teller", context={"customer": "c-1"})
    id = run.call("bank.refund", BIG).approval_id
    with pytest.raises(Misuse, match="cannot be edited"):
        gateway.approve(id, by="alice", arguments={"account": "c-2"})
    gateway.approve(id, by="alice", arguments={"account": "c-1", **SMALL})
    assert gateway.resume(run.id).call_approved(id).result == {"account": "c-1", **SMALL}


def test_the_model_and_the_replay_say_why_an_edited_call_ran(held, cli):
    gateway, run, id = held
    gateway.approve(id, by="alice", arguments=SMALL, reason="Only one item broke.")
    assert run.call_approved(id).message.endswith("The approver's reason: Only one item broke.")
    assert "allow with approval by teller#1" in cli("replay", run.id).stdout


def test_the_command_warns_of_a_limit_that_will_refuse_the_call(bank, cli):
    gateway = bank(
        RULES + ", limits: [{budget: 600/ever, sum: args.amount, operation: '*.refund'}]"
    )
    run = gateway.run("teller")
    id = run.call("bank.refund", BIG).approval_id
    run.call("bank.refund", {"amount": 150, "reason": "Another"})
    assert "Warning: The call would be refused now" in cli("approve", id, "--as", "alice").stdout


@pytest.mark.parametrize("typed", ["+8613800138000", "1.10"])
def test_the_command_keeps_a_text_that_looks_like_a_number(held, cli, typed):
    gateway, run, _ = held
    id = run.call("bank.refund", {"amount": 600, "reason": "Broken"}).approval_id
    cli("approve", id, "--as", "alice", "--arguments", f"{{amount: 50.0, reason: {typed}}}")
    assert gateway.approval(id).arguments == {"amount": 50, "reason": typed}
