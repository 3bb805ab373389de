"""A run's true request and context, encrypted, and the places that were shown masked."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("runs", sa.Column("unmasked", sa.Text()))
    op.create_table(
        "placeholders", sa.Column("digest", sa.Text(), primary_key=True), sqlite_with_rowid=False
    )
