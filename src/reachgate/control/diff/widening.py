"""What one agent's rules and limits could allow under a new policy, and not under the old."""

from collections.abc import Iterator, Sequence, Set
from datetime import datetime
from typing import NamedTuple

from reachgate.base.enums import Verdict
from reachgate.base.text import series
from reachgate.policy.analysis.containment import Placed, selects_within, when_within, within
from reachgate.policy.counter_key import ALL_AGENTS
from reachgate.policy.facts import Facts
from reachgate.policy.inputs import new_run_facts
from reachgate.policy.limits import Limit
from reachgate.policy.messages import scope
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Agent, Policy, Reach
from reachgate.policy.rules.evaluation import is_capable
from reachgate.policy.rules.rule import Rule

GrantedPairs = Set[tuple[str, str]]
"""Each agent and operation that has a live grant."""


class Widening(NamedTuple):
    """A reason why a change cannot be proven only to narrow."""

    text: str
    """The widening, described for a person."""
    reverse_text: str
    """The description of the change that undoes it."""
    agent_id: str | None = None
    operation: str | None = None
    """If this and `agent_id` are None, the widening concerns the whole project."""
    uncertain: bool = False
    """Whether the effect on reach is unknown, in both directions."""


def agent_widenings(
    old: Policy, new: Policy, agent: Agent, granted: GrantedPairs, now: datetime
) -> Iterator[Widening]:
    """The widenings for one agent, which is taken from the new policy."""
    before = old.agents.get(agent.id)
    lenders = [other for other in new.agents.values() if other.spec.lends]
    for name, operation in new.registry.operations.items():
        if not operation.active or new.bars(agent, operation):
            continue
        was = old.registry.operations.get(name)
        known = _RulesAndLimits.of(old.reach(before, was)) if before and was else _RulesAndLimits()
        reach = new.reach(agent, operation)
        change = _AccessChange(old, new, operation, known, _RulesAndLimits.of(reach))
        found = [*change.added_access(), *change.removed_denies()]
        borrows = any(lender.lends(name, to=agent.id) for lender in lenders)
        if reach.open or agent.is_observed(now) or (agent.id, name) in granted or borrows:
            found += [*change.removed_asks(agent.is_observed(now)), *change.loosened_limits(now)]
        needs_no_rule = agent.is_observed(now) or (agent.id, name) in granted
        found += change.removed_context_conditions(needs_no_rule)
        was_capable = before is None or is_capable(old, before, name)
        if needs_no_rule and is_capable(new, agent, name) and not was_capable:
            found.append(("is now within its capabilities", "is beyond its capabilities", False))
        for text, reverse_text, everyone in found:
            yield Widening(text, reverse_text, None if everyone else agent.id, name)
        yield from _observation(before, agent, name, now)
        for borrower in new.agents if agent.spec.lends else ():
            if agent.lends(name, to=borrower) and not (before and before.lends(name, to=borrower)):
                phrase = f"lends it to {borrower}"
                yield Widening(f"now {phrase}", f"no longer {phrase}", agent.id, name)


def _observation(
    before: Agent | None, agent: Agent, name: str, now: datetime
) -> Iterator[Widening]:
    until, was = agent.observed_until, before.observed_until if before else None
    if until and until > now and (was is None or until > was):
        phrase = f"let through without a rule until {agent.spec.observe_until}"
        yield Widening(f"is now {phrase}", f"is no longer {phrase}", agent.id, name)


_WideningTexts = Iterator[tuple[str, str, bool]]
"""For each widening: its text, its reverse text, and whether it concerns every agent."""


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
        operation: Operation,
        before: _RulesAndLimits,
        after: _RulesAndLimits,
    ) -> None:
        self._old, self._new, self._operation = old, new, operation
        self._before, self._after = before, after

    def added_access(self) -> _WideningTexts:
        """The allows, and the agent's own asks, that the old rules do not contain."""
        allows = [Placed(rule, self._old) for rule in self._before.allows]
        for rule in self._after.allows:
            placed = Placed(rule, self._new)
            if not within(placed, allows, self._operation):
                phrase = f"allowed {scope(rule)}"
                others = "; or ".join(list(dict.fromkeys(map(scope, self._before.allows)))[:4])
                was, still = (f" ({when} {others})" * bool(others) for when in ("before:", "still"))
                yield f"is now {phrase}{was}", f"is no longer {phrase}{still}", False
            elif rule.spec.otherwise and not self._was_askable(placed, allows):
                phrase = f"ask {_approvers(rule)} for what is not allowed {scope(rule)}"
                yield f"can now {phrase}", f"can no longer {phrase}", False
        for rule in (rule for rule in self._after.asks if not rule.by_owner):
            placed = Placed(rule, self._new)
            own = (r for r in self._before.asks if not r.by_owner and _same_approvers(r, rule))
            asks = [Placed(ask, self._old) for ask in own]
            if not (
                within(placed, asks, self._operation, opening=True)
                or self._was_askable(placed, allows)
            ):
                phrase = f"ask {_approvers(rule)} to approve a call {_scope(rule)}"
                yield f"can now {phrase}", f"can no longer {phrase}", False

    def removed_denies(self) -> _WideningTexts:
        denies = [Placed(rule, self._new) for rule in self._after.denies]
        for rule in self._before.denies:
            if not within(Placed(rule, self._old), denies, self._operation):
                phrase = f"denied {_scope(rule)}"
                yield f"is no longer {phrase}", f"is now {phrase}", rule.by_owner

    def removed_asks(self, observed: bool) -> _WideningTexts:
        for rule in self._before.asks:
            asks = [ask for ask in self._after.asks if _same_approvers(ask, rule)]
            stricter = [Placed(other, self._new) for other in (*asks, *self._after.denies)]
            if not within(Placed(rule, self._old), stricter, self._operation):
                phrase = f"needs the approval of {_approvers(rule)} {_scope(rule)}"
                yield f"no longer {phrase}", f"now {phrase}", rule.by_owner
        # Without its `otherwise`, a call falls to observation, or to another rule's approvers.
        others = [rule for rule in self._after.allows if rule.spec.otherwise]
        for rule in (rule for rule in self._before.allows if rule.spec.otherwise):
            same = [Placed(other, self._new) for other in others if _same_approvers(other, rule)]
            placed = Placed(rule, self._old)
            kept = [
                other.rule
                for other in same
                if when_within(placed, other, sure=True)
                and other.rule.context_conditions <= rule.context_conditions
            ]
            if (observed or len(same) < len(others)) and not self._selects(rule, kept):
                phrase = f"asks {_approvers(rule)} about what is not allowed {scope(rule)}"
                yield f"no longer {phrase}", f"now {phrase}", False

    def removed_context_conditions(self, needs_no_rule: bool) -> _WideningTexts:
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
            phrase = "a call that fails a context condition"
            yield f"may now make {phrase}", f"may no longer make {phrase}", False

    def loosened_limits(self, now: datetime) -> _WideningTexts:
        facts = new_run_facts(now)
        for limit in self._before.limits:
            if not any(_is_as_tight(other, limit, facts) for other in self._after.limits):
                phrase = f"limited to {_describe_limit(limit)}"
                others = (o for o in self._after.limits if o.measure == limit.measure)
                now_is = "; ".join(list(map(_describe_limit, others))[:4])
                still, was = (f" ({when} {now_is})" * bool(now_is) for when in ("now:", "before:"))
                everyone = limit.agent_id == ALL_AGENTS
                yield f"is no longer {phrase}{still}", f"is now {phrase}{was}", everyone

    def _was_askable(self, new: Placed, allows: Sequence[Placed]) -> bool:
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
        return limit.agent_id, limit.measure, limit.spec.per, limit.period(facts)[0]

    return (
        counts(new) == counts(old)
        and new.quota.amount <= old.quota.amount
        and new.operations >= old.operations
        and (new.spec.on_exceeded == "deny" or old.spec.on_exceeded == "cache")
    )


def _describe_limit(limit: Limit) -> str:
    phrase = f"{limit.quota} in {limit.measure.removeprefix('args.')}"
    phrase += f" per {limit.per.text}" if limit.per else ""
    if len(limit.operations) > 1:
        phrase += f", over {series(sorted(limit.operations), 'and', 4)} together"
    return phrase + (", then from the cache" if limit.spec.on_exceeded == "cache" else "")


def _same_approvers(a: Rule, b: Rule) -> bool:
    return set(a.spec.approvers or ()) == set(b.spec.approvers or ())


def _approvers(rule: Rule) -> str:
    return series(rule.spec.approvers or ["its owner"])


def _scope(rule: Rule) -> str:
    return scope(rule).removesuffix("with approval").strip() or "with any arguments"
