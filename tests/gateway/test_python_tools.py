import textwrap
from decimal import Decimal

import pytest

from reachgate import Project, ProjectError

PROJECT = """\
tool:
  name: shop
  owner: it
  adapter: python
  config: {module: code/shop.py}
  operations:
    book: {action: write}
    orders.count: {action: read}
---
agent: {id: a, policies: [{effect: allow, operation: "shop.*"}]}
"""
MODULE = '''\
from __future__ import annotations

import datetime
from dataclasses import dataclass
from typing import Literal

from shop_prices import PRICE

booked = []


@dataclass
class Guest:
    name: str


def book(day: datetime.date, guests: list[Guest], room: Literal["a", "b"] = "a", json=False):
    """Book a room."""
    booked.append(day)
    return f"{guests[0].name}, {day:%A}, room {room}, {PRICE}"


async def orders_count():
    return len(booked)
'''


@pytest.fixture
def shop(write):
    write(PROJECT)
    write(MODULE, "code/shop.py")
    write("PRICE = 80", "code/shop_prices.py")


def test_the_schema_comes_from_the_hints_and_arguments_arrive_as_those_types(shop, open_gateway):
    run = open_gateway().run("a")
    offer = run.offers()[0]
    assert (offer.description, offer.parameters["required"]) == ("Book a room.", ["day", "guests"])

    arguments = {"day": "2027-01-04", "guests": {"name": "李雷"}}
    assert run.call("shop.book", arguments).result == "李雷, Monday, room a, 80"
    assert run.call("shop.book", arguments | {"room": "c"}).reason == "invalid_arguments"
    assert "day:" in run.call("shop.book", arguments | {"day": "soon"}).message
    assert run.call("shop.orders.count").result == 1


def test_an_edited_module_takes_effect_and_a_broken_one_does_not(shop, open_gateway, write):
    run = open_gateway().run("a")
    assert run.call("shop.orders.count").result == 0
    write(MODULE.replace("len(booked)", "42"), "code/shop.py")
    assert run.call("shop.orders.count").result == 42
    write(MODULE + "def (", "code/shop.py")
    assert run.call("shop.orders.count").result == 42


def test_a_missing_function_is_named(shop, folder, write):
    write(MODULE.replace("def book", "def books"), "code/shop.py")
    with pytest.raises(ProjectError, match=r'reachgate.yaml:7:.*Did you mean "books"'):
        Project.load(folder)


def test_a_module_is_not_run_to_check_written_parameters(shop, folder, write):
    write(PROJECT.replace("{action", "{parameters: {type: object}, action"))
    write("raise SystemExit('needs a secret')", "code/shop.py")
    assert Project.load(folder).decide("a", "shop.book").verdict == "allow"


def test_functions_given_to_open_bring_their_schemas(open_gateway):
    def book(nights: int):
        return nights * 2

    project = PROJECT.replace("  config: {module: code/shop.py}\n", "")
    run = open_gateway(project, functions={"shop.book": book}).run("a")
    assert run.call("shop.book", {"nights": "2"}).result == 4
    assert "was given no function" in run.call("shop.orders.count").message


def test_a_decimal_is_a_number_to_rules_and_a_decimal_to_its_function(open_gateway):
    def refund(amount: Decimal):
        return repr(amount)

    project = """
    tool: {name: t, owner: o, adapter: python, operations: {refund: {action: write}}}
    agent: {id: a, policies: [{effect: allow, operation: t.*, constraints: {amount: {max: 100}}}]}
    """
    run = open_gateway(textwrap.dedent(project), functions={"t.refund": refund}).run("a")
    assert run.call("t.refund", {"amount": "20.10"}).result == "Decimal('20.1')"
    assert run.call("t.refund", {"amount": "100.01"}).reason == "no_matching_allow"
    assert run.call("t.refund", {"amount": "0.12345678901234567891"}).reason == "invalid_arguments"


def test_a_name_that_models_cannot_be_given_stands_in_its_description(open_gateway):
    project = """
    tool:
      name: 库存
      owner: o
      adapter: python
      operations: {查询: {action: read, description: 按货号查。}, 盘点: {action: read}}
    agent: {id: a, policies: [{effect: allow, operation: 库存.*}]}
    """
    tools = open_gateway(textwrap.dedent(project)).run("a").tools("anthropic")
    assert [tool["description"] for tool in tools] == ["库存.查询: 按货号查。", "库存.盘点"]
    assert all(tool["name"].isascii() for tool in tools)
