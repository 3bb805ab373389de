"""The user of a run, and grants for one user or run."""

import sqlalchemy as sa
from alembic import op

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
