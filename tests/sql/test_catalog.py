"""Rules hold for what the database's catalog puts behind a name."""

import asyncio

import pytest

from reachgate.control.doctor import examine
from tests.sql.support import ANYTHING, NO_PASSWORD, WITH_DDL, M, P, S, deny, only, query, sql


def assert_denied(outcome, naming=""):
    assert (outcome.status, outcome.reason) == ("denied", "denied_by_rule"), outcome
    assert naming in outcome.message and "CANARY" not in outcome.message


def rows(run, text):
    outcome = query(run, text)
    assert outcome.status == "done", outcome.message
    return outcome.result["rows"]


def add_trigger(db, event, table, statement):
    head = f"CREATE TRIGGER on_{table} AFTER {event} ON {table} FOR EACH ROW"
    if db.dialect == P:
        body = f"$$BEGIN {statement}; RETURN NEW; END$$"
        db.run(f"CREATE FUNCTION after_{table}() RETURNS trigger LANGUAGE plpgsql AS {body}")
        db.run(f"{head} EXECUTE FUNCTION after_{table}()")
    else:
        db.run(f"{head} BEGIN {statement}; END")


def test_a_view_shows_its_other_columns_and_never_a_denied_one(db, start):
    db.run(
        "CREATE VIEW people AS SELECT id, name, upper(password) AS code FROM users",
        "CREATE VIEW nested (a, b, c) AS SELECT * FROM people",
        "CREATE VIEW everything AS SELECT * FROM users",
        "CREATE VIEW filtered AS SELECT id FROM users WHERE password LIKE 'C%'",
        "CREATE VIEW joined AS SELECT name AS v FROM users UNION SELECT password FROM users",
        "CREATE VIEW vault AS SELECT id FROM secrets",
    )
    run = start(ANYTHING + NO_PASSWORD + deny("table:secrets"))
    for text in (
        "SELECT code FROM people",
        "SELECT * FROM people",
        "SELECT id FROM people WHERE code > ''",
        "SELECT c FROM nested",
        "SELECT password FROM everything",
        "SELECT count(*) FROM filtered",
        "SELECT v FROM joined",
    ):
        assert_denied(query(run, text), "users.")
    assert_denied(query(run, "SELECT count(*) FROM vault"), "secrets")
    for text in ("name FROM people", "b FROM nested", "name FROM everything"):
        assert rows(run, f"SELECT {text} ORDER BY 1") == [["alice"], ["张三"]]
    shown = {t["name"]: t["columns"] for t in run.call("shop.describe").result["tables"]}
    assert [column["name"] for column in shown["people"]] == ["id", "name"]
    assert not {"vault", "filtered"} & set(shown)


def test_an_allow_on_a_view_needs_no_allow_on_its_tables(db, start):
    db.run("CREATE VIEW names AS SELECT name FROM users WHERE id = 1")
    run = start('- {effect: allow, operation: shop.*, resource: "table:names"}')
    assert rows(run, "SELECT * FROM names") == [["alice"]]


@only(P, M)
def test_a_write_through_a_view_meets_the_denies_of_its_table(db, start):
    db.run("CREATE VIEW people AS SELECT id, name, password AS code FROM users")
    run = start(ANYTHING + NO_PASSWORD)
    assert_denied(sql(run, "UPDATE people SET code = 'x'"), "users.password")
    assert sql(run, "UPDATE people SET name = 'x'").result["changed"] == 2


@only(P, M)
def test_a_view_is_followed_into_functions_and_other_schemas(db, start):
    other = f"{db.url.rpartition('/')[2]}_hr"
    body = "LANGUAGE sql AS 'SELECT max(value) FROM secrets'"
    body = body if db.dialect == P else "RETURN (SELECT max(value) FROM secrets)"
    db.run(
        f"CREATE FUNCTION peek() RETURNS text {body}",
        "CREATE VIEW called AS SELECT peek() AS v",
        f"CREATE SCHEMA {other}",
        f"CREATE VIEW {other}.first AS SELECT value FROM secrets",
        f"CREATE VIEW second AS SELECT value FROM {other}.first",
    )
    run = start(ANYTHING + deny("column:secrets.value"))
    for text in ("v FROM called", "value FROM second", f"value FROM {other}.first"):
        assert_denied(query(run, f"SELECT {text}"), "secrets.value")


@only(M)
def test_a_role_that_sees_part_of_the_catalog(db, start):
    name = db.url.rpartition("/")[2]
    db.run(
        "CREATE VIEW v AS SELECT password AS x FROM users",
        f"CREATE USER {name}",
        f"GRANT SELECT (id, name) ON users TO {name}",
        f"GRANT SELECT ON v TO {name}",
    )
    run = start(ANYTHING + NO_PASSWORD, url=f"mysql://{name}@{db.url.rpartition('@')[2]}")
    assert rows(run, "SELECT name FROM users WHERE id = 1") == [["alice"]]
    assert_denied(query(run, "SELECT x FROM v"), "cannot see its definition")


def test_a_generated_column_counts_as_its_inputs(db, start):
    db.run(
        "CREATE TABLE staff (id int, ssn varchar(20), "
        "tail varchar(20) GENERATED ALWAYS AS (substr(ssn, 2, 9)) STORED, "
        "twice int GENERATED ALWAYS AS (id * 2) STORED)",
        "INSERT INTO staff (id, ssn) VALUES (4, 'xCANARY')",
    )
    run = start(ANYTHING + deny("column:staff.ssn"))
    assert_denied(query(run, "SELECT tail FROM staff"), "staff.ssn")
    assert rows(run, "SELECT twice FROM staff") == [[8]]


@only(P)
def test_partitions_and_heirs_share_the_rules_of_their_table(db, start):
    db.run(
        "CREATE TABLE pay (year int, amount int) PARTITION BY LIST (year)",
        "CREATE TABLE pay_1 PARTITION OF pay FOR VALUES IN (1)",
        "CREATE TABLE pay_2 PARTITION OF pay FOR VALUES IN (2)",
        "CREATE TABLE admins () INHERITS (users)",
    )
    run = start(ANYTHING + NO_PASSWORD + deny("column:pay.amount") + deny("table:pay_2"))
    assert_denied(query(run, "SELECT amount FROM pay_1"), "pay.amount")
    assert_denied(query(run, "SELECT password FROM admins"), "users.password")
    assert_denied(sql(run, "DELETE FROM pay"), "pay_2")
    assert rows(run, "SELECT year FROM pay_1") == []


@only(S)
def test_a_full_text_index_counts_as_the_table_that_it_holds(db, start):
    db.run(
        "CREATE VIRTUAL TABLE notes USING fts5(body)",
        "CREATE VIRTUAL TABLE terms USING fts5vocab(notes, row)",
        "CREATE VIRTUAL TABLE finder USING fts5(name, password, content='users', content_rowid=id)",
        "CREATE VIRTUAL TABLE open USING fts5(users, notes)",
        "CREATE TABLE notes_archive (body)",
    )
    run = start(ANYTHING + NO_PASSWORD + deny("table:notes"))
    for text in ("* FROM notes_content", "block FROM notes_data", "term FROM terms"):
        assert_denied(query(run, f"SELECT {text}"), "notes")
    for text in ("password FROM finder", "block FROM finder_data"):
        assert_denied(query(run, f"SELECT {text}"), "users.")
    assert_denied(query(run, "SELECT name FROM finder WHERE name MATCH 'password: a'"))
    assert rows(run, "SELECT name FROM finder") == [["alice"], ["张三"]]
    assert rows(run, "SELECT * FROM notes_archive") == rows(run, "SELECT * FROM open") == []


def test_a_cascade_cannot_change_a_denied_table(db, start):
    db.run(
        "CREATE TABLE carts (id int PRIMARY KEY, owner int, "
        "FOREIGN KEY (owner) REFERENCES users (id) ON DELETE CASCADE)",
        "CREATE TABLE ledger (cart int, "
        "FOREIGN KEY (cart) REFERENCES carts (id) ON DELETE SET NULL ON UPDATE CASCADE)",
        "INSERT INTO carts VALUES (1, 1)",
        "INSERT INTO ledger VALUES (1)",
    )
    run = start(WITH_DDL + deny("table:ledger"))
    changes = ["DELETE FROM users", "UPDATE carts SET id = 2"]
    changes += ["REPLACE INTO carts VALUES (1, 2)"] if db.dialect != P else []
    changes += ["DROP TABLE users"] if db.dialect == S else []
    for text in changes:
        assert_denied(sql(run, text), "ledger")
    for text in ("UPDATE carts SET owner = 2", "INSERT INTO carts VALUES (2, 1)"):
        assert sql(run, text).status == "done"
    assert db.run("SELECT cart FROM ledger") == [(1,)]


def test_a_trigger_cannot_write_or_copy_what_is_denied(db, start):
    add_trigger(db, "DELETE", "orders", "DELETE FROM secrets")
    add_trigger(db, "UPDATE", "users", "INSERT INTO 订单 VALUES (NEW.id, NEW.password)")
    add_trigger(db, "INSERT", "订单", "UPDATE orders SET note = NEW.备注")
    run = start(ANYTHING + NO_PASSWORD + deny("table:secrets"))
    assert_denied(sql(run, "DELETE FROM orders"), "secrets")
    assert_denied(sql(run, "UPDATE users SET name = 'x'"), "users.password")
    assert sql(run, "INSERT INTO 订单 VALUES (2, 'seen')").status == "done"
    assert sql(run, "INSERT INTO users (id, name) VALUES (3, 'x')").status == "done"
    assert db.run("SELECT count(*) FROM secrets") == [(1,)]


@only(P)
def test_a_trigger_that_stamps_its_row_works_and_one_that_builds_sql_does_not(db, start):
    db.run(
        "CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS "
        "$$BEGIN NEW.name := upper(NEW.name); RETURN NEW; END$$",
        "CREATE TRIGGER stamp BEFORE UPDATE ON users FOR EACH ROW EXECUTE FUNCTION stamp()",
    )
    add_trigger(db, "DELETE", "orders", "EXECUTE 'DELETE FROM sec' || 'rets'")
    run = start(ANYTHING + NO_PASSWORD + deny("table:secrets"))
    assert sql(run, "UPDATE users SET name = 'x'").status == "done"
    assert_denied(sql(run, "DELETE FROM orders"))


@only(P)
def test_a_function_cannot_be_called_as_if_it_were_a_column(db, start):
    body = "RETURNS text LANGUAGE sql AS 'SELECT max(value) FROM secrets'"
    db.run(f"CREATE FUNCTION note(anyelement) {body}")
    run = start()
    for source in ("users u", "(SELECT name FROM users) u, orders", "orders u(a, b, c, d)"):
        outcome = query(run, f"SELECT u.note FROM {source}")
        assert (outcome.status, outcome.reason) == ("denied", "invalid_arguments")
    assert rows(run, "SELECT o.note FROM orders o WHERE id = 1") == [["first"]]
    run = start(ANYTHING + NO_PASSWORD, functions=["note"])
    assert_denied(query(run, "SELECT u.note FROM users u"), "users.password")


def test_a_changed_schema_is_seen_by_the_next_call(db, start):
    db.run("CREATE VIEW v AS SELECT name AS x FROM users")
    run = start(ANYTHING + NO_PASSWORD)
    assert rows(run, "SELECT x FROM v")
    replace = "CREATE OR REPLACE VIEW" if db.server else "CREATE VIEW"
    db.run(*[] if db.server else ["DROP VIEW v"], f"{replace} v AS SELECT password AS x FROM users")
    assert_denied(query(run, "SELECT x FROM v"))
    db.run("DROP VIEW v", "ALTER TABLE users RENAME COLUMN password TO secret")
    assert "analyst#2" in query(run, "SELECT secret FROM users").message


@only(S)
def test_a_view_labels_the_run_and_cannot_skip_an_approval(db, open_gateway):
    db.run("CREATE VIEW v AS SELECT id, name AS x, password AS y FROM users")
    text = db.project(
        ANYTHING
        + "- {effect: deny, operation: shop.*, when: {seen: [pii]}}\n"
        + '- {effect: ask, operation: shop.*, resource: "column:users.password"}'
    )
    labels = '  labels: {"column:users.name": [pii]}\n  adapter:'
    run = open_gateway(text.replace("  adapter:", labels)).run("analyst")
    statuses = [query(run, f"SELECT {what} FROM v").status for what in ("y", "id", "x", "id")]
    assert statuses == ["denied", "done", "done", "denied"]


def test_a_misspelt_column_stops_the_tool_and_fails_the_doctor(db, start, folder):
    run = start(ANYTHING + deny("column:users.pasword"))
    for outcome in (query(run, "SELECT 1"), run.call("shop.describe")):
        assert (outcome.status, outcome.reason) == ("denied", "disabled")
        assert "analyst#2 names column:users.pasword" in outcome.message
    report = asyncio.run(examine(folder))
    assert not report.ok and 'Did you mean "password"' in str(report)


@only(S)
@pytest.mark.parametrize(
    ("resource", "mask", "status"),
    [
        ("column:user.password", "name", "denied"),
        ("column:users.password", "nmae", "denied"),
        ("column:users.password", "users.nmae", "denied"),
        ("column:Users.PASSWORD", "Name", "done"),
        ("column:*.password", "users.name", "done"),
        ("column:users.pass*", "name", "done"),
        ("column:us*.*", "name", "done"),
        ("column:*.pasword", "name", "denied"),
        ("column:users.*_hash", "name", "denied"),
        ("column:user.*", "name", "denied"),
        ("column:elsewhere.password", "note.key", "done"),
    ],
)
def test_which_names_count_as_misspelt(start, resource, mask, status):
    run = start(ANYTHING + deny(resource), f"{{query: {{trim: {{mask: [{mask}]}}}}}}")
    assert sql(run, "DELETE FROM secrets").status == status


def test_execute_reads_only_what_query_may(db, start):
    run = start(
        '- {effect: allow, operation: shop.query, resource: ["table:users", "table:orders"]}\n'
        "- {effect: allow, operation: shop.execute}\n"
        '- {effect: deny, operation: shop.query, resource: "column:users.password"}'
    )
    db.run("CREATE VIEW v AS SELECT password AS x FROM users")
    for text in (
        "SELECT password FROM users",
        "SELECT value FROM secrets",
        "SELECT x FROM v",
        "UPDATE users SET name = password",
        "DELETE FROM users WHERE password LIKE 'C%'",
        "DELETE FROM secrets WHERE value LIKE 'C%'",
        "INSERT INTO orders (id, note) SELECT 9, value FROM secrets",
    ):
        assert sql(run, text).status == "denied", text
    assert sql(run, "UPDATE users SET password = 'new' WHERE id = 1").result["changed"] == 1


def test_writes_that_read_nothing_need_no_allow_to_read(db, start):
    run = start("- {effect: allow, operation: shop.execute, action: [write, execute]}")
    default = "NULL" if db.dialect == S else "DEFAULT"
    for text in (
        "CREATE TABLE log (id int, at date, PRIMARY KEY (id), CHECK (id > 0))",
        f"INSERT INTO log (id, at) VALUES (1, current_date), (2, {default})",
        f"UPDATE log SET at = {default}",
        "DROP TABLE log",
    ):
        outcome = sql(run, text)
        assert outcome.status == "done", outcome.message


@only(S)
def test_a_write_only_table_answers_no_questions(db, start):
    run = start(
        '- {effect: allow, operation: shop.query, resource: "table:orders"}\n'
        "- {effect: allow, operation: shop.execute, action: write}"
    )
    assert sql(run, "UPDATE orders SET note = '' WHERE id = 1").result["changed"] == 1
    assert sql(run, "INSERT INTO secrets (id) VALUES (2)").result["changed"] == 1
    assert sql(run, "DELETE FROM secrets WHERE id = 2").reason == "no_matching_allow"
    assert "changed" not in sql(run, "DELETE FROM secrets").result
    assert db.run("SELECT count(*) FROM secrets") == [(0,)]


@only(S)
@pytest.mark.parametrize(("column", "status"), [("ssn", "done"), ("pasword", "denied")])
def test_a_pattern_that_other_tools_share_need_not_match_here(db, open_gateway, column, status):
    rule = f'- {{effect: deny, operation: "*", resource: "column:*.{column}"}}'
    other = "---\ntool: {name: hr, owner: data, adapter: sql, config: {url: 'sqlite:///hr.db'}}"
    run = open_gateway(db.project(ANYTHING + rule) + "\n" + other).run("analyst")
    assert query(run, "SELECT 1").status == status


@only(P)
@pytest.mark.parametrize(("column", "status"), [("password", "denied"), ("name", "done")])
def test_a_view_that_changes_during_a_call_is_checked_again(db, start, monkeypatch, column, status):
    from reachgate.adapters.sql.databases.postgresql import PostgresqlSession

    db.run("CREATE VIEW v AS SELECT name::text || '' AS x FROM users")
    run, execute = start(ANYTHING + deny("column:users.password")), PostgresqlSession.run
    assert query(run, "SELECT 1").status == "done"  # Reading the catalog would lock the view.

    def after_a_change(session, *arguments, **options):
        db.run(f"CREATE OR REPLACE VIEW v AS SELECT {column}::text AS x FROM users")
        return execute(session, *arguments, **options)

    monkeypatch.setattr(PostgresqlSession, "run", after_a_change)
    assert sql(run, "INSERT INTO secrets SELECT 7, x FROM v").status == status
    assert bool(db.run("SELECT id FROM secrets WHERE id = 7")) == (status == "done")
