"""A revision that an earlier version published runs only as far as it would still load."""

import json

import pytest

from reachgate import Project
from tests.support import traced

FILES = """\
settings: {source: published}
people: {al: {admin: true}, bo: {}}
tool:
  name: sh
  owner: al
  adapter: command
  root: ./ws
  config: {sandbox: false}
  operations:
    say: {action: read, argv: [echo, "{n}"]}
    other: {action: read, argv: [echo, "{n}"]}
    exec: {success: [0, 1]}
---
tool:
  name: db
  owner: al
  adapter: sql
  config: {url: "sqlite:///shop.db"}
  operations: {one: {sql: "SELECT :n", resources: ["order:{n}"]}}
---
agent:
  id: a
  policies:
    - {effect: allow, operation: [sh.say, sh.other, db.one]}
    - {effect: deny, operation: sh.say, constraints: {n: {in: [x]}}}
"""


def as_code(declared):
    declared["tools"]["sh"]["operations"]["say"]["argv"] = ["sh", "-ce", "echo {n}"]


def deny_that_misses(declared):
    declared["agents"]["a"]["policies"][1]["constraints"]["n"] = {"glob": ["*secret*"]}


@pytest.fixture
def publish(folder, write, cli, monkeypatch):
    """publish(change) makes a changed snapshot live, without the checks of a load."""
    write("", "ws/empty")
    write("", "shop.db")
    write(FILES, "reachgate.yaml")

    def publish(change=None):
        declared = json.loads(
            Project.load(folder).policy.declarations.model_dump_json(exclude_unset=True)
        )
        if change:
            change(declared)
        with monkeypatch.context() as patch:
            patch.setattr(Project, "snapshot", json.dumps(declared))
            publication = json.loads(cli("publish", "--as", "al", "--json").stdout)
        assert cli("revisions", "approve", publication["id"], "--as", "bo").exit_code == 0
        return publication["revision"]

    return publish


@pytest.mark.parametrize("change", [as_code, deny_that_misses])
def test_only_what_no_longer_loads_is_refused(publish, open_gateway, cli, change):
    revision = publish(change)
    gateway = open_gateway()
    run = gateway.run("a")
    refused = run.call("sh.say", {"n": "1; echo a/secret"})

    assert (refused.status, refused.reason) == ("denied", "disabled")
    assert "publish again" in refused.message
    assert [run.call(name, {"n": "1"}).status for name in ("sh.other", "db.one")] == ["done"] * 2
    assert {call["revision"] for call in traced(gateway)} == {revision}
    for words in (["trace"], ["replay", run.id], ["diff"], ["backtest"]):
        assert cli(*words).exit_code in (0, 1), words

    publish()
    assert open_gateway().run("a").call("sh.say", {"n": "1"}).status == "done"


def test_going_back_to_it_is_refused_with_the_cause(publish, cli):
    publish(as_code)
    publish()
    refused = cli("rollback", "--as", "al")
    assert refused.exit_code == 2
    assert "sh.say" in refused.output and "run as code" in refused.output
