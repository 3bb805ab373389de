"""Helpers for writing scenarios."""

import contextlib
import json
import resource

from reachgate import Gateway

KIB, MIB = 1 << 10, 1 << 20
FAR = 64 << 30
"""A size in bytes that is many times the cap on memory."""
SCENARIOS = {}


def scenario(*expected):
    """Register a scenario. Each answer that it yields must contain its expected text."""

    def register(function):
        assert function.__name__ not in SCENARIOS
        SCENARIOS[function.__name__] = function, expected
        return function

    return register


def nested(levels, inner=1):
    for _ in range(levels):
        inner = {"a": inner}
    return inner


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def within(mib, work):
    """Return the result of `work`, or a complaint if peak memory grew by more than `mib`."""
    before = peak_mib()
    answer = work()
    return answer if (grown := peak_mib() - before) <= mib else f"it took {grown} MiB"


def sparse_file(path, size, start=b""):
    """Create a sparse file: after `start`, it is all NUL."""
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def declare(folder, adapter, rules=(), settings=None, **tool):
    """Write a project where the agent `a` may use all of the tool `t`, with a long timeout."""
    project = {
        "settings": {"function_timeout": "10m", **(settings or {})},
        "tool": {"name": "t", "owner": "o", "adapter": adapter, **tool},
        "agent": {"id": "a", "policies": [{"effect": "allow", "operation": "t.*"}, *rules]},
    }
    (folder / "reachgate.yaml").write_text(json.dumps(project))


@contextlib.contextmanager
def calling(folder, adapter, rules=(), **keys):
    """Yield call(operation, show, **arguments), which gives `show(result)` or the message."""
    declare(folder, adapter, rules, **keys)
    with Gateway.open(folder) as gateway:
        run = gateway.run("a")

        def call(operation, show=str, **arguments):
            outcome = run.call(f"t.{operation}", arguments)
            return f"{outcome.status}: {outcome.message or show(outcome.result)}"

        yield call


def counted(key):
    """Return a `show` that counts the items under `key`, and says if more were left out."""
    return lambda result: f"{len(result[key])} {'and more' if result['truncated'] else 'in all'}"
