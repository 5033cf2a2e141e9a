"""Gives the releases that ran nothing their own state. Until now they counted as succeeded."""

from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    # The backslash keeps SQLAlchemy from reading a colon as the start of a parameter.
    op.execute(
        r"""
        UPDATE offers SET state = 'ran_nothing' WHERE state = 'succeeded' AND id IN (
            SELECT offer_id FROM attempts AS newest
            WHERE progress LIKE '%"total"\:0,%' AND progress LIKE '%"waits_for"\:["%'
            AND id = (SELECT max(id) FROM attempts WHERE offer_id = newest.offer_id)
        )
        """
    )
