"""Token exchange: a user's own token is traded at the provider, and never sent to the tool."""

import threading

import pytest
from joserfc.jwk import RSAKey

import reachgate
from tests.http.servers import Scripted, reply
from tests.logins.servers import BACK, EXCHANGE
from tests.logins.support import call, login_records, project
from tests.server.serving import serving
from tests.support import free_port, stored_bytes


@pytest.fixture
def login(oidc):
    id, secret = oidc.register(BACK, grant_types=["authorization_code", EXCHANGE])
    client = {"issuer": oidc.issuer, "client_id": id, "client_secret": secret}
    return {"type": "token_exchange", **client, "scope": "api", "audience": "crm"}


def own_token(oidc, user):
    return oidc.tokens(user)["access_token"]


@pytest.mark.databases
def test_each_users_token_is_exchanged_once(open_gateway, oidc, api, login, folder):
    gateway = open_gateway(project(api, login))
    own = {user: own_token(oidc, user) for user in ("alice", "bob")}
    for user, token in own.items():
        assert "must sign in again" in call(gateway, user).message
        gateway.set_user_token(user, token)
    for user in [*own, *own]:
        assert call(gateway, user).result == {"user": user, "audience": "crm", "token": "***"}
    assert len(set(api.tokens)) == 2 and not set(api.tokens) & set(own.values())
    gateway.close()
    assert not any(token.encode() in stored_bytes(folder) for token in [*api.tokens, *own.values()])


def test_it_ends_with_the_users_own_token(open_gateway, oidc, api, login, clock):
    gateway = open_gateway(project(api, login), clock=clock)
    gateway.set_user_token("alice", own_token(oidc, "alice"), expires_in="5m")
    assert call(gateway, "alice").status == "done"
    clock.advance(minutes=6)
    assert call(gateway, "alice").reason == "not_connected"


def test_a_refused_token_can_be_replaced_at_once(open_gateway, oidc, api, login):
    gateway = open_gateway(project(api, login))
    gateway.set_user_token("alice", "a-revoked-token")
    refused = call(gateway, "alice")
    assert (refused.reason, api.tokens) == ("not_connected", [])
    assert "invalid_grant" in refused.message
    gateway.set_user_token("alice", own_token(oidc, "alice"))
    assert call(gateway, "alice").status == "done"


def test_revoking_also_drops_the_users_own_token(open_gateway, oidc, api, login):
    gateway = open_gateway(project(api, login))
    gateway.set_user_token("alice", own_token(oidc, "alice"))
    call(gateway, "alice")
    assert [(each.user, each.scopes) for each in gateway.logins("crm")] == [("alice", ["api"])]
    assert gateway.revoke_login("crm", user="alice").at_provider
    assert call(gateway, "alice").reason == "not_connected"
    assert login_records(gateway) == [("revoke", "crm", "alice", "host")]
    with pytest.raises(reachgate.Misuse, match="needs no browser"):
        gateway.start_login("crm", user="alice", session="s", redirect_uri=BACK)


def test_the_users_own_token_is_never_passed_on(open_gateway, api):
    with Scripted() as provider:
        provider.says(reply({"access_token": "the-users-own"}))
        login = {"type": "token_exchange", "token_url": provider.url, "client_id": "a"}
        gateway = open_gateway(project(api, login))
        gateway.set_user_token("alice", "the-users-own")
        assert "never sent" in call(gateway, "alice").message
    assert api.seen == []


@pytest.mark.parametrize("token", ["", "two\nlines", "令牌", "x" * 16_001, 5])
def test_a_token_that_cannot_be_one_is_refused(open_gateway, token):
    with pytest.raises(reachgate.Misuse):
        open_gateway("people: {}").set_user_token("alice", token)


def test_a_provider_that_hangs_holds_a_call_no_longer_than_its_timeout(open_gateway, api):
    answered = threading.Event()
    with Scripted() as provider:
        provider.answer = lambda seen: answered.wait(60) and reply({"access_token": "a-late-token"})
        login = {"type": "token_exchange", "token_url": provider.url, "client_id": "a"}
        gateway = open_gateway(project(api, login).replace("/me}", "/me, timeout: 100ms}"))
        gateway.set_user_token("alice", "the-users-own")
        refused = call(gateway, "alice")
        answered.set()
    assert refused.reason == "login_unavailable" and "did not answer in time" in refused.message


def test_a_client_can_sign_with_its_key(open_gateway, oidc, api, write):
    key = RSAKey.generate_key(2048)
    id, _ = oidc.register(
        BACK,
        grant_types=["authorization_code", EXCHANGE],
        token_endpoint_auth_method="private_key_jwt",
        jwks={"keys": [key.as_dict(private=False)]},
    )
    login = {"type": "token_exchange", "issuer": oidc.issuer, "client_id": id}
    write(key.as_pem(private=False), "client.pem")
    gateway = open_gateway(project(api, login | {"private_key": "${file:client.pem}"}))
    gateway.set_user_token("alice", own_token(oidc, "alice"))
    assert "not a private RSA or EC key" in call(gateway, "alice").message
    write(key.as_pem(private=True), "client.pem")
    assert call(gateway, "alice").result["user"] == "alice"


@pytest.mark.parametrize(("more", "warns"), [("exchanges", False), ("private_key", True)])
def test_only_a_credential_that_is_written_out_gets_a_warning(write, cli, api, more, warns):
    login = {"type": "token_exchange", "token_url": api.url, "client_id": "a", more: "id_token"}
    write(project(api, login))
    assert (cli("check", "--strict").exit_code != 0) is warns


def test_the_token_that_a_user_came_with_is_exchanged(folder, write, oidc, api, login):
    oidc.set(opaque=True)
    url = f"http://127.0.0.1:{(port := free_port())}"
    id, secret = oidc.register(f"{url}/console/sign-in/callback")
    client = {"issuer": oidc.issuer, "client_id": id, "client_secret": secret}
    sign_in = {**client, "introspect": True, "mcp": {"agent": "helper"}}
    write(project(api, login, url=url).replace("{url:", f"{{sign_in: {sign_in}, url:", 1))
    with serving(folder, port) as server:
        for user in ("carol", "dave"):
            own = oidc.tokens(user, f"{url}/mcp")["access_token"]
            assert server.post("/api/v1/reach/crm.me", own).json()["result"]["user"] == user
            assert own not in api.tokens
