"""A deny, an ask or a label on a path holds under every name that links give it."""

import os

import pytest

from reachgate.base import paths
from reachgate.project import links

PROJECT = """\
tool:
  name: files
  owner: it
  adapter: files
  root: work
  labels: {"path:private/**": [confidential]}
---
agent:
  id: a
  policies:
    - {effect: allow, operation: files.*}
    - {effect: deny, operation: files.*, resource: ["path:**/.env", "path:secrets/**"]}
    - {effect: ask, operation: files.*, resource: "path:live/*.conf"}
"""
LINKS = {
    "app/.env": "../stages/current/settings",
    "stages/current": "production",
    "secrets": "vault/v1",
    "vault/v1/more": "../../extra",
    "vault/v1/top": "../..",
    "shortcut": "vault",
    "live": "v2",
    "private": "people",
    "app/readme": "../README.md",
    "new/.env": "missing",
}
HIDDEN = ["stages/production/settings", "vault/v1/key", "extra/key"]
OPEN = ["README.md", "stages/production/notes", "vault/v0/key", "v2/notes"]


@pytest.fixture
def work(folder, write):
    for name in [*HIDDEN, *OPEN, "v2/a.conf"]:
        write("canary", f"work/{name}")
    write("salary", "work/people/pay")
    for name, target in LINKS.items():
        (folder / "work" / name).parent.mkdir(exist_ok=True)
        os.symlink(target, folder / "work" / name)
    return folder / "work"


@pytest.fixture
def run(work, open_gateway):
    return open_gateway(PROJECT).run("a")


def test_a_deny_holds_under_each_name(run, work):
    others = ["app/.env", "stages/current/settings", "secrets/key", "secrets/more/key"]
    others += ["shortcut/v1/key", "secrets/top/README.md", "new/missing", f"{work}/vault/v1/new"]
    for path in [*HIDDEN, *others]:
        assert run.call("files.read", {"path": path}).reason == "denied_by_rule", path
        assert run.call("files.write", {"path": path, "content": ""}).reason == "denied_by_rule"
    for path in [*OPEN, "app/readme", "shortcut/v0/key"]:
        assert run.call("files.read", {"path": path}).status == "done", path


def test_a_folder_that_holds_a_links_target_stays(run):
    for path in ("stages", "vault", "extra"):
        assert run.call("files.delete", {"path": path}).reason == "denied_by_rule"
        moved = run.call("files.move", {"source": path, "destination": "elsewhere"})
        assert moved.reason == "denied_by_rule"


def test_an_ask_holds_under_each_name(run):
    for path in ("live/a.conf", "v2/a.conf"):
        assert run.call("files.read", {"path": path}).reason == "needs_approval"


def test_listings_and_searches_leave_a_links_target_out(run):
    matches = run.call("files.search", {"text": "canary"}).result["matches"]
    assert sorted(match["path"] for match in matches) == sorted(OPEN)
    entries = run.call("files.list", {"path": "vault"}).result["entries"]
    assert [entry["path"] for entry in entries] == ["vault/v0"]


@pytest.mark.parametrize(
    ("operation", "arguments"), [("read", {"path": "people/pay"}), ("search", {"text": "salary"})]
)
def test_a_label_holds_under_each_name(work, open_gateway, operation, arguments):
    once_seen = "    - {effect: deny, operation: files.write, when: {seen: confidential}}\n"
    run = open_gateway(PROJECT + once_seen).run("a")
    assert run.call("files.write", {"path": "x", "content": ""}).status == "done"
    assert run.call(f"files.{operation}", arguments).status == "done"
    assert run.call("files.write", {"path": "x", "content": ""}).reason == "denied_by_rule"


def test_a_new_link_counts_at_once(run, work, monkeypatch):
    assert run.call("files.read", {"path": "README.md"}).status == "done"
    os.symlink("../README.md", work / "v2/.env")
    assert run.call("files.read", {"path": "README.md"}).reason == "denied_by_rule"
    monkeypatch.setattr(paths, "_COARSEST_TIMESTAMP_NS", 0)
    assert run.call("files.read", {"path": "README.md"}).reason == "denied_by_rule"
    (work / "v2/.env").unlink()
    os.utime(work / "v2", (1, 1))
    assert run.call("files.read", {"path": "README.md"}).status == "done"


def test_folders_that_all_link_to_each_other_are_checked(run, work):
    for one in range(12):
        (work / f"p{one}").mkdir()
        for other in range(12):
            os.symlink(f"../p{other}", work / f"p{one}/to{other}")
    assert run.call("files.write", {"path": "p0/x", "content": ""}).status == "done"


def test_the_search_for_links_is_bounded(run, monkeypatch):
    monkeypatch.setattr(links, "MAX_SCANNED_FOLDERS", 3)
    assert "smaller root" in run.call("files.read", {"path": "README.md"}).message


@pytest.mark.parametrize("effect", ["deny", "ask"])
def test_a_condition_fires_on_the_link_that_was_given(work, open_gateway, effect):
    rule = (
        f"{{effect: {effect}, operation: files.read, constraints: {{path: {{glob: '**/.env'}}}}}}"
    )
    project = open_gateway(f"{PROJECT.partition('    - {effect: deny')[0]}    - {rule}").project
    for path in ("app/.env", "app/../app/.env", f"{work}/app/.env"):
        assert project.decide("a", "files.read", {"path": path}).verdict == effect, path
    assert project.decide("a", "files.read", {"path": "app/readme"}).verdict == "allow"


def test_a_write_keeps_the_hard_links_that_the_agent_may_write(work, folder, open_gateway):
    run = open_gateway(PROJECT).run("a")
    os.link(work / "README.md", work / "copy.md")
    assert "note" not in run.call("files.write", {"path": "copy.md", "content": "both"}).result
    assert (work / "README.md").read_text() == "both"
    for name, other in [("a", work / "vault/v1/key"), ("b", folder / "reachgate.yaml")]:
        os.link(other, work / name)
        before = other.read_text()
        assert (
            "old content" in run.call("files.write", {"path": name, "content": "x"}).result["note"]
        )
        assert (other.read_text(), (work / name).read_text()) == (before, "x")
