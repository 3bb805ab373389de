"""Signing in to the console, at real providers."""

import time

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from reachgate.admin import keys, maintenance
from reachgate.server.auth import provider
from reachgate.store import records
from reachgate.store.records.kinds import SignInRecord
from tests.console.desk import QUIET, text_of
from tests.sign_in.conftest import STAFF
from tests.support import program, stored_bytes


def sign_ins(company):
    with company.server.actor.store.read() as tx:
        return [each for each in records.stream(tx) if isinstance(each, SignInRecord)]


def is_in(browser):
    return browser.get("/approvals").status_code == 200


def assert_refused(browser, response, words, status=403):
    assert (response.status_code, is_in(browser)) == (status, False)
    assert words in text_of(response)


@pytest.mark.xdist_group("gitea")
def test_a_member_of_a_gitea_team_approves_in_a_real_browser(gitea_provider, company_with):
    gitea = gitea_provider
    gitea.api("POST", "/orgs", username="corp")
    team = gitea.api("POST", "/orgs/corp/teams", name="payments", units=["repo.code"])
    gitea.api.client.put(f"{gitea.issuer}/api/v1/teams/{team['id']}/members/bob").raise_for_status()
    company = company_with(gitea)
    url = f"http://localhost:{company.port}"  # Another site than Gitea's, as cookies see it.
    company.start(
        url=url, claim="preferred_username", groups={"corp:payments": "finance", "x": "support"}
    )
    held = company.refund().approval_id
    chromium = program("chromium", "apt install chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.goto(f"{url}/console/approvals/{held}")
        page.get_by_role("link", name="company account").click()
        page.fill("#user_name", "bob")
        page.fill("#password", gitea.password)
        page.press("#password", "Enter")
        page.click("#authorize-app")
        page.get_by_role("button", name="Approve").click()
        page.get_by_role("status").get_by_role("link").click()
        expect(page.locator("main")).to_contain_text("Approved by bob")
    assert company.refund().status == "done"

    browser = company.browser()
    browser.http.base_url = url
    back = company.way_back(browser, "alice")
    kept = httpx2.Cookies(browser.http.cookies)
    assert browser.http.get(back).status_code == 303
    assert browser.get(f"/approvals/{held}").status_code == 404
    browser.http.cookies = kept
    assert_refused(browser, browser.http.get(back), "The provider answered")


@pytest.mark.databases("sqlite", "postgresql")
def test_a_sign_in_crosses_servers_behind_a_tls_proxy_and_is_recorded(company, folder):
    company.start(url="https://gate.example")
    first, second = company.server, company.serve()
    started = first.get("/console/sign-in/start?next=/console/grants")
    assert "Secure" in started.headers["set-cookie"]
    back = httpx2.URL(company.provider.authorize(started.headers["location"], "dave"))
    assert str(back).startswith("https://gate.example/console/sign-in/callback?")

    def cookie(response):
        return {"Cookie": response.headers.get_list("set-cookie")[0].partition(";")[0]}

    ended = second.get(back.raw_path.decode(), headers=cookie(started))
    assert ended.headers["location"] == "/console/grants"
    assert "Secure" in ended.headers.get_list("set-cookie")[0]
    assert "dave" in first.get("/console/grants", headers=cookie(ended)).text

    company.browser().http.post("/console/sign-in", data={"key": first.key("person", "root")})
    by_provider, by_key = sign_ins(company)
    assert (by_provider.name, by_provider.method) == ("dave", "provider")
    assert by_provider.claims["groups"] == ["finance"]
    assert (by_key.name, by_key.method) == ("root", "key")
    assert not maintenance.verify(first.actor).findings

    company.project = company.project.replace("lena", "lara")  # Only listed people are removed.
    company.change()
    assert second.get("/console/grants", headers=cookie(ended)).status_code == 200
    keys.revoke(first.actor, by_provider.key_id)
    assert second.get("/console/grants", headers=cookie(ended)).status_code == 303
    assert cookie(ended)["Cookie"].partition("=")[2].encode() not in stored_bytes(folder)


def test_only_the_browser_that_set_out_gets_in_and_only_once(company):
    browser, other = company.start().browser(), company.browser()
    back = company.way_back(browser, "alice", next="https://elsewhere.example")
    others = company.way_back(other, "bob")
    state = back.params["state"]
    for wrong in ("", "é", state[:-1] + "x", others.params["state"]):
        response = browser.http.get(back.copy_set_param("state", wrong))
        assert_refused(browser, response, "did not start in this browser")
    assert_refused(other, other.http.get(back), "did not start in this browser")
    stolen = others.copy_set_param("code", company.way_back(browser, "alice").params["code"])
    assert_refused(other, other.http.get(stolen), "invalid_grant")
    mixed_up = company.way_back(other, "bob").copy_set_param("iss", "https://other.example")
    assert_refused(other, other.http.get(mixed_up), "another provider")
    assert_refused(*company.try_sign_in(""), "access_denied")
    assert sign_ins(company) == []

    other.http.cookies = httpx2.Cookies(browser.http.cookies)
    assert browser.http.get(back).headers["location"] == "/console"
    assert is_in(browser)
    assert_refused(other, other.http.get(back), "invalid_grant")


def test_an_id_token_for_another_sign_in_is_refused(company):
    browser = company.start().browser()
    address = httpx2.URL(browser.get("/sign-in/start").headers["location"])
    back = company.provider.authorize(address.copy_set_param("nonce", "another"), "alice")
    assert_refused(browser, browser.http.get(back), "not for this sign-in")


def test_while_the_provider_is_down_nobody_new_gets_in(company, oidc, monkeypatch, caplog):
    monkeypatch.setattr(provider, "RETRY_SECONDS", 0)
    browser = company.start().browser()
    oidc.set(down=True)
    assert_refused(browser, browser.get("/sign-in/start"), "not available", 503)
    oidc.set(down=False)
    alice, back = company.person("alice"), company.way_back(browser, "bob")
    oidc.set(down=True)
    assert_refused(browser, browser.http.get(back), "not available", 503)
    assert is_in(alice)
    oidc.set(down=False)
    company.change(client_secret="${env:NO_SUCH_SECRET}")
    assert_refused(browser, browser.get("/sign-in/start"), "settings cannot be used", 503)
    company.change(client_secret="${env:PATH}")
    assert_refused(*company.try_sign_in("bob"), "invalid_client")
    company.change(issuer=f"{oidc.issuer}/")
    assert_refused(browser, browser.get("/sign-in/start"), "not available", 503)
    assert f"calls itself {oidc.issuer}" in caplog.text
    assert not is_in(alice)


def test_a_session_ends_with_its_life_or_by_signing_out(company, in_store):
    carol = company.start(session_life="1h").person("carol")
    carol.post("/sign-out")
    assert (is_in(carol), keys.listed(company.server.actor)) == (False, [])
    alice = company.person("alice")
    [(end,)] = in_store("SELECT expires_at FROM sessions")
    assert end / 1e6 - time.time() == pytest.approx(3600, abs=600)
    in_store("UPDATE keys SET expires_at = 1")
    assert not is_in(alice)


def test_a_claim_passes_for_nothing_in_the_files_unless_they_say_so(company, oidc):
    company.start(names={"u-17": "lena"})
    for name in ("root", "ROOT", "ｒｏｏｔ", "lena", "legal", "finance", "helper", "admin"):
        assert_refused(*company.try_sign_in(name), "a name that the project already uses")
    assert "lena" in company.person("u-17").get("/grants").text
    carol = company.person("carol")
    company.project = company.project.replace("root:", "carol:")
    company.change()
    assert not is_in(carol)

    unverified = {"email": "eve@corp.example", "groups": ["finance"]}
    oidc.set(accounts={**STAFF, "eve": unverified})
    company.change(claim="email", require={"groups": ["finance"]})
    assert_refused(*company.try_sign_in("eve"), "is verified")
    assert_refused(*company.try_sign_in("bob"), "This account is not allowed here")
    assert "alice@corp.example" in company.person("alice").get("/grants").text
