import time
import webbrowser

import httpx2
import pytest

from tests.logins.servers import Api, mcp_server


@pytest.fixture
def api(oidc):
    with Api(oidc) as api:
        yield api


@pytest.fixture(scope="session")
def shared_wiki(shared_oidc):
    with mcp_server(shared_oidc) as server:
        yield server


@pytest.fixture
def wiki(shared_wiki, oidc):
    oidc.set(opaque=True)
    return shared_wiki


@pytest.fixture
def later(monkeypatch):
    """later(seconds) moves this process's time on, and not the provider's."""
    real = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: real() + seconds)


@pytest.fixture
def browser_of(oidc, monkeypatch):
    """browser_of(name): the browser that a command opens signs in as this person."""

    def browser_of(name):
        def visit(url):
            with httpx2.Client(trust_env=False) as browser:
                browser.get(oidc.authorize(browser.get(url).headers["location"], name))

        monkeypatch.setattr(webbrowser, "open", visit)

    return browser_of
