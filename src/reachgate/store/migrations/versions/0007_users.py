"""Users, grants for one user or run, and the limits and claims of keys."""

import sqlalchemy as sa
from alembic import op

from reachgate.store.migrations.search_backfill import fill_search_texts

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for name in ("user_id", "user_details"):
        op.add_column("runs", sa.Column(name, sa.Text()))
    has_user = sa.text("user_id IS NOT NULL")
    op.create_index(
        "runs_by_user",
        "runs",
        ["user_id", "opened_at"],
        sqlite_where=has_user,
        postgresql_where=has_user,
    )
    for name in ("user_id", "run_id"):
        op.add_column("grants", sa.Column(name, sa.Text()))
    op.add_column("grants", sa.Column("waives", sa.Text()))
    op.create_table(
        "observations",
        sa.Column("run_id", sa.Text(), primary_key=True),
        sa.Column("shadow", sa.Text(), primary_key=True),
        sa.Column("number", sa.BigInteger(), primary_key=True),
        *(sa.Column(n, sa.Text(), nullable=False) for n in ("request_id", "operation", "digests")),
    )
    for name in ("limits", "claims"):
        op.add_column("keys", sa.Column(name, sa.Text()))
    op.create_table(
        "logins",
        *(sa.Column(n, sa.Text(), primary_key=True) for n in ("user_id", "tool", "kind", "key")),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("changed_at", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger()),
    )
    op.create_index("logins_by_expiry", "logins", ["expires_at"])
    op.create_table(
        "personal_values",
        *(sa.Column(n, sa.Text(), primary_key=True) for n in ("run_id", "kind", "name")),
        sa.Column("value", sa.Text(), nullable=False),
    )
    op.create_table(
        "submissions",
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("answer", sa.Text()),
        sa.Column("sent_at", sa.BigInteger(), nullable=False),
    )
    _add_erasure()
    _add_events_and_webhooks()
    _add_search()


def _add_events_and_webhooks() -> None:
    op.create_table(
        "event_order",
        sa.Column("number", sa.BigInteger(), primary_key=True, autoincrement=False),
        *(sa.Column(n, sa.Text(), nullable=False) for n in ("tag", "name")),
        *(sa.Column(n, sa.BigInteger(), nullable=False) for n in ("first", "last")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "event_chains",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("seq", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "webhook_states",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("sent_at", sa.Text(), nullable=False),
        sa.Column("error", sa.Text()),
        *(sa.Column(n, sa.BigInteger(), nullable=False) for n in ("paused_until", "dropped")),
    )
    op.add_column("approvals", sa.Column("webhooks", sa.Text()))
    op.add_column("deliveries", sa.Column("subject", sa.Text()))
    op.create_index("deliveries_by_subject", "deliveries", ["subject"])


def _add_erasure() -> None:
    op.add_column("records", sa.Column("erased", sa.Text()))
    op.add_column("records", sa.Column("removal_seq", sa.BigInteger()))
    for name in ("erased", "archive", "archive_key", "continues"):
        op.add_column("runs", sa.Column(name, sa.Text()))
    op.create_table(
        "archived_spans",
        sa.Column("chain", sa.Text(), primary_key=True),
        sa.Column("last", sa.BigInteger(), primary_key=True),
        sa.Column("first", sa.BigInteger(), nullable=False),
        *(sa.Column(n, sa.Text(), nullable=False) for n in ("previous", "mac", "archive")),
    )
    op.create_index("spans_by_archive", "archived_spans", ["archive"])
    op.create_table(
        "hidden_entries", sa.Column("digest", sa.Text(), primary_key=True), sqlite_with_rowid=False
    )
    for name in ("subject", "wording", "held_call", "used_by"):
        op.add_column("approvals", sa.Column(name, sa.Text()))
    op.add_column("approvals", sa.Column("edited", sa.BigInteger()))
    op.create_index("approvals_by_subject", "approvals", ["subject"])
    op.create_index("approvals_by_agent", "approvals", ["agent_id", "expires_at"])


def _add_search() -> None:
    op.create_table(
        "search_texts",
        sa.Column("at", sa.BigInteger(), primary_key=True),
        sa.Column("agent_id", sa.Text(), primary_key=True),
        sa.Column("seq", sa.BigInteger(), primary_key=True),
        *(sa.Column(n, sa.Text(), nullable=False) for n in ("kind", "trace_id")),
        *(sa.Column(n, sa.Text()) for n in ("operation", "disposition")),
        sa.Column("text", sa.Text(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.add_column("approvals", sa.Column("search_text", sa.Text()))
    by_person = sa.text(
        "kind NOT IN ('call', 'outcome') AND "
        "(kind IN ('approval', 'grant', 'revoke', 'suspend', 'resume', 'publication', 'sign_in', "
        "'login', 'erasure', 'archive', 'rotation') OR (kind = 'key' AND run_id IS NULL))"
    )
    op.create_index(
        "history_by_time", "records", ["at"], sqlite_where=by_person, postgresql_where=by_person
    )
    fill_search_texts(op.get_bind())
