"""The guides to coding agents and MCP servers run as written, and their translations match."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from tests.coding.real_clients import FOLDER_VARIABLES
from tests.docs.pages import text_of
from tests.docs.test_examples import listed_for_a_client, statuses
from tests.mcp.support import git_server, node_program


def test_guides_protect_a_coding_agent(page):
    for name in FOLDER_VARIABLES:
        os.environ.pop(name, None)
    settings = Path("~/.claude/settings.json").expanduser()
    page.save("{}", str(settings))
    page.read(until="terraform")
    assert "PreToolUse" in settings.read_text()

    agent, without = Path("agents/claude.yaml"), "preset: {name: coding, without: [force-push]}"
    assert without in text_of(page.path)
    agent.write_text(agent.read_text().replace("preset: coding", without) + page.take())
    for line, status in {"terraform plan": 0, "terraform apply": 1, "git push -f": 0}.items():
        call = json.dumps({"command": line, "cwd": "/work"})
        page.run(f"reachgate explain claude coding.Bash {shlex.quote(call)}", status)
    page.read()
    assert settings.read_text() == "{}"


def test_guides_govern_mcp_servers(page):
    files = shlex.join(map(str, node_program("mcp-server-filesystem")))
    page.substitute("../files-server/node_modules/.bin/mcp-server-filesystem", files)
    page.substitute("../git-server/bin/mcp-server-git", shlex.join(git_server()))
    page.substitute("/path/to/gate", Path("gate").resolve())
    page.read(until="mcpServers")
    assert "Secret" not in "".join(page.printed)
    assert statuses(page) == ["done", "denied", "pending", "done"]
    assert Path("../work/docs/b.md").read_text() == "Hi"

    listed = listed_for_a_client(page.take())
    assert {"files__read_text_file", "git__git_status"} <= listed
    assert "git__git_commit" not in listed
    page.run("""reachgate call helper git.git_status '{"repo_path": "repo"}'""")


@pytest.mark.parametrize(
    "name", ["README", "docs/guides/protect-a-coding-agent", "docs/guides/govern-mcp-servers"]
)
def test_a_chinese_guide_has_the_same_examples(name):
    english, chinese = (text_of(f"{name}{end}") for end in (".md", ".zh-CN.md"))
    blocks = re.compile(r"^```.*?^```", re.S | re.M).findall
    assert blocks(chinese) == blocks(english) != []
    assert "本页由模型撰写" in chinese
