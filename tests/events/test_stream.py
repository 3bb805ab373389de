"""Each record reaches a reader once, whatever the order of commits and wherever it resumes."""

import contextlib
from datetime import timedelta
from pathlib import Path

import pytest

from reachgate.admin import erasure, events
from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment
from reachgate.audit.events import stream
from reachgate.base.errors import EventsGone
from reachgate.store import chain
from reachgate.store.records.kinds import CloseRecord
from reachgate.store.schema import records
from reachgate.store.tables import event_order
from tests.gateway.conftest import bank, effects  # noqa: F401
from tests.support import json_lines

pytestmark = pytest.mark.databases
ASK = "policies: [{effect: allow, operation: bank.balance}, {effect: ask, operation: bank.refund}]"


@pytest.fixture
def gateway(bank):  # noqa: F811
    return bank(ASK)


def read(gateway, after=None, limit=1000):
    actor, found = Actor(Deployment.of(gateway.pipeline)), []
    while True:
        page = events.page(actor, after, limit)
        found, after = found + page.events, page.next
        if not page.more:
            return found


def ids(found):
    return [event["id"] for event in found]


def stored_ids(in_store):
    return [f"{name}:{n}" for name, n in in_store("SELECT chain, seq FROM records ORDER BY id")]


def work(gateway):
    runs = [gateway.run(agent) for agent in ("teller", "other", "teller")]
    for run in runs * 2:
        run.call("bank.balance")
    gateway.pipeline.store.flush()
    return runs


def test_any_events_cursor_gives_exactly_the_rest(gateway, in_store, monkeypatch):
    monkeypatch.setattr(stream, "_NUMBERED_AT_ONCE", 4)
    monkeypatch.setattr(stream, "_READ_AT_ONCE", 3)
    work(gateway)
    everything = read(gateway, limit=5)
    assert ids(everything) == stored_ids(in_store)
    for number, event in enumerate(everything, 1):
        assert read(gateway, event["cursor"]) == everything[number:]


def test_a_slow_calls_outcome_is_an_event_of_its_own(bank):  # noqa: F811
    seen = []
    gateway = bank(refund=lambda amount: seen.extend(read(gateway)))
    done = gateway.run("teller").call("bank.refund", {"amount": 5})

    (outcome,) = read(gateway, seen[-1]["cursor"])
    assert (seen[-1]["type"], seen[-1]["data"]["arguments"]) == ("call.decision", {"amount": 5})
    assert (outcome["type"], outcome["data"]["status"]) == ("call.outcome", "done")
    assert seen[-1]["request_id"] == outcome["request_id"] == done.request_id


@pytest.mark.databases("postgresql")
@pytest.mark.parametrize("commits", [True, False])
def test_an_open_transaction_holds_up_no_event_and_loses_none(gateway, in_store, commits):
    _, other, _ = work(gateway)
    cursor = read(gateway)[-1]["cursor"]

    with contextlib.suppress(InterruptedError), gateway.pipeline.store.long_write() as tx:
        chain.append(tx, CloseRecord(agent_id="teller", by="slow"))
        chain.seal_heads(tx)
        tx.rows(records.select().limit(1))  # Now the record has its position.
        other.call("bank.balance")
        meanwhile = read(gateway, cursor)
        assert [event["type"] for event in meanwhile] == ["call.decision", "call.outcome"]
        if not commits:
            raise InterruptedError

    late = read(gateway, meanwhile[-1]["cursor"])
    assert [event["data"] for event in late] == [{"by": "slow"}] * commits
    assert read(gateway, cursor) == meanwhile + late
    assert stored_ids(in_store)[-2 - commits :] == ids(late + meanwhile)


def test_of_two_readers_that_number_the_same_records_one_wins(gateway, in_store):
    work(gateway)
    store = gateway.pipeline.store
    with store.read() as tx:
        parts = event_order.unnumbered(tx, 5)
    first = read(gateway)
    store.write(lambda tx: event_order.add(tx, parts, after=0))
    assert read(gateway) == first


def keep_in_use(runs, clock):
    clock.advance(days=1)
    for run in runs:
        run.call("bank.balance")


def archive_idle(gateway, clock):
    """Archive the one run that is not in use, and return the file's name."""
    before = clock.now - timedelta(hours=1)
    done = erasure.archive(Actor(Deployment.of(gateway.pipeline)), before, "root")
    assert done.runs == 1
    return Path(done.files[0]).name


def read_accepting_gaps(gateway, after):
    """Every event after a cursor, and the message of each gap."""
    actor, found, gaps = Actor(Deployment.of(gateway.pipeline)), [], []
    while True:
        try:
            page = events.page(actor, after)
        except EventsGone as error:
            gaps.append(str(error))
            after = str(error).split()[-1]
            continue
        found, after = found + page.events, page.next
        if not page.more:
            return found, gaps


@pytest.mark.parametrize("was_read", [True, False])
@pytest.mark.parametrize("which", [0, 1, 2])
def test_a_cursor_before_archived_records_gets_an_error(gateway, in_store, clock, was_read, which):
    gateway.suspend("operation", "bank.sms", by="root")
    early = read(gateway)
    runs = work(gateway)
    keep_in_use(runs[:which] + runs[which + 1 :], clock)
    caught_up = read(gateway)[-1]["cursor"] if was_read else None
    name = archive_idle(gateway, clock)

    rest, (gap,) = read_accepting_gaps(gateway, early[-1]["cursor"])
    assert f"moved to the archive {name}" in gap
    assert ids(early + rest) == ids(read(gateway)) == stored_ids(in_store)
    if caught_up:
        assert [event["type"] for event in read(gateway, caught_up)] == ["trace.archived"]


def test_a_reader_that_began_after_one_archive_still_hears_of_the_next(gateway, clock, cli):
    runs = work(gateway)
    keep_in_use(runs[1:], clock)
    archive_idle(gateway, clock)
    cursor = read(gateway)[0]["cursor"]
    assert cli("events", "--after", cursor).exit_code == 0
    keep_in_use(runs[2:], clock)
    name = archive_idle(gateway, clock)
    refused = cli("events", "--after", cursor)
    assert (refused.exit_code, name in refused.stderr) == (2, True)


def test_an_erasure_is_an_event_and_leaves_cursors_valid(gateway, cli):
    gateway.run("teller", user="ann-7f3a", request="canary").call("bank.balance")
    before = read(gateway)
    erased = cli("erase", "--user", "ann-7f3a", "--as", "root", "--reason", "Asked", "--yes")
    assert erased.exit_code == 0, erased.output

    after = read(gateway)
    assert after[len(before) :] == read(gateway, before[-1]["cursor"])
    assert ids(after[: len(before)]) == ids(before)
    assert {"erasure.started", "erasure.finished"} <= {event["type"] for event in after}
    assert ("canary" in str(after), "ann-7f3a" in str(after)) == (False, False)


@pytest.mark.parametrize("damage", ["DELETE FROM records", "UPDATE records SET body = '['"])
def test_a_missing_or_damaged_record_is_no_silent_gap(gateway, in_store, damage):
    work(gateway)
    expected = [id for id in stored_ids(in_store) if id != "agent:other:2"]
    in_store(f"{damage} WHERE chain = 'agent:other' AND seq = 2")
    found, (gap,) = read_accepting_gaps(gateway, None)
    assert "Record 2 of the chain agent:other" in gap
    assert ids(found) == expected


def test_a_cursor_from_before_a_restore_is_refused(gateway, in_store, cli):
    work(gateway)
    cursor = read(gateway)[3]["cursor"]
    in_store("DELETE FROM event_order", "DELETE FROM event_chains")
    for _ in ("with no numbers", "with new numbers"):
        refused = cli("events", "--after", cursor)
        assert (refused.exit_code, "never gave the cursor" in refused.stderr) == (2, True)
        read(gateway)
    assert "is not a cursor" in cli("events", "--after", "4711").stderr


def test_a_page_is_bounded_in_size(gateway, monkeypatch):
    monkeypatch.setattr(stream, "MAX_PAGE_CHARACTERS", 1000)
    for _ in range(3):
        gateway.run("teller", request="x" * 2000)
    page = stream.read_page(gateway.pipeline.store, None, 100)
    assert ([event["type"] for event in page.events].count("run.opened"), page.more) == (1, True)


def test_expiry_is_an_event_once(gateway, bank, clock):  # noqa: F811
    run = gateway.run("teller")
    held = [run.call("bank.refund", {"amount": amount}).approval_id for amount in (1, 2, 3, 4)]
    gateway.approve(held[1], by="alice")
    gateway.reject(held[2], by="alice")
    gateway.approve(held[3], by="alice")
    run.call("bank.refund", {"amount": 4})
    cursor = read(gateway)[-1]["cursor"]

    clock.advance(days=2)
    for reader in gateway, bank(ASK):
        found = {event["data"]["id"]: event["type"] for event in read(reader, cursor)}
        assert found == dict.fromkeys(held[:2], "approval.expired")
        assert len(read(reader, cursor)) == 2


def test_the_command_prints_lines_for_people_and_for_programs(gateway, cli):
    work(gateway)
    found = read(gateway)
    assert json_lines(cli("events", "--json").stdout) == found
    as_ocsf = json_lines(cli("events", "--format", "ocsf", "--after", found[2]["cursor"]).stdout)
    assert [event["unmapped"] for event in as_ocsf] == found[3:]
    assert "call.outcome          teller bank.balance done" in cli("events").stdout
