"""The tools' health, as `doctor` finds it: tried when someone looks, and kept for a minute."""

import asyncio
import concurrent.futures
import threading
import time
from dataclasses import dataclass

from reachgate.control.doctor import CheckResult, try_tools
from reachgate.project.project import Project
from reachgate.server.console.request import SignedInRequest

KEPT_SECONDS = 60
PATIENCE_SECONDS = 1.5
"""How long after a trial began a page still waits for it."""
_starting = threading.Lock()


@dataclass
class _Trial:
    project: Project
    began: float
    found: "concurrent.futures.Future[list[CheckResult]]"


def symptoms(visit: SignedInRequest) -> list[CheckResult] | None:
    """Of the person's own tools and operations. None while they are still being tried."""
    pipeline, state = visit.served.pipeline, visit.request.app.state
    project = pipeline.source.project
    with _starting:
        trial: _Trial | None = getattr(state, "console_trial", None)
        old = trial and trial.found.done() and time.monotonic() - trial.began > KEPT_SECONDS
        if trial is None or old or trial.project is not project:
            trying = try_tools(pipeline.tools, project, project.policy.settings.function_timeout)
            found = asyncio.run_coroutine_threadsafe(trying, pipeline.loop_thread.loop)
            trial = state.console_trial = _Trial(project, time.monotonic(), found)
    try:
        tried = trial.found.result(max(0, trial.began + PATIENCE_SECONDS - time.monotonic()))
    except TimeoutError:
        return None
    own = visit.access.operations
    subjects = {*own, *(operation.tool.name for operation in own.values())}
    return [
        symptom.masked(pipeline.secrets.mask) for symptom in tried if symptom.subject in subjects
    ]
