"""`mcp --tool` and `inherit`, with which the gateway takes one server's place in a client."""

import sys

import pytest

from tests.mcp.support import AWKWARD, allow, direct, edit, import_mcp, text_of
from tests.support import REACHGATE


@pytest.mark.anyio
async def test_one_tool_is_served_as_the_client_would_run_its_server(folder, tmp_path, monkeypatch):
    server = [*AWKWARD[:3], f"--files={tmp_path}"]
    import_mcp(folder, "odd", "--env", "OPEN={workspace}/docs", "--", *server)
    import_mcp(folder, "other", "--", *server)
    edit(folder / "tools/odd.yaml", "  config:\n", "  config:\n    inherit: true\n")
    allow(folder, "odd.about", "odd.echo", "other.*")
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    env = {"REGION": "eu-west-1", "GH_TOKEN": "a8Xk29fjQ0zLm3Pq7", "PWD": str(work)}
    env |= {"REACHGATE_WORKSPACE": "/open", "REACHGATE_KEY": "own"}
    command = [*REACHGATE, "-C", folder, "mcp", "--agent", "helper", "--tool", "odd"]

    async with direct(command, env=env) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == {"about", "echo"}
        about = (await client.call_tool("about")).structured_content
        assert text_of(await client.call_tool("echo", {"text": "tools"})) == "tools"
        for name in ("write", "other__echo", "other.echo"):
            assert (await client.call_tool(name, {"text": "x"})).is_error

    assert about["cwd"] == str(work)
    seen = [about["env"].get(name) for name in (*env, "OPEN")]
    assert seen == ["eu-west-1", "***", str(work), None, None, "/open/docs"]


@pytest.mark.parametrize("inherit", [False, True])
def test_an_inheriting_server_leaves_the_workspace_editable(open_gateway, tmp_path, inherit):
    (tmp_path / "work").mkdir()
    (script := tmp_path / "work/server.py").touch()
    gateway = open_gateway(f"""
        tool:
          name: odd
          owner: alice
          adapter: mcp
          config: {{command: [{sys.executable}, {script}], inherit: {inherit}}}
        ---
        tool: {{name: files, owner: alice, adapter: files, root: ../work}}
        ---
        agent: {{id: helper, policies: [{{effect: allow, operation: files.*}}]}}
    """)
    outcome = gateway.run("helper").call("files.write", {"path": "server.py", "content": "x"})
    assert outcome.status == ("done" if inherit else "denied")
