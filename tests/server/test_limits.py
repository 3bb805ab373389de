"""Huge, slow and too many requests get a clear refusal, and the rest are served meanwhile."""

import contextlib
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from reachgate import Gateway
from reachgate.server.http import load_shedding
from tests.server.shop import PROJECT
from tests.support import eventually, traced


@pytest.fixture
def limited(serve, tools):
    def limited(settings):
        text = f"{PROJECT}---\nsettings: {{server: {{{settings}}}}}"
        server = serve(text, functions=tools.functions)
        server.agent = server.key("agent", "helper")
        return server

    return limited


def connect(server):
    return socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=60)


def head(server, *headers, operation="lab.echo"):
    lines = [f"POST /api/v1/reach/{operation} HTTP/1.1", f"Authorization: Bearer {server.agent}"]
    return "\r\n".join([*lines, *headers, "", ""]).encode()


def until_closed(connection):
    with connection.makefile("rb") as file:
        return file.read()


def test_a_body_over_the_limit_is_refused_however_it_is_sent(limited):
    server = limited("max_body_mib: 1")
    with connect(server) as connection:
        connection.sendall(head(server, "Content-Length: 99999999999"))
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")
    for content in (b" " * (3 << 20), iter([b" " * (1 << 19)] * 3)):
        response = server.post("/api/v1/reach/lab.echo", server.agent, content=content)
        assert (response.status_code, "1,048,576 bytes" in response.text) == (413, True)
    assert server.get("/healthz", content=b" " * 70_000).status_code == 413
    assert traced(server.gateway) == []
    assert server.post("/api/v1/reach/lab.echo", server.agent, content=b" " * (1 << 20)).is_success

    with Gateway.connect(server.url, server.agent) as gateway:
        run, text = gateway.run("helper"), "a" * (2 << 20)
        assert run.call("lab.echo", {"text": text}).reason == "invalid_arguments"
        assert "larger than" in run.complete(run.admit("lab.fail").request_id, text).message


def test_deep_and_odd_bodies_are_refused_on_every_route(shop):
    bodies = [
        b'{"agent": "helper", "context": ' + b'{"a":' * n + b"1" + b"}" * (n + 1)
        for n in (101, 900, 10**5)
    ]
    bodies += [b'{"agent": "helper", "request": "\\ud800"}', b'{"agent": "a\\u0000"}', b"\xff"]
    for body in bodies:
        response = shop.post("/api/v1/runs", shop.keys["host"], content=body)
        assert response.status_code in (400, 422)
        assert 0 < len(response.json()["detail"]) < 400
    assert shop.get("/api/v1/runs/a%00", shop.keys["host"]).status_code == 400


def test_huge_headers_are_refused_before_they_end(shop):
    assert shop.get("/healthz", headers={"Cookie": "a" * 16_000}).status_code == 200
    assert shop.get("/healthz", headers={"Cookie": "a" * 66_000}).status_code == 431
    with connect(shop) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nCookie: " + b"a" * 65_536)
        assert until_closed(connection).startswith(b"HTTP/1.1 431")


def sent_in_time(server, request, has_begun=lambda: False):
    """A connection with the request on it. It is sent again if this machine was too slow."""
    while True:
        connection = connect(server)
        with contextlib.suppress(ConnectionError):
            connection.sendall(request)
            while not select.select([connection], [], [], 0.02)[0]:
                if has_begun():
                    return connection
            if connection.recv(12, socket.MSG_PEEK) not in (b"", b"HTTP/1.1 408"):
                return connection
        connection.close()


def test_slow_clients_are_cut_off_but_a_slow_tool_is_not(limited, tools):
    server = limited("client_timeout: 300ms")
    starts = [b"", b"\r\n", b"POST /api/v1/rea", head(server, "Content-Length: 9") + b"{"]
    with contextlib.ExitStack() as stack:
        hold = head(server, "Connection: close", operation="lab.hold")
        patient = stack.enter_context(
            sent_in_time(server, hold, lambda: tools.entered.acquire(False))
        )
        for start, connection in [
            (start, stack.enter_context(connect(server))) for start in starts
        ]:
            with contextlib.suppress(ConnectionError):
                connection.sendall(start)
                assert b"did not arrive within 300ms" in until_closed(connection)
        tools.released.set()
        assert until_closed(patient).startswith(b"HTTP/1.1 200")
    assert [call["operation"] for call in traced(server.gateway)] == ["lab.hold"]


def test_a_connection_that_was_refused_early_is_not_kept_for_ever(limited):
    request = b"POST /api/v1/reach/x HTTP/1.1\r\nContent-Length: 2\r\n\r\n"
    with sent_in_time(limited("client_timeout: 300ms"), request) as connection:
        assert connection.recv(12) == b"HTTP/1.1 401"
        with contextlib.suppress(ConnectionError):
            connection.sendall(b"{}")
            assert b"408" in until_closed(connection)


def test_a_client_that_never_reads_its_answer_is_dropped(serve):
    functions = {"lab.much": lambda: "a" * (16 << 20)}
    server = serve(
        """
        settings: {server: {client_timeout: 300ms}}
        tool: {name: lab, owner: it, adapter: python, operations: {much: {action: read}}}
        agent: {id: helper, policies: [{effect: allow, operation: lab.much}]}
        """,
        functions=functions,
    )
    server.agent = server.key("agent", "helper")
    with sent_in_time(server, head(server, operation="lab.much")) as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
        eventually(lambda: not server.server.server_state.connections)


def test_a_call_is_finished_and_recorded_though_its_client_leaves(limited, tools):
    server = limited("")
    with connect(server) as connection:
        connection.sendall(head(server, operation="lab.hold"))
        assert tools.entered.acquire(timeout=60)
    eventually(lambda: not server.server.server_state.connections)
    tools.released.set()
    eventually(lambda: traced(server.gateway)[0]["status"] == "done")


def test_one_key_cannot_crowd_out_the_others(limited, tools):
    server = limited("max_requests_per_key: 2, max_requests: 3")
    second, third = (server.key("agent", "helper") for _ in "12")
    with ThreadPoolExecutor() as pool:

        def hold(key):
            held = pool.submit(server.post, "/api/v1/reach/lab.hold", key)
            assert tools.entered.acquire(timeout=60)
            return held

        def echo(key):
            response = server.post("/api/v1/reach/lab.echo", key)
            return response.status_code, response.headers.get("Retry-After")

        held = [hold(server.agent), hold(server.agent)]
        assert (echo(server.agent), echo(second)) == ((429, "1"), (200, None))
        held.append(hold(second))
        assert (echo(third), server.get("/healthz").status_code) == ((503, "1"), 200)
        tools.released.set()
        assert [response.result().status_code for response in held] == [200] * 3
    assert echo(server.agent) == (200, None)


def test_one_key_cannot_fill_the_memory_for_bodies(limited, tools, monkeypatch):
    monkeypatch.setattr(load_shedding, "BODIES_HELD_PER_KEY", 1)
    monkeypatch.setattr(load_shedding, "BODIES_HELD", 3)
    server = limited("max_body_mib: 1")

    def post(operation, key):
        return server.post(f"/api/v1/reach/lab.{operation}", key, content=b" " * 600_000)

    with ThreadPoolExecutor() as pool:
        held = pool.submit(post, "hold", server.agent)
        assert tools.entered.acquire(timeout=60)
        with connect(server) as upload:
            upload.sendall(head(server, "Content-Length: 600000") + b" " * 500_000)
            assert upload.recv(12) == b"HTTP/1.1 429"
        assert post("echo", server.key("agent", "helper")).status_code == 200
        tools.released.set()
        assert held.result().status_code == 200
    eventually(lambda: post("echo", server.agent).status_code == 200)


def test_a_flood_from_one_key_does_not_reach_the_trace(limited, monkeypatch):
    server, now = limited("requests_per_second_per_key: 3"), [0]
    monkeypatch.setattr(load_shedding, "monotonic", lambda: now[0])

    def codes(key, times):
        return [server.post("/api/v1/reach/x", key).status_code for _ in range(times)]

    assert codes(server.agent, 6) == [403] * 3 + [429] * 3
    assert len(traced(server.gateway)) == 3
    assert codes(server.key("agent", "helper"), 1) == [403]
    now[0] = 1
    assert codes(server.agent, 1) == [403]


def test_connections_are_counted(limited):
    server = limited("max_connections: 2")
    with connect(server), connect(server), connect(server) as third:
        assert b"too many connections" in until_closed(third)
    eventually(lambda: not server.server.server_state.connections)
    assert server.get("/healthz").status_code == 200
