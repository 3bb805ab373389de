"""Who can reach what: by their own rules, by grants, and through other agents."""

import itertools
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property

from reachgate.base.enums import Action, Verdict
from reachgate.base.errors import Misuse, NotFound, Refused
from reachgate.base.phrases import phrase
from reachgate.base.text import did_you_mean, quote
from reachgate.control.confirm import ExampleSearch
from reachgate.control.target_examples import TargetExamples
from reachgate.control.targets import Target, filtering_read, table_of
from reachgate.policy.analysis.access import (
    AgentRules,
    DirectAccess,
    Extent,
    Footprint,
    Touch,
    agents_operation,
    weakest,
)
from reachgate.policy.analysis.examples import Example
from reachgate.policy.analysis.patterns import literal
from reachgate.policy.delegation import MAX_DEPTH
from reachgate.policy.descriptions import scope
from reachgate.policy.facts import Grant
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Agent
from reachgate.policy.resources import COLUMN, PATH, TABLE, ResourcePattern
from reachgate.policy.rules.patterns import fold, is_pattern
from reachgate.policy.rules.rule import Rule
from reachgate.project.project import Project

MAX_EXAMPLES = 1000
"""The most routes of one answer for which an example is looked for."""
_MAX_PATHS = 200
"""The most paths to one caller that are tried for askers who cannot use the shortest ones."""
SHARED_OUTPUT = "shared output"


@dataclass(frozen=True)
class Route:
    agent_id: str
    operation: str
    access: Extent
    """The least access of all the agents on the path, to the call and to asking for it."""
    via: str
    """One of rule, grant, observe_until, agents.ask, lends and shared output."""
    path: list[str]
    """The agents, from this one to the one which makes the call."""
    terms: Sequence[str]
    example: Example | None = None
    """A call on this route that the real decision allows or holds."""
    possibly: bool = True
    """Whether no example was found, so that the route may not exist."""


class ReachMap:
    """What each agent can reach. It leaves nothing out, and an example proves a route."""

    def __init__(self, project: Project, grants: Sequence[Grant], now: datetime) -> None:
        self.project, self.policy, self._now = project, project.policy, now
        self._operations = self.policy.registry.operations
        self._examples = TargetExamples(ExampleSearch(project, now, grants), self.rules)
        self._grants = defaultdict[str, dict[str, list[Rule]]](dict)
        for grant in (grant for grant in grants if grant.operation in self._operations):
            rule = self.policy.compile_rule(grant.id, grant.rule)
            self._grants[grant.agent_id].setdefault(grant.operation, []).append(rule)
        self.anything = Target(project)
        self._ask = agents_operation(self.policy, "ask")
        self._read_output = agents_operation(self.policy, "read_output")
        self._agent_target = cache(lambda text: Target(project, text))
        self._resolve = cache(self._find_target)
        self._may_ask = cache(self._access_to_ask)

    def rules(self, agent: Agent, operation: Operation) -> AgentRules:
        grants = self._grants[agent.id].get(operation.name, ())
        return AgentRules(self.policy, agent, operation, grants, self._now)

    def way(self, agent_id: str, operation: str) -> DirectAccess:
        """An agent's own access to an operation, which is one cell of the matrix."""
        return self._direct(
            self.policy.agents[agent_id], self._operations[operation], self.anything
        )

    def row(self, agent_id: str) -> dict[str, Extent]:
        """An agent's access to each operation that a rule concerns. To all others it has none."""
        agent = self.policy.agents[agent_id]
        named = [rule.operations for rule in agent.rules]
        named += [frozenset([name]) for name in self._grants[agent_id]]
        everything = self._operations if agent.is_observed(self._now) else ()
        groups = [self._with_owner_rules.union(*named, everything)]
        for names in dict.fromkeys(named):
            groups = [part for group in groups for part in (group & names, group - names) if part]
        row: dict[str, Extent] = {}
        for group in groups:
            # The same rules give the same access to operations of the same form.
            forms = {self._forms[name]: name for name in group}
            known = {form: self.way(agent_id, name).access for form, name in forms.items()}
            row |= {name: known[self._forms[name]] for name in group}
            if agent.spec.capabilities is not None and everything:
                row |= {name: self.way(agent_id, name).access for name in group}
        return row

    def who_can(self, target: str) -> list[Route]:
        """The routes to an operation, a pattern of operations, or a resource. Raises Misuse."""
        names, wanted = self._resolve(target)
        routes = [route for name in names for route in self.routes(name, wanted)]
        confirmed = [self._confirmed(route, wanted) for route in routes[:MAX_EXAMPLES]]
        return confirmed + routes[MAX_EXAMPLES:]

    def through_catalog(self, target: str) -> list[Route]:
        """More routes that may reach a table or a column, by way of the database's catalog."""
        names, wanted = self._resolve(target)
        if wanted.type not in (TABLE, COLUMN):
            return []
        named = {(r.agent_id, r.operation) for name in names for r in self.routes(name, wanted)}
        routes = (r for op in self._operations.values() for r in self.catalog_routes(op, wanted))
        return [route for route in routes if (route.agent_id, route.operation) not in named]

    def catalog_routes(
        self, operation: Operation, target: Target, *, only_reads: bool = False
    ) -> Iterator[Route]:
        """The routes that may lead on by a view, a generated column, a trigger or a foreign key.

        Only the database knows those. They need no allow on what they lead to, but meet its denies.
        """
        if operation.tool.adapter != "sql" or operation.short_name == "describe":
            return
        patterns = [p for p in target.patterns(operation.tool.name) if p.type in (TABLE, COLUMN)]
        hidden = [Touch((pattern,), Action.READ) for pattern in patterns]
        if operation.action is not Action.READ and not only_reads:
            hidden += [Touch((table_of(pattern),), Action.WRITE) for pattern in patterns]
        # A deny on a table also stops what would touch one of its columns.
        ways = [(touch, touch._replace(names=(table_of(touch.names[0]),))) for touch in hidden]
        for route in self.routes(operation.name, self.anything) if hidden else ():
            agents = (self.policy.agents[id] for id in route.path[route.via == SHARED_OUTPUT :])
            rules = [self.rules(agent, operation) for agent in agents]
            if not all(any(r.is_denied(t) for r in rules for t in way) for way in ways):
                yield route

    def routes(self, name: str, target: Target) -> Iterator[Route]:
        """The shortest path from each agent to each agent that can make the call. No examples."""
        operation = self._operations[name]
        holders = self._holders(name) if target.footprints(operation) else []
        ids = {agent.id for agent in holders}
        for caller in holders:
            way = self._direct(caller, operation, target)
            if not way.is_open:
                continue
            terms = [phrase("%(rule)s: %(terms)s", rule=r.id, terms=scope(r)) for r in way.rules]
            via = {Extent.GRANT: "grant", Extent.OBSERVE: "observe_until"}.get(way.access, "rule")
            own = Route(caller.id, name, way.access, via, [caller.id], terms)
            found = self._delegated(own, ids, target) if self._ask else {caller.id: own}
            queue = deque(found.values() if operation.action is Action.READ else ())
            while queue:
                for longer in self._shared(queue.popleft()):
                    if found.setdefault(longer.agent_id, longer) is longer:
                        queue.append(longer)
            yield from found.values()

    def every_path(self, name: str, caller_id: str) -> list[Route]:
        """The routes to one agent's call of an operation, by long paths as well as short ones."""
        access = self.way(caller_id, name).access
        own = Route(caller_id, name, access, "rule", [caller_id], [])
        return list(self._every_path(own, {a.id for a in self._holders(name)}, self.anything))

    def _find_target(self, text: str) -> tuple[list[str], Target]:
        if names := self.policy.registry.matching([text]):
            return sorted(names), self.anything
        try:
            target = Target(self.project, text)
        except ValueError as error:
            if ":" in text or "：" in text:
                raise Misuse(str(error)) from None
            target = self.anything
        types = {t.type for operation in self._operations.values() for t in operation.templates}
        if any(op.has_parts or op.tool.root for op in self._operations.values()):
            types.add(PATH)
        types |= {COLUMN} if TABLE in types else set()
        if target.type not in types:
            hint = did_you_mean(text.partition(":")[0], [*self._operations, *types])
            raise NotFound(
                phrase(
                    "%(text)s is neither an operation nor a resource.%(hint)s",
                    text=quote(text),
                    hint=hint,
                )
            )
        try:
            return [name for name, op in self._operations.items() if target.footprints(op)], target
        except ValueError as error:
            raise Misuse(str(error)) from None

    @cached_property
    def _with_owner_rules(self) -> frozenset[str]:
        owned = self.policy.owner_rules.items()
        return frozenset(
            name for name, rules in owned if any(r.effect is Verdict.DENY for r in rules)
        )

    @cached_property
    def _forms(self) -> dict[str, str]:
        """For each operation, a text that is equal if only an agent's rules tell two apart."""
        return {
            name: name
            if op.spec.policies or op.has_parts or any(t.type == PATH for t in op.templates)
            else repr((op.action, op.active, [template.text for template in op.templates]))
            for name, op in self._operations.items()
        }

    @cached_property
    def _agents_by_operation(self) -> dict[str, list[list[int]]]:
        """The positions of the agents that an allow, an ask, a grant or observation concerns."""
        by_names = defaultdict[frozenset[str], list[int]](list)
        everything = frozenset(self._operations)
        for position, agent in enumerate(self.policy.agents.values()):
            opening = [rule.operations for rule in agent.rules if rule.effect is not Verdict.DENY]
            opening += [
                frozenset(self._grants[agent.id]),
                *[everything] * agent.is_observed(self._now),
            ]
            for names in opening:
                by_names[names].append(position)
        found = defaultdict[str, list[list[int]]](list)
        for names, positions in by_names.items():
            for name in names:
                found[name].append(positions)
        return found

    def _holders(self, name: str) -> list[Agent]:
        positions = {*itertools.chain(*self._agents_by_operation.get(name, ()))}
        return [self._agents[position] for position in sorted(positions)]

    @cached_property
    def _agents(self) -> list[Agent]:
        return list(self.policy.agents.values())

    def _direct(
        self, agent: Agent, operation: Operation, target: Target, asked: Agent | None = None
    ) -> DirectAccess:
        """An agent's own access. If it has `asked` another, what that one lends counts too."""
        if not operation.active:
            return DirectAccess(Extent.NONE)
        rules, kinds = self.rules(agent, operation), target.footprints(operation)
        if target.is_resource and (read := filtering_read(self.policy, operation)):
            reads, lent = self.rules(agent, read), bool(asked and asked.lends(read.name, agent.id))
            kinds = [shown for kind in kinds for shown in _filtered(kind, rules, reads, lent)]
        is_lent = bool(asked and asked.lends(operation.name, agent.id))
        way = rules.access(kinds, lent=is_lent)
        is_by_rules = target.type == PATH and way.rules and not (is_lent or rules.observed)
        if is_by_rules and all(self._names_only_links(rule, operation) for rule in way.rules):
            return DirectAccess(Extent.NONE)
        return way

    def _names_only_links(self, rule: Rule, operation: Operation) -> bool:
        """Whether an allow covers nothing, because rules see the path that a link leads to."""
        if rule.effect is not Verdict.ALLOW or {p.type for p in rule.patterns} != {PATH}:
            return False
        root = self.project.root(operation.tool.name)
        names = ("/".join(_fixed_segments(pattern)) or "." for pattern in rule.patterns)
        try:
            return all(fold(root.name(name)) != fold(name) for name in names)
        except Refused:
            return False

    def _access_to_ask(self, agent: Agent, other: str, asked: Agent | None = None) -> Extent:
        assert self._ask is not None
        return self._direct(agent, self._ask, self._agent_target(f"agent:{other}"), asked).access

    @cached_property
    def _askers(self) -> dict[str | None, set[str]]:
        """Who may have access to `agents.ask`: by the folded id that they name, or None for any."""
        found = defaultdict[str | None, set[str]](set)
        for agent in self._holders(self._ask.name) if self._ask else ():
            assert self._ask is not None
            rules = self.rules(agent, self._ask)
            opening = [*rules.allows, *rules.asks, *rules.grants]
            keys = {p.index_key(loose=True) for rule in opening for p in rule.patterns}
            is_listed = all(rule.patterns for rule in opening) and not any(map(is_pattern, keys))
            for key in keys if is_listed and not rules.observed else [None]:
                found[key].add(agent.id)
        return found

    def _candidates(self, route: Route, holders: set[str]) -> list[Agent]:
        """The agents that may ask the route's first agent, and that have or are lent the call."""
        if len(route.path) > MAX_DEPTH:
            return []
        asked = self.policy.agents[route.agent_id]
        key = ResourcePattern(f"agent:{asked.id}").index_key(loose=True)
        borrowers = {id for lend in asked.spec.lends for id in lend.to}
        groups = itertools.product((self._askers[None], self._askers[key]), (holders, borrowers))
        return [self.policy.agents[id] for id in sorted(set().union(*(a & b for a, b in groups)))]

    def _delegated(self, own: Route, holders: set[str], target: Target) -> dict[str, Route]:
        """Each agent's shortest route of delegation to the agent that makes the call."""
        found, queue = {own.agent_id: own}, deque([own])
        blocked = set[str]()
        while queue:
            route = queue.popleft()
            for asker in self._candidates(route, holders):
                if asker.id in found:
                    continue
                if longer := self._asked(asker, route, target):
                    found[asker.id] = longer
                    queue.append(longer)
                elif route.path[2:] and self._asked(asker, route, target, any_path=True):
                    blocked.add(asker.id)
        if blocked - found.keys():
            for route in self._every_path(own, holders, target):
                found.setdefault(route.agent_id, route)
        return found

    def _every_path(self, own: Route, holders: set[str], target: Target) -> Iterator[Route]:
        """All paths, the shortest first. Past `_MAX_PATHS`, a possible one for each agent."""
        routes = [own]
        for route in routes:
            askers = (a for a in self._candidates(route, holders) if a.id not in route.path)
            routes += filter(None, (self._asked(asker, route, target) for asker in askers))
            if len(routes) > _MAX_PATHS:
                break
        yield from routes
        possible, listed = [own] * (len(routes) > _MAX_PATHS), {own.agent_id}
        for route in possible:
            for asker in (a for a in self._candidates(route, holders) if a.id not in listed):
                if longer := self._asked(asker, route, target, any_path=True):
                    listed.add(asker.id)
                    possible.append(longer)
        yield from possible

    def _asked(
        self, agent: Agent, route: Route, target: Target, *, any_path: bool = False
    ) -> Route | None:
        """The route from one more agent, if each call on it is its own or is lent to it.

        With `any_path`, the agents between the first and the last do not count.
        """
        operation, asked = self._operations[route.operation], self.policy.agents[route.agent_id]
        if not (first := self._may_ask(agent, asked.id)).is_open:
            return None
        extents = [route.access, first, self._direct(agent, operation, target, asked).access]
        others = route.path[1:][-1:] if any_path else route.path[1:]
        extents += [self._may_ask(agent, other, asked) for other in others]
        if not (access := weakest(extents)).is_open:
            return None
        via = "agents.ask" if self._direct(agent, operation, target).is_open else "lends"
        return replace(
            route, agent_id=agent.id, access=access, via=via, path=[agent.id, *route.path]
        )

    def _shared(self, route: Route) -> Iterator[Route]:
        """The routes of the agents that may read the output of this route's first agent."""
        agents, read = self.policy.agents, self._read_output
        for reader in filter(None, map(agents.get, agents[route.agent_id].spec.shares_with)):
            output = self._agent_target(f"output:{route.agent_id}")
            if read and (way := self._direct(reader, read, output)).is_open:
                access, path = weakest([route.access, way.access]), [reader.id, *route.path]
                yield Route(reader.id, route.operation, access, SHARED_OUTPUT, path, route.terms)

    def _confirmed(self, route: Route, target: Target) -> Route:
        operation = self._operations[route.operation]
        if route.via != SHARED_OUTPUT:
            example = self._examples.find(route.path, operation, target, route.access)
        elif self._read_output and self._examples.find(
            route.path[1:], operation, target, route.access
        ):
            output = self._agent_target(f"output:{route.path[1]}")
            example = self._examples.find(route.path[:1], self._read_output, output, route.access)
        else:
            example = None
        return replace(route, example=example, possibly=example is None)


def _filtered(kind: Footprint, own: AgentRules, reads: AgentRules, lent: bool) -> list[Footprint]:
    """The calls that show a resource, given that the rules of the direct read also decide."""
    touch = kind[0]
    if touch.action is not Action.READ:
        return [kind]
    # An ask hides an item too, unless the same rule holds the call and a person approves.
    if reads.is_denied(touch, or_held=not own.asks) or own.is_denied(touch):
        return []
    if not (reads.is_open or lent):
        return [kind]
    if not reads.access([kind], lent=lent).is_open:
        return []
    if touch.names[0].type != PATH:
        return [kind]
    # The call itself needs an allow only on some folder above the file.
    fixed = _fixed_segments(touch.names[-1])
    folders = [".", *itertools.accumulate(fixed, "{}/{}".format)]
    folders += ["/".join([*fixed, "**"])] if not literal(touch.names[-1]) else []
    names = ((touch.names[0], ResourcePattern(f"{PATH}:{folder or '.'}")) for folder in folders)
    return [kind, *([Touch(each, Action.READ, is_loose=touch.is_loose)] for each in names)]


def _fixed_segments(pattern: ResourcePattern) -> list[str]:
    segments = pattern.index_key(loose=False).split("/")
    return list(itertools.takewhile(lambda segment: not is_pattern(segment), segments))
