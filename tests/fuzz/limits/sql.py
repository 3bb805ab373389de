"""The limits of the sql adapter."""

import contextlib
import os
import sqlite3

from tests.fuzz.limits.scenarios import calling, counted, scenario, within

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
rows = counted("rows")


def on_sqlite(folder, *statements):
    with contextlib.closing(sqlite3.connect(folder / "shop.db")) as database:
        database.executescript(";".join(["BEGIN", *statements, "COMMIT"]))
    return calling(folder, "sql", config={"url": "sqlite:///shop.db"})


@scenario(
    *("done", "over 100,000 words and symbols", "over 100,000 words and symbols"),
    *("done", "more than 32 levels", "more than 32 levels"),
    *("done", "tables at most 500 times", "done", "at most 500 CTEs"),
)
def sql_statements(folder):
    def ctes(count):
        return f"WITH {', '.join(f'c{n} AS (SELECT 1)' for n in range(count))} SELECT x FROM t"

    statements = [
        *(f"SELECT x FROM t WHERE x IN ({'1,' * n}1)" for n in (49_995, 49_996, 4_000_000)),
        *(f"SELECT {'(' * n}x{')' * n} FROM t" for n in (32, 33, 4_000_000)),
        *(f"SELECT {', '.join(['(SELECT x FROM t)'] * n)}" for n in (500, 501)),
        *map(ctes, (500, 501)),
    ]
    with on_sqlite(folder, "CREATE TABLE t (x)") as call:
        yield from (call("query", rows, sql=sql) for sql in statements)


@scenario(
    *("done: 1000 in all", "done: 1000 and more", "done: 4 in all", "done: 4 and more"),
    *["first row alone has over 4,000,000 characters"] * 2,
)
def sql_results(folder):
    wide = ENDLESS.format("printf('%999999s', i)")
    statements = [ENDLESS.format("i") + " LIMIT 1000", ENDLESS.format("i"), f"{wide} LIMIT 4", wide]
    statements += [f"SELECT printf('%{length}s', 1)" for length in (4_000_000, 40_000_000)]
    with on_sqlite(folder, "CREATE TABLE t (x)") as call:
        yield from (call("query", rows, sql=sql) for sql in statements)


@scenario(*["too big"] * 5, "over 64 MiB", "done: 1 in all", "done: 1 in all")
def sql_rows_made_in_the_gateway(folder):
    """SQLite works in the gateway's own memory, and this short statement asks for 4 GB of it."""
    with on_sqlite(folder, "CREATE TABLE t AS SELECT zeroblob(4000000) AS x") as call:
        yield call("query", sql=f"SELECT {', '.join(['zeroblob(100000000)'] * 40)}")
        large = (f"length(zeroblob({100_000_000 + n}) || x)" for n in range(40))
        yield call("query", sql=f"SELECT max({', '.join(large)}) FROM (SELECT 1 AS x)")
        for each in ("x", "substr(x, 2)"):
            yield call("query", sql=f"SELECT {', '.join([each] * 1000)} FROM t")
        one = "SELECT zeroblob(4000000) AS x LIMIT 1"
        yield call("query", sql=f"SELECT {'x, ' * 1000}1 FROM ({one})")
        yield call("query", sql=f"SELECT {':x, ' * 1000}1", params={"x": "x" * 4_000_000})
        yield call("query", rows, sql="SELECT length(zeroblob(100000000) || 1)")
        yield call("query", rows, sql=f"SELECT printf('%1000000s', 1){', 1' * 200}")


@scenario(*["done"] * 4)
def sql_large_values_among_many_small_ones(folder):
    columns = ", ".join(f"c{number}" for number in range(900))
    tables = [f"CREATE TABLE wide ({columns})", "CREATE TABLE t (id PRIMARY KEY, x)"]
    tables += ["INSERT INTO wide (c1) VALUES (printf('%3000000s', 1))"]
    many = f"INSERT INTO t VALUES {', '.join(['(?, trim(?))'] * 3000)}"
    values = [value for n in range(3000) for value in (n, "x" * (5 if n else 2_000_000))]
    with on_sqlite(folder, *tables) as call:
        yield call("query", rows, sql="SELECT * FROM wide")
        yield from (call("execute", sql=f"UPDATE wide SET c2 = {to}") for to in ("3", "c3 || 1"))
        yield call("execute", sql=many, params=values)


@scenario("done: 1000 in all", "done: 1000 and more", "done: 3 and more", "done: 200 in all")
def sql_results_on_postgresql(folder):
    """Rows that do not fit are not held in memory, however many of them the server has ready."""
    series = "SELECT {} FROM generate_series(1, {}) AS i"
    with calling(folder, "sql", config={"url": os.environ["LIMITS_POSTGRESQL"]}) as call:
        yield from (call("query", rows, sql=series.format("i", n)) for n in (1000, 100_000))
        wide = series.format("repeat('xxxxxxxxxx', 100000)", 1000)
        yield within(100, lambda: call("query", rows, sql=wide))
        yield call("query", rows, sql=series.format("i", 200))


@scenario("done: [1000, 1000, 1000, 1000, 1000, None, None] True", "done: [1000] False")
def sql_descriptions(folder):
    def widths(result):
        each = [len(table["columns"]) if "columns" in table else None for table in result["tables"]]
        return f"{each} {result['truncated']}"

    columns = ", ".join(f"c{number}" for number in range(1000))
    with on_sqlite(folder, *(f"CREATE TABLE t{n} ({columns})" for n in range(7))) as call:
        return [call("describe", widths), call("describe", widths, table="t6")]
