"""Rules, limits and the guard's concerns as phrases, which people read in their own language."""

from collections.abc import Sequence
from functools import lru_cache

from reachgate.base.enums import Action, Verdict
from reachgate.base.phrases import Phrase, all_of, chain, conjunction, one_of, phrase
from reachgate.base.text import N_
from reachgate.base.units import EVER
from reachgate.policy.guard.concerns import Concern, describe
from reachgate.policy.limits import TOKENS, Limit
from reachgate.policy.rules.checks import Check
from reachgate.policy.rules.rule import Rule

ACTIONS = {
    Action.READ: phrase("read"),
    Action.WRITE: phrase("write"),
    Action.EXECUTE: phrase("execute"),
}
_MEASURES = {"cost": phrase("cost"), TOKENS: phrase("tokens")}
_SPANS = {
    "millisecond": (N_("millisecond"), N_("%(num)s milliseconds")),
    "second": (N_("second"), N_("%(num)s seconds")),
    "minute": (N_("minute"), N_("%(num)s minutes")),
    "hour": (N_("hour"), N_("%(num)s hours")),
    "day": (N_("day"), N_("%(num)s days")),
    "week": (N_("week"), N_("%(num)s weeks")),
    "month": (N_("month"), N_("%(num)s months")),
    "year": (N_("year"), N_("%(num)s years")),
    "run": (N_("run"), N_("%(num)s runs")),
}


def clauses(*items: str) -> str:
    """The parts of one sentence, in a row. Empty ones are left out."""
    given = [item for item in items if item]
    return chain(given, lambda a, b: phrase("%(clause)s %(next)s", clause=a, next=b))


def conditions(checks: Sequence[Check]) -> str:
    """A rule's conditions in words, such as `when "branch" is "main"`. Empty if it has none."""
    texts = [check.text for check in checks]
    return phrase("when %(conditions)s", conditions=conjunction(texts)) if texts else ""


@lru_cache(maxsize=1024)
def scope(rule: Rule, *, with_effect: bool = True) -> str:
    """A rule's terms in words, such as `on repo:web when "branch" is "main"`."""
    spec, parts = rule.spec, []
    if spec.action:
        parts.append(phrase("to %(actions)s", actions=one_of(ACTIONS[a] for a in spec.action)))
    if spec.resource:
        parts.append(phrase("on %(resources)s", resources=one_of(spec.resource)))
    if spec.except_:
        parts.append(phrase("except %(resources)s", resources=all_of(spec.except_)))
    approval = phrase("with approval") if with_effect and rule.effect is Verdict.ASK else ""
    return clauses(*parts, conditions(rule.checks), approval) or phrase("with any arguments")


@lru_cache(maxsize=1024)
def allowance(limit: Limit) -> str:
    """What a limit counts, and how much of it: `1000 in amount per day for each customer`."""
    amount, units, unit = limit.quota
    if limit.measure == "calls":
        text = phrase("1 call") if amount == 1 else phrase("%(amount)s calls", amount=amount)
    else:
        what = _MEASURES.get(limit.measure) or limit.measure.removeprefix("args.")
        text = phrase("%(amount)s in %(what)s", amount=amount, what=what)
    if unit == EVER:
        text = phrase("%(quantity)s in total", quantity=text)
    else:
        span = phrase(_SPANS[unit][units != 1], num=units)
        text = phrase("%(quantity)s per %(span)s", quantity=text, span=span)
    if limit.per:
        return phrase("%(limit)s for each %(key)s", limit=text, key=limit.per.text)
    return text


def describe_limit(limit: Limit) -> str:
    """A limit's allowance, with its operations and what happens past it."""
    text = allowance(limit)
    if limit.checks:
        condition = all_of([check.text for check in limit.checks])
        text = phrase("%(limit)s, when %(condition)s", limit=text, condition=condition)
    if len(limit.operations) > 1:
        names = all_of(sorted(limit.operations), 4)
        text = phrase("%(limit)s, over %(operations)s together", limit=text, operations=names)
    if limit.asks:
        who = one_of(limit.spec.approvers or [phrase("its owner")])
        return phrase("%(limit)s, then with the approval of %(who)s", limit=text, who=who)
    if limit.spec.on_exceeded == "cache":
        return phrase("%(limit)s, then from the cache", limit=text)
    return text


def rules_reason(why: str, concerns: Sequence[Concern]) -> str:
    """The first part of an approval's `why`, before the guard's sentences."""
    if concerns and isinstance(why, Phrase):
        return str(why.values["sentence"])
    return why.removesuffix(describe(concerns)).strip() if concerns else why
