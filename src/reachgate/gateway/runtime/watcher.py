"""Following a project's files as they are edited."""

import contextlib
import logging
import math
import time
from pathlib import Path

from reachgate.adapters.base import Functions
from reachgate.project import layout
from reachgate.project.loading import Loader
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project
from reachgate.project.settling import FilesChanging, load_settled, require_no_writer

log = logging.getLogger("reachgate")

CALL_WAIT_SECONDS = 2.0
"""How long calls wait for a writer, before they go on under the last good project."""
_SMALL_PROJECT_FILES = 64
_LARGE_PROJECT_CHECK_SECONDS = 0.5


class ProjectWatcher:
    """Reloads a project when its files change, and keeps the last version that loaded."""

    def __init__(
        self, folder: Path, functions: Functions, last_good: Project | None, *, load: bool
    ) -> None:
        self.project = last_good
        """The last version of the project that loaded."""
        self.error: ProjectError | None = None
        """Why the current files do not load."""
        self._folder = folder
        self._functions = functions
        self._last_valid: Loader | None = None
        self._stamps: layout.Stamps = {}
        self._checked_until = 0.0
        try:
            if load:
                self._accept(load_settled(folder, functions))
        except FilesChanging as error:
            self.error = error

    def have_changed(self, by: float = math.inf) -> bool:
        """Whether the files changed before the time `by`. Cheap enough to ask before each call."""
        now = time.monotonic()
        if min(now, by) < self._checked_until:
            return False
        changed = isinstance(self.error, FilesChanging) or layout.have_changed(self._stamps)
        if not changed:
            is_large = len(self._stamps) > _SMALL_PROJECT_FILES
            self._checked_until = now + (_LARGE_PROJECT_CHECK_SECONDS if is_large else 0)
        return changed

    def follow_edits(self) -> None:
        """Load the files for a call. Calls wait only once for a writer that does not finish."""
        if not isinstance(self.error, FilesChanging):
            self.load()
            return
        with contextlib.suppress(FilesChanging):
            require_no_writer(self._folder, layout.stamps(self._stamps))
            self.load(wait=0)

    def load(self, wait: float | None = None) -> None:
        """Put the files in force, or keep the last good project and set `error`."""
        last, reported, began = self.project, str(self.error), time.monotonic()
        wait = CALL_WAIT_SECONDS if wait is None else wait
        try:
            self._accept(load_settled(self._folder, self._functions, self._last_valid, wait))
        except FilesChanging as error:
            self.error = error
        self._checked_until = began
        if self.error and str(self.error) != reported:
            log.error("The edited project does not load; the last good one stays:\n%s", self.error)
        if len({each.policy.settings.database for each in (last, self.project) if each}) > 1:
            log.warning("A change of settings.database takes effect at the next start.")

    def _accept(self, loader: Loader) -> None:
        if loader.error is None:
            self.project, self._last_valid = Project.from_loader(loader), loader
        self.error, self._stamps = loader.error, loader.stamps
