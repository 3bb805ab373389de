"""What reports and erasures must know of the calls that are in archives."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from pathlib import Path

from sqlalchemy import select

from reachgate.audit.archive import recorded
from reachgate.store import archives
from reachgate.store.archives import ArchivedTrace
from reachgate.store.engine.transaction import Transaction
from reachgate.store.erasure import finding
from reachgate.store.records.kinds import Record
from reachgate.store.schema import runs as run_table


def has_calls_since(tx: Transaction, since: datetime | None) -> bool:
    """Whether a report from this time on may lack calls, as they are in archives."""
    return any(since is None or record.last_at >= since for record in recorded(tx))


def count_records(tx: Transaction, folder: Path, trace_ids: Collection[str]) -> Counter[str]:
    """The number of these runs' archived records, by kind."""
    return Counter(row["kind"] for each in _traces(tx, folder, trace_ids) for row in each.records)


def whole_records(tx: Transaction, folder: Path, trace_ids: Collection[str]) -> Iterator[Record]:
    """These runs' archived records, with their content."""
    for trace in _traces(tx, folder, trace_ids):
        [run] = tx.rows(select(run_table).where(run_table.c.id == trace.trace_id))
        if whole := trace.decrypt(tx, run):
            yield from whole[0]


def _traces(tx: Transaction, folder: Path, trace_ids: Collection[str]) -> Iterator[ArchivedTrace]:
    """These runs' lines in archives. A missing or edited file has none, and fails `verify`."""
    chosen = finding.is_in(tx, run_table.c.id, trace_ids), run_table.c.archive.is_not(None)
    names = {name for (name,) in tx.rows(select(run_table.c.archive).where(*chosen).distinct())}
    wanted = set(trace_ids)
    for record in recorded(tx) if names else ():
        with contextlib.suppress(OSError):
            if record.name in names and archives.sha256(folder / record.name) == record.sha256:
                yield from (t for t in archives.read(folder / record.name) if t.trace_id in wanted)
