"""Every table. Times are microseconds since 1970, and structured values are JSON text."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Delete,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    select,
    text,
    tuple_,
)

metadata = MetaData()
_Serial = BigInteger().with_variant(Integer, "sqlite")


def _key(name: str) -> Column[str]:
    return Column(name, Text, primary_key=True)


def _texts(*names: str, nullable: bool = False) -> list[Column[str]]:
    return [Column(name, Text, nullable=nullable) for name in names]


def _numbers(*names: str, nullable: bool = False) -> list[Column[int]]:
    return [Column(name, BigInteger, nullable=nullable) for name in names]


def _only(condition: str) -> dict[str, Any]:
    """The options for a partial index."""
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}


IS_BY_PERSON = (
    "kind NOT IN ('call', 'outcome') AND "  # It spares each call SQLite's table for the long list.
    "(kind IN ('approval', 'grant', 'revoke', 'suspend', 'resume', 'publication', 'sign_in', "
    "'login', 'erasure', 'archive', 'rotation') OR (kind = 'key' AND run_id IS NULL))"
)
"""The records of what people do. A query must repeat this text for SQLite to use its index."""


def delete_some(table: Table, condition: ColumnElement[bool], maximum: int) -> Delete:
    """Delete up to `maximum` rows. Locked rows are skipped, so the statement never waits."""
    some = select(*table.primary_key).where(condition).correlate(None).limit(maximum)
    chosen = tuple_(*table.primary_key).in_(some.with_for_update(skip_locked=True))
    return table.delete().where(chosen)


def literally(text: str) -> str:
    """Text as a literal part of a LIKE pattern whose escape character is `!`."""
    return text.replace("!", "!!").replace("%", "!%").replace("_", "!_")


about = Table("about", metadata, _key("name"), *_texts("value"))
"""Facts about the store itself, such as which key its chains are made with."""

records = Table(
    "records",
    metadata,
    Column("id", _Serial, primary_key=True),
    *_texts("chain"),
    *_numbers("seq", "at"),
    *_texts("kind"),
    *_texts("agent_id", "run_id", "trace_id", "request_id", "parent_request_id", nullable=True),
    *_texts("operation", "disposition", nullable=True),
    *_texts("mac", "body"),
    *_numbers("version", "observed", nullable=True),
    *_texts("content", "content_digest", "erased", nullable=True),
    *_numbers("removal_seq", nullable=True),
    Index("records_in_chain", "chain", "seq", unique=True),
    Index("records_by_time", "at"),
    Index("records_by_trace", "trace_id"),
    Index("records_by_request", "request_id"),
    Index("records_by_parent", "parent_request_id", **_only("parent_request_id IS NOT NULL")),
    Index("refusals_by_time", "at", **_only("disposition = 'deny'")),
    Index("history_by_time", "at", **_only(IS_BY_PERSON)),
    Index(
        "calls_by_time",
        *("at", "disposition", "agent_id", "operation"),
        **_only("disposition IS NOT NULL"),
    ),
)
"""The trace. `records.codec` reads and writes its rows, and only `records.removal` changes one."""

search_texts = Table(
    "search_texts",
    metadata,
    Column("at", BigInteger, primary_key=True),
    _key("agent_id"),
    Column("seq", BigInteger, primary_key=True),
    *_texts("kind", "trace_id"),
    *_texts("operation", "disposition", nullable=True),
    *_texts("text"),
    sqlite_with_rowid=False,
)
"""What a search looks at in the record with this time, agent and number in its chain."""

archived_spans = Table(
    "archived_spans",
    metadata,
    _key("chain"),
    Column("last", BigInteger, primary_key=True),
    *_numbers("first"),
    *_texts("previous", "mac", "archive"),
    Index("spans_by_archive", "archive"),
)
"""The parts of the chains that are in archives, each with the MACs before it and at its end."""

chains = Table("chains", metadata, _key("name"), *_numbers("seq"), *_texts("mac", "seal"))

event_order = Table(
    "event_order",
    metadata,
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    *_texts("tag", "name"),
    *_numbers("first", "last"),
    sqlite_with_rowid=False,
)
"""The event stream: for each number, the part of a chain that it stands for."""

event_chains = Table("event_chains", metadata, _key("name"), *_numbers("seq"))
"""How far each chain is in `event_order`."""

payloads = Table(
    "payloads",
    metadata,
    Column("id", _Serial, primary_key=True),
    *_texts("request_id", "trace_id"),
    *_numbers("at"),
    *_texts("body"),
    Index("payloads_by_request", "request_id", unique=True),
)
"""Results and models' text, apart from the records so that they can expire."""

summaries = Table(
    "summaries", metadata, _key("request_id"), *_texts("text"), sqlite_with_rowid=False
)
"""What is left of a payload that was pruned."""

revisions = Table("revisions", metadata, _key("id"), *_numbers("first_seen"), *_texts("snapshot"))

runs = Table(
    "runs",
    metadata,
    _key("id"),
    *_texts("agent_id", "trace_id", "ancestors", "askers", "request", "context", "labels"),
    *_texts("parent_request_id", "standing", "closed_by", nullable=True),
    *_numbers("marks", "opened_at", "active_at"),
    *_texts("unmasked", "opening_id", "last_message_id", nullable=True),
    *_texts("user_id", "user_details", nullable=True),
    *_texts("erased", "archive", "archive_key", "continues", nullable=True),
    Index("runs_by_user", "user_id", "opened_at", **_only("user_id IS NOT NULL")),
    Index("runs_standing", "standing", unique=True, **_only("standing IS NOT NULL")),
    Index("runs_by_trace", "trace_id"),
    Index("runs_by_time", "opened_at"),
)

messages = Table(
    "messages",
    metadata,
    _key("run_id"),
    Column("number", BigInteger, primary_key=True),
    *_texts("id", "text"),
    *_texts("unmasked", nullable=True),
)
"""The user's messages that follow those in a run's `request`."""

marks = Table("marks", metadata, _key("run_id"), _key("digest"), sqlite_with_rowid=False)

observations = Table(
    "observations",
    metadata,
    _key("run_id"),
    _key("shadow"),
    Column("number", BigInteger, primary_key=True),
    *_texts("request_id", "operation", "digests"),
)
"""What the guard keeps of each call that ran. `shadow` is empty for the live policy."""

personal_values = Table(
    "personal_values", metadata, *map(_key, ("run_id", "kind", "name")), *_texts("value")
)
"""What a root run's tokens stand for, and its approvals' original fields. Encrypted."""

placeholders = Table("placeholders", metadata, _key("digest"), sqlite_with_rowid=False)
"""Keyed digests of the places where a result showed `***` for a value."""

counters = Table("counters", metadata, _key("key"), _key("operation"), *_texts("used"))

hidden_entries = Table("hidden_entries", metadata, _key("digest"), sqlite_with_rowid=False)
"""Keyed digests of the erased values that limits are kept per. Their counters use the digest."""

hits = Table(
    "hits",
    metadata,
    _key("key"),
    Column("expires_at", BigInteger, primary_key=True),
    _key("request_id"),
    *_texts("operation"),
    sqlite_with_rowid=False,
)
"""The calls that are still inside a sliding window."""

window_counts = Table(
    "window_counts",
    metadata,
    _key("name"),
    *_numbers("hits", "expires_at"),
    sqlite_with_rowid=False,
)
"""For a sliding window, a number that is at least that of its rows in `hits`."""

answers = Table("answers", metadata, _key("key"), *_texts("request_id", "labels"))
"""Which result answers a read once its budget is spent."""

repeats = Table(
    "repeats", metadata, _key("key"), *_texts("fingerprint", "request_id"), *_numbers("deadline")
)
"""Idempotency keys."""

approvals = Table(
    "approvals",
    metadata,
    _key("id"),
    *_texts("state", "fingerprint", "agent_id", "trace_id", "details", "approved_by", "reason"),
    *_texts("rejected_by", nullable=True),
    *_numbers("created_at", "expires_at"),
    *_texts("subject", "wording", "held_call", "used_by", nullable=True),
    *_numbers("edited", nullable=True),
    Index("approvals_by_subject", "subject"),
    *_texts("webhooks", "search_text", nullable=True),
    Index("approvals_by_agent", "agent_id", "expires_at"),
    Index("approvals_by_call", "fingerprint"),
    Index("approvals_by_state", "state", "agent_id", "expires_at"),
    Index("approvals_by_time", "created_at"),
)

grants = Table(
    "grants",
    metadata,
    _key("id"),
    *_texts("agent_id", "operation", "rule", "given_by", "reason"),
    *_texts("revoked_by", nullable=True),
    *_numbers("created_at", "expires_at"),
    *_numbers("uses_left", nullable=True),
    *_texts("user_id", "run_id", nullable=True),
    *_texts("waives", nullable=True),
    Index("grants_by_agent", "agent_id", "expires_at"),
)

suspensions = Table(
    "suspensions",
    metadata,
    _key("scope"),
    _key("target"),
    *_texts("by", "reason"),
    *_numbers("since"),
)

deliveries = Table(
    "deliveries",
    metadata,
    _key("id"),
    *_texts("webhook", "body"),
    *_texts("error", "subject", nullable=True),
    *_numbers("attempts", "due_at", "expires_at"),
    Index("deliveries_by_subject", "subject"),
    Index("deliveries_by_time", "due_at"),
)
"""Webhook messages that have not arrived yet."""

webhook_states = Table(
    "webhook_states",
    metadata,
    _key("name"),
    *_texts("sent_at"),
    *_texts("error", nullable=True),
    *_numbers("paused_until", "dropped"),
)
"""For each webhook: its latest sends, for its rate limit, and how they went."""

keys = Table(
    "keys",
    metadata,
    _key("id"),
    *_texts("digest", "kind", "name", "note"),
    *_texts("run_id", "issuer_id", nullable=True),
    *_numbers("created_at"),
    *_numbers("expires_at", "revoked_at", nullable=True),
    *_texts("limits", "claims", nullable=True),
    Index("keys_by_digest", "digest", unique=True),
    Index("keys_by_expiry", "kind", "expires_at"),
)
"""The server's keys. Only a hash of each is kept."""

sessions = Table(
    "sessions", metadata, _key("digest"), *_texts("kind", "key_id"), *_numbers("expires_at")
)
"""The console's sessions and sign-in links."""

submissions = Table(
    "submissions", metadata, _key("digest"), Column("answer", Text), *_numbers("sent_at")
)
"""The console forms that were sent, each with the page that it led to."""

logins = Table(
    "logins",
    metadata,
    *map(_key, ("user_id", "tool", "kind", "key")),
    *_texts("value"),
    *_numbers("changed_at"),
    *_numbers("expires_at", nullable=True),
    Index("logins_by_expiry", "expires_at"),
)
"""The OAuth tokens of tools and of users, encrypted."""

publications = Table(
    "publications",
    metadata,
    _key("id"),
    *_texts("state", "revision", "details"),
    *_numbers("at"),
    Index("publications_by_state", "state"),
)

shadow_facts = Table(
    "shadow_facts",
    metadata,
    *map(_key, ("publication", "run_id", "kind", "fact")),
    sqlite_with_rowid=False,
)
"""A run's labels and marks as the candidate has them. Rows are only added, so none is locked."""

shadow_tallies = Table(
    "shadow_tallies",
    metadata,
    *map(_key, ("publication", "agent_id", "operation", "before", "after", "reason", "rule")),
    *_numbers("calls"),
    *_texts("example"),
)

tasks = Table(
    "tasks",
    metadata,
    _key("run_id"),
    *_texts("trace_id", "agent_id", "kind", "state", "details"),
    *_texts("parent_run_id", "key", "holder", "memory", nullable=True),
    *_numbers("background", "started_at", "changed_at"),
    Index("tasks_by_trace", "trace_id"),
    Index("tasks_by_key", "key", **_only("key IS NOT NULL")),
    Index("tasks_by_state", "state", "background"),
    Index("tasks_remembering", "changed_at", **_only("memory IS NOT NULL")),
)
"""The runs that the gateway drives itself."""
