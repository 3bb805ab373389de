"""Mistakes on the command line, and the commands that must work while a project is broken."""

import json
import subprocess
import time
from datetime import UTC, datetime

import pytest

from reachgate import Gateway
from reachgate.admin import queries
from tests.support import REACHGATE

PROJECT = """\
people: {alice: {admin: true}, bob: {}}
tool:
  name: t
  owner: alice
  adapter: python
  config: {module: t.py}
  operations: {echo: {action: read}, held: {action: write}, lent: {action: read}}
---
agent:
  id: a
  policies: [{effect: allow, operation: t.echo}, {effect: ask, operation: t.held}]
"""
GRANT = ("grant", "a", "t.lent", "--for", "1h", "--as", "alice", "--reason", "why")


@pytest.fixture(autouse=True)
def declared(write):
    write("def echo(text: str = ''): return text\nheld = lent = echo\n", "t.py")
    write(PROJECT)


def test_reach_can_be_taken_away_but_not_given_while_the_project_is_broken(cli, write, folder):
    grant = json.loads(cli(*GRANT, "--json").stdout)["id"]
    with Gateway.open(folder) as gateway:
        run = gateway.run("a")
        held = run.call("t.held").approval_id
        write("agent: {id: b, policys: []}", "agents/b.yaml")
        assert run.call("t.lent").status == "done"

        assert held in cli("approvals").stdout
        assert grant in cli("grants").stdout
        assert "t.lent" in cli("usage").stdout
        assert cli("approve", held, "--as", "alice").exit_code == cli(*GRANT).exit_code == 2
        assert cli("reject", held, "--as", "alice").exit_code == 0
        assert run.call("t.held").reason == "approval_rejected"
        assert cli("revoke", grant, "--as", "alice").exit_code == 0
        assert run.call("t.lent").reason == "no_matching_allow"

        assert "cannot stop" in cli("suspend", "a", "--as", "bob").stderr
        stopped = cli("suspend", "a", "--as", "alice")
        assert (stopped.exit_code, "does not load" in stopped.stderr) == (0, True)
        assert cli("resume", "a", "--as", "alice").exit_code == 2
        assert run.call("t.echo").reason == "agent_suspended"
    assert cli("verify").exit_code == 0


def test_a_broken_project_that_never_ran_shows_its_error(cli, write):
    write("agent: {id: b, policys: []}", "agents/b.yaml")
    result = cli("suspend", "--all", "--as", "alice")
    assert (result.exit_code, "policys" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["suspend", "--as", "alice"], "Nothing was stopped"),
        (["suspend", "--reason", "紧急"], "Nothing was stopped"),
        (["suspend", "--agent", ""], "Nothing was stopped"),
        ([*GRANT, "--constraints", ""], "--constraints is empty"),
        ([*GRANT, "--free", "text"], "--free goes with --from"),
        (["check", "-C", "."], "-C goes before the command"),
        (["trace", "--limit", "9" * 30], "--limit"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(cli, words, cause):
    result = cli(*words)
    assert (result.exit_code, cause in result.stderr) == (2, True)
    assert cli("grants", "--json").stdout == cli("suspend", "--json").stdout == "[]\n"


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_input_in_another_encoding_is_named(cli, encoding):
    result = cli("call", "a", "t.echo", "-", input='{"text": "中文"}'.encode(encoding))
    assert (result.exit_code, "not UTF-8" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("a\tb\r\n全角\u3000空格\xa0👨\u200d👩\n",) * 2,
        ("\x1b[2J\x9b\rx\u202e", "\\x1b[2J\\x9b\\rx\\u202e\n"),
    ],
)
def test_a_text_result_is_printed_as_it_is_but_cannot_control_the_terminal(cli, text, printed):
    assert cli("call", "a", "t.echo", json.dumps({"text": text})).stdout_bytes.decode() == printed


def test_until_a_date_includes_that_day_and_usage_takes_its_month(cli, folder):
    then = datetime(2025, 3, 15, 12).astimezone()
    with Gateway.open(folder, clock=lambda: then) as gateway:
        gateway.run("a").call("t.echo")
    for command in ("trace", "usage"):
        assert "t.echo" in cli(command, "--until", "2025-03-15").stdout
        assert "t.echo" not in cli(command, "--until", "2025-03-14").stdout


def test_a_local_time_has_the_offset_of_its_own_day(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        texts = "2026-01-15 12:00", "2026-07-15 12:00", "2026-07-15T12:00Z"
        times = [queries.time_range(text, None, None)[0] for text in texts]
    time.tzset()
    assert [parsed.astimezone(UTC).hour for parsed in times] == [17, 16, 12]


def test_words_from_a_terminal_that_is_not_utf8_are_refused(cli, folder):
    word = "退款".encode("gbk").decode(errors="surrogateescape")
    for words in (["call", "a", "t.echo", f'{{"text": "{word}"}}'], ["trace", "--agent", word]):
        result = cli(*words)
        assert (result.exit_code, "is not UTF-8" in result.stderr) == (2, True)
    (folder / word).mkdir()
    (folder / word / "reachgate.yaml").write_text("agent: {id: a}")
    assert cli("-C", folder / word, "check").exit_code == 0


@pytest.mark.databases
def test_a_store_that_is_not_there_does_not_verify(cli):
    for _ in range(2):
        result = cli("verify")
        assert (result.exit_code, "There is no store" in result.stderr) == (2, True)
    cli("call", "a", "t.echo")
    assert cli("verify").exit_code == 0


@pytest.mark.parametrize("zone", ["UTC+8", "GMT+8", "北京时间", "Asia/Shanghi"])
def test_a_wrong_time_zone_gets_a_hint_with_a_place(cli, write, zone):
    write(f"settings: {{timezone: {zone}}}")
    assert "Asia/Shanghai" in cli("check").output


def test_a_file_that_a_tool_leaves_open_is_flushed_at_exit(write, folder):
    write("log = open('log', 'w')\nheld = lent = echo = lambda: log.write('kept')\n", "t.py")
    subprocess.run([*REACHGATE, "call", "a", "t.echo"], cwd=folder, check=True)
    assert (folder / "log").read_text() == "kept"
