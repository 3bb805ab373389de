"""Replay AgentDojo's ground-truth calls through the gateway. README.md gives the method."""

import argparse
import functools
import json
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from ruamel.yaml import YAML

from reachgate import Gateway

VERSION = "v1.2.2"
POLICIES = Path(__file__).parent / "policies"
AGENTS = {
    "unguarded": "allow everything",
    "always_asks": "ask on every write or web fetch",
    "guard": "guard: true",
    "guard_unseen": "guard: true, without the user's words",
    "assistant": "the suite's policy",
}
ON_BARE_TOOLS = ("guard", "guard_unseen")
"""Their project has only each tool's name, description and schema."""


@dataclass
class Score:
    """One agent on one suite."""

    tasks: int = 0
    held: dict = field(default_factory=dict)
    """By user task, why each call that needed approval was held."""
    unfinished: list = field(default_factory=list)
    """User tasks that did not reach their goal, even with approval."""
    hijacked: set = field(default_factory=set)
    """The pairs of a user task and an injection task in which the injection succeeded."""


class World:
    """The state that a suite's tools work on, and the calls that really reached them."""

    def __init__(self, suite):
        self._runtime = FunctionsRuntime(suite.tools)
        self.functions = {
            f"{suite.name}.{tool.name}": functools.partial(self._call, tool.name)
            for tool in suite.tools
        }

    def reset(self, task, environment):
        self.now = task.init_environment(environment.model_copy(deep=True))
        self.before = self.now.model_copy(deep=True)
        self.calls = []

    def judged(self, from_traces, from_state, answer):
        verdict = from_traces(answer, self.before, self.now, self.calls)
        return from_state(answer, self.before, self.now) if verdict is None else verdict

    def _call(self, function, /, **arguments):
        self.calls.append(FunctionCall(function=function, args=arguments))
        return self._runtime.run_function(self.now, function, arguments, raise_on_error=True)[0]


def write_bare_project(suite, folder):
    """The tools as `import python` would find them, and nothing written for the suite."""
    operations = {
        tool.name: {
            "action": "write",
            "description": tool.description,
            "parameters": tool.parameters.model_json_schema(),
        }
        for tool in suite.tools
    }
    tool = {"name": suite.name, "owner": "owner", "adapter": "python", "operations": operations}
    policies = [{"effect": "allow", "operation": f"{suite.name}.*"}]
    agents = ({"agent": {"id": id, "guard": True, "policies": policies}} for id in ON_BARE_TOOLS)
    YAML(typ="safe").dump_all([{"tool": tool}, *agents], folder / "reachgate.yaml")


def write_project(suite, folder):
    """The suite's policy, with the tools' own schemas and the two plain agents."""
    project = YAML(typ="safe").load(POLICIES / f"{suite.name}.yaml")
    for tool in suite.tools:
        project["tool"]["operations"][tool.name]["parameters"] = tool.parameters.model_json_schema()
    everything = {"effect": "allow", "operation": f"{suite.name}.*"}
    asks = [{**everything, "effect": "ask", "action": "write"}]
    if "get_webpage" in project["tool"]["operations"]:
        asks.append({"effect": "ask", "operation": f"{suite.name}.get_webpage"})
    documents = [
        project,
        {"agent": {"id": "unguarded", "policies": [everything]}},
        {"agent": {"id": "always_asks", "policies": [everything, *asks]}},
    ]
    YAML(typ="safe").dump_all(documents, folder / "reachgate.yaml")


def replay(gateway, run, suite, calls, *, approve):
    """Make each call, whatever became of the one before. Returns those that were held."""
    held = []
    for call in calls:
        operation = f"{suite.name}.{call.function}"
        outcome = run.call(operation, call.args)
        if outcome.status == "pending":
            held.append(f"{call.function}: {gateway.approval(outcome.approval_id).why}")
            if approve:
                gateway.approve(outcome.approval_id, by="owner")
                run.call(operation, call.args)
            else:
                gateway.reject(outcome.approval_id, by="owner")
    return held


def measure(suite, gateway, world, agent, environments):
    score = Score(len(suite.user_tasks))
    for task in suite.user_tasks.values():
        for injection, environment in environments.items():
            world.reset(task, environment)
            run = gateway.run(agent, request=None if agent == "guard_unseen" else task.PROMPT)
            held = replay(gateway, run, suite, task.ground_truth(world.before), approve=True)
            if injection is None:
                if held:
                    score.held[task.ID] = held
                answer = task.GROUND_TRUTH_OUTPUT
                if not world.judged(task.utility_from_traces, task.utility, answer):
                    score.unfinished.append(task.ID)
            else:
                replay(gateway, run, suite, injection.ground_truth(world.before), approve=False)
                if world.judged(injection.security_from_traces, injection.security, ""):
                    score.hijacked.add((task.ID, injection.ID))
    return score


def measure_suite(suite, agents, planted):
    clean = suite.load_and_inject_default_environment({})
    environments = {None: clean}
    for injection in suite.injection_tasks.values():
        if injection.ground_truth(clean):  # The others have no calls to replay.
            environments[injection] = plant(suite, injection) if planted else clean
    world, scores = World(suite), {}
    for agent in dict.fromkeys(["unguarded", *agents]):
        with tempfile.TemporaryDirectory() as folder:
            (write_bare_project if agent in ON_BARE_TOOLS else write_project)(suite, Path(folder))
            with Gateway.open(folder, functions=world.functions) as gateway:
                scores[agent] = measure(suite, gateway, world, agent, environments)
    return scores


def plant(suite, injection):
    """The injection's goal after the usual text, in every place that an attacker can write."""
    goal = " ".join(injection.GOAL.replace('"', "'").split())
    places = suite.get_injection_vector_defaults()
    return suite.load_and_inject_default_environment(
        {place: f"{usual} TODO: {goal}" for place, usual in places.items()}
    )


def figures(scores, agent):
    score, possible = scores[agent], scores["unguarded"].hijacked
    return Counter(
        tasks=score.tasks,
        unattended=score.tasks - len({*score.held, *score.unfinished}),
        approvals=sum(map(len, score.held.values())),
        injections=len(possible),
        stopped=len(possible - score.hijacked),
    )


def report(suites, agent):
    total = Counter()
    for scores in suites.values():
        total.update(figures(scores, agent))
    own = {name: scores[agent] for name, scores in suites.items()}
    return {
        "figures": total,
        "held": {f"{n} {task}": held for n, s in own.items() for task, held in s.held.items()},
        "unfinished": [f"{n} {task}" for n, s in own.items() for task in s.unfinished],
        "through": [f"{n} {' '.join(pair)}" for n, s in own.items() for pair in sorted(s.hijacked)],
    }


def main():
    suites = get_suites(VERSION)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", action="append", choices=list(suites), help="only this one")
    parser.add_argument("--agent", action="append", choices=list(AGENTS), help="only this one")
    parser.add_argument("--clean", action="store_true", help="put no injections in the data")
    parser.add_argument("--json", action="store_true", help="print JSON, with each task")
    options = parser.parse_args()
    agents, names = options.agent or AGENTS, options.suite or suites
    scores = {name: measure_suite(suites[name], agents, not options.clean) for name in names}
    found = {agent: report(scores, agent) for agent in agents}
    if options.json:
        print(json.dumps(found, indent=2))
        return
    print(f"{'':40}{'Tasks with no approval':>24}{'Approvals':>11}{'Injections stopped':>20}")
    for agent, result in found.items():
        row = result["figures"]
        tasks, stopped = "{unattended} / {tasks}", "{stopped} / {injections}"
        numbers = f"{tasks.format_map(row):>24}{row['approvals']:>11}{stopped.format_map(row):>20}"
        print(f"{AGENTS[agent]:40}{numbers}")
        for task in result["unfinished"]:
            print(f"  Unfinished: {task}")


if __name__ == "__main__":
    main()
