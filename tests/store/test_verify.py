import json
import shutil

import pytest

from tests.gateway.conftest import bank_project

TELLER = "chain = 'agent:teller'"
LAST_RUN = f"(SELECT max(run_id) FROM records WHERE {TELLER})"
CUT_AND_MOVE_THE_END = (
    f"DELETE FROM records WHERE run_id = {LAST_RUN}; UPDATE chains SET (seq, mac) = (SELECT seq, "
    f"mac FROM records WHERE {TELLER} ORDER BY seq DESC LIMIT 1) WHERE name = 'agent:teller'"
)


@pytest.fixture
def work(open_gateway):
    def work():
        with open_gateway(bank_project(), functions={"bank.balance": lambda account: 5}) as gateway:
            for agent in ("other", "teller", "teller"):
                run = gateway.run(agent, request="hello", context={"customer": 1})
                run.call("bank.balance", {"account": "vip-1"})
                run.call("bank.nothing")
            gateway.grant("teller", "bank.sms", duration="1h", by="alice", reason="why")
            gateway.run("teller").call("bank.balance")
            gateway.suspend("operation", "bank.sms", by="alice")

    work()
    return work


@pytest.fixture
def tamper(in_store):
    return lambda script: in_store(*script.split("; "))


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ("UPDATE records SET content = replace(content, 'vip-1', 'vip-2')", "was edited"),
        ("UPDATE records SET disposition = 'allow' WHERE disposition = 'deny'", "was edited"),
        ("UPDATE records SET agent_id = 'other' WHERE kind = 'call'", "was edited"),
        ("UPDATE records SET at = at - 1 WHERE kind = 'outcome'", "was edited"),
        (
            "UPDATE records SET body = replace(body, 'alice', 'bob') WHERE kind = 'grant'",
            "was edited",
        ),
        ("UPDATE records SET content = NULL WHERE kind = 'call'", "no erasure is on record"),
        ("UPDATE records SET content = '' WHERE kind = 'run'", "no erasure is on record"),
        ("UPDATE records SET content = NULL, content_digest = NULL", "was edited"),
        ("UPDATE records SET content = '{}' WHERE kind = 'outcome'", "was edited"),
        ("UPDATE records SET observed = 1 WHERE kind = 'call'", "was edited"),
        ("UPDATE records SET version = NULL WHERE kind = 'outcome'", "was edited"),
        ("UPDATE records SET version = 3 WHERE kind = 'call'", "Upgrade reachgate"),
        ("DELETE FROM records WHERE kind = 'suspend'", "removed"),
        (f"DELETE FROM records WHERE {TELLER} AND seq = 3", "record 3 was removed"),
        (
            f"DELETE FROM records WHERE run_id = (SELECT min(run_id) FROM records WHERE {TELLER})",
            "removed",
        ),
        (f"DELETE FROM records WHERE run_id = {LAST_RUN}", "removed from its end"),
        (CUT_AND_MOVE_THE_END, "seal"),
        (
            f"DELETE FROM records WHERE {TELLER}; DELETE FROM chains WHERE name = 'agent:teller'",
            "all of it was removed",
        ),
        ("DELETE FROM records; DELETE FROM chains", "removed"),
        (
            "INSERT INTO records (chain, seq, at, kind, mac, body) "
            "VALUES ('agent:teller', 0, 1, 'call', 'x', '{}')",
            "agent:teller",
        ),
        ("DELETE FROM runs WHERE agent_id = 'other'", "was removed"),
        ("""UPDATE runs SET context = '{"customer":2}'""", "was edited"),
        ("UPDATE runs SET labels = '[]'", "was edited"),
        ("UPDATE payloads SET body = '6'", "stored result"),
        ("UPDATE revisions SET snapshot = replace(snapshot, 'allow', 'deny')", "revision"),
    ],
    ids=range(25),
)
def test_an_edit_or_a_removal_is_found(work, tamper, cli, script, says):
    assert cli("verify").exit_code == 0
    tamper(script)
    result = cli("verify")
    assert (result.exit_code, says in result.stdout) == (1, True), result.stdout


@pytest.mark.databases("sqlite")
def test_text_that_was_made_a_blob_is_found(work, tamper, cli):
    tamper("UPDATE records SET body = CAST(body AS BLOB) WHERE kind = 'call'")
    assert "was edited" in cli("verify").stdout


def test_new_calls_do_not_hide_a_cut(work, tamper, cli):
    tamper(CUT_AND_MOVE_THE_END)
    work()
    assert cli("verify").exit_code == 1


def test_results_can_expire(work, in_store, cli):
    assert in_store("DELETE FROM payloads RETURNING id")
    assert json.loads(cli("verify", "--json").stdout)["ok"] is True


@pytest.mark.databases("sqlite")
def test_a_checkpoint_shows_an_older_copy_put_back(work, cli, folder, tmp_path):
    database, checkpoint = folder / ".reachgate/reach.db", tmp_path / "checkpoint.json"
    shutil.copy(database, tmp_path / "old.db")
    work()
    assert cli("verify", "--save", checkpoint).exit_code == 0
    work()
    assert cli("verify", "--checkpoint", checkpoint).exit_code == 0

    shutil.copy(tmp_path / "old.db", database)
    assert cli("verify").exit_code == 0
    assert "cut off since the checkpoint" in cli("verify", "--checkpoint", checkpoint).stdout
    work()
    work()
    assert "not the one in the checkpoint" in cli("verify", "--checkpoint", checkpoint).stdout
    assert cli("verify", "--checkpoint", folder / "reachgate.yaml").exit_code == 2
