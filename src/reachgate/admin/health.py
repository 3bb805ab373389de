"""The tool checks of `doctor`, on a running gateway. They run on demand, and are cached."""

import asyncio
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass

from reachgate.admin.actor import Actor
from reachgate.control.doctor import CheckResult, try_tools
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.project.project import Project

CACHE_SECONDS = 60
WAIT_SECONDS = 1.5
"""How long after the checks start a caller still waits for them."""


@dataclass
class _Probe:
    project: Project
    started: float
    results: "Future[list[CheckResult]]"

    def is_current(self, project: Project) -> bool:
        is_old = self.results.done() and time.monotonic() - self.started > CACHE_SECONDS
        return self.project is project and not is_old


class ToolHealth:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._lock = threading.Lock()
        self._probe: _Probe | None = None

    def results(self, actor: Actor) -> list[CheckResult] | None:
        """The results for the actor's tools and operations, or None while the checks run."""
        pipeline, project = self._pipeline, self._pipeline.provider.project
        with self._lock:
            probe = self._probe
            if probe is None or not probe.is_current(project):
                timeout = project.policy.settings.function_timeout
                checks = try_tools(pipeline.adapters, project, timeout)
                future = asyncio.run_coroutine_threadsafe(checks, pipeline.loop_thread.loop)
                probe = self._probe = _Probe(project, time.monotonic(), future)
        try:
            found = probe.results.result(max(0, probe.started + WAIT_SECONDS - time.monotonic()))
        except TimeoutError:
            return None
        own = actor.own_operations
        subjects = {*own, *(actor.policy.registry.operations[name].tool.name for name in own)}
        return [check.masked(pipeline.secrets.mask) for check in found if check.subject in subjects]
