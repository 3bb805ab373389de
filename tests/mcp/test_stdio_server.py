"""`reachgate mcp`, called by the official client."""

import json
import os
import subprocess
import sys

import anyio
import httpx2
import pytest
from mcp import MCPError, types

from tests.mcp.support import (
    AWKWARD,
    CLIENT_MODES,
    allow,
    as_json,
    events,
    import_mcp,
    is_alive,
    text_of,
    via_gateway,
    wait_until,
)
from tests.server.serving import serving
from tests.support import REACHGATE, eventually, json_lines

pytestmark = pytest.mark.anyio

NOTES = """
    tool:
      name: notes
      owner: alice
      adapter: python
      config: {module: notes.py}
      operations:
        read: {action: read}
        erase: {action: write}
        publish: {action: write}
"""
NOTES_PY = '''
    import os
    print("loading")

    def read(name: str) -> dict:
        """Read a note."""
        print("reading")
        os.system("echo from a child; cat")
        return {"name": name, "text": "计划"}

    def erase(name: str) -> None: ...

    def publish(name: str) -> str:
        return "Published."
'''
READ = {"effect": "allow", "operation": "notes.read", "constraints": {"name": {"from": "request"}}}
ASK = {"effect": "ask", "operation": "notes.publish"}


@pytest.fixture
def notes(write, folder):
    write(NOTES), write(NOTES_PY, "notes.py")
    allow(folder, READ, ASK)


async def test_any_adapter_is_served_and_refusals_are_tool_errors(notes, folder, cli):
    async with via_gateway(folder, "--agent", "helper", "--request", "Read the plan") as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        done = await client.call_tool("notes__read", {"name": "plan"})
        refused = await client.call_tool("notes.read", {"name": "diary"})
        unlisted = await client.call_tool("notes__erase", {"name": "plan"})
        unknown = await client.call_tool("shell", {})
        held = await client.call_tool("notes__publish", {"name": "plan"})
        cli("approve", held.meta["reachgate/outcome"]["approval_id"], "--as", "alice")
        approved = await client.call_tool("notes__publish", {"name": "plan"})
        with pytest.raises(MCPError, match="not registered"):
            await client.get_prompt("notes__publish", {"name": "plan"})

    assert list(tools) == ["notes__read", "notes__publish"]
    assert tools["notes__read"].description.startswith("Read a note.\n\nAllowed ")
    assert done.structured_content == json.loads(text_of(done)) == {"name": "plan", "text": "计划"}
    assert [result.is_error for result in (refused, unlisted, unknown, held)] == [True] * 4
    assert "permission denied" in text_of(refused)
    assert (approved.is_error, text_of(approved)) == (False, "Published.")
    trace = json_lines(cli("trace", "--json").output)
    assert [call["reason"] for call in trace] == [
        *("allowed", "no_matching_allow", "no_matching_allow", "not_registered"),
        *("needs_approval", "allowed", "not_registered"),
    ]
    assert len({call["run_id"] for call in trace}) == 1


async def test_results_errors_and_cancellation_pass_and_reconnecting_keeps_the_run(folder, cli):
    import_mcp(folder, "odd", "--no-prefix", "--", *AWKWARD)
    allow(folder, "odd.*", limits=[{"operation": "odd.echo", "rate": "1/run"}])
    async with via_gateway(folder, mode="legacy") as client:
        assert text_of(await client.call_tool("echo", {"text": "你好"})) == "你好"
        failed = await client.call_tool("fail")
        parent = f"00-{'a' * 32}-{'b' * 16}-01"
        about = await client.call_tool("about", meta={"traceparent": parent, "x/admin": True})
        assert list(about.structured_content["meta"]) == ["traceparent", "progressToken"]
        assert about.structured_content["meta"]["traceparent"].startswith(parent[:36])
        with pytest.raises(MCPError) as rejected:
            await client.call_tool("reject")
        async with anyio.create_task_group() as calls:
            calls.start_soon(client.call_tool, "write", {"text": "hang"})
            await wait_until(lambda: "write" in events(folder, "call"))
            calls.cancel_scope.cancel()
        await wait_until(lambda: events(folder, "cancelled"))
    async with via_gateway(folder) as client:
        assert "rate limit exceeded" in text_of(await client.call_tool("echo"))

    assert (failed.is_error, text_of(failed), failed.meta) == (True, "No such row.", {"x/y": 1})
    assert as_json(rejected.value.error) == {
        "code": -32602,
        "message": "Not so.",
        "data": {"why": 1},
    }
    statuses = [call["status"] for call in json_lines(cli("trace", "--json").output)]
    assert statuses == ["done", "failed", "done", "failed", "unknown", "denied"]
    eventually(lambda: not any(map(is_alive, events(folder, "start"))))


@pytest.mark.parametrize("revision", CLIENT_MODES)
async def test_the_client_is_told_when_its_list_changes(notes, folder, revision):
    received = []

    async def receive(message):
        received.append(message)

    async with via_gateway(folder, mode=CLIENT_MODES[revision], message_handler=receive) as client:
        assert len((await client.list_tools()).tools) == 2
        if revision == "newer":
            async with client.listen(tools_list_changed=True) as changes:
                allow(folder, "notes.*")
                await anext(changes)
        else:
            allow(folder, "notes.*")
            await wait_until(lambda: received)
            assert list(map(type, received)) == [types.ToolListChangedNotification]
        assert len((await client.list_tools()).tools) == 3


async def test_a_question_finds_its_own_call_and_stops_the_clock(folder):
    import_mcp(folder, "odd", "--", *AWKWARD)
    declared = (folder / "tools/odd.yaml").read_text()
    allow(folder, "odd.*")
    asked = []

    async def answer(context, params):
        asked.append(params)
        await anyio.sleep(seconds + 0.1)
        return types.ElicitResult(action="accept", content={"name": params.message})

    async with via_gateway(folder, elicitation_callback=answer) as client:
        await client.call_tool("odd__echo")
        for seconds in (2, 15):  # Until the machine has had the time to ask the question.
            timed = declared.replace("    ask:\n", f"    ask:\n      timeout: {seconds}s\n")
            (folder / "tools/odd.yaml").write_text(timed)
            async with anyio.create_task_group() as calls:
                calls.start_soon(client.call_tool, "odd__echo")
                result = await client.call_tool("odd__ask", {"text": "Who?"})
            if asked:
                break
    assert json.loads(text_of(result)) == {"action": "accept", "content": {"name": "Who?"}}


def test_a_line_that_cannot_be_read_is_answered_and_the_next_is_served(notes, folder):
    hello = {"protocolVersion": "2025-03-26", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    call = '{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"x","arguments":%s}}'
    lines = [
        "\ufeff" + json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        "\r\nnot JSON",
        call % (2, '{"a":' + "[" * 5000 + "]" * 5000 + "}"),
        call % (3, '{"a":"' + "x" * (33 << 20) + '"}'),
        '{"jsonrpc":"2.0","id":4,"method":"tools/list"}',
    ]
    command = [sys.executable, "-X", "importtime", *REACHGATE[1:], "-C", folder, "mcp"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with (
        (folder / "errors").open("w") as errors,
        subprocess.Popen([*command, "--agent", "helper"], stderr=errors, **pipes) as process,
    ):
        answers = []
        for line in lines:
            print(line, end="\r\n", file=process.stdin, flush=True)
            answers.append(json.loads(process.stdout.readline()))
        process.terminate()
        assert process.wait() == 0

    assert [answer["id"] for answer in answers] == [1, None, 2, 3, 4]
    assert "nested too deeply" in answers[2]["error"]["message"]
    assert "larger than 32 MiB" in answers[3]["error"]["message"]
    assert len(answers[4]["result"]["tools"]) == 2
    assert " fastapi" not in (folder / "errors").read_text()


async def test_a_masked_result_says_so(notes, folder):
    secret = "canary-7f3a9c1e55"
    import_mcp(folder, "odd", "--env", f"TOKEN={secret}", "--", *AWKWARD)
    allow(folder, "odd.*", "notes.read")
    async with via_gateway(folder) as client:
        ordinary = await client.call_tool("odd__echo", {"text": "***"})
        upstream = await client.call_tool("odd__about")
        python = await client.call_tool("notes__read", {"name": secret})
    assert as_json(ordinary).get("_meta") is None
    for result in (upstream, python):
        assert (result.is_error, result.meta["reachgate/outcome"]["masked"]) == (False, True)
        assert "***" in result.content[-1].text


CALL = """{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "bank__pay",
    "arguments": {"amount": NUMBER}, "_meta": {"io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/protocolVersion": "2026-07-28"}}}""".replace("\n", "")
ROUNDED = ["0.123456789012345678", "9007199254740993.0", "1e-400", "1e-400" + " " * 300_000]
EXACT = ["0.1", "0.30000000000000004", "12345678901234567890", "1e100"]


@pytest.mark.parametrize("transport", ["stdio", "http", "bridge"])
def test_a_number_that_would_be_rounded_is_refused(folder, write, transport):
    write("def pay(amount) -> str:\n    return repr(amount)", "bank.py")
    tool = {"name": "bank", "owner": "alice", "adapter": "python", "config": {"module": "bank.py"}}
    write(json.dumps({"tool": {**tool, "operations": {"pay": {"action": "write"}}}}))
    allow(folder, "bank.pay")
    calls = [CALL.replace("NUMBER", number) for number in ROUNDED + EXACT]

    with serving(folder) as server:
        key = server.key("agent", "helper")
        if transport == "http":
            headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
            headers |= {"Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call"}
            with httpx2.Client(headers={**headers, "Mcp-Name": "bank__pay"}, timeout=60) as http:
                answers = [http.post(f"{server.url}/mcp", content=call).text for call in calls]
        else:
            words = ["--agent", "helper"] if transport == "stdio" else ["--url", server.url]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command, env = [*REACHGATE, "-C", folder, "mcp", *words], {"REACHGATE_KEY": key}
            with subprocess.Popen(command, env=os.environ | env, **pipes) as process:
                answers = []
                for call in calls:
                    print(call, file=process.stdin, flush=True)
                    answers.append(process.stdout.readline())

    texts = [json.loads(answer)["result"]["content"][0]["text"] for answer in answers]
    assert all("not exact" in text for text in texts[: len(ROUNDED)]), texts
    assert texts[len(ROUNDED) :] == [repr(json.loads(number)) for number in EXACT]


def test_a_misspelt_agent_is_reported_at_once(notes, folder):
    command = [*REACHGATE, "-C", folder, "mcp", "--agent", "helpr"]
    ended = subprocess.run(command, input="", capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert 'Did you mean "helper"?' in ended.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Give --agent"),
        (["--url", "http://127.0.0.1:1"], "Set REACHGATE_KEY"),
        (["--url", "http://127.0.0.1:1", "--request", "Pay me"], "only a host"),
    ],
)
def test_misuse(cli, words, message):
    result = cli("mcp", *words)
    assert result.exit_code == 2
    assert message in result.output
