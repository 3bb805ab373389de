import contextlib
import os
import resource
import sqlite3
import stat
import subprocess

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from reachgate import Misuse
from reachgate.store import schema
from reachgate.store.engine import dialects, setup
from reachgate.store.engine.store import Store
from tests.gateway.conftest import bank_project
from tests.support import REACHGATE, stored_bytes, traced


@pytest.fixture
def ran():
    return []


@pytest.fixture
def bank(open_gateway, ran):
    return lambda settings="": open_gateway(
        bank_project(settings=settings), functions={"bank.balance": lambda account: ran.append(1)}
    )


@pytest.mark.parametrize("first", ["0001", "head", None])
def test_migrating_and_starting_afresh_make_the_same_tables(folder, first):
    url = os.environ.get("REACHGATE_DATABASE", "sqlite:///reach.db")
    store = Store(url, folder, folder / ".reachgate")
    with contextlib.closing(store), store.dialect.engine.connect() as connection:
        if first:
            setup.upgrade(connection, first)
            with pytest.raises(setup.WrongChainKey):  # Which it finds only once it has migrated.
                store.prepare()
        else:
            store.prepare()
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_text_sorts_and_matches_byte_by_byte(bank):
    names, column = ["B", "Z_", "Za", "a", "é", "张"], schema.about.c.name
    store = bank().pipeline.store
    store.write(lambda tx: [tx.insert(schema.about, name=name, value="") for name in names])
    with store.read() as tx:
        ours = schema.about.select().where(column.in_(names)).order_by(column)
        assert [row.name for row in tx.rows(ours)] == names
        assert not tx.rows(ours.where(column.like("z%")))


def test_a_nul_anywhere_is_refused_or_kept_and_breaks_nothing(bank, cli):
    gateway = bank()
    run = gateway.run("teller", request="a\0b", context={"k\0": "\0"})
    assert run.call("bank.\0", {"\0": "\0"}).reason == "not_registered"
    assert gateway.run("tel\0ler").call("bank.balance").reason == "unknown_agent"
    assert run.call("bank.balance", {"account": "a\0"}).reason != "store_unavailable"
    with pytest.raises(Misuse, match="NUL character"):
        gateway.approval("apr_\0")
    assert (len(traced(gateway)), traced(gateway, agent_id="teller\0")) == (3, [])
    assert cli("verify").exit_code == 0


def test_state_is_private_and_ignored_by_git(bank, folder):
    bank().run("teller").call("bank.balance")
    state = folder / ".reachgate"
    assert (state / ".gitignore").read_text() == "*\n"
    for path in (state, *state.glob("reach.db*"), state / "chain.key"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


@pytest.mark.databases("sqlite")
def test_with_no_store_no_tool_runs_and_it_recovers_by_itself(bank, ran, write, caplog):
    obstacle = write("a file where the folder should be", "data")
    gateway = bank("database: 'sqlite:///data/reach.db'")
    run = gateway.run("teller", request="hello")
    outcome = run.call("bank.balance")
    assert (outcome.status, outcome.reason, ran) == ("denied", "store_unavailable", [])
    assert "unable to open" in caplog.text

    obstacle.unlink()
    assert run.call("bank.balance").status == "done"
    assert gateway.runs()[0].request == ["hello"]


@pytest.mark.databases("sqlite")
def test_while_the_store_is_locked_no_tool_runs(bank, ran, folder, monkeypatch):
    monkeypatch.setattr(dialects, "BUSY_SECONDS", 0.05)
    gateway = bank()
    run = gateway.run("teller")
    other = sqlite3.connect(folder / ".reachgate/reach.db", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    assert (run.call("bank.balance").reason, ran) == ("store_unavailable", [])
    other.close()
    assert run.call("bank.balance").status == "done"
    assert len(traced(gateway)) == 1


@pytest.mark.databases("sqlite")
def test_when_the_disk_takes_no_more_no_tool_runs(folder, write, cli):
    write("def touch(text: str): open('touched', 'w')", "tool.py")
    write(
        "tool: {name: t, owner: o, adapter: python, config: {module: tool.py}, "
        "operations: {touch: {action: write}}}\n"
        "agent: {id: a, policies: [{effect: allow, operation: t.touch}]}"
    )
    assert cli("trace").exit_code == 0
    result = subprocess.run(
        [*REACHGATE, "call", "a", "t.touch", "-"],
        input=b'{"text": "' + b"x" * 2_000_000 + b'"}',
        cwd=folder,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000)),
    )
    assert (result.returncode, b"store_unavailable" in result.stderr) == (1, True)
    assert not (folder / "touched").exists()
    assert cli("verify").exit_code == 0


def test_one_jobs_fault_does_not_undo_those_committed_with_it(bank):
    store = bank().pipeline.store

    def job(name):
        def insert(tx):
            tx.insert(schema.about, name=name, value="")
            assert name != "bad"

        return store.submit(insert, urgent=False, locks=["same"])

    futures = [job(name) for name in ("first", "bad", "last")]
    assert [future.exception() is None for future in futures] == [True, False, True]
    with store.read() as tx:
        assert {row.name for row in tx.rows(schema.about.select())} >= {"first", "last"}
        assert "bad" not in {row.name for row in tx.rows(schema.about.select())}


def test_a_lost_key_is_never_replaced(bank, folder, monkeypatch):
    bank().close()
    key = folder / ".reachgate/chain.key"
    secret = key.read_text()
    key.unlink()
    with pytest.raises(Misuse, match="another key"):
        bank()
    monkeypatch.setenv("REACHGATE_CHAIN_KEY", secret)
    assert bank().run("teller").call("bank.balance").status == "done"
    assert secret.strip().encode() not in stored_bytes(folder)


def test_a_database_from_a_newer_version_is_refused(bank, in_store):
    bank().close()
    in_store("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Misuse, match="newer reachgate"):
        bank()


@pytest.mark.databases("sqlite")
def test_the_variable_overrides_the_setting(bank, tmp_path, monkeypatch):
    monkeypatch.setenv("REACHGATE_DATABASE", f"sqlite:///{tmp_path}/数据 #1/x.db")
    assert bank().run("teller").call("bank.balance").status == "done"
    assert (tmp_path / "数据 #1/x.db").exists()
