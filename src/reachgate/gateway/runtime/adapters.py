"""The live adapters: each started at first use, kept, and replaced when its tool is edited."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from reachgate.adapters import find_adapter
from reachgate.adapters.base import Adapter, Site
from reachgate.adapters.errors import Misconfigured
from reachgate.adapters.threads import in_thread
from reachgate.base.errors import MissingSecret
from reachgate.base.secrets import Secrets
from reachgate.policy.call import Call
from reachgate.project import layout
from reachgate.project.project import Project

log = logging.getLogger("reachgate")


@dataclass(eq=False)
class _Live:
    made_from: Any
    starting: "asyncio.Future[Adapter]"
    users: int = 0


class AdapterPool:
    def __init__(self, secrets: Secrets) -> None:
        self.handed: dict[str, Adapter] = {}
        """Adapters that a higher layer made, by their adapter's name: `agents` is one."""
        self._secrets = secrets
        self._project: Project | None = None
        self._live: dict[str, _Live] = {}
        self._retired: set[_Live] = set()
        self._closing: set[asyncio.Task[None]] = set()

    def follow(self, project: Project) -> None:
        """Retire what an edit has outdated. Calls in flight finish on the adapter they have."""
        if project is self._project:
            return
        self._project = project
        self._secrets.learn(project.policy.settings.model_dump(exclude_unset=True))
        for site in project.sites.values():
            self._secrets.of_tool(site.tool.name).learn(site.tool.config)
        for name, live in list(self._live.items()):
            if name not in project.sites or _made_from(project.sites[name]) != live.made_from:
                self._retired.add(self._live.pop(name))
                self._release(live)

    @contextlib.asynccontextmanager
    async def use(self, project: Project, name: str) -> AsyncIterator[Adapter]:
        """The tool as that project declares it. Raises Misconfigured."""
        site = project.sites[name]
        if site.tool.adapter in self.handed:
            yield self.handed[site.tool.adapter]
            return
        live = self._live.get(name)
        outdated = project is not self._project and (not live or live.made_from != _made_from(site))
        if outdated or live is None or _has_failed(live.starting):
            live = _Live(_made_from(site), asyncio.ensure_future(in_thread(self._start, site)))
            if outdated:
                self._retired.add(live)
            else:
                self._live[name] = live
        live.users += 1
        try:
            starting = live.starting
            yield starting.result() if starting.done() else await asyncio.shield(starting)
        finally:
            live.users -= 1
            self._release(live)

    async def has_changed(self, project: Project, call: Call) -> bool:
        """Whether the upstream's definition has left the reviewed one.

        Asked only where the call could pass, so that a refusal starts no upstream.
        """
        operation, agent = call.operation, project.policy.agents.get(call.agent_id)
        if not (operation and operation.active and find_adapter(operation.tool.adapter).drifts):
            return False
        if not (agent and project.policy.reach(agent, operation).open):
            return False
        timeout = operation.spec.timeout or project.policy.settings.function_timeout
        with contextlib.suppress(Exception):  # The adapter looks again before it sends.
            async with asyncio.timeout(timeout), self.use(project, operation.tool.name) as adapter:
                return await adapter.changed(operation)
        return False

    async def close(self) -> None:
        remaining = [*self._live.values(), *self._retired]
        self._live.clear()
        self._retired.clear()
        await asyncio.gather(*(_close(live.starting) for live in remaining), *self._closing)

    def _start(self, site: Site) -> Adapter:
        adapter, secrets = find_adapter(site.tool.adapter), self._secrets.of_tool(site.tool.name)
        try:
            config = adapter.Config.model_validate(secrets.resolve(site.tool.config))
        except MissingSecret as error:
            raise Misconfigured(str(error)) from None
        except ValidationError as error:
            keys = ", ".join(str(e["loc"][0]) for e in error.errors() if e["loc"]) or "config"
            raise Misconfigured(f"with its secrets filled in, its {keys} is not valid") from None
        return adapter(site, config, secrets)

    def _release(self, live: _Live) -> None:
        if live.users == 0 and live in self._retired:
            self._retired.remove(live)
            closing = asyncio.create_task(_close(live.starting))
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)


def _made_from(site: Site) -> Any:
    sources = layout.stamps(find_adapter(site.tool.adapter).sources(site))
    return site.tool.adapter, site.tool.config, site.root, sources


def _has_failed(starting: "asyncio.Future[Adapter]") -> bool:
    return starting.done() and starting.exception() is not None


async def _close(starting: Awaitable[Adapter]) -> None:
    try:
        async with asyncio.timeout(10):
            await (await starting).close()
    except Misconfigured:
        return  # It never started.
    except Exception as error:
        log.warning("A tool did not close cleanly: %s", type(error).__name__)
