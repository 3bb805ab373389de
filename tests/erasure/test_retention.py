"""Retention of content, archives, and rotating the chain key."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from reachgate import Gateway, Misuse
from reachgate.admin import erasure, maintenance
from reachgate.audit import archive
from reachgate.store import archives, chain
from reachgate.store.engine.keyring import Signer
from reachgate.store.engine.store import Store
from reachgate.store.records import codec
from reachgate.store.schema import records
from reachgate.store.tables import expiry, logins
from tests.console.desk import Person
from tests.erasure import story
from tests.erasure.story import CANARY, CONTEXT, USER, actor_of
from tests.server.serving import serving
from tests.store.released.write import NOW
from tests.support import json_lines, stored_bytes, traced

on_both = pytest.mark.databases()
OLD, NEW = "old-" + "k" * 32, "new-" + "k" * 32


def prune(gateway):
    return maintenance.prune(actor_of(gateway))


def let_pass(gateway, clock, **span):
    gateway.pipeline.store.flush()  # Or a read's outcome could be written at the later time.
    clock.advance(**span)
    expiry.record_expired(gateway.pipeline.store)  # Or the webhook dispatcher would, at any time.


def archive_all(gateway):
    prune(gateway)
    return erasure.archive(actor_of(gateway), datetime(2100, 1, 1, tzinfo=UTC), "alice")


@on_both
def test_content_expires_only_if_a_retention_is_set(shop, clock, problems, checkpoint, cli, folder):
    gateway = shop(clock=clock)
    story.tell(gateway)
    busy = gateway.run("support", request="Mail c-1", context={"customer": 1})
    held = busy.call("shop.refund", {"id": "c-1", "note": CANARY})
    busy.call("shop.get", {"id": CANARY})
    let_pass(gateway, clock, days=400)
    assert prune(gateway).emptied == 0 and not any(call["erased"] for call in traced(gateway))

    earlier, gateway = checkpoint(), shop("content_retention: 30d", clock=clock)
    assert busy.call("shop.news", {"id": "recent"}).status == "done"
    assert (prune(gateway).emptied, prune(gateway).emptied) == (4, 0)
    *old, recent = traced(gateway)
    assert {call["erased"] for call in old} == {"expired"} and CANARY not in json.dumps(old)
    assert (recent["arguments"], recent["erased"]) == ({"id": "recent"}, None)
    assert gateway.approval(held.approval_id).arguments == {}
    assert busy.call("shop.news", {"id": "leak"}).reason == "denied_by_rule"  # Its label.
    assert busy.call("shop.mail", {"id": "c-1"}).reason != "no_matching_allow"  # Its request.
    assert problems(*earlier) == ""
    assert " 0 would change, 0 undetermined. Left out" in cli("backtest", folder).stdout


@pytest.mark.parametrize("is_archived", [False, True])
def test_a_backtest_does_not_guess_what_removed_calls_used(
    shop, erase, cli, folder, write, is_archived
):
    gateway = shop()
    first = gateway.run("support", context=CONTEXT, user=USER)
    assert [first.call("shop.get", {"id": id}).status for id in "123"] == ["done"] * 3
    archive_all(gateway) if is_archived else erase()
    assert gateway.run("support", context=CONTEXT).call("shop.get").reason == "budget_exhausted"
    assert "1 call decided again: 0 would change, 0 undetermined" in cli("backtest", folder).stdout
    write(story.project().replace("3/day", "2/day"))
    assert "0 would change, 1 undetermined" in cli("backtest", folder).stdout


@on_both
def test_archives_verify_can_be_read_and_are_reached_by_an_erasure(
    shop, clock, cli, erase, problems, checkpoint, in_store, folder, monkeypatch
):
    monkeypatch.setattr(archive, "RUNS_IN_FILE", 5)
    gateway = shop("payload_retention: 9d", clock=clock)
    run, busy = story.tell(gateway), gateway.run("support", user="busy")
    busy.call("shop.news")
    earlier, cursor = checkpoint(), json_lines(cli("events", "--json").stdout)[0]["cursor"]
    story.tell(gateway, "other")
    before = clock.now + timedelta(hours=1)
    assert erasure.archive(actor_of(gateway), before - timedelta(days=1), "alice").runs == 0
    let_pass(gateway, clock, days=10)
    busy.call("shop.news")
    in_store("DELETE FROM repeats")
    [(total,)] = in_store("SELECT count(*) FROM records")

    reports = [("trace",), ("usage", "--since", "2000-01-01"), ("backtest", folder)]
    assert not any("Archived calls" in cli(*words).stderr for words in reports)
    calls = gateway.erase(user=story.USER["id"], by="alice").calls

    done = erasure.archive(actor_of(gateway), before, "alice")
    assert all("Archived calls are left out" in cli(*words).stderr for words in reports)
    assert cli("trace", "--since", "2200-01-01").stderr == ""
    assert gateway.erase(user=story.USER["id"], by="alice").calls == calls > 0
    assert (done.runs, len(done.files)) == (8, 2)
    assert [call["run_id"] for call in traced(gateway)] == [busy.id] * 2
    verified = json.loads(cli("verify", "--json", *earlier).stdout)
    assert (verified["ok"], verified["records"]) == (True, total + 2)
    assert "moved to the archive 20" in cli("events", "--after", cursor).stderr
    assert cli("events", "--json").exit_code == 0
    assert "is in the archive 20" in cli("replay", run.id).stdout
    assert run.call("shop.news", {"id": CANARY}).reason == "agent_suspended"
    assert busy.call("shop.news").status == "done" and cli("backtest", folder).exit_code == 0

    def read():
        return "".join(cli("archive", "--read", file).stdout for file in done.files)

    assert len(json_lines(read())) == done.records and f"Found {CANARY}." in read()
    files = [Path(file).read_bytes() for file in done.files]
    assert CANARY.encode() not in b"".join(map(gzip.decompress, files))
    assert erase()["archived_runs"] == 4
    assert CANARY not in read() and "Found other." in read()
    assert len(json_lines(read())) == done.records and problems(*earlier) == ""
    assert [Path(file).read_bytes() for file in done.files] == files

    let_pass(gateway, clock, days=30)
    prune(shop("content_retention: 35d", clock=clock))
    assert "other" not in read() and problems(*earlier) == ""


def test_an_archived_run_is_shown_plainly_and_its_lasting_approval_can_be_erased(
    write, folder, clock, erase
):
    write(story.project())
    with serving(folder, functions=story.FUNCTIONS, clock=clock) as server:
        gateway = server.gateway
        run = gateway.run("support", context={"customer": 1})
        held = run.call("shop.refund", {"id": CANARY})
        gateway.approve(held.approval_id, by="alice", always=True)
        let_pass(gateway, clock, days=2)
        assert archive_all(gateway).runs == 1
        with Person(server, "alice") as alice:
            assert "Archived" in alice.read("/runs")
            assert "is in the archive" in alice.read(f"/runs/{run.id}")
            assert "no longer kept" in alice.read(f"/approvals/{held.approval_id}")
        assert erase("--context", "customer=1")["grants"] == 1 and gateway.grants() == []
    assert CANARY.encode() not in stored_bytes(folder)


def test_an_erasure_finds_a_counters_value_in_archived_calls(shop, erase, cli):
    gateway = shop()
    gateway.run("support", context=CONTEXT, user=USER).call("shop.contact", {"id": CANARY})
    assert archive_all(gateway).runs == 1 and f"id={CANARY}" in cli("usage").stdout
    erase()
    assert CANARY not in cli("usage").stdout


def test_a_run_that_something_still_needs_is_not_archived(shop):
    gateway = shop()
    gateway.run("support").call("shop.refund")
    gateway.run("support").call("shop.news", idempotency_key="k")
    assert archive_all(gateway).runs == 0


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda path: path.unlink(), "is not in"),
        (lambda path: path.chmod(0o600) or path.write_bytes(gzip.compress(b"")), "was edited"),
        ("DELETE FROM archived_spans", "removed"),
        ("UPDATE archived_spans SET last = last + 1; DELETE FROM records WHERE seq = 4", "edited"),
        ("DELETE FROM records WHERE kind = 'archive'", "no archive"),
        ("UPDATE runs SET archive_key = NULL", "no erasure is on record"),
        ("UPDATE runs SET user_id = NULL WHERE archive IS NOT NULL", "was edited"),
        ("DELETE FROM runs WHERE archive IS NOT NULL", "was removed"),
    ],
)
def test_tampering_with_an_archive_is_found(shop, in_store, problems, change, says):
    gateway = shop()
    gateway.run("support", user=USER).call("shop.news")
    [file] = archive_all(gateway).files
    gateway.run("support").call("shop.close")
    in_store(*change.split("; ")) if isinstance(change, str) else change(Path(file))
    assert says in problems()
    assert isinstance(change, str) or problems("--skip-archives") == ""


def test_an_edited_record_is_not_archived(shop, in_store):
    gateway = shop()
    gateway.run("support").call("shop.close")
    in_store("UPDATE records SET disposition = 'allow' WHERE kind = 'call'")
    with pytest.raises(Misuse, match="an archive would hide that"):
        archive_all(gateway)


def test_a_crash_or_a_call_during_an_archive_loses_nothing(shop, crash, problems, monkeypatch):
    gateway = shop()
    runs = [gateway.run("support") for _ in "123"]
    for run in runs:
        run.call("shop.news")
    assert crash(archive.jobs, "write_in_turn", 0, lambda: archive_all(gateway))
    assert len(traced(gateway)) == 3 and problems() == ""

    write, late = archives.write, [runs[1]]
    monkeypatch.setattr(
        archives, "write", lambda *args: (late and late.pop().call("shop.close"), write(*args))[1]
    )
    done = archive_all(gateway)
    assert (done.runs, done.records, problems()) == (3, 10, "")


@on_both
def test_the_released_versions_store_is_archived_and_rotated(
    known,
    folder,
    cli,
    problems,
    tmp_path,
    monkeypatch,
):
    (tmp_path / "then.json").write_text(json.dumps(known["verification"]))
    monkeypatch.setenv("REACHGATE_NEXT_CHAIN_KEY", NEW)
    assert cli("rotate-key", "--as", "alice").exit_code == 0
    with Gateway.open(folder, clock=lambda: NOW + timedelta(days=900)) as gateway:
        assert prune(gateway).emptied == 0 and "给张三退款" in cli("replay", known["run"]).stdout
        done = archive_all(gateway)
    assert cli("trace", "--json").stdout == ""
    assert "给张三退款" in cli("archive", "--read", *done.files).stdout
    assert problems("--checkpoint", tmp_path / "then.json") == ""


@on_both
def test_running_gateways_follow_a_rotation(shop, cli, problems, checkpoint, database, monkeypatch):
    def give_next(key):
        if database == "postgresql":
            monkeypatch.setenv("REACHGATE_NEXT_CHAIN_KEY", key)

    first, second, idle = shop(), shop(), shop()
    run = story.tell(first)
    [held] = first.approvals()
    token = run.call("shop.contact", {"id": "li"}).result["li"]
    earlier = checkpoint()
    for key in (OLD, NEW):
        give_next(key)
        assert "Back it up" in cli("rotate-key", "--as", "alice").stdout
        for gateway in (first, second):
            assert gateway.resume(run.id).call("shop.contact", {"id": "li"}).result["li"] == token
    monkeypatch.delenv("REACHGATE_NEXT_CHAIN_KEY", raising=False)
    run.add_request("Call 13700137000")
    assert story.stored(idle, run).original.request[-1] == "Call 13700137000"

    later = shop()
    again = later.resume(run.id)
    arguments = {"id": "canary-id", "canary-name": [{CANARY: CANARY}]}
    assert again.call("shop.refund", arguments | {"n": 2}).approval_id == held.id
    assert again.call("shop.get", arguments, idempotency_key=CANARY).result["about"] == "canary-id"
    assert again.call("shop.mail", {"id": "canary-id@example.com"}).reason != "no_matching_allow"
    with later.pipeline.store.read() as tx:
        assert logins.user_token(tx, USER["id"], "access_token") == CANARY
    assert later.run("new-agent").call("shop.news").reason == "unknown_agent"
    assert problems(*earlier) == ""


def test_the_old_key_opens_and_signs_nothing(shop, cli, problems, in_store, monkeypatch):
    monkeypatch.setenv("REACHGATE_CHAIN_KEY", OLD)
    gateway, behind = shop(), shop()
    run = behind.run("support")
    run.call("shop.close")
    for key, says in (("", "needs the new key first"), ("short", "32"), (OLD, "Make a new one")):
        monkeypatch.setenv("REACHGATE_NEXT_CHAIN_KEY", key)
        assert says in cli("rotate-key", "--as", "alice").stderr
    monkeypatch.setenv("REACHGATE_NEXT_CHAIN_KEY", NEW)
    assert cli("rotate-key", "--as", "alice").exit_code == 0
    assert problems() == ""
    monkeypatch.delenv("REACHGATE_NEXT_CHAIN_KEY")
    assert run.call("shop.news").reason == "store_unavailable"
    assert "has been rotated" in cli("verify").stderr
    monkeypatch.setenv("REACHGATE_CHAIN_KEY", NEW)
    assert run.call("shop.close").reason == "no_matching_allow" and problems() == ""

    with gateway.pipeline.store.read() as tx:
        query = records.select().where(records.c.chain == chain.chain_of("support"))
        opening, call, _ = tx.rows(query.order_by(records.c.seq))
    forged = codec.signed_columns(call._asdict() | {"disposition": "allow"})
    mac = Signer(OLD.encode()).digest("record", opening.mac, forged, call.body)
    in_store(f"UPDATE records SET disposition = 'allow', mac = '{mac}' WHERE id = {call.id}")
    assert "not the last that an earlier key signed" in problems()


@pytest.mark.parametrize(("owner", "name"), [(Store, "write"), (Path, "replace")])
def test_a_rotation_that_is_cut_off_is_finished_next_time(
    shop, cli, crash, problems, folder, in_store, owner, name
):
    run = shop().run("support")
    assert crash(owner, name, 0, lambda: cli("rotate-key", "--as", "alice"))
    key = (folder / ".reachgate/chain.key.next").read_text()
    assert run.call("shop.news").status == "done" and problems() == ""
    assert cli("rotate-key", "--as", "alice").exit_code == 0
    assert [path.read_text() for path in folder.glob(".reachgate/chain.*")] == [key]
    assert in_store("SELECT count(*) FROM records WHERE kind = 'rotation'") == [(1,)]
    assert (folder / ".reachgate/chain.key").stat().st_mode & 0o077 == 0 and problems() == ""


def test_a_rotated_store_with_archives_moves_to_postgresql(
    shop, cli, erase, new_store, monkeypatch
):
    with shop() as gateway:
        gateway.run("support", user=USER).call("shop.news")
    assert (
        "1 run with 3 records" in cli("archive", "--before", "2100-01-01", "--as", "alice").stdout
    )
    erase()
    cli("rotate-key", "--as", "alice")
    url = new_store()
    assert "The trace is whole" in cli("move", url).stdout
    monkeypatch.setenv("REACHGATE_DATABASE", url)
    assert "3 of them are in archives" in cli("verify").stdout
