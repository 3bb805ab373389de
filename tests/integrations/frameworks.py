"""One way to run each real framework: `await drive(run, functions, calls)`.

A scripted model makes the calls in one turn. The replies that it gets are returned as text.
"""

import asyncio

import agents
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from pydantic_ai.messages import ModelResponse, RetryPromptPart, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from reachgate.integrations import langchain, openai_agents
from reachgate.integrations import pydantic_ai as for_pydantic_ai


def on_schemas(schemas):
    """Called with the parameters of the tools that a model is shown. A test can replace it."""


def openai_model(*turns):
    steps = [
        [function_call(*call, call_id=f"{t}-{i}") for i, call in enumerate(calls)]
        for t, calls in enumerate(turns)
    ]
    return ScriptedModel([*steps, [assistant_message("Done.")]])


async def run_openai(agent, model):
    await agents.Runner.run(agent, "Go.", run_config=agents.RunConfig(tracing_disabled=True))
    on_schemas(getattr(each, "params_json_schema", None) for each in model.last_call.tools)
    outputs = [i for i in model.last_call.input if i.get("type") == "function_call_output"]
    return [item["output"] for item in sorted(outputs, key=lambda item: item["call_id"])]


async def drive_openai(run, functions, calls, operations=None, **options):
    model = openai_model(calls)
    tools = [agents.function_tool(function, **options) for function in functions]
    agent = agents.Agent(name="clerk", model=model, tools=tools)
    return await run_openai(openai_agents.govern(agent, run, "shop", operations=operations), model)


class ChatModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        on_schemas(convert_to_openai_tool(each)["function"]["parameters"] for each in tools)
        return self


def tool_call_message(calls):
    listed = [{"name": n, "args": a, "id": str(i)} for i, (n, a) in enumerate(calls)]
    return AIMessage("", tool_calls=listed)


def langchain_agent(run, tools, calls, **options):
    model = ChatModel(messages=iter([tool_call_message(calls), AIMessage("Done.")]))
    return create_agent(model, tools, middleware=[langchain.Govern(run, "shop", **options)])


def langchain_tools(functions):
    return [tool(function, description=function.__name__) for function in functions]


def replies(state):
    return [message.text for message in state["messages"] if message.type == "tool"]


async def drive_langchain(run, functions, calls, **options):
    agent = langchain_agent(run, langchain_tools(functions), calls, **options)
    return replies(await agent.ainvoke({"messages": ["Go."]}))


async def drive_langgraph(run, functions, calls, **options):
    """Run a hand-built graph, through the blocking API."""
    graph = StateGraph(MessagesState)
    govern, tools = langchain.Govern(run, "shop", **options), langchain_tools(functions)
    ChatModel(messages=iter([])).bind_tools(govern.for_model(tools))
    graph.add_node("tools", govern.tool_node(tools))
    graph.add_edge(START, "tools")
    return replies(
        await asyncio.to_thread(graph.compile().invoke, {"messages": [tool_call_message(calls)]})
    )


async def drive_pydantic_ai(run, functions, calls, ungoverned=(), operations=None, **options):
    read = []

    def model(messages, info):
        on_schemas(each.parameters_json_schema for each in info.function_tools)
        if len(messages) == 1:
            return ModelResponse([ToolCallPart(*call, str(i)) for i, call in enumerate(calls)])
        for part in messages[-1].parts:
            retry = isinstance(part, RetryPromptPart)
            read.append(part.model_response() if retry else part.model_response_str())
        return ModelResponse([TextPart("Done.")])

    agent = pydantic_ai.Agent(FunctionModel(model), tools=functions, **options)
    govern = for_pydantic_ai.Govern(run, "shop", operations=operations, ungoverned=ungoverned)
    await agent.run("Go.", capabilities=[govern])
    return read


DRIVERS = {
    "openai-agents": drive_openai,
    "langchain": drive_langchain,
    "langgraph": drive_langgraph,
    "pydantic-ai": drive_pydantic_ai,
}

SHOP = """
    tool:
      name: shop
      owner: alice
      adapter: python
      root: files
      operations:
        refund:
          action: write
          parameters:
            type: object
            properties: {amount: {type: integer}, note: {type: string, default: 退款}}
        read:
          action: read
          parameters: {type: object, properties: {path: {type: string}}}
          resources: ["path:{path}"]
        customer:
          action: read
          parameters: {type: object, properties: {}}
          trim: {mask: [phone]}
        mail:
          action: write
          parameters: {type: object, properties: {to: {type: string}}}
        login:
          action: write
          parameters: {type: object, properties: {password: {type: string}}}
          secret: [password]
    agent:
      id: clerk
      policies:
        - {effect: allow, operation: [shop.read, shop.customer, shop.login]}
        - {effect: allow, operation: shop.refund, constraints: {amount: {max: 100}}, otherwise: ask}
        - {effect: allow, operation: shop.mail, constraints: {to: {from: "shop.customer:email"}}}
"""
