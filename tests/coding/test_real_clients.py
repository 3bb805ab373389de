"""The real coding agents, from `protect` to `unprotect`."""

import json
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from reachgate.coding.hooks.control import resident_status, stop_resident
from tests.coding.real_clients import PROMPT, Home, step
from tests.mcp.support import edit, events
from tests.support import REACHGATE, json_lines

pytestmark = pytest.mark.timeout(600)

NOTES_SERVER = Path(__file__).with_name("notes_server.py")
CANARY = "canary9fXq2Lm3Pq7Zt8"
RULES = """  policies:
    - {effect: deny, operation: notes.search, constraints: {text: {glob: "secret*"}}, hint: No way.}
    - {effect: ask, operation: notes.write}
"""


class Developer(Home):
    """A home with uncommitted work, a file of credentials, and an MCP server to add."""

    def __init__(self, path):
        super().__init__(path)
        self.project = path / ".config/reachgate"
        self.server = [sys.executable, "-S", str(NOTES_SERVER), str(self.temporary)]
        self.work = self.write("repository/work.txt", "committed")
        self.run("git", "add", ".")
        self.run("git", "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-m", "A")
        self.work.write_text("uncommitted")
        self.write("repository/.env", f"TOKEN={CANARY}\n")

    def protect(self, client, agent):
        self.reachgate("protect", client, "--yes")
        edit(self.project / f"agents/{agent}.yaml", "  policies:\n", RULES)

    def approval(self):
        """A shell line with which the user approves the newest held call."""
        gate = shlex.join([*REACHGATE, "-C", str(self.project)])
        pick = "import json, sys; print(json.load(sys.stdin)[0]['id'])"
        newest = f"$({gate} approvals --json | python -c {shlex.quote(pick)})"
        return f"{gate} approve {newest} --as alice"

    def traced(self):
        calls = json_lines(self.reachgate("-C", self.project, "trace", "--json"))
        return {(call["operation"], call["status"]) for call in calls}

    def unprotect(self):
        assert resident_status(self.project)
        self.reachgate("unprotect", "--yes")
        assert not resident_status(self.project)


@pytest.fixture
def home(tmp_path):
    home = Developer(tmp_path.resolve() / "home")
    yield home
    stop_resident(home.project)


def mcp_steps(prefix):
    return [
        step(f"{prefix}search", {"text": "hello"}),
        step(f"{prefix}search", {"text": "secret plans"}),
        step(f"{prefix}get_info", {}),
        step(f"{prefix}write", {"text": "saved"}),
    ]


def check_mcp(home, results):
    """The server's tools work under their old names, and rules apply to them."""
    allowed, denied, about, _ = results
    assert "hello" in allowed and "No way." in denied
    assert str(home.repository) in about and "***" in about and CANARY not in about
    assert events(home.temporary, "search") == [""]


def check_shell(home, results):
    allowed, denied, held, approved = results
    assert "work.txt" in allowed
    assert "credentials" in denied and CANARY not in denied
    assert "needs approval" in held and "HEAD is now at" not in held
    assert "HEAD is now at" in approved and home.work.read_text() == "committed"


def shell_steps(home, name, key):
    return [
        step(name, {key: "git status --short"}),
        step(name, {key: "cat .env"}),
        step(name, {key: "git reset --hard"}),
        step(name, {key: "git reset --hard"}, before=home.approval()),
    ]


def test_claude_codes_open_asks_outlast_only_a_run_without_a_person(home):
    home.reachgate("protect", "claude-code", "--yes")
    [told] = home.session("claude-code", [step("Bash", {"command": "git reset --hard"})]).results
    assert "approvals --watch" in told
    home.env["CLAUDE_CODE_ENTRYPOINT"] = "sdk-ts"
    home.session("claude-code", [step("Bash", {"command": "git clean -f"})])
    waiting = json.loads(home.reachgate("approvals", "--json"))
    assert [each["arguments"]["command"] for each in waiting] == ["git reset --hard"]


def test_claude_code(home):
    home.client("claude", "mcp", "add", "notes", "-e", f"TOKEN={CANARY}", "--", *home.server)
    permissions = {"allow": ["Bash", "Read", "mcp__notes"], "deny": ["mcp__notes__list_people"]}
    settings = home.write(".claude/settings.json", {"permissions": permissions})
    before = settings.read_bytes()
    home.protect("claude-code", "claude-mcp")
    prompts = []

    def answer_prompts(process):
        """Be the person at Claude Code's prompts, who says no once, and from then on yes."""

        def send(**message):
            print(json.dumps(message), file=process.stdin, flush=True)

        send(type="user", message={"role": "user", "content": PROMPT})
        for message in map(json.loads, process.stdout):
            if message["type"] == "result":
                process.stdin.close()
            elif message["type"] == "control_request":
                prompts.append(request := message["request"])
                answer = {"behavior": "deny", "message": request.get("decision_reason")}
                if request["subtype"] == "elicitation":
                    answer = {"action": "accept", "content": {}}
                elif len(prompts) == 2:
                    answer = {"behavior": "allow", "updatedInput": request["input"]}
                response = {"request_id": message["request_id"], "response": answer}
                send(type="control_response", response={"subtype": "success", **response})

    shell = [{**each, "before": None} for each in shell_steps(home, "Bash", "command")]
    read = step("Read", {"file_path": str(home.repository / ".env")})
    search = step(
        "ToolSearch", {"query": "select:mcp__notes__search,mcp__notes__get_info,mcp__notes__write"}
    )
    steps = [*shell, read, search, *mcp_steps("mcp__notes__"), step("mcp__notes__list_people", {})]
    options = ["--input-format=stream-json", "--output-format=stream-json", "--verbose"]
    options += ["--permission-prompt-tool=stdio"]
    results = home.session("claude-code", steps, *options, talk=answer_prompts).results

    check_shell(home, results[:4])
    assert [prompt["input"]["command"] for prompt in prompts[:2]] == ["git reset --hard"] * 2
    assert [prompt["subtype"] for prompt in prompts[2:]] == ["elicitation"]
    assert "credentials" in results[4]
    check_mcp(home, results[6:10])
    assert events(home.temporary) == [
        "search",
        "get_info",
        "write",
    ]  # The user's own deny still holds.
    assert {("coding.Bash", "done"), ("notes.search", "denied")} <= home.traced()

    home.unprotect()
    assert settings.read_bytes() == before
    steps = [shell[1], search, mcp_steps("mcp__notes__")[1]]
    shown, _, found = home.session("claude-code", steps).results
    assert CANARY in shown and "secret plans" in found


def test_codex(home):
    home.client("codex", "mcp", "add", "notes", "--env", f"TOKEN={CANARY}", "--", *home.server)
    config = home.path / ".codex/config.toml"
    approved = '[mcp_servers.notes]\ndefault_tools_approval_mode = "approve"\nrequired = true\n'
    edit(config, "[mcp_servers.notes]\n", approved)
    servers = tomllib.loads(config.read_text())["mcp_servers"]
    home.protect("codex", "codex-mcp")

    shell, search = (
        shell_steps(home, "exec_command", "cmd"),
        step("tool_search", {"query": "notes", "limit": 20}),
    )
    patch = step("apply_patch", "*** Begin Patch\n*** Add File: new.txt\n+new\n*** End Patch\n")
    steps = [*shell, patch, search, *mcp_steps("")]
    results = home.session("codex", steps, "--sandbox=danger-full-access").results

    check_shell(home, results[:4])
    assert (home.repository / "new.txt").exists()
    check_mcp(home, results[6:])
    assert not events(home.temporary, "write")
    assert {("coding.Bash", "denied"), ("coding.Patch", "done")} <= home.traced()

    home.unprotect()
    restored = tomllib.loads(config.read_text())
    assert "hooks" not in restored and restored["mcp_servers"] == servers
    steps = [shell[1], search, mcp_steps("")[1]]
    shown, _, found = home.session("codex", steps, "--sandbox=danger-full-access").results
    assert CANARY in shown and "secret plans" in found


def test_gemini(home):
    settings = home.path / ".gemini/settings.json"
    server = {"command": home.server[0], "args": home.server[1:], "env": {"TOKEN": "$MY_TOKEN"}}
    server |= {"excludeTools": ["list_people"]}
    home.write(settings, json.loads(settings.read_text()) | {"mcpServers": {"notes": server}})
    home.env["MY_TOKEN"], before = CANARY, settings.read_bytes()
    home.protect("gemini", "gemini-mcp")

    shell = shell_steps(home, "run_shell_command", "command")
    session = home.session("gemini", [*shell, *mcp_steps("mcp_notes_")], "--yolo")

    check_shell(home, session.results[:4])
    check_mcp(home, session.results[4:])
    assert not events(home.temporary, "write") and "mcp_notes_list_people" not in session.tools
    assert {("coding.Bash", "denied"), ("notes.search", "done")} <= home.traced()

    home.unprotect()
    assert settings.read_bytes() == before
    shown, found = home.session("gemini", [shell[1], mcp_steps("mcp_notes_")[1]], "--yolo").results
    assert CANARY in shown and "secret plans" in found


def test_opencode_over_mcp(home):
    config = home.path / ".config/opencode/opencode.json"
    server = {"type": "local", "command": home.server, "environment": {"TOKEN": "{env:MY_TOKEN}"}}
    home.write(config, json.loads(config.read_text()) | {"mcp": {"notes": server}})
    home.env["MY_TOKEN"], before = CANARY, config.read_bytes()
    home.protect("opencode", "opencode")

    steps = mcp_steps("notes_")
    again = {**steps[-1], "before": home.approval()}
    *results, approved = home.session("opencode", [*steps, again]).results

    check_mcp(home, results)
    assert "approv" in results[-1] and approved == "saved"
    assert events(home.temporary, "write") == [""]

    home.reachgate("unprotect", "--yes")
    assert config.read_bytes() == before
    assert home.session("opencode", [steps[1]]).results == ["secret plans"]
