"""What agents have used: calls, time, bytes and cost, and how far each budget has gone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from reachgate.audit import archived
from reachgate.base.enums import Verdict
from reachgate.base.units import calendar_period
from reachgate.policy.counter_key import CounterKey
from reachgate.policy.inputs import new_run_facts
from reachgate.policy.limits import Limit, total
from reachgate.policy.policy import Policy
from reachgate.store import calls
from reachgate.store.calls import RecordedCall
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import counters

GROUPS = ("agent", "operation", "owner")
UNREGISTERED = "(not registered)"


@dataclass
class GroupUsage:
    """The usage of one group of calls. A field that they are not grouped by is None."""

    agent: str | None = None
    operation: str | None = None
    owner: str | None = None
    calls: int = 0
    """The number of allowed calls."""
    denied: int = 0
    held: int = 0
    time_ms: float = 0
    result_bytes: int = 0
    cost: Decimal = Decimal(0)

    def add(self, call: RecordedCall) -> None:
        self.calls += call.disposition is Verdict.ALLOW
        self.denied += call.disposition is Verdict.DENY
        self.held += call.disposition is Verdict.ASK
        self.cost = total([self.cost, call.cost])
        if call.ended:
            self.time_ms = round(self.time_ms + call.ended.latency_ms, 3)
            self.result_bytes += call.ended.result_bytes


@dataclass(frozen=True)
class BudgetUse:
    """One budget in its current period; with `per`, for one entry of the context."""

    agent: str
    operation: str
    measure: str
    per: str | None
    period: str
    used: Decimal
    budget: Decimal
    resets_at: datetime | None


@dataclass(frozen=True)
class Usage:
    since: datetime
    until: datetime | None
    uses: list[GroupUsage]
    budgets: list[BudgetUse]
    omits_archived: bool = False
    """Whether `uses` may lack calls, as they are in archives."""


def usage(
    tx: Transaction,
    policy: Policy,
    since: datetime | None = None,
    until: datetime | None = None,
    by: Sequence[str] = GROUPS,
    *,
    agent: str | None = None,
    visible: Callable[[RecordedCall], bool] = lambda call: True,
) -> Usage:
    """Sum up usage, by default from the start of the month in the project's time zone."""
    if since is None:
        month, _ = calendar_period(min(until or tx.now, tx.now), "month", policy.zone)
        since = datetime.fromisoformat(f"{month}-01").replace(tzinfo=policy.zone)
    uses: dict[tuple[Any, ...], GroupUsage] = {}
    for call in filter(
        visible, calls.matching(tx, calls.Selection(agent, since=since, until=until))
    ):
        owner = call.decided.owner  # Unregistered names form one group: they have no bound.
        names = call.agent_id, call.operation if owner else UNREGISTERED, owner or ""
        key = tuple(
            name if group in by else None for group, name in zip(GROUPS, names, strict=True)
        )
        if key not in uses:
            uses[key] = GroupUsage(key[0], key[1], key[2])
        uses[key].add(call)
    spent = [use for use in budgets(tx, policy) if agent in (None, use.agent)]
    omits_archived = archived.has_calls_since(tx, since)
    return Usage(since, until, [uses[key] for key in sorted(uses)], spent, omits_archived)


def budgets(tx: Transaction, policy: Policy) -> Iterator[BudgetUse]:
    """Each budget's use, read from the counters that the gateway charges."""
    for agent in policy.agents.values():
        for limit in agent.limits:
            if limit.spec.budget and limit.quota.unit != "run":
                yield from _budget(tx, limit)


def _budget(tx: Transaction, limit: Limit) -> Iterator[BudgetUse]:
    period, end = limit.period(new_run_facts(tx.now))
    keys = [limit.key(period, None)]
    if limit.per:
        keys = sorted(map(CounterKey.parse, counters.keys_like(tx, keys[0].entries_prefix))) or keys
    for key in keys:
        entry = key.entry
        yield BudgetUse(
            limit.agent_id,
            " when ".join(filter(None, (", ".join(limit.spec.operation), limit.condition))),
            limit.measure,
            f"{limit.per.text}={'*' if entry is None else entry}" if limit.per else None,
            period,
            counters.spent(tx, limit.counter_at(key)),
            limit.quota.amount,
            end,
        )
