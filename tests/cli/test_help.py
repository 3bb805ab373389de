"""The help is complete, and Tab completion works in real shells."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from click.shell_completion import BashComplete
from click.testing import CliRunner

from reachgate.cli import HEADINGS, main
from scripts.reference import options_of, with_subcommands
from tests.support import program


def test_the_help_starts_with_a_newcomers_commands_and_lists_each_once():
    text = CliRunner().invoke(main, ["--help"], terminal_width=78).output
    listed = [name for names in HEADINGS.values() for name in names.split()]
    assert sorted(listed) == sorted(main.commands)
    assert text.split("\n\n")[2].startswith("Start here:\n  demo ")
    for name in listed:  # Each summary is a whole sentence, on one line.
        (line,) = [line for line in text.splitlines() if line.startswith(f"  {name} ")]
        assert line.endswith(".") and not line.endswith("..."), line


def test_every_option_is_explained():
    commands = with_subcommands(main)
    assert [(words, o.name) for words, c in commands for o in options_of(c) if not o.help] == []


def test_completion_opens_no_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    completer = BashComplete(main, {}, "reachgate", "_REACHGATE_COMPLETE")
    for words, command in with_subcommands(main):
        offered = [item.value for item in completer.get_completions(list(words[1:]), "--")]
        assert {max(option.opts, key=len) for option in options_of(command)} <= set(offered)
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def environment(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return {"PATH": path, "HOME": str(tmp_path), "TERM": "dumb", "LANG": "C.UTF-8"}


def setup_line(shell):
    """The line that the help tells the user to add."""
    lines = main.commands["completion"].help.splitlines()
    (line,) = [line for line in lines if f"reachgate completion {shell}" in line]
    return line.partition("#")[0].strip()


@pytest.mark.parametrize(
    ("shell", "before"), [("bash", "true"), ("zsh", "autoload compinit; compinit -u")]
)
def test_the_tab_key_completes_a_command_and_its_option(shell, before, environment, tmp_path):
    words = [program(shell, ".ci/servers/debian"), "-i"]
    (tmp_path / f".{shell}rc").write_text(f"{before}\n{setup_line(shell)}\nPS1=ready\n")
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process = subprocess.Popen(
        words, env=environment, cwd=tmp_path, start_new_session=True, **streams
    )
    try:
        shown = b""
        while b"ready" not in shown:
            shown += os.read(keyboard, 4096)
        os.write(keyboard, b"reachgate unpro\t--he\t> help.txt; exit\n")
        process.wait(60)
    finally:
        process.kill()
        os.close(keyboard)
        os.close(terminal)
    assert "Usage: reachgate unprotect" in (tmp_path / "help.txt").read_text()


def test_fish_completes_a_subcommand(environment):
    script = f"{setup_line('fish')}; complete --do-complete 'reachgate key cre'"
    words = [program("fish", ".ci/servers/debian"), "--no-config", "-c", script]
    result = subprocess.run(words, env=environment, capture_output=True, text=True, check=True)
    assert result.stdout.startswith("create\tPrint a new key.")
