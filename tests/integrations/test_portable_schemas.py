"""The schemas of a framework's own tools are repaired too, and no image reaches it as text."""

import asyncio
import json

import agents
import pydantic_ai
import pytest
from pydantic_ai.models.test import TestModel as CallingModel

from reachgate.integrations import langchain, openai_agents
from reachgate.integrations import pydantic_ai as for_pydantic_ai
from tests.agents.odd_schemas import assert_providers_accept
from tests.agents.test_portable_tools import PNG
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


def test_an_image_from_a_gateway_tool_is_never_text(open_gateway):
    functions = {"shop.mail": lambda **_: {"content_type": "image/png", "base64": PNG}}
    run, calls = open_gateway(PROJECT, functions=functions).run("clerk"), [("shop__mail", {})]
    url = f"data:image/png;base64,{PNG}"

    model = frameworks.openai_model(calls)
    agent = openai_agents.govern(agents.Agent(name="clerk", model=model), run)
    [[text, image]] = asyncio.run(frameworks.run_openai(agent, model))
    assert PNG not in text["text"] and image["image_url"] == url

    agent = pydantic_ai.Agent(CallingModel(), capabilities=[for_pydantic_ai.Govern(run)])
    text, image = asyncio.run(agent.run("Go.")).all_messages()[2].parts[0].content
    assert PNG not in text and image.data_uri == url

    answers = [frameworks.tool_call_message(calls), frameworks.AIMessage("Done.")]
    model = frameworks.ChatModel(messages=iter(answers))
    agent = frameworks.create_agent(model, [], middleware=[langchain.Govern(run)])
    reply = agent.invoke({"messages": ["Go."]})["messages"][2]
    assert PNG not in reply.content and reply.artifact == [url]
