import json

from pydantic import TypeAdapter
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall, FunctionModel
from pydantic_ai.usage import RequestUsage

from reachgate.integrations.pydantic_ai import Govern
from tests.integrations.hosts.base import INSTRUCTIONS, REASONING, SAYING, Host, Result

SAVED = TypeAdapter(tuple[list[ModelMessage], DeferredToolRequests])


class PydanticHost(Host):
    def build(self):
        self.agent = Agent(
            FunctionModel(self.answer, stream_function=self.stream),
            instructions=INSTRUCTIONS,
            tools=self.functions,
            output_type=[str, DeferredToolRequests],
            capabilities=[Govern(self.source, **self.options)],
        )

    def answer(self, messages, info):
        self.shown = {tool.name: tool.parameters_json_schema for tool in info.function_tools}
        parts = [TextPart("Done.")]
        if isinstance(messages[-1].parts[-1], UserPromptPart):
            calls = [
                ToolCallPart(self.name(name), arguments, f"call_{i}")
                for i, (name, arguments) in enumerate(self.calls)
            ]
            parts = [ThinkingPart(REASONING), TextPart(SAYING), *calls]
        return ModelResponse(parts, usage=RequestUsage(input_tokens=100, output_tokens=20))

    async def stream(self, messages, info):
        for i, part in enumerate(self.answer(messages, info).parts):
            if isinstance(part, ToolCallPart):
                arguments = json.dumps(part.args)
                yield {i: DeltaToolCall(part.tool_name, arguments, tool_call_id=part.tool_call_id)}
            elif isinstance(part, ThinkingPart):
                yield {i: DeltaThinkingPart(content=part.content)}
            else:
                yield part.content

    async def step(self, run_id, text):
        async def drain(context, events):
            async for _ in events:
                pass

        saved, options = self.folder / f"{run_id}.json", {"metadata": {"reachgate_run": run_id}}
        if not text:
            options["message_history"], requests = SAVED.validate_json(saved.read_bytes())
            options["deferred_tool_results"] = requests.build_results(approve_all=True)
        if self.mode == "stream":
            options["event_stream_handler"] = drain
        result = await self.agent.run(text, **options)
        self.output = result.output
        if isinstance(result.output, DeferredToolRequests):
            saved.write_bytes(SAVED.dump_json((result.all_messages(), result.output)))
            return Result(len(result.output.approvals), [])
        parts = [part for message in result.all_messages() for part in message.parts]
        returns = {p.tool_call_id: p for p in parts if isinstance(p, ToolReturnPart)}
        return Result(0, [returns[id].model_response_str() for id in sorted(returns)])
