"""Which queued writes share a transaction, and which go first."""

from concurrent.futures import Future

import pytest

from reachgate import StoreUnavailable
from reachgate.store.engine import queue as module
from reachgate.store.engine.locks import in_order, shared
from reachgate.store.engine.queue import MAX_BATCH, QueuedJob, WriteQueue


@pytest.fixture
def queue(monkeypatch):
    monkeypatch.setattr(module, "DELAY_SECONDS", 3600)
    return WriteQueue(max_waiting=2)


def add(queue, *locks, **options):
    job = QueuedJob(lambda tx: None, Future(), set(locks), **options)
    queue.add(job)
    return job


def test_jobs_that_need_the_same_lock_share_a_transaction(queue):
    a, b, both, c = add(queue, "a"), add(queue, "b"), add(queue, "a", "x"), add(queue, "x")
    assert [queue.take().jobs, queue.take().jobs] == [[a, both, c], [b]]


def test_a_shared_lock_does_not_join_jobs(queue):
    a, b = add(queue, "a", shared("x")), add(queue, "b", shared("x"))
    assert [queue.take().jobs, queue.take().jobs] == [[a], [b]]


def test_small_jobs_of_different_agents_share_a_transaction_that_never_waits(queue):
    a, large, b = add(queue, "a", small=True), add(queue, "c"), add(queue, "b", small=True)
    behind = add(queue, "c", small=True)
    assert [queue.take()[::2], queue.take()[::2]] == [([a, b], False), ([large, behind], True)]


def test_others_pass_a_blocked_agent_but_its_own_jobs_do_not(queue):
    first = add(queue, "a")
    batch = queue.take()
    second, behind, free = add(queue, "a", "b"), add(queue, "b"), add(queue, "c")
    assert queue.take().jobs == [free]
    queue.finish(batch)  # It has no result, so it keeps its place.
    assert queue.take().jobs == [first, second, behind]


def test_blocked_agents_cannot_occupy_every_writer(queue):
    blocked, free = [add(queue, name) for name in "abc"], add(queue, "d")
    for job in blocked:
        job.blocked = True
    taken = [queue.take()[::2] for _ in range(3)]
    assert taken == [([blocked[0]], True), ([blocked[1]], True), ([free], False)]


def test_a_delayed_job_is_written_with_its_agents_next_job(queue):
    delayed, other = add(queue, "a", urgent=False), add(queue, "b")
    assert queue.take().jobs == [other]
    own = add(queue, "a")
    assert queue.take().jobs == [delayed, own]


def test_an_event_loop_takes_no_large_job_and_none_behind_one(queue):
    small, large = add(queue, "a", small=True), add(queue, "a")
    behind = add(queue, "a", small=True)
    batch = queue.take_now(only_small=True)
    small.done = True
    queue.finish(batch)
    assert (batch.jobs, queue.take_now(only_small=True)) == ([small], None)
    assert queue.take().jobs == [large, behind]


def test_a_batch_is_bounded_and_closing_loses_nothing(queue):
    for _ in range(MAX_BATCH + 1):
        add(queue, "a", urgent=False)
    queue.close()
    sizes = []
    while batch := queue.take():
        sizes.append(len(batch.jobs))
        for job in batch.jobs:
            job.done = True
        queue.finish(batch)
    assert sizes == [MAX_BATCH, 1]
    with pytest.raises(StoreUnavailable, match="closed"):
        add(queue, "a")


def test_a_full_queue_refuses_at_once_until_there_is_room(queue, monkeypatch):
    monkeypatch.setattr(module, "MAX_QUEUED", 1)
    first = add(queue, "a")
    with pytest.raises(StoreUnavailable, match="waiting already"):
        add(queue, "b")
    batch, first.done = queue.take(), True
    queue.finish(batch)
    assert [add(queue, "b")] == queue.take().jobs


def test_locks_have_one_order_and_the_stronger_mode_counts():
    names = {shared("a"), "c", shared("c"), "b"}
    assert in_order(names) == [("a", True), ("b", False), ("c", False)]
