"""History kept in memory, for cases and backtests."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal

from reachgate.policy.counter_key import CounterKey
from reachgate.policy.facts import Charge, Counter, History
from reachgate.policy.guard.origins import Origins, RunIndex
from reachgate.policy.limits import total
from reachgate.policy.provenance.marks import Mark

CLOCK_SLACK = timedelta(seconds=30)
"""How far a concurrent call's time can be ahead of this one's, though the clock is right."""


class InMemoryCounters:
    """What limits have used, across runs."""

    def __init__(self) -> None:
        self._sums: defaultdict[CounterKey, dict[str, Decimal]] = defaultdict(dict)
        self._windows: defaultdict[CounterKey, list[tuple[datetime, str]]] = defaultdict(list)

    def charge(self, charges: Iterable[Charge], now: datetime) -> None:
        for counter, operation, amount in charges:
            if counter.window:
                hits = self._windows[counter.key]
                del hits[: bisect_right(hits, now, key=lambda hit: hit[0])]
                insort(hits, (now + timedelta(seconds=counter.window), operation))
            else:
                sums = self._sums[counter.key]
                sums[operation] = total([sums.get(operation, Decimal(0)), amount])

    def refund(self, charges: Iterable[Charge], charged_at: datetime) -> None:
        for counter, operation, amount in charges:
            if not counter.window:
                self.charge([Charge(counter, operation, amount.copy_negate())], charged_at)
                continue
            hit = charged_at + timedelta(seconds=counter.window), operation
            if hit in self._windows.get(counter.key, ()):
                self._windows[counter.key].remove(hit)

    def copy_run(self, old_id: str, new_id: str) -> None:
        """Start a new root run's counters at those of an old one."""
        for key in [key for key in self._sums if key.period == key.run_period(old_id)]:
            self._sums[key.in_run(new_id)] = dict(self._sums[key])

    def sweep(self, now: datetime, run_is_over: Callable[[str], bool]) -> None:
        """Delete empty windows, and the counters whose period or run has ended."""
        for key in [key for key, hits in self._windows.items() if not hits or hits[-1][0] <= now]:
            del self._windows[key]
        for key in [key for key in self._sums if key.is_finished(now, run_is_over)]:
            del self._sums[key]

    @property
    def size(self) -> int:
        return len(self._sums) + len(self._windows)

    def spent(self, counter: Counter) -> Decimal:
        sums = self._sums.get(counter.key, {})
        return total(used for operation, used in sums.items() if operation in counter.operations)

    def full_until(self, counter: Counter, calls: int, now: datetime) -> datetime | None:
        hits = self._windows.get(counter.key, [])
        if len(hits) < calls:
            return None
        ends = [end for end, operation in hits if end > now and operation in counter.operations]
        if len(ends) < calls:
            return None
        latest = now + timedelta(seconds=counter.window or 0)
        if hits[-1][0] > latest + CLOCK_SLACK:  # The clock was ahead: they count as made now.
            hits[:] = [(min(end, latest), operation) for end, operation in hits]
        return latest if ends[-calls] > latest + CLOCK_SLACK else ends[-calls]


class InMemoryHistory(History):
    """The history of one run, kept in memory."""

    def __init__(
        self,
        counters: InMemoryCounters,
        marks: set[str],
        now: datetime,
        indexes: Sequence[RunIndex] = (),
    ) -> None:
        self._indexes = indexes
        self._counters = counters
        self._marks = marks
        self._now = now

    def remembers(self, mark: Mark) -> bool | None:
        return mark in self._marks

    def origins(self) -> Origins:
        return Origins(self._indexes)

    def spent(self, counter: Counter) -> Decimal:
        return self._counters.spent(counter)

    def full_until(self, counter: Counter, calls: int) -> datetime | None:
        return self._counters.full_until(counter, calls, self._now)
