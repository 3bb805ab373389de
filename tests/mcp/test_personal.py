"""`reachgate mcp` on a personal project: asking in the client, and labels that do not linger."""

import asyncio
import contextlib
import json
import os

import pytest
from mcp import MCPError, types

from reachgate.coding.hooks.responder import Responder
from reachgate.coding.personal import client_session
from tests.coding.hook_support import Chat
from tests.mcp.support import CLIENT_MODES, direct, run_cli, text_of, via_gateway
from tests.support import REACHGATE

pytestmark = pytest.mark.anyio

PROJECT = """
    settings: {personal: alice}
    people: {alice: {admin: true}, bob: {}}
    tool:
      name: notes
      owner: alice
      adapter: files
      root: ../notes
      labels: {"path:secret": [confidential]}
    agent:
      id: helper
      policies:
        - {effect: allow, operation: [notes.read, notes.write]}
        - {effect: ask, operation: notes.write, resource: "path:plan*", hint: Plans matter.}
        - {effect: ask, operation: notes.write, resource: "path:budget", approvers: bob}
        - {effect: deny, operation: notes.write, when: {seen: confidential}}
"""


@pytest.fixture(autouse=True)
def notes(folder, write):
    write(PROJECT)
    return write("text", "../notes/secret").parent


def requests(folder):
    return json.loads(run_cli(folder, "approvals", "--all", "--json").stdout)[::-1]


@pytest.mark.parametrize("mode", CLIENT_MODES.values())
async def test_the_user_answers_in_the_client(folder, notes, mode):
    asked, answers = [], []

    async def user(context, params):
        asked.append(params.message)
        return answers.pop()

    async with via_gateway(folder, mode=mode, elicitation_callback=user) as client:

        async def save(path, action=None, text="one\ntwo", **content):
            answers[:] = [types.ElicitResult(action=action, content=content)] if action else []
            result = await client.call_tool("notes__write", {"path": path, "content": text})
            assert not answers
            return text_of(result) if result.is_error else None

        assert "declined" in await save("plan", "decline")
        assert "--watch" in await save("plan", "cancel")
        assert not (notes / "plan").exists()
        assert await save("plan", "accept") is None
        assert (notes / "plan").read_text() == "one\ntwo"
        assert await save("plan", "accept", always=True) is None
        assert await save("plan", text="three") is None
        assert "bob" in await save("budget")
        assert "--watch" in await save("plan2", text="x" * 10_000)
    assert len(asked) == 4
    assert asked[0].splitlines()[1].startswith("Plans matter.")
    assert '"one\\ntwo"' in asked[0]
    answered = [(r["state"], r["rejected_by"], r["approved_by"]) for r in requests(folder)]
    assert answered == [
        ("rejected", "alice", []),
        *[("used", None, ["alice"])] * 2,
        *[("pending", None, [])] * 2,
    ]


async def test_labels_can_be_cleared_and_end_with_the_client(folder, notes, tmp_path, monkeypatch):
    (tmp_path / ".reachgate.yaml").write_text(
        "policies: [{effect: deny, operation: notes.write, resource: 'path:fixed'}]"
    )
    monkeypatch.chdir(tmp_path)

    async def save(client, path="draft"):
        result = await client.call_tool("notes__write", {"path": path, "content": "x"})
        return text_of(result) if result.is_error else None

    async with via_gateway(folder) as client:
        assert "permission denied" in await save(client, "fixed")
        assert "approvals --watch" in await save(client, "plan")
        await client.call_tool("notes__read", {"path": "secret"})
        command = (await save(client)).split("`")[-2].split()
        run_cli(folder, *command[3:])
        assert await save(client) is None
        await client.call_tool("notes__read", {"path": "secret"})
    async with via_gateway(folder) as client:
        assert await save(client) is None


@pytest.mark.parametrize(
    ("agent", "database"),
    [("claude", "sqlite"), ("claude-mcp", "sqlite"), ("claude-mcp", "postgresql")],
    indirect=["database"],
)
async def test_with_a_hook_a_call_belongs_to_its_chat(folder, write, notes, agent):
    write("tool: {name: coding, owner: alice, adapter: coding}", "tools/coding.yaml")
    rules = """\
        - {effect: allow, operation: coding.Other}
        - {effect: allow, operation: notes.delete, constraints: {path: {from: request}}}
    """
    write(PROJECT.replace("id: helper", f"id: {agent}") + rules)
    if agent != "claude":
        write("agent: {id: claude, preset: coding}", "agents/claude.yaml")
    command = [*REACHGATE, "-C", folder, "mcp", "--agent", agent]
    with contextlib.closing(Responder(folder)) as responder:
        first, second = Chat(responder, notes), Chat(responder, notes)
        async with direct(command, env=dict(os.environ)) as client:

            async def is_done(chat, tool, **given):
                await asyncio.to_thread(chat.before, f"mcp__reach__{tool}", given)
                return not (await client.call_tool(tool, given)).is_error

            await asyncio.to_thread(first.prompt, "Hello")
            assert await is_done(first, "notes__read", path="secret")
            assert not await is_done(first, "notes__write", path="draft", content="")
            changed = await client.call_tool("notes__write", {"path": "other", "content": ""})
            assert changed.is_error
            assert "runs close" not in text_of(changed)
            assert await is_done(second, "notes__write", path="draft", content="")
            assert not await is_done(second, "notes__delete", path="draft")
            await asyncio.to_thread(first.prompt, "Delete draft please")
            assert await is_done(first, "notes__delete", path="draft")


def test_the_servers_of_one_client_share_a_session(tmp_path):
    with client_session(tmp_path) as first, client_session(tmp_path) as second:
        assert first == second != ""
    with client_session(tmp_path) as later:
        assert later != first


async def test_a_typo_stops_calls_until_it_is_corrected(folder, write):
    async with via_gateway(folder) as client:
        write(PROJECT + "        - {efect: deny, operation: notes.read}\n")
        with pytest.raises(MCPError, match=r"(?s)policy does not load.*efect"):
            await client.call_tool("notes__read", {"path": "secret"})
        write(PROJECT)
        assert not (await client.call_tool("notes__read", {"path": "secret"})).is_error
