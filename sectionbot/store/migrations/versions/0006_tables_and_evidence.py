"""Adds the hashes of an offer's tables, an index that finds the earlier offer of a subject, and a vote's files."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("offers", sa.Column("table_hashes", sa.Text(), nullable=False, server_default="{}"))
    op.create_index("ix_offers_of_a_subject", "offers", ["dag_id", "task_id", "airflow", "subject", "run_after"])
    op.add_column("votes", sa.Column("evidence", sa.Text(), nullable=False, server_default="[]"))
    op.add_column("votes", sa.Column("attached_at", sa.DateTime(), nullable=True))
