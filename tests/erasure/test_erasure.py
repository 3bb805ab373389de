"""Erasing a person leaves no copy, keeps the trace verifiable, and lets no limit start again."""

import dataclasses
import json
import logging
import random
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from reachgate import Gateway, Misuse
from reachgate.store import schema
from reachgate.store.engine import scrubbing
from reachgate.store.engine.store import Store
from reachgate.store.erasure import jobs
from reachgate.store.records import codec, kinds
from tests import databases
from tests.console.desk import Person
from tests.erasure import inventory, story
from tests.erasure.story import CANARY, CONTEXT, USER
from tests.server.serving import serving
from tests.store.released.write import NOW
from tests.support import json_lines, stored_bytes, traced

on_both = pytest.mark.databases()


def is_in_files(folder, word=CANARY):
    """Another process reads them. Closing a database file here would drop this one's locks."""
    found = subprocess.run(["grep", "-rqai", word, folder / ".reachgate"], check=False)
    return found.returncode == 0


def test_every_column_and_record_field_is_classed():
    classes = inventory.REMOVED, inventory.REWRITTEN, inventory.DIGESTS, inventory.KEPT
    actual = [(table.name, c.name) for table in schema.metadata.tables.values() for c in table.c]
    assert set(actual) ^ set(inventory.columns(*classes)) == set(), "see tests/erasure/inventory.py"
    listed = inventory.SIGNED_FIELDS
    for record in kinds.Record.__subclasses__():
        signed = {f.name for f in dataclasses.fields(record)} - {
            *codec.erasable_fields(record.kind)
        }
        assert signed == {*listed["*"].split(), *listed[record.kind].split()}, record.kind


@on_both
def test_nothing_that_was_planted_is_left(
    write, folder, cli, in_store, erase, problems, checkpoint, database, caplog
):
    caplog.set_level(logging.DEBUG, "reachgate")
    write(story.project())
    (folder.parent / "next").mkdir()
    (folder.parent / "next/reachgate.yaml").write_text(story.project("max_retries: 1"))
    assert cli("publish", "--shadow", folder.parent / "next", "--as", "alice").exit_code == 0

    def filled():
        texts = "NOT IN ('', '[]', '{}')"
        return {
            (table, name)
            for table, name in inventory.columns(inventory.REMOVED)
            if in_store(f'SELECT 1 FROM {table} WHERE "{name}" {texts} LIMIT 1')
        }

    with serving(folder, functions=story.FUNCTIONS) as server:
        run = story.tell(server.gateway)
        unused = {("runs", "archive_key"), ("logins", "key")}
        assert set(inventory.columns(inventory.REMOVED)) - filled() == unused
        before, earlier = traced(server.gateway), checkpoint()

        assert erase()["runs"] == 4
        assert run.call(f"shop.{CANARY}", {CANARY: CANARY}).reason == "agent_suspended"
        assert filled() == {("records", "content")}
        assert in_store("SELECT DISTINCT kind FROM records WHERE content <> ''") == [("erasure",)]
        assert problems(*earlier) == ""
        assert database == "postgresql" or not is_in_files(folder)

        after = traced(server.gateway)
        kept = "timestamp", "request_id", "agent_id", "disposition", "reason", "rule", "status"
        assert [[c[k] for k in kept] for c in after[:-1]] == [[c[k] for k in kept] for c in before]
        assert {call["erased"] for call in after} == {"erased"}
        shown = "\n".join(all_output(server, cli, folder, run, after))
    assert CANARY not in (shown + caplog.text).lower()
    assert "The run's content was erased" in shown and "with no content left" in shown
    assert CANARY.encode() not in stored_bytes(folder).lower()


def all_output(server, cli, folder, run, calls):
    for words in (
        *(["trace"], ["trace", "--json"], ["trace", "--csv"], ["runs"], ["runs", "--json"]),
        *(["replay", run.id], ["replay", run.id, "--json"], ["approvals", "--all", "--json"]),
        *(
            ["usage"],
            ["events", "--json"],
            ["suspend"],
            ["key", "list", "--all"],
            ["shadow"],
            ["backtest", folder],
        ),
    ):
        done = cli(*words)
        assert done.exit_code == 0, (words, done.output)
        yield done.output
    key, approval = server.key("host"), calls[0]["approval_id"]
    for path in ("trace", "usage", "refusals", f"replay/{run.id}/html", f"approvals/{approval}"):
        yield server.get(f"/api/v1/{path}", key).raise_for_status().text
    with Person(server, "alice") as alice:
        request = calls[0]["request_id"]
        assert "No longer kept" in alice.read(f"/calls/{request}")
        for path in ("", "/runs", f"/runs/{run.id}", f"/runs/{request}", "/calls", "/grants"):
            yield alice.read(path)
        yield alice.read(f"/approvals/{approval}") + alice.read(f"/calls/{request}/grant")


@on_both
def test_others_keep_all_that_they_had_and_no_limit_starts_again(shop, erase, cli, problems):
    gateway, second = shop(), shop()
    other, run = story.tell(gateway, "other"), story.tell(gateway)
    theirs = cli("replay", other.id, "--json").stdout, len(gateway.grants())
    assert second.resume(run.id).call("shop.news").status == "done"  # It now has the run cached.

    erase("--context", "customer=canary-7")
    assert (cli("replay", other.id, "--json").stdout, len(gateway.grants()) + 3) == theirs
    assert story.stored(second, run).original.request == []
    assert [approval.user.id for approval in gateway.approvals()] == ["other-user"]
    usage = cli("usage").stdout
    assert CANARY not in usage and "tier=gold" in usage and "customer=(erased " in usage

    again = second.run("support", context=CONTEXT, user=USER)
    assert [again.call("shop.fail").reason for _ in "12"] == ["allowed", "rate_limited"]
    assert again.call("shop.get", {"id": "1"}).reason == "budget_exhausted"
    contacts = [again.call("shop.contact", {"id": "canary-id"}).status for _ in "12345"]
    assert contacts == ["done"] * 4 + ["denied"]
    standing = second.standing_run("support", context=CONTEXT, user=USER)
    assert standing.call("shop.news", {"id": "leak"}).reason == "denied_by_rule"  # Its label.
    assert problems() == ""


@on_both
def test_a_call_in_flight_stores_no_result(shop, erase, folder, problems):
    def news(id):
        erase()
        return f"All about {CANARY}"

    gateway = shop(functions={"shop.news": news})
    run = gateway.run("support", request=CANARY, context=CONTEXT, user=USER)
    ticket = run.admit("shop.contact", {"id": CANARY}).request_id
    assert run.call("shop.news", {"id": CANARY}).status == "done"
    for late in (lambda: run.complete(ticket, CANARY), lambda: run.add_request(CANARY)):
        with pytest.raises(Misuse, match=r"erased|closed"):
            late()
    assert [call["status"] for call in traced(gateway)] == ["unknown", "done"]
    gateway.close()
    assert problems() == "" and CANARY.encode() not in stored_bytes(folder)


@on_both
def test_records_of_the_released_version_are_erased(known, folder, cli, erase, problems, tmp_path):
    (tmp_path / "then.json").write_text(json.dumps(known["verification"]))
    assert erase("--context", "tier=gold")["calls"] > 10
    assert problems("--checkpoint", tmp_path / "then.json") == ""
    left = stored_bytes(folder).decode(errors="replace")
    words = (
        "给张三退款",
        "li@corp",
        'zhang@corp.example"}',
        'gold"}',
        "shop.nothing",
        "no such page",
    )
    assert [word for word in (*words, "Too much", "refunded 100") if word in left] == []
    assert [c["disposition"] for c in json_lines(cli("trace", "--json").stdout)] == [
        call["disposition"] for call in known["trace"]
    ]
    assert " 0 would change, 0 undetermined" in cli("backtest", folder).stdout
    with Gateway.open(folder, clock=lambda: NOW) as gateway:
        assert gateway.task(known["team"]).output == "Done."
        assert gateway.approvals() == []


ERASED_CALL = "kind = 'call' AND erased IS NOT NULL"
OTHER_CALL = "kind = 'call' AND erased IS NULL"


@pytest.mark.parametrize(
    ("statement", "says"),
    [
        (f"UPDATE records SET disposition = 'deny' WHERE {ERASED_CALL}", "was edited"),
        (f"UPDATE records SET body = replace(body, '#1', '#2') WHERE {ERASED_CALL}", "was edited"),
        (f"UPDATE records SET content = '{{}}' WHERE {ERASED_CALL}", "was edited"),
        (f"UPDATE records SET removal_seq = NULL WHERE {ERASED_CALL}", "was edited"),
        (f"UPDATE records SET content = NULL WHERE {OTHER_CALL}", "no erasure is on record"),
        (f"UPDATE records SET content = NULL, erased = 'erased' WHERE {OTHER_CALL}", "was edited"),
        (
            "UPDATE records SET content = NULL, erased = 'erased', removal_seq = (SELECT "
            f"max(removal_seq) FROM records) WHERE {OTHER_CALL}",
            "no erasure is on record",
        ),
        ("DELETE FROM records WHERE kind = 'removal'", "no erasure is on record"),
        ("DELETE FROM records WHERE kind = 'erasure'", "removed"),
        ("UPDATE runs SET closed_by = NULL", "was edited"),
        ("UPDATE runs SET erased = 'erased', closed_by = 'x', request = '[]'", "was edited"),
        ("UPDATE runs SET request = '[\"planted\"]' WHERE erased IS NOT NULL", "was edited"),
    ],
)
def test_tampering_is_still_found(shop, erase, in_store, problems, statement, says):
    gateway = shop()
    for user in (USER, "other"):
        gateway.run("support", request="hello", user=user).call("shop.news")
    erase()
    in_store(statement)
    assert says in problems()


def test_an_erasure_does_not_hide_earlier_tampering(shop, erase, in_store, problems, folder):
    run = shop().run("support", user=USER)
    run.call("shop.close", {"id": CANARY})
    in_store("UPDATE records SET disposition = 'allow' WHERE kind = 'call'")
    erase()
    assert "(call " in problems() and not is_in_files(folder)


def test_one_that_is_cut_off_verifies_and_can_be_done_again(
    shop, erase, crash, problems, folder, monkeypatch
):
    monkeypatch.setattr(jobs, "RECORDS_AT_ONCE", 12)
    story.tell(shop())
    steps = 1
    while crash(Store, "write", steps, erase):
        assert problems() == ""
        steps += 3
    assert steps > 10 and problems() == "" and not is_in_files(folder)


def test_no_copy_stays_while_another_process_writes(shop, erase, folder, problems):
    gateway = shop()
    for n in range(45):
        user = {"id": f"{CANARY}-user" if n % 3 else "other"}
        run = gateway.run("support", request=user["id"] * (n % 17 + 1), user=user)
        run.call("shop.get", {"id": user["id"] * (n % 29 + 1)})
    script = (
        "import select, sys, reachgate\n"
        "with reachgate.Gateway.open(sys.argv[1]) as gateway:\n"
        "    run, calls = gateway.run('helper'), 0\n"
        "    print(flush=True)\n"
        "    while not select.select([sys.stdin], [], [], 0.005)[0]:\n"
        "        assert run.call('shop.news').reason == 'no_matching_allow'\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, folder], **pipes) as other:
        other.stdout.readline()
        assert erase()["complete"] and not is_in_files(folder)
        assert gateway.run("support").call("shop.news").status == "done"
    assert other.returncode == 0 and problems() == "" and not is_in_files(folder)
    with closing(sqlite3.connect(folder / ".reachgate/reach.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_rows_that_once_moved_leave_no_copy_in_their_old_page(tmp_path):
    (path := tmp_path / ".reachgate/a.db").parent.mkdir()
    chance = random.Random(2)
    rows = [(str(chance.random()), ("other", CANARY)[n % 2] * (n % 30 + 1)) for n in range(9000)]
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON; "
            "CREATE TABLE t (k TEXT PRIMARY KEY, v TEXT) WITHOUT ROWID"
        )
        with connection:
            connection.executemany("INSERT INTO t VALUES (?, ?)", rows)
            connection.execute("DELETE FROM t WHERE v NOT LIKE 'other%'")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        assert is_in_files(tmp_path)
        assert scrubbing.scrub(path) and not is_in_files(tmp_path)
        assert connection.execute("SELECT * FROM t").fetchall() == sorted(rows[::2])
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_an_erasure_that_matches_nobody_fails_and_a_repeated_one_does_not(shop, cli):
    story.tell(shop())
    confirm = "--reason", "Request 7", "--yes"
    for words in (), confirm, confirm:
        wrong = cli("erase", "--user", USER["id"].upper(), "--as", "alice", *words)
        assert (wrong.exit_code, wrong.stdout) == (1, "") and "Nobody matches" in wrong.stderr
    done, again = (cli("erase", "--user", USER["id"], "--as", "alice", *confirm) for _ in "12")
    assert "and kept the counts" in done.stdout and again.exit_code == 0


def test_a_reader_of_the_old_data_is_reported(shop, cli, erase, folder, monkeypatch):
    monkeypatch.setattr(scrubbing, "WAIT_SECONDS", 0)
    gateway = shop()
    gateway.run("support", request=CANARY, user=USER)
    with gateway.pipeline.store.read() as tx:
        tx.rows(schema.runs.select())
        cut = cli("erase", "--user", USER["id"], "--as", "alice", "--reason", "x", "--yes")
    assert cut.exit_code == 1 and "Run this again" in cut.stderr
    assert erase()["complete"] and not is_in_files(folder)


@pytest.mark.databases("postgresql")
def test_redis_loses_its_copies(shop, erase, monkeypatch):
    with databases.redis() as redis:
        monkeypatch.setenv("REACHGATE_REDIS", redis.url)
        monkeypatch.setattr("reachgate.store.engine.redis.TIMEOUT_SECONDS", 30)
        run = shop().run("support", context=CONTEXT, user=USER)
        assert [run.call("shop.get").cached for _ in "1234"][-1] and redis.client.keys("*kept*")
        erase()
        assert redis.client.keys("*kept*") == []


@pytest.mark.databases("postgresql")
def test_runs_that_are_busy_meanwhile_add_no_content(shop, erase, folder, problems):
    run, stop = shop().run("support", user=USER), threading.Event()

    def work():
        while not stop.is_set():
            run.call("shop.news", {"id": CANARY})

    threads = [threading.Thread(target=work) for _ in range(2)]
    run.call("shop.news", {"id": CANARY})
    for thread in threads:
        thread.start()
    try:
        erase()
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert problems() == "" and CANARY.encode() not in stored_bytes(folder)


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("--as alice", "either a user or"),
        ("--user u --context a=1 --as alice", "either a user or"),
        ("--context a= --as alice", "not empty"),
        ('--context {"a":[1]} --as alice', "a text or a number"),
        ("--user u --as bob", "for an admin"),
        ("--user u", "--as"),
        ("--user u --as alice --yes", "needs a reason"),
    ],
)
def test_bad_input_is_refused(write, cli, words, says):
    write(story.project())
    refused = cli("erase", *words.split())
    assert refused.exit_code == 2 and says in refused.stderr


def test_a_server_previews_and_erases_for_admins_only(write, folder, cli, in_store, monkeypatch):
    write(story.project())
    with serving(folder, functions=story.FUNCTIONS) as server:
        for customer in (7, "7", 70, [3, 7], "13800138000"):
            server.gateway.run("support", context={"who": {"id": customer}}).call("shop.news")
        body = {"context": {"who.id": 7}, "reason": "Customer 7 asked", "confirm": True}
        for key in (server.key("person", "olga"), server.key("agent", "support")):
            assert server.post("/api/v1/erase", key, body).status_code == 403
        monkeypatch.setenv("REACHGATE_KEY", admin := server.key("person", "alice"))
        preview = cli("erase", "--context", "who.id=7", "--url", server.url)
        assert "would erase 3 runs, 3 calls" in preview.stdout
        assert in_store("SELECT 1 FROM runs WHERE closed_by IS NOT NULL") == []
        assert server.post("/api/v1/erase", admin, body).json()["runs"] == 3
        redacted = cli("erase", "--context", "who.id=13800138000", "--url", server.url)
        assert "would erase 1 run," in redacted.stdout
    [(body, content), _] = in_store("SELECT body, content FROM records WHERE kind = 'erasure'")
    assert json.loads(content)["reason"] == "Customer (erased) asked"
    assert (json.loads(body)["by"], json.loads(body)["subject"]) == ("alice", "context.who.id")
