"""What only a server can do to a store: wait, hang, drop a connection, and restart."""

import contextlib
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import pytest

from reachgate import Misuse, StoreUnavailable
from reachgate.store import chain
from reachgate.store.engine import dialects, locks, queue
from reachgate.store.engine.postgresql import PostgresqlConnection
from reachgate.store.engine.store import Store
from reachgate.store.schema import about
from reachgate.store.tables import suspensions
from tests.gateway.conftest import ALLOW_ALL
from tests.support import eventually, traced

pytestmark = pytest.mark.databases("postgresql")

REFUND = "bank.refund", {"amount": 1, "account": "canary"}
ONCE = ALLOW_ALL + ", limits: [{operation: bank.refund, budget: 1/month}]"
WAITING = "SELECT count(*) FROM pg_locks WHERE NOT granted"


@pytest.fixture
def url():
    return os.environ["REACHGATE_DATABASE"]


@pytest.fixture
def store(url, folder):
    with contextlib.closing(Store(url, folder, folder / ".reachgate")) as store:
        store.prepare()
        yield store


@pytest.fixture
def wire(proxy, postgresql, url, monkeypatch):
    """A proxy between the gateways and the server."""
    wire = proxy(postgresql.port)
    monkeypatch.setenv("REACHGATE_DATABASE", wire.instead(url))
    return wire


@contextlib.contextmanager
def holding(url, name):
    """Hold a lock, as another gateway does during a transaction."""
    with psycopg.connect(url) as other:
        other.execute("SELECT pg_advisory_xact_lock(%s)", [locks.number(name)])
        yield


def test_gateways_that_start_together_make_one_schema_and_one_key(url, folder, in_store):
    stores = [Store(url, folder, folder / ".reachgate") for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        digests = set(pool.map(lambda store: store.write(lambda tx: tx.digest("x")), stores))
        list(pool.map(Store.close, stores))
    assert (len(digests), in_store("SELECT count(*) FROM alembic_version")) == (1, [(1,)])


def test_another_machine_is_told_to_share_the_key(store, url, folder, tmp_path, monkeypatch):
    with contextlib.closing(Store(url, tmp_path, tmp_path / ".reachgate")) as elsewhere:
        with pytest.raises(Misuse, match="share one key: set REACHGATE_CHAIN_KEY"):
            elsewhere.prepare()
        monkeypatch.setenv("REACHGATE_CHAIN_KEY", (folder / ".reachgate/chain.key").read_text())
        assert len({one.write(lambda tx: tx.digest("x")) for one in (store, elsewhere)}) == 1


def test_a_database_that_cannot_be_used_is_refused(bank, postgresql, in_store, monkeypatch):
    in_store("CREATE TABLE runs (id int)")
    with pytest.raises(Misuse, match="another program's table runs"):
        bank()
    home = postgresql.url(postgresql.home)
    postgresql.run(home, "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    for url, says in (postgresql.url("latin"), "LATIN1"), ("postgresql://u:pw@h:x/d", "%40"):
        monkeypatch.setenv("REACHGATE_DATABASE", url)
        with pytest.raises(Misuse, match=says):
            bank()


@pytest.mark.parametrize(
    "hosts",
    ["127.0.0.1:{off},127.0.0.1:{on}/stores?", "/stores?host=127.0.0.1:{off}&host=127.0.0.1:{on}&"],
)
def test_the_database_is_found_among_several_hosts(hosts, bank, url, postgresql, monkeypatch):
    login, options = url.partition("@")[0], url.partition("?")[2]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        named = hosts.format(off=unused.getsockname()[1], on=postgresql.port)
        monkeypatch.setenv("REACHGATE_DATABASE", f"{login}@{named}{options}")
        assert bank().run("teller").call("bank.balance").status == "done"


def test_commits_are_durable_whatever_the_servers_default(url, folder):
    lax = url + "%20-csynchronous_commit%3Doff"
    with contextlib.closing(Store(lax, folder, folder / ".reachgate")) as store, store.read() as tx:
        assert tx.connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


def test_an_agent_that_is_blocked_blocks_no_other(bank, url, in_store):
    gateway = bank(settings="max_parallel_calls: 50")
    teller, other = gateway.run("teller"), gateway.run("other")
    with ThreadPoolExecutor(30) as pool:
        with holding(url, chain.chain_of("teller")):
            held = [pool.submit(teller.call, *REFUND) for _ in range(30)]
            eventually(lambda: in_store(WAITING) == [(1,)])
            assert other.call(*REFUND).status == "done"
            assert len(traced(gateway)) == 1
            assert (in_store(WAITING), any(call.done() for call in held)) == ([(1,)], False)
        assert {call.result().status for call in held} == {"done"}


def test_small_jobs_share_a_commit_and_a_busy_agent_is_left_out(store, url, in_store):
    def job(name, tx):
        tx.insert(about, name=name, value="")
        return tx

    options = {"small": True, "urgent": False}
    with pytest.MonkeyPatch.context() as patch, holding(url, "b"):
        patch.setattr(queue, "DELAY_SECONDS", 3600)
        a, busy, c = [store.submit(partial(job, n), locks=[n], **options) for n in "abc"]
        store._writer.queue.flush(0.001)
        assert a.result() is c.result()
        eventually(lambda: in_store(WAITING) == [(1,)])
        assert in_store("SELECT name FROM about WHERE value = '' ORDER BY 1") == [("a",), ("c",)]
    assert busy.result() is not a.result()


def test_a_call_takes_four_round_trips(bank, monkeypatch):
    run = bank(ALLOW_ALL + ", limits: [{operation: bank.refund, rate: 99/hour}]").run("teller")
    trips, pipelined = [], PostgresqlConnection.pipelined
    monkeypatch.setattr(
        PostgresqlConnection, "pipelined", lambda *both: trips.append(1) or pipelined(*both)
    )
    counts = []
    for _ in range(10):  # The first calls read more, and a thread polls in the background.
        trips.clear()
        assert run.call(*REFUND).status == "done"
        counts.append(len(trips))
    assert min(counts) == 4


def test_a_write_has_its_settings_with_any_number_of_locks(store):
    def job(tx):
        names = "enable_seqscan", "idle_in_transaction_session_timeout"
        return [tx.connection.exec_driver_sql(f"SHOW {name}").scalar() for name in names]

    assert [store.write(job, locks=locks) for locks in ([], ["a", "b"])] == [["off", "10s"]] * 2


def test_rows_that_are_fetched_early_are_read_after_the_lock(store, url, in_store):
    def job(tx):
        return [suspension.target for suspension in suspensions.current(tx)]

    assert store.submit(job, locks=["a"], topic="same").result() == []
    with holding(url, "a"):
        future = store.submit(job, locks=["a"], topic="same")
        eventually(lambda: in_store(WAITING) == [(1,)])
        in_store("INSERT INTO suspensions VALUES ('agent', 'late', 'ops', '', 0)")
    assert future.result() == ["late"]


@pytest.mark.parametrize("agent", ['a"b\\c', "a,{b}", "NULL", " a ", "张", "a\0b", "a\nb"])
def test_any_name_finds_its_chain_again(bank, cli, agent):
    run = bank().run(agent)
    assert {run.call(*REFUND).reason for _ in range(3)} == {"unknown_agent"}
    assert cli("verify").exit_code == 0


def test_a_write_that_the_server_refuses_fails_only_its_own_job(store, in_store):
    def insert(name):
        job = lambda tx: tx.insert(about, name=name, value="x" * 50_000)  # noqa: E731
        return store.submit(job, locks=[name], small=True, urgent=False)

    futures = [insert(name) for name in ("first", "key", "last")]
    assert [future.exception() is None for future in futures] == [True, False, True]
    assert in_store("SELECT count(*) FROM about WHERE value LIKE 'xx%'") == [(2,)]


def test_a_job_has_all_its_locks_before_its_first_read_and_its_time(store, url, in_store):
    def job(tx):
        seen, now = tx.row(about.select().where(about.c.name == "late")), tx.now
        tx.lock("a")
        return seen.value if seen else None, now

    with holding(url, "a"):
        future = store.submit(job)
        eventually(lambda: in_store(WAITING) == [(1,)])
        [(then,)] = in_store("INSERT INTO about VALUES ('late', 'x') RETURNING clock_timestamp()")
    seen, now = future.result()
    assert (seen, now > then) == ("x", True)


def test_locks_that_are_asked_for_in_any_order_never_deadlock(store, url, folder, in_store):
    def count(first, second):
        def job(tx):
            row = tx.row(about.select().where(about.c.name == "n"))
            tx.lock(first)
            tx.lock(second)
            tx.put(about, name="n", value=str(int(row.value if row else 0) + 1))

        return job

    with contextlib.closing(Store(url, folder, folder / ".reachgate")) as second:
        jobs = [(store, count("a", "b")), (second, count("b", "a"))] * 40
        for future in [one.submit(job) for one, job in jobs]:
            future.result()
    assert in_store("SELECT value FROM about WHERE name = 'n'") == [("80",)]


def test_a_deadlock_over_rows_is_run_again(store, in_store):
    both, runs = threading.Barrier(2), []

    def crosswise(first, second):
        def job(tx):
            runs.append(first)
            tx.put(about, name=first, value=first)
            if runs.count(first) == 1:
                tx.rows(about.select())  # It sends the deferred write.
                both.wait(30)
            tx.put(about, name=second, value=first)

        return store.submit(job)

    assert [future.result() for future in (crosswise("a", "b"), crosswise("b", "a"))] == [None] * 2
    assert len(runs) >= 3


def test_a_job_that_hides_an_error_is_not_taken_for_committed(store):
    def job(tx):
        with contextlib.suppress(Exception):
            tx.insert(about, name="key", value="twice")

    with pytest.raises(StoreUnavailable):
        store.write(job)


def test_a_connection_that_is_lost_before_the_commit_costs_nothing(store, in_store):
    runs = []

    def job(tx):
        runs.append(tx.connection.exec_driver_sql("SELECT pg_backend_pid()").scalar())
        if len(runs) == 1:
            in_store(f"SELECT pg_terminate_backend({runs[0]}, 30000)")
        tx.insert(about, name="once", value="")

    store.write(job)
    assert (len(runs), in_store("SELECT count(*) FROM about WHERE name = 'once'")) == (2, [(1,)])


@pytest.mark.parametrize("commits", [True, False])
def test_a_decision_in_doubt_runs_nothing_and_is_resolved(wire, bank, effects, cli, commits):
    gateway = bank(ONCE)
    run = gateway.run("teller")
    wire.cut = b"canary", commits
    assert (run.call(*REFUND).reason, effects) == ("store_unavailable", [])
    statuses = ["failed"] * commits
    eventually(lambda: [call["status"] for call in traced(gateway)] == statuses)
    assert [run.call(*REFUND).reason for _ in range(2)] == ["allowed", "budget_exhausted"]
    assert (len(effects), cli("verify").exit_code) == (1, 0)


@pytest.mark.parametrize("commits", [True, False])
def test_an_outcome_in_doubt_is_recorded_once(wire, bank, effects, in_store, commits):
    gateway = bank(refund=lambda **_: "receipt-7")
    wire.cut = b"receipt-7", commits
    assert gateway.run("teller").call(*REFUND).result == "receipt-7"
    gateway.close()
    outcomes = in_store("SELECT count(*) FROM records WHERE kind = 'outcome'")
    assert (wire.cut, outcomes, len(effects)) == (None, [(1,)], 1)


def test_service_comes_back_after_a_crash_with_the_outcome_it_missed(bank, postgresql, cli):
    gateway = bank(login=lambda: postgresql.stop())
    run = gateway.run("teller")
    try:
        assert run.call("bank.login").status == "done"
        assert run.call(*REFUND).reason == "store_unavailable"
    finally:
        postgresql.stop()
        postgresql.start()
    assert run.call(*REFUND).status == "done"
    eventually(lambda: [call["status"] for call in traced(gateway)] == ["done", "done"])
    assert cli("verify").exit_code == 0


def test_a_restart_between_two_calls_is_not_noticed(store, postgresql):
    with store.read(), store.read(), store.read():
        pass
    postgresql.stop()
    postgresql.start()
    with store.read() as first, store.read() as second:
        assert first.now <= second.now


def test_a_server_that_hangs_hangs_no_call(wire, bank, effects, monkeypatch):
    bank().close()  # The tables are made before the timeouts are shortened.
    monkeypatch.setenv(
        "REACHGATE_DATABASE", os.environ["REACHGATE_DATABASE"] + "&connect_timeout=2"
    )
    monkeypatch.setattr(dialects, "WAIT_SECONDS", 1.5)
    run = bank(settings="max_parallel_calls: 50").run("teller")
    wire.flowing.clear()
    with ThreadPoolExecutor(20) as pool:
        reasons = {outcome.reason for outcome in pool.map(lambda _: run.call(*REFUND), range(20))}
    assert (reasons, effects) == ({"store_unavailable"}, [])
    wire.flowing.set()
    eventually(lambda: run.call(*REFUND).status == "done")


def test_a_frozen_gateway_loses_its_locks(url, folder, store, monkeypatch):
    monkeypatch.setattr(dialects, "WAIT_SECONDS", 0.6)
    frozen, thawed = threading.Event(), threading.Event()

    def freeze(tx):
        tx.insert(about, name="frozen", value="")
        frozen.set()
        thawed.wait(60)

    with contextlib.closing(Store(url, folder, folder / ".reachgate")) as other:
        other.prepare()
        future = other.submit(freeze, locks=["a"])
        assert frozen.wait(30)
        store.write(lambda tx: tx.insert(about, name="frozen", value="no"), locks=["a"])
        thawed.set()
        assert isinstance(future.exception(), StoreUnavailable)
