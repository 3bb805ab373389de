"""Test servers for the gateway to call, and the official client to call the gateway with."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import httpx2
from click.testing import CliRunner
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from reachgate.cli import main
from tests.support import REACHGATE, SERVERS, eventually, free_port, program

AWKWARD = [sys.executable, "-S", str(Path(__file__).parent / "servers" / "awkward.py"), "--files=."]
COMPLETE = [sys.executable, str(Path(__file__).parent / "servers" / "complete.py")]
CLIENT_MODES = {"older": "legacy", "newer": "2026-07-28"}
INSTALL = "run .ci/servers/mcp"


def node_program(name):
    node = program("node", INSTALL, SERVERS / "node" / "bin")
    return [node, program(name, INSTALL, SERVERS / "mcp" / "node_modules" / ".bin")]


def git_server():
    return [program("mcp-server-git", INSTALL, SERVERS / "mcp" / "git" / "bin")]


def run_cli(folder, *words):
    """Run a `reachgate` command. This works in an async test and in a module's fixture too."""
    words = ["-C", str(folder), *map(str, words)]
    with ThreadPoolExecutor() as threads:
        result = threads.submit(CliRunner().invoke, main, words, catch_exceptions=False).result()
    assert result.exit_code == 0, result.output
    return result


def import_mcp(folder, name, *words):
    return run_cli(folder, "import", "mcp", name, "--owner", "alice", *words)


def allow(folder, *rules, agent="helper", **keys):
    """Write an agent with these rules. A rule that is only text allows that operation."""
    policies = [{"effect": "allow", "operation": r} if isinstance(r, str) else r for r in rules]
    (folder / "agents").mkdir(exist_ok=True)
    declared = {"agent": {"id": agent, "policies": policies, **keys}}
    (folder / "agents" / f"{agent}.yaml").write_text(json.dumps(declared))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def direct(command, mode="auto", env=None, **options):
    started = StdioServerParameters(command=command[0], args=list(map(str, command[1:])), env=env)
    return Client(started, mode=mode, **options)


def via_gateway(folder, *words, mode="auto", **options):
    command = [*REACHGATE, "-C", folder, "mcp", *(words or ("--agent", "helper"))]
    return direct(command, mode, **options)


def as_json(model):
    """Return a model as it was sent, without the name of the server that sent it."""
    values = model.model_dump(by_alias=True, exclude_none=True, mode="json")
    values.get("_meta", {}).pop(types.SERVER_INFO_META_KEY, None)
    return {key: value for key, value in values.items() if value != {} or key != "_meta"}


def text_of(result):
    return "\n".join(block.text for block in result.content)


def events(folder, kind=""):
    """Return the events that a test server has written down."""
    lines = (folder / "events").read_text().splitlines() if (folder / "events").exists() else []
    return [line.removeprefix(kind).strip() for line in lines if line.startswith(kind)]


def is_alive(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def listening(revision, port=None):
    """Run the complete server on a loopback port, and yield its URL."""
    port = port or free_port()
    with subprocess.Popen([*COMPLETE, revision, str(port)]) as process:
        try:
            eventually(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


async def wait_until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.02)


@contextlib.asynccontextmanager
async def over_http(url, key=None, mode="auto", **options):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode, **options) as client,
    ):
        yield client
