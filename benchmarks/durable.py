"""The whole embedded call, against a bare durable SQLite commit: `python benchmarks/durable.py`.

The peer inserts one row of the size of a record and commits it, in WAL mode with a full flush, on
the same disk. The governed call normalises, decides, records and runs a function that does nothing.
Concurrent callers have an event loop of their own; or share the gateway's, as in a server and with
`Gateway.open(loop=…)`.
"""

import asyncio
import sqlite3
import statistics
import tempfile
import time
from pathlib import Path

from reachgate import Gateway

CALLS, CALLERS, ROUNDS = 640, 32, 9
PROJECT = """
tool:
  name: shop
  owner: it
  adapter: python
  operations:
    get: {action: read, parameters: &order {properties: {order: {type: string}}}}
    put: {action: write, parameters: *order}
agent:
  id: clerk
  policies: [{effect: allow, operation: shop.*, constraints: {order: {glob: A-*}}}]
"""
ARGUMENTS = {"order": "A-1"}


async def nothing(order):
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

    return calls


def together(gateway, operation, on_loop=asyncio.run):
    runs = [gateway.run("clerk") for _ in range(CALLERS)]

    async def caller(run):
        for _ in range(CALLS // CALLERS):
            assert (await run.acall(operation, ARGUMENTS)).status == "done"

    async def callers():
        await asyncio.gather(*map(caller, runs))

    return lambda: on_loop(callers())


def main():
    with tempfile.TemporaryDirectory(dir=".") as name:  # /tmp is often not a disk.
        folder = Path(name)
        (folder / "reachgate.yaml").write_text(PROJECT)
        with Gateway.open(folder, functions={"shop.get": nothing, "shop.put": nothing}) as gateway:
            loads = {
                "bare commit": bare(folder),
                "one caller, read": alone(gateway, "shop.get"),
                "one caller, write": alone(gateway, "shop.put"),
                f"{CALLERS} callers, read": together(gateway, "shop.get"),
                f"{CALLERS} callers, write": together(gateway, "shop.put"),
                "same loop, read": together(
                    gateway, "shop.get", gateway.pipeline.loop_thread.block
                ),
                "same loop, write": together(
                    gateway, "shop.put", gateway.pipeline.loop_thread.block
                ),
            }
            times = {name: [] for name in loads}
            for _ in range(ROUNDS):
                for name, load in loads.items():
                    started = time.perf_counter()
                    load()
                    gateway.pipeline.store.flush()
                    times[name].append((time.perf_counter() - started) / CALLS)
    peer = statistics.median(times["bare commit"])
    print(f"{'':20}{'ms a call':>10}{'a second':>10}{'cost':>8}{'rate':>8}")
    for name, rounds in times.items():
        cost = statistics.median(rounds)
        print(f"{name:20}{cost * 1000:10.2f}{1 / cost:10.0f}{cost / peer:7.1f}x{peer / cost:7.2f}x")


if __name__ == "__main__":
    main()
