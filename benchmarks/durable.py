"""The whole embedded call, against a bare durable SQLite commit: `python benchmarks/durable.py`.

The peer inserts one row of the size of a record and commits it, in WAL mode with a full flush, on
the same disk. The governed call normalises, decides, records and runs a function that does nothing,
as a plain `def` and as an `async def`. Concurrent callers have an event loop of their own, or share
the gateway's, as with `Gateway.open(loop=…)`. The cost is the CPU time of all threads.
"""

import asyncio
import contextlib
import sqlite3
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from reachgate import Gateway

CALLS, CALLERS, ROUNDS = 320, 32, 9
PROJECT = """
tool:
  name: shop
  owner: it
  adapter: python
  operations:
    read: {action: read, parameters: &order {properties: {order: {type: string}}}}
    write: {action: write, parameters: *order}
agent:
  id: clerk
  policies: [{effect: allow, operation: shop.*, constraints: {order: {glob: A-*}}}]
"""
ARGUMENTS = {"order": "A-1"}


def plain(order):
    return "ok"


async def awaited(order):
    return "ok"


def bare(folder):
    database = sqlite3.connect(folder / "bare.db", isolation_level=None)
    database.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; CREATE TABLE t (a)"
    )

    def commits():
        for _ in range(CALLS):
            database.execute("INSERT INTO t VALUES (?)", ["x" * 400])

    return commits


def alone(gateway, operation):
    run = gateway.run("clerk")

    def calls():
        for _ in range(CALLS):
            assert run.call(operation, ARGUMENTS).status == "done"
        gateway.pipeline.store.flush()

    return calls


def together(gateway, operation, on_loop=asyncio.run):
    runs = [gateway.run("clerk") for _ in range(CALLERS)]

    async def caller(run):
        for _ in range(CALLS // CALLERS):
            assert (await run.acall(operation, ARGUMENTS)).status == "done"

    async def callers():
        await asyncio.gather(*map(caller, runs))

    def calls():
        on_loop(callers())
        gateway.pipeline.store.flush()

    return calls


def loads_of(gateway, kind):
    same_loop = partial(together, on_loop=gateway.pipeline.loop_thread.block)
    ways = {"one caller": alone, f"{CALLERS} callers": together, "same loop": same_loop}
    return {
        f"{kind}, {name}, {action}": way(gateway, f"shop.{action}")
        for name, way in ways.items()
        for action in ("read", "write")
    }


def main():
    # /tmp is often not a disk.
    with tempfile.TemporaryDirectory(dir=".") as name, contextlib.ExitStack() as gateways:
        loads = {"bare commit": bare(Path(name))}
        for kind, function in (("def", plain), ("async def", awaited)):
            folder = Path(name, function.__name__)
            folder.mkdir()
            (folder / "reachgate.yaml").write_text(PROJECT)
            functions = {"shop.read": function, "shop.write": function}
            loads |= loads_of(
                gateways.enter_context(Gateway.open(folder, functions=functions)), kind
            )
        cpu, wall = ({name: [] for name in loads} for _ in range(2))
        for _ in range(ROUNDS):
            for name, load in loads.items():
                cpu_before, wall_before = time.process_time(), time.perf_counter()
                load()
                cpu[name].append((time.process_time() - cpu_before) / CALLS)
                wall[name].append((time.perf_counter() - wall_before) / CALLS)
    peer = statistics.median(cpu["bare commit"])
    print(f"{'':30}{'CPU µs':>8}{'cost':>8}{'ms a call':>11}{'a second':>10}")
    for name in loads:
        cost, seconds = statistics.median(cpu[name]), statistics.median(wall[name])
        print(
            f"{name:30}{cost * 1e6:8.0f}{cost / peer:7.1f}x{seconds * 1e3:11.2f}{1 / seconds:10.0f}"
        )


if __name__ == "__main__":
    main()
