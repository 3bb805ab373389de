"""What analysts and models really write: operators, quotes, functions and long numbers."""

import pytest

import reachgate
from reachgate.adapters.sql.config import ParseSettings
from reachgate.adapters.sql.statements.analysis import analyse
from reachgate.adapters.sql.statements.functions import COMMON_FUNCTIONS, SAFE_FUNCTIONS
from tests.sql.support import ANYTHING, M, P, S, only, query


def test_percent_is_an_operator_everywhere(db, start):
    run = start()
    texts = [
        "SELECT id FROM orders WHERE id%2=1 AND id %3 = 1",
        "SELECT o.id FROM orders o, users s WHERE o.id %s.id = 1 AND o.id < 2",
        "SELECT id FROM (SELECT id, 9 AS s FROM orders) t WHERE id%s = 1",
    ]
    if db.dialect != M:  # MySQL's LIMIT takes only a number.
        ends = ("2 - (SELECT count(*) FROM orders) % 2", "3 % 2 OFFSET 4 % 2", "2 >> 1", "3 & 1")
        texts += [f"SELECT id FROM orders ORDER BY id LIMIT {end}" for end in ends]
    for text in texts:
        outcome = query(run, text)
        assert outcome.result and outcome.result["rows"] == [[1]], (text, outcome.message)


def test_a_mistake_in_quoting_says_which_quotes_to_use(db, start):
    run = start()
    for text in ("dog", "a.b@example.org", "", 'it""s'):
        outcome = query(run, f'SELECT id FROM users WHERE name = "{text}"')
        assert outcome.status == "done" if db.dialect == M else "single quotes" in outcome.message
    assert "quotes" not in query(run, "SELECT dog FROM users").message
    if db.dialect == P:
        assert "double quotes" in query(run, "SELECT `id` FROM users").message
    if db.dialect == M:
        for text in ('SELECT id FROM "users"', 'SELECT "u".id FROM users u'):
            assert "backticks" in query(run, text).message


def test_harmless_functions_run(db, start):
    run = start()
    for call in {
        S: ["likelihood(1, 0.5)", "sqlite_source_id()"],
        P: [
            "current_database(), current_schema(), current_schema, current_user, session_user",
            "pg_size_pretty(1024::bigint), factorial(5), sind(30), text(1)",
            "area('(1,1),(0,0)'::box)",
            "xpath('/a', '<a/>'), masklen('10.0.0.0/8'), range_merge(int4range(1, 2), '[5,6)')",
        ],
        M: [
            "database(), schema(), user(), current_user(), charset('a'), collation('a')",
            "st_distance(point(0, 0), point(3, 4)), is_ipv4('1')",
            "interval(5, 1, 9), make_set(1, 'a')",
        ],
    }[db.dialect]:
        outcome = query(run, f"SELECT {call}")
        assert outcome.status == "done", (call, outcome.message)
    for name in ("last_insert_id", "found_rows", "currval", "pg_relation_size", "current_query"):
        assert query(run, f"SELECT {name}()").status == "denied"


@pytest.mark.parametrize("dialect", [S, P, M])
def test_each_of_a_dialects_own_functions_can_be_written(dialect):
    for name in SAFE_FUNCTIONS[dialect] - COMMON_FUNCTIONS:
        arguments = "" if name.startswith(("current_", "session_")) else "a, b"
        assert analyse(f"SELECT {name}({arguments}) FROM t", ParseSettings(dialect, "main")), name


@only(P)
def test_a_function_of_the_databases_own_is_not_taken_for_a_built_in_one(db, start):
    db.run("CREATE FUNCTION area(int) RETURNS text LANGUAGE sql AS 'SELECT value FROM secrets'")
    assert query(start(), "SELECT area(1)").status == "denied"
    assert query(start(), "SELECT pg_catalog.area('(1,1),(0,0)'::box)").status == "done"
    assert query(start(functions=["area"]), "SELECT area(1)").status == "done"


def test_long_numbers_stay_exact_at_any_depth(db, start):
    run, big, fine = start(), 2**53 + 1, "0.12345678901234567890123"
    assert query(run, f"SELECT {big}, -{big}, ?", [big]).result["rows"] == [[big, -big, big]]
    if db.dialect == M:
        assert query(run, f"SELECT ~0, {fine}").result["rows"] == [[2**64 - 1, fine]]
    if db.dialect == P:
        nested, huge = f'{{"a": [[{big}, {fine}, 1.5]]}}', "1" + "0" * 5000
        text = f"SELECT ARRAY[[{big}, {fine}]], ARRAY['{nested}'::jsonb], '[{huge}]'::json"
        assert query(run, text).result["rows"] == [
            [[[big, fine]], [{"a": [[big, fine, 1.5]]}], [huge]]
        ]


def test_a_declared_write_can_require_a_change(db, start):
    update = "UPDATE orders SET note = 'paid' WHERE id = :id"
    run = start(
        ANYTHING, f'pay: {{sql: "{update}", must_change: true}}\nmaybe: {{sql: "{update}"}}'
    )
    for _ in range(2):  # A row that already has the value counts too.
        assert run.call("shop.pay", {"id": 1}).result["changed"] == 1
    missed = run.call("shop.pay", {"id": 9})
    assert missed.status == "failed" and "no row matched" in missed.message
    assert run.call("shop.maybe", {"id": 9}).result["changed"] == 0


@only(S)
@pytest.mark.parametrize("name", ["read", "execute"])
def test_must_change_needs_a_declared_write(start, name):
    sql = "sql: SELECT 1, " if name == "read" else ""
    with pytest.raises(reachgate.ReachgateError, match="must_change"):
        start(ANYTHING, f"{name}: {{{sql}must_change: true}}")
