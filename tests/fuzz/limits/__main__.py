"""Run each scenario that standard input names, and print one line of JSON for it."""

import gc
import importlib
import json
import os
import resource
import signal
import sys
import time
import traceback
from pathlib import Path

from reachgate import Gateway
from tests.fuzz.limits import SCENARIOS
from tests.fuzz.limits.scenarios import peak_mib

MEMORY = 3 << 30
CPU_SECONDS = 30
SECONDS = 240
"""The time limit for a scenario that hangs."""
ADAPTERS = ("claude_code", "command", "files", "git", "http", "knowledge", "mcp", "sql")


def warm_up(folder):
    """Each scenario is a fork, and so need not import what has been imported here."""
    for name in ADAPTERS:
        importlib.import_module(f"reachgate.adapters.{name}")
    (folder / "reachgate.yaml").write_text("agent: {id: a}")
    with Gateway.open(folder) as gateway:
        gateway.run("a").call("t.op")
    gc.freeze()


def attempt(name, folder):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.alarm(SECONDS)
    folder.mkdir()
    answers = [str(answer)[:400] for answer in SCENARIOS[name][0](folder)]
    return {"answers": answers, "cpu_seconds": round(time.process_time(), 2), "mib": peak_mib()}


def main(folder):
    warm_up(folder)
    for name in map(str.strip, sys.stdin):
        if (child := os.fork()) == 0:
            try:
                print(json.dumps(attempt(name, folder / name)), flush=True)
            except BaseException:
                print(json.dumps({"error": traceback.format_exc()}), flush=True)
            os._exit(0)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            print(json.dumps({"error": f"it was ended with {status}"}), flush=True)


main(Path(sys.argv[1]).resolve())
