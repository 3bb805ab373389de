"""examples/signed-in-users, on PostgreSQL, Gitea and oidc-provider, with each user in Chromium."""

import asyncio
import json
import re
import runpy
import shutil

import pytest
from mcp.client.oauth import BrowserAuth
from playwright.async_api import async_playwright

from tests.console.desk import QUIET
from tests.server.serving import serving
from tests.support import ROOT, free_port, json_lines, program

pytestmark = [pytest.mark.xdist_group("gitea"), pytest.mark.timeout(300)]
EXAMPLE = ROOT / "examples" / "signed-in-users"
REPOSITORIES = {"alice": "pricing", "bob": "outreach"}


@pytest.fixture
def served(folder, oidc, gitea_provider, postgresql, monkeypatch):
    """The example, set up as its README says, on a free port."""
    url, gitea = f"http://127.0.0.1:{(port := free_port())}", gitea_provider
    console = oidc.register(f"{url}/console/sign-in/callback")
    application = gitea.register(f"{url}/console/connect/gitea/callback")
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    for path in (folder / "reachgate.yaml", folder / "ask.py"):
        text = path.read_text().replace("http://127.0.0.1:8000", url)
        path.write_text(text.replace("client_id: reachgate", f"client_id: '{console.id}'"))
    postgresql.run(database := postgresql.new_database(), (EXAMPLE / "sales.sql").read_text())
    for user, name in REPOSITORIES.items():
        gitea.api("POST", f"/admin/users/{user}/repos", name=name, private=True)
    variables = {
        "SALES_DATABASE": database,
        "ID_ISSUER": oidc.issuer,
        "ID_CLIENT_SECRET": console.secret,
        "GITEA_URL": gitea.issuer,
        "GITEA_CLIENT_ID": application.id,
        "GITEA_CLIENT_SECRET": application.secret,
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with serving(folder, port) as server:
        yield server


class Employee:
    """One user, with their MCP client and their browser."""

    def __init__(self, name, page):
        self.name, self.page = name, page
        self.auth = BrowserAuth("a test", open_url=self._open)

    async def _open(self, url):
        await self.page.goto(url)
        await self._sign_in()

    async def _sign_in(self):
        await self.page.fill("[name=login]", self.name)
        await self.page.get_by_role("button", name="Continue").click()

    async def follow(self, link):
        await self.page.goto(link)
        if "/sign-in" in self.page.url:
            await self.page.get_by_role("link", name="company account").click()
            if await self.page.locator("[name=login]").count():
                await self._sign_in()
        return await self.page.inner_text("main")

    async def connect_gitea(self, password):
        page = self.page
        await page.get_by_role("button", name="Connect").click()
        await page.fill("[name=user_name]", self.name)
        await page.fill("[name=password]", password)
        await page.press("[name=password]", "Enter")
        await page.click("#authorize-app")
        await page.get_by_text("It is connected").wait_for()


def test_two_users_ask_one_agent_the_same_question(served, folder, gitea_provider, cli):
    ask = runpy.run_path(str(folder / "ask.py"))["ask"]

    async def both_ask(browser):
        options = {"locale": "en-US", "java_script_enabled": False}
        users = [Employee(name, await browser.new_page(**options)) for name in REPOSITORIES]
        links = [re.search(r"http\S+", (await ask(user.auth))[1])[0] for user in users]
        for user, own, forwarded in zip(users, links, reversed(links), strict=True):
            assert "for another user" in await user.follow(forwarded)
            await user.follow(own)
            await user.connect_gitea(gitea_provider.password)
        return await asyncio.gather(*(ask(user.auth) for user in users))

    async def in_chromium(chromium):
        async with async_playwright() as playwright:
            launched = await playwright.chromium.launch(executable_path=chromium, args=QUIET)
            async with launched as browser:
                return await both_ask(browser)

    answers = asyncio.run(in_chromium(program("chromium", "apt install chromium")))

    shown = re.findall(r"```text\n(.*?)```", (EXAMPLE / "README.md").read_text(), re.S)
    assert [list(map(json.loads, each)) for each in answers] == list(map(json_lines, shown))
    served.gateway.pipeline.store.flush()
    calls = json_lines(cli("trace", "--json").stdout)
    for user in REPOSITORIES:
        own = [each for each in calls if each["user"] == user]
        assert [(each["operation"], each["reason"]) for each in own] == [
            ("sales.query", "allowed"),
            ("gitea.repositories", "not_connected"),
            ("sales.query", "allowed"),
            ("gitea.repositories", "allowed"),
        ]
    assert cli("verify").exit_code == 0
