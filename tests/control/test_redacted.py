"""The analyses never take a redacted value for the true one."""

import pytest
import yaml

from reachgate import Project
from reachgate.control.suggest.rules import suggest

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
    found = report("backtest", project)
    assert found["changed"] == []
    assert [call["message"] for call in found["undetermined"]] == ['the argument "pin" was masked']
