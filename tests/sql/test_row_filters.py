"""Row filters: writes, what cannot be filtered, mistakes in a filter, and indexes."""

import pytest

import reachgate
from tests.databases import PASSWORD
from tests.sql.support import ANYTHING, WITH_DDL, M, P, S, only, query, sql
from tests.sql.tenants import FILTERS, Queries, fill

CACHED = "  limits: [{operation: shop.mine, budget: 5/month, on_exceeded: cache}]\n"
ACME = {"tenant": "acme"}
SALES = {"sales": "tenant = :tenant"}
ADD = "INSERT INTO sales (id, tenant, name) "


@pytest.fixture
def acme(db, start):
    """acme(policies, operations, **config) is a run for that tenant."""
    fill(db)

    def acme(*arguments, row_filters=FILTERS, **config):
        return start(*arguments, context=ACME, row_filters=row_filters, **config)

    return acme


def rows(run, text, params=None):
    outcome = query(run, text, params)
    assert outcome.status == "done", (text, outcome.message)
    return outcome.result["rows"]


def changed(run, text, params=None):
    outcome = sql(run, text, params)
    assert outcome.status == "done", (text, outcome.message)
    return outcome.result["changed"]


def refuses(run, text, because):
    outcome = sql(run, text)
    assert outcome.status == "denied" and because in outcome.message, (text, outcome)
    assert "CANARY" not in outcome.message


def test_inserts_stay_within_the_filter(db, acme):
    run = acme()
    added = sql(run, ADD + "VALUES (?, ?, 'a'), (21, 'acme', 'b');", [20, "acme"]).result
    assert added == {"columns": [], "rows": [], "truncated": False, "changed": 2}
    returned = sql(run, ADD + "VALUES (22, lower('ACME'), 'c') RETURNING name").result
    assert (returned["columns"], returned["rows"]) == (["name"], [["c"]])
    assert changed(run, ADD + "SELECT id + 100, tenant, NULL FROM sales WHERE id < 4") == 2
    assert changed(run, "INSERT INTO items VALUES (20, 21, 'x', 1)") == 1
    before = db.run("SELECT count(*) FROM sales"), db.run("SELECT count(*) FROM items")
    for text in (
        ADD + "VALUES (30, 'acme', 'd'), (31, 'other', 'e')",
        ADD + "SELECT id + 200, 'other', NULL FROM sales",
        ADD + "SELECT id + 200, CASE WHEN id = 11 THEN 'x' ELSE tenant END, NULL FROM sales",
        "INSERT INTO items VALUES (30, 2, 'x', 1)",
        "INSERT INTO items (id) VALUES (30)",
    ):
        refuses(run, text, "within its row filter")
    assert (db.run("SELECT count(*) FROM sales"), db.run("SELECT count(*) FROM items")) == before


def test_a_key_tells_nothing_of_what_another_tenant_holds(db, acme):
    run = acme()
    ignoring = (
        "INSERT IGNORE" + ADD[6:] + "{}" if db.dialect == M else ADD + "{} ON CONFLICT DO NOTHING"
    )
    for form in (ADD + "{}", ignoring):
        for tenant in ("'other'", "lower('OTHER')"):
            hit, miss = (
                sql(run, form.format(f"VALUES (40, {tenant}, '{name}')"))
                for name in ("CANARY-2", "x")
            )
            assert (hit.status, hit.message) == ("denied", miss.message)
    own = sql(run, ADD + "VALUES (40, 'acme', '10')")
    assert own.status == "failed" and own.message.lower().count("uplicate") + own.message.count(
        "UNIQUE"
    )
    assert changed(run, ignoring.format("VALUES (40, 'acme', '10'), (41, 'acme', 'new')")) == 1
    assert "nmae" in sql(run, "INSERT INTO sales (id, nmae) VALUES (1, 2)").message


def test_updates_and_deletes_reach_only_rows_within_the_filter(db, acme):
    run = acme()
    hidden = db.run("SELECT * FROM sales WHERE tenant = 'other' ORDER BY id")
    assert changed(run, "UPDATE sales AS s SET amount = 0 WHERE s.id = 2 OR id = ?", [3]) == 1
    assert sql(run, "DELETE FROM sales WHERE id < 3 RETURNING id").result["rows"] == [[1]]
    for text in ("'other'", "NULL WHERE id = 3", "'other', name = 'CANARY-2' WHERE id = 3"):
        refuses(run, f"UPDATE sales SET amount = 1, TENANT = {text}", "within its row filter")
    refuses(run, "UPDATE items SET sale_id = sale_id + 1", "within its row filter")
    assert changed(run, "UPDATE sales SET tenant = 'acme', amount = 2") == 5
    assert changed(run, "UPDATE items SET sale_id = 5 WHERE sale_id = 3") == 2
    if db.dialect == M:  # A comparison of text with a number fails on the first canary.
        assert changed(run, "UPDATE sales SET amount = 1 WHERE id IN (2, 3) AND name = 30") == 1
        assert changed(run, "INSERT INTO notes SELECT id, name FROM sales WHERE name = 30") == 1
        assert changed(run, "UPDATE sales SET amount = 1 ORDER BY id DESC LIMIT 1") == 1
        assert changed(run, "UPDATE regions r JOIN sales s ON s.id = r.id SET r.name = s.name") == 1
        refuses(run, "UPDATE sales s JOIN regions r ON s.ref = r.id SET amount = 1", "subquery")
        refuses(run, "DELETE s FROM sales s JOIN regions r ON s.ref = r.id", "subquery")
    else:
        refuses(run, "UPDATE sales SET (amount, tenant) = (1, 'x')", "within its row filter")
        joined = "UPDATE sales AS s SET amount = c.id FROM customers c WHERE c.id = s.id"
        assert changed(run, joined) == 3
    assert len(sql(run, "DELETE FROM sales RETURNING id").result["rows"]) == 5
    assert db.run("SELECT * FROM sales ORDER BY id") == hidden


def test_no_condition_fails_on_a_hidden_row(db, acme):
    """An index that covers a condition lets the database test it before it reads the row."""
    failing = Queries(db.dialect, "", 0).failing("items")
    run = acme(row_filters={"items": "sale_id % 2 = 1"})
    item = f"(SELECT {failing} FROM items i WHERE i.id = 1)"
    some = f"SELECT (id < 0) = SOME (SELECT {failing} FROM items WHERE ref = 2) FROM regions"
    by_text = f"SELECT {item} FROM items WHERE ref = 2 AND `{item}`"
    for text in (
        by_text if db.dialect == S else some,
        f"SELECT (id > 0) IN (SELECT {failing} FROM items WHERE ref = 2) FROM regions WHERE id = 1",
        f"SELECT id FROM items WHERE ref = 2 AND {failing}",
        f"UPDATE items SET id = id WHERE ref = 2 AND {failing}",
        f"DELETE FROM items WHERE ref = 2 AND {failing}",
    ):
        outcome = sql(run, text)
        assert outcome.status == "done", (text, outcome.message)


@only(S)
def test_the_work_of_filtering_is_bounded(acme):
    run, many = acme(), " UNION ALL ".join(["SELECT id FROM sales"] * 200)
    assert rows(run, f"SELECT count(*) FROM ({many})") == [[1200]]
    refuses(run, f"{many} WHERE id IN ({', '.join(['1'] * 4000)})", "Split it")


def test_an_upsert_never_overwrites_a_hidden_row(db, acme):
    run, values = acme(), "VALUES (2, 'acme', 'x'), (3, 'acme', 'y'), (50, 'acme', 'z')"
    if db.dialect == M:
        refuses(run, f"{ADD}{values} ON DUPLICATE KEY UPDATE name = 'x'", "could overwrite")
    else:
        upsert = f"{ADD}{values} ON CONFLICT (id) DO UPDATE SET "
        result = sql(run, upsert + "name = excluded.name RETURNING id").result
        assert (result["rows"], result["changed"]) == ([[3], [50]], 2)
        assert changed(run, upsert + "amount = 1 WHERE sales.id < 9 OR sales.id = 2") == 1
        refuses(run, upsert + "tenant = excluded.tenant", "cannot set it")
    for text in {
        S: [f"REPLACE{ADD[6:]}{values}", "UPDATE OR REPLACE sales SET id = 2 WHERE id = 1"],
        M: [f"REPLACE{ADD[6:]}{values}"],
        P: ["MERGE INTO sales USING regions r ON r.id = sales.id WHEN MATCHED THEN DELETE"],
    }[db.dialect]:
        refuses(run, text, "could overwrite")
    assert db.run("SELECT name FROM sales WHERE id = 2") == [("CANARY-2",)]


def test_what_cannot_be_filtered_is_refused(db, acme):
    db.run(
        "CREATE TABLE shops (id int PRIMARY KEY)",
        "CREATE TABLE tills (shop int, tenant varchar(9), "
        "FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE)",
        *{
            S: [
                "CREATE TRIGGER t AFTER INSERT ON notes BEGIN DELETE FROM sales; END",
                "CREATE VIRTUAL TABLE found USING fts5 (name, content = 'sales')",
                "CREATE TABLE seats (id int PRIMARY KEY ON CONFLICT REPLACE, tenant text)",
            ],
            P: [
                "CREATE FUNCTION n() RETURNS int LANGUAGE sql AS 'SELECT count(*) FROM big'",
                "CREATE RULE t AS ON INSERT TO notes DO ALSO DELETE FROM sales",
                "CREATE MATERIALIZED VIEW kept AS SELECT * FROM sales",
                "CREATE VIEW facts AS SELECT most_common_vals::text FROM pg_stats",
                "CREATE TABLE seats (id int, tenant text)",
            ],
            M: [
                "CREATE FUNCTION n() RETURNS int RETURN (SELECT count(*) FROM big)",
                "CREATE TRIGGER t AFTER INSERT ON notes FOR EACH ROW DELETE FROM sales",
                "CREATE TABLE seats (id int, tenant text) ENGINE = MyISAM",
            ],
        }[db.dialect],
        *(["CREATE VIEW counted AS SELECT n() AS n"] if db.dialect != S else []),
    )
    filters = {**SALES, "tills": "tenant = :tenant", "seats": "tenant = :tenant"}
    filters["items"] = "ref IN (SELECT id FROM regions WHERE name = :tenant)"
    run = acme(WITH_DDL, row_filters=filters, functions=["n", "query_to_xml"])
    functions = {"SELECT n()": "inside it", "SELECT * FROM counted": "inside it"}
    for text, because in {
        "EXPLAIN SELECT * FROM big": "EXPLAIN",
        "INSERT INTO notes VALUES (1, 'x')": "trigger",
        "DELETE FROM shops": "cascade",
        "INSERT INTO regions VALUES (9, 'acme')": "A row filter reads regions",
        "UPDATE big SET name = 'x'": "cannot confine",
        "DROP TABLE sales": "definition",
        "ALTER TABLE sales RENAME TO mine": "definition",
        "CREATE UNIQUE INDEX one ON sales (ref)": "definition",
        "CREATE TABLE mine AS SELECT * FROM bigger": "definition",
        **{
            S: {
                "SELECT rowid FROM found WHERE found MATCH 'CANARY'": "can show rows of sales",
                "SELECT * FROM found_data": "can show rows of sales",
                "SELECT rowid FROM sales": "Use its key",
                "SELECT * FROM sales INDEXED BY sales_by_ref": "index hint",
                "INSERT INTO seats VALUES (1, 'acme')": "conflict rule",
            },
            P: {
                **functions,
                "TRUNCATE sales": "definition",
                "SELECT * FROM kept": "can show rows of sales",
                "SELECT * FROM facts": "pg_stats",
                "SELECT query_to_xml('TABLE sales', true, true, '')": "inside it",
                "SELECT * FROM sales TABLESAMPLE SYSTEM (50)": "a sample",
                f"WITH a AS ({ADD}VALUES (77, 'other', 'x')) SELECT 1": "outside a CTE",
            },
            M: {
                **functions,
                "TRUNCATE sales": "definition",
                "WITH SALES AS (SELECT 1) SELECT * FROM sales": "CTE",
                "WITH RECURSIVE a AS (SELECT * FROM sales), sales AS (SELECT 1) "
                "SELECT * FROM a": "CTE",
                "WITH sales AS (SELECT 1), a AS (WITH b AS (SELECT * FROM sales) SELECT * FROM b) "
                "SELECT * FROM a": "CTE",
                "SELECT * FROM sales USE INDEX (sales_by_ref)": "index hint",
                "INSERT INTO seats VALUES (1, 'other')": "could not undo",
            },
        }[db.dialect],
    }.items():
        refuses(run, text, because)
    assert db.run("SELECT count(*) FROM sales") == [(12,)]
    assert rows(run, "EXPLAIN SELECT * FROM regions")
    assert sql(run, "CREATE TABLE mine (id int)").status == "done"


def test_a_trigger_that_keeps_to_its_row_still_runs(db, acme):
    copy = "INSERT INTO notes VALUES (NEW.id, NEW.name)"
    moves = "AFTER UPDATE OF ref ON sales BEGIN UPDATE sales SET tenant = 'x'; END"
    db.run(
        *{
            S: [
                f"CREATE TRIGGER a AFTER INSERT ON sales BEGIN {copy}; END",
                f"CREATE TRIGGER b {moves}",
            ],
            M: [
                f"CREATE TRIGGER a AFTER INSERT ON sales FOR EACH ROW {copy}",
                "CREATE TRIGGER b BEFORE UPDATE ON sales FOR EACH ROW SET NEW.tenant = 'x'",
            ],
            P: [
                "CREATE FUNCTION a() RETURNS trigger LANGUAGE plpgsql "
                f"AS $$BEGIN {copy}; RETURN NEW; END$$",
                "CREATE FUNCTION b() RETURNS trigger LANGUAGE plpgsql "
                "AS $$BEGIN NEW.tenant := 'x'; RETURN NEW; END$$",
                "CREATE TRIGGER a AFTER INSERT ON sales FOR EACH ROW EXECUTE FUNCTION a()",
                "CREATE TRIGGER b BEFORE UPDATE ON sales FOR EACH ROW EXECUTE FUNCTION b()",
            ],
        }[db.dialect]
    )
    run = acme()
    assert changed(run, ADD + "VALUES (20, 'acme', 'x')") == 1
    assert db.run("SELECT * FROM notes") == [(20, "x")]
    refuses(run, "UPDATE sales SET ref = 1", "filter")


@only(P)
def test_partitions_children_and_changes_inside_a_cte(db, acme):
    db.run(
        "CREATE TABLE events (tenant text, n int) PARTITION BY RANGE (n)",
        "CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (9)",
        "INSERT INTO events VALUES ('acme', 1), ('other', 2)",
        "CREATE TABLE private (tenant text) INHERITS (notes)",
        "CREATE TABLE open () INHERITS (notes)",
        "CREATE MATERIALIZED VIEW kept AS SELECT * FROM sales",
    )
    names = ("sales", "public.events", "private", "kept")
    run = acme(row_filters=dict.fromkeys(names, "tenant = :tenant"))
    assert rows(run, "SELECT n FROM early") == rows(run, "SELECT n FROM events") == [[1]]
    assert rows(run, "SELECT DISTINCT tenant FROM kept") == [["acme"]]
    assert rows(run, "SELECT * FROM open") == []
    refuses(run, "SELECT * FROM notes", "can show rows of private")
    refuses(run, "DELETE FROM notes", "private")
    refuses(run, "INSERT INTO early VALUES ('other', 3)", "within its row filter")
    assert changed(run, "INSERT INTO events AS e (tenant, n) VALUES ('acme', 3)") == 1
    gone = "WITH gone AS (DELETE FROM early RETURNING n) SELECT sum(n) FROM gone"
    assert sql(run, gone).result["rows"] == [[4]]
    assert sql(run, "SELECT count(*) FROM (SELECT * FROM sales FOR UPDATE) s").result["rows"] == [
        [6]
    ]


def test_values_come_from_the_run_and_are_bound(db, open_gateway):
    fill(db)
    filters = {
        "sales": "tenant = :tenant AND name NOT LIKE '%x'",
        "customers": "name = :user.id OR name IN (:user.groups)",
        "items": "sale_id = :context.account.id",
    }
    operations = "mine: {sql: 'SELECT count(*) FROM sales WHERE id < :below'}"
    gateway = open_gateway(db.project(ANYTHING, operations, row_filters=filters) + CACHED)

    def run(tenant, user="10", account=3):
        context = {"tenant": tenant, "account": {"id": account}}
        return gateway.run("analyst", context=context, user=user)

    for tenant, count in (("acme", 3), ("other", 2), (0, 0), ("' OR ''='", 0), ("\\", 0)):
        assert run(tenant).call("shop.mine", {"below": 6}).result["rows"] == [[count]]
    assert rows(run("acme"), "SELECT id FROM customers") == [[1]]
    member = run("acme", {"id": "10", "groups": ["30", "40"]})
    assert rows(member, "SELECT id FROM customers ORDER BY id") == [[1], [3], [4]]
    for account in (3, "3"):
        assert rows(run("acme", account=account), "SELECT DISTINCT sale_id FROM items") == [[3]]
        for written in (3, "3"):
            added = "INSERT INTO items (id, sale_id) SELECT max(id) + 100, ? FROM items"
            assert changed(run("acme", account=account), added, [written]) == 1
    if db.dialect != S:
        assert query(run("acme", account="3f2a"), "SELECT * FROM items").status == "denied"
    assert run("other").call("shop.mine", {"below": 6}).result["rows"] == [[2]]  # From the cache.
    for other in (run("third"), run("other", "20")):
        assert other.call("shop.mine", {"below": 6}).status == "denied"
    spoofed = rows(
        run("acme"), "SELECT count(*) FROM sales WHERE tenant = :tenant", {"tenant": "other"}
    )
    assert spoofed == [[0]]
    for lacking, name in ((run(None), "context.tenant"), (run("acme", None), "user.id")):
        refuses(lacking, "SELECT * FROM sales", name)


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"sale": "tenant = :tenant"}, 'no such table. Did you mean "sales"?'),
        ({"sales": "tenat = :tenant"}, "tenat"),
    ],
)
def test_a_filter_with_a_wrong_name_refuses_and_is_reported(acme, cli, filters, message):
    run = acme(row_filters=filters)
    outcome = query(run, "SELECT (SELECT max(name) FROM sales) FROM (SELECT 'acme' AS tenat) t")
    assert (outcome.status, outcome.reason) == ("denied", "disabled")
    assert message in outcome.message and message in " ".join(cli("doctor").output.split())


@only(S)
@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"sales": "tenant = "}, "syntax"),
        ({"sales": "tenant = :tenant) OR (1 = 1"}, "syntax"),
        ({"sales": "tenant = :tenant ORDER BY 1"}, "one condition"),
        ({"sales": "tenant = :tenant UNION SELECT 1"}, "one condition"),
        ({"sales": ":tenant = :tenant"}, "names no column"),
        ({"sales": "tenant = ':tenant'"}, "without quotes"),
        ({"sales": "tenant = ?"}, ":user.id"),
        ({"sales": "tenant = :user.name"}, "user.email"),
        ({"sales": "tenant = '${env:TENANT}'"}, "from the run"),
        ({"sales_*": "tenant = :tenant"}, "one table"),
        ({"sales": "a = 1", "SALES": "b = 1"}, "another filter"),
        ({"a": "id IN (SELECT id FROM b)", "b": "id IN (SELECT id FROM a)"}, "read each other"),
    ],
)
def test_a_filter_that_cannot_work_fails_to_load(start, filters, message):
    with pytest.raises(reachgate.ReachgateError, match=message):
        start(row_filters=filters)


def test_queries_and_changes_still_use_indexes(db, acme):
    """The filter fails on one of the tenant's rows, which only a scan of the table would reach."""
    numbers = ", ".join(f"({i}, 'acme', {i}, 1)" for i in range(100, 3100))
    db.run(f"INSERT INTO sales (id, tenant, ref, amount) VALUES {numbers}")
    db.run("UPDATE sales SET amount = -1 WHERE id = 2000")
    db.run("ANALYZE TABLE sales" if db.dialect == M else "ANALYZE")
    trap = {
        S: "json(CASE WHEN amount < 0 THEN 'x' ELSE 1 END)",
        P: "sqrt(amount) >= 0",
        M: "exp(9999 * (amount < 0)) > 0",
    }[db.dialect]
    run = acme(row_filters={"sales": f"{trap} AND lower(tenant) = :tenant"})
    assert query(run, "SELECT sum(amount) FROM sales").status == "failed"
    for text in (
        "SELECT upper(name), amount / 2 FROM sales WHERE id = 3",
        "SELECT * FROM sales s WHERE s.id IN (1, 2, 3) AND abs(amount) + 1 > 0",
        "SELECT ref, sum(amount) FROM sales WHERE ref BETWEEN 1 AND 5 GROUP BY ref",
        "SELECT r.name, sum(amount) FROM regions r JOIN sales s ON s.id = r.id WHERE r.id = 3 "
        "GROUP BY r.name",
        "SELECT id FROM sales WHERE id < 1000 ORDER BY id LIMIT 3",
        "SELECT id FROM big WHERE id < 12",
    ):
        assert rows(run, text), text
    if db.dialect != M:
        inner = "SELECT sum(amount) FROM sales s WHERE s.ref = r.id AND abs(s.amount) > 0"
        assert rows(run, f"SELECT ({inner}) FROM regions r")
    assert changed(run, "UPDATE sales SET name = 'x' WHERE id = ? AND abs(amount) >= 0", [3]) == 1
    assert changed(run, "DELETE FROM sales WHERE ref = 200") == 1


@only(S)
def test_removing_or_changing_a_filter_widens_reach(db, write, cli, folder, tmp_path):
    (old := tmp_path / "old").mkdir()
    (old / "reachgate.yaml").write_text(db.project(row_filters=FILTERS))
    for filters in ({}, SALES, {**FILTERS, "sales": "tenant != :tenant"}):
        write(db.project(row_filters=filters))
        shown = cli("diff", old, folder, "--fail-on-widen")
        assert shown.exit_code == 1 and "config.row_filters" in shown.output, shown.output
    write(db.project())
    first = cli("diff", folder, old, "--fail-on-widen")
    assert first.exit_code == 0 and "row_filters" in first.output, first.output


@only(S)
def test_no_name_in_the_statement_changes_what_a_filter_means(acme):
    run = acme(row_filters={"sales": "(tenant = :tenant) = TRUE"})
    assert rows(run, "SELECT count(*) FROM sales") == [[6]]
    for name in ('"true"', "'TRUE'", "[true]", "true"):
        text = f"SELECT 0 AS {name} WHERE EXISTS (SELECT 1 FROM sales WHERE tenant = 'other')"
        assert query(run, text).status == "denied"


@only(P, M)
def test_a_role_needs_only_the_columns_that_are_used(db, acme):
    name = "few_" + db.url.rpartition("/")[2]
    role = name if db.dialect == P else f"{name}@'127.0.0.1'"
    create = "ROLE {} LOGIN PASSWORD '{}'" if db.dialect == P else "USER {} IDENTIFIED BY '{}'"
    db.run(
        f"CREATE {create.format(role, PASSWORD)}", f"GRANT SELECT (id, tenant) ON sales TO {role}"
    )
    run = acme(row_filters=SALES, url=db.url.replace("tester:", f"{name}:"))
    assert rows(run, "SELECT count(*) FROM sales") == [[6]]
    assert rows(run, "SELECT id FROM sales WHERE abs(id) < 3") == [[1]]


def described(run):
    return {table["name"] for table in run.call("shop.describe", {}).result["tables"]}


def test_a_table_that_lacks_its_filter_is_refused_unless_it_is_shared(db, acme, cli):
    run = acme()
    assert cli("doctor").exit_code == 0
    db.run(
        "CREATE TABLE invoices (id int, TENANT varchar(9))",
        "CREATE TABLE refunds (of_sale int, FOREIGN KEY (of_sale) REFERENCES sales (id))",
        "CREATE VIEW billed AS SELECT id FROM invoices",
    )
    for text in (
        "SELECT count(*) FROM invoices",
        "SELECT * FROM billed",
        "SELECT id FROM sales WHERE id IN (SELECT of_sale FROM refunds)",
        "INSERT INTO invoices VALUES (1, 'other')",
        "DELETE FROM invoices",
    ):
        refuses(run, text, "list it in shared_tables")
    assert rows(run, "SELECT count(*) FROM regions") == [[4]]
    assert described(run) & {"invoices", "refunds", "billed", "big"} == {"big"}
    report = cli("doctor")
    assert report.exit_code == 1 and "invoices has the column tenant" in report.output
    run = acme(shared_tables=["invoices", "refunds"])
    assert rows(run, "SELECT * FROM billed, refunds") == []
    assert cli("doctor").exit_code == 0


@only(S)
def test_only_a_column_that_tells_whose_a_row_is_needs_a_filter(db, acme):
    db.run(
        "CREATE TABLE log (tenant text)",
        "CREATE VIEW own_log AS SELECT * FROM log",
        "CREATE TRIGGER t AFTER UPDATE ON sales BEGIN INSERT INTO log VALUES (NEW.tenant); END",
    )
    own = {"sales": "tenant = :tenant AND name != 'x'", "own_log": "tenant = :tenant"}
    run = acme(row_filters={**own, "users": "id = :tenant"})
    assert rows(run, "SELECT count(*) FROM regions") == [[4]]
    assert changed(run, "UPDATE sales SET ref = 1 WHERE id = 1") == 1
    assert rows(run, "SELECT * FROM own_log") == [["acme"]]
    refuses(run, "SELECT * FROM log", "shared_tables")
    for shared, message in ((["sales"], "Take it out"), (["*"], "in full")):
        with pytest.raises(reachgate.ReachgateError, match=message):
            acme(shared_tables=shared)


def test_a_delete_cascades_only_to_the_runs_own_rows(db, acme):
    key = "FOREIGN KEY (sale) REFERENCES sales (id) ON DELETE CASCADE"
    db.run(
        f"CREATE TABLE parts (sale int, {key})",
        f"CREATE TABLE fees (sale int, tenant varchar(9), {key})",
        "INSERT INTO parts VALUES (1), (2), (3)",
        "INSERT INTO fees VALUES (1, 'acme'), (2, 'other')",
    )
    filters = {"parts": "sale IN (SELECT id FROM sales)", "fees": "tenant = :tenant"}
    run = acme(row_filters={**FILTERS, **filters})
    assert changed(run, "DELETE FROM sales WHERE id < 3") == 1
    assert db.run("SELECT sale FROM parts ORDER BY 1") == [(2,), (3,)]
    assert db.run("SELECT sale FROM fees") == [(2,)]
    db.run("INSERT INTO fees VALUES (3, 'other')")
    refuses(run, "DELETE FROM sales WHERE id = 3", "outside the row filter")
    assert db.run("SELECT count(*) FROM fees") == [(2,)]


@only(S)
@pytest.mark.parametrize(
    ("when", "body", "runs"),
    [
        ("AFTER", "SET amount = strftime('%s', 'now') WHERE id = NEW.id", True),
        ("AFTER", "SET amount = 1 WHERE rowid = OLD.rowid AND amount != 1", True),
        ("BEFORE", "SET amount = 1 WHERE id = OLD.id", True),
        ("BEFORE", "SET amount = 1 WHERE id = NEW.id", False),
        ("AFTER", "SET amount = 1 WHERE ref = NEW.ref", False),
        ("AFTER", "SET amount = 1 WHERE NEW.id = NEW.id", False),
        ("AFTER", "SET amount = 1 WHERE id = NEW.id AND 1 OR 1", False),
        ("AFTER", "SET tenant = 'other' WHERE id = NEW.id", False),
        ("AFTER", "SET amount = (SELECT count(*) FROM sales) WHERE id = NEW.id", False),
        ("AFTER", "SET amount = 1 WHERE id = NEW.id; DELETE FROM sales", False),
    ],
)
def test_a_sqlite_trigger_can_update_its_own_row(db, acme, when, body, runs):
    db.run(f"CREATE TRIGGER touch {when} UPDATE ON sales BEGIN UPDATE sales {body}; END")
    if runs:
        assert changed(acme(), "UPDATE sales SET ref = 9 WHERE id < 3") == 1
    else:
        refuses(acme(), "UPDATE sales SET ref = 9 WHERE id < 3", "trigger")


def test_an_insert_is_told_which_value_it_lacks(acme):
    advice = 'gives tenant no value. In this run, set tenant to "acme".'
    refuses(acme(), "INSERT INTO sales (id, name) VALUES (50, 'x')", advice)


@only(P)
def test_describe_leaves_out_what_cannot_be_filtered(db, acme):
    db.run(
        "CREATE MATERIALIZED VIEW kept AS SELECT * FROM sales",
        "CREATE VIEW over_kept AS SELECT * FROM kept",
    )
    assert described(acme()) & {"kept", "over_kept", "bigger"} == {"bigger"}
    assert described(acme(row_filters={**FILTERS, "kept": "tenant = :tenant"})) > {"over_kept"}
