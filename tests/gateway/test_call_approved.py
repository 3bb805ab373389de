"""Running a held call by its approval's id, and the ways in which an agent retries one."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from reachgate import Misuse, NotFound
from reachgate.audit import retention
from reachgate.store.tables import approvals
from tests.support import stored_bytes, traced

ASK = "policies: [{effect: ask, operation: 'bank.*'}]"
BIG = {"amount": 500}
SAME = {"request": "Refund order 7", "context": {"customer": "c-1"}, "user": "dora"}


def approved(gateway, run, operation="bank.refund", arguments=BIG):
    id = run.call(operation, arguments).approval_id
    gateway.approve(id, by="alice")
    return id


def test_it_is_pending_then_runs_once_then_repeats_its_outcome(bank, effects):
    gateway = bank(ASK)
    run = gateway.run("teller", **SAME)
    held = run.call("bank.refund", BIG)
    assert run.call_approved(held.approval_id) == held

    gateway.approve(held.approval_id, by="alice")
    done = bank(ASK).resume(run.id).call_approved(held.approval_id)
    again = asyncio.run(run.acall_approved(held.approval_id))
    assert (done.status, done.result, done.approval_id) == ("done", "refund 1", held.approval_id)
    assert again == done
    assert effects == [("refund", BIG)]
    assert [call["disposition"] for call in traced(gateway)] == ["ask", "allow"]


def test_gateways_that_race_share_one_outcome(bank, effects):
    gateways = [bank(ASK), bank(ASK)]
    run = gateways[0].run("teller")
    id, barrier = approved(gateways[0], run), threading.Barrier(6)

    def resume(number):
        own = gateways[number % 2].resume(run.id)
        barrier.wait()
        return own.call_approved(id)

    with ThreadPoolExecutor(6) as pool:
        outcomes = list(pool.map(resume, range(6)))
    assert {(each.status, each.result) for each in outcomes} == {("done", "refund 1")}
    assert (len(effects), gateways[0].approvals()) == (1, [])


def test_a_repeated_call_and_the_id_share_one_use(bank, effects):
    gateway = bank(ASK)
    run = gateway.run("teller")
    id = approved(gateway, run)
    assert run.call("bank.refund", BIG) == run.call_approved(id)
    assert len(effects) == 1


def test_a_secret_argument_runs_as_it_was_given_and_is_stored_encrypted(bank, effects, folder):
    gateway = bank(ASK)
    run = gateway.run("teller")
    id = approved(gateway, run, "bank.login", {"password": "correct horse"})
    assert gateway.approval(id).arguments == {"password": "***"}
    assert run.call_approved(id).status == "done"
    assert effects == [("login", {"password": "correct horse"})]
    run.call("bank.login", {"password": "correct horse"})  # It is held again.
    gateway.close()
    assert b"correct horse" not in stored_bytes(folder)


@pytest.mark.parametrize(
    "change", [{"request": "Other"}, {"context": {}}, {"user": "eve"}, {"user": None}]
)
def test_only_a_run_that_the_same_call_would_match_can_use_it(bank, effects, change):
    gateway = bank(ASK)
    id = approved(gateway, gateway.run("teller", **SAME))
    for stranger in (gateway.run("teller", **SAME | change), gateway.run("other", **SAME)):
        with pytest.raises(NotFound):
            stranger.call_approved(id)
    assert effects == []
    assert gateway.run("teller", **SAME).call_approved(id).status == "done"


def test_a_result_brings_its_labels_to_another_run(bank):
    gateway = bank(ASK)
    first, second = gateway.run("teller"), gateway.run("teller")
    id = approved(gateway, first, "bank.balance", {"account": "vip-1"})
    assert first.call_approved(id).result == second.call_approved(id).result
    assert [set(run.labels) for run in gateway.runs()] == [{"confidential"}] * 2


def test_a_repeated_key_brings_the_labels_to_the_next_standing_run(bank):
    gateway = bank()
    run, vip = gateway.standing_run("teller"), {"account": "vip-1"}
    first = run.call("bank.balance", vip, idempotency_key="k")
    gateway.close_standing_runs("teller")
    assert run.call("bank.balance", vip, idempotency_key="k") == first
    assert [set(run.labels) for run in gateway.runs()] == [{"confidential"}] * 2


def test_a_request_that_has_ended_says_how(bank, clock, effects):
    gateway = bank(ASK, "approvals: {expire_after: 1h}")
    run, closed = gateway.run("teller"), gateway.run("teller")
    rejected = run.call("bank.refund", {"amount": 1}).approval_id
    expired = approved(gateway, run, "bank.sms", {})
    waiting = closed.call("bank.balance").approval_id
    agreed = approved(gateway, closed, "bank.login", {})
    gateway.reject(rejected, by="alice", reason="Fraud.")
    gateway.close_run(closed.id, by="root")
    assert gateway.approvals() == []
    with pytest.raises(Misuse, match="already withdrawn"):
        gateway.approve(waiting, by="alice")
    clock.advance(hours=1)

    ended = [run.call_approved(id) for id in (rejected, expired, waiting, agreed)]
    assert [(each.status, each.reason) for each in ended] == [
        ("denied", f"approval_{how}") for how in ("rejected", "expired", "withdrawn", "withdrawn")
    ]
    assert ended[0].message.endswith("Fraud.")
    assert effects == []
    assert run.call("bank.balance").approval_id not in (None, waiting)


def test_it_is_decided_afresh_and_a_refusal_keeps_the_approval(bank, effects):
    gateway = bank(ASK)
    run = gateway.run("teller")
    id = approved(gateway, run)
    gateway.suspend("operation", "bank.refund", by="root")
    assert (run.call_approved(id).reason, effects) == ("disabled", [])
    gateway.lift("operation", "bank.refund", by="root")
    assert run.call_approved(id).status == "done"


def test_true_arguments_are_deleted_when_their_request_ends(bank, clock):
    gateway = bank(ASK)
    run = gateway.run("teller")
    used, waiting = approved(gateway, run), run.call("bank.sms").approval_id
    run.call_approved(used)
    rejected = gateway.reject(run.call("bank.balance").approval_id, by="alice").id
    store = gateway.pipeline.store

    def kept():
        retention.prune(store, gateway.pipeline.provider.project.policy)
        with store.read() as tx:
            return [bool(approvals.held_call(tx, id)) for id in (used, rejected, waiting)]

    assert kept() == [False, False, True]
    clock.advance(days=1)
    assert kept() == [False, False, False]


def test_a_ticket_is_given_once(bank, effects):
    gateway = bank(ASK)
    run = gateway.run("teller")
    id = run.admit("bank.login", {"password": "pw-12345"}).outcome.approval_id
    assert run.admit_approved(id).outcome.status == "pending"
    gateway.approve(id, by="alice")
    with pytest.raises(Misuse, match="admit_approved"):
        run.call_approved(id)

    ticket = asyncio.run(bank(ASK).resume(run.id).aadmit_approved(id))
    assert (ticket.outcome, ticket.arguments) == (None, {"password": "pw-12345"})
    assert run.admit_approved(id).outcome.status == "unknown"
    done = run.complete(ticket.request_id, "in", arguments=ticket.arguments)
    assert (run.admit_approved(id).outcome, effects) == (done, [])


def test_a_call_that_the_gateway_runs_gives_no_ticket(bank):
    gateway = bank(ASK)
    run = gateway.run("teller")
    with pytest.raises(Misuse, match="call_approved"):
        run.admit_approved(approved(gateway, run))


def test_a_reworded_reason_is_the_same_request_and_the_approved_words_run(bank, effects):
    gateway = bank(ASK)
    run, first = gateway.run("teller"), {"amount": 7, "reason": "Broken"}
    id = run.call("bank.refund", first).approval_id
    assert run.call("bank.refund", {"amount": 7, "reason": "It broke"}).approval_id == id
    assert run.call("bank.refund", {"amount": 8, "reason": "Broken"}).approval_id != id
    gateway.approve(id, by="alice")

    reworded = {"amount": 7, "reason": "Damaged"}
    done = run.call("bank.refund", reworded, idempotency_key="k")
    assert (done.status, done.approval_id) == ("done", id)
    assert '{"reason":"Broken"}' in done.message
    assert run.call("bank.refund", reworded, idempotency_key="k") == done
    assert effects == [("refund", first)]


def test_a_rejection_holds_for_a_reworded_reason(bank):
    gateway = bank(ASK)
    run = gateway.run("teller")
    gateway.reject(run.call("bank.refund", {"amount": 7, "reason": "a"}).approval_id, by="alice")
    assert run.call("bank.refund", {"amount": 7, "reason": "b"}).reason == "approval_rejected"


def test_a_held_calls_key_gets_the_outcome_of_its_request(bank, effects):
    gateway = bank(ASK)
    run = gateway.run("teller")
    id = run.call("bank.refund", {"amount": 7}, idempotency_key="k").approval_id
    gateway.approve(id, by="alice", arguments={"amount": 5})
    done = run.call_approved(id)
    assert run.call("bank.refund", {"amount": 7}, idempotency_key="k") == done
    assert run.call("bank.refund", {"amount": 7}, idempotency_key="new").status == "pending"
    assert effects == [("refund", {"amount": 5})]


def test_two_keys_that_wait_for_one_request_stay_two_calls(bank):
    gateway = bank(ASK)
    run = gateway.run("teller")

    def both():
        return [run.call("bank.refund", {"amount": 7}, idempotency_key=key) for key in "ab"]

    [id] = {each.approval_id for each in both()}
    gateway.approve(id, by="alice")
    assert [each.status for each in both()] == ["done", "pending"]
