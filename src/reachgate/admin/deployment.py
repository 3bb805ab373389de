"""What the admin functions work on: a project's store, its secrets and the policy in force."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from reachgate.base.secrets import Secrets
from reachgate.gateway.runtime.storage import open_store
from reachgate.project.loading import read_settings
from reachgate.project.project import Project
from reachgate.store import calls
from reachgate.store.engine.store import Store
from reachgate.store.tables import revisions

if TYPE_CHECKING:
    from reachgate.gateway.runtime.provider import PolicyProvider


class Deployment:
    """The parts of a running gateway, or those that `open_deployment` opens from a folder."""

    def __init__(
        self,
        store: Store,
        secrets: Secrets,
        provider: "PolicyProvider | None" = None,
        folder: Path = Path(),
    ) -> None:
        self.store = store
        self.secrets = secrets
        self.folder = provider.project.folder if provider else folder
        self._provider = provider

    @property
    def provider(self) -> "PolicyProvider":
        """The source of the policy. The first use loads the project, and can raise ProjectError."""
        return self._provider or self.load()

    def load(self, last_good: Project | None = None) -> "PolicyProvider":
        """Load the policy in force. `last_good` stands in for files that do not load."""
        from reachgate.gateway.runtime.provider import PolicyProvider

        provider = PolicyProvider(self.folder, {}, last_good=last_good)
        provider.attach(self.store)
        self._provider = provider
        return provider

    def last_used_project(self) -> Project | None:
        """The revision that decided the latest call. Gateways keep it if the files break."""
        with self.store.read() as tx:
            for call in calls.latest(tx, calls.Selection(), 1):
                snapshot = revisions.snapshot(tx, call.decided.revision)
                return Project.from_snapshot(self.folder, snapshot)
        return None


@contextlib.contextmanager
def open_deployment(folder: Path) -> Iterator[Deployment]:
    """Open a folder's store by its settings alone, so that it works while the project has an error.

    No tool is started.
    """
    folder = folder.resolve()
    secrets = Secrets(folder)
    with contextlib.closing(open_store(folder, read_settings(folder), secrets)) as store:
        yield Deployment(store, secrets, folder=folder)
