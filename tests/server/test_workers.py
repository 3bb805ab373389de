"""`serve --workers`: several processes on one port are one server."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client
from prometheus_client.parser import text_string_to_metric_families

from tests.mcp.support import CLIENT_MODES, COMPLETE, allow, import_mcp, text_of
from tests.server.serving import command
from tests.support import REACHGATE, eventually, json_lines

PROJECT = """
tool:
  name: lab
  owner: it
  adapter: python
  config: {module: lab.py}
  operations: {who: {action: write}, hold: {action: write}}
agent:
  id: teller
  policies: [{effect: allow, operation: lab.*}]
  limits: [{operation: lab.who, budget: 15/month}]
"""
TOOLS = """
import os, pathlib, time

def who():
    return os.getpid()

def hold(path: str):
    pathlib.Path(path).touch()
    while os.path.exists(path):
        time.sleep(0.02)
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def key(write, cli):
    write(PROJECT)
    write(TOOLS, "lab.py")
    return lambda *kind: {"Authorization": f"Bearer {cli('key', 'create', *kind).stdout.strip()}"}


@contextlib.contextmanager
def workers(folder):
    """A server with two workers. `sockets()` gives each one's own socket, by process id."""
    with (
        tempfile.TemporaryDirectory() as short,
        command(folder, "--workers", "2", env={"TMPDIR": short}) as server,
    ):
        server.sockets = lambda: {
            int(path.stem): str(path)
            for path in Path(short).glob("*/*.http")
            if is_running(path.stem)
        }
        yield server


def is_running(process):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(process)], capture_output=True).stdout
    return state[:1] not in (b"", b"Z")


@pytest.mark.databases("postgresql")
def test_they_share_limits_and_metrics_and_outlive_one_of_them(folder, key, cli, tmp_path):
    agent, metrics, flag = key("--agent", "teller"), key("--metrics"), tmp_path / "held"
    with workers(folder) as server, ThreadPoolExecutor(8) as pool:

        def call(socket):
            with httpx2.Client(transport=httpx2.HTTPTransport(uds=socket), timeout=60) as http:
                return http.post("http://gate/api/v1/reach/lab.who", headers=agent).json()["result"]

        first = server.sockets()
        results = list(pool.map(call, [*first.values()] * 12))
        assert (set(results), results.count(None)) == ({*first, None}, 9)

        with httpx2.Client(base_url=server.url, trust_env=False, timeout=60) as http:

            def samples(name):
                text = http.get("/metrics", headers=metrics).text
                return {f.name: f.samples for f in text_string_to_metric_families(text)}[name]

            eventually(lambda: [s.value for s in samples("reachgate_project_loads")] == [1, 1])
            assert sys.platform != "linux" or len(samples("process_open_fds")) == 2
            calls = samples("reachgate_calls")
            assert {sample.labels["worker"] for sample in calls} == {"1", "2"}
            assert sum(sample.value for sample in calls) == 24

        os.kill(min(first), signal.SIGKILL)
        eventually(lambda: len(server.sockets().keys() - first.keys()) == 1, 60)
        last, url = server.sockets(), f"{server.url}/api/v1/reach/lab.hold"
        options = {"json": {"path": str(flag)}, "headers": agent, "trust_env": False}
        held = pool.submit(httpx2.post, url, **options, timeout=60)
        eventually(flag.exists)
        server.terminate()
        flag.unlink()
        assert (held.result().status_code, server.wait(60)) == (200, 0)
        assert not any(map(is_running, last))
    assert any("takes its place" in line["message"] for line in json_lines(server.log.read_text()))
    assert cli("verify").exit_code == 0


class AlternatingTransport(httpx2.AsyncBaseTransport):
    """A transport that sends requests to the two workers in turn."""

    def __init__(self, sockets):
        self._all = [httpx2.AsyncHTTPTransport(uds=socket) for socket in sockets]
        self._next = itertools.cycle(self._all)

    async def handle_async_request(self, request):
        return await next(self._next).handle_async_request(request)

    async def aclose(self):
        for transport in self._all:
            await transport.aclose()


@pytest.mark.anyio
async def test_a_session_and_a_question_follow_the_client_to_any_worker(folder, key):
    async def accept(context, params):
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    import_mcp(folder, "up", "--", *COMPLETE, "both")
    allow(folder, "up.*")
    headers = key("--agent", "helper")
    with workers(folder) as server:
        sockets = server.sockets()
        for mode in CLIENT_MODES.values():
            transport = AlternatingTransport(sockets.values())
            async with httpx2.AsyncClient(transport=transport, headers=headers, timeout=60) as http:
                line = streamable_http_client("http://gate/mcp", http_client=http)
                async with Client(line, mode=mode, elicitation_callback=accept) as client:
                    for _ in range(2):
                        result = await client.call_tool(
                            "up__test_input_required_result_elicitation"
                        )
                        assert "Ada" in text_of(result)

        server.kill()  # Workers do not outlive their supervisor.
        eventually(lambda: not any(map(is_running, sockets)))


def test_a_project_that_does_not_load_is_reported_once(folder, write):
    write("agent: {id: helper, policys: []}")
    words = [*REACHGATE, "-C", folder, "serve", "--port", "0", "--workers", "3"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("reachgate.yaml:1:")) == (2, "", 1)
