"""Which waiting writes go together, and which go ahead."""

from concurrent.futures import Future

import pytest

from reachgate.store.engine import queue as module
from reachgate.store.engine.locks import in_order, shared
from reachgate.store.engine.queue import MOST_TOGETHER, QueuedJob, WriteQueue


@pytest.fixture
def backlog(monkeypatch):
    monkeypatch.setattr(module, "LINGER_SECONDS", 3600)
    return WriteQueue()


def add(backlog, *locks, **options):
    work = QueuedJob(lambda tx: None, Future(), set(locks), **options)
    backlog.add(work)
    return work


def test_only_those_who_would_wait_for_each_other_share_a_transaction(backlog):
    a, b, both, c = add(backlog, "a"), add(backlog, "b"), add(backlog, "a", "x"), add(backlog, "x")
    assert [backlog.take(), backlog.take()] == [[a, both, c], [b]]


def test_a_shared_lock_joins_nobody(backlog):
    a, b = add(backlog, "a", shared("x")), add(backlog, "b", shared("x"))
    assert [backlog.take(), backlog.take()] == [[a], [b]]


def test_others_go_past_an_agent_that_is_held_up_but_none_of_its_own(backlog):
    first = add(backlog, "a")
    assert backlog.take() == [first]
    second, behind, free = add(backlog, "a", "b"), add(backlog, "b"), add(backlog, "c")
    assert backlog.take() == [free]
    backlog.put_down([first], {"a"})  # It has no result, so it keeps its place.
    assert backlog.take() == [first, second, behind]


def test_one_that_lingers_rides_with_its_own_agent(backlog):
    lingering, other = add(backlog, "a", lingers=True), add(backlog, "b")
    assert backlog.take() == [other]
    own = add(backlog, "a")
    assert backlog.take() == [lingering, own]


def test_a_batch_is_bounded_and_closing_loses_nothing(backlog):
    works = [add(backlog, "a", lingers=True) for _ in range(MOST_TOGETHER + 1)]
    backlog.close()
    sizes = []
    while batch := backlog.take():
        sizes.append(len(batch))
        for work in batch:
            work.future.set_result(None)
        backlog.put_down(batch, {"a"})
    assert (sizes, backlog.add(works[0])) == ([MOST_TOGETHER, 1], 0)


def test_locks_have_one_order_and_the_stronger_mode_counts():
    names = {shared("a"), "c", shared("c"), "b"}
    assert in_order(names) == [("a", True), ("b", False), ("c", False)]
