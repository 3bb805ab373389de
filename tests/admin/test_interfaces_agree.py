"""The command line, the HTTP API and the console agree with each other, and with real calls."""

import ast
import json
import re
import time
from datetime import timedelta
from pathlib import Path

import pytest

import reachgate
from tests.console.desk import PROJECT, text_of
from tests.support import json_lines, stored_bytes

CREDENTIAL = "sk-live-7Hq29ZxVb41mPe"
WITH_CREDENTIAL = f"""{PROJECT}---
tool:
  name: shop
  owner: payments
  adapter: http
  config:
    url: http://127.0.0.1:9
    auth: {{type: bearer, token: "${{env:SHOP_TOKEN}}"}}
  operations:
    orders: {{action: read, path: /orders}}
"""
PUBLISHED = "settings: {source: published}\n"


def test_the_command_line_and_the_server_never_touch_the_store():
    root = Path(reachgate.__file__).parent
    uses = [
        f"{path.relative_to(root)}:{node.lineno}"
        for package in ("cli", "server")
        for path in (root / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute) and node.attr in ("store", "_store")
    ]
    assert uses == []


def test_explain_agrees_with_a_real_call_on_grants_and_suspensions(serve, cli):
    server = serve()
    gateway, bob, arguments = server.gateway, server.person("bob"), {"customer": "c-2"}
    call = {"agent": "helper", "operation": "bank.balance"}

    def reason():
        by_command = json.loads(
            cli("explain", *call.values(), json.dumps(arguments), "--json").stdout
        )
        by_route = server.post("/api/v1/explain", bob.key, {**call, "arguments": arguments}).json()
        page = text_of(bob.post("/reach/try", **call, arguments=json.dumps(arguments)))
        real = gateway.run("helper").call("bank.balance", arguments)
        for explained in (by_command, by_route):
            assert (explained["reason"], explained["message"]) == (real.reason, real.message)
        assert (by_command["rules"], by_command["rule"]) == (by_route["rules"], by_route["rule"])
        assert real.message in page
        assert ("Decision Allow" in page) == (real.status == "done")
        return real.reason

    assert reason() == "no_matching_allow"
    grant = gateway.grant(**call, duration="1h", by="alice", reason="An audit")
    assert reason() == "allowed"
    for target in (("agent", "helper"), ("operation", "bank.balance"), ("everything",)):
        gateway.suspend(*target, by="root")
        assert reason() in ("agent_suspended", "disabled")
        gateway.lift(*target, by="root")
    gateway.suspend("agent", "助手", by="root")
    assert reason() == "allowed"
    for other_time in ("2001-01-01", "2099-01-01"):
        assert cli("explain", *call.values(), json.dumps(arguments), "--at", other_time).exit_code
    gateway.revoke(grant.id, by="alice")
    assert reason() == "no_matching_allow"


def test_explain_is_only_for_an_owner(serve):
    server = serve()
    carol, call = server.person("carol"), {"agent": "helper", "operation": "bank.balance"}
    assert server.post("/api/v1/explain", carol.key, call).status_code == 403
    assert carol.post("/reach/try", **call).status_code == 403


def test_explain_makes_no_store_and_goes_on_without_one(cli, write, folder):
    words = "explain", "helper", "notes.read", '{"name": "a"}'
    write(PROJECT)
    assert (cli(*words).exit_code, cli(*words).stderr) == (0, "")
    assert not (folder / ".reachgate").exists()

    (folder / ".reachgate").mkdir()
    write('settings: {database: "${env:NOT_SET_ANYWHERE}"}\n' + PROJECT)
    result = cli(*words)
    assert result.exit_code == 0 and "the store cannot be read" in result.stderr


def test_explain_with_live_uses_the_published_revision(cli, write):
    words = "explain", "helper", "bank.balance", '{"customer": "c-1"}'
    write(PUBLISHED + PROJECT)
    publish(cli, "alice", "root")
    write(PUBLISHED + PROJECT.replace("c-1", "c-9"))
    assert (cli(*words).exit_code, cli(*words, "--live").exit_code) == (1, 0)


def publish(cli, *approvers):
    id = json.loads(cli("publish", "--as", "bob", "--json").stdout)["id"]
    for name in approvers:
        cli("revisions", "approve", id, "--as", name)
    return id


def test_every_reason_and_note_is_stored_without_credentials(
    serve, cli, write, folder, monkeypatch
):
    monkeypatch.setenv("SHOP_TOKEN", CREDENTIAL)
    server, text = serve(PUBLISHED + WITH_CREDENTIAL), PUBLISHED + WITH_CREDENTIAL
    marks = []

    def said():
        marks.append(f"reason-{len(marks)}:")
        return f"{marks[-1]} {CREDENTIAL}"

    def submit(limit):
        write(text.replace("max: 100", f"max: {limit}"))
        return json.loads(cli("publish", "--as", "bob", "--note", said(), "--json").stdout)["id"]

    first = submit(100)
    for name in ("alice", "root"):
        cli("revisions", "approve", first, "--as", name, "--reason", said())
    server.gateway.reload()
    root, host = server.person("root"), server.key("host")
    root.post(f"/revisions/{submit(200)}/reject", reason=said())
    cli("revisions", "reject", submit(300), "--as", "root", "--reason", said())
    root.post(f"/revisions/{submit(400)}/approve", reason=said())
    cli("rollback", "--as", "root", "--reason", said())
    cli("key", "create", "--host", "--note", said())

    held = [
        server.gateway.run("helper").call("bank.refund", {"amount": n}) for n in (500, 501, 502)
    ]
    cli("reject", held[0].approval_id, "--as", "alice", "--reason", said())
    server.post(f"/api/v1/approvals/{held[1].approval_id}/reject", root.key, {"reason": said()})
    root.post(f"/approvals/{held[2].approval_id}/approve", reason=said())
    cli("grant", "helper", "bank.balance", "--for", "1h", "--as", "alice", "--reason", said())
    cli("suspend", "bank.refund", "--as", "root", "--reason", said())
    server.post(
        "/api/v1/suspensions", host, {"scope": "everything", "by": "root", "reason": said()}
    )
    root.post("/agents/helper/suspend", reason=said())

    stored = stored_bytes(folder)
    assert [mark for mark in marks if f"{mark} ***".encode() not in stored] == []
    assert CREDENTIAL.encode() not in stored


@pytest.fixture
def in_new_york(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        yield
    time.tzset()


def test_times_are_in_the_projects_zone_everywhere(serve, cli, clock, in_new_york):
    clock.now = clock.now.replace(hour=20, minute=0, second=0)
    server = serve("settings: {timezone: Asia/Shanghai}\n" + PROJECT, clock=clock)
    id = server.gateway.run("helper").call("notes.read", {"name": "a"}).request_id
    root, shanghai = server.person("root"), server.gateway.project.policy.zone
    day = f"{clock.now.astimezone(shanghai):%Y-%m-%d}"

    for since, expected in ((f"{day}T03:59", [id]), (f"{day}T04:01", [])):
        by_command = json_lines(cli("trace", "--since", since, "--until", day, "--json").stdout)
        by_route = server.get("/api/v1/trace", root.key, params={"since": since, "until": day})
        assert by_command == by_route.json()["calls"]
        assert [call["request_id"] for call in by_command] == expected
    assert f"{day} 04:00:00" in cli("trace").stdout
    assert "04:00:00" in root.read(f"/calls/{id}")


def test_with_no_zone_set_the_command_line_uses_this_machines(
    open_gateway, cli, clock, in_new_york
):
    clock.now = clock.now.replace(hour=20, minute=0, second=0)
    open_gateway(PROJECT, clock=clock).run("helper").call("bank.balance", {"customer": "c-2"})
    assert " 15:00:00" in cli("trace", "--since", f"{clock.now:%Y-%m-%d}T14:59").stdout


@pytest.mark.parametrize("person", ["root", "alice", "bob", "carol"])
def test_a_person_can_do_the_same_things_through_each(serve, cli, person):
    server = serve()
    gateway, browser = server.gateway, server.person(person)

    amounts = iter(range(500, 600))

    def held():
        return gateway.run("helper").call("bank.refund", {"amount": next(amounts)}).approval_id

    def granted():
        return gateway.grant("helper", "bank.balance", duration="1h", by="root", reason="x").id

    def api(method, path, body=None):
        return server.request(method, f"/api/v1{path}", browser.key, body).status_code == 200

    def command(*words):
        return cli(*words, "--as", person).exit_code == 0

    def form(path):
        return browser.post(path, reason="Checked").status_code == 303

    may_approve = {
        command("approve", held()),
        api("POST", f"/approvals/{held()}/approve"),
        form(f"/approvals/{held()}/approve"),
    }
    may_revoke = {
        command("revoke", granted()),
        api("DELETE", f"/grants/{granted()}"),
        form(f"/grants/{granted()}/revoke"),
    }
    may_suspend = {
        command("suspend", "helper"),
        api("POST", "/suspensions", {"scope": "agent", "target": "helper"}),
        form("/agents/helper/suspend"),
    }
    assert may_approve == may_revoke == {person in ("root", "alice")}
    assert may_suspend == {person in ("root", "bob")}


def test_standing_runs_are_closed_by_their_agents_owner(serve, cli):
    server = serve()

    def standing_run():
        path, key = "/api/v1/reach/notes.read", server.key("agent", "helper")
        return server.post(path, key, {"name": "a"}).json()["run_id"]

    def close(person):
        return server.post("/api/v1/runs/close?agent=helper", server.key("person", person))

    first = standing_run()
    assert close("alice").status_code == 403
    assert cli("runs", "close", "--agent", "helper", "--as", "alice").exit_code == 2
    assert close("bob").json() == {"closed": [first]}
    second = standing_run()
    closed = cli("runs", "close", "--agent", "helper", "--as", "bob", "--json")
    assert json.loads(closed.stdout) == {"closed": [second]}


def test_review_moves_alike_by_command_and_by_console(serve, cli, write):
    server = serve(PUBLISHED + PROJECT)
    publish(cli, "alice", "root")
    server.gateway.reload()
    people = {name: server.person(name) for name in ("alice", "bob", "carol")}

    def by_command(id, name):
        cli("revisions", "approve", id, "--as", name)

    def by_console(id, name):
        people[name].post(f"/revisions/{id}/approve")

    for limit, approve in ((200, by_command), (300, by_console)):
        write(PUBLISHED + PROJECT.replace("max: 100", f"max: {limit}"))
        id, states = publish(cli), []
        for name in ("bob", "carol", "alice"):
            approve(id, name)
            states.append(json.loads(cli("revisions", "show", id, "--json").stdout)["state"])
        assert states == ["pending", "pending", "live"]
        server.gateway.reload()
        assert re.search(
            rf"Widens helper bank.refund.*{limit}", people["alice"].read(f"/revisions/{id}")
        )


def test_the_trace_of_observed_calls_is_the_same_by_command_and_by_route(serve, cli, clock):
    until = f"{clock.now + timedelta(days=2):%Y-%m-%d}"
    text = PROJECT.replace("  id: helper\n", f"  id: helper\n  observe_until: {until}\n")
    server = serve(text.replace("    - {effect: allow, operation: notes.read}\n", ""), clock=clock)
    run = server.gateway.run("helper")
    observed = run.call("notes.read", {"name": "a"})
    run.call("bank.balance", {"customer": "c-1"})

    by_route = server.get("/api/v1/trace?observed=true", server.key("host")).json()["calls"]
    assert by_route == json_lines(cli("trace", "--observed", "--json").stdout)
    assert [call["request_id"] for call in by_route] == [observed.request_id]
