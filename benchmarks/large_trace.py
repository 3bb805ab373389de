"""A large trace against a small one: what must cost the same, and what may grow in step.

    python benchmarks/large_trace.py [--calls 1000000] [--small 10000] [--keep FOLDER]

Both are written by the gateway's own admission and completion, many calls to a commit, at one call
a second. So the last hour and each run are alike in both, and only the past is longer.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from reachgate import Project
from reachgate.audit import timeline
from reachgate.base.enums import Status, Verdict
from reachgate.base.secrets import Secrets
from reachgate.gateway.pipeline.admit import AdmittedCall, admit
from reachgate.gateway.pipeline.execute import ExecutionResult
from reachgate.gateway.pipeline.prepare import prepare
from reachgate.gateway.pipeline.record import Completion
from reachgate.gateway.runs import new_caller
from reachgate.gateway.runtime.storage import open_store
from reachgate.gateway.transport import CallRequest
from reachgate.store import calls
from reachgate.store.tables import revisions

START = datetime(2027, 1, 1, tzinfo=UTC)
CALLS_PER_RUN, RUNS_PER_COMMIT, AGENTS = 10, 6, 5
ROUNDS = 31

# A child's peak memory starts at its parent's, so a small process stands between.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""
TOOLS = """
tool:
  name: shop
  owner: orders
  adapter: python
  operations:
    get_order:
      action: read
      labels: [pii]
      resources: ["order:{order_id}"]
      parameters: {type: object, properties: {order_id: {type: string}}}
    notify:
      action: write
      parameters: {type: object, properties: {to: {type: string}, text: {type: string}}}
"""
AGENT = """
agent:
  id: agent_%d
  policies:
    - {effect: allow, operation: shop.get_order}
    - {effect: allow, operation: shop.notify, constraints: {to: {from: [shop.get_order]}}}
  limits: [{rate: 600/minute}, {operation: shop.notify, rate: 5/run}]
"""


def conversation(number):
    """Seven reads, two messages, and one that is refused."""
    email = f"customer{number}@shop.example"
    for step in range(7):
        order = {"status": "in transit", "city": "杭州", "email": email, "items": ["A-1", "B-2"]}
        yield "shop.get_order", {"order_id": f"A-{number}-{step}"}, order
    for to in (email, email, "stranger@else.example"):
        yield (
            "shop.notify",
            {"to": to, "text": "Your order is on its way. 您的订单已发货。"},
            "sent",
        )


class Trace:
    def __init__(self, folder, size):
        self.folder, self.size, self.now = folder, size, START
        folder.mkdir(parents=True, exist_ok=True)
        documents = [TOOLS, *(AGENT % number for number in range(AGENTS))]
        (folder / "reachgate.yaml").write_text("---".join(documents), "utf-8")
        self.project, self.secrets = Project.load(folder), Secrets(folder)
        self.store = self._open()

    def _open(self):
        return open_store(self.folder, self.project.policy.settings, self.secrets, lambda: self.now)

    def fill(self):
        with self.store.read() as tx:
            last = calls.latest(tx, calls.Selection(), 1)
        runs = self.size // CALLS_PER_RUN
        start = runs % -RUNS_PER_COMMIT  # The short commit comes first, so that traces end alike.
        for first in () if last else range(start, runs, RUNS_PER_COMMIT):
            self.now = START + timedelta(seconds=first * CALLS_PER_RUN)
            self.store.write(partial(self._write, first=first))
        self.store.close()  # That folds the log into the database.
        self.store = self._open()
        with self.store.read() as tx:
            (newest,) = calls.latest(tx, calls.Selection(), 1)
            (middle,) = calls.latest(tx, calls.Selection(), 1, before=newest.position // 2)
        self.now, self.run_id = newest.at, middle.run_id

    def _write(self, tx, first):
        revisions.keep(tx, self.project.revision, self.project.snapshot)
        for number in range(max(first, 0), first + RUNS_PER_COMMIT):
            caller = new_caller(f"agent_{number % AGENTS}", f"Where is order {number}?", None)
            for name, arguments, result in conversation(number):
                request = CallRequest(caller, name, arguments)
                admitted = admit(tx, prepare(self.project, None, self.secrets, request, False))
                if isinstance(admitted, AdmittedCall):
                    Completion(admitted, ExecutionResult(Status.DONE, result), 0.02).write(tx)

    def open_run(self):
        with self.store.read() as tx:
            return len(list(timeline.steps(tx, timeline.root_run(tx, self.run_id))))

    def last_hours_refusals(self):
        refusals = calls.Selection(disposition=Verdict.DENY, since=self.now - timedelta(hours=1))
        with self.store.read() as tx:
            return len(list(calls.matching(tx, refusals)))

    def command(self, *words):
        """CPU seconds and peak MiB of a command, in a process of its own."""
        command = [sys.executable, "-m", "reachgate", "-C", self.folder, *words]
        seconds, peak = subprocess.check_output([sys.executable, "-c", METER, *command]).split()
        return float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def measure(small, large):
    figures = {}
    for look_up in (Trace.open_run, Trace.last_hours_refusals):
        assert look_up(small) == look_up(large) > 0
        times = {small: [], large: []}
        for _ in range(ROUNDS):
            for trace, taken in times.items():
                started = time.perf_counter()
                look_up(trace)
                taken.append((time.perf_counter() - started) * 1000)
        figures[f"{look_up.__name__}, ms"] = [statistics.median(t) for t in times.values()]
    start_up = min(small.command("trace", "--limit", "1")[0] for _ in range(5))
    for name, words in {
        "backtest": ("backtest", "--fail-on-change", "--fail-on-undetermined"),
        "export": ("trace", "--json"),
    }.items():
        # Most of the small one's time is start-up, so it is taken in the same way.
        used = {small: min(small.command(*words) for _ in range(5)), large: large.command(*words)}
        figures[f"{name}, CPU µs a call"] = [
            (seconds - start_up) / trace.size * 1e6 for trace, (seconds, _) in used.items()
        ]
        figures[f"{name}, peak MiB"] = [peak for _, peak in used.values()]
    figures["bytes stored a call"] = [
        sum(path.stat().st_size for path in trace.folder.glob(".reachgate/reach.db*")) / trace.size
        for trace in (small, large)
    ]
    return figures


def options_for(description):
    parser = argparse.ArgumentParser(description=description.partition("\n")[0])
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--small", type=int, default=10_000)
    parser.add_argument("--keep", type=Path, help="Keep the traces here, and use them again.")
    return parser


@contextlib.contextmanager
def filled(options):
    """The small trace and the large one."""
    os.environ.pop("REACHGATE_DATABASE", None)
    with contextlib.ExitStack() as stack:
        home = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        traces = [Trace(home.resolve() / str(n), n) for n in (options.small, options.calls)]
        for trace in traces:
            print(f"Writing {trace.size:,} calls…", file=sys.stderr)
            trace.fill()
            stack.callback(trace.store.close)
        yield traces


def main():
    parser = options_for(__doc__)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with filled(options) as traces:
        figures = measure(*traces)
    if options.json:
        print(json.dumps(figures))
        return
    print(f"{'':28}{options.small:>12,}{options.calls:>12,}{'ratio':>8}")
    for name, (few, many) in figures.items():
        print(f"{name:28}{few:>12,.1f}{many:>12,.1f}{many / few:>8.2f}")


if __name__ == "__main__":
    main()
