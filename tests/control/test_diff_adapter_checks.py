"""A stricter policy can lift an adapter's own refusal. The diff must then ask the owner."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from reachgate import Project
from reachgate.control.diff.compare import diff

POLICY = """tool: {{name: files, owner: it, adapter: files, root: work}}
---
tool:
  name: db
  owner: data
  adapter: sql
  config: {{url: "sqlite:///shop.db"}}
  operations: {{{operations}}}
---
agent: {{id: a, policies: [{{effect: allow, operation: [files.move, db.query, db.execute]}}, {a}]}}
---
agent: {{id: b, policies: [{b}]}}
"""
READ = "{effect: allow, operation: files.read}"
PUBLIC = "{effect: allow, operation: files.read, resource: 'path:pub/**'}"
HIDE = "{effect: deny, operation: files.read, resource: 'path:pub/**'}"
MASKING = "people: {action: read, sql: SELECT phone FROM users, trim: {mask: [phone]}}"
MOVE = "files.move", {"source": "pay.csv", "destination": "pub/pay.csv"}
QUERY = "db.query", {"sql": "SELECT name FROM users"}
UPDATE = "db.execute", {"sql": "UPDATE users SET phone = '***'"}


def deny(*columns):
    resources = [f"column:{column}" for column in columns]
    return {"b": f"{{effect: deny, operation: db.query, resource: {resources}}}"}


@pytest.fixture
def load(write, folder):
    write("", "work/pay.csv")
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        database.execute("CREATE TABLE users (name, phone)")

    def load(**parts):
        write(POLICY.format(**{"a": "", "b": "", "operations": ""} | parts))
        return Project.load(folder)

    return load


@pytest.mark.parametrize(
    ("before", "after", "call", "owner"),
    [
        ({"a": PUBLIC}, {"a": f"{PUBLIC}, {HIDE}"}, MOVE, "it"),
        ({"a": PUBLIC}, {}, MOVE, "it"),
        (deny("users.phonne"), deny("users.pho*"), QUERY, "data"),
        (deny("userss.phone"), deny("userss.phone", "users.phone"), QUERY, "data"),
        ({"operations": MASKING}, {}, UPDATE, "data"),
    ],
)
def test_a_call_that_now_runs_needs_its_owner(load, open_gateway, before, after, call, owner):
    old = load(**before)
    assert open_gateway().run("a").call(*call).status != "done"
    new = load(**after)
    assert open_gateway().run("a").call(*call).status == "done"

    found = diff(old, new, datetime.now(UTC))
    assert (found.direction, found.owners) == ("may widen", [[owner]])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"a": READ}, {"a": f"{READ}, {HIDE}"}),
        ({"b": PUBLIC}, {"b": f"{PUBLIC}, {HIDE}"}),
        ({}, deny("users.phone")),
        (deny("users.phone"), deny("users.phone", "users.name")),
    ],
)
def test_other_restrictions_still_narrow(load, before, after):
    assert not diff(load(**before), load(**after), datetime.now(UTC)).widening
