"""Finding the runs, and the other records, that an erasure or retention is for."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from json import loads
from typing import Any

from sqlalchemy import ColumnElement, exists, func, or_, select

from reachgate.base.errors import Misuse, Refused
from reachgate.base.phrases import phrase
from reachgate.base.values import Selector, as_text, canonical
from reachgate.policy.counter_key import CounterKey
from reachgate.policy.limits import argument_entry, counter_entry
from reachgate.policy.references import CONTEXT, check_reference, resolve
from reachgate.policy.users import User, read_user
from reachgate.store import chain
from reachgate.store.engine.prepared import Row
from reachgate.store.engine.transaction import Digest, Transaction, to_micros
from reachgate.store.records import codec, stream
from reachgate.store.records.kinds import (
    ARCHIVED,
    ApprovalRecord,
    CallRecord,
    ErasureRecord,
    KeyRecord,
    LoginRecord,
    Record,
    RemovalRecord,
    SignInRecord,
    SuspendRecord,
)
from reachgate.store.run_filter import RunFilter
from reachgate.store.schema import approvals, chains, counters, grants, hits, records, repeats
from reachgate.store.schema import runs as table
from reachgate.store.tables import runs

_PAGE = 2000
_IS_ROOT = table.c.id == table.c.trace_id
_HAS_CONTENT = table.c.erased.is_(None) | (table.c.erased == ARCHIVED)
NOT_ACTIVITY = RemovalRecord.kind, ApprovalRecord.kind
"""The kinds of record that an idle run can still get. A request may expire long afterwards."""


@dataclass(frozen=True)
class ErasureSubject:
    """Whom an erasure is for: a user, or the runs whose context has all of these entries."""

    user: str | None
    context: Mapping[str, Any]

    def __post_init__(self) -> None:
        RunFilter.of(self.user, self.context)
        if (self.user is None) == (not self.context):
            raise Misuse(phrase("Name either a user or an entry of the context."))
        for name, value in self.context.items():
            try:
                check_reference(f"{CONTEXT}{name}")
            except ValueError as error:
                raise Misuse(str(error)) from None
            if type(value) not in (str, int, float) or value == "":
                raise Misuse(
                    phrase(
                        "%(context)s%(name)s must be a text or a number, and not empty.",
                        context=CONTEXT,
                        name=name,
                    )
                )

    @property
    def values(self) -> dict[str, str]:
        """The subject's values as text, by name. A number matches the same digits in a text."""
        if self.user is not None:
            return {"user": self.user}
        return {CONTEXT + name: as_text(self.context[name]) for name in sorted(self.context)}

    def names(self, staff: Collection[str]) -> set[str]:
        """The names to erase. One of the project's people keeps theirs."""
        return {self.user} - {*staff} if self.user else set()

    def digest(self, keyed: Digest) -> str:
        return keyed("subject", canonical(self.values))

    def has_context(self, context: Mapping[str, Any]) -> bool:
        return all(text in _texts(name, context, None) for name, text in self.values.items())


def _texts(reference: str, context: Mapping[str, Any], user: User | None) -> list[str]:
    """The value of a reference as text, or the items of a list."""
    try:
        value = resolve(reference, context, user)
    except Refused:
        return []
    items = value if isinstance(value, list) else [value]
    return [as_text(item) for item in items if type(item) in (str, int, float)]


def _roots(tx: Transaction, *conditions: ColumnElement[bool]) -> Iterator[tuple[Row, Any]]:
    """The root runs that still have content, each with its original context."""
    columns = table.c.id, table.c.context, table.c.user_details
    query = select(*columns, table.c.unmasked.is_not(None).label("is_masked")).order_by(table.c.id)
    query, after = query.where(_IS_ROOT, _HAS_CONTENT, *conditions).limit(_PAGE), ""
    while page := tx.rows(query.where(table.c.id > after)):
        for row in page:
            yield (
                row,
                runs.get(tx, row.id).original.context if row.is_masked else loads(row.context),
            )
        after = page[-1].id


def traces_of(tx: Transaction, subject: ErasureSubject) -> list[str]:
    """The subject's root runs. Those that joined them come first, as only the others name them."""
    if subject.user is not None:
        found = [row.id for row, _ in _roots(tx, table.c.user_id == subject.user)]
    else:
        candidates = _roots(tx, table.c.context != "{}")
        found = [row.id for row, context in candidates if subject.has_context(context)]
    agents = [name.partition(":")[2] for (name,) in tx.rows(select(chains.c.name))]
    ids = [runs.joined_id(tx, agent, id) for id in found for agent in agents if agent]
    joined = select(table.c.id).where(_HAS_CONTENT, is_in(tx, table.c.id, ids))
    return [*(row.id for row in tx.rows(joined)), *found]


def is_in(tx: Transaction, column: ColumnElement[str], texts: Collection[str]) -> Any:
    """Like `column.in_`, for any number of texts."""
    return column.in_(select(tx.dialect.as_table([*texts]).c.value))


def count_records(tx: Transaction, trace_ids: Collection[str]) -> dict[str, int]:
    """The number of these runs' records in the database, by kind."""
    query = select(records.c.kind, func.count()).where(is_in(tx, records.c.trace_id, trace_ids))
    return {row[0]: row[1] for row in tx.rows(query.group_by(records.c.kind))}


def count_archived(tx: Transaction, trace_ids: Collection[str]) -> int:
    archived = table.c.archive.is_not(None), is_in(tx, table.c.id, trace_ids)
    return int(tx.rows(select(func.count()).where(*archived))[0][0])


def was_erased(tx: Transaction, subject: ErasureSubject) -> bool:
    """Whether an earlier erasure found runs of this subject."""
    own = records.c.chain == chain.CONTROL, records.c.kind == ErasureRecord.kind
    earlier = map(codec.decode, tx.rows(select(records).where(*own)))
    digests = {
        each.subject_digest for each in earlier if isinstance(each, ErasureRecord) and each.runs
    }
    return subject.digest(tx.digest) in digests


def grants_of(tx: Transaction, user: str | None, trace_ids: Collection[str]) -> list[str]:
    """The grants for this user or these runs, and those that approve their calls for always."""
    run_ids = select(table.c.id).where(is_in(tx, table.c.trace_id, trace_ids))
    own = [grants.c.run_id.in_(run_ids), *([grants.c.user_id == user] if user else [])]
    found = [row.id for row in tx.rows(select(grants.c.id).where(or_(*own)))]
    approved = approvals.c.approved_by != "[]", is_in(tx, approvals.c.trace_id, trace_ids)
    details = (loads(row.details) for row in tx.rows(select(approvals.c.details).where(*approved)))
    waived = {key for each in details for key in waived_keys(each)}
    users = select(table.c.user_id).where(is_in(tx, table.c.id, trace_ids))
    is_theirs = grants.c.user_id.is_(None) | grants.c.user_id.in_(users)
    lasting = select(grants).where(grants.c.waives.is_not(None), is_theirs)
    found += (row.id for row in tx.rows(lasting) if not waived.isdisjoint(loads(row.waives)))
    return list(dict.fromkeys(found))


def waived_keys(details: Mapping[str, Any]) -> list[str]:
    """The keyed digests that a grant has, if the request with these details was kept as one."""
    return [*details.get("waives", ()), *(each["key"] for each in details.get("concerns", ()))]


def control_records(
    tx: Transaction, user: str | None, names: Set[str], trace_ids: Collection[str]
) -> Iterator[int]:
    """The positions of these runs' suspensions, the user's logins, and sign-ins under `names`."""
    in_traces = select(table.c.id).where(is_in(tx, table.c.trace_id, trace_ids))
    run_ids = {row.id for row in tx.rows(in_traces)}
    kinds = [each.kind for each in (SuspendRecord, LoginRecord, SignInRecord, KeyRecord)]
    query = select(records).where(records.c.chain == chain.CONTROL, records.c.kind.in_(kinds))
    query, after = query.where(records.c.erased.is_(None)).order_by(records.c.seq).limit(_PAGE), 0
    while page := tx.rows(query.where(records.c.seq > after)):
        for record in map(codec.decode, page):
            match record:
                case SuspendRecord(scope="run") if record.target in run_ids and record.reason:
                    yield record.position
                case LoginRecord() if record.user == user:
                    yield record.position
                case SignInRecord() | KeyRecord(key_kind="person") if record.name in names:
                    yield record.position
        after = page[-1].seq


def counted_entries(
    tx: Transaction, subject: ErasureSubject, trace_ids: Set[str], archived: Iterable[Record]
) -> list[CounterKey]:
    """One key for each agent's limit that is kept per a value of these runs.

    A value of the context that other runs have too, such as a tier, is left out.
    """
    stored = (key for each in (counters, hits) for (key,) in tx.rows(select(each.c.key).distinct()))
    keys = {(k.agent_id, k.per, k.entry): k for k in map(CounterKey.parse, stored) if k.entry}
    pers = {per for _, per, _ in keys if per}

    def entries(*conditions: ColumnElement[bool]) -> Iterator[tuple[str | None, str | None]]:
        for row, context in _roots(tx, *conditions):
            user = read_user(row.user_details and loads(row.user_details))
            for per in pers:
                yield from ((per, counter_entry(text)) for text in _texts(per, context, user))

    chosen = is_in(tx, table.c.id, trace_ids)
    own = set(entries(chosen)) if pers else set()
    # The subject's own value goes in any case, even if its runs have expired.
    named = {("user.id" if k == "user" else k, counter_entry(v)) for k, v in subject.values.items()}
    named = named if len(named) == 1 else set()
    if own := own - named:
        own.difference_update(entries(~chosen))
    own.update(_argument_entries(pers, *(stream(tx, id) for id in trace_ids), archived))
    return [key for key in keys.values() if (key.per, key.entry) in own | named]


def _argument_entries(pers: Set[str], *sources: Iterable[Record]) -> Iterator[tuple[str, str]]:
    selectors = {per: Selector(per.removeprefix("args.")) for per in pers if per[:5] == "args."}
    found = (record for source in sources if selectors for record in source)
    for call in (record for record in found if isinstance(record, CallRecord)):
        for per, selector in selectors.items():
            with contextlib.suppress(Refused):
                yield per, argument_entry(selector, call.checked)


def is_idle(before: datetime) -> ColumnElement[bool]:
    """The condition on a root run that nothing has happened in it or its children since then."""
    # `+ 0` keeps the database on the index of traces.
    is_activity = records.c.kind.not_in(NOT_ACTIVITY)
    recent = records.c.trace_id == table.c.id, records.c.at + 0 >= to_micros(before), is_activity
    return _IS_ROOT & (table.c.opened_at < to_micros(before)) & ~exists().where(*recent)


def is_expired(before: datetime) -> ColumnElement[bool]:
    was_active = table.c.archive.is_not(None) & (table.c.active_at >= to_micros(before))
    return _HAS_CONTENT & is_idle(before) & ~was_active


def can_be_archived(tx: Transaction, before: datetime) -> ColumnElement[bool]:
    """The condition on an idle root run that no live approval or idempotency key needs it."""
    live = approvals.c.state != "used", approvals.c.expires_at > tx.now_micros
    keyed = records.c.trace_id == table.c.id, records.c.request_id.in_(select(repeats.c.request_id))
    is_needed = table.c.id.in_(select(approvals.c.trace_id).where(*live)) | exists().where(*keyed)
    return table.c.archive.is_(None) & is_idle(before) & ~is_needed


def traces_where(
    tx: Transaction, condition: ColumnElement[bool], after: str, limit: int
) -> Sequence[str]:
    query = select(table.c.id).where(condition, table.c.id > after).order_by(table.c.id)
    return [row.id for row in tx.rows(query.limit(limit))]
