"""Whether the trace is as it was written. It reads one consistent view, in bounded memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from json import loads
from typing import Any

from sqlalchemy import bindparam, func, select

from reachgate.base.errors import Misuse
from reachgate.base.text import count
from reachgate.project.project import revision_of
from reachgate.store import chain
from reachgate.store.engine.prepared import Prepared, Row
from reachgate.store.engine.transaction import Transaction
from reachgate.store.schema import chains, records, revisions, runs
from reachgate.store.tables import payloads

Checkpoint = Mapping[str, tuple[int, str]]
"""Each chain's last number and MAC. Kept elsewhere, it shows a database that was rolled back."""

MAX_FINDINGS = 100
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
    """Empty if all is well."""
    checkpoint: dict[str, tuple[int, str]] = field(default_factory=dict)


def verify(tx: Transaction, earlier: Checkpoint | None = None) -> Verification:
    verifier = _Verifier(tx, earlier or {})
    for finding in verifier.findings():
        verifier.result.findings.append(finding)
        if len(verifier.result.findings) == MAX_FINDINGS:
            break
    return verifier.result


def read_checkpoint(saved: bytes) -> Checkpoint:
    """From what `verify --save` or `verify --json` wrote."""
    try:
        return {name: (int(seq), mac) for name, (seq, mac) in loads(saved)["checkpoint"].items()}
    except (ValueError, TypeError, KeyError, AttributeError):
        raise Misuse(
            "That is not a checkpoint. Make one with `reachgate verify --save FILE`."
        ) from None


class _Verifier:
    def __init__(self, tx: Transaction, earlier: Checkpoint) -> None:
        self.result = Verification()
        self._tx = tx
        self._earlier = earlier
        self._listed: set[str] = set()
        self._revisions: set[str] = set()
        self._runs = 0

    def findings(self) -> Iterator[str]:
        tx = self._tx
        heads = {head.name: head for head in tx.rows(select(chains))}
        written = {name for (name,) in tx.rows(select(records.c.chain).distinct())}
        yield from self._chain(chain.DIRECTORY, heads.get(chain.DIRECTORY))
        for name in sorted({*heads, *written, *self._listed, *self._earlier} - {chain.DIRECTORY}):
            if name in written and name not in self._listed:
                yield f"{name}: the directory has no entry for this chain."
            yield from self._chain(name, heads.get(name))
        if (extra := tx.rows(select(func.count()).select_from(runs))[0][0] - self._runs) > 0:
            yield f"The records of {count(extra, 'run')} were removed, or never written."
        for id in sorted(self._revisions):
            row = tx.row(select(revisions.c.snapshot).where(revisions.c.id == id))
            if row is None or revision_of(row.snapshot) != id:
                yield f"The revision {id} was {'edited' if row else 'removed'}."

    def _chain(self, name: str, head: Row | None) -> Iterator[str]:
        tx, seq, mac = self._tx, 0, ""
        known_seq, known_mac = self._earlier.get(name, (0, ""))
        while page := tx.rows(_OF_CHAIN, chain=name, after=seq if seq else -(2**62)):
            for record in page:
                self.result.records += 1
                self._runs += record.kind == "run"
                if record.seq != seq + 1:
                    yield f"{name}: {_span(seq + 1, record.seq - 1)} removed."
                elif not _is_text(record) or chain.sign(tx, mac, record._asdict()) != record.mac:
                    yield f"{name}: record {record.seq} ({_about(record)}) was edited."
                else:
                    yield from self._contents(record)
                seq, mac = record.seq, record.mac
                if seq == known_seq and mac != known_mac:
                    yield f"{name}: record {seq} is not the one in the checkpoint."
            if seq == 0:
                break
        if seq < known_seq:
            yield f"{name}: {_span(seq + 1, known_seq)} cut off since the checkpoint."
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

    def _contents(self, record: Row) -> Iterator[str]:
        """What a sound record says of things that are kept elsewhere."""
        body = loads(record.body)
        if record.kind == "chain":
            self._listed.add(body["name"])
        if "revision" in body:
            self._revisions.add(body["revision"])
        if "payload" in body:  # One that is gone has expired.
            kept = payloads.find(self._tx, record.request_id)
            if (
                kept is not None
                and payloads.digest(self._tx, record.request_id, kept) != body["payload"]
            ):
                yield f"The stored result of {record.request_id} was edited."
        if record.kind in ("run", "request", "labels"):
            run = self._tx.row(_RUN, id=record.run_id)
            if run is None and record.kind == "run":
                yield f"The run {record.run_id} was removed."
            elif run is not None and not _agrees(run, record, body):
                yield f"The run {record.run_id} was edited."


def _agrees(run: Row, record: Row, body: Mapping[str, Any]) -> bool:
    try:
        request, labels = loads(run.request), set(loads(run.labels))
        if record.kind == "request":
            return body["text"] in request
        fixed = ("context", "ancestors", "askers") if record.kind == "run" else ()
        opening = body.get("request", [])
        return (
            (run.agent_id, run.trace_id) == (record.agent_id, record.trace_id)
            and all(loads(getattr(run, name)) == body[name] for name in fixed)
            and request[: len(opening)] == opening
            and labels >= set(body["labels"])
        )
    except (ValueError, TypeError):
        return False


def _is_text(record: Row) -> bool:
    """SQLite lets any column hold bytes."""
    return not any(isinstance(value, bytes) for value in record) and isinstance(record.body, str)


def _about(record: Row) -> str:
    return f"{record.kind} {record.request_id or record.run_id or ''}".strip()


def _span(first: int, last: int) -> str:
    return f"record {first} was" if first >= last else f"records {first} to {last} were"
