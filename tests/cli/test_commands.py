import csv
import io
import json
import subprocess
import sys

import pytest

from tests.support import json_lines


@pytest.fixture
def starter(cli):
    assert cli("init").exit_code == 0


def test_init_writes_a_project_that_is_clean_and_tested(starter, cli):
    assert cli("check", "--strict").exit_code == 0
    assert cli("test").stdout == "Cases: 5 pass, 0 fail.\n"
    assert "helper agent" in cli("call", "helper", "notes.read", '{"path": "welcome.md"}').stdout


def test_init_overwrites_nothing(cli, write, folder):
    mine = write("mine", "agents/helper.yaml")
    result = cli("init")
    assert (result.exit_code, mine.read_text()) == (2, "mine")
    assert not (folder / "reachgate.yaml").exists()


@pytest.mark.parametrize("verb", [["check"], ["test"], ["call", "a", "b"], ["explain", "a", "b"]])
def test_a_project_that_does_not_load_is_status_2(cli, write, verb):
    write("agent: {id: a, polices: []}")
    result = cli(*verb)
    assert result.exit_code == 2
    assert (
        'reachgate.yaml:1:16: "polices" is not a key here. Did you mean "policies"?'
        in result.output
    )


def test_test_reports_failures_and_unreached_rules(starter, cli, write):
    write(
        """\
        cases:
          - {name: wrong, agent: helper, operation: notes.list, arguments: {path: .}, expect: deny}
          - {name: misspelt, agent: helper, operation: notes.delet, expect: deny}
          - {name: ok, agent: helper, operation: notes.burn, expect: deny, reason: not_registered}
        """,
        "cases/helper.yaml",
    )
    result = cli("test")
    lines = result.stdout.splitlines()
    assert result.exit_code == 1
    assert lines[0] == "cases/helper.yaml:2: wrong: expected deny, got allow (allowed) by helper#1"
    assert "add reason: not_registered" in lines[1]
    assert lines[3] == "  agents/helper.yaml:8: helper#2, allow notes.write"
    assert lines[-1] == "Cases: 1 pass, 2 fail."
    assert len(json.loads(cli("test", "--json").stdout)["unreached"]) == 3


def test_explain_shows_each_rule_and_why(starter, cli, folder):
    result = cli("explain", "helper", "notes.write", '{"path": "a.md", "content": ""}')
    assert result.exit_code == 1
    assert result.stdout.splitlines()[-4:] == [
        "  agents/helper.yaml:16: deny helper#4 does not fire",
        "    no       the call touches path:private/**",
        "  agents/helper.yaml:8: allow helper#2 does not hold",
        "    no       the call touches path:drafts/**",
    ]
    held = cli("explain", "helper", "notes.delete", "-", "--json", input='\ufeff{"path": "a.md"}')
    assert (held.exit_code, json.loads(held.stdout)["rule"]) == (3, "helper#3")
    assert not (folder / ".reachgate").exists()


def test_trace_filters(starter, cli, write):
    calls = [("helper", "notes.read"), ("helper", "notes.delete"), ("=ghost", "\x1b[2J\x9b")]
    outcomes = [
        json.loads(cli("call", *call, '{"path": "welcome.md"}', "--json").stdout) for call in calls
    ]
    ids = [outcome["request_id"] for outcome in outcomes]
    write("not: [yaml", "agents/broken.yaml")  # The trace is needed most when something is wrong.

    def found(*filters):
        return [
            ids.index(c["request_id"]) for c in json_lines(cli("trace", "--json", *filters).stdout)
        ]

    assert found() == found("--since", "1h") == [0, 1, 2]
    assert found("--agent", "helper") == found("--operation", "notes.*") == [0, 1]
    assert found("--operation", "notes__read") == found("--request", ids[0]) == [0]
    assert found("--disposition", "ask") == found("--run", outcomes[1]["run_id"]) == [1]
    assert found("--limit", "2") == [1, 2]
    assert found("--until", "2020-01-01") == found("--since", "2999-01-01") == []
    assert cli("trace", "--since", "lately").exit_code == 2
    assert cli("trace").stdout.replace("\n", "").isprintable()
    rows = list(csv.DictReader(io.StringIO(cli("trace", "--csv").stdout.lstrip("\ufeff"))))
    assert [row["agent_id"] for row in rows] == ["helper", "helper", "'=ghost"]


@pytest.mark.parametrize(
    ("words", "unneeded"),
    [
        (["--help"], {"pydantic", "yaml", "sqlalchemy", "asyncio", "rich"}),
        (["check"], {"sqlalchemy", "mcp", "cel", "rich", "ruamel", "sqlglot", "httpx2"}),
        (
            ["call", "helper", "notes.list", "{}"],
            {"alembic", "mcp", "cel", "fastapi", "pydantic_ai", "httpx2"},
        ),
    ],
)
def test_a_command_imports_only_what_it_needs(starter, cli, folder, words, unneeded):
    cli("trace")
    command = [sys.executable, "-X", "importtime", "-m", "reachgate", *words]
    lines = subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in imported
    assert imported & unneeded == set()
