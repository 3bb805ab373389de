"""Format 2 of the records, a run's true request and context, and the places shown masked."""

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
    op.add_column("runs", sa.Column("unmasked", sa.Text()))
    op.create_table(
        "placeholders", sa.Column("digest", sa.Text(), primary_key=True), sqlite_with_rowid=False
    )
