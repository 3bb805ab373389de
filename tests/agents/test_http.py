import asyncio
import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import reachgate
from reachgate.agents import scheduler
from tests.agents.fake_provider import chat
from tests.agents.support import Script, call, last_reply, project
from tests.server.serving import serving
from tests.support import eventually

TEAM = """
agent:
  id: clerk
  policies:
    - {effect: allow, operation: [shop.note, shop.look]}
    - {effect: ask, operation: shop.refund}
team: {id: desk, steps: [{agent: clerk}]}
"""
START = "/api/v1/teams/desk/runs"


@pytest.fixture
def serve(write, folder, shop):
    @contextlib.contextmanager
    def serve(turns, more=""):
        write(project(TEAM, f"agents: {{model: 'host:script'{more}}}"))
        with serving(folder, functions=shop.functions) as server:
            server.gateway.add_model("script", Script(clerk=turns))
            server.host = server.key("host")
            yield server

    return serve


def poll(server, location, status):
    def reached():
        task = server.get(location, server.host).json()
        return task["status"] == status and task

    return eventually(reached)


def test_a_team_runs_in_the_background_goes_on_once_approved_and_calls_back(
    serve, fake_provider, shop, monkeypatch
):
    monkeypatch.setattr(scheduler, "_POLL_SECONDS", 0.02)
    turns = [call("shop.note"), call("shop.refund", amount=5), last_reply]
    with serve(
        turns, f", callback: {{url: '{fake_provider.url}/hook', secret: s3cret-9x}}"
    ) as server:
        started = server.post(START, server.host, {"request": "Refund me."})
        assert started.status_code == 202
        location = started.headers["location"]
        held = poll(server, location, "pending")
        eventually(lambda: fake_provider.received)
        server.gateway.approve(held["approvals"][0], by="alice")
        done = poll(server, location, "done")
        assert (done["output"], done["participants"]) == ("done: refunded", ["clerk"])
        assert len(server.get(f"{location}/messages", server.host).json()) == 4
        assert server.post(f"{location}/resume", server.host).json() == done
        eventually(lambda: len(fake_provider.received) == 2)
    assert [sent.body["type"] for sent in fake_provider.received] == ["team.pending", "team.done"]
    assert fake_provider.received[1].body["data"] == done
    assert "webhook-signature" in fake_provider.received[1].headers
    assert shop.effects == [("note", ""), ("refund", 5)]


def test_only_a_host_or_an_admin_starts_or_reads_a_team(serve):
    with serve(["Hello."]) as server:
        location = server.post(START, server.key("person", "alice"), {}).headers["location"]
        agent = server.key("agent", "clerk")
        refused = [
            server.post(START, agent, {}),
            server.get(location, agent),
            server.get(f"{location}/messages", agent),
            server.post(f"{location}/resume", agent),
            server.post(START, server.host, {"callback": "http://127.0.0.1:1/"}),
            server.post("/api/v1/teams/dusk/runs", server.host, {}),
            server.get("/api/v1/team-runs/run_0", server.host),
        ]
        assert [answer.status_code for answer in refused] == [403] * 4 + [422, 404, 404]


def test_starts_are_bounded_and_idempotent_and_outlive_a_restart(
    serve, scripted_gateway, shop, monkeypatch
):
    monkeypatch.setattr(scheduler, "MAX_IN_BACKGROUND", 1)
    with serve([call("shop.note"), lambda prompt: asyncio.Event().wait()]) as server:
        first, again, other = (
            server.post(START, server.host, {}, headers={"Idempotency-Key": key}) for key in "aab"
        )
        assert first.json()["run_id"] == again.json()["run_id"]
        assert other.status_code == 429
        eventually(lambda: shop.effects)

    gateway = scripted_gateway(None, Script(clerk=[last_reply]))
    following = asyncio.run_coroutine_threadsafe(
        gateway.scheduler.follow(), gateway.pipeline.loop_thread.loop
    )
    assert eventually(lambda: gateway.task(first.json()["run_id"]).output) == "done: noted"
    following.cancel()
    assert shop.effects == [("note", "")]


def test_function_calling_works_on_a_remote_gateway(serve):
    with serve([]) as server, reachgate.Gateway.connect(server.url, server.host) as remote:
        run = remote.run("clerk", request="Any tea?")
        assert run.tools("openai") == server.gateway.run("clerk").tools("openai")
        replies = run.handle(chat(True), "openai")
        statuses = {r["tool_call_id"]: json.loads(r["content"])["status"] for r in replies}
        assert statuses == {"a": "done", "b": "pending"}


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize(("method", "name"), [("run_team", "desk"), ("run_agent", "clerk")])
def test_a_program_runs_teams_and_agents_alike_on_a_server(serve, shop, is_remote, method, name):
    turns = [call("shop.note"), call("shop.refund", amount=5), last_reply]
    with serve(turns) as server, reachgate.Gateway.connect(server.url, server.host) as remote:
        gateway, seen = remote if is_remote else server.gateway, []
        run = getattr(gateway, method)
        held = run(name, "退款", context={"customer": 7}, watch=seen.append)
        assert (held.status, held) == ("pending", server.gateway.task(held.run_id))
        assert (seen[-1].run_id, seen[-1].status) == (held.run_id, "pending")
        gateway.approve(held.approvals[0], by="alice")
        done = asyncio.run(gateway.aresume_task(held.run_id))
        assert (done.output, done) == ("done: refunded", gateway.task(held.run_id))
        assert gateway.messages(held.run_id)[0]["content"] == "退款"
        assert remote.request("GET", f"/runs/{held.run_id}")["context"] == {"customer": 7}

        server.gateway.add_model("other", Script(clerk=["From another model."]))
        assert run(name, model="host:other").output == "From another model."
        with pytest.raises(reachgate.Misuse, match=f'Did you mean "{name}"'):
            run(name + "s")
        with pytest.raises(reachgate.Misuse, match="A mode is"):
            gateway.run_team("desk", mode="并行")
    assert shop.effects == [("note", ""), ("refund", 5)]


def test_an_agent_cannot_start_itself_with_a_request_of_its_own(serve):
    with serve(["Hello."]) as server:
        key = server.key("agent", "clerk")
        assert server.post("/api/v1/agents/clerk/runs", key, {"request": "x"}).status_code == 403
        assert server.post("/api/v1/agents/team:desk/runs", server.host, {}).status_code == 404


def test_a_wait_that_outlasts_the_server_names_the_run(serve, monkeypatch):
    monkeypatch.setattr("reachgate.agents.remote.MAX_OUTAGE_SECONDS", 0)
    seen = []
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as later:
        with serve([lambda prompt: asyncio.Event().wait()]) as server:
            remote = later.enter_context(reachgate.Gateway.connect(server.url, server.host))
            waiting = pool.submit(remote.run_team, "desk", watch=seen.append)
            eventually(lambda: seen)
        with pytest.raises(reachgate.StoreUnavailable, match=seen[0].run_id):
            waiting.result()
