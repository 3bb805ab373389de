"""Proofs that one rule lies inside another. False means only that there is no proof.

A check can be unknown, which stops an allow and fires a deny or an ask. So between allows the
outer check must be true whenever the inner is (`sure`); between the others, the inner must be
false whenever the outer is.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from reachgate.base.enums import Action, Verdict
from reachgate.base.units import parse_deadline
from reachgate.base.values import canonical, kind, same
from reachgate.policy.analysis.patterns import pattern_within
from reachgate.policy.declarations.rules import ConditionSpec, UserSpec, WhenSpec
from reachgate.policy.inputs import new_run_facts
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.policy.resources import ResourcePattern
from reachgate.policy.rules.conditions import Condition, as_id
from reachgate.policy.rules.patterns import is_pattern
from reachgate.policy.rules.rule import Rule

_OF_VALUE_ALONE = ("min", "max", "glob", "regex", "max_length", "email_domain", "url_host")
_NO_FACTS = new_run_facts(datetime.min.replace(tzinfo=UTC))


class RuleInPolicy(NamedTuple):
    """A rule, with the policy that gives its names and times their meaning."""

    rule: Rule
    policy: Policy


def within(
    inner: RuleInPolicy,
    outers: Sequence[RuleInPolicy],
    operation: Operation,
    *,
    opening: bool = False,
) -> bool:
    """Whether on this operation some outer rule applies wherever the inner one does.

    An allow is compared as holding, any other rule as firing; with `opening`, an ask is compared
    as making a call approvable.
    """
    sure = inner.rule.effect is Verdict.ALLOW
    candidates = [outer.rule for outer in outers if checks_within(inner, outer, sure=sure)]
    return selects_within(inner.rule, candidates, operation, opening=sure or opening)


def selects_within(
    inner: Rule, outers: Sequence[Rule], operation: Operation, *, opening: bool
) -> bool:
    """Whether the outer rules select every action and resource that the inner one does."""
    if inner.effect is not Verdict.ALLOW and operation.has_parts and not opening:
        actions = set(filter(inner.selects, Action))  # A part can have any action.
    else:
        actions = inner.actions_on(operation, opening=opening)
    opened = operation if opening else None
    for outer in outers:  # A rule with a long list is mostly compared with an unchanged copy.
        is_same = (outer.effect, outer.spec.resource) == (inner.effect, inner.spec.resource)
        if is_same and all(outer.selects(action, opening=opened) for action in actions):
            return True
    return all(
        any(o.selects(action, opening=opened) and _contains(o, pattern, inner) for o in outers)
        for action in actions
        for pattern in _patterns(inner, operation)
    )


def _patterns(rule: Rule, operation: Operation) -> Sequence[ResourcePattern | None]:
    """The rule's patterns on this operation. None stands for a resource of any type."""
    if operation.spec.derived or (operation.has_parts and rule.effect is not Verdict.ALLOW):
        return rule.patterns or [None]
    types = {template.type for template in operation.templates}
    patterns = rule.patterns or map(ResourcePattern, sorted(types))
    return [pattern for pattern in patterns if pattern.type in types]


def _contains(outer: Rule, pattern: ResourcePattern | None, inner: Rule) -> bool:
    if not outer.patterns or pattern is None:
        return not outer.patterns
    if outer.effect is not Verdict.ALLOW:
        return any(pattern_within(pattern, q, loose=True) for q in outer.patterns)
    # An ask selects more spellings of a name than an allow does, so only a whole type holds it.
    is_exact = inner.effect is Verdict.ALLOW
    return any(pattern_within(pattern, q) for q in outer.patterns if q.everything or is_exact)


def checks_within(inner: RuleInPolicy, outer: RuleInPolicy, *, sure: bool) -> bool:
    a, b = inner.rule.spec, outer.rule.spec
    return (
        _each_within(a.constraints, b.constraints, sure)
        and b.expr in (None, a.expr)
        and set(b.except_ or ()) <= set(a.except_ or ())
        and when_within(inner, outer, sure=sure)
    )


def when_within(inner: RuleInPolicy, outer: RuleInPolicy, *, sure: bool) -> bool:
    a, b = inner.rule.spec.when or WhenSpec(), outer.rule.spec.when
    if b is None:
        return True
    own, other = inner.policy, outer.policy
    after = [(own.registry.matching([each.operation]), each.same) for each in a.after or ()]
    ends_first = not b.until or bool(
        a.until and parse_deadline(a.until, own.zone) <= parse_deadline(b.until, other.zone)
    )
    return (
        _each_within(a.context, b.context, sure)
        and _user_within(a.user, b.user, sure)
        and (not b.hours or (a.hours, own.zone) == (b.hours, other.zone))
        and ends_first
        and (not b.seen or (bool(a.seen) and set(a.seen or ()) <= set(b.seen)))
        and all(
            any(
                names <= other.registry.matching([each.operation]) and same == each.same
                for names, same in after
            )
            for each in b.after or ()
        )
    )


def _user_within(a: UserSpec | None, b: UserSpec | None, sure: bool) -> bool:
    if a is None or b is None:
        return b is None
    own, other = a.groups, b.groups
    groups_within = other is None or (
        own is not None
        and (not other.in_ or (bool(own.in_) and {*(own.in_ or ())} <= {*other.in_}))
        and {*(other.not_ or ())} <= {*(own.not_ or ())}
    )
    return groups_within and _each_within(a.conditions(), b.conditions(), sure)


def _each_within(a: dict[str, ConditionSpec], b: dict[str, ConditionSpec], sure: bool) -> bool:
    return all(name in a and condition_within(a[name], b[name], sure) for name in b)


def condition_within(a: ConditionSpec, b: ConditionSpec, sure: bool) -> bool:
    own, other = (spec.absent or spec.if_absent for spec in (a, b))
    if (own is True and other is not True) if sure else (other is False and own is not False):
        return False
    return bool(a.absent) or all(_clause_within(a, b, key, sure) for key in _clauses(b))


def _clauses(spec: ConditionSpec) -> Iterator[str]:
    return (key for key, value in spec if value is not None and key != "if_absent")


def _clause_within(a: ConditionSpec, b: ConditionSpec, key: str, sure: bool) -> bool:
    own, other = getattr(a, key), getattr(b, key)
    if key in ("equals", "except_"):
        return same(a.equals, b.equals) and set(a.except_ or ()) == set(b.except_ or ())
    # An id has other spellings, such as "01" or 1 for "1". A test of the option misses them.
    if (
        key in _OF_VALUE_ALONE
        and a.in_
        and not any(kind(v) == "string" and as_id(v) for v in a.in_)
    ):
        alone = Condition(ConditionSpec.model_validate({key: other}))
        if all(alone.test(option, None, _NO_FACTS) for option in a.in_):
            return True
    if own is None:
        return False
    if key == "in_":
        same_kinds = set(map(kind, own)) == set(map(kind, other))
        return set(map(canonical, own)) <= set(map(canonical, other)) and (sure or same_kinds)
    if key == "links":
        return condition_within(own, other, sure)
    if key == "not_":
        return condition_within(other, own, not sure)
    return _NARROWER[key](own, other) if key in _NARROWER else bool(own == other)


def _globs_within(own: list[str], other: list[str]) -> bool:
    """Whether globs lie inside others. A name with `..` is unknown only to wildcards."""
    return set(own) <= set(other) and any(map(is_pattern, own)) == any(map(is_pattern, other))


_NARROWER: dict[str, Callable[[Any, Any], bool]] = {
    "min": lambda own, other: own >= other,
    **dict.fromkeys(("max", "max_length", "max_items"), lambda own, other: own <= other),
    **dict.fromkeys(("email_domain", "url_host", "from_"), lambda own, other: {*own} <= {*other}),
    "glob": _globs_within,
}
