"""Adds the ids of the channels and groups that the config names, and the votes whose check waits for Slack."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

# A name keeps meaning the channel that got its latest card, even if that channel has been renamed since.
KNOWN_CHANNELS = """
INSERT INTO slack_names (name, slack_id)
SELECT channel, channel_id FROM (
    SELECT channel, channel_id, row_number() OVER (PARTITION BY channel ORDER BY created_at DESC) AS place
    FROM cards WHERE substr(channel, 1, 1) = '#' AND ts IS NOT NULL
) AS posted WHERE place = 1
"""


def upgrade() -> None:
    op.create_table(
        "slack_names",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("slack_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_slack_names"),
    )
    op.execute(KNOWN_CHANNELS)
    op.create_table(
        "kept_votes",
        sa.Column("offer_id", sa.Text(), nullable=False),
        sa.Column("person_id", sa.Text(), nullable=False),
        sa.Column("proposal_id", sa.Integer(), nullable=False),
        sa.Column("approval", sa.Text(), nullable=False),
        sa.Column("submitted_at", sa.DateTime(), nullable=False),
        sa.Column("due_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["offer_id"], ["offers.id"], name="fk_kept_votes_offer_id"),
        sa.PrimaryKeyConstraint("offer_id", "person_id", name="pk_kept_votes"),
    )
