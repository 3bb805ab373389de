import asyncio
import json
import sys

import pytest

from reachgate.adapters.errors import Unreachable
from reachgate.adapters.files import FilesAdapter
from tests.support import traced

PROJECT = """
people: {alice: {groups: [platform]}, bob: {groups: [platform]}}
---
tool: {name: files, owner: platform, adapter: files, root: workspace}
---
tool:
  name: jobs
  owner: alice
  adapter: command
  config: {env: {TOKEN: "${env:JOBS_TOKEN}"}}
  operations:
    mark: {action: write, argv: [touch, "{name}"]}
---
tool:
  name: host
  owner: platform
  adapter: python
  operations: {ping: {action: read, owner: alice, parameters: {type: object}}}
---
agent: {id: helper, owner: alice}
"""
SERVER = """
import json, sys
tools = [
    {"name": name, "inputSchema": {"type": "object", "properties": {argument: {"type": "string"}}}}
    for name, argument in json.load(open(sys.argv[1])).items()
]
hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
hello["serverInfo"] = {"name": "notes", "version": "1"}
for request in map(json.loads, sys.stdin):
    result = {"initialize": hello, "tools/list": {"tools": tools}}.get(request["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


@pytest.fixture(autouse=True)
def healthy(write, monkeypatch):
    monkeypatch.setenv("JOBS_TOKEN", "canary-0123456789")
    write("", "workspace/a.txt")
    write(PROJECT)


@pytest.fixture
def doctor(cli):
    """The exit status, and the message of each thing that failed."""

    def doctor(*options):
        result = cli("doctor", "--json", *options)
        report = json.loads(result.stdout)
        assert (report["ok"], report["loads"]) == (result.exit_code == 0, result.exit_code != 2)
        failed = (s for s in report["symptoms"] if s["status"] == "failed")
        return result.exit_code, {f"{s['kind']} {s['subject']}": s["message"] for s in failed}

    return doctor


def test_a_healthy_project_is_tried_without_a_call(cli, open_gateway):
    result = cli("doctor")
    assert result.exit_code == 0
    assert [line.split()[:3] for line in result.stdout.splitlines()[1:]] == [
        ["ok", "tool", "files"],
        ["ok", "tool", "jobs"],
        ["untried", "tool", "host"],
        ["ok", "store", "database"],
        [],
        ["0", "problems", "found."],
    ]
    assert traced(open_gateway()) == []


def test_each_broken_tool_is_reported_with_its_cause(doctor, write, monkeypatch):
    monkeypatch.delenv("JOBS_TOKEN")
    write(PROJECT.replace("root: workspace", "root: gone"))
    write("print('noise')\nraise RuntimeError('no licence')", "crm.py")
    write(
        """
        tool: {name: code, owner: bob, adapter: git, config: {repos: {app: workspace}}}
        ---
        tool: {name: x, owner: bob, adapter: command, operations: {a: {action: read, argv: [nope]}}}
        ---
        tool: {name: crm, owner: bob, adapter: python, config: {module: crm.py}}
        """,
        "tools/more.yaml",
    )
    assert doctor() == (
        1,
        {
            "tool files": "its root, gone, is not a folder it can enter.",
            "tool jobs": "the environment variable JOBS_TOKEN is not set",
            "tool code": 'the folder of "app" is not a Git repository.',
            "tool x": 'there is no program "nope".',
            "tool crm": "crm.py failed to load: RuntimeError('no licence')",
        },
    )


def test_a_tool_that_hangs_holds_up_no_other_and_is_closed(doctor, monkeypatch):
    closed = []

    async def close(self):
        closed.append(self.site.tool.name)

    monkeypatch.setattr(FilesAdapter, "probe", lambda self: asyncio.sleep(1000))
    monkeypatch.setattr(FilesAdapter, "close", close)
    status, failed = doctor("--timeout", "500ms")
    assert (status, failed["tool files"]) == (1, "It did not answer within 500ms.")
    assert closed == ["files"]


@pytest.mark.parametrize("error", [Unreachable, KeyError])
def test_no_secret_and_no_escape_code_is_printed(cli, monkeypatch, error):
    async def probe(self):
        raise error("401 for canary-0123456789 \x1b[2J")

    monkeypatch.setattr(FilesAdapter, "probe", probe)
    for options in ([], ["--json"]):
        output = cli("doctor", *options).output
        assert "401 for ***" in output and "canary" not in output and "\x1b" not in output


def test_an_owner_who_left_is_named_with_all_they_own(doctor, cli, write):
    left = PROJECT.replace("alice: {groups: [platform]}, ", "")
    write(left.replace("root: workspace", "root: gone"))
    status, failed = doctor()
    assert status == 2
    assert failed["owner alice"].endswith(
        "owns the tool jobs, the operation host.ping and the agent helper."
    )
    assert any(subject.startswith("project reachgate.yaml:8:") for subject in failed)
    assert "tool files" in failed
    assert "The project does not load" in cli("doctor").stdout


def test_a_schema_that_an_mcp_server_has_changed_is_named(doctor, cli, folder, write):
    write(SERVER, "server.py")
    write(json.dumps({"same": "text", "edited": "text", "dropped": "text"}), "offered.json")
    command = [sys.executable, "-S", folder / "server.py", folder / "offered.json"]
    assert cli("import", "mcp", "notes", "--owner", "bob", "--", *command).exit_code == 0
    assert doctor() == (0, {})
    write(json.dumps({"same": "text", "edited": "body"}), "offered.json")
    status, failed = doctor()
    assert (status, set(failed)) == (1, {"schema notes.edited", "schema notes.dropped"})


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("id: helper", "id: other", 'There is no agent "helper"'),
        ("mark:", "stamp:", 'There is no operation "jobs.mark"'),
        ("mark: {", "mark: {status: disabled, ", "is disabled"),
        ("{name}", "{file}", 'has no argument "name"'),
        ("id: helper", "id: helper, policies: [{effect: deny, operation: jobs.*}]", "The deny at"),
        ("  owner: alice", "  owner: bob", '"alice", who gave it, no longer acts for bob'),
    ],
)
def test_a_grant_that_points_at_nothing(doctor, open_gateway, write, old, new, fault):
    gateway, terms = open_gateway(), {"duration": "1h", "by": "alice", "reason": "Incident"}
    grant = gateway.grant("helper", "jobs.mark", constraints={"name": "x"}, **terms)
    gateway.revoke(gateway.grant("helper", "jobs.mark", **terms).id, by="alice")
    assert doctor() == (0, {})
    write(PROJECT.replace(old, new))
    status, failed = doctor()
    assert (status, list(failed)) == (1, [f"grant {grant.id}"])
    assert fault in failed[f"grant {grant.id}"]


def test_a_store_that_cannot_be_opened(doctor, write):
    write("This is no database. " * 100, "broken.db")
    write(PROJECT + "---\nsettings: {database: 'sqlite:///broken.db'}")
    status, failed = doctor()
    assert (status, list(failed)) == (1, ["store database"])


def test_a_project_that_waits_for_its_first_revision(doctor, write, cli):
    write("settings: {source: published}\npeople: {a: {admin: true}, b: {admin: true}}")
    assert "Run `reachgate publish`" in doctor()[1]["store revision"]
    publication = json.loads(cli("publish", "--as", "a", "--json").stdout)["id"]
    cli("revisions", "approve", publication, "--as", "b")
    assert doctor() == (0, {})


def test_unusable_input(cli, folder):
    assert "not a duration" in cli("doctor", "--timeout", "soon").stderr
    (folder / "reachgate.yaml").unlink()
    result = cli("doctor")
    assert result.exit_code == 2 and "There is no project here" in result.stderr
