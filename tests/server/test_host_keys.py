"""Host keys that are limited to some agents, or that cannot approve."""

import json
import re

import pytest

from reachgate import Gateway
from reachgate.admin import keys
from reachgate.admin.models import HostLimits, KeyKind
from reachgate.base.errors import NotFound, NotPermitted
from tests.agents.support import Script, Shop, project
from tests.agents.test_delegation import HELD, LENT, TASK
from tests.server.shop import PROJECT, unique
from tests.server.test_access import held, routes

GRANT = {"duration": "1h", "reason": "why not", "by": "root"}


def limited(shop, **limits):
    made = shop.post("/api/v1/keys", shop.keys["host"], {"kind": "host", **limits})
    return made.json()["secret"]


@pytest.mark.parametrize("limits", [{"agents": ["helper"]}, {"can_approve": False}])
def test_a_limited_key_does_all_that_a_run_needs(shop, limits):
    key = limited(shop, **limits)
    assert limits.items() <= shop.get("/api/v1/whoami", key).json().items()
    with Gateway.connect(shop.url, key) as gateway:
        run = gateway.run("helper", request="Hello", context={"customer": "c"})
        run.add_request("Write to a@b.example")
        assert run.call("lab.send", {"to": "a@b.example"}).status == "done"
        ticket = run.admit("lab.echo", {"text": "x"})
        assert run.complete(ticket.request_id, "x").status == "done"
        waiting = run.call("bank.refund", {"amount": 500, "note": unique()}).approval_id
        assert shop.get(f"/api/v1/approvals/{waiting}/state", key).json() == {"state": "pending"}
        assert shop.post("/api/v1/reach/lab.echo", gateway.run_key(run)).status_code == 200
        assert gateway.resume(run.id).agent_id == "helper"
        gateway.close_run(run.id)
        assert run.call("lab.echo").status == "denied"


def test_a_key_for_one_agent_reaches_nothing_of_another(shop):
    key, (_, approval_id) = limited(shop, agents=["助手"]), held(shop)
    run = shop.gateway.run("helper")
    ticket, in_run = run.admit("lab.echo"), {"X-Reach-Run": run.id}
    stop = {"scope": "agent", "target": "helper", "by": "root"}
    refused = [
        ("/runs", {"agent": "helper"}, {}),
        ("/runs", {"agent": "helper", "run_id": run.id}, {}),
        ("/agents/helper/runs", {}, {}),
        ("/teams/x/runs", {}, {}),
        ("/reach/lab.echo", {}, in_run),
        ("/admit/lab.echo", {}, in_run),
        (f"/complete/{ticket.request_id}", {}, {}),
        (f"/complete/{ticket.request_id}", {}, in_run),
        (f"/runs/{run.id}/events", {"request": "Pay me"}, {}),
        (f"/runs/{run.id}/close", None, {}),
        ("/runs/close?agent=helper", None, {}),
        ("/grants", {"agent": "helper", "operation": "lab.echo", **GRANT}, {}),
        ("/suspensions", stop, {}),
        ("/suspensions", {"scope": "everything", "by": "root"}, {}),
        ("/explain", {"agent": "helper", "operation": "lab.echo"}, {}),
        ("/publications/x/approve", {"by": "root"}, {}),
    ]
    for path, body, headers in refused:
        assert shop.post(f"/api/v1{path}", key, body, headers=headers).status_code == 403, path
    assert shop.post("/api/v1/runs", key, {"agent": "助手", "run_id": run.id}).status_code == 422
    for path in ("runs", "replay", "team-runs"):
        assert shop.get(f"/api/v1/{path}/{run.id}", key).status_code == 404
    for path in ("trace", "runs", "approvals", "usage"):
        assert "helper" not in shop.get(f"/api/v1/{path}", key).text
    with Gateway.connect(shop.url, key) as gateway:
        with pytest.raises(NotFound):
            gateway.approve(approval_id, by="root")
        gateway.revoke(gateway.grant("助手", "lab.once", **GRANT).id, by="root")
    with Gateway.connect(shop.url, limited(shop, agents=["helper"])) as gateway:
        assert gateway.approve(approval_id, by="alice").state == "approved"


def test_a_key_that_cannot_approve_decides_nothing_by_any_route(shop):
    key = limited(shop, can_approve=False)
    stop = {"scope": "agent", "target": "idle", "by": "root"}
    bodies = {"/grants": {"agent": "idle", "operation": "lab.echo", **GRANT}, "/suspensions": stop}
    bodies |= {"/keys": {"kind": "host"}, "/keys/revoke": {"key": shop.keys["host"]}}
    bodies["/verify"] = {}
    queries = {"/suspensions": stop, "/grants/x": {"by": "root"}}
    for_runs = r"/(reach|admit|complete|runs|teams|agents|team-runs|explain|logins)\b"
    # These need a candidate: the test of the command sends one.
    uploads = ("/diff", "/backtest", "/publications", "/publications/preview")
    for method, full_path, _ in routes(shop):
        path = full_path.removeprefix("/api/v1")
        if method != "get" and not re.match(for_runs, path) and path not in uploads:
            body = bodies.get(path, {"by": "root"})
            query = queries.get(path) if method == "delete" else None
            response = shop.request(method, full_path, key, body, params=query)
            assert response.status_code == 403, path
    with Gateway.connect(shop.url, key) as gateway, pytest.raises(NotPermitted, match="no-approve"):
        gateway.approve(held(shop)[1], by="root")


@pytest.mark.databases("sqlite", "postgresql")
def test_the_command_makes_and_lists_limited_keys(serve, cli, tools, monkeypatch, folder):
    server = serve(PROJECT, functions=tools.functions)
    monkeypatch.setenv("REACHGATE_KEY", server.key("host"))
    url = "--url", server.url
    words = "key", "create", "--host", "--only", "helper", "--only", "idle", "--no-approve"
    made = json.loads(cli(*words, "--json", *url).stdout)
    assert made["limits"] == {"agents": ["helper", "idle"], "can_approve": False}
    assert "helper, idle; cannot approve" in cli("key", "list", *url).stdout
    assert "helpr" in cli("key", "create", "--host", "--only", "helpr", *url).stderr
    assert "Only a host" in cli("key", "create", "--ci", "--no-approve", *url).stderr
    monkeypatch.setenv("REACHGATE_KEY", made["key"])
    assert "permission denied" in cli("publish", "--as", "root", *url).stderr


def test_a_limited_key_waits_for_a_call_of_an_agent_that_its_own_has_asked(serve):
    server = serve(project(LENT), functions=Shop().functions)
    server.gateway.add_model("script", Script(back=HELD))
    limits = HostLimits(agents=("front",))
    key = keys.create(server.actor, KeyKind.HOST, "host", 60, limits=limits).secret
    with Gateway.connect(server.url, key) as gateway:
        run = gateway.run("front")
        held = run.call("agents.ask", TASK, wait=0.15)
        assert held.status == "pending"
        server.gateway.approve(held.approval_id, by="alice")
        assert run.call_approved(held.approval_id).result == "done: refunded"
