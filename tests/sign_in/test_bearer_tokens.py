"""Tokens that give an agent's calls a user, at /mcp and at the HTTP API."""

import asyncio
import time

import httpx2
import jwt
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from reachgate import User
from reachgate.server.auth import provider
from tests.support import stored_bytes

MCP = {"agent": "helper"}
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "c", "version": "1"},
}


def balance(company, token):
    return company.server.post("/api/v1/reach/bank.balance", token)


def user_of(company, token):
    run_id = balance(company, token).raise_for_status().json()["run_id"]
    return next(run.user for run in company.gateway.runs() if run.id == run_id)


def assert_refused(company, token, words, status=401):
    response = balance(company, token)
    assert (response.status_code, words in response.json()["detail"]) == (status, True), (
        response.text
    )


def forged(company, **claims):
    """A token that the provider signs, with claims that it would not write."""
    usual = {"iss": company.provider.issuer, "aud": f"{company.url}/mcp", "sub": "alice"}
    key = jwt.PyJWK(company.provider.key, "RS256").key
    return jwt.encode({**usual, "exp": time.time() + 600, **claims}, key, "RS256")


def test_an_mcp_client_signs_in_by_itself_and_its_calls_carry_the_user(company, oidc, monkeypatch):
    monkeypatch.setenv("ISSUER", oidc.issuer)
    company.start(issuer="${env:ISSUER}", mcp=MCP, server={"scopes": ["api"]})

    async def ask(name, path):
        def visit(url):
            with httpx2.Client(trust_env=False) as browser:
                browser.get(oidc.authorize(browser.get(url).headers["location"], name))

        async def open_url(url):
            visits.append(asyncio.create_task(asyncio.to_thread(visit, url)))

        visits, auth = [], BrowserAuth("a test", open_url=open_url)
        async with (
            asyncio.timeout(60),
            httpx2.AsyncClient(auth=auth, trust_env=False, timeout=60) as http,
            Client(streamable_http_client(company.url + path, http_client=http)) as client,
        ):
            result = await client.call_tool("bank__balance")
        await asyncio.gather(*visits)
        return result.content[0].text

    assert [asyncio.run(ask("alice", "/mcp")), asyncio.run(ask("bob", "/mcp/"))] == ["12", "12"]
    assert {run.user for run in company.gateway.runs()} == {
        User("alice", ("finance",), "alice@corp.example"),
        User("bob", ("support",), "bob@corp.example"),
    }
    assert 'scope="api"' in company.server.post("/mcp").headers["www-authenticate"]


def test_a_user_cannot_use_the_mcp_session_of_another(company):
    company.start(mcp=MCP)

    def send(name, method, params, **headers):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers["accept"] = "application/json, text/event-stream"
        return company.server.post("/mcp", forged(company, sub=name), message, headers=headers)

    session = {"mcp-session-id": send("alice", "initialize", HELLO).headers["mcp-session-id"]}
    assert [send(name, "ping", {}, **session).status_code for name in ("bob", "alice")] == [
        404,
        200,
    ]


def test_an_mcp_clients_token_has_none_of_the_persons_rights(company):
    held = company.start(mcp=MCP, api_audience="api").refund().approval_id
    for audience in (f"{company.url}/mcp", [f"{company.url}/mcp", "api"]):
        token = forged(company, aud=audience, groups=["finance", "Platform Team"])
        assert company.server.post(f"/api/v1/approvals/{held}/approve", token).status_code == 403


def test_which_tokens_are_refused(company, oidc, folder):
    company.start(mcp=MCP)
    good = oidc.tokens("alice", f"{company.url}/mcp")
    assert_refused(company, good["id_token"], "Audience")
    assert_refused(company, good["refresh_token"], "not known")
    assert_refused(company, oidc.tokens("alice", "https://a.example")["access_token"], "Audience")
    assert_refused(company, good["access_token"][:-8] + "A" * 8, "not signed")
    for claims, words in [
        ({"exp": time.time() - 60}, "expired"),
        ({"iss": "https://other.example"}, "not trusted"),
        ({"sub": "root"}, "already uses"),
        ({"sub": " alice"}, "no usable user"),
        ({"sub": "a" * 400}, "no usable user"),
        ({"_claim_names": {"groups": "src1"}}, "too many"),
    ]:
        assert_refused(company, forged(company, **claims), words)
    assert user_of(company, forged(company, groups="finance", email="a@b")) == User(
        "alice", ("finance",)
    )
    assert user_of(company, forged(company, groups=[{}, 7, "legal"])) == User("alice")
    oidc.set(down=True)
    assert user_of(company, good["access_token"]).id == "alice"
    assert good["access_token"].encode() not in stored_bytes(folder)


def test_with_introspection_a_revoked_token_stops(company, oidc, monkeypatch):
    monkeypatch.setattr(provider, "INTROSPECTION_SECONDS", 0)
    company.start(mcp=MCP, introspect=True)
    oidc.set(opaque=True)
    tokens = oidc.tokens("alice", f"{company.url}/mcp")
    token = tokens["access_token"]
    assert user_of(company, token).groups == ("finance",)
    assert_refused(company, tokens["refresh_token"], "another audience")
    assert_refused(company, oidc.tokens("bob", "https://a.example")["access_token"], "audience")
    assert_refused(company, forged(company), "not known")
    oidc.set(down=True)
    assert_refused(company, token, "gave an invalid answer", 503)
    oidc.set(down=False)
    oidc.revoke(token)
    assert_refused(company, token, "was revoked")


def test_a_jwt_entry_can_name_the_agents_user(company, oidc, monkeypatch):
    monkeypatch.setenv("ISSUER", oidc.issuer)
    user = {"groups_claim": "realm.roles", "groups": {"payer": "finance"}}
    entry = {"issuer": "${env:ISSUER}", "audience": "gate", "jwks": f"{oidc.issuer}/jwks"}
    entry |= {"kind": "agent", "claim": "azp", "names": {"app-1": "helper"}, "user": user}
    company.start(server={"jwt": [entry]})
    claims = {"aud": "gate", "azp": "app-1", "realm": {"roles": ["payer", "support"]}}
    assert user_of(company, forged(company, **claims)) == User("alice", ("finance",))
    assert_refused(company, forged(company, **claims, sub="lena"), "already uses")
    metadata = company.server.get("/.well-known/oauth-protected-resource/mcp").json()
    assert metadata["authorization_servers"] == [oidc.issuer]


@pytest.mark.xdist_group("gitea")
def test_giteas_tokens_work_through_introspection(gitea_provider, company_with):
    gitea, back = gitea_provider, "http://127.0.0.1/back"
    company = company_with(gitea).start(introspect=True, claim="preferred_username")
    client = gitea.register(back)
    company.change(mcp=MCP | {"audience": client.id})
    query = {"client_id": client.id, "redirect_uri": back, "response_type": "code", "state": "x"}
    address = httpx2.URL(f"{gitea.issuer}/login/oauth/authorize", params=query)
    form = {"grant_type": "authorization_code", "redirect_uri": back}
    form["code"] = httpx2.URL(gitea.authorize(address, "bob")).params["code"]
    answer = httpx2.post(f"{gitea.issuer}/login/oauth/access_token", data=form, auth=tuple(client))
    assert user_of(company, answer.json()["access_token"]).id == "bob"
