import agents
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseReasoningItem

from reachgate.integrations.openai_agents import govern
from tests.integrations.hosts.base import INSTRUCTIONS, REASONING, SAYING, Host, Result

CONFIG = agents.RunConfig(tracing_disabled=True, tool_not_found_behavior="return_error_to_model")


class OpenAIHost(Host):
    read = ()
    """The replies that the model last read."""
    counts_requests = True

    def build(self, **tool_options):
        tools = [agents.function_tool(function, **tool_options) for function in self.functions]
        model = ScriptedModel([ModelStep(responder=self.answer)] * 10)
        self.original = agents.Agent("clerk", instructions=INSTRUCTIONS, model=model, tools=tools)
        self.agent = govern(self.original, self.source, **self.options)

    def answer(self, call):
        self.shown = {tool.name: tool.params_json_schema for tool in call.tools}
        requests = int(self.counts_requests)
        usage = agents.Usage(
            requests=requests, input_tokens=100, output_tokens=20, total_tokens=120
        )
        if call.input[-1].get("role") != "user":
            outputs = [item for item in call.input if item.get("type") == "function_call_output"]
            self.read = [item["output"] for item in sorted(outputs, key=lambda i: i["call_id"])]
            return ModelStep([assistant_message("Done.")], usage)
        summary = [{"type": "summary_text", "text": REASONING}]
        thought = ResponseReasoningItem(id="rs_1", type="reasoning", summary=summary)
        calls = [
            function_call(self.name(name), arguments, call_id=f"call_{i}")
            for i, (name, arguments) in enumerate(self.calls)
        ]
        return ModelStep([thought, assistant_message(SAYING), *calls], usage)

    async def step(self, run_id, text):
        saved, input, options = self.folder / f"{run_id}.json", text, {"run_config": CONFIG}
        if text:
            options["context"] = {"reachgate_run": run_id}
        else:
            input = await agents.RunState.from_string(self.agent, saved.read_text())
            for item in input.get_interruptions():
                input.approve(item)
        if self.mode == "stream":
            result = agents.Runner.run_streamed(self.agent, input, **options)
            async for _ in result.stream_events():
                pass
        else:
            result = await agents.Runner.run(self.agent, input, **options)
        if not result.interruptions:
            return Result(0, self.read)
        saved.write_text(result.to_state().to_string())
        return Result(len(result.interruptions), [])
