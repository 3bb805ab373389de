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
