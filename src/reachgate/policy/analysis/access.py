"""What one agent may be able to do with one operation. Every condition is taken to be possible."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from reachgate.base.enums import Action, Verdict
from reachgate.base.units import parse_deadline
from reachgate.policy.analysis.patterns import folded, literal, may_overlap, pattern_within
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Agent, Policy
from reachgate.policy.resources import PATH, TABLE, Resource, ResourcePattern, Template
from reachgate.policy.rules.evaluation import is_capable
from reachgate.policy.rules.rule import Rule


class Extent(StrEnum):
    """How much of an operation an agent has, from the most to the least."""

    ALLOW = "allow"
    """Every call is allowed."""
    SOME = "some"
    """Calls are allowed on some resources, or under conditions."""
    GRANT = "grant"
    OBSERVE = "observe"
    ASK = "ask"
    DENY = "deny"
    NONE = "none"

    @property
    def is_open(self) -> bool:
        return self not in (Extent.DENY, Extent.NONE)


_RANK = {extent: rank for rank, extent in enumerate(Extent)}


def weakest(extents: Iterable[Extent]) -> Extent:
    return max(extents, key=_RANK.__getitem__)


class DirectAccess(NamedTuple):
    """One agent's own access to one operation."""

    access: Extent
    rules: Sequence[Rule] = ()
    """The allows, asks and grants that give the access."""

    @property
    def is_open(self) -> bool:
        return self.access.is_open


class Touch(NamedTuple):
    """One resource of a call, as far as it is known before the call is made."""

    names: tuple[ResourcePattern, ...]
    """The resource matches all of these."""
    action: Action
    parts: tuple[Resource, ...] = ()
    """What it surely holds, such as a column. Parts meet denies and asks, and need no allow."""
    is_exact: bool = False
    """Whether `parts` are all that it holds, as for a declared statement."""
    holds: ResourcePattern | None = None
    """A pattern that one more of its parts matches."""
    is_loose: bool = False
    """Whether `names` are folded, and stand for every spelling, as a label's pattern does."""

    @property
    def is_no_table(self) -> bool:
        """Whether this is a statement that names no table. An allow on any table covers it."""
        return self.is_exact and self.names[0].type == TABLE and self.names[0].everything


Footprint = Sequence[Touch]
"""All that one kind of call touches. The call passes only if each of these does."""


def template_touch(template: Template, action: Action) -> Touch:
    """What a template can stand for. A path can lead anywhere, through `..` or a link."""
    if not template.named or template.type == PATH:
        return Touch((ResourcePattern(template.type),), action)
    return Touch((ResourcePattern(re.sub(r"\{[^{}]*\}", "**", template.text)),), action)


def agents_operation(policy: Policy, short_name: str) -> Operation | None:
    """An operation of the `agents` tool, whatever name the project gives to that tool."""
    tools = (name for name, tool in policy.declarations.tools.items() if tool.adapter == "agents")
    return next(
        filter(None, (policy.registry.find(f"{tool}.{short_name}") for tool in tools)), None
    )


class AgentRules:
    """The rules and grants of one agent on one operation, the owner's included."""

    def __init__(
        self,
        policy: Policy,
        agent: Agent,
        operation: Operation,
        grants: Sequence[Rule],
        now: datetime,
    ) -> None:
        own = (rule for rule in agent.rules if operation.name in rule.operations)
        rules = [
            rule
            for rule in (*policy.owner_rules[operation.name], *own)
            if not _has_expired(rule, policy, now)
        ]
        self.denies = [rule for rule in rules if rule.effect is Verdict.DENY]
        self.asks = [rule for rule in rules if rule.effect is Verdict.ASK]
        self.allows = [r for r in rules if r.effect is Verdict.ALLOW and not r.by_owner]
        self.observed = agent.is_observed(now)
        self.grants = grants
        if (grants or self.observed) and not is_capable(policy, agent, operation.name):
            self.grants, self.observed = (), False
        self._operation = operation

    def access(self, kinds: Sequence[Footprint], *, lent: bool = False) -> DirectAccess:
        """The agent's access to these kinds of call. With `lent`, it needs no allow of its own."""
        ways = [self._access_to_all(footprint, lent) for footprint in kinds]
        extents = {way.access for way in ways} or {Extent.NONE}
        best = min(extents, key=_RANK.__getitem__)
        if best is Extent.DENY and Extent.NONE in extents:
            best = Extent.NONE
        if best is Extent.ALLOW and len(extents) > 1:
            best = Extent.SOME
        return DirectAccess(best, _rules_of(way for way in ways if way.is_open))

    @property
    def is_open(self) -> bool:
        """Whether the agent has an allow, an ask of its own, a grant or observation here."""
        own = [*self.allows, *(rule for rule in self.asks if not rule.by_owner)]
        return bool(self.grants) or self.observed or any(r.concerns(self._operation) for r in own)

    def is_denied(self, touch: Touch, *, or_held: bool = False) -> bool:
        """Whether a deny fires on the resource in every call; with `or_held`, a deny or an ask."""
        return self._always_fire([*self.denies, *self.asks] if or_held else self.denies, touch)

    def _access_to_all(self, footprint: Footprint, lent: bool) -> DirectAccess:
        ways = [self._access_to(touch, lent) for touch in footprint]
        if any(way.access is Extent.DENY for way in ways):
            return DirectAccess(Extent.DENY)
        return DirectAccess(weakest(way.access for way in ways), _rules_of(ways))

    def _access_to(self, touch: Touch, lent: bool) -> DirectAccess:
        if self.is_denied(touch):
            return DirectAccess(Extent.DENY)
        denied = _unconditional(self.denies, touch)
        allows, grants, own_asks = (
            [rule for rule in rules if self._may_open(rule, touch, denied)]
            for rules in (self.allows, self.grants, [r for r in self.asks if not r.by_owner])
        )
        observed = self.observed and not self._operation.is_derived_execute(touch.action)
        rules = [*allows, *own_asks, *grants]
        if not (rules or observed or lent):
            return DirectAccess(Extent.NONE)
        held = [*denied, *_unconditional(self.asks, touch)]
        if self.asks and self.is_denied(touch, or_held=True):
            return DirectAccess(Extent.ASK, rules)
        is_free = not any(self._may_fire(rule, touch) for rule in (*self.denies, *self.asks))
        if is_free and (lent or any(_always_covers(rule, touch) for rule in allows)):
            return DirectAccess(Extent.ALLOW, rules)
        if observed and not lent:
            return DirectAccess(Extent.OBSERVE, rules)
        if lent or any(self._may_open(rule, touch, held) for rule in allows):
            return DirectAccess(Extent.SOME, rules)
        is_granted = any(self._may_open(rule, touch, held) for rule in grants)
        return DirectAccess(Extent.GRANT if is_granted else Extent.ASK, rules)

    def _may_open(self, rule: Rule, touch: Touch, excluded: Sequence[ResourcePattern]) -> bool:
        if not rule.selects(touch.action, opening=self._operation):
            return False
        if not rule.patterns:
            return True
        if rule.effect is Verdict.ASK:
            return any(_may_touch(pattern, touch) for pattern in rule.patterns)
        if touch.is_no_table:
            return any(pattern.type == TABLE for pattern in rule.patterns)
        patterns = list(rule.patterns)
        if touch.is_loose:
            patterns, excluded = [*map(folded, patterns)], [*map(folded, excluded)]
        return any(may_overlap([pattern, *touch.names], excluded) for pattern in patterns)

    def _may_fire(self, rule: Rule, touch: Touch) -> bool:
        if _fires_on_parts(rule, touch):
            return True
        if self._operation.has_parts and not touch.is_exact:
            return bool(rule.actions_on(self._operation))
        return rule.selects(touch.action) and (
            not rule.patterns or any(_may_touch(pattern, touch) for pattern in rule.patterns)
        )

    def _always_fire(self, rules: Sequence[Rule], touch: Touch) -> bool:
        sure = [rule for rule in rules if not rule.is_conditional]
        if any(
            _fires_on_parts(r, touch) or (r.selects(touch.action) and not r.patterns) for r in sure
        ):
            return True
        patterns = _unconditional(sure, touch)
        patterns = [*map(folded, patterns)] if touch.is_loose else patterns
        if touch.is_no_table:
            return any(p.everything and p.type == TABLE for p in patterns)
        if touch.holds and not may_overlap([touch.holds], patterns):
            return True
        return bool(patterns) and not may_overlap(touch.names, patterns)


def _has_expired(rule: Rule, policy: Policy, now: datetime) -> bool:
    until = rule.spec.when and rule.spec.when.until
    return bool(until and parse_deadline(until, policy.zone) <= now)


def _rules_of(ways: Iterable[DirectAccess]) -> list[Rule]:
    return list(dict.fromkeys(rule for way in ways for rule in way.rules))


def _unconditional(rules: Sequence[Rule], touch: Touch) -> list[ResourcePattern]:
    """The patterns on which these denies or asks fire in every call."""
    return [
        p for r in rules if not r.is_conditional and r.selects(touch.action) for p in r.patterns
    ]


def _fires_on_parts(rule: Rule, touch: Touch) -> bool:
    return any(map(rule.touched, touch.parts))


def _may_touch(pattern: ResourcePattern, touch: Touch) -> bool:
    """Whether a deny or an ask may fire. Among the names that agents choose, one with `..` does."""
    if named := next(_literals(touch), None):
        return pattern.touches(named)
    if pattern.type in (PATH, TABLE):  # These are resolved first, so they hold no `..`.
        return may_overlap([folded(each) for each in (pattern, *touch.names)])
    return pattern.type == touch.names[0].type


def _always_covers(rule: Rule, touch: Touch) -> bool:
    if rule.is_conditional or not rule.patterns:
        return not rule.is_conditional
    if named := next(_literals(touch), None):
        return any(pattern.covers(named) for pattern in rule.patterns)
    # The first pattern is a template's. No wildcard covers a name that an agent fills with `..`.
    asked = [ResourcePattern(touch.names[0].type), *touch.names[1:]]
    return any(pattern_within(inner, outer) for inner in asked for outer in rule.patterns)


def _literals(touch: Touch) -> Iterator[Resource]:
    return filter(None, map(literal, touch.names))
