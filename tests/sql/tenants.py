"""A database of several tenants, and a copy of it that holds only the rows of `acme`."""

import random

from tests.sql.conftest import Database

FILTERS = {
    "sales": "tenant = :tenant",
    "customers": "customers.tenant = :context.tenant OR customers.tenant IS NULL",
    "items": "sale_id IN (SELECT id FROM sales)",
}
SCHEMA = [
    "CREATE TABLE regions (id int PRIMARY KEY, name varchar(20))",
    "CREATE TABLE customers (id int PRIMARY KEY, tenant varchar(20), name varchar(30), ref int)",
    "CREATE TABLE sales (id int PRIMARY KEY, tenant varchar(20) NOT NULL, name varchar(30), "
    "ref int, amount int, UNIQUE (tenant, name))",
    "CREATE TABLE items (id int PRIMARY KEY, sale_id int, name varchar(30), ref int)",
    "CREATE INDEX sales_by_ref ON sales (ref)",
    "CREATE INDEX items_by_ref ON items (ref, name)",
    "CREATE TABLE notes (id int, name varchar(30))",
    "CREATE VIEW big (id, name, ref) AS SELECT id, name, ref FROM sales WHERE amount > 20",
    "CREATE VIEW bigger AS SELECT b.id, r.name, b.ref + 1 AS ref FROM big b "
    "LEFT JOIN regions r ON r.id = b.ref",
    "CREATE VIEW totals AS SELECT ref AS id, max(name) AS name, count(*) AS ref FROM sales "
    "GROUP BY sales.ref",
]


def rows():
    """Each table's rows, with whether `acme` may see them. A hidden row's name is a canary."""
    chance = random.Random(1)
    found = {"regions": [((i, f"r{i}"), True) for i in range(1, 5)]}
    for table, tenants in (("customers", ["acme", "other", None]), ("sales", ["acme", "other"])):
        found[table] = []
        for i in range(1, 13):
            tenant = tenants[(i - 1) % len(tenants)]
            name = f"CANARY-{i}" if tenant == "other" else str(i * 10)
            amount = [chance.randrange(50)] if table == "sales" else []
            ref = chance.choice([1, 2, 3, 4, 5, None])
            found[table].append(((i, tenant, name, ref, *amount), tenant != "other"))
    found["items"] = [
        ((i, sale, str(i) if sale % 2 else f"CANARY-{i}", i % 5), bool(sale % 2))
        for i, sale in enumerate([1, 2, 3, 3, 4, 6, 7, 8, 11, 12], 1)
    ]
    return found


def fill(db, *, whole=True):
    def written(row):
        return "(" + ", ".join("NULL" if value is None else repr(value) for value in row) + ")"

    inserts = (
        f"INSERT INTO {table} VALUES " + ", ".join(written(r) for r, own in all if own or whole)
        for table, all in rows().items()
    )
    db.run(*SCHEMA, *inserts)
    return db


def pair(dialect, request, folders):
    """The whole database and the copy."""
    return [
        fill(Database(dialect, request, folders.mktemp("tenants")), whole=whole)
        for whole in (True, False)
    ]


class Queries:
    """Random queries. Every relation in them has the columns id, name and ref."""

    TABLES = ("sales", "sales", "customers", "items", "big", "bigger", "totals")

    def __init__(self, dialect, schema, seed):
        self.dialect, self.schema, self.chance = dialect, schema, random.Random(seed)
        self.pick, self.names = self.chance.choice, 0

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def relation(self, depth, ctes):
        if depth and self.chance.random() < 0.25:
            return f"({self.query(depth - 1, ctes)})"
        name = self.pick([*self.TABLES, *ctes])
        if name in ctes:
            return name
        mark = "`" if self.dialect == "mysql" else '"'
        others = [name.upper()] if self.dialect != "mysql" else []
        return self.pick([name, name, f"{mark}{name}{mark}", f"{self.schema}.{name}", *others])

    def failing(self, alias):
        """A condition that holds for the tenant's rows, and is an error on some hidden rows."""
        canary = f"{alias}.name LIKE 'CANARY%'"
        return {
            "postgresql": f"1 / CASE WHEN {canary} THEN 0 ELSE 1 END = 1",
            "sqlite": f"json_extract('0', CASE WHEN {canary} THEN {alias}.name ELSE '$' END) = 0",
            "mysql": f"exp(CASE WHEN {canary} THEN 9999 ELSE 0 END) = 1",
        }[self.dialect]

    def condition(self, aliases, depth, ctes):
        alias, number = self.pick(aliases), self.chance.randrange(1, 8)
        column = f"{alias}.{self.pick(['id', 'ref'])}"
        plain = [
            f"{column} {self.pick(['=', '<', '>=', '<>'])} {number}",
            f"{number} < {column}",
            f"{column} {self.pick(['IN', 'NOT IN'])} (1, 2, {number})",
            f"{column} BETWEEN 2 AND {number + 2}",
            f"{column} IS {self.pick(['', 'NOT '])}NULL",
            f"{alias}.name {self.pick(['LIKE', 'NOT LIKE'])} '%1%'",
            f"{column} % 2 = 0",
            self.failing(alias),
            self.failing(alias),
        ]
        if not depth or self.chance.random() < 0.4:
            return self.pick(plain)
        inner = self.fresh("t")
        source = f"FROM {self.relation(depth - 1, ctes)} {inner}"
        a, b = (self.condition(aliases, depth - 1, ctes) for _ in range(2))
        local = self.condition([inner], 0, ctes)
        return self.pick(
            [
                f"{a} AND {b}",
                f"{a} AND {b}",
                f"({a} OR {b})",
                f"NOT ({a})",
                f"{column} {self.pick(['IN', 'NOT IN'])} "
                f"(SELECT {inner}.id {source} WHERE {local})",
                f"EXISTS (SELECT 1 {source} WHERE {inner}.ref = {column} AND {local})",
                f"{column} > (SELECT count(*) {source} WHERE {inner}.id = {alias}.id)",
            ]
        )

    def select(self, depth, ctes):
        aliases = [self.fresh("t")]
        source = f"{self.relation(depth, ctes)} {aliases[0]}"
        for _ in range(self.pick([0, 0, 1, 1, 2])):
            alias, kinds = self.fresh("t"), ["JOIN", "LEFT JOIN", "RIGHT JOIN"]
            kind = self.pick(kinds + ["FULL JOIN"] * (self.dialect == "postgresql"))
            on = f"{alias}.{self.pick(['id', 'ref'])} = {self.pick(aliases)}.ref"
            aliases.append(alias)
            on += self.pick(["", f" AND {self.condition(aliases, 0, ctes)}"])
            source += f" {kind} {self.relation(0, ctes)} AS {alias} ON {on}"
        a, b = self.pick(aliases), self.pick(aliases)
        where = self.pick(["", *[f" WHERE {self.condition(aliases, depth, ctes)}"] * 3])
        return self.pick(
            [
                f"SELECT {a}.id, {b}.name, {b}.ref FROM {source}{where}",
                f"SELECT DISTINCT {a}.id, {a}.name, {b}.ref FROM {source}{where}",
                f"SELECT {a}.ref AS id, max({b}.name) AS name, count(*) AS ref "
                f"FROM {source}{where} GROUP BY {a}.ref",
                f"SELECT {a}.id, {b}.name, (SELECT count(*) FROM {self.relation(0, ctes)} x "
                f"WHERE x.ref = {a}.id) AS ref FROM {source}{where}",
            ]
        )

    def query(self, depth, ctes=()):
        if depth and self.chance.random() < 0.2:
            operator = self.pick(["UNION", "UNION ALL", "EXCEPT", "INTERSECT"])
            return f"{self.select(depth - 1, ctes)} {operator} {self.select(depth - 1, ctes)}"
        return self.select(depth, ctes)

    def statement(self):
        if self.chance.random() < 0.7:
            return self.query(2)
        name = self.pick(["recent", "sales", "customers"])
        body = f"SELECT id, name, ref FROM {self.schema}.{self.pick(self.TABLES)} WHERE id > 1"
        return f"WITH {name} AS ({body}) {self.query(1, [name])}"

    def change(self):
        table = self.pick(["sales", "customers", "items"])
        where = self.pick(["", *[f" WHERE {self.condition([table], 1, ())}"] * 5])
        return self.pick(
            [
                f"UPDATE {table} SET ref = ref + 1{where}",
                f"UPDATE {table} SET ref = (SELECT count(*) FROM regions){where}",
                f"DELETE FROM {table}{where or ' WHERE id < 4'}",
                f"INSERT INTO notes SELECT id, name FROM {table}{where}",
            ]
        )
