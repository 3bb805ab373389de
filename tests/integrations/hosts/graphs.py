import contextlib
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command

from reachgate.integrations.langchain import Govern, UserMessages
from tests.integrations.hosts.base import INSTRUCTIONS, REASONING, SAYING, Host, Result

USAGE = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}


class Model(BaseChatModel):
    host: Any
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        functions = (convert_to_openai_tool(each)["function"] for each in tools)
        self.host.shown = {each["name"]: each["parameters"] for each in functions}
        return self

    def _generate(self, messages, *args, **options):
        answer = AIMessage("Done.", usage_metadata=USAGE)
        if messages[-1].type == "human":
            said = [{"type": "reasoning", "reasoning": REASONING}, {"type": "text", "text": SAYING}]
            calls = [
                {"name": self.host.name(name), "args": arguments, "id": f"call_{i}"}
                for i, (name, arguments) in enumerate(self.host.calls)
            ]
            answer = AIMessage(said, tool_calls=calls, usage_metadata=USAGE)
        return ChatResult(generations=[ChatGeneration(message=answer)])


class LangChainHost(Host):
    forged = False
    """Whether to resume with a value, and not with None."""

    def build(self):
        users = [UserMessages(self.source)] * self.options.pop("user_messages")
        tools = [tool(function, description="A tool.") for function in self.functions]
        self.graph = self.compile(tools, users, Govern(self.source, **self.options))

    def compile(self, tools, users, govern):
        middleware = [*users, govern]
        return create_agent(
            Model(host=self), tools, system_prompt=INSTRUCTIONS, middleware=middleware
        )

    async def step(self, run_id, text):
        config = {"configurable": {"thread_id": run_id, "reachgate_run": run_id}}
        input, path = text and {"messages": [text]}, str(self.folder / "checkpoints.db")
        if self.forged and not text:
            input = Command(resume=dict.fromkeys((each.id for each in self.interrupts), "approved"))
        async with contextlib.AsyncExitStack() as stack:
            if self.mode == "sync":
                self.graph.checkpointer = stack.enter_context(SqliteSaver.from_conn_string(path))
                self.state = self.graph.invoke(input, config)
            else:
                saver = AsyncSqliteSaver.from_conn_string(path)
                self.graph.checkpointer = await stack.enter_async_context(saver)
                self.state = await self.invoke(input, config)
        self.interrupts, messages = self.state.get("__interrupt__", ()), self.state["messages"]
        replies = [] if self.interrupts else [m for m in messages if m.type == "tool"]
        replies = sorted(replies[-len(self.calls) :], key=lambda message: message.tool_call_id)
        return Result(
            len({each.id for each in self.interrupts}), [message.text for message in replies]
        )

    async def invoke(self, input, config):
        if self.mode == "async":
            return await self.graph.ainvoke(input, config)
        interrupts = {}
        async for kind, part in self.graph.astream(
            input, config, stream_mode=["messages", "updates"]
        ):
            if kind == "updates":
                interrupts |= {each.id: each for each in part.get("__interrupt__", ())}
        state = await self.graph.aget_state(config)
        return {**state.values, "__interrupt__": list(interrupts.values())}


class LangGraphHost(LangChainHost):
    state_type = MessagesState

    def compile(self, tools, users, govern):
        prompt = RunnableLambda(lambda state: [SystemMessage(INSTRUCTIONS), *state["messages"]])
        model = govern.model(Model(host=self), tools)
        graph = StateGraph(self.state_type)
        graph.add_node("user", users[0] if users else lambda state: None)
        graph.add_node("model", prompt | model | (lambda answer: {"messages": [answer]}))
        graph.add_node("tools", govern.tool_node(tools))
        graph.add_edge(START, "user").add_edge("user", "model").add_edge("tools", "model")
        return graph.add_conditional_edges("model", tools_condition).compile()
