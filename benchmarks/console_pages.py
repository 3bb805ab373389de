"""Each page of the console, on a large trace against a small one.

    python benchmarks/console_pages.py [--calls 1000000] [--small 10000] [--keep FOLDER]

The traces are those of large_trace.py, at one call a second, and `--keep` shares them with it. The
figures are the server process's CPU time for one request, so other work on the machine adds little.
"""

import contextlib
import statistics
import sys
import time
from pathlib import Path

import httpx2
from large_trace import filled, options_for

from reachgate.base.enums import Verdict
from reachgate.store import calls

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.server.serving import serving

ROUNDS = 5
PEOPLE = """
settings: {payload_retention: 1000d}  # The server must not prune a trace that is kept.
people: {root: {admin: true}, alice: {groups: [orders]}}
---"""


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
        "calls": ("root", "/calls"),
        "calls, as an owner": ("alice", "/calls?verdict=deny&agent=agent_3"),
        "calls, no such operation": ("root", "/calls?q=nowhere"),
        "replay": ("root", f"/runs/{trace.run_id}"),
        "a call": ("root", f"/calls/{refused.request_id}"),
        "a proposed grant": ("root", f"/calls/{refused.request_id}/grant"),
        "matrix": ("root", "/reach"),
        "agents": ("root", "/agents"),
        "an agent": ("root", "/agents/agent_3"),
        "registry": ("root", "/registry"),
        "revisions": ("root", "/revisions"),
    }


@contextlib.contextmanager
def served(trace):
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
            started = time.process_time() - time.thread_time()  # This thread is the client.
            clients[name].get(f"{server.url}/console{place}").raise_for_status()
            return (time.process_time() - time.thread_time() - started) * 1000

        yield load


def main():
    options = options_for(__doc__).parse_args()
    with filled(options) as traces, contextlib.ExitStack() as stack:
        loaders = [stack.enter_context(served(trace)) for trace in traces]
        print(f"{'CPU ms':28}{options.small:>12,}{options.calls:>12,}{'ratio':>8}")
        for page in pages(traces[0]):
            rounds = [[load(page) for load in loaders] for _ in range(ROUNDS)]
            few, many = map(statistics.median, zip(*rounds, strict=True))
            print(f"{page:28}{few:>12,.1f}{many:>12,.1f}{many / few:>8.1f}", flush=True)


if __name__ == "__main__":
    main()
