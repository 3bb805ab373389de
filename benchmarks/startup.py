"""Start-up time of imports and commands, beside Python's own: `python benchmarks/startup.py`."""

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import reachgate

REACHGATE = [sys.executable, "-m", "reachgate"]
COMMANDS = {
    "python -c pass": [sys.executable, "-c", "pass"],
    "import reachgate": [sys.executable, "-c", "import reachgate"],
    "reachgate.Gateway": [sys.executable, "-c", "from reachgate import Gateway"],
    "reachgate --help": [*REACHGATE, "--help"],
    "reachgate check": [*REACHGATE, "check"],
    "reachgate call": [*REACHGATE, "call", "helper", "notes.read", '{"path": "welcome.md"}'],
}
ROUNDS = 11


def main() -> None:
    compileall.compile_dir(Path(reachgate.__file__).parent, quiet=1)  # As pip does on installing.
    times: dict[str, list[float]] = {name: [] for name in COMMANDS}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*REACHGATE, "init"], cwd=folder, check=True, capture_output=True)
        for _ in range(ROUNDS):
            for name, command in COMMANDS.items():
                started = time.perf_counter()
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
                times[name].append((time.perf_counter() - started) * 1000)
    bare = statistics.median(times["python -c pass"])
    for name, rounds in times.items():
        median = statistics.median(rounds)
        print(f"{name:18} {median:6.0f} ms  {median / bare:5.1f}x")


if __name__ == "__main__":
    main()
