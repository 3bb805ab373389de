"""What a process remembers of the store never outlives a change or a rollback."""

import asyncio
import contextlib
import sqlite3
import threading

import pytest

from reachgate import Misuse, StoreUnavailable
from reachgate.store import schema
from reachgate.store.engine import writer
from reachgate.store.engine.drivers import SQLiteDriver
from reachgate.store.engine.postgresql_driver import PostgresqlDriver
from reachgate.store.engine.prepared import RowCache
from reachgate.store.engine.transaction import TextCache
from reachgate.store.tables import runs, suspensions
from tests.gateway.conftest import ALLOW_ALL
from tests.support import eventually

REFUND = "bank.refund", {"amount": 1, "account": "a"}
TOKEN = "tok-7f3a9c1e55"


def limited(limit):
    return f"{ALLOW_ALL}, limits: [{{operation: bank.refund, {limit}}}]"


def reasons(*callers):
    return [run.call(*REFUND).reason for run in callers]


def roll_back(store, job):
    def failing(tx):
        job(tx)
        raise Misuse("no")

    with pytest.raises(Misuse):
        store.write(failing)


@pytest.fixture
def bank_with_secret(bank, monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)
    webhook = '{url: "${env:NOT_SET}", secret: "${env:TOKEN}"}'
    return lambda: bank(settings=f"approvals: {{webhooks: [{webhook}]}}")


@pytest.fixture
def reads(monkeypatch):
    """The SQL of each query that a driver runs by itself, with the number of its rows."""
    seen = []

    def counting(rows):
        def counted(self, query, values):
            found = rows(self, query, values)
            if "publications" not in (sql := str(query.statement)):  # A thread polls that table.
                seen.append((sql, len(found)))
            return found

        return counted

    for driver in SQLiteDriver, PostgresqlDriver:
        monkeypatch.setattr(driver, "rows", counting(driver.rows))
    return seen


def test_another_process_changes_the_very_next_call(bank, in_store, cli):
    run = bank().run("teller")
    assert reasons(run, run) == ["allowed"] * 2
    in_store("INSERT INTO suspensions VALUES ('agent', 'teller', 'ops', '', 0)")
    assert reasons(run) == ["agent_suspended"]
    in_store("DELETE FROM suspensions")
    assert reasons(run, bank().run("teller"), run) == ["allowed"] * 3
    assert cli("verify").exit_code == 0
    in_store("UPDATE runs SET closed_by = 'ops'")
    assert run.call(*REFUND).status == "denied"


def test_a_grant_counts_from_and_until_the_next_call(bank, clock):
    here, there = bank("policies: []"), bank("policies: []")
    run = here.run("teller")
    for admin in here, there:
        assert run.call(*REFUND).status == "denied"
        grant = admin.grant("teller", "bank.refund", duration="20s", by="alice", reason="test")
        assert run.call(*REFUND).status == "done"
        admin.revoke(grant.id, by="alice")
    there.grant("teller", "bank.refund", duration="20s", by="alice", reason="test")
    assert run.call(*REFUND).status == "done"
    clock.advance(seconds=20)
    assert run.call(*REFUND).status == "denied"


@pytest.mark.parametrize("limit", ["budget: 5/month", "rate: 5/minute"])
def test_a_limit_is_exact_between_processes(bank, limit):
    a, b = (bank(limited(limit)).run("teller") for _ in range(2))
    assert [reason == "allowed" for reason in reasons(a, a, b, a, b, a, b)] == [1] * 5 + [0] * 2


def test_a_rollback_leaves_nothing_behind(bank, cli):
    gateway = bank()
    run, store = gateway.run("teller", request="first"), gateway.pipeline.store

    def change_all(tx):
        runs.add_request(tx, runs.get_locked(tx, run.id), "never", "never")
        suspensions.add(tx, "agent", "teller", "ops", "")
        runs.close(tx, runs.get(tx, run.id), "ops")
        assert suspensions.of_run(tx, runs.get(tx, run.id)) and suspensions.current(tx)

    assert reasons(run) == ["allowed"]
    roll_back(store, change_all)
    bank().resume(run.id).add_request("second")
    assert reasons(run) == ["allowed"]
    assert store.write(lambda tx: runs.get(tx, run.id)).request == ["first", "second"]
    assert cli("verify").exit_code == 0


def test_a_loaded_run_can_be_changed_without_changing_the_next(bank_with_secret):
    gateway = bank_with_secret()
    id = gateway.run("teller", request=TOKEN, context={"tags": ["a"], "key": TOKEN}).id
    for _ in range(2):
        run = gateway.pipeline.store.write(lambda tx: runs.get(tx, id))
        assert run.original == ([TOKEN], {"tags": ["a"], "key": TOKEN})
        for part in (
            run.request,
            run.context["tags"],
            run.original.request,
            run.original.context["tags"],
        ):
            part.append("b")


def test_later_messages_keep_their_true_form_and_are_verified(bank_with_secret, in_store, cli):
    run = bank_with_secret().run("teller", request="first")
    run.add_request(f"use {TOKEN}")
    run.add_request("th\0ird")
    with bank_with_secret().pipeline.store.read() as tx:
        stored = runs.get(tx, run.id)
    assert stored.original.request == ["first", f"use {TOKEN}", "th\0ird"]
    assert TOKEN not in repr([stored, in_store("SELECT * FROM messages")])
    assert cli("verify").exit_code == 0
    in_store("""UPDATE messages SET text = '"other"' WHERE number = 2""")
    assert "was edited" in cli("verify").output


def test_a_usual_call_makes_no_query_of_its_own(bank, reads):
    run = bank(limited("rate: 1000/hour}, {operation: bank.refund, budget: 1000/month")).run(
        "teller", request="hello"
    )
    reasons(run, run)
    reads.clear()
    assert (reasons(run, run), reads) == (["allowed"] * 2, [])


def test_a_long_conversation_is_not_read_again(bank, reads):
    run = bank().run("teller", request="first")
    elsewhere = bank().resume(run.id)
    for number in range(10):
        run.add_request(f"message {number}")
    reasons(run, elsewhere)
    reads.clear()
    elsewhere.add_request("one more")
    reasons(run, elsewhere, run)
    assert [rows for sql, rows in reads if "messages" in sql or "runs.request" in sql] == [2]


def test_a_window_is_scanned_only_near_its_limit(bank, reads, clock, in_store):
    run = bank(limited("rate: 40/minute")).run("teller")
    for _ in range(80):
        assert reasons(run) == ["allowed"]
        clock.advance(seconds=10)
    assert len([sql for sql, _ in reads if "count(" in sql]) == 3
    assert in_store("SELECT count(*) FROM hits")[0][0] < 25
    clock.advance(minutes=1)
    assert reasons(*[run] * 42).count("allowed") == 40


def test_the_caches_are_bounded(bank, monkeypatch):
    monkeypatch.setattr(RowCache, "MAX_CHARACTERS", 5000)
    monkeypatch.setattr(TextCache, "MAX_CHARACTERS", 5000)
    gateway = bank()
    ids = [gateway.run("teller", request="x" * 1000).id for _ in range(12)]

    def load_all(tx):
        assert {len(runs.get(tx, id).request[0]) for id in ids} == {1000}
        return len(tx._cached[schema.runs]), sum(bool(tx.texts.get(id)) for id in ids)

    assert max(gateway.pipeline.store.write(load_all)) <= 5


@pytest.mark.databases("sqlite")
class TestCommitsOnTheCallersThread:
    @pytest.fixture
    def store(self, bank, monkeypatch):
        monkeypatch.setattr(writer, "FAST_SECONDS", 3600)
        monkeypatch.setattr("reachgate.store.engine.queue.DELAY_SECONDS", 3600)
        store = bank().pipeline.store
        store.write(lambda tx: None)
        store.flush()
        return store

    @staticmethod
    def where(store, jobs=1, **options):
        """For each job that an event loop submits: whether it ran there, and its transaction."""

        async def submit():
            here = threading.get_ident()
            futures = [
                store.submit(lambda tx: (threading.get_ident() == here, tx), **options)
                for _ in range(jobs)
            ]
            return [await future for future in futures]

        return asyncio.run(submit())

    def test_small_jobs_share_one_commit_on_their_loop(self, store):
        def share():
            found = self.where(store, 5, small=True)  # The first may not know of the others yet.
            return all(on_loop for on_loop, _ in found) and len(set(found)) == 1

        eventually(share)

    def test_other_jobs_and_slow_disks_are_left_to_the_writer(self, store, monkeypatch):
        assert not self.where(store)[0][0]
        monkeypatch.setattr(writer, "FAST_SECONDS", 0)
        assert not self.where(store, small=True)[0][0]

    def test_a_loop_never_waits_for_another_process(self, store, folder):
        async def submit(other):
            future = store.submit(lambda tx: "written", small=True)
            for _ in range(3):
                await asyncio.sleep(0)
            was_done = future.done()
            other.execute("COMMIT")
            return was_done, await future

        path = folder / ".reachgate/reach.db"
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert asyncio.run(submit(other)) == (False, "written")

    def test_an_interrupt_rolls_back_and_leaves_the_store_usable(self, store, in_store):
        def interrupted(tx):
            tx.insert(schema.about, name="half", value="")
            raise KeyboardInterrupt

        def reaches_the_caller():
            with pytest.raises((KeyboardInterrupt, StoreUnavailable)) as caught:
                store.write(interrupted)
            return store.write(lambda tx: caught.type is KeyboardInterrupt)

        eventually(reaches_the_caller)
        assert store.write(lambda tx: "fine") == "fine"
        assert not in_store("SELECT * FROM about WHERE name = 'half'")
