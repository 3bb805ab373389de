import contextlib
import json
import sqlite3
import textwrap

import pytest

from tests import databases

SHOP = [
    "CREATE TABLE users (id int PRIMARY KEY, name varchar(50) NOT NULL, password varchar(50))",
    "CREATE TABLE orders (id int PRIMARY KEY, customer varchar(20), total decimal(10, 2), "
    "note varchar(200), placed date)",
    "CREATE TABLE secrets (id int, value varchar(50))",
    "CREATE TABLE 订单 (编号 int, 备注 varchar(50))",
    "INSERT INTO users VALUES (1, 'alice', 'CANARY-1'), (2, '张三', 'CANARY-2')",
    "INSERT INTO orders VALUES (1, 'c-1', 12.5, 'first', '2027-01-04'), "
    "(2, 'c-1', 30, '50% off', '2027-01-05'), (3, 'c-2', 7.25, NULL, '2027-02-01')",
    "INSERT INTO secrets VALUES (1, 'CANARY-3')",
    "INSERT INTO 订单 VALUES (1, '加急')",
]


@pytest.fixture(scope="session")
def mysql():
    with databases.mariadb() as server:
        yield server


class Database:
    def __init__(self, dialect, request, folder):
        self.dialect = dialect
        self.server = None if dialect == "sqlite" else request.getfixturevalue(dialect)
        self.file = folder / "shop.db"
        self.url = self.server.new_database() if self.server else f"sqlite:///{self.file}"
        self.run(*SHOP)

    def run(self, *statements):
        """Run statements as the database's owner, without the gateway."""
        if self.server:
            return self.server.run(self.url, *statements)
        with contextlib.closing(sqlite3.connect(self.file, isolation_level=None)) as connection:
            return [connection.execute(statement).fetchall() for statement in statements][-1]

    def project(self, policies="- {effect: allow, operation: shop.*}", operations="{}", **config):
        return (
            "tool:\n  name: shop\n  owner: data\n  adapter: sql\n"
            f"  config: {json.dumps({'url': self.url, **config})}\n"
            f"  operations:\n{textwrap.indent(textwrap.dedent(operations), '    ')}\n"
            "agent:\n  id: analyst\n"
            f"  policies:\n{textwrap.indent(textwrap.dedent(policies), '    ')}\n"
        )


@pytest.fixture(params=["sqlite", "postgresql", "mysql"])
def db(request, tmp_path):
    """A shop of this test's own. Choose dialects with parametrize("db", […], indirect=True)."""
    return Database(request.param, request, tmp_path)


@pytest.fixture(scope="module")
def shared_db(request, tmp_path_factory):
    """shared_db(dialect) is a shop that the module's tests only read."""
    made = {}

    def shared_db(dialect):
        if dialect not in made:
            made[dialect] = Database(dialect, request, tmp_path_factory.mktemp("shop"))
        return made[dialect]

    return shared_db


@pytest.fixture
def start(db, open_gateway):
    """start(policies, operations, **config) is a run of the analyst."""

    def start(*arguments, context=None, **options):
        return open_gateway(db.project(*arguments, **options)).run("analyst", context=context)

    return start
