"""Each page of the console, on a large trace against a small one.

    python benchmarks/console_pages.py [--calls 1000000] [--small 10000] [--postgresql]

The small trace is that of large_trace.py, at one call a second. The large one repeats its rows in
SQL with new ids and later times, which is quick, but leaves chains that do not verify. The figures
are CPU time for one request, in the server and in PostgreSQL, so other work on the machine adds
little. PostgreSQL's is read from Linux's /proc, in steps of 10 ms.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import httpx2
from cluster import server_seconds
from large_trace import Trace
from sqlalchemy import func, literal, select

from reachgate.base.enums import Verdict
from reachgate.store import calls
from reachgate.store.schema import records, runs, search_texts

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests import databases
from tests.server.serving import serving

ROUNDS = 3
PEOPLE = """
settings: {payload_retention: 1000d}  # The server must not prune a trace that is kept.
people: {root: {admin: true}, alice: {groups: [orders]}}
---"""


def repeat(trace, times):
    """Make a trace `times` as long."""
    span = (trace.size + 60) * 10**6
    with trace.store.long_write() as tx:
        [(size, newest)] = tx.rows(select(func.max(records.c.id), func.max(records.c.at)))
        for table, time_of in ((records, "at"), (runs, "opened_at"), (search_texts, "at")):
            for copy in range(1, times):
                shifts = {"at": span, "opened_at": span, "seq": size, "id": size}
                columns = [copied(column, copy, shifts) for column in table.c]
                original = select(*columns).where(table.c[time_of] <= newest)
                tx.run(table.insert().from_select(table.c.keys(), original))
        if not trace.store.dialect.is_local:
            tx.connection.exec_driver_sql(f"SELECT setval('records_id_seq', {size * times})")
        tx.connection.exec_driver_sql(f"UPDATE chains SET seq = seq + {size * times}")
    trace.now += timedelta(microseconds=span * (times - 1))


def copied(column, copy, shifts):
    if column.name in ("request_id", "run_id", "trace_id") or column is runs.c.id:
        prefix = func.substr(column, 1, 4).concat(literal(f"{0x800 + copy:x}"))
        return prefix.concat(func.substr(column, 8))
    return column + shifts[column.name] * copy if column.name in shifts else column


def pages(trace):
    with trace.store.read() as tx:
        (refused,) = calls.latest(tx, calls.Selection(disposition=Verdict.DENY), 1)
    return {
        "overview, an hour": ("root", "?span=hour"),
        "overview, a day": ("root", ""),
        "overview, a week": ("root", "?span=week"),
        "overview, as an owner": ("alice", ""),
        "approvals": ("root", "/approvals"),
        "runs": ("root", "/runs"),
        "runs, of an agent": ("root", "/runs?agent=agent_3"),
        "runs, with refusals": ("root", "/runs?verdict=deny"),
        "runs, none held": ("root", "/runs?verdict=ask"),
        "runs, no such words": ("root", "/runs?q=nowhere"),
        "runs, a common piece": ("root", "/runs?q=订单"),
        "calls": ("root", "/calls"),
        "calls, as an owner": ("alice", "/calls?verdict=deny&agent=agent_3"),
        "calls, no such words": ("root", "/calls?q=nowhere"),
        "calls, a rare piece": ("root", "/calls?q=A-42-3"),
        "calls, a common piece": ("root", "/calls?q=订单"),
        "calls, a piece, as an owner": ("alice", "/calls?q=CUSTOMER7@"),
        "calls, by id": ("root", f"/calls?q={refused.request_id}"),
        "calls, of a run": ("root", f"/calls?run={trace.run_id}&verdict=deny"),
        "calls, of no such user": ("root", "/calls?user=nobody"),
        "history": ("root", "/history"),
        "replay": ("root", f"/runs/{trace.run_id}"),
        "a call": ("root", f"/calls/{refused.request_id}"),
        "a proposed grant": ("root", f"/calls/{refused.request_id}/grant"),
        "matrix": ("root", "/reach"),
        "agents": ("root", "/agents"),
        "an agent": ("root", "/agents/agent_3"),
        "registry": ("root", "/registry"),
        "revisions": ("root", "/revisions"),
    }


def cpu_seconds(postgresql):
    seconds = time.process_time() - time.thread_time()  # This thread is the client.
    return seconds + (server_seconds(postgresql) if postgresql else 0)


@contextlib.contextmanager
def served(trace, postgresql):
    """A function that loads one page, by its name."""
    path = trace.folder / "reachgate.yaml"
    path.write_text(PEOPLE + path.read_text("utf-8"), "utf-8")
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(serving(trace.folder, clock=lambda: trace.now))
        clients, places = {}, pages(trace)
        for name in ("root", "alice"):
            clients[name] = stack.enter_context(httpx2.Client(trust_env=False, timeout=120))
            key = server.key("person", name)
            clients[name].post(f"{server.url}/console/sign-in", data={"key": key})

        def load(page):
            name, place = places[page]
            started = cpu_seconds(postgresql)
            clients[name].get(f"{server.url}/console{place}").raise_for_status()
            return (cpu_seconds(postgresql) - started) * 1000

        yield load


def measure(options, size, postgresql):
    """The milliseconds that each page takes, on a trace of this size."""
    os.environ.pop("REACHGATE_DATABASE", None)
    if postgresql:
        url = os.environ["REACHGATE_DATABASE"] = postgresql.new_database()
    print(f"Writing {size:,} calls…", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        trace = Trace(Path(folder).resolve(), options.small)
        trace.fill()
        with contextlib.closing(trace.store):
            repeat(trace, size // options.small)
            if postgresql:
                postgresql.run(url, "VACUUM ANALYZE")  # As autovacuum would have by then.
            with served(trace, postgresql) as load:
                return {
                    page: statistics.median(load(page) for _ in range(ROUNDS))
                    for page in pages(trace)
                }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--small", type=int, default=10_000)
    parser.add_argument("--postgresql", action="store_true", help="Start one, and use it.")
    options = parser.parse_args()
    with databases.postgresql() if options.postgresql else contextlib.nullcontext() as server:
        few, many = (measure(options, size, server) for size in (options.small, options.calls))
    print(f"{'CPU ms':28}{options.small:>12,}{options.calls:>12,}{'ratio':>8}")
    for page in few:
        print(f"{page:28}{few[page]:>12,.1f}{many[page]:>12,.1f}{many[page] / few[page]:>8.1f}")


if __name__ == "__main__":
    main()
