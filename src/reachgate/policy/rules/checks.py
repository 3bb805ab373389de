"""A rule's `constraints`, `expr` and `when`, compiled into checks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

from reachgate.base.enums import Verdict
from reachgate.base.phrases import all_of, conjunction, one_of, phrase
from reachgate.base.text import N_, quote
from reachgate.base.units import parse_deadline, parse_hours
from reachgate.base.values import Selector
from reachgate.policy.declarations.rules import (
    ALL_ARGUMENTS,
    AfterSpec,
    ConditionSpec,
    GroupsSpec,
    OwnerRuleSpec,
    WhenSpec,
)
from reachgate.policy.facts import Facts
from reachgate.policy.operations import Registry
from reachgate.policy.provenance import success_mark
from reachgate.policy.rules.conditions import Condition, Truth, either, every, user_fields
from reachgate.policy.rules.expressions import Expression

Arguments = Mapping[str, Any]
CallTest = Callable[[Arguments, Facts], Truth]
_SCALARS = frozenset({str, int, float, bool})
_OF_RUN = N_("the %(name)s of this run is %(condition)s")
_OF_USER = N_("the %(name)s of this run's user is %(condition)s")


@dataclass(slots=True)
class Check:
    """One condition of a rule. The rule applies only if all its checks pass."""

    text: str
    """The check in words, such as `"branch" is "main" or "release"`."""
    test: CallTest
    on_run: bool = False
    """Whether the check comes from `when`. No approval can replace such a check."""
    argument: Selector | None = None
    entry: Selector | None = None
    """The entry of the context that the argument is compared with, if any."""
    context_test: CallTest | None = None
    """The part of `test` that compares with the context or the user. No approval replaces it."""
    on_clock: bool = False
    """Whether the check depends on the time alone."""
    loops: bool = False
    """Whether it is an expression with a loop, which can be slow even on small arguments."""

    @property
    def subject(self) -> str | None:
        """The argument that the check is about. An `expr` that matches the context has ""."""
        if self.argument:
            return self.argument.text
        return "" if self.context_test and not self.on_run else None


class Compiler:
    """Compiles the rules of one policy. Equal constraints share one check."""

    def __init__(self, registry: Registry, zone: tzinfo) -> None:
        self._registry = registry
        self._zone = zone
        self._constraints: dict[tuple[Verdict, str, str], Check] = {}
        self._selectors: dict[str, Selector] = {}

    def checks(self, spec: OwnerRuleSpec) -> Iterator[Check]:
        for name, condition in spec.constraints.items():
            key = spec.effect, name, condition.model_dump_json(exclude_unset=True)
            if key not in self._constraints:
                self._constraints[key] = self._constraint(spec.effect, name, condition)
            yield self._constraints[key]
        if spec.expr:
            yield _expression(Expression(spec.expr))
        if spec.when:
            yield from self._when(spec.effect, spec.when)

    def _constraint(self, effect: Verdict, name: str, spec: ConditionSpec) -> Check:
        condition = Condition(spec)
        if name == ALL_ARGUMENTS:
            text = phrase("the arguments are %(condition)s", condition=condition.text)
            return Check(text, lambda arguments, facts: condition.test(arguments, None, facts))
        selector = self._selectors.get(name) or self._selectors.setdefault(name, Selector(name))
        text = phrase("%(name)s is %(condition)s", name=selector.quoted, condition=condition.text)
        check = Check(text, _argument_test(effect, selector, condition), argument=selector)
        if part := spec.context_part():
            check.entry = Selector(spec.context) if spec.context else None
            check.context_test = _argument_test(effect, selector, Condition(part))
        return check

    def _when(self, effect: Verdict, when: WhenSpec) -> Iterator[Check]:
        for name, spec in when.context.items():
            yield _on_entry(effect, name, spec, _OF_RUN, lambda facts: facts.context)
        for name, spec in when.user.conditions().items() if when.user else ():
            yield _on_entry(effect, name, spec, _OF_USER, user_fields)
        if when.user and when.user.groups:
            yield _groups(when.user.groups)
        if when.hours:
            yield _hours(when.hours, self._zone)
        if when.until:
            end = parse_deadline(when.until, self._zone)
            yield Check(
                phrase("it is not past %(time)s", time=when.until),
                lambda _, facts: facts.now < end,
                True,
                on_clock=True,
            )
        for after in when.after or ():
            yield _after(after, self._registry.matching([after.operation]))
        if seen := when.seen:
            text = phrase("this run has seen data labelled %(labels)s", labels=one_of(seen))
            yield Check(text, lambda _, facts: not facts.labels.isdisjoint(seen), True)


def _argument_test(effect: Verdict, selector: Selector, condition: Condition) -> CallTest:
    """Test an argument. On a list, an allow needs every element; a deny or an ask, any one."""
    combine, test = every if effect is Verdict.ALLOW else either, condition.test

    def test_values(values: Arguments, facts: Facts) -> Truth:
        if selector.is_name and type(value := values.get(selector.text)) in _SCALARS:
            return test(value, None, facts)
        return combine(condition.truths(selector.select(values), facts))

    return test_values


def _expression(expression: Expression) -> Check:
    def test_of(part: Expression) -> CallTest:
        return lambda arguments, facts: part.test(arguments, facts.context, facts.now, facts.user)

    text = phrase("`%(expression)s` is true", expression=expression.text.strip())
    context_test = test_of(part) if (part := expression.context_part()) else None
    return Check(text, test_of(expression), context_test=context_test, loops=expression.loops)


def _on_entry(
    effect: Verdict,
    name: str,
    spec: ConditionSpec,
    message: str,
    source: Callable[[Facts], Arguments],
) -> Check:
    """Test an entry of the run's context, or a field of its user."""
    condition = Condition(spec, on_context=True)

    def test(_: Arguments, facts: Facts) -> Truth:
        return test_values(source(facts), facts)

    test_values = _argument_test(effect, Selector(name), condition)
    text = phrase(message, name=name, condition=condition.text)
    return Check(text, test, on_run=True, context_test=test)


def _groups(spec: GroupsSpec) -> Check:
    wanted, barred = frozenset(spec.in_ or ()), frozenset(spec.not_ or ())

    def test(_: Arguments, facts: Facts) -> Truth:
        if facts.user is None:
            return None
        groups = facts.user.groups
        return barred.isdisjoint(groups) and not (wanted and wanted.isdisjoint(groups))

    sides = (N_("in the group %(names)s"), spec.in_), (N_("not in the group %(names)s"), spec.not_)
    terms = [phrase(message, names=one_of(map(quote, names))) for message, names in sides if names]
    text = phrase("this run's user is %(condition)s", condition=conjunction(terms))
    return Check(text, test, on_run=True, context_test=test)


def _hours(hours: str, zone: tzinfo) -> Check:
    start, end = parse_hours(hours)

    def test(_: Arguments, facts: Facts) -> bool:
        local = facts.now.astimezone(zone)
        minute = local.hour * 60 + local.minute
        return start <= minute < end if start < end else not end <= minute < start

    text = phrase("the time is %(hours)s (%(zone)s)", hours=hours, zone=zone)
    return Check(text, test, on_run=True, on_clock=True)


def _after(after: AfterSpec, operations: frozenset[str]) -> Check:
    def test(arguments: Arguments, facts: Facts) -> Truth:
        marks = (success_mark(name, after.same, arguments) for name in operations)
        return either(facts.history.remembers(mark) if mark else None for mark in marks)

    text = phrase("%(operation)s has succeeded in this run", operation=after.operation)
    if after.same:
        text = phrase("%(call)s with the same %(names)s", call=text, names=all_of(after.same))
    return Check(text, test, on_run=True)
