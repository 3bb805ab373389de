import json

import pytest

from reachgate import Misuse
from reachgate.store.engine import copying
from reachgate.store.schema import about, metadata
from tests.databases import PASSWORD
from tests.gateway.conftest import bank_project
from tests.support import traced

pytestmark = pytest.mark.databases("sqlite")

TELLER = (
    "policies: [{effect: allow, operation: bank.balance}, {effect: ask, operation: bank.refund}], "
    "limits: [{operation: bank.balance, budget: 3/month}]"
)
UNMARK = "DELETE FROM about WHERE name = 'moved'"


@pytest.fixture
def used_store(bank):
    with bank(TELLER, balance=lambda account: "余额 \\N\t\0\r\n" * 50) as gateway:
        run = gateway.run("teller", request="退款\\.\n")
        assert [run.call("bank.balance").status for _ in range(2)] == ["done"] * 2
        gateway.approve(run.call("bank.refund", {"amount": 5}).approval_id, by="alice")
        gateway.run("other").call("bank.sms")
        gateway.suspend("agent", "other", by="root")
        return run.id, traced(gateway)


def test_everything_moves_and_goes_on(used_store, bank, cli, new_store, in_store, monkeypatch):
    def rows():
        return {
            table.name: sorted(in_store(f"SELECT * FROM {table}"))
            for table in metadata.sorted_tables
        }

    monkeypatch.setattr(copying, "_CHARACTERS_AT_ONCE", 500)
    for table in metadata.sorted_tables:  # Whatever tables there are by now, none is empty.
        # A made-up span would fail `verify`. tests/erasure moves a real one.
        if table.name != "archived_spans" and not in_store(f"SELECT 1 FROM {table}"):
            in_store(f"INSERT INTO {table} VALUES ({', '.join('0' * len(table.c))})")
    (run_id, calls), url, before = used_store, new_store(), rows()
    result = cli("move", url, "--json")
    assert result.exit_code == 0, result.output
    in_store(UNMARK)
    assert rows() == before
    assert json.loads(result.stdout)["rows"] == {name: len(kept) for name, kept in before.items()}

    monkeypatch.setenv("REACHGATE_DATABASE", url)
    assert rows() == before
    gateway = bank(TELLER)
    assert traced(gateway) == calls
    run = gateway.resume(run_id)
    assert [run.call("bank.balance").status for _ in range(2)] == ["done", "denied"]
    assert [run.call("bank.refund", {"amount": 5}).status for _ in range(2)] == ["done", "pending"]
    assert gateway.run("other").call("bank.sms").reason == "agent_suspended"
    assert cli("verify").exit_code == 0
    assert "on PostgreSQL already" in cli("move", new_store()).stderr


def test_a_target_or_a_source_in_use_is_refused(
    used_store, bank, cli, new_store, postgresql, in_store
):
    url = new_store()
    with bank(TELLER):
        assert "Stop every gateway" in cli("move", url).stderr
    assert "The trace is whole" in cli("move", url).stdout
    in_store(UNMARK)
    again = cli("move", url)
    assert (again.exit_code, "The target is in use" in again.stderr) == (2, True)
    postgresql.run(url, f"UPDATE {about} SET value = 'another'")
    assert "in use, under another key" in cli("move", url).stderr


def test_nothing_seems_to_work_on_the_store_that_was_left(
    used_store, bank, cli, new_store, in_store
):
    cli("move", new_store())
    for verb in ("suspend teller --as root", "key create --host", "call teller bank.sms", "verify"):
        result = cli(*verb.split())
        assert (result.exit_code, "moved to postgresql://127.0.0.1:" in result.stderr) == (2, True)
        assert PASSWORD not in result.stderr
    with pytest.raises(Misuse, match="has moved"):
        bank(TELLER)
    in_store(UNMARK)
    assert bank(TELLER).run("teller").call("bank.balance").status == "done"


def test_a_copy_that_differs_is_undone(used_store, cli, new_store, postgresql, monkeypatch):
    url, copy = new_store(), copying._copy

    def spoil(source, target, table):
        copy(source, target, table)
        target.connection.exec_driver_sql("UPDATE payloads SET body = '1'")

    with monkeypatch.context() as patch:
        patch.setattr(copying, "_copy", spoil)
        assert "undone" in cli("move", url).stderr
    assert postgresql.run(url, "SELECT count(*) FROM records") == [(0,)]
    assert cli("move", url).exit_code == 0


def test_a_damaged_trace_moves_and_says_so(used_store, cli, new_store, in_store):
    in_store("DELETE FROM records WHERE kind = 'suspend'")
    result = cli("move", new_store())
    assert (result.exit_code, "damaged before the move" in result.stdout) == (1, True)


def test_with_nothing_to_move_nothing_is_made(write, cli, folder):
    write(bank_project())
    assert "nothing to move" in cli("move", "postgresql://127.0.0.1/unused").stderr
    assert "moves to postgresql://" in cli("move", "sqlite:///other.db").stderr
    assert [path.name for path in folder.iterdir()] == ["reachgate.yaml"]
