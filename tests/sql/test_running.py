"""What happens in the database: writes, bounds, timeouts, failures, and what an agent is shown."""

import asyncio
import contextlib
import sqlite3
import threading
from types import SimpleNamespace

import pytest

import reachgate
from tests.databases import PASSWORD
from tests.sql.support import ANYTHING, NO_PASSWORD, WITH_DDL, M, P, S, only, query, sql
from tests.support import eventually, free_port, stored_bytes

COUNT_TO = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {}) "
SLOW = {
    S: f"({COUNT_TO.format(10**9)} SELECT count(*) FROM n)",
    P: "(SELECT 1 FROM pg_sleep(60))",
    M: "(SELECT count(*) FROM seq_1_to_100000 a, seq_1_to_100000 b WHERE a.seq + b.seq = 0)",
}


def sessions(db, busy=True):
    """The ids of the gateway's connections to the server."""
    if db.dialect == P:
        found = db.run(
            "SELECT pid, state = 'active' FROM pg_stat_activity "
            "WHERE application_name = 'reachgate' AND datname = current_database()"
        )
    else:
        found = db.run(
            "SELECT id, command = 'Query' AND time_ms > 100 FROM information_schema.processlist "
            "WHERE db = database() AND id != connection_id()"
        )
    return [id for id, active in found if active or not busy]


def disconnect(db, ids):
    for id in ids:
        with contextlib.suppress(Exception):  # One of the test's own may have closed meanwhile.
            db.run(f"SELECT pg_terminate_backend({id}, 5000)" if db.dialect == P else f"KILL {id}")


def test_writes_are_committed_and_counted(db, start):
    run = start(ANYTHING + NO_PASSWORD)
    added = sql(run, "INSERT INTO users (id, name) VALUES (?, ?), (4, 'dee')", [3, "李四'%s"])
    assert added.result["changed"] == 2, added.message
    assert sql(run, "UPDATE users SET name = name WHERE id > 1").result["changed"] == 3
    gone = sql(run, "DELETE FROM users WHERE id = 4 RETURNING name").result
    assert (gone["rows"], gone["changed"]) == ([["dee"]], 1)
    assert db.run("SELECT name FROM users WHERE id > 2") == [("李四'%s",)]


def test_a_write_is_whole_when_what_it_returns_is_cut(db, start):
    result = sql(start(max_rows=1), "DELETE FROM orders RETURNING id").result
    assert (len(result["rows"]), result["truncated"], result["changed"]) == (1, True, 3)
    assert db.run("SELECT count(*) FROM orders") == [(0,)]


def test_ddl_runs_under_a_rule_that_names_execute(db, start):
    run = start(WITH_DDL)
    for statement in (
        "CREATE TABLE notes (id int PRIMARY KEY, body varchar(20) NOT NULL DEFAULT '', "
        "owner int REFERENCES users (id), CHECK (id > 0))",
        "CREATE INDEX by_body ON notes (body)",
        "ALTER TABLE notes ADD COLUMN seen int",
        "ALTER TABLE notes RENAME COLUMN seen TO read_at",
        "CREATE VIEW short AS SELECT id FROM notes",
        "DROP VIEW short",
        "DROP INDEX by_body ON notes" if db.dialect == M else "DROP INDEX by_body",
        "ALTER TABLE notes RENAME TO memos",
        "DROP TABLE IF EXISTS secrets",
    ):
        outcome = sql(run, statement)
        assert outcome.status == "done", outcome.message
    assert db.run("SELECT count(read_at) FROM memos") == [(0,)]


@only(P, M)
def test_the_database_itself_keeps_a_query_from_writing(db, start):
    db.run(
        "CREATE FUNCTION purge_all() RETURNS int LANGUAGE sql AS 'DELETE FROM orders RETURNING 1'"
        if db.dialect == P
        else "CREATE FUNCTION purge_all() RETURNS int BEGIN DELETE FROM orders; RETURN 1; END"
    )
    run = start(functions=["purge_all"])
    for operation in ("query", "execute"):  # Decided as a read, so it runs as one.
        outcome = sql(run, "SELECT purge_all()", operation=operation)
        assert outcome.status == "failed" and "only" in outcome.message.lower()
    assert db.run("SELECT count(*) FROM orders") == [(3,)]


@only(S)
def test_sqlite_itself_refuses_a_write_in_a_read(db):
    from reachgate.adapters.sql.config import SqlConfig
    from reachgate.adapters.sql.databases.sqlite import SqliteSession

    with contextlib.closing(SqliteSession(SqlConfig(url=db.url), db.file.parent)) as session:
        session.begin(writes=False, seconds=1)
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            session._db.execute("DELETE FROM orders")


def test_rows_are_capped_without_fetching_the_rest(db, start):
    run = start(max_rows=3)
    endless = {
        S: COUNT_TO.format(10**12) + "SELECT i FROM n",
        P: "SELECT generate_series(1, 1000000000000)",
        M: "SELECT seq FROM seq_1_to_1000000000000 LIMIT 1000000000000",
    }
    result = query(run, endless[db.dialect]).result
    assert (result["rows"], result["truncated"]) == ([[1], [2], [3]], True)
    assert query(run, "SELECT id FROM orders").result["truncated"] is False
    assert query(run, "SELECT a.id FROM orders a, orders b").result["truncated"] is True
    assert sql(run, "INSERT INTO secrets (id) SELECT 1 FROM orders, users").result["changed"] == 6
    assert query(run, "SELECT id FROM orders WHERE id = 0").result["columns"] == ["id"]


@only(S)
def test_a_result_is_bounded_in_size(start):
    run = start()
    result = query(run, "SELECT hex(zeroblob(750000)) FROM orders").result
    assert (len(result["rows"]), result["truncated"]) == (2, True)
    assert "first row alone" in query(run, "SELECT hex(zeroblob(3000000))").message


def test_a_timeout_stops_the_statement_and_commits_nothing(db, start):
    run = start(ANYTHING, "{execute: {timeout: 0.5s}}", functions=["pg_sleep"], max_connections=1)
    outcome = sql(run, f"UPDATE orders SET total = {SLOW[db.dialect]}")
    assert outcome.status == "unknown" and "timed out" in outcome.message
    assert query(run, "SELECT sum(total) FROM orders").result["rows"] == [[49.75]]
    db.run("UPDATE orders SET note = 'no lock is left'")


@only(P, M)
def test_a_cancelled_call_stops_its_statement(db, start):
    run = start(ANYTHING, "{query: {timeout: 10m}}", functions=["pg_sleep"])

    async def cancel():
        call = asyncio.ensure_future(run.acall("shop.query", {"sql": f"SELECT {SLOW[db.dialect]}"}))
        await asyncio.to_thread(eventually, lambda: sessions(db))
        call.cancel()
        await asyncio.wait([call])

    asyncio.run(cancel())
    assert eventually(lambda: not sessions(db))


@only(P, M)
def test_a_connection_is_reused_and_replaced_when_it_was_dropped(db, start):
    run = start()
    assert [query(run, "SELECT 1").status for _ in range(3)] == ["done"] * 3
    eventually(lambda: len(sessions(db, busy=False)) == 1)
    disconnect(db, sessions(db, busy=False))
    assert sql(run, "DELETE FROM orders WHERE id = 1").result["changed"] == 1


@only(P)
def test_a_connection_lost_during_the_commit_is_unknown(db, start):
    db.run(
        "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5); RETURN NULL; END'",
        "CREATE CONSTRAINT TRIGGER late AFTER DELETE ON orders INITIALLY DEFERRED "
        "FOR EACH ROW EXECUTE FUNCTION linger()",
    )
    outcome = sql(start(), "DELETE FROM orders")
    assert outcome.status == "unknown" and "connection was lost" in outcome.message


@only(M)
def test_a_write_that_is_cut_off_or_half_undone_is_unknown(db, start):
    run = start()
    db.run("CREATE TABLE loose (id int PRIMARY KEY) ENGINE=MyISAM")
    assert sql(run, "INSERT INTO loose VALUES (1), (1)").status == "unknown"
    cutter = threading.Thread(target=lambda: disconnect(db, eventually(lambda: sessions(db))))
    cutter.start()
    assert sql(run, f"UPDATE orders SET total = {SLOW[M]}").status == "unknown"
    cutter.join()


def test_an_error_helps_the_model_and_quotes_nothing_hidden(db, start):
    db.run("CREATE UNIQUE INDEX pair ON users (name, password)")
    db.run("INSERT INTO users VALUES (3, 'bob', 'CANARY-1')")
    peek = "json_extract('{}', value)" if db.dialect == S else "CAST(value AS decimal)"
    run = start(
        '- {effect: allow, operation: shop.*, resource: "table:users"}\n'
        '- {effect: allow, operation: shop.*, action: write, resource: "table:secrets"}\n'
        "- {effect: allow, operation: shop.peek}\n" + NO_PASSWORD,
        f'{{peek: {{sql: "UPDATE secrets SET id = {peek}"}}}}',
    )
    assert "nmae" in query(run, "SELECT nmae FROM users").message
    for outcome in (
        sql(run, "UPDATE users SET name = NULL"),
        sql(run, "UPDATE users SET name = 'alice'"),
        run.call("shop.peek"),
    ):
        assert outcome.status == "failed" and "CANARY" not in outcome.message, outcome
    assert query(run, "SELECT count(*) FROM users").result["rows"] == [[3]]


@only(P, M)
def test_a_wrong_password_or_port_is_named_and_never_shown(db, open_gateway, folder, monkeypatch):
    for url, words in (
        (db.url.replace(PASSWORD, "wrong-canary"), ("authentication failed", "Access denied")),
        (db.url.replace(str(db.server.port), str(free_port())), ("refused",)),
    ):
        monkeypatch.setenv("SHOP_URL", url)
        gateway = open_gateway(db.project(url="${env:SHOP_URL}"))
        outcome = sql(gateway.run("analyst"), "DELETE FROM orders")
        gateway.close()
        assert outcome.status == "failed" and any(word in outcome.message for word in words)
        assert "canary" not in outcome.message and b"canary" not in stored_bytes(folder)


def test_the_url_can_be_a_secret_that_hides_the_dialect(db, start, monkeypatch):
    monkeypatch.setenv("SHOP_URL", db.url)
    run = start(ANYTHING + NO_PASSWORD, url="${env:SHOP_URL}")
    assert query(run, "SELECT name FROM users WHERE id = ?", [1]).result["rows"] == [["alice"]]
    assert query(run, "SELECT password FROM users").status == "denied"
    assert query(run, "SELECT * FROM sqlite_master").status == "denied"
    differently = {
        S: "SELECT password FROM main.users",
        P: "SELECT `name` FROM users",
        M: f"SELECT password FROM {db.url.rpartition('/')[2]}.users",
    }
    assert query(run, differently[db.dialect]).status == "failed"


@only(M)
def test_mysql_reads_quotes_as_the_analysis_does_whatever_its_mode(db, start):
    db.run("SET GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'")
    try:
        run = start(ANYTHING + NO_PASSWORD)
        outcome = query(run, "SELECT \"password\", 'a\\', password -- ' FROM users LIMIT 1")
        hidden = query(run, "SELECT 1 --/**/'\n, password FROM users -- '")
    finally:
        db.run("SET GLOBAL sql_mode = DEFAULT")
    assert outcome.result["rows"] == [["password", "a', password -- "]]
    assert hidden.result["rows"] == [[1]]


@only(P)
def test_postgresql_finds_tables_where_the_analysis_does(db, start):
    name = db.url.rpartition("/")[2]
    db.run(
        "CREATE SCHEMA hr",
        "CREATE TABLE hr.orders AS SELECT 'from hr' AS note",
        f"ALTER DATABASE {name} SET search_path = hr, public",
        f"ALTER DATABASE {name} SET standard_conforming_strings = off",
    )
    first = "SELECT note, 'a\\' FROM orders LIMIT 1"
    assert query(start(), first).result["rows"] == [["first", "a\\"]]
    run = start(default_schema="hr")
    assert query(run, first).result["rows"] == [["from hr", "a\\"]]
    assert "public.users" in [t["name"] for t in run.call("shop.describe").result["tables"]]


def test_describe_shows_what_may_be_queried_and_no_more(db, start):
    run = start(
        "- {effect: allow, operation: shop.describe}\n"
        '- {effect: allow, operation: shop.query, resource: ["table:users", "table:订单"]}\n'
        + NO_PASSWORD
    )
    result = run.call("shop.describe").result
    assert {t["name"]: [c["name"] for c in t["columns"]] for t in result["tables"]} == {
        "users": ["id", "name"],
        "订单": ["编号", "备注"],
    }
    (users,) = run.call("shop.describe", {"table": "Users"}).result["tables"]
    assert users["columns"][0]["primary_key"] and not users["columns"][1]["nullable"]
    assert 'no table "secrets" that' in run.call("shop.describe", {"table": "secrets"}).message
    assert "secrets" not in run.call("shop.describe", {"table": "secret"}).message


@only(S)
def test_a_column_labels_the_run_when_it_is_read_and_not_when_described(db, open_gateway):
    text = db.project(ANYTHING + "- {effect: deny, operation: shop.*, when: {seen: [pii]}}")
    labels = '  labels: {"column:users.name": [pii]}\n  adapter:'
    run = open_gateway(text.replace("  adapter:", labels)).run("analyst")
    assert run.call("shop.describe").status == "done"
    statuses = [query(run, f"SELECT {what} FROM users").status for what in ("id", "*", "id")]
    assert statuses == ["done", "done", "denied"]


def test_a_declared_operation_gives_one_customer_their_orders(db, start):
    run = start(
        "- {effect: allow, operation: shop.orders, constraints: {who: {context: customer}}}\n"
        "- {effect: allow, operation: shop.annotate, constraints: {id: {from: 'shop.orders:id'}}}",
        """
        orders: {sql: "SELECT id, total FROM orders WHERE customer = :who ORDER BY id"}
        annotate: {sql: "UPDATE orders SET note = :note WHERE id = :id"}
        """,
        context={"customer": "c-1"},
    )
    assert run.call("shop.orders", {"who": "c-1"}).result["rows"] == [[1, 12.5], [2, 30]]
    assert run.call("shop.orders", {"who": "c-2"}).status == "denied"
    assert run.call("shop.annotate", {"id": 3, "note": "x"}).status == "denied"
    assert run.call("shop.annotate", {"id": 2, "note": "' --"}).result["changed"] == 1
    assert db.run("SELECT id FROM orders WHERE note = ''' --'") == [(2,)]


@only(M)
def test_a_number_for_a_declared_parameter_matches_no_text(db, start):
    """MySQL compares text with a number as numbers, so that 'c-1' = 0."""
    run = start(ANYTHING, '{orders: {sql: "SELECT id FROM orders WHERE customer = :who LIMIT :n"}}')
    assert run.call("shop.orders", {"who": 0, "n": 1}).result["rows"] == []
    assert run.call("shop.orders", {"who": "c-1", "n": 1}).result["rows"] == [[1]]


def test_an_optional_parameter_can_be_tested_for_null(db, start):
    statement = (
        "SELECT id FROM orders WHERE (:who IS NULL OR customer = :who) "
        "AND (:id is null OR id = :id) AND :on IS NOT NULL ORDER BY id"
    )
    parameters = "{properties: {who: {type: string}, id: {type: integer}, on: {type: string}}}"
    run = start(ANYTHING, f'{{orders: {{sql: "{statement}", parameters: {parameters}}}}}')

    def found(**arguments):
        outcome = run.call("shop.orders", arguments)
        assert outcome.status == "done", outcome.message
        return outcome.result["rows"]

    assert found(on="") == query(run, "SELECT id FROM orders ORDER BY id").result["rows"]
    assert found(on="", who="c-1", id=1) == [[1]]
    assert found(on="", who="nobody") == found(who="c-1") == []


@only(S)
def test_trim_works_on_rows_and_columns(start):
    run = start(ANYTHING, "{query: {trim: {fields: [id, password], mask: [password], top: 1}}}")
    outcome = query(run, "SELECT * FROM users a JOIN users b ON a.id != b.id ORDER BY a.id")
    assert outcome.result == {
        "columns": ["id", "password", "id", "password"],
        "rows": [[1, "***", 2, "***"]],
        "truncated": True,
    }
    assert "1 more item" in outcome.message and "name" in outcome.message


@only(S)
def test_the_gateways_own_store_is_out_of_reach(db, start, folder):
    (folder / "alias.db").symlink_to(folder / ".reachgate/reach.db")
    for name in (".reachgate/reach.db", "alias.db"):
        outcome = sql(start(url=f"sqlite:///{name}"), "DELETE FROM approvals")
        assert outcome.status == "failed" and "own store" in outcome.message


@only(P)
def test_a_store_in_postgresql_is_out_of_reach_too(db, open_gateway):
    run = open_gateway(f"settings: {{database: '{db.url}'}}\n{db.project()}").run("analyst")
    assert "own store" in sql(run, "DELETE FROM approvals").message


@only(S)
def test_a_missing_or_foreign_file_is_named_and_not_created(db, start, folder, write):
    assert "no such file" in query(start(url="sqlite:///none.db"), "SELECT 1").message
    assert not (folder / "none.db").exists()
    write("id,name\n" * 100, "数据 #1.csv")
    assert "not a SQLite" in query(start(url="sqlite:///数据 #1.csv"), "SELECT 1").message


@only(S)
def test_the_database_file_is_no_path_for_agents(db, write, folder):
    write(db.project(url="sqlite:///data/shop.db"))
    assert reachgate.Project.load(folder).protection.covers(folder / "data/shop.db-wal")


def test_probe_tries_the_connection(db, write, folder):
    from reachgate.adapters.errors import Misconfigured
    from reachgate.adapters.sql import ADAPTER
    from reachgate.base.secrets import Secrets

    write(db.project())
    site = reachgate.Project.load(folder).sites["shop"]

    async def probe(url):
        adapter = ADAPTER(site, ADAPTER.Config(url=url), Secrets(folder))
        try:
            await adapter.probe()
        finally:
            await adapter.close()

    asyncio.run(probe(db.url))
    with pytest.raises(Misconfigured):
        asyncio.run(probe(db.url + "_absent"))


def test_calls_share_a_few_connections(db, start):
    run = start(max_connections=2)

    async def many():
        insert = "INSERT INTO secrets (id) VALUES (?)"
        calls = (run.acall("shop.execute", {"sql": insert, "params": [n]}) for n in range(12))
        return await asyncio.gather(*calls)

    assert {outcome.status for outcome in asyncio.run(many())} == {"done"}
    assert db.run("SELECT count(*) FROM secrets") == [(13,)]


@only(S)
def test_a_misspelt_name_in_double_quotes_is_not_taken_for_text(start):
    run = start(ANYTHING)
    assert "no such column" in sql(run, """DELETE FROM 订单 WHERE "备住" <> '加急'""").message
    found = query(run, 'SELECT "备注", 1 AS "a""`b" FROM "订单"').result
    assert (found["columns"], found["rows"]) == (["备注", 'a"`b'], [["加急", 1]])


@only(S)
def test_a_process_that_inherited_a_busy_sqlite_connection_writes_nothing(db, start, monkeypatch):
    from reachgate.adapters.sql.databases import pool
    from reachgate.base.sqlite_forks import UNSAFE, ForkGuard

    inherited = ForkGuard()
    inherited.is_unsafe = True
    monkeypatch.setattr(pool, "sqlite_forks", SimpleNamespace(GUARD=inherited, UNSAFE=UNSAFE))
    assert "forked" in sql(start(), "DELETE FROM orders").message
    assert db.run("SELECT count(*) FROM orders") == [(3,)]
