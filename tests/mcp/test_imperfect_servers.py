"""Servers that bend the protocol: lost sessions, odd pages, broken text and slow tools."""

import asyncio
import codecs
import contextlib
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from reachgate.adapters.mcp.pipes import MessageReader
from reachgate.adapters.mcp.repair import NOT_UTF8_NOTE, REPAIRED_KEY
from reachgate.gateway.pipeline import execute
from reachgate.importers.toolfile import declared_tool
from tests.agents.test_portable_tools import PNG
from tests.http.servers import Scripted, reply
from tests.mcp.support import allow, edit, import_mcp, is_listening, node_program, run_cli
from tests.support import SERVERS, eventually, free_port

READ = {"name": "read", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
WRITE = {"name": "write", "inputSchema": {"type": "object"}}


def error(status, message):
    def answer(request):
        id = request.get("id") if status == 200 else None
        body = {"jsonrpc": "2.0", "id": id, "error": {"code": -32000, "message": message}}
        return reply(body, status)

    return answer


class Server(Scripted):
    """A server with sessions. A test replaces `on_call`, `on_list` or `on_unknown_session`."""

    def __init__(self):
        super().__init__()
        self.sessions, self.calls, self.tools, self.path = set(), [], [READ, WRITE], "/mcp"
        self.capabilities = {"tools": {}}
        self.answer, self.elsewhere = self._answer, reply(status=404)
        self.on_unknown_session = error(404, "Session not found")
        self.on_call = lambda request: self.result(request, {"content": []})
        self.on_list = lambda request: self.result(request, {"tools": self.tools})

    def result(self, request, result, **headers):
        return reply({"jsonrpc": "2.0", "id": request["id"], "result": result}, **headers)

    def _answer(self, seen):
        if seen.path != self.path or seen.method != "POST":
            return self.elsewhere
        method = (request := seen.json)["method"]
        if method == "initialize":
            self.sessions.add(session := str(len(self.seen)))
            hello = {"protocolVersion": "2025-06-18", "capabilities": self.capabilities}
            return self.result(request, hello, Mcp_Session_Id=session)
        if method == "server/discover":
            return reply(status=400)
        if seen.headers["Mcp-Session-Id"] not in self.sessions:
            return self.on_unknown_session(request)
        if method == "tools/call":
            self.calls.append(request["params"])
            return self.on_call(request)
        if method == "tools/list":
            return self.on_list(request)
        return self.result(request, {}) if "id" in request else reply(status=202)


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def connect(server, folder, open_gateway):
    def connect(url=f"{server.url}/mcp"):
        import_mcp(folder, "web", "--url", url)
        allow(folder, "web.*")
        return open_gateway().run("helper")

    return connect


REJECTIONS = [
    error(400, "Bad Request: Server not initialized"),
    error(400, "Bad Request: No valid session ID provided"),
    error(200, "Received request before initialization was complete"),
    error(200, "会话已过期"),
    error(500, "Internal server error"),
    *(lambda _, s=status: reply(b"No.", s) for status in (400, 401, 403, 409, 410, 422)),
]


def test_each_way_to_reject_an_old_session_leads_to_a_new_one(server, connect, monkeypatch):
    monkeypatch.setattr(execute, "FIRST_PAUSE_SECONDS", 0)
    run = connect()
    for rejection in [server.on_unknown_session, *REJECTIONS]:
        server.on_unknown_session = rejection
        for name in ("write", "read"):
            server.sessions.clear()
            server.calls.clear()
            assert run.call(f"web.{name}").status == "done"
            assert len(server.calls) == 1


def test_parallel_writes_after_a_restart_each_run_once(server, connect):
    run = connect()
    run.call("web.read")
    server.sessions.clear()
    with ThreadPoolExecutor() as threads:
        outcomes = list(threads.map(run.call, ["web.write"] * 4))
    assert [outcome.status for outcome in outcomes] == ["done"] * 4
    assert len(server.calls) == 5


def test_a_write_whose_own_error_looks_like_a_lost_session_is_not_repeated(server, connect):
    run = connect()
    for count, server.on_call in enumerate(REJECTIONS, 1):
        assert run.call("web.write").status in ("failed", "unknown")
        assert len(server.calls) == count
    assert len(server.sessions) == 2, "the import's and the gateway's"


@pytest.mark.parametrize("status", [200, 500])
def test_a_write_during_which_the_session_is_lost_is_unknown(server, connect, status):
    run, server.on_unknown_session = connect(), error(status, "Invalid session")
    server.on_call = lambda request: server.sessions.clear() or server.on_unknown_session(request)
    assert (run.call("web.write").status, len(server.calls)) == ("unknown", 1)


@pytest.mark.parametrize("mode", ["single", "sse"])
def test_a_restarted_typescript_server_runs_each_write_once(connect, tmp_path, mode):
    port, notes = free_port(), tmp_path / "notes"
    node, _ = node_program("mcp-server-filesystem")  # That server brings the TypeScript SDK.
    command = [node, Path(__file__).parent / "servers" / "notes.cjs", mode, str(port), notes]
    env = os.environ | {"NODE_PATH": str(SERVERS / "mcp" / "node_modules")}
    run = None
    for count in (1, 2):
        with subprocess.Popen(command, env=env) as process, contextlib.ExitStack() as stack:
            stack.callback(process.kill)
            eventually(lambda: is_listening(port))
            run = run or connect(f"http://127.0.0.1:{port}/mcp")
            assert run.call("web.add").status == "done"
            assert notes.read_text() == "added\n" * count


@pytest.mark.parametrize(("given", "served"), [("/mcp", "/mcp/"), ("/mcp/", "/mcp")])
@pytest.mark.parametrize("status", [301, 307, 404])
def test_the_last_slash_of_a_url_does_not_matter(server, connect, given, served, status):
    server.path, server.elsewhere = served, reply(status=status, Location=served)
    assert connect(server.url + given).call("web.write").status == "done"
    assert len(server.calls) == 1


@pytest.mark.parametrize("ending", ["same page", "error", "endless"])
def test_a_list_ends_however_its_last_page_is_marked(server, folder, ending):
    def on_list(request):
        if ending == "error" and "cursor" in request.get("params", {}):
            return error(200, "Invalid cursor")(request)
        cursor = str(request["id"]) if ending == "endless" else ""
        return server.result(request, {"tools": server.tools, "nextCursor": cursor})

    server.on_list = on_list
    import_mcp(folder, "web", "--url", f"{server.url}/mcp")
    assert list(declared_tool(folder, "web")["operations"]) == ["read", "write"]


@pytest.mark.parametrize("media", ["application/json", "text/event-stream"])
def test_broken_unicode_and_long_decimals_lose_nothing(server, connect, media):
    run = connect()

    def call(result):
        def on_call(request):
            body = b'{"jsonrpc": "2.0", "id": %d, "result": %s}' % (request["id"], result)
            is_json = media == "application/json"
            return reply(body if is_json else b"data: %s\r\n\r\n" % body, Content_Type=media)

        server.on_call = on_call
        return run.call("web.write").result

    for sent, texts in {
        rb"a\ud83d": ["a\ufffd"],
        rb"\uDE00\ud83d\ud83d\ude00": ["\ufffd\ufffd😀"],
        rb"\\\ud83d": ["\\\ufffd"],
        "计划".encode()[:-1]: ["计\ufffd", NOT_UTF8_NOTE],
    }.items():
        result = call(b'{"content": [{"type": "text", "text": "%s"}]}' % sent)
        assert [block["text"] for block in result["content"]] == texts
        assert result["_meta"] == {REPAIRED_KEY: True}
    sound = call(rb'{"content": [{"type": "text", "text": "\\ud83d \ud83d\ude00"}]}')
    assert sound == {"content": [{"type": "text", "text": "\\ud83d 😀"}]}
    numbers = call(b'{"content": [], "structuredContent": {"a": [0.1, 12345678901234567.89]}}')
    assert numbers["structuredContent"] == {"a": [0.1, "12345678901234567.89"]}


def test_the_forms_of_older_drafts_are_imported_and_enforced(server, connect):
    text = {"type": "string"}
    properties = {
        "n": {"type": "number", "minimum": 0, "exclusiveMinimum": True, "required": True},
        "pair": {"type": "array", "items": [text, {"type": "integer"}], "additionalItems": False},
        "inner": {"properties": {"a": {**text, "required": False}}, "required": None},
        "name": {"type": "str", "description": None, "nullable": True},
        "free": {"type": "any"},
    }
    schema = {"type": "object", "properties": properties, "required": None}
    server.tools = [{**READ, "inputSchema": schema}]
    run, given = connect(), {"n": 1, "pair": ["a", 1], "inner": {}, "name": None, "free": [1]}
    assert run.call("web.read", given).status == "done"
    assert server.calls[0]["arguments"] == given
    for wrong in ({}, {"n": 0}, {"n": 1, "pair": [1, "a"]}, {"n": 1, "pair": ["a", 1, 2]}):
        assert run.call("web.read", wrong).reason == "invalid_arguments"


FLAWED = {
    # A property's schema, a value that fits, one that does not, and the keyword that is dropped.
    "hyphen": ({"pattern": r"^[\w-\.]+$"}, "a-b.c", "a,b", None),
    "hyphen_first": ({"pattern": r"^[+-\d\\-a]+$"}, "+1-^", ",", None),
    "python_end": ({"pattern": r"^\\Za\Z"}, r"\Za", r"\Zab", None),
    "largest": ({"type": "number", "maximum": 1.7976931348623157e308}, 1.5, "x", None),
    "smallest": ({"type": "number", "minimum": 5e-324}, 1.5, 0, None),
    "next_line": ({"enum": ["a\x85"]}, "a\x85", "a", None),
    "bare_type": ("integer", 1, "x", None),
    "type_list": ({"type": ["str", "None", "string"]}, "a", [1], None),
    "php": ({"type": "object", "properties": [], "anyOf": []}, {}, 5, None),
    "unnamed": ({"properties": {"b": {}}, "required": ["c"]}, {"c": 1}, {"b": 1}, None),
    "digits": ({"type": "integer", "enum": ["1", "2"]}, 1, 3, None),
    "slashes": ({"pattern": "/^[a-z]+$/i"}, "aB", "a1", None),
    "list_enum": ({"type": "array", "enum": ["a", "b"]}, ["b"], ["c"], None),
    "mixed_enum": ({"type": "string", "enum": [True, "auto"]}, "true", "no", None),
    "deep_required": ({"properties": {"b": {}, "required": ["b"]}}, {"b": 1}, {}, None),
    "raw_ref": (
        {"$defs": {"[单]": {"enum": [1]}}, "$ref": "#/properties/a/$defs/[单]"},
        1,
        2,
        None,
    ),
    "pointer_id": ({"$id": "#/properties/a", "type": "integer"}, 1, "x", "$id"),
    "glob": ({"type": "string", "pattern": "*.txt"}, "a", [1], "pattern"),
    "date": ({"type": "datetime", "maxLength": 2}, "ab", "abc", "type"),
    "bound": ({"type": "integer", "maximum": "10"}, 5, "x", "maximum"),
    "words": ({"type": "integer", "examples": {"a": 1}}, 5, "x", "examples"),
    "gone": ({"$ref": "#/$defs/Gone", "maxLength": 2}, "ab", "abc", "$ref"),
}


def test_a_flaw_in_a_schema_costs_only_that_keyword(server, connect, folder):
    server.tools = [
        {**READ, "name": name, "inputSchema": {"type": "object", "properties": {"a": each[0]}}}
        for name, each in FLAWED.items()
    ] + [{"name": "no_schema"}]
    notes = import_mcp(folder, "first", "--url", f"{server.url}/mcp").output
    run = connect()
    for name, (_, fits, wrong, dropped) in FLAWED.items():
        reasons = [run.call(f"web.{name}", {"a": value}).reason for value in (fits, wrong)]
        assert reasons == ["allowed", "invalid_arguments"], name
        assert (f'{name}: left out the invalid "{dropped or ""}' in notes) == bool(dropped)
    assert run.call("web.no_schema").status == "done"
    assert "up to date" in run_cli(folder, "import", "mcp", "web").output


def test_an_invalid_optional_field_costs_only_that_field(server, connect):
    schema = {"type": ["object", "null"]}
    server.tools = [{"name": "go", "inputSchema": schema, "annotations": [], "icons": "a.png"}]
    assert connect().call("web.go").status == "done"


@pytest.mark.parametrize("status", [401, 403])
def test_a_server_may_refuse_discovery_and_declare_no_capability(server, connect, status):
    def answer(seen):
        if seen.method == "POST" and seen.json["method"] == "server/discover":
            return reply(status=status)
        return server._answer(seen)

    server.answer, server.capabilities = answer, {}
    assert connect().call("web.write").status == "done"


def text(words):
    return {"type": "text", "text": words}


def test_an_invalid_block_is_repaired_or_becomes_text(server, connect, folder):
    image = {"type": "image", "data": PNG, "mimeType": "image/png"}
    link = {"type": "resource_link", "uri": "a:b", "name": "b", "annotations": {"priority": 1}}
    run = connect()

    def call(content):
        result = {"content": content, "isError": None, "_meta": None}
        server.on_call = lambda request: server.result(request, result)
        return run.call("web.write").result

    for given, block in [
        ("hi", text("hi")),
        ({"text": "hi", "annotations": None}, text("hi")),
        (text(None) | {"annotations": {"priority": 5}}, text("")),
        ({"type": "json", "json": 1}, text('{"type": "json", "json": 1}')),
        (image | {"mimeType": "image/jpeg"}, image),
        (image | {"data": f"data:image/png;base64,{PNG}"}, image),
        ({"type": "image", "data": PNG.rstrip("=")}, image),
        (link, link),
    ]:
        assert call(given) == call([given]) == {"content": [block]}
    assert call(["a"] * 200) == {"content": [text("a")] * 200}

    edit(folder / "tools/web.yaml", "    write:\n", "    write:\n      trim: {mask: [phone]}\n")
    assert call([text({"phone": "138"})]) == {"content": [text('{"phone": "***"}')]}


def test_an_error_without_a_code_keeps_its_words(server, connect):
    run = connect()
    for given in ("No stock.", {"message": "No stock."}, {"code": "E1", "detail": "No stock."}):
        server.on_call = lambda request, given=given: reply(
            codecs.BOM_UTF8
            + json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": given}).encode(),
            Content_Type="application/json",
        )
        outcome = run.call("web.write")
        assert outcome.status == "failed" and "No stock." in outcome.message


def test_a_log_line_with_an_id_is_no_answer():
    async def first_message():
        pipe = asyncio.StreamReader()
        pipe.feed_data(b'{"id": 1, "msg": "start"}\n{"jsonrpc": "2.0", "id": 1, "result": {}}\n')
        return (await MessageReader(pipe, None).receive()).message

    assert asyncio.run(first_message()).result == {}


def test_a_default_that_its_own_schema_refuses_is_not_filled_in(server, connect, folder):
    properties = {
        "sort": {"type": "string", "enum": ["new", "old"], "default": ""},
        "page": {"type": "integer", "minimum": 1, "default": 0},
        "kind": {"$ref": "#/$defs/Kind", "default": None},
        "filter": {"properties": {"day": {"type": "string", "pattern": "^2", "default": "any"}}},
        "default": {"type": "integer", "maximum": 99, "default": 50},
    }
    schema = {"type": "object", "properties": properties, "$defs": {"Kind": {"enum": ["a"]}}}
    server.tools = [{**READ, "inputSchema": schema}]
    run = connect()
    assert run.call("web.read", {"filter": {}}).status == "done"
    assert server.calls[0]["arguments"] == {"filter": {}, "default": 50}

    edit(folder / "tools/web.yaml", "maximum: 99", "maximum: 10")
    run_cli(folder, "import", "mcp", "web")
    assert run.call("web.read").reason == "invalid_arguments", "the server would use its 50"


def test_progress_restarts_the_default_timeout_up_to_a_maximum():
    async def restart_after(deadline, seconds):
        deadline._at -= seconds
        deadline.restart()
        return deadline.extension

    async def work():
        deadline = execute._Deadline(100)
        async with deadline.timer() as timer:
            assert await restart_after(deadline, 60) >= 60
            with deadline.paused():
                assert await restart_after(deadline, 0) < 100
                assert timer.when() is None
            for _ in range(4):
                extension = await restart_after(deadline, 60)
            assert extension == pytest.approx(execute.MAX_SECONDS_WITH_PROGRESS - 100)

    asyncio.run(work())


def test_progress_is_asked_for_unless_the_operation_has_its_own_timeout(
    server, connect, folder, monkeypatch
):
    def on_call(request):
        token = request["params"].get("_meta", {}).get("progressToken")
        params = {"progressToken": token, "progress": 1}
        messages = [{"method": "notifications/progress", "params": params}] if token else []
        messages.append({"id": request["id"], "result": {"content": []}})
        events = (f"data: {json.dumps({'jsonrpc': '2.0', **each})}\n\n" for each in messages)
        return reply("".join(events).encode(), Content_Type="text/event-stream")

    restarted = []
    monkeypatch.setattr(execute._Deadline, "restart", lambda deadline: restarted.append(deadline))
    run, server.on_call = connect(), on_call
    edit(folder / "tools/web.yaml", "    write:\n", "    write:\n      timeout: 60s\n")
    assert (run.call("web.write").status, restarted) == ("done", [])
    assert run.call("web.read").status == "done"
    eventually(lambda: len(restarted) == 1)
