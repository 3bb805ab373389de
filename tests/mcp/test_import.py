"""`import mcp` and `import mcp-config`."""

import json
import stat

import pytest

import reachgate
from reachgate.importers.mcp import paths
from reachgate.importers.mcp.credentials import SecretFiles
from reachgate.importers.toolfile import declared_tool
from reachgate.policy.arguments.shapes import Shape
from tests.mcp.support import AWKWARD, allow, direct, edit, import_mcp, run_cli

CANARY = "hunter2-canary"


def offer(folder, *tools):
    """Make the awkward server offer these tools, besides its own."""
    (folder / "extra").write_text(json.dumps(tools))


def tool(name, *arguments, reads=True, **keys):
    schema = {"type": "object", "properties": {a: {"type": "string"} for a in arguments}}
    schema["required"] = list(arguments)
    return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": reads}, **keys}


def operations(folder):
    return declared_tool(folder, "odd")["operations"]


def test_every_page_is_imported_into_a_folder_that_is_not_there_yet(tmp_path):
    import_mcp(tmp_path / "new", "odd", "--", *AWKWARD)
    found = reachgate.Project.load(tmp_path / "new").policy.registry.operations
    assert (found["odd.echo"].action, found["odd.write"].action) == ("read", "write")
    assert "up to date" in run_cli(tmp_path / "new", "import", "mcp", "odd").output


def test_importing_again_keeps_edits_and_shows_the_difference(folder, open_gateway):
    offer(folder, tool("leaving"), tool("turning"))
    import_mcp(folder, "odd", "--", *AWKWARD)
    path = folder / "tools/odd.yaml"
    edit(
        path,
        "    echo:\n      action: read\n",
        "    echo:\n      action: execute\n      cost: 2  # Dear.\n",
    )
    edit(path, "description: Other.", "description: 我的说明")
    (folder / "description").write_text("Newer.")
    offer(folder, tool("coming"), tool("turning", reads=False))

    output = run_cli(folder, "import", "mcp", "odd").output

    assert "-      description: Plain.\n" in output
    assert "+      description: Newer.\n" in output
    assert "New, so disabled until you review: coming.\n" in output
    assert "Changed: echo and turning.\nGone, so disabled: leaving." in output
    now = operations(folder)
    assert "cost: 2  # Dear." in path.read_text()
    assert (now["echo"]["action"], now["about"]["description"]) == ("execute", "我的说明")
    assert now["turning"]["action"] == "write"
    allow(folder, "odd.*")
    run = open_gateway().run("helper")
    assert [run.call(name).status for name in ("odd.about", "odd.coming")] == ["done", "denied"]


@pytest.mark.parametrize("has_baseline", [True, False])
def test_a_tightened_parameter_survives_a_change_by_the_server(folder, has_baseline):
    offer(folder, tool("send", "to"), tool("move", "origin"))
    import_mcp(folder, "odd", "--", *AWKWARD)
    edit(folder / "tools/odd.yaml", "    to:\n", "    to:\n            const: me  # Only.\n")
    if not has_baseline:
        (folder / "tools/.imported/odd.json").unlink()
    offer(folder, tool("send", "to", "subject"), tool("move", "start"))

    run_cli(folder, "import", "mcp", "odd")

    now = operations(folder)
    assert now["send"]["parameters"]["properties"]["to"] == {"type": "string", "const": "me"}
    assert now["send"]["parameters"]["required"] == ["to", "subject"][: 1 + has_baseline]
    assert list(now["move"]["parameters"]["properties"]) == ["start"]
    assert "# Only." in (folder / "tools/odd.yaml").read_text()


def test_a_change_that_breaks_a_rule_is_pointed_out(folder):
    offer(folder, tool("send", "to"))
    assert "does not load" not in import_mcp(folder, "odd", "--", *AWKWARD).output
    allow(folder, {"effect": "allow", "operation": "odd.send", "constraints": {"to": "me"}})
    offer(folder, tool("send", "address"))
    assert "does not load" in run_cli(folder, "import", "mcp", "odd").output


def test_a_root_maps_existing_and_new_path_arguments(folder, tmp_path):
    (tmp_path / "work").mkdir()
    offer(folder, tool("read_file", "path"))
    assert "--root" in import_mcp(folder, "odd", "--", *AWKWARD).output
    run_cli(folder, "import", "mcp", "odd", "--root", "../work")
    assert operations(folder)["read_file"]["resources"] == ["path:{path}"]
    offer(folder, tool("read_file", "path", "other_path"))
    run_cli(folder, "import", "mcp", "odd")
    assert operations(folder)["read_file"]["resources"] == ["path:{path}", "path:{other_path}"]


@pytest.mark.parametrize(
    ("name", "arguments", "resources"),
    [
        ("readFile", ["filePath", "encoding"], ["path:{filePath}"]),
        ("list_directory", ["path"], ["path:{path}"]),
        ("list_directory", ["path", "recursive"], ["path:{path}/**"]),
        ("directory_tree", ["path"], ["path:{path}/**"]),
        ("get_summary", ["path"], ["path:{path}/**"]),
        ("git_add", ["repo_path", "files"], ["path:{repo_path}/**", "path:{repo_path}/{files}"]),
        ("lint", ["project_dir", "file"], ["path:{project_dir}/**", "path:{file}/**"]),
    ],
)
def test_proposed_paths(name, arguments, resources):
    shape = Shape(tool(name, *arguments)["inputSchema"])
    assert [resource for _, resource in paths.proposed(name, shape, [])] == resources


def test_unusual_definitions_get_distinct_names_and_a_note(folder, open_gateway):
    broken = {"name": "bad", "inputSchema": {"type": "object", "required": 5}}
    awful = "yes\n\t#: ${env:HOME} \x1b[2J\x85 \U000e0041 end "
    offer(folder, tool("a b"), tool("a:b"), broken, tool("1.0", description=awful))
    output = import_mcp(folder, "odd", "--", *AWKWARD).output
    assert 'Left out "bad"' in output
    assert "1.0 holds invisible characters" in output
    assert operations(folder)["1.0"]["description"] == awful
    assert [operations(folder)[name]["definition"]["name"] for name in ("a_b", "a_b_2")] == [
        "a b",
        "a:b",
    ]
    allow(folder, "odd.*")
    run = open_gateway().run("helper")
    assert [run.call(name).status for name in ("odd.a_b_2", "odd.1.0")] == ["done", "done"]
    assert "up to date" in run_cli(folder, "import", "mcp", "odd").output


def test_prompts_and_resources_are_registered_only_on_request(folder, complete_url):
    assert "Add --resources" in import_mcp(folder, "odd", "--url", complete_url).output
    assert not any("kind" in spec for spec in operations(folder).values())
    run_cli(folder, "import", "mcp", "odd", "--prompts")
    assert {spec.get("kind") for spec in operations(folder).values()} == {
        None,
        "prompt",
        "completion",
    }
    assert "up to date" in run_cli(folder, "import", "mcp", "odd").output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["odd"], "no tool"),
        (["odd", "--", "x"], "--owner"),
        (["../x", "--owner", "a", "--env", "A=secret", "--", "x"], "cannot be a name"),
        (["odd", "--owner", "a", "--root", "absent", "--", "x"], "not a folder"),
        (["odd", "--owner", "a", "--url", "ftp://x"], "https://"),
        (["odd", "--owner", "a", "--env", "UNSET_HERE", "--", "x"], "UNSET_HERE is not set"),
        (["odd", "--owner", "a", "--env", f"A={CANARY}", "--", "no-such"], "no such program"),
    ],
)
def test_a_failed_import_says_why_and_leaves_nothing(cli, folder, words, message):
    result = cli("import", "mcp", *words)
    assert result.exit_code == 2
    assert message in result.output
    assert [path for path in folder.rglob("[!.]*") if path.is_file()] == []


@pytest.mark.parametrize(
    "words",
    [
        ["--api-key", CANARY],
        [f"--password={CANARY}"],
        ["-e", f"DB_TOKEN={CANARY}"],
        [f"postgresql://me:{CANARY}@db.example/x"],
        [f"https://a.example/mcp?x=1&apiKey={CANARY}&y=2"],
        ["--header", f"Authorization: Bearer {CANARY}"],
        ["--config", json.dumps({"githubToken": CANARY})],
        ["https://a.example/s/canary0a1b2c3d4e5f6g7h/mcp"],
        ["--cookie", CANARY],
        ["-e", "GATE=canary!9fXq+2"],
        ["--header", "X-Team: canary!9fXq+2"],
        ["sk-proj-canary0a1b2c3d4e5f6g7h"],
    ],
)
def test_a_secret_in_a_command_is_moved_and_comes_back_the_same(folder, words):
    from reachgate.base.secrets import Secrets

    config = {"command": ["server", *words]}
    referenced = SecretFiles(folder, "odd").with_references(config)
    assert "canary" not in json.dumps(referenced)
    assert Secrets(folder).resolve(referenced) == config


def test_a_credential_is_moved_whatever_its_name(folder):
    config = {"env": dict.fromkeys(["X", "PYTHON_ANYWHERE", "PATH_KEY", "../up"], "canary!9fXq+2")}
    assert "canary" not in json.dumps(SecretFiles(folder, "odd").with_references(config))
    assert len(list((folder / ".reachgate/secrets/odd").iterdir())) == 4


def test_settings_and_paths_stay_in_the_config(folder):
    command = ["npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31", str(folder)]
    command += ["mcp/keycloak:latest", "https://auth.example:8443/mcp", "-e", "GITHUB_TOKEN"]
    command += ["-e", "DEFAULT_BRANCH=main", "--auth-mode", "device", "--token-file=absent.txt"]
    env = {"NODE_ENV": "production", "DATA": str(folder), "E": "", "DEFAULT_BRANCH": "main"}
    env |= {"API_URL": "https://git.example/api/v4", "AWS_REGION": "eu-west-1"}
    config = {"command": command, "env": env, "headers": {"X-Tenant": "acme"}}
    assert SecretFiles(folder, "odd").with_references(config) == config


@pytest.mark.anyio
async def test_a_client_config_becomes_one_entry_that_works(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("API_KEY", "from-the-client")
    odd = {"command": AWKWARD[0], "args": AWKWARD[1:]}
    odd["env"] = {"TOKEN": CANARY, "PORT": 80, "KEY": "${input:api-key}", "URL": "a//b, }"}
    text = f"""\ufeff// 我的服务器\r\n{{"servers": {{
        /* one, */ "my odd": {json.dumps(odd)},
        "off": {{"command": "x", "disabled": true}},
    }},}}"""
    file = tmp_path / ".vscode/mcp.json"
    file.parent.mkdir()
    file.write_bytes(text.encode())

    result = run_cli(folder, "import", "mcp-config", file)

    written = (folder / "tools/my_odd.yaml").read_text()
    assert CANARY not in result.output + written
    assert file.read_bytes() == text.encode()
    assert stat.S_IMODE((folder / ".reachgate/secrets/my_odd/TOKEN").stat().st_mode) == 0o600
    assert (folder / ".reachgate/secrets/my_odd/TOKEN").read_text() == CANARY
    assert (folder / ".reachgate/secrets/my_odd/URL").read_text() == "a//b, }"
    assert reachgate.Project.load(folder).decide("assistant", "my_odd.about").verdict == "deny"
    agent = folder / "agents/assistant.yaml"
    agent.write_text(agent.read_text().replace("# policies", "policies").replace("# -", "-"))
    entry = json.loads(result.stdout)["servers"]["reachgate"]
    assert entry["env"] == {"API_KEY": "${input:api-key}"}
    async with direct(
        [entry["command"], *entry["args"]], env={"API_KEY": "from-the-client"}
    ) as client:
        about = (await client.call_tool("my_odd__about")).structured_content
    assert about["cwd"] == str(tmp_path)
    assert [about["env"][name] for name in ("TOKEN", "KEY", "PORT")] == ["***", "***", "80"]


def test_one_server_that_fails_does_not_stop_the_rest(cli, folder, tmp_path):
    offer(folder, tool("read_file", "path"))
    (work := tmp_path / "work").mkdir()
    servers = {
        "gone": {"command": "no-such-program", "env": {"TOKEN": CANARY}},
        "old": {"type": "ws", "url": "ws://127.0.0.1:1/"},
        "wrong": {"command": "x", "args": "-y"},
        "odd": {"command": AWKWARD[0], "args": [*AWKWARD[1:], str(work)]},
    }
    (file := tmp_path / "claude.json").write_text(json.dumps({"mcpServers": servers}))
    result = cli("import", "mcp-config", file, "--owner", "alice", "--json")
    report = json.loads(result.stdout)
    assert result.exit_code == 1
    assert (list(report["failed"]), list(report["imported"])) == (["gone", "old", "wrong"], ["odd"])
    assert list(report["entry"]["mcpServers"]) == ["reachgate"]
    assert declared_tool(folder, "odd")["root"] == str(work)


def test_a_config_that_is_not_json_is_refused_at_its_line(cli, tmp_path):
    (file := tmp_path / "mcp.json").write_text(f'/* a\nb */ {{"mcpServers"："{CANARY}"}}')
    result = cli("import", "mcp-config", file)
    assert result.exit_code == 2
    assert f"{file}:2:19: This is not JSON" in result.output
    assert CANARY not in result.output


def test_an_operation_that_gains_an_argument_arrives_disabled(folder):
    offer(folder, tool("bare"), tool("send", "to"), tool("less", "a", "b"))
    import_mcp(folder, "odd", "--", *AWKWARD)
    offer(folder, tool("bare", "as"), tool("send", "to", "bcc"), tool("less", "a"))
    assert 'can now fill in "bcc"' in run_cli(folder, "import", "mcp", "odd").output
    statuses = [operations(folder)[name].get("status") for name in ("bare", "send", "less")]
    assert statuses == ["disabled", "disabled", None]


def test_importing_again_moves_ordinary_values_back_from_secret_files(folder, write):
    values = {"DEFAULT_BRANCH": "main", "API_TOKEN": "main", "ODD": "a8Xk29fjQ0zLm3Pq7"}
    env = {}
    for name, value in values.items():
        write(value, f".reachgate/secrets/odd/{name}")
        env[name] = f"${{file:.reachgate/secrets/odd/{name}}}"
    write("main", "mine")
    env |= {"MINE": "${file:mine}", "PASSWORD": env["DEFAULT_BRANCH"]}
    options = (word for name, text in env.items() for word in ("--env", f"{name}={text}"))
    import_mcp(folder, "odd", *options, "--", *AWKWARD)

    assert "Updated" in run_cli(folder, "import", "mcp", "odd").output

    moved = {"DEFAULT_BRANCH": "main", "PASSWORD": "${file:.reachgate/secrets/odd/PASSWORD}"}
    assert declared_tool(folder, "odd")["config"]["env"] == env | moved
    assert "up to date" in run_cli(folder, "import", "mcp", "odd").output
