import html
import json
from datetime import UTC, datetime

import pytest
from markdown_it import MarkdownIt
from pydantic import TypeAdapter

from reachgate import Project
from reachgate.control.diff.compare import diff
from reachgate.control.diff.difference import Diff
from reachgate.control.diff.render import as_markdown, escape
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
        "action approvers constraints effect except_ expr hint id operation otherwise resource "
        "when where",
        "after context hours seen until user",
        "operation same",
        "approvers budget on_exceeded operation per rate sum when",
        "operation to",
        "admin auditor groups",
    ]


def test_a_changed_limit_is_shown_with_both_amounts(compare):
    low, high = ({"agent": f"limits: [{{operation: mail.send, rate: {n}/day}}]"} for n in (2, 5))
    assert "no longer limited to 2 calls per day (now: 5 calls per day)" in str(compare(low, high))
    assert "is now limited to 2 calls per day (before: 5 calls per day)" in str(compare(high, low))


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


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"rules": [refund()]}, {"rules": [refund("{max: 500}")]}, {"arguments": {"amount": 101}}),
        ({"rules": [refund()]}, {"rules": [refund("{min: 5}")]}, {"arguments": {"amount": 101}}),
        ({"rules": [refund()]}, {"rules": [refund(more="otherwise: ask")]}, {"verdict": "ask"}),
        ({"rules": [ASK]}, {}, {"before": "ask", "verdict": "allow"}),
        ({"agent": "limits: [{rate: 5/minute}]"}, {}, {"repeats": 5}),
        (
            {"rules": [ALL, "{effect: deny, operation: mail.send, when: {seen: [pii]}}"]},
            {},
            {"earlier": [{"operation": "bank.statement", "arguments": {"account": "x"}}]},
        ),
    ],
)
def test_a_widening_has_an_example(compare, old, new, expected):
    found = compare(old, new)

    examples = [d["example"] for d in found["differences"] if d["direction"] == "widens"]
    assert any(example.items() >= expected.items() for example in examples), examples


def test_a_rule_that_no_call_can_use_only_possibly_widens(compare):
    denied = refund("{min: 50}", "deny")

    found = compare({"rules": [refund(), denied]}, {"rules": [refund("{max: 500}"), denied]})

    assert [(d["direction"], d["possibly"]) for d in found["differences"]] == [("may widen", True)]


def test_a_new_otherwise_is_named_beside_a_wider_allow(compare):
    found = compare({"rules": [refund()]}, {"rules": [refund("{max: 500}", more="otherwise: ask")]})

    assert [(d["kind"], d["example"]["verdict"]) for d in found["differences"]] == [
        ("allow", "allow"),
        ("otherwise", "ask"),
    ]
    assert found["owners"] == [["payments"]]


FILES = "tool: {name: disk, owner: it, adapter: files, root: work}"
COMMAND = """tool: {name: sh, owner: it, adapter: command, root: work, config: {sandbox: false},
  operations: {show: {action: read, argv: [cat, "{name}"]}}}"""


@pytest.fixture
def compare_files(write, report):
    def compare_files(old, new, **files):
        for index, (side, text) in enumerate((("old", old), ("new", new))):
            write("canary", f"../{side}/work/secret.txt")
            for name, versions in files.items():
                write(versions[index], f"../{side}/{name.replace('_', '.')}")
            folder = write(text, f"../{side}/reachgate.yaml").parent
        return report("diff", folder.with_name("old"), folder)

    return compare_files


def agent(*rules):
    return f"\n---\nagent: {{id: a, policies: [{', '.join(rules)}]}}"


@pytest.mark.parametrize("kept", ["path:*/secret.txt", "path:.*/**", "path:?/secret.txt"])
def test_a_path_that_leaves_a_deny_widens_however_it_was_spelt(compare_files, kept):
    old, new = (
        FILES + agent(ALL, f"{{effect: deny, operation: disk.read, resource: {resources}}}")
        for resources in (["path:./secret.txt", kept], [kept])
    )

    (widening,) = compare_files(old, new)["differences"]

    assert (widening["direction"], widening["owners"]) == ("widens", [["it"]])
    assert widening["example"]["arguments"] == {"path": "secret.txt"}
    assert compare_files(old, old.replace("./secret", "secret"))["differences"] == []


def test_a_deny_on_a_programs_files_counts(compare_files):
    tools = f"{FILES}\n---\n{COMMAND}"
    denies = (
        f"{{effect: deny, operation: {on}, resource: 'path:secret.txt'}}"
        for on in ("'*'", "disk.*")
    )

    (widening,) = compare_files(*(tools + agent(ALL, deny) for deny in denies))["differences"]

    assert widening["operations"] == ["sh.show"] and "widen" in widening["direction"]


def test_dropping_the_last_allow_of_a_read_can_widen_a_search(compare_files):
    search = "{effect: allow, operation: disk.search}"
    docs = "{effect: allow, operation: disk.read, resource: 'path:docs/**'}"

    found = compare_files(FILES + agent(search, docs), FILES + agent(search))

    assert [(d["direction"], d["operations"]) for d in found["differences"]] == [
        ("may widen", ["disk.search"]),
        ("narrows", ["disk.read"]),
    ]


@pytest.mark.parametrize(
    ("declared", "subject", "before", "after"),
    [
        ("adapter: files, root: X", "root", "work", "other"),
        ("adapter: sql, config: {url: 'sqlite:///X'}", "config.url", "a.db", "b.db"),
        (
            "adapter: sql, config: {url: 'sqlite:///a.db'}, operations: {get: {sql: X}}",
            *("sql", "SELECT a FROM t", "SELECT b FROM t"),
        ),
        ("adapter: files, root: work, operations: {read: {trim: {mask: [X]}}}", "trim", "a", "b"),
    ],
)
def test_a_changed_value_is_shown_old_and_new(
    compare_files, write, declared, subject, before, after
):
    write("", "../new/other/file")
    sides = (f"tool: {{name: t, owner: it, {declared.replace('X', v)}}}" for v in (before, after))

    found = compare_files(*sides)["differences"]

    (changed,) = [d for d in found if d["subject"] == subject]
    assert changed["direction"] == "may widen"
    assert before in changed["before"] and after in changed["after"]


def test_a_credential_in_a_changed_value_is_masked(compare_files):
    tool = "tool: {name: t, owner: it, adapter: sql, config: {url: 'postgresql://u:%s@h/d'}}"

    found = compare_files(tool % "canary-one-1", tool % "canary-two-2")

    assert found["direction"] == "may widen" and "canary" not in str(found)


def test_changed_code_is_shown(compare_files, cli, folder):
    tool = "tool: {name: t, owner: it, adapter: python, config: {module: t.py}, operations: {f: {action: read}}}"  # noqa: E501
    code = [f"def f() -> str:\n    return '{text}'\n" for text in ("a", "``` @all")]

    (changed,) = compare_files(tool, tool, t_py=code)["differences"]

    assert (changed["direction"], changed["owners"]) == ("may widen", [["it"]])
    sides = folder.with_name("old"), folder.with_name("new")
    assert "-    return 'a'\n    +    return '``` @all'" in cli("diff", *sides).stdout
    assert "````diff" in cli("diff", *sides, "--markdown").stdout


def test_changed_signing_keys_need_an_admin(compare_files):
    project = """people: {ann: {admin: true}, bob: {}}
settings: {server: {jwt: {issuer: idp, audience: gate, kind: agent, jwks: keys.json}}}"""
    keys = [
        json.dumps({"keys": [{"kty": "RSA", "kid": id, "n": "AQAB", "e": "AQAB"}]}) for id in "ab"
    ]

    (changed,) = compare_files(project, project, keys_json=keys)["differences"]

    assert (changed["kind"], changed["direction"], changed["owners"]) == ("keys", "may widen", [[]])
    assert changed["before"] != changed["after"]


@pytest.mark.parametrize(
    "text",
    ["<b>@all</b>", "[a](https://b.example) www.b.example", "`a` *b* #12 !3 &lt; a\\_|b", "1. a"],
)
def test_markdown_keeps_text_as_text(text):
    rendered = MarkdownIt("gfm-like").render(f"- {escape(text)}").replace("\u200b", "")

    assert rendered == f"<ul>\n<li>{html.escape(text, quote=False)}</li>\n</ul>\n"


def test_a_diff_survives_json(shop):
    old, new = (Project.load(shop(refund(f"{{max: {n}}}"), into=f"../{n}")) for n in (1, 2))
    found, adapter = diff(old, new, datetime.now(UTC)), TypeAdapter(Diff)

    assert as_markdown(adapter.validate_json(adapter.dump_json(found))) == as_markdown(found)
    assert "bank.refund {amount\\: 2} by helper was denied, and is now allowed" in as_markdown(
        found
    )
