"""Metrics and spans. Their labels hold only names that the project declares, never a value."""

import contextlib
import os
import time
from collections.abc import Iterator
from typing import Any

import prometheus_client as prometheus
from opentelemetry import trace
from prometheus_client.registry import Collector

import reachgate
from reachgate.base.enums import Reason, Status
from reachgate.base.errors import Misuse
from reachgate.gateway.outcome import Outcome, Ticket
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.transport import CallRequest
from reachgate.server.process.logs import about_request

OTHER = "?"
"""The label for an agent, an operation or a route that is not declared."""
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120)

tracer = trace.get_tracer("reachgate")


def is_tracing() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


class Metrics:
    def __init__(self) -> None:
        self.registry = prometheus.CollectorRegistry()
        self.shown: Collector = self.registry
        """The collector that /metrics serves. In a worker, it covers all workers."""
        prometheus.ProcessCollector(registry=self.registry)
        ours: dict[str, Any] = {"namespace": "reachgate", "registry": self.registry}
        self.calls = prometheus.Counter(
            "calls", "Calls, by outcome.", ["agent", "operation", "status", "reason"], **ours
        )
        self.call_seconds = prometheus.Histogram(
            "call_seconds", "From a call to its outcome.", ["operation"], buckets=_SECONDS, **ours
        )
        self.requests = prometheus.Counter(
            "http_requests", "HTTP requests that were answered.", ["route", "code"], **ours
        )
        ours["multiprocess_mode"] = "livesum"
        self.in_flight = prometheus.Gauge(
            "http_requests_in_flight", "Requests with a valid key, being answered.", **ours
        )
        self.project_loads = prometheus.Gauge(
            "project_loads", "0 while the project's files have an error.", **ours
        )

    def store_gauges(self) -> None:
        """Save the gauges' computed values, so that other workers can read them."""
        for gauge in self.in_flight, self.project_loads:
            [family] = gauge.collect()
            gauge.set(family.samples[0].value)


class MeasuredPipeline(Pipeline):
    """Counts each call and gives it a span, whether it came by the API, by MCP or from a team."""

    def __init__(self, *parts: Any, **options: Any) -> None:
        super().__init__(*parts, **options)
        self.metrics = Metrics()
        self.metrics.project_loads.set_function(lambda: self.source.error is None)

    async def call(self, request: CallRequest) -> Outcome:
        started = time.perf_counter()
        with _span("execute_tool") as span:
            outcome = await super().call(request)
            operation = self._count(span, "execute_tool", request, outcome.status, outcome)
        self.metrics.call_seconds.labels(operation).observe(time.perf_counter() - started)
        return outcome

    async def admit(self, request: CallRequest) -> Ticket:
        with _span("admit") as span:
            ticket = await super().admit(request)
            if ticket.outcome:
                self._count(span, "admit", request, ticket.outcome.status, ticket.outcome)
            else:
                admitted = Outcome(Status.UNKNOWN, Reason.ALLOWED, request_id=ticket.request_id)
                self._count(span, "admit", request, "admitted", admitted)
        return ticket

    def _count(
        self, span: trace.Span, span_name: str, request: CallRequest, status: str, outcome: Outcome
    ) -> str:
        """Count a call, and describe it in its span and log line. Returns the operation's label."""
        policy = self.source.project.policy
        found = policy.registry.find(request.operation)
        operation = found.name if found else OTHER
        agent = request.caller.agent_id if request.caller.agent_id in policy.agents else OTHER
        self.metrics.calls.labels(agent, operation, status, outcome.reason).inc()
        facts = {
            "request_id": outcome.request_id,
            "run_id": outcome.run_id,
            "agent_id": agent,
            "operation": operation,
            "status": str(status),
            "reason": str(outcome.reason),
        }
        if (about := about_request.get()) is not None and not request.caller.askers:
            about.update(facts)
        if span.is_recording():
            span.update_name(f"{span_name} {operation}")
            span.set_attributes({f"reachgate.{name}": value for name, value in facts.items()})
            span.set_attributes({"gen_ai.agent.id": agent, "gen_ai.tool.name": operation})
            if status in (Status.FAILED, Status.UNKNOWN):
                span.set_status(trace.StatusCode.ERROR)
        return operation


class MeasuredGateway(reachgate.Gateway):
    pipeline_type = MeasuredPipeline
    pipeline: MeasuredPipeline


def _span(name: str) -> contextlib.AbstractContextManager[trace.Span]:
    if not is_tracing():
        return contextlib.nullcontext(trace.INVALID_SPAN)
    # An exception's text is not masked, so it stays out.
    return tracer.start_as_current_span(name, record_exception=False, set_status_on_exception=False)


@contextlib.contextmanager
def exporting_spans() -> Iterator[None]:
    """Send spans to where OpenTelemetry's own variables say, unless something already does."""
    variables = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    if is_tracing() or not any(map(os.environ.get, variables)):
        yield
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise Misuse("Exporting spans needs its libraries: install reachgate[otlp].") from None
    if "service.name" not in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", ""):
        os.environ.setdefault("OTEL_SERVICE_NAME", "reachgate")
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        provider.shutdown()
