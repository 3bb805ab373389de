"""The wait for the store's lock."""

import contextlib
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

from reachgate import Gateway
from reachgate.store.engine import dialects
from tests.fuzz.limits.scenarios import declare, scenario


def locked(folder):
    """Another connection to the store, which holds its lock until it is closed."""
    other = sqlite3.connect(folder / ".reachgate/reach.db", timeout=60, check_same_thread=False)
    other.execute("BEGIN IMMEDIATE")
    return contextlib.closing(other)


@scenario("30", "done, ran 1", "{'store_unavailable: store unavailable: ", "done, ran 2")
def the_lock_of_the_store(folder):
    """The wait that is to run out is shortened."""
    declare(folder, "python", operations={"op": {"action": "write", "parameters": {}}})
    ran = []
    functions = {"t.op": lambda: ran.append(1)}
    yield dialects.BUSY_SECONDS
    with Gateway.open(folder, functions=functions) as gateway:
        run = gateway.run("a")
        with locked(folder) as other:
            threading.Timer(0.3, other.close).start()
            yield f"{run.call('t.op').status}, ran {len(ran)}"
    dialects.BUSY_SECONDS = 0.05
    with Gateway.open(folder, functions=functions) as gateway, ThreadPoolExecutor(20) as threads:
        run = gateway.run("a")
        with locked(folder):
            yield {f"{o.reason}: {o.message}" for o in threads.map(run.call, ["t.op"] * 20)}
        yield f"{run.call('t.op').status}, ran {len(ran)}"
