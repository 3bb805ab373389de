"""Routes for health, readiness and metrics."""

import asyncio
import contextlib
import time

import prometheus_client
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from reachgate.admin import maintenance
from reachgate.admin.health import backlog
from reachgate.admin.models import KeyKind
from reachgate.base.errors import StoreUnavailable
from reachgate.base.threads import start_in_thread
from reachgate.gateway.runtime.provider import NO_LIVE_REVISION
from reachgate.server.http.errors import Rejection
from reachgate.server.http.state import ActorDep, StateDep
from reachgate.server.process.telemetry import BacklogMetrics

router = APIRouter(tags=["Operations"])
PUBLIC = ("/healthz", "/readyz")
_PROBE_INTERVAL_SECONDS = 1.0
_PROBE_TIMEOUT_SECONDS = 2.0


class Health(BaseModel):
    status: str


@router.get("/healthz")
async def health() -> Health:
    """Answer 200 while the process is alive."""
    return Health(status="ok")


@router.get("/readyz")
async def readiness(request: Request, state: StateDep) -> Health:
    """Answer 200 if a policy is in force, calls can be recorded, and no shutdown has begun."""
    if state.stopping.is_set():
        raise Rejection(503, "The server is shutting down.")
    # Anyone can ask, so concurrent requests share one probe of the store.
    since, probe = getattr(request.app.state, "probe", (0.0, None))
    if probe is None or (probe.done() and time.monotonic() - since > _PROBE_INTERVAL_SECONDS):
        probe = asyncio.wrap_future(maintenance.probe_store(state.deployment))
        request.app.state.probe = time.monotonic(), probe
    await asyncio.wait([probe], timeout=_PROBE_TIMEOUT_SECONDS)
    if not probe.done() or probe.exception():
        raise Rejection(503, "The store is unavailable.")
    if state.pipeline.provider.has_nothing_live:
        raise Rejection(503, NO_LIVE_REVISION)
    return Health(status="ready")


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(state: StateDep, actor: ActorDep) -> Response:
    """This server's metrics, for Prometheus. For a metrics key, a host or an admin."""

    def own_metrics() -> bytes:
        if actor.identity.kind is not KeyKind.METRICS:
            actor.require_admin()
        return prometheus_client.generate_latest(state.metrics.shown)

    text = await start_in_thread(own_metrics)
    with contextlib.suppress(StoreUnavailable, TimeoutError):  # The others matter most then.
        reading = start_in_thread(lambda: backlog(actor))
        counts = await asyncio.wait_for(reading, _PROBE_TIMEOUT_SECONDS)
        text += prometheus_client.generate_latest(BacklogMetrics(counts))
    return Response(text, media_type=prometheus_client.CONTENT_TYPE_PLAIN_0_0_4)
