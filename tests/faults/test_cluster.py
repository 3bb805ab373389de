"""Fault tests, each with three gateways under load. `SOAK=20 pytest tests/faults` repeats them.

A test causes one fault, and asserts what is specific to it. `Load.check` then asserts the rest:
no effect without a record, no write run twice, no limit exceeded, no approval used twice, no
process left behind, and service back without a restart.
"""

import contextlib
import itertools
import json
import os
import re
import signal
import time

import psycopg
import pytest

from tests.faults.clients import NEWER, OLDER, PLAIN_JSON, UNUSUAL_JSON, Api, Mcp, Stdio, tool_call
from tests.faults.cluster import Cluster
from tests.faults.load import DENIED, DONE, FAILED, NO_ANSWER, NO_STORE, OVER_LIMIT, UNKNOWN, Load
from tests.support import eventually, program

SOAK = int(os.environ.get("SOAK", "1"))
MAX_FAULTS = 13
WRITES = ("shop.pay", "desk.post")
pytestmark = pytest.mark.timeout(300)
_rounds = itertools.count()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    program("ps", "apt install procps")
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path_factory.mktemp("faults").resolve(), MAX_FAULTS * SOAK, stack)
        yield cluster
        for gateway in cluster.gateways:
            gateway.process.terminate()
        assert [gateway.process.wait(90) for gateway in cluster.gateways] == [0, 0, 0]
        eventually(lambda: not cluster.leftover_processes())


@pytest.fixture(params=range(SOAK))
def load(cluster):
    """A running load, which has already used some of each limit."""
    load = Load(cluster, next(_rounds))
    try:
        load.until((load.sms, DONE), (load.credit, DONE))
        yield load
    finally:
        load.stop()


def codes(calls):
    return {code.result() for code in calls.values()}


def statuses(load, calls):
    tokens = {token for _, _, token in calls}
    return [r["status"] for r in load.records() if r["arguments"].get("token") in tokens]


@contextlib.contextmanager
def down(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


def wait_until_unready(cluster):
    """`/readyz` repeats its last answer for a second."""
    eventually(lambda: all(gateway.answers(503) for gateway in cluster.gateways))


def test_a_gateway_is_killed(cluster, load):
    victim, calls = cluster.gateways[0], load.in_flight(gateways=[0])
    victim.kill()
    try:
        assert codes(calls) == {NO_ANSWER}
        repeats = [load.start(1, *call[1:], keyed=True, timeout=1) for call in calls]
        load.until((None, NO_ANSWER), ("shop.pay", DONE))
        # No process stays, though its MCP server is stuck in a call.
        eventually(lambda: not cluster.leftover_processes())
        assert {repeat.result() for repeat in repeats} <= {NO_ANSWER, UNKNOWN}
        assert statuses(load, calls) == ["unknown", "unknown"]
    finally:
        with load.slowed():
            victim.start()
            eventually(lambda: victim.answers(200), 90)
    load.check()


def test_postgresql_crashes_and_is_restarted(cluster, load):
    calls = load.in_flight()
    with down(cluster.postgresql):
        cluster.release()
        assert codes(calls) == {DONE}  # They had their records, and their callers must know.
        tokens = [load.token() for _ in range(3)]
        assert {load.call(n, "shop.pay", token)[0] for n, token in enumerate(tokens)} == {NO_STORE}
        wait_until_unready(cluster)
    for call in calls:
        load.start(call[0] + 1, *call[1:], keyed=True, timeout=1)
    load.check()
    assert len(statuses(load, calls)) == len(calls)


def test_postgresql_drops_its_connections_again_and_again(cluster, load):
    """Some commits are cut off after they are made, but before they are confirmed."""
    server = cluster.postgresql
    drop = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'faults'"
    for _ in range(15):
        server.run(server.url(server.home), drop)
        time.sleep(0.1)
    load.check()


def has_a_window(cluster):
    return bool(cluster.redis.client.keys("reachgate:window:*"))


def test_redis_is_flushed_again_and_again(cluster, load):
    for _ in range(4):
        eventually(lambda: has_a_window(cluster))
        cluster.redis.client.flushall()
    load.check()


def test_redis_stops_and_comes_back_empty(cluster, load):
    eventually(lambda: has_a_window(cluster))
    with down(cluster.redis):
        assert {load.call(gateway, "shop.pay")[0] for gateway in range(3)} == {DONE}
        load.until((load.sms, OVER_LIMIT))
    with load.slowed():
        eventually(lambda: has_a_window(cluster))
    load.check()
    assert NO_STORE not in {code for _, _, code in load.answers}


def test_the_disk_of_the_store_is_full(cluster, load):
    if cluster.volume.skip_reason:
        pytest.skip(cluster.volume.skip_reason)
    calls = load.in_flight()
    with cluster.volume.full():
        load.until(("shop.pay", NO_STORE), ("desk.post", NO_STORE))
        cluster.release()
        assert codes(calls) == {DONE}
    load.check()


def test_the_disk_of_the_write_ahead_log_is_full(cluster, load):
    """PostgreSQL then panics, with commits under way, and cannot recover until there is room."""
    if cluster.wal.skip_reason:
        pytest.skip(cluster.wal.skip_reason)
    server, calls = cluster.postgresql, load.in_flight()
    earlier = len(server.log())

    def has_given_up():
        with contextlib.suppress(psycopg.OperationalError):  # Use up the files that it has made.
            server.run(server.url(server.home), "SELECT pg_switch_wal()")
        return server.process.poll() is not None

    try:
        with cluster.wal.full():
            eventually(has_given_up, 90)
            assert re.search("PANIC: .* No space left on device", server.log()[earlier:])
            cluster.release()
            assert codes(calls) == {DONE}
            assert {load.call(gateway, "shop.pay")[0] for gateway in range(3)} == {NO_STORE}
            wait_until_unready(cluster)
    finally:
        server.stop()
        server.start()  # As its supervisor would. The gateways are not restarted.
    load.check()
    eventually(lambda: statuses(load, calls) == ["done"] * len(calls))


def test_the_upstreams_hang(cluster, load):
    cluster.hold()
    slow = [(n, name, load.token("hold")) for n in range(3) for name in ("shop.slow", "desk.slow")]
    calls = {call: load.start(*call, keyed=True) for call in slow}
    load.until(("shop.pay", DONE), ("desk.post", DONE))
    assert codes(calls) <= {UNKNOWN, FAILED}  # Failed, if the timeout came before it was sent.
    for (gateway, *call), code in calls.items():
        if code.result() == UNKNOWN:
            assert load.call(gateway + 1, *call, keyed=True)[0] == UNKNOWN
    cluster.release()

    cluster.shop.process.send_signal(signal.SIGSTOP)
    try:
        assert codes({n: load.start(n, "shop.slow") for n in range(3)}) == {UNKNOWN}
        assert {load.call(gateway, "desk.post")[0] for gateway in range(3)} == {DONE}
    finally:
        cluster.shop.process.send_signal(signal.SIGCONT)
    load.check()


def test_the_upstreams_crash(cluster, load):
    calls = load.in_flight()
    cluster.shop.kill()
    try:
        for gateway in range(3):
            assert load.call(gateway, "desk.post", load.token("crash"))[0] == UNKNOWN
        assert codes(calls) == {UNKNOWN}
        assert load.call(0, "shop.pay")[0] == FAILED
    finally:
        cluster.shop.start()
    assert {load.call(call[0] + 1, *call[1:], keyed=True)[0] for call in calls} == {UNKNOWN}
    load.check()


def test_a_broken_policy_is_saved_and_published(cluster, load):
    """The broken policy has a typo in a deny, which a lenient loader would drop."""
    good = (cluster.folder / "agents/east.yaml").read_text()
    broken = good.replace("deny, operation: shop.wipe", "deny, operation: shop.wpie")
    narrower = good.replace("deny, operation: shop.wipe", "deny, operation: [shop.wipe, shop.slow]")

    def all_answer(operation, code):
        return all(load.call(gateway, operation)[0] == code for gateway in range(3))

    def publish(source, policy):
        cluster.write("agents/east.yaml", policy)
        cluster.write_settings(source)
        waiting = json.loads(cluster.verb("publish", "--as", "alice", "--json", status=3))
        cluster.verb("revisions", "approve", waiting["id"], "--as", "bob")

    cluster.write("agents/east.yaml", broken)
    assert {cluster.post(gateway, "host", "reload")[0] for gateway in range(3)} == {422}
    assert all_answer("shop.wipe", DENIED)
    assert all_answer("shop.pay", DONE)

    publish("published", narrower)
    eventually(lambda: all_answer("shop.slow", DENIED))
    cluster.write("agents/east.yaml", broken)
    cluster.verb("publish", "--as", "alice", status=2)
    load.until(("shop.wipe", DENIED), ("shop.pay", DONE))
    assert all_answer("shop.slow", DENIED)

    publish("files", good)
    eventually(lambda: all_answer("shop.slow", DONE))
    load.check()


def leave_held_calls(load, client):
    """Disconnect from calls that have taken effect: once cleanly, and once with a reset."""
    calls = [(client, operation, load.token("hold")) for operation in WRITES]
    for resets, (_, *call) in enumerate(calls):
        with client.start(*call, resets=resets):
            eventually(lambda call=call: tuple(call) in load.effects())
    return calls


def leave_at_each_stage(load, clients):
    """Disconnect at many stages, from the reading of the request to its answer."""
    for number, client in zip(range(32), itertools.cycle(clients)):
        resets = number // len(clients) % 2
        with client.start("shop.pay", load.token(), resets=resets):
            time.sleep(number / 1000)
        client.start("shop.pay", load.token("cut"), cut=-1, resets=resets).close()


def final_statuses(load, calls):
    """Wait until each call has a recorded outcome, and return the statuses."""
    tokens = {token for _, _, token in calls}

    def ended():
        records = [r for r in load.records() if r["arguments"].get("token") in tokens]
        return all(record["latency_ms"] is not None for record in records) and records

    return [record["status"] for record in eventually(ended)]


def ran_a_cut_call(load):
    return any(token.startswith("cut") for _, token in load.effects())


def test_clients_leave_in_the_middle_of_their_calls(cluster, load):
    clients = [Api(cluster, gateway) for gateway in range(3)]
    cluster.hold()
    held = [leave_held_calls(load, client) for client in clients]
    leave_at_each_stage(load, clients)
    cluster.release()
    for gateway, calls in enumerate(held):
        for _, *call in calls:
            assert load.call(gateway + 1, *call, keyed=True)[0] in (DONE, UNKNOWN)
    load.check()
    assert not ran_a_cut_call(load)


def test_mcp_clients_leave_in_the_middle_of_their_calls(cluster, load):
    """A disconnect cancels a call in MCP 2026-07-28. Earlier, only the session's end does."""
    kinds = enumerate(itertools.product((NEWER, OLDER, OLDER), (PLAIN_JSON, UNUSUAL_JSON)))
    clients = [Mcp(cluster, gateway, *kind) for gateway, kind in kinds]
    newer, ending, staying = clients[:2], clients[2:4], clients[4:]
    cluster.hold()
    calls = [call for client in newer + ending for call in leave_held_calls(load, client)]
    for client in ending:
        client.end_session()
    assert final_statuses(load, calls) == ["unknown"] * 8
    calls = [call for client in staying for call in leave_held_calls(load, client)]
    leave_at_each_stage(load, newer + staying)
    cluster.release()
    assert final_statuses(load, calls) == ["done"] * 4
    for client, operation in itertools.product(newer + staying, WRITES):
        assert client.is_served(operation, load.token())
    load.check()
    assert not ran_a_cut_call(load)


@pytest.fixture
def stdio_clients(cluster):
    """Stdio clients of an embedded gateway and of a server. Request them before `load`."""
    ways = ["--agent", "east"], ["--url", f"http://127.0.0.1:{cluster.gateways[0].port}"]
    with contextlib.ExitStack() as stack:
        clients = [Stdio(cluster, stack, *options) for options in ways]
        for client in clients:
            client.greet()
        yield clients


def test_stdio_clients_go_away_in_the_middle_of_their_calls(cluster, stdio_clients, load):
    cluster.hold()
    calls = []
    with load.slowed():
        for client, version, operation in itertools.product(stdio_clients, (OLDER, NEWER), WRITES):
            calls.append((client, operation, load.token("hold")))
            client.start(version, *calls[-1][1:])
        eventually(lambda: all(call[1:] in load.effects() for call in calls), 90)
        for client in stdio_clients:
            client.start(NEWER, "shop.pay", load.token())  # It is being decided as the client goes.
            client.disconnect(tool_call(NEWER, "shop.pay", load.token("cut")))
        assert [client.process.wait(90) for client in stdio_clients] == [0, 0]
    # No process stays, though an MCP server was stuck in their calls.
    eventually(lambda: not cluster.leftover_processes())
    assert final_statuses(load, calls) == ["unknown"] * len(calls)
    load.check()
    assert not ran_a_cut_call(load)
