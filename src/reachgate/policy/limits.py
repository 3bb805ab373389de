"""Rates and budgets: what a call costs against each, and whether there is room for it."""

import decimal
import hashlib
import re
from collections.abc import Iterable, Mapping
from datetime import datetime, tzinfo
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

from reachgate.base.enums import Reason
from reachgate.base.errors import Refused
from reachgate.base.phrases import phrase
from reachgate.base.text import quote
from reachgate.base.units import EVER, SECONDS, calendar_period, parse_budget, parse_rate
from reachgate.base.values import Selector, as_text, canonical, kind
from reachgate.policy.counter_key import CounterKey, hashed_entry
from reachgate.policy.declarations.agents import LimitSpec
from reachgate.policy.facts import Charge, Counter, Facts
from reachgate.policy.operations import Operation
from reachgate.policy.references import USER
from reachgate.policy.rules.checks import Check
from reachgate.policy.rules.ids import canonical_value

TOKENS = "tokens"
"""The `sum` that models' use is charged to, and the operation that it is kept under."""

_EXACT = decimal.Context(prec=decimal.MAX_PREC)
_PLAIN_ID = re.compile(r"(?!(\D*\d){7})[a-z0-9_-]{1,24}")


def total(amounts: Iterable[Decimal]) -> Decimal:
    """Add amounts without rounding."""
    return reduce(_EXACT.add, amounts, Decimal(0))


def counter_entry(text: str) -> str:
    """A value of `per`, as its counter's key has it. PostgreSQL indexes at most 2,704 bytes."""
    if len(text) <= 100:
        return text
    return text[:60] + hashed_entry(text)


class Excess(NamedTuple):
    """A limit that has no room for a call."""

    limit: "Limit"
    left: Decimal
    retry_at: datetime | None
    """The time when the limit admits the call, or None if waiting will not help."""


class Limit:
    """One compiled rate or budget."""

    def __init__(
        self,
        id: str,
        agent_id: str,
        spec: LimitSpec,
        operations: frozenset[str],
        zone: tzinfo,
        checks: Iterable[Check] = (),
    ) -> None:
        """`checks` are those of its `when`."""
        self.checks = tuple(checks)
        self.condition = " and ".join(sorted(check.text for check in self.checks))
        """Its `when` in words. Empty if it has none."""
        self.id = id
        self.agent_id = agent_id
        self.spec = spec
        self.operations = operations
        self.quota = parse_rate(spec.rate) if spec.rate else parse_budget(spec.budget or "")
        self.reason = Reason.RATE_LIMITED if spec.rate else Reason.BUDGET_EXHAUSTED
        self.asks = spec.on_exceeded == "ask"
        self.measure = spec.sum or "calls"
        self.summed = Selector(self.measure[5:]) if self.measure.startswith("args.") else None
        self.per = Selector(re.sub(r"^(context|args)\.", "", spec.per)) if spec.per else None
        self.per_argument = self.per if spec.per and spec.per.startswith("args.") else None
        self.per_user = spec.per if spec.per and spec.per.startswith(USER) else None
        """The field of the user that it is kept per, such as `user.id`."""
        sliding = spec.rate and self.quota.unit != "run"
        self._window = self.quota.units * SECONDS[self.quota.unit] if sliding else None
        self._zone = zone
        self._counted = self.measure
        if spec.when:  # It must not share a counter with a limit on other runs.
            written = canonical(spec.when.model_dump(mode="json", exclude_defaults=True))
            self._counted += f" when {hashlib.sha256(written.encode()).hexdigest()[:16]}"

    def applies(self, facts: Facts) -> bool:
        """Whether it counts this run's calls. Like a deny, it does where `when` is unknown."""
        return all(check.test({}, facts) is not False for check in self.checks)

    def period(self, facts: Facts) -> tuple[str, datetime | None]:
        """The name of the span that is being counted, and its end if the calendar gives one."""
        if self._window:
            return f"{self._window}s", None
        if self.quota.unit == "run":
            return CounterKey.run_period(facts.trace_id), None
        if self.quota.unit == EVER:
            return EVER, None
        return calendar_period(facts.now, self.quota.unit, self._zone)

    def counter(self, facts: Facts, arguments: Mapping[str, Any] | None = None) -> Counter:
        """The counter for a run and a call. Raises Refused if they lack the value of `per`."""
        entry = None
        if self.per_argument:
            entry = argument_entry(self.per_argument, arguments or {})
        elif self.per:
            entry = (
                facts.resolve(self.per_user) if self.per_user else self.per.select(facts.context)[0]
            )
            if type(entry) not in (str, int, float):
                message = phrase(
                    "Its limit is kept per %(name)s, and this run's context has none.",
                    name=self.per.text,
                )
                raise Refused(message, self.reason)
            entry = as_text(entry)
            entry = hashed_entry(entry) if entry in facts.hidden_values else counter_entry(entry)
        return self.counter_at(self.key(self.period(facts)[0], entry))

    def key(self, period: str, entry: str | None) -> CounterKey:
        return CounterKey.of(self.agent_id, self._counted, period, self.spec.per, entry)

    def counter_at(self, key: CounterKey) -> Counter:
        return Counter(key, {TOKENS} if self.measure == TOKENS else self.operations, self._window)

    def charge(self, operation: Operation, arguments: Mapping[str, Any], facts: Facts) -> Charge:
        """The amount that this call would use. Raises Refused if it is unknown."""
        if self.summed:
            amount = total(self._amounts(self.summed, arguments))
        else:
            amount = {"cost": operation.spec.cost, TOKENS: Decimal(0)}.get(self.measure, Decimal(1))
        return Charge(self.counter(facts, arguments), operation.name, amount)

    def excess(self, charge: Charge, facts: Facts) -> Excess | None:
        allowed = self.quota.amount
        if self._window and allowed:
            retry_at = facts.history.full_until(charge.counter, int(allowed))
            return Excess(self, Decimal(0), retry_at) if retry_at else None
        left = _EXACT.subtract(allowed, facts.history.spent(charge.counter))
        if charge.amount <= left and (left > 0 or self.measure != TOKENS):
            return None
        retry_at = self.period(facts)[1] if charge.amount <= allowed else None
        return Excess(self, max(left, Decimal(0)), retry_at)

    @staticmethod
    def _amounts(summed: Selector, arguments: Mapping[str, Any]) -> Iterable[Decimal]:
        for found in summed.select(arguments):
            for amount in found if found and isinstance(found, list) else [found]:
                if amount is ... or kind(amount) != "number" or amount < 0:
                    raise Refused(
                        phrase(
                            "%(name)s counts against a budget, so it must be a number, "
                            "zero or more.",
                            name=quote(summed.text),
                        )
                    )
                yield Decimal(str(amount))


def argument_entry(per: Selector, arguments: Mapping[str, Any]) -> str:
    """An argument's name in a counter's key. The agent spells it, so spellings share a counter.

    Only a short id is kept readable: anything else could be a credential or personal data.
    """
    found = per.select(arguments)
    if len(found) != 1 or type(found[0]) not in (str, int, float):
        raise Refused(
            phrase(
                "A limit is kept per %(name)s, so it must be one text or number.",
                name=quote(per.text),
            )
        )
    text = canonical_value(found[0])
    return text if _PLAIN_ID.fullmatch(text) else hashed_entry(text)
