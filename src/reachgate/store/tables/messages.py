"""A root run's messages from the user, which a process reads and parses only once.

The run's row has those that it was opened with, and each later message has a row of its own. The
run's row also has random ids for its opening and its last message. A cached copy is used only while
it has the same ids, so no rollback and no other process can make it wrong.
"""

from collections.abc import Sequence
from json import loads
from typing import NamedTuple

from sqlalchemy import bindparam, select

from reachgate.base.values import to_json
from reachgate.store import unmasked
from reachgate.store.engine.prepared import Lookup, Prepared, Row
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.schema import messages, runs

_OPENING = Prepared(select(runs.c.request, runs.c.unmasked).where(runs.c.id == bindparam("id")))
_FROM_NUMBER = Prepared(
    select(messages)
    .where(messages.c.run_id == bindparam("run_id"), messages.c.number >= bindparam("number"))
    .order_by(messages.c.number)
)
_TEXTS = Lookup(messages, select(messages.c.run_id, messages.c.text), messages.c.run_id)
_OVERHEAD = 100
"""What a cached message is counted as besides its text."""


class Messages(NamedTuple):
    """The messages of one run. Its lists are shared, so they must not be changed."""

    opening: tuple[str | None, bool]
    """The id of the run's opening, and whether the row has that opening's original form."""
    last_id: str | None
    masked: list[str]
    original: list[str]
    differ: bool
    """Whether a later message was stored with its original form."""
    original_context: str | None
    """As JSON text, if the opening's original form was kept."""
    length: int
    """The number of characters in the masked messages."""


def of_run(tx: Transaction, run: Row) -> Messages:
    """The messages of the root run that has this row."""
    known: Messages | None = tx.texts.get(run.id)
    if known and known.opening == (run.opening_id, bool(run.has_unmasked)):
        if known.last_id == run.last_message_id:
            return known
        # Read the last known message again, to see that it was committed.
        first = len(known.masked) - 1 if known.last_id else 0
        rows = tx.rows(_FROM_NUMBER, run_id=run.id, number=first)
        if known.last_id is None:
            return _extended(tx, run.id, known, rows)
        if rows and rows[0].id == known.last_id:
            return _extended(tx, run.id, known, rows[1:])
    [row] = tx.rows(_OPENING, id=run.id)
    later = tx.rows(_FROM_NUMBER, run_id=run.id, number=0) if run.last_message_id else ()
    masked, kept = loads(row.request), unmasked.decrypt(tx, run.id, row.unmasked)
    opening = Messages(
        (run.opening_id, row.unmasked is not None),
        None,
        masked,
        kept[0] if kept else masked,
        False,
        to_json(kept[1]) if kept else None,
        sum(map(len, masked)),
    )
    return _extended(tx, run.id, opening, later)


def add(tx: Transaction, run: Row, masked: str, original: str) -> str:
    """Store the next message of the run that has this row, and return the message's id."""
    known, id = of_run(tx, run), new_id("msg")
    number = len(known.masked)
    kept = None if original == masked else unmasked.encrypt(tx, f"{run.id} {number}", original)
    values = {"run_id": run.id, "number": number, "id": id, "text": to_json(masked)}
    tx.insert(messages, **values, unmasked=kept)
    _extended(tx, run.id, known, [_FROM_NUMBER.row_type(**values, unmasked=kept)])
    return id


def is_stored(tx: Transaction, run_id: str, masked: str) -> bool:
    """Whether the table has this text as a later message of the run."""
    text = to_json(masked)
    return any(row.text == text for row in tx.lookup(_TEXTS, run_id))


def _extended(tx: Transaction, run_id: str, known: Messages, rows: Sequence[Row]) -> Messages:
    """Add rows to the known messages, and cache the result."""
    masked, original, differ, length = (
        [*known.masked],
        [*known.original],
        known.differ,
        known.length,
    )
    for row in rows:
        text = loads(row.text)
        kept = unmasked.decrypt(tx, f"{run_id} {len(masked)}", row.unmasked)
        masked.append(text)
        if len(original) < len(masked):  # The opening's original form may have later messages too.
            original.append(text if kept is None else kept)
        differ, length = differ or kept is not None, length + len(text)
    last_id = rows[-1].id if rows else known.last_id
    extended = Messages(
        known.opening, last_id, masked, original, differ, known.original_context, length
    )
    size = length * (2 if differ or known.original_context else 1) + len(
        known.original_context or ""
    )
    tx.texts.put(run_id, extended, size + _OVERHEAD * (10 + len(masked)))
    return extended
