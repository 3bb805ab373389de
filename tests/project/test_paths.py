import os

import pytest

from reachgate import Project
from reachgate.project import paths

PROJECT = """\
tool:
  name: fs
  owner: it
  adapter: python
  config: {module: tools.py}
  root: ROOT
  operations:
    read:
      action: read
      resources: ["path:{paths}"]
      parameters: {type: object, properties: {paths: {type: array, items: {type: string}}}}
    list:
      action: read
      resources: ["path:{paths}"]
      parameters: {type: object, properties: {paths: {type: array, items: {type: string}}}}
    tree:
      action: read
      resources: ["path:{dir}/**"]
      parameters: {type: object, properties: {dir: {type: string}}}
    move:
      action: write
      resources: ["path:{source}", "path:{destination}"]
      parameters:
        type: object
        properties: {source: {type: string}, destination: {type: string}}
---
settings: {approvals: {webhooks: [{url: "${file:hook.txt}"}]}}
agent: {id: a, policies: RULES}
"""
ALL = "{effect: allow, operation: 'fs.*'}"


@pytest.fixture
def load(folder, write):
    for name in ("docs/a.md", "docs/inner/.env", "docs/cafe\u0301.md", "secret/key", "free/b.md"):
        write("", f"work/{name}")
    write("", "tools.py")
    os.symlink("../secret", folder / "work/docs/to-secret")
    os.symlink("../..", folder / "work/free/out")
    os.symlink("loop", folder / "work/loop")
    os.symlink("work", folder / "linked")

    def load(*rules, root="work"):
        write(PROJECT.replace("ROOT", root).replace("RULES", f"[{', '.join(rules)}]"))
        project = Project.load(folder)
        return lambda name, **arguments: project.decide("a", f"fs.{name}", arguments)

    return load


def rule(effect, pattern):
    return f"{{effect: {effect}, operation: 'fs.*', resource: 'path:{pattern}'}}"


@pytest.mark.parametrize("root", ["work", "./linked/"])
def test_an_allowed_path_is_passed_on_resolved(load, folder, root):
    decide = load(rule("allow", "docs/**"), root=root)
    absolute = [f"{folder}/{name}/docs/a.md" for name in ("work", "linked")]
    for given in ("docs/a.md", "./docs//inner/../a.md", "../work/docs/a.md", *absolute):
        decision = decide("read", paths=given)
        assert (decision.verdict, decision.arguments) == ("allow", {"paths": absolute[:1]})
    assert decide("read", paths="docs/caf\u00e9.md").arguments["paths"][0].endswith("e\u0301.md")
    assert decide("read", paths=["docs", "docs/new/..x", "docs/" + "长" * 200]).verdict == "allow"


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ("../outside", "outside_root"),
        ("../work2/a", "outside_root"),
        ("/etc/hostname", "outside_root"),
        ("free/out/x", "outside_root"),
        ("docs/../secret/key", "no_matching_allow"),
        ("docs/to-secret/key", "no_matching_allow"),
        (["docs/a.md", "secret/key"], "no_matching_allow"),
        ("loop/a", "invalid_arguments"),
        ("docs/a\0", "invalid_arguments"),
        ("docs/" * 1000, "invalid_arguments"),
    ],
    ids=range(10),
)
def test_no_spelling_leaves_the_allowed_folder(load, given, reason):
    assert load(rule("allow", "docs/**"))("read", paths=given).reason == reason


def test_a_loop_of_links_does_not_hide_a_later_link(load):
    """Some versions of Python stop following links at a loop, and others go on."""
    decision = load(rule("allow", "docs/**"))("read", paths="loop/../docs/to-secret/key")
    assert decision.verdict == "deny"


def test_a_constraint_sees_a_path_as_rules_name_it(load, folder):
    deny = "{effect: deny, operation: fs.read, constraints: {paths: {glob: 'secret/**'}}}"
    decide = load(ALL, deny)
    assert decide("read", paths=f"{folder}/work/docs/to-secret/key").reason == "denied_by_rule"
    assert decide("read", paths="docs/a.md").verdict == "allow"


def test_an_allow_must_cover_a_whole_folder(load):
    decide = load(rule("allow", "docs/*"), rule("allow", "free/**"))
    assert decide("list", paths="docs/inner").verdict == "allow"
    assert decide("read", paths="docs/inner").verdict == "deny"
    assert decide("tree", dir="docs/inner").verdict == "deny"
    assert decide("tree", dir="free").verdict == "allow"
    assert decide("move", source="docs/a.md", destination="free/a.md").verdict == "allow"
    assert decide("move", source="docs/inner", destination="free/inner").verdict == "deny"
    assert decide("move", source="free", destination="docs/free").verdict == "deny"


def test_a_deny_is_tried_on_what_is_really_in_a_folder(load):
    decide = load(ALL, rule("deny", "**/.*"), rule("deny", "secret/key"), rule("deny", "bin/*.md"))
    assert decide("list", paths=".").verdict == "allow"
    assert decide("read", paths=".").reason == "denied_by_rule"
    assert decide("tree", dir="free").verdict == "allow"
    assert str(decide("tree", dir="docs/inner").resource) == "path:docs/inner/.env"
    assert decide("move", source="docs/inner", destination="x").reason == "denied_by_rule"
    assert str(decide("move", source="free", destination="bin").resource) == "path:bin/b.md"
    assert decide("move", source="free", destination="other").verdict == "allow"
    through_link = load(ALL, rule("deny", "secret/key"))("tree", dir="docs")
    assert through_link.reason == "denied_by_rule"


def test_the_walk_is_bounded(load, monkeypatch):
    monkeypatch.setattr(paths, "MAX_FOLDER_ENTRIES", 3)
    assert "Name a smaller folder" in load(ALL, rule("deny", "x"))("tree", dir="docs").message
    assert load(ALL)("tree", dir="docs").verdict == "allow"


@pytest.mark.parametrize(
    "name",
    [
        *(
            "reachgate.yaml",
            "Reachgate.YAML",
            "agents/new.yaml",
            "cases",
            "work/free/out/tools/x.yml",
        ),
        *(".reachgate/chain.key", "hook.txt", "tools.py", "beside_it.py", "__pycache__/x.pyc"),
        *(".env", "tools.env"),
    ],
)
def test_no_rule_opens_the_projects_own_files(load, name):
    decide = load(ALL, root=".")
    assert decide("read", paths=name).reason == "protected"
    assert decide("move", source="work/docs/a.md", destination=name).reason == "protected"


def test_the_rest_of_the_projects_folder_is_reachable(load):
    decide = load(ALL, root="..")
    harmless = ["project", "project/README.md", "project/work/main.py", "project/work/config.yaml"]
    assert decide("list", paths=harmless).verdict == "allow"
    assert decide("tree", dir="project/work/docs").verdict == "allow"
    assert decide("tree", dir="project").reason == "protected"
    assert decide("move", source="project", destination="mine").reason == "protected"


@pytest.mark.parametrize("database", ["${env:STORE}", "sqlite:///~/work/free/store.db"])
def test_the_store_is_protected_however_it_is_named(load, folder, write, monkeypatch, database):
    monkeypatch.setenv("STORE", "sqlite:///work/free/store.db")
    monkeypatch.setenv("HOME", str(folder))
    load(ALL)
    text = (folder / "reachgate.yaml").read_text()
    write(text.replace("settings: {", f'settings: {{database: "{database}", '))
    for name in ("free/store.db", "free/store.db-wal"):
        assert Project.load(folder).decide("a", "fs.read", {"paths": name}).reason == "protected"


def test_a_tools_sqlite_file_is_protected_also_behind_a_reference(load, folder, write, monkeypatch):
    monkeypatch.setenv("SHOP", "sqlite:///work/free/shop.db")
    config = '{url: "${env:SHOP}", dialect: sqlite}'
    write(f"tool: {{name: shop, owner: it, adapter: sql, config: {config}}}", "tools/shop.yaml")
    assert load(ALL)("read", paths="free/shop.db").reason == "protected"
