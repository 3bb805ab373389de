"""Who sees and decides what. alice owns the bank, bob the helper, carol nothing; root is admin."""

import re

import pytest

from reachgate.admin import queries
from tests.server.shop import PROJECT, unique

FOR_AGENTS = (
    r"/api/v1/(reach|admit|complete|tools|whoami|runs/x/events|approvals/x/(state|call|admit))|/mcp"
)
FOR_CI = r"/api/v1/(revision|diff|backtest|publications(/x|/preview)?)"


def api(shop, who, method, path, json=None, **query):
    return shop.request(method, f"/api/v1{path}", shop.keys[who], json, params=query)


def held(shop):
    refund = {"amount": 500, "note": unique()}
    return refund, api(shop, "helper", "POST", "/reach/bank.refund", refund).json()["approval_id"]


def routes(shop):
    for path, methods in shop.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            yield method, re.sub(r"\{\w+\}", "x", path), bool(operation["security"])


def test_all_but_a_few_routes_need_a_key(shop):
    public = set()
    for method, path, needs_key in [*routes(shop), ("post", "/mcp", True), ("get", "/x", True)]:
        response = shop.request(method, path, None)
        assert (response.status_code == 401) == needs_key
        if needs_key:
            assert response.headers["WWW-Authenticate"].startswith("Bearer")
        elif "well-known" not in path:
            public.add(path)
    assert public == {"/healthz", "/readyz"}


@pytest.mark.parametrize("who", ["helper", "metrics", "ci"])
def test_an_agents_key_and_a_metrics_or_ci_key_govern_nothing(shop, who):
    key = shop.keys.get(who) or shop.key(who)
    stop = {"scope": "agent", "target": "idle"}
    grant = {"agent": "idle", "operation": "lab.echo", "duration": "1h", "reason": "why not"}
    bodies = {"/api/v1/runs": {"agent": "idle"}, "/api/v1/grants": grant}
    bodies["/api/v1/suspensions"] = stop
    bodies["/api/v1/explain"] = {"agent": "helper", "operation": "lab.echo"}
    params = {"delete /api/v1/suspensions": stop, "post /api/v1/runs/close": {"agent": "helper"}}
    bodies["/api/v1/teams/x/runs"] = bodies["/api/v1/agents/x/runs"] = {}
    for method, path, needs_key in routes(shop):
        if who == "ci" and re.fullmatch(FOR_CI, path):
            continue
        if needs_key and not re.match(FOR_AGENTS, path) and (who, path) != ("metrics", "/metrics"):
            query = params.get(f"{method} {path}")
            response = shop.request(method, path, key, bodies.get(path), params=query)
            assert response.status_code == 403, path


def test_a_ci_key_reaches_only_the_routes_for_publishing(shop):
    key, open_to_ci = shop.key("ci"), set()
    for method, path, needs_key in routes(shop):
        code = shop.request(method, path, key).status_code if needs_key else 403
        if code not in (403, 422):  # Routes that need a body are tried by the test above.
            open_to_ci.add(path.removeprefix("/api/v1"))
    assert open_to_ci == {"/whoami", "/revision", "/publications", "/publications/x"}


def test_an_approval_is_seen_by_its_owners_and_answered_by_its_approver(shop):
    refund, id = held(shop)
    for who, sees in [("alice", True), ("bob", True), ("root", True), ("carol", False)]:
        assert (id in [a["id"] for a in api(shop, who, "GET", "/approvals").json()]) == sees
        assert api(shop, who, "GET", f"/approvals/{id}").status_code == (200 if sees else 404)
    for who in ("bob", "carol", "helper"):
        for body in (None, {"by": "alice"}):
            code = 404 if (who, body) == ("carol", None) else 403
            for verb in ("approve", "reject"):
                assert api(shop, who, "POST", f"/approvals/{id}/{verb}", body).status_code == code
    assert api(shop, "host", "POST", f"/approvals/{id}/approve").status_code == 422
    assert api(shop, "idle", "GET", f"/approvals/{id}/state").status_code == 404
    assert api(shop, "helper", "GET", f"/approvals/{id}/state").json() == {"state": "pending"}
    assert api(shop, "alice", "POST", f"/approvals/{id}/approve").json()["approved_by"] == ["alice"]
    codes = [api(shop, "helper", "POST", "/reach/bank.refund", refund).status_code for _ in "12"]
    assert codes == [200, 202]


def test_an_owner_grants_what_a_denied_call_needed(shop):
    def call():
        return api(shop, "idle", "POST", "/reach/bank.balance", {"customer": "c-9"})

    path = f"/proposals/{call().json()['request_id']}"
    assert api(shop, "carol", "GET", path).status_code == 404
    terms = api(shop, "alice", "GET", path).json() | {"duration": "1h", "reason": "事故", "uses": 5}
    assert api(shop, "bob", "POST", "/grants", terms).status_code == 403
    grant = api(shop, "alice", "POST", "/grants", terms).json()
    assert (grant["given_by"], "c-9" in str(grant["rule"]["constraints"])) == ("alice", True)
    assert [api(shop, who, "GET", "/grants").json() for who in ("alice", "bob")] == [[grant], []]
    assert call().status_code == 200
    assert api(shop, "bob", "DELETE", f"/grants/{grant['id']}").status_code == 404
    assert api(shop, "alice", "DELETE", f"/grants/{grant['id']}").json()["revoked_by"] == "alice"
    assert call().status_code == 403


def test_an_owner_suspends_and_resumes_only_what_they_own(shop):
    stop = {"scope": "agent", "target": "helper"}
    assert api(shop, "alice", "POST", "/suspensions", stop).status_code == 403
    assert api(shop, "bob", "POST", "/suspensions", {"scope": "everything"}).status_code == 403
    assert api(shop, "bob", "POST", "/suspensions", stop).json()["by"] == "bob"
    assert api(shop, "helper", "POST", "/reach/lab.echo").json()["reason"] == "agent_suspended"
    assert [len(api(shop, who, "GET", "/suspensions").json()) for who in ("bob", "carol")] == [1, 0]
    assert api(shop, "alice", "DELETE", "/suspensions", **stop).status_code == 403
    assert api(shop, "bob", "DELETE", "/suspensions", **stop).status_code == 204
    assert api(shop, "helper", "POST", "/reach/lab.echo").status_code == 200


def test_with_no_people_a_key_still_reaches_only_what_its_holder_owns(serve):
    server = serve("agent: {id: helper, owner: bob}")
    stop = {"scope": "agent", "target": "helper"}
    for who, code in [("eve", 403), ("bob", 200)]:
        assert (
            server.post("/api/v1/suspensions", server.key("person", who), stop).status_code == code
        )


def test_a_run_is_for_its_agents_owner(shop):
    id = api(shop, "host", "POST", "/runs", {"agent": "helper", "request": "私事"}).json()["run_id"]
    for who, sees in [("bob", True), ("root", True), ("alice", False)]:
        assert ("私事" in api(shop, who, "GET", "/runs").text) == sees
        assert ("私事" in api(shop, who, "GET", f"/runs/{id}").text) == sees
    assert api(shop, "alice", "POST", f"/runs/{id}/close").status_code == 403
    assert api(shop, "bob", "POST", f"/runs/{id}/close").json()["closed_by"] == "bob"


@pytest.fixture
def used(serve, tools):
    server = serve(PROJECT, functions=tools.functions)
    server.keys = {name: server.key("person", name) for name in ("root", "alice", "bob", "carol")}
    server.keys |= {name: server.key("agent", name) for name in ("helper", "idle")}
    for number in range(3):
        api(server, "helper", "POST", "/reach/bank.refund", {"amount": number + 1})
        api(server, "helper", "POST", "/reach/lab.echo")
        api(server, "idle", "POST", f"/reach/made.up{number}")
    api(server, "idle", "POST", "/reach/bank.refund", {"amount": 9})
    return server


def test_the_trace_is_paged_and_shows_each_person_their_own(used, monkeypatch):
    def pages(who, **query):
        page = api(used, who, "GET", "/trace", limit=2, **query).json()
        rest = pages(who, **query | {"cursor": page["next"]}) if page["next"] else []
        return [(call["agent_id"], call["operation"]) for call in page["calls"]] + rest

    everything = pages("root")
    assert len(everything) == 10
    assert pages("root", order="newest") == everything[::-1]
    assert pages("alice") == [call for call in everything if call[1] == "bank.refund"]
    assert pages("bob", since="1h") == [call for call in everything if call[0] == "helper"]
    assert pages("carol") == pages("bob", agent="idle") == pages("root", until="2020-01-01") == []
    assert pages("alice", disposition="deny") == [("idle", "bank.refund")]
    monkeypatch.setattr(queries, "MAX_SCANNED", 1)
    assert pages("root") == everything
    assert "how long ago" in api(used, "root", "GET", "/trace", since="soon").json()["detail"]


def test_refusals_and_usage_show_only_what_one_owns(used):
    def refusals(who):
        groups = api(used, who, "GET", "/refusals").json()
        return {group["agent_id"]: group["operations"] for group in groups}

    assert refusals("root") == {"idle": {"?": 3, "bank.refund": 1}}
    assert (refusals("alice"), refusals("bob")) == ({"idle": {"bank.refund": 1}}, {})

    alice, bob = (
        api(used, who, "GET", "/usage", by="operation").json() for who in ("alice", "bob")
    )
    assert [(u["operation"], u["calls"], u["denied"]) for u in alice["uses"]] == [
        ("bank.refund", 3, 1)
    ]
    assert (alice["budgets"], [float(budget["used"]) for budget in bob["budgets"]]) == ([], [6])


def test_reload_says_what_is_wrong_and_the_last_good_project_stays(used, write):
    assert api(used, "bob", "POST", "/reload").status_code == 403
    assert api(used, "root", "POST", "/reload").json()["revision"]
    write("agent: {id: other, policys: []}", "agents/other.yaml")
    response = api(used, "root", "POST", "/reload")
    assert (response.status_code, "other.yaml:1:" in response.text) == (422, True)
    assert api(used, "helper", "POST", "/reach/lab.echo").status_code == 200
    assert "reachgate_project_loads 0.0" in used.get("/metrics", used.keys["root"]).text


def test_an_agents_key_completes_only_the_tickets_of_its_standing_run(shop):
    def complete(who, ticket):
        return api(shop, who, "POST", f"/complete/{ticket}", {"result": "x"}).status_code

    for opening in ({}, {"request": "Hello"}, {"request": "Hello", "standing": True}):
        key = api(shop, "host", "POST", "/runs", {"agent": "助手", **opening}).json()["key"]
        ticket = shop.post("/api/v1/admit/lab.echo", key, {}).json()["request_id"]
        assert [complete(who, ticket) for who in ("助手", "host")] == [404, 200]

    tickets = [api(shop, "助手", "POST", "/admit/lab.echo", {}).json()["request_id"] for _ in "12"]
    assert complete("助手", tickets[0]) == 200
    shop.gateway.close_standing_runs("助手")
    assert complete("助手", tickets[1]) == 200


def test_a_suspended_run_answers_no_repeat_and_a_closed_one_takes_nothing_more(shop):
    run = api(shop, "host", "POST", "/runs", {"agent": "helper"}).json()
    id, same_key = run["run_id"], {"Idempotency-Key": "k"}

    def repeat():
        return shop.post("/api/v1/reach/lab.echo", run["key"], {}, headers=same_key).json()

    first = repeat()
    shop.gateway.suspend("run", id, by="root")
    assert repeat()["reason"] == "agent_suspended"
    shop.gateway.lift("run", id, by="root")
    assert repeat()["request_id"] == first["request_id"]

    shop.gateway.close_run(id)
    assert repeat()["reason"] == "agent_suspended"
    for path, body in [
        (f"/runs/{id}/events", {"model": {"text": "x"}}),
        (f"/runs/{id}/events", {"request": "More"}),
        ("/runs", {"agent": "helper", "run_id": id}),
    ]:
        assert "closed for good" in api(shop, "host", "POST", path, body).json()["detail"]
