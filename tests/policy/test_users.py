"""Rules on the run's user and groups, and what the analyses say of them."""

import random

import pytest

from reachgate import Project, ProjectError
from reachgate.control.confirm import is_milder
from reachgate.control.diff.compare import diff
from reachgate.control.reach import ReachMap
from tests.policy.conftest import NOON
from tests.policy.test_reference import any_user, on_user, project

ANN = {"id": "ann", "groups": ["sales", "staff"], "email": "ann@corp.example"}


@pytest.fixture
def truth_of(decide):
    """What part of a rule says of a call, told from how an allow and a deny take it."""

    def truth_of(part, user, arguments=None):
        allow = decide([{"effect": "allow", **part}], arguments, user=user)
        deny = decide([{"effect": "allow"}, {"effect": "deny", **part}], arguments, user=user)
        verdicts = {("allow", "deny"): True, ("deny", "allow"): False, ("deny", "deny"): None}
        return verdicts[allow.verdict, deny.verdict]

    return truth_of


@pytest.mark.parametrize(
    ("wanted", "user", "expected"),
    [
        ("ann", ANN, True),
        (["ben", "Ann"], ANN, False),
        (7, "7", True),
        ("ann", None, None),
        ({"groups": "sales"}, ANN, True),
        ({"groups": ["hr", "staff"]}, ANN, True),
        ({"groups": "hr"}, "ann", False),
        ({"groups": {"not": "sales"}}, ANN, False),
        ({"groups": {"not": "hr"}}, "ann", True),
        ({"groups": {"in": "staff", "not": "sales"}}, ANN, False),
        ({"groups": {"not": "hr"}}, None, None),
        ({"groups": "hr", "id": {"if_absent": False}}, None, False),
        ({"id": {"absent": True}}, None, True),
        ({"email": {"email_domain": "corp.example"}}, ANN, True),
        ({"email": {"email_domain": "corp.example"}}, "ann", None),
    ],
)
def test_when_user(truth_of, wanted, user, expected):
    assert truth_of({"when": {"user": wanted}}, user) is expected


@pytest.mark.parametrize(
    ("expr", "user", "x", "expected"),
    [
        ("args.x == user.id", ANN, "ann", True),
        ("args.x == user.id", ANN, "ben", False),
        ("user.id == args.x", "7", 7, True),
        ("args.x == user.id", None, "ann", None),
        ("args.x in user.groups", ANN, "staff", True),
        ("has(user.id)", None, 1, False),
        ("args.x.all(user, user != 'root')", ANN, ["a"], True),
        ("args.x.all(user, user.name != 'root')", None, [{"name": "root"}], False),
    ],
)
def test_an_expr_reads_the_user(truth_of, expr, user, x, expected):
    assert truth_of({"expr": expr}, user, {"x": x}) is expected


def test_a_context_entry_is_never_the_user(decide):
    rule = {"effect": "allow", "constraints": {"x": {"user": "id"}}}
    assert (
        decide([rule], {"x": "ann"}, context={"user": {"id": "ann"}, "id": "ann"}).verdict == "deny"
    )


@pytest.mark.parametrize(
    "own",
    [
        {"constraints": {"x": {"user": "id"}, "n": {"max": 5}}},
        {"expr": "args.x == user.id && args.n <= 5"},
    ],
)
def test_no_approval_stands_in_for_a_comparison_with_the_user(decide, own):
    rules = [{"effect": "allow", "otherwise": "ask", **own}]
    calls = [{"x": "ann", "n": 1}, {"x": "ann", "n": 9}, {"x": "ben", "n": 1}]
    assert [decide(rules, call, user=ANN).verdict for call in calls] == ["allow", "ask", "deny"]


@pytest.mark.parametrize(
    ("part", "problem"),
    [
        ("when: {user: {group: sales}}", "groups"),
        ("when: {user: {}}", "empty"),
        ("when: {user: {groups: 'team-*'}}", "cannot be a pattern"),
        ("when: {user: {email: '*@corp.example'}}", "glob"),
        ("constraints: {x: {user: name}}", "email"),
        ("expr: \"'a' in user.group\"", 'no "group"'),
    ],
)
def test_a_rule_on_the_user_that_cannot_work_fails_to_load(write, folder, part, problem):
    write(f"""
        tool:
          name: t
          owner: o
          adapter: python
          operations: {{op: {{action: read, parameters: {{properties: {{x: {{type: string}}}}}}}}}}
        agent: {{id: a, policies: [{{effect: allow, operation: t.op, {part}}}]}}
    """)
    with pytest.raises(ProjectError, match=problem):
        Project.load(folder)


@pytest.mark.parametrize(
    "part",
    [
        {"when": {"user": {"groups": {"in": ["hr"], "not": ["temps"]}}}},
        {"when": {"user": {"email": {"email_domain": "corp.example"}}}},
        {"when": {"user": "ann"}, "constraints": {"x": {"user": "id"}}},
        {"constraints": {"x": {"user": "groups"}}},
        {"expr": "'hr' in user.groups"},
    ],
)
def test_who_can_finds_a_user_for_its_example(part):
    deny = {"effect": "deny", "operation": "*", "when": {"user": {"groups": {"not": "staff"}}}}
    guards = [] if "expr" in part else [deny]
    made = project([{"effect": "allow", "operation": "t.plain.x", **part}, *guards], [])
    (route,) = ReachMap(made, [], NOON).who_can("t.plain.x")
    example = route.example
    assert made.decide("a", "t.plain.x", example.arguments, user=example.user).verdict == "allow"
    assert any("for the user" in each for each in example.circumstances())


def test_diff_reports_each_change_that_gives_some_user_more():
    rng, widened, same = random.Random(1), 0, 0
    users = [any_user(rng) for _ in range(60)]
    for _ in range(60):
        effect, first = rng.choice(["allow", "deny"]), on_user(rng)
        base = [{"effect": "allow", "operation": "t.plain.x"}] * (effect == "deny")
        sides = [first, rng.choice([on_user(rng), first | on_user(rng)])]
        old, new = (
            project(
                [*base, {"effect": effect, "operation": "t.plain.x", "when": {"user": each}}], []
            )
            for each in rng.sample(sides, 2)
        )
        verdicts = ([p.decide("a", "t.plain.x", user=u).verdict for p in (new, old)] for u in users)
        gives_more, widens = (
            any(is_milder(*pair) for pair in verdicts),
            bool(diff(old, new, NOON).widening),
        )
        assert widens or not gives_more, sides
        widened, same = widened + gives_more, same + (not widens)
    assert min(widened, same) > 5
