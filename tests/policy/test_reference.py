"""The compiled decision agrees with the naive one on random policies, in any order of rules."""

import random
from collections import Counter
from pathlib import Path

from reachgate import Project
from reachgate.policy.declarations import Declarations
from reachgate.policy.policy import Policy
from tests.policy import reference

SCALARS = ["main", "dev", "Main", "f/x", "f/x/y", "", "1", "01", 0, 1, 1.0, 2.5, 10, True, False]
IDS = ["main", "dev", "Main", "1", "01"]
NAMES = ["web", "WEB", "ｗｅｂ", "pay", "org/web", "org/a/b", "org"]
PATTERNS = [
    "repo",
    "issue",
    "repo:web",
    "repo:*",
    "repo:org/*",
    "repo:org/**",
    "repo:**/b",
    "repo:P*",
]
OPERATIONS = {
    "t.named": ("read", ["repo:{repos}"]),
    "t.both": ("write", ["repo:{repos}", "issue:one"]),
    "t.unnamed": ("write", ["repo"]),
    "t.plain.x": ("execute", []),
}


def some(rng, chance, **makers):
    return {key.rstrip("_"): make() for key, make in makers.items() if rng.random() < chance}


def condition(rng, depth=0):
    makers = {
        "in": lambda: rng.sample(SCALARS, 4),
        "min": lambda: rng.choice([0, 1]),
        "max": lambda: rng.choice([1, 5]),
        "glob": lambda: rng.choice(["f/*", "f/**", "*", "m*"]),
        "regex": lambda: rng.choice(["m.*", "[a-z]+", "main|dev"]),
        "max_length": lambda: 3,
        "max_items": lambda: 1,
        "context": lambda: rng.choice("ab"),
        "user": lambda: rng.choice(["id", "groups", "email"]),
        "not": lambda: condition(rng, depth + 1),
    }
    made = {key: makers[key]() for key in rng.sample(list(makers), rng.choice([1, 1, 1, 2]))}
    if not depth and rng.random() < 0.1:
        made = {"equals": rng.choice([rng.choice(SCALARS), rng.sample(SCALARS, 2)])}
    return made if depth else made | some(rng, 0.4, if_absent=lambda: rng.random() < 0.5)


def on_user(rng):
    sides = rng.choice([["in"], ["not"], ["in", "not"]])
    groups = {"groups": {side: rng.sample(IDS, rng.randint(1, 2)) for side in sides}}
    field = {rng.choice(["id", "email"]): condition(rng)}
    return rng.choice([groups, field, groups | field])


def any_user(rng):
    user = {"id": rng.choice(IDS), "groups": rng.sample(IDS, rng.randint(0, 3))}
    return user | some(rng, 0.5, email=lambda: rng.choice(IDS)) if rng.random() < 0.8 else None


def rule(rng, effects):
    made = {"effect": rng.choice(effects)} | some(
        rng,
        0.4,
        resource=lambda: rng.choice(PATTERNS),
        action=lambda: rng.choice(["read", "write"]),
        when=lambda: rng.choice([{"context": {"a": condition(rng)}}, {"user": on_user(rng)}]),
    )
    made["constraints"] = {
        name: condition(rng) for name in rng.sample("xy", rng.choice([0, 1, 1, 2]))
    }
    if rng.random() < 0.05:
        made["constraints"]["."] = {"equals": {"x": value(rng)}, "except": ["repos", "y"]}
    return made | some(rng, 0.3 * (made["effect"] == "allow"), otherwise=lambda: "ask")


def value(rng):
    return rng.choice([None, [], rng.sample(SCALARS, 2), *rng.sample(SCALARS, 6)])


def project(rules, owner_rules):
    schema = {"type": "object", "additionalProperties": True}
    operations = {
        name[2:]: {
            "action": action,
            "resources": resources,
            "parameters": schema,
            "policies": owner_rules,
        }
        for name, (action, resources) in OPERATIONS.items()
    }
    tool = {"name": "t", "owner": "o", "adapter": "python", "operations": operations}
    declared = Declarations(tools={"t": tool}, agents={"a": {"id": "a", "policies": rules}})
    return Project(Path(), Policy(declared))


def test_both_evaluators_agree():
    rng, reasons = random.Random(1), Counter()
    for _ in range(400):
        rules = [
            rule(rng, ["allow"] * 6 + ["ask", "deny"])
            | {"operation": rng.choice([*OPERATIONS, "t.*", "t.*", "*", "t.*named"])}
            for _ in range(rng.randint(0, 14))
        ]
        owner_rules = [rule(rng, ["ask", "deny"]) for _ in range(rng.choice([0, 0, 1]))]
        orders = [project(rng.sample(rules, len(rules)), owner_rules) for _ in range(2)]
        for _ in range(20):
            name, repos = rng.choice(list(OPERATIONS)), rng.sample(NAMES, rng.randint(1, 2))
            arguments = {"repos": repos, "x": value(rng), "y": value(rng)}
            context = some(rng, 0.8, a=lambda: rng.choice(SCALARS), b=lambda: rng.choice(SCALARS))
            user, (action, templates) = any_user(rng), OPERATIONS[name]
            resources = [t.format(repos=repo) for t in templates or ["t"] for repo in repos]

            expected = reference.decide(
                rules, owner_rules, name, action, resources, arguments, context, user
            )

            reasons[expected[1]] += 1
            for ordered in orders:
                decision = ordered.decide("a", name, arguments, context=context, user=user)
                assert (decision.verdict, decision.reason) == expected, (rules, name, arguments)
    assert len(reasons) == 4
    assert min(reasons.values()) > 500, reasons
