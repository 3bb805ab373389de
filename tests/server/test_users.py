"""Giving a user, and finding runs, calls and approvals by user and context, at every front."""

import json

import pytest

from reachgate import Gateway, Misuse, NotPermitted
from tests.console.desk import Person
from tests.support import json_lines

PROJECT = """
people: {alice: {}, bob: {}, carol: {}, root: {admin: true}}
tool:
  name: shop
  owner: alice
  adapter: python
  operations:
    look: {action: read, parameters: {properties: {who: {}}}, bind: {who: user.id}}
    buy: {action: write, parameters: {type: object}}
agent:
  id: clerk
  owner: bob
  policies:
    - {effect: allow, operation: shop.look, when: {user: {groups: {not: barred}}}}
    - {effect: ask, operation: shop.buy, approvers: [user]}
  limits: [{operation: shop.look, rate: 2/day, per: user.id}]
"""
FUNCTIONS = {"shop.look": lambda who: who, "shop.buy": lambda: "bought"}
RUNS = {
    "ann": {"tenant": "acme", "n": 7},
    "Ann": {"tenant": "ACME", "n": "7", "note": '{"tenant":"acme",'},
    "carol": {"tenant": "acme2", "n": 77, "nul": "\0"},
}


@pytest.fixture
def server(serve):
    server = serve(PROJECT, functions=FUNCTIONS)
    for user, context in RUNS.items():
        server.gateway.run("clerk", user=user, context=context).call("shop.buy")
    return server


@pytest.mark.databases
@pytest.mark.parametrize("style", ["mask", "partial", "token"])
def test_a_listing_finds_a_nested_entry_but_not_a_redacted_one(open_gateway, cli, style):
    redact = f"  redact: {{kinds: phone, as: {style}}}\n"
    gateway = open_gateway(PROJECT + redact, functions=FUNCTIONS)
    for user, n in ("ann", 7), ("carol", 77):
        context = {"who": {"id": n, "tel": 13800138000 + n}, "tags": ["all", f"团{n}"], "id": 1}
        gateway.run("clerk", user=user, context=context).call("shop.buy")
    for entry, expected in {
        **dict.fromkeys(("who.id=7", "tags=团7"), "ann"),
        **dict.fromkeys(("tel=13800138007", "who.tel=13800138007"), ""),
        **dict.fromkeys(("who.id=1", "ho.id=7", "tags=团", "tel=13800138008", "who=7"), ""),
        "tags=all": "ann carol",
    }.items():
        for listing in gateway.runs, gateway.approvals:
            found = listing(context=dict([entry.split("=")]))
            assert sorted(each.user.id for each in found) == expected.split(), entry
        shown = cli("trace", "--context", entry, "--json").stdout
        assert [call["user"] for call in json_lines(shown)] == expected.split()
        assert "13800138007" not in shown


@pytest.mark.databases
def test_runs_calls_and_approvals_are_found_by_user_and_context(server, cli):
    key = server.key("host")
    with Gateway.connect(server.url, key) as host:
        for user, context, expected in [
            ("ann", {}, {"ann"}),
            (None, {"tenant": "acme"}, {"ann"}),
            (None, {"n": 7}, {"ann", "Ann"}),
            ("Ann", {"n": "7"}, {"Ann"}),
            ("carol", {"tenant": "acme"}, set()),
        ]:
            for gateway in (server.gateway, host):
                for listing in (gateway.runs, gateway.approvals):
                    assert {
                        each.user.id for each in listing(user=user, context=context)
                    } == expected
            pairs = [f"{name}={value}" for name, value in context.items()]
            page = host.request("GET", "/trace", user=user, context=pairs)
            assert {call["user"] for call in page["calls"]} == expected
            assert all(call["context"] == RUNS[call["user"]] for call in page["calls"])
        with pytest.raises(Misuse, match="KEY=VALUE"):
            host.request("GET", "/trace", context="tenant")
    only = "--user", "ann", "--context", "tenant=acme"
    (call,) = json_lines(cli("trace", *only, "--json").stdout)
    for words in (
        ("trace", *only),
        ("runs", *only),
        ("approvals", *only),
        ("replay", call["run_id"]),
    ):
        shown = cli(*words).stdout
        assert ("ann" in shown, "carol" in shown) == (True, False), words


def test_a_tools_owner_sees_the_user_but_not_the_context(server):
    def trace(person, **query):
        return server.get("/api/v1/trace", server.key("person", person), params=query).json()[
            "calls"
        ]

    assert [(call["user"], call["context"]) for call in trace("alice")] == [(u, {}) for u in RUNS]
    assert [len(trace(name, context="tenant=acme")) for name in ("alice", "bob")] == [0, 1]


def test_the_console_shows_and_filters_and_a_user_answers_their_own_request(server):
    with Person(server, "root") as root, Person(server, "carol") as carol:
        for page in ("runs", "calls", "approvals"):
            for query in ("user=carol", "context=tenant%3Dacme2"):
                text = root.http.get(f"/console/{page}?{query}").text
                assert ('"id">carol<' in text, '"id">ann<' in text) == (True, False), (page, query)
        (own,) = server.gateway.approvals(user="carol")
        listed = carol.http.get("/console/approvals").text
        assert [each.id in listed for each in server.gateway.approvals()] == [True, False, False]
        assert f"{own.id}/approve" in carol.http.get(f"/console/approvals/{own.id}").text
        assert f"{own.id}/approve" not in root.http.get(f"/console/approvals/{own.id}").text


def test_a_limit_is_kept_for_each_user(server):
    calls = [server.gateway.run("clerk", user=u).call("shop.look") for u in ("a", "a", "b", "a")]
    assert [call.reason for call in calls] == ["allowed"] * 3 + ["rate_limited"]


def test_explain_takes_a_user_or_a_run(server, cli):
    def explain(*words):
        return json.loads(cli("explain", "clerk", "shop.look", *words, "--json").stdout)

    run = server.gateway.run("clerk", user="ben")
    assert explain("--user", "ann")["arguments"] == {"who": "ann"}
    assert explain("--run", run.id)["arguments"] == {"who": "ben"}
    assert explain("--user", '{"id": "ann", "groups": ["barred"]}')["verdict"] == "deny"
    assert "not valid JSON" in cli("explain", "clerk", "shop.look", "--user", "{ann").output
    body = {"agent": "clerk", "operation": "shop.look", "user": "ann"}
    assert server.post("/api/v1/explain", server.key("host"), body).json()["verdict"] == "allow"
    cli("call", "clerk", "shop.buy", "--user", "dan")
    assert len(server.gateway.approvals(user="dan")) == 1


def test_only_a_host_gives_a_user_and_a_run_never_changes_it(server):
    with (
        Gateway.connect(server.url, server.key("agent", "clerk")) as agent,
        pytest.raises(NotPermitted),
    ):
        agent.run("clerk", user="ann")
    admin, host = server.key("person", "root"), server.key("host")
    assert server.post("/api/v1/agents/clerk/runs", admin, {"user": "ann"}).status_code == 403
    for run in (server.gateway.run("clerk", user="ann"), server.gateway.run("clerk")):
        body = {"agent": "clerk", "run_id": run.id, "user": "ben"}
        assert "keeps the user" in server.post("/api/v1/runs", host, body).text
