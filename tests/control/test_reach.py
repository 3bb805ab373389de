import contextlib
import sqlite3
import textwrap

import pytest

from reachgate import Project
from reachgate.project.cases import run_cases

READ = "{effect: allow, operation: bank.statement}"
SEND = "{effect: allow, operation: mail.send}"
OTHERS = """
agent:
  id: front
  policies: [{effect: allow, operation: agents.ask, resource: "agent:helper"}]
---
agent:
  id: barred
  policies: [{effect: allow, operation: agents.ask}, {effect: deny, operation: "bank.*"}]
---
agent:
  id: stranger
  policies: [{effect: allow, operation: [agents.ask, agents.read_output]}]
---
agent:
  id: reporter
  policies: [{effect: allow, operation: [agents.read_output, mail.send]}]
"""


OUTSIDE = "to: {not: {email_domain: corp.example}}"


def send(constraints, effect="allow"):
    return f"{{effect: {effect}, operation: mail.send, constraints: {{{constraints}}}}}"


def routes(report, target):
    return {(r["via"], *r["path"]) for r in report("who-can", target)["routes"]}


def test_the_matrix(shop, open_gateway, report, cli):
    shop(
        "{effect: allow, operation: bank.statement, resource: 'account:a'}",
        "{effect: ask, operation: mail.send}",
        "{effect: allow, operation: mail.contacts}",
        more="agent: {id: new, observe_until: 2099-01-01, policies: [{effect: deny, operation: bank.*}]}",  # noqa: E501
    )
    assert report("matrix")["matrix"]["helper"]["bank.refund"] == "none"
    open_gateway().grant("helper", "bank.refund", duration="1h", by="bob", reason="why")

    cells = report("matrix")["matrix"]

    assert list(cells["helper"].values()) == ["grant", "some", "allow", "ask"]
    assert list(cells["new"].values()) == ["deny", "deny", "observe", "observe"]
    assert cli("matrix").stdout.splitlines()[1].split() == ["bank.refund", "grant", "deny"]
    assert routes(report, "bank.refund") == {("grant", "helper")}


def test_routes_through_other_agents(shop, report, cli):
    agent = "shares_with: [reporter], lends: [{to: [front, barred], operation: bank.*}]"
    shop(READ, "{effect: allow, operation: bank.refund}", agent=agent, more=OTHERS)

    assert routes(report, "bank.refund") == {("rule", "helper"), ("lends", "front", "helper")}
    assert routes(report, "account:main") == {
        ("rule", "helper"),
        ("lends", "front", "helper"),
        ("shared output", "reporter", "helper"),
    }
    said = cli("who-can", "bank.statement").stdout
    assert "front -> helper" in said
    assert "reporter can read pii (bank.statement), and then call mail.send." in said


def test_a_resource_is_matched_against_allows_and_denies(shop, report, cli):
    shop(
        "{effect: allow, operation: bank.statement, resource: 'account:cn-*'}",
        "{effect: deny, operation: bank.statement, resource: 'account:cn-payroll'}",
    )
    targets = "account", "account:cn-1", "account:c*", "account:cn-payroll", "account:us-*"

    assert [bool(routes(report, target)) for target in targets] == [True] * 3 + [False] * 2
    assert 'Did you mean "bank.refund"?' in cli("who-can", "bank.refnd").stderr


@pytest.mark.parametrize(
    ("rules", "flagged"),
    [
        ([READ, SEND], True),
        ([READ, SEND.replace("}", ", constraints: {body: {max_length: 99}}}")], True),
        ([SEND], False),
        ([READ, SEND, "{effect: deny, operation: mail.send, when: {seen: [pii]}}"], False),
        ([READ, "{effect: ask, operation: mail.send}"], False),
        ([READ, send("to: {from: [request]}")], True),
        ([READ, send("body: {from: [request]}")], True),
        ([READ, send("to: {email_domain: '*'}, cc: {absent: true}")], True),
        ([READ, send("to: {from: [request]}, cc: {absent: true}")], False),
        ([READ, send("to: [a@corp.example], cc: {email_domain: corp.example}")], False),
        ([READ, SEND, send("to: {from: [request]}, cc: {absent: true}")], True),
        ([READ, SEND, send("kind: [bulk]", "deny, when: {seen: [pii]}")], True),
        (
            [READ, SEND, SEND.replace("allow", "deny, when: {seen: [pii], hours: 09:00-10:00}")],
            True,
        ),
        ([READ, send("cc: {absent: true}"), send(OUTSIDE, "deny, when: {seen: [pii]}")], False),
    ],
)
def test_labelled_data_with_a_way_out_is_flagged(shop, cli, rules, flagged):
    shop(*rules)

    assert cli("matrix", "--strict").exit_code == flagged


@pytest.fixture
def suggested(cli, shop):
    """Put the suggestion in place of the agent, and load the project."""

    def suggested():
        text = cli("suggest", "helper").stdout
        path = shop(into="../suggested") / "reachgate.yaml"
        path.write_text(path.read_text().partition("agent: ")[0] + text, "utf-8")
        project = Project.load(path.parent)
        assert not any(result.failures for result in run_cases(project))
        return text, project

    return suggested


def test_a_suggestion_learns_sets_and_ranges_but_not_free_text(
    shop, open_gateway, functions, suggested
):
    shop(
        "{effect: allow, operation: mail.contacts}",
        agent='observe_until: 2099-01-01, name: "客\u3000服"',
    )
    gateway = open_gateway(functions=functions)
    for n in range(8):
        run = gateway.run("helper", context={"customer_id": f"c-{n}"})
        run.call("bank.refund", {"amount": 10 + n, "customer": f"c-{n}", "pin": "canary-77"})
        run.call("bank.statement", {"account": f"cn-{n}"})
        run.call(
            "mail.send",
            {"to": f"u{n}@corp.example", "body": f"第{n}封", "kind": ["no", "1.0"][n % 2]},
        )
    gateway.close()

    text, project = suggested()

    def verdict(operation, **arguments):
        return project.decide("helper", operation, arguments, context={"customer_id": "z"}).verdict

    mail = {"to": "new@corp.example", "body": "Something else entirely", "kind": "no"}
    assert verdict("mail.send", **mail) == "allow"
    for beyond in ({"to": "a@evil.example"}, {"kind": "c"}, {"cc": ["a@corp.example"]}):
        assert verdict("mail.send", **mail | beyond) == "deny"
    refunds = [(17, "z"), (18, "z"), (17, "c-1")]
    assert [verdict("bank.refund", amount=a, customer=c) for a, c in refunds] == [
        "allow",
        "deny",
        "deny",
    ]
    assert [verdict("bank.statement", account=a) for a in ("cn-99", "us-1")] == ["allow", "deny"]
    assert verdict("mail.contacts") == "deny"
    assert "helper#1, allow mail.contacts (dropped)" in text
    assert "# From 8 calls, 8 under observation." in text
    assert "canary" not in text
    assert project.policy.agents["helper"].spec.name == "客\u3000服"
    assert {case.expect for case, _ in project.cases} == {"allow", "deny"}


def test_a_suggestion_keeps_guards_and_does_not_learn_from_an_approval(
    shop, open_gateway, functions, suggested
):
    rule = (
        "{effect: allow, operation: bank.refund, constraints: {amount: {max: 100}}, otherwise: ask}"
    )
    shop(rule, "{effect: deny, operation: mail.*}", agent="limits: [{rate: 9/day}]")
    gateway = open_gateway(functions=functions)
    run = gateway.run("helper")
    run.call("bank.refund", {"amount": 20})
    gateway.approve(run.call("bank.refund", {"amount": 900}).approval_id, by="bob")
    assert run.call("bank.refund", {"amount": 900}).status == "done"

    text, project = suggested()

    verdicts = [
        project.decide("helper", "bank.refund", {"amount": a}).verdict for a in (20, 50, 900)
    ]
    assert verdicts == ["allow", "ask", "ask"]
    assert "helper#2, deny mail.* (kept)" in text
    assert project.policy.agents["helper"].limits


def test_there_is_nothing_to_suggest_without_calls(shop, cli):
    shop(READ)

    assert "observe_until" in cli("suggest", "helper").stderr
    assert 'Did you mean "helper"?' in cli("suggest", "helpr").stderr


def test_a_suggestion_for_files_and_tables_hides_nothing_that_was_seen(
    write, open_gateway, folder, cli
):
    tools = """
    tool: {name: disk, owner: it, adapter: files, root: work}
    ---
    tool: {name: db, owner: it, adapter: sql, config: {url: "sqlite:///shop.db"}}
    ---
    """
    for name in ("docs/计划.md", "docs/b [1].md", "private/c.md"):
        write("text", f"work/{name}")
    with contextlib.closing(sqlite3.connect(folder / "shop.db")) as database:
        database.executescript("CREATE TABLE a (x); CREATE TABLE b (x); CREATE TABLE c (x);")
    gateway = open_gateway(tools + "agent: {id: helper, observe_until: 2099-01-01}")
    made = [("disk.read", {"path": f"docs/{name}.md"}) for name in ("计划", "b [1]")]
    made += [("disk.list", {"path": "docs"}), ("db.query", {"sql": "SELECT 1"})]
    made += [("db.execute", {"sql": "INSERT INTO a SELECT * FROM b"})]
    before = [gateway.run("helper").call(*call) for call in made]
    gateway.pipeline.store.flush()

    write(textwrap.dedent(tools) + cli("suggest", "helper").stdout)

    gateway.reload()
    after = [gateway.run("helper").call(*call) for call in made]
    assert {outcome.status for outcome in after} == {"done"}
    assert len(after[2].result["entries"]) == len(before[2].result["entries"]) == 2
    beyond = [("disk.read", {"path": "private/c.md"}), ("db.query", {"sql": "SELECT * FROM c"})]
    beyond += [("db.execute", {"sql": "INSERT INTO b SELECT * FROM a"})]
    assert {gateway.run("helper").call(*call).status for call in beyond} == {"denied"}


def test_what_ran_by_a_grant_is_suggested_only_as_a_comment(shop, open_gateway, functions, report):
    shop("{effect: allow, operation: mail.contacts}")
    gateway = open_gateway(functions=functions)
    gateway.grant("helper", "bank.refund", duration="1h", by="bob", reason="why")
    run = gateway.run("helper")
    assert {run.call("bank.refund", {"amount": 5}).status, run.call("mail.contacts").status} == {
        "done"
    }

    suggestion = report("suggest", "helper")

    lines = [line.strip() for line in suggestion["yaml"].splitlines() if "bank.refund" in line]
    assert lines and all(line.startswith("#") for line in lines)
    assert [rule["operation"] for rule in suggestion["agent"]["policies"]] == ["mail.contacts"]
    assert [rule["operation"] for rule in suggestion["granted"]] == ["bank.refund"]
