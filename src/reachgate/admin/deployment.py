"""What the admin functions work on: a project's store, its secrets and the policy in force."""

import logging
import os
from collections.abc import Awaitable, Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from reachgate.adapters import find_adapter
from reachgate.base.errors import Refused
from reachgate.base.secrets import Secrets
from reachgate.base.variables import CHAIN_KEY_VARIABLE
from reachgate.gateway.runtime.storage import open_store
from reachgate.policy.call import Call
from reachgate.policy.declarations.settings import Settings
from reachgate.policy.users import User
from reachgate.project.layout import STATE_FOLDER
from reachgate.project.loading import read_settings
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project
from reachgate.store import calls
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Clock
from reachgate.store.tables import revisions

if TYPE_CHECKING:
    from reachgate.gateway.pipeline.pipeline import Pipeline
    from reachgate.gateway.runtime.adapters import AdapterPool
    from reachgate.gateway.runtime.provider import PolicyProvider

log = logging.getLogger("reachgate")

ASK_SECONDS = 15
"""How long an explanation waits for an upstream's definitions, or for a database's catalog."""

T = TypeVar("T")


class Deployment:
    """The parts of a running gateway."""

    def __init__(self, pipeline: "Pipeline") -> None:
        self.store = pipeline.store
        self.secrets = pipeline.secrets
        self.provider = pipeline.provider
        self.folder = self.provider.project.folder
        self._pipeline = pipeline

    @staticmethod
    def of(pipeline: "Pipeline") -> "Deployment":
        return Deployment(pipeline)

    @property
    def may_have_store(self) -> bool:
        return True

    @property
    def archive_folder(self) -> Path:
        return self.folder / self.provider.project.policy.settings.archive_folder

    def send_webhooks(self) -> None:
        """Have the webhook messages that were just stored sent."""
        self._pipeline.loop_thread.loop.call_soon_threadsafe(self._pipeline.dispatcher.wake)

    def definition_changed(self, project: Project, call: Call) -> bool:
        """Whether the call's upstream now defines the operation in another way.

        One that cannot be reached counts as unchanged.
        """

        async def ask(tools: "AdapterPool") -> bool:
            can_drift = tools.can_drift(project, call)
            return can_drift and await tools.has_changed(project, call, ASK_SECONDS)

        drifts = call.operation is not None and find_adapter(call.operation.tool.adapter).drifts
        return drifts and self.ask_adapters(project, ask)

    def why_not_connected(self, project: Project, call: Call, user: User | None) -> Refused | None:
        """Why the login of the call's tool has no token for this user, if it has none."""
        from reachgate.gateway.pipeline import connected

        if not (connected.needs_token(project, call) and self.may_have_store):
            return None
        return self.ask_adapters(
            project,
            lambda tools: connected.why_not_connected(tools, project, call, user, ASK_SECONDS),
        )

    def ask_adapters(self, project: Project, ask: Callable[["AdapterPool"], Awaitable[T]]) -> T:
        """Run `ask` with the gateway's live adapters, and wait for its answer."""

        async def run() -> T:
            return await ask(self._pipeline.adapters)

        return self._pipeline.loop_thread.block(run())

    def last_used_project(self) -> Project | None:
        """The revision that decided the latest call."""
        with self.store.read() as tx:
            for call in calls.latest(tx, calls.Selection(), 1):
                snapshot = revisions.snapshot(tx, call.decided.revision)
                return Project.from_snapshot(self.folder, snapshot)
        return None


class FolderDeployment(Deployment):
    """A project's folder, with no gateway and no tool started. Use it in a `with`.

    Each part is opened at its first use. The store needs only the settings, so whatever does not
    use the policy works while the project has an error.
    """

    def __init__(
        self, folder: Path, warn: Callable[[str], None] = log.warning, clock: Clock | None = None
    ) -> None:
        self.folder = folder.resolve()
        self.secrets = Secrets(self.folder)
        self.warn = warn
        self._clock = clock

    @cached_property
    def settings(self) -> Settings:
        """The settings in the files."""
        return read_settings(self.folder)

    @cached_property
    def store(self) -> Store:  # type: ignore[override]
        return open_store(self.folder, self.settings, self.secrets, self._clock)

    @cached_property
    def provider(self) -> "PolicyProvider":  # type: ignore[override]
        return self._load(None)

    @property
    def may_have_store(self) -> bool:
        """Whether a store may exist. In a fresh checkout with no chain key, none does."""
        return (self.folder / STATE_FOLDER).exists() or CHAIN_KEY_VARIABLE in os.environ

    @property
    def archive_folder(self) -> Path:
        return self.folder / self.settings.archive_folder

    def load_or_use_last_good(self) -> None:
        """Load the policy. If the files have an error, use the revision of the latest call.

        Running gateways keep that revision, so a person must be able to stop agents under it.
        """
        try:
            self.provider = self._load(None)
        except ProjectError:
            if (last_good := self.last_used_project()) is None:
                raise
            self.provider = self._load(last_good)
            self.warn(
                "The project does not load (see `reachgate check`). "
                "Using the policy of the last call."
            )

    def send_webhooks(self) -> None:
        """Try each message once. A running gateway tries again those that do not arrive."""
        if not self.provider.project.policy.settings.webhooks:
            return
        import asyncio

        from reachgate.gateway.runtime.dispatcher import WebhookDispatcher

        async def send() -> None:
            settings = self.provider.project.policy.settings
            dispatcher = WebhookDispatcher(self.store, self.secrets, lambda: settings)
            dispatcher.wake()
            await dispatcher.close()

        asyncio.run(send())

    def ask_adapters(self, project: Project, ask: Callable[["AdapterPool"], Awaitable[T]]) -> T:
        """Start the adapters that `ask` uses, and close them afterwards."""
        import asyncio

        from reachgate.gateway.runtime.adapters import AdapterPool

        async def run() -> T:
            tools = AdapterPool(self.secrets, lambda: self.store)
            tools.follow(project)
            try:
                return await ask(tools)
            finally:
                await tools.close()

        return asyncio.run(run())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "store" in vars(self):
            self.store.close()

    def _load(self, last_good: Project | None) -> "PolicyProvider":
        from reachgate.gateway.runtime.provider import PolicyProvider

        provider = PolicyProvider(self.folder, {}, last_good=last_good)
        self.store.prepare()
        provider.attach(self.store)
        return provider
