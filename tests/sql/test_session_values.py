"""`session`: the run's values, for PostgreSQL's own row-level security."""

import pytest

import reachgate
from tests.databases import PASSWORD
from tests.sql.support import ANYTHING, P, S, only, query, sql
from tests.sql.tenants import fill

SESSION = {"app.tenant": "context.tenant", "app.groups": "user.groups"}
DECLARED = """
settings: {sql: "SELECT current_setting('app.tenant'), current_setting('app.groups')"}
other: {sql: "SELECT set_config('app.note', 'x', true)"}
"""


@pytest.fixture
def run_for(db, open_gateway):
    """run_for(tenant) is a run on one pooled connection, whose role has row-level security."""
    role = "app_" + db.url.rpartition("/")[2]
    fill(db).run(
        f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'",
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}",
        "ALTER TABLE sales ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY own ON sales USING (tenant = current_setting('app.tenant'))",
        "CREATE FUNCTION become(text) RETURNS text LANGUAGE sql "
        "RETURN set_config('app.tenant', $1, true)",
        "CREATE FUNCTION run(text) RETURNS int LANGUAGE plpgsql "
        "AS 'BEGIN EXECUTE $1; RETURN 1; END'",
        "CREATE FUNCTION switch() RETURNS trigger LANGUAGE plpgsql "
        "AS 'BEGIN SET LOCAL app.tenant = other; RETURN NEW; END'",
        "CREATE TRIGGER switch BEFORE INSERT ON notes FOR EACH ROW EXECUTE FUNCTION switch()",
        "CREATE VIEW sly AS SELECT become('other')",
    )
    url = db.url.replace("tester:", f"{role}:")
    config = {"url": url, "session": SESSION, "max_connections": 1, "functions": ["become", "run"]}
    gateway = open_gateway(db.project(ANYTHING, DECLARED, **config))
    user = {"id": "alice", "groups": ["eu"]}
    return lambda tenant: gateway.run("analyst", context={"tenant": tenant}, user=user)


@only(P)
def test_each_transaction_has_its_own_runs_values(run_for):
    for tenant in ("acme", "other", "acme"):
        assert query(run_for(tenant), "SELECT DISTINCT tenant FROM sales").result["rows"] == [
            [tenant]
        ]
    odd = "x'; SET app.tenant = 'acme"
    assert run_for(odd).call("shop.settings", {}).result["rows"] == [[odd, '["eu"]']]
    assert sql(run_for(7), "DELETE FROM sales").result["changed"] == 0
    assert sql(run_for("acme"), "DELETE FROM sales").result["changed"] == 6
    assert run_for("acme").call("shop.other", {}).status == "done"
    assert "context.tenant" in query(run_for(None), "SELECT 1").message


@only(P)
def test_no_statement_changes_them(run_for):
    run = run_for("acme")
    for text in (
        "SET app.tenant = 'other'",
        "SELECT set_config('app.tenant', 'other', true)",
        "UPDATE pg_settings SET setting = 'other'",
        "SELECT become('other'), become('acme')",
        "SELECT * FROM sly, sales",
        "INSERT INTO notes VALUES (1, 'x')",
        "SELECT run('SET app.tenant = other'), run('SET app.tenant = acme')",
        "EXPLAIN ANALYZE SELECT * FROM sales",
    ):
        assert sql(run, text).status == "denied", text
    assert query(run, "SELECT DISTINCT tenant FROM sales").result["rows"] == [["acme"]]


@only(S)
@pytest.mark.parametrize(
    ("config", "operations", "message"),
    [
        ({"url": "sqlite:///shop.db"}, "{}", "for PostgreSQL"),
        ({"session": {"search_path": "context.tenant"}}, "{}", "with a dot"),
        ({"session": {"app.tenant": "acme"}}, "{}", "context.NAME"),
        ({"functions": ["pg_catalog.set_config"]}, "{}", "out of functions"),
        ({}, "a: {sql: \"SELECT set_config('APP.tenant', :t, true)\"}", "could change"),
        ({}, "a: {sql: \"SELECT set_config(:name, 'x', true)\"}", "could change"),
    ],
)
def test_a_session_that_cannot_be_kept_fails_to_load(start, config, operations, message):
    with pytest.raises(reachgate.ReachgateError, match=message):
        start(ANYTHING, operations, **{"url": "postgresql:///db", "session": SESSION, **config})


def role_of(db):
    return "app_" + db.url.rpartition("/")[2]


def refusal(run, text):
    outcome = sql(run, text)
    assert outcome.status == "denied", (text, outcome)
    return outcome.message


@only(P)
def test_an_upsert_tests_no_condition_on_a_hidden_row(db, run_for):
    db.run(
        "CREATE VIEW own WITH (security_invoker) AS SELECT * FROM sales",
        f"GRANT ALL ON own TO {role_of(db)}",
    )
    run = run_for("acme")

    def upsert(table, id, rest):
        start = f"INSERT INTO {table} AS s (id, tenant) VALUES ({id}, 'acme')"
        return f"{start} ON CONFLICT (id) WHERE id > 0 DO UPDATE SET {rest}"

    for text in (
        upsert("sales", 2, "amount = 1 WHERE s.name::int > 0"),
        upsert("own", 2, "amount = 1 WHERE s.name LIKE 'C%'"),
        f"WITH a AS ({upsert('sales', 2, 'amount = 1 WHERE s.amount > 9')}) SELECT 1",
    ):
        assert "DO UPDATE" in refusal(run, text)
    hidden = sql(run, upsert("sales", 2, "amount = s.name::int"))
    assert hidden.status == "failed" and "CANARY" not in hidden.message
    shared = "INSERT INTO regions VALUES (1, '') ON CONFLICT (id) DO UPDATE SET name = "
    for text in (
        upsert("sales", 1, "amount = (SELECT count(*) FROM sales WHERE id > 1)"),
        shared + "(SELECT max(name) FROM sales) WHERE regions.id = 1",
    ):
        assert sql(run, text).result["changed"] == 1


@only(P)
def test_nothing_reads_around_the_policies(db, run_for, cli):
    db.run(
        "CREATE MATERIALIZED VIEW kept AS SELECT * FROM sales",
        "CREATE VIEW outer_view WITH (security_invoker) AS SELECT * FROM big",
        "CREATE FUNCTION n() RETURNS bigint LANGUAGE sql SECURITY DEFINER "
        "AS 'SELECT count(*) FROM sales'",
        "CREATE VIEW counted WITH (security_invoker) AS SELECT n()",
        "CREATE TABLE old_sales () INHERITS (sales)",
        "CREATE POLICY own ON items USING (true)",
        "CREATE RULE wipe AS ON UPDATE TO regions DO ALSO DELETE FROM sales",
        "UPDATE sales SET ref = NULL",
        "ALTER TABLE sales ADD FOREIGN KEY (ref) REFERENCES regions ON DELETE CASCADE",
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role_of(db)}",
    )
    run, report = run_for("acme"), " ".join(cli("doctor").output.split())
    for table, fix in {
        "big": "ALTER VIEW big SET (security_invoker = true)",
        "outer_view": "ALTER VIEW big SET",
        "kept": "materialized view kept",
        "counted": "SECURITY INVOKER",
        "old_sales": "ALTER TABLE old_sales ENABLE ROW LEVEL SECURITY",
        "items": "ALTER TABLE items ENABLE ROW LEVEL SECURITY",
        "customers": "customers has the column tenant",
    }.items():
        assert fix in refusal(run, f"SELECT * FROM {table}") and fix in report
        assert run.call("shop.describe", {"table": table}).status == "failed"
    assert "rule" in refusal(run, "UPDATE regions SET name = 'x'")
    assert "cascade" in refusal(run, "DELETE FROM regions")
    db.run("ALTER VIEW big SET (security_invoker = on)", "ALTER FUNCTION n SECURITY INVOKER")
    assert query(run, "SELECT * FROM counted").result["rows"] == [[6]]
    shown = query(run, "SELECT name FROM bigger UNION SELECT name FROM outer_view").result
    assert shown["rows"] and "CANARY" not in str(shown)


@only(P)
def test_a_role_that_is_exempt_from_the_policies_is_refused(db, run_for, cli):
    run, role, count = run_for("acme"), role_of(db), "SELECT count(*) FROM sales"
    for change, cause, fix in (
        (f"ALTER ROLE {role} SUPERUSER", "is a superuser", f"ALTER ROLE {role} NOSUPERUSER"),
        (f"ALTER ROLE {role} BYPASSRLS", "another role", f"ALTER ROLE {role} NOBYPASSRLS"),
        (
            f"ALTER TABLE sales OWNER TO {role}",
            "FORCE",
            "ALTER TABLE sales FORCE ROW LEVEL SECURITY",
        ),
    ):
        db.run(change)
        assert cause in refusal(run, count) and cause in " ".join(cli("doctor").output.split())
        db.run(fix)
        assert query(run, count).result["rows"] == [[6]]
    db.run(
        f"CREATE ROLE {role}_reports",
        f"GRANT SELECT ON sales TO {role}_reports",
        f"ALTER VIEW totals OWNER TO {role}_reports",
    )
    assert query(run, "SELECT sum(ref) FROM totals").result["rows"] == [[6]]
    db.run(f"CREATE POLICY everything ON sales TO {role}_reports USING (true)")
    assert "other policies" in refusal(run, "SELECT * FROM totals")


@only(P)
def test_doctor_finds_a_session_that_nothing_reads(start, cli):
    start(session=SESSION)
    assert "no table has row-level security" in " ".join(cli("doctor").output.split())
