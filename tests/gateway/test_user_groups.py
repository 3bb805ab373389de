"""Limits that depend on a user's groups, and what happens when those change."""

import pytest

from reachgate import NotPermitted, ProjectError, User
from tests.gateway.conftest import bank_project

ALLOW = "policies: [{effect: allow, operation: bank.*}]"
TIERS = (
    f"{ALLOW}, limits: ["
    "{rate: 1/minute, per: user.id, when: {user: {groups: {not: vip}}}}, "
    "{rate: 3/minute, per: user.id, when: {user: {groups: vip}}}]"
)


def admitted(run):
    return sum(run.call("bank.balance").status == "done" for _ in range(4))


def test_a_limit_can_depend_on_groups(bank):
    gateway = bank(TIERS)
    users = ("ann", User("ben", ("vip",)), User("cy", ("vip",)), None)
    assert [admitted(gateway.run("teller", user=user)) for user in users] == [1, 3, 3, 0]


def test_a_limit_counts_only_the_runs_that_it_may_apply_to(bank):
    limits = "[{budget: 2/day, when: {context: {plan: free}}}, {budget: 9/day}]"
    gateway = bank(f"{ALLOW}, limits: {limits}")
    contexts = ({"plan": "paid"}, {}, {"plan": "free"}, {"plan": "paid"})
    assert [admitted(gateway.run("teller", context=each)) for each in contexts] == [4, 2, 0, 3]
    with pytest.raises(ProjectError, match="only on the run's user and context"):
        bank(f"{ALLOW}, limits: [{{budget: 2/day, when: {{seen: pii}}}}]")


def test_a_condition_on_a_limit_widens_reach(write, cli, folder, tmp_path):
    (old := tmp_path / "old").mkdir()
    (old / "reachgate.yaml").write_text(bank_project(f"{ALLOW}, limits: [{{rate: 1/minute}}]"))
    write(bank_project(f"{ALLOW}, limits: [{{rate: 1/minute, when: {{user: {{groups: a}}}}}}]"))
    shown = cli("diff", old, folder, "--fail-on-widen")
    assert shown.exit_code == 1 and 'group "a"' in " ".join(shown.output.split()), shown.output


def test_a_standing_run_keeps_its_labels_when_the_groups_change(open_gateway):
    project = """
tool: {name: hr, owner: o, adapter: python, operations: {
  read: {action: read, labels: [pii]}, send: {action: write}}}
---
agent:
  id: a
  policies:
    - {effect: allow, operation: hr.*}
    - {effect: deny, operation: hr.send, when: {seen: pii}}
"""
    gateway = open_gateway(project, functions={"hr.read": lambda: 1, "hr.send": lambda: 2})
    before, after = User("ann", ("x",)), User("ann", ("y",), "ann@corp.example")
    gateway.standing_run("a", user=before).call("hr.read")
    for user, status in ((after, "denied"), (before, "denied"), (User("ben", ("y",)), "done")):
        outcome = gateway.standing_run("a", user=user).call("hr.send")
        users = {run.id: run.user for run in gateway.runs()}
        assert (outcome.status, users[outcome.run_id]) == (status, user)


def test_only_a_manager_of_the_runs_tenant_approves(open_gateway):
    project = """
people: {o: {}, max: {groups: [acme-managers]}, mia: {groups: [globex-managers]}}
---
tool: {name: shop, owner: o, adapter: python, operations: {refund: {action: write}}}
---
agent:
  id: a
  policies:
    - {effect: ask, operation: shop.*, when: {context: {tenant: acme}}, approvers: acme-managers}
    - {effect: ask, operation: shop.*, when: {context: {tenant: g}}, approvers: globex-managers}
    - {effect: deny, operation: shop.*, when: {context: {tenant: {not: [acme, g]}}}}
"""
    gateway = open_gateway(project, functions={"shop.refund": lambda: 1})
    run = gateway.run("a", context={"tenant": "acme"})
    held = run.call("shop.refund")
    with pytest.raises(NotPermitted):
        gateway.approve(held.approval_id, by="mia")
    gateway.approve(held.approval_id, by="max")
    assert run.call("shop.refund").status == "done"
    for context in ({}, {"tenant": "new"}):
        assert gateway.run("a", context=context).call("shop.refund").status == "denied"
