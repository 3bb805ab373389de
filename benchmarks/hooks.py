"""The time of a hook event, beside Python's own start: `python benchmarks/hooks.py`.

Each event runs the installed command through `sh -c`, as the clients do, and so does the baseline.
"""

import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from reachgate.coding.hooks.control import stop_resident
from reachgate.coding.hooks.entries import hook_settings
from reachgate.coding.hooks.options import HookOptions

PROJECT = """\
settings: {personal: alice}
tool: {name: coding, owner: alice, adapter: coding}
agent: {id: claude, preset: coding}
"""
BASELINE = "python -c pass"
ROUNDS = 101


def events(repository: Path, number: int) -> dict[str, dict[str, object]]:
    def call(name: str, tool: str, id: str, **given: str) -> dict[str, object]:
        use = {"tool_name": tool, "tool_input": given, "tool_use_id": f"{id}{number}"}
        return {"hook_event_name": name, **use, "tool_response": {"stdout": "ok\n" * 100}}

    line = "git status --short && python -m pytest -q tests 2>&1 | tail -20"
    return {
        "a prompt": {"hook_event_name": "UserPromptSubmit", "prompt": "Fix the failing test."},
        "before Read": call("PreToolUse", "Read", "r", file_path=f"{repository}/app.py"),
        "before Bash": call("PreToolUse", "Bash", "b", command=line),
        "after Bash": call("PostToolUse", "Bash", "b", command=line),
        "a held line": call(
            "PreToolUse", "Bash", "h", command=f"git push --force origin b{number}"
        ),
    }


def milliseconds(command: str, event: str) -> float:
    started = time.perf_counter()
    subprocess.run(["sh", "-c", command], input=event, text=True, check=True, capture_output=True)
    return (time.perf_counter() - started) * 1000


def main() -> None:
    times: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as temporary:
        project, repository = Path(temporary, "project"), Path(temporary, "repository")
        project.mkdir()
        (project / "reachgate.yaml").write_text(PROJECT)
        subprocess.run(["git", "init", "--quiet", repository], check=True)
        [group] = hook_settings("claude-code", project, HookOptions())["hooks"]["PreToolUse"]
        hook, python = (
            group["hooks"][0]["command"],
            f"{shlex.quote(sys.executable)} -c pass || exit",
        )
        try:
            for number in range(ROUNDS):
                times[BASELINE].append(milliseconds(python, ""))
                for name, event in events(repository, number).items():
                    common = {"session_id": f"s{number // 20}", "cwd": str(repository)}
                    times[name].append(milliseconds(hook, json.dumps(common | event)))
        finally:
            stop_resident(project)
    times["the first event"] = times["a prompt"][:1]
    bare = statistics.median(times[BASELINE])
    for name, rounds in times.items():
        median = statistics.median(rounds)
        print(f"{name:18} {median:6.1f} ms  {median / bare:5.1f}x")


if __name__ == "__main__":
    main()
