"""An MCP server that asks for a login: importing it, and each user's session."""

import asyncio

import click
import pytest

from reachgate.adapters.errors import Unreachable
from reachgate.adapters.mcp import sessions
from reachgate.cli.importing import mcp
from tests.http.servers import Scripted, reply
from tests.logins.support import call, connect, login_records
from tests.mcp.support import allow
from tests.support import eventually

IMPORT = ("import", "mcp", "wiki", "--owner", "olga", "--url")


def whoami(gateway, user):
    outcome = call(gateway, user, "wiki.whoami")
    assert outcome.status == "done", outcome.message
    return outcome.result["structuredContent"]


@pytest.fixture
def gateway(cli, folder, wiki, oidc, browser_of, open_gateway):
    """alice has imported the server, and bob has connected it too."""
    browser_of("alice")
    imported = cli(*IMPORT, wiki.url, "--login", "per_user", "--user", "alice")
    assert imported.exit_code == 0, imported.output
    allow(folder, "wiki.*")
    gateway = open_gateway()
    connect(gateway, oidc, "bob", tool="wiki")
    return gateway


def test_import_offers_a_login(cli, folder, wiki, browser_of, open_gateway, monkeypatch):
    refused = cli(*IMPORT, wiki.url)
    assert (refused.exit_code, "asks for a login" in refused.output) == (2, True)
    assert list(folder.iterdir()) == []

    browser_of("carol")
    monkeypatch.setattr(mcp, "offer_login", lambda tool: click.confirm(tool))
    assert cli(*IMPORT, wiki.url, input="y").exit_code == 0
    assert "login: shared" in (folder / "tools/wiki.yaml").read_text()
    assert cli("import", "mcp", "wiki").exit_code == 0
    allow(folder, "wiki.*")
    gateway = open_gateway()
    assert whoami(gateway, "alice")["user"] == "carol"

    cli("logout", "wiki")
    assert "run `reachgate login wiki` and" in call(gateway, None, "wiki.whoami").message
    assert cli("login", "wiki").stdout == "wiki is connected for all users.\n"
    assert whoami(gateway, None)["user"] == "carol"
    assert [each[0] for each in login_records(gateway)] == ["connect", "revoke", "connect"]


def test_each_user_has_their_own_token_and_session(gateway, cli, later):
    alice, bob = whoami(gateway, "alice"), whoami(gateway, "bob")
    assert (alice["user"], bob["user"], alice["token"]) == ("alice", "bob", "***")
    assert alice["session"] != bob["session"]
    later(4000)  # The session outlasts its first token.
    assert whoami(gateway, "alice") == alice
    refused = call(gateway, "carol", "wiki.whoami")
    assert "run `reachgate login wiki --user carol` and" in refused.message
    assert cli("doctor").exit_code == 0
    assert "--user" in cli("import", "mcp", "wiki").output


def test_the_idlest_session_makes_room(gateway, wiki, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 1)
    first = whoami(gateway, "alice")["session"]
    assert whoami(gateway, "bob")["user"] == "bob"
    eventually(lambda: first in wiki.ended)
    assert whoami(gateway, "alice")["session"] != first


def test_an_idle_session_is_closed(gateway, wiki, monkeypatch):
    monkeypatch.setattr(sessions, "IDLE_SECONDS", 0)
    session = whoami(gateway, "alice")["session"]
    eventually(lambda: session in wiki.ended)


def test_a_session_in_use_is_never_closed_for_another(monkeypatch):
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 1)

    async def use_two():
        pool = sessions.UserSessions()
        with pool.use("alice", object), pytest.raises(Unreachable), pool.use("bob", object):
            pass

    asyncio.run(use_two())


def test_a_redirect_takes_the_token_nowhere(cli, write):
    with Scripted() as provider, Scripted() as server, Scripted() as other:
        provider.says(reply({"access_token": "the-gateways-token"}))
        server.says(reply(status=307, Location=f"{other.url}/mcp"))
        login = {"type": "client_credentials", "token_url": provider.url, "client_id": "a"}
        config = {"url": f"{server.url}/mcp", "login": login}
        write(repr({"tool": {"name": "wiki", "owner": "olga", "adapter": "mcp", "config": config}}))
        assert cli("doctor").exit_code == 1
    assert server.seen[0].headers["Authorization"] == "Bearer the-gateways-token"
    assert other.seen == []
