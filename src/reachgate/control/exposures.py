"""Agents that can read labelled data, and then send it to a place of their own choice."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reachgate.base.enums import Action, Verdict
from reachgate.control.reach import SHARED_OUTPUT, ReachMap, Route
from reachgate.control.targets import Target, filtering_read
from reachgate.policy.analysis.access import AgentRules, Extent
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.declarations.rules import ALL_ARGUMENTS, ConditionSpec
from reachgate.policy.operations import Operation
from reachgate.policy.rules.rule import Rule

_CONTENT_WORDS = {
    *("body", "text", "content", "message", "subject", "title", "description", "summary"),
    *("comment", "note", "reason", "html", "markdown", "prompt", "query"),
    *("kind", "type", "format", "priority", "status", "language"),
}
"""An argument whose name ends in one of these says what is sent. Any other text may say where."""
_ANY_OTHER = "*"
"""Stands for the arguments that a schema takes without naming them."""


@dataclass(frozen=True)
class Exposure:
    """An agent can read labelled data and then send data out, with no rule between the two."""

    agent_id: str
    label: str
    reads: list[str]
    writes: list[str]
    arguments: list[str]
    """The arguments of the writes that can name a destination, and that no rule confines."""


def exposures(reach: ReachMap) -> list[Exposure]:
    reads = defaultdict[str, dict[str, set[str]]](dict)
    for label, name, target in _labelled(reach):
        for route in reach.routes(name, target):
            reads[route.agent_id].setdefault(label, set()).add(name)
    writes = defaultdict[tuple[str, str], dict[str, set[str]]](dict)
    operations = reach.policy.registry.operations.values() if reads else ()
    for operation in filter(_sends_out, operations):
        for route in reach.routes(operation.name, reach.anything):
            for label, names in reads[route.agent_id].items():
                if route.via == SHARED_OUTPUT or operation.name in names:
                    continue
                if (free := _free_destinations(reach, route, operation, label)) is not None:
                    writes[route.agent_id, label].setdefault(operation.name, set()).update(free)
    return [
        Exposure(
            id, label, sorted(reads[id][label]), sorted(free), sorted(set().union(*free.values()))
        )
        for (id, label), free in sorted(writes.items())
    ]


def _labelled(reach: ReachMap) -> Iterator[tuple[str, str, Target]]:
    """Each label, an operation that brings it, and the resources that it must touch for that."""
    targets: dict[tuple[str, str], Target] = {}
    for name, operation in reach.policy.registry.operations.items():
        tool, read = operation.tool, filtering_read(reach.policy, operation)
        shown = read.spec.labels if read and operation.short_name != "list" else ()
        for label in {*operation.spec.labels, *(shown if operation.action is Action.READ else ())}:
            yield label, name, reach.anything
        for text, labels in tool.labels.items() if operation.action is Action.READ else ():
            if (tool.name, text) not in targets:
                targets[tool.name, text] = Target(reach.project, text, tool.name)
            yield from ((label, name, targets[tool.name, text]) for label in labels)


def _sends_out(operation: Operation) -> bool:
    """Whether an operation can send data out. A read can do so in its URL."""
    takes_url = "url" in operation.parameters.shape.properties
    return operation.tool.adapter != "agents" and (operation.action is not Action.READ or takes_url)


def _free_destinations(
    reach: ReachMap, route: Route, operation: Operation, label: str
) -> set[str] | None:
    """The destination arguments that a run with the label can choose. None if it is guarded."""
    if route.access is Extent.ASK:
        return None
    agents = [reach.policy.agents[id] for id in route.path]
    everyone = [reach.rules(agent, operation) for agent in agents]
    confined = set[str]()
    for rule in (rule for rules in everyone for rule in (*rules.denies, *rules.asks)):
        if _selects_every_call(rule, operation, label):
            if not rule.spec.constraints:
                return None
            (name, condition), *others = rule.spec.constraints.items()
            only_not = condition.model_fields_set <= {"not_", "if_absent"}
            if not others and only_not and condition.not_ and _confines(condition.not_):
                confined.add(name)
    destinations = set(_destinations(operation.parameters.shape, "", 3))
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


def _left_free(rules: AgentRules, destinations: set[str], confined: set[str]) -> set[str] | None:
    """What one agent's allows leave free. None if each of them confines every destination."""
    ways: list[Sequence[str]] = [[]] if rules.observed else []
    for rule in (*rules.allows, *rules.grants):
        conditions = rule.spec.constraints
        if ALL_ARGUMENTS in conditions:
            ways.append(
                [*(destinations - {*(conditions[ALL_ARGUMENTS].except_ or ())}), ALL_ARGUMENTS]
            )
        else:
            ways.append([name for name, condition in conditions.items() if _confines(condition)])
    free, is_open = set[str](), False
    for fixed in ({name.replace("[]", "") for name in (*way, *confined)} for way in ways):
        left = {name for name in destinations if fixed.isdisjoint([name, name.partition(".")[0]])}
        free |= left
        is_open |= bool(left) or not fixed
    return free if is_open else None


def _selects_every_call(rule: Rule, operation: Operation, label: str) -> bool:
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
    return bool(listed or condition.from_ or condition.context or (hosts and "*" not in hosts))


def _destinations(shape: Shape, path: str, depth: int) -> Iterator[str]:
    """The arguments that may say where data goes: all free text but content, and numeric ids."""
    if shape.others is not None:
        yield path.removesuffix(".") or _ANY_OTHER
    for name, field in shape.properties.items():
        inner = field.items if field.types - {"null"} == {"array"} else field
        last = (re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name) or [name])[-1].lower().removesuffix("s")
        if inner.choices or not _CONTENT_WORDS.isdisjoint([last, f"{last}s"]):
            continue
        if "string" in inner.types or (last == "id" and "integer" in inner.types):
            yield path + name
        elif "object" in inner.types:
            yield from _destinations(inner, f"{path}{name}.", depth - 1) if depth else [path + name]
