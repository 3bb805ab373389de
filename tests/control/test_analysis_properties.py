"""`who-can` and `diff` against real gateways, on random policies."""

import itertools
import os
import random
from collections import Counter

import pytest

from reachgate.control.diff.compare import diff
from reachgate.control.reach import ReachMap
from reachgate.policy.analysis.patterns import example_names, may_overlap, pattern_within
from reachgate.policy.resources import Resource, ResourcePattern
from tests.control import canaries
from tests.control.canaries import verdict

RANK = {"deny": 0, "ask": 1, "allow": 2}
CHAINS = [["a"], ["b"], ["c"], ["b", "a"], ["c", "b", "a"]]
SEEDS = 2 * int(os.environ.get("FUZZ", "1"))


@pytest.fixture
def start(folder, open_gateway, clock):
    canaries.fill(folder)

    def start(declared):
        project = canaries.loaded(folder, declared)
        return project, open_gateway(functions=canaries.FUNCTIONS, clock=clock)

    return start


def every_call(gateway, chains=CHAINS):
    """What each call gives, in a run with a context and, where that is allowed, a label."""
    for chain, is_labelled in itertools.product(chains, [False, True]):
        context = {"tier": "gold"} if is_labelled else {}
        for index, call in enumerate(canaries.CALLS):
            if index % 10 == 0 and not (run := canaries.open_run(gateway, chain, context=context)):
                break
            if index % 10 == 0 and is_labelled:
                run.call("disk.read", {"path": "docs/hr/pay.txt"})
            yield (tuple(chain), is_labelled, index), call[0], run.call(*call)


def made(gateway, example, folder):
    """The real outcome of an example. None if the agent cannot be asked without an approval."""
    opening = {"request": example.request, "context": example.context}
    if not (run := canaries.open_run(gateway, example.chain, **opening)):
        return None
    for step in (*example.earlier, *[example] * example.repeats):
        assert verdict(run.call(step.operation, step.arguments)) == "allow"
    outcome = run.call(example.operation, example.arguments)
    if gateway.project.policy.registry.find(example.operation).action != "read":
        canaries.fill(folder)
    return outcome


@pytest.mark.parametrize("seed", range(SEEDS))
def test_who_can_lists_all_that_real_calls_reach_and_its_examples_are_real(
    start, folder, clock, seed
):
    project, gateway = start(canaries.world(random.Random(seed)))
    reach, counts = ReachMap(project, [], clock.now), Counter()
    routes = {
        target: reach.who_can(target.replace("path:", f"path:{folder}/work/"))
        for target in (*canaries.TARGETS, "crm.*")
    }
    hidden = {target: reach.through_catalog(target) for target in canaries.TARGETS}

    for (chain, _, index), name, outcome in every_call(gateway):
        if verdict(outcome) != "deny":
            assert reach.way(chain[-1], name).is_open
            assert reach.row(chain[-1])[name] == reach.way(chain[-1], name).access
        if reach.way(chain[-1], name).access == "allow" and len(chain) == 1:
            assert verdict(outcome) == "allow" or name.startswith("db.")
        for target in canaries.seen(outcome):
            by_view = hidden[target] if "FROM v" in str(canaries.CALLS[index]) else []
            listed = {(r.agent_id, r.path[-1], r.operation) for r in (*routes[target], *by_view)}
            assert (chain[0], chain[-1], name) in listed, (target, canaries.CALLS[index])
            counts["reached"] += 1

    for target, route in ((t, r) for t, found in routes.items() for r in found if r.example):
        outcome = made(gateway, route.example, folder)
        assert (verdict(outcome) if outcome else "ask") == route.example.verdict, (route, outcome)
        assert route.access != "ask" or route.example.verdict == "ask"
        is_read = route.operation.endswith((".read", ".list", ".query", ".items"))
        if outcome and is_read and verdict(outcome) == "allow":
            assert target in canaries.seen(outcome), route
        counts["examples"] += 1
    assert min(counts["reached"], counts["examples"]) > 5, counts


@pytest.mark.parametrize("seed", range(100, 100 + SEEDS))
def test_diff_hides_no_milder_call_and_its_examples_are_real(start, folder, clock, seed):
    rng = random.Random(seed)
    declared = canaries.world(rng)

    def observed(side, examples, chains):
        _, gateway = start(side)
        outcomes = (made(gateway, example, folder) for example in examples)
        verdicts = [outcome and verdict(outcome) for outcome in outcomes]
        calls = every_call(gateway, chains)
        results = {key: (RANK[verdict(o)], canaries.seen(o)) for key, _, o in calls}
        gateway.close()
        return verdicts, results

    first, confirmed = canaries.loaded(folder, declared), 0
    for _ in range(5):
        other = canaries.edited(rng, declared)
        sides = [(declared, first), (other, canaries.loaded(folder, other))]
        # Of an edit and its opposite, the one that is said not to widen has more to prove.
        if diff(sides[0][1], sides[1][1], clock.now, examples=False).widening:
            sides.reverse()
        found = diff(sides[0][1], sides[1][1], clock.now)
        examples = [each.example for each in found.differences if each.example]
        ids = {id for id in canaries.AGENTS if declared["agents"][id] != other["agents"][id]}
        chains = [] if found.widening else [c for c in CHAINS if not ids or ids & {*c}][:2]

        (was, before), (is_now, after) = (observed(side, examples, chains) for side, _ in sides)

        for example, old, new in zip(examples, was, is_now, strict=True):
            assert old in (example.before, None) and new in (example.verdict, None), example
        for key, (rank, shown) in after.items():
            assert rank <= before[key][0] and shown <= before[key][1], (key, declared, other)
        confirmed += len(examples) + len(after)
    assert confirmed


def test_patterns_compare_as_names_really_match():
    rng, pieces = random.Random(3), ["a", "b", "A", "*", "**", "?", "a*", "*b", "2", "02"]
    segments = ["a", "b", "A", "ab", "2", "02"]
    names = ["/".join(s) for size in (1, 2, 3) for s in itertools.product(segments, repeat=size)]
    counts = Counter()
    for type_ in ["path", "repo"] * 150:
        texts = (f"{type_}:{'/'.join(rng.choices(pieces, k=rng.randint(1, 2)))}" for _ in "ab")
        a, b = map(ResourcePattern, texts)
        resources = [Resource(type_, name, "read", whole) for name in names for whole in (0, 1)]

        if pattern_within(a, b):
            counts["within"] += 1
            assert all(b.covers(each) for each in resources if a.covers(each)), (a.text, b.text)
        if pattern_within(a, b, loose=True):
            assert all(b.touches(each) for each in resources if a.touches(each)), (a.text, b.text)
        if not may_overlap([a, b]):
            counts["apart"] += 1
            assert not any(a.covers(each) and b.covers(each) for each in resources)
        for name in example_names([a], [b]):
            resource = Resource(type_, name, "read")
            assert a.covers(resource) and not b.covers(resource)
    assert min(counts["within"], counts["apart"]) > 40, counts
