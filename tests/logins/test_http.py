"""An `http` tool whose users each log in at oidc-provider."""

import base64
from concurrent.futures import ThreadPoolExecutor

import pytest

import reachgate
from reachgate.base import secrets
from reachgate.store.tables import logins
from tests.console.desk import Person
from tests.http.servers import Scripted, reply
from tests.logins.servers import BACK
from tests.logins.support import begin, call, connect, login_records, project, registered
from tests.server.serving import serving
from tests.support import free_port, stored_bytes

ONE_CALL = [{"operation": "crm.*", "budget": "1/day"}]


@pytest.fixture
def gateway(open_gateway, oidc, api):
    return open_gateway(project(api, registered(oidc)))


def revoke_at_provider(oidc, api):
    client = tuple(oidc.register(BACK))
    url = f"{oidc.issuer}/token/revocation"
    oidc.http.post(url, data={"token": api.tokens[-1]}, auth=client).raise_for_status()


@pytest.mark.databases
def test_each_user_acts_with_their_own_token(gateway, oidc, api, folder, cli):
    connect(gateway, oidc, "alice")
    refused = call(gateway, "bob")
    assert (refused.status, refused.reason, api.tokens) == ("denied", "not_connected", [])
    assert refused.message == (
        "crm.me did not run: crm is not connected. Ask the user to open "
        "https://gate.example/console/connect/crm?user=bob and then call it again."
    )
    connect(gateway, oidc, "bob")
    for user in ("alice", "bob", "alice"):
        assert call(gateway, user).result == {"user": user, "audience": None, "token": "***"}
    assert "this run has no user" in call(gateway, None).message
    assert all(seen.method == "GET" for seen in api.seen)
    assert login_records(gateway) == [("connect", "crm", user, "host") for user in ("alice", "bob")]
    assert cli("verify").exit_code == 0
    gateway.close()
    assert not any(token.encode() in stored_bytes(folder) for token in api.tokens)


def test_a_shared_login_serves_every_run(open_gateway, oidc, api):
    gateway = open_gateway(project(api, registered(oidc, "shared")))
    assert "its owner, olga, to open https://gate.example/console/connect/crm and" in (
        call(gateway, "bob").message
    )
    with pytest.raises(reachgate.Misuse, match="Name no user"):
        connect(gateway, oidc, "bob")
    connect(gateway, oidc, None, name="carol")
    assert [call(gateway, user).result["user"] for user in ("bob", None)] == ["carol"] * 2


def test_the_link_can_lead_to_the_hosts_own_page(open_gateway, oidc, api):
    gateway = open_gateway(project(api, registered(oidc, page="https://app.example/c?x=1")))
    assert "https://app.example/c?x=1&tool=crm&user=a%26b " in call(gateway, "a&b").message


def test_a_call_that_the_rules_refuse_offers_no_link(gateway, api):
    assert call(gateway, "alice", "crm.closed").reason == "no_matching_allow"
    assert api.seen == []


def test_without_a_connection_no_approval_or_budget_is_used(open_gateway, oidc, api):
    gateway = open_gateway(project(api, registered(oidc), limits=ONE_CALL))
    run = gateway.run("helper", user="alice")
    assert run.call("crm.pay", idempotency_key="k").reason == "not_connected"
    assert gateway.approvals() == []
    connect(gateway, oidc, "alice")
    gateway.approve(run.call("crm.pay", idempotency_key="k").approval_id, by="olga")

    gateway.revoke_login("crm", user="alice")
    assert run.call("crm.pay", idempotency_key="k").reason == "not_connected"
    connect(gateway, oidc, "alice")
    api.refused.add("*")  # Only the call itself finds this out.
    assert run.call("crm.pay", idempotency_key="k").reason == "not_connected"
    api.refused.clear()
    assert run.call("crm.pay", idempotency_key="k").status == "done"
    assert run.call("crm.pay").reason == "budget_exhausted"


def test_a_cached_result_is_only_its_own_users_while_connected(open_gateway, oidc, api):
    limits = [{"operation": "crm.me", "budget": "1/day", "on_exceeded": "cache"}]
    gateway = open_gateway(project(api, registered(oidc), limits=limits))
    for user in ("alice", "bob"):
        connect(gateway, oidc, user)
    assert [call(gateway, "alice").cached for _ in range(2)] == [False, True]
    assert call(gateway, "bob").reason == "budget_exhausted"
    gateway.revoke_login("crm", user="alice")
    assert call(gateway, "alice").reason == "not_connected"


@pytest.mark.databases
def test_gateways_refresh_an_expired_token_once(gateway, open_gateway, oidc, api, later):
    """The provider ends the whole login if a refresh token is used twice."""
    connect(gateway, oidc, "alice")
    gateways = [gateway, open_gateway(), open_gateway()]
    assert call(gateway, "alice").status == "done"
    for seconds in (4000, 8000):
        later(seconds)
        with ThreadPoolExecutor(9) as threads:
            outcomes = list(threads.map(lambda each: call(each, "alice"), gateways * 3))
        assert [outcome.message for outcome in outcomes if outcome.status != "done"] == []
    assert len(set(api.tokens)) == 3


def test_a_refused_token_is_refreshed_and_the_write_is_sent_again(gateway, oidc, api):
    connect(gateway, oidc, "alice")
    gateway.approve(call(gateway, "alice", "crm.pay").approval_id, by="olga")
    call(gateway, "alice")
    api.refused.update(api.tokens)
    assert call(gateway, "alice", "crm.pay").status == "done"
    assert len(set(api.tokens)) == 2


def test_a_login_that_the_provider_revoked_gives_the_link(gateway, oidc, api):
    connect(gateway, oidc, "alice")
    call(gateway, "alice")
    revoke_at_provider(oidc, api)
    refused = call(gateway, "alice")
    assert (refused.status, refused.reason) == ("denied", "not_connected")
    assert "expired or was revoked. Ask the user to open" in refused.message
    assert [login.state for login in gateway.logins()] == ["expired"]
    connect(gateway, oidc, "alice")
    assert call(gateway, "alice").status == "done"


def test_a_provider_that_is_down_loses_no_login(gateway, oidc, api, later):
    connect(gateway, oidc, "alice")
    oidc.set(down=True)
    later(4000)
    refused = call(gateway, "alice")
    assert (refused.reason, api.tokens) == ("login_unavailable", [])
    assert "The provider is unavailable" in refused.message and "http" in refused.message
    with pytest.raises(reachgate.Misuse, match="The provider is unavailable"):
        begin(gateway, oidc, "bob")
    oidc.set(down=False)
    later(4100)
    assert call(gateway, "alice").status == "done"


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"user": "bob"}, "someone else started it"),
        ({"session": "another"}, "someone else started it"),
        ({"callback_url": ("state=", "state=x")}, "unknown or has expired"),
        ({"callback_url": ("code=", "code=x")}, "invalid_grant"),
        ({"callback_url": ("iss=http", "iss=ftp")}, "iss is not"),
        ({"callback_url": ("/back", "/other")}, "path must be"),
    ],
)
def test_a_wrong_answer_connects_nobody(gateway, oidc, change, said):
    back = begin(gateway, oidc, "alice")
    answer = {"user": "alice", "session": "of alice", **change}
    answer["callback_url"] = back.replace(*change.get("callback_url", ("", "")))
    with pytest.raises(reachgate.Misuse, match=said):
        gateway.finish_login("crm", **answer)
    assert gateway.logins() == login_records(gateway) == []


def test_a_declined_login_says_so(gateway, oidc):
    with pytest.raises(reachgate.Misuse, match="access_denied"):
        connect(gateway, oidc, "alice", name="")


def test_a_code_works_once(gateway, oidc):
    back = begin(gateway, oidc, "alice")
    gateway.finish_login("crm", user="alice", session="of alice", callback_url=back)
    gateway.revoke_login("crm", user="alice")
    with pytest.raises(reachgate.NotPermitted):
        gateway.finish_login("crm", user="alice", session="of alice", callback_url=back)
    back = begin(gateway, oidc, "alice")
    gateway.finish_login("crm", user="alice", session="of alice", callback_url=back)
    with pytest.raises(reachgate.NotPermitted, match="used already"):
        gateway.finish_login("crm", user="alice", session="of alice", callback_url=back)
    state = begin(gateway, oidc, "bob").partition("state=")[2]
    stolen = f"{back.partition('state=')[0]}state={state}"
    with pytest.raises(reachgate.Misuse, match="invalid_grant"):
        gateway.finish_login("crm", user="bob", session="of bob", callback_url=stolen)
    assert [login.user for login in gateway.logins()] == ["alice"]


def test_unfinished_logins_are_bounded(gateway, oidc, in_store, monkeypatch):
    monkeypatch.setattr(logins, "MAX_BEGUN", 2)
    for _ in range(3):
        gateway.start_login("crm", user="alice", session="s", redirect_uri=BACK)
    connect(gateway, oidc, "alice")
    assert in_store("SELECT count(*) FROM logins WHERE kind LIKE 'pending%'") == [(2,)]


@pytest.mark.databases
def test_revoking_ends_the_token_everywhere(gateway, open_gateway, oidc, api, cli):
    other = open_gateway()
    for user in ("alice", "bob"):
        connect(gateway, oidc, user)
    assert call(other, "alice").status == "done"
    assert cli("logins").output.split()[5:8] == ["crm", "alice", "connected"]
    assert cli("logout", "crm", "--user", "alice").output == "crm is disconnected for alice.\n"
    assert api.introspect(api.tokens[0]) is None
    assert [call(other, user).status for user in ("alice", "bob")] == ["denied", "done"]
    assert login_records(gateway)[-1] == ("revoke", "crm", "alice", "host")
    assert cli("logout", "crm", "--user", "alice").exit_code == 2
    oidc.set(down=True)
    assert not gateway.revoke_login("crm", user="bob").at_provider
    assert gateway.logins() == []


def test_an_erasure_revokes_tokens_or_says_that_it_could_not(open_gateway, oidc, api, cli):
    gateway = open_gateway(
        project(api, registered(oidc)).replace("olga: {}", "olga: {admin: true}")
    )
    for user in ("alice", "bob"):
        connect(gateway, oidc, user)
        assert call(gateway, user).status == "done"
    assert gateway.erase(user="alice", by="olga").not_revoked == []
    assert api.introspect(api.tokens[0])
    assert gateway.erase(user="alice", by="olga", reason="Asked", confirm=True).not_revoked == []
    assert [bool(api.introspect(token)) for token in api.tokens] == [False, True]

    oidc.set(down=True)
    done = cli("erase", "--user", "bob", "--as", "olga", "--reason", "Asked", "--yes")
    assert done.exit_code == 0 and "crm" in done.stderr and gateway.logins() == []
    assert {user for _, _, user, _ in login_records(gateway)} == {""}


def test_the_console_says_that_an_erasure_could_not_revoke_a_token(write, folder, oidc, api):
    url = f"http://127.0.0.1:{(port := free_port())}"
    write(project(api, registered(oidc), url=url).replace("olga: {}", "olga: {admin: true}"))
    with serving(folder, port) as server, Person(server, "olga") as olga:
        connect(server.gateway, oidc, "bob")
        oidc.set(down=True)
        olga.post("/erase/confirm", user="bob", reason="Asked", understood="on")
        assert "did not revoke the tokens" in olga.read("/erase")


def test_a_token_is_useless_in_another_users_row(gateway, oidc, in_store):
    for user in ("alice", "bob"):
        connect(gateway, oidc, user)
    of_alice = "SELECT value FROM logins WHERE user_id = 'alice' AND kind = 'tokens'"
    in_store(f"UPDATE logins SET value = ({of_alice}) WHERE user_id = 'bob'")
    assert call(gateway, "bob").reason == "not_connected"
    connect(gateway, oidc, "bob")
    assert call(gateway, "bob").result["user"] == "bob"


def test_a_token_goes_to_no_other_host(open_gateway, write, oidc, api):
    login = registered(oidc)
    gateway = open_gateway(project(api, login, redirect_hosts="127.0.0.1"))
    connect(gateway, oidc, "alice")
    with Scripted() as other:
        other.says(reply(status=401))
        assert call(gateway, "alice", "crm.go", {"url": other.url}).status == "failed"
        write(project(other, login))
        gateway.reload()
        assert call(gateway, "alice").reason == "not_connected"
        assert [seen.headers["Authorization"] for seen in other.seen] == [None]
    assert [login.state for login in gateway.logins()] == ["unused"]


def test_a_token_is_masked_however_many_came_since(gateway, oidc, api, monkeypatch):
    monkeypatch.setattr(secrets, "MAX_RECENT", 4)
    connect(gateway, oidc, "alice")

    def answer(seen):
        gateway.pipeline.secrets.add_recent(*(f"token-of-user-{n}" for n in range(10)))
        return reply({"said": base64.b64encode(api.tokens[-1].encode()).decode().rstrip("=")})

    api.answer = answer
    assert call(gateway, "alice").result == {"said": "***"}


def test_endpoints_can_be_given_in_place_of_metadata(open_gateway, oidc, api):
    endpoints = {"authorize_url": f"{oidc.issuer}/auth", "token_url": f"{oidc.issuer}/token?v=1"}
    login = registered(oidc, **endpoints, params={"ui_locales": "zh"})
    del login["issuer"]
    gateway = open_gateway(project(api, login))
    assert "ui_locales=zh" in gateway.start_login("crm", user="a", session="s", redirect_uri=BACK)
    connect(gateway, oidc, "alice")
    assert api.seen == []
    assert call(gateway, "alice").status == "done"


def test_explain_backtest_and_doctor_say_what_calls_do(open_gateway, write, oidc, api, cli):
    login = registered(oidc, "shared")
    gateway = open_gateway(project(api, login))
    assert call(gateway, None).reason == "not_connected"
    assert "crm is not connected" in cli("explain", "helper", "crm.me").output
    assert "reachgate login crm" in cli("doctor").output
    connect(gateway, oidc, None, name="carol")
    assert cli("explain", "helper", "crm.me").exit_code == cli("doctor").exit_code == 0
    write(project(api, login, limits=ONE_CALL))
    assert "allow" not in cli("backtest").output
    write(project(api, None))
    assert "allow" in cli("backtest").output


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"login": "each"}, "per_user"),
        ({"login": {"type": "shared", "client_id": "a"}}, "needs the issuer"),
        ({"login": {"type": "shared", "client_secret": "${env:A}"}}, "go with a client_id"),
        ({"login": {"type": "shared", "issuer": "http://id.example"}}, "needs https://"),
        ({"login": {"type": "shared", "audience": "a"}}, "takes no audience"),
        ({"login": {"type": "shared", "params": {"state": "1"}}}, "cannot set state"),
        ({"login": {"type": "shared", "page": "https://a.example/${env:A}"}}, "page"),
        ({"login": "token_exchange"}, "needs client_id"),
        ({"login": "shared", "url": "http://api.example"}, "needs https://"),
        ({"login": "shared", "headers": {"authorization": "${env:A}"}}, "Leave that header out"),
        ({"login": "shared", "auth": {"type": "bearer", "token": "${env:A}"}}, "either auth or"),
    ],
)
def test_a_login_that_cannot_work_fails_to_load(write, folder, config, said):
    tool = {"name": "crm", "owner": "olga", "adapter": "http"}
    write(repr({"tool": tool | {"config": {"url": "https://api.example", **config}}}))
    with pytest.raises(reachgate.ProjectError, match=said):
        reachgate.Project.load(folder)


def test_a_token_url_can_have_a_query(open_gateway, api):
    with Scripted() as provider:
        provider.says(reply({"access_token": "the-new-token"}))
        client = {"client_id": "a", "client_secret": "the-secret"}
        auth = {"type": "oauth", "token_url": f"{provider.url}/token?p=b2c", **client}
        call(open_gateway(project(api, None, auth=auth)), None)
    assert (provider.seen[0].target, api.tokens[0]) == ("/token?p=b2c", "the-new-token")


def test_a_late_refusal_gives_a_grants_use_back(gateway, oidc, api):
    connect(gateway, oidc, "alice")
    gateway.grant("helper", "crm.closed", duration="1h", uses=1, reason="Once", by="olga")
    api.refused.add("*")
    assert call(gateway, "alice", "crm.closed").reason == "not_connected"
    api.refused.clear()
    assert call(gateway, "alice", "crm.closed").status == "done"
    assert call(gateway, "alice", "crm.closed").reason == "no_matching_allow"
