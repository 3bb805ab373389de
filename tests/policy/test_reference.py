"""The compiled decision agrees with the naive one on random policies, in any order of rules."""

import random
from collections import Counter
from pathlib import Path

from reachgate import Project
from reachgate.policy.declarations import Declarations
from reachgate.policy.policy import Policy
from tests.policy import reference

SCALARS = ["main", "dev", "Main", "f/x", "f/x/y", "", "1", "01", 0, 1, 1.0, 2.5, 10, True, False]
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


def some(dice, chance, **makers):
    return {key.rstrip("_"): make() for key, make in makers.items() if dice.random() < chance}


def condition(dice, depth=0):
    makers = {
        "in": lambda: dice.sample(SCALARS, 4),
        "min": lambda: dice.choice([0, 1]),
        "max": lambda: dice.choice([1, 5]),
        "glob": lambda: dice.choice(["f/*", "f/**", "*", "m*"]),
        "regex": lambda: dice.choice(["m.*", "[a-z]+", "main|dev"]),
        "max_length": lambda: 3,
        "max_items": lambda: 1,
        "context": lambda: dice.choice("ab"),
        "not": lambda: condition(dice, depth + 1),
    }
    made = {key: makers[key]() for key in dice.sample(list(makers), dice.choice([1, 1, 1, 2]))}
    if not depth and dice.random() < 0.1:
        made = {"equals": dice.choice([dice.choice(SCALARS), dice.sample(SCALARS, 2)])}
    return made if depth else made | some(dice, 0.4, if_absent=lambda: dice.random() < 0.5)


def rule(dice, effects):
    made = {"effect": dice.choice(effects)} | some(
        dice,
        0.4,
        resource=lambda: dice.choice(PATTERNS),
        action=lambda: dice.choice(["read", "write"]),
        when=lambda: {"context": {"a": condition(dice)}},
    )
    made["constraints"] = {
        name: condition(dice) for name in dice.sample("xy", dice.choice([0, 1, 1, 2]))
    }
    if dice.random() < 0.05:
        made["constraints"]["."] = {"equals": {"x": value(dice)}, "except": ["repos", "y"]}
    return made | some(dice, 0.3 * (made["effect"] == "allow"), otherwise=lambda: "ask")


def value(dice):
    return dice.choice([None, [], dice.sample(SCALARS, 2), *dice.sample(SCALARS, 6)])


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
    dice, reasons = random.Random(1), Counter()
    for _ in range(400):
        rules = [
            rule(dice, ["allow"] * 6 + ["ask", "deny"])
            | {"operation": dice.choice([*OPERATIONS, "t.*", "t.*", "*", "t.*named"])}
            for _ in range(dice.randint(0, 14))
        ]
        owner_rules = [rule(dice, ["ask", "deny"]) for _ in range(dice.choice([0, 0, 1]))]
        orders = [project(dice.sample(rules, len(rules)), owner_rules) for _ in range(2)]
        for _ in range(20):
            name, repos = dice.choice(list(OPERATIONS)), dice.sample(NAMES, dice.randint(1, 2))
            arguments = {"repos": repos, "x": value(dice), "y": value(dice)}
            context = some(
                dice, 0.8, a=lambda: dice.choice(SCALARS), b=lambda: dice.choice(SCALARS)
            )
            action, templates = OPERATIONS[name]
            resources = [t.format(repos=repo) for t in templates or ["t"] for repo in repos]

            expected = reference.decide(
                rules, owner_rules, name, action, resources, arguments, context
            )

            reasons[expected[1]] += 1
            for ordered in orders:
                decision = ordered.decide("a", name, arguments, context=context)
                assert (decision.verdict, decision.reason) == expected, (rules, name, arguments)
    assert len(reasons) == 4
    assert min(reasons.values()) > 500, reasons
