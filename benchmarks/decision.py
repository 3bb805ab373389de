"""One decision, validation included, against cedarpy: `python benchmarks/decision.py`.

Both engines get the same rules, ten for each agent: either an allow and a deny for each of five
operations, or two allows. Half of the calls are refused, and ours include writing the message.
Ours are for an `http` tool, and for a `python` tool, whose arguments are also checked on disk for
paths to protected files.

Cedar gets its fastest forms. It has one parsed policy set for each agent and operation, parsed
entities, ids as dicts, requests that are built beforehand with their context already as JSON, and
no argument validation. It is timed call by call, and with one batch for each policy set, which a
gateway could not use as its calls come one at a time.
"""

import collections
import copy
import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cedarpy
import yaml

from reachgate import Project

OPERATIONS = [f"search{number}" for number in range(5)]
CALLS, ROUNDS = 2000, 15
SCHEMA = {
    "type": "object",
    "required": ["keyword", "branch"],
    "properties": {
        "keyword": {"type": "string"},
        "branch": {"type": "string"},
        "limit": {"type": "integer", "default": 20},
    },
}
ADAPTERS = ("http", "python")
SIZES = (10, 10_000)
POLICIES = {  # The second rule of each operation, as ours and as Cedar's.
    "allow and deny": (
        {"effect": "deny", "constraints": {"limit": {"min": 100}}},
        "forbid(principal, action, resource) when { context.limit >= 100 };",
    ),
    "allows alone": (
        {"effect": "allow", "constraints": {"limit": {"min": 100}}},
        "permit(principal, action, resource) when { context.limit >= 100 };",
    ),
}
Call = tuple[str, str, dict[str, object]]
Round = Callable[[], list[bool]]
"""Decides every call, and returns which are allowed."""


def rules_of(agent: str, policy: str) -> Iterator[dict[str, object]]:
    first = {"effect": "allow", "constraints": {"branch": ["main", agent]}}
    for name in OPERATIONS:
        for rule in first, POLICIES[policy][0]:
            yield copy.deepcopy({**rule, "operation": f"repo.{name}"})  # YAML would use aliases.


def ours(adapter: str, agents: list[str], policy: str, calls: list[Call]) -> Round:
    operation = {"action": "read", "parameters": SCHEMA}
    tool = {"name": "repo", "owner": "it", "adapter": adapter}
    if adapter == "http":  # Nothing is sent.
        operation["path"] = "/search"
        tool["config"] = {"url": "https://repo.example"}
    documents = [
        {"tool": {**tool, "operations": dict.fromkeys(OPERATIONS, operation)}},
        *({"agent": {"id": agent, "policies": list(rules_of(agent, policy))}} for agent in agents),
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "reachgate.yaml").write_text(yaml.safe_dump_all(documents))
        decide = Project.load(folder).decide
    return lambda: [decide(*call).verdict == "allow" for call in calls]


def cedar(policy: str, calls: list[Call]) -> tuple[Round, Round]:
    """Cedar call by call, and in batches. The calls must be sorted by agent and operation."""
    requests = collections.defaultdict(list)
    for agent, operation, arguments in calls:
        request = {
            "principal": {"type": "Agent", "id": agent},
            "action": {"type": "Action", "id": operation},
            "resource": {"type": "Tool", "id": "repo"},
            "context": json.dumps(arguments),
        }
        requests[agent, operation].append(request)
    first = 'permit(principal, action, resource) when { ["main", "%s"].contains(context.branch) };'
    batches = [
        (cedarpy.PolicySet.from_str(first % agent + POLICIES[policy][1]), batch)
        for (agent, _), batch in requests.items()
    ]
    entities = cedarpy.Entities.from_json_str("[]")

    def one_by_one() -> list[bool]:
        return [
            cedarpy.is_authorized(request, rules, entities).allowed
            for rules, batch in batches
            for request in batch
        ]

    def in_batches() -> list[bool]:
        return [
            result.allowed
            for rules, batch in batches
            for result in cedarpy.is_authorized_batch(batch, rules, entities)
        ]

    return one_by_one, in_batches


def measure(policy: str, size: int) -> list[float]:
    """The median microseconds of CPU for a decision: ours by adapter, then Cedar's two forms."""
    chance, agents = random.Random(1), [f"agent{number}" for number in range(size // 10)]
    calls: list[Call] = [
        (
            chance.choice(agents),
            f"repo.{chance.choice(OPERATIONS)}",
            {"keyword": "分页", "branch": ("main", "dev")[number % 2], "limit": 10},
        )
        for number in range(CALLS)
    ]
    calls.sort(key=lambda call: call[:2])
    expected = [arguments["branch"] == "main" for *_, arguments in calls]
    engines = [
        *(ours(adapter, agents, policy, calls) for adapter in ADAPTERS),
        *cedar(policy, calls),
    ]
    times: list[list[float]] = [[] for _ in engines]
    for _ in range(ROUNDS):
        for engine, rounds in zip(engines, times, strict=True):
            started = time.process_time()
            allowed = engine()
            rounds.append((time.process_time() - started) / CALLS * 1e6)
            assert allowed == expected
    return list(map(statistics.median, times))


def main() -> None:
    titles = [*(f"{adapter} tool" for adapter in ADAPTERS), "cedarpy", "in batches"]
    print(f"{'policy':15} {'rules':>6}", *(f"{title:>12}" for title in titles))
    for policy in POLICIES:
        for size in SIZES:
            print(f"{policy:15} {size:6}", *(f"{cost:9.1f} µs" for cost in measure(policy, size)))


if __name__ == "__main__":
    main()
