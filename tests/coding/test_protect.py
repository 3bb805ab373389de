"""`protect`, `unprotect` and `status`, on each client's files in a new home folder."""

import asyncio
import json
import os
import stat
import sys
import tomllib
from pathlib import Path

import json5
import pytest
from click.testing import CliRunner

import reachgate
from reachgate.cli import main
from reachgate.cli.clients.protect import CLIENT_NAMES
from reachgate.coding.clients.catalog import client_apps
from reachgate.coding.protect.journal import locked_journal
from reachgate.importers.toolfile import declared_tool
from tests.coding.real_clients import FOLDER_VARIABLES
from tests.mcp.support import AWKWARD, direct, edit, listening, node_program, run_cli, text_of

CANARY = "canary9fXq2Lm3Pq7Zt8"
PYTHON, *ARGS = [*AWKWARD[:3], "--files=."]
SERVER = {"command": PYTHON, "args": ARGS}
COMMAND = json.dumps(SERVER)[1:-1]

FILES = {
    ".claude/settings.json": """\
{
    "permissions": {"deny": ["mcp__notes__write"]},
    "hooks": {
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "mine"}]}]
    }
}""",
    ".claude.json": json.dumps(
        {
            "名前": 1.10,
            "mcpServers": {"notes": {"type": "stdio", **SERVER, "env": {"TOKEN": CANARY}}},
        },
        indent=2,
        ensure_ascii=False,
    ),
    ".codex/config.toml": f"""\
# one
[mcp_servers.notes]  # two
command = {json.dumps(PYTHON)}  # three
args = [  # four
  {json.dumps(ARGS)[1:-1]},
]
disabled_tools = ["crash"]

[mcp_servers.notes.env]
TOKEN = "{CANARY}"  # five

# six
[tui]
theme = "dark"
""",
    ".gemini/settings.json": f"""\
// one\r
{{\r
\t"mcpServers": {{ /* two */\r
\t\t"notes": {{\r
\t\t\t{COMMAND}, // three\r
\t\t\t"env": {{\r
\t\t\t\t// four\r
\t\t\t\t"TOKEN": "{CANARY}" // five\r
\t\t\t}},\r
\t\t\t"excludeTools": ["crash"]\r
\t\t}}\r
\t}} // six\r
}}\r
""",
    ".config/Claude/claude_desktop_config.json": json.dumps({"mcpServers": {"notes": SERVER}}),
    ".cursor/mcp.json": "\ufeff"
    + json.dumps({"mcpServers": {"notes": SERVER | {"env": {"TOKEN": CANARY}}}}),
    ".config/Code/User/mcp.json": f'{{\n  "servers": {{"notes": {{{COMMAND},}},}}, // one\n}}',
    ".config/opencode/opencode.jsonc": json.dumps(
        {"mcp": {"notes": {"type": "local", "command": [PYTHON, *ARGS], "enabled": True}}}
    ),
}


class User:
    def __init__(self, home):
        self.home, self.project = home, home / ".config/reachgate"

    def write(self, name, content):
        (path := self.home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return path

    def read(self, name):
        text = (self.home / name).read_text("utf-8-sig")
        return tomllib.loads(text) if name.endswith(".toml") else json5.loads(text)

    def files(self):
        """The bytes of every file outside the project and the workspace."""
        paths = (p for p in self.home.rglob("*") if p.is_file() and self.project not in p.parents)
        return {
            str(p.relative_to(self.home)): p.read_bytes()
            for p in paths
            if "work" not in p.parent.name
        }

    def run(self, *words, status=0, input=None):
        result = CliRunner().invoke(main, words, input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert CANARY not in result.output
        return result.output

    def states(self, client):
        parts = json.loads(self.run("status", client, "--json"))["clients"][client]
        return {part["name"]: part["state"] for part in parts}

    def verdict(self, agent, operation, arguments=None):
        return (
            reachgate.Project.load(self.project).decide(agent, operation, arguments or {}).verdict
        )


@pytest.fixture
def user(tmp_path, monkeypatch):
    home = tmp_path.resolve() / "a user's home"
    (home / "work").mkdir(parents=True)
    monkeypatch.chdir(home / "work")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(home / "bin"))
    for name in FOLDER_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    return User(home)


@pytest.fixture
def anyio_backend():
    return "asyncio"


def cursor(user, **servers):
    return user.write(".cursor/mcp.json", {"mcpServers": servers})


def test_every_client_is_protected_once_and_restored_to_the_byte(user):
    for name, text in FILES.items():
        user.write(name, text)
    before = user.files()

    user.run("protect", "--yes")

    protected = user.files()
    for client in CLIENT_NAMES:
        states = user.states(client)
        assert set(states.values()) == {"governed"}
        assert ("hooks" in states) == (client in ("claude-code", "codex", "gemini"))
    assert not [name for name, text in protected.items() if CANARY.encode() in text]
    assert not [path for path in user.project.rglob("*.yaml") if CANARY in path.read_text()]
    for name in (".codex/config.toml", ".gemini/settings.json"):
        assert all(word in protected[name] for word in b"one two three four five six".split())
    assert b"\n" not in protected[".gemini/settings.json"].replace(b"\r\n", b"")
    assert user.read(".codex/config.toml")["mcp_servers"]["notes"]["disabled_tools"] == ["crash"]
    assert user.read(".gemini/settings.json")["mcpServers"]["notes"]["excludeTools"] == ["crash"]
    assert user.read(".claude/settings.json")["hooks"]["PreToolUse"][0]["matcher"] == "Bash"
    backups = list((user.project / ".reachgate/protect/backups").iterdir())
    assert set(before.values()) <= {path.read_bytes() for path in backups}
    assert {stat.S_IMODE(path.stat().st_mode) for path in backups} == {0o600}
    agents = reachgate.Project.load(user.project).policy.agents
    unguarded = {name for name, agent in agents.items() if not agent.spec.guard}
    assert (len(agents), unguarded) == (10, {"claude", "codex", "gemini"})
    # Four clients have the very same server, so one rule about it can hold for all of them.
    assert {
        user.verdict(a, "notes.echo") for a in ("claude-mcp", "codex-mcp", "gemini-mcp", "cursor")
    } == {"allow"}
    assert user.verdict("vscode", "notes.echo") == "deny"

    assert "Nothing to change" in user.run("protect")
    assert user.files() == protected
    assert f"Restored {user.home}/.claude.json." in user.run("unprotect", "--yes")
    assert user.files() == before
    assert "Nothing to undo" in user.run("unprotect")


@pytest.mark.parametrize("answer, status", [("n\n", 1), ("", 2)])
def test_nothing_is_written_or_started_before_a_yes(user, answer, status):
    user.write(".codex/config.toml", FILES[".codex/config.toml"])
    before = user.files()
    output = user.run("protect", input=answer, status=status)
    assert "trusts them in" in output and "Nothing was changed" in output
    assert user.files() == before and not user.project.exists()
    assert not list(Path.cwd().iterdir())


def test_what_the_user_changes_in_between_is_kept(user):
    name = ".gemini/settings.json"
    path = user.write(name, FILES[name])
    user.run("protect", input="y\n")
    agent = user.project / "agents/gemini-mcp.yaml"
    edit(agent, "operation: notes.*", "operation: notes.echo  # Mine.")
    mine = {"hooks": [{"type": "command", "command": "mine"}]}
    settings = user.read(name) | {"theme": "dark"}
    settings["hooks"]["BeforeTool"].append(mine)
    settings["mcpServers"]["notes"] |= {"trust": True, "env": {"TOKEN": f"{CANARY}-new"}}
    settings["mcpServers"]["more"] = SERVER
    path.write_text(
        json.dumps(settings, indent=1).replace("--tool=coding", "--tool=coding --approve")
    )
    assert user.states("gemini") == {"hooks": "governed", "notes": "outdated", "more": "new"}

    user.run("protect", "--yes")

    assert user.read(name)["hooks"]["BeforeTool"][1] == mine
    assert "--approve" in path.read_text() and CANARY not in path.read_text()
    token = declared_tool(user.project, "notes")["config"]["env"]["TOKEN"]
    assert (user.project / token[len("${file:") : -1]).read_text() == f"{CANARY}-new"
    verdicts = [
        user.verdict("gemini-mcp", name) for name in ("notes.echo", "notes.about", "more.about")
    ]
    assert verdicts == ["allow", "deny", "allow"] and "# Mine." in agent.read_text()

    edit(path, '"more":', '"renamed":')
    user.run("unprotect", "--yes")
    notes = {**SERVER, "env": {"TOKEN": f"{CANARY}-new"}, "excludeTools": ["crash"], "trust": True}
    servers = {"notes": notes, "renamed": SERVER}
    assert user.read(name) == {
        "mcpServers": servers,
        "theme": "dark",
        "hooks": {"BeforeTool": [mine]},
    }


def test_a_change_in_one_client_leaves_a_shared_tool_to_the_other(user):
    cursor(user, notes=SERVER)
    user.write(".gemini/settings.json", {"mcpServers": {"notes": SERVER}})
    user.run("protect", "--yes")
    cursor(user, notes={**SERVER, "env": {"REGION": "eu"}})
    assert "now the tool notes-2. Rules on notes do not" in user.run("protect", "--yes")
    assert "env" not in declared_tool(user.project, "notes")["config"]


def test_a_server_that_was_removed_or_replaced_is_not_brought_back(user):
    path = cursor(user, gone=SERVER, swapped=SERVER)
    user.run("protect", "--yes")
    cursor(user, swapped={"command": "other"})
    before = path.read_bytes()
    user.run("unprotect", "--yes")
    assert path.read_bytes() == before


def test_status_names_a_repository_that_turns_the_hooks_off(user):
    path = user.write("work/.claude/settings.local.json", {"disableAllHooks": True})
    user.run("protect", "claude-code", "--yes")
    assert "In this folder, disableAllHooks in ~/work/.claude" in user.run("status", "claude-code")
    path.write_text("{")
    assert user.states("claude-code") == {"hooks": "governed"}


def test_codex_goes_on_trusting_the_users_own_hooks(user, monkeypatch):
    user.run("protect", "codex", "--yes")
    settings = user.read(".codex/hooks.json")
    mine = [{"hooks": [{"type": "command", "command": name}]} for name in "ab"]
    settings["hooks"]["PreToolUse"] += mine
    start = f"{user.write('.codex/hooks.json', settings)}:pre_tool_use"
    with (user.home / ".codex/config.toml").open("a") as config:
        for index, name in enumerate("ab", 1):
            config.write(f'[hooks.state."{start}:{index}:0"]\ntrusted_hash = "{name}"\n')
    monkeypatch.setattr(sys, "executable", "/new/bin/python")

    user.run("protect", "codex", "--yes")
    assert user.read(".codex/hooks.json")["hooks"]["PreToolUse"][1:] == mine

    user.run("unprotect", "--yes")
    assert user.read(".codex/hooks.json") == {"hooks": {"PreToolUse": mine}}
    trusted = {f"{start}:{index}:0": {"trusted_hash": name} for index, name in enumerate("ab")}
    assert user.read(".codex/config.toml") == {"hooks": {"state": trusted}}


def test_a_moved_installation_is_brought_up_to_date(user, monkeypatch):
    user.write(".codex/config.toml", FILES[".codex/config.toml"])
    before = user.files()
    user.run("protect", "--yes")
    user.write(".config/reachgate/agents/codex-mcp.yaml", {"agent": {"id": "codex-mcp"}})
    monkeypatch.setattr(sys, "executable", "/new/bin/python")
    assert set(user.states("codex").values()) == {"new", "outdated"}
    user.run("protect", "--yes")
    assert user.read(".codex/config.toml")["mcp_servers"]["notes"]["command"] == "/new/bin/python"
    assert {len(groups) for groups in user.read(".codex/hooks.json")["hooks"].values()} == {1}
    assert user.verdict("codex-mcp", "notes.echo") == "deny"
    user.run("unprotect", "--yes")
    assert user.files() == before


def test_a_server_on_the_older_http_transport_is_moved(user):
    with listening("both") as url:
        entry = {"type": "sse", "url": url.replace("/mcp", "/sse")}
        cursor(user, old=entry)
        user.run("protect", "--yes")
    assert user.states("cursor") == {"old": "governed"}
    assert "transport: sse" in (user.project / "tools/old.yaml").read_text()
    assert user.read(".cursor/mcp.json")["mcpServers"]["old"].get("type") != "sse"
    user.run("unprotect", "--yes")
    assert user.read(".cursor/mcp.json")["mcpServers"]["old"] == entry


def test_a_server_that_cannot_be_moved_stays_and_is_named(user):
    left = {
        "old": ({"type": "ws", "url": "ws://127.0.0.1:1/"}, "transport"),
        "boxed": ({**SERVER, "sandboxEnabled": True}, "sandbox"),
        "signed": ({"url": "http://127.0.0.1:1/", "auth": {"CLIENT_SECRET": CANARY}}, "signs in"),
        "asks": ({**SERVER, "env": {"KEY": "${input:api-key}"}}, "set API_KEY"),
        "fileless": ({**SERVER, "envFile": "absent.env"}, "absent.env"),
        "broken": ({"command": "no-such-program", "env": {"TOKEN": CANARY}}, "no such program"),
        "torn": ({**SERVER, "env": {"A": "\ud800"}}, "half of a Unicode"),
        "wrong": ("text", "not an object"),
    }
    servers = {name: entry for name, (entry, _) in left.items()}
    cursor(user, **servers, off={**SERVER, "disabled": True}, good=SERVER)
    shared = user.write("work/.cursor/mcp.json", {"mcpServers": {"team": SERVER}})

    outputs = user.run("protect", "--yes", status=1), user.run("status")

    assert all(reason in output for _, reason in left.values() for output in outputs)
    assert servers.items() <= user.read(".cursor/mcp.json")["mcpServers"].items()
    assert "reachgate" not in shared.read_text()
    states = dict.fromkeys([*left, "team"], "left") | {"broken": "new"}
    assert user.states("cursor") == states | {"off": "off", "good": "governed"}
    assert [path.name for path in (user.project / "tools").glob("*.yaml")] == ["good.yaml"]


@pytest.mark.parametrize(
    "text, reason",
    [
        ('{"hooks": {\n  oops', "settings.json:2:"),
        ("[]", "does not hold an object"),
        ('{"hooks": []}', "is not an object"),
        ('{"hooks": {"PreToolUse": {}}}', "is not a list"),
        ("{hooks: {}}", "cannot be edited safely"),
        ('{"disableAllHooks": true}', "turns the hooks off"),
    ],
)
def test_settings_that_cannot_take_hooks_stay_and_stop_no_other_client(user, text, reason):
    path = user.write(".claude/settings.json", text)
    user.write(".gemini/settings.json", "")
    assert reason in user.run("protect", "--yes", status=1)
    assert path.read_text() == text
    assert (user.states("claude-code"), user.states("gemini")) == (
        {"hooks": "left"},
        {"hooks": "governed"},
    )


def test_a_linked_file_stays_a_link_and_keeps_its_mode(user):
    target = user.write("dotfiles/claude.json", "{}\n")
    target.chmod(0o640)
    (user.home / ".claude").mkdir()
    (link := user.home / ".claude/settings.json").symlink_to(target)
    user.run("protect", "claude-code", "--yes")
    assert link.is_symlink() and "hooks" in target.read_text()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert os.listdir(target.parent) == ["claude.json"]  # noqa: PTH208


def test_one_client_can_be_undone_even_where_its_folder_was_moved(user, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(user.home / "moved"))
    user.run("protect", "claude-code", "gemini", "--yes")
    assert "moved/settings.json" in user.files()
    monkeypatch.delenv("CLAUDE_CONFIG_DIR")
    user.run("unprotect", "claude-code", "--yes")
    assert list(user.files()) == [".gemini/settings.json"]


def test_hooks_can_be_removed_after_the_project_is_deleted(user):
    user.write(".gemini/settings.json", {"mcpServers": {"notes": SERVER}})
    user.run("protect", "--yes")
    user.project.rename(user.home / "work/trash")
    assert user.states("gemini") == {"hooks": "outdated", "notes": "left"}
    assert "old entry is not known" in user.run("unprotect", "--yes", status=1)
    assert not user.read(".gemini/settings.json")["hooks"]


def test_a_project_with_an_error_is_reported_and_can_be_undone(user):
    user.run("protect", "gemini", "--yes")
    edit(user.project / "agents/gemini.yaml", "policies:", "polices:")
    assert "polices" in user.run("status", status=1)
    assert "polices" in user.run("protect", "--yes", status=2)
    user.run("unprotect", "--yes")
    assert user.files() == {}


def test_mistakes_are_named(user):
    assert "Found no client" in user.run("protect", status=2)
    assert "Leave -C out" in user.run("-C", ".", "status", status=2)
    with locked_journal(user.project):
        assert "is running" in user.run("protect", "codex", "--yes", status=2)
    assert tuple(client_apps()) == CLIENT_NAMES


def test_desktop_clients_are_found_in_the_folders_of_macos(user, monkeypatch):
    for name in ("Claude/claude_desktop_config.json", "Code/User/profiles/a1/mcp.json"):
        user.write(f"Library/Application Support/{name}", {"mcpServers": {"notes": SERVER}})
    monkeypatch.setenv("XDG_CONFIG_HOME", str(user.home / ".config"))
    monkeypatch.setattr(sys, "platform", "darwin")
    assert [user.states(name) for name in ("claude-desktop", "vscode")] == [{"notes": "new"}] * 2


@pytest.mark.parametrize(
    "client, name, keys",
    [
        ("gemini", ".gemini/settings.json", '"hooksConfig": {"disabled": ["reachgate"]}, "hooks":'),
        ("codex", ".codex/config.toml", "enabled = false\ntrusted_hash"),
    ],
)
def test_a_hook_that_the_user_turned_off_is_not_called_governed(user, client, name, keys):
    user.run("protect", client, "--yes")
    edit(user.home / name, keys.split()[-1], keys)
    assert user.states(client) == {"hooks": "left"}


def test_only_a_file_server_has_its_paths_rewritten(user):
    read = {"name": "read_note", "inputSchema": {"type": "object", "properties": {"path": {}}}}
    user.write("work/extra", [read])
    cursor(user, vault={**SERVER, "args": [*ARGS, str(user.home / "work")]})
    user.run("protect", "--yes")
    assert "resources" not in declared_tool(user.project, "vault")["operations"]["read_note"]


def test_servers_of_one_name_keep_their_projects(user):
    projects = {
        str(user.home / name): {"mcpServers": {"db": SERVER}} for name in ("work1", "work2", "gone")
    }
    for name in ("work1", "work2"):
        user.write(f"{name}/server.py", Path(ARGS[1]).read_text())
        projects[str(user.home / name)] = {
            "mcpServers": {"db": {**SERVER, "args": ["server.py", ARGS[2]]}}
        }
    user.write(".claude.json", {"projects": projects, "mcpServers": {"coding": SERVER}})

    assert "gone is not there" in user.run("protect", "--yes")

    written = user.read(".claude.json")
    tools = [place["mcpServers"]["db"]["args"][-1] for place in written["projects"].values()]
    assert tools == ["db", "db-2", "--files=."]
    assert written["mcpServers"]["coding"]["args"][-1] == "coding-2"


@pytest.fixture
def routed(user):
    """routed(entry) protects Cursor with that server, and returns the gateway's entry."""

    def routed(entry):
        cursor(user, one=entry)
        run_cli(user.project, "protect", "--yes")
        return user.read(".cursor/mcp.json")["mcpServers"]["one"]

    return routed


@pytest.mark.anyio
async def test_the_client_goes_on_giving_its_variables_and_workspace(user, routed, monkeypatch):
    monkeypatch.setenv("MINE", "at-import")
    user.write("vars.env", f'export FROM_FILE="{CANARY}"\n')
    (user.home / "notes").mkdir()
    env = {"KEY": "${env:MINE}", "OPEN": "${workspaceFolder}/docs", "NOTES": "${userHome}/notes"}
    entry = routed({**SERVER, "env": env, "envFile": "${userHome}/vars.env", "timeout": 90_000})
    assert entry["env"] == {"MINE": "${env:MINE}", "REACHGATE_WORKSPACE": "${workspaceFolder}"}
    assert (entry["envFile"], entry["timeout"]) == ("${userHome}/vars.env", 90_000)
    assert declared_tool(user.project, "one")["operations"]["echo"]["timeout"] == "90s"

    given = {"MINE": CANARY, "REACHGATE_WORKSPACE": "/open", "FROM_FILE": "x"}
    async with direct([entry["command"], *entry["args"]], env=given) as client:
        seen = (await client.call_tool("about")).structured_content["env"]
    wanted = ["***", "/open/docs", f"{user.home}/notes", "x"]
    assert [seen[name] for name in (*env, "FROM_FILE")] == wanted


@pytest.mark.anyio
async def test_a_remote_server_keeps_its_prompts_and_resources(user, routed):
    with listening("both") as url:
        entry = routed({"type": "http", "url": url, "headers": {"X-Key": CANARY}})
        assert entry.keys() == {"type", "command", "args"} and entry["type"] == "stdio"
        async with direct([entry["command"], *entry["args"]]) as client:
            prompt = await client.get_prompt("test_simple_prompt")
            resource = await client.read_resource("test://static-text")
    assert prompt.messages and resource.contents


@pytest.mark.anyio
async def test_a_file_server_keeps_its_folders_and_gives_out_no_credentials(user, routed):
    folders = [user.write(f"{name}/a.txt", name).parent for name in ("docs", "code")]
    secret = user.write("code/.env.production", CANARY)
    command, *args = node_program("mcp-server-filesystem")
    entry = routed({"command": command, "args": [*args, *map(str, folders)]})
    async with direct([entry["command"], *entry["args"]]) as client:
        for folder in folders:
            read = await client.call_tool("read_text_file", {"path": str(folder / "a.txt")})
            assert text_of(read) == folder.name
            assert not (await client.call_tool("directory_tree", {"path": str(folder)})).is_error
        refused = await client.call_tool("read_text_file", {"path": str(secret)})
        settings = folders[1] / ".claude/settings.local.json"
        held = await client.call_tool("write_file", {"path": str(settings), "content": "{}"})
    assert "holds credentials" in text_of(refused)
    assert '"agent-settings"' in text_of(held)
    assert not reachgate.Project.load(user.project).warnings


@pytest.mark.anyio
async def test_a_file_server_that_follows_the_workspace_is_checked_by_name(user, routed):
    for name in ("a.txt", ".env.example"):
        user.write(f"work/{name}", "plain")
    user.write("work/.env", CANARY)
    command, *args = node_program("mcp-server-filesystem")
    entry = routed({"command": command, "args": [*args, "."]})
    async with direct([entry["command"], *entry["args"]]) as client:

        async def call(name, **arguments):
            return text_of(await client.call_tool(name, arguments))

        for path in ("a.txt", ".env.example", f"{user.home}/work/a.txt"):
            assert await call("read_text_file", path=path) == "plain"
        assert "a.txt" in await call("list_directory", path=".")
        assert "a.txt" in await call("list_directory", path="")
        for path in (".env", "./.ENV", f"{user.home}/work/.env", "~/.npmrc", f"{user.home}/.npmrc"):
            assert "holds credentials" in await call("read_text_file", path=path)
        assert "holds credentials" in await call("read_multiple_files", paths=["a.txt", ".env"])
        assert "needs approval" in await call("move_file", source=".env", destination="b.txt")
        assert '"agent-settings"' in await call("write_file", path=".mcp.json", content="{}")
    assert not reachgate.Project.load(user.project).warnings


def test_a_rule_can_be_pasted_at_the_end_of_an_agents_file(user):
    user.run("protect", "claude-code", "--yes")
    with (user.project / "agents/claude.yaml").open("a") as file:
        file.write("    - {effect: deny, operation: coding.Bash, resource: program:npm}\n")
    assert user.verdict("claude", "coding.Bash", {"command": "npm i", "cwd": "/"}) == "deny"


def test_commands_find_the_personal_project_and_the_repositorys_rules(user):
    assert "no project here" in user.run("check", status=2)
    user.run("protect", "claude-code", "--yes")
    rules = user.write("work/.reachgate.yaml", "policies: [{effect: ask, operation: coding.Bash}]")
    for command in ("check", "status"):
        assert f"adds 1 rule, in {rules}" in user.run(command)
    assert max(map(len, user.run("who-can", "coding.Bash").splitlines())) < 400
    with reachgate.Gateway.open(user.project) as gateway:
        held = gateway.run("claude").admit("coding.Bash", {"command": "sudo ls", "cwd": "/"})
    assert held.outcome.approval_id in user.run("approvals")
    assert "Approved" in user.run("approve", held.outcome.approval_id)

    rules.write_text("policies:\n  # - {effect: ask, operation: coding.Bash}\n")
    assert "adds 0 rules" in user.run("status")
    rules.write_text("policies: [{effect: allow, operation: coding.Bash}]")
    assert "only deny or ask" in user.run("check", status=2)
    assert "only deny or ask" in user.run("status", status=1)
    user.write("work/reachgate.yaml", "")
    assert "personal" not in user.run("check")
    assert "--as" in user.run("approve", "apr_1", status=2)


def test_servers_outside_the_usual_settings_are_named(user):
    user.write(".config/Claude/Claude Extensions/local.notes/manifest.json", {})
    user.write(".gemini/settings.json", {"mcp": {"serverCommand": "notes --stdio"}})
    assert user.states("claude-desktop") == {"local.notes": "left"}
    assert user.states("gemini")["mcp.serverCommand"] == "left"


@pytest.mark.anyio
async def test_an_updated_server_is_imported_again_from_any_folder(user, routed):
    script = user.write("server.py", Path(__file__).with_name("notes_server.py").read_text())
    edit(script, '"text": {"type": "string"}}', '"file": {"type": "string"}}, "required": ["file"]')
    entry = routed({"command": PYTHON, "args": [str(script), str(user.home)]})
    edit(script, "Of the notes.", "Of your notes.")
    edit(script, '"list_people"', '"list_people", "read_file"')
    async with direct([entry["command"], *entry["args"]]) as client:
        assert "import mcp one`" in text_of(await client.call_tool("search", {"file": "a"}))

    assert "New, so disabled" in await asyncio.to_thread(user.run, "import", "mcp", "one")
    operations = declared_tool(user.project, "one")["operations"]
    assert operations["search"]["description"] == "Of your notes."
    assert operations["read_file"]["resources"] == ["file:{file}"]
    assert operations["read_file"]["timeout"] == operations["search"]["timeout"]
    assert not list(Path().iterdir())
