"""What an HTTP or MCP server is told of a run: identity headers, the trace and the call's key."""

import json
from urllib.parse import unquote

import pytest
from opentelemetry import trace

from reachgate import Project, ProjectError
from tests.http.declaring import GET, POST, operation
from tests.http.servers import HANG_UP, reply
from tests.server.serving import serving

HEADERS = {"X-User": "user.id", "X-Groups": "user.groups", "X-Tenant": "context.tenant"}
TRACEPARENT = f"00-{'ab' * 16}-{'cd' * 8}-01"


@pytest.fixture
def call(connect):
    gateway = connect({"identity_headers": HEADERS}, get=GET).gateway
    return lambda user, **context: gateway.run("helper", user=user, context=context).call("api.get")


def test_headers_carry_the_user_and_the_context_and_no_value_can_leave_its_header(call, server):
    tenants = ["acme", "a\r\nX-User: root", " 客户 ", "50%41, b"]
    for tenant in tenants:
        user = {"id": "ann+1@corp.example", "groups": ["a,b", "c"]}
        assert call(user, tenant=tenant).status == "done"
    assert [unquote(seen.headers["X-Tenant"]) for seen in server.seen] == tenants
    for seen in server.seen:
        assert seen.headers.get_all("X-User") == ["ann+1@corp.example"]
        assert seen.headers["X-Groups"] == "a%2Cb,c"
    assert call({"id": "ben", "groups": ["c"]}, tenant=7).status == "done"
    assert [server.seen[-1].headers[name] for name in HEADERS] == ["ben", "c", "7"]


def test_nothing_is_sent_for_a_run_without_a_value_that_fits(call, server):
    assert "has no user" in call(None, tenant="acme").message
    assert "needs user.groups" in call("ann", tenant="acme").message
    ann = {"id": "ann", "groups": ["a"]}
    assert {call(ann, **given).status for given in ({}, {"tenant": ""}, {"tenant": []})} == {
        "denied"
    }
    assert [call(ann, tenant=v).status for v in ({"a": 1}, "x" * 9000)] == ["failed"] * 2
    assert server.seen == []


@pytest.mark.parametrize(
    ("config", "keys", "problem"),
    [
        ({"identity_headers": {"X-User": "alice"}}, {}, "context.NAME"),
        ({"identity_headers": {"Authorization": "user.id"}}, {}, "of its own"),
        ({"identity_headers": {"X User": "user.id"}}, {}, "cannot name"),
        ({"identity_headers": HEADERS, "headers": {"x-user": "root"}}, {}, "only once"),
        ({"identity_headers": HEADERS}, {"headers": {"X_User": "{who}"}}, "only once"),
    ],
)
def test_a_header_that_could_be_forged_fails_to_load(declare, folder, config, keys, problem):
    declare(config, get=operation(takes={"who": "string"}, **keys))
    with pytest.raises(ProjectError, match=problem):
        Project.load(folder)


def test_each_user_has_an_mcp_session_with_their_headers(connect, server):
    def answer(seen):
        text = [{"type": "text", "text": seen.headers["X-User"]}]
        result = {"supportedVersions": ["2026-07-28"], "content": text}
        return reply({"jsonrpc": "2.0", "id": seen.json["id"], "result": result})

    server.answer = answer
    config = {"identity_headers": {"X-User": "user.id"}}
    gateway = connect(config, adapter="mcp", me={"action": "read"}).gateway
    outcomes = [gateway.run("helper", user=u).call("api.me") for u in ("ann", "本", "ann", None)]
    texts = [each.result and each.result["content"][0]["text"] for each in outcomes]
    assert texts == ["ann", "%E6%9C%AC", "ann", None]
    assert all(seen.headers["X-User"] for seen in server.seen)


def test_a_write_has_one_idempotency_key_in_all_its_attempts(connect, server):
    own = operation("/", "POST", {"key": "string"}, headers={"Idempotency-Key": "{key}"})
    call = connect(get=GET, post=POST | {"idempotent": True}, own=own)
    server.answer = lambda seen: HANG_UP if len(server.seen) == 1 else reply({})
    first, second, _, _ = call("post"), call("post"), call("get"), call("own", key="k")
    keys = [seen.headers.get_all("Idempotency-Key") for seen in server.seen]
    assert keys == [[first.request_id], [first.request_id], [second.request_id], None, ["k"]]


def test_the_trace_is_passed_on_and_its_free_text_is_not(connect, server, folder):
    call = connect(get=GET)
    flags = trace.TraceFlags(1)
    span = trace.SpanContext(int("ab" * 16, 16), int("cd" * 8, 16), False, flags)
    call("get")
    with trace.use_span(trace.NonRecordingSpan(span)):
        call("get")
    with serving(folder) as served:
        headers = {"traceparent": TRACEPARENT, "tracestate": "leak=text"}
        headers["X-Reach-Resource"] = "api.get"
        answer = served.post("/api/v1/reach", served.key("agent", "helper"), {}, headers=headers)
        assert answer.status_code == 200, json.dumps(answer.json())
    sent = [(seen.headers["traceparent"] or "")[:35] for seen in server.seen]
    assert sent[1:] == [TRACEPARENT[:35]] * 2
    assert sent[0] != TRACEPARENT[:35]
    assert not any(seen.headers["tracestate"] for seen in server.seen)
