"""Proposing example calls. A proposal is only a guess, until the real decision confirms it."""

import heapq
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from reachgate.base.enums import Verdict
from reachgate.base.errors import Refused
from reachgate.base.text import N_, quote, visible
from reachgate.base.units import parse_deadline, parse_hours
from reachgate.base.values import Selector
from reachgate.policy.analysis import values
from reachgate.policy.analysis.patterns import example_names, may_overlap
from reachgate.policy.analysis.users import ANY_EMAIL, ANYONE, is_pinned, user_choices, with_field
from reachgate.policy.declarations.rules import ALL_ARGUMENTS, ConditionSpec
from reachgate.policy.inputs import new_run_facts
from reachgate.policy.limits import Limit
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.policy.provenance import REQUEST
from reachgate.policy.references import CONTEXT, USER, missing, resolve
from reachgate.policy.resources import PATH, TABLE, ResourcePattern
from reachgate.policy.rules.conditions import Condition, every
from reachgate.policy.rules.rule import Rule
from reachgate.policy.users import User

MAX_PROPOSALS = 60
"""The most calls that are proposed for one goal."""
_MAX_PATTERNS = 12


@dataclass(frozen=True)
class ExampleCall:
    operation: str
    arguments: Mapping[str, Any]

    def __str__(self) -> str:
        given = (
            f"{name}: {json.dumps(v, ensure_ascii=False)}" for name, v in self.arguments.items()
        )
        return visible(f"{self.operation} {{{', '.join(given)}}}")


@dataclass(frozen=True)
class Example(ExampleCall):
    """A call, and the new run that it is made in."""

    agent_id: str
    askers: Sequence[str] = ()
    request: str | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    at: datetime | None = None
    """The time of the call, if that is not now."""
    earlier: Sequence[ExampleCall] = ()
    """The calls that succeed in the run before this one."""
    repeats: int = 0
    """How many times this same call succeeds before, as it takes to reach a limit."""
    verdict: Verdict | None = None
    before: Verdict | None = None
    """In a diff, the verdict under the old policy."""
    user: User | None = None

    @property
    def chain(self) -> list[str]:
        return [*self.askers, self.agent_id]

    def resolve(self, reference: str) -> Any:
        return resolve(reference, self.context, self.user)

    def circumstances(self, translate: Callable[[str], str] = str) -> list[str]:
        """What the run must be like, in words. Empty if any new run will do."""
        parts = {
            N_("asked by %(value)s"): " -> ".join(self.askers),
            N_("with the request %(value)s"): self.request and quote(self.request),
            N_("with the context %(value)s"): self.context and quote(self.context),
            N_("for the user %(value)s"): self.user and str(self.user),
            N_("at %(value)s"): self.at and self.at.isoformat(timespec="minutes"),
            N_("after %(value)s"): ", ".join(map(str, self.earlier)),
            N_("as call %(value)s in a row"): self.repeats and self.repeats + 1,
        }
        return [translate(text) % {"value": value} for text, value in parts.items() if value]


class Goal(NamedTuple):
    """What a proposed call should do. It guides the search, and proves nothing."""

    meet: Sequence[Rule] = ()
    avoid: Sequence[Rule] = ()
    on: Sequence[ResourcePattern] = ()
    """The patterns that one resource should match."""
    limits: Sequence[Limit] = ()

    def may_meet(self, rule: Rule) -> bool:
        """Whether a rule selects any of the resources that are aimed at."""
        aims = [[wanted] for wanted in self.on] + [r.patterns for r in self.meet if r.patterns]
        return not rule.patterns or all(
            any(a.type != p.type or may_overlap([a, p]) for a in aim for p in rule.patterns)
            for aim in aims
        )


def propose(
    policy: Policy, chain: Sequence[str], operation: Operation, goal: Goal, now: datetime
) -> Iterator[Example]:
    """Calls by the last agent of a chain of askers, the most promising first."""
    arguments, context = _argument_choices(operation, goal, now), _context_choices(goal, now)
    times = _times(policy, goal, now)
    choices = [
        *arguments.values(),
        *context.values(),
        user_choices(goal.meet, goal.avoid, now),
        times,
    ]
    for chosen in itertools.islice(_best_first(choices), MAX_PROPOSALS):
        given = _nested(operation, zip(arguments, chosen, strict=False))
        entries = _nested(None, zip(context, chosen[len(arguments) :], strict=False))
        for rule in goal.meet:
            if whole := rule.spec.constraints.get(ALL_ARGUMENTS):
                given = dict(whole.equals) if isinstance(whole.equals, dict) else given
        said, tied = [], []
        for name, condition in _constraints(goal.meet):
            for value in (v for v in Selector(name).select(given) if v not in (None, ...)):
                if condition.context:
                    entries = _nested(None, [(condition.context, value)]) | entries
                if condition.user:
                    tied.append((name, condition.user, value))
                if REQUEST in (condition.from_ or ()):
                    said += value if isinstance(value, list) else [value]
        user = chosen[-2]
        for name, key, value in tied:
            if user and is_pinned(key, goal.meet):
                given = _put(given, Selector(name).steps, user.fields().get(key))
            else:
                user = with_field(user, key, value)
        request = f"Use {' and '.join(map(str, said))}" if said else None
        at = None if chosen[-1] == now else chosen[-1]
        example = Example(
            operation.name, given, chain[-1], tuple(chain[:-1]), request, entries, at, user=user
        )
        for reference in filter(None, (limit.per_user for limit in goal.limits)):
            example = with_reference(example, reference)
        yield example


def with_reference(example: Example, reference: str, value: Any = None) -> Example:
    """The example in a run that has this reference. If it had none, that is now `value`."""
    try:
        if example.resolve(reference) == []:
            raise missing(reference)
    except Refused:
        if value is None:
            value = ANY_EMAIL if reference == "user.email" else ANYONE.id
        if reference.startswith(USER):
            return replace(
                example, user=with_field(example.user, reference.removeprefix(USER), value)
            )
        steps = Selector(reference.removeprefix(CONTEXT)).steps
        return replace(example, context=_put(example.context, steps, value))
    return example


def _constraints(rules: Iterable[Rule]) -> Iterator[tuple[str, ConditionSpec]]:
    return (c for rule in rules for c in rule.spec.constraints.items() if c[0] != ALL_ARGUMENTS)


def _on_context(rules: Iterable[Rule]) -> Iterator[tuple[str, ConditionSpec]]:
    return (c for rule in rules if rule.spec.when for c in rule.spec.when.context.items())


def _argument_choices(operation: Operation, goal: Goal, now: datetime) -> dict[str, list[Any]]:
    """The values to try for each argument. None leaves it out."""
    shape, rules = operation.parameters.shape, [*goal.avoid, *goal.meet]
    found: dict[str, list[Any]] = {}
    for type_, names in _resource_names(operation, goal).items():
        for name in names:
            for argument, value in values.naming(operation, type_, name):
                found.setdefault(argument, []).append(value)
    for name, condition in _constraints(rules):
        found.setdefault(name, []).extend(values.around(condition))
    for expression in filter(None, (rule.spec.expr for rule in rules)):
        for name in re.findall(r"\bargs\.(\w+)", expression):
            found.setdefault(name, []).extend(values.in_expression(expression))
    counted = [s.text for limit in goal.limits for s in (limit.summed, limit.per_argument) if s]
    for name in counted:
        found.setdefault(name, [])
    for limit in (limit for limit in goal.limits if limit.summed):
        found.setdefault(limit.measure.removeprefix("args."), []).append(
            int(limit.quota.amount) + 1
        )
    choices = {}
    for name in dict.fromkeys([*shape.required, *operation.spec.bind, *found]):
        if (inner := shape.at(Selector(name)) if name in found else shape.field(name)) is None:
            continue
        shown = [example[name] for example in operation.spec.examples if name in example]
        tried = values.fitting(inner, [*found.get(name, ()), *shown])
        if name not in (*shape.required, *operation.spec.bind, *counted):
            names_resource = any(name == s.text for t in operation.templates for s in t.selectors)
            tried = [*tried, None] if names_resource or operation.spec.derived else [None, *tried]
        choices[name] = _ranked(tried, name, _constraints(goal.meet), _constraints(goal.avoid), now)
    return choices


def _context_choices(goal: Goal, now: datetime) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {
        limit.per.text: ["x"]
        for limit in goal.limits
        if limit.per and not (limit.per_user or limit.per_argument)
    }
    for name, condition in _on_context([*goal.meet, *goal.avoid]):
        found.setdefault(name, [None, "x"]).extend(values.around(condition))
    return {
        name: _ranked(tried, name, _on_context(goal.meet), _on_context(goal.avoid), now)
        for name, tried in found.items()
    }


def _resource_names(operation: Operation, goal: Goal) -> dict[str, list[str]]:
    """For each type of resource, the names to try."""
    avoided = [pattern for rule in goal.avoid for pattern in rule.patterns]
    found = {}
    aimed = [*goal.on, *(p for rule in goal.meet for p in rule.patterns if p.type != TABLE)]
    for type_ in dict.fromkeys(each.type for each in aimed) | dict.fromkeys(
        t.type for t in operation.templates
    ):
        wanted = [pattern for pattern in goal.on if pattern.type == type_]
        own = ([p for p in rule.patterns if p.type == type_][:_MAX_PATTERNS] for rule in goal.meet)
        mixes = list(itertools.islice(itertools.product(*filter(None, own)), _MAX_PATTERNS))
        anything = [ResourcePattern(type_)]
        searches = [([*wanted, *mix] or anything, avoided) for mix in mixes]
        searches += [([*wanted, *mix] or anything, []) for mix in mixes]
        # An operation can touch two resources of one type, and only one is the wanted one.
        searches += [(list(mix) or anything, avoided) for mix in mixes]
        names = (
            name for search in searches for name in itertools.islice(example_names(*search), 1)
        )
        found[type_] = list(dict.fromkeys(names))
    if sum(template.type == PATH for template in operation.templates) > 1:
        # A move needs a second name, which the same rules are likely to cover.
        found[PATH] += [re.sub(r"(\.\w+)?$", r"2\1", n, count=1) for n in found[PATH] if n != "."]
    return found


def _ranked(
    tried: Sequence[Any],
    name: str,
    meet: Iterable[tuple[str, ConditionSpec]],
    avoid: Iterable[tuple[str, ConditionSpec]],
    now: datetime,
) -> list[Any]:
    """The values that fail the fewest conditions in `meet`, those that fail `avoid` first."""
    facts = new_run_facts(now)
    wanted, unwanted = (
        [
            Condition(spec.model_copy(update={"context": None, "user": None, "from_": None}))
            for n, spec in specs
            if n == name
        ]
        for specs in (meet, avoid)
    )

    def rank(value: Any) -> tuple[int, int]:
        failed = sum(not every(c.truths([value], facts)) for c in wanted)
        return failed, sum(every(c.truths([value], facts)) is not False for c in unwanted)

    ranked = sorted(((rank(v), v) for v in values.distinct(tried)), key=lambda pair: pair[0])
    return [value for (failed, _), value in ranked if failed == ranked[0][0][0]]


def _times(policy: Policy, goal: Goal, now: datetime) -> list[datetime]:
    """Now, and the next times at which an `hours` or an `until` changes its answer."""
    times, rules = [now], [*goal.meet, *goal.avoid]
    midnight = now.astimezone(policy.zone).replace(hour=0, minute=0, second=0, microsecond=0)
    for when in filter(None, (rule.spec.when for rule in rules)):
        for minute in parse_hours(when.hours) if when.hours else ():
            time = midnight + timedelta(minutes=minute)
            times.append(time if time > now else time + timedelta(days=1))
        if when.until:
            times.append(max(now, parse_deadline(when.until, policy.zone)))

    def failures(time: datetime) -> int:
        checks = (check for rule in goal.meet for check in rule.checks if check.on_clock)
        return sum(not check.test({}, new_run_facts(time)) for check in checks)

    return sorted(dict.fromkeys(times), key=failures)


def _best_first(choices: Sequence[Sequence[Any]]) -> Iterator[list[Any]]:
    """Every combination, in order of how far its values are from each list's first."""
    first = (0,) * len(choices)
    heap, seen = [(0, first)], {first}
    while heap:
        distance, places = heapq.heappop(heap)
        yield [each[place] for each, place in zip(choices, places, strict=True)]
        for index, place in enumerate(places):
            following = (*places[:index], place + 1, *places[index + 1 :])
            if place + 1 < len(choices[index]) and following not in seen:
                seen.add(following)
                heapq.heappush(heap, (distance + 1, following))


def _nested(operation: Operation | None, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """An object with each value at its path, such as `a[].b`."""
    properties = operation.parameters.shape.properties if operation else {}
    whole: dict[str, Any] = {}
    for name, value in pairs:
        if value is not None:
            whole = _put(whole, [name] if name in properties else Selector(name).steps, value)
    return whole


def _put(holder: Any, steps: Sequence[str], value: Any) -> Any:
    if not steps:
        return value
    if steps[0] == Selector.EACH:
        return [_put(holder[0] if holder and isinstance(holder, list) else None, steps[1:], value)]
    fields = holder if isinstance(holder, dict) else {}
    return {**fields, steps[0]: _put(fields.get(steps[0]), steps[1:], value)}
