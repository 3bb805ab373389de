"""A run's user: how it is given and kept, and that nothing of one user reaches another."""

import pytest

from reachgate import Misuse, User
from reachgate.base.errors import Refused
from reachgate.policy.references import check_reference, resolve
from reachgate.policy.users import read_user

ASK = "policies: [{effect: ask, operation: bank.refund}]"
CACHED = (
    "policies: [{effect: allow, operation: bank.balance}], "
    "limits: [{budget: 1/day, on_exceeded: cache}]"
)


def test_a_user_is_an_id_or_a_mapping():
    assert read_user("ann") == User("ann")
    assert read_user({"id": "ann", "groups": ["b", "a", "b"]}) == User("ann", ("a", "b"))
    assert read_user(User("ann", email="a@b.example").fields()).email == "a@b.example"


@pytest.mark.parametrize(
    "given",
    [
        *("", " ann", "a\nb", "a\0", "\ud800", "a" * 321, 7, ["ann"], {}, {"id": None}),
        *({"id": "a", "groups": "staff"}, {"id": "a", "groups": [1]}, {"id": "a", "role": "x"}),
    ],
    ids=lambda given: ascii(given)[:40],
)
def test_a_user_that_cannot_be_one_is_misuse(given):
    with pytest.raises(Misuse, match="user"):
        read_user(given)


def test_a_reference_has_its_value_or_is_refused():
    context, user = {"a": {"b": 0}, "empty": "", "null": None}, User("ann", ("x",))
    found = [resolve(each, context, user) for each in ("context.a.b", "user.id", "user.groups")]
    assert found == [0, "ann", ["x"]]
    for missing in ("context.c", "context.a.b.c", "context.empty", "context.null", "user.email"):
        with pytest.raises(Refused, match=f"needs {missing}"):
            resolve(missing, context, user)
    with pytest.raises(Refused, match="has no user"):
        resolve("user.id", {"user": {"id": "ann"}}, None)
    for wrong in ("tenant", "context.", "context.a[]", "user.name", "args.id"):
        with pytest.raises(ValueError, match=r"Write context\.NAME"):
            check_reference(wrong)


def test_a_run_keeps_its_user_and_the_trace_proves_it(bank, cli, in_store):
    gateway = bank()
    run = gateway.run("teller", user={"id": "ann", "groups": ["sales"]})
    assert gateway.resume(run.id).call("bank.balance").status == "done"
    assert gateway.runs()[0].user == User("ann", ("sales",))
    assert cli("verify").exit_code == 0
    in_store("UPDATE runs SET user_id = 'ben'")
    assert "was edited" in cli("verify").output


def test_each_user_has_a_standing_run_and_idempotency_keys_of_their_own(bank, effects):
    gateway = bank()
    runs = [gateway.standing_run("teller", user=user) for user in ("ann", "ben", None, "ann")]
    results = [run.call("bank.refund", {"amount": 1}, idempotency_key="k").result for run in runs]
    assert results == ["refund 1", "refund 2", "refund 3", "refund 1"]
    assert len({run.id for run in runs}) == 3


def test_an_approval_is_for_one_user(bank):
    gateway = bank(ASK)

    def refund(user):
        return gateway.run("teller", user=user).call("bank.refund", {"amount": 1})

    held = refund("ann")
    assert gateway.approve(held.approval_id, by="alice").user == User("ann")
    assert [refund(user).status for user in ("ben", None, "ann")] == ["pending", "pending", "done"]


def test_a_cached_result_is_for_one_user(bank):
    gateway = bank(CACHED)
    calls = [
        gateway.run("teller", user=u).call("bank.balance") for u in ("ann", "ben", None, "ann")
    ]
    assert [call.result for call in calls] == ["balance 1", None, None, "balance 1"]
