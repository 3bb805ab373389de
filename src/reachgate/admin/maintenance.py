"""Keeping a deployment in order: verify, prune, move and reload. These are for admins."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime

from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment
from reachgate.audit import retention
from reachgate.audit import verify as verifying
from reachgate.audit.verify import Verification
from reachgate.base.errors import Misuse
from reachgate.base.variables import CHAIN_KEY_VARIABLE, DATABASE_VARIABLE
from reachgate.gateway.runtime.storage import resolved
from reachgate.project.layout import STATE_FOLDER
from reachgate.project.project import Project
from reachgate.store.engine.copying import copy_rows, count_rows
from reachgate.store.engine.dialects import SQLite
from reachgate.store.engine.setup import KEY_FILE, WrongChainKey, mark_moved
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables.keys import KeyKind

AFTER_MOVE = (
    f"Now set settings.database, or {DATABASE_VARIABLE}, to the new database.",
    f"Gateways on other machines need its key ({STATE_FOLDER}/{KEY_FILE}) in {CHAIN_KEY_VARIABLE}.",
)


@dataclass(frozen=True)
class Moved:
    rows: dict[str, int]
    """The number of rows copied, by table."""
    verification: Verification
    """The check of the copy. Any problem in it is one that the source has too."""


def verify(
    actor: Actor, checkpoint: bytes | None = None, *, with_archives: bool = True
) -> Verification:
    """Find records that were edited or removed; with a checkpoint, also those cut off since."""
    actor.require_auditor()
    earlier = None if checkpoint is None else verifying.read_checkpoint(checkpoint)
    if not actor.store.exists():
        raise Misuse(
            "There is no store in this database. Either no gateway has run yet, or "
            f"settings.database or {DATABASE_VARIABLE} names the wrong one."
        )
    with actor.store.read(slow=True) as tx:
        folder = actor.deployment.archive_folder if with_archives else None
        return verifying.verify(tx, earlier, folder)


def prune(actor: Actor) -> retention.Pruned:
    """Summarise old payloads and delete rows that are no longer needed, as the policy says."""
    actor.require_admin()
    return retention.prune(actor.store, actor.policy)


def reload(actor: Actor) -> Project:
    """Load the policy now. On ProjectError, the last good one stays in force."""
    actor.require_admin()
    return actor.deployment.provider.reload()


def probe_store(deployment: Deployment) -> "Future[datetime]":
    """Start an empty write. It fails, or does not finish, if calls cannot be recorded."""
    return deployment.store.submit(lambda tx: tx.now)


def move(actor: Actor, url: str, progress: Callable[[str], None]) -> Moved:
    """Copy a SQLite store to PostgreSQL, whole or not at all. The source is marked as moved."""
    actor.require(KeyKind.HOST)
    source, folder = actor.store, actor.deployment.folder
    url = resolved("The URL", url, actor.deployment.secrets)
    with contextlib.closing(Store(url, folder, folder / STATE_FOLDER)) as target:
        return _move(source, target, progress)


def _move(source: Store, target: Store, progress: Callable[[str], None]) -> Moved:
    if not isinstance(source.dialect, SQLite):
        raise Misuse("This project's store is on PostgreSQL already. To copy that, use pg_dump.")
    if isinstance(target.dialect, SQLite):
        raise Misuse(
            "A store moves to postgresql://…. To copy it to a file, use sqlite3's .backup."
        )
    if not source.exists():
        raise Misuse(
            f"There is no store at {source.dialect.path}, so there is nothing to move. A gateway "
            "makes its tables in an empty database by itself."
        )
    source.prepare()
    if not source.dialect.lock_exclusively():
        raise Misuse(
            "The store is open in another process, whose later calls would be left behind. Stop "
            "every gateway of this project first."
        )
    try:
        target.prepare()
    except WrongChainKey:
        raise Misuse("The target is in use, under another key. Name an empty database.") from None
    with source.long_write() as old, target.long_write() as new:  # The copy commits first.
        rows = copy_rows(old, new, progress)
        progress("")
        moved = Moved(rows, _verified(old, new, rows))
        mark_moved(old.connection, target.dialect.engine.url)
    return moved


def _verified(old: Transaction, new: Transaction, rows: dict[str, int]) -> Verification:
    copy = verifying.verify(new)
    if rows != count_rows(old) or (copy.findings and copy != verifying.verify(old)):
        raise Misuse("The copy differs from the store, so it was undone. Nothing has changed.")
    return copy
