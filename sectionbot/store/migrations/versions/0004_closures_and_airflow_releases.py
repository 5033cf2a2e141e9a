"""Notes which closed offers are marked as such in Airflow, and which offers were released there."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("offers", sa.Column("closure_written", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("offers", sa.Column("airflow_release", sa.Text(), nullable=True))
    op.create_index("ix_offers_closure_written_state_changed_at", "offers", ["closure_written", "state", "changed_at"])
