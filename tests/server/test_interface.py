"""Every method of `Gateway`, in its blocking and async forms, embedded and connected."""

import asyncio
import inspect
import re
import subprocess
import sys
import threading
import uuid
from datetime import UTC, timedelta
from decimal import Decimal

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import reachgate
from reachgate import (
    Gateway,
    Misuse,
    NotFound,
    NotPermitted,
    ProjectError,
    ReachgateError,
    Run,
    Task,
    ToolCall,
    Turn,
)
from reachgate.api import MAX_THREADS
from reachgate.base.threads import running_loop
from reachgate.gateway import observers
from reachgate.gateway.runtime.loop import LoopThread
from reachgate.gateway.runtime.provider import PolicyProvider
from reachgate.store.engine.store import Store
from tests.server.serving import serving
from tests.server.shop import PROJECT, Tools, unique

TEAM = """---
settings: {agents: {model: "host:refunder"}}
team: {id: desk, steps: [{agent: helper}]}
"""
REFUND = {"amount": 500}
SCENARIOS = {}


def blocking_methods(class_):
    names = {name for name, _ in inspect.getmembers(class_, callable) if name[0] != "_"}
    return sorted(name for name in names if not inspect.iscoroutinefunction(getattr(class_, name)))


def covers(*names):
    """Register a scenario for these methods. The test checks that it really calls them."""

    def register(scenario):
        SCENARIOS[scenario] = set(names)
        return scenario

    return register


async def refunder(prompt):
    if prompt.rounds:
        return Turn(prompt.rounds[-1].replies[0]["status"])
    return Turn(calls=[ToolCall(None, "bank.refund", REFUND)])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interface")
    (folder / "reachgate.yaml").write_text(PROJECT + TEAM, encoding="utf-8")
    functions = Tools().functions
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("REACHGATE_DATABASE", raising=False)
        with serving(folder, functions=functions) as server:
            server.folder, server.functions, server.host = folder, functions, server.key("host")
            server.gateway.add_model("refunder", refunder)
            yield server


@pytest.fixture(scope="module")
def gateways(server):
    with (
        Gateway.open(server.folder, functions=server.functions) as embedded,
        Gateway.connect(server.url, server.host) as connected,
    ):
        embedded.add_model("refunder", refunder)
        yield {"embedded": embedded, "connected": connected}


class Driver:
    """Calls a gateway's methods in one form, from a running event loop, and notes their names."""

    def __init__(self, gateway, kind, form, used):
        self.gateway, self.kind, self.form, self.used = gateway, kind, form, used

    def __getattr__(self, name):
        async def call(*args, **kwargs):
            if self.form == "blocking":
                return getattr(self.gateway, name)(*args, **kwargs)
            asyncio.current_task().set_name("must not block")
            return await getattr(self.gateway, f"a{name}")(*args, **kwargs)

        self.used.add(name)
        return lambda *args, **kwargs: asyncio.run(call(*args, **kwargs))


@pytest.fixture
def no_blocking(monkeypatch):
    """Fail if an async form waits for the store, the files or the network on its caller's loop."""

    def guard(class_, name):
        original = getattr(class_, name)

        def guarded(*args, **kwargs):
            task = running_loop() and asyncio.current_task()
            assert not task or task.get_name() != "must not block", f"{name} blocked the loop"
            return original(*args, **kwargs)

        monkeypatch.setattr(class_, name, guarded)

    for class_, names in {
        Store: ["read", "write", "prepare", "close"],
        LoopThread: ["block", "close"],
        PolicyProvider: ["current", "reload"],
    }.items():
        for name in names:
            guard(class_, name)


@covers("open", "connect", "close")
def opening_and_closing(gateway, server):
    opened = gateway.open(server.folder, functions=server.functions)
    for new in opened, gateway.connect(server.url, server.host):
        assert type(new) is Gateway
        driver = Driver(new, gateway.kind, gateway.form, gateway.used)
        run = driver.run("helper")
        driver.close()
        driver.close()
        for use in driver.approvals, run.offers, lambda d=driver: d.run("helper"):
            with pytest.raises(Misuse, match="closed"):
                use()


@covers("run", "resume", "runs", "close_run")
def runs(gateway, server):
    run = gateway.run("helper", request="Write to bob", context={"customer": "c-1"})
    assert gateway.resume(run.id).call("lab.send", {"to": "bob"}).run_id == run.id
    assert gateway.runs("helper", limit=1)[0].context == {"customer": "c-1"}
    assert gateway.runs(limit=5000) == server.gateway.runs(limit=5000)
    assert gateway.close_run(run.id) is None
    assert run.call("lab.echo").status == "denied"
    with pytest.raises(NotFound):
        gateway.resume("run_0")


@covers("standing_run", "close_standing_runs")
def standing_runs(gateway, server):
    first = gateway.standing_run("helper").id
    assert gateway.standing_run("helper").id == first
    assert gateway.close_standing_runs("helper") == [first]
    assert gateway.standing_run("helper").id != first


@covers("erase")
def erasures(gateway, server):
    run = gateway.run("helper", request="Hello", context={"erased": 1})
    terms = {"context": {"erased": 1}, "by": "root"}
    assert (gateway.erase(**terms).runs, gateway.erase(**terms).id) == (1, None)
    assert gateway.erase(**terms, reason="Asked", confirm=True).complete
    assert run.call("lab.echo").status == "denied"
    for bad in ({}, {"context": {"erased": None}}, {"user": " "}):
        with pytest.raises(Misuse):
            gateway.erase(by="root", **bad)


@covers("run_key", "identity")
def keys(gateway, server):
    assert gateway.identity() == ("host", "host", None)
    run = gateway.run("helper")
    with Gateway.connect(server.url, gateway.run_key(run, expires_in="1h")) as other:
        assert other.identity() == ("run", "helper", run.id)
    gateway.close_run(run.id)
    with pytest.raises(Misuse, match="closed for good"):
        gateway.run_key(run)


@covers("approvals", "approval", "approve", "reject")
def approvals(gateway, server):
    run = gateway.run("helper", request=unique())
    id = run.call("bank.refund", REFUND).approval_id
    assert gateway.approval(id) == server.gateway.approval(id) == gateway.approvals(limit=1)[0]
    assert gateway.approval(id).created_at.tzinfo is UTC
    with pytest.raises(NotPermitted):
        gateway.approve(id, by="bob")
    with pytest.raises(Misuse, match="`by`"):
        gateway.approve(id)
    assert gateway.approve(id, by="alice").approved_by == ["alice"]
    assert run.call("bank.refund", REFUND).result == {"refunded": 500}
    id = run.call("bank.refund", REFUND).approval_id
    assert gateway.reject(id, by="alice", reason="太多") in gateway.approvals(answered=True)
    assert "太多" in run.call("bank.refund", REFUND).message


@covers("approve")
def approved_calls(gateway, server):
    run = gateway.run("helper", request=unique())
    held = run.call("bank.refund", REFUND)
    assert run.call_approved(held.approval_id) == held
    gateway.approve(held.approval_id, by="alice")
    with pytest.raises(NotFound):
        gateway.run("helper").call_approved(held.approval_id)
    done = run.call_approved(held.approval_id)
    assert (done.result, run.call_approved(held.approval_id)) == ({"refunded": 500}, done)

    id = run.admit("bank.refund", REFUND).outcome.approval_id
    gateway.approve(id, by="alice", arguments={"amount": 400}, version=0)
    with pytest.raises(Misuse, match="admit_approved"):
        run.call_approved(id)
    ticket = run.admit_approved(id)
    assert ticket.arguments["amount"] == 400
    assert run.complete(ticket.request_id, "paid") == run.admit_approved(id).outcome


@covers("propose_grant", "grant", "grants", "revoke")
def grants(gateway, server):
    run = gateway.run("idle")
    proposal = gateway.propose_grant(run.call("lab.echo", {"text": "a"}).request_id, free=["text"])
    grant = gateway.grant(**vars(proposal), duration=timedelta(hours=1), by="root", reason="test")
    assert gateway.grants() == [grant]
    assert grant.expires_at.tzinfo is gateway.runs(limit=1)[0].opened_at.tzinfo is UTC
    assert grant.rule.constraints == proposal.rule.constraints
    assert run.call("lab.echo").status == "done"
    assert gateway.revoke(grant.id, by="root").revoked_by == "root"


@covers("suspend", "suspensions", "lift")
def suspensions(gateway, server):
    run = gateway.run("helper")
    assert [gateway.suspend("run", run.id, by="root", reason="odd")] == gateway.suspensions()
    assert run.call("lab.echo").reason == "agent_suspended"
    assert gateway.suspensions()[0].since.tzinfo is UTC
    assert gateway.lift("run", run.id, by="root") is None
    gateway.suspend("everything", None, by="root")
    gateway.lift("everything", None, by="root")
    assert run.call("lab.echo").status == "done"


@covers("run_agent", "resume_task", "task")
def agents(gateway, server):
    held = gateway.run_agent("helper", unique(), context={"customer": "c-1"})
    assert (type(held), held.status) == (Task, "pending")
    gateway.approve(held.approvals[0], by="alice")
    done = gateway.resume_task(held.run_id)
    assert (done.output, gateway.task(held.run_id)) == ("done", done)


@covers("run_team", "messages")
def teams(gateway, server):
    seen = []
    task = gateway.run_team("desk", unique(), watch=seen.append)
    assert (task.participants, seen[-1].status) == (["helper"], "pending")
    assert gateway.messages(task.run_id) == server.gateway.messages(task.run_id) != []
    with pytest.raises(NotFound):
        gateway.run_team("nobody")


@covers("add_model", "request")
def methods_of_one_kind(gateway, server):
    async def greeter(prompt):
        return Turn("hello")

    if gateway.kind == "embedded":
        gateway.add_model("greeter", greeter)
        assert gateway.run_agent("idle", model="host:greeter").output == "hello"
        with pytest.raises(Misuse, match=r"Gateway\.connect"):
            gateway.request("GET", "/whoami")
    else:
        assert gateway.request("GET", "/runs", agent="nobody") == []
        for use in lambda: gateway.add_model("greeter", greeter), lambda: gateway.gateway.project:
            with pytest.raises(Misuse, match=r"Gateway\.open"):
                use()


@covers("logins", "start_login", "finish_login", "revoke_login", "set_user_token")
def logins(gateway, server):
    """tests/logins uses them with real providers."""
    assert gateway.set_user_token("alice", unique()) is None
    assert gateway.logins(user="alice") == []
    for use in (
        lambda: gateway.start_login("lab", session="s", redirect_uri="https://app.example"),
        lambda: gateway.finish_login("lab", session="s", callback_url="https://app.example"),
        lambda: gateway.revoke_login("lab"),
    ):
        with pytest.raises(NotFound, match="login"):
            use()


@covers("reload")
def reloading(gateway, server):
    assert gateway.reload() == server.gateway.project.revision
    (server.folder / "agents").mkdir(exist_ok=True)
    (broken := server.folder / "agents/broken.yaml").write_text("agent: {id: a, polices: []}\n")
    try:
        with pytest.raises(ProjectError, match="polices") as raised:
            gateway.reload()
    finally:
        broken.unlink()
    assert raised.value.problems[0][:2] == ("agents/broken.yaml", 1)


def test_every_method_has_a_scenario():
    assert sorted(set().union(*SCENARIOS.values())) == blocking_methods(Gateway)


@pytest.mark.parametrize("form", ["blocking", "async"])
@pytest.mark.parametrize("kind", ["embedded", "connected"])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_scenario(scenario, kind, form, gateways, server, no_blocking):
    driver = Driver(gateways[kind], kind, form, set())
    scenario(driver, server)
    assert SCENARIOS[scenario] <= driver.used


@pytest.mark.parametrize("class_", [Gateway, Run])
def test_each_method_has_an_async_form_with_the_same_signature(class_):
    for name in blocking_methods(class_):
        method, async_form = getattr(class_, name), getattr(class_, f"a{name}")
        assert inspect.iscoroutinefunction(async_form)
        assert inspect.signature(async_form) == inspect.signature(method)
        assert (method.__name__, async_form.__name__) == (name, f"a{name}")


def test_the_callers_loop_runs_while_the_store_is_busy(gateways):
    gateway, holding, release = gateways["embedded"], threading.Event(), threading.Event()
    run = gateway.run("helper")

    def hold(tx):
        holding.set()
        release.wait(60)

    threading.Thread(target=gateway.pipeline.store.write, args=(hold,)).start()
    holding.wait()
    threads = threading.active_count()

    async def use():
        closing = (gateway.aclose_run(run.id) for _ in range(100))
        waiting = asyncio.gather(gateway.arun("helper"), *closing)
        await asyncio.sleep(0.01)
        assert not waiting.done()
        assert threading.active_count() < threads + 2 * MAX_THREADS
        release.set()
        return await waiting

    assert asyncio.run(use())[0].call("lab.echo").status == "done"


VALID = {
    "agent": "idle",
    "team": "nobody",
    "operation": "lab.echo",
    "scope": "run",
    "duration": "1ms",
    "by": "root",
    "reason": "test",
    "token": "the-token-of-a-user",
}
BAD_VALUES = [None, -1, 10**30, 1.5, object(), b"x", [5], {5: 5}, "", "\0", "\ud800", "x" * 70_000]
BAD_VALUES += ["a/b", ".."]


def without_ids(text):
    return re.sub(r"\b(req|run|evt|apr)_[\w-]{8,}|latency_ms=[\d.]+", "", text)


def described(error):
    kind = next(c.__name__ for c in type(error).__mro__ if c.__name__ in reachgate.__all__)
    return kind, without_ids(str(error))


@pytest.mark.parametrize(
    "name", sorted({*blocking_methods(Gateway)} - {"open", "connect", "add_model", "request"})
)
def test_both_kinds_raise_the_same_exception_for_a_bad_argument(name, gateways):
    parameters = inspect.signature(getattr(gateways["embedded"], name)).parameters.values()

    def raised(gateway, wrong):
        valid = {**VALID, "run": gateway.run("idle")} if name == "run_key" else VALID
        required = [p.name for p in parameters if p.default is p.empty or p.name == "by"]
        try:
            getattr(gateway, name)(**{key: valid.get(key, "id_0") for key in required} | wrong)
        except ReachgateError as error:
            return described(error)
        return None

    found = {
        (parameter.name, ascii(value)[:20]): [
            raised(gateway, {parameter.name: value}) for gateway in gateways.values()
        ]
        for parameter in parameters
        for value in BAD_VALUES
    }
    assert {key: kinds for key, kinds in found.items() if kinds[0] != kinds[1]} == {}
    assert not [kinds for kinds in found.values() if "StoreUnavailable" in str(kinds[0])]


@pytest.mark.parametrize("name", ["call", "admit", "complete", "add_request", "add_event"])
def test_both_kinds_of_run_answer_an_odd_argument_alike(name, gateways):
    odd = [
        uuid.UUID(int=1),
        ValueError("no"),
        {"amount": b"5"},
        {"amount": Decimal("0." + "1" * 30)},
    ]

    def answer(run, wrong):
        given = {"content": {}, "text": "Hello", "operation": "bank.refund"}
        if name == "complete":
            given["request_id"] = run.admit("bank.refund", {"amount": 1}).request_id
        elif name in ("call", "admit"):
            given["arguments"] = {"amount": 1}
        try:
            value = getattr(run, name)(**{k: v for k, v in given.items() if k in names} | wrong)
        except ReachgateError as error:
            return described(error)
        return without_ids(repr(value))

    names = inspect.signature(getattr(gateways["embedded"].run("idle"), name)).parameters
    found = {
        (parameter, ascii(value)[:20]): [
            answer(gateway.run("helper"), {parameter: value}) for gateway in gateways.values()
        ]
        for parameter in names
        for value in BAD_VALUES + odd
    }
    assert {key: answers for key, answers in found.items() if answers[0] != answers[1]} == {}


@pytest.mark.parametrize("kind", ["embedded", "connected"])
def test_a_key_or_an_error_that_is_not_text_counts_as_its_text(kind, gateways):
    run, key, arguments = gateways[kind].run("helper"), uuid.uuid4(), {"name": unique()}
    counts = [run.call("lab.count", arguments, idempotency_key=k).result for k in (key, str(key))]
    assert counts == [1, 1]
    outcome = run.complete(run.admit("lab.fail").request_id, error=ValueError("no"))
    assert (outcome.status, outcome.message) == ("failed", "lab.fail failed: no")


def test_a_connected_ticket_takes_a_result_that_is_larger_than_other_requests(gateways):
    run, text = gateways["connected"].run("helper"), "x" * (21 << 20)
    assert len(run.complete(run.admit("lab.fail").request_id, text).result) == len(text)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda url, _: Gateway.open(None),
        lambda url, _: Gateway.open("a\0b"),
        lambda url, _: Gateway.open(functions=[print]),
        lambda url, _: Gateway.connect(None, "key"),
        lambda url, _: Gateway.connect(url, 5),
        lambda url, _: Gateway.connect(url, "key", timeout="long"),
        lambda url, _: Gateway.connect(url, "key", ca="missing.pem"),
        lambda url, _: Gateway.connect(url, "key", ca=__file__),
        lambda _, gateway: gateway.request("GET", "/runs\n"),
        lambda _, gateway: gateway.request("GET", None),
        lambda _, gateway: gateway.request("GET", "/runs", agent="\ud800"),
        lambda _, gateway: gateway.request("POST", "/runs", object()),
    ],
)
def test_no_exception_of_a_library_leaks(attempt, server, gateways):
    with pytest.raises(Misuse):
        attempt(server.url, gateways["connected"])


def test_an_embedded_gateway_gives_each_call_a_span(gateways, monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(observers, "tracer", provider.get_tracer("reachgate"))
    monkeypatch.setattr(observers, "is_tracing", lambda: True)
    outcome = gateways["embedded"].run("helper").call("lab.echo")
    (span,) = exporter.get_finished_spans()
    assert span.name == "execute_tool lab.echo"
    assert span.attributes["reachgate.request_id"] == outcome.request_id

    run = gateways["embedded"].run("helper")
    for start, resume in (run.call, run.call_approved), (run.admit, run.admit_approved):
        held = start("bank.refund", {"amount": 500})
        approval_id = getattr(held, "outcome", held).approval_id
        gateways["embedded"].approve(approval_id, by="alice")
        resume(approval_id)
        span = exporter.get_finished_spans()[-1]
        assert span.name.split()[1] == span.attributes["gen_ai.tool.name"] == "bank.refund"


def test_all_lists_what_the_package_exports():
    assert reachgate.__all__ == sorted(name for ns in reachgate._MODULES.values() for name in ns)
    assert set(reachgate.__all__) <= set(dir(reachgate))
    exported = [getattr(reachgate, name) for name in reachgate.__all__]
    assert [each.__name__ for each in exported] == reachgate.__all__
    assert all(issubclass(each, ReachgateError) for each in exported if issubclass(each, Exception))


def test_imports_load_only_what_they_need():
    program = """
import sys, reachgate
assert [name for name in sys.modules if name.startswith("reachgate.")] == []
reachgate.Gateway
assert not {"httpx2", "fastapi", "prometheus_client", "reachgate.agents.work"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
