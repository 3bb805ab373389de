"""The gateway's MCP server beside FastMCP's proxy: `python benchmarks/mcp_front.py [stdio] [http]`.

Both forward to the same stdio server, made with the official SDK, over one shared connection.
FastMCP only relays, in its fastest form: on uvloop, with plain JSON responses, and without checking
results. The gateway does all that it does by default: it validates, decides, commits the record to
disk and records the outcome; over HTTP it also looks the key up, counts and logs. Only its limit
on requests a second is raised. A proxy's added latency is its time less that of a direct call. The
client is bare pipes or sockets, so that its own cost hides nothing. CPU time and resident memory
are those of the proxy, without the server behind it (Linux only).
"""

import contextlib
import itertools
import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

ROUNDS, CALLS, CLIENTS = 7, 50, 8
OLDER, NEWER = "2025-11-25", "2026-07-28"
REACHGATE = [sys.executable, "-m", "reachgate"]
UPSTREAM = """
import sys
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("upstream", log_level="ERROR")

@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def search(keyword: str, branch: str) -> str:
    return keyword

@server.tool()
async def comment(keyword: str, branch: str) -> str:
    return keyword

if sys.argv[1:]:
    server.run("streamable-http", port=int(sys.argv[-1]), json_response=True)
else:
    server.run()
"""
PROXY = """
import sys, uvloop
from fastmcp import Client, settings
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy

async def unchecked(*_):
    pass

async def main():
    settings.check_for_updates = "off"
    async with Client(StdioTransport(sys.executable, ["upstream.py"])) as shared:
        shared.session.validate_tool_result = unchecked
        proxy, quiet = create_proxy(shared), {"show_banner": False, "log_level": "ERROR"}
        if sys.argv[1:]:
            port = int(sys.argv[-1])
            await proxy.run_http_async(host="127.0.0.1", port=port, json_response=True, **quiet)
        else:
            await proxy.run_stdio_async(**quiet)

uvloop.run(main())
"""
PROJECT = """
settings: {server: {requests_per_second_per_key: 1000000}}
agent:
  id: helper
  policies: [{effect: allow, operation: repo.*, constraints: {branch: [main, release]}}]
"""
WHO = {"name": "benchmark", "version": "1"}
_ids = itertools.count(1)

Call = Callable[[str], None]


def message(version: str, tool: str | None) -> bytes:
    """Return a call of the tool or, with none, the `initialize` request."""
    params: dict[str, Any] = {"protocolVersion": version, "capabilities": {}, "clientInfo": WHO}
    if tool:
        params = {"name": tool, "arguments": {"keyword": "found-it", "branch": "main"}}
    if version == NEWER:
        meta = {"protocolVersion": version, "clientCapabilities": {}, "clientInfo": WHO}
        params["_meta"] = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
    method = "tools/call" if tool else "initialize"
    body = {"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params}
    return json.dumps(body).encode()


GREETED = b'{"jsonrpc":"2.0","method":"notifications/initialized"}'


def check(answer: bytes) -> None:
    assert b'"found-it"' in answer and b'"isError":true' not in answer, answer


def over_pipes(process: "subprocess.Popen[bytes]", version: str) -> Call:
    def exchange(data: bytes) -> bytes:
        assert process.stdin and process.stdout
        process.stdin.write(data + b"\n")
        process.stdin.flush()
        return b"" if data is GREETED else process.stdout.readline()

    if version == OLDER:
        exchange(message(version, None))
        exchange(GREETED)
    return lambda tool: check(exchange(message(version, tool)))


def over_socket(port: int, key: str, version: str) -> Call:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    answers = connection.makefile("rb")
    fixed = (
        f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {key}\r\n"
        "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
        f"Mcp-Protocol-Version: {version}\r\n"
    )

    def exchange(data: bytes, more: str = "") -> bytes:
        connection.sendall(f"{fixed}{more}Content-Length: {len(data)}\r\n\r\n".encode() + data)
        answer = b"".join(itertools.takewhile(b"\r\n".__ne__, answers))
        if length := re.search(rb"content-length: (\d+)", answer):
            return answer + answers.read(int(length[1]))
        while size := int(answers.readline(), 16):
            answer += answers.read(size + 2)
        return answer + answers.readline()

    if version == OLDER:
        session = re.search(rb"mcp-session-id: .*\n", exchange(message(version, None)))
        fixed += session[0].decode() if session else ""
        exchange(GREETED)
    named = "Mcp-Method: tools/call\r\nMcp-Name: {}\r\n" if version == NEWER else ""
    return lambda tool: check(exchange(message(version, tool), named.format(tool)))


@contextlib.contextmanager
def started(folder: Path, *command: str) -> Iterator["subprocess.Popen[bytes]"]:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        (folder / "log").open("a") as log,
        subprocess.Popen(command, cwd=folder, stderr=log, **pipes) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def mebibytes(pid: int, measure: str = "VmRSS") -> float:
    """The memory of a process and its helpers. The Python files that they all map count once."""
    if Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[1].endswith(b"upstream.py"):
        return 0
    own = re.search(rf"{measure}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    lists = (path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    helpers = sum(mebibytes(int(child), "RssAnon") for children in lists for child in children)
    return int(own[1] if own else 0) / 1024 + helpers


def report_latency(title: str, connect: dict[str, Callable[[], Call]]) -> None:
    for tool, kind in (("search", "read"), ("comment", "write")):
        times: dict[str, list[float]] = {name: [] for name in connect}
        for round_, name in itertools.product(range(ROUNDS + 1), connect):
            call = connect[name]()
            for _ in range(CALLS):
                start = time.perf_counter()
                call(tool)
                times[name] += [time.perf_counter() - start] * bool(round_)  # The first warms up.
        direct, peer, ours = (statistics.median(times[name]) * 1000 for name in connect)
        print(
            f"{title}, {kind}: direct {direct:.2f} ms; FastMCP adds {peer - direct:.2f}, "
            f"the gateway {ours - direct:.2f}: ratio {(ours - direct) / (peer - direct):.2f}"
        )


def cpu_seconds(pid: int) -> float:
    """The CPU time of a process's living threads."""
    stats = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in stats) / 1e9


def report_cpu(title: str, connect: dict[str, Callable[[], Call]], pids: dict[str, int]) -> None:
    """Unlike latency, CPU time means something on a busy machine too."""
    used: dict[str, list[float]] = {"FastMCP": [], "gateway": []}
    for _, name in itertools.product(range(ROUNDS), used if sys.platform == "linux" else ()):
        call, start = connect[name](), cpu_seconds(pids[name])
        for _ in range(CALLS):
            call("search")
        used[name].append((cpu_seconds(pids[name]) - start) / CALLS * 1000)
    if all(used.values()):
        peer, ours = map(statistics.median, used.values())
        print(
            f"{title}, CPU: FastMCP {peer:.2f} ms, the gateway {ours:.2f}: ratio {ours / peer:.2f}"
        )


def report_memory(title: str, peer: int, ours: int) -> None:
    if sys.platform == "linux":
        theirs, own = mebibytes(peer), mebibytes(ours)
        print(f"{title}: FastMCP {theirs:.0f} MiB, the gateway {own:.0f}: ratio {own / theirs:.2f}")


def report_rate(title: str, connect: dict[str, Callable[[], Call]]) -> None:
    def work(call: Call) -> None:
        for _ in range(CALLS // 2):
            call("search")

    rates: dict[str, list[float]] = {"FastMCP": [], "gateway": []}
    with ThreadPoolExecutor(CLIENTS) as threads:
        for _, name in itertools.product(range(ROUNDS), rates):
            clients = [connect[name]() for _ in range(CLIENTS)]
            start = time.perf_counter()
            list(threads.map(work, clients))
            rates[name].append(CLIENTS * (CALLS // 2) / (time.perf_counter() - start))
    peer, ours = map(statistics.median, rates.values())
    print(f"{title}: FastMCP {peer:.0f} calls/s, the gateway {ours:.0f}: ratio {ours / peer:.2f}")


def on_stdio(folder: Path) -> None:
    commands = {
        "direct": [sys.executable, "upstream.py"],
        "FastMCP": [sys.executable, "proxy.py"],
        "gateway": [*REACHGATE, "mcp", "--agent", "helper"],
    }
    for version in (OLDER, NEWER):
        with contextlib.ExitStack() as stack:
            running = {n: stack.enter_context(started(folder, *c)) for n, c in commands.items()}
            connect = {n: cache(partial(over_pipes, p, version)) for n, p in running.items()}
            report_latency(f"stdio {version}", dict(connect))
            pids = {name: process.pid for name, process in running.items()}
            report_cpu(f"stdio {version}", dict(connect), pids)
            report_memory(f"stdio {version}", pids["FastMCP"], pids["gateway"])


def on_http(folder: Path) -> None:
    create = [*REACHGATE, "key", "create", "--agent", "helper"]
    key = subprocess.run(create, cwd=folder, capture_output=True, text=True).stdout.strip()
    commands = {
        "direct": [sys.executable, "upstream.py"],
        "FastMCP": [sys.executable, "proxy.py"],
        "gateway": [*REACHGATE, "serve", "--port"],
    }
    with contextlib.ExitStack() as stack:
        ports, pids = {}, {}
        for name, command in commands.items():
            with socket.create_server(("127.0.0.1", 0)) as probe:
                ports[name] = probe.getsockname()[1]
            process = stack.enter_context(started(folder, *command, str(ports[name])))
            pids[name] = process.pid
            while not is_listening(ports[name]):
                assert process.poll() is None, (folder / "log").read_text()
                time.sleep(0.1)
        for version in (OLDER, NEWER):
            connect: dict[str, Callable[[], Call]] = {
                name: partial(over_socket, port, key, version) for name, port in ports.items()
            }
            report_latency(f"HTTP {version}", connect)
            report_cpu(f"HTTP {version}", connect, pids)
            report_rate(f"HTTP {version}, {CLIENTS} clients", connect)
        report_memory("HTTP", pids["FastMCP"], pids["gateway"])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main() -> None:
    parts = {"stdio": on_stdio, "http": on_http}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {"upstream.py": UPSTREAM, "proxy.py": PROXY, "reachgate.yaml": PROJECT}
        for file, text in files.items():
            (folder / file).write_text(text)
        words = ["import", "mcp", "repo", "--owner", "it", "--no-prefix"]
        command = [*REACHGATE, *words, "--", sys.executable, "upstream.py"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        for part in sys.argv[1:] or parts:
            parts[part](folder)


if __name__ == "__main__":
    main()
