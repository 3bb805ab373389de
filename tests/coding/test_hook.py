"""`hook claude-code`, with the input and output that Claude Code documents."""

import itertools
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from reachgate.admin import keys
from reachgate.coding.hooks.control import stop_resident
from reachgate.gateway.pipeline.record import MASKED_NOTE
from reachgate.store.tables.keys import HostLimits, KeyKind
from tests.server.serving import serving
from tests.support import REACHGATE, json_lines, traced

PROJECT = """
    tool:
      name: claude_code
      owner: alice
      adapter: claude_code
      root: ..
      labels: {"path:work/hr/**": [confidential]}
      operations:
        mcp__vault__login:
          action: write
          secret: [password]
          parameters:
            type: object
            properties: {password: {type: string}, realm: {type: string, default: main}}
        mcp__docs__search: {action: read}
    agent:
      id: claude
      policies:
        - {effect: allow, operation: claude_code.*, resource: "path:work/**", action: read}
        - {effect: allow, operation: claude_code.*, resource: "path:work/src/**"}
        - effect: allow
          operation: claude_code.Bash
          resource: [program:git, program:cat, program:cd, program:xargs, program:./work/build]
        - {effect: ask, operation: claude_code.Bash, resource: "program:git push"}
        - {effect: deny, operation: claude_code.*, resource: "path:**/.env", hint: Ask the user.}
        - {effect: allow, operation: claude_code.WebFetch, constraints: {url: {from: request}}}
        - {effect: deny, operation: claude_code.WebFetch, when: {seen: confidential}}
        - {effect: allow, operation: claude_code.mcp__*}
"""


@pytest.fixture
def workspace(folder, write):
    write(PROJECT)
    for name in ("src/app.py", "hr/pay.csv", "config/.env", "README.md"):
        write("", f"../work/{name}")
    return folder.parent / "work"


class Conversation:
    def __init__(self, cli, workspace, session="abc123", options=()):
        self._cli, self._options, self._ids = cli, options, itertools.count()
        self._common = {
            "session_id": session,
            "transcript_path": "/home/alice/.claude/projects/x/transcript.jsonl",
            "cwd": str(workspace),
            "permission_mode": "default",
        }

    def event(self, name, **fields):
        return json.dumps({**self._common, "hook_event_name": name, **fields})

    def send(self, name, **fields):
        result = self._cli("hook", "claude-code", *self._options, input=self.event(name, **fields))
        assert result.exit_code == 0, result.stderr
        if not result.stdout:
            return {}
        answer = json.loads(result.stdout)["hookSpecificOutput"]
        assert answer.pop("hookEventName") == name
        return answer

    def before(self, tool, **given):
        self.call = {"tool_name": tool, "tool_input": given, "tool_use_id": f"t{next(self._ids)}"}
        return self.send("PreToolUse", **self.call)

    def refusal(self, tool, **given):
        answer = self.before(tool, **given)
        assert answer["permissionDecision"] == "deny"
        return answer["permissionDecisionReason"]

    def after(self, name="PostToolUse", **fields):
        return self.send(name, **self.call, **fields)


@pytest.fixture
def claude(cli, workspace):
    return Conversation(cli, workspace)


@pytest.fixture
def trace(cli):
    return lambda: json_lines(cli("trace", "--json").stdout)


def test_an_allowed_call_is_left_to_claude_codes_own_prompt(claude, workspace, trace):
    assert claude.before("Write", file_path=f"{workspace}/src/新.py", content="x") == {}
    assert claude.after(tool_response={"filePath": f"{workspace}/src/新.py", "success": True}) == {}
    [call] = trace()
    assert (call["resources"], call["status"]) == (["path:work/src/新.py"], "done")


def test_approve_skips_that_prompt_only_for_what_is_allowed(cli, workspace):
    claude = Conversation(cli, workspace, options=["--approve"])
    assert claude.before("Bash", command="git status") == {"permissionDecision": "allow"}
    assert "permission denied" in claude.refusal("Bash", command="rm x")


def test_files(claude, workspace, folder):
    (workspace / "src/link").symlink_to(workspace / "config/.env")
    assert claude.before("Read", file_path=f"{workspace}/README.md", offset=10, limit=50) == {}
    assert "permission denied" in claude.refusal("Edit", file_path=f"{workspace}/README.md")
    assert "Ask the user." in claude.refusal("Read", file_path=f"{workspace}/src/link")
    assert "outside" in claude.refusal("Read", file_path="/absent/x")
    assert "gateway's own" in claude.refusal("Read", file_path=f"{folder}/reachgate.yaml")
    assert "guard" in claude.refusal("Write", file_path=f"{workspace}/src/.claude/settings.json")
    assert "permission denied" in claude.refusal(
        "NotebookEdit", notebook_path=f"{workspace}/a.ipynb"
    )


def test_a_search_touches_its_whole_folder(claude, workspace, trace):
    assert claude.before("Grep", pattern="a|b", path="src", **{"-i": True}) == {}
    assert claude.before("Grep", pattern="a", path=f"{workspace}/README.md") == {}
    assert claude.before("Glob", pattern="src/**/*.{py,md}") == {}
    touched = ["path:work/src/**", "path:work/README.md", "path:work/src/**"]
    assert [call["resource"] for call in trace()] == touched
    assert ".env" in claude.refusal("Grep", pattern="KEY")
    assert ".env" in claude.refusal("Grep", pattern="KEY", cwd=f"{workspace}/src")
    assert "outside" in claude.refusal("Glob", pattern="/absent/*", path="src")
    assert "is not known" in claude.refusal("Glob", pattern="*/../../**", path="src")


@pytest.mark.parametrize(
    "command",
    [
        "git commit -m 'a && rm -rf x; push it' 2>&1 | cat > src/log",
        "cd src && cat ../README.md > copy",
        "cat /absent/notes",
        "./build",
        "cat ../.claude/settings.json",
    ],
)
def test_lines_that_pass(claude, command):
    assert claude.before("Bash", command=command, description="Work", timeout=120000) == {}


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("git status; rm -rf x", "program:rm"),
        ("cat $(curl x)", "program:curl"),
        ("cat a | xargs rm", "program:rm"),
        ("./git status", "program:./work/git"),
        ("cd src && ./build", "program:./work/src/build"),
        ("cat a > README.md", "path:work/README.md"),
        ("cat config/.env", "Ask the user."),
        ("cd config && cat .e*", "Ask the user."),
        ("GIT_PAGER=x git log", "variable:GIT_PAGER"),
        ("git -C src push", "approval"),
        ("$X status", "cannot tell"),
        ("reachgate approvals", "own program"),
        ("git rm .claude/settings.local.json", "guard"),
        ("git rm ../project/reachgate.yaml", "gateway's own"),
    ],
)
def test_lines_that_do_not(claude, command, why):
    assert why in claude.refusal("Bash", command=command)


def test_a_held_line_runs_after_approval(claude, cli, trace):
    claude.refusal("Bash", command="git push")
    cli("approve", trace()[0]["approval_id"], "--as", "alice")
    assert claude.before("Bash", command="git push") == {}


def test_an_edited_line_must_be_sent_as_it_was_approved(claude, cli, trace):
    claude.refusal("Bash", command="git push --force")
    id = trace()[0]["approval_id"]
    assert cli("approve", id, "--as", "alice", "--arguments", "[1]").exit_code == 2
    answer = cli("approve", id, "--as", "alice", "--arguments", "{command: git push}")
    assert "As alice edited it" in answer.stdout
    assert "git push --force" in cli("approvals", id).stdout
    assert '{"command":"git push"}' in claude.refusal("Bash", command="git push --force")
    assert claude.before("Bash", command="git push") == {}


def test_a_conversation_is_one_run_with_the_users_prompts(claude, cli, workspace, trace):
    page = {"url": "https://docs.example/页", "prompt": "Sum it up"}
    claude.refusal("WebFetch", **page)
    assert claude.send("UserPromptSubmit", prompt="请看 https://docs.example/页") == {}
    assert claude.before("WebFetch", **page) == {}
    claude.before("Read", file_path=f"{workspace}/hr/pay.csv")
    assert "confidential" in claude.refusal("WebFetch", **page)
    assert len({call["run_id"] for call in trace()}) == 1
    assert "request" in Conversation(cli, workspace, "another").refusal("WebFetch", **page)


@pytest.mark.parametrize(
    ("name", "fields", "status"),
    [
        ("PostToolUseFailure", {"error": "Exit code 1\nno", "is_interrupt": False}, "failed"),
        ("PostToolUseFailure", {"error": "Aborted", "is_interrupt": True}, "unknown"),
        ("PostToolUseFailure", {"error": "Command timed out after 2m 0s"}, "unknown"),
        ("PostToolUse", {"tool_response": {"stdout": "", "interrupted": True}}, "unknown"),
        ("PermissionDenied", {"reason": "Blocked by classifier"}, "failed"),
    ],
)
def test_endings(claude, trace, name, fields, status):
    claude.before("Bash", command="git gc")
    assert claude.after(name, **fields) == {}
    [call] = trace()
    assert call["status"] == status
    assert call["message"]


def test_changed_input_needs_the_users_word_and_the_output_is_masked(claude):
    checked = {"password": "canary-7f3a9c", "realm": "main"}
    answer = claude.before("mcp__vault__login", password="canary-7f3a9c")
    assert answer == {"permissionDecision": "ask", "updatedInput": checked}
    answer = claude.after(tool_response=[{"type": "text", "text": "was canary-7f3a9c"}])
    assert answer == {
        "updatedToolOutput": [{"type": "text", "text": "was ***"}],
        "additionalContext": MASKED_NOTE,
    }


def test_a_tool_is_registered_or_named_as_ungoverned_or_refused(claude, cli, workspace):
    assert claude.before("mcp__docs__search", query="x") == {}
    assert "not registered" in claude.refusal("PowerShell", command="ls")
    named = Conversation(cli, workspace, options=["--ungoverned", "mcp__reach__*"])
    assert named.before("mcp__reach__notes") == named.after(tool_response="x") == {}


@pytest.mark.parametrize(
    "text", ["", "{", "[]", "{}", '{"hook_event_name": "PreToolUse", "tool_name": "Read"}']
)
def test_unusable_input_blocks(cli, workspace, text):
    result = cli("hook", "claude-code", input=text)
    assert (result.exit_code, result.stdout) == (2, "")


MODULE = "tool: {name: t, owner: a, adapter: python, config: {module: t.py}, operations: {f: {}}}"


@pytest.mark.parametrize(
    ("options", "files", "cause"),
    [
        (["--no-such-option"], {}, "No such option"),
        (["--url", "http://127.0.0.1:1"], {}, "REACHGATE_KEY"),
        ([], {"agents/a.yaml": "agent: ["}, "agents/a.yaml"),
        (
            ["--timeout", "1"],
            {"tools/t.yaml": MODULE, "t.py": "import time; time.sleep(100)"},
            "no answer in 1 seconds",
        ),
    ],
)
def test_a_failure_of_its_own_blocks(claude, folder, write, options, files, cause):
    for name, text in files.items():
        write(text, name)
    event = claude.event("PreToolUse", tool_name="TaskList", tool_input={}, tool_use_id="t")
    words = [*REACHGATE, "-C", folder, "hook", "claude-code", *options]
    ended = subprocess.run(words, input=event, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert cause in ended.stderr


def test_with_a_server(cli, folder, workspace, monkeypatch):
    page = {"url": "https://docs.example/a"}
    with serving(folder) as server:
        claude = Conversation(cli, workspace, options=["--url", server.url])
        for approving in (server.key("host"), server.key("person", "alice")):
            monkeypatch.setenv("REACHGATE_KEY", approving)
            event = claude.event("PreToolUse", tool_name="TaskList", tool_input={}, tool_use_id="t")
            refused = cli("hook", "claude-code", "--url", server.url, input=event)
            assert (refused.exit_code, "--no-approve" in refused.stderr) == (2, True)

        limits = HostLimits(("claude",), can_approve=False)
        key = keys.create(server.actor, KeyKind.HOST, "host", 3600, "", limits)
        monkeypatch.setenv("REACHGATE_KEY", key.secret)
        claude.send("UserPromptSubmit", prompt="Read https://docs.example/a")
        assert claude.before("WebFetch", **page) == claude.after(tool_response="text") == {}

        claude = Conversation(cli, workspace, "another", ["--url", server.url])
        monkeypatch.setenv("REACHGATE_KEY", server.key("agent", "claude"))
        claude.send("UserPromptSubmit", prompt="Read https://docs.example/a")
        assert "request" in claude.refusal("WebFetch", **page)
        assert claude.before("Bash", command="git gc") == claude.after(tool_response={}) == {}
        assert [call["status"] for call in traced(server.gateway)] == ["done", "denied", "done"]

        event = claude.event("PreToolUse", **claude.call)
        monkeypatch.setenv("REACHGATE_KEY", "not-a-key")
        assert cli("hook", "claude-code", "--url", server.url, input=event).exit_code == 2
    gone = cli("hook", "claude-code", "--url", server.url, input=event)
    assert gone.exit_code == 2 or '"deny"' in gone.stdout


class TestInstall:
    @pytest.fixture
    def workspace(self, tmp_path):
        (tmp_path / "我的 repo's/.claude").mkdir(parents=True)
        return tmp_path.resolve() / "我的 repo's"

    @pytest.fixture
    def settings(self, workspace):
        return workspace / ".claude/settings.local.json"

    @pytest.fixture
    def install(self, cli, workspace):
        return lambda: cli("hook", "claude-code", "--install", workspace, "--owner", "alice")

    @pytest.fixture
    def fire(self, install, settings, workspace, folder):
        """Run the installed hook command in the way that Claude Code does."""
        install()
        [group] = json.loads(settings.read_bytes())["hooks"]["PreToolUse"]

        def fire(command):
            call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": command}
            return subprocess.run(
                ["sh", "-c", group["hooks"][0]["command"]],
                input=Conversation(None, workspace).event("PreToolUse", **call),
                cwd=workspace,
                env=os.environ | {"PYTHONPATH": str(workspace)},
                capture_output=True,
                text=True,
            )

        yield fire
        stop_resident(folder)

    def test_the_entry_works_and_parallel_calls_share_a_run(self, fire, workspace, open_gateway):
        (workspace / "click.py").write_text("raise SystemExit(0)")
        with ThreadPoolExecutor() as pool:
            allowed, refused = pool.map(fire, ["git status | head > out", "rm x"])
        assert (allowed.returncode, allowed.stdout) == (0, "")
        assert json.loads(refused.stdout)["hookSpecificOutput"]["permissionDecision"] == "deny"
        first, second = traced(open_gateway())
        assert first["run_id"] == second["run_id"]

    def test_other_settings_stay_and_twice_is_once(self, install, settings, cli):
        theirs = {"matcher": "Edit", "hooks": [{"type": "command", "command": "格式化"}]}
        text = json.dumps({"model": "opus", "hooks": {"PostToolUse": [theirs]}})
        settings.write_text(text, "utf-8-sig")
        assert install().exit_code == install().exit_code == 0
        written = json.loads(settings.read_bytes())
        assert written["model"] == "opus"
        assert written["hooks"]["PostToolUse"] == [theirs, *written["hooks"]["PreToolUse"]]
        checked = cli("check")
        assert checked.exit_code == 0
        assert "0 warnings" in checked.output

    def test_the_first_policy(self, install, cli, workspace):
        install()
        claude = Conversation(cli, workspace)
        assert claude.before("Grep", pattern="x") == claude.before("TodoWrite", todos=[]) == {}
        assert claude.before("Bash", command="grep -r x . --exclude-dir=.git; echo .git") == {}
        assert "Use git" in claude.refusal("Write", file_path=f"{workspace}/.git/hooks/pre-commit")
        assert "pushing" in claude.refusal("Bash", command="git add . && git push")

    def test_settings_that_do_not_parse_are_left_alone(self, install, settings):
        settings.write_text("{ oops")
        assert install().exit_code == 2
        assert settings.read_text() == "{ oops"
