from tests.support import eventually


def test_a_running_gateway_refuses_calls_once_a_newer_one_has_migrated(bank, in_store, caplog):
    run = bank().run("teller")
    [(version,)] = in_store("SELECT version_num FROM alembic_version")
    in_store("UPDATE alembic_version SET version_num = '9999'")
    eventually(lambda: run.call("bank.balance").reason == "store_unavailable")
    assert "written by a newer reachgate" in caplog.text
    in_store(f"UPDATE alembic_version SET version_num = '{version}'")
    assert run.call("bank.balance").status == "done"
