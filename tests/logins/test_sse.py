"""The older HTTP+SSE transport, with logins and identity headers."""

import json

import pytest

from reachgate.importers.toolfile import declared_tool
from tests.http.servers import Scripted, reply
from tests.logins.servers import mcp_server
from tests.logins.support import connect
from tests.logins.test_mcp import IMPORT, whoami
from tests.mcp.support import allow, edit


def test_each_user_has_their_own_token_headers_and_stream(
    cli, folder, oidc, browser_of, open_gateway, later
):
    oidc.set(opaque=True)
    with mcp_server(oidc, is_sse=True) as wiki:
        assert "asks for a login" in cli(*IMPORT, wiki.url).output
        browser_of("alice")
        imported = cli(*IMPORT, wiki.url, "--login", "per_user", "--user", "alice")
        assert imported.exit_code == 0, imported.output
        headers = "  config:\n    identity_headers: {X-User: user.id}\n"
        edit(folder / "tools/wiki.yaml", "  config:\n", headers)
        allow(folder, "wiki.*")
        gateway = open_gateway()
        connect(gateway, oidc, "bob", tool="wiki")

        alice, bob = whoami(gateway, "alice"), whoami(gateway, "bob")
        assert (alice["user"], bob["user"], wiki.headers["x-user"]) == ("alice", "bob", "bob")
        assert alice["session"] != bob["session"]
        later(4000)  # The stream outlasts its first token.
        assert whoami(gateway, "alice") == alice
        gateway.close()


@pytest.mark.parametrize("way", ["endpoint", "redirect"])
def test_nothing_is_sent_to_another_address(cli, folder, tmp_path, way):
    with Scripted() as server, Scripted() as other:
        event = f"event: endpoint\ndata: {other.url}/messages\n\n".encode()
        stream = reply(event, Content_Type="text/event-stream")
        server.says(stream if way == "endpoint" else reply(status=307, Location=other.url))
        entry = {"type": "sse", "url": f"{server.url}/sse", "headers": {"X-Key": "k"}}
        (file := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"wiki": entry}}))
        assert "another address" in cli("import", "mcp-config", file).output
    assert (server.seen[0].method, other.seen, declared_tool(folder, "wiki")) == ("GET", [], None)
