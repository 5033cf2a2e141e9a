"""Adds the step that a vote is given for, and delegations."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("votes", sa.Column("step", sa.Text(), nullable=True))
    op.create_table(
        "delegations",
        sa.Column("policy", sa.Text(), nullable=False),
        sa.Column("approver_id", sa.Text(), nullable=False),
        sa.Column("approver", sa.Text(), nullable=False),
        sa.Column("delegate_id", sa.Text(), nullable=False),
        sa.Column("delegate", sa.Text(), nullable=False),
        sa.Column("ends_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("policy", "approver_id", name="pk_delegations"),
    )
    op.create_index("ix_delegations_ends_at", "delegations", ["ends_at"])
