"""The text that a search looks at: one small row for each call, run and message of a user.

A search reads all these rows, which are far smaller than the records. There is no index of words,
so any piece of a value is found in any script, and erasing a row leaves nothing behind. The text is
made from the record, so it never has what was masked.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sqlalchemy import ColumnElement, bindparam

from reachgate.base.values import as_text
from reachgate.policy.rules.patterns import fold
from reachgate.policy.users import User
from reachgate.store import chain
from reachgate.store.engine.prepared import Prepared, Row
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.kinds import CallRecord, Record, RequestRecord, RunRecord
from reachgate.store.schema import literally, search_texts

KINDS = (CallRecord.kind, RunRecord.kind, RequestRecord.kind)

_ROW = (
    search_texts.c.at == bindparam("its_at"),
    search_texts.c.agent_id == bindparam("its_agent"),
    search_texts.c.seq == bindparam("its_seq"),
)
_UPDATE = Prepared(search_texts.update().where(*_ROW))
_DELETE = Prepared(search_texts.delete().where(*_ROW))


def contains(column: ColumnElement[str], wanted: str) -> ColumnElement[bool]:
    """Whether a column of searchable text has a piece of text, in any case."""
    return column.like(f"%{literally(_folded(wanted))}%", escape="!")


def searchable(*values: Any) -> str:
    """The texts and numbers in JSON values, each once and on a line of its own."""
    return _folded("\n".join(dict.fromkeys(_pieces(values))))


def of_record(record: Record) -> str:
    match record:
        case CallRecord():
            arguments = *record.arguments.values(), *record.resolved_arguments.values()
            resources = map(str, record.resources)
            return searchable(record.operation, *arguments, *resources)
        case RunRecord():
            return searchable(*record.request, *record.context.values(), *_names(record.user))
        case RequestRecord():
            return searchable(record.text)
    return ""


def of_approval(details: Mapping[str, Any]) -> str:
    """The text of an approval request, from the `details` of its row."""
    held = details["operation"], *details["arguments"].values(), *details["resources"]
    run = *details["request"], *details["context"].values(), *_names(details.get("user") or {})
    return searchable(*held, *run)


def add(tx: Transaction, record: Record, text: str, user: User | None = None) -> None:
    """Store the text of the record that was last appended to its agent's chain."""
    seq, _ = tx.heads[chain.chain_of(record.agent_id or None)]
    text = f"{text}\n{searchable(user.id, user.email)}" if user else text
    tx.insert(search_texts, **row_of(record, tx.now_micros, seq, text))


def row_of(record: Record, at: int, seq: int, text: str) -> dict[str, Any]:
    return {
        "at": at,
        "agent_id": record.agent_id,
        "seq": seq,
        "kind": record.kind,
        "trace_id": record.trace_id,
        "operation": record.operation if isinstance(record, CallRecord) else None,
        "disposition": record.verdict.value if isinstance(record, CallRecord) else None,
        "text": text,
    }


def empty(tx: Transaction, row: Row, operation: str | None) -> None:
    """Keep only the operation of a record that loses its content."""
    if row.kind in KINDS:
        tx.write(_UPDATE, **_key(row), operation=operation, text=searchable(operation))


def delete(tx: Transaction, rows: Iterable[Row]) -> None:
    """Delete the text of records that leave the database."""
    for row in rows:
        if row.kind in KINDS:
            tx.write(_DELETE, **_key(row))


def _key(row: Row) -> dict[str, Any]:
    return {"its_at": row.at, "its_agent": row.agent_id or "", "its_seq": row.seq}


def _names(user: Mapping[str, Any]) -> tuple[str | None, ...]:
    return user.get("id"), user.get("email")


def _pieces(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if type(value) is str:
            yield value
        elif type(value) in (int, float):
            yield as_text(value)
        elif isinstance(value, Mapping):  # Within a value, a key can be data too.
            yield from _pieces((*value, *value.values()))
        elif isinstance(value, list | tuple):
            yield from _pieces(value)


def _folded(text: str) -> str:
    """Text in one case and form, which both databases can store. Turkish has four forms of i."""
    text = fold(text).replace("\0", " ")
    if text.isascii():
        return text
    return text.replace("i\u0307", "i").replace("\u0131", "i").encode(errors="replace").decode()
