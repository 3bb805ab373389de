"""`trim.mask` and `trim.fields` hold whatever the statement does with a column."""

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
