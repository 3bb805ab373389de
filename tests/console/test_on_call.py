"""An approver's phone, in real Chromium: behind nginx with TLS, on two servers with one store."""

import contextlib
import re
from datetime import timedelta
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from reachgate.admin import keys
from tests.console.proxy import tls_proxy
from tests.console.test_browser import PHONE, click
from tests.sign_in.conftest import PROJECT, STAFF, Company
from tests.support import free_port

pytestmark = pytest.mark.databases("postgresql")
STRICT = PROJECT.replace("lena: {groups: [legal]}", "lena: {groups: [finance]}").replace(
    "    - {effect: allow, operation: bank.balance}\n", ""
)


@pytest.fixture
def site(browser, oidc, folder, tmp_path_factory):
    oidc.set(accounts=STAFF)
    port = free_port()
    with contextlib.ExitStack() as stack:
        url = f"https://localhost:{port}"
        company = Company(oidc, folder, stack).start(STRICT, url=url)
        servers = company.server, company.serve()
        stack.enter_context(tls_proxy(tmp_path_factory.mktemp("nginx"), port, servers))

        def phone(**options):
            options |= {"viewport": PHONE, "locale": "en-US", "ignore_https_errors": True}
            return stack.enter_context(browser.new_context(**options)).new_page()

        def hold(amount):
            return company.gateway.run("helper").call("bank.refund", {"amount": amount}).approval_id

        def link(name):
            return keys.create_link(company.server.actor, name, timedelta(minutes=5), url)

        yield SimpleNamespace(
            url=f"{url}/console", gateway=company.gateway, actor=company.server.actor,
            phone=phone, hold=hold, link=link,
        )  # fmt: skip


def middle_of(page, name):
    button = page.get_by_role("button", name=name).first
    button.click(trial=True)
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def double_tap(page, name):
    """Tap twice, and lose the first answer as a slow network does. Both taps reach a server."""
    spot, sent = middle_of(page, name), []

    def lose_first_answer(route):
        sent.append(route.request.method)
        if sent == ["POST"]:
            cookies = page.context.cookies()
            route.fetch(max_redirects=0)
            page.context.clear_cookies()
            page.context.add_cookies(cookies)
            return route.fulfill(status=204)
        return route.continue_()

    page.route("**/console/**", lose_first_answer)
    with page.expect_response(lambda response: response.status == 204):
        page.mouse.click(*spot)
    with page.expect_event("load"):
        page.mouse.click(*spot)
    page.unroute("**/console/**")
    assert sent[:2] == ["POST", "POST"]


def test_without_the_script_a_double_tap_acts_once(site):
    page, gateway = site.phone(java_script_enabled=False), site.gateway
    page.goto(site.link("lena").secret)
    double_tap(page, "Continue as lena")
    assert page.url == site.url
    [cookie] = page.context.cookies()
    assert cookie["secure"] and cookie["httpOnly"]

    held = site.hold(5)
    page.goto(f"{site.url}/approvals/{held}")
    double_tap(page, "Approve")
    expect(page.get_by_role("status")).to_contain_text("Approved.")
    assert gateway.approval(held).approved_by == ["lena"]
    page.reload()
    expect(page.get_by_role("status")).to_have_count(0)

    refused = gateway.run("helper").call("bank.balance")
    page.goto(f"{site.url}/calls/{refused.request_id}/grant")
    page.get_by_label("Reason").fill("   ")
    assert page.locator("input:invalid").count() == 1
    page.get_by_label("Reason").fill("Month end")
    double_tap(page, "Give the grant")
    assert len(gateway.grants()) == 1

    gateway.grant("helper", "bank.balance", duration="2h", by="lena", reason="The next row")
    page.reload()
    spot = middle_of(page, "Revoke")
    with page.expect_navigation():
        page.mouse.click(*spot)
    # However slow this machine is, the second tap comes 300 ms into the new page.
    page.evaluate("document.getAnimations().forEach(a => { a.pause(); a.currentTime = 300 })")
    box = page.get_by_role("button", name="Revoke").bounding_box()
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    page.goto(f"{site.url}/grants")
    assert [grant.reason for grant in gateway.grants()] == ["The next row"]

    double_tap(page, "Sign out")
    expect(page.locator("h1")).to_have_text("Sign in")


def test_a_queue_is_cleared_with_one_tap_for_each_request(site):
    page, gateway = site.phone(), site.gateway
    page.goto(f"{site.url}/approvals")
    click(page, "company account")
    page.get_by_role("textbox").fill("dave")
    click(page, "Continue", "button")
    expect(page.locator("main")).to_contain_text("Nothing needs you")

    held = [site.hold(amount) for amount in range(4)]
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("#queue .row")).to_have_count(4)
    expect(page.locator(".count")).to_have_text("4")
    click(page, "asks to use")
    for name in ("Approve", "Reject", "Approve"):
        expect(page.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)
        expect(page.locator(".values").first).to_be_in_viewport(ratio=1)
        click(page, name, "button")
    states = [gateway.approval(id).state for id in held]
    assert states == ["pending", "approved", "rejected", "approved"]

    keys.revoke(site.actor, next(k.id for k in keys.listed(site.actor) if k.name == "dave"))
    page.get_by_label("Reason").fill("太多了; ask for less")
    click(page, "Reject", "button")
    expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    click(page, "company account")
    expect(page.get_by_role("status")).to_contain_text("nothing was done")
    expect(page.get_by_label("Reason")).to_have_value("太多了; ask for less")
    click(page, "Reject", "button")
    expect(page.locator("main")).to_contain_text(re.compile("Rejected.*Nothing needs you", re.S))

    gateway.suspend("everything", by="root", reason="A drill")
    page.goto(f"{site.url}/approvals/{held[-1]}")
    expect(page.locator("main")).to_contain_text("Everything is suspended.")
    expect(page.get_by_role("alert")).to_contain_text("would be refused now: Suspended")
