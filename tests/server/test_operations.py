"""`reachgate serve` as an operator meets it: a process, with its log, metrics and spans."""

import datetime
import ipaddress
import json
import logging
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from reachgate import Gateway
from reachgate.admin.governance import Governance
from reachgate.server.process import logs
from reachgate.server.process.serving import listen
from tests.server.serving import command
from tests.support import eventually, json_lines, stored_bytes

CANARY = "canary-4f9d2c7e1b"
PROJECT = """
settings: {server: {url: "https://gate.example"}}
tool:
  name: lab
  owner: it
  adapter: python
  config: {module: lab.py}
  operations: {leak: {action: read}, fail: {action: write}, hold: {action: write}}
---
tool:
  name: crm
  owner: it
  adapter: mcp
  config: {url: "http://127.0.0.1:1/mcp", headers: {Authorization: "Bearer ${env:CANARY}"}}
  operations: {find: {action: read, parameters: {type: object}}}
---
agent: {id: helper, policies: [{effect: allow, operation: lab.*}]}
"""
LAB = """
import logging, os, pathlib, time

def leak(text: str = ""):
    logging.getLogger("lab").warning("Using %s for %s", os.environ["CANARY"], text)
    return [os.environ["CANARY"], text]

def fail():
    raise RuntimeError("Refused the token " + os.environ["CANARY"])

def hold(path: str):
    pathlib.Path(path).touch()
    while os.path.exists(path):
        time.sleep(0.01)
    return "finished"
"""


@pytest.fixture
def key(write, cli):
    write(PROJECT)
    write(LAB, "lab.py")
    return lambda *holder: cli("key", "create", *holder).stdout.strip()


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_what_an_operator_sees_and_that_no_secret_is_in_it(folder, key, collector):
    agent, host = key("--agent", "helper"), key("--host")
    trace_id, parent_id = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
    env = {"CANARY": CANARY, "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
    responses = []
    with (
        command(folder, "--log-level", "debug", env=env) as server,
        httpx2.Client(base_url=server.url, trust_env=False, timeout=60) as http,
    ):

        def send(method, path, key, json=None, **headers):
            headers["Authorization"] = f"Bearer {key}"
            responses.append(http.request(method, path, json=json, headers=headers))
            return responses[-1]

        assert server.url.startswith("http://127.0.0.1:")
        parent = f"00-{trace_id}-{parent_id}-01"
        first = send("POST", "/api/v1/reach/lab.leak", agent, traceparent=parent)
        assert first.json()["result"] == ["***", ""]
        assert send("POST", "/api/v1/reach/lab.fail", agent).status_code == 502
        for secret in (CANARY, agent, host):
            claims = {"X-Agent-ID": secret, "X-Request-ID": secret, "X-Reach-Action": secret}
            send("POST", "/api/v1/reach/lab.leak", agent, {"text": secret})
            send(
                "POST", "/api/v1/reach/lab.leak", agent, {secret: 1}, **{"Idempotency-Key": secret}
            )
            send("POST", f"/api/v1/reach/{secret}?key={secret}", agent, **claims)
            send("POST", f"/api/v1/reach/{secret}", agent, **claims)
            send("POST", "/api/v1/runs/current/events", agent, {"model": {"text": secret}})
            send("POST", "/api/v1/runs", host, {"agent": "helper", "request": secret, "key": False})
            send("POST", "/api/v1/runs", host, {secret: secret})
            send("GET", f"/api/v1/runs/{secret}", host)
            send("GET", f"/{secret}", f"{secret}x")
        for path in ("trace", "refusals", "usage", "runs"):
            assert send("GET", f"/api/v1/{path}", host).is_success
        send("POST", "/mcp", agent, {})
        version, ours = "2026-07-28", "io.modelcontextprotocol/"
        meta = {f"{ours}protocolVersion": version, f"{ours}clientCapabilities": {}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
        routing = {"MCP-Protocol-Version": version, "Mcp-Method": "tools/call", "Mcp-Name": "x"}
        routing["Accept"] = "application/json, text/event-stream"
        send("POST", "/mcp", agent, message | {"params": {"name": "x", "_meta": meta}}, **routing)
        metrics = send("GET", "/metrics", host).text
    assert server.returncode == 0

    answers = "".join(f"{response.headers.raw}{response.text}" for response in responses).encode()
    for place in (answers, server.log.read_bytes(), stored_bytes(folder), *collector.received):
        assert [secret for secret in (CANARY, agent, host) if secret.encode() in place] == []

    labels = 'agent="helper",operation="lab.leak",reason="allowed",status="done"'
    assert f"reachgate_calls_total{{{labels}}} 4.0" in metrics
    assert 'operation="?"' in metrics
    assert 'route="/mcp"' in metrics
    assert 'code="404",route="/api/v1/runs/{run_id}"} 3.0' in metrics

    lines = json_lines(server.log.read_text())
    during, after = (li for li in lines if li.get("otel_trace_id") == trace_id)
    assert during["http_request_id"] == after["http_request_id"] == first.headers["X-Request-ID"]
    assert (during["message"], after["request_id"]) == ("Using *** for", first.json()["request_id"])

    exports = [ExportTraceServiceRequest.FromString(body) for body in collector.received]
    scopes = [scope for e in exports for r in e.resource_spans for scope in r.scope_spans]
    attributes = (a for scope in scopes for span in scope.spans for a in span.attributes)
    assert [a.value.string_value for a in attributes if a.key == "mcp.method.name"] == [
        "tools/call"
    ]
    call, request = (s for scope in scopes for s in scope.spans if s.trace_id.hex() == trace_id)
    assert (call.name, request.name) == ("execute_tool lab.leak", "POST /api/v1/reach/{operation}")
    assert (request.parent_span_id.hex(), call.parent_span_id) == (parent_id, request.span_id)
    of_call, of_request = (
        {each.key: each.value.string_value for each in span.attributes} for span in (call, request)
    )
    assert of_call["gen_ai.operation.name"] == "execute_tool"
    assert (of_request["url.path"], of_request["url.scheme"]) == (of_request["http.route"], "http")


@pytest.fixture
def certificate(tmp_path):
    private, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=gate"), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    unsigned = x509.CertificateBuilder(name, name, private.public_key(), 1, now - day, now + day)
    signed = unsigned.add_extension(address, critical=False).sign(private, hashes.SHA256())
    pem, paths = serialization.Encoding.PEM, (tmp_path / "cert.pem", tmp_path / "key.pem")
    paths[0].write_bytes(signed.public_bytes(pem))
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    paths[1].write_bytes(private.private_bytes(pem, *plain))
    return paths


@pytest.mark.parametrize(("signals", "status"), [(1, "done"), (2, "unknown")])
def test_a_shutdown_finishes_the_calls_in_flight_and_a_second_signal_records_them(
    folder, key, cli, certificate, tmp_path, signals, status
):
    agent, flag = key("--agent", "helper"), tmp_path / "running"
    with (
        command(folder, "--tls-cert", certificate[0], "--tls-key", certificate[1]) as server,
        Gateway.connect(server.url, agent, ca=certificate[0]) as gateway,
        Gateway.connect(server.url, agent) as distrusting,
        Gateway.connect(server.url, agent, ca=certificate[0]) as idle,
        ThreadPoolExecutor() as pool,
    ):
        assert idle.identity().name == "helper"
        assert "CERTIFICATE" in distrusting.run("helper").call("lab.leak").message
        held = pool.submit(gateway.run("helper").call, "lab.hold", {"path": str(flag)})
        eventually(flag.exists)
        server.send_signal(signal.SIGTERM)
        eventually(lambda: "did not run" in gateway.run("helper").call("lab.none").message)
        flag.unlink() if signals == 1 else server.send_signal(signal.SIGINT)
        assert (held.result().status, server.wait(60)) == (status, 0)
    (call,) = json_lines(cli("trace", "--json", "--operation", "lab.hold").stdout)
    assert (call["status"], call["latency_ms"] > 0) == (status, True)
    assert json_lines(server.log.read_text())[-1]["message"].startswith("Stopped.")
    assert "graceful shutdown exceeded" not in server.log.read_text()


def test_what_keeps_it_from_starting_is_said_plainly(cli, write, certificate):
    def complaint(*options):
        result = cli("serve", "--port", 0, *options)
        assert result.exit_code == 2
        return result.stderr

    write("agent: {id: helper, policys: []}")
    assert "reachgate.yaml:1:" in complaint()
    assert "private key" in complaint("--tls-cert", certificate[0])
    assert "needs --tls-cert" in complaint("--tls-key", certificate[1])
    with listen("127.0.0.1", 0) as taken:
        assert "already in use" in complaint("--port", taken.getsockname()[1])


def test_with_no_store_it_is_alive_not_ready_and_runs_nothing(serve, folder, write):
    blocker = write("in the way", "data")
    server = serve("settings: {database: 'sqlite:///data/reach.db'}\nagent: {id: helper}")
    assert [server.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    response = server.post("/api/v1/reach/x", "rgk_any")
    assert (response.status_code, response.json()["reason"]) == (503, "store_unavailable")
    blocker.unlink()
    eventually(lambda: server.get("/readyz").status_code == 200)
    assert server.get("/api/v1/whoami", server.key("agent", "helper")).is_success


def test_an_internal_error_is_detailed_only_in_the_log(shop, monkeypatch, caplog):
    monkeypatch.setattr(Governance, "grants", lambda _: {}["inner detail"])
    response = shop.get("/api/v1/grants", shop.keys["root"])
    assert (response.status_code, "X-Request-ID" in response.headers) == (500, True)
    assert "inner detail" in caplog.text
    assert "inner detail" not in response.json()["detail"]


def test_a_log_that_nobody_reads_holds_nothing_up(monkeypatch):
    monkeypatch.setattr(logs, "MAX_QUEUED_LINES", 10)
    reading, writing = os.pipe()
    handler = logs.JsonLog(writing)
    for _ in range(200):
        handler.handle(logging.makeLogRecord({"msg": "长\x1b\ud800" * 9999, "levelname": "INFO"}))
    with os.fdopen(reading, "rb") as pipe:
        told = (line for line in map(json.loads, pipe) if line["level"] == "warning")
        assert "lines were dropped" in next(told)["message"]
    handler.stop()
    os.close(writing)
