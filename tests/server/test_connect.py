"""Runs on an embedded and a connected gateway, then failures of the network."""

import asyncio
import contextlib
import dataclasses
import multiprocessing
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace

from reachgate import Gateway, Misuse, NotFound, NotPermitted, StoreUnavailable
from tests.server.serving import serving
from tests.server.shop import PROJECT, unique
from tests.support import eventually, free_port, traced


@pytest.fixture(scope="module")
def gateways(shop):
    with (
        Gateway.open(shop.gateway.project.folder, functions=shop.tools.functions) as opened,
        Gateway.connect(shop.url, shop.keys["host"]) as connected,
    ):
        yield {"open": opened, "connect": connected}


@pytest.fixture(params=["open", "connect"])
def gateway(request, gateways):
    return gateways[request.param]


@pytest.mark.parametrize(
    ("operation", "arguments", "options"),
    [
        ("lab.echo", {"text": "你好\0\n"}, {}),
        ("lab.查询", '{"text": 5}', {}),
        ("lab__echo", None, {}),
        ("lab.echo", "", {}),
        ("lab.echo", "{broken", {}),
        ("lab.echo", {"txt": "a"}, {}),
        ("lab.echo", {}, {"action": "write"}),
        ("lab.fail", {}, {}),
        ("lab.hang", {}, {}),
        ("bank.refund", {"amount": 500}, {}),
        ("bank.log_in", {"password": "hunter2-hunter2"}, {}),
        ("lab.send", {"to": "bob"}, {}),
        ("lab.send", {"to": "eve"}, {}),
        ("bank.balance", {"customer": "客户"}, {}),
        ("../runs?x=%41\r\n", {}, {}),
        ("", {}, {}),
    ],
)
def test_both_give_the_same_outcome(gateways, operation, arguments, options):
    def outcome(gateway):
        run = gateway.run("helper", request="Write to bob", context={"customer": "客户"})
        found = run.call(operation, arguments, **options)
        assert found.run_id == run.id
        return dataclasses.replace(found, request_id="", run_id="", latency_ms=None)

    opened, connected = map(outcome, gateways.values())
    assert repr(opened) == repr(connected)


def test_both_show_the_same_tools(gateways):
    opened, connected = (gateway.run("helper") for gateway in gateways.values())
    assert opened.tools("openai") == connected.tools("openai") != []
    assert opened.offers() == connected.offers()


@pytest.mark.parametrize("value", [float("nan"), object(), "\ud800"])
def test_arguments_that_are_not_json_are_refused_and_recorded(gateway, shop, value):
    outcome = gateway.run("helper").call("lab.echo", {"text": value})
    assert (outcome.reason, "not " in outcome.message) == ("invalid_arguments", True)
    assert traced(shop.gateway, request_id=outcome.request_id)


def test_an_unknown_agent_is_refused(gateway):
    assert gateway.run("nobody").call("lab.echo").reason == "unknown_agent"


def test_a_run_is_resumed_with_a_further_request(gateway):
    run = gateway.run("helper", request="Write to bob")
    assert run.call("lab.send", {"to": "eve"}).status == "denied"
    gateway.resume(run.id).add_request("And to eve")
    assert run.call("lab.send", {"to": "eve"}).status == "done"
    assert gateway.runs("helper", limit=1)[0].request == ["Write to bob", "And to eve"]
    gateway.close_run(run.id)
    assert run.call("lab.echo").status == "denied"
    with pytest.raises(NotFound):
        gateway.resume("run_0")


def test_a_standing_run_lasts_until_it_is_closed(gateway):
    context = {"customer": unique()}
    run = gateway.standing_run("helper", context=context)
    first = run.id
    assert gateway.standing_run("helper", context=context).id == first
    assert run.call("bank.balance", context).run_id == first
    gateway.close_run(first)
    assert run.call("bank.balance", context).status == "done"
    assert run.id != first


def test_a_held_call_waits_for_its_answer(gateway):
    run = gateway.run("helper", request=unique())
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(run.call, "bank.refund", {"amount": 500}, wait="60s")
        (held,) = eventually(lambda: [a for a in gateway.approvals() if a.run_id == run.id])
        gateway.approve(held.id, by="alice")
        assert waiting.result().status == "done"


def test_admit_and_complete(gateway):
    run = gateway.run("helper")
    assert run.admit("lab.send", {"to": "eve"}).outcome.reason == "no_matching_allow"
    ticket = run.admit("lab.contacts", {"text": 5})
    assert (ticket.outcome, ticket.arguments["text"]) == (None, "5")
    assert run.complete(ticket.request_id, {"eve"}).result == ["eve"]
    assert run.call("lab.send", {"to": "eve"}).status == "done"
    with pytest.raises(Misuse, match="no open ticket"):
        run.complete(ticket.request_id)
    assert run.complete(run.admit("lab.fail").request_id, error="no").status == "failed"
    assert run.complete(run.admit("lab.fail").request_id, unknown=True).status == "unknown"


def test_a_result_that_cannot_be_passed_on_is_still_recorded(gateway, shop):
    run, circle = gateway.run("helper"), []
    circle.append(circle)
    outcome = run.complete(run.admit("lab.fail").request_id, circle)
    assert (outcome.status, "cannot be passed on" in outcome.message) == ("done", True)
    assert traced(shop.gateway, run_id=run.id)[0]["status"] == "done"


def test_a_models_message_is_handled(gateway):
    call = {"id": "1", "type": "function", "function": {"name": "lab__echo", "arguments": "{}"}}
    run = gateway.run("helper")
    (reply,) = run.handle({"role": "assistant", "tool_calls": [call]}, "openai")
    assert reply["tool_call_id"] == "1"
    assert run.add_event({"text": "Done."}, tokens=5).startswith("evt_")


def test_concurrent_repeats_from_a_coroutine(gateway):
    run, name = gateway.run("helper"), unique()

    async def repeat():
        calls = (
            run.acall("lab.count", {"name": name}, idempotency_key=f"键 {name}") for _ in "1234"
        )
        return await asyncio.gather(*calls)

    assert [outcome.result for outcome in asyncio.run(repeat())] == [1] * 4


def test_an_agents_key_works_in_the_standing_run_and_vouches_for_nothing(shop):
    async def use():
        async with Gateway.connect(f"{shop.url}/", shop.keys["助手"] + "\r\n") as gateway:
            assert gateway.identity() == ("agent", "助手", None)
            runs = gateway.run("助手"), gateway.standing_run("助手")
            assert len({(await run.acall("lab.echo")).run_id for run in runs}) == 1
            assert runs[0].complete(runs[0].admit("lab.echo").request_id).status == "done"
            assert runs[0].add_event({"text": "好"})
            assert "permission denied" in gateway.run("helper").call("lab.echo").message
            for vouch in (
                lambda: gateway.run("助手", request="Write to eve"),
                lambda: gateway.standing_run("助手", context={"customer": "c-1"}),
                lambda: runs[0].add_request("Write to eve"),
                lambda: gateway.approve("apr_1", by="alice"),
            ):
                with pytest.raises(NotPermitted):
                    vouch()

    asyncio.run(use())


def test_a_run_is_handed_to_another_process_by_its_key(shop, gateways):
    run = gateways["connect"].run("helper", context={"customer": "c-1"})
    with Gateway.connect(shop.url, gateways["connect"].run_key(run)) as gateway:
        for same in (gateway.run("helper"), gateway.resume(run.id)):
            outcome = same.call("bank.balance", {"customer": "c-1"})
            assert (outcome.status, outcome.run_id, same.id) == ("done", run.id, run.id)


def test_a_fault_of_the_server_during_a_call_leaves_it_unknown(shop, gateways, monkeypatch, caplog):
    monkeypatch.setattr(shop.gateway.pipeline, "call", lambda _: {}["inner detail"])
    outcome = gateways["connect"].run("helper").call("lab.count", {"name": "a"})
    assert (outcome.status, "answered 500" in outcome.message) == ("unknown", True)
    assert "inner detail" in caplog.text


def test_a_wrong_key_is_a_refusal_and_a_wrong_address_a_misuse(shop):
    with Gateway.connect(shop.url, "rgk_wrong") as gateway, pytest.raises(NotPermitted):
        gateway.run("helper")
    for url, key in [("gate.example", "k"), ("https://a:b@gate.example", "k"), (shop.url, None)]:
        with pytest.raises(Misuse):
            Gateway.connect(url, key)


def test_a_run_outlives_the_server(folder, write, tools, cli):
    write(PROJECT)
    port, key = free_port(), cli("key", "create", "--host").stdout
    with Gateway.connect(f"http://127.0.0.1:{port}", key) as gateway:
        run = gateway.run("helper", context={"customer": "c-1"})

        def is_refused():
            outcomes = run.call("lab.count", {"name": "a"}), run.admit("lab.echo").outcome
            return all(o.status == "denied" and "did not run" in o.message for o in outcomes)

        assert is_refused()
        with pytest.raises(StoreUnavailable):
            gateway.approvals()
        with serving(folder, port, functions=tools.functions):
            assert run.call("bank.balance", {"customer": "c-1"}).status == "done"
            cli("key", "revoke", key.strip())
            assert "permission denied: The key is revoked" in run.call("lab.echo").message
        assert is_refused()
    assert tools.counted == []


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_connected_gateway_works_after_a_fork(serve, tools):
    server = serve(PROJECT, functions=tools.functions)
    with Gateway.connect(server.url, server.key("agent", "helper")) as gateway:
        run = gateway.run("helper")

        def call():
            assert [run.call("lab.echo").status for _ in range(5)] == ["done"] * 5

        call()
        child = multiprocessing.get_context("fork").Process(target=call, daemon=True)
        child.start()
        call()
        child.join()
    assert child.exitcode == 0


def test_a_call_that_gets_no_answer_in_time_is_unknown(serve, tools):
    server = serve(PROJECT, functions=tools.functions)
    with Gateway.connect(server.url, server.key("agent", "helper"), timeout=1) as gateway:
        eventually(lambda: gateway.run("helper").call("lab.echo").status == "done")
        outcome = gateway.run("helper").call("lab.hold")
    tools.released.set()
    assert (outcome.status, "may or may not" in outcome.message) == ("unknown", True)


@contextlib.contextmanager
def proxy(answer, seen=None):
    """A fake server that accepts the key, and answers any call with these bytes."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            head = list(iter(self.rfile.readline, b"\r\n"))
            (seen if seen is not None else []).extend(head)
            known = b'HTTP/1.0 200 OK\r\n\r\n{"kind": "agent", "name": "helper", "run_id": null}'
            self.wfile.write(known if b"whoami" in head[0] else answer)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (b"", "unknown"),
        (b'HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{"status"', "unknown"),
        (b"HTTP/1.0 200 OK\r\n\r\n{}", "unknown"),
        (b'HTTP/1.0 200 OK\r\n\r\n{"request_id": "req_1"}', "unknown"),
        (b"HTTP/1.0 502 Bad Gateway\r\n\r\n<html>", "unknown"),
        (b"HTTP/1.0 503 Unavailable\r\n\r\nupstream reset", "unknown"),
        (b'HTTP/1.0 500 Error\r\n\r\n{"detail": "The server failed."}', "unknown"),
        (b"HTTP/1.0 403 Forbidden\r\n\r\n<html>", "denied"),
        (b"HTTP/1.0 302 Found\r\nlocation: /login\r\n\r\n", "denied"),
        (b'HTTP/1.0 429 Slow Down\r\n\r\n{"detail": "rate limit exceeded"}', "denied"),
    ],
)
def test_the_outcome_is_honest_about_what_may_have_happened(answer, status):
    with proxy(answer) as url, Gateway.connect(url, "key") as gateway:
        assert gateway.run("helper").call("lab.count").status == status
        assert gateway.run("helper").admit("lab.count").outcome.status == "denied"


@pytest.mark.parametrize("body", [b"{}", b"[5]", b'"text"'])
def test_an_answer_of_another_shape_means_that_the_server_is_unavailable(body):
    with proxy(b"HTTP/1.0 200 OK\r\n\r\n" + body) as url, Gateway.connect(url, "key") as gateway:
        run = gateway.run("helper")
        for use in gateway.reload, gateway.approvals, run.offers, lambda: run.add_event({}):
            with pytest.raises(StoreUnavailable, match="cannot read"):
                use()


def test_a_call_carries_the_callers_span():
    seen, span = [], trace.NonRecordingSpan(trace.SpanContext(0xABC, 0xDEF, is_remote=False))
    with proxy(b"", seen) as url, Gateway.connect(url, "key") as gateway:
        run = gateway.run("helper")
        with trace.use_span(span):
            run.call("lab.echo")
    assert f"traceparent: 00-{0xABC:032x}-{0xDEF:016x}-00\r\n".encode() in seen
