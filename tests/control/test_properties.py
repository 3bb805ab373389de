"""The three promises of changing policy, on random policies and histories."""

import copy
import json
import random
from collections import Counter
from datetime import timedelta

import pytest

from reachgate import Project
from reachgate.control import publishing, shadow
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
def lived(open_gateway, clock):
    def lived(seed, steps=100, first=lambda gateway: None):
        dice = random.Random(seed)
        declared = worlds.world(dice)
        gateway = open_gateway(worlds.as_file(declared), functions=worlds.FUNCTIONS, clock=clock)
        first(gateway)
        worlds.live(dice, gateway, clock, steps)
        return declared, gateway

    return lived


@pytest.mark.parametrize("seed", range(8))
def test_the_policy_in_force_changes_nothing_in_a_backtest_or_in_shadow(lived, seed):
    def in_shadow(gateway):
        gateway.pipeline.store.write(lambda tx: publishing.publish(tx, project, "x", shadow=True))
        gateway.reload()

    project = worlds.compiled(worlds.world(random.Random(seed)))
    _, gateway = lived(seed, first=in_shadow)

    changes, counts = backtest(gateway, gateway.project)

    assert changes == []
    assert counts["calls"] == len(traced(gateway)) > 60
    with gateway.pipeline.store.read() as tx:
        report = shadow.report(tx)
    assert (report.calls, report.differences) == (counts["calls"], [])


@pytest.mark.parametrize("seed", range(100, 105))
def test_a_suggestion_admits_all_that_it_was_learned_from(lived, write, folder, seed):
    declared, gateway = lived(seed, steps=80)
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


def edited(dice, declared):
    new = copy.deepcopy(declared)
    agent = new["agents"][dice.choice(worlds.AGENTS)]
    operation = dice.choice(list(new["tools"]["t"]["operations"].values()))
    rules = operation["policies"] if dice.random() < 0.2 else agent["policies"]
    rule, name = (
        dice.choice(rules or [{"constraints": {}}]),
        dice.choice(["n", "to", "tags", "force"]),
    )
    name = dice.choice([name, *rule["constraints"], *rule["constraints"]])
    owners = rules is operation["policies"]
    on_rules = [
        lambda: rules.append(worlds.rule(dice, dice.choice(["ask", "deny"]), owners)),
        lambda: owners or rules.append(worlds.rule(dice, "allow")),
        lambda: rules and rules.remove(rule),
        lambda: rules.append(copy.deepcopy(rule) | {"effect": "ask"}) if rules else None,
        lambda: rule["constraints"].update({name: worlds.condition(dice, name)}),
        lambda: rule["constraints"].update({name: worlds.condition(dice, name)}),
        lambda: rule["constraints"].pop(name, None),
        lambda: rule.update(resource=dice.sample(worlds.PATTERNS, dice.randint(1, 2))),
        lambda: rule.update(when=worlds.when(dice)),
        lambda: rule.pop(dice.choice(["when", "resource", "otherwise"]), None),
        lambda: rule.update(effect=dice.choice(["ask", "deny"])),
        lambda: rule.update(otherwise="ask") if rule.get("effect") == "allow" else None,
    ]
    on_others = [
        lambda: agent["limits"].append(worlds.limit(dice)),
        lambda: agent.update(limits=[*agent["limits"][1:], worlds.limit(dice)]),
        lambda: agent.pop(dice.choice(["observe_until", "lends"]), None),
        lambda: agent.update(observe_until=dice.choice(["2027-01-04T12:00Z", "2027-01-09"])),
        lambda: agent.update(lends=[{"to": worlds.AGENTS, "operation": "t.*"}]),
        lambda: operation.update(labels=dice.sample(["pii", "secret"], dice.randint(0, 2))),
        lambda: operation.update(status="disabled"),
        lambda: operation.update(cost=dice.choice([0, 2])),
        lambda: operation.update(rate_limit=dice.choice(["1/minute", "9/minute"])),
        lambda: operation.update(aliases=["nothing"]),
        lambda: operation.update(resources=["repo"]),
        lambda: operation.update(parameters={"type": "object", "additionalProperties": True}),
        lambda: new["tools"]["t"].update(labels={}),
        lambda: new["settings"].update(timezone="Asia/Shanghai"),
    ]
    dice.choice(on_rules * 3 + on_others)()
    return new


class Side:
    """One policy, with what the calls that were let run have left behind."""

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

    def let_run(self, decision, now):
        self.counters.charge(decision.charges, now)
        self.labels |= decision.labels
        result = {"mail": worlds.PEOPLE[len(self.call.checked) % 4]}
        self.marks |= self.project.policy.marks(self.call.operation, self.call.checked, result)


def test_a_change_that_diff_calls_narrowing_allows_no_new_call(clock):
    dice, seen = random.Random(7), Counter()
    for _ in range(300):
        before = worlds.world(dice)
        after = edited(dice, before)
        after = edited(dice, after) if dice.random() < 0.3 else after
        before, after = dice.sample([before, after], 2)
        old, new = worlds.compiled(before), worlds.compiled(after)
        rule, end = RuleSpec(effect="allow", operation="t.send"), clock.now + timedelta(days=9)
        grants = [Grant("g", "a", "t.send", rule, "", "", clock.now, end)] * dice.randint(0, 1)
        found = diff(old, new, clock.now, {(g.agent_id, g.operation) for g in grants})
        seen[found.direction] += 1
        if found.widening:
            continue
        sides, now = [Side(old, grants), Side(new, grants)], clock.now
        for step in range(100):
            if step % 10 == 0:
                opening, chain = (
                    worlds.opening(dice),
                    dice.sample(worlds.AGENTS, dice.choice([1, 1, 2])),
                )
                for side in sides:
                    side.open(opening)
            now += timedelta(seconds=dice.choice([0, 1, 10, 6000]))
            call = chain, dice.choice([*worlds.OPERATIONS * 5, "t.nothing"]), worlds.arguments(dice)
            was, is_now = (side.decide(*call, now, step // 10) for side in sides)
            assert RANK[is_now.verdict] <= RANK[was.verdict], (json.dumps(before), after, call)
            seen["stricter"] += is_now.verdict != was.verdict
            if is_now.verdict == "allow":
                for side, decision in zip(sides, (was, is_now), strict=True):
                    side.let_run(decision, now)
    assert min(seen["narrows"], seen["widens"], seen["may widen"]) > 25, seen
    assert seen["stricter"] > 150, seen
