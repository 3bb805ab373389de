"""The policy that running gateways keep while the files do not load.

Agents go on working under it, so a person must be able to stop them under it too.
"""

import contextlib
from pathlib import Path

from reachgate.base.secrets import Secrets
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.runtime.loop import LoopThread
from reachgate.gateway.runtime.provider import PolicyProvider
from reachgate.gateway.runtime.storage import open_store
from reachgate.project.loading import read_settings
from reachgate.project.project import Project
from reachgate.store import calls
from reachgate.store.tables import revisions


def open_last_good(folder: Path) -> Pipeline | None:
    """A gateway under the revision of the latest call, or None if there was no call.

    It is for governing, not for calls: a stored revision has no credentials.
    """
    secrets = Secrets(folder)
    with contextlib.ExitStack() as unless_opened:
        store = open_store(folder, read_settings(folder), secrets)
        unless_opened.callback(store.close)
        with store.read() as tx:
            latest = calls.latest(tx, calls.Selection(), 1)
            if not latest:
                return None
            snapshot = revisions.snapshot(tx, latest[0].decided.revision)
        source = PolicyProvider(folder, {}, last_good=Project.from_snapshot(folder, snapshot))
        unless_opened.pop_all()
    return Pipeline(source, store, secrets, LoopThread(None))
