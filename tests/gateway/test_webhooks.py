import base64
import hmac
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

ASK = "policies: [{effect: ask, operation: bank.refund}]"
SLY = {"amount": 5, "account": '<!channel> <at user_id="all"></at> \u202e'}


@pytest.fixture
def receiver(monkeypatch):
    """Answers with each of `answers` in turn, and then takes everything."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            status, answer = server.answers.pop(0) if server.answers else (200, b'{"code": 0}')
            self.send_response(status)
            self.end_headers()
            self.wfile.write(answer)
            server.received.put((self.headers, body))

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.received, server.answers = queue.Queue(), []
    monkeypatch.setenv("HOOK", f"http://127.0.0.1:{server.server_port}/hook")
    monkeypatch.setenv("SIGNING", "whsec_" + base64.b64encode(b"the signing key").decode())
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def hook(keys=""):
    return (
        f'approvals: {{webhooks: [{{url: "${{env:HOOK}}", secret: "${{env:SIGNING}}", {keys}}}]}}'
    )


def hold(gateway):
    """As a process that lives for one call."""
    with gateway:
        run = gateway.run("teller", request="退款")
        run.call("bank.refund", SLY)
        return run.call("bank.refund", SLY)


def test_a_request_is_announced_once_and_signed(bank, receiver):
    held = hold(bank(ASK, hook()))
    headers, body = receiver.received.get(timeout=30)

    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    expected = base64.b64encode(hmac.digest(b"the signing key", signed, "sha256")).decode()
    assert headers["webhook-signature"] == f"v1,{expected}"
    data = json.loads(body)["data"]
    assert (data["id"], data["arguments"], data["request"]) == (held.approval_id, SLY, ["退款"])
    assert receiver.received.empty()


@pytest.mark.parametrize(
    ("form", "answer"), [("json", (503, b"")), ("feishu", (200, b'{"code": 9499, "msg": "busy"}'))]
)
def test_a_message_that_did_not_arrive_is_sent_by_a_later_gateway(
    bank, receiver, clock, form, answer
):
    receiver.answers.append(answer)
    hold(bank(ASK, hook(f"format: {form}")))
    first, _ = receiver.received.get(timeout=30)

    clock.advance(minutes=1)
    bank(ASK, hook(f"format: {form}")).close()
    assert receiver.received.get(timeout=30)[0]["webhook-id"] == first["webhook-id"]

    clock.advance(hours=2)
    bank(ASK, hook(f"format: {form}")).close()
    assert receiver.received.empty()


def test_a_webhook_can_be_for_some_approvers_only(bank, receiver):
    hold(bank(ASK, hook("approvers: security")))
    assert receiver.received.empty()
