"""What no rule can open: the project's files by any argument, and Git's hooks and configuration."""

import os
import subprocess

import pytest

from reachgate import Project

PROJECT = """\
tool: {name: files, owner: it, adapter: files, root: work}
---
tool:
  name: py
  owner: it
  adapter: python
  config: {module: shop.py}
  root: work
  operations:
    use: &use {action: read, parameters: {type: object, additionalProperties: true}}
    remove:
      action: write
      resources: ["path:{path}"]
      parameters: {type: object, properties: {path: {type: string}}}
---
tool:
  name: local
  owner: it
  adapter: mcp
  config: {command: [server], cwd: ../elsewhere}
  operations: {use: *use}
---
tool:
  name: remote
  owner: it
  adapter: mcp
  config: {url: "https://mcp.example"}
  operations: {use: *use}
---
agent: {id: a, policies: [{effect: allow, operation: "*"}]}
"""


@pytest.fixture
def decide(folder, write, monkeypatch):
    for name in ("shop.py", ".env", "agents/old.yaml", "work/notes.md"):
        write("", name)
    write(PROJECT)
    (folder.parent / "elsewhere").mkdir()
    os.symlink(folder / "agents", folder.parent / "elsewhere/link")
    monkeypatch.setenv("HOME", str(folder.parent))
    project = Project.load(folder)
    return lambda operation, **arguments: project.decide("a", operation, arguments)


@pytest.mark.parametrize("operation", ["py.use", "local.use"])
def test_no_argument_leads_to_a_protected_file(decide, folder, operation):
    for value in [
        *("agents/old.yaml", "agents/new one.yaml", "./reachgate.yaml", ".env", "shop.py"),
        *("../project/.env", "x/../.env", ".reachgate/reach.db", "Agents/New.YAML", " .env\n"),
        *(f"{folder}/tools/a.yml", "~/project/.env", f"file://{folder}/%2Eenv", "file:.env"),
        *(f"FILE://localhost{folder}/.env?x#y", ".git/hooks/pre-commit"),
    ]:
        for arguments in ({"filename": value}, {"a": [{"b": [value]}]}, {"a": {value: "text"}}):
            assert decide(operation, **arguments).reason == "protected", arguments
    for value in ("agents", "beside.py", str(folder)):
        assert decide(operation, outputDir=value).reason == "protected", value


def test_a_path_is_tried_from_each_folder_of_the_tool(decide):
    assert decide("local.use", to="link/new.yaml").reason == "protected"
    assert decide("py.use", to="../reachgate.yaml").reason == "protected"
    assert decide("remote.use", path="reachgate.yaml").verdict == "allow"


@pytest.mark.parametrize("operation", ["py.use", "local.use"])
def test_ordinary_text_and_harmless_paths_pass(decide, folder, operation):
    for value in [
        *("agents", "tools", "tools/call", "teams/7/members", "See agents/old.yaml for more."),
        *("main.py", "Fix the bug in main.py", "", ".", "/", "~", "a\0b", "长" * 5000, "x/" * 900),
        *("https://example.com/reachgate.yaml", ".gitignore", "~nobody-here/x", str(folder)),
    ]:
        assert decide(operation, query=value).verdict == "allow", value
    for value in ("shot.png", ".", "/", "work/notes.md", f"{folder}/work", ".github/config"):
        assert decide(operation, path=value, excludePatterns=[".env"]).verdict == "allow", value


def test_the_paths_in_one_call_are_bounded_but_its_text_is_not(decide):
    urls = [f"https://example.com/{n}.html" for n in range(11_000)]
    assert decide("py.use", values=urls).verdict == "allow"
    assert "Split it up" in decide("py.use", values=[f"./{n}" for n in range(11_000)]).message


def test_a_mapped_path_starts_from_the_root_alone(decide):
    assert decide("py.remove", path="agents/old.yaml").verdict == "allow"


def test_a_tool_that_may_delete_gets_the_link_and_not_its_target(decide, folder):
    os.symlink("notes.md", folder / "work/link")
    os.symlink("work/notes.md", folder / "outside")
    for path in ("link", "missing/../link"):
        assert decide("py.remove", path=path).arguments == {"path": f"{folder}/work/link"}
    assert decide("py.remove", path="../outside").reason == "outside_root"
    assert decide("py.remove", path="new/").arguments == {"path": f"{folder}/work/new/"}


def test_no_write_reaches_gits_hooks_or_configuration(decide, folder, write):
    subprocess.run(["git", "init", "-q", "--bare", folder / "work/bare"], check=True)
    subprocess.run(["git", "init", "-q", folder / "work/repo"], check=True)
    write("", "work/repo/scripts/lint")
    os.symlink("../../scripts/lint", folder / "work/repo/.git/hooks/pre-push")
    for path in [
        *("repo/.git/hooks/pre-commit", "repo/.git/config", "repo/.GIT/Config", "repo/.git"),
        *("repo/.git/modules/a/b/hooks/x", "repo/.git/worktrees/w/config.worktree", "new/.git"),
        *("repo/.git/commondir", "repo/scripts/lint", "bare/hooks/update", "bare/config"),
    ]:
        assert decide("files.write", path=path, content="").reason == "protected", path
        assert decide("files.move", source="notes.md", destination=path).reason == "protected"
        assert decide("files.read", path=path).verdict == "allow"
    moved_in = decide("files.move", source="repo/scripts", destination="repo/.git/modules")
    assert moved_in.reason == "protected"
    for path in [
        *("repo/.gitignore", "repo/.github/hooks/x", "repo/hooks/use.js", "repo/config"),
        *("repo/.git/info/exclude", "repo/.git/refs/heads/config", "repo/scripts/other"),
    ]:
        assert decide("files.write", path=path, content="").verdict == "allow", path
    assert decide("files.delete", path="repo").verdict == "allow"


@pytest.mark.parametrize("operation", ["py.use", "local.use"])
def test_content_messages_and_patterns_are_not_paths(decide, operation):
    for value in (".env\n", "agents/old.yaml"):
        for name in ("content", "message", "pattern", "old_string", "file_text", "searchQuery"):
            assert decide(operation, **{name: value}).verdict == "allow", name
        assert decide(operation, edits=[{"newText": value}]).verdict == "allow"
        for name in ("filename", "context", "filePattern", "text_file", "out"):
            assert decide(operation, **{name: value}).reason == "protected", name
        assert decide(operation, content={"to": value}).reason == "protected"


@pytest.mark.parametrize(
    ("key", "value", "protected"),
    [
        ("core.hooksPath", "ci/my hooks#", "ci/my hooks#/pre-push"),
        ("core.hooksPath", ".husky/_", ".husky/pre-commit"),
        ("core.hooksPath", ".", "pre-commit"),
        ("include.path", "../shared.conf", "shared.conf"),
    ],
)
def test_what_gits_configuration_names_is_protected(decide, folder, key, value, protected):
    for words in (["init", "-q"], ["config", key, value]):
        subprocess.run(["git", *words], cwd=folder / "work", check=True)
    for path in (protected, ".git/commondir"):
        assert decide("files.write", path=path, content="").reason == "protected"
    assert decide("files.read", path=protected).verdict == "allow"
    assert decide("files.write", path="ci/build.sh", content="").verdict == "allow"
