"""Gives an offer a place for its kind's own facts, and lets a card go in another card's thread."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("offers", sa.Column("facts", sa.Text(), nullable=False, server_default="{}"))
    op.add_column("cards", sa.Column("parent_id", sa.Text(), nullable=True))
    op.add_column("cards", sa.Column("thread_ts", sa.Text(), nullable=True))
