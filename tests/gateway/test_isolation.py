"""No agent stalls another. Each test blocks some costly work, and sees other calls finish."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from reachgate.adapters.python import PythonAdapter
from reachgate.gateway.pipeline import precheck, record, trim
from reachgate.gateway.runtime import concurrency
from reachgate.policy import call as call_module
from reachgate.policy.arguments.normalise import Parameters
from reachgate.policy.limits import Limit
from reachgate.policy.operations import Operation
from reachgate.policy.provenance.search import TextSearch
from reachgate.policy.rules.expressions import Expression
from reachgate.policy.rules.rule import Rule
from reachgate.project import project as project_module
from tests.support import traced

pytestmark = pytest.mark.databases("sqlite")

WAIT = 30
"""Seconds. Only a failing test waits this long."""
PROJECT = """
settings: {max_parallel_calls: 1, max_retries: 0}
tool:
  name: t
  owner: o
  adapter: python
  root: ../files
  operations:
    ping: {action: write}
    work: {action: write}
    slow: {action: write, timeout: 0.05}
    rows: {action: read, trim: {top: 1000}}
    look: {action: read, labels: [private]}
    grep:
      action: read
      resources: ["path:{path}/**"]
      parameters: {properties: {path: {type: string}}}
agent: {id: quiet, policies: [{effect: allow, operation: t.*}]}
---
agent: {id: noisy, policies: [{effect: allow, operation: t.*}, RULES], limits: [LIMITS]}
"""
MANY = [f"value {number}" for number in range(500)]


@pytest.fixture
def open_with(open_gateway, folder, clock):
    (folder.parent / "files").mkdir()

    def open_with(rules="", limits="", **bodies):
        names = "ping", "work", "slow", "rows", "look", "grep"
        functions = {f"t.{name}": bodies.get(name, lambda **_: MANY[:1]) for name in names}
        text = PROJECT.replace("RULES", rules).replace("LIMITS", limits)
        return open_gateway(text, functions=functions, clock=clock)

    return open_with


@pytest.fixture
def blocked(monkeypatch):
    """Within `blocked(owner, name, work)`, `work` has begun and stands still in that function."""

    @contextlib.contextmanager
    def blocked(owner, name, work):
        original, reached, release = getattr(owner, name), threading.Event(), threading.Event()

        def blocking(*args, **kwargs):
            if not reached.is_set():
                reached.set()
                assert release.wait(WAIT), "The other call waited for this one."
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, blocking)
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(work)
            try:
                assert reached.wait(WAIT)
                yield running
                assert not running.done()
            finally:
                release.set()

    return blocked


@pytest.fixture
def release():
    yield (event := threading.Event())
    event.set()


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (Parameters, "normalise"),
        (project_module, "refuse_protected"),
        (call_module, "canonical"),
        (Rule, "unmet"),
        (Operation, "labels"),
        (Limit, "charge"),
    ],
)
def test_large_arguments_hold_up_no_other_agent(open_with, blocked, owner, name):
    gateway = open_with(limits="{rate: 5/minute}")
    noisy, quiet = gateway.run("noisy"), gateway.run("quiet")
    with blocked(owner, name, lambda: noisy.call("t.work", {"items": MANY})) as call:
        assert quiet.call("t.ping").status == "done"
    assert call.result().status == "done"


@pytest.mark.parametrize("by_ticket", [False, True])
@pytest.mark.parametrize(
    ("owner", "name"),
    [(record, "as_json_values"), (trim.Trimmer, "__call__"), (record, "to_json_in_pieces")],
)
def test_a_large_result_holds_up_no_other_agent(open_with, blocked, owner, name, by_ticket):
    gateway = open_with(rows=lambda: MANY)
    noisy, quiet = gateway.run("noisy"), gateway.run("quiet")

    def fetch():
        if by_ticket:
            return noisy.complete(noisy.admit("t.rows").request_id, MANY)
        return noisy.call("t.rows")

    with blocked(owner, name, fetch) as call:
        assert quiet.call("t.ping").status == "done"
    assert call.result().result == MANY


def test_the_files_of_a_big_folder_are_matched_outside_the_lock(open_with, blocked, folder):
    gateway = open_with("{effect: deny, operation: t.grep, resource: 'path:**/*.pem'}")
    for name in [*MANY[:50], "z.pem"]:
        (folder.parent / "files" / name).touch()
    noisy, quiet = gateway.run("noisy"), gateway.run("quiet")
    with blocked(Rule, "touched", lambda: noisy.call("t.grep", {"path": "."})) as call:
        assert quiet.call("t.ping").status == "done"
    assert call.result().reason == "denied_by_rule"


def test_an_expression_with_a_loop_runs_outside_the_lock(open_with, blocked):
    gateway = open_with("{effect: deny, operation: t.work, expr: 'args.n.exists(n, n > 1)'}")
    noisy, quiet = gateway.run("noisy"), gateway.run("quiet")
    with blocked(Expression, "test", lambda: noisy.call("t.work", {"n": [1, 2]})) as call:
        assert quiet.call("t.ping").status == "done"
    assert call.result().reason == "denied_by_rule"
    assert noisy.call("t.work", {"n": [1]}).status == "done"


def test_a_long_conversation_is_searched_outside_the_lock(open_with, blocked):
    gateway = open_with("{effect: ask, operation: t.work, constraints: {to: {from: [request]}}}")
    noisy, quiet = gateway.run("noisy", request="word " * 20_000 + "ann"), gateway.run("quiet")
    with blocked(TextSearch, "finds", lambda: noisy.call("t.work", {"to": "ann"})) as call:
        assert quiet.call("t.ping").status == "done"
    assert call.result().status == "pending"


@pytest.mark.databases()
@pytest.mark.parametrize("quick_seconds", [0, 60])
@pytest.mark.parametrize("change", ["label", "mark", "message", "time", "suspension"])
def test_what_changes_while_the_rules_are_tried_ahead_still_counts(
    open_with, blocked, monkeypatch, clock, change, quick_seconds
):
    monkeypatch.setattr(precheck, "QUICK_SECONDS", quick_seconds)
    hour = (clock.now.hour + 2) % 24
    conditions = [
        "when: {seen: [private]}",
        "when: {after: [{operation: t.rows}]}",
        "constraints: {to: {from: [request]}}",
        f"when: {{hours: '{hour:02}:00-{hour:02}:59'}}",
    ]
    gateway = open_with(", ".join(f"{{effect: deny, operation: t.work, {c}}}" for c in conditions))
    run, arguments = gateway.run("noisy"), {"to": "ann", "items": MANY}
    assert run.call("t.work", arguments).status == "done"
    changes = {
        "label": lambda: run.admit("t.look"),
        "mark": lambda: run.complete(run.admit("t.rows").request_id, 1),
        "message": lambda: run.add_request("ann"),
        "time": lambda: clock.advance(hours=2),
        "suspension": lambda: gateway.suspend("agent", "noisy", by="o"),
    }
    with blocked(Operation, "labels", lambda: run.call("t.work", arguments)) as call:
        changes[change]()
    assert call.result().status == "denied"
    assert [c["status"] for c in traced(gateway) if c["operation"] == "t.work"] == [
        "done",
        "denied",
    ]


def test_a_large_result_is_recorded_although_its_caller_leaves(open_with, blocked):
    gateway = open_with(rows=lambda: MANY)
    run, left, calls = gateway.run("noisy"), threading.Event(), []

    async def call_and_leave():
        calls.append(asyncio.create_task(run.acall("t.rows")))
        await asyncio.wait(calls)
        left.set()
        await asyncio.to_thread(gateway.close)

    with blocked(record, "as_json_values", lambda: asyncio.run(call_and_leave())):
        calls[0].get_loop().call_soon_threadsafe(calls[0].cancel)
        assert left.wait(WAIT)
    assert [call["status"] for call in traced(open_with())] == ["done"]


def test_hung_calls_hold_a_bounded_number_of_threads(open_with, monkeypatch, release):
    monkeypatch.setattr(concurrency, "MAX_CALLER_THREADS", 2)
    monkeypatch.setattr(concurrency, "MAX_TOOL_THREADS", 5)
    begun = threading.Semaphore(0)
    gateway = open_with(slow=lambda: begun.release() or release.wait())
    noisy, quiet = gateway.run("noisy"), gateway.run("quiet")
    assert noisy.call("t.ping").status == "done"

    outcomes = [noisy.call("t.slow") for _ in range(5)]

    assert [outcome.status for outcome in outcomes] == ["unknown"] * 2 + ["failed"] * 3
    assert "earlier calls of it are still running" in outcomes[-1].message
    assert quiet.call("t.slow").status == "unknown"
    assert noisy.call("t.ping").status == "done"
    assert all(begun.acquire(timeout=WAIT) for _ in range(3))
    assert not begun.acquire(blocking=False)


def test_a_thread_counts_only_until_its_function_returns(open_with, monkeypatch):
    monkeypatch.setattr(concurrency, "MAX_CALLER_THREADS", 1)
    gateway = open_with(work=lambda: 1)
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda _: gateway.run("noisy").call("t.work"), range(12)))
    assert {outcome.status for outcome in outcomes} == {"done"}


def test_an_async_function_that_blocks_holds_up_no_other_tool(open_with, blocked):
    class Step:
        def take():
            return 1

    async def work():
        return Step.take()

    gateway = open_with(work=work)
    noisy, quiet = gateway.run("noisy"), gateway.run("quiet")
    with blocked(Step, "take", lambda: noisy.call("t.work")) as call:
        assert quiet.call("t.ping").status == "done"
    assert call.result().result == 1


@pytest.mark.parametrize("caller", ["blocking", "on the gateway's loop", "in an adapter"])
def test_a_tool_that_ignores_cancellation_ends_its_call(open_with, monkeypatch, release, caller):
    async def stubborn(*_):
        while not release.is_set():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(0.01)

    gateway = open_with(slow=stubborn)
    run = gateway.run("noisy")
    run.call("t.ping")
    if caller == "in an adapter":
        monkeypatch.setattr(PythonAdapter, "call", stubborn)
        monkeypatch.setattr(PythonAdapter, "cancels_promptly", False)
    on_loop = gateway.pipeline.loop_thread.block
    outcome = run.call("t.slow") if caller == "blocking" else on_loop(run.acall("t.slow"))
    release.set()
    assert (outcome.status, "timed out" in outcome.message) == ("unknown", True)


def test_a_tool_that_does_not_start_in_time_fails_uncharged(open_with, monkeypatch, release):
    start = PythonAdapter.__init__
    monkeypatch.setattr(PythonAdapter, "__init__", lambda *a: release.wait() and start(*a))
    run = open_with(limits="{rate: 1/minute}").run("noisy")
    outcome = run.call("t.slow")
    release.set()
    assert (outcome.status, "did not start" in outcome.message) == ("failed", True)
    assert run.call("t.ping").status == "done"


def test_the_check_for_a_changed_definition_is_part_of_the_timeout(open_with, monkeypatch):
    async def never(*_):
        await asyncio.Event().wait()

    async def time_left(self, invocation):
        return invocation.timeout

    run = open_with().run("noisy")
    for name, value in {"drifts": True, "changed": never, "call": time_left}.items():
        monkeypatch.setattr(PythonAdapter, name, value)
    run.admit("t.ping")
    outcome = run.call("t.slow")
    assert outcome.status == "failed" or outcome.result < 0.025


@pytest.mark.parametrize("style", ["def", "async def", "async def that blocks"])
def test_a_tool_can_call_the_gateway_in_its_own_run(open_with, monkeypatch, style):
    monkeypatch.setattr(concurrency, "MAX_TOOL_THREADS", 1)

    def plain(n):
        return n and n + run.call("t.work", {"n": n - 1}).result

    async def awaiting(n):
        return n and n + (await run.acall("t.work", {"n": n - 1})).result

    async def blocking(n):
        return plain(n)

    body = {"def": plain, "async def": awaiting}.get(style, blocking)
    run = open_with(work=body).run("noisy")
    assert run.call("t.work", {"n": 4}).result == 10
    assert asyncio.run(run.acall("t.work", {"n": 4})).result == 10


def test_endless_nesting_is_cut_off(open_with):
    def again():
        outcome = run.call("t.work")
        return outcome.result or outcome.message

    run = open_with(work=again).run("noisy")
    assert "more than 32 deep" in run.call("t.work").result


def test_a_run_opened_in_a_coroutine_is_stored_without_the_loops_help(open_with, in_store):
    gateway = open_with()
    gateway.pipeline.provider.close()  # Its polls would wake a writer that nothing else woke.

    async def open_run():
        return gateway.run("noisy").id

    assert [(asyncio.run(open_run()),)] == in_store("SELECT id FROM runs")


@pytest.mark.parametrize(
    ("text", "fits", "too_much"),
    [
        ("size(args.items) > 0", {"items": [1] * 5000}, {"items": [1] * 200_000}),
        (
            "args.items.all(item, item != args.text)",
            {"items": MANY, "text": "x" * 1000},
            {"items": MANY, "text": "x" * 1_000_000},
        ),
    ],
)
def test_an_expression_is_unknown_on_more_than_it_can_read_quickly(clock, text, fits, too_much):
    assert Expression(text).test(fits, {}, clock.now) is True
    assert Expression(text).test(too_much, {}, clock.now) is None


def test_a_generator_runs_within_the_timeout(open_with, release):
    def lines(wait):
        yield "first"
        yield wait and release.wait()

    run = open_with(slow=lines, work=lines).run("noisy")
    assert run.call("t.work", {"wait": False}).result == ["first", False]
    assert run.call("t.slow", {"wait": True}).status == "unknown"
