"""Removing the content of records, and telling a record that was erased from one that was edited.

An erased record is rewritten in the current format without its content. It keeps its MAC, which the
next record and any checkpoint depend on, but which no longer fits it. A later `RemovalRecord` in
the same chain has the digest of what is left. The row's `removal_seq` names that record.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from typing import Any, TypeVar

from sqlalchemy import bindparam, select

from reachgate.store import chain
from reachgate.store.engine.prepared import Prepared, Row
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records import codec
from reachgate.store.records.kinds import (
    ERASED_NAME,
    CallRecord,
    KeyRecord,
    Record,
    RemovalRecord,
    SignInRecord,
)
from reachgate.store.schema import archived_spans, records
from reachgate.store.tables import search_texts

R = TypeVar("R", bound=Record)

_AT = records.c.chain == bindparam("name"), records.c.seq == bindparam("number")
_ROW = Prepared(select(records).where(*_AT))
_MAC = Prepared(select(records.c.mac).where(*_AT))
_SPAN_MAC = Prepared(
    select(archived_spans.c.mac).where(
        archived_spans.c.chain == bindparam("name"), archived_spans.c.last == bindparam("number")
    )
)
_REWRITE = Prepared(records.update().where(records.c.id == bindparam("position")))


def without_content(record: R, cause: str, names: Set[str] = frozenset()) -> R:
    """A record with no content. `names` are those of the person, where they acted themself."""
    changes: dict[str, Any] = {"erased": cause}
    erasable = codec.erasable_fields(record.kind)
    for field in dataclasses.fields(record):
        if field.name in erasable:
            factory = field.default_factory
            changes[field.name] = field.default if factory is dataclasses.MISSING else factory()
    if isinstance(record, CallRecord) and record.owner is None:  # The agent made the name up.
        changes["operation"] = ERASED_NAME
    if getattr(record, "by", None) in names:
        changes["by"] = ERASED_NAME
    if isinstance(record, SignInRecord | KeyRecord) and record.name in names:
        changes["name"] = ERASED_NAME
    return dataclasses.replace(record, **changes)


class RowChecker:
    """Checks that rows are as they were signed, or as an erasure left them."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._removed = lru_cache(64)(self._read_removal)

    def problem(self, row: Row, previous: str) -> str | None:
        """What is wrong with a row, as the end of a sentence. `previous` is the MAC before it."""
        tx, columns = self._tx, row._asdict()
        # SQLite lets any column hold bytes.
        if any(isinstance(value, bytes) for value in row) or not isinstance(row.body, str):
            return "was edited"
        if row.removal_seq is not None:
            digest = self._removed(row.chain, row.removal_seq).get(str(row.seq))
            if digest is None:
                return "has lost its content, and no erasure is on record"
            is_same = row.content is None and digest == _digest(tx, previous, columns)
            return None if is_same else "was edited"
        if chain.sign(tx, previous, columns) != row.mac:
            return "was edited"
        if codec.content_digest(tx, row.content) == row.content_digest:
            return None
        if row.content:
            return "was edited: its content is not what was signed"
        return "has lost its content, and no erasure is on record"

    def previous(self, row: Row) -> str:
        """The MAC before a row. It is empty for a chain's first, and if that record is lost."""
        place = {"name": row.chain, "number": row.seq - 1}
        found = self._tx.row(_MAC, **place) or self._tx.row(_SPAN_MAC, **place)
        return found.mac if found else ""

    def _read_removal(self, name: str, seq: int) -> dict[str, str]:
        row = self._tx.row(_ROW, name=name, number=seq)
        if row is None or row.kind != RemovalRecord.kind or row.removal_seq is not None:
            return {}
        if self.problem(row, self.previous(row)):
            return {}
        removal = codec.decode(row)
        assert isinstance(removal, RemovalRecord)
        return dict(removal.digests)


def remove_content(
    tx: Transaction, rows: Iterable[Row], removal: RemovalRecord, names: Set[str] = frozenset()
) -> None:
    """Erase these records, and append a copy of `removal` for each agent and run among them.

    A record that had been tampered with is erased too, but gets no digest, so `verify` still fails.
    """
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.chain, row.trace_id or ""].append(row)
    tx.lock(*(name for name, _ in groups))
    for (name, trace_id), group in groups.items():
        digests = _rewrite(tx, group, chain.head(tx, name)[0] + 1, removal.cause, names)
        own = dataclasses.replace(removal, trace_id=trace_id, digests=digests)
        own.agent_id, own.run_id = group[0].agent_id or "", group[0].run_id or ""
        chain.append(tx, own)


def _rewrite(
    tx: Transaction, rows: Sequence[Row], removal_seq: int, cause: str, names: Set[str]
) -> dict[str, str]:
    checker, digests, changes = RowChecker(tx), {}, []
    macs = {row.seq: row.mac for row in rows}
    for row in rows:
        codec.require_known_version(row)
        previous = macs.get(row.seq - 1) or checker.previous(row)
        try:
            columns = codec.encode(tx, without_content(codec.decode(row), cause, names))
        except codec.UnreadableRecord:
            columns = {"body": "{}", "content": None, "erased": cause}
        if checker.problem(row, previous) is None:
            digests[str(row.seq)] = _digest(tx, previous, row._asdict() | columns)
        changes.append({"position": row.id, "removal_seq": removal_seq, **columns})
    # After all reads, so that PostgreSQL gets them in one round trip.
    for row, change in zip(rows, changes, strict=True):
        tx.write(_REWRITE, **change)
        search_texts.empty(tx, row, change.get("operation"))
    return digests


def _digest(tx: Transaction, previous: str, row: dict[str, Any]) -> str:
    return tx.digest("erased", previous, row["mac"], codec.signed_columns(row), row["body"])
