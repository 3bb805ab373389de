"""Resources and rules, with no database at all."""
# ruff: noqa: E501

import pytest

import reachgate

S, P, M = "sqlite", "postgresql", "mysql"
PROJECT = """
tool:
  name: shop
  owner: data
  adapter: sql
  config: {url: "${env:NOT_SET}", %s}
  operations: {%s}
agent:
  id: analyst
  policies: [%s]
"""
ALLOW = "{effect: allow, operation: shop.*}"


@pytest.fixture
def load(write, folder):
    def load(dialect=P, rules=ALLOW, operations="", config=""):
        write(PROJECT % (f"dialect: {dialect}, {config}", operations, rules))
        return reachgate.Project.load(folder)

    return load


def verdict(project, sql, operation="execute"):
    return project.decide("analyst", f"shop.{operation}", {"sql": sql}).verdict


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        (P, "SELECT 1", "read (none)"),
        (P, "INSERT INTO a SELECT * FROM b", "write a, read b"),
        (P, "INSERT INTO a SELECT * FROM a", "write a, read a"),
        (P, "INSERT INTO a (x) VALUES (1) RETURNING x", "write a, read a"),
        (P, "UPDATE a SET x = b.x FROM b WHERE a.id = b.id", "write a, read b"),
        (P, "DELETE FROM a USING b, c WHERE a.id = 1", "write a, read b, read c"),
        (P, "WITH d AS (DELETE FROM a RETURNING *) SELECT * FROM d", "write a, read a"),
        (P, "WITH a AS (SELECT 1) DELETE FROM a", "write a"),
        (P, "MERGE INTO a USING b ON a.i = b.i WHEN MATCHED THEN DELETE", "write a, read b"),
        (P, "SELECT * INTO a FROM b", "execute a, read b"),
        (P, "SELECT * FROM a FOR UPDATE OF a", "write a, read a"),
        (P, "EXPLAIN ANALYZE DELETE FROM a", "write a"),
        (P, "CREATE TABLE a AS SELECT * FROM b", "execute a, read b"),
        (P, "CREATE TABLE a (x int REFERENCES b)", "execute a, execute b"),
        (P, "ALTER TABLE a RENAME TO b", "execute a, execute b"),
        (P, "TRUNCATE a, b", "execute a, execute b"),
        (P, "DROP TABLE a CASCADE", "execute a, execute table"),
        (P, "DROP INDEX i", "execute table"),
        (P, 'SELECT 1 FROM Aa, "Bb", PUBLIC.c, Hr.d, db.public.e', "read aa, read Bb, read c, read hr.d, read e"),
        (P, "SELECT 1 FROM " + "a" * 70, "read " + "a" * 63),
        (S, 'SELECT 1 FROM "Aa", MAIN.[Bb], Éa, "x.csv"', "read aa, read bb, read Éa, read x.csv"),
        (S, "WITH a AS (SELECT * FROM B), b AS (SELECT 1) SELECT * FROM A", "read (none)"),
        (S, "REPLACE INTO a VALUES (1)", "write a"),
        (S, "SELECT x FROM a INDEXED BY i", "read a"),
        (M, "SELECT 1 FROM Aa, `b b`, other.c", "read Aa, read b b, read other.c"),
        (M, "REPLACE INTO a VALUES (1)", "write a"),
        (M, "DELETE x FROM a JOIN b x ON a.i = x.i", "read a, write b, read b"),
        (M, "DELETE FROM a USING a JOIN b", "write a, read a, read b"),
        (M, "UPDATE a JOIN b ON a.i = b.i SET b.x = 1", "read a, write b, read b"),
        (M, "UPDATE a, b SET x = 1", "write a, read a, write b, read b"),
        (M, "UPDATE b JOIN (SELECT x FROM a) d SET b.x = d.x", "read a, write b"),
        (M, "DROP INDEX i ON a", "execute a"),
        (P, "UPDATE ONLY a SET x = 1", "write a"),
    ],
)  # fmt: skip
def test_each_table_has_its_own_action(load, dialect, sql, expected):
    call = load(dialect).prepare("analyst", "shop.execute", {"sql": sql})
    assert call.fault is None
    found = [f"{r.action} {str(r).removeprefix('table:')}" for r in call.resources]
    assert sorted(found) == sorted(expected.split(", "))


@pytest.mark.parametrize(
    ("dialect", "sql", "reads", "writes"),
    [
        (P, "UPDATE users SET name = 'a' WHERE id = 1", False, False),
        (P, "DELETE FROM users WHERE id = 1", False, False),
        (P, "INSERT INTO users (name) SELECT password FROM staging", False, False),
        (P, "INSERT INTO users AS u (name) VALUES ('a')", False, False),
        (P, "UPDATE users SET password = 'a'", False, True),
        (P, "UPDATE users SET (name, password) = ('a', 'b')", False, True),
        (P, "UPDATE users SET password[1] = 'a'", None, True),
        (P, "UPDATE users SET password.part = 'a'", False, True),
        (P, "INSERT INTO users VALUES (1)", False, True),
        (P, "INSERT INTO users AS u (password) VALUES (1)", False, True),
        (P, "INSERT INTO users (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET password = ''", False, True),
        (P, "MERGE INTO users USING b ON true WHEN MATCHED THEN UPDATE SET password = ''", False, True),
        (P, "MERGE INTO users USING b ON true WHEN NOT MATCHED THEN INSERT (password) VALUES (1)", None, True),
        (P, "UPDATE users SET name = password", True, False),
        (P, "DELETE FROM users WHERE password = ''", True, False),
        (P, "DELETE FROM users RETURNING *", True, False),
        (P, "DELETE FROM users RETURNING old", True, False),
        (P, "ALTER TABLE users RENAME COLUMN password TO name2", True, True),
        (P, "CREATE UNIQUE INDEX i ON users (password)", True, None),
        (P, "SELECT date_trunc(password, now()) FROM users", True, False),
        (S, "REPLACE INTO users (id) VALUES (1)", False, True),
        (S, "UPDATE OR REPLACE users SET (name, id) = (1, 2)", False, True),
        (S, "UPDATE users SET 'password' = 1", False, True),
        (S, "UPDATE users SET rowid = 1", False, True),
        (S, "INSERT INTO users ('password') VALUES (1)", False, True),
        (S, "SELECT rowid FROM users", True, False),
        (S, "SELECT name FROM users WHERE users MATCH 'a'", True, False),
        (M, "INSERT INTO users SET password = 1", None, True),
        (M, "INSERT INTO users SET name = 1", False, False),
        (M, "INSERT INTO a SELECT id FROM users u ON DUPLICATE KEY UPDATE x = u.password", True, False),
        (M, "INSERT INTO users (id) VALUES (1) ON DUPLICATE KEY UPDATE name = password", True, False),
        (M, "SELECT SQL_SOME_DAY password FROM users", True, False),
        (M, "SELECT name AS password FROM users", False, False),
        (M, "SELECT pässword FROM users", True, False),
        (M, "SELECT 1 FROM users WHERE MATCH (password) AGAINST ('a')", True, False),
    ],
)  # fmt: skip
def test_a_column_is_read_or_written(load, dialect, sql, reads, writes):
    allow = "{effect: allow, operation: shop.*, action: [read, write, execute]}"
    for action, fires in (("read", reads), ("write", writes)):
        deny = f"{{effect: deny, operation: shop.*, action: {action}, resource: 'column:users.password'}}"
        if fires is not None:
            assert verdict(load(dialect, f"{allow}, {deny}"), sql) == ("deny" if fires else "allow")


@pytest.mark.parametrize(
    ("pattern", "sql", "expected"),
    [
        ("column:*.password", "SELECT password FROM hr.staff", "deny"),
        ("column:*.password", "SELECT * FROM orders", "deny"),
        ("column:*.password", "SELECT id FROM orders", "allow"),
        ("column:Users.*_hash", "SELECT * FROM users", "deny"),
        ("column:users.*_hash", "SELECT * FROM users_archive", "allow"),
        ("column:hr.staff.pay", "SELECT * FROM hr.staff", "deny"),
        ("column:hr.staff.pay", "SELECT * FROM staff", "allow"),
        ("table:secrets", "SELECT 1", "allow"),
    ],
)
def test_patterns(load, pattern, sql, expected):
    project = load(P, f"{ALLOW}, {{effect: deny, operation: shop.*, resource: '{pattern}'}}")
    assert verdict(project, sql) == expected


def test_ddl_needs_a_rule_that_names_execute_and_query_only_reads(load):
    project = load()
    assert verdict(project, "DROP TABLE a") == verdict(project, "SELECT 1 INTO a") == "deny"
    for sql in ("DELETE FROM a", "WITH d AS (DELETE FROM a) SELECT 1", "SELECT 1 FROM a FOR SHARE"):
        assert (verdict(project, sql), verdict(project, sql, "query")) == ("allow", "deny")


def test_a_deny_on_reading_stops_a_write_that_looks(load):
    project = load(
        P, ALLOW + ", {effect: deny, operation: shop.*, action: read, resource: 'table:a'}"
    )
    assert verdict(project, "INSERT INTO a (x, y) VALUES (1, DATE '2027-01-01')") == "allow"
    assert verdict(project, "UPDATE a SET x = true") == "allow"
    assert verdict(project, "DELETE FROM a WHERE x = 1") == "deny"


def test_a_statement_without_a_table_still_needs_an_allow(load):
    project = load(P, "{effect: allow, operation: shop.query, resource: 'table:a'}")
    assert (verdict(project, "SELECT 1", "query"), verdict(project, "SELECT 1")) == (
        "allow",
        "deny",
    )


def test_the_default_schema_of_mysql_is_left_off(load):
    rules = ALLOW + ", {effect: deny, operation: shop.*, resource: 'table:a'}"
    project = load(M, rules, config="default_schema: shop")
    assert verdict(project, "SELECT 1 FROM shop.a") == "deny"
    assert verdict(project, "SELECT 1 FROM SHOP.a") == "deny"


def test_a_url_that_cannot_be_read_is_named_without_its_password(write, folder):
    write("tool: {name: a, owner: b, adapter: sql, config: {url: 'mysql://u:[canary]@h/db'}}")
    with pytest.raises(reachgate.ProjectError, match="cannot be read") as raised:
        reachgate.Project.load(folder)
    assert "canary" not in str(raised.value)


def test_backtracking_is_bounded(load):
    sql = "SELECT 1 FROM a" + " JOIN a" * 60 + " WHERE " + "date(" * 25 + "1" + ")" * 25
    assert "too complex" in load().decide("analyst", "shop.query", {"sql": sql}).message


def test_a_declared_operation_with_its_own_resources_still_meets_denies(load):
    operations = "o: {sql: 'SELECT pay, mine(1) FROM a WHERE c = :c', resources: 'customer:{c}'}"
    allow = "{effect: allow, operation: shop.o, resource: 'customer:7'}"
    project = load(P, allow, operations)
    assert [project.decide("analyst", "shop.o", {"c": c}).verdict for c in (7, 8)] == [
        "allow",
        "deny",
    ]
    project = load(
        P, allow + ", {effect: deny, operation: shop.*, resource: 'column:a.pay'}", operations
    )
    assert project.decide("analyst", "shop.o", {"c": 7}).verdict == "deny"
    again = reachgate.Project.from_snapshot(project.folder, project.snapshot)
    assert again.decide("analyst", "shop.o", {"c": 7}).reason == "denied_by_rule"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"operations": "o: {sql: 'DELETE FROM a', action: read}"}, "needs action: write"),
        ({"operations": "o: {sql: 'SELECT 1; SELECT 2'}"}, "one statement"),
        ({"operations": "o: {sql: 'SELECT $1'}"}, "name"),
        ({"operations": "o: {sql: 'SELECT :cust', parameters: {properties: {custs: {}}}}"}, 'Did you mean "custs"'),
        ({"operations": "o: {sql: 'SELECT 1', parameters: {properties: {c: {}}}}"}, "never uses :c"),
        ({"operations": "qurey: {timeout: 5s}"}, 'Did you mean "query"'),
        ({"operations": "query: {action: write}"}, "its action is fixed"),
        ({"dialect": "oracle"}, "sqlite"),
        ({"dialect": S, "config": "default_schema: x"}, "no schemas"),
        ({"rules": "{effect: allow, operation: shop.*, resource: 'column:a.b'}"}, "never matches"),
        ({"rules": "{effect: deny, operation: shop.*, resource: 'column:pay'}"}, "column:TABLE.pay"),
        ({"rules": "{effect: deny, operation: shop.*, resource: 'table:public.a'}"}, "Write table:a"),
        ({"dialect": S, "rules": "{effect: allow, operation: shop.*, resource: 'table:Album'}"}, "Write table:album"),
    ],
)  # fmt: skip
def test_what_cannot_work_does_not_load(load, changes, words):
    with pytest.raises(reachgate.ProjectError, match=words):
        load(**changes)
