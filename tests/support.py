"""What tests share besides fixtures."""

import atexit
import json
import os
import shutil
import socket
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
ACCEPTANCE = ROOT / "tests" / "acceptance"
SERVERS = ROOT / ".servers"
"""Where `.ci/run` installs the programs that tests start."""
REACHGATE = [sys.executable, "-m", "reachgate"]
_PORTS = range(20_000, 32_768)


def missing(what, install):
    """Skip for lack of a program, and say how to get it. In CI that is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}: {install}")


def program(name, install, *folders):
    """The path of a program, from `folders` or the PATH."""
    places = os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")])
    return shutil.which(name, path=places) or missing(name, install)


def free_port():
    """A port that nothing listens on, and that no other test gets while this process lives.

    It is below the ports that the system hands out, so no `bind` to port 0 and no connection can
    take it before its server starts. A UDP socket of the same number marks it as taken.
    """
    for port in _PORTS:
        mark = socket.socket(type=socket.SOCK_DGRAM)
        try:
            mark.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            mark.close()
        else:
            atexit.register(mark.close)
            return port
    raise OSError("No port is free.")


def eventually(condition, seconds=30):
    """Wait until it gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return value


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def traced(gateway, **selection):
    """The recorded calls, as `trace --json` prints them."""
    from reachgate.store import calls

    with gateway.pipeline.store.read() as tx:
        return [call.fields() for call in calls.matching(tx, calls.Selection(**selection))]


def stored_bytes(folder):
    """All that the store holds, to search for a canary. Close the gateway first."""
    held = [path.read_bytes() for path in (folder / ".reachgate").rglob("*") if path.is_file()]
    if (url := os.environ.get("REACHGATE_DATABASE", "")).startswith("postgresql"):
        import psycopg

        with psycopg.connect(url) as store:
            tables = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
            for (table,) in store.execute(tables).fetchall():
                rows = store.execute(f"SELECT * FROM {table}")
                held += (str(value).encode() for row in rows for value in row)
    return b"".join(held)
