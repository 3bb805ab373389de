import pytest

from reachgate.policy.declarations.agents import LendSpec, LimitSpec
from reachgate.policy.declarations.rules import AfterSpec, RuleSpec, WhenSpec
from reachgate.policy.declarations.settings import PersonSpec


def refund(condition="{max: 100}", effect="allow", more=""):
    constraints = f"constraints: {{amount: {condition}}}"
    return f"{{effect: {effect}, operation: bank.refund, {constraints}, {more}}}"


def read(resource, effect="allow"):
    return f"{{effect: {effect}, operation: bank.statement, resource: {resource}}}"


ALL = "{effect: allow, operation: '*'}"
ASK = "{effect: ask, operation: bank.refund}"
OTHER = "agent: {id: other}"


@pytest.fixture
def compare(shop, report):
    def compare(old, new):
        sides = [
            shop(*side.pop("rules", [ALL]), into=f"../{name}", more=OTHER, **side)
            for name, side in (("old", dict(old)), ("new", dict(new)))
        ]
        return report("diff", *sides)

    return compare


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ({"rules": []}, {"rules": [refund()]}),
        ({"rules": [refund("{max: 50}")]}, {"rules": [refund()]}),
        ({"rules": [refund("[1, 2]")]}, {"rules": [refund()]}),
        ({"rules": [refund()]}, {"rules": [refund(more="otherwise: ask")]}),
        ({"rules": [refund(more="when: {hours: '09:00-18:00'}")]}, {"rules": [refund()]}),
        ({"rules": [ASK]}, {"rules": ["{effect: allow, operation: bank.refund}"]}),
        ({"rules": [read("'account:cn-1*'")]}, {"rules": [read("'account:cn-*'")]}),
        ({"rules": [read("'account:a/b'")]}, {"rules": [read("'account:a/**'")]}),
        ({"rules": [ALL, read("'account:pay'", "deny")]}, {}),
        (
            {"rules": [ALL, refund("{min: 9}", "deny")]},
            {"rules": [ALL, refund("{min: 99}", "deny")]},
        ),
        ({"agent": "limits: [{rate: 5/minute}]"}, {"agent": "limits: [{rate: 9/60s}]"}),
        (
            {"agent": "limits: [{budget: 5/day}]"},
            {"agent": "limits: [{budget: 5/day, on_exceeded: cache}]"},
        ),
        ({}, {"agent": "lends: [{to: other, operation: bank.refund}]"}),
        ({}, {"agent": "shares_with: [other]"}),
        ({}, {"agent": "observe_until: 2099-01-01"}),
        ({"edit": ("secret: [pin]", "secret: [pin]\n      policies: [{effect: ask}]")}, {}),
        ({"edit": ("secret: [pin]", "secret: [pin]\n      rate_limit: 1/minute")}, {}),
        ({"edit": ("secret: [pin]", "secret: [pin]\n      status: disabled")}, {}),
        ({}, {"edit": ("secret: [pin]", "secret: [pin]\n      aliases: [pay]")}),
        ({}, {"edit": ("labels: [pii]", "labels: []")}),
        ({}, {"edit": ("[support]", "[support, payments]")}),
    ],
)
def test_which_way_a_change_goes(compare, narrow, wide):
    assert compare(narrow, wide)["direction"] == "widens"
    assert compare(wide, narrow)["direction"] == "narrows"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            {"rules": [refund(more="expr: args.amount < 9")]},
            {"rules": [refund(more="expr: 9 > args.amount")]},
        ),
        ({"rules": [ASK]}, {"rules": [ASK.replace("}", ", approvers: [alice]}")]}),
        # An ask also fires on other spellings, and on what is unknown.
        ({"rules": [read("'account:a'")]}, {"rules": [read("'account:a'", "ask")]}),
        ({"agent": "limits: [{rate: 9/minute}]"}, {"agent": "limits: [{rate: 9/hour}]"}),
        ({}, {"edit": ("default: main", "default: payroll")}),
        ({}, {"edit": ("account:{account}", "account")}),
        ({}, {"edit": ("owner: payments", "owner: it")}),
        ({}, {"edit": ("secret: [pin]", "secret: []")}),
        ({}, {"edit": ("name: bank", "name: bank\n  root: /tmp")}),
        ({}, {"settings": "{timezone: Asia/Shanghai}"}),
    ],
)
def test_what_cannot_be_proven_may_widen(compare, old, new):
    assert compare(old, new)["direction"] == "may widen"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            {"rules": [refund(), read("account")]},
            {"rules": [read("account"), refund(more="hint: Hi")]},
        ),
        (
            {"rules": [read("['account:a', 'account:b']")]},
            {"rules": [read("'account:a'"), read("'account:b'")]},
        ),
        ({}, {"agent": "model: gpt-4o-mini", "settings": "{max_retries: 1}"}),
    ],
)
def test_what_changes_no_reach(compare, old, new):
    assert compare(old, new)["direction"] == "changes no reach"


def test_a_live_grant_makes_a_dropped_limit_matter(shop, open_gateway, report):
    new = shop(into="../new")
    shop(agent="limits: [{operation: bank.refund, rate: 1/day}]")
    gateway = open_gateway()
    assert report("diff", new)["direction"] == "changes no reach"

    gateway.grant("helper", "bank.refund", duration="1h", by="bob", reason="once")

    assert report("diff", new)["direction"] == "widens"


def test_the_output_for_a_terminal_and_for_a_pull_request(shop, cli):
    old = shop(refund(), into="../old")
    new = shop(refund("{max: 500}"), read("'account:<b>@all'"), into="../new")

    text = cli("diff", old, new, "--fail-on-widen")
    markdown = cli("diff", old, new, "--markdown").stdout

    assert text.exit_code == 1
    assert (
        'helper on bank.refund: is now allowed when "amount" is at most 500 '
        '(before: when "amount" is at most 100)'
    ) in text.stdout
    assert "### Widens" in markdown
    assert "<b>" not in markdown
    assert "@all" not in markdown
    assert cli("diff", new, old, "--fail-on-widen").exit_code == 0
    assert "is not a folder" in cli("diff", "nowhere", new).stderr


def test_the_proofs_know_every_key_that_a_rule_or_a_limit_can_have():
    """`diff` would miss a new key: add it to analysis/containment.py or diff/widening.py."""
    models = RuleSpec, WhenSpec, AfterSpec, LimitSpec, LendSpec, PersonSpec

    assert [" ".join(sorted(model.model_fields)) for model in models] == [
        "action approvers constraints effect expr hint id operation otherwise resource when where",
        "after context hours seen until",
        "operation same",
        "budget on_exceeded operation per rate sum",
        "operation to",
        "admin groups",
    ]


def test_a_changed_limit_is_shown_with_both_amounts(compare):
    low, high = ({"agent": f"limits: [{{operation: mail.send, rate: {n}/day}}]"} for n in (2, 5))
    assert "no longer limited to 2/day in calls (now: 5/day in calls)" in str(compare(low, high))
    assert "is now limited to 2/day in calls (before: 5/day in calls)" in str(compare(high, low))


def test_what_a_context_condition_kept_from_an_ask_is_compared(compare):
    own = "{effect: allow, operation: bank.refund, constraints: {customer: {context: id}}}"
    others = "{effect: ask, operation: bank.refund, constraints: {customer: {not: {context: id}}}}"
    for new in ([ASK], [own, ASK, others]):
        assert "widen" in compare({"rules": [own, ASK]}, {"rules": new})["direction"]
    assert compare({"rules": [own, ASK]}, {"rules": [ASK, own]})["direction"] == "changes no reach"


def test_more_capabilities_widen_an_observed_agent(compare):
    old, new = (
        {"rules": [], "agent": f"observe_until: 2099-01-01, capabilities: [{names}]"}
        for names in ("mail.send", "mail.send, bank.refund")
    )
    assert compare(old, new)["direction"] == "widens"
