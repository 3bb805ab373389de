"""Limits that ask, limits per argument, and what a rejection means for smaller retries."""

import random
from collections import Counter

import pytest

from reachgate import Misuse, Project, ProjectError, User
from reachgate.audit.usage import budgets
from reachgate.control.backtest.replay import Backtest
from reachgate.control.diff.compare import diff
from reachgate.policy.counter_key import CounterKey
from reachgate.project.cases import run_cases
from tests.policy import reference

SHOP = """\
people: {alice: {groups: [payments]}, bob: {groups: [fraud]}}
tool:
  name: shop
  owner: payments
  adapter: python
  operations:
    refund:
      action: write
      secret: [pin]
      parameters:
        type: object
        required: [order_id, amount]
        properties:
          order_id: {type: [string, integer]}
          amount: {type: number}
          reason: {type: string}
          channel: {type: string}
          pin: {type: string}
          tags: {type: array, items: {type: string}}
agent:
  id: desk
  policies: [RULE]
  limits: [LIMITS]
"""
ALLOW = "{effect: allow, operation: shop.refund}"
UP_TO_200 = ALLOW[:-1] + ", constraints: {amount: {max: 200}}, otherwise: ask}"
DAILY = "{budget: 200/day, sum: args.amount, on_exceeded: ask}"
PER_ORDER = "{budget: 200/month, sum: args.amount, per: args.order_id, on_exceeded: ask}"


def shop(limits="", rule=ALLOW):
    return SHOP.replace("RULE", rule).replace("LIMITS", limits)


@pytest.fixture
def desk(open_gateway, clock, effects):
    def refund(order_id, amount, **_):
        effects.append((order_id, amount))

    return lambda *args: open_gateway(shop(*args), functions={"shop.refund": refund}, clock=clock)


@pytest.fixture
def load(tmp_path_factory):
    def load(text):
        folder = tmp_path_factory.mktemp("candidate")
        (folder / "reachgate.yaml").write_text(text, encoding="utf-8")
        return Project.load(folder)

    return load


def refund(run, amount, order_id="A-1", **more):
    return run.call("shop.refund", {"order_id": order_id, "amount": amount, **more})


def changes(gateway, candidate):
    gateway.pipeline.store.flush()
    with gateway.pipeline.store.read() as tx:
        return [(each.before, each.after) for each in Backtest(tx, candidate).changes()]


def test_past_its_budget_an_agent_needs_approval_and_approved_calls_count(desk, clock):
    gateway = desk(DAILY)
    run = gateway.run("desk")
    assert refund(run, 150).status == "done"
    held = refund(run, 80, "A-2")
    approval = gateway.approval(held.approval_id)
    assert (approval.rule, approval.approvers) == ("desk#limit1", [["payments"]])
    assert approval.why.endswith("200 in amount per day. When this call was made, 50 was left.")
    with pytest.raises(Misuse, match="only be approved once"):
        gateway.approve(approval.id, by="alice", always=True)
    gateway.approve(approval.id, by="alice")
    assert run.call_approved(approval.id).status == "done"
    assert "made, 0 was left" in gateway.approval(refund(run, 1, "A-3").approval_id).why
    clock.advance(days=1)
    assert refund(run, 200).status == "done"


@pytest.mark.parametrize("is_approved", [True, False])
def test_a_held_call_that_comes_to_fit_runs_only_once(desk, clock, effects, is_approved):
    gateway = desk(DAILY.replace("day", "hour"))
    run = gateway.run("desk")
    refund(run, 150)
    id = refund(run, 80).approval_id
    if is_approved:
        gateway.approve(id, by="alice")
    clock.advance(hours=1)
    assert refund(run, 80) == run.call_approved(id)
    assert (effects, gateway.approvals()) == ([("A-1", 150), ("A-1", 80)], [])


def test_a_limit_that_denies_beats_an_approval(desk):
    gateway = desk(f"{DAILY}, {{budget: 500/day, sum: args.amount}}")
    run = gateway.run("desk")
    assert refund(run, 501).reason == "budget_exhausted"
    ids = [refund(run, 300, order).approval_id for order in "AB"]
    for id in ids:
        gateway.approve(id, by="alice")
    assert [run.call_approved(id).reason for id in ids] == ["allowed", "budget_exhausted"]


def test_an_approver_is_warned_if_another_limit_will_refuse_the_call(desk):
    gateway = desk(f"{DAILY}, {{budget: 500/day, sum: args.amount}}")
    run = gateway.run("desk")
    first, second = (refund(run, 300, order).approval_id for order in "AB")
    assert gateway.approve(first, by="alice").warning == ""
    run.call_approved(first)
    assert "500 in amount per day, and 200 is left" in gateway.approve(second, by="alice").warning


def test_an_always_for_a_rule_does_not_lift_a_limit(desk):
    limit = "{rate: 1/minute, on_exceeded: ask, approvers: [fraud]}"
    gateway = desk(limit, "{effect: ask, operation: shop.refund}")
    run = gateway.run("desk")
    gateway.approve(refund(run, 5).approval_id, by="alice", always=True)
    assert refund(run, 5).status == "done"
    assert gateway.approval(refund(run, 5).approval_id).approvers == [["fraud"]]


def test_an_order_is_not_refunded_three_times_unasked(desk):
    gateway = desk(PER_ORDER.replace("200", "199"))
    statuses = [refund(gateway.run("desk"), 100, o).status for o in ("A-1", "A-1", " ａ-1", "A-2")]
    assert statuses == ["done", "pending", "pending", "done"]
    run = gateway.run("desk")
    assert [refund(run, 100, o).status for o in (7, "7", "007")] == ["done", "pending", "pending"]


def test_usage_lists_short_ids_and_a_counter_keeps_no_other_value(desk):
    gateway = desk(PER_ORDER)
    for order in ("A-1", "li@example.com", "13800138000"):
        refund(gateway.run("desk"), 10, order)
    with gateway.pipeline.store.read() as tx:
        used = {use.per: use.used for use in budgets(tx, gateway.project.policy)}
    assert used.pop("order_id=a-1") == 10
    assert [per[:10] for per in used] == ["order_id=…"] * 2


def test_a_call_without_the_argument_is_invalid(desk):
    refused = refund(desk("{rate: 1/run, per: args.channel}").run("desk"), 1)
    assert (refused.reason, '"channel"' in refused.message) == ("invalid_arguments", True)


def test_after_a_rejection_smaller_retries_need_the_same_approvers(desk, clock, load):
    rule = UP_TO_200.replace("ask", "ask, approvers: [fraud]")
    gateway = desk("", rule)
    run = gateway.run("desk", request="Refund 300", user="eve")
    gateway.reject(refund(run, 300, 7).approval_id, by="bob", reason="Fraud.")

    new_chat = gateway.run("desk", request="Refund 150", user="eve")
    retries = [refund(run, 150, 7), refund(new_chat, 150, 7, reason="Half", channel="card")]
    assert [each.status for each in retries] == ["pending"] * 2
    approval = gateway.approval(retries[0].approval_id)
    assert (approval.rule, approval.approvers) == ("retry", [["fraud"]])
    assert "rejected a similar call" in approval.why
    assert (approval.earlier_arguments["amount"], approval.earlier_reason) == (300, "Fraud.")
    assert refund(run, 150, 8).status == refund(gateway.run("desk"), 150, 7).status == "done"

    gateway.approve(approval.id, by="bob")
    assert [refund(run, 150, 7).status for _ in range(2)] == ["done", "pending"]
    clock.advance(days=1)
    assert refund(run, 150, 7).status == "done"
    assert changes(gateway, load(shop("", rule))) == []
    assert changes(gateway, load(shop())) == [("ask", "allow")] * 4


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("{rate: 1/run, per: args.order}", "order_id"),
        ("{rate: 1/run, per: args.tags}", "not one text or number"),
        ("{rate: 1/run, per: 'args.tags[]'}", "not one text or number"),
        ("{rate: 1/run, per: args.pin}", "is secret"),
        ("{rate: 1/run, approvers: [fraud]}", "asks nobody"),
        ("{rate: 1/run, on_exceeded: ask, approvers: [frau]}", "fraud"),
        ("{budget: 9/day, sum: tokens, on_exceeded: ask}", "model's turn"),
        ("{budget: 9/day, sum: tokens, per: args.order_id}", "model's turn"),
    ],
)
def test_a_limit_that_cannot_work_does_not_load(load, limit, cause):
    with pytest.raises(ProjectError, match=cause):
        load(shop(limit))


@pytest.mark.parametrize(
    ("before", "after", "widens"),
    [
        (PER_ORDER.replace("ask", "deny"), PER_ORDER, True),
        (PER_ORDER, PER_ORDER.replace("ask", "deny"), False),
        (PER_ORDER, PER_ORDER.replace("ask", "ask, approvers: [user]"), True),
        (PER_ORDER, PER_ORDER.replace("200", "100"), False),
        (PER_ORDER, PER_ORDER.replace("200", "300"), True),
        (PER_ORDER, PER_ORDER.replace("order_id", "channel"), True),
        (PER_ORDER, "", True),
        ("", PER_ORDER, False),
    ],
)
def test_diff(load, clock, before, after, widens):
    assert bool(diff(load(shop(before)), load(shop(after)), clock()).widening) == widens


def test_cases_count_earlier_calls_by_argument(load):
    case = "{name: %s, agent: desk, operation: shop.refund, expect: %s, arguments: %s, earlier: %s}"
    earlier = "[{operation: shop.refund, arguments: {order_id: A, amount: 150}}]"
    cases = [
        case % (order, expect, f"{{order_id: {order}, amount: 100}}", earlier)
        for order, expect in (("A", "ask"), ("B", "allow"))
    ]
    results = list(run_cases(load(f"{shop(PER_ORDER)}cases: [{', '.join(cases)}]")))
    assert [each.failures for each in results] == [[], []]


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("seed", range(4))
def test_calls_and_the_backtest_agree_with_the_naive_evaluator(desk, load, seed):
    rng = random.Random(seed)

    def some_limits():
        return [
            {"on_exceeded": mode, **rng.choice([{}, {"per": "args.order_id"}]), **kind}
            for mode, scale in (("ask", 1), (rng.choice(["ask", "deny"]), 2))
            for kind in rng.sample(
                [
                    {"budget": f"{scale * 150}/day", "sum": "args.amount"},
                    {"rate": f"{scale * 3}/h"},
                ],
                1,
            )
        ]

    live, candidate = some_limits(), some_limits()
    gateway = desk(str(live)[1:-1])
    calls = [
        {"order_id": rng.choice("ABC"), "amount": 10 + 7 * n} for n in rng.sample(range(25), 25)
    ]
    got = [gateway.run("desk").call("shop.refund", each).status for each in calls]
    before, after = reference.under_limits(live, calls), reference.under_limits(candidate, calls)
    assert got == [{"allow": "done", "ask": "pending", "deny": "denied"}[v] for v in before]
    expected = [pair for pair in zip(before, after, strict=True) if pair[0] != pair[1]]
    assert changes(gateway, load(shop(str(candidate)[1:-1]))) == expected
    assert Counter(before)["ask"]


EIGHTS = [8, "8.0", "+8", "8e0", "8.", "80e-1", "8.e0", "8e000", " 08", "８", "7." + "9" * 20]
C_ONES = ["c1", "C1 ", "Ｃ１", "Ç1", "C\u200b1", "\u200b C1"]


def test_each_spelling_of_an_id_has_one_counter(desk):
    run = desk("{budget: 100/month, sum: args.amount, per: args.order_id}").run("desk")
    assert refund(run, 100, "8").status == "done"
    assert {refund(run, 100, each).reason for each in EIGHTS} == {"budget_exhausted"}
    assert refund(run, 100, "C1").status == "done"
    assert {refund(run, 100, each).reason for each in C_ONES} == {"budget_exhausted"}
    others = ["80", "8.5", "-8", "8-1", "8-2", str(2**53), str(2**53 + 1)]
    assert {refund(run, 100, each).status for each in others} == {"done"}


@pytest.mark.parametrize("answer", ["reject", "edit"])
@pytest.mark.parametrize(("id", "spellings"), [("C1", C_ONES), ("8", EIGHTS)])
def test_no_spelling_gets_past_an_approvers_answer(desk, answer, id, spellings):
    gateway = desk("", UP_TO_200)
    run = gateway.run("desk")
    held = refund(run, 500, id).approval_id
    if answer == "reject":
        gateway.reject(held, by="alice")
    else:
        gateway.approve(held, by="alice", arguments={"amount": 100})
    assert {refund(run, 150, each).status for each in spellings} == {"pending"}
    assert refund(run, 150, f"{id}0").status == "done"


def test_a_rejection_outlasts_a_change_of_the_users_groups(desk, load):
    gateway = desk("", UP_TO_200)
    gateway.reject(
        refund(gateway.run("desk", user=User("ann", ("x",))), 300).approval_id, by="alice"
    )
    later = gateway.run("desk", user=User("ann", ("y",), "ann@corp.example"))
    assert refund(later, 150).status == "pending"
    assert refund(gateway.run("desk", user="ben"), 150).status == "done"
    assert changes(gateway, load(shop("{rate: 9/hour}", UP_TO_200))) == []


def test_a_standing_runs_limits_outlast_a_change_of_the_users_groups(desk, load, clock):
    limit = "{budget: 300/run, sum: args.amount, per: args.order_id}"
    gateway = desk(limit)

    def statuses(*groups):
        runs = (gateway.standing_run("desk", user=User("ann", (each,))) for each in groups)
        return [refund(run, 100).status for run in runs]

    assert statuses(*"xyxyz") == ["done"] * 3 + ["denied"] * 2
    clock.advance(minutes=30)
    assert statuses("x") == ["done"]
    assert changes(gateway, load(shop(limit.replace("300", "200")))) == [("allow", "deny")]


@pytest.mark.parametrize(("period", "later"), [("year", "done"), ("ever", "denied")])
def test_a_budget_can_last_a_year_or_for_ever(desk, clock, period, later):
    clock.now = clock.now.replace(month=2, day=1)
    gateway = desk(f"{{budget: 100/{period}, sum: args.amount, per: args.order_id}}")
    run = gateway.run("desk")
    assert refund(run, 60).status == "done"
    clock.advance(days=300)
    with gateway.pipeline.store.read() as tx:
        [use] = budgets(tx, gateway.pipeline.provider.project.policy)
    assert (use.used, use.resets_at is None) == (60, period == "ever")
    assert not CounterKey.of("desk", "calls", use.period).is_finished(clock.now, bool)
    assert [refund(run, 60, order).status for order in ("A-1", "A-2")] == ["denied", "done"]
    clock.advance(days=100)
    assert refund(run, 60).status == later
