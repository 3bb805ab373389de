"""Conditions that compare a call with the run's context."""

import pytest

OWN = {"customer": {"context": "id"}}
SMALL = {"effect": "allow", "constraints": OWN | {"amount": {"max": 100}}}
CONTEXT = {"id": "c1", "blocked": "c2", "site": "https://a.example", "limit": 100}


@pytest.fixture
def verdict(decide):
    def verdict(rules, customer, amount):
        return decide(rules, {"customer": customer, "amount": amount}, context=CONTEXT).verdict

    return verdict


@pytest.mark.parametrize(
    ("condition", "own", "other"),
    [
        ({"context": "id"}, "c1", "c2"),
        ({"context": "id"}, "c1", None),
        ({"context": "id"}, ["c1"], ["c1", "c2"]),
        ({"not": {"context": "blocked"}}, "c1", "c2"),
        ({"links": {"context": "site"}}, "at https://a.example", "at https://b.example"),
    ],
)
def test_otherwise_never_asks_about_a_failed_context_condition(verdict, condition, own, other):
    constraints = {"customer": condition, "amount": {"max": 100}}
    rules = [{"effect": "allow", "constraints": constraints, "otherwise": "ask"}]
    calls = [(own, 5), (own, 500), (other, 5), (other, 500)]
    assert [verdict(rules, *call) for call in calls] == ["allow", "ask", "deny", "deny"]


def test_another_key_of_the_same_condition_can_still_be_approved(verdict):
    constraints = {"customer": {"context": "id", "max_items": 1}}
    rules = [{"effect": "allow", "constraints": constraints, "otherwise": "ask"}]
    assert verdict(rules, ["c1", "c1"], 5) == "ask"


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ("args.customer == context.id", "deny"),
        ("args.customer.startsWith(context['id'])", "deny"),
        ("args.customer == context.id && args.amount <= 100", "deny"),
        ("args.customer == context.blocked && args.amount <= 100", "ask"),
        ("args.amount <= 100 && (args.customer == context.blocked || false)", "ask"),
        ("args.amount <= 100 && true || args.customer == context.id", "deny"),
        ("args.amount <= context.limit", "ask"),
        ("double(context.limit) > double(args.amount)", "ask"),
        ("args.customer == 'context'", "ask"),
    ],
)
def test_an_expr_that_matches_the_context_refuses_and_a_bound_asks(verdict, expr, expected):
    assert verdict([{"effect": "allow", "expr": expr, "otherwise": "ask"}], "c2", 500) == expected


def test_an_ask_opens_another_customer_only_if_it_names_that_argument(verdict):
    large = {"effect": "ask", "constraints": {"amount": {"min": 100}}}
    assert [verdict([SMALL, large], who, 500) for who in ("c1", "c2")] == ["ask", "deny"]

    others = {"effect": "ask", "constraints": {"customer": {"not": {"context": "id"}}}}
    assert verdict([SMALL, others], "c2", 5) == "ask"


def test_an_allow_for_other_runs_does_not_close_an_ask(verdict):
    rules = [SMALL | {"when": {"context": {"id": "c9"}}}, {"effect": "ask"}]
    assert verdict(rules, "c2", 5) == "ask"


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("1", 1, True),
        ("-12", -12, True),
        ("9007199254740993", 9007199254740992, False),
        ("2", 1, False),
        ("01", "1", None),
        *((text, 1, None) for text in ("01", "1.0", " 1", "+1", "１", "1\n")),
        (True, 1, None),
        (True, "1", None),
    ],
)
def test_an_integer_equals_only_its_plain_spelling(truth, decide, a, b, expected):
    for value, entry in ((a, b), (b, a)):
        assert truth({"context": "id"}, value, context={"id": entry}) is expected
        assert truth({"context": "id"}, value, context={"id": [entry]}) is expected

        when, context = {"when": {"context": {"id": value}}}, {"id": entry}
        allow = decide([{"effect": "allow", **when}], {}, context=context)
        deny = decide([{"effect": "allow"}, {"effect": "deny", **when}], {}, context=context)
        assert (allow.verdict == "allow") is (expected is True)
        assert (deny.verdict == "deny") is (expected is not False)


@pytest.mark.parametrize(
    ("value", "expected"), [("2", True), ("02", None), ("2.0", None), ("+2", None), ("20", False)]
)
def test_another_spelling_of_an_id_meets_no_allow_and_fires_a_deny(truth, value, expected):
    assert truth(["2", "main"], value) is expected


@pytest.mark.parametrize("expr", ["args.id == context.id", "!(context.id != args.id)"])
def test_in_an_expr_an_integer_equals_its_plain_spelling(decide, expr):
    def verdict(given, known):
        rules = [{"effect": "allow", "expr": expr}]
        return decide(rules, {"id": given}, context={"id": known}).verdict

    pairs = (1, "1"), ("1", 1), (1, "01"), (2, "1"), (True, "True")
    assert [verdict(*pair) for pair in pairs] == ["allow", "allow", "deny", "deny", "deny"]
