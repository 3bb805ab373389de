"""Two gateways on one PostgreSQL: `python benchmarks/cluster.py` (Linux, with the dev extra).

It starts its own PostgreSQL, which flushes every commit, and its own Redis. The tool is a plain
`def` function that writes nothing, so a call is two durable commits. The rounds of all cases are
interleaved, and the medians are reported.

First comes one gateway's CPU time for a call, alone and with 16 agents, as a multiple of a bare
insert's. That insert is a prepared statement, sent straight through libpq. The time is given for
the client and the server together, and for the client alone.

Then two gateways run, each a process with 16 callers:

- calls a second, beside as many threads that commit one bare row each;
- lock waits: those of over a millisecond, which the server logs. One agent on both gateways shows
  that they would be seen;
- CPU for a call, in the gateways and in PostgreSQL, and the bytes that it leaves in the database;
- one `rate_limit` that all agents share, with and without Redis, with few calls in its window and
  with many.
"""

import argparse
import asyncio
import contextlib
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import psycopg

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests import databases

GATEWAYS, CALLERS, CROWD = 2, 16, 50_000
TOOL = """
settings: {max_parallel_calls: 100}
tool:
  name: crm
  owner: it
  adapter: python
  operations:
    note: &write
      action: write
      resources: ["customer:{customer}"]
      parameters: {type: object, properties: {customer: {type: string}, text: {type: string}}}
    sms: {<<: *write, rate_limit: 10000000/day}
    mail: {<<: *write, rate_limit: 10000000/hour}
"""
AGENT = """
agent:
  id: agent%d
  policies: [{effect: allow, operation: crm.*}]
  limits: [{operation: crm.*, budget: 100000000/month}]
"""
ARGUMENTS = {"customer": "c-1042", "text": "Called back about the invoice. " * 5}
RESULT = {"id": 7, "history": ["A line of the result, fifty characters in length."] * 19}
CASES = {  # The operation, whether all are one agent, and whether Redis is used.
    "unrelated agents": ("crm.note", False, False),
    "one agent": ("crm.note", True, False),
    "shared limit": ("crm.sms", False, False),
    "shared limit, Redis": ("crm.sms", False, True),
    f"shared, {CROWD:,} in window": ("crm.mail", False, False),
    f"shared, {CROWD:,} in window, Redis": ("crm.mail", False, True),
}
_opened = {}


def _tool(**arguments):
    return RESULT


def work(folder, redis, number, case, calls, callers=CALLERS):
    """In a gateway's process. Returns its CPU seconds."""
    from reachgate import Gateway

    operation, as_one, with_redis = CASES[case]
    if with_redis not in _opened:
        os.environ["REACHGATE_REDIS"] = redis if with_redis else ""
        functions = {f"crm.{name}": _tool for name in ("note", "sms", "mail")}
        gateway = Gateway.open(folder, functions=functions)
        own = [gateway.run(f"agent{number * CALLERS + n}") for n in range(CALLERS)]
        _opened[with_redis] = gateway, own, [gateway.run("agent0") for _ in own]
    gateway, own, same = _opened[with_redis]

    async def caller(run):
        for _ in range(calls):
            outcome = await run.acall(operation, ARGUMENTS)
            assert outcome.status == "done", outcome

    async def all_callers():
        await asyncio.gather(*map(caller, (same if as_one else own)[:callers]))

    began = time.process_time()
    gateway.pipeline.loop_thread.block(all_callers())
    assert not (with_redis and gateway.pipeline.store.redis.fault), (
        gateway.pipeline.store.redis.fault
    )
    return time.process_time() - began


def close():
    for gateway, *_ in _opened.values():
        gateway.close()


def insert(url, commits):
    """Commit bare rows, one at a time. Returns this thread's CPU seconds."""
    with psycopg.connect(url, autocommit=True) as connection:
        libpq, row = connection.pgconn, [b"x" * 500]
        libpq.prepare(b"insert", b"INSERT INTO bare.rows VALUES ($1)")
        began = time.thread_time()
        for _ in range(commits):
            assert libpq.exec_prepared(b"insert", row).command_tuples == 1
        return time.thread_time() - began


def bare(url, commits):
    began = time.perf_counter()
    with ThreadPoolExecutor(CALLERS) as threads:
        list(threads.map(insert, [url] * CALLERS, [commits] * CALLERS))
    return CALLERS * commits / (time.perf_counter() - began)


def server_seconds(server):
    """The CPU time of the postmaster and its children, including those that have ended."""
    pid = server.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    ticks = 0
    for each in [pid, *children]:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            ticks += sum(map(int, Path(f"/proc/{each}/stat").read_text().split()[13:17]))
    return ticks / os.sysconf("SC_CLK_TCK")


def compare_cpu(server, url, one_gateway, rounds):
    """`one_gateway(calls, callers)` returns the gateway's CPU seconds."""
    loads = {
        "bare insert": (lambda: insert(url, 2000), 2000),
        "write, alone": (lambda: one_gateway(400, 1), 400),
        f"write, {CALLERS} agents": (lambda: one_gateway(50, CALLERS), 50 * CALLERS),
    }
    figures = defaultdict(list)
    for _ in range(rounds):
        for name, (load, calls) in loads.items():
            before = server_seconds(server)
            client = load()
            figures[name].append(
                [(client + server_seconds(server) - before) / calls, client / calls]
            )
    medians = {
        name: [*map(statistics.median, zip(*rows, strict=True))] for name, rows in figures.items()
    }
    peer, peer_client = medians["bare insert"]
    for name, (both, client) in medians.items():
        print(
            f"{name:35} CPU {both * 1e6:6,.0f} µs ({both / peer:4.1f}x), "
            f"in the client {client * 1e6:6,.0f} µs ({client / peer_client:4.1f}x)"
        )


def sizes(server, url):
    size = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE relname"
    wal = "SELECT pg_current_wal_lsn() - '0/0'"
    query = f"SELECT ({size} = 'records'), ({size} = 'payloads'), ({wal})"
    return list(map(int, server.run(url, query)[0]))


def measure(server, url, drive, rounds, calls):
    figures, total = defaultdict(list), GATEWAYS * CALLERS * calls
    for _ in range(rounds):
        figures["bare"].append([bare(url, calls * 10)])
        for case in CASES:
            drive(case, 1)  # Redis's copy of a window is made anew after a case without it.
            waits, cpu = server.log().count("still waiting"), server_seconds(server)
            began = time.perf_counter()
            ours = drive(case, calls)
            rate, theirs = total / (time.perf_counter() - began), server_seconds(server) - cpu
            waits = server.log().count("still waiting") - waits
            figures[case].append([rate, ours / total * 1000, theirs / total * 1000, waits])
    [peer] = map(statistics.median, zip(*figures.pop("bare"), strict=True))
    print(f"{'bare commits':35} {peer:6,.0f}/s")
    for case, found in figures.items():
        rate, ours, theirs, _ = map(statistics.median, zip(*found, strict=True))
        print(
            f"{case:35} {rate:6,.0f}/s ({rate / peer:.3f}x)  CPU {ours:.2f} + {theirs:.2f} ms"
            f"  {sum(each[3] for each in found):5,} lock waits in {total * rounds:,} calls"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--calls", type=int, default=15, help="by each caller, in each round")
    options, spawn = parser.parse_args(), multiprocessing.get_context("spawn")
    with (
        databases.postgresql(durable=True) as server,
        databases.redis() as redis,
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn) as first,
        ProcessPoolExecutor(1, spawn) as second,
    ):
        url = server.new_database()
        os.environ.update(REACHGATE_DATABASE=url, REACHGATE_CHAIN_KEY=os.urandom(32).hex())
        agents = (AGENT % number for number in range(GATEWAYS * CALLERS))
        Path(folder, "reachgate.yaml").write_text("---".join([TOOL, *agents]))
        settings = ("log_lock_waits = on", "deadlock_timeout = '1ms'")
        server.run(url, *(f"ALTER SYSTEM SET {s}" for s in settings), "SELECT pg_reload_conf()")
        server.run(url, "CREATE SCHEMA bare CREATE TABLE rows (body text)")

        def drive(case, calls):
            pools = enumerate((first, second))
            going = [pool.submit(work, folder, redis.url, n, case, calls) for n, pool in pools]
            return sum(gateway.result() for gateway in going)

        def one_gateway(calls, callers):
            case = "unrelated agents"
            return first.submit(work, folder, redis.url, 0, case, calls, callers).result()

        one_gateway(5, CALLERS)
        compare_cpu(server, url, one_gateway, options.rounds)
        for case in CASES:
            drive(case, 1)
        crowd = (
            "INSERT INTO hits SELECT key, expires_at + n, 'earlier' || n, operation FROM (SELECT * "
            f"FROM hits WHERE operation = 'crm.mail' LIMIT 1) one, generate_series(1, {CROWD}) n"
        )
        server.run(url, crowd, "DELETE FROM window_counts", "VACUUM ANALYZE hits")
        measure(server, url, drive, options.rounds, options.calls)

        before, calls = sizes(server, url), options.calls * 5
        drive("unrelated agents", calls)
        grown = zip(sizes(server, url), before, strict=True)
        each = [(new - old) / (GATEWAYS * CALLERS * calls) for new, old in grown]
        print(
            "bytes for a call: {:,.0f} of records, {:,.0f} of result, {:,.0f} of WAL".format(*each)
        )
        for pool in first, second:
            pool.submit(close).result()


if __name__ == "__main__":
    main()
