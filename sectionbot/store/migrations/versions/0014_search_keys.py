"""Stores what commands and lists look offers up by, so that an index can answer them."""

import sqlalchemy as sa
from alembic import op

from sectionbot.store.base import SafeText, UtcDateTime
from sectionbot.store.search_keys import day_rows, folded_names

revision = "0014"
down_revision = "0013"

OWN_NAMES = ("subject", "label", "run_id")
KEYS = (*(f"folded_{name}" for name in OWN_NAMES), "search_text")
ROWS_AT_ONCE = 1000


def upgrade() -> None:
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    has_trigrams = not is_sqlite and op.get_bind().scalar(sa.text("SELECT to_regclass('ix_offers_names')"))
    op.execute("DROP INDEX IF EXISTS ix_offers_names")
    op.drop_index("ix_offers_listing")
    for name in OWN_NAMES:
        op.drop_index(f"ix_offers_lower_{name}")
        op.drop_index(f"ix_offers_{name}_policy")

    op.add_column("offers", sa.Column("takes_votes", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.execute(r"""UPDATE offers SET takes_votes = false WHERE facts LIKE '%"only_in_airflow"\:"%'""")
    op.add_column("votes", sa.Column("carried_out", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute("UPDATE votes SET carried_out = true WHERE proposal_id IN (SELECT proposal_id FROM attempts)")
    _add_keys()

    pending = sa.column("carried_out") == sa.false()
    op.create_index(
        "ix_votes_pending", "votes", ["person_id", "proposal_id"], sqlite_where=pending, postgresql_where=pending
    )
    listed = ["state", "policy", "run_after", "map_index", "changed_at", "id", "dag_id", "takes_votes"]
    op.create_index("ix_offers_listing", "offers", listed)
    for name in OWN_NAMES:
        op.create_index(
            f"ix_offers_folded_{name}_changed_at_policy", "offers", [f"folded_{name}", "changed_at", "policy"]
        )
    if is_sqlite:
        _refill_search_table()
    elif has_trigrams:
        op.execute("CREATE INDEX ix_offers_names ON offers USING gin (search_text gin_trgm_ops)")


def _add_keys() -> None:
    for key in KEYS:
        op.add_column("offers", sa.Column(key, sa.Text(), nullable=False, server_default=""))
    days = op.create_table(
        "offer_days",
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("offer_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["offer_id"], ["offers.id"], name="fk_offer_days_offer_id"),
        sa.PrimaryKeyConstraint("day", "offer_id", name="pk_offer_days"),
    )
    offers = sa.table(
        "offers",
        *(sa.column(name, SafeText) for name in ("id", "airflow", "dag_id", "task_id", *OWN_NAMES, *KEYS)),
        *(sa.column(name, UtcDateTime) for name in ("run_after", "logical_date")),
    )
    connection, last = op.get_bind(), ""
    page = sa.select(offers).order_by(offers.c.id).limit(ROWS_AT_ONCE)
    while rows := connection.execute(page.where(offers.c.id > last)).all():
        filling = sa.update(offers).where(offers.c.id == sa.bindparam("offer_id"))
        connection.execute(filling, [{"offer_id": row.id, **folded_names(row)} for row in rows])
        connection.execute(sa.insert(days), [day for row in rows for day in day_rows(row)])
        last = rows[-1].id


def _refill_search_table() -> None:
    op.execute("DROP TRIGGER offer_names_insert")
    op.execute("DROP TRIGGER offer_names_update")
    op.execute("DELETE FROM offer_names")
    op.execute("INSERT INTO offer_names SELECT id, search_text FROM offers")
    op.execute(
        "CREATE TRIGGER offer_names_insert AFTER INSERT ON offers "
        "BEGIN INSERT INTO offer_names VALUES (new.id, new.search_text); END"
    )
