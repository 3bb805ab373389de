"""`who-can`, `diff` and `matrix` on a large project, beside loading it.

python benchmarks/analysis.py [OPERATIONS [AGENTS]]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PER_TOOL = 25
PARAMETERS = {
    "required": ["id"],
    "properties": {"id": {"type": "string"}, "amount": {"type": "number"}},
}


def write_project(folder: Path, tools: int, agents: int, maximum: int) -> Path:
    """Each agent reads three tools and has one write. One tool in ten gives a label."""
    for kind in ("tools", "agents"):
        (folder / kind).mkdir(parents=True)
    (folder / "reachgate.yaml").write_text("settings: {}\n")
    for number in range(tools):
        operations = {
            f"op{n}": {
                "action": "read" if n % 2 else "write",
                "resources": ["record:{id}"],
                "parameters": PARAMETERS,
                "labels": ["pii"] * (n == 1 and number % 10 == 0),
            }
            for n in range(PER_TOOL)
        }
        tool = {"name": f"t{number}", "owner": "it", "adapter": "python", "operations": operations}
        (folder / f"tools/t{number}.yaml").write_text(json.dumps({"tool": tool}))
    for number in range(agents):
        reads = [f"t{(number + n) % tools}.*" for n in range(3)]
        rules: list[object] = [{"effect": "allow", "operation": r, "action": "read"} for r in reads]
        limit = {"amount": {"max": 100 if number else maximum}}
        rules += [{"effect": "allow", "operation": f"t{number % tools}.op0", "constraints": limit}]
        agent = {"id": f"a{number}", "policies": rules}
        (folder / f"agents/a{number}.yaml").write_text(json.dumps({"agent": agent}))
    return folder


def measure(folder: Path, *words: str) -> tuple[float, float]:
    """The CPU seconds of one command, and its peak memory in MiB (as Linux reports it)."""
    command = [sys.executable, "-m", "reachgate", "-C", str(folder), *words]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"reachgate {' '.join(words)} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(operations: int = 5000, agents: int = 1000) -> None:
    with tempfile.TemporaryDirectory() as top:
        old, new = (
            write_project(Path(top, name), operations // PER_TOOL, agents, maximum)
            for name, maximum in (("old", 100), ("new", 200))
        )
        commands = {
            "check": ["check"],
            "who-can OPERATION": ["who-can", "t3.op1"],
            "who-can RESOURCE": ["who-can", "record:7"],
            "diff (loads two)": ["diff", str(old), str(new)],
            "matrix": ["matrix"],
            "matrix --json": ["matrix", "--json"],
        }
        results = {name: measure(old, *words) for name, words in commands.items()}
    print(f"{operations:,} operations, {agents:,} agents")
    load_time, load_memory = results["check"]
    for name, (seconds, memory) in results.items():
        time = f"{seconds:5.1f} s {seconds / load_time:4.1f}x"
        print(f"{name:18} {time}  {memory:5.0f} MiB {memory / load_memory:4.1f}x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
