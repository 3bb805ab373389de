"""The analyses never take a redacted value for the true one."""

import pytest
import yaml

from reachgate import Misuse, Project
from reachgate.control.suggest.rules import suggest
from reachgate.store import calls

SECRET_ACCOUNT = ("labels: [pii]", "secret: [account]")


@pytest.fixture
def suggested(folder):
    def suggested(gateway):
        gateway.pipeline.store.flush()
        with gateway.pipeline.store.read() as tx:
            return suggest(tx, Project.load(folder), "helper").agent["policies"]

    return suggested


def test_suggest_keeps_the_rule_that_allowed_a_redacted_resource(
    shop, open_gateway, functions, suggested
):
    rule = "{effect: allow, operation: bank.statement, resource: ['account:a-*']}"
    shop(rule, edit=SECRET_ACCOUNT)
    gateway = open_gateway(functions=functions)
    assert gateway.run("helper").call("bank.statement", {"account": "a-1"}).status == "done"
    assert suggested(gateway) == [yaml.safe_load(rule)]


def test_suggest_learns_from_stars_that_an_agent_really_sent(
    shop, open_gateway, functions, suggested
):
    shop("{effect: allow, operation: mail.send}")
    gateway = open_gateway(functions=functions)
    gateway.run("helper").call("mail.send", {"to": "a", "body": "*** Sale ***"})
    assert suggested(gateway)[0]["constraints"]["body"] == {"max_length": 64}


def test_suggest_learns_nothing_from_an_argument_that_was_secret_then(
    shop, open_gateway, functions, suggested
):
    shop("{effect: allow, operation: bank.refund}", edit=("secret: [pin]", "secret: [amount]"))
    gateway = open_gateway(functions=functions)
    gateway.run("helper").call("bank.refund", {"amount": 5})
    shop("{effect: allow, operation: bank.refund}")
    assert "amount" not in suggested(gateway)[0]["constraints"]


def test_a_backtest_cannot_try_a_grant_on_a_redacted_argument(
    shop, open_gateway, functions, report
):
    project = shop("{effect: allow, operation: mail.send}")
    gateway = open_gateway(functions=functions)
    terms = {"constraints": {"pin": {"in": ["1234"]}}, "duration": "1h", "reason": "Test"}
    gateway.grant("helper", "bank.refund", by="bob", **terms)
    assert gateway.run("helper").call("bank.refund", {"amount": 1, "pin": "1234"}).status == "done"
    assert report("backtest", project)["undetermined"] == []  # Nothing that it reads has changed.
    ask = "{effect: ask, operation: bank.refund, constraints: {amount: {min: 500}}}"
    found = report("backtest", shop(ask, into="../candidate"))
    assert found["changed"] == []
    assert [call["message"] for call in found["undetermined"]] == ['the argument "pin" was masked']


def test_a_proposal_takes_rules_on_a_redacted_argument_as_they_were_decided(
    shop, open_gateway, functions
):
    shop(
        "{effect: deny, operation: bank.refund, constraints: {pin: {max_length: 3}}}",
        "{effect: ask, operation: bank.refund, constraints: {pin: {in: ['0000']}}}",
    )
    gateway = open_gateway(functions=functions)
    run = gateway.run("helper")
    denied, held = (run.call("bank.refund", {"amount": 1, "pin": pin}) for pin in ("1234", "0000"))
    assert (denied.reason, held.reason) == ("no_matching_allow", "needs_approval")
    assert gateway.propose_grant(denied.request_id).open == ["pin"]
    with pytest.raises(Misuse, match="approval needed"):
        gateway.propose_grant(held.request_id)


def test_a_record_lists_its_redacted_fields_by_kind(shop, open_gateway, functions, monkeypatch):
    token = "tok-5f2a9c81d7e34b60"
    monkeypatch.setenv("HOOK", token)
    webhook = "{url: 'http://127.0.0.1:1', secret: '${env:HOOK}'}"
    shop("{effect: allow, operation: '*'}", settings=f"{{approvals: {{webhooks: [{webhook}]}}}}")
    gateway = open_gateway(functions=functions)
    run = gateway.run("helper")
    refund = run.call("bank.refund", {"amount": 1, "pin": "1234", "customer": token})
    statement = run.call("bank.statement", {"account": token})
    stars = run.call("bank.statement", {"account": "***"})
    with gateway.pipeline.store.read() as tx:
        found = [calls.get(tx, o.request_id).decided.redactions for o in (refund, statement, stars)]
    assert found == [
        {"secret": ["arguments.pin"], "credential": ["arguments.customer"]},
        {"credential": ["arguments.account", "resources"]},
        {},
    ]
