"""Parameters and results keep their values, and a deny holds for each spelling of a value."""

from decimal import Decimal

from tests.sql.support import ANYTHING, M, P, S, deny, only, query, sql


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
