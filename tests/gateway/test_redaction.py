"""Masking changes what is shown. It never changes what is decided, approved or saved."""

import contextlib
import json
import sqlite3

import pytest

from reachgate.control.backtest.replay import Backtest
from reachgate.gateway.runs import open_child
from reachgate.store import calls, schema
from tests.server.serving import serving
from tests.support import stored_bytes, traced

TOKEN, OTHER = "tok-7f3a9c1e55", "tok-0b8d2e4f66"
PROJECT = """\
settings: {approvals: {webhooks: [{url: "${env:NOT_SET}", secret: "${env:TOKEN} ${env:OTHER}"}]}}
tool: {name: db, owner: o, adapter: sql, config: {url: "sqlite:///${env:STAGE}", dialect: sqlite}}
---
tool: {name: files, owner: o, adapter: files, root: ./ws}
---
tool:
  name: app
  owner: o
  adapter: python
  operations:
    get: &get
      action: read
      resources: ["project:{project}", "page:{page}"]
      parameters: &open
        type: object
        additionalProperties: true
        properties:
          project: {type: string, default: web}
          page: {type: string, default: one}
          to: {type: string}
          otp: {type: string}
    save: {<<: *get, action: write}
    comment: {<<: *get, action: write}
    people: {action: read, parameters: *open, trim: {mask: [phone]}}
    send: {action: write, secret: [otp], resources: ["user:{to}"], parameters: *open}
    redeem: {action: write, secret: [otp], resources: ["code:c{otp}"], parameters: *open}
---
agent: {id: a, AGENT}
"""
ALLOW = "{effect: allow, operation: [app.*, files.*, db.*]}"


@pytest.fixture
def app(open_gateway, write, monkeypatch):
    """app(rules, limits, answer) opens a gateway whose functions all return `answer`."""
    for name, value in {"TOKEN": TOKEN, "OTHER": OTHER, "STAGE": "production"}.items():
        monkeypatch.setenv(name, value)
    write("", "ws/empty")

    def app(rules=ALLOW, limits="", answer="ok"):
        names = ("get", "save", "comment", "people", "send", "redeem")
        functions = {f"app.{name}": lambda **_: answer for name in names}
        agent = f"policies: [{rules}], limits: [{limits}]"
        return open_gateway(PROJECT.replace("AGENT", agent), functions=functions)

    return app


def deny_at(stage):
    return f"{ALLOW}, {{effect: deny, operation: app.save, when: {{context: {{stage: {stage}}}}}}}"


def forget_true_values(gateway):
    """Leave the runs as schema 0005 stored them."""
    gateway.pipeline.store.write(lambda tx: tx.run(schema.runs.update().values(unmasked=None)))


@pytest.mark.parametrize("stage", ["production", TOKEN])
def test_a_deny_reads_the_true_context_in_every_run(app, stage):
    gateway = app(deny_at(stage))
    run = gateway.run("a", context={"stage": stage})
    child = gateway.pipeline.store.write(lambda tx: open_child(tx, run.id, "a", None, asked=False))
    runs = run, app(deny_at(stage)).resume(run.id), gateway.resume(child.id)

    assert [each.call("app.save").reason for each in runs] == ["denied_by_rule"] * 3
    assert gateway.run("a", context={"stage": OTHER}).call("app.save").status == "done"
    assert TOKEN not in repr(gateway.runs())
    with gateway.pipeline.store.read() as tx:
        assert list(Backtest(tx, gateway.project).changes()) == []


def test_a_run_whose_true_context_was_not_kept_is_refused_where_a_rule_reads_it(app):
    gateway = app(deny_at(TOKEN))
    read = gateway.run("a", context={"stage": TOKEN})
    unread = gateway.run("a", context={"stage": "test", "note": TOKEN})
    forget_true_values(gateway)

    refused = read.call("app.save")
    assert (refused.status, "open a new run" in refused.message) == ("denied", True)
    assert read.call("files.list").status == unread.call("app.save").status == "done"
    candidate = app(deny_at(OTHER)).project
    with gateway.pipeline.store.read() as tx:
        [change] = Backtest(tx, candidate).changes()
    assert (change.after, change.message) == ("undetermined", 'the "stage" of its run was masked')


def test_counters_and_approvals_tell_masked_contexts_apart(app, folder):
    rules = f"{ALLOW}, {{effect: ask, operation: app.save}}"
    gateway = app(rules, "{operation: app.get, budget: 1/day, per: context.key}")
    first, second = (gateway.run("a", context={"key": key}) for key in (TOKEN, OTHER))

    statuses = [run.call("app.get").status for run in (first, second, first)]
    assert statuses == ["done", "done", "denied"]
    assert first.call("app.save").approval_id != second.call("app.save").approval_id
    gateway.close()
    assert TOKEN.encode() not in stored_bytes(folder)


@pytest.mark.parametrize("source", ["request", "later request", "result", "ticket"])
def test_provenance_vouches_for_the_true_value_and_not_for_the_placeholder(app, source):
    rules = "{effect: allow, operation: app.get}, {effect: allow, operation: app.send, "
    gateway = app(rules + "constraints: {to: {from: [request, app.get]}}}", answer={"id": TOKEN})
    run = gateway.run("a", request=f"use {TOKEN}" if source == "request" else "hello")
    if source == "later request":
        run.add_request(f"use {TOKEN}")
    elif source == "result":
        run.call("app.get")
    elif source == "ticket":
        run.complete(run.admit("app.get").request_id, {"id": TOKEN})

    statuses = [run.call("app.send", {"to": to}).status for to in (TOKEN, OTHER, "***")]
    assert statuses == ["done", "denied", "denied"]


def test_a_completed_ticket_remembers_its_true_arguments(app, folder):
    after = "when: {after: [{operation: app.get, same: [page]}]}"
    gateway = app(
        f"{{effect: allow, operation: app.get}}, {{effect: allow, operation: app.save, {after}}}"
    )
    run = gateway.run("a")
    run.complete(run.admit("app.get", {"page": TOKEN}).request_id, "ok")

    statuses = [run.call("app.save", {"page": page}).status for page in (TOKEN, "***")]
    assert statuses == ["done", "denied"]
    gateway.close()
    assert TOKEN.encode() not in stored_bytes(folder)


@pytest.mark.parametrize(
    "otp", [".other.test", "bob", "approval", "user:bob@corp.example.other.test"]
)
def test_a_secret_argument_alters_nothing_else_that_an_approver_sees(app, otp):
    gateway = app("{effect: ask, operation: app.send, resource: 'user:*'}")
    to = "bob@corp.example.other.test"
    outcome = gateway.run("a", request=f"mail {to}").call("app.send", {"to": to, "otp": otp})

    [approval], [call] = gateway.approvals(), traced(gateway)
    assert (approval.arguments["to"], approval.arguments["otp"]) == (to, "***")
    assert (approval.resources, approval.request) == ([f"user:{to}"], [f"mail {to}"])
    assert approval.why == f"app.send needs approval to write user:{to}."
    assert (call["arguments"], call["resource"]) == (approval.arguments, f"user:{to}")
    assert "***" not in outcome.message + call["message"]
    with gateway.pipeline.store.read() as tx:
        assert calls.get(tx, outcome.request_id).decided.redacted == ["arguments.otp"]


@pytest.mark.parametrize("effect", ["ask", "deny"])
def test_a_resource_that_is_named_by_a_secret_argument_hides_it(app, effect):
    gateway = app(f"{ALLOW}, {{effect: {effect}, operation: app.redeem, resource: 'code:*'}}")
    outcome = gateway.run("a").call("app.redeem", {"otp": "qzqz"})

    assert "code:c***" in outcome.message
    assert "qzqz" not in repr([outcome, traced(gateway), gateway.approvals()])
    with gateway.pipeline.store.read() as tx:
        assert calls.get(tx, outcome.request_id).decided.redacted == ["arguments.otp", "resources"]


@pytest.mark.parametrize(
    ("operation", "answer", "masked"),
    [
        ("app.get", f"key {TOKEN}", True),
        ("app.people", [{"phone": "1"}], True),
        ("app.people", [{"name": "***"}], False),
        ("app.get", "*** in production", False),
    ],
)
def test_an_outcome_says_whether_something_was_masked(app, operation, answer, masked):
    limit = f"{{operation: {operation}, budget: 1/day, on_exceeded: cache}}"
    run = app(limits=limit, answer=answer).run("a")
    first, repeated = (run.call(operation, idempotency_key="k") for _ in range(2))
    cached = run.call(operation)

    assert cached.cached
    for outcome in (first, repeated, cached):
        assert (outcome.masked, "Masked:" in outcome.message) == (masked, masked)


def test_an_outcome_says_so_when_the_adapter_did_the_masking(app, write):
    write(f"key = {TOKEN}\nplain\n", "ws/app.ini")
    run = app().run("a")
    assert [run.call("files.search", {"text": t}).masked for t in ("key", "plain")] == [True, False]


@pytest.mark.parametrize(
    ("path", "content", "is_written"),
    [
        ("app.ini", "# Title\nkey = ***\nport = 2\n", False),
        ("./app.ini", 'API_KEY: "***"  # reformatted\n', False),
        ("app.ini", 'AUTH = os.getenv("AUTH", "***")\n', False),
        ("app.ini", "# Title\n\n***\n", False),
        ("app.ini", "# Title\n\nThe key ***matters***.\n", True),
        ("app.ini", "example = ***\n", True),
        ("notes.md", "# Title\nkey = ***\n", True),
    ],
)
def test_a_placeholder_is_not_written_over_a_value_in_a_file(app, write, path, content, is_written):
    before = f"# Title\nkey = {TOKEN}\nexample = ***\n"
    file = write(before, "ws/app.ini")
    gateway = app()
    outcome = gateway.run("a").call("files.write", {"path": path, "content": content})

    assert traced(gateway)[0]["reason"] == ("allowed" if is_written else "invalid_arguments")
    assert (file.parent / path).read_text() == (content if is_written else before)
    assert ("would destroy" in outcome.message) is not is_written


@pytest.mark.parametrize(
    ("operation", "arguments", "status"),
    [
        ("app.save", {"text": "new\nkey = ***\n"}, "denied"),
        ("app.save", {"page": "two", "phone": "***"}, "denied"),
        ("app.save", {"page": "two", "text": json.dumps({"phone": "***"})}, "denied"),
        ("app.save", {"page": "two", "text": "key = ***"}, "done"),
        ("app.save", {"text": "Title\n***\n***bold***"}, "done"),
        ("app.comment", {"text": "It has\nkey = ***"}, "done"),
    ],
)
def test_a_placeholder_is_not_written_back_in_a_later_process(app, operation, arguments, status):
    reader = app(answer={"text": f"old\nkey = {TOKEN}\n", "phone": "1"})
    assert all(reader.run("a").call(name).masked for name in ("app.get", "app.people"))
    reader.close()
    assert app().run("a").call(operation, arguments).status == status


@pytest.mark.parametrize(
    ("statement", "status"),
    [("UPDATE t SET v = 'key ***'", "denied"), ("UPDATE t SET v = 'a *** b'", "done")],
)
def test_a_placeholder_is_not_written_back_to_a_table(app, folder, statement, status):
    with contextlib.closing(sqlite3.connect(folder / "production")) as database:
        database.executescript(f"CREATE TABLE t (v); INSERT INTO t VALUES ('key {TOKEN}')")
    run = app().run("a")
    assert run.call("db.query", {"sql": "SELECT v FROM t"}).masked
    outcome = run.call("db.execute", {"sql": statement})
    assert (outcome.status, "would destroy" in outcome.message) == (status, status == "denied")


def test_the_server_decides_on_the_true_context_and_shows_the_masked_one(app, folder):
    app(deny_at(TOKEN)).close()
    functions = {"app.get": lambda **_: TOKEN, "app.save": dict}
    functions |= dict.fromkeys(("app.comment", "app.people", "app.send", "app.redeem"), dict)
    with serving(folder, functions=functions) as server:
        host = server.key("host", "web")
        run = server.post("/api/v1/runs", host, {"agent": "a", "context": {"stage": TOKEN}}).json()
        saved, got = (
            server.post(f"/api/v1/reach/app.{n}", run["key"], {}) for n in ("save", "get")
        )
        shown = server.get(f"/api/v1/runs/{run['run_id']}", host)

    assert (saved.json()["reason"], got.json()["masked"]) == ("denied_by_rule", True)
    assert (shown.json()["context"], TOKEN in shown.text) == ({"stage": "***"}, False)


@pytest.mark.parametrize(
    ("before", "content", "status"),
    [
        ("phone: 555\nname: al\n", "mobile = ['***']\nname: al\n", "denied"),
        ("name,phone\nal,555\n", "name,phone\nal,***\n", "denied"),
        ("phone: 555\nname: al\n", "phone: 555\n\n***\n", "done"),
        ("phone: 555\nname: al\n", "name: al\n", "done"),
        ("name: al\n", "name: ***\n", "done"),
    ],
)
def test_a_placeholder_is_not_written_over_a_masked_field(
    open_gateway, write, before, content, status
):
    write(before, "ws/a.txt")
    run = open_gateway("""
        tool:
          {name: f, owner: o, adapter: files, root: ./ws, operations: {read: {trim: {mask: phone}}}}
        agent: {id: a, policies: [{effect: allow, operation: f.*}]}
    """).run("a")
    assert run.call("f.write", {"path": "a.txt", "content": content}).status == status


@pytest.mark.parametrize(("old", "status"), [("# Title", "done"), (f"key = {TOKEN}", "denied")])
def test_an_edit_drops_only_the_text_that_it_replaces(
    open_gateway, write, monkeypatch, old, status
):
    def edit(path: str, edits: list[dict[str, str]]): ...

    monkeypatch.setenv("TOKEN", TOKEN)
    write(f"# Title\nkey = {TOKEN}\n", "ws/a.md")
    project = """
        settings: {approvals: {webhooks: [{url: "${env:NOT_SET}", secret: "${env:TOKEN}"}]}}
        tool:
          name: f
          owner: o
          adapter: python
          root: ./ws
          operations: {edit: {action: write, resources: ["path:{path}"]}}
        agent: {id: a, policies: [{effect: allow, operation: f.*}]}
    """
    run = open_gateway(project, functions={"f.edit": edit}).run("a")
    edits = [{"oldText": old, "newText": "Title\n***"}]
    assert run.call("f.edit", {"path": "a.md", "edits": edits}).status == status
