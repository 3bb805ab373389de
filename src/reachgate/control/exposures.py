"""Agents that can read labelled data, and then send it to a place of their own choice."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from reachgate.base.enums import Action, Verdict
from reachgate.control.reach import SHARED_OUTPUT, ReachMap, Route
from reachgate.control.targets import (
    LabelledTarget,
    Target,
    UnlabelledTarget,
    filtering_read,
    opens_unmapped_paths,
)
from reachgate.policy.analysis.access import AgentRules, Extent
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.declarations.rules import ALL_ARGUMENTS, ConditionSpec
from reachgate.policy.operations import Operation
from reachgate.policy.resources import PATH, TABLE
from reachgate.policy.rules.rule import Rule

_CONTENT_WORDS = {
    *("body", "text", "content", "message", "subject", "title", "description", "summary"),
    *("comment", "note", "reason", "html", "markdown", "prompt", "query"),
    *("kind", "type", "format", "priority", "status", "language"),
}
"""An argument whose name ends in one of these says what is sent. Any other text may say where."""
_ANY_OTHER = "*"
"""Stands for the arguments that a schema takes without naming them."""
_Constraint = tuple[str, ConditionSpec]


@dataclass(frozen=True)
class Exposure:
    """An agent can read labelled data and then send data out, with no rule between the two."""

    agent_id: str
    label: str
    reads: list[str]
    writes: list[str]
    arguments: list[str]
    """The arguments of the writes that can name a destination, and that no rule confines."""
    possibly: bool = False
    """Whether each read needs what only the database knows, such as a view."""
    unlabelled: list[str] = field(default_factory=list)
    """The reads that reach the data and give the run no label, so that `seen` cannot stop it."""


class _Read(NamedTuple):
    operation: str
    gives_label: bool = True
    possibly: bool = False


def exposures(reach: ReachMap) -> list[Exposure]:
    reads = defaultdict[str, dict[str, set[_Read]]](dict)
    for agent_id, label, read in _reads(reach):
        reads[agent_id].setdefault(label, set()).add(read)
    writes = defaultdict[tuple[str, str], dict[str, set[str]]](dict)
    operations = reach.policy.registry.operations.values() if reads else ()
    every_path = cache(reach.every_path)
    for operation in filter(_sends_out, operations):
        for route in reach.routes(operation.name, reach.anything):
            for label, found in reads[route.agent_id].items():
                is_alone = found == {_Read(operation.name)} and not operation.has_parts
                if route.via == SHARED_OUTPUT or is_alone:
                    continue
                seen = label if all(read.gives_label for read in found) else None
                free = _free_destinations(reach, route, operation, seen)
                if free is None and route.path[1:]:  # A longer path may avoid the guard.
                    paths = every_path(operation.name, route.path[-1])
                    own = (path for path in paths if path.agent_id == route.agent_id)
                    left = (_free_destinations(reach, path, operation, seen) for path in own)
                    free = next((names for names in left if names is not None), None)
                if free is not None:
                    writes[route.agent_id, label].setdefault(operation.name, set()).update(free)
    return [_exposure(*key, reads[key[0]][key[1]], free) for key, free in sorted(writes.items())]


def _exposure(id: str, label: str, reads: set[_Read], free: Mapping[str, set[str]]) -> Exposure:
    return Exposure(
        id,
        label,
        reads=sorted({read.operation for read in reads}),
        writes=sorted(free),
        arguments=sorted(set().union(*free.values())),
        possibly=all(read.possibly for read in reads),
        unlabelled=sorted({read.operation for read in reads if not read.gives_label}),
    )


def _reads(reach: ReachMap) -> Iterator[tuple[str, str, _Read]]:
    """Each agent, a label, and a way in which the agent may read data that has the label."""
    for label, operation, target, is_marked in _labelled(reach):
        is_unseen = target.type == PATH and opens_unmapped_paths(reach.project, operation)
        gives_label = (is_marked and not is_unseen) or label in operation.spec.labels
        for route in reach.routes(operation.name, target):
            yield route.agent_id, label, _Read(operation.name, gives_label)
        for route in reach.catalog_routes(operation, target, only_reads=True):
            yield route.agent_id, label, _Read(operation.name, gives_label, possibly=True)


def _labelled(reach: ReachMap) -> Iterator[tuple[str, Operation, Target, bool]]:
    """Each label, an operation, what it must touch to show such data, and if the run gets it."""
    project, by_tool = reach.project, defaultdict[str, list[Operation]](list)
    for operation in reach.policy.registry.operations.values():
        by_tool[operation.tool.name].append(operation)
        read = filtering_read(reach.policy, operation)
        shown = read.spec.labels if read and operation.short_name != "list" else ()
        for label in {*operation.spec.labels, *(shown if operation.action is Action.READ else ())}:
            yield label, operation, reach.anything, True
        if read and operation.action is not Action.READ:  # `execute` gets no label of `query`.
            tables = LabelledTarget(project, TABLE, operation.tool.name)
            yield from ((label, operation, tables, False) for label in shown)
    for tool, own in by_tool.items():
        for text, labels in project.sites[tool].tool.labels.items():
            target = LabelledTarget(project, text, tool)
            for label in labels:
                yield from ((label, operation, target, True) for operation in own)
                elsewhere = UnlabelledTarget(project, text, tool, label)
                for other in filter(elsewhere.patterns, by_tool):
                    yield from ((label, op, elsewhere, False) for op in by_tool[other])


def _sends_out(operation: Operation) -> bool:
    """Whether an operation can send data out. A read can do so in its URL."""
    takes_url = "url" in operation.parameters.shape.properties
    return operation.tool.adapter != "agents" and (operation.action is not Action.READ or takes_url)


def _free_destinations(
    reach: ReachMap, route: Route, operation: Operation, label: str | None
) -> set[str] | None:
    """The destination arguments that a run with the label can choose. None if it is guarded."""
    if route.access is Extent.ASK:
        return None
    agents = [reach.policy.agents[id] for id in route.path]
    everyone = [reach.rules(agent, operation) for agent in agents]
    confined: list[_Constraint] = []
    for rule in (rule for rules in everyone for rule in (*rules.denies, *rules.asks)):
        if _selects_every_call(rule, operation, label):
            if not rule.spec.constraints:
                return None
            (name, condition), *others = rule.spec.constraints.items()
            only_not = condition.model_fields_set <= {"not_", "if_absent"}
            if not others and only_not and condition.not_ and _confines(condition.not_):
                confined.append((name, condition.not_))
    destinations = set(_destinations(Shape(operation.schema), "", 3))  # No bound argument.
    free = destinations
    for index, rules in enumerate(everyone):
        is_lent = index + 1 < len(agents) and agents[index + 1].lends(
            operation.name, route.path[index]
        )
        if not is_lent:
            if (own := _left_free(rules, destinations, confined)) is None:
                return None
            free = free & own or own
    return free


def _left_free(
    rules: AgentRules, destinations: set[str], confined: list[_Constraint]
) -> set[str] | None:
    """What one agent's allows leave free. None if each of them confines every destination."""
    ways: list[list[_Constraint]] = [[]] if rules.observed else []
    for rule in (*rules.allows, *rules.grants):
        ways.append([each for each in rule.spec.constraints.items() if _confines(each[1])])
    free, is_open = set[str](), False
    for fixed in ([*way, *confined] for way in ways):
        left = {name for name in destinations if not any(_fixes(*each, name) for each in fixed)}
        free |= left
        is_open |= bool(left) or not fixed
    return free if is_open else None


def _fixes(name: str, condition: ConditionSpec, destination: str) -> bool:
    """Whether a condition on an argument holds for all of a destination, with none excepted."""
    prefix = "" if name == ALL_ARGUMENTS else name.replace("[]", "") + "."
    excepted = [f"{prefix}{each.replace('[]', '')}." for each in condition.except_ or ()]
    own = "" if destination == _ANY_OTHER else f"{destination}."
    return own.startswith(prefix) and not any(
        own.startswith(each) or each.startswith(own) for each in excepted
    )


def _selects_every_call(rule: Rule, operation: Operation, label: str | None) -> bool:
    """Whether only its `constraints` keep a deny or an ask from firing in a labelled run."""
    assert rule.effect is not Verdict.ALLOW
    when, types = rule.spec.when, {p.type for p in rule.patterns if p.everything}
    return (
        (when is None or (when.model_fields_set == {"seen"} and label in (when.seen or ())))
        and not rule.spec.expr
        and rule.selects(operation.action)
        and (not rule.patterns or operation.templates[0].type in types)
    )


def _confines(condition: ConditionSpec) -> bool:
    """Whether a condition keeps an agent from choosing a destination."""
    hosts = condition.email_domain or condition.url_host
    listed = condition.in_ or condition.equals is not None or condition.absent
    from_host = condition.context or condition.user
    return bool(listed or condition.from_ or from_host or (hosts and "*" not in hosts))


def _destinations(shape: Shape, path: str, depth: int) -> Iterator[str]:
    """The arguments that may say where data goes: all free text but content, and numeric ids."""
    if shape.others is not None:
        yield path.removesuffix(".") or _ANY_OTHER
    for name, inner in shape.properties.items():
        for _ in range(depth + 1):
            inner = inner.items if inner.types - {"null"} == {"array"} else inner
        last = (re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name) or [name])[-1].lower().removesuffix("s")
        is_text = "string" in inner.types or (last == "id" and "integer" in inner.types)
        if inner.choices:
            continue
        if is_text and _CONTENT_WORDS.isdisjoint([last, f"{last}s"]):
            yield path + name
        elif "object" in inner.types and (inner.properties or not is_text):
            yield from _destinations(inner, f"{path}{name}.", depth - 1) if depth else [path + name]
