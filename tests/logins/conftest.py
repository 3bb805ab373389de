import time
import webbrowser

import pytest

from tests.logins.servers import Api, browser, mcp_server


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
    return lambda name: monkeypatch.setattr(webbrowser, "open", browser(oidc, name))
