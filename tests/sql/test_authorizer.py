"""The analysis, against what SQLite's own authorizer reports for random statements."""

import contextlib
import random
import sqlite3

from hypothesis import given, settings
from hypothesis import strategies as st

from reachgate.adapters.sql.config import ParseSettings
from reachgate.adapters.sql.statements.analysis import analyse
from reachgate.adapters.sql.statements.binding import bind

TABLES = ("a", "b", "c", "订单")
SQLITE = ParseSettings("sqlite", "main")


class StatementGenerator:
    """Random statements. Every table and subquery has a `k`; each table has a column of its own."""

    def __init__(self, random):
        self.random, self.aliases, self.pick = random, 0, random.choice
        self.defining = []

    def quoted(self, name):
        return self.pick(["{}", '"{}"', "[{}]", "`{}`"]).format(self.pick([name, name.upper()]))

    def gap(self):
        return self.pick([" ", " ", "\n", " /* FROM a ' */ ", " -- , b\n"])

    def source(self, depth):
        self.aliases += 1
        alias, table = f"t{self.aliases}", self.pick(TABLES)
        if depth and self.random.random() < 0.25:
            return f"({self.query(depth - 1)}) {alias}", [f"{alias}.k"]
        if self.random.random() < 0.5:  # A CTE may stand in for it.
            return f"{self.quoted(table)} AS {alias}", [f"{alias}.k"]
        own = self.quoted(f"own_{table}")
        return f"main.{self.quoted(table)} {alias}", [f"{alias}.k", f"{alias}.{own}"]

    def value(self, columns, depth):
        column = self.pick(columns)
        if not depth or self.random.random() < 0.5:
            bare = column.partition(".")[2] if "own" in column.lower() else column
            return self.pick([column, bare, f"abs({column})", f"{column} || 'FROM c --'"])
        inner = self.query(depth - 1, columns)
        return self.pick(
            [
                f"({inner})",
                f"{column} IN ({inner})",
                f"CASE WHEN {column} THEN ({inner}) END",
                f"coalesce({column}, ({inner}))",
                f"({column}, 1) IN main.{self.quoted(self.pick(TABLES))}",
            ]
        )

    def select(self, depth, outer):
        text, columns = self.source(depth)
        if self.random.random() < 0.4:
            joined, more = self.source(depth)
            text += f" {self.pick(['JOIN', 'LEFT JOIN'])} {joined} ON {columns[0]} = {more[0]}"
            columns += more
        value, test = (self.value([*columns, *outer], depth) for _ in range(2))
        return (
            f"SELECT {value} AS k{self.gap()}FROM{self.gap()}{text} WHERE {columns[0]} > ({test})"
        )

    def query(self, depth, outer=()):
        text = self.select(depth, outer)
        if self.random.random() < 0.2:
            text += f" {self.pick(['UNION', 'EXCEPT'])} {self.select(0, outer)}"
        if depth and self.random.random() < 0.3:
            # SQLite takes a CTE inside one of the same name for a recursion, and never reads it.
            free = [table for table in TABLES if table not in self.defining]
            names = self.random.sample(free, self.pick([1, 2]))
            self.defining += names
            ctes = ", ".join(f"{self.quoted(name)} AS ({self.query(depth - 1)})" for name in names)
            del self.defining[-len(names) :]
            text = f"WITH {ctes} {text} UNION SELECT k FROM {' UNION SELECT k FROM '.join(names)}"
        return text

    def statement(self):
        table = self.pick(TABLES)
        target, own = self.quoted(table), f"own_{table}"
        returning = self.pick(["", "", " RETURNING *", f" RETURNING {own}"])
        return self.pick(
            [
                lambda: self.query(2),
                lambda: f"SELECT * FROM {self.source(2)[0]}",
                lambda: f"INSERT INTO {target} (k) {self.query(2)}{returning}",
                lambda: f"UPDATE {target} SET {own} = {self.value([f'{table}.k'], 2)}{returning}",
                lambda: (
                    f"DELETE FROM {target} WHERE {self.value([f'{table}.{own}'], 2)}{returning}"
                ),
            ]
        )()


def reported(sql):
    """Each (table, column, action), or None if SQLite does not take the statement."""
    found = set()
    actions = {sqlite3.SQLITE_READ: "read"} | dict.fromkeys(
        (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE), "write"
    )

    def note(code, table, column, database, _):
        if code in actions and database:
            found.add((table.lower(), column or None, actions[code]))
        return sqlite3.SQLITE_OK

    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        for table in TABLES:
            db.execute(f"CREATE TABLE {table} (k, own_{table})")
        db.set_authorizer(note)
        try:
            db.execute(f"EXPLAIN {sql}")
        except sqlite3.OperationalError:
            return None
    return found


def test_the_analysis_names_the_tables_that_sqlite_reports_and_every_column():
    compared = []

    @settings(max_examples=300)
    @given(st.integers(0, 2**32))
    def check(seed):
        sql = StatementGenerator(random.Random(seed)).statement()
        if (truth := reported(sql)) is None:
            return
        compared.append(sql)
        resources = analyse(bind(sql, (), "sqlite").outline, SQLITE).resources
        assert {r.name for r in resources} == {table for table, _, _ in truth}, sql
        written = {table for table, _, action in truth if action == "write"}
        assert {r.name for r in resources if r.action == "write"} == written, sql
        parts = {(part.name, part.action) for r in resources for part in (r, *r.parts)}
        for table, column, action in truth:
            assert (table, action) in parts, sql
            assert not column or parts & {(f"{table}.{column}", action), (f"{table}.*", action)}, (
                sql
            )

    check()
    assert len(compared) > 150
