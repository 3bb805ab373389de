"""The live adapters: each started at first use, kept, and replaced when its tool is edited."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from pydantic import ValidationError

from reachgate.adapters import find_adapter
from reachgate.adapters.base import Adapter, Invocation, Site, tool_log
from reachgate.adapters.errors import Misconfigured
from reachgate.base.errors import MissingSecret
from reachgate.base.secrets import Secrets
from reachgate.base.threads import start_in_thread, thread_limit
from reachgate.gateway.runtime.concurrency import (
    MAX_NESTING,
    RunningTool,
    ThreadLimits,
    running_tool,
)
from reachgate.gateway.runtime.logins import StoredLogins
from reachgate.gateway.runtime.loop import LoopThread, blocked_loops
from reachgate.policy.call import Call
from reachgate.policy.declarations.tools import ToolSpec
from reachgate.policy.personal.replace import masked
from reachgate.project import layout
from reachgate.project.project import Project
from reachgate.store.engine.store import Store

log = logging.getLogger("reachgate")

CANCEL_SECONDS = 0.5
"""How long a cancelled adapter may take to clean up, before the call ends without it."""
CLOSE_SECONDS = 10
_DRIFT_SHARE = 0.8
"""The share of a call's timeout that the check of the upstream's definition may use."""

T = TypeVar("T")


@dataclass(eq=False)
class _Live:
    inputs: Any
    starting: "asyncio.Future[Adapter]"
    users: int = 0


class AdapterLease:
    """One use of a tool's adapter. Entering it waits for the adapter to start."""

    __slots__ = ("_live", "_pool", "_project", "_site", "adapter")

    def __init__(self, pool: "AdapterPool", project: Project, name: str) -> None:
        self._pool, self._project, self._site = pool, project, project.sites[name]
        self._live: _Live | None = None
        self.adapter: Adapter | None = None

    async def __aenter__(self) -> Adapter:
        if adapter := self._pool.provided.get(self._site.tool.adapter):
            self.adapter = adapter
            return adapter
        self._live = live = self._pool._acquire(self._project, self._site)
        try:
            starting = live.starting
            self.adapter = starting.result() if starting.done() else await asyncio.shield(starting)
        except BaseException:
            await self.__aexit__()
            raise
        return self.adapter

    async def __aexit__(self, *_: object) -> None:
        if live := self._live:
            live.users -= 1
            self._pool._release(live)

    async def call(self, agent_id: str, invocation: Invocation) -> Any:
        """Call the adapter once, within the tool's thread limit."""
        adapter, operation, running = self.adapter, invocation.operation, RunningTool()
        assert adapter is not None
        if running.depth > MAX_NESTING:
            raise Misconfigured(f"tools have called each other more than {MAX_NESTING} deep.")
        threads = self._pool.threads
        limit = threads.of_tool(operation.tool.name, operation.name, agent_id, running.depth)
        outer, outer_limit = running_tool.set(running), thread_limit.set(limit)
        try:
            work = adapter.call(invocation)
            return await (work if adapter.cancels_promptly else self._pool.abandonable(work))
        finally:
            running.has_ended = True
            running_tool.reset(outer)
            thread_limit.reset(outer_limit)


class AdapterPool:
    """The live adapters of one gateway, by tool."""

    def __init__(
        self, secrets: Secrets, store: Callable[[], Store], *, on_host_loop: bool = False
    ) -> None:
        """`on_host_loop` says that the gateway works on an event loop of the host program."""
        self.threads = ThreadLimits()
        self._on_host_loop = on_host_loop
        self._function_loops: list[LoopThread] = []
        self._abandoned: set[asyncio.Task[Any]] = set()
        self.provided: dict[str, Adapter] = {}
        """Adapters that a higher layer made, by their adapter's name: `agents` is one."""
        self._secrets = secrets
        self._logins = StoredLogins(store)
        self._project: Project | None = None
        self._live: dict[str, _Live] = {}
        self._retired: set[_Live] = set()
        self._closing: set[asyncio.Task[None]] = set()

    def follow(self, project: Project) -> None:
        """Retire the adapters of edited tools. Calls in flight finish on the one that they have."""
        if project is self._project:
            return
        self._project = project
        tool_log.addFilter(self._redact_line)
        self._secrets.learn(project.policy.settings.model_dump(exclude_unset=True))
        for site in project.sites.values():
            self._secrets.of_tool(site.tool.name).learn(site.tool.config)
        for name, live in list(self._live.items()):
            if name not in project.sites or _adapter_inputs(project.sites[name]) != live.inputs:
                self._retired.add(self._live.pop(name))
                self._release(live)

    def _redact_line(self, line: logging.LogRecord) -> bool:
        if self._project:
            redaction = self._project.policy.widest_redaction
            line.msg, line.args = masked(line.getMessage(), redaction), ()
        return True

    def use(self, project: Project, name: str) -> AdapterLease:
        """Lease a tool's adapter for an `async with`, which raises Misconfigured if it fails."""
        return AdapterLease(self, project, name)

    def function_loop(self, tool: ToolSpec) -> asyncio.AbstractEventLoop:
        """The one loop of all async tool functions, which lets them share connections.

        It is not the gateway's loop, which a function that blocks would freeze. If a function
        blocks it to make a nested call, that call gets a spare loop.
        """
        if self._on_host_loop and tool.config.get("module") is None:
            return asyncio.get_running_loop()
        for thread in self._function_loops:
            if thread.loop not in blocked_loops.get():
                return thread.loop
        self._function_loops.append(LoopThread())
        return self._function_loops[-1].loop

    def can_drift(self, project: Project, call: Call) -> bool:
        """Whether to call `has_changed` first. A call that must be refused starts no upstream."""
        operation = call.operation
        if not (operation and operation.active and find_adapter(operation.tool.adapter).drifts):
            return False
        if project.unreviewed_code(operation.tool.name):
            return False
        agent = project.policy.agents.get(call.agent_id)
        return agent is not None and project.policy.reach(agent, operation).open

    async def has_changed(self, project: Project, call: Call, timeout: float) -> bool:
        """Whether the upstream's definition differs from the reviewed one."""
        assert call.operation is not None
        lease = self.use(project, call.operation.tool.name)
        with contextlib.suppress(Exception):  # The adapter checks again before it sends.
            async with asyncio.timeout(timeout * _DRIFT_SHARE), lease as adapter:
                work = adapter.changed(call.operation)
                return await (work if adapter.cancels_promptly else self.abandonable(work))
        return False

    async def check(self, project: Project, invocation: Invocation) -> None:
        """Run the adapter's own checks of a call, without running it. Raises as a call does."""
        lease = self.use(project, invocation.operation.tool.name)
        async with asyncio.timeout(invocation.timeout), lease as adapter:
            await self.abandonable(adapter.check(invocation))

    async def close(self) -> None:
        remaining = [*self._live.values(), *self._retired]
        self._live.clear()
        self._retired.clear()
        if self._abandoned:
            await asyncio.wait(self._abandoned, timeout=CANCEL_SECONDS * 10)
        await asyncio.gather(*(_close(live.starting) for live in remaining), *self._closing)
        tool_log.removeFilter(self._redact_line)
        while self._function_loops:
            await start_in_thread(partial(self._function_loops.pop().close, CANCEL_SECONDS))

    async def abandonable(self, work: Coroutine[Any, Any, T]) -> T:
        """Await an adapter's work in a task, so that it cannot hold up its own cancellation."""
        task = asyncio.create_task(work)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            task.cancel()
            self._abandoned.add(task)
            task.add_done_callback(self._forget)
            await asyncio.wait([task], timeout=CANCEL_SECONDS)
            raise

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._abandoned.discard(task)
        if not task.cancelled():
            task.exception()  # Mark its error as retrieved.

    def _acquire(self, project: Project, site: Site) -> _Live:
        live = self._live.get(site.tool.name)
        outdated = project is not self._project and (
            not live or live.inputs != _adapter_inputs(site)
        )
        if outdated or live is None or _has_failed(live.starting):
            if project.unreviewed_code(site.tool.name):
                raise Misconfigured("its code is not the code that was reviewed.")
            live = _Live(_adapter_inputs(site), start_in_thread(partial(self._start, site)))
            if outdated:
                self._retired.add(live)
            else:
                self._live[site.tool.name] = live
        live.users += 1
        return live

    def _start(self, site: Site) -> Adapter:
        adapter, secrets = find_adapter(site.tool.adapter), self._secrets.of_tool(site.tool.name)
        try:
            config = adapter.Config.model_validate(secrets.resolve(site.tool.config))
        except MissingSecret as error:
            raise Misconfigured(str(error)) from None
        except ValidationError as error:
            keys = ", ".join(str(e["loc"][0]) for e in error.errors() if e["loc"]) or "config"
            raise Misconfigured(f"with its secrets filled in, its {keys} is not valid") from None
        started = adapter(site, config, secrets)
        if started.login:
            started.login.storage = self._logins
        return started

    def _release(self, live: _Live) -> None:
        if live.users == 0 and live in self._retired:
            self._retired.remove(live)
            closing = asyncio.create_task(_close(live.starting))
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)


def _adapter_inputs(site: Site) -> Any:
    sources = layout.stamps(find_adapter(site.tool.adapter).sources(site))
    return site.tool.adapter, site.tool.config, site.root, sources, site.tool.code


def _has_failed(starting: "asyncio.Future[Adapter]") -> bool:
    return starting.done() and starting.exception() is not None


async def _close(starting: Awaitable[Adapter]) -> None:
    try:
        async with asyncio.timeout(CLOSE_SECONDS):
            await (await starting).close()
    except Misconfigured:
        return  # It never started.
    except Exception as error:
        log.warning("A tool did not close cleanly: %s", type(error).__name__)
