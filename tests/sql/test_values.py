"""Parameters and results keep their values, and a deny holds for each spelling of a value."""

import json
from decimal import Decimal

import pytest

from tests.sql.support import ANYTHING, WITH_DDL, M, P, S, deny, only, query, sql


def test_a_list_is_expanded_after_in(db, start):
    run = start(ANYTHING, '{some: {sql: "SELECT id FROM orders WHERE id IN (:ids) ORDER BY id"}}')
    for where, params, expected in (
        ("id IN (:ids)", {"ids": [1, 2]}, [1, 2]),
        ("id in ( ? , ? ) AND id > ?", [[1, 2], 3, 1], [2, 3]),
        ("id NOT IN ((:ids)) AND id IN (:ids, 3)", {"ids": [1]}, [3]),
        ("customer IN (?)", [["c-2", "') OR 1=1 --"]], [3]),
    ):
        outcome = query(run, f"SELECT id FROM orders WHERE {where} ORDER BY id", params)
        assert outcome.result["rows"] == [[id] for id in expected], where
    assert run.call("shop.some", {"ids": [3, 1]}).result["rows"] == [[1], [3]]
    assert run.call("shop.some", {"ids": 2}).result["rows"] == [[2]]
    delete = "DELETE FROM orders WHERE id NOT IN (:keep)"
    for keep in ([], [[1]], list(range(30_001))):
        assert sql(run, delete, {"keep": keep}).reason == "invalid_arguments"
    assert sql(run, delete, {"keep": [1, 2]}).result["changed"] == 1


@only(S)
def test_a_list_elsewhere_is_still_json(start):
    text = "SELECT id FROM orders WHERE id IN (SELECT value FROM json_each(?))"
    assert query(start(), text, [[2]]).result["rows"] == [[2]]


@only(P, M)
def test_a_number_is_stored_as_it_was_written(db, start):
    db.run("CREATE TABLE t (total decimal(30, 2), code varchar(9))")
    run = start(ANYTHING, '{find: {sql: "SELECT code FROM t WHERE code = :code LIMIT :n"}}')
    assert sql(run, "INSERT INTO t VALUES (?, '5')", [12345678901234.56]).status == "done"
    assert db.run("SELECT total FROM t") == [(Decimal("12345678901234.56"),)]
    assert query(run, "SELECT ? * ?, ? + ?", [200, 200, 0.1, 0.2]).result["rows"] == [[40000, 0.3]]
    assert run.call("shop.find", {"code": 5, "n": 1}).result["rows"] == [["5"]]


@only(P)
def test_numbers_in_json_and_arrays_are_exact(start):
    text = """SELECT '{"a": 12345678901234567.89, "b": 0.5}'::jsonb, '[1e999999999]'::json"""
    assert query(start(), text).result["rows"] == [
        [{"a": "12345678901234567.89", "b": 0.5}, ["1E+999999999"]]
    ]
    text = "SELECT ARRAY[1, 2] @> ?, 12345678901234.56 = ANY (?)"
    assert query(start(), text, [[1], [1, 12345678901234.56]]).result["rows"] == [[True, True]]


@only(S)
def test_text_that_is_not_utf8_is_an_error_that_says_how_to_read_it(db, start):
    db.run("UPDATE secrets SET value = CAST(x'd6d0' AS TEXT)")
    run = start()
    outcome = query(run, "SELECT value FROM secrets")
    assert outcome.status == "failed" and "AS BLOB" in outcome.message
    assert query(run, "SELECT CAST(value AS BLOB) FROM secrets").result["rows"] == [["1tA="]]


def test_a_deny_holds_for_each_spelling_that_the_database_equates(db, start):
    run = start(
        ANYTHING + deny("order:2") + deny("day:2027-01-05") + deny("user:alice"),
        """
        order: {sql: "SELECT id FROM orders WHERE id IN (:id)", resources: ["order:{id}"]}
        day: {sql: "SELECT id FROM orders WHERE placed = :day", resources: ["day:{day}"]}
        user: {sql: "SELECT id FROM users WHERE name = :name", resources: ["user:{name}"]}
        """,
    )
    ids = ["02", "+2", "2.0", " 2", "2 ", "\t2", "2e0", "0x2", "2.00000000000000000001", [1, "02"]]
    for id in ids + (["2abc"] if db.dialect == M else []):
        assert run.call("shop.order", {"id": id}).reason == "denied_by_rule", id
    for day in ("2027-1-5", "20270105", "2027/01/05 00:00"):
        assert run.call("shop.day", {"day": day}).reason == "denied_by_rule", day
    for name in ["alice ", "ALICE"] + (["alicé"] if db.dialect == M else []):
        assert run.call("shop.user", {"name": name}).reason == "denied_by_rule", name
    assert run.call("shop.order", {"id": "01"}).result["rows"] == [[1]]
    assert run.call("shop.day", {"day": "2027-01-04"}).result["rows"] == [[1]]


@only(M)
def test_parameters_that_name_no_resource_may_have_any_spelling(start):
    names = [f"p{number}" for number in range(12)]
    text = f"SELECT :id, {', '.join(f':{name}' for name in names)}"
    run = start(ANYTHING, f'{{echo: {{sql: "{text}", resources: ["order:{{id}}"]}}}}')
    assert run.call("shop.echo", {"id": 1, **dict.fromkeys(names, "é")}).status == "done"


@only(S)
def test_a_list_written_as_text_is_refused_in_a_list(db, start):
    run = start(ANYTHING, "prune: {sql: 'DELETE FROM orders WHERE customer NOT IN (:keep)'}")
    for text in (
        '["c-1"]',
        " [1, 2] ",
        "[]",
        "['a']",
        "[a, b]",
        "(1, 2)",
        "'a','b'",
        "1,2",
        "{a,b}",
    ):
        for keep in (text, [text]):
            assert "real list" in run.call("shop.prune", {"keep": keep}).message, keep
        assert sql(run, "DELETE FROM orders WHERE id NOT IN (?)", [text]).status == "denied"
    for value in ("[urgent]", "Smith, John", "(none)", ["[1]", "[2]"]):
        assert query(run, "SELECT id FROM orders WHERE note IN (?)", [value]).status == "done"
    assert query(run, "SELECT id FROM orders WHERE note = ?", ["[1]"]).status == "done"
    assert "real list" in run.call("shop.prune", {"keep": "c-1, c-2"}).message
    assert query(run, "SELECT id FROM orders WHERE note NOT IN (?)", [["a, b"]]).status == "done"
    assert run.call("shop.prune", {"keep": "c-1"}).result["changed"] == 1


@only(S)
@pytest.mark.parametrize(
    ("rest", "value", "ids"),
    [
        ("WHERE total * 2 > :v", 25, [2]),
        ("WHERE :v < total + 0", 12.5, [2]),
        ("WHERE id + 1 IN (:v)", 2, [1]),
        ("WHERE abs(id) BETWEEN :v AND :v", 2, [2]),
        ("GROUP BY customer HAVING count(*) >= :v", 2, [1]),
        ("GROUP BY id HAVING max(id) = :v", 3, [3]),
        ("WHERE coalesce(total, 0) = :v", 30, [2]),
        ("WHERE (SELECT count(*) FROM users) = :v AND id = 1", 2, [1]),
        ("WHERE twice = :v", 4, [2]),
        ("WHERE min(id, :v) = 1", 2, [1]),
        ("WHERE strftime('%Y', placed) = :v", 2027, [1, 2, 3]),
        ("WHERE substr(customer, 3) = :v", 2, [3]),
        ("WHERE date(placed) < :v", 2028, [1, 2, 3]),
        ("WHERE note = :v", 7, []),
        ("WHERE lower(note) = :v", 7, []),
    ],
)
def test_sqlite_compares_a_number_and_its_text_alike(db, start, rest, value, ids):
    db.run("UPDATE orders SET note = '07'")
    text = f"SELECT id, id * 2 AS twice FROM orders {rest}"
    run = start(ANYTHING, json.dumps({"find": {"sql": text}}))
    for given in ({"v": value}, {"v": str(value)}):
        for outcome in (run.call("shop.find", given), query(run, text, given)):
            assert [row[0] for row in outcome.result["rows"]] == ids, given


@only(S)
def test_sqlite_never_guesses_whether_digits_are_text_or_a_number(start):
    run, having = start(ANYTHING), "SELECT id FROM orders GROUP BY id HAVING"
    assert "as a number or as text" in query(run, f"{having} max(placed) < ?", ["2028"]).message
    for rest, value in ("max(placed) < CAST(? AS TEXT)", "2028"), ("max(id) < ?", 10):
        assert query(run, f"{having} {rest}", [value]).result["rows"] == [[1], [2], [3]]


@only(S)
def test_sqlite_adds_a_column_without_a_type_and_stores_text_as_text(db, start):
    run = start(WITH_DDL)
    for column in ("b", 'COLUMN "c d"'):
        assert sql(run, f"ALTER TABLE secrets ADD {column}").status == "done"
    assert sql(run, "UPDATE secrets SET b = ?", ["1"]).status == "done"
    assert db.run("SELECT b FROM secrets") == [("1",)]


@only(M)
def test_a_declared_statement_never_reads_text_as_the_number_at_its_start(db, start):
    run = start(
        ANYTHING,
        """
        drop: {sql: "DELETE FROM orders WHERE id = :id"}
        order: {sql: "SELECT id FROM orders WHERE id IN (:id)"}
        day: {sql: "SELECT id FROM orders WHERE placed = :id"}
        find: {sql: "SELECT id FROM orders WHERE id = :id OR customer = :id"}
        note: {sql: "SELECT id FROM orders WHERE note = :id"}
        """,
    )
    misread = [("drop", "2abc"), ("drop", "2号"), ("order", [1, " 2x"]), ("day", "2027-01-05x")]
    for name, id in misread:
        assert run.call(f"shop.{name}", {"id": id}).reason == "invalid_arguments", id
    for name, id in (("order", "2"), ("day", "2027-01-05"), ("note", "50% off")):
        assert run.call(f"shop.{name}", {"id": id}).result["rows"] == [[2]]
    assert run.call("shop.find", {"id": "c-2"}).result["rows"] == [[3]]
