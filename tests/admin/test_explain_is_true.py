"""`explain` says what the same call gets as the first of a new run."""

import contextlib
import json
import random
from collections import Counter

import pytest

from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment
from reachgate.admin.explanations.explain import try_call
from reachgate.base.errors import Misuse
from tests.control import office
from tests.mcp.support import AWKWARD, allow, import_mcp
from tests.support import traced

LIMITED = """
tool:
  name: crm
  owner: owner
  adapter: python
  operations: {find: {action: read, rate_limit: 1/minute}}
---
agent: {id: a, policies: [{effect: allow, operation: crm.find}]}
"""


def govern(rng, gateway):
    """One thing that a person can do between two calls."""
    act, agent = rng.choice("ggrsllaaaj"), rng.choice(office.AGENTS)
    scope = rng.choice([("agent", agent), ("operation", "crm.send")])
    if act == "g":
        gateway.grant(agent, "crm.send", duration="1m", by="owner", reason="test", uses=1)
    elif act == "r":
        for grant in gateway.grants():
            gateway.revoke(grant.id, by="owner")
    elif act == "s":
        gateway.suspend(*scope, by="owner")
    elif act == "l":
        for each in gateway.suspensions():
            gateway.lift(each.scope, each.target, by="owner")
    else:
        for held in gateway.approvals()[:2]:
            (gateway.approve if act == "a" else gateway.reject)(held.id, by="owner")


@pytest.mark.databases()
@pytest.mark.parametrize("seed", range(2))
def test_explain_equals_the_real_call(open_gateway, folder, clock, seed):
    rng, seen = random.Random(seed), Counter()
    declared = office.world(rng)
    for agent in declared["agents"].values():
        agent["policies"].append({"effect": "ask", "operation": "crm.find"})
        agent["policies"][1]["constraints"] = {"n": {"max": 4}}
        agent["limits"] += [
            {"operation": "crm.send", "budget": "9/hour", "sum": "args.n"},
            {"operation": "files.*", "rate": "2/minute"},
        ]
    office.make_data(folder)
    text = office.as_file(declared).replace('agent": 500', 'agent": 1')
    gateway = open_gateway(text, functions=office.FUNCTIONS, clock=clock)
    actor = Actor(Deployment.of(gateway.pipeline))
    for _ in range(150):
        agent, request = rng.choice(office.AGENTS), f"Write to {office.MAILS[1]}"
        call = rng.choice([office.call(rng)] * 2 + [("crm.find", {"n": rng.randint(1, 3)})])

        said = try_call(actor, agent, *call, request=request).decision
        gateway.run(agent, request=request).call(*call)

        real = traced(gateway, agent_id=agent, since=clock.now)[-1]
        assert (said.verdict, said.rule) == (real["disposition"], real["rule"]), real
        assert said.verdict == "allow" or said.reason == real["reason"], real
        seen[said.reason] += 1
        seen["approved"] += bool(said.approval and said.verdict == "allow")
        if rng.random() < 0.3:
            with contextlib.suppress(Misuse):
                govern(rng, gateway)
        clock.advance(seconds=rng.choice([1, 1, 5, 20]))
    assert {"approved", "needs_approval", "rate_limited", "budget_exhausted"} <= {*+seen}, seen


def test_a_limit_counts_now_and_not_after_its_window(open_gateway, cli):
    def explained(*words):
        return json.loads(cli("explain", "a", "crm.find", '{"n": 1}', "--json", *words).stdout)

    gateway = open_gateway(LIMITED.replace("minute", "hour"), functions=office.FUNCTIONS)
    assert [explained()["verdict"] for _ in "12"] == ["allow", "allow"]
    assert gateway.run("a").call("crm.find", {"n": 1}).status == "done"
    assert explained()["reason"] == "rate_limited"
    assert explained("--at", "2999-01-01T00:00Z")["verdict"] == "allow"


def test_a_changed_definition_is_explained(write, folder, open_gateway, cli):
    write("people: {alice: {}}")
    import_mcp(folder, "odd", "--", *AWKWARD[:-1], f"--files={folder}")
    allow(folder, "odd.*")
    assert cli("explain", "helper", "odd.echo").exit_code == 0
    (folder / "description").write_text("Different.")

    gateway = open_gateway()
    by_command = json.loads(cli("explain", "helper", "odd.echo", "--json").stdout)
    in_gateway = try_call(Actor(Deployment.of(gateway.pipeline)), "helper", "odd.echo", {}).fields()
    real = gateway.run("helper").call("odd.echo")

    assert real.reason == "definition_changed"
    for said in (by_command, in_gateway):
        assert (said["reason"], said["message"]) == (real.reason, real.message)
