"""A project's declarations, compiled and indexed by agent and operation."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from reachgate.base.enums import Verdict
from reachgate.base.errors import NotFound
from reachgate.base.phrases import phrase
from reachgate.base.text import did_you_mean, quote
from reachgate.base.units import parse_deadline
from reachgate.policy.call import Call
from reachgate.policy.counter_key import ALL_AGENTS
from reachgate.policy.declarations import Declarations
from reachgate.policy.declarations.agents import AgentSpec, LimitSpec
from reachgate.policy.declarations.rules import OwnerRuleSpec, RuleSpec
from reachgate.policy.declarations.settings import time_zone
from reachgate.policy.declarations.teams import TEAM_PREFIX
from reachgate.policy.limits import Limit
from reachgate.policy.operations import Operation, Registry
from reachgate.policy.people import People
from reachgate.policy.personal.redaction import NO_REDACTION, Redaction
from reachgate.policy.provenance import REQUEST, success_mark, value_marks
from reachgate.policy.provenance.marks import Mark
from reachgate.policy.resources import PATH
from reachgate.policy.rules.checks import Compiler
from reachgate.policy.rules.index import PatternIndex
from reachgate.policy.rules.rule import Rule


@dataclass(frozen=True, slots=True)
class Reach:
    """The rules and limits that concern one agent on one operation, the owner's included."""

    denies: Sequence[Rule]
    asks: Sequence[Rule]
    allows: Sequence[Rule]
    limits: Sequence[Limit]
    open: bool
    """Whether the agent has an allow or an ask of its own here."""
    can_ask: bool
    """Whether a rule or a limit here holds some calls for approval."""
    deny_index: PatternIndex[Rule]
    ask_index: PatternIndex[Rule]
    allow_index: PatternIndex[Rule]


class Agent:
    """One agent's compiled rules and limits."""

    __slots__ = ("_lent", "id", "limits", "observed_until", "reaches", "redaction", "rules", "spec")

    def __init__(self, spec: AgentSpec, policy: "Policy") -> None:
        self.id = spec.id
        self.spec = spec
        self.redaction = Redaction.of(spec.redact)
        self.rules = [
            policy.compile_rule(f"{spec.id}#{number}", rule)
            for number, rule in enumerate(spec.policies, 1)
        ]
        matching, zone = policy.registry.matching, policy.zone
        self.limits = [
            policy.compile_limit(f"{spec.id}#limit{number}", spec.id, limit)
            for number, limit in enumerate(spec.limits, 1)
        ]
        self.observed_until = (
            parse_deadline(spec.observe_until, zone) if spec.observe_until else None
        )
        self.reaches: dict[Operation, Reach] = {}
        """The agent's rules by operation. `Policy.reach` fills this on first use."""
        self._lent = [(lend.to, matching(lend.operation)) for lend in spec.lends]

    def is_observed(self, now: datetime) -> bool:
        return self.observed_until is not None and now < self.observed_until

    def lends(self, operation: str, to: str) -> bool:
        return any(to in agents and operation in lent for agents, lent in self._lent)


class Policy:
    """The compiled rules, limits, operations and people of one revision."""

    def __init__(self, declarations: Declarations, previous: "Policy | None" = None) -> None:
        """What `previous` compiled from the very same declarations is reused."""
        self.declarations = declarations
        self._restrictions: dict[str, list[Rule]] = {}
        self.settings = declarations.settings
        self.zone = time_zone(self.settings.timezone)
        sign_in = self.settings.server.sign_in
        self.people = People(declarations.people, declarations.agents.keys(), sign_in)
        compiled: dict[str, Agent] = {}
        if previous and previous.zone == self.zone and _same_tools(previous, self):
            self.registry: Registry = previous.registry
            self._compiler: Compiler = previous._compiler
            self.owner_rules: dict[str, list[Rule]] = previous.owner_rules
            compiled = previous.agents
        else:
            self.registry = Registry(declarations.tools.values())
            if previous:
                self.registry.reuse(previous.registry)
            self._compiler = Compiler(self.registry, self.zone)
            self.owner_rules = self._compile_owner_rules()
        self.agents: dict[str, Agent] = {
            id: compiled[id] if id in compiled and compiled[id].spec is spec else Agent(spec, self)
            for id, spec in declarations.agents.items()
        }

    def _compile_owner_rules(self) -> dict[str, list[Rule]]:
        return {
            name: [
                Rule(f"{name}#{n}", spec, frozenset([name]), self._compiler, by_owner=True)
                for n, spec in enumerate(operation.spec.policies, 1)
            ]
            for name, operation in self.registry.operations.items()
        }

    @property
    def rules(self) -> Iterator[Rule]:
        """The rules of every agent and every owner."""
        for rules in (*(agent.rules for agent in self.agents.values()), *self.owner_rules.values()):
            yield from rules

    def operation(self, name: str) -> Operation:
        """The operation of this name. Raises NotFound."""
        operation = self.registry.find(name)
        if operation is None:
            hint = did_you_mean(name, self.registry.operations)
            raise NotFound(
                phrase("There is no operation %(name)s.%(hint)s", name=quote(name), hint=hint)
            )
        return operation

    def agent(self, id: str) -> Agent:
        """The agent with this id. Raises NotFound."""
        if id not in self.agents:
            raise NotFound(f"There is no agent {quote(id)}.{did_you_mean(id, self.agents)}")
        return self.agents[id]

    def compile_limit(self, id: str, agent_id: str, spec: LimitSpec) -> Limit:
        checks = self._compiler.checks(
            OwnerRuleSpec.model_construct(effect=Verdict.DENY, when=spec.when)
        )
        return Limit(id, agent_id, spec, self.registry.matching(spec.operation), self.zone, checks)

    def compile_rule(self, id: str, spec: RuleSpec) -> Rule:
        return Rule(id, spec, self.registry.matching(spec.operation), self._compiler)

    def reach(self, agent: Agent, operation: Operation) -> Reach:
        """The rules and limits of an agent on an operation. They are cached at first use."""
        reach = agent.reaches.get(operation)
        if reach is None:
            reach = agent.reaches[operation] = self._build_reach(agent, operation)
        return reach

    def reachable(self, agent: Agent) -> list[Operation]:
        """The operations that some call by this agent could be allowed or approved on."""
        return [
            operation
            for operation in self.registry.operations.values()
            if operation.active
            and self.reach(agent, operation).open
            and not self.unconditional_deny(agent, operation)
        ]

    def unconditional_deny(self, agent: Agent, operation: Operation) -> Rule | None:
        """A deny that fires on every call of this operation, whatever its arguments."""
        for rule in self.reach(agent, operation).denies:
            on_action = all(map(rule.selects, operation.actions))
            types = {pattern.type for pattern in rule.patterns if pattern.everything}
            on_resource = not rule.patterns or operation.templates[0].type in types
            if on_action and on_resource and not rule.is_conditional:
                return rule
        return None

    def restrictions(self, tool: str) -> Sequence[Rule]:
        """Every agent's and owner's denies and asks that name resources of this tool."""
        if tool not in self._restrictions:
            names = {op.name for op in self.registry.operations.values() if op.tool.name == tool}
            rules = (r for r in self.rules if r.patterns and r.effect is not Verdict.ALLOW)
            self._restrictions[tool] = [r for r in rules if not names.isdisjoint(r.operations)]
        return self._restrictions[tool]

    def caches(self, call: Call) -> bool:
        """Whether to cache this call's result, for use once a budget is spent."""
        if call.operation is None or call.operation.tool.adapter == "agents":
            return False  # An agent's output belongs to its own run, and carries that run's labels.
        agents = (self.agents[id] for id in (call.agent_id, *call.askers))
        limits = (limit for agent in agents for limit in agent.limits)
        return any(li.spec.on_exceeded == "cache" and call.name in li.operations for li in limits)

    def depends_on_folder_contents(self, operation: Operation) -> bool:
        """Whether a decision on this operation can depend on the contents of a folder."""
        return bool(operation.tool.labels) or operation.name in self._guarding_paths

    @cached_property
    def _guarding_paths(self) -> set[str]:
        guards = (rule for rule in self.rules if rule.effect is not Verdict.ALLOW)
        on_paths = (rule for rule in guards if any(p.type == PATH for p in rule.patterns))
        return {name for rule in on_paths for name in rule.operations}

    def guards(self, call: Call) -> bool:
        """Whether the call's agent, or one that asked it, has the guard on."""
        guarded = self._guarded
        return call.agent_id in guarded or not guarded.isdisjoint(call.askers)

    def observes(self, call: Call) -> bool:
        """Whether the guard must observe this call. What one agent reads can reach another."""
        return bool(self._guarded) and (self.guards(call) or self.has_delegation)

    @cached_property
    def has_delegation(self) -> bool:
        """Whether one run can open others."""
        tools = self.declarations.tools.values()
        return bool(self.declarations.teams) or any(tool.adapter == "agents" for tool in tools)

    @cached_property
    def _guarded(self) -> frozenset[str]:
        return frozenset(id for id, agent in self.agents.items() if agent.spec.guard)

    def redaction(self, agent_ids: Iterable[str], operation: Operation | None = None) -> Redaction:
        """What these agents must not see, in a call of this operation. A team has its members'."""
        if not self.redacts:
            return NO_REDACTION
        redaction = operation.redaction if operation else NO_REDACTION
        for id in agent_ids:
            if agent := self.agents.get(id):
                redaction |= agent.redaction
            elif team := self.declarations.teams.get(id.removeprefix(TEAM_PREFIX)):
                redaction |= self.redaction(step.agent for step in team.steps)
        return redaction

    @cached_property
    def redacts(self) -> bool:
        """Whether any agent, tool or operation has a `redact` setting."""
        if any(agent.redaction for agent in self.agents.values()):
            return True
        return any(op.tool.redact or op.spec.redact for op in self.registry.operations.values())

    @cached_property
    def has_reveal(self) -> bool:
        """Whether some tool can be given a value that the model has not seen."""
        return any(operation.spec.reveal for operation in self.registry.operations.values())

    def gives_tokens(self, agent_ids: Iterable[str]) -> bool:
        """Whether some call of these agents could get a token."""
        return self._operations_give_tokens or self.redaction(agent_ids).has_tokens

    @cached_property
    def _operations_give_tokens(self) -> bool:
        return any(each.redaction.has_tokens for each in self.registry.operations.values())

    @cached_property
    def widest_redaction(self) -> Redaction:
        """All that any agent or operation redacts."""
        redaction = self.redaction(self.agents)
        for operation in self.registry.operations.values():
            redaction |= operation.redaction
        return redaction

    def marks(self, operation: Operation, arguments: Mapping[str, Any], result: Any) -> set[Mark]:
        """What a run must remember of a call that succeeded: only what some rule can ask about."""
        fields, sames = self._watched.get(operation.name, (set(), set()))
        marks = {mark for same in sames if (mark := success_mark(operation.name, same, arguments))}
        if fields and not operation.spec.free_form:
            marks.update(value_marks(operation.name, fields, arguments, result))
        return marks

    def watches(self, operation: Operation) -> bool:
        """Whether a later decision can depend on this operation's success or result."""
        return operation.name in self._watched

    @cached_property
    def _watched(self) -> dict[str, tuple[set[str | None], set[tuple[str, ...]]]]:
        """By operation: the fields that `from` names, and the arguments that `after` compares."""
        watched: dict[str, tuple[set[str | None], set[tuple[str, ...]]]] = {}
        for rule in self.rules:
            for source in (s for c in rule.conditions() for s in c.from_ or () if s != REQUEST):
                name, _, field = source.partition(":")
                watched.setdefault(name, (set(), set()))[0].add(field or None)
            for after in (rule.spec.when and rule.spec.when.after) or ():
                for name in self.registry.matching([after.operation]):
                    watched.setdefault(name, (set(), set()))[1].add(tuple(after.same))
        return watched

    def _build_reach(self, agent: Agent, operation: Operation) -> Reach:
        name = operation.name
        own = [rule for rule in agent.rules if name in rule.operations]
        limits = [limit for limit in agent.limits if name in limit.operations]
        if operation.spec.rate_limit:
            shared = LimitSpec(rate=operation.spec.rate_limit)
            limits.append(Limit(f"{name}#limit", ALL_AGENTS, shared, frozenset([name]), self.zone))
        denies, asks, allows = (
            tuple(rule for rule in (*self.owner_rules[name], *own) if rule.effect is effect)
            for effect in (Verdict.DENY, Verdict.ASK, Verdict.ALLOW)
        )
        allows = tuple(rule for rule in allows if not rule.by_owner)
        is_open = any(rule.effect is not Verdict.DENY and rule.concerns(operation) for rule in own)
        indexes = (
            PatternIndex(rules, lambda rule: rule.patterns, loose=loose)
            for rules, loose in ((denies, True), (asks, True), (allows, False))
        )
        can_ask = any([*asks, *(r.otherwise for r in allows), *(limit.asks for limit in limits)])
        return Reach(denies, asks, allows, tuple(limits), is_open, can_ask, *indexes)


def _same_tools(*policies: Policy) -> bool:
    return len({tuple(map(id, policy.declarations.tools.values())) for policy in policies}) == 1
