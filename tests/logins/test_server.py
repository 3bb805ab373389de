"""Logins on a server: the link and its page, the API, and who may do what."""

import contextlib
import html
import re

import pytest

import reachgate
from tests.console.desk import Person, text_of
from tests.logins.support import call, connect, login_records, project, registered
from tests.server.serving import serving
from tests.support import free_port


@pytest.fixture
def serve(folder, write, oidc, api):
    with contextlib.ExitStack() as stack:

        def serve(type="per_user", *, in_console=True):
            url = f"http://127.0.0.1:{(port := free_port())}"
            back = {"back": f"{url}/console/connect/crm/callback"} if in_console else {}
            write(project(api, registered(oidc, type, **back), url=url))
            server = stack.enter_context(serving(folder, port))
            server.person = lambda name=None: stack.enter_context(Person(server, name))
            server.connected = lambda *key: stack.enter_context(
                reachgate.Gateway.connect(url, server.key(*key))
            )
            return server

        yield serve


def provider_url(person):
    page = person.post("/connect/crm")
    return html.unescape(re.search(r'<p><a href="([^"]+)"', page.text)[1])


def test_only_its_user_can_use_a_link(serve, oidc):
    server = serve()
    link = re.search(r"http\S+", call(server.gateway, "alice").message)[0]
    nobody, alice, bob = map(server.person, (None, "alice", "bob"))
    assert "/console/sign-in" in nobody.http.get(link).headers["location"]
    forwarded = bob.http.get(link)
    assert (forwarded.status_code, "another user" in text_of(forwarded)) == (403, True)
    assert alice.http.post(link).status_code == 403  # It lacks the form's token.

    back = oidc.authorize(provider_url(alice), "alice")
    assert "It is connected" in text_of(alice.http.get(back, follow_redirects=True))
    assert call(server.gateway, "alice").result["user"] == "alice"
    assert "used already" in text_of(alice.http.get(back))
    assert alice.post("/connect/crm/revoke").status_code == 303
    assert call(server.gateway, "alice").reason == "not_connected"
    assert login_records(server.gateway) == [(a, "crm", "alice", "") for a in ("connect", "revoke")]


def test_the_providers_page_is_useless_when_forwarded(serve, oidc):
    """bob sends alice his own URL at the provider, to get her token as his."""
    server = serve()
    nobody, alice, bob = map(server.person, (None, "alice", "bob"))
    back = oidc.authorize(provider_url(bob), "alice")
    assert alice.http.get(back).status_code == 403
    assert alice.http.get(f"{back}&user=bob").status_code == 403
    assert "/console/sign-in" in nobody.http.get(back).headers["location"]
    assert server.gateway.logins() == []


def test_only_the_owner_connects_a_shared_login(serve, oidc):
    server = serve("shared")
    assert server.person("alice").post("/connect/crm").status_code == 403
    olga = server.person("olga")
    olga.http.get(oidc.authorize(provider_url(olga), "carol"))
    assert call(server.gateway, "bob").result["user"] == "carol"
    assert server.person("alice").post("/connect/crm/revoke").status_code == 403
    assert login_records(server.gateway) == [("connect", "crm", "", "olga")]


def test_the_api_keeps_people_to_their_own_logins(serve, oidc, cli, monkeypatch):
    server = serve(in_console=False)
    host, agent = server.connected("host"), server.connected("agent", "helper")
    olga, alice = server.connected("person", "olga"), server.connected("person", "alice")
    connect(alice, oidc, "alice")
    connect(host, oidc, "bob")
    run = host.run("helper", user="bob")
    with reachgate.Gateway.connect(server.url, host.run_key(run)) as in_run:
        assert in_run.resume(run.id).call("crm.me").result["user"] == "bob"

    assert host.logins() == olga.logins() == server.gateway.logins()
    assert [login.user for login in alice.logins()] == ["alice"]
    for refused in (
        lambda: connect(olga, oidc, "alice"),
        lambda: connect(agent, oidc, "helper"),
        lambda: alice.revoke_login("crm", user="bob"),
        lambda: agent.revoke_login("crm", user="bob"),
        lambda: alice.set_user_token("alice", "a-token"),
        agent.logins,
    ):
        with pytest.raises(reachgate.NotPermitted):
            refused()
    host.set_user_token("alice", "a-token")
    assert olga.revoke_login("crm", user="alice").at_provider
    monkeypatch.setenv("REACHGATE_KEY", server.key("person", "bob"))
    assert "bob" in cli("logins", "--url", server.url).output
    assert cli("logout", "crm", "--user", "bob", "--url", server.url).exit_code == 0
    assert host.logins() == []


def test_a_host_key_for_some_agents_changes_no_login(serve, oidc):
    server = serve(in_console=False)

    def host(**limits):
        body = {"kind": "host", **limits}
        key = server.post("/api/v1/keys", server.key("host"), body).json()["secret"]
        return reachgate.Gateway.connect(server.url, key)

    with host(can_approve=False) as for_all, host(agents=["helper"]) as for_one:
        connect(for_all, oidc, "bob")
        assert len(for_all.logins()) == 1
        for refused in (
            for_one.logins,
            lambda: connect(for_one, oidc, "bob"),
            lambda: for_one.revoke_login("crm", user="bob"),
            lambda: for_one.set_user_token("bob", "a-token"),
        ):
            with pytest.raises(reachgate.NotPermitted):
                refused()


@pytest.mark.parametrize("revoker", ["alice", "olga"])
def test_a_user_and_the_tools_owner_list_and_revoke_a_login(serve, oidc, revoker):
    server = serve()
    alice, bob, olga = map(server.person, ("alice", "bob", "olga"))
    assert "crm Not connected Connect" in alice.read("/connections")
    alice.http.get(oidc.authorize(provider_url(alice), "alice"))
    assert "crm Connected Disconnect For alice" in alice.read("/connections")
    assert "For alice" in olga.read("/connections") and "For alice" in olga.read(
        "/user", id="alice"
    )
    assert "For alice" not in bob.read("/connections") + olga.read("/connections", q="zoe")
    assert bob.post("/connections/revoke", tool="crm", user="alice").status_code == 403
    assert call(server.gateway, "alice").status == "done"

    person = {"alice": alice, "olga": olga}[revoker]
    assert person.post("/connections/revoke", tool="crm", user="alice").status_code == 303
    assert "Disconnected." in person.read("/connections")
    assert call(server.gateway, "alice").reason == "not_connected"
