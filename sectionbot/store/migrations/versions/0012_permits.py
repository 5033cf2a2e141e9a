"""Adds the permits to clear failed sections in Airflow."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "permits",
        sa.Column("offer_id", sa.Text(), nullable=False),
        sa.Column("dag_id", sa.Text(), nullable=False),
        sa.Column("clearing", sa.Text(), nullable=True),
        sa.Column("due_at", sa.DateTime(), nullable=True),
        sa.Column("terms", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["offer_id"], ["offers.id"], name="fk_permits_offer_id"),
        sa.PrimaryKeyConstraint("offer_id", name="pk_permits"),
    )
    op.create_index("ix_permits_dag_id", "permits", ["dag_id"])
    op.create_index("ix_permits_due_at", "permits", ["due_at"])
