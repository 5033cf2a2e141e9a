"""Gives the database a stamp, by which the bot knows its own releases and messages."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("offers", sa.Column("stamp", sa.Text(), nullable=False, server_default=""))
    stamps = op.create_table(
        "stamps", sa.Column("text", sa.Text(), nullable=False), sa.PrimaryKeyConstraint("text", name="pk_stamps")
    )
    # What a database in use has written so far bears no stamp. Any of its backups must come to the same one.
    in_use = op.get_bind().scalar(sa.text("SELECT number FROM audit_log LIMIT 1"))
    op.bulk_insert(stamps, [{"text": "" if in_use else f"@{uuid.uuid4().hex[:8]}"}])
