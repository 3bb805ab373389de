"""Health checks of tools, by `doctor`. They run when a page needs them, and are cached."""

import asyncio
import concurrent.futures
import threading
import time
from dataclasses import dataclass

from reachgate.control.doctor import CheckResult, try_tools
from reachgate.project.project import Project
from reachgate.server.console.request import SignedInRequest

CACHE_SECONDS = 60
WAIT_SECONDS = 1.5
"""How long after the checks start a page still waits for them."""
_starting = threading.Lock()


@dataclass
class _Probe:
    project: Project
    started: float
    found: "concurrent.futures.Future[list[CheckResult]]"


def check_results(request: SignedInRequest) -> list[CheckResult] | None:
    """Return the results for the person's tools and operations, or None while checks run."""
    pipeline, shared = request.state.pipeline, request.http.app.state
    project = pipeline.source.project
    with _starting:
        probe: _Probe | None = getattr(shared, "console_probe", None)
        old = probe and probe.found.done() and time.monotonic() - probe.started > CACHE_SECONDS
        if probe is None or old or probe.project is not project:
            trying = try_tools(pipeline.tools, project, project.policy.settings.function_timeout)
            found = asyncio.run_coroutine_threadsafe(trying, pipeline.loop_thread.loop)
            probe = shared.console_probe = _Probe(project, time.monotonic(), found)
    try:
        tried = probe.found.result(max(0, probe.started + WAIT_SECONDS - time.monotonic()))
    except TimeoutError:
        return None
    own = request.access.operations
    subjects = {*own, *(operation.tool.name for operation in own.values())}
    return [check.masked(pipeline.secrets.mask) for check in tried if check.subject in subjects]
