"""Connected tools in real Chromium, with a real OAuth provider."""

from playwright.sync_api import expect

from tests.console.desk import link_for
from tests.console.test_browser import PHONE, click
from tests.logins.servers import Api
from tests.logins.support import call, project, registered
from tests.support import free_port


def test_a_user_connects_and_disconnects_their_account_on_a_phone(browser, oidc, serve):
    url = f"http://127.0.0.1:{(port := free_port())}"
    login = registered(oidc, back=f"{url}/console/connect/crm/callback")
    with Api(oidc) as api, browser.new_context(locale="en-US", viewport=PHONE) as context:
        server, page = serve(project(api, login, url=url), port=port), context.new_page()
        page.goto(link_for(server, "alice"))
        click(page, "Continue", "button")
        click(page, "Connected tools")
        page.locator("main").get_by_role("link", name="Connect").click()
        page.get_by_role("button", name="Connect").click()
        page.get_by_role("textbox").fill("alice")
        click(page, "Continue", "button")
        expect(page.get_by_role("status")).to_contain_text("It is connected")
        assert call(server.gateway, "alice").result["user"] == "alice"

        click(page, "Connected tools")
        expect(page.get_by_role("button", name="Disconnect")).to_be_in_viewport(ratio=1)
        click(page, "Disconnect", "button")
        expect(page.get_by_role("status")).to_contain_text("Disconnected.")
        assert call(server.gateway, "alice").reason == "not_connected"
