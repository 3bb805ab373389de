"""Who can reach what: by their own rules, by grants, and through other agents."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from reachgate.base.enums import Action, Verdict
from reachgate.base.errors import Misuse, NotFound
from reachgate.base.text import did_you_mean, quote
from reachgate.base.units import parse_deadline
from reachgate.policy.analysis.containment import pattern_within
from reachgate.policy.delegation import MAX_DEPTH
from reachgate.policy.facts import Grant
from reachgate.policy.messages import scope
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Agent, Policy
from reachgate.policy.resources import Resource, ResourcePattern, Template
from reachgate.policy.rules.evaluation import is_capable
from reachgate.policy.rules.patterns import is_pattern
from reachgate.policy.rules.rule import Rule


class Extent(StrEnum):
    ALLOW = "allow"
    """Every call is allowed."""
    SOME = "some"
    """Calls are allowed on some resources, or under conditions."""
    GRANT = "grant"
    OBSERVE = "observe"
    ASK = "ask"
    DENY = "deny"
    NONE = "none"


class DirectAccess(NamedTuple):
    """One agent's own access to one operation."""

    access: Extent
    rules: Sequence[Rule] = ()
    """The allows, asks and grants that give the access."""

    @property
    def is_open(self) -> bool:
        return self.access not in (Extent.DENY, Extent.NONE)


@dataclass(frozen=True)
class Route:
    agent_id: str
    operation: str
    access: Extent
    """The access of the agent that makes the call."""
    via: str
    """One of rule, grant, observe_until, agents.ask, lends and shared output."""
    path: list[str]
    """The agents, from this one to the one which makes the call."""
    terms: list[str]


@dataclass(frozen=True)
class Exposure:
    """An agent can read labelled data and then send data out, with no rule between the two."""

    agent_id: str
    label: str
    reads: list[str]
    writes: list[str]


class ReachMap:
    """What each agent can reach. It may overstate: every condition is assumed to be possible."""

    def __init__(self, policy: Policy, grants: Sequence[Grant], now: datetime) -> None:
        self._policy, self._grants, self._now = policy, grants, now
        self._operations = policy.registry.operations
        self._direct = cache(self._direct_access)
        self._agent_operations = {
            op.short_name: op for op in self._operations.values() if op.tool.adapter == "agents"
        }

    def matrix(self) -> dict[str, dict[str, Extent]]:
        """Each agent's access to each operation."""
        return {
            id: {name: self._direct(id, name, None).access for name in self._operations}
            for id in self._policy.agents
        }

    def way(self, agent_id: str, operation: str) -> DirectAccess:
        """One cell of the matrix."""
        return self._direct(agent_id, operation, None)

    def who_can(self, target: str) -> list[Route]:
        """The routes to an operation, a pattern of operations, or a resource. Raises Misuse."""
        if names := self._policy.registry.matching([target]):
            return [route for name in sorted(names) for route in self._routes(name, None)]
        try:
            wanted = ResourcePattern(target)
        except ValueError as error:
            if ":" in target or "：" in target:
                raise Misuse(str(error)) from None
            wanted = None
        types = {t.type for operation in self._operations.values() for t in operation.templates}
        if wanted is None or wanted.type not in types:
            hint = did_you_mean(target.partition(":")[0], [*self._operations, *types])
            raise NotFound(f"{quote(target)} is neither an operation nor a resource.{hint}")
        return [r for name in self._operations_on(wanted) for r in self._routes(name, wanted.text)]

    def exposures(self) -> list[Exposure]:
        outward: dict[str, list[Route]] = {}
        for name in (name for name, op in self._operations.items() if _sends_out(op)):
            for route in self._routes(name, None, outputs=False):
                outward.setdefault(route.agent_id, []).append(route)
        reads: dict[tuple[str, str], set[str]] = {}
        for label, name, resource in self._labelled():
            for route in self._routes(name, resource):
                reads.setdefault((route.agent_id, label), set()).add(name)
        found = []
        for (id, label), names in sorted(reads.items()):
            writes = {r.operation for r in outward.get(id, ()) if not self._is_guarded(r, label)}
            if writes - names:
                found.append(Exposure(id, label, sorted(names), sorted(writes - names)))
        return found

    def _direct_access(self, agent_id: str, name: str, resource: str | None) -> DirectAccess:
        policy, operation = self._policy, self._operations[name]
        agent, wanted = policy.agents[agent_id], ResourcePattern(resource) if resource else None
        reach = policy.reach(agent, operation)
        if not operation.active:
            return DirectAccess(Extent.NONE)
        if policy.bars(agent, operation) or any(
            _always_applies(r, operation, wanted) for r in reach.denies
        ):
            return DirectAccess(Extent.DENY)
        given = (g for g in self._grants if (g.agent_id, g.operation) == (agent_id, name))
        grants, allows, asks, denies = (
            [rule for rule in rules if self._may_apply(rule, operation, wanted)]
            for rules in (
                [policy.compile_rule(grant.id, grant.rule) for grant in given],
                *(reach.allows, reach.asks, reach.denies),
            )
        )
        rules = [*allows, *(rule for rule in asks if not rule.by_owner), *grants]
        observed = agent.is_observed(self._now)
        if not (rules or observed) or not is_capable(policy, agent, name):
            return DirectAccess(Extent.NONE)
        if any(_always_applies(rule, operation, wanted) for rule in asks):
            return DirectAccess(Extent.ASK, rules)
        if (
            not asks
            and not denies
            and any(_always_applies(rule, operation, wanted) for rule in allows)
        ):
            return DirectAccess(Extent.ALLOW, rules)
        if observed:
            return DirectAccess(Extent.OBSERVE, rules)
        return DirectAccess(
            Extent.SOME if allows else Extent.GRANT if grants else Extent.ASK, rules
        )

    def _may_apply(self, rule: Rule, operation: Operation, wanted: ResourcePattern | None) -> bool:
        spec = rule.spec
        until = spec.when and spec.when.until
        if until and parse_deadline(until, self._policy.zone) <= self._now:
            return False
        if spec.action and not operation.spec.derived and operation.action not in spec.action:
            return False
        targets = [wanted] if wanted else [ResourcePattern(t.type) for t in operation.templates]
        return not rule.patterns or any(_may_overlap(p, t) for p in rule.patterns for t in targets)

    def _routes(self, name: str, resource: str | None, *, outputs: bool = True) -> Iterator[Route]:
        """Yield the shortest path from each agent to each agent that can make the call."""
        reads = outputs and self._operations[name].action is Action.READ
        for caller in self._policy.agents:
            way = self._direct(caller, name, resource)
            if not way.is_open:
                continue
            terms = [f"{rule.id}: {scope(rule)}" for rule in way.rules]
            own = {Extent.GRANT: "grant", Extent.OBSERVE: "observe_until"}.get(way.access, "rule")
            queue, seen = deque([([caller], own)]), {caller}
            while queue:
                path, via = queue.popleft()
                yield Route(path[0], name, way.access, via, path, terms)
                for agent in (a for a in self._policy.agents.values() if a.id not in seen):
                    how = (
                        None
                        if via == "shared output"
                        else self._delegation(agent, path, name, resource)
                    )
                    if not how and reads and self._reads_output(agent, path[0]):
                        how = "shared output"
                    if how:
                        seen.add(agent.id)
                        queue.append(([agent.id, *path], how))

    def _delegation(
        self, agent: Agent, path: list[str], name: str, resource: str | None
    ) -> str | None:
        """How an agent can ask along a path, if each call on it is its own or is lent to it."""
        ask, asked = self._agent_operations.get("ask"), self._policy.agents[path[0]]
        if not ask or len(path) > MAX_DEPTH:
            return None

        def may(operation: str, on: str | None) -> bool:
            way = self._direct(agent.id, operation, on)
            lent = way.access is not Extent.DENY and asked.lends(operation, to=agent.id)
            return way.is_open or lent

        first = self._direct(agent.id, ask.name, f"agent:{asked.id}").is_open
        if not (
            first and may(name, resource) and all(may(ask.name, f"agent:{a}") for a in path[1:])
        ):
            return None
        return "agents.ask" if self._direct(agent.id, name, resource).is_open else "lends"

    def _reads_output(self, agent: Agent, writer: str) -> bool:
        read = self._agent_operations.get("read_output")
        shared = agent.id in self._policy.agents[writer].spec.shares_with
        return bool(
            read and shared and self._direct(agent.id, read.name, f"output:{writer}").is_open
        )

    def _operations_on(self, wanted: ResourcePattern) -> Iterator[str]:
        for name, operation in self._operations.items():
            if any(_may_name(template, wanted) for template in operation.templates):
                yield name

    def _labelled(self) -> Iterator[tuple[str, str, str | None]]:
        """Each label, an operation that brings it, and the resource if it takes a certain one."""
        for name, operation in self._operations.items():
            yield from ((label, name, None) for label in operation.spec.labels)
            for text, labels in operation.tool.labels.items():
                if operation.action is Action.READ and name in self._operations_on(
                    ResourcePattern(text)
                ):
                    yield from ((label, name, text) for label in labels)

    def _is_guarded(self, route: Route, label: str) -> bool:
        """Whether a route needs approval, has a rule on the label, or limits where data goes."""
        operation = self._operations[route.operation]
        reaches = (self._policy.reach(self._policy.agents[id], operation) for id in route.path)
        whens = (rule.spec.when for reach in reaches for rule in (*reach.denies, *reach.asks))
        if route.access is Extent.ASK or any(when and label in (when.seen or ()) for when in whens):
            return True
        way = self._direct(route.path[-1], route.operation, None)
        return way.access is not Extent.OBSERVE and all(
            any(c.from_ or c.email_domain or c.url_host or c.context for c in conditions.values())
            for conditions in (r.spec.constraints for r in way.rules if r.effect is Verdict.ALLOW)
        )


def _sends_out(operation: Operation) -> bool:
    """Whether an operation can send data out. A read can do so in its URL."""
    takes_url = "url" in operation.parameters.shape.properties
    return operation.tool.adapter != "agents" and (operation.action is not Action.READ or takes_url)


def _always_applies(rule: Rule, operation: Operation, wanted: ResourcePattern | None) -> bool:
    """Whether a rule applies to every call on the wanted resource."""
    actions = rule.spec.action
    if rule.checks or (actions and (operation.spec.derived or operation.action not in actions)):
        return False
    targets = [wanted] if wanted else [ResourcePattern(t.type) for t in operation.templates]
    return not rule.patterns or all(
        any(pattern_within(t, p) for p in rule.patterns) for t in targets
    )


def _may_overlap(a: ResourcePattern, b: ResourcePattern) -> bool:
    if a.type != b.type or a.everything or b.everything:
        return a.type == b.type
    for one, other in ((a, b), (b, a)):
        if not is_pattern(one.pattern or ""):
            return other.touches(Resource(one.type, one.pattern, Action.READ))
    stems = sorted((p.pattern or "").replace("?", "*").partition("*")[0].lower() for p in (a, b))
    return stems[1].startswith(stems[0].rstrip("/"))


def _may_name(template: Template, wanted: ResourcePattern) -> bool:
    if template.selectors or template.subtree or not template.named:
        return template.type == wanted.type
    return _may_overlap(ResourcePattern(template.text), wanted)
