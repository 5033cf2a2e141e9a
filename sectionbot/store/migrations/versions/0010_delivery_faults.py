"""Keeps Slack's answer to the last failed write of a card."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("cards", sa.Column("fault", sa.Text(), nullable=True))
