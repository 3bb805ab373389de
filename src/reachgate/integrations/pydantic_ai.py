"""pydantic-ai: `agent.run(…, capabilities=[Govern(run, "shop")])`."""

import dataclasses
import inspect
from collections.abc import Collection, Iterator
from typing import Any

from pydantic import ValidationError
from pydantic_ai import Agent, RunContext, Tool, ToolDefinition, ToolReturn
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
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, FunctionToolset

from reachgate.adapters.errors import ToolError
from reachgate.base.enums import Status
from reachgate.base.values import as_json_values, to_json
from reachgate.gateway.run import Run
from reachgate.integrations.bound import BoundArguments
from reachgate.integrations.definitions import Definition, no_tools_error
from reachgate.integrations.tickets import (
    agoverned_call,
    as_text,
    reject_ungovernable,
    result_for_model,
)

_SIGNALS = (
    *(ApprovalRequired, CallDeferred, RunCancelled),
    *(UnexpectedModelBehavior, UsageLimitExceeded, UserError),
)


@dataclasses.dataclass
class Govern(AbstractCapability[Any]):
    """A capability that governs the agent's tools as operations of `tool`."""

    run: Run
    tool: str
    ungoverned: Collection[str] = dataclasses.field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        self._bound = BoundArguments(self.run, self.tool)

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
        await self._bound.aload()
        return [
            dataclasses.replace(
                tool,
                parameters_json_schema=self._bound.hide(tool.name, tool.parameters_json_schema),
            )
            for tool in tool_defs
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
        if isinstance(error, ValidationError) and self._bound.of(call.tool_name):
            return {}  # Its bound arguments are not there yet. It is validated once they are.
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
        returned: list[Any] = []
        failure: type[ModelRetry | ToolFailed] = ToolFailed

        async def execute(arguments: dict[str, Any]) -> Any:
            nonlocal failure
            assert ctx.tool_manager and ctx.tool_manager.tools
            tool, text = ctx.tool_manager.tools[call.tool_name], to_json(arguments)
            typed = tool.args_validator.validate_json(text, context=ctx.validation_context)
            try:
                if tool.args_validator_func and self._bound.of(call.tool_name):
                    checked = tool.args_validator_func(ctx, **typed)
                    if inspect.isawaitable(checked):
                        await checked
                returned.append(await handler(typed))
            except (ModelRetry, ToolRetryError, ToolFailedError) as error:
                failure = ToolFailed if isinstance(error, ToolFailedError) else ModelRetry
                raise ToolError(str(error.__cause__ or error)) from error
            return _model_content(returned[0])

        operation = f"{self.tool}.{call.tool_name}"
        outcome = await agoverned_call(self.run, operation, call.args, execute, _SIGNALS)
        if outcome.status is not Status.DONE:
            # A call with an unknown outcome is never retried.
            raise (failure if outcome.status is Status.FAILED else ToolFailed)(as_text(outcome))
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
