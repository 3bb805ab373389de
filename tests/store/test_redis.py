"""Redis counts and caches for PostgreSQL, and no failure of Redis allows more calls."""

import os
import random
import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from reachgate import Misuse
from reachgate.adapters.errors import Unreachable
from reachgate.gateway.runtime import provider
from reachgate.store.engine import locks
from reachgate.store.engine import redis as client
from reachgate.store.tables.windows import Window
from tests import databases
from tests.gateway.conftest import ALLOW_ALL
from tests.support import eventually

pytestmark = pytest.mark.databases("postgresql")


@pytest.fixture(scope="module")
def server():
    with databases.redis() as server:
        yield server


@pytest.fixture(autouse=True)
def redis(server, monkeypatch):
    monkeypatch.setenv("REACHGATE_REDIS", server.url)
    monkeypatch.setattr(client, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 30)
    server.client.flushall()
    return server


def send(run, times=1):
    """Send messages, and return how many were allowed. bank.sms has a rate_limit of 3/minute."""
    return [run.call("bank.sms").status for _ in range(times)].count("done")


def counted(redis):
    return sum(redis.client.zcount(key, 0, "+inf") for key in redis.client.keys("*window*"))


def test_a_window_is_exact_between_gateways_and_slides(bank, redis, clock):
    runs = [gateway.run(agent) for gateway in (bank(), bank()) for agent in ("teller", "other")]
    for _ in range(3):
        with ThreadPoolExecutor(4) as pool:
            assert sum(pool.map(send, runs, [3] * 4)) == 3
        clock.advance(seconds=59)
        assert (runs[0].call("bank.sms").retry_after, counted(redis) >= 3) == (1, True)
        clock.advance(seconds=1)


def test_a_corrected_clock_frees_the_window(bank, clock):
    run = bank().run("teller")
    clock.advance(days=30)
    assert send(run, 2) == 2
    clock.advance(days=-30)
    assert send(run, 3) == 1
    clock.advance(seconds=60)
    assert send(run, 4) == 3


def test_agents_do_not_wait_for_each_other(bank):
    run = bank().run("teller")
    assert send(run) == 1
    with psycopg.connect(os.environ["REACHGATE_DATABASE"]) as other:
        number = locks.number("operation:bank.sms")
        other.execute("SELECT pg_advisory_xact_lock_shared(%s)", [number])
        assert send(run, 3) == 2


def test_a_call_that_loses_the_last_place_is_decided_again(bank, monkeypatch, effects):
    slow, quick, take = bank().run("teller"), bank().run("other"), Window.take
    assert send(slow, 2) == 2

    def overtaken(window):
        monkeypatch.setattr(Window, "take", take)
        assert send(quick) == 1
        take(window)

    monkeypatch.setattr(Window, "take", overtaken)
    assert (slow.call("bank.sms").reason, len(effects)) == ("rate_limited", 3)


def test_only_a_call_that_runs_takes_a_place(bank, redis):
    def down():
        raise Unreachable("down")

    held = bank("policies: [{effect: ask, operation: bank.sms}]", "max_retries: 0", sms=down)
    assert {held.run("teller").call("bank.sms").status for _ in range(4)} == {"pending"}
    assert {held.run("other").call("bank.sms").status for _ in range(4)} == {"failed"}
    assert (counted(redis), send(bank().run("teller"), 5)) == (0, 3)


def test_an_older_copy_that_is_put_back_does_not_count(bank, redis):
    run = bank().run("teller")
    assert send(run) == 1
    redis.client.save()
    assert send(run, 2) == 2
    redis.stop()
    redis.start()
    assert counted(redis) == 1
    assert (send(run, 3), counted(redis)) == (0, 3)


def test_no_fault_and_no_gateway_without_redis_changes_an_answer(bank, redis, clock, monkeypatch):
    dice, runs, sent = random.Random(5), [bank().run("teller"), bank().run("other")], []
    monkeypatch.delenv("REACHGATE_REDIS")
    runs.append(bank().run("teller"))
    faults = [
        redis.client.flushall,
        redis.client.script_flush,
        lambda: redis.client.config_set("maxmemory", 1),
        lambda: redis.client.config_set("maxmemory", 0),
        lambda: redis.client.config_set("maxmemory", 0),
        lambda: redis.client.client_kill_filter(_type="normal"),
        *[lambda: None] * 8,
    ]
    try:
        for _ in range(80):
            dice.choice(faults)()
            clock.advance(seconds=dice.choice([0, 0, 5, 20]))
            has_room = sum((clock.now - at).total_seconds() < 60 for at in sent) < 3
            assert send(dice.choice(runs)) == has_room
            sent += [clock.now] * has_room
    finally:
        redis.client.config_set("maxmemory", 0)
    assert 10 < len(sent) < 50


def test_while_it_is_down_or_slow_postgresql_counts(bank, redis, proxy, monkeypatch, caplog):
    wire = proxy(redis.port)
    monkeypatch.setenv("REACHGATE_REDIS", wire.instead(redis.url))
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 0.1)
    run = bank().run("teller")
    assert send(run) == 1
    wire.flowing.clear()
    assert send(run) == 1
    wire.flowing.set()
    assert send(run, 3) == 1
    wire.close()
    assert send(run) == 0
    assert "Redis failed" in caplog.text and databases.PASSWORD not in caplog.text


def test_a_cached_result_is_encrypted_and_ends_with_the_stored_one(bank, redis, in_store):
    limits = ", limits: [{operation: bank.balance, budget: 1/month, on_exceeded: cache}]"
    run = bank(ALLOW_ALL + limits, balance=lambda account: "canary-51").run("teller")
    assert [run.call("bank.balance").cached for _ in range(2)] == [False, True]
    [key] = redis.client.keys("*kept*")
    assert b"canary-51" not in redis.client.get(key) and redis.client.ttl(key) > 0

    redis.client.set(key, b'"a forged one, which is long enough to be tried"')
    assert run.call("bank.balance").result == "canary-51"
    in_store("UPDATE payloads SET body = '0'")
    assert run.call("bank.balance").result == "canary-51"
    in_store("DELETE FROM payloads")
    assert run.call("bank.balance").reason == "budget_exhausted"


def test_a_publication_is_announced_before_the_next_poll(bank, redis, cli, monkeypatch):
    monkeypatch.setattr(provider, "POLL_SECONDS", 3600)
    gateway = bank()
    try:
        eventually(lambda: redis.client.pubsub_channels())
        assert cli("publish", "--shadow", "--as", "alice").exit_code == 0
        eventually(lambda: gateway.pipeline.provider.shadow)
    finally:
        monkeypatch.setattr(provider, "POLL_SECONDS", 0.05)
        redis.client.client_kill_filter(_type="pubsub")


@pytest.mark.parametrize("url", ["http://:hunter2@cache", "redis://localhost:1/hunter2@cache"])
def test_a_wrong_address_is_reported_without_its_password(bank, monkeypatch, url):
    monkeypatch.setenv("REACHGATE_REDIS", url)
    with pytest.raises(Misuse, match=r"^settings.redis must be redis://HOST:PORT") as caught:
        bank()
    assert "hunter2" not in str(caught.value)


def test_doctor_tries_it(write, cli, monkeypatch):
    write("agent: {id: a}")
    assert re.search(r"ok +store +redis", cli("doctor").stdout)
    monkeypatch.setenv("REACHGATE_REDIS", f"redis://127.0.0.1:{databases.free_port()}")
    result = cli("doctor")
    assert result.exit_code == 1 and re.search(r"failed +store +redis .*refused", result.stdout)
