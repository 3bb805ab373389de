"""What is the same under a past policy and a candidate, so that a recorded fact still holds."""

from collections.abc import Iterable, Set
from functools import lru_cache
from typing import Any, NamedTuple

from reachgate.adapters import BUILT_IN, find_adapter
from reachgate.base.enums import Action, Verdict
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.policy.rules.rule import Rule

_DIRECT = {"files": ("read", "write", "delete")}
"""Operations of filtering adapters that touch only the resources in the call."""
_NO_EFFECT = {"description", "examples", "timeout", "policies"}


class RunInputs(NamedTuple):
    """What some rules read of a run, besides its request and context."""

    labels: frozenset[str] = frozenset()
    calls: bool = False
    """Whether they read earlier calls or their results."""

    @classmethod
    def of(cls, rules: Iterable[Rule]) -> "RunInputs":
        labels, calls = set[str](), False
        for rule in rules:
            when = rule.spec.when
            labels.update((when and when.seen) or ())
            calls |= bool(when and when.after) or any(each.from_ for each in rule.conditions())
        return cls(frozenset(labels), calls)


class Sameness(NamedTuple):
    """What a candidate leaves as it was, for one operation and one chain of agents."""

    decision: bool
    """The operation's definition, rules and limits."""
    decision_inputs: RunInputs
    filter: bool
    """The rules on the whole tool, which its adapter applies while a call runs."""
    filter_inputs: RunInputs
    adds_no_restriction: bool
    """The adapter can refuse nothing that it let run before."""
    restriction_inputs: RunInputs
    source: bool
    """The system behind the tool, and the code that calls it."""
    trims: bool


def finds_resources(operation: Operation) -> bool:
    """Whether the adapter asks the rules about resources that the call does not name."""
    name = operation.tool.adapter
    is_direct = operation.short_name in _DIRECT.get(name, ())
    return find_adapter(name).filters and not is_direct


def can_refuse(operation: Operation) -> bool:
    """Whether the adapter can deny a call for what it finds, such as a table behind a view."""
    name = operation.tool.adapter
    return finds_resources(operation) and (name == "sql" or name not in BUILT_IN)


def leaves_out(operation: Operation) -> bool:
    """Whether the rules decide what the result holds. A statement runs whole or not at all."""
    is_statement = operation.tool.adapter == "sql" and operation.short_name != "describe"
    return finds_resources(operation) and not is_statement


def finds_labels(operation: Operation) -> bool:
    """Whether the resources that the adapter finds label the run. Mere names of files do not."""
    is_listing = (operation.tool.adapter, operation.short_name) == ("files", "list")
    return finds_resources(operation) and not is_listing


@lru_cache(maxsize=1024)
def compare(past: Policy, new: Policy, agents: tuple[str, ...], name: str) -> Sameness:
    """Compare the policies for calls of the operation `name`."""
    was, now = past.registry.operations.get(name), new.registry.operations.get(name)
    if not (was and now and all(id in past.agents and id in new.agents for id in agents)):
        return Sameness(False, RunInputs(), False, RunInputs(), False, RunInputs(), False, False)
    sides = (past, was), (new, now)
    own = [_rules(policy, agents, [operation]) for policy, operation in sides]
    whole = [_rules(policy, agents, _siblings(policy, operation)) for policy, operation in sides]
    terms, limits, sources, trims = (
        part(past, was, agents) == part(new, now, agents)
        for part in (_terms, _limits, _source, _trims)
    )
    if was.tool.code is not None:  # Earlier versions did not record it.
        sources = sources and was.tool.code == now.tool.code
    is_same_filter = terms and trims and whole[0].keys() == whole[1].keys()
    # A statement that writes may read only what the rules of other operations allow.
    is_read = now.action is Action.READ
    restrictions = {
        key: rule
        for key, rule in whole[1].items()
        if not is_read or (rule.effect is not Verdict.ALLOW and rule.patterns)
    }
    only_allows_more = is_read and trims and restrictions.keys() <= whole[0].keys()
    guards = [_guard(policy, agents) for policy, _ in sides]
    inputs = RunInputs.of(own[1].values())
    return Sameness(
        decision=terms and limits and own[0].keys() == own[1].keys() and guards[0] == guards[1],
        decision_inputs=inputs._replace(calls=True) if guards[1] else inputs,
        filter=is_same_filter,
        filter_inputs=RunInputs.of(whole[1].values()),
        adds_no_restriction=is_same_filter or only_allows_more,
        restriction_inputs=RunInputs.of(restrictions.values()),
        source=sources,
        trims=trims,
    )


def _siblings(policy: Policy, operation: Operation) -> list[Operation]:
    tool = operation.tool
    return [policy.registry.operations[f"{tool.name}.{name}"] for name in tool.operations]


def _rules(
    policy: Policy, agents: Iterable[str], operations: Iterable[Operation]
) -> dict[tuple[str, str, str], Rule]:
    """Each rule under its agent, its operation and what it says."""
    found = {}
    for operation in operations:
        for id in agents:
            reach = policy.reach(policy.agents[id], operation)
            for rule in (*reach.denies, *reach.asks, *reach.allows):
                text = rule.spec.model_dump_json(exclude={"where", "id", "hint", "operation"})
                found[id, operation.name, text] = rule
    return found


def _terms(policy: Policy, _: Operation, agents: Iterable[str]) -> Any:
    specs = (policy.agents[id].spec for id in agents)
    return policy.zone, [(spec.observe_until, spec.lends) for spec in specs]


def _guard(policy: Policy, agents: Iterable[str]) -> Any:
    """The guard's settings and all the risks that it reads, or None where it is off."""
    guards = [policy.agents[id].spec.guard for id in agents]
    operations = policy.registry.operations
    return (guards, {name: op.risk for name, op in operations.items()}) if any(guards) else None


def _limits(policy: Policy, operation: Operation, agents: Iterable[str]) -> Any:
    reaches = (policy.reach(policy.agents[id], operation) for id in agents)
    limits = [(limit.spec, limit.operations) for reach in reaches for limit in reach.limits]
    definition = operation.spec.model_dump(exclude=_NO_EFFECT | {"labels", "trim", "redact"})
    return (
        limits,
        definition,
        (operation.tool.root, operation.tool.root_target),
        policy.settings.approvals,
    )


def _source(_: Policy, operation: Operation, __: Iterable[str]) -> Any:
    tool = operation.tool
    return tool.adapter, tool.config, tool.root, tool.root_target, operation.spec.model_extra


def _trims(policy: Policy, operation: Operation, _: Iterable[str]) -> Any:
    applied = _siblings(policy, operation) if finds_resources(operation) else [operation]
    return {each.name: each.spec.trim for each in applied if each.spec.trim}


def label_sources(operation: Operation) -> dict[str, set[str]]:
    """For each label that a call can give: the resource patterns and operations that give it."""
    sources: dict[str, set[str]] = {}
    givers = dict(operation.tool.labels)
    for name, spec in operation.tool.operations.items():
        if name == operation.short_name or finds_labels(operation):
            givers[f".{name}"] = spec.labels
    for giver, labels in givers.items():
        for label in labels:
            sources.setdefault(label, set()).add(giver)
    return sources


def unrecorded_labels(
    past: Operation | None, new: Operation, given: Set[str], unknown: Set[str] = frozenset()
) -> tuple[set[str], set[str]]:
    """The certain and the possible labels of resources whose names the record lacks.

    Under `past` they gave the labels `given`, and perhaps those in `unknown`.
    """
    before, certain, possible = label_sources(past) if past else {}, set(), set()
    for label, sources in label_sources(new).items():
        earlier = before.get(label, set())
        if label in given and sources >= earlier:
            certain.add(label)
        elif label in given or label in unknown or not sources <= earlier:
            possible.add(label)
    return certain, possible
