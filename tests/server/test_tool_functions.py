"""Tool functions under a server: the event loop that they share, and their calls back to it."""

import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest

from reachgate import Gateway
from reachgate.gateway.runtime import concurrency, nesting
from tests.server.serving import serving

PROJECT = """
settings: {max_parallel_calls: 1}
agent: {id: a, policies: [{effect: allow, operation: [one.*, two.*]}]}
"""
TOOL = """---
tool:
  name: NAME
  owner: o
  adapter: python
  config: {module: NAME.py}
  operations:
    loop: {action: read}
    plain: {action: write}
    awaiting: {action: write}
    blocking: {action: write}
"""
MODULE = """
import asyncio, threading
from reachgate import Gateway

async def loop():
    return [id(asyncio.get_running_loop()), threading.get_ident()]

def plain(url: str, key: str, operation: str, n: int):
    with Gateway.connect(url, key) as gateway:
        arguments = {"url": url, "key": key, "operation": operation, "n": n - 1}
        outcome = n and gateway.run("a").call(operation, arguments)
        return outcome and (outcome.message or outcome.result)

async def awaiting(url: str, key: str, operation: str, n: int):
    async with await Gateway.aconnect(url, key) as gateway:
        arguments = {"url": url, "key": key, "operation": operation, "n": n - 1}
        outcome = n and await (await gateway.arun("a")).acall(operation, arguments)
        return outcome and (outcome.message or outcome.result)

async def blocking(url: str, key: str, operation: str, n: int):
    return plain(url, key, operation, n)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("functions"), ("one", "two")
    tools = "".join(TOOL.replace("NAME", name) for name in names)
    (folder / "reachgate.yaml").write_text(PROJECT + tools)
    for name in names:
        (folder / f"{name}.py").write_text(MODULE)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("REACHGATE_DATABASE", raising=False)
        with serving(folder) as server:
            server.folder = folder
            yield server


def call_back(server, operation, depth, times=1):
    key = server.gateway.run_key(server.gateway.run("a"))
    arguments = {"url": server.url, "key": key, "operation": operation, "n": depth}
    with Gateway.connect(server.url, key) as gateway, ThreadPoolExecutor(times) as pool:
        calls = [pool.submit(gateway.run("a").call, operation, arguments) for _ in range(times)]
        return [(call.result().status, call.result().result) for call in calls]


def test_the_async_functions_of_all_modules_share_a_loop_that_is_not_the_gateways(server):
    with (
        Gateway.open(server.folder) as embedded,
        Gateway.connect(server.url, server.key("host")) as connected,
    ):
        for gateway, owner in (embedded, embedded), (connected, server.gateway):
            first, second = (gateway.run("a").call(f"{n}.loop").result for n in ("one", "two"))
            assert first == second
            assert first[0] != id(owner.pipeline.loop_thread.loop)


@pytest.mark.parametrize("style", ["plain", "awaiting", "blocking"])
def test_a_tool_can_call_its_server_in_its_own_run(server, style):
    assert call_back(server, f"one.{style}", depth=2, times=2) == [("done", 0)] * 2


def test_endless_nesting_through_the_server_is_cut_off(server, monkeypatch):
    monkeypatch.setattr("reachgate.gateway.runtime.adapters.MAX_NESTING", 1)
    ((_, result),) = call_back(server, "two.plain", depth=-1)
    assert "more than 1 deep" in result


def test_a_token_works_once_and_only_during_its_request():
    def outer_of(token):
        with nesting.inside_outer_call(token):
            return concurrency.running_tool.get()

    def as_a_tool():
        concurrency.running_tool.set(tool := concurrency.RunningTool())
        with nesting.outer_call_header() as used, nesting.outer_call_header() as late:
            tokens = ["", "made up", used[nesting.HEADER], used[nesting.HEADER]]
            assert [outer_of(token) for token in tokens] == [None, None, tool, None]
        assert outer_of(late[nesting.HEADER]) is None

    contextvars.copy_context().run(as_a_tool)
    with nesting.outer_call_header() as header:
        assert header == {}
