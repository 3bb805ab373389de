"""A project's files, followed as they are edited."""

import logging
import math
import time
from pathlib import Path

from reachgate.adapters.base import Functions
from reachgate.project import layout
from reachgate.project.loading import Loader
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project

log = logging.getLogger("reachgate")

_SETTLE_SECONDS = 0.05
_FEW_FILES = 64
_PAUSE_WITH_MANY = 0.5


class ProjectWatcher:
    def __init__(self, folder: Path, functions: Functions, last_good: Project | None) -> None:
        self.project = last_good
        """The last one that loaded."""
        self.error: ProjectError | None = None
        """Why the files as they now are do not load."""
        loader = Loader(folder, functions)
        try:
            self.project = Project.load_with(loader)
        except ProjectError as error:
            self.error = error
        self._folder = folder
        self._functions = functions
        self._stamps = loader.stamps
        self._fresh_until = 0.0

    def have_changed(self, by: float = math.inf) -> bool:
        """Cheap enough to ask before every call. One look answers for all calls made `by` then."""
        now = time.monotonic()
        if min(now, by) < self._fresh_until:
            return False
        changed = layout.have_changed(self._stamps)
        if not changed:
            self._fresh_until = now + (_PAUSE_WITH_MANY if len(self._stamps) > _FEW_FILES else 0)
        return changed

    def load(self) -> None:
        """A file that is half written can load without its denies, so the files must hold still."""
        loader, last = Loader(self._folder, self._functions), self.project
        project: Project | None
        try:
            project, error = Project.load_with(loader), None
        except ProjectError as raised:
            project, error = last, raised
        time.sleep(_SETTLE_SECONDS)
        if layout.have_changed(loader.stamps):
            return
        if error:
            log.error("The edited project does not load; the last good one stays:\n%s", error)
        elif project and last and project.policy.settings.database != last.policy.settings.database:
            log.warning("A change of settings.database takes effect at the next start.")
        self.project, self.error, self._stamps = project, error, loader.stamps
