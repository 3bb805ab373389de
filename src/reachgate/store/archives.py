"""Archives: their files, and the parts of the chains that they hold.

A file is JSON Lines in gzip, with a line for each root run. The line has the run's records without
their content, and then the whole records and results, encrypted with a key of that run's own. That
key stays in the run's row. So an erasure reaches every copy of an archive, and changes no file.
"""

import gzip
import hashlib
import json
import os
import zlib
from base64 import b64decode, b64encode
from collections import namedtuple
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from reachgate.base.files import sync_folder
from reachgate.store import unmasked
from reachgate.store.engine.keyring import Signer
from reachgate.store.engine.prepared import Prepared, Row
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records import codec
from reachgate.store.records.kinds import Record
from reachgate.store.schema import archived_spans, records

SUFFIX = ".jsonl.gz"
_StoredRow = namedtuple("_StoredRow", records.c.keys(), defaults=[None] * len(records.c))  # type: ignore[misc]
_SPAN_AFTER = Prepared(
    select(archived_spans)
    .where(archived_spans.c.chain == bindparam("name"), archived_spans.c.last > bindparam("after"))
    .order_by(archived_spans.c.last)
    .limit(1)
)


class Span(NamedTuple):
    """Records that follow each other in a chain."""

    chain: str
    first: int
    last: int
    previous: str
    mac: str


class ArchivedTrace(NamedTuple):
    """A line of a file."""

    trace_id: str
    records: list[dict[str, Any]]
    """Rows of the table `records`, without their content and their empty columns."""
    encrypted: str | None
    """None if the run had been erased."""

    def rows(self) -> list[Row]:
        return [_StoredRow(**row) for row in self.records]

    def decrypt(self, tx: Transaction, run: Row) -> tuple[list[Record], dict[str, str]] | None:
        """The whole records, and the results by request. None if `run` does not have the key."""
        key = unmasked.decrypt(tx, _key_name(run.id), run.archive_key)
        packed = key and Signer(key.encode()).decrypt(run.id, b64decode(self.encrypted or ""))
        if not packed:
            return None
        rows, results = json.loads(zlib.decompress(packed))
        return [codec.decode(_StoredRow(**row)) for row in rows], results


def encrypt(
    tx: Transaction, trace_id: str, rows: Sequence[Row], results: dict[str, str]
) -> tuple[str, str]:
    """A run's `encrypted` for the file, and its `archive_key` for the database."""
    key = os.urandom(32).hex()
    packed = zlib.compress(json.dumps([[filled(row._asdict()) for row in rows], results]).encode())
    content = b64encode(Signer(key.encode()).encrypt(trace_id, packed)).decode()
    return content, unmasked.encrypt(tx, _key_name(trace_id), key)


def _key_name(trace_id: str) -> str:
    return f"archive {trace_id}"


def filled(row: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if value is not None}


def write(path: Path, traces: Iterable[ArchivedTrace]) -> str:
    """Write a new file durably, and return its SHA-256."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o400)) as file:
        with gzip.open(file, "wt", encoding="utf-8", compresslevel=6) as lines:
            lines.writelines(json.dumps(trace._asdict()) + "\n" for trace in traces)
        file.flush()
        os.fsync(file.fileno())
    sync_folder(path.parent)
    return sha256(path)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read(path: Path) -> Iterator[ArchivedTrace]:
    """The lines of a file whose SHA-256 has been checked."""
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        yield from (ArchivedTrace(**json.loads(line)) for line in lines)


def span_after(tx: Transaction, name: str, seq: int) -> Row | None:
    """The first archived part of a chain that goes beyond this record."""
    return tx.row(_SPAN_AFTER, name=name, after=seq)


def spans_of(tx: Transaction, archive: str) -> list[Span]:
    query = select(*(archived_spans.c[name] for name in Span._fields))
    return list(map(Span._make, tx.rows(query.where(archived_spans.c.archive == archive))))


def digest(spans: Iterable[Span]) -> str:
    return hashlib.sha256(repr(sorted(map(repr, map(tuple, spans)))).encode()).hexdigest()
