"""Format 2 of the records, true values beside masked ones, later messages, and window counts."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    # A column with no default is added without rewriting any row.
    for name in ("version", "observed"):
        op.add_column("records", sa.Column(name, sa.BigInteger()))
    for name in ("content", "content_digest"):
        op.add_column("records", sa.Column(name, sa.Text()))
    for name in ("unmasked", "opening_id", "last_message_id"):
        op.add_column("runs", sa.Column(name, sa.Text()))
    op.create_table(
        "messages",
        sa.Column("run_id", sa.Text(), primary_key=True),
        sa.Column("number", sa.BigInteger(), primary_key=True),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("unmasked", sa.Text()),
    )
    op.create_table(
        "window_counts",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("hits", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "placeholders", sa.Column("digest", sa.Text(), primary_key=True), sqlite_with_rowid=False
    )
