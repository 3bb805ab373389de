"""What reports must know of the calls that are in archives."""

import contextlib
import zlib
from collections import Counter
from collections.abc import Collection
from datetime import datetime
from pathlib import Path

from sqlalchemy import select

from reachgate.audit.archive import recorded
from reachgate.store import archives
from reachgate.store.engine.transaction import Transaction
from reachgate.store.erasure import finding
from reachgate.store.schema import runs as run_table


def has_calls_since(tx: Transaction, since: datetime | None) -> bool:
    """Whether a report from this time on may lack calls, as they are in archives."""
    return any(since is None or record.last_at >= since for record in recorded(tx))


def count_records(tx: Transaction, folder: Path, trace_ids: Collection[str]) -> Counter[str]:
    """The number of these runs' archived records, by kind. An unreadable file adds none."""
    chosen = finding.is_in(tx, run_table.c.id, trace_ids), run_table.c.archive.is_not(None)
    kinds, wanted = Counter[str](), set(trace_ids)
    for (name,) in tx.rows(select(run_table.c.archive).where(*chosen).distinct()):
        # An erasure needs no file, and `verify` reports a missing or damaged one.
        with contextlib.suppress(OSError, EOFError, ValueError, TypeError, zlib.error):
            own = (trace for trace in archives.read(folder / name) if trace.trace_id in wanted)
            kinds.update(row.kind for trace in own for row in trace.rows())
    return kinds
