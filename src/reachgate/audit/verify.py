"""Verification that the trace is as it was written. It reads one snapshot, in bounded memory."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from json import loads
from pathlib import Path

from sqlalchemy import bindparam, func, select

from reachgate.audit.archive_checks import archive_problems
from reachgate.base.errors import Misuse
from reachgate.base.text import count
from reachgate.project.snapshot import revision_of
from reachgate.store import archives, chain
from reachgate.store.engine.prepared import Prepared, Row
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records import codec
from reachgate.store.records.kinds import (
    ArchiveRecord,
    CallRecord,
    ChainRecord,
    LabelsRecord,
    MessageRecord,
    ModelRecord,
    OutcomeRecord,
    PublicationRecord,
    Record,
    RequestRecord,
    RunRecord,
)
from reachgate.store.records.removal import RowChecker
from reachgate.store.schema import archived_spans, chains, records, revisions, runs
from reachgate.store.tables import messages, payloads

Checkpoint = Mapping[str, tuple[int, str]]
"""Each chain's last number and MAC. Kept elsewhere, it shows a database that was rolled back."""

MAX_PROBLEMS = 100
_PAGE = 500
_OF_CHAIN = Prepared(
    select(records)
    .where(records.c.chain == bindparam("chain"), records.c.seq > bindparam("after"))
    .order_by(records.c.seq)
    .limit(_PAGE)
)
_RUN = Prepared(select(runs).where(runs.c.id == bindparam("id")))


@dataclass
class Verification:
    records: int = 0
    findings: list[str] = field(default_factory=list)
    """The problems that were found. The name is a key of `verify --json`."""
    checkpoint: dict[str, tuple[int, str]] = field(default_factory=dict)
    archived: int = 0
    """How many of the records are in archives."""


def verify(
    tx: Transaction, earlier: Checkpoint | None = None, archive_folder: Path | None = None
) -> Verification:
    """Verify the database, and with their folder also the archives' files."""
    tx.refresh_keys()
    verifier = _Verifier(tx, earlier or {}, archive_folder)
    for finding in verifier.findings():
        verifier.result.findings.append(finding)
        if len(verifier.result.findings) == MAX_PROBLEMS:
            break
    return verifier.result


def read_checkpoint(saved: bytes) -> Checkpoint:
    """Parse a checkpoint that `verify --save` or `verify --json` wrote."""
    try:
        return {name: (int(seq), mac) for name, (seq, mac) in loads(saved)["checkpoint"].items()}
    except (ValueError, TypeError, KeyError, AttributeError):
        raise Misuse(
            "That is not a checkpoint. Make one with `reachgate verify --save FILE`."
        ) from None


class _Verifier:
    def __init__(self, tx: Transaction, earlier: Checkpoint, folder: Path | None) -> None:
        self.result = Verification()
        self._tx = tx
        self._earlier = earlier
        self._listed: set[str] = set()
        self._revisions: set[str] = set()
        self._runs = 0
        self._folder = folder
        self._archives: set[str] = set()
        self._rows = RowChecker(tx)

    def findings(self) -> Iterator[str]:
        tx = self._tx
        heads = {head.name: head for head in tx.rows(select(chains))}
        written = {name for (name,) in tx.rows(select(records.c.chain).distinct())}
        yield from self._chain(chain.DIRECTORY, heads.get(chain.DIRECTORY))
        for name in sorted({*heads, *written, *self._listed, *self._earlier} - {chain.DIRECTORY}):
            if name in written and name not in self._listed:
                yield f"{name}: the directory has no entry for this chain."
            yield from self._chain(name, heads.get(name))
        for (name,) in tx.rows(select(archived_spans.c.archive).distinct()):
            if name not in self._archives:
                yield f"Records were removed, and no archive {name} is on record."
        if (extra := tx.rows(select(func.count()).select_from(runs))[0][0] - self._runs) > 0:
            yield f"The records of {count(extra, 'run')} were removed, or never written."
        for id in sorted(self._revisions):
            row = tx.row(select(revisions.c.snapshot).where(revisions.c.id == id))
            if row is None or revision_of(row.snapshot) != id:
                yield f"The revision {id} was {'edited' if row else 'removed'}."

    def _chain(self, name: str, head: Row | None) -> Iterator[str]:
        tx, seq, mac = self._tx, 0, ""
        known_seq, known_mac = self._earlier.get(name, (0, ""))
        pinned = dict(key.ends[name] for key in tx.keys.retired if name in key.ends)
        for first, last, row in self._links(name):
            if first != seq + 1:
                yield f"{name}: {_span(seq + 1, first - 1)} removed."
            elif "previous" not in row._fields:
                yield from self._record(row, mac)
            elif row.previous != mac:
                yield f"{name}: record {seq} is not the one that the archive {row.archive} follows."
            seq, mac = last, row.mac
            if seq == known_seq and mac != known_mac:
                yield f"{name}: record {seq} is not the one in the checkpoint."
            if pinned.get(seq, mac) != mac:
                yield f"{name}: record {seq} is not the last that an earlier key signed."
        if seq < known_seq:
            yield f"{name}: {_span(seq + 1, known_seq)} cut off since the checkpoint."
        elif seq < max(pinned, default=0):
            yield f"{name}: {_span(seq + 1, max(pinned))} cut off since the key was replaced."
        elif head is None:
            if seq or name in self._listed:
                yield f"{name}: {'its end is not sealed' if seq else 'all of it was removed'}."
        elif head.seal != chain.seal(tx, name, head.seq, head.mac):
            yield f"{name}: the seal on its end was edited."
        elif head.seq > seq:
            yield f"{name}: {_span(seq + 1, head.seq)} removed from its end."
        elif (head.seq, head.mac) != (seq, mac):
            yield f"{name}: its last record is not the one that was sealed."
        if seq:
            self.result.checkpoint[name] = seq, mac

    def _links(self, name: str) -> Iterator[tuple[int, int, Row]]:
        """A chain's records and archived spans in order, each with its first and last number."""
        tx, seq = self._tx, 0
        for record in itertools.chain(self._records(name), [None]):
            while not record or record.seq > seq + 1:
                span = archives.span_after(tx, name, seq)
                if span is None or (record and span.last >= record.seq):
                    break
                yield span.first, (seq := span.last), span
            if record:
                self.result.records += 1
                self._runs += record.kind == RunRecord.kind
                yield record.seq, (seq := record.seq), record

    def _records(self, name: str) -> Iterator[Row]:
        after = -(2**62)
        while page := self._tx.rows(_OF_CHAIN, chain=name, after=after):
            yield from page
            after = page[-1].seq

    def _record(self, row: Row, previous: str) -> Iterator[str]:
        try:
            codec.require_known_version(row)
        except codec.UnreadableRecord as error:
            yield str(error)
            return
        if problem := self._rows.problem(row, previous):
            yield f"{row.chain}: record {row.seq} ({_describe(row)}) {problem}."
        else:
            yield from self._references(codec.decode(row))

    def _references(self, record: Record) -> Iterator[str]:
        """Check what a sound record says about rows in other tables."""
        match record:
            case ChainRecord():
                self._listed.add(record.name)
            case ArchiveRecord():
                self._archives.add(record.name)
                self._runs += record.runs
                self.result.records += record.records
                self.result.archived += record.records
                yield from archive_problems(self._tx, record, self._folder, self._earlier)
            case CallRecord() | PublicationRecord():
                self._revisions.add(record.revision)
            case OutcomeRecord() | ModelRecord() | MessageRecord() if record.payload_digest:
                id = record.request_id
                kept = payloads.find(self._tx, id)  # A payload that is gone has expired.
                if (
                    kept is not None
                    and payloads.digest(self._tx, id, kept) != record.payload_digest
                ):
                    yield f"The stored result of {id} was edited."
            case RunRecord() | RequestRecord() | LabelsRecord():
                run = self._tx.row(_RUN, id=record.run_id)
                if run is None and isinstance(record, RunRecord):
                    yield f"The run {record.run_id} was removed."
                elif run is not None and not _matches_record(self._tx, run, record):
                    yield f"The run {record.run_id} was edited."


def _matches_record(
    tx: Transaction, run: Row, record: RunRecord | RequestRecord | LabelsRecord
) -> bool:
    """Whether a run's row still holds what one of its records says."""
    try:
        request, labels = loads(run.request), set(loads(run.labels))
        if isinstance(record, RequestRecord):
            return (
                bool(record.erased)
                or record.text in request
                or messages.is_stored(tx, run.id, record.text)
            )
        if isinstance(record, RunRecord):
            stored = [loads(text) for text in (run.context, run.ancestors, run.askers)]
            if stored != [record.context, list(record.ancestors), list(record.askers)]:
                return False
            user = loads(run.user_details or "{}")
            if (user, run.user_id) != (record.user, record.user.get("id")):
                return False
            if bool(record.erased) != bool(run.erased) or (run.erased and not run.closed_by):
                return False
            if record.erased and (request or run.last_message_id):
                return False
            if request[: len(record.request)] != list(record.request):
                return False
        same_ids = (run.agent_id, run.trace_id) == (record.agent_id, record.trace_id)
        return same_ids and labels >= set(record.labels)
    except (ValueError, TypeError):
        return False


def _describe(record: Row) -> str:
    return f"{record.kind} {record.request_id or record.run_id or ''}".strip()


def _span(first: int, last: int) -> str:
    return f"record {first} was" if first >= last else f"records {first} to {last} were"
