"""Moving old runs from the database to archives, and reading them there.

A file is on disk before the one transaction that records it and deletes its records. A crash in
between leaves a file that nothing names, whose content has no key.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from json import loads
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python
from sqlalchemy import func, select

from reachgate.base.errors import Misuse, NotFound
from reachgate.base.text import quote
from reachgate.store import archives, chain, unmasked
from reachgate.store.archives import ArchivedTrace, Span
from reachgate.store.engine.prepared import Row
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction, from_micros, new_id
from reachgate.store.erasure import finding, jobs, rows
from reachgate.store.records import codec, removal
from reachgate.store.records.kinds import ARCHIVED, ArchiveRecord, Record
from reachgate.store.schema import archived_spans, records
from reachgate.store.schema import runs as run_table
from reachgate.store.tables import payloads, runs, search_texts

RECORDS_IN_FILE = 2000
RUNS_IN_FILE = 100
"""A file ends at either limit, since one transaction deletes all of it. No run is split."""


@dataclass
class Archived:
    files: list[str] = field(default_factory=list)
    runs: int = 0
    """Root runs. Each includes its child runs."""
    records: int = 0


class _Trace(NamedTuple):
    line: ArchivedTrace
    key: str | None
    links: list[Span]
    """One for each record."""
    last_at: int


def archive(
    store: Store, folder: Path, before: datetime, by: str, staff: Collection[str]
) -> Archived:
    """Archive the runs that have been idle since `before`. Calls go on meanwhile."""
    done, after = Archived(), ""
    while True:
        with store.read(slow=True) as tx:
            traces = list(_next_traces(tx, before, after, staff))
        if not traces:
            return done
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        last_at = from_micros(max(trace.last_at for trace in traces))
        path = folder / f"{last_at:%Y-%m-%d}-{new_id('arc')}{archives.SUFFIX}"
        sha256 = archives.write(path, (trace.line for trace in traces))
        commit = partial(_commit, traces=traces, name=path.name, sha256=sha256, by=by)
        if changed := jobs.write_in_turn(store, commit):
            path.unlink()
            if traces[0].line.trace_id in changed:  # It is left for next time, so this must end.
                after = traces[0].line.trace_id
            continue
        after = traces[-1].line.trace_id
        done.files.append(str(path))
        done.runs += len(traces)
        done.records += sum(len(trace.links) for trace in traces)


def _next_traces(
    tx: Transaction, before: datetime, after: str, staff: Collection[str]
) -> Iterator[_Trace]:
    tx.refresh_keys()
    checker, size = removal.RowChecker(tx), 0
    for id in finding.traces_where(tx, finding.can_be_archived(tx, before), after, RUNS_IN_FILE):
        yield (trace := _read_trace(tx, checker, id, staff))
        if (size := size + len(trace.links)) >= RECORDS_IN_FILE:
            return


def _read_trace(
    tx: Transaction, checker: removal.RowChecker, trace_id: str, staff: Collection[str]
) -> _Trace:
    root = tx.rows(select(run_table).where(run_table.c.id == trace_id))[0]
    found = _rows_of(tx, trace_id)
    macs = {(row.chain, row.seq): row.mac for row in found}
    names, links, plain, results = jobs.user_names([root], staff), [], [], {}
    for row in found:
        previous = macs.get((row.chain, row.seq - 1)) or checker.previous(row)
        if problem := checker.problem(row, previous):
            raise _damaged(f"Record {row.seq} of the chain {row.chain} {problem}")
        record = codec.decode(row)
        signed = getattr(record, "payload_digest", None)
        if signed and (body := payloads.find(tx, record.request_id)) is not None:
            if payloads.digest(tx, record.request_id, body) != signed:
                raise _damaged(f"The stored result of {record.request_id} was edited")
            results[record.request_id] = body
        emptied = removal.without_content(record, record.erased or ARCHIVED, names)
        plain.append(archives.filled(row._asdict() | codec.encode(tx, emptied)))
        links.append(Span(row.chain, row.seq, row.seq, previous, row.mac))
    content, key = (None, None) if root.erased else archives.encrypt(tx, trace_id, found, results)
    times = (row.at for row in found if row.kind not in finding.NOT_ACTIVITY)
    line = ArchivedTrace(trace_id, plain, content)
    return _Trace(line, key, links, max(times, default=root.opened_at))


def _rows_of(tx: Transaction, trace_id: str) -> Sequence[Row]:
    return tx.rows(select(records).where(records.c.trace_id == trace_id).order_by(records.c.id))


def _damaged(problem: str) -> Misuse:
    return Misuse(f"{problem}, and an archive would hide that. See `reachgate verify`.")


def _commit(tx: Transaction, traces: Sequence[_Trace], name: str, sha256: str, by: str) -> set[str]:
    """Record a file and delete what it holds. Or else return the runs that have changed since."""
    tx.lock(chain.CONTROL, *{link.chain for trace in traces for link in trace.links})
    families = [jobs.lock_trace(tx, trace.line.trace_id) for trace in traces]
    sizes = {trace.line.trace_id: len(trace.links) for trace in traces}
    chosen = records.c.trace_id.in_(sizes)
    now = tx.rows(select(records.c.trace_id, func.count()).where(chosen).group_by("trace_id"))
    counts = {row[0]: row[1] for row in now}
    if changed := {id for id, size in sizes.items() if counts.get(id, 0) != size}:
        return changed
    spans = _joined([link for trace in traces for link in trace.links])
    record = ArchiveRecord(
        name=name,
        sha256=sha256,
        by=by,
        runs=sum(map(len, families)),
        records=sum(sizes.values()),
        last_at=from_micros(max(trace.last_at for trace in traces)),
        spans_digest=archives.digest(spans),
    )
    chain.append(tx, record)  # First, or SQLite could give it the position of a deleted record.
    for span in spans:
        tx.insert(archived_spans, **span._asdict(), archive=name)
    leaving = tx.rows(select(records).where(chosen))
    jobs.forget_beside(tx, leaving)
    search_texts.delete(tx, leaving)
    for trace, family in zip(traces, families, strict=True):
        _empty(tx, trace, family, name, by)
    tx.run(records.delete().where(chosen))
    return set()


def _empty(tx: Transaction, trace: _Trace, family: Sequence[Row], name: str, by: str) -> None:
    """Leave only the rows of the runs. Their user and context stay, for an erasure to find."""
    id, run_ids = trace.line.trace_id, [run.id for run in family]
    root = runs.get(tx, id)
    jobs.close_trace(tx, id, by)
    while not rows.forget_some_facts(tx, run_ids):
        pass
    rows.forget_mentions(tx, id, run_ids)
    own = {"archive_key": trace.key, "active_at": trace.last_at}
    if root.unmasked:
        own["unmasked"] = unmasked.encrypt(tx, id, [[], root.unmasked.context])
    for run in family:
        changes = own if run.id == id else {}
        jobs.empty_run(tx, run, erased=root.erased or ARCHIVED, archive=name, **changes)


def _joined(links: Sequence[Span]) -> list[Span]:
    spans: list[Span] = []
    for link in sorted(links):
        if spans and (spans[-1].chain, spans[-1].last + 1) == (link.chain, link.first):
            spans[-1] = spans[-1]._replace(last=link.last, mac=link.mac)
        else:
            spans.append(link)
    return spans


def recorded(tx: Transaction) -> Iterator[ArchiveRecord]:
    own = records.c.chain == chain.CONTROL, records.c.kind == ArchiveRecord.kind
    for row in tx.rows(select(records).where(*own).order_by(records.c.seq)):
        record = codec.decode(row)
        assert isinstance(record, ArchiveRecord)
        yield record


def read(tx: Transaction, path: Path) -> Iterator[dict[str, Any]]:
    """An archive's records as JSON values, with the content of the runs that still have it."""
    sha256 = archives.sha256(path)
    if not any(record.sha256 == sha256 for record in recorded(tx)):
        raise NotFound(f"{quote(str(path))} is not an archive of this store, or it was edited.")
    for trace in archives.read(path):
        run = tx.row(select(run_table).where(run_table.c.id == trace.trace_id))
        whole = trace.decrypt(tx, run) if run else None
        found, results = whole or (list(map(codec.decode, trace.rows())), {})
        for record in found:
            if not whole and record.erased == ARCHIVED and run:
                record.erased = run.erased
            yield _fields(record, results)


def _fields(record: Record, results: dict[str, str]) -> dict[str, Any]:
    fields = {"kind": record.kind, **vars(record)}
    if getattr(record, "payload_digest", None) and record.request_id in results:
        fields["payload"] = loads(results[record.request_id])
    fields.pop("encrypted_arguments", None)
    return {name: to_jsonable_python(value) for name, value in fields.items()}
