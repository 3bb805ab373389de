"""Reading the event stream: every record once, in one order for all readers, from any cursor."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

from sqlalchemy import select

from reachgate.audit import archive
from reachgate.audit.events.schema import event_of
from reachgate.base.errors import EventsGone, Misuse
from reachgate.base.text import quote
from reachgate.store.engine.prepared import Row
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records import codec
from reachgate.store.schema import archived_spans, runs
from reachgate.store.tables import event_order

MAX_PAGE_CHARACTERS = 4 << 20
_NUMBERED_AT_ONCE = 500
"""Few enough that SQLite's one writer is kept from calls only for milliseconds."""
_READ_AT_ONCE = 100
_MAX_READ = 20_000
"""For one page. Records that were archived before the reader began are read, and give no event."""
_CURSOR = re.compile(r"([0-9]{1,18})-([0-9a-f]{8})-([0-9]{1,9})")


class Cursor(NamedTuple):
    """A reader's place in the stream."""

    number: int = 0
    tag: str = "0" * 8
    archives: int = 0
    """How many archives there were when the reader began. It does not expect their records."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _CURSOR.fullmatch(text)):
            raise Misuse(f"{quote(text)} is not a cursor. Give the `cursor` of an event.")
        return cls(int(found[1]), found[2], int(found[3]))

    def __str__(self) -> str:
        return f"{self.number}-{self.tag}-{self.archives}"


@dataclass
class EventPage:
    events: list[dict[str, Any]]
    next: str
    """The `after` of the next request. It is never null, as the stream has no end."""
    more: bool
    """Whether to ask again at once. If false, the reader has every event so far."""


def read_page(store: Store, after: str | None, limit: int) -> EventPage:
    """The events after a cursor, or with None the oldest in the database.

    Raises EventsGone if the very next event is gone. A page ends before such a place.
    """
    cursor = None if after is None else Cursor.parse(after)
    with store.read(slow=True) as tx:
        cursor = _checked(tx, cursor) if cursor else Cursor(archives=len(_archive_names(tx)))
    more = _number_up_to(store, cursor.number + limit)
    with store.read() as tx:
        page = _PageReader(tx, cursor).read(limit)
    page.more |= more
    return page


def users_of(tx: Transaction, run_ids: Collection[str]) -> dict[str, str | None]:
    """The ids of these runs' users. An erased run has none."""
    query = select(runs.c.id, runs.c.user_id).where(runs.c.id.in_(run_ids))
    return {row.id: row.user_id for row in tx.rows(query)}


def _checked(tx: Transaction, cursor: Cursor) -> Cursor:
    if cursor.number and event_order.tag_of(tx, cursor.number) != cursor.tag:
        raise EventsGone(
            f"This store never gave the cursor {cursor}. It is from another store, or an older "
            "copy of the database was put back. Start again without a cursor, and skip the "
            "events that you have."
        )
    return cursor


def _number_up_to(store: Store, wanted: int) -> bool:
    """Number new records until `wanted` is reached. Returns whether any may be left."""
    while True:
        with store.read(slow=True) as tx:
            if (last := event_order.last_number(tx)) >= wanted:
                return True
            parts = event_order.unnumbered(tx, _NUMBERED_AT_ONCE)
        if not parts:
            return False
        store.write(partial(event_order.add, parts=parts, after=last), locks=[event_order.LOCK])
        if len(parts) < _NUMBERED_AT_ONCE:  # If another reader won, it may have seen fewer.
            with store.read() as tx:
                if event_order.last_number(tx) >= last + len(parts):
                    return False


def _archive_names(tx: Transaction) -> list[str]:
    """The archives, oldest first."""
    return [record.name for record in archive.recorded(tx)]


class _PageReader:
    def __init__(self, tx: Transaction, cursor: Cursor) -> None:
        self._tx, self._cursor = tx, cursor

    def read(self, limit: int) -> EventPage:
        events: list[dict[str, Any]] = []
        size = 0
        for _ in range(_MAX_READ // _READ_AT_ONCE):
            rows = event_order.following(self._tx, self._cursor.number, _READ_AT_ONCE)
            for row in rows:
                if len(events) == limit or size > MAX_PAGE_CHARACTERS:
                    return EventPage(events, str(self._cursor), more=True)
                try:
                    event = self._advance(row)
                except EventsGone:
                    if not events:
                        raise
                    return EventPage(events, str(self._cursor), more=True)
                if event:
                    events.append(event)
                    size += len(row.body) + len(row.content or "")
            if len(rows) < _READ_AT_ONCE:
                return EventPage(events, str(self._cursor), more=False)
        return EventPage(events, str(self._cursor), more=True)

    def _advance(self, row: Row) -> dict[str, Any] | None:
        """Move the cursor past a row, and return its event if it has one."""
        past, event = Cursor(row.number, row.tag, self._cursor.archives), None
        if row.id is None:
            self._require_not_expected(row, past)
        else:
            try:
                record = codec.decode(row)
            except codec.UnreadableRecord as error:
                raise _gone(str(error), past) from None
            record.operation = record.operation or row.called or ""
            event = event_of(record, f"{row.chain}:{row.seq}", str(past))
        self._cursor = past
        return event

    def _require_not_expected(self, row: Row, past: Cursor) -> None:
        """Raise, unless the row's records were in an archive before the reader began."""
        spans = archived_spans.c
        query = select(archived_spans).where(spans.chain == row.name).order_by(spans.last).limit(1)
        seq = row.first
        while seq <= row.last:
            span = self._tx.row(query.where(spans.last >= seq))
            if span is None or span.first > seq or span.archive not in self._archives:
                cause = f"Record {seq} of the chain {row.name} is missing. Run `reachgate verify`."
                raise _gone(cause, past)
            if self._archives.index(span.archive) >= self._cursor.archives:
                cause = f"Events after this cursor were moved to the archive {span.archive}."
                raise _gone(cause, self._cursor._replace(archives=len(self._archives)))
            seq = span.last + 1

    @cached_property
    def _archives(self) -> list[str]:
        return _archive_names(self._tx)


def _gone(cause: str, cursor: Cursor) -> EventsGone:
    return EventsGone(f"{cause} To go on and accept the gap, use the cursor {cursor}")
