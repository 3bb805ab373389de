"""Runs, with the labels and marks that they gather."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import datetime, timedelta
from json import loads
from typing import Any, NamedTuple, TypedDict, cast

from sqlalchemy import bindparam, select

from reachgate.base.errors import NotFound
from reachgate.base.phrases import phrase
from reachgate.base.text import MASK, quote
from reachgate.base.values import to_json
from reachgate.policy.users import User, read_user
from reachgate.store import chain, unmasked
from reachgate.store.engine.prepared import CacheKey, Lookup, Prepared, Row
from reachgate.store.engine.transaction import Digest, Transaction, from_micros, new_id, to_micros
from reachgate.store.records.kinds import CloseRecord, LabelsRecord, RequestRecord, RunRecord
from reachgate.store.run_filter import RunFilter
from reachgate.store.schema import marks, runs
from reachgate.store.tables import messages, search_texts

MAX_MARKS = 200_000
MAX_CONTINUED = 8
"""The most runs that one run continues. If it lists this many, there may have been more."""
_SECOND = timedelta(seconds=1)

_RUNS = select(
    *(column for column in runs.c if column.name not in ("request", "unmasked", "archive_key")),
    runs.c.unmasked.is_not(None).label("has_unmasked"),
)
"""Runs without their messages, which can be large."""
_BY_ID = Lookup(runs, _RUNS, runs.c.id)
_STANDING = Lookup(runs, _RUNS, runs.c.standing)
_UPDATE = Prepared(runs.update().where(runs.c.id == bindparam("run_id")))
_MARK = Prepared(
    select(marks.c.digest).where(
        marks.c.run_id == bindparam("run_id"), marks.c.digest == bindparam("digest")
    )
)


class RunInput(NamedTuple):
    """What the host gave a run: the user's messages and the context."""

    request: Sequence[str]
    context: Mapping[str, Any]


class RunKeys(TypedDict):
    """The ids that each record of a run has."""

    agent_id: str
    run_id: str
    trace_id: str
    parent_request_id: str | None


@dataclass
class StoredRun:
    """A run. Its `request` and `context` are masked, to be shown. Decisions read `original`."""

    id: str
    agent_id: str
    request: Sequence[str]
    """The user's messages. A child run has its root's."""
    context: Mapping[str, Any]
    opened_at: datetime
    active_at: datetime
    labels: frozenset[str] = frozenset()
    ancestors: Sequence[str] = ()
    """The runs above a child run, from the root down."""
    askers: Sequence[str] = ()
    parent_request_id: str | None = None
    standing: str | None = None
    """The key of a standing run: the run that a caller with no host works in."""
    closed_by: str | None = None
    marks: int = 0
    user: User | None = None
    """The person whom the run acts for. A child run has its parent's."""
    erased: str | None = None
    """Why its content is gone: `erased`, `expired` or `archived`. Such a run is closed."""
    archive: str | None = None
    """The name of the file that has its records."""
    continues: Sequence[str] = ()
    """The standing runs whose conversation its root goes on with, oldest first."""
    # Not a field, so that it is never printed or serialised with the run.
    unmasked = cast(RunInput | None, None)
    """The original input, if the masked form holds `***`. Schema 0005 and older did not keep it."""

    @property
    def original(self) -> RunInput:
        """The user's messages and the context, with nothing masked."""
        return self.unmasked or RunInput(self.request, self.context)

    @property
    def lost_entries(self) -> set[str]:
        """The entries of the context that are masked, and whose original values were not kept."""
        if self.unmasked:
            return set()
        return {name for name, value in self.context.items() if MASK in to_json([name, value])}

    @property
    def trace_id(self) -> str:
        return self.ancestors[0] if self.ancestors else self.id

    @property
    def lineage(self) -> list[str]:
        """The ids of the runs above it, and its own."""
        return [*self.ancestors, self.id]

    @property
    def state(self) -> str:
        if self.erased:
            return self.erased
        return "closed" if self.closed_by else "standing" if self.standing else "open"

    def fields(self) -> dict[str, Any]:
        """The run as JSON values."""
        return {
            **self.keys,
            "state": self.state,
            "opened_at": self.opened_at.isoformat(),
            "request": self.request,
            "context": self.context,
            "user": self.user and self.user.fields(),
            "labels": sorted(self.labels),
            "askers": self.askers,
        }

    @property
    def keys(self) -> RunKeys:
        return {
            "agent_id": self.agent_id,
            "run_id": self.id,
            "trace_id": self.trace_id,
            "parent_request_id": self.parent_request_id,
        }


def _load(tx: Transaction, row: Row) -> StoredRun:
    """Make a new object each time, so that no tool or caller can change what is cached."""
    root = row if row.id == row.trace_id else _row(tx, row.trace_id)
    known = messages.of_run(tx, root)
    run = StoredRun(
        row.id,
        row.agent_id,
        [*known.masked],
        {} if row.context == "{}" else loads(row.context),
        from_micros(row.opened_at),
        from_micros(row.active_at),
        frozenset(_names(row.labels)),
        _names(row.ancestors),
        _names(row.askers),
        row.parent_request_id,
        row.standing,
        row.closed_by,
        row.marks,
        row.user_details and read_user(loads(row.user_details)),
        row.erased,
        row.archive,
        loads(root.continues) if root.continues else [],
    )
    if known.original_context is not None:
        run.unmasked = RunInput([*known.original], loads(known.original_context))
    elif known.differ and not run.lost_entries:
        run.unmasked = RunInput([*known.original], run.context)
    return run


def _names(text: str) -> list[str]:
    return [] if text == "[]" else loads(text)


def _row(tx: Transaction, id: str) -> Row:
    for row in tx.lookup(_BY_ID, id):
        return row
    raise NotFound(phrase("There is no run %(id)s.", id=quote(id)))


def _update(tx: Transaction, run: StoredRun, **values: Any) -> None:
    """Change columns of a run's row. Only that run's cached rows are dropped."""
    stale = [(_BY_ID, run.id), (_STANDING, _row(tx, run.id).standing or "")]
    tx.write_through(_UPDATE, {"run_id": run.id, **values}, dict.fromkeys(stale))


def find(tx: Transaction, id: str) -> StoredRun | None:
    rows = tx.lookup(_BY_ID, id)
    return _load(tx, rows[0]) if rows else None


def get(tx: Transaction, id: str) -> StoredRun:
    return _load(tx, _row(tx, id))


def lookup_of(id: str) -> CacheKey:
    """What `why_erased` reads, for a job's `reads`."""
    return _BY_ID, id, ()


def why_erased(tx: Transaction, id: str) -> str | None:
    cause: str | None = _row(tx, id).erased
    return cause


def joined_id(tx: Transaction, agent_id: str, run_id: str) -> str:
    """The id of the run in which an agent takes part in another agent's conversation."""
    return f"run_{tx.digest('joined', agent_id, run_id)[:25]}"


def get_locked(tx: Transaction, id: str) -> StoredRun:
    """Get a run, and lock its agent so that the run cannot change."""
    tx.lock(chain.chain_of(_row(tx, id).agent_id))
    return get(tx, id)


def find_standing(tx: Transaction, standing: str) -> StoredRun | None:
    rows = tx.lookup(_STANDING, standing)
    return _load(tx, rows[0]) if rows else None


def newest(
    tx: Transaction, agent_id: str | None, limit: int, only: RunFilter
) -> Iterator[StoredRun]:
    query = _RUNS.where(only.on_runs(tx))
    query = query.order_by(runs.c.opened_at.desc(), runs.c.id.desc()).limit(limit)
    if agent_id is not None:
        query = query.where(runs.c.agent_id == agent_id)
    return (_load(tx, row) for row in tx.rows(query))


def standing_runs(tx: Transaction, agent_id: str) -> list[StoredRun]:
    query = _RUNS.where(runs.c.standing.is_not(None), runs.c.agent_id == agent_id)
    return [_load(tx, row) for row in tx.rows(query)]


def add(tx: Transaction, run: StoredRun) -> StoredRun:
    opening = RunRecord(
        **run.keys,
        request=() if run.ancestors else run.request,
        context=run.context,
        user=run.user.fields() if run.user else {},
        labels=sorted(run.labels),
        ancestors=run.ancestors,
        askers=run.askers,
        standing=run.standing is not None,
        continues=run.continues[-1] if run.continues else None,
    )
    tx.insert(
        runs,
        id=run.id,
        agent_id=run.agent_id,
        trace_id=run.trace_id,
        parent_request_id=run.parent_request_id,
        standing=run.standing,
        marks=0,
        opening_id=new_id("opening"),
        unmasked=None if run.ancestors else _encrypted(tx, run),
        opened_at=to_micros(run.opened_at),
        active_at=to_micros(run.active_at),
        request=to_json(opening.request),
        context=to_json(run.context),
        user_id=run.user and run.user.id,
        user_details=run.user and to_json(opening.user),
        labels=to_json(opening.labels),
        ancestors=to_json(run.ancestors),
        askers=to_json(run.askers),
        continues=to_json(run.continues) if run.continues else None,
    )
    chain.append(tx, opening)
    if not run.ancestors:
        search_texts.add(tx, opening, search_texts.of_record(opening))
    return run


def add_request(tx: Transaction, run: StoredRun, text: str, masked: str) -> None:
    """Add a message from the user to a root run. `text` is its original form."""
    id = messages.add(tx, _row(tx, run.id), masked, masked if run.lost_entries else text)
    _update(tx, run, last_message_id=id)
    record = RequestRecord(**run.keys, text=masked)
    chain.append(tx, record)
    search_texts.add(tx, record, search_texts.of_record(record))


def request_length(tx: Transaction, run: StoredRun) -> int:
    """The number of characters in all the run's messages."""
    return messages.of_run(tx, _row(tx, run.trace_id)).length


def keep_unmasked(tx: Transaction, run: StoredRun, original: RunInput) -> None:
    run.unmasked = original
    _update(tx, run, unmasked=_encrypted(tx, run), opening_id=new_id("opening"))


def _encrypted(tx: Transaction, run: StoredRun) -> str | None:
    return unmasked.encrypt(tx, run.id, run.unmasked) if run.unmasked else None


def touch(tx: Transaction, run: StoredRun) -> None:
    """Note that a standing run is in use, to the second."""
    if tx.now - run.active_at >= _SECOND:
        _update(tx, run, active_at=to_micros(tx.now))


def retire(tx: Transaction, run: StoredRun) -> None:
    """Make a standing run an ordinary one."""
    _update(tx, run, standing=None)


def close(tx: Transaction, run: StoredRun, by: str) -> None:
    _update(tx, run, standing=None, closed_by=by)
    chain.append(tx, CloseRecord(**run.keys, by=by))


def label(tx: Transaction, run: StoredRun, labels: Set[str]) -> None:
    if not labels <= run.labels:
        run.labels |= frozenset(labels)
        _update(tx, run, labels=to_json(sorted(run.labels)))
        chain.append(tx, LabelsRecord(**run.keys, labels=sorted(run.labels)))


def mark_digests(digest: Digest, new: Set[str]) -> list[str]:
    return [digest("mark", mark) for mark in sorted(new)]


def remember(tx: Transaction, run: StoredRun, new: list[str]) -> None:
    """Add `mark_digests` to a run. A full run adds no more, and can then rule out no value."""
    remaining = MAX_MARKS - run.marks
    if not new or remaining <= 0:
        return
    added = tx.insert_new_texts(marks.c.digest, new[:remaining], run_id=run.id)
    run.marks = MAX_MARKS if len(new) > remaining else run.marks + added
    _update(tx, run, marks=run.marks)


def remembers(tx: Transaction, run: StoredRun, mark: str) -> bool | None:
    if run.marks and tx.row(_MARK, run_id=run.id, digest=tx.digest("mark", mark)):
        return True
    return None if run.marks >= MAX_MARKS else False


def load_marks(tx: Transaction, run: StoredRun) -> Callable[[str], bool | None]:
    """Read all of a run's marks. The function answers as `remembers` does, with no more reads."""
    query = select(marks.c.digest).where(marks.c.run_id == run.id)
    digests = {row.digest for row in tx.rows(query)}
    missing = None if run.marks >= MAX_MARKS else False
    return lambda mark: tx.digest("mark", mark) in digests or missing
