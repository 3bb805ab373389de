"""The three promises of changing policy, on random policies and histories."""

import copy
import json
import random
from collections import Counter
from datetime import timedelta

import pytest

from reachgate import Project
from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment
from reachgate.admin.review import actions
from reachgate.control import shadow
from reachgate.control.backtest.replay import Backtest
from reachgate.control.diff.compare import diff
from reachgate.control.suggest.render import as_yaml
from reachgate.control.suggest.rules import suggest
from reachgate.policy.decide import decide
from reachgate.policy.declarations.rules import RuleSpec
from reachgate.policy.facts import Facts, Grant
from reachgate.policy.memory import InMemoryCounters, InMemoryHistory
from reachgate.project.cases import run_cases
from reachgate.store import calls
from tests.control import worlds
from tests.support import traced

RANK = {"deny": 0, "ask": 1, "allow": 2}


def backtest(gateway, candidate):
    with gateway.pipeline.store.read() as tx:
        test = Backtest(tx, candidate)
        return list(test.changes()), test.counts


@pytest.fixture
def with_history(open_gateway, clock):
    def with_history(seed, steps=100, first=lambda gateway: None):
        rng = random.Random(seed)
        declared = worlds.world(rng)
        gateway = open_gateway(worlds.as_file(declared), functions=worlds.FUNCTIONS, clock=clock)
        first(gateway)
        worlds.live(rng, gateway, clock, steps)
        return declared, gateway

    return with_history


@pytest.mark.parametrize("seed", range(8))
def test_the_policy_in_force_changes_nothing_in_a_backtest_or_in_shadow(with_history, seed):
    def in_shadow(gateway):
        actions.publish(Actor(Deployment.of(gateway.pipeline)), project, "x", in_shadow=True)

    project = worlds.compiled(worlds.world(random.Random(seed)))
    _, gateway = with_history(seed, first=in_shadow)

    changes, counts = backtest(gateway, gateway.project)

    assert changes == []
    assert counts["calls"] == len(traced(gateway)) > 60
    with gateway.pipeline.store.read() as tx:
        report = shadow.report(tx)
    assert (report.calls, report.differences) == (counts["calls"], [])


@pytest.mark.parametrize("seed", range(100, 105))
def test_a_suggestion_admits_all_that_it_was_learned_from(with_history, write, folder, seed):
    declared, gateway = with_history(seed, steps=80)
    with gateway.pipeline.store.read() as tx:
        suggestions = [suggest(tx, gateway.project, id) for id in worlds.AGENTS]

    write("\n---\n".join([worlds.as_file(declared | {"agents": {}}), *map(as_yaml, suggestions)]))
    candidate = Project.load(folder)

    changes, _ = backtest(gateway, candidate)
    ran = [call for call in traced(gateway) if call["disposition"] == "allow"]
    assert sum(suggestion.calls for suggestion in suggestions) == len(ran) > 0
    assert [result.failures for result in run_cases(candidate) if result.failures] == []
    # A call that was refused and now fits can use up a limit, or label the run, in its place.
    newly = {change.run_id for change in changes if change.after == "allow"}
    with gateway.pipeline.store.read() as tx:
        own = [c for c in changes if not calls.get(tx, c.request_id).decided.askers]
    refused = [c for c in own if c.before == "allow" and c.after != "undetermined"]
    assert [c for c in refused if not newly or c.reason == "no_matching_allow"] == []


def edited(rng, declared):
    new = copy.deepcopy(declared)
    agent = new["agents"][rng.choice(worlds.AGENTS)]
    operation = rng.choice(list(new["tools"]["t"]["operations"].values()))
    rules = operation["policies"] if rng.random() < 0.2 else agent["policies"]
    rule, name = (
        rng.choice(rules or [{"constraints": {}}]),
        rng.choice(["n", "to", "tags", "force"]),
    )
    name = rng.choice([name, *rule["constraints"], *rule["constraints"]])
    owners = rules is operation["policies"]
    on_rules = [
        lambda: rules.append(worlds.rule(rng, rng.choice(["ask", "deny"]), owners)),
        lambda: owners or rules.append(worlds.rule(rng, "allow")),
        lambda: rules and rules.remove(rule),
        lambda: rules.append(copy.deepcopy(rule) | {"effect": "ask"}) if rules else None,
        lambda: rule["constraints"].update({name: worlds.condition(rng, name)}),
        lambda: rule["constraints"].update({name: worlds.condition(rng, name)}),
        lambda: rule["constraints"].pop(name, None),
        lambda: rule.update(resource=rng.sample(worlds.PATTERNS, rng.randint(1, 2))),
        lambda: rule.update(when=worlds.when(rng)),
        lambda: rule.pop(rng.choice(["when", "resource", "otherwise"]), None),
        lambda: rule.update(effect=rng.choice(["ask", "deny"])),
        lambda: rule.update(otherwise="ask") if rule.get("effect") == "allow" else None,
    ]
    on_others = [
        lambda: agent["limits"].append(worlds.limit(rng)),
        lambda: agent.update(limits=[*agent["limits"][1:], worlds.limit(rng)]),
        lambda: agent.pop(rng.choice(["observe_until", "lends"]), None),
        lambda: agent.update(observe_until=rng.choice(["2027-01-04T12:00Z", "2027-01-09"])),
        lambda: agent.update(lends=[{"to": worlds.AGENTS, "operation": "t.*"}]),
        lambda: operation.update(labels=rng.sample(["pii", "secret"], rng.randint(0, 2))),
        lambda: operation.update(status="disabled"),
        lambda: operation.update(cost=rng.choice([0, 2])),
        lambda: operation.update(rate_limit=rng.choice(["1/minute", "9/minute"])),
        lambda: operation.update(aliases=["nothing"]),
        lambda: operation.update(resources=["repo"]),
        lambda: operation.update(parameters={"type": "object", "additionalProperties": True}),
        lambda: new["tools"]["t"].update(labels={}),
        lambda: new["settings"].update(timezone="Asia/Shanghai"),
    ]
    rng.choice(on_rules * 3 + on_others)()
    return new


class Simulation:
    """One policy, with the counters, labels and marks of the calls that it allowed."""

    def __init__(self, project, grants):
        self.project, self.grants, self.counters = project, grants, InMemoryCounters()

    def open(self, opening):
        self.opening, self.marks, self.labels = opening, set(), frozenset()

    def decide(self, chain, name, arguments, now, run):
        self.call = self.project.prepare(chain[-1], name, arguments)
        self.call.askers = tuple(chain[:-1])
        history = InMemoryHistory(self.counters, self.marks, now)
        history.grants = lambda id: [
            g for g in self.grants if (g.agent_id, g.operation) == (id, name)
        ]
        request, context = [self.opening["request"]], self.opening["context"]
        facts = Facts(now, request, context, self.labels, str(run), history=history)
        return decide(self.project.policy, self.call, facts)

    def apply(self, decision, now):
        self.counters.charge(decision.charges, now)
        self.labels |= decision.labels
        result = {"mail": worlds.PEOPLE[len(self.call.checked) % 4]}
        self.marks |= self.project.policy.marks(self.call.operation, self.call.checked, result)


def test_a_change_that_diff_calls_narrowing_allows_no_new_call(clock):
    rng, seen = random.Random(7), Counter()
    for _ in range(300):
        before = worlds.world(rng)
        after = edited(rng, before)
        after = edited(rng, after) if rng.random() < 0.3 else after
        before, after = rng.sample([before, after], 2)
        old, new = worlds.compiled(before), worlds.compiled(after)
        rule, end = RuleSpec(effect="allow", operation="t.send"), clock.now + timedelta(days=9)
        grants = [Grant("g", "a", "t.send", rule, "", "", clock.now, end)] * rng.randint(0, 1)
        found = diff(old, new, clock.now, {(g.agent_id, g.operation) for g in grants})
        seen[found.direction] += 1
        if found.widening:
            continue
        simulations, now = [Simulation(old, grants), Simulation(new, grants)], clock.now
        for step in range(100):
            if step % 10 == 0:
                opening, chain = (
                    worlds.opening(rng),
                    rng.sample(worlds.AGENTS, rng.choice([1, 1, 2])),
                )
                for simulation in simulations:
                    simulation.open(opening)
            now += timedelta(seconds=rng.choice([0, 1, 10, 6000]))
            call = chain, rng.choice([*worlds.OPERATIONS * 5, "t.nothing"]), worlds.arguments(rng)
            was, is_now = (simulation.decide(*call, now, step // 10) for simulation in simulations)
            assert RANK[is_now.verdict] <= RANK[was.verdict], (json.dumps(before), after, call)
            seen["stricter"] += is_now.verdict != was.verdict
            if is_now.verdict == "allow":
                for simulation, decision in zip(simulations, (was, is_now), strict=True):
                    simulation.apply(decision, now)
    assert min(seen["narrows"], seen["widens"], seen["may widen"]) > 25, seen
    assert seen["stricter"] > 150, seen
