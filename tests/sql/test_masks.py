"""`trim.mask` and `trim.fields` hold whatever the statement does with a column."""

import json

import pytest

from tests.sql.support import ANYTHING, WITH_DDL, M, P, S, only, query, sql

REVEALING = [
    "SELECT password AS name FROM users",
    "SELECT +password FROM users",
    "SELECT * FROM orders, (users a JOIN users b ON 1 = 1)",
    "SELECT upper(password) AS name FROM users",
    "SELECT (SELECT max(password) FROM users) AS name",
    "SELECT name FROM (SELECT password AS name FROM users) t",
    "WITH t (id, other, name) AS (SELECT * FROM users) SELECT name FROM t",
    "SELECT name FROM users UNION SELECT password FROM users",
    "SELECT name FROM users WHERE password LIKE 'C%'",
    "SELECT name, password FROM users ORDER BY password",
    "SELECT name, password FROM users ORDER BY 2",
    "SELECT * FROM users ORDER BY (3)",
    "SELECT password, count(*) FROM users GROUP BY 1",
    "SELECT DISTINCT password FROM users",
    "SELECT name FROM users NATURAL JOIN (SELECT 'CANARY-1' AS password) g",
    "SELECT CAST(password AS decimal) FROM users",
    "UPDATE users SET name = password",
    "DELETE FROM users RETURNING password AS name",
    "INSERT INTO secrets (id, value) SELECT id, password FROM users",
    "CREATE TABLE copy AS SELECT * FROM users",
    "ALTER TABLE users RENAME COLUMN password TO other",
]
BY_DIALECT = {
    S: ["SELECT * FROM users ORDER BY likely(3 COLLATE nocase)", "SELECT rowid FROM users"],
    P: [
        "SELECT to_json(u) AS name FROM users u",
        "SELECT u FROM users u",
        "SELECT u.row_to_json FROM users u",
        "SELECT * FROM users u(id, other, name)",
        "SELECT * INTO copy FROM users",
        "SELECT password FROM users GROUP BY ROLLUP (name, 1)",
    ],
    M: ["SELECT json_object('a', password) AS name FROM users", "SELECT pässword FROM users"],
}


def trimming(trim):
    return f"{{query: {{trim: {trim}}}}}"


@pytest.mark.parametrize("trim", ["{mask: [password]}", "{fields: [id, name]}"])
def test_a_hidden_column_can_only_be_listed(db, start, trim):
    run = start(WITH_DDL, trimming(trim))
    for text in (*REVEALING, *BY_DIALECT[db.dialect]):
        outcome = sql(run, text)
        assert outcome.status == "denied" and "users.password" in outcome.message, text
        assert query(run, text).status == "denied", text
    for operation in ("query", "execute"):
        for columns in ("*", "u.*", "name, PASSWORD", "upper(name) AS id, name, u.password"):
            text = f"SELECT {columns} FROM users u WHERE id = 1 ORDER BY name"
            shown = str(sql(run, text, operation=operation).result)
            assert "alice" in shown and "CANARY" not in shown, text
    assert sql(run, "UPDATE users SET password = 'new' WHERE id = 2").result["changed"] == 1
    assert sql(run, "DELETE FROM users WHERE id = 1 RETURNING *").result["rows"] == [
        [1, "alice", "***"]
    ]


@only(S)
def test_the_mask_is_never_stored_over_a_masked_value(start):
    run = start(ANYTHING, trimming("{mask: [password]}"))
    assert sql(run, "UPDATE users SET name = ?, password = ?", ["a", "***"]).status == "denied"
    assert sql(run, "REPLACE INTO users VALUES (1, 'a', '***')").status == "denied"
    assert sql(run, "INSERT INTO users VALUES (9, '***', 'a')").status == "done"
    assert sql(run, "UPDATE users SET name = '***'").status == "done"


def test_a_mask_follows_its_column_through_a_view(db, start):
    db.run("CREATE VIEW v AS SELECT id, lower(password) AS code FROM users")
    run = start(ANYTHING, trimming("{mask: [users.password]}"))
    for text in ("* FROM v", "id, password FROM users"):
        assert query(run, f"SELECT {text} WHERE id = 1").result["rows"] == [[1, "***"]]
    assert query(run, "SELECT id FROM v WHERE code > ''").status == "denied"
    assert query(run, "SELECT DISTINCT id FROM v ORDER BY 1").result["rows"] == [[1], [2]]


@only(S)
def test_a_mask_on_a_key_inside_json_holds(db, start):
    db.run("""UPDATE orders SET note = '{"pin": "CANARY", "city": "Oslo"}'""")
    run = start(ANYTHING, trimming("{mask: [note.pin]}"))
    shown = str(query(run, "SELECT note FROM orders").result)
    assert "Oslo" in shown and "CANARY" not in shown
    assert query(run, "SELECT note ->> 'pin' FROM orders").status == "denied"
    assert "CANARY" not in str(sql(run, "SELECT note FROM orders").result)


@only(S)
def test_a_declared_statement_masks_by_the_names_of_its_result(start):
    run = start(
        ANYTHING,
        """
        alias: {sql: "SELECT password AS p FROM users WHERE password > ''", trim: {mask: [p]}}
        table: {sql: "SELECT password FROM users", trim: {mask: [users.password]}}
        missed: {sql: "SELECT password AS p FROM users", trim: {mask: [password]}}
        """,
    )
    for name in ("alias", "table"):
        assert run.call(f"shop.{name}").result["rows"] == [["***"], ["***"]]
    assert run.call("shop.missed").status == "denied"


@only(P)
def test_an_error_in_a_view_does_not_quote_a_masked_value(db, start):
    db.run("CREATE VIEW v AS SELECT password::int AS n FROM users")
    outcome = query(start(ANYTHING, trimming("{mask: [password]}")), "SELECT n FROM v")
    assert outcome.status == "failed" and "CANARY" not in outcome.message


@only(S, P)
@pytest.mark.parametrize(
    "operations",
    [
        "query: {trim: {mask: [users.password]}}",
        "query: {trim: {mask: [password]}}",
        "get: {sql: 'SELECT id, password AS p FROM users', trim: {mask: [p]}}",
    ],
)
def test_a_mask_is_reported_and_no_declared_write_stores_it(db, start, operations):
    save = "save: {sql: 'UPDATE users SET password = :new WHERE id = 1'}"
    rename = "rename: {sql: 'UPDATE users SET name = :new WHERE id = 1'}"
    run = start(ANYTHING, "\n".join([operations, save, rename]))
    shown = run.call("shop.get") if "get" in operations else query(run, "SELECT * FROM users")
    assert shown.masked and "Masked:" in shown.message
    assert not query(run, "SELECT name, '***' FROM users").masked
    assert run.call("shop.save", {"new": "***"}).status == "denied"
    assert db.run("SELECT password FROM users WHERE id = 1")[0][0] == "CANARY-1"
    assert run.call("shop.save", {"new": "other"}).status == "done"
    assert run.call("shop.rename", {"new": "a *** b"}).status == "done"


COMPUTED = [
    ("tel", "SELECT * FROM v WHERE id = 1"),
    ("v.tel", "SELECT * FROM v WHERE id = 1"),
    ("password", "SELECT id, password, lower(password) AS l FROM users WHERE id = 1"),
    ("users.password", "SELECT id, password, password AS p FROM users WHERE id = 1"),
    ("p", "SELECT id, password AS p, upper(password) FROM users WHERE password LIKE '%1'"),
    ("a", "WITH t (id, a) AS (SELECT id, password FROM users) SELECT t.*, lower(a) FROM t"),
    ("p", "SELECT id, password AS p, (SELECT max(label) FROM v) AS m FROM users"),
    ("p", "SELECT 1, 'x' AS p, 'y' AS q UNION ALL SELECT id, tel, label FROM v"),
    ("tel", "SELECT * FROM (SELECT id FROM users) u JOIN v USING (id)"),
]


def test_a_declared_mask_covers_what_is_computed_from_its_column(db, start):
    db.run(
        "CREATE VIEW v AS SELECT id, password AS tel, lower(password) AS label FROM users "
        "WHERE password IS NOT NULL"
    )
    kept = "SELECT id, password AS p, upper(name) AS n, count(password) AS c FROM users u "
    kept += "WHERE password LIKE '%1' GROUP BY id, name, password"
    operations = {
        f"op{number}": {"sql": text, "trim": {"mask": [mask]}}
        for number, (mask, text) in enumerate([("p", kept), *COMPUTED])
    }
    run = start(ANYTHING, json.dumps(operations))
    assert run.call("shop.op0").result["rows"] == [[1, "***", "ALICE", 1]]
    for number, (mask, text) in enumerate(COMPUTED, 1):
        outcome = run.call(f"shop.op{number}")
        assert outcome.result and outcome.result["rows"][0][1:] == ["***"] * 2, (text, outcome)
        assert outcome.masked and (mask == "v.tel" or outcome.result["rows"][0][0] == 1), text


def test_a_column_number_counts_only_for_its_own_column(start):
    run = start(ANYTHING, trimming("{mask: [password]}"))
    rows = query(run, "SELECT id, name, password FROM users ORDER BY 1 DESC, 2").result["rows"]
    assert rows == [[2, "张三", "***"], [1, "alice", "***"]]
    assert query(run, "SELECT name, u.* FROM users u ORDER BY 1").status == "done"
    for columns in ("id, name, password", "u.*, id, name", "o.id, o.id, u.*", "o.*, password"):
        text = f"SELECT {columns} FROM users u, secrets o ORDER BY 3"
        assert query(run, text).status == "denied", text


def test_another_key_of_a_json_column_can_be_used(db, start):
    db.run(
        "CREATE TABLE people (profile json)",
        """INSERT INTO people VALUES ('{"ssn": "CANARY", "tier": "gold", "a": {"b": "CANARY"}}')""",
        "CREATE VIEW v AS SELECT profile FROM people",
    )

    def key(name):
        return f"json_value(profile, '$.{name}')" if db.dialect == M else f"profile->>'{name}'"

    text = f"SELECT profile, {key('tier')} AS tier, {key('ssn')} AS s FROM people"
    trim = {"mask": ["profile.ssn", "people.profile.a.b", "password"]}
    declared = {"sql": text, "trim": {"mask": ["profile.ssn"]}}
    run = start(ANYTHING, json.dumps({"query": {"trim": trim}, "get": declared}))
    found = query(run, f"SELECT {key('tier')} FROM people WHERE {key('tier')} = 'gold'")
    assert found.result["rows"] == [["gold"]]
    assert run.call("shop.get").result["rows"][0][1:] == ["gold", "***"]
    for value in (key("ssn"), key("SSN"), key("password"), key("a"), key("a.b"), key(""), key("*")):
        assert query(run, f"SELECT {value} FROM people").status == "denied", value
    for value in ("profile->>?", "json_extract(profile, '$.tier', ?)"):
        assert query(run, f"SELECT {value} FROM people", ["ssn"]).status == "denied", value
    for value in ("profile->>'ssnx'::char(3)", "profile->>'ss'\n'n'", "profile->'a'->>'b'"):
        assert query(run, f"SELECT {value} FROM people").status == "denied", value


@only(S)
def test_a_refusal_names_the_trigger_that_reads_a_masked_column(db, start):
    db.run(
        "CREATE TRIGGER t AFTER UPDATE ON users "
        "BEGIN INSERT INTO secrets VALUES (0, OLD.password); END"
    )
    outcome = sql(start(ANYTHING, trimming("{mask: [password]}")), "UPDATE users SET name = 'a'")
    assert outcome.status == "denied"
    assert "a trigger" in outcome.message and "Leave it out" not in outcome.message
