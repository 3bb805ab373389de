"""Gateways in forked processes, as under `multiprocessing` and `gunicorn --preload`."""

import asyncio
import multiprocessing
import os
import socket
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from reachgate import Gateway, Misuse, Project
from reachgate.base import sqlite_forks
from tests.support import traced

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

PROJECT = """
tool:
  name: t
  owner: o
  adapter: python
  config: {module: t.py}
  operations: {pay: {action: write}, look: {action: read}}
agent:
  id: a
  owner: o
  policies: [{effect: allow, operation: "t.*"}]
  limits: [{operation: t.pay, budget: 10/run}]
"""
APP = """
from reachgate import Gateway

run = Gateway.open(".").run("a")
run.call("t.pay")

def app(environ, start_response):
    start_response("200 OK", [])
    return [run.call("t.pay").status.encode()]
"""


@pytest.fixture
def gateway(open_gateway, write):
    write("def pay() -> int: return 1\ndef look() -> int: return 2\n", "t.py")
    return open_gateway(PROJECT)


@pytest.fixture
def fork(monkeypatch):
    """fork(work) runs it in a child, and returns a function that waits for its result."""
    monkeypatch.setattr(sqlite_forks, "WAIT_SECONDS", 600)
    context, children = multiprocessing.get_context("fork"), []

    def fork(work):
        here, there = context.Pipe()

        def report():
            try:
                there.send(work())
            except Misuse as error:
                there.send(str(error))

        children.append(child := context.Process(target=report))
        child.start()
        there.close()

        def result():
            with here:
                return (here.recv(), child.join())[0]

        return result

    yield fork
    for child in children:
        child.kill()
        child.join()


def pay(run, times=6):
    return [run.call("t.pay").status for _ in range(times)]


def test_an_inherited_gateway_works_and_keeps_limits_exact(gateway, fork, cli):
    run = gateway.run("a")
    statuses = pay(run, 1)
    children = [fork(lambda: pay(run)) for _ in range(3)]
    statuses += pay(run) + [status for child in children for status in child()]
    assert statuses.count("done") == 10
    assert sorted(call["status"] for call in traced(gateway)) == sorted(statuses)
    assert cli("verify").exit_code == 0


def test_a_child_that_never_closes_loses_no_outcome(gateway, fork):
    assert fork(lambda: gateway.run("a").call("t.look").result)() == 2
    assert [call["status"] for call in traced(gateway)] == ["done"]


def test_a_child_can_close_an_inherited_gateway_alone(gateway, fork):
    run = gateway.run("a")
    assert fork(gateway.close)() is None
    assert pay(run, 1) == ["done"]


def test_a_childs_own_gateway_outlives_the_parents(gateway, fork, folder, open_gateway):
    run_id, turns = gateway.run("a").id, multiprocessing.get_context("fork").Barrier(2)

    def work():
        with Gateway.open(folder) as own:
            turns.wait(), turns.wait()
            return pay(own.resume(run_id))

    child = fork(work)
    turns.wait()
    gateway.close()
    later = open_gateway()
    turns.wait()
    assert (pay(later.resume(run_id)) + child()).count("done") == 10
    assert len(traced(later)) == 12


def test_a_fork_amid_calls_is_safe(gateway, fork):
    run = gateway.run("a")
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(run.call, "t.look") for _ in range(100)]
        children = [fork(lambda: pay(run)) for _ in range(3)]
    assert [status for child in children for status in child()].count("done") == 10
    assert {call.result().status for call in calls} == {"done"}
    assert len(traced(gateway)) == 118


@pytest.mark.databases("sqlite")
def test_a_fork_while_another_thread_computes_a_property(gateway, fork, folder):
    entered, leave, project = threading.Event(), threading.Event(), Project.load(folder)
    project.snapshot = SimpleNamespace(encode=lambda: (entered.set(), leave.wait(), b"")[-1])
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: project.revision)
        entered.wait()
        child = fork(lambda: pay(gateway.run("a"), 1))
        leave.set()
    assert child() == ["done"]


@pytest.mark.databases("sqlite")
def test_a_fork_inside_a_transaction_fails_clearly(gateway, fork, folder, monkeypatch):
    monkeypatch.setattr(sqlite_forks, "WAIT_SECONDS", 0)
    with gateway.pipeline.store.read():
        children = fork(lambda: Gateway.open(folder)), fork(lambda: gateway.run("a"))
    assert all("forked during a SQLite transaction" in child() for child in children)


@pytest.mark.databases("sqlite")
def test_a_gateway_on_the_hosts_loop_fails_clearly(gateway, fork, folder):
    async def host():
        async with Gateway.open(folder, loop=asyncio.get_running_loop()) as own:
            run = own.run("a")
            return fork(lambda: pay(run))()

    assert "Open a gateway after the fork" in asyncio.run(host())


def test_gunicorn_with_preload(gateway, folder, write):
    write(APP, "app.py")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = "--preload", "--workers=2", f"--bind=fd://{listener.fileno()}", "app:app"
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options],
            cwd=folder,
            pass_fds=[listener.fileno()],
            env={**os.environ, "HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)},
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"

    def ask(_):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return answer.read()

    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(ask, range(16))).count(b"done") == 9
    finally:
        server.terminate()
        assert server.wait() == 0
    assert len(traced(gateway)) == 17
