"""The server's metrics, and the export of its spans.

Spans follow the HTTP, GenAI and MCP conventions, but `url.path` is only the route. The metrics
count calls from the API, MCP and teams.
"""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import prometheus_client as prometheus
from opentelemetry import trace
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from reachgate.admin.health import Backlog
from reachgate.base.errors import Misuse
from reachgate.gateway.observers import ObservedCall, is_tracing
from reachgate.server.process.logs import about_request

_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120)


class Metrics:
    """Prometheus metrics. Their labels hold only names that the project declares."""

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

    def observe(self, call: ObservedCall) -> Callable[[], None]:
        """The observer that counts each call, and describes it in its request's log line."""
        started = time.perf_counter()

        def end() -> None:
            if call.outcome is None:
                return
            self.calls.labels(call.agent_id, call.operation, call.status, call.outcome.reason).inc()
            if call.step == "execute_tool":
                self.call_seconds.labels(call.operation).observe(time.perf_counter() - started)
            if (about := about_request.get()) is not None and not call.delegated:
                about.update(call.fields())

        return end


class BacklogMetrics(Collector):
    """What waits in the store. Every server of one store reports the same values."""

    def __init__(self, backlog: Backlog) -> None:
        self._backlog = backlog

    def collect(self) -> Iterator[prometheus.Metric]:
        waiting, oldest_seconds, undelivered, dropped = self._backlog
        yield GaugeMetricFamily("reachgate_approvals_waiting", "Unanswered requests.", waiting)
        yield GaugeMetricFamily(
            "reachgate_approvals_oldest_seconds", "The age of the oldest one.", oldest_seconds
        )
        for kind, name, meaning, counts in (
            (GaugeMetricFamily, "undelivered", "Messages that are being retried.", undelivered),
            (CounterMetricFamily, "dropped", "Messages that are no longer retried.", dropped),
        ):
            family = kind(f"reachgate_webhook_messages_{name}", meaning, labels=["webhook"])
            for webhook, value in counts.items():
                family.add_metric([webhook], value)
            yield family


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
