"""Moving a store from SQLite to PostgreSQL: all of it in one transaction, or nothing."""

from collections.abc import Callable
from dataclasses import dataclass

from reachgate.audit.verify import Verification, verify
from reachgate.base.errors import Misuse
from reachgate.store.engine.copying import copy_rows, count_rows
from reachgate.store.engine.dialects import SQLite
from reachgate.store.engine.setup import WrongChainKey, mark_moved
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction


@dataclass(frozen=True)
class Moved:
    rows: dict[str, int]
    """By table."""
    verification: Verification
    """Of the copy. Any finding in it is one that the source has too."""


def move(source: Store, target: Store, progress: Callable[[str], None]) -> Moved:
    """The source keeps its rows, and is marked as moved. Raises Misuse or StoreUnavailable."""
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
    if not source.dialect.keep_others_out():
        raise Misuse(
            "The store is open in another process, whose later calls would be left behind. Stop "
            "every gateway of this project first."
        )
    try:
        target.prepare()
    except WrongChainKey:
        raise Misuse("The target is in use, under another key. Name an empty database.") from None
    with source.overhaul() as old, target.overhaul() as new:  # The copy commits before the mark.
        rows = copy_rows(old, new, progress)
        progress("")
        moved = Moved(rows, _verified(old, new, rows))
        mark_moved(old.connection, target.dialect.engine.url)
    return moved


def _verified(old: Transaction, new: Transaction, rows: dict[str, int]) -> Verification:
    copy = verify(new)
    if rows != count_rows(old) or (copy.findings and copy != verify(old)):
        raise Misuse("The copy differs from the store, so it was undone. Nothing has changed.")
    return copy
