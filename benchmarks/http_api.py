"""A REST call, against an empty route that makes one commit: `python benchmarks/http_api.py`.

Each server is a process of its own, on uvicorn with uvloop and httptools. The peer is a FastAPI
route in its fastest form: it reads nothing, and commits one row on its event loop, in WAL mode
with a full flush. The gateway does all that it does by default: it looks the key up, validates,
decides, commits the record, calls a tool that returns at once, records the outcome, counts it and
logs it. Only the flood limit is raised. The tool is an `async def`, or a plain `def`.

The main figure is the server's CPU time for a call, in all its threads. The client is a bare
socket. With --memory, it reports resident memory over 100,000 calls instead. It needs Linux.
"""

import argparse
import asyncio
import contextlib
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

PROJECT = """
settings: {server: {requests_per_second_per_key: 1000000}}
tool:
  name: repo
  owner: it
  adapter: python
  config: {module: repo.py}
  operations: {async_tool: {action: read}, def_tool: {action: read}}
agent:
  id: helper
  policies: [{effect: allow, operation: repo.*, constraints: {branch: [main, release]}}]
"""
TOOLS = """
async def async_tool(keyword: str, branch: str):
    return [keyword]

def def_tool(keyword: str, branch: str):
    return [keyword]
"""
PEER = """
import sqlite3
import fastapi

app = fastapi.FastAPI()
database = sqlite3.connect("peer.db", isolation_level=None, check_same_thread=False)
database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t (a)")

@app.post("/api/v1/reach/repo.peer")
async def reach():
    database.execute("INSERT INTO t VALUES (?)", ["x" * 400])
    return fastapi.Response(b"{}", media_type="application/json")
"""
BODY = '{"keyword": "timeout", "branch": "main"}'
LEAN_UVICORN = ["--no-access-log", "--no-proxy-headers", "--no-server-header"]
CALLS = 800
SETTLE_SECONDS = 0.25
"""The gateway writes its log and the last outcomes a little later. That work is counted too."""


class Server(NamedTuple):
    port: int
    pid: int

    def cpu_seconds(self) -> float:
        return time.clock_gettime(~self.pid << 3 | 2)  # Linux's id for the process's CPU clock.


class Result(NamedTuple):
    cpu_microseconds: float
    milliseconds: float
    calls_a_second: float


@contextlib.contextmanager
def started(folder: str, *words: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", *words, "--port", str(port)]
    with (
        Path(folder, f"{port}.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            while not is_listening(port):
                assert process.poll() is None, Path(log.name).read_text()
                time.sleep(0.1)
            yield Server(port, process.pid)
        finally:
            process.terminate()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def load(server: Server, operation: str, key: str, clients: int, calls: int) -> Result:
    head = f"POST /api/v1/reach/repo.{operation} HTTP/1.1\r\nHost: x\r\n"
    head += f"Authorization: Bearer {key}\r\n"
    request = f"{head}Content-Length: {len(BODY)}\r\n\r\n{BODY}".encode()
    seconds: list[float] = []

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        for _ in range(calls // clients):
            sent = time.perf_counter()
            writer.write(request)
            answer = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", answer)[0]))
            seconds.append(time.perf_counter() - sent)
            assert answer.startswith(b"HTTP/1.1 200"), body
        writer.close()

    began, cpu = time.perf_counter(), server.cpu_seconds()
    await asyncio.gather(*(client() for _ in range(clients)))
    rate = len(seconds) / (time.perf_counter() - began)
    await asyncio.sleep(SETTLE_SECONDS)
    cpu = (server.cpu_seconds() - cpu) / len(seconds)
    return Result(cpu * 1e6, statistics.median(seconds) * 1000, rate)


def compare(gateway: Server, peer: Server, key: str, rounds: int) -> None:
    servers = {"peer": peer, "async_tool": gateway, "def_tool": gateway}
    for clients in (1, 8):
        results: dict[str, list[Result]] = {name: [] for name in servers}
        for _ in range(rounds + 1):  # The first round warms up.
            for name, server in servers.items():
                results[name].append(asyncio.run(load(server, name, key, clients, CALLS)))
        medians = {
            name: Result(*map(statistics.median, zip(*found[1:], strict=True)))
            for name, found in results.items()
        }
        for name, (cpu, ms, rate) in medians.items():
            ratio = cpu / medians["peer"].cpu_microseconds
            print(
                f"{clients} at once  {name:10} {cpu:6.0f} µs of CPU ({ratio:3.1f}x)"
                f"  {ms:6.2f} ms  {rate:6,.0f} calls/s"
            )


def memory(server: Server, key: str) -> None:
    for calls in range(10_000, 100_001, 10_000):
        asyncio.run(load(server, "async_tool", key, 8, 10_000))
        status = Path(f"/proc/{server.pid}/status").read_text()
        resident = int(re.findall(r"VmRSS:\s+(\d+)", status)[0])
        print(f"{calls:7,} calls  {resident / 1024:6.1f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:  # /tmp is often not a disk.
        for name, text in {"reachgate.yaml": PROJECT, "repo.py": TOOLS, "peer.py": PEER}.items():
            Path(folder, name).write_text(text)
        create = [sys.executable, "-m", "reachgate", "key", "create", "--agent", "helper"]
        key = subprocess.check_output(create, cwd=folder, text=True).strip()
        with started(folder, "reachgate", "serve") as gateway:
            if options.memory:
                memory(gateway, key)
                return
            with started(folder, "uvicorn", "peer:app", *LEAN_UVICORN) as peer:
                compare(gateway, peer, key, options.rounds)


if __name__ == "__main__":
    main()
