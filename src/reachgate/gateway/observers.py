"""Observers: code that is told when each call starts and ends, such as metrics and spans."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from opentelemetry import context, trace

from reachgate.base.enums import Reason, Status
from reachgate.gateway.outcome import Outcome, Ticket
from reachgate.gateway.transport import CallRequest
from reachgate.policy.policy import Policy

OTHER = "?"
"""The label for an agent, an operation or a route that is not declared."""
ADMITTED = "admitted"
"""The status of a call that its caller will run itself."""
MCP_METHOD = "mcp.method.name"
"""A span's attribute, and its key in the context of a call that came over MCP."""

ObservedStep = Literal["execute_tool", "admit"]

tracer = trace.get_tracer("reachgate")


@dataclass(slots=True)
class ObservedCall:
    """What an observer may know of a call: names that the project declares, and never a value."""

    step: ObservedStep
    agent_id: str
    operation: str
    delegated: bool
    """Whether another agent asked this one."""
    outcome: Outcome | None = None
    """Set before the call ends, unless it raised or was cancelled."""
    status: str = ""

    def fields(self) -> dict[str, str]:
        """The fields of a span or a log line, once the call has an outcome."""
        assert self.outcome is not None
        return {
            "request_id": self.outcome.request_id,
            "run_id": self.outcome.run_id,
            "agent_id": self.agent_id,
            "operation": self.operation,
            "status": str(self.status),
            "reason": str(self.outcome.reason),
        }


Observer = Callable[[ObservedCall], Callable[[], None] | None]
"""A function that is called as a call starts. It may return one to call as the call ends.

Both run on the event loop, in the call's own task.
"""


class CallNotifier:
    """Tells the observers of one call's start, and later of its end."""

    __slots__ = ("_call", "_ends", "_policy")

    def __init__(
        self,
        observers: Iterable[Observer],
        step: ObservedStep,
        policy: Policy,
        request: CallRequest,
    ) -> None:
        caller, operation = request.caller, policy.registry.find(request.operation)
        agent_id = caller.agent_id if caller.agent_id in policy.agents else OTHER
        name = operation.name if operation else OTHER
        self._policy = policy
        self._call = call = ObservedCall(step, agent_id, name, bool(caller.askers))
        self._ends = [observer(call) for observer in observers]

    def identify(self, operation: str) -> None:
        """Name the operation of a call that came with only an approval's id."""
        if self._call.operation == OTHER and (found := self._policy.registry.find(operation)):
            self._call.operation = found.name

    def end(self, answer: Outcome | Ticket | None) -> None:
        call = self._call
        if isinstance(answer, Ticket) and answer.outcome is None:
            call.outcome = Outcome(Status.UNKNOWN, Reason.ALLOWED, request_id=answer.request_id)
            call.status = ADMITTED
        elif outcome := answer.outcome if isinstance(answer, Ticket) else answer:
            call.outcome, call.status = outcome, outcome.status
            self.identify(outcome.operation or "")
        for end in filter(None, reversed(self._ends)):
            end()


def is_tracing() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def trace_call(call: ObservedCall) -> Callable[[], None] | None:
    """The observer that gives each call an OpenTelemetry span, if the program has a tracer."""
    if not is_tracing():
        return None
    known = {"gen_ai.agent.id": call.agent_id, "gen_ai.tool.name": call.operation}
    if call.step == "execute_tool":
        known["gen_ai.operation.name"] = call.step
    if method := context.get_value(MCP_METHOD):
        known[MCP_METHOD] = str(method)
    span = tracer.start_span(f"{call.step} {call.operation}", attributes=known)
    token = context.attach(trace.set_span_in_context(span))

    def end() -> None:  # An exception's text is not masked, so it stays out.
        if call.outcome and span.is_recording():
            span.update_name(f"{call.step} {call.operation}")  # It may be known only now.
            span.set_attribute("gen_ai.tool.name", call.operation)
            span.set_attributes({f"reachgate.{key}": text for key, text in call.fields().items()})
            if call.status in (Status.FAILED, Status.UNKNOWN):
                is_failure = call.status == Status.FAILED
                span.set_attribute("error.type", "tool_error" if is_failure else "unknown_outcome")
                span.set_status(trace.StatusCode.ERROR)
        context.detach(token)
        span.end()

    return end
