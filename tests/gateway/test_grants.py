import contextlib
import json
import shlex
import sqlite3

import pytest

from reachgate import Misuse
from tests.gateway.conftest import bank_project
from tests.support import traced

NONE = "policies: []"
TERMS = {"duration": "2h", "by": "alice", "reason": "incident"}


def test_a_grant_works_until_its_expiry(bank, clock):
    gateway = bank(NONE)
    run = gateway.run("teller")
    assert (run.call("bank.balance").status, run.offers()) == ("denied", [])

    grant = gateway.grant("teller", "bank.balance", **TERMS)
    clock.advance(hours=2, microseconds=-1)
    assert bank(NONE).run("teller").call("bank.balance").status == "done"
    assert (traced(gateway)[-1]["rule"], len(run.offers())) == (grant.id, 1)
    assert run.call("bank.sms").status == "denied"

    clock.advance(microseconds=1)
    assert (run.call("bank.balance").status, gateway.grants()) == ("denied", [])


def test_a_revoked_grant_ends_at_once(bank):
    gateway = bank(NONE)
    grant = gateway.grant("teller", "bank.balance", **TERMS)
    with pytest.raises(Misuse, match="cannot revoke"):
        gateway.revoke(grant.id, by="bob")
    bank(NONE).revoke(grant.id, by="root")
    assert gateway.run("teller").call("bank.balance").status == "denied"


def test_a_narrow_grant_is_used_only_where_nothing_else_allows(bank):
    rules = "policies: [{effect: allow, operation: bank.balance, resource: 'account:main'}, "
    gateway = bank(rules + "{effect: deny, operation: bank.balance, resource: 'account:a-9'}]")
    gateway.grant(
        "teller", "bank.balance", resource=["account:a-*", "account:main"], uses=2, **TERMS
    )
    run = gateway.run("teller")
    accounts = ["main", "b-1", "a-9", "a-1", "a-2", "a-3"]
    assert [run.call("bank.balance", {"account": account}).reason for account in accounts] == [
        *("allowed", "no_matching_allow", "denied_by_rule"),
        *("allowed", "allowed", "no_matching_allow"),
    ]


def test_a_grant_beats_neither_an_ask_nor_a_limit(bank):
    rules = "policies: [{effect: ask, operation: bank.refund, constraints: {amount: {min: 9}}}]"
    gateway = bank(rules + ", limits: [{rate: 1/run}]")
    gateway.grant("teller", "bank.refund", **TERMS)
    run = gateway.run("teller")
    reasons = [run.call("bank.refund", {"amount": amount}).reason for amount in (9, 1, 1)]
    assert reasons == ["needs_approval", "allowed", "rate_limited"]


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"by": "carol"}, "That is for payments or an admin"),
        ({"by": "teller"}, "cannot grant"),
        ({"agent": "teler"}, 'Did you mean "teller"'),
        ({"operation": "bank.*"}, "There is no operation"),
        ({"operation": "bank.sms"}, "never overrides a deny"),
        ({"duration": "ever"}, "not a duration"),
        ({"reason": " "}, "needs a reason"),
        ({"resource": "acount:1"}, "touches no"),
        ({"resource": []}, "empty list"),
        ({"constraints": {"amonut": 1}}, 'Did you mean "amount"'),
    ],
)
def test_a_grant_that_cannot_be_given_says_why(bank, change, says):
    gateway = bank("policies: [{effect: deny, operation: bank.sms}]")
    with pytest.raises(Misuse, match=says):
        gateway.grant(**{"agent": "teller", "operation": "bank.refund", **TERMS, **change})
    assert gateway.grants() == []


def test_a_proposal_admits_the_refused_call_and_nothing_beside_it(bank):
    gateway = bank(NONE)
    run, refused = gateway.run("teller"), {"amount": 5, "tags": ["a", "b"]}
    proposal = gateway.propose_grant(run.call("bank.refund", refused).request_id)
    gateway.grant(**vars(proposal), **TERMS)
    for change in ({"amount": 6}, {"account": "x"}, {"tags": ["c"]}, {"tags": ["a", "a", "a"]}):
        assert run.call("bank.refund", refused | change).status == "denied"
    assert [run.call("bank.refund", refused).status for _ in range(2)] == ["done", "denied"]


def test_a_star_in_a_refused_name_widens_nothing(bank):
    gateway = bank(NONE)
    run = gateway.run("teller")
    proposal = gateway.propose_grant(run.call("bank.balance", {"account": "**"}).request_id)
    gateway.grant(**vars(proposal), **TERMS)
    assert run.call("bank.balance", {"account": "vip-1"}).status == "denied"


@pytest.mark.parametrize(
    ("rules", "arguments", "says"),
    [
        ("{effect: deny, operation: bank.refund}", {"amount": 1}, "denied_by_rule"),
        ("{effect: ask, operation: bank.refund}", {"amount": 1}, "approval needed"),
        ("", {"amount": "much"}, "must be a number"),
    ],
)
def test_no_proposal_where_no_grant_would_help(bank, rules, arguments, says):
    gateway = bank(f"policies: [{rules}]")
    with pytest.raises(Misuse, match=says):
        gateway.propose_grant(gateway.run("teller").call("bank.refund", arguments).request_id)


def test_from_the_command_line(cli, write):
    write(bank_project(NONE))
    call = "call", "teller", "bank.balance", json.dumps({"account": "it's; $(x)"}), "--json"
    request_id = json.loads(cli(*call).stdout)["request_id"]

    line = cli("grant", "--from", request_id).stdout.splitlines()[-1]
    assert cli("grants").stdout == "No grant is in force.\n"
    assert cli(*shlex.split(line.replace("OWNER", "alice"))[1:]).exit_code == 0
    assert json.loads(cli(*call).stdout)["reason"] == "allowed"

    terms = "--for", "2h", "--as", "alice", "--reason", "测试", "--json"
    assert "needs --for, --as, --reason" in cli("grant", "teller", "bank.sms").stderr
    given = cli("grant", "teller", "bank.refund", "--constraints", "{amount: {max: 5}}", *terms)
    assert '"amount" is at most 5' in cli("grants").stdout
    assert cli("revoke", json.loads(given.stdout)["id"], "--as", "alice").exit_code == 0
    assert json.loads(cli("grants", "--json").stdout) == []


OPEN_TOOL = """
tool:
  name: t
  owner: alice
  adapter: python
  operations:
    run:
      action: write
      secret: [auth.password, otp]
      parameters: {type: object, additionalProperties: true}
agent: {id: a}
"""


@pytest.fixture
def open_tool(open_gateway):
    return open_gateway(OPEN_TOOL, functions={"t.run": lambda **arguments: "ran"})


@pytest.mark.parametrize(
    ("refused", "others"),
    [
        ({"x": ["cp", "a", "b"]}, [{"x": ["cp", "b", "a"]}, {"x": ["cp", "a", "a"]}, {"x": "cp"}]),
        ({"x": "a"}, [{"x": ["a"]}, {"x": "a", "force": True}, {"x": "a", "otp": "1"}, {}]),
        ({"x": {"y": [1, 2]}}, [{"x": {"y": [2, 1]}}, {"x": [{"y": [1, 2]}]}]),
        ({"x": []}, [{}, {"x": None}, {"x": ""}, {"x": {}}]),
        ({"x": [None, 1]}, [{"x": [1]}, {"x": [None, True]}]),
        ({}, [{"x": []}, {"x": 0}]),
        ({"f[id]": "${env:HOME}", "a.b": "*"}, [{"f[id]": "${env:HOME}", "a": {"b": "*"}}]),
    ],
)
def test_a_proposal_admits_exactly_that_call(open_tool, refused, others):
    run = open_tool.run("a")
    proposal = open_tool.propose_grant(run.call("t.run", refused).request_id)
    open_tool.grant(**vars(proposal), **TERMS)

    assert proposal.open == []
    assert {run.call("t.run", other).status for other in others} == {"denied"}
    assert run.call("t.run", refused).status == "done"


def test_a_proposal_says_what_stays_open(open_tool, cli):
    def call(user, password, note):
        return run.call("t.run", {"auth": {"user": user, "password": password}, "note": note})

    run = open_tool.run("a")
    refused = call("bob", "hunter-22", "one").request_id
    said = cli("grant", "--from", refused, "--free", "note").stdout
    open_tool.grant(**vars(open_tool.propose_grant(refused, free=["note"])), **TERMS)

    assert 'It leaves "auth.password" and "note" open to any value' in said
    assert "hunter-22" not in said
    assert call("eve", "hunter-22", "one").status == "denied"
    assert call("bob", "another-1", "two").status == "done"


def test_a_grant_opens_another_account_only_if_it_names_that_argument(bank):
    gateway = bank(
        "policies: [{effect: allow, operation: bank.refund, "
        "constraints: {account: {context: account}, amount: {max: 10}}}]"
    )
    run = gateway.run("teller", context={"account": "own"})
    own, other = ({"amount": 50, "account": account} for account in ("own", "other"))
    with pytest.raises(Misuse, match="Even with a grant"):
        gateway.propose_grant(run.call("bank.refund", other).request_id)

    gateway.grant("teller", "bank.refund", constraints={"amount": {"max": 99}}, **TERMS)
    assert [run.call("bank.refund", call).status for call in (own, other)] == ["done", "denied"]

    gateway.grant("teller", "bank.refund", constraints={"account": "other"}, **TERMS)
    assert run.call("bank.refund", other).status == "done"


def test_neither_a_grant_nor_observation_goes_beyond_capabilities(bank):
    bank(NONE).grant("teller", "bank.sms", **TERMS)
    gateway = bank("capabilities: [bank.balance], observe_until: 2099-01-01")
    run = gateway.run("teller")
    refused = run.call("bank.sms")

    assert (refused.status, run.call("bank.balance").status) == ("denied", "done")
    assert [offer.name for offer in run.offers()] == ["bank.balance"]
    with pytest.raises(Misuse, match="beyond the capabilities"):
        gateway.grant("teller", "bank.sms", **TERMS)
    with pytest.raises(Misuse, match="beyond the capabilities"):
        gateway.propose_grant(refused.request_id)


def test_observation_runs_no_statement_that_needs_execute(open_gateway, folder):
    with contextlib.closing(sqlite3.connect(folder / "s.db")) as database:
        database.execute("CREATE TABLE t (x)")
    run = open_gateway(
        "tool: {name: s, owner: o, adapter: sql, config: {url: 'sqlite:///s.db'}}\n"
        "agent: {id: a, observe_until: 2099-01-01}"
    ).run("a")

    assert run.call("s.execute", {"sql": "DROP TABLE t"}).reason == "no_matching_allow"
    assert run.call("s.execute", {"sql": "INSERT INTO t VALUES (1)"}).status == "done"


def test_a_masked_value_is_never_proposed_as_its_placeholder(open_tool):
    refused = open_tool.run("a").call("t.run", {"note": "rgk_" + "5a" * 24}).request_id
    with pytest.raises(Misuse, match="name it as free"):
        open_tool.propose_grant(refused)
    assert open_tool.propose_grant(refused, free=["note"]).open == ["note"]
