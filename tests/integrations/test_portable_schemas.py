"""The schemas of a framework's own tools are repaired too."""

import asyncio
import json

import pytest

from tests.agents.odd_schemas import assert_providers_accept
from tests.integrations import frameworks
from tests.integrations.frameworks import DRIVERS

PROJECT = """
tool:
  name: shop
  owner: o
  adapter: python
  operations:
    mail: {action: write, parameters: {properties: {größe: {}, 订单号: {type: string}}}}
agent: {id: clerk, policies: [{effect: allow, operation: shop.mail}]}
"""


def mail(订单号: str, größe: int = 0) -> str:
    return f"{订单号} {größe}"


@pytest.mark.parametrize("framework", DRIVERS)
def test_a_frameworks_own_tool_is_called_by_wire_names(framework, open_gateway, monkeypatch):
    run, shown = open_gateway(PROJECT).run("clerk"), []
    monkeypatch.setattr(frameworks, "on_schemas", shown.extend)
    names = run.offers()[0].wire_names
    calls = [("mail", {names["订单号"]: "A1", names["größe"]: 2})]

    assert asyncio.run(DRIVERS[framework](run, [mail], calls)) == ["A1 2"]
    assert names["订单号"] in json.dumps(shown)
    for schema in shown:
        assert_providers_accept(schema)
