"""Keeps what people chose for a proposal, such as the values of its form."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("proposals", sa.Column("choices", sa.Text(), nullable=False, server_default="{}"))
