"""What the admin functions work on: a project's store, its secrets and the policy in force."""

import logging
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from reachgate.base.secrets import Secrets
from reachgate.gateway.runtime.storage import open_store
from reachgate.policy.declarations.settings import Settings
from reachgate.project.loading import read_settings
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project
from reachgate.store import calls
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Clock
from reachgate.store.tables import revisions

if TYPE_CHECKING:
    from reachgate.gateway.pipeline.pipeline import Pipeline
    from reachgate.gateway.runtime.provider import PolicyProvider

log = logging.getLogger("reachgate")


class Deployment:
    """The parts of a running gateway."""

    def __init__(self, store: Store, secrets: Secrets, provider: "PolicyProvider") -> None:
        self.store = store
        self.secrets = secrets
        self.provider = provider
        self.folder = provider.project.folder

    @staticmethod
    def of(pipeline: "Pipeline") -> "Deployment":
        return Deployment(pipeline.store, pipeline.secrets, pipeline.source)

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
                "Going by the last call's policy."
            )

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
