"""A store that a released version wrote opens whole. `released/write.py` made each one."""

import contextlib
import json
import os
import sqlite3

import pytest

from reachgate import Gateway
from tests.console.desk import Person
from tests.server.serving import serving
from tests.store.released.write import CHAIN_KEY, HERE, NOW, copy_project
from tests.support import json_lines


@pytest.fixture(params=["0005"])
def known(request, folder, database, monkeypatch):
    """What the released version said of the store, which is now the project's."""
    copy_project(folder)
    monkeypatch.setenv("REACHGATE_CHAIN_KEY", CHAIN_KEY)
    dump = (HERE / request.param / f"{database}.sql").read_text("utf-8")
    if database == "postgresql":
        import psycopg

        with psycopg.connect(os.environ["REACHGATE_DATABASE"]) as connection:
            connection.execute(dump)
    else:
        (folder / ".reachgate").mkdir()
        with contextlib.closing(sqlite3.connect(folder / ".reachgate/reach.db")) as connection:
            connection.executescript(dump)
    return json.loads((HERE / request.param / f"{database}.json").read_text("utf-8"))


def without_new_keys(now, then):
    """A later version may add fields, but must keep each old one as it was."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_keys(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_keys, now, then))
    return now


def test_its_trace_and_replays_read_as_they_did(known, folder, cli):
    trace = json_lines(cli("trace", "--json").stdout)
    assert without_new_keys(trace, known["trace"]) == known["trace"]
    observed = json_lines(cli("trace", "--observed", "--json").stdout)
    assert [call["operation"] for call in observed] == ["shop.export"]
    for run_id, printed in known["replays"].items():
        steps, then = json_lines(cli("replay", run_id, "--json").stdout), json_lines(printed)
        assert without_new_keys(steps, then) == then
    backtest = cli("backtest", folder)
    assert backtest.exit_code == 0 and " 0 would change" in backtest.stdout, backtest.stdout
    assert "First" in cli("revisions").stdout


def test_only_the_first_command_says_that_it_migrates(known, cli, caplog):
    for _ in range(2):
        assert cli("runs").exit_code == 0
    assert caplog.text.count("Migrating the store from schema 0005") == 1


def test_its_checkpoint_holds_after_more_calls(known, folder, cli, tmp_path):
    assert json.loads(cli("verify", "--json").stdout)["records"] == known["verification"]["records"]
    with Gateway.open(folder, clock=lambda: NOW) as gateway:
        run = gateway.resume(known["run"])
        run.add_request("And one more thing")
        assert run.call("shop.customer", {"id": 4}).status == "done"
    (tmp_path / "then.json").write_text(json.dumps(known["verification"]))
    verified = cli("verify", "--checkpoint", tmp_path / "then.json")
    assert verified.exit_code == 0, verified.output


def test_its_records_stay_as_they_were_and_cannot_gain_content(known, cli, in_store):
    assert cli("verify").exit_code == 0
    assert in_store("SELECT DISTINCT version, observed, content FROM records") == [(None,) * 3]
    in_store("UPDATE records SET content = '{}' WHERE kind = 'suspend'")
    assert "was edited" in cli("verify").stdout


def test_its_runs_go_on_with_their_history(known, folder):
    with Gateway.open(folder, clock=lambda: NOW) as gateway:
        run = gateway.resume(known["run"])

        def reason(operation, **arguments):
            return run.call(f"shop.{operation}", arguments).reason

        assert reason("fetch", url="x") == "denied_by_rule"  # Its label.
        assert reason("mail", to="li@corp.example") == "allowed"  # The user's second message.
        assert reason("mail", to="zhang@corp.example", body="https://corp.example/C/1") == "allowed"
        assert reason("mail", to="other@corp.example") == "no_matching_allow"
        assert reason("login", password="x") == "rate_limited"
        assert [reason("close", ticket=2) for _ in "12"] == ["allowed", "no_matching_allow"]
        assert reason("export") == "no_matching_allow"  # The grant was revoked.

        repeat = run.call("shop.refund", {"amount": 100}, idempotency_key="k1")
        assert (repeat.request_id, repeat.result) == (known["first"], "refunded 100")
        assert [approval.id for approval in gateway.approvals()] == [known["held"]]
        assert run.call("shop.refund", {"amount": 150}).approval_id == known["held"]
        gateway.approve(known["held"], by="bob")
        reasons = [reason("refund", amount=amount) for amount in (170, 150, 160, 91, 90)]
        assert reasons == ["approval_rejected", "allowed", "allowed", "budget_exhausted", "allowed"]

        assert run.complete(known["ticket"], "sent").status == "done"
        fetch = "shop.fetch", {"url": "x"}
        assert gateway.standing_run("support").call(*fetch).reason == "denied_by_rule"
        assert gateway.run("stopped").call(*fetch).reason == "agent_suspended"
        assert gateway.resume(known["closed"]).call("shop.export").reason == "agent_suspended"
        assert gateway.task(known["team"]).output == "Done."


def test_its_keys_still_let_their_holders_in(known, folder):
    with serving(folder) as server:
        for name, key in known["keys"].items():
            with Gateway.connect(server.url, key) as gateway:
                assert gateway.identity().name == name


def test_its_approvals_show_their_english_reason_in_the_chinese_console(known, folder):
    with serving(folder) as server:
        people, approvals = server.actor.people, server.gateway.approvals(answered=True)
        with Person(server, next(filter(people.is_admin, people.listed))) as admin:
            admin.http.headers["accept-language"] = "zh"
            pages = {each.why: admin.read(f"/approvals/{each.id}") for each in approvals}
    assert pages and all(f"为何需要审批 {why}" in page for why, page in pages.items())
