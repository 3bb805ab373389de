"""Reading each client's own config format, for `import mcp-config` and `protect`."""

import json
import tomllib

import pytest

import reachgate
from reachgate.importers.mcp.client_files import parse_config, server_entries
from reachgate.importers.mcp.clients import read_server
from reachgate.importers.toolfile import declared_tool
from tests.mcp.support import AWKWARD

CANARY = "canary9fXq2Lm3Pq7Zt8"
SERVER = {"command": AWKWARD[0], "args": AWKWARD[1:]}
URL = "https://example.com/mcp"


def entries(path, content):
    text = content if isinstance(content, str) else json.dumps(content)
    return server_entries(path, parse_config(path, text))


@pytest.mark.parametrize(
    "name, content, config, passed",
    [
        ("plugin.json", {"s": {"command": "a", "args": [1]}, "x": {}}, {"command": ["a", "1"]}, {}),
        (
            "mcp.json",
            {"mcpServers": {"s": {"command": "a", "args": ["$SET", "${UNSET:-b}", "${SET:-c}"]}}},
            {"command": ["a", "$SET", "b", "${env:SET}"]},
            {"SET": "${SET}"},
        ),
        (
            "mcp.json",
            {"mcpServers": {"s": {"command": "a", "args": ["Key:${OWN}"], "env": {"OWN": "b"}}}},
            {"command": ["a", "Key:${OWN}"], "env": {"OWN": "b"}},
            {},
        ),
        (
            ".gemini/settings.json",
            {"mcpServers": {"s": {"httpUrl": URL, "url": "x", "headers": {"A": "Bearer $SET"}}}},
            {"url": URL, "headers": {"A": "Bearer ${env:SET}"}},
            {"SET": "$SET"},
        ),
        (
            "settings.json",
            {"mcp": {"servers": {"s": {"type": "http", "url": "${input:my-url}"}}}},
            {"url": "${env:MY_URL}"},
            {"MY_URL": "${input:my-url}"},
        ),
        (
            "config.toml",
            '[mcp_servers.s]\ncommand = "a"\nargs = ["${SET}"]\nenv_vars = ["SET", {name = "NO"}]',
            {"command": ["a", "${SET}"], "env": {"SET": "${env:SET}"}},
            {"SET": ""},
        ),
        (
            "config.toml",
            f'[mcp_servers.s]\nurl = "{URL}"\nbearer_token_env_var = "T"\n'
            'http_headers = {A = "b"}\nenv_http_headers = {C = "D"}',
            {
                "url": URL,
                "headers": {"A": "b", "C": "${env:D}", "Authorization": "Bearer ${env:T}"},
            },
            {"D": "", "T": ""},
        ),
        (
            "opencode/opencode.json",
            {
                "mcp": {
                    "s": {
                        "type": "local",
                        "command": ["a", "{file:/k}"],
                        "environment": {"A": "{env:B}"},
                    }
                }
            },
            {"command": ["a", "${file:/k}"], "env": {"A": "${env:B}"}},
            {"B": "{env:B}"},
        ),
        (
            "opencode/opencode.json",
            {"mcp": {"s": {"type": "remote", "url": URL, "oauth": False}, "t": {"enabled": False}}},
            {"url": URL},
            {},
        ),
    ],
)
def test_each_format_is_read(tmp_path, monkeypatch, name, content, config, passed):
    monkeypatch.setenv("SET", "1")
    [entry] = entries(tmp_path / name, content)
    server = read_server(entry)
    assert (server.options.config, server.passed) == (config, passed)


@pytest.mark.parametrize(
    "name, content",
    [
        ("config.toml", '[mcp_servers.s]\ncommand = "a"\nenabled = false'),
        (".gemini/settings.json", {"mcp": {"excluded": ["s"]}, "mcpServers": {"s": SERVER}}),
        (".gemini/settings.json", {"mcp": {"allowed": ["t"]}, "mcpServers": {"s": SERVER}}),
        (".gemini/settings.json", {"mcpServers": {"Switched": SERVER}}),
        (
            "c.json",
            {"projects": {"/a": {"mcpServers": {"s": SERVER}, "disabledMcpServers": ["s"]}}},
        ),
    ],
)
def test_each_way_to_turn_a_server_off_is_known(tmp_path, name, content):
    (tmp_path / ".gemini").mkdir()
    (tmp_path / ".gemini/mcp-server-enablement.json").write_text('{"switched": {"enabled": false}}')
    assert [entry.is_disabled for entry in entries(tmp_path / name, content)] == [True]


def test_an_import_drops_no_setting_silently(cli, folder, tmp_path):
    (tmp_path / "vars.env").write_text(f"# Mine.\nTOKEN='{CANARY}'\nREGION=eu\n")
    server = {**SERVER, "envFile": str(tmp_path / "vars.env"), "env": {"REGION": "us"}}
    server |= {"includeTools": ["echo", "crash"], "excludeTools": ["crash"], "timeout": 45_000}
    servers = {"notes": server | {"trust": True}, "off": {**SERVER, "disabled": True}}
    servers["boxed"] = {**SERVER, "sandboxEnabled": True}
    (file := tmp_path / "mcp.json").write_text(json.dumps(servers))

    result = cli("import", "mcp-config", file)

    assert result.exit_code == 1
    assert all(word in result.stderr for word in ("trust", "envFile", "sandbox", "disabled: off"))
    tool = declared_tool(folder, "notes")
    assert CANARY not in result.output + json.dumps(tool)
    assert tool["config"]["env"] == {
        "TOKEN": "${file:.reachgate/secrets/notes/TOKEN}",
        "REGION": "us",
    }
    active = {n: op["timeout"] for n, op in tool["operations"].items() if "status" not in op}
    assert active == {"echo": "45s"}
    assert list(json.loads(result.stdout)) == ["reachgate"]
    assert reachgate.Project.load(folder).policy.agents["assistant"].spec.guard


def test_the_entry_for_codex_is_toml(cli, tmp_path):
    file = tmp_path / "config.toml"
    file.write_text(
        f"[mcp_servers.a]\ncommand = {AWKWARD[0]!r}\nargs = {AWKWARD[1:]}\nenv_vars = ['HOME']"
    )
    entry = tomllib.loads(cli("import", "mcp-config", file).stdout)["mcp_servers"]["reachgate"]
    assert entry["env_vars"] == ["HOME"]


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.json", '```json\n{"mcpServers": {}}\n```\n', ":1:1: This is a Markdown fence"),
        ("a.json", 'Add this:\n\n  ~~~\n{"a": 1}\n~~~', ":3:3: This is a Markdown fence"),
        ("a.toml", "```toml\n[mcp_servers.a]\n```", ":1:1: This is a Markdown fence"),
        ("a.toml", f'\na = "{CANARY}" b', ":2:28: This is not TOML"),
        ("a.json", '"notes": {"command": "x"},', "Put it in { }"),
        ("a.json", "{“notes”: {}}", "curly quote"),
        ("a.json", '{"notes": “x”}', "curly quote"),
        ("a.toml", "a = [", "This is not TOML"),
        ("a.json", '{"theme": {"name": "dark"}}', "names no servers"),
        pytest.param("a.json", "[" + "1, " * 2_000_000, "unexpected end of the file", id="cut"),
        ("a.json", "[1]", "names no servers"),
    ],
)
def test_a_file_that_cannot_be_used_gets_its_cause_named(cli, tmp_path, name, text, message):
    (file := tmp_path / name).write_text(text)
    result = cli("import", "mcp-config", file)
    assert result.exit_code == 2 and message in result.output and CANARY not in result.output
