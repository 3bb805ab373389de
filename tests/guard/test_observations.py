"""A process's index of a run agrees with the store, whoever wrote the rows and whatever failed."""

import pytest

from reachgate.policy.guard.observation import UNKNOWN_RESULT
from reachgate.store.engine.postgresql import PostgresqlConnection
from reachgate.store.tables import observations, runs
from reachgate.store.tables.observations import LIVE, NewObservation
from tests.guard.test_signals import BOB, EVIL, HELLO, PLANTED, REPLY, inbox, to

pytestmark = pytest.mark.databases()


@pytest.fixture
def run(desk):
    """A run that this process has indexed."""
    run = desk.run(REPLY)
    desk.call(run, *HELLO)
    assert desk.call(run, *to(BOB)).status == "done"
    return run


def test_a_process_does_not_read_back_what_it_wrote(desk, run, monkeypatch):
    monkeypatch.delattr(observations, "_catch_up")
    desk.call(run, *inbox(PLANTED))
    assert "(step 3)" in desk.call(run, *to(EVIL)).message


@pytest.mark.parametrize("order", ["Ab", "Ba", "aB", "bA", "aBa", "aWBa", "BWa", "bWA"])
def test_two_processes_that_take_turns_miss_nothing(order, desk, open_desk, run):
    """`a` and `b` read a mail, a capital reads the planted one, and `W` is a write by `a`."""
    other = open_desk()
    sides = {"a": (desk, run), "b": (other, other.gateway.resume(run.id))}
    for step, letter in enumerate(order, 3):
        at, there = sides[letter.lower().replace("w", "a")]
        at.call(there, *(to(BOB) if letter == "W" else HELLO if letter in "ab" else inbox(PLANTED)))
        if letter in "AB":
            expected = f"(step {step})"
    for at, there in sides.values():
        assert expected in at.call(there, *to(EVIL)).message


@pytest.mark.parametrize("was_indexed", [False, True])
def test_a_row_that_was_rolled_back_does_not_hide_another(was_indexed, desk, open_desk, run):
    def add(tx, request_id, gram):
        seen = UNKNOWN_RESULT._replace(text={gram})
        observations.add(tx, run.id, LIVE, NewObservation(request_id, "t.look", seen, seen.pack()))

    def known(tx):
        origins = observations.origins(tx, runs.get(tx, run.id), LIVE, whole_trace=False)
        return [gram for gram in (1, 2, 3) if origins.text([gram], set())]

    def fail(tx):
        add(tx, "req_lost", 1)
        add(tx, "req_again", 2)
        assert not was_indexed or known(tx) == [1, 2]
        raise ZeroDivisionError

    store = desk.gateway.pipeline.store
    with pytest.raises(ZeroDivisionError):
        store.write(fail)
    open_desk().gateway.pipeline.store.write(lambda tx: add(tx, "req_other", 3))
    store.write(lambda tx: add(tx, "req_again", 2))
    assert store.write(known) == [2, 3]


@pytest.mark.databases("postgresql")
def test_the_guard_adds_no_round_trip(desk, run, monkeypatch):
    trips, pipelined = [], PostgresqlConnection.pipelined
    monkeypatch.setattr(
        PostgresqlConnection, "pipelined", lambda *both: trips.append(1) or pipelined(*both)
    )
    counts = []
    for _ in range(10):  # A thread polls in the background.
        trips.clear()
        assert desk.call(run, *to(BOB)).status == "done"
        counts.append(len(trips))
    assert min(counts) == 4
