"""MCP at /mcp, with clients and upstream servers of both protocol revisions."""

import itertools
import json

import anyio
import pytest
from mcp import MCPError, types

from tests.mcp.support import (
    AWKWARD,
    CLIENT_MODES,
    COMPLETE,
    allow,
    as_json,
    direct,
    events,
    import_mcp,
    listening,
    over_http,
    text_of,
    via_gateway,
    wait_until,
)
from tests.server.serving import serving
from tests.support import REACHGATE, eventually, traced

pytestmark = pytest.mark.anyio

UPSTREAMS = ["older_stdio", "newer_stdio", "older_http", "newer_http"]
ROUNDS = "test_input_required_result_"
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}}
HELLO["clientInfo"] = {"name": "test", "version": "1"}
ACCEPT = {"Accept": "application/json, text/event-stream"}


@pytest.fixture(scope="module")
def served(tmp_path_factory, complete_url):
    """A running gateway. Each upstream server has an agent of its name, which may use all of it."""
    folder = tmp_path_factory.mktemp("served")
    with listening("older") as older_url:
        places = [
            ["--", *COMPLETE, "older"],
            ["--", *COMPLETE, "both"],
            ["--url", older_url],
            ["--url", complete_url],
        ]
        for name, place in zip(UPSTREAMS, places, strict=True):
            import_mcp(folder, name, "--prompts", "--resources", *place)
            allow(folder, f"{name}.*", agent=name)
        (folder / "instructions").write_text("Echo first.")
        import_mcp(folder, "odd", "--", *AWKWARD)
        allow(folder, "odd.*", agent="first")
        allow(folder, "odd.*", agent="second")
        template = {"effect": "allow", "operation": "newer_http.resources.data"}
        allow(folder, "newer_http.test_*", {**template, "constraints": {"id": "7"}})
        asking = f"newer_http.{ROUNDS}multi_round"
        allow(folder, asking, agent="thrifty", limits=[{"operation": asking, "rate": "1/run"}])
        issuer = {"issuer": "https://id.example", "audience": "gate", "jwks": "keys.json"}
        server = {"origins": ["https://app.example"], "jwt": [{**issuer, "kind": "agent"}]}
        (folder / "keys.json").write_text('{"keys": []}')
        (folder / "reachgate.yaml").write_text(json.dumps({"settings": {"server": server}}))
        with serving(folder) as running:
            running.folder = folder
            running.client = lambda agent, **options: over_http(
                f"{running.url}/mcp", running.key("agent", agent), **options
            )
            yield running


async def accept(context, params):
    return types.ElicitResult(action="accept", content={"name": "Ada"})


@pytest.mark.parametrize(("upstream", "revision"), [*itertools.product(UPSTREAMS, CLIENT_MODES)])
async def test_every_mix_equals_a_direct_connection(served, complete_url, upstream, revision):
    mode, steps = CLIENT_MODES[revision], []

    async def step(*progress):
        steps.append(progress)

    async def survey(client, prefix):
        seen = [
            await client.call_tool(prefix + name, {})
            for name in ("test_multiple_content_types", "test_error_handling", "structured")
        ]
        seen += [
            await client.call_tool(prefix + "in_region", {"region": "华东"}),
            await client.call_tool(prefix + "test_tool_with_progress", progress_callback=step),
            await client.call_tool(prefix + ROUNDS + "elicitation"),
            await client.get_prompt(prefix + ROUNDS + "prompt"),
            await client.get_prompt(
                prefix + "test_prompt_with_arguments", {"arg1": "1", "arg2": ""}
            ),
            await client.list_resources(),
            await client.list_resource_templates(),
            await client.read_resource("test://static-binary"),
            await client.read_resource("test://template/a%20b/data"),
            await client.complete(
                types.PromptReference(name=prefix + "test_simple_prompt"),
                {"name": "a", "value": "par"},
            ),
        ]
        listed = (await client.list_tools()).tools + (await client.list_prompts()).prompts
        named = {item.name.removeprefix(prefix): as_json(item) | {"name": ""} for item in listed}
        return [*map(as_json, seen), named | {"rows": None}]

    async with served.client(upstream, mode=mode, elicitation_callback=accept) as client:
        through = await survey(client, f"{upstream}__")
    assert steps == [(done, 100, "Working.") for done in (0, 50, 100)]
    async with over_http(complete_url, mode=mode, elicitation_callback=accept) as client:
        assert through == await survey(client, "")


async def test_an_older_client_gets_a_list_as_text(served):
    async with served.client("newer_stdio", mode="legacy") as client:
        assert text_of(await client.call_tool("newer_stdio__rows")) == "[1, 2]"


async def test_two_questions_are_one_call_charged_once(served):
    name = f"newer_http__{ROUNDS}multi_round"
    async with served.client("thrifty", elicitation_callback=accept) as client:
        first, second = await client.call_tool(name), await client.call_tool(name)
    assert "step2" in text_of(first)
    assert "rate limit exceeded" in text_of(second)
    reasons = [call["reason"] for call in traced(served.gateway) if call["agent_id"] == "thrifty"]
    assert reasons == ["allowed", "rate_limited"]


async def test_a_state_works_once_for_its_own_caller_and_call(served):
    name = f"newer_http__{ROUNDS}elicitation"
    answers = {"user_name": await accept(None, None)}
    async with (
        served.client("helper", elicitation_callback=accept) as own,
        served.client("newer_http", elicitation_callback=accept) as other,
    ):
        # Unanswered questions must not use up the run's five slots.
        for _ in range(7):
            asked = await own.session.call_tool(name, allow_input_required=True)
        again = {"input_responses": answers, "request_state": asked.request_state}
        for client, arguments in ((other, None), (own, {"more": 1})):
            with pytest.raises(MCPError, match="not for this call"):
                await client.session.call_tool(name, arguments, **again)
        assert "Ada" in text_of(await own.session.call_tool(name, **again))
        with pytest.raises(MCPError, match="expired"):
            await own.session.call_tool(name, **again)


async def test_a_question_that_may_be_for_another_run_is_sent_to_nobody(served):
    async with (
        served.client("first", elicitation_callback=accept) as first,
        served.client("second", elicitation_callback=accept) as second,
        anyio.create_task_group() as calls,
    ):
        calls.start_soon(first.call_tool, "odd__hang")
        await wait_until(lambda: "hang" in events(served.folder, "call"))
        assert "cannot tell" in text_of(await second.call_tool("odd__ask"))
        calls.cancel_scope.cancel()
    await wait_until(lambda: events(served.folder, "cancelled"))


@pytest.mark.parametrize("revision", CLIENT_MODES)
async def test_a_client_without_elicitation_gets_progress_and_can_cancel(served, revision):
    before, steps = len(events(served.folder)), []

    async def step(done, total, message):
        steps.append(done)

    async with served.client("newer_http", mode=CLIENT_MODES[revision]) as client:
        await client.list_tools()
        await client.call_tool("newer_http__test_tool_with_progress", progress_callback=step)
    assert steps == [0, 50, 100]
    async with served.client("first", mode=CLIENT_MODES[revision]) as client:
        with pytest.raises(MCPError, match="Not so"):
            await client.call_tool("odd__reject")
        async with anyio.create_task_group() as calls:
            calls.start_soon(client.call_tool, "odd__hang")
            await wait_until(lambda: "call hang" in events(served.folder)[before:])
            calls.cancel_scope.cancel()
        await wait_until(lambda: "cancelled" in events(served.folder)[before:])
        await wait_until(lambda: traced(served.gateway)[-1]["status"] == "failed")
        assert traced(served.gateway)[-1]["latency_ms"] < 20_000


async def test_a_client_with_no_user_and_sampling_fail_clearly(served):
    async with served.client("older_http") as client:
        with pytest.raises(MCPError, match="this caller has none"):
            await client.call_tool(f"older_http__{ROUNDS}elicitation")
        with pytest.raises(MCPError, match="does not pass on sampling"):
            await client.call_tool("older_http__test_sampling")


async def test_resources_and_prompts_are_refused_unless_a_rule_allows_them(served):
    async with served.client("helper") as client:
        assert (
            (await client.list_prompts()).prompts == (await client.list_resources()).resources == []
        )
        assert len((await client.list_resource_templates()).resource_templates) == 1
        assert (await client.read_resource("test://template/7/data")).contents
        for uri in ("template/8/data", "template/%2E%2E/data", "static-text", "other"):
            with pytest.raises(MCPError) as refused:
                await client.read_resource(f"test://{uri}")
            assert (refused.value.code, refused.value.data["uri"]) == (-32602, f"test://{uri}")
        with pytest.raises(MCPError, match="permission denied"):
            await client.get_prompt("newer_http__test_simple_prompt")
    last = traced(served.gateway)[-5:]
    assert [call["reason"] for call in last] == [
        *("no_matching_allow", "invalid_arguments", "no_matching_allow"),
        *("not_registered", "no_matching_allow"),
    ]


def send(served, key, method="initialize", params=HELLO, **headers):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return served.post("/mcp", key, body, headers={**ACCEPT, **headers})


def test_only_an_agent_gets_in_and_a_caller_with_no_key_is_told_where_to_sign_in(served):
    refused = send(served, None)
    assert refused.status_code == 401
    address = refused.headers["www-authenticate"].partition('resource_metadata="')[2].rstrip('"')
    metadata = served.get(address).json()
    assert metadata["resource"] == f"{served.url}/mcp"
    assert metadata["authorization_servers"] == ["https://id.example"]
    assert send(served, served.key("host")).status_code == 403


def test_origins(served):
    key = served.key("agent", "helper")
    for origin in (served.url, "https://app.example"):
        assert send(served, key, Origin=origin).status_code == 200
    for origin in ("https://app.example.evil.example", "null", "http://localhost:1"):
        assert send(served, key, Origin=origin).status_code == 403
    assert send(served, key, Origin="http://evil.example", Host="evil.example").status_code == 403


def test_a_session_belongs_to_the_caller_that_opened_it(served):
    own, other = served.key("agent", "helper"), served.key("agent", "first")
    session = {"Mcp-Session-Id": send(served, own).headers["mcp-session-id"]}
    assert send(served, other, "ping", {}, **session).status_code == 404
    session["Mcp-Protocol-Version"] = HELLO["protocolVersion"]
    initialized = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    served.post("/mcp", own, initialized, headers={**ACCEPT, **session})
    assert send(served, own, "ping", {}, **session).status_code == 200
    call = "tools/call", {"name": "odd__echo"}
    assert send(served, other, *call, **session).status_code == 404
    assert '"isError":true' in send(served, own, *call, **session).text
    served.request("DELETE", "/mcp", own, headers=session)
    eventually(lambda: send(served, own, *call, **session).status_code == 404)


def test_one_caller_cannot_take_all_the_sessions(served, monkeypatch):
    monkeypatch.setattr("reachgate.server.http.routes.mcp.MAX_SESSIONS_EACH", 2)
    greedy, other = served.key("agent", "thrifty"), served.key("agent", "second")
    assert send(served, greedy, "ping", {}).status_code == 400  # It opens no session.
    opened = [send(served, greedy) for _ in range(3)]
    assert [response.status_code for response in opened] == [200, 200, 503]
    assert send(served, other).status_code == 200
    session = {"Mcp-Session-Id": opened[0].headers["mcp-session-id"]}
    assert served.request("DELETE", "/mcp", other, headers=session).status_code == 404
    assert send(served, greedy).status_code == 503
    served.request("DELETE", "/mcp", greedy, headers=session)
    assert [send(served, greedy).status_code for _ in range(2)] == [200, 503]
    monkeypatch.setattr("reachgate.server.http.routes.mcp.SESSION_IDLE_SECONDS", 0)
    assert send(served, greedy).status_code == 200


@pytest.mark.parametrize("revision", CLIENT_MODES)
async def test_one_caller_has_only_so_many_requests_in_flight(served, revision, monkeypatch):
    monkeypatch.setattr("reachgate.server.mcp.server.MAX_REQUESTS_EACH", 1)
    before = len(events(served.folder))
    async with (
        served.client("first", mode=CLIENT_MODES[revision]) as busy,
        served.client("second") as other,
        anyio.create_task_group() as calls,
    ):
        calls.start_soon(busy.call_tool, "odd__hang")
        await wait_until(lambda: "call hang" in events(served.folder)[before:])
        with pytest.raises(MCPError, match="Too many requests"):
            await busy.call_tool("odd__echo")
        assert not (await other.call_tool("odd__echo")).is_error
        calls.cancel_scope.cancel()
    await wait_until(lambda: "cancelled" in events(served.folder)[before:])


async def test_only_so_many_calls_wait_for_an_answer(served, monkeypatch):
    monkeypatch.setattr("reachgate.server.mcp.elicitation.MAX_WAITING_CALLS", 0)
    async with served.client("newer_http", elicitation_callback=accept) as client:
        with pytest.raises(MCPError, match="Too many calls wait"):
            await client.call_tool(f"newer_http__{ROUNDS}elicitation")
    monkeypatch.setattr("reachgate.adapters.mcp.elicitation.MAX_OPEN_QUESTIONS", 0)
    async with served.client("first", elicitation_callback=accept) as client:
        assert "Too many questions" in text_of(await client.call_tool("odd__ask"))


async def test_an_older_session_is_notified_of_a_change(served):
    received = []

    async def receive(message):
        received.append(type(message))

    async with served.client("second", mode="legacy", message_handler=receive) as client:
        await client.list_tools()
        allow(served.folder, "odd.*", "newer_http.prompts.*", agent="second")
        await wait_until(lambda: received)
    assert received == [types.PromptListChangedNotification]


def test_headers_must_agree_with_the_body(served):
    meta = {types.PROTOCOL_VERSION_META_KEY: "2026-07-28", types.CLIENT_CAPABILITIES_META_KEY: {}}
    params = {"name": "newer_http__in_region", "arguments": {"region": "east"}, "_meta": meta}
    right = {"Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call"}
    right |= {"Mcp-Name": params["name"], "Mcp-Param-Region": "east"}
    key = served.key("agent", "newer_http")
    assert send(served, key, "tools/call", params, **right).status_code == 200
    for wrong in ("Mcp-Method", "Mcp-Name", "Mcp-Param-Region"):
        assert send(served, key, "tools/call", params, **{**right, wrong: "x"}).status_code == 400


async def test_the_bridge_carries_a_stdio_client_to_the_server(served, tmp_path):
    steps, env = [], {"REACHGATE_KEY": served.key("agent", "newer_stdio")}

    async def step(done, total, message):
        steps.append(done)

    options = {"mode": "legacy", "env": env, "elicitation_callback": accept}
    async with via_gateway(tmp_path, "--url", served.url, **options) as client:
        assert all(t.name.startswith("newer_stdio__") for t in (await client.list_tools()).tools)
        await client.call_tool("newer_stdio__test_tool_with_progress", progress_callback=step)
        assert steps == [0, 50, 100]
        assert "Ada" in text_of(await client.call_tool(f"newer_stdio__{ROUNDS}multi_round"))
        assert "east" in text_of(
            await client.call_tool("newer_stdio__in_region", {"region": "east"})
        )
        assert (await client.read_resource("test://static-text")).contents
        assert "permission denied" in text_of(await client.call_tool("odd__echo"))
    assert list(tmp_path.iterdir()) == []


async def test_a_shutdown_is_not_held_up_by_open_streams(folder, write):
    write("agent: {id: helper}")
    running = serving(folder)
    server = running.__enter__()
    url, key = f"{server.url}/mcp", server.key("agent", "helper")
    async with (
        over_http(url, key, "legacy") as older,
        over_http(url, key) as newer,
        newer.listen(tools_list_changed=True) as changes,
    ):
        await older.list_tools()
        await anyio.to_thread.run_sync(running.__exit__, None, None, None)
        assert [change async for change in changes] == []


async def test_each_agent_gets_the_instructions_of_its_own_servers(served):
    for mode in ("legacy", "auto"):
        async with served.client("first", mode=mode) as first:
            assert first.instructions == "# odd\n\nEcho first."
        async with served.client("thrifty", mode=mode) as other:
            assert "Echo" not in (other.instructions or "")
    env = {"REACHGATE_KEY": served.key("agent", "first")}
    async with direct([*REACHGATE, "mcp", "--url", served.url], env=env) as bridged:
        assert bridged.instructions == "# odd\n\nEcho first."
