"""`protect` offers a login for a server that asks for one."""

import json

from click.testing import CliRunner

from reachgate import Gateway
from reachgate.cli import main
from reachgate.cli.clients import protect
from reachgate.coding.personal import personal_folder
from tests.coding.real_clients import FOLDER_VARIABLES


def test_a_server_is_routed_only_after_a_login(tmp_path, wiki, browser_of, monkeypatch):
    for name in FOLDER_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    (config := tmp_path / ".cursor/mcp.json").parent.mkdir()
    config.write_text(before := json.dumps({"mcpServers": {"wiki": {"url": wiki.url}}}))

    declined = CliRunner().invoke(main, ["protect", "cursor", "--yes"])
    assert "asks for a login" in declined.output and config.read_text() == before

    browser_of("carol")
    monkeypatch.setattr(protect, "offer_login", lambda tool: True)
    assert CliRunner().invoke(main, ["protect", "cursor", "--yes"]).exit_code == 0
    assert "Nothing to change" in CliRunner().invoke(main, ["protect", "cursor"]).output
    assert wiki.url not in config.read_text()
    with Gateway.open(personal_folder()) as gateway:
        assert (
            gateway.run("cursor").call("wiki.whoami").result["structuredContent"]["user"] == "carol"
        )
