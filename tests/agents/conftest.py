import pytest

from tests.agents.fake_provider import serve_fake_provider
from tests.agents.support import Shop, project


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch):
    for name in ("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE"):
        monkeypatch.delenv(f"{name}_API_KEY", raising=False)
        monkeypatch.delenv(f"{name}_BASE_URL", raising=False)


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def scripted_gateway(open_gateway, shop):
    """Open a gateway whose model is `script`. With no YAML, open the same project again."""

    def scripted_gateway(text, script=None, settings="", **options):
        text = text and project(text, settings)
        gateway = open_gateway(text, functions=shop.functions, **options)
        gateway.add_model("script", script)
        return gateway

    return scripted_gateway


@pytest.fixture
def fake_provider():
    with serve_fake_provider() as server:
        yield server
