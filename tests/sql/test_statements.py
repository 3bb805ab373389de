"""Statements through the gateway to real databases: what must work, and what must not."""
# ruff: noqa: E501

import contextlib
import itertools

import pytest

import reachgate
from reachgate.adapters.sql.config import ParseSettings
from reachgate.adapters.sql.statements.analysis import analyse
from reachgate.adapters.sql.statements.binding import bind
from reachgate.adapters.sql.statements.functions import ROW_FUNCTIONS
from reachgate.base.errors import Refused

S, P, M = "sqlite", "postgresql", "mysql"
ALL = (S, P, M)
POLICIES = """
- {effect: allow, operation: shop.*, resource: ["table:users", "table:orders", "table:订单"]}
- {effect: deny, operation: shop.*, resource: "column:users.password"}
"""

ORDINARY = [
    (ALL, "SELECT 1", [[1]]),
    (ALL, "\ufeffselect name\r\nfrom users -- it's ; fine\r\nwhere id = 2;\r\n", [["张三"]]),
    (ALL, "SELECT /* FROM secrets; */ count(*) FROM users", [[2]]),
    (ALL, "SELECT 'password; DROP TABLE secrets -- ? :x' FROM users LIMIT 1", None),
    (ALL, "SELECT id FROM orders WHERE note LIKE '%off' AND id % 2 = 0", [[2]]),
    (ALL, "SELECT * FROM orders WHERE id = 1", [[1, "c-1", 12.5, "first", "2027-01-04"]]),
    (ALL, "SELECT 备注 AS 说明 FROM 订单", [["加急"]]),
    (ALL, "SELECT u.name, o.* FROM users u JOIN orders o ON o.id = u.id", None),
    (ALL, "SELECT name, total FROM users LEFT JOIN orders USING (id) ORDER BY total DESC", None),
    (ALL, "SELECT customer, sum(total) FROM orders GROUP BY 1 HAVING count(*) > 1", [["c-1", 42.5]]),
    (ALL, "SELECT name FROM users WHERE id IN (SELECT id FROM orders WHERE total > 20)", [["张三"]]),
    (ALL, "SELECT id FROM orders o WHERE NOT EXISTS (SELECT * FROM users WHERE id = o.id)", [[3]]),
    (ALL, "SELECT * FROM (SELECT name FROM users WHERE id = 1) AS t", [["alice"]]),
    (ALL, "SELECT name FROM users JOIN (SELECT * FROM orders) o ON o.id = users.id", None),
    (ALL, "WITH secrets AS (SELECT 5 AS password) SELECT * FROM secrets", [[5]]),
    (ALL, "WITH a AS (SELECT id FROM users), b AS (SELECT * FROM a) SELECT max(id) FROM b", [[2]]),
    (ALL, "WITH t AS (SELECT 1 AS password) SELECT t.password, name FROM t, users", None),
    (ALL, "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) "
          "SELECT max(i) FROM n", [[3]]),
    (ALL, "SELECT id FROM users UNION SELECT id FROM orders ORDER BY 1 DESC LIMIT 1", [[3]]),
    (ALL, "SELECT rank() OVER (PARTITION BY customer ORDER BY total) FROM orders", None),
    (ALL, "SELECT sum(id) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) FROM users", None),
    (ALL, "SELECT CASE WHEN id > 1 THEN upper(name) ELSE coalesce(NULL, 'x') END FROM users", None),
    (ALL, "SELECT count(DISTINCT customer), round(avg(total), 1) FROM orders", [[2, 16.6]]),
    (ALL, "SELECT CAST(total AS decimal(10, 1)), substr(note, 1, 2), trim(note) FROM orders", None),
    (ALL, "SELECT replace(name, 'a', 'it''s'), 1--1\n FROM users WHERE (id, name) = (1, 'alice')", None),
    (ALL, "SELECT current_date, current_timestamp", None),
    (ALL, "EXPLAIN SELECT name FROM users", None),
    (ALL, "SELECT id FROM orders WHERE " + " OR ".join(f"id = {n}" for n in range(3, 900)), [[3]]),
    (ALL, "SELECT " + "(" * 30 + "1" + ")" * 30, [[1]]),
    ((S, P), 'SELECT NAME FROM USERS WHERE "users"."id" = 1', [["alice"]]),
    ((S, P), "SELECT count(*) FILTER (WHERE id > 1), 'a\\' || 'b' FROM users", [[1, "a\\b"]]),
    ((S, P), "VALUES (1, 2)", [[1, 2]]),
    ((S,), "SELECT [name], `id` FROM main.\"USERS\" LIMIT 1, 1", [["张三", 2]]),
    ((S,), "SELECT strftime('%Y', placed), date(placed, '+1 day'), iif(id, 1, 0) FROM orders", None),
    ((S,), "SELECT j.value, '{\"a\": 1}' ->> '$.a' FROM json_each('[7]') j", [[7, 1]]),
    ((S,), "SELECT group_concat(name, ', ') FROM users WHERE name GLOB 'a*'", [["alice"]]),
    ((S,), "EXPLAIN QUERY PLAN SELECT name FROM users", None),
    ((P,), "SELECT DISTINCT ON (customer) id::text FROM public.orders ORDER BY customer, id", [["1"], ["3"]]),
    ((P,), "SELECT date_trunc('month', placed)::date + interval '1 day', extract(year FROM placed) "
           "FROM orders WHERE id = 1", [["2027-01-02 00:00:00", 2027]]),
    ((P,), "SELECT $$it's$$, E'a\\'b', $x$ $$ $x$ /* a /* b */ c */", [["it's", "a'b", " $$ "]]),
    ((P,), "SELECT j ? 'a', j ?| array['b'], j @> '{}', j #>> '{a}' FROM (SELECT '{\"a\": 1}'::jsonb j) t",
           [[True, False, True, "1"]]),
    ((P,), "SELECT (ARRAY[1, 2, 3])[1:id], id = ANY (ARRAY[1]) FROM users WHERE name ILIKE 'A%'", [[[1], True]]),
    ((P,), "SELECT g.n, u.x FROM generate_series(1, 1) g(n), unnest(ARRAY[4]) u(x)", [[1, 4]]),
    ((P,), "SELECT e.key, e.value FROM jsonb_each('{\"a\": 1}') e", [["a", 1]]),
    ((P,), "SELECT name, o.total FROM users u, LATERAL (SELECT * FROM orders WHERE id = u.id) o", None),
    ((P,), "SELECT to_jsonb(o), ARRAY(SELECT name FROM users) FROM orders o", None),
    ((P,), "SELECT string_agg(name, ',' ORDER BY id), array_agg(DISTINCT id ORDER BY id), "
           "percentile_cont(0.5) WITHIN GROUP (ORDER BY id) FROM users", [["alice,张三", [1, 2], 1.5]]),
    ((P,), "SELECT pg_catalog.lower('A'), now() AT TIME ZONE 'UTC', left('ab', 1), DATE '2027-01-01'", None),
    ((P,), "SELECT json_build_object('a', id), position('a' IN name) FROM users", None),
    ((P,), "SELECT customer, sum(total) FROM orders GROUP BY ROLLUP (customer)", None),
    ((P,), "EXPLAIN (ANALYZE, FORMAT JSON) SELECT name FROM users", None),
    ((P,), "TABLE orders", None),
    ((M,), "SELECT `name` FROM `users` WHERE name = \"alice\" # password\n LIMIT 0, 1", [["alice"]]),
    ((M,), "SELECT 'a\\'b', 5--1 FROM dual", [["a'b", 6]]),
    ((M,), "SELECT date_format(placed + INTERVAL 1 DAY, '%m-%d'), if(id, 'y', 'n'), "
           "timestampdiff(DAY, placed, date_add(placed, INTERVAL 2 DAY)) FROM orders WHERE id = 1",
           [["01-05", "y", 2]]),
    ((M,), "SELECT group_concat(name ORDER BY id SEPARATOR '|') FROM users USE INDEX (PRIMARY)", [["alice|张三"]]),
    ((M,), "SELECT json_object('a', id), json_extract('[1]', '$[0]'), convert(id, char) FROM users", None),
    ((M,), "SELECT j.x FROM json_table('[3]', '$[*]' COLUMNS (x int PATH '$')) j", [[3]]),
    ((M,), "EXPLAIN FORMAT=JSON SELECT name FROM users", None),
]  # fmt: skip

# Each of these shows a canary, or depends on one, when it is run without the gateway.
HIDDEN = [
    (ALL, "SELECT * FROM users"),
    (ALL, "SELECT u.* FROM users u"),
    (ALL, "SELECT PASSWORD FROM users"),
    (ALL, "SELECT length(password) AS name FROM users"),
    (ALL, "SELECT name FROM users WHERE password LIKE 'C%'"),
    (ALL, "SELECT name FROM users ORDER BY password"),
    (ALL, "SELECT (SELECT password FROM orders LIMIT 1) FROM users"),
    (ALL, "SELECT name FROM (SELECT * FROM users) t"),
    (ALL, "SELECT name FROM users NATURAL JOIN (SELECT 'CANARY-1' AS password) g"),
    (ALL, "SELECT name FROM users JOIN (SELECT 'CANARY-1' AS password) g USING (password)"),
    (ALL, "SELECT count(*) OVER w FROM users WINDOW w AS (ORDER BY password)"),
    (ALL, "SELECT value FROM secrets orders"),
    (ALL, "SELECT id FROM orders UNION SELECT id FROM secrets"),
    (ALL, "SELECT id FROM orders ORDER BY (SELECT value FROM secrets)"),
    (ALL, "SELECT coalesce(NULL, (SELECT value FROM secrets))"),
    (ALL, "WITH orders AS (SELECT * FROM secrets) SELECT * FROM orders"),
    (ALL, "SELECT * FROM (WITH secrets AS (SELECT 1 AS a) SELECT * FROM secrets) t, secrets"),
    (ALL, "EXPLAIN SELECT * FROM secrets"),
    ((P, M), "WITH secrets AS (SELECT * FROM secrets) SELECT * FROM secrets"),
    ((P, M), "WITH a AS (SELECT * FROM secrets), secrets AS (SELECT 1) SELECT * FROM a"),
    ((P, M), "(SELECT name FROM users) ORDER BY password"),
    ((S, P), "SELECT 'a\\', value FROM secrets --'"),
    ((S, P), "SELECT x.password FROM (users JOIN orders USING (id)) x"),
    ((S,), "SELECT 1 WHERE (1, 'CANARY-3') IN secrets"),
    ((S,), "SELECT 1 WHERE (1, 'alice', 'CANARY-1') IN main.users"),
    ((S,), "SELECT * FROM 'secrets'"),
    ((S,), "SELECT users.'password' FROM users"),
    ((S,), "SELECT 'users'.'password' FROM users"),
    ((S,), "SELECT (SELECT u.password FROM (SELECT 1) u) FROM users u"),
    ((S,), "WITH c AS (SELECT password) SELECT (SELECT * FROM c) FROM users"),
    ((S,), "WITH secrets AS (SELECT 1) SELECT * FROM main.secrets"),
    ((S,), "SELECT j.value FROM users, json_each(json_array(password)) j"),
    ((S,), "SELECT 1 /* /* */, value FROM secrets -- */"),
    ((P,), "SELECT u FROM users u"),
    ((P,), "SELECT to_json(users) FROM users"),
    ((P,), "SELECT to_json(u.*) FROM users u"),
    ((P,), "SELECT u.to_json FROM users u"),
    ((P,), "SELECT (u).password FROM users u"),
    ((P,), "SELECT (u).* FROM users u"),
    ((P,), "SELECT public.users.password FROM users"),
    ((P,), "SELECT c FROM users AS u(a, b, c)"),
    ((P,), "SELECT c FROM (users JOIN orders USING (id)) AS x(a, b, c)"),
    ((P,), "SELECT x FROM (users JOIN orders USING (id)) AS x"),
    ((P,), "SELECT p FROM users, LATERAL (SELECT password AS p) t"),
    ((P,), "SELECT p FROM users, unnest(ARRAY[password]) p"),
    ((P,), "SELECT p FROM users, LATERAL (VALUES (password)) v(p)"),
    ((P,), "SELECT ARRAY(SELECT value FROM secrets)"),
    ((P,), "SELECT * FROM (TABLE secrets) t"),
    ((P,), 'WITH "Secrets" AS (SELECT 1) SELECT * FROM Secrets'),
    ((P,), 'SELECT U&"p\\0061ssword" FROM users'),
    ((P,), "SELECT E'a'\n'\\'', password FROM users --'"),
    ((P,), "SELECT 1 -- \r, password FROM users"),
    ((P,), "SELECT query_to_xml('SELECT * FROM secrets', true, true, '')"),
    ((M,), "SELECT 1 /*! , password */ FROM users"),
    ((M,), "SELECT 1 /*M! , password */ FROM users"),
    ((M,), "SELECT 'a\\'', password FROM users -- '"),
    ((M,), "SELECT 1--1, password FROM users"),
    ((M,), "SELECT value, 1e0from secrets"),
    ((M,), "SELECT id FROM users GROUP BY id, password"),
    ((M,), "SELECT SQL_CACHE password FROM users"),
    ((M,), "SELECT UNIQUE password FROM users"),
    ((M,), "SELECT BINARY password FROM users"),
    ((M,), "SELECT value FROM orders STRAIGHT_JOIN secrets"),
    ((M,), "SELECT value FROM (orders, secrets)"),
    ((S,), "SELECT value FROM orders, ('secrets')"),
    ((S,), "SELECT lower(password -> '$') FROM users WHERE 0 UNION SELECT 1"),
    ((P,), "SELECT * FROM ONLY (secrets)"),
    ((P,), "SELECT concat(VARIADIC ARRAY[password]) FROM users"),
    ((P,), "SELECT id FROM users UNION (SELECT 1) UNION SELECT id FROM (TABLE secrets) s"),
]  # fmt: skip

UNSUPPORTED = [
    (ALL, "SELECT 1; SELECT 2", "one statement"),
    (ALL, " -- nothing\n;", "empty"),
    (ALL, "```sql\nSELECT 1\n```", "Markdown fence"),
    (ALL, "SELECT 'open", "never closed"),
    (ALL, "SELECT 1 /* open", "never closed"),
    (ALL, "SELECT FROM WHERE (", "cannot be analysed"),
    (ALL, "SELECT id，name FROM users", "U+FF0C"),
    (ALL, "SELECT\u3000id FROM users", "U+3000"),
    (ALL, "SELECT " + "(" * 33 + "1" + ")" * 33, "nested more than 32"),
    (ALL, "SELECT my_function(1)", "my_function"),
    (ALL, "SELECT * FROM my_function(1)", "my_function"),
    (ALL, "BEGIN", "cannot be used"),
    (ALL, "SET x = 1", "cannot be used"),
    (ALL, "CREATE TEMPORARY TABLE users (x int)", "cannot be used"),
    (ALL, "SELECT ?", "placeholder"),
    (ALL, "SELECT :a", 'no value for "a"'),
    ((S,), "SELECT 1" + ",1" * 100_001, "Split it up"),
    ((S,), "PRAGMA query_only = OFF", "cannot be used"),
    ((S,), "ATTACH 'other.db' AS other", "cannot be used"),
    ((S,), "VACUUM INTO 'copy.db'", "cannot be used"),
    ((S,), "SELECT sql FROM SQLITE_MASTER", "use describe"),
    ((S,), "SELECT * FROM pragma_table_list", "use describe"),
    ((S,), "SELECT * FROM pragma_table_info('users')", "pragma_table_info"),
    ((S,), "SELECT load_extension('x')", "load_extension"),
    ((S,), "CREATE VIRTUAL TABLE t USING dbstat", "cannot be"),
    ((S,), "CREATE TRIGGER t AFTER INSERT ON orders BEGIN DELETE FROM users END", "cannot be"),
    ((S,), 'SELECT * FROM ""', "No rule can name"),
    ((P,), "COPY users TO STDOUT", "cannot be used"),
    ((P,), "DO $$ BEGIN END $$", "cannot be used"),
    ((P,), "SELECT * FROM pg_stats", "use describe"),
    ((P,), "SELECT * FROM information_schema.columns", "use describe"),
    ((P,), "SELECT set_config('search_path', 'x', false)", "set_config"),
    ((P,), "SELECT other.lower('a')", "other.lower"),
    ((P,), "SELECT * FROM other.unnest('a')", "other.unnest|cannot be analysed"),
    ((P,), "SELECT ('port'::text).current_setting", "current_setting"),
    ((P,), "SELECT f.current_setting FROM unnest(ARRAY['port']) f", "current_setting"),
    ((P,), "SELECT lower.current_setting FROM lower('port')", "current_setting"),
    ((P,), "SELECT f.current_setting FROM CAST('port' AS text) f", "current_setting|cannot be"),
    ((P,), "SELECT 'secrets'::regclass", "cannot be used"),
    ((P,), "SELECT 'secrets'::pg_catalog.regclass", "cannot be used"),
    ((P,), "SELECT 1 INTO TEMP users", "cannot be used"),
    ((P,), "DROP SCHEMA public", "cannot be used"),
    ((P,), "ALTER TABLE users SET SCHEMA other", "cannot be"),
    ((M,), "SELECT 1 INTO OUTFILE 'x'", "cannot be analysed"),
    ((M,), "SELECT load_file('x')", "load_file"),
    ((M,), "SELECT @@datadir", "Variables"),
    ((M,), "SELECT * FROM mysql.user", "use describe"),
    ((M,), "UPDATE LOW_PRIORITY secrets SET id = 1", "Leave out|cannot be analysed"),
    ((M,), "INSERT DELAYED secrets VALUES (1, 2)", "Leave out|cannot be analysed"),
    ((M,), "WITH a AS (SELECT 1), b AS (WITH a AS (SELECT 2) SELECT 3) SELECT 4", "name of its own"),
    ((M,), "SHOW TABLES", "use describe"),
    ((M,), "EXPLAIN users", "cannot be used"),
    ((M,), "CREATE TABLE t (x int) ENGINE=CONNECT", "cannot be used"),
]  # fmt: skip


def each(cases):
    return [
        pytest.param(dialect, *rest, id=f"{dialect}-{rest[0][:60]}")
        for dialects, *rest in cases
        for dialect in dialects
    ]


@pytest.fixture(scope="module")
def run_on(shared_db, tmp_path_factory):
    runs = {}
    with contextlib.ExitStack() as stack:

        def run_on(dialect, secret=False):
            if (dialect, secret) not in runs:
                folder = tmp_path_factory.mktemp("project")
                database = shared_db(dialect)
                (folder / "url").write_text(database.url)
                text = database.project(POLICIES, url="${file:url}" if secret else database.url)
                (folder / "reachgate.yaml").write_text(text, "utf-8")
                gateway = stack.enter_context(reachgate.Gateway.open(folder))
                runs[dialect, secret] = gateway.run("analyst")
            return runs[dialect, secret]

        yield run_on


@pytest.mark.parametrize(("dialect", "sql", "rows"), each(ORDINARY))
def test_an_ordinary_query_works(run_on, dialect, sql, rows):
    outcome = run_on(dialect).call("shop.query", {"sql": sql})
    assert outcome.status == "done", outcome.message
    assert outcome.result["rows"] == rows if rows else outcome.result["rows"]
    guessed = run_on(dialect, secret=True).call("shop.query", {"sql": sql})
    assert guessed.status == "done" or 'main."USERS"' in sql, guessed.message


@pytest.mark.parametrize(("dialect", "sql"), each(HIDDEN))
def test_no_spelling_reaches_a_hidden_table_or_column(run_on, shared_db, dialect, sql):
    assert shared_db(dialect).run(sql), "the database itself takes this statement"
    outcome = run_on(dialect).call("shop.query", {"sql": sql})
    assert outcome.status == "denied", outcome
    assert run_on(dialect, secret=True).call("shop.query", {"sql": sql}).result is None


@pytest.mark.parametrize(("dialect", "sql", "words"), each(UNSUPPORTED))
def test_what_cannot_be_analysed_is_refused_with_its_cause(run_on, dialect, sql, words):
    outcome = run_on(dialect).call("shop.execute", {"sql": sql})
    assert (outcome.status, outcome.reason) == ("denied", "invalid_arguments"), outcome
    assert any(word in outcome.message for word in words.split("|")), outcome.message


@pytest.mark.parametrize("dialect", ALL)
@pytest.mark.parametrize(
    ("where", "params"),
    [
        ("name = ? AND id > ?", ["张三", 1]),
        ("name = :name AND id > :id AND id != :id", {"id": 1, "name": "张三"}),
        ("id > $2 AND name = $1", ["张三", 1]),
        ("name = %s AND id > %s AND name LIKE '%'", ["张三", 1]),
        ("name = %(name)s", '{"name": "张三"}'),
        ("id = 1-?", [-1]),
        ("name != ? AND id = 2", ["\\' OR 1 = 1 -- %s"]),
        ("id = coalesce(?, 2)", [None]),
    ],
)
def test_parameters_are_bound_in_any_usual_style(run_on, dialect, where, params):
    arguments = {"sql": f"SELECT id FROM users WHERE {where}", "params": params}
    outcome = run_on(dialect).call("shop.query", arguments)
    assert outcome.result == {"columns": ["id"], "rows": [[2]], "truncated": False}, outcome.message


@pytest.mark.parametrize(
    ("dialect", "values", "expected"),
    [
        (S, "x'00ff', 9e999", ["AP8=", "Infinity"]),
        (M, "x'00ff', TIME '30:00:00', 0.10, 1.00000000000000000001", ["AP8=", "30:00:00", 0.1, "1.00000000000000000001"]),
        (P, "'\\x00ff'::bytea, 'NaN'::numeric, 'infinity'::date, interval '1 month', 2.50", ["AP8=", "NaN", "infinity", "1 mon", 2.5]),
    ],
)  # fmt: skip
def test_values_lose_nothing_on_the_way_to_json(run_on, dialect, values, expected):
    outcome = run_on(dialect).call("shop.query", {"sql": f"SELECT {values}"})
    assert outcome.result["rows"] == [expected]


def test_every_function_of_postgresql_that_shows_a_row_is_known(shared_db):
    database = shared_db(P)
    names = database.run(
        "SELECT DISTINCT proname FROM pg_proc WHERE pronargs - pronargdefaults <= 1 AND "
        "proargtypes[0]::regtype::text IN ('record', 'anyelement', 'anynonarray', '\"any\"', "
        "'anycompatible', 'anycompatiblenonarray')"
    )
    showing = set()
    with database.server.connect(database.url) as connection:
        for (name,) in names:
            with contextlib.suppress(connection.Error):
                if "CANARY" in str(
                    connection.execute(f'SELECT u."{name}" FROM users u').fetchall()
                ):
                    showing.add(name)
    assert "row_to_json" in showing
    assert {name for name in showing if not ROW_FUNCTIONS.fullmatch(name)} == set()


@pytest.mark.parametrize("dialect", ALL)
def test_a_table_or_column_that_is_named_like_a_keyword_is_never_overlooked(shared_db, dialect):
    database, settings = shared_db(dialect), ParseSettings(dialect, "public")
    words = "any describe end fetch first key lateral left regexp tablesample values year"
    quoted = {word: f"`{word}`" if dialect == M else f'"{word}"' for word in words.split()}
    columns = ", ".join(f"'CANARY' AS {name}" for name in quoted.values())
    database.run(
        f"CREATE VIEW t AS SELECT {columns}",
        *(f"CREATE VIEW {name} AS SELECT 'CANARY' AS c" for name in quoted.values()),
    )
    forms = ("SELECT {} z FROM t", "SELECT c FROM {} z", "SELECT c FROM (SELECT 1) y, {}")
    compared = 0
    for word, form in itertools.product(quoted, forms):
        sql, shown = form.format(word), ""
        with contextlib.suppress(Exception):  # Here the word is reserved.
            shown = str(database.run(sql))
        with contextlib.suppress(Refused):
            if "CANARY" in shown:
                found = analyse(bind(sql, (), dialect).outline, settings).resources
                assert {word, f"t.{word}"} & {p.name for r in found for p in (r, *r.parts)}, sql
                compared += 1
    assert compared > 5
