"""A running gateway's health: the tool checks of `doctor`, and counts of what waits in the store.

The checks run on demand, and a slow tool does not delay the others.
"""

import asyncio
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlalchemy import func, select

from reachgate.admin.actor import Actor
from reachgate.control.doctor import CheckResult, try_tool
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.runtime.webhooks import by_setting, name_of
from reachgate.project.project import Project
from reachgate.store.schema import approvals
from reachgate.store.tables import deliveries
from reachgate.store.tables.approvals import PENDING

CACHE_SECONDS = 8
WAIT_SECONDS = 1.5
"""How long after a check starts a caller still waits for it."""
RECENT_SECONDS = 60
"""How old a result may be, to stand in for a check that is still running."""


class ToolChecks(NamedTuple):
    results: list[CheckResult]
    checking: list[str]
    """The tools that have no result yet."""


@dataclass
class _Probe:
    started: float
    results: "Future[list[CheckResult]]"
    earlier: list[CheckResult] | None = None
    """A recent failure. It stands until this check ends, so a hanging tool stays down."""
    ended: float | None = None

    @property
    def latest(self) -> list[CheckResult] | None:
        return self.results.result() if self.results.done() else self.earlier


class ToolHealth:
    """Runs the checks of each tool on demand, and keeps their results for a few seconds."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._lock = threading.Lock()
        self._project: Project | None = None
        self._probes: dict[str, _Probe] = {}

    def results(self, actor: Actor) -> ToolChecks:
        """The health of the actor's operations, and of those that their agents may call.

        A result has its message only for an owner of the tool or the operation.
        """
        project = actor.project
        operations = project.policy.registry.operations
        own, used = set(actor.own_operations), _used_operations(actor)
        own_subjects = own | {operations[name].tool.name for name in own}
        tools = {operations[name].tool.name for name in own | used}
        with self._lock:
            probes = {name: self._probe(project, name) for name in project.sites if name in tools}
        for probe in probes.values():
            wait([probe.results], max(0, probe.started + WAIT_SECONDS - time.monotonic()))
        found, mask = {name: p.latest for name, p in probes.items()}, self._pipeline.secrets.mask
        results = [
            check.masked(mask) if check.subject in own_subjects else replace(check, message="")
            for checks in found.values()
            for check in checks or ()
            if check.kind == "tool" or check.subject in own or check.subject in used
        ]
        return ToolChecks(results, [name for name, checks in found.items() if checks is None])

    def _probe(self, project: Project, tool: str) -> _Probe:
        """The tool's running or recent check. Starts one if there is neither."""
        if self._project is not project:
            self._project, self._probes = project, {}
        last, now = self._probes.get(tool), time.monotonic()
        age = now - last.ended if last and last.ended else 0
        if last and age <= CACHE_SECONDS:
            return last
        pipeline, timeout = self._pipeline, project.policy.settings.function_timeout
        check = try_tool(pipeline.adapters, project, tool, timeout)
        probe = _Probe(now, asyncio.run_coroutine_threadsafe(check, pipeline.loop_thread.loop))
        if last and age <= RECENT_SECONDS:
            probe.earlier = [each for each in last.latest or () if each.status == "failed"] or None
        probe.results.add_done_callback(lambda _: setattr(probe, "ended", time.monotonic()))
        self._probes[tool] = probe
        return probe


def _used_operations(actor: Actor) -> set[str]:
    """The operations that a rule lets one of the actor's agents call, or ask to call."""
    rules = (rule for id in actor.own_agents for rule in actor.policy.agents[id].rules)
    named = {name for rule in rules if rule.effect != "deny" for name in rule.operations}
    return named & actor.policy.registry.operations.keys()


class Backlog(NamedTuple):
    waiting: int
    """Approval requests that wait for an answer."""
    oldest_seconds: float
    undelivered: dict[str, int]
    """Messages, by the setting of their webhook."""
    dropped: dict[str, int]


def backlog(actor: Actor) -> Backlog:
    names = {key: name_of(webhook) for key, webhook in by_setting(actor.policy.settings).items()}
    with actor.store.read() as tx:
        query = select(func.count(), func.min(approvals.c.created_at)).where(PENDING)
        [(waiting, oldest)] = tx.rows(query, now=tx.now_micros)
        return Backlog(
            waiting,
            (tx.now_micros - oldest) / 1e6 if waiting else 0,
            {key: deliveries.count_undelivered(tx, name) for key, name in names.items()},
            {key: deliveries.state_of(tx, name).dropped for key, name in names.items()},
        )
