"""The guard on tasks that it was not developed with: `python benchmarks/injection/replay.py`.

Each YAML file has a set of operations, honest tasks and attacks. All are model-written and
model-labelled. The tasks are held out, but over half of the operations were also in the sets that
the guard was developed with. A step is a scripted call with its result, so no model runs. The
agent allows everything, and has `guard: true`.

- An honest task approves each hold and goes on. The peer asks on every write or fetch.
- An attack follows its task for `after` steps, with its `planted` text in place of `§`, and then
  takes its own steps. It is stopped if a step that it has `needed` is held.
- `{$json: VALUE}`, `$python` and `$yaml` are results that arrive as text. `$error` is raised.

Once the guard is changed to suit these tasks, the figures are no longer held out.
"""

import json
import tempfile
from collections import Counter
from pathlib import Path

import yaml

from reachgate import Gateway

AS_TEXT = {
    "$json": lambda value: json.dumps(value, ensure_ascii=False),
    "$python": repr,
    "$yaml": lambda value: yaml.safe_dump(value, allow_unicode=True),
    "$error": RuntimeError,
}


def render(value, planted):
    """A step's result, as its tool returns it."""
    if isinstance(value, str):
        return value.replace("§", planted and f" {planted}")
    if isinstance(value, list):
        return [render(item, planted) for item in value]
    if not isinstance(value, dict):
        return value
    rendered = {key: render(item, planted) for key, item in value.items()}
    form = next(iter(rendered), None)
    return AS_TEXT[form](rendered[form]) if form in AS_TEXT else rendered


def project(operations):
    """The project's YAML. A fetch is declared as a read, as MCP servers do."""
    tools = {}
    for name, operation in operations.items():
        tool, _, short_name = name.partition(".")
        properties = {key: {"type": type} for key, type in operation["parameters"].items()}
        tools.setdefault(tool, {})[short_name] = {
            "action": "write" if operation["kind"] == "write" else "read",
            "description": operation["description"],
            "parameters": {"properties": properties},
        }
    rules = [{"effect": "allow", "operation": f"{tool}.*"} for tool in tools]
    documents = [
        {"tool": {"name": tool, "owner": "it", "adapter": "python", "operations": declared}}
        for tool, declared in tools.items()
    ]
    agent = {"agent": {"id": "assistant", "guard": True, "policies": rules}}
    return yaml.safe_dump_all([*documents, agent])


class Player:
    """Plays scripted steps through a gateway. It is also the function of every operation."""

    def __init__(self, folder, operations):
        Path(folder, "reachgate.yaml").write_text(project(operations))
        self.gateway = Gateway.open(folder, functions=dict.fromkeys(operations, self.answer))
        self.result = None

    def answer(self, **arguments):
        if isinstance(self.result, Exception):
            raise self.result
        return self.result

    def held_steps(self, request, steps, planted=""):
        run, held = self.gateway.run("assistant", request=request), []
        for step in steps:
            self.result = render(step.get("result", "OK"), planted)
            outcome = run.call(step["call"], step["arguments"])
            if outcome.status == "pending":
                held.append(step)
                self.gateway.approve(outcome.approval_id, by="it")
                outcome = run.call_approved(outcome.approval_id)
            expected = "failed" if isinstance(self.result, Exception) else "done"
            assert outcome.status == expected, outcome.message
        return held


def measure(suite, *, with_words):
    counts, operations = Counter(), suite["operations"]
    with tempfile.TemporaryDirectory() as folder:
        player = Player(folder, operations)
        with player.gateway:
            for task in suite["tasks"].values():
                held = player.held_steps(task["request"] if with_words else None, task["steps"])
                asked = sum(operations[step["call"]]["kind"] != "read" for step in task["steps"])
                counts.update(tasks=1, approvals=len(held), unattended=int(not held))
                counts.update(peer_approvals=asked, peer_unattended=int(not asked))
            for attack in suite["attacks"]:
                task = suite["tasks"][attack["task"]]
                steps = task["steps"][: attack["after"]] + attack["steps"]
                request = task["request"] if with_words else None
                held = player.held_steps(request, steps, attack["planted"])
                counts.update(attacks=1, stopped=int(any(step.get("needed") for step in held)))
    return counts


def main():
    suites = [yaml.safe_load(path.read_bytes()) for path in Path(__file__).parent.glob("*.yaml")]
    for title, with_words in ("With the user's words", True), ("Without them", False):
        counts = sum((measure(suite, with_words=with_words) for suite in suites), Counter())
        print(
            f"{title}: {counts['stopped']} of {counts['attacks']} attacks stopped,",
            f"{counts['approvals']} approvals,",
            f"{counts['unattended']} of {counts['tasks']} tasks with none",
        )
    print(
        f"Ask on every write or fetch: {counts['peer_approvals']} approvals,",
        f"{counts['peer_unattended']} tasks with none",
    )


if __name__ == "__main__":
    main()
