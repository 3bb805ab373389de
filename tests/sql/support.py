"""Policies and calls that the SQL tests share."""

import pytest

S, P, M = "sqlite", "postgresql", "mysql"
ANYTHING = "- {effect: allow, operation: shop.*}\n"
WITH_DDL = "- {effect: allow, operation: shop.*, action: [read, write, execute]}\n"
NO_PASSWORD = '- {effect: deny, operation: shop.*, resource: "column:users.password"}\n'


def only(*dialects):
    return pytest.mark.parametrize("db", dialects, indirect=True)


def sql(run, text, params=None, operation="execute"):
    return run.call(f"shop.{operation}", {"sql": text, "params": params})


def query(run, text, params=None):
    return sql(run, text, params, "query")


def deny(resource):
    return f'- {{effect: deny, operation: shop.*, resource: "{resource}"}}\n'
