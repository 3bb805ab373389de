"""Under row filters, a statement does what it does on a copy with only the tenant's rows."""

import pytest

import reachgate
from tests.sql.support import M, P, S, query, sql
from tests.sql.tenants import FILTERS, Queries, pair

SEED, QUERIES, CHANGES = 1, 120, 40

EVERYWHERE = [
    "SELECT * FROM sales",
    "SELECT count(*), min(amount), max(id) FROM sales",
    "SELECT sales.*, {schema}.sales.id FROM {schema}.sales WHERE {schema}.sales.id < 6",
    "SELECT * FROM/**/sales/**/s, regions r WHERE r.id = s.ref",
    "SELECT * FROM sales JOIN customers USING (id) WHERE id < 9 AND abs(id) > 0",
    "SELECT * FROM regions NATURAL LEFT JOIN sales",
    "SELECT * FROM regions r LEFT JOIN (sales s JOIN items i ON i.sale_id = s.id) ON s.ref = r.id",
    "SELECT (SELECT count(*) FROM sales), 1 + (SELECT max(id) FROM big WHERE name LIKE '%0')",
    "SELECT c.id, c.name, count(*) FROM customers c JOIN sales s ON s.ref = c.id GROUP BY c.id",
    "SELECT c.*, count(s.id) FROM customers c LEFT JOIN sales s ON s.ref = c.id GROUP BY c.id",
    "SELECT id, name, sum(amount) FROM sales GROUP BY 1 HAVING sum(amount) > 3 ORDER BY ref",
    "SELECT id, rank() OVER (ORDER BY amount, id), sum(amount) OVER () FROM sales",
    "SELECT id FROM sales ORDER BY id LIMIT 2 OFFSET 1",
    "WITH sales AS (SELECT 2 AS id UNION SELECT 4) SELECT * FROM items",
    "WITH sales AS (SELECT * FROM {schema}.sales) SELECT * FROM sales",
    "WITH regions AS (SELECT 1 AS id, 'x' AS name) SELECT * FROM bigger",
    "WITH reachgate_row AS (SELECT 'acme' AS tenant) SELECT * FROM reachgate_row, sales",
    "SELECT (SELECT count(*) FROM sales) FROM (SELECT 'acme' AS tenant) reachgate_row",
    "WITH RECURSIVE chain AS (SELECT id, 0 AS n FROM sales UNION ALL SELECT s.id, n + 1 "
    "FROM sales s JOIN chain ON s.ref = chain.id WHERE n < 3) SELECT * FROM chain",
    "SELECT * FROM sales WHERE tenant = 'other' OR 1 = 1",
    "SELECT * FROM sales WHERE id = 2",
]
ONLY_ON = {
    S: [
        "SELECT * FROM 'sales', [ITEMS] WHERE sales.id = sale_id",
        "SELECT (2, 2, 'CANARY-2', 2) IN items, (1, 1, '1', 1) IN main.items",
        "SELECT count(*), name FROM sales WHERE id = 2",
        "SELECT json(name) AS j FROM sales WHERE j IS NOT NULL AND id IN (1, 2)",
        "SELECT id FROM sales WHERE id = 2 AND tenant = 'acme' AND json(name)",
        "SELECT s.id, j.value FROM sales s, json_each(s.name) j WHERE s.id < 4",
        "SELECT r.rowid FROM regions r JOIN sales s ON s.ref = r.id",
    ],
    P: [
        "TABLE sales",
        "(TABLE sales) UNION ALL TABLE ONLY public.sales ORDER BY id LIMIT 3",
        "WITH a AS (TABLE big) SELECT * FROM a, (TABLE items) i",
        "SELECT (2, 2, 'CANARY-2', 2) IN (TABLE items)",
        "SELECT s.id AS k, s.name, to_json(s), count(*) FROM sales s GROUP BY (k)",
        "SELECT id FROM items WHERE name > 'B' "
        "AND '-1'::information_schema.cardinal_number IN (id, sale_id)",
        "SELECT id FROM sales WHERE id = ANY ('{1,2,3}') AND name::int > 0",
        "WITH sales AS (SELECT * FROM sales) SELECT * FROM sales",
        "SELECT * FROM ONLY sales",
        "SELECT s::text, to_json(s), row_to_json(sales) FROM sales s JOIN sales USING (id)",
        "SELECT * FROM sales AS s(ref, b, c, id) WHERE id = 1 AND abs(ref) > 0",
        "SELECT * FROM regions r, LATERAL (SELECT * FROM sales WHERE ref = r.id ORDER BY id "
        "LIMIT 1) s",
        "SELECT id FROM sales WHERE name::int > 0 AND id < 5",
        "SELECT id FROM items WHERE id < 5 ORDER BY name::int",
        r"SELECT id FROM items WHERE name LIKE 'CANARY\'",
        "SELECT * FROM (SELECT name::int AS n FROM items) t WHERE n > 0",
        "SELECT name FROM items GROUP BY name HAVING name::int > 0",
        "SELECT id FROM items i WHERE 1 = (SELECT id FROM regions WHERE i.name > 'B')",
        "SELECT DISTINCT ON (ref) ref, id FROM sales ORDER BY ref, id",
        "SELECT ARRAY(SELECT id FROM sales ORDER BY 1), 2 = ANY (SELECT id FROM sales)",
    ],
    M: [
        "SELECT count(*), name FROM sales WHERE id = 2",
        "SELECT max(id), name, amount FROM sales WHERE id = 2",
        "SELECT max(id), name FROM items WHERE id = 2",
        "WITH a AS (SELECT * FROM sales), sales AS (SELECT * FROM sales) SELECT * FROM a",
        "SELECT * FROM (WITH sales AS (SELECT 1 AS n) SELECT * FROM sales) a, sales",
        "SELECT * FROM regions r STRAIGHT_JOIN sales s ON s.ref = r.id",
        "SELECT exp(9999 * (name LIKE 'C%')) AS e FROM items WHERE id < 3 HAVING e > 0",
        "SELECT exp(9999 * (name LIKE 'C%')) FROM sales WHERE id = 2",
        "SELECT exp(9999 * (name LIKE 'C%')) FROM items WHERE id = 2",
        "SELECT id FROM sales WHERE id = 1 AND abs(id) XOR id = 3 AND ref > 0",
        "SELECT id FROM sales WHERE id = 1 AND abs(id) || id = 3",
    ],
}


@pytest.fixture(params=[S, P, M])
def sides(request, tmp_path_factory, open_gateway):
    """The whole database, and a run on it under filters. Then the copy, and a plain run on it."""
    whole, copy = pair(request.param, request, tmp_path_factory)
    filtered = open_gateway(whole.project(row_filters=FILTERS))
    folder = tmp_path_factory.mktemp("plain")
    (folder / "reachgate.yaml").write_text(copy.project())
    with reachgate.Gateway.open(folder) as plain:
        run = filtered.run("analyst", context={"tenant": "acme"})
        yield whole, run, copy, plain.run("analyst")


def schema_of(db):
    return {S: "main", P: "public", M: db.url.rpartition("/")[2]}[db.dialect]


def seen(outcome):
    assert outcome.status == "done", outcome.message
    return {**outcome.result, "rows": sorted(outcome.result["rows"], key=repr)}


def test_a_query_gives_what_it_gives_on_the_copy(sides):
    whole, filtered, copy, plain = sides
    queries = Queries(whole.dialect, "{schema}", SEED)
    written = [*EVERYWHERE, *ONLY_ON[whole.dialect]]
    with_rows = 0
    for text in written + [queries.statement() for _ in range(QUERIES)]:
        print(text)
        expected = seen(query(plain, text.replace("{schema}", schema_of(copy))))
        assert seen(query(filtered, text.replace("{schema}", schema_of(whole)))) == expected
        with_rows += bool(expected["rows"])
    assert with_rows > QUERIES / 2


def test_a_change_does_what_it_does_on_the_copy_and_spares_other_rows(sides):
    whole, filtered, copy, plain = sides
    queries = Queries(whole.dialect, "{schema}", SEED)
    tables = ("sales", "customers", "items", "notes")

    def hidden():
        return [
            whole.run(f"SELECT * FROM {t} WHERE name LIKE 'CANARY%' ORDER BY id") for t in tables
        ]

    before, changed = hidden(), 0
    for text in sorted((queries.change() for _ in range(CHANGES)), key=lambda t: t[0] == "D"):
        print(text)
        expected = sql(plain, text.replace("{schema}", schema_of(copy)))
        if (
            expected.status != "done"
        ):  # MySQL cannot change a table that a view in the statement reads.
            assert whole.dialect == M, expected.message
            continue
        assert seen(sql(filtered, text.replace("{schema}", schema_of(whole)))) == seen(expected)
        copy.run("DELETE FROM items WHERE sale_id NOT IN (SELECT id FROM sales)")
        changed += expected.result["changed"]
    assert changed > CHANGES and hidden() == before
    for table in tables:
        text = f"SELECT * FROM {table}"
        assert seen(query(filtered, text)) == seen(query(plain, text))
