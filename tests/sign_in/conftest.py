import contextlib

import httpx2
import pytest
import yaml

from tests.console.desk import Person
from tests.server.serving import serving
from tests.sign_in.providers import ACCOUNTS
from tests.support import free_port

PROJECT = """
people: {root: {admin: true}, lena: {groups: [legal]}}
---
tool:
  name: bank
  owner: finance
  adapter: python
  operations:
    refund: {action: write}
    balance: {action: read}
---
agent:
  id: helper
  owner: support
  policies:
    - {effect: allow, operation: bank.balance}
    - {effect: ask, operation: bank.refund}
"""
FUNCTIONS = {"bank.refund": lambda amount: amount, "bank.balance": lambda: 12}
STAFF = {
    **ACCOUNTS,
    "dave": {"groups": ["finance", "legal", "unknown"]},
    "ada": {"groups": ["Platform Team"]},
    "audrey": {"groups": ["Security"]},
}


class Company:
    """A served project whose people sign in with a provider. Its settings can be changed."""

    def __init__(self, provider, folder, stack):
        self.provider, self.folder, self._stack = provider, folder, stack
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self, project=PROJECT, settings=None, url=None, server=None, **sign_in):
        self.project, url = project, url or self.url
        client = self.provider.register(f"{url}/console/sign-in/callback")
        self._stack.enter_context(pytest.MonkeyPatch.context()).setenv("SECRET", client.secret)
        self.sign_in = {
            "issuer": self.provider.issuer,
            "client_id": client.id,
            "client_secret": "${env:SECRET}",
            "scopes": ["email", "profile", "groups"],
            "groups": {"finance": "finance", "support": "support"},
            "admins": "Platform Team",
            "auditors": "Security",
            **sign_in,
        }
        server = {"url": url, "sign_in": self.sign_in, **(server or {})}
        self.settings = {"server": server, **(settings or {})}
        self.save()
        self.server = self.serve(self.port)
        self.gateway = self.server.gateway
        return self

    def serve(self, port=0):
        return self._stack.enter_context(serving(self.folder, port, functions=FUNCTIONS))

    def save(self):
        text = f"{yaml.safe_dump({'settings': self.settings})}---{self.project}"
        (self.folder / "reachgate.yaml").write_text(text)

    def change(self, **sign_in):
        self.sign_in.update(sign_in)
        self.save()
        self.gateway.reload()

    def browser(self, server=None):
        return self._stack.enter_context(Person(server or self.server, None))

    def way_back(self, browser, name, **query):
        """Set out, and sign in at the provider. Returns the URL that it sends the browser to."""
        address = browser.get("/sign-in/start", params=query).headers["location"]
        return httpx2.URL(self.provider.authorize(address, name))

    def try_sign_in(self, name):
        browser = self.browser()
        return browser, browser.http.get(self.way_back(browser, name))

    def person(self, name):
        browser, response = self.try_sign_in(name)
        assert response.status_code == 303, response.text
        return browser

    def refund(self, amount=5, **options):
        return self.gateway.standing_run("helper", **options).call(
            "bank.refund", {"amount": amount}
        )


@pytest.fixture
def company_with(folder):
    with contextlib.ExitStack() as stack:
        yield lambda provider: Company(provider, folder, stack)


@pytest.fixture
def company(oidc, company_with):
    oidc.set(accounts=STAFF)
    return company_with(oidc)
