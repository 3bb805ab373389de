"""A clock that runs ahead and is then corrected."""

from datetime import timedelta
from decimal import Decimal

import pytest

from reachgate.policy.facts import Charge, Counter
from reachgate.policy.memory import InMemoryCounters
from tests.gateway.conftest import ALLOW_ALL


@pytest.mark.parametrize("early_calls", [1, 3])
@pytest.mark.parametrize("operation", ["bank.balance", "bank.sms"])
def test_calls_dated_in_the_future_count_for_one_window(bank, clock, operation, early_calls):
    run = bank(ALLOW_ALL + ", limits: [{operation: bank.balance, rate: 3/minute}]").run("teller")

    def passed(times):
        return [run.call(operation).status for _ in range(times)].count("done")

    clock.advance(days=30)
    assert passed(early_calls) == early_calls
    clock.advance(days=-30)
    assert passed(4) == 3 - early_calls
    assert run.call(operation).retry_after == 60
    clock.advance(seconds=60)
    assert passed(4) == 3


def test_a_backtest_counts_them_the_same(clock):
    counters, counter, minute = (
        InMemoryCounters(),
        Counter("key", {"t.go"}, 60),
        timedelta(minutes=1),
    )
    counters.charge([Charge(counter, "t.go", Decimal(1))], clock.now + timedelta(days=30))
    assert counters.full_until(counter, 1, clock.now) == clock.now + minute
    assert counters.full_until(counter, 1, clock.now + minute) is None
