import pytest

from reachgate import Project
from reachgate.audit.retention import prune
from reachgate.control.backtest.replay import Backtest
from reachgate.gateway.runs import open_child

ALL = "{effect: allow, operation: '*'}"
FROM = "{effect: allow, operation: mail.send, constraints: {to: {from: [request, mail.contacts]}}}"
CONTACTS = "{effect: allow, operation: mail.contacts}"


@pytest.fixture
def gateway(shop, open_gateway, functions, clock):
    shop(ALL)
    return open_gateway(functions=functions, clock=clock)


@pytest.fixture
def under(shop, gateway, report):
    """under(*rules) is what each call that changes would become, by its request id."""

    def under(*rules, words=(), **options):
        gateway.pipeline.store.flush()
        found = report("backtest", shop(*rules, into="../candidate", **options), *words)
        return {c["request_id"]: c["after"] for c in (*found["changed"], *found["undetermined"])}

    return under


def ids(run, *calls):
    return [run.call(*call).request_id for call in calls]


def test_limits_are_rebuilt_in_order(gateway, under, clock):
    run = gateway.run("helper")
    today = ids(run, *[("bank.refund", {"amount": amount}) for amount in (60, 60, 40)])
    clock.advance(days=1)
    ids(run, ("bank.refund", {"amount": 100}))

    budget = "limits: [{operation: bank.refund, budget: 100/day, sum: args.amount}]"

    assert under(ALL, agent=budget) == {today[1]: "deny"}


def test_labels_come_only_from_what_the_candidate_allows(gateway, under):
    send = "mail.send", {"to": "a"}
    _, read, after = ids(gateway.run("helper"), send, ("bank.statement",), send)
    guard = "{effect: deny, operation: mail.send, when: {seen: [pii]}}"

    assert under(ALL, guard) == {after: "deny"}
    assert under(ALL, guard, "{effect: deny, operation: bank.statement}") == {read: "deny"}


def test_a_new_label_carries_over_to_the_next_standing_run(gateway, under, clock):
    ids(gateway.standing_run("helper"), ("mail.contacts",))
    clock.advance(hours=1)
    (later,) = ids(gateway.standing_run("helper"), ("mail.send", {"to": "a"}))

    guard = "{effect: ask, operation: mail.send, when: {seen: [people]}}"
    edit = "contacts: {action: read,", "contacts: {action: read, labels: [people],"

    assert under(ALL, guard, edit=edit) == {later: "ask"}


def test_provenance_is_rebuilt_until_retention_removes_it(gateway, under, clock):
    run = gateway.run("helper", request="Write to bo@corp.example")
    ann, bo, eve = (("mail.send", {"to": f"{name}@corp.example"}) for name in ("ann", "bo", "eve"))
    early, _, known, _, stranger = ids(run, ann, ("mail.contacts",), ann, bo, eve)
    assert under(CONTACTS, FROM) == {early: "deny", stranger: "deny"}

    clock.advance(days=8)
    prune(gateway.pipeline.store, gateway.project.policy)

    assert under(CONTACTS, FROM) == {early: "deny", known: "undetermined", stranger: "undetermined"}
    assert under(ALL) == {}


def test_a_masked_argument_matters_only_where_a_rule_looks_at_it(gateway, under):
    (id,) = ids(gateway.run("helper"), ("bank.refund", {"amount": 50, "pin": "1234"}))
    rule = "{effect: allow, operation: bank.refund, constraints: {%s}}"

    assert under(rule % "pin: {regex: '[0-9]+'}") == {id: "undetermined"}
    assert under(rule % "amount: {max: 10}") == {id: "deny"}


def test_a_changed_schema_is_applied_to_the_recorded_arguments(gateway, under):
    run = gateway.run("helper")
    unnamed, _ = ids(run, ("bank.statement",), ("bank.statement", {"account": "x"}))
    (mail,) = ids(run, ("mail.send", {"to": "a"}))
    only_main = "{effect: deny, operation: bank.statement, resource: 'account:payroll'}"

    assert under(ALL, edit=("required: [to]", "required: [to, body]")) == {mail: "deny"}
    assert under(ALL, only_main, edit=("default: main", "default: payroll")) == {
        unnamed: "undetermined"
    }


def test_an_operation_that_was_not_registered_is_prepared_now(gateway, under):
    (id,) = ids(gateway.run("helper"), ("sms.send", {"n": "5"}))
    sms = "tool: {name: sms, owner: it, adapter: python, operations: {send: {action: write}}}"

    assert under(ALL, more=sms) == {id: "allow"}


def test_a_folder_that_nobody_looked_into_is_undetermined(write, open_gateway, report):
    text = """
    tool:
      name: disk
      owner: it
      adapter: python
      root: work
      operations:
        scan:
          action: read
          resources: ["path:{dir}/**"]
          parameters: {type: object, properties: {dir: {type: string}}}
    agent: {id: helper, policies: [{effect: allow, operation: disk.scan}%s]}
    """
    write("", "work/docs/a.md")
    run = open_gateway(text % "", functions={"disk.scan": lambda dir: "ok"}).run("helper")
    assert run.call("disk.scan", {"dir": "docs"}).status == "done"
    run.transport.store.flush()
    assert report("backtest")["undetermined"] == []

    write(text % ", {effect: deny, operation: disk.scan, resource: 'path:**/.env'}")

    assert "in the folder" in report("backtest")["undetermined"][0]["message"]


def test_calls_before_since_keep_their_recorded_verdicts(gateway, under, clock):
    run, refund = gateway.run("helper"), ("bank.refund", {"amount": 1})
    ids(run, refund, refund)
    clock.advance(hours=1)
    (last,) = ids(run, refund)

    words = "--since", "2027-01-04T10:30Z"

    assert under(ALL, agent="limits: [{rate: 1/day}]", words=words) == {last: "deny"}


def test_fail_on_change(gateway, shop, cli):
    ids(gateway.run("helper"), ("mail.send", {"to": "a"}))
    candidate = shop(CONTACTS, into="../candidate")

    assert cli("backtest", "--fail-on-change").exit_code == 0
    assert cli("backtest", candidate).exit_code == 0
    failed = cli("backtest", candidate, "--fail-on-change")
    assert failed.exit_code == 1
    assert "1 call decided again: 1 would change, 0 undetermined." in failed.stdout


def test_finished_runs_and_their_counters_are_dropped(gateway, shop, monkeypatch):
    monkeypatch.setattr("reachgate.control.backtest.replay._SWEEP_FROM", 4)
    for _ in range(20):
        ids(gateway.run("helper"), ("mail.send", {"to": "a"}))
    candidate = Project.load(shop(ALL, agent="limits: [{rate: 1/run}]", into="../candidate"))

    with gateway.pipeline.store.read() as tx:
        test, held = Backtest(tx, candidate), []
        changes = list(
            test.changes(lambda _: held.append((len(test._traces), test._shared.most.size)))
        )

    assert changes == []
    assert max(held) <= (1, 5)


def test_an_earlier_masked_argument_cannot_be_compared(gateway, under):
    calls = ("bank.refund", {"amount": 1, "pin": "1234"}), ("mail.send", {"to": "a", "pin": "1234"})
    rule = (
        "{effect: deny, operation: mail.send, when: {after: [{operation: bank.refund, same: pin}]}}"
    )
    _, send = ids(gateway.run("helper"), *calls)

    edit = "kind: {type: string}", "pin: {type: string}"

    assert under(ALL, rule, edit=edit) == {send: "undetermined"}


def test_a_new_label_comes_back_from_an_agent_that_was_asked(shop, open_gateway, functions, report):
    other = f"agent: {{id: other, policies: [{CONTACTS}]}}"
    rules = ALL, "{effect: allow, operation: agents.ask}"
    shop(*rules, more=other)
    gateway = open_gateway(functions=functions)
    run = gateway.run("helper")
    asked = run.admit("agents.ask", {"agent": "other", "task": "Look"}).request_id
    child = gateway.pipeline.store.write(
        lambda tx: open_child(tx, run.id, "other", asked, asked=True)
    )
    gateway.resume(child.id).call("mail.contacts")
    run.complete(asked, "Done")
    (send,) = ids(run, ("mail.send", {"to": "a"}))

    guard = "{effect: deny, operation: mail.send, when: {seen: [people]}}"
    edit = "contacts: {action: read,", "contacts: {action: read, labels: [people],"
    shop(*rules, guard, more=other, edit=edit)

    assert [change["request_id"] for change in report("backtest")["changed"]] == [send]


def test_a_misspelt_agent_does_not_pass_but_a_removed_one_is_tested(
    shop, cli, report, open_gateway, functions
):
    shop(more="agent: {id: gone, policies: [{effect: allow, operation: mail.contacts}]}")
    open_gateway(functions=functions).run("gone").call("mail.contacts", {})
    shop()
    assert 'Did you mean "helper"' in cli("backtest", "--agent", "helpr").stderr
    assert len(report("backtest", "--agent", "gone")["changed"]) == 1
