"""What a program in another language needs: tools in a provider's format, and the example."""

from reachgate.formats.providers import FORMATS
from tests.integrations.frameworks import SHOP
from tests.server.serving import serving


def test_the_api_lists_tools_in_each_providers_format(open_gateway, write, folder):
    write("", "files/a.txt")
    run = open_gateway(SHOP).run("clerk")
    with serving(folder) as server:
        key = server.key("agent", "clerk")
        for name in FORMATS:
            assert server.get(f"/api/v1/tools?format={name}", key).json() == run.tools(name)
        assert server.get("/api/v1/tools", key).json()[0]["wire_name"] == "shop__refund"
        wrong = server.get("/api/v1/tools?format=claude", key)
        assert wrong.is_client_error
        assert "anthropic" in wrong.text
