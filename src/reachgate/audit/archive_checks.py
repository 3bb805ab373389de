"""The part of verification that concerns one archive."""

from collections.abc import Iterator, Mapping
from json import loads
from pathlib import Path

from sqlalchemy import select

from reachgate.store import archives
from reachgate.store.archives import ArchivedTrace
from reachgate.store.engine.prepared import Row
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records import codec
from reachgate.store.records.kinds import ArchiveRecord, RemovalRecord, RunRecord
from reachgate.store.schema import records, runs


def archive_problems(
    tx: Transaction,
    archive: ArchiveRecord,
    folder: Path | None,
    checkpoint: Mapping[str, tuple[int, str]],
) -> Iterator[str]:
    """The problems that `verify` finds in an archive.

    Its records were verified when it was written, so a file with the signed hash is sound.
    """
    if archives.digest(archives.spans_of(tx, archive.name)) != archive.spans_digest:
        yield f"The list of the records in the archive {archive.name} was edited."
    if folder is None:
        return
    path = folder / archive.name
    if not path.is_file():
        yield f"The archive {archive.name} is not in {folder}."
        return
    if archives.sha256(path) != archive.sha256:
        yield f"The archive {archive.name} was edited."
        return
    for trace in archives.read(path):
        rows = trace.rows()
        for row in rows:
            seq, mac = checkpoint.get(row.chain, (0, ""))
            if row.seq == seq and row.mac != mac:
                yield f"{row.chain}: record {seq} is not the one in the checkpoint."
        kept = {r.id: r for r in tx.rows(select(runs).where(runs.c.trace_id == trace.trace_id))}
        for id in (row.run_id for row in rows if row.kind == RunRecord.kind):
            if id not in kept:
                yield f"The run {id} was removed."
            elif kept[id].archive != archive.name or not (kept[id].erased and kept[id].closed_by):
                yield f"The run {id} was edited."
        if trace.encrypted and trace.trace_id in kept:
            yield from _content_problems(tx, trace, kept[trace.trace_id])


def _content_problems(tx: Transaction, trace: ArchivedTrace, run: Row) -> Iterator[str]:
    if whole := trace.decrypt(tx, run):
        opening = whole[0][0]
        if not (isinstance(opening, RunRecord) and _is_found_by(run, opening)):
            yield f"The run {run.id} was edited."
    elif not _was_erased(tx, run.id):
        yield f"The archived run {run.id} has lost its content, and no erasure is on record."


def _is_found_by(run: Row, opening: RunRecord) -> bool:
    """Whether the row has the user and the context by which an erasure would find the run."""
    try:
        return (loads(run.context), run.user_id) == (opening.context, opening.user.get("id"))
    except (ValueError, TypeError):
        return False


def _was_erased(tx: Transaction, trace_id: str) -> bool:
    """Whether a record says that the run was erased. That record is verified with its chain."""
    own = records.c.trace_id == trace_id, records.c.kind == RemovalRecord.kind
    try:
        found = [codec.decode(row) for row in tx.rows(select(records).where(*own))]
    except codec.UnreadableRecord:
        return False
    return any(isinstance(record, RemovalRecord) and record.ends_run for record in found)
