"""`explain` gives the answer that a real statement gets, and never sends the statement."""

import json

import pytest

from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment
from reachgate.admin.explanations.explain import try_call

POLICIES = """
- {effect: allow, operation: [shop.execute, shop.describe]}
- {effect: allow, operation: shop.query, resource: ["table:users", "table:leak", "table:订单"]}
- {effect: deny, operation: shop.*, resource: "table:secrets"}
"""
MASK = "query: {trim: {mask: [password]}}"
CALLS = [
    ("execute", "UPDATE orders SET note = 'x' WHERE total > 1", "no_matching_allow"),
    ("query", "SELECT upper(password) FROM users", "denied_by_rule"),
    ("query", "SELECT * FROM leak", "denied_by_rule"),
    ("execute", "UPDATE users SET password = '***'", "invalid_arguments"),
    ("query", "SELECT * FROM users", "allowed"),
    ("execute", "INSERT INTO 订单 VALUES (2, 'new')", "allowed"),
]


def explained(gateway, operation, arguments):
    return try_call(Actor(Deployment.of(gateway.pipeline)), "analyst", operation, arguments)


def test_explain_makes_the_checks_that_come_before_a_statement(db, open_gateway):
    db.run("CREATE VIEW leak AS SELECT value FROM secrets")
    gateway = open_gateway(db.project(POLICIES, MASK))
    for name, sql, reason in CALLS:
        said = explained(gateway, f"shop.{name}", {"sql": sql})
        assert len(db.run("SELECT * FROM 订单")) == 1

        real = gateway.run("analyst").call(f"shop.{name}", {"sql": sql})

        assert (said.decision.reason, real.reason, said.not_checked) == (reason, reason, None)
        assert reason == "allowed" or said.decision.message == real.message


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_explain_counts_a_grant_on_query_and_a_misspelt_rule(db, open_gateway):
    update = {"sql": CALLS[0][1]}
    gateway = open_gateway(db.project(POLICIES) + "people: {data: {}}\n")
    gateway.grant("analyst", "shop.query", duration="1h", by="data", reason="test")
    assert explained(gateway, "shop.execute", update).decision.verdict == "allow"
    assert gateway.run("analyst").call("shop.execute", update).status == "done"

    typo = "- {effect: deny, operation: shop.*, resource: 'column:users.pasword'}"
    gateway = open_gateway(db.project(POLICIES + typo))
    said = explained(gateway, "shop.describe", {}).decision
    assert said.reason == gateway.run("analyst").call("shop.describe").reason == "disabled"


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_the_command_asks_the_database_or_says_what_it_did_not_check(db, write, cli):
    write(db.project(POLICIES, MASK))
    words = "explain", "analyst", "shop.query", json.dumps({"sql": CALLS[1][1]})
    assert cli(*words).exit_code == 1

    db.file.unlink()

    assert "were not checked" in cli(*words).stdout
    assert "no such file" in json.loads(cli(*words, "--json").stdout)["not_checked"]
