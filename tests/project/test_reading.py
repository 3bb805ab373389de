import json
import os

import jsonschema_rs
import pytest

from reachgate import Project, ProjectError
from reachgate.project import reading
from reachgate.project.reading import YamlFile, read_value
from tests.support import ACCEPTANCE

CLEAN = """\
tool:
  name: repo
  owner: 代码平台
  adapter: python
  operations:
    search:
      action: read
      timeout: 20s
      rate_limit: 10/minute
      parameters: {type: object, properties: {branch: {type: string}}}
---
agent:
  id: 诊断
  policies:
    - effect: allow
      operation: repo.search
      constraints: {branch: [main, 发布]}
      hint: 只能搜索：main，或发布分支。
"""

SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "no last newline": CLEAN.rstrip().encode(),
    "capitals": CLEAN.replace("allow", "Allow").replace("read", "READ").encode(),
    "words": CLEAN.replace("20s", "20 seconds").replace("10/minute", "10 per minute").encode(),
    "empty documents": f"---\n---\n# nothing\n---\n{CLEAN}---\ncases:\n...\n".encode(),
    "anchors": CLEAN.replace(
        "agent:", "x-base: &base {effect: deny, operation: repo.search}\nagent:"
    )
    .replace("      operation: repo.search\n", "      <<: *base\n")
    .encode(),
    "tab after a colon": CLEAN.replace("action: read", "action:\tread").encode(),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_means_the_same(folder, write, content):
    write("")
    write("", "agents/empty.yml")
    write(content, "tools/子目录/all.YAML")
    project = Project.load(folder)
    assert project.policy.registry.find("repo.search").spec.timeout == 20
    assert project.decide("诊断", "repo.search", {"branch": "发布"}).verdict == "allow"
    assert project.decide("诊断", "repo.search", {"branch": "dev"}).message.endswith("或发布分支。")


@pytest.mark.parametrize(
    ("old", "new", "line", "expected"),
    [
        ("      action", "\taction", 7, "a tab"),
        ("effect: allow", "effect：allow", 15, "full-width colon"),
        ("action: read", "action： read", 7, "full-width colon"),
        ("  id: 诊断", "  id：诊断", 13, "full-width colon"),
        ("{branch: [main, 发布]}", "{branch：main}", 17, "full-width colon"),
        ("[main, 发布]", "[main，发布]", 17, "full-width comma"),
        ("[main, 发布]", "【main, 发布】", 17, "full-width brackets"),
        ("[main, 发布]", "“main”", 17, "curly quotes"),
        ("  owner", "\u3000owner", 3, "full-width or no-break space"),
        ("operation: repo.search", "operation: *.search", 16, "Quote a value that starts with *"),
        ("{branch: [main, 发布]}", "{branch:main}", 17, "space after the colon"),
        ("{branch: [main, 发布]}", "", 17, '"constraints" has no value'),
        ("[main, 发布]", "[]", 17, "empty list"),
        ("[main, 发布]", "1.10", 17, "Put it in quotes"),
        ("[main, 发布]", "!main", 17, "starts with !"),
        ("[main, 发布]", "!not main", 17, "YAML tag"),
        ("hint: 只能搜索：main，或发布分支。", "resource: repo:a, repo:b", 18, "read as one value"),
        ("20s", "soon", 8, "not a duration"),
        ("20s", '"20s', 8, "not YAML"),
        ("20s", "20s\x07", 8, "U+0007"),
        ("agent:", "agents:", 12, 'Did you mean "agent"?'),
        ("timeout", "timout", 8, 'Did you mean "timeout"?'),
        ("python", "pyhton", 4, 'Did you mean "python"?'),
        ("type: string", "type: text", 10, "not a usable JSON Schema"),
    ],
)
def test_an_error_is_reported_at_its_line(problems, old, new, line, expected):
    found = problems(CLEAN.replace(old, new))
    assert any(p.startswith(f"reachgate.yaml:{line}:") and expected in p for p in found), found


@pytest.mark.parametrize(
    ("start", "line"),
    [
        ("```yaml", 1),
        ("1. Save this:\n   ```yaml", 2),
        ("Here is the policy:\n\n```", 3),
        ("\ufeff~~~ yaml", 1),
    ],
)
def test_a_markdown_fence_is_named(folder, write, start, line):
    write(f"{start}\nagent:\n  id: helper\n```\n")
    with pytest.raises(ProjectError, match=f"reachgate.yaml:{line}:1: .*Markdown fence"):
        Project.load(folder)


def test_a_fence_in_a_block_of_text_is_not_blamed(folder, write):
    write("agent:\n  description: |\n    ```\n  id: [helper\n")
    with pytest.raises(ProjectError, match="This is not YAML"):
        Project.load(folder)


def test_an_encoding_that_yaml_does_not_allow_is_named(problems):
    [problem] = problems(CLEAN.encode("gbk"))
    assert problem.startswith("reachgate.yaml:3:")
    assert "not UTF-8 (it may be GBK" in problem


def test_all_problems_come_at_once_and_none_follows_from_another(problems, write):
    write(CLEAN)
    write(
        "tool: {name: mail, adapter: python, operations: {send: {action: write}}}", "tools/a.yaml"
    )
    found = problems(
        """\
        agent:
          id: b
          policies:
            - {effect: alow, operation: repo.search}
            - {effect: allow, operation: mail.send}
            - {effect: deny, operation: repo.serach}
          limits:
            - {operation: repo.search, rate: often}
        """,
        "agents/b.yaml",
    )
    places = [problem.rsplit(":", problem.count(":") - 1)[0] for problem in found]
    assert places == ["agents/b.yaml:4", "agents/b.yaml:6", "agents/b.yaml:8", "tools/a.yaml:1"]


def test_scalars_follow_yaml_1_2():
    text = "[18:00, no, on, 010, 0x1F, 2027-01-04, 1e3, -2.50, True, ~, '5', .nan]"
    expected = [
        "18:00",
        "no",
        "on",
        "010",
        "0x1F",
        "2027-01-04",
        1000,
        -2.5,
        True,
        None,
        "5",
        ".nan",
    ]
    assert read_value(text, "") == expected
    assert read_value("version: 1.10", "") == {"version": "1.10"}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
LONG_BOMB = f"a: &a {'x' * 1_000_000}\nb: [{'*a, ' * 200}]"
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BOMB, "aliases in this file expand"),
        (LONG_BOMB, "aliases in this file expand"),
        (TOWER, "nested more than 100"),
        ("[" * 5000 + "]" * 5000, "nested more than 100"),
        ("a: &a [*a]", "No anchor &a is complete"),
    ],
    ids=range(5),
)
def test_yaml_past_a_limit_is_refused(problems, text, expected):
    assert expected in problems(text)[0]


def test_the_size_of_a_file_is_limited(problems):
    assert problems(b"#" * reading.MAX_FILE_BYTES) == []
    assert "larger than 32 MiB" in problems(b"#" * (reading.MAX_FILE_BYTES + 1))[0]


def test_an_unreadable_file_is_an_error(problems, folder, write):
    write(CLEAN)
    write("not: [yaml", "agents/.#editors-lock.yaml")
    assert problems() == []
    os.symlink("gone.yaml", folder / "agents" / "denies.yaml")
    assert problems() == ["agents/denies.yaml:1:1: Cannot read: No such file or directory."]


def test_a_folder_with_no_project_says_so(folder):
    with pytest.raises(ProjectError, match="reachgate init"):
        Project.load(folder)


def test_the_editor_schema_accepts_the_example_and_finds_a_typo(cli):
    validator = jsonschema_rs.validator_for(json.loads(cli("schema").stdout))
    for path in (ACCEPTANCE / "project").rglob("*.yaml"):
        for document, _ in YamlFile.read(path, path.name).documents:
            assert [error.message for error in validator.iter_errors(document)] == []
    assert not validator.is_valid({"agent": {"id": "a", "polices": []}})
    tool = {"name": "t", "owner": "o", "adapter": "python"}
    assert not validator.is_valid({"tool": {**tool, "config": {"modul": "a.py"}}})
    assert not validator.is_valid({"tool": {**tool, "operations": {"a": {"acton": "read"}}}})


def test_a_revision_is_named_by_its_content_and_comes_back_whole():
    project = Project.load(ACCEPTANCE / "project")
    stored = Project.from_snapshot(project.folder, project.snapshot)
    assert stored.revision == project.revision == Project.load(project.folder).revision
    assert stored.policy.declarations == project.policy.declarations
