"""Runs the real coding agents in a new home folder, with dummy keys and no network."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import NamedTuple

from tests.coding.scripted_model import PORT
from tests.support import REACHGATE, SERVERS, missing

PROGRAMS = SERVERS / "clients" / "node_modules" / ".bin"
MODEL = f"http://127.0.0.1:{PORT}"
MARKER = "SCRIPTED"
PROMPT = f"{MARKER} Do the work."
SECONDS = 200
FOLDER_VARIABLES = ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "COPILOT_HOME"]
FOLDER_VARIABLES += ["OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "XDG_CONFIG_HOME"]
"""These would lead `protect` out of a test's home folder, to the settings of whoever runs it."""

SETTINGS = {
    ".codex/config.toml": f"""\
model = "gpt-5.5"
model_provider = "scripted"

[model_providers.scripted]
name = "scripted"
base_url = "{MODEL}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
""",
    ".gemini/settings.json": {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
    },
    ".config/opencode/opencode.json": {
        "$schema": "https://opencode.ai/config.json",
        "model": "anthropic/claude-sonnet-4-5",
        "provider": {"anthropic": {"options": {"baseURL": f"{MODEL}/v1", "apiKey": "dummy"}}},
    },
}
COMMANDS = {
    "claude-code": ["claude", "-p", PROMPT],
    "codex": ["codex", "exec", PROMPT],
    "gemini": ["gemini", "-m", "gemini-2.5-pro", "-p", PROMPT],
    "opencode": ["opencode", "run", PROMPT],
}


def step(name, input, before=None):
    """One tool call of the model. `before` is a shell line that runs first, as the user."""
    return {"name": name, "input": input, "before": before}


class Session(NamedTuple):
    results: list
    """What the model was told about each step."""
    tools: dict
    """The definitions that the model was offered, by name."""
    output: str


class Home:
    """A user's home folder, with the settings that reach the model and a repository to work in."""

    def __init__(self, path):
        self.path, self.repository = path, path / "repository"
        self.temporary = path.with_name(f"{path.name}-tmp")
        self.repository.mkdir(parents=True)
        self.temporary.mkdir()
        folders = [PROGRAMS, SERVERS / "node" / "bin", Path(sys.executable).parent]
        self.env = {
            "HOME": str(path),
            "TMPDIR": str(self.temporary),
            "PATH": os.pathsep.join([*map(str, folders), "/usr/bin", "/bin"]),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "USER": "alice",
            "ANTHROPIC_BASE_URL": MODEL,
            "GOOGLE_GEMINI_BASE_URL": MODEL,
            **dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"), "dummy"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "GEMINI_CLI_NO_RELAUNCH": "1",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "npm_config_offline": "true",
        }
        for name, content in SETTINGS.items():
            self.write(name, content)
        self.run("git", "init", "--quiet")

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return path

    def run(self, *command, status=0):
        """Run a command as the user, in the repository, and return its standard output."""
        done = subprocess.run(
            command,
            cwd=self.repository,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=SECONDS,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def reachgate(self, *words, status=0):
        return self.run(*REACHGATE, *words, status=status)

    def client(self, program, *words):
        """Run a client's command that needs no model."""
        return self.run(*_isolation(program), program, *words)

    def session(self, client, steps, *options, talk=None):
        """Run a client until the model has taken the steps.

        `steps` is a list, or lists by the marker in each conversation's first message.
        `talk(process)` can drive the client through its standard input and output.
        """
        folder = Path(tempfile.mkdtemp(dir=self.path.parent))
        script = steps if isinstance(steps, dict) else {MARKER: steps}
        (folder / "script.json").write_text(json.dumps(script))
        model = [sys.executable, "-I", "-S", Path(__file__).with_name("scripted_model.py"), folder]
        with (folder / "output").open("w") as output:
            process = subprocess.Popen(
                [*_isolation(COMMANDS[client][0]), *model, *COMMANDS[client], *options],
                cwd=self.repository,
                env=self.env,
                stdin=subprocess.PIPE if talk else subprocess.DEVNULL,
                stdout=subprocess.PIPE if talk else output,
                stderr=output,
                text=True,
                start_new_session=True,
            )
            with _ended_in_time(process), process:
                if talk:
                    talk(process)
        printed = (folder / "output").read_text()
        assert process.returncode == 0, printed
        seen = json.loads((folder / "seen.json").read_text())
        return Session(seen["results"], seen["tools"], printed)


def _isolation(program):
    if not (PROGRAMS / program).exists():
        missing(program, "run .ci/servers/clients")
    if os.geteuid() != 0:
        missing("a network namespace", "run as root")
    return ["unshare", "--net"]


@contextlib.contextmanager
def _ended_in_time(process):
    timer = threading.Timer(SECONDS, os.killpg, [process.pid, signal.SIGKILL])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
