"""pydantic-ai: `agent.run(…, capabilities=[Govern(run, "shop")])`."""

import dataclasses
import inspect
from collections.abc import Collection, Iterator
from typing import Any

from pydantic import ValidationError
from pydantic_ai import Agent, BinaryContent, RunContext, Tool, ToolDefinition, ToolReturn
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    RunCancelled,
    ToolFailed,
    ToolFailedError,
    ToolRetryError,
    UnexpectedModelBehavior,
    UsageLimitExceeded,
    UserError,
)
from pydantic_ai.messages import ModelResponse, TextContent, ToolCallPart, UserPromptPart
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, FunctionToolset

from reachgate.adapters.errors import ToolError
from reachgate.api import Gateway
from reachgate.base.enums import Status
from reachgate.base.tool_results import as_json_values
from reachgate.base.values import to_json
from reachgate.formats import overflow, turns
from reachgate.formats.turns import ToolCall, Turn
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.run import Run
from reachgate.integrations.definitions import Definition, no_tools_error
from reachgate.integrations.governor import (
    Governor,
    RunSource,
    is_new_request,
    listed_beside,
    pause_details,
    pausing_key,
)
from reachgate.integrations.tickets import (
    agoverned_call,
    reject_ungovernable,
    reply_text,
    result_for_model,
    without_images,
)

_SIGNALS = (
    *(ApprovalRequired, CallDeferred, RunCancelled),
    *(UnexpectedModelBehavior, UsageLimitExceeded, UserError),
)
_GATEWAY_TOOL = "reachgate_tool"


@dataclasses.dataclass
class Govern(AbstractCapability[Any]):
    """A capability that governs an agent's tools.

    The agent's own tools are operations of `tool`. It also gets the gateway's `operations`: by
    default all if there is no `tool`, and otherwise none. With `pause`, a held call is deferred.
    Given a gateway, it takes the run from `reachgate_run` in each invocation's metadata.
    """

    run: Run | Gateway
    tool: str | None = None
    _: dataclasses.KW_ONLY
    operations: str | Collection[str] | None = None
    pause: bool = False
    user_messages: bool = False
    record: bool = True
    ungoverned: Collection[str] = ()

    def __post_init__(self) -> None:
        self._runs = RunSource(self.run, "metadata={}")
        self._governor = Governor(self.tool, self.operations, self.ungoverned, self.record)
        self._bound = self._governor.bound

    def get_toolset(self) -> Any:
        return self._gateway_toolset if self._governor.patterns else None

    async def before_run(self, ctx: RunContext[Any]) -> None:
        run, text = await self._runs.afind(ctx.metadata), _text(ctx.prompt)
        if self.user_messages and is_new_request(run, text):
            await run.aadd_request(text)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        if self.record:
            sent, usage = request_context.messages, response.usage
            said = (_text(p.content) for p in sent[-1].parts if isinstance(p, UserPromptPart))
            earlier = [c for each in sent if isinstance(each, ModelResponse) for c in _calls(each)]
            words = response.text or "", _calls(response), response.thinking or ""
            await self._governor.record_turn(
                await self._runs.afind(ctx.metadata),
                Turn(*words, usage.input_tokens, usage.output_tokens),
                getattr(sent[-1], "instructions", None) or "",
                "\n".join(said),
                earlier,
            )
        return response

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def prepare_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        kinds = (tool.kind for tool in request_context.model_request_parameters.native_tools)
        # A search only finds the agent's own tools.
        reject_ungovernable((kind for kind in kinds if kind != "tool_search"), self.ungoverned)
        return request_context

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        own = (tool for tool in tool_defs if tool.kind != "external" and not _is_gateway_tool(tool))
        self._governor.require_registered([tool.name for tool in own])
        await self._bound.load(await self._runs.afind(ctx.metadata))
        return [
            dataclasses.replace(
                tool,
                parameters_json_schema=self._bound.hide(tool.name, tool.parameters_json_schema),
            )
            for tool in _within_limit(tool_defs)
        ]

    async def on_tool_validate_error(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        error: ValidationError | ModelRetry,
    ) -> dict[str, Any]:
        if isinstance(error, ValidationError) and self._bound.are_changed(call.tool_name):
            return {}  # It is validated once the gateway has filled and renamed its arguments.
        raise error

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        handler: Any,
    ) -> Any:
        operation = None if _is_gateway_tool(tool_def) else self._governor.operation(call.tool_name)
        if operation is None:
            return await handler(args)
        returned: list[Any] = []
        failure: type[ModelRetry | ToolFailed] = ToolFailed

        async def execute(arguments: dict[str, Any]) -> Any:
            nonlocal failure
            assert ctx.tool_manager and ctx.tool_manager.tools
            tool, text = ctx.tool_manager.tools[call.tool_name], to_json(arguments)
            typed = tool.args_validator.validate_json(text, context=ctx.validation_context)
            try:
                if tool.args_validator_func and self._bound.are_changed(call.tool_name):
                    checked = tool.args_validator_func(ctx, **typed)
                    if inspect.isawaitable(checked):
                        await checked
                returned.append(await handler(typed))
            except (ModelRetry, ToolRetryError, ToolFailedError) as error:
                failure = ToolFailed if isinstance(error, ToolFailedError) else ModelRetry
                raise ToolError(str(error.__cause__ or error)) from error
            return _model_content(returned[0])

        run = await self._runs.afind(ctx.metadata)
        ticket = await run.aadmit(operation, call.args, idempotency_key=self._key(ctx))
        outcome = await agoverned_call(run, operation, ticket, execute, _SIGNALS)
        self._defer_if_held(outcome)
        if outcome.status is not Status.DONE:
            # A call with an unknown outcome is never retried.
            raise (failure if outcome.status is Status.FAILED else ToolFailed)(reply_text(outcome))
        if not returned:
            return result_for_model(outcome)
        original = returned[0]
        if not outcome.message and outcome.result == as_json_values(_model_content(original)):
            return original  # With its own types, such as an image.
        if isinstance(original, ToolReturn):
            return dataclasses.replace(
                original, return_value=result_for_model(outcome), content=None
            )
        return result_for_model(outcome)

    async def _gateway_toolset(self, ctx: RunContext[Any]) -> FunctionToolset[Any]:
        run = await self._runs.afind(ctx.metadata)

        def native(name: str, description: str, parameters: dict[str, Any]) -> Tool[Any]:
            async def call(ctx: RunContext[Any], /, **arguments: Any) -> Any:
                outcome = await self._governor.call(run, name, arguments, self._key(ctx))
                self._defer_if_held(outcome)
                outcome, images = without_images(outcome)
                if outcome.status is not Status.DONE:
                    raise ToolFailed(reply_text(outcome))
                files = [BinaryContent.from_data_uri(image.url) for image in images]
                return [reply_text(outcome), *files] if files else result_for_model(outcome)

            options: dict[str, Any] = {"strict": False, "metadata": {_GATEWAY_TOOL: True}}
            return Tool.from_schema(call, name, description, parameters, True, **options)

        # Only `prepare_tools` knows the number of all tools, and so which of these to show.
        tools = [*await self._governor.gateway_tools(run), *overflow.extra_tools(())]
        return FunctionToolset([native(*tool) for tool in tools])

    def _key(self, ctx: RunContext[Any]) -> str | None:
        """Return a key that is the same when this call is resumed, so that it runs once."""
        if not self.pause:
            return None
        times = [m.timestamp.timestamp() for m in ctx.messages if isinstance(m, ModelResponse)]
        return pausing_key(*times[-1:], ctx.tool_call_id, is_resumed=ctx.tool_call_approved)

    def _defer_if_held(self, outcome: Outcome) -> None:
        if self.pause and outcome.status is Status.PENDING:
            raise ApprovalRequired(pause_details(outcome))


def _is_gateway_tool(tool: ToolDefinition) -> bool:
    return _GATEWAY_TOOL in (tool.metadata or {})


def _within_limit(tools: list[ToolDefinition]) -> list[ToolDefinition]:
    """Return the agent's own tools, and those of the gateway that fit beside them."""
    own = [tool for tool in tools if not _is_gateway_tool(tool)]
    added = {tool.name: tool for tool in tools if _is_gateway_tool(tool)}
    offered = [
        turns.Tool(name, tool.description or "", tool.parameters_json_schema)
        for name, tool in added.items()
        if name not in overflow.EXTRA_NAMES
    ]
    shown = listed_beside(len(own), offered)
    return [*own, *(dataclasses.replace(added[t.name], description=t.description) for t in shown)]


def _text(prompt: Any) -> str:
    """Return the text of a user's prompt, without its images and files."""
    parts = [prompt] if isinstance(prompt, str) else prompt or ()
    texts = (part.content if isinstance(part, TextContent) else part for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str))


def _calls(response: ModelResponse) -> list[ToolCall]:
    return [ToolCall(call.tool_call_id, call.tool_name, call.args) for call in response.tool_calls]


def _model_content(returned: Any) -> Any:
    """Return the parts of a tool's result that the model reads."""
    if not isinstance(returned, ToolReturn):
        return returned
    return [returned.return_value, returned.content] if returned.content else returned.return_value


def definitions(source: Any) -> Iterator[Definition]:
    if isinstance(source, Tool):
        schema = source.function_schema.json_schema
        yield Definition(source.name, source.description or "", schema)
    elif isinstance(source, FunctionToolset):
        for tool in source.tools.values():
            yield from definitions(tool)
    elif isinstance(source, Agent | CombinedToolset):
        for toolset in source.toolsets:
            yield from definitions(toolset)
    elif isinstance(source, AbstractToolset):  # Its tools are known only while it runs.
        yield Definition(source.label)
    else:
        raise no_tools_error(source)
