"""Where the gateway's policy comes from: the project's files, or the live revision.

Once a revision that says `source: published` is live, the files are ignored. Between the files
saying so and a first revision going live, the last policy from the files stays in force. A thread
polls the store for the live and shadow revisions, so that no call has to.
"""

import contextlib
import logging
import math
import threading
import time
from pathlib import Path

from reachgate.adapters.base import Functions
from reachgate.base.errors import Misuse, StoreUnavailable
from reachgate.base.forks import reset_after_fork
from reachgate.gateway.keys import KeyRevoker
from reachgate.gateway.pipeline.shadow import Shadow
from reachgate.gateway.runtime.watcher import ProjectWatcher
from reachgate.policy.declarations import Declarations
from reachgate.policy.declarations.settings import Settings
from reachgate.policy.policy import Policy
from reachgate.project.layout import STATE_FOLDER
from reachgate.project.loading import read_settings
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project
from reachgate.project.snapshot import read_snapshot
from reachgate.store import calls
from reachgate.store.engine.setup import WrongStore, make_state_folder, schema_version
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import publications, revisions

log = logging.getLogger("reachgate")

POLL_SECONDS = 0.25
NO_LIVE_REVISION = "No revision is live, so every call is refused. Run `reachgate publish`."
NONE_LIVE_YET = (
    "No revision is live yet, so the last policy under `source: files` stays in force. "
    "Run `reachgate publish`."
)
_NO_ANSWER = "it does not answer"
PUBLISHED_MARKER = "published"
"""A file in the state folder. While it exists, the YAML files stay out of force, even if the
database is replaced by an empty one."""


class PolicyProvider:
    """Keeps the project in force, and the one in shadow, up to date."""

    def __init__(
        self, folder: Path, functions: Functions, last_good: Project | None = None
    ) -> None:
        """Raises ProjectError if the files are followed and do not load, with no `last_good`."""
        self._folder = folder
        self._functions = functions
        self._marker = folder / STATE_FOLDER / PUBLISHED_MARKER
        self._has_marker = self._marker.exists()
        # Loading can run a tool's module, which under published revisions may be unreviewed.
        self._files = ProjectWatcher(folder, functions, last_good, load=not self._has_marker)
        self._store: Store | None = None
        self._revoker = KeyRevoker()
        self._live: Project | None = None
        self._interim: Project | None = None
        """The last project under `source: files`, which decides until a first revision is live."""
        self._store_lock = threading.Lock()
        self._files_lock = threading.Lock()
        self._stop = threading.Event()
        self._watcher: threading.Thread | None = None
        self.shadow: Shadow | None = None
        self.store_error = ""
        """Why no call can be decided: the store has never answered, or is not usable."""
        self.published = False
        """Whether the policy comes from the live revision."""
        self.project = self._files.project or self._placeholder_project()
        """The project in force. Before `attach`, use it only to find the store."""
        self._selected_files = self._files.project
        self._deny_all = _deny_all_project(folder, self.project.policy.settings)
        reset_after_fork(self, PolicyProvider._after_fork)

    @property
    def has_nothing_live(self) -> bool:
        """Whether the project follows published revisions, and has no policy until one is live."""
        return self.published and self.project is self._deny_all

    @property
    def error(self) -> ProjectError | None:
        """Why the current files do not load, if the policy comes from them."""
        return None if self.published else self._files.error

    def attach(self, store: Store) -> None:
        """Read the live revision. Raises Misuse, or ProjectError if no policy can be loaded."""
        self._store, self.store_error = store, _NO_ANSWER
        self.refresh()
        if not self.store_error and self._has_marker and self._live is None:
            raise Misuse(
                "This project follows published revisions, and this database has none. Name the "
                f"right database; or, to start again, delete {self._marker}."
            )
        if self._files.project is None and self.error:
            raise self.error

    def watch(self) -> None:
        """Poll the store for published revisions until `close`."""
        if self.has_nothing_live and not self.store_error:
            log.warning(NO_LIVE_REVISION)
        elif self.published and self.project is self._interim:
            log.warning(NONE_LIVE_YET)
        elif self.published and not _is_published(self._files.project or self._deny_all):
            log.warning("The files say `source: files`, but the live revision stays in force.")
        self._start_watching()

    def close(self) -> None:
        self._stop.set()
        if self._watcher:
            self._watcher.join()

    def is_stale(self, by: float = math.inf) -> bool:
        """Whether `current` has work to do. Cheap enough to ask before every call."""
        if self.store_error:
            return True
        if self._live and _is_published(self._live):
            return False
        # The second condition covers the instant when a load has ended, but is not yet in force.
        files = self._files
        return files.have_changed(by) or files.project is not self._selected_files

    def current(self, by: float | None = None) -> Project:
        """The project with every edit made before the time `by`, or now. Blocks while it loads."""
        by = time.monotonic() if by is None else by
        if self.store_error:
            self._refresh(files=False, lock_timeout=1)
        with self._files_lock:
            if self.is_stale(by) and self._files.have_changed(by):
                self._files.follow_edits()
                self._select_project()
                if self._store and not self.store_error:
                    self._revoker.apply(self._store)
            return self.project

    def refresh(self) -> None:
        """Read the live revision now, without waiting for the next poll."""
        self._refresh(files=False)

    def reload(self) -> Project:
        """Read the store and the files now. On ProjectError, the last good project stays."""
        self._refresh(files=True)
        if self.error:
            raise self.error
        return self.project

    def _placeholder_project(self) -> Project:
        if self._files.error is None:  # The files were not loaded.
            return _deny_all_project(self._folder, read_settings(self._folder))
        with contextlib.suppress(ProjectError):
            settings = read_settings(self._folder)
            if settings.source == "published":
                return _deny_all_project(self._folder, settings)
        raise self._files.error

    def _start_watching(self) -> None:
        self._watcher = threading.Thread(target=self._watch, name="reachgate-source", daemon=True)
        self._watcher.start()

    def _after_fork(self) -> None:
        """Make a forked child read the live revision before its first call, and then watch it."""
        self._store_lock, self._files_lock = threading.Lock(), threading.Lock()
        if self._store and not self._stop.is_set():
            self._stop, self.store_error = threading.Event(), _NO_ANSWER

    def _watch(self) -> None:
        logged = ""
        while self._wait_for_poll():
            try:
                self.refresh()
            except Exception as error:  # For example, a newer version wrote the revision.
                if logged != (logged := type(error).__name__):
                    log.error("The published revision cannot be followed: %s", logged)

    def _wait_for_poll(self) -> bool:
        """Wait until the next poll is due. Returns False once the provider is closed."""
        assert self._store is not None
        self._store.wait_for_publication(POLL_SECONDS, self._stop)
        return not self._stop.is_set()

    def _refresh(self, *, files: bool, lock_timeout: float = -1) -> None:
        """Read the store. The timeout keeps calls from queueing behind a store that hangs."""
        if not self._store_lock.acquire(timeout=lock_timeout):
            return
        try:
            if self._watcher and not self._watcher.is_alive() and not self._stop.is_set():
                self._start_watching()  # After a fork.
            had_marker, store_error, answered = self._has_marker, "", False
            try:
                self._read_publications()
                answered = True
            except WrongStore as error:
                store_error = str(error)
            except StoreUnavailable as error:
                store_error = self.store_error and (str(error) or self.store_error)
            with self._files_lock:
                if (files or had_marker) and not self._has_marker:
                    self._files.load()
                self._select_project()
                if self._store and answered:
                    self._revoker.apply(self._store)
                self.store_error = store_error
        finally:
            self._store_lock.release()

    def _read_publications(self) -> None:
        if self._store is None:
            return
        with self._store.read() as tx:
            schema_version(tx.connection)  # A newer gateway may have migrated it meanwhile.
            live, shadow = publications.in_use(tx)

            def load(revision: str) -> Project:
                snapshot = revisions.snapshot(tx, revision)
                return Project.to_enforce(self._folder, snapshot, self._functions)

            if live and live.revision != (self._live and self._live.revision):
                project = load(live.revision)
                project.require_reviewed_code()
                self._live = project
                self._update_marker(_is_published(self._live))
            is_starting = self.store_error and not (live or self._interim or self._has_marker)
            if is_starting and _is_published(self._files.project or self._deny_all):
                revision = last_files_revision(tx)
                self._interim = load(revision) if revision else None
            if (shadow and shadow.id) != (self.shadow and self.shadow.id):
                self.shadow = (
                    Shadow(shadow.id, load(shadow.revision), shadow.at) if shadow else None
                )

    def _update_marker(self, published: bool) -> None:
        had_marker, self._has_marker = self._has_marker, published
        if published and not had_marker:
            mark_published(self._folder)
        elif had_marker and not published:
            log.warning("The live revision says `source: files`: edits take effect unreviewed.")
            with contextlib.suppress(OSError):
                self._marker.unlink()

    def _select_project(self) -> None:
        files = self._files.project
        files_say_published = _is_published(files or self._deny_all)
        self.published = self._has_marker or files_say_published
        self._interim = None if self._has_marker else self._interim if self.published else files
        self.project = (self.published and self._live) or self._interim or self._deny_all
        self._selected_files = files
        if self.project is not self._deny_all and not self.error:
            self._revoker.notice(self.project.policy)


def last_files_revision(tx: Transaction) -> str | None:
    """The revision that decided the latest call, if it says `source: files`."""
    for call in calls.latest(tx, calls.Selection(), 1):
        if read_snapshot(revisions.snapshot(tx, call.decided.revision)).settings.source == "files":
            return call.decided.revision
    return None


def mark_published(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Where the folder is read-only, so are the files.
        make_state_folder(folder / STATE_FOLDER)
        (folder / STATE_FOLDER / PUBLISHED_MARKER).write_text(
            "Gateways follow published revisions.\n"
        )


def _is_published(project: Project) -> bool:
    return project.policy.settings.source == "published"


def _deny_all_project(folder: Path, settings: Settings) -> Project:
    return Project(folder, Policy(Declarations(settings=settings, tools={}, agents={})))
