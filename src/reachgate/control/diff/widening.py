"""What one agent's rules and limits could allow under a new policy, and not under the old."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from datetime import datetime
from functools import cache
from typing import NamedTuple

from reachgate.base.enums import Verdict
from reachgate.base.phrases import chain, one_of, phrase
from reachgate.control.targets import filtering_read
from reachgate.policy.analysis.containment import RuleInPolicy, selects_within, when_within, within
from reachgate.policy.analysis.examples import Goal
from reachgate.policy.counter_key import ALL_AGENTS
from reachgate.policy.declarations.agents import AgentSpec
from reachgate.policy.declarations.rules import RuleSpec
from reachgate.policy.descriptions import describe_limit, scope
from reachgate.policy.facts import Facts
from reachgate.policy.inputs import new_run_facts
from reachgate.policy.limits import Limit
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Agent, Policy, Reach
from reachgate.policy.rules.evaluation import is_capable
from reachgate.policy.rules.rule import Rule

GrantedPairs = Set[tuple[str, str]]
"""Each agent and operation that has a live grant."""


class Widening(NamedTuple):
    """A reason why a change cannot be proven only to narrow. The fields are a `Difference`'s."""

    kind: str
    subject: str | None = None
    before: str | None = None
    after: str | None = None
    agent_id: str | None = None
    operation: str | None = None
    """If this and `agent_id` are None, the widening concerns the whole project."""
    chain: Sequence[str] = ()
    """The askers and the caller of a call that may show it. Empty if none can."""
    goal: Goal = Goal()


class AgentComparison:
    """Compares the agents of two policies, on only those operations where something differs."""

    def __init__(
        self, old: Policy, new: Policy, granted: GrantedPairs, now: datetime, *, is_undo: bool
    ) -> None:
        """`is_undo` is for the opposite of the real change. It need not find every widening."""
        self._old, self._new, self._now = old, new, now
        operations, before = new.registry.operations, old.registry.operations
        # That a limit also counts an operation which is new is not worth a line for each agent.
        self._ignored = before.keys() - operations.keys() if is_undo else set()
        self._difference = cache(frozenset.difference)  # Many agents share a pattern's set.
        self._changed = {
            name
            for name, operation in operations.items()
            if name not in before
            or _access_terms(old, before[name]) != _access_terms(new, operation)
        }
        self._filtered: dict[str, list[str]] = {}
        """For each direct read, the operations whose results its rules also decide."""
        for operation in operations.values():
            if read := filtering_read(new, operation):
                self._filtered.setdefault(read.name, []).append(operation.name)
        self._without_rule: dict[str, set[str]] = {}
        """For each agent, the operations that it is granted or lent."""
        self._granted = granted
        for id, name in granted:
            self._without_rule.setdefault(id, set()).add(name)
        for lend in (lend for agent in new.agents.values() for lend in agent.spec.lends):
            for id in lend.to:
                self._without_rule.setdefault(id, set()).update(
                    new.registry.matching(lend.operation)
                )

    def widenings(self) -> Iterator[Widening]:
        for agent in self._new.agents.values():
            before = self._old.agents.get(agent.id)
            for name in self._in_order(self._concerned(before, agent)):
                yield from self._on_operation(before, agent, name)
            yield from self._lent(before, agent)
        # An owner's deny also holds for agents and grants that come later.
        nobody = AgentSpec(id="nobody")
        before, agent = Agent(nobody, self._old), Agent(nobody, self._new)
        for name in self._in_order(self._changed):
            denies = (w for w in self._on_operation(before, agent, name) if w.kind == "deny")
            yield from (widening._replace(chain=()) for widening in denies)

    def _in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(name for name in names if name in self._new.registry.operations)

    def _concerned(self, before: Agent | None, agent: Agent) -> set[str]:
        """The operations on which the agent's access may have changed."""
        everything, observed = self._new.registry.operations.keys(), agent.is_observed(self._now)
        basis = agent.observed_until, agent.spec.capabilities
        is_same = before is not None and (before.observed_until, before.spec.capabilities) == basis
        if observed and not is_same:
            return set(everything)
        old, new = _terms(self._old, before), _terms(self._new, agent)
        found = set[str]()
        for key in old.keys() | new.keys():
            own, other = new.get(key, frozenset()), old.get(key, frozenset())
            if key[0] == "rule":
                found |= self._difference(own, other) | self._difference(other, own)
            elif self._difference(other, own) - self._ignored:
                found |= other & self._opened(agent)  # A counter over less is used up more slowly.
            found |= self._changed & own
        others = everything if observed else self._without_rule.get(agent.id, set())
        listed = agent.spec.capabilities or ()
        is_same &= self._old.registry.matching(listed) == self._new.registry.matching(listed)
        # Losing observation, or a capability, can end the filtering of a search by a read's rules.
        return found | (self._changed & others if is_same else {*others, *self._filtered})

    def _opened(self, agent: Agent) -> Set[str]:
        """The operations that the agent may be able to call."""
        if agent.is_observed(self._now):
            return self._new.registry.operations.keys()
        opening = (rule.operations for rule in agent.rules if rule.effect is not Verdict.DENY)
        return self._without_rule.get(agent.id, set()).union(*opening)

    def _on_operation(self, before: Agent | None, agent: Agent, name: str) -> Iterator[Widening]:
        old, new = self._old, self._new
        operation, was = new.registry.operations[name], old.registry.operations.get(name)
        # A read's denies and asks also hide items from searches, whether or not it can be called.
        filters = name in self._filtered
        if not filters and (not operation.active or new.unconditional_deny(agent, operation)):
            return
        reach, observed = new.reach(agent, operation), agent.is_observed(self._now)
        old_reach = old.reach(before, was) if before and was else None
        known = _RulesAndLimits.of(old_reach) if old_reach else _RulesAndLimits()
        change = _AccessChange(old, new, agent.id, operation, known, _RulesAndLimits.of(reach))
        found = list(change.removed_denies())
        if not new.unconditional_deny(agent, operation):
            found += change.added_access()
        dependents = [new.registry.operations[each] for each in self._filtered.get(name, ())]
        dependents = [each for each in dependents if self._may_call(agent, each)]
        if dependents or self._may_call(agent, operation):
            found += [*change.removed_asks(observed), *change.loosened_limits(self._now)]
        needs_no_rule = observed or (agent.id, name) in self._granted
        found += change.removed_context_conditions(needs_no_rule)
        was_capable = before is None or is_capable(old, before, name)
        if needs_no_rule and is_capable(new, agent, name) and not was_capable:
            found.append(change.widening("capability"))
        if observed and not (before and _observed_as_long(before, agent)):
            until = before.spec.observe_until if before and before.is_observed(self._now) else None
            found.append(change.widening("observation", None, until, agent.spec.observe_until))
        # With no access to the read at all, a search is judged by its own rules alone.
        was_open = dependents and before and was and self._is_open(old, before, was)
        if was_open and not self._is_open(new, agent, operation):
            found += (Widening("filter", name, None, None, agent.id, d.name) for d in dependents)
        yield from found

    def _is_open(self, policy: Policy, agent: Agent, operation: Operation) -> bool:
        needs_no_rule = agent.is_observed(self._now) or (agent.id, operation.name) in self._granted
        is_let_through = needs_no_rule and is_capable(policy, agent, operation.name)
        return is_let_through or policy.reach(agent, operation).open

    def _may_call(self, agent: Agent, operation: Operation) -> bool:
        return (
            self._new.reach(agent, operation).open
            or agent.is_observed(self._now)
            or operation.name in self._without_rule.get(agent.id, ())
        )

    def _lent(self, before: Agent | None, agent: Agent) -> Iterator[Widening]:
        for lend in agent.spec.lends:
            for name in sorted(self._new.registry.matching(lend.operation)):
                operation = self._new.registry.operations[name]
                for id in (id for id in lend.to if id in self._new.agents):
                    is_new = not (before and before.lends(name, to=id))
                    if (
                        is_new
                        and operation.active
                        and not self._new.unconditional_deny(agent, operation)
                    ):
                        yield Widening("lend", id, None, None, agent.id, name, [id, agent.id])


def _observed_as_long(before: Agent, agent: Agent) -> bool:
    was, until = before.observed_until, agent.observed_until
    return bool(was and until and was >= until)


def _access_terms(policy: Policy, operation: Operation) -> object:
    """All that an operation's own declaration adds to an agent's rules and limits on it."""
    spec, rules = operation.spec, policy.owner_rules[operation.name]
    zone = policy.zone if spec.rate_limit else None
    declared = spec.action, spec.status, spec.resources, spec.derived, spec.rate_limit, zone
    return declared, {_meaning(policy, rule) for rule in rules}


def _terms(policy: Policy, agent: Agent | None) -> Mapping[tuple[object, ...], frozenset[str]]:
    """Each of an agent's rules and limits, with the operations that it is on."""
    if agent is None:
        return {}
    found: dict[tuple[object, ...], frozenset[str]] = {}
    for rule in agent.rules:
        key: tuple[object, ...] = ("rule", _meaning(policy, rule))
        found[key] = found[key] | rule.operations if key in found else rule.operations
    for limit in agent.limits:
        key = ("limit", limit.spec.model_dump_json(), policy.zone)
        found[key] = limit.operations
    return found


def _meaning(policy: Policy, rule: Rule) -> object:
    """A value that is equal for two rules that decide alike on one operation."""
    if (when := rule.spec.when) is None:
        return _as_written(rule)
    after = tuple(policy.registry.matching([each.operation]) for each in when.after or ())
    return _as_written(rule), policy.zone, after


class _RulesAndLimits(NamedTuple):
    """One agent's rules and limits on one operation. Empty if the policy lacks either."""

    denies: Sequence[Rule] = ()
    asks: Sequence[Rule] = ()
    allows: Sequence[Rule] = ()
    limits: Sequence[Limit] = ()

    @classmethod
    def of(cls, reach: Reach) -> "_RulesAndLimits":
        return cls(reach.denies, reach.asks, reach.allows, reach.limits)


class _AccessChange:
    """One agent's access to one operation, before and after a change."""

    def __init__(
        self,
        old: Policy,
        new: Policy,
        agent_id: str,
        operation: Operation,
        before: _RulesAndLimits,
        after: _RulesAndLimits,
    ) -> None:
        self._old, self._new, self._agent_id, self._operation = old, new, agent_id, operation
        self._before, self._after = before, after

    def widening(
        self,
        kind: str,
        subject: str | None = None,
        before: str | None = None,
        after: str | None = None,
        *,
        meet: Sequence[Rule] = (),
        for_all: bool = False,
    ) -> Widening:
        """Make a widening of this access.

        `meet` are the rules that an example should meet. An owner's rule is `for_all` agents.
        """
        was_open = self._before.allows if kind not in ("deny", "approval", "limit") else ()
        goal = Goal(meet, was_open, limits=self._before.limits)
        id, name = self._agent_id, self._operation.name
        return Widening(kind, subject, before, after, None if for_all else id, name, [id], goal)

    def added_access(self) -> Iterator[Widening]:
        """The allows, and the agent's own asks, that the old rules do not contain."""
        allows = [RuleInPolicy(rule, self._old) for rule in self._before.allows]
        for rule in self._after.allows:
            placed = RuleInPolicy(rule, self._new)
            if not within(placed, allows, self._operation):
                others = _alternatives(map(scope, self._before.allows))
                yield self.widening("allow", None, others, scope(rule), meet=[rule])
            if rule.otherwise and not self._was_askable(placed, allows):
                assert isinstance(rule.spec, RuleSpec)
                unchecked = rule.spec.model_copy(update={"constraints": {}, "expr": None})
                meet = self._new.compile_rule(rule.id, unchecked)
                found = self.widening("otherwise", _approvers(rule), None, scope(rule), meet=[meet])
                yield found._replace(goal=found.goal._replace(avoid=[rule, *found.goal.avoid]))
        for rule in (rule for rule in self._after.asks if not rule.by_owner):
            placed = RuleInPolicy(rule, self._new)
            own = (r for r in self._before.asks if not r.by_owner and _same_approvers(r, rule))
            asks = [RuleInPolicy(ask, self._old) for ask in own]
            if not (
                within(placed, asks, self._operation, opening=True)
                or self._was_askable(placed, allows)
            ):
                yield self.widening("ask", _approvers(rule), None, _scope(rule), meet=[rule])

    def removed_denies(self) -> Iterator[Widening]:
        denies = [RuleInPolicy(rule, self._new) for rule in self._after.denies]
        for rule in self._before.denies:
            if not within(RuleInPolicy(rule, self._old), denies, self._operation):
                yield self.widening("deny", None, _scope(rule), meet=[rule], for_all=rule.by_owner)

    def removed_asks(self, observed: bool) -> Iterator[Widening]:
        for rule in self._before.asks:
            asks = [ask for ask in self._after.asks if _same_approvers(ask, rule)]
            stricter = [RuleInPolicy(other, self._new) for other in (*asks, *self._after.denies)]
            if not within(RuleInPolicy(rule, self._old), stricter, self._operation):
                who, terms = _approvers(rule), _scope(rule)
                yield self.widening("approval", who, terms, meet=[rule], for_all=rule.by_owner)
        # Without its `otherwise`, a call falls to observation, or to another rule's approvers.
        others = [rule for rule in self._after.allows if rule.spec.otherwise]
        for rule in (rule for rule in self._before.allows if rule.spec.otherwise):
            same = [
                RuleInPolicy(other, self._new) for other in others if _same_approvers(other, rule)
            ]
            placed = RuleInPolicy(rule, self._old)
            kept = [
                other.rule
                for other in same
                if when_within(placed, other, sure=True)
                and other.rule.context_conditions <= rule.context_conditions
            ]
            if (observed or len(same) < len(others)) and not self._selects(rule, kept):
                yield self.widening("fallback", _approvers(rule), scope(rule))

    def removed_context_conditions(self, needs_no_rule: bool) -> Iterator[Widening]:
        """The calls that a failed `context` condition no longer keeps from asks and grants."""
        before, after = self._before, self._after
        tied = {c.subject for rule in before.allows for c in rule.checks if c.context_test}
        asks = [rule for rule in after.asks if not rule.by_owner]
        if not tied - {None} or not (asks or needs_no_rule):
            return
        known = {_as_written(rule) for rule in before.asks if not rule.by_owner}
        if {*map(_context_signature, before.allows)} != {
            *map(_context_signature, after.allows)
        } or any(rule.subjects & tied and _as_written(rule) not in known for rule in asks):
            yield self.widening("context")

    def loosened_limits(self, now: datetime) -> Iterator[Widening]:
        facts = new_run_facts(now)
        for limit in self._before.limits:
            if not any(_is_as_tight(other, limit, facts) for other in self._after.limits):
                others = (o for o in self._after.limits if o.measure == limit.measure)
                was, is_now = describe_limit(limit), _alternatives(map(describe_limit, others))
                yield self.widening(
                    "limit", None, was, is_now, for_all=limit.agent_id == ALL_AGENTS
                )

    def _was_askable(self, new: RuleInPolicy, allows: Sequence[RuleInPolicy]) -> bool:
        """Whether each call that a rule can hold was allowed, or held for the same people."""
        is_allow = new.rule.effect is Verdict.ALLOW
        fitting = [
            old.rule
            for old in allows
            if (old.rule.spec.otherwise and _same_approvers(old.rule, new.rule))
            or not (old.rule.spec.constraints or old.rule.spec.expr)
            if old.rule.context_conditions <= (new.rule.context_conditions if is_allow else set())
            if (when_within(new, old, sure=True) if is_allow else old.rule.spec.when is None)
        ]
        return self._selects(new.rule, fitting)

    def _selects(self, rule: Rule, outers: Sequence[Rule]) -> bool:
        return selects_within(rule, outers, self._operation, opening=True)


def _as_written(rule: Rule) -> str:
    return rule.spec.model_dump_json(exclude={"where", "id", "hint", "operation"})


def _context_signature(allow: Rule) -> tuple[str, frozenset[str]]:
    """Which calls an allow selects, and how it compares their arguments with the context."""
    selection = allow.spec.model_dump_json(include={"resource", "action", "when"})
    return selection, allow.context_conditions


def _is_as_tight(new: Limit, old: Limit, facts: Facts) -> bool:
    def counts(limit: Limit) -> tuple[object, ...]:
        return (
            limit.agent_id,
            limit.measure,
            limit.spec.per,
            limit.spec.when,
            limit.period(facts)[0],
        )

    def past_it(limit: Limit) -> tuple[object, ...]:
        return limit.spec.on_exceeded, set(limit.spec.approvers or ())

    return (
        counts(new) == counts(old)
        and new.quota.amount <= old.quota.amount
        and new.operations >= old.operations
        and (new.spec.on_exceeded == "deny" or past_it(new) == past_it(old))
    )


def _same_approvers(a: Rule, b: Rule) -> bool:
    return set(a.spec.approvers or ()) == set(b.spec.approvers or ())


def _approvers(rule: Rule) -> str | None:
    return one_of(rule.spec.approvers or ()) or None


def _alternatives(texts: Iterable[str]) -> str | None:
    distinct = list(dict.fromkeys(texts))[:4]
    return chain(distinct, lambda a, b: phrase("%(way)s; or %(next)s", way=a, next=b)) or None


def _scope(rule: Rule) -> str:
    return scope(rule, with_effect=False)
