"""`bind`: the run fills an argument, and no model sees it or sets it."""

import itertools
import json
import sqlite3
from contextlib import closing

import pytest

from reachgate import Gateway, Project, ProjectError, ToolCall, Turn
from reachgate.policy.arguments.shapes import Shape
from reachgate.server.mcp import convert
from tests.server.serving import serving
from tests.support import traced

pytestmark = pytest.mark.databases("sqlite")

SHOP = """
tool:
  name: shop
  owner: alice
  adapter: python
  operations:
    orders:
      action: read
      resources: ["customer:{customer_id}"]
      parameters:
        type: object
        required: [customer_id]
        properties: {customer_id: {type: integer}, by: {type: string}, text: {type: string}}
        additionalProperties: OPEN
      examples: [{customer_id: 3, text: tea}]
      parameter_aliases: {customer: customer_id}
      bind: {customer_id: context.customer, by: user.id}
agent:
  id: clerk
  policies:
    - {effect: allow, operation: shop.orders}
    - {effect: deny, operation: shop.orders, resource: "customer:13"}
"""
FUNCTIONS = {"shop.orders": lambda **given: given}
ANN = {"user": "ann", "context": {"customer": "7"}}


@pytest.fixture
def shop(open_gateway):
    return open_gateway(SHOP.replace("OPEN", "false"), functions=FUNCTIONS)


@pytest.mark.databases
def test_a_models_value_is_never_used(open_gateway):
    gateway = open_gateway(SHOP.replace("OPEN", "true"), functions=FUNCTIONS)
    tries = [{}, {"customer_id": 1, "by": "ben"}, {"customer": 1}, {"CustomerID": 1, "by": None}]
    opened = gateway.run("clerk", **ANN)
    for run in (opened, gateway.resume(opened.id), gateway.standing_run("clerk", **ANN)):
        for given in (*tries, '{"customer_id": [1]}'):
            assert run.call("shop.orders", given).result == {"customer_id": 7, "by": "ann"}
        assert run.admit("shop.orders", tries[1]).arguments == {"customer_id": 7, "by": "ann"}


def test_rules_see_the_bound_value(shop):
    run = shop.run("clerk", user="ann", context={"customer": 13})
    assert run.call("shop.orders", {"customer_id": 7}).reason == "denied_by_rule"


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        ({"user": "ann"}, "needs context.customer"),
        ({"user": "ann", "context": {"customer": []}}, "needs context.customer"),
        ({"context": {"customer": 7}}, "has no user"),
        ({"user": "ann", "context": {"customer": "seven"}}, "context.customer of this run"),
    ],
)
def test_a_run_without_a_value_that_fits_is_refused(shop, run, cause):
    given = {"customer_id": 1, "by": "ben"}
    outcome = shop.run("clerk", **run).call("shop.orders", given)
    assert (outcome.status, cause in outcome.message) == ("denied", True)
    assert shop.project.decide("clerk", "shop.orders", given, **run).message == outcome.message


def test_no_schema_example_or_message_shows_a_bound_argument(shop):
    run, operation = shop.run("clerk", **ANN), shop.project.policy.registry.find("shop.orders")
    shown = [run.tools(name) for name in ("openai", "openai-responses", "anthropic", "gemini")]
    shown += [convert.definition(operation, ""), run.call("shop.orders", {"txt": "a"}).message]
    for each in map(json.dumps, shown):
        assert "text" in each
        assert "customer_id" not in each


def test_a_runs_key_gets_its_runs_values_and_an_agents_key_gets_none(shop, folder):
    with (
        serving(folder, functions=FUNCTIONS) as server,
        Gateway.connect(server.url, server.key("host")) as host,
    ):
        run, agent = host.run("clerk", **ANN), server.key("agent", "clerk")
        assert run.call("shop.orders").result == {"customer_id": 7, "by": "ann"}
        assert [offer.bound for offer in run.offers()] == [["customer_id", "by"]]

        def call(key, **headers):
            headers["X-Reach-Resource"] = "shop.orders"
            return server.post("/api/v1/reach", key, {"customer_id": 1}, headers=headers)

        assert call(host.run_key(run)).json()["result"] == {"customer_id": 7, "by": "ann"}
        standing = host.standing_run("clerk", user="ann")
        refused = [call(agent), *(call(agent, **{"X-Reach-Run": r.id}) for r in (run, standing))]
        refused.append(server.post("/api/v1/runs", agent, {"agent": "clerk", **ANN}))
        assert [answer.status_code for answer in refused] == [403] * 4


def test_built_in_operations_and_declared_statements_are_bound_too(open_gateway, write, folder):
    for name in ("ann", "ben"):
        write(name, f"notes/{name}")
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        database.executescript("CREATE TABLE t (who, n); INSERT INTO t VALUES ('ann', 1), ('b', 2)")
    gateway = open_gateway("""
        tool:
          {name: notes, owner: o, adapter: files, root: notes,
           operations: {read: {bind: {path: user.id}}}}
        ---
        tool:
          name: db
          owner: o
          adapter: sql
          config: {url: "sqlite:///shop.db"}
          operations: {mine: {sql: "SELECT n FROM t WHERE who = :who", bind: {who: user.id}}}
        ---
        agent: {id: a, policies: [{effect: allow, operation: [notes.read, db.mine]}]}
    """)
    run = gateway.run("a", user="ann")
    assert "ann" in json.dumps(run.call("notes.read", {"path": "ben"}).result)
    assert run.call("db.mine", {"who": "b"}).result["rows"] == [[1]]
    assert "ben" not in json.dumps(run.call("notes.read", {"path": "ben"}).result)


def test_an_mcp_prompt_and_a_combined_schema_hide_it_too(write, folder):
    write("""
        tool:
          name: t
          owner: o
          adapter: mcp
          config: {command: [server]}
          operations:
            greet:
              action: read
              kind: prompt
              definition: {arguments: [{name: who}, {name: tone}]}
              parameters:
                allOf: [{properties: {who: {}}, required: [who]}, {properties: {tone: {}}}]
              bind: {who: user.id}
    """)
    operation = Project.load(folder).policy.registry.find("t.greet")
    assert convert.definition(operation, "")["arguments"] == [{"name": "tone"}]
    assert (list(Shape(operation.schema).properties), Shape(operation.schema).required) == (
        ["tone"],
        [],
    )


@pytest.mark.parametrize(
    ("bind", "problem"),
    [
        ("{customer: user.id}", 'no argument "customer"'),
        ("{text.inner: user.id}", "whole argument"),
        ("{by: alice}", "context.NAME"),
        ("{by: null}", "no value"),
    ],
)
def test_a_bind_that_cannot_work_fails_to_load(write, folder, bind, problem):
    write(
        SHOP.replace("OPEN", "false").replace("{customer_id: context.customer, by: user.id}", bind)
    )
    with pytest.raises(ProjectError, match=problem):
        Project.load(folder)


def test_cases_and_the_analyses_say_what_real_calls_do(shop, write, folder, cli):
    case = "{name: c, agent: clerk, operation: shop.orders, user: ann, context: {customer: 7}"
    write(
        f"cases: [{case}, expect: allow, normalized: {{customer_id: 7, by: ann}}}}]", "cases/c.yaml"
    )
    assert cli("test").exit_code == 0
    (route,) = json.loads(cli("who-can", "customer:42", "--json").stdout)["routes"]
    example = route["example"]
    run = shop.run("clerk", user=example["user"], context=example["context"])
    assert run.call("shop.orders").result["customer_id"] == 42

    def candidate(old, new):
        text = (folder / "reachgate.yaml").read_text().replace(old, new)
        return write(text, "../candidate/reachgate.yaml").parent

    unbound = candidate("customer_id: context.customer, ", "")
    assert json.loads(cli("diff", folder, unbound, "--json").stdout)["direction"] == "may widen"
    report = cli("backtest", candidate("context.customer", "context.other"), "--json").stdout
    assert "needs context.other" in report


def test_a_delegated_call_is_made_for_the_same_user(open_gateway):
    boss = """
---
tool: {name: agents, owner: alice, adapter: agents}
---
agent: {id: boss, model: "host:boss", policies: [{effect: allow, operation: "*"}]}
"""
    project = SHOP.replace("OPEN", "false").replace("id: clerk", "id: clerk\n  model: host:clerk")
    gateway = open_gateway(project + boss, functions=FUNCTIONS)

    def calls_once(name, arguments):
        turns = itertools.cycle([Turn(calls=[ToolCall("1", name, arguments)]), Turn(text="Done.")])

        async def model(prompt):
            return next(turns)

        return model

    gateway.add_model("boss", calls_once("agents__ask", {"agent": "clerk", "task": "Look."}))
    gateway.add_model("clerk", calls_once("shop__orders", {"by": "root"}))
    for user in ("ann", "ben"):
        assert gateway.run_agent("boss", "Go.", user=user, context={"customer": 7}).status == "done"
    made = traced(gateway, operation="shop.orders")
    assert [(call["user"], call["arguments"]["by"]) for call in made] == [
        ("ann",) * 2,
        ("ben",) * 2,
    ]


def test_an_idempotency_key_is_kept_apart_for_each_bound_value(shop):
    runs = [shop.standing_run("clerk", user="ann", context={"customer": n}) for n in (1, 2, 1)]
    outcomes = [run.call("shop.orders", idempotency_key="k") for run in runs]
    assert [each.result["customer_id"] for each in outcomes] == [1, 2, 1]
    assert outcomes[0].request_id == outcomes[2].request_id


@pytest.mark.parametrize("adapter", ["claude_code", "coding"])
def test_a_coding_agents_own_tools_cannot_be_bound(write, folder, adapter):
    read = "{Read: {bind: {file_path: user.id}}}"
    write(f"tool: {{name: t, owner: o, adapter: {adapter}, operations: {read}}}")
    with pytest.raises(ProjectError, match="nothing can be bound"):
        Project.load(folder)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("action: read", "action: read\n      secret: [by]"),
        ("id: clerk", "id: clerk\n  redact: {kinds: email}"),
    ],
)
def test_a_ticket_shows_a_hidden_bound_value_only_to_a_host(write, folder, old, new):
    write(SHOP.replace("OPEN", "false").replace(old, new))
    with serving(folder, functions=FUNCTIONS) as server:
        run = server.gateway.run("clerk", user="ann@corp.example", context={"customer": 7})
        key, path = server.gateway.run_key(run), "/api/v1/admit/shop.orders"
        refused = server.post(path, key)
        assert refused.status_code == 422 and "ann@" not in refused.text
        assert server.post("/api/v1/reach/shop.orders", key).status_code == 200
        ticket = server.post(path, server.key("host"), headers={"X-Reach-Run": run.id}).json()
        assert ticket["arguments"]["by"] == "ann@corp.example"
