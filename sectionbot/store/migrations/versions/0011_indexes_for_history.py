"""Adds the indexes that keep the loops and the lists from reading the whole history."""

from contextlib import suppress

from alembic import op
from sqlalchemy.exc import DBAPIError

revision = "0011"
down_revision = "0010"

DROPPED = {
    "ix_offers_airflow_dag_id_run_id": "offers",
    "ix_offers_airflow_dag_id_task_id_run_after": "offers",
    "ix_offers_dag_id_task_id_airflow_policy": "offers",
    "ix_offers_links_to_card": "offers",
    "ix_offers_changed_at": "offers",
    "ix_cards_due_at": "cards",
    "ix_notices_due_at": "notices",
}
NAMES = " || ' ' || ".join(
    ["{0}dag_id", "{0}task_id", "coalesce({0}subject, '')", "{0}label", "{0}run_id", "{0}airflow"]
)
UNWRITTEN = "closure_written = false AND state IN ('rejected', 'superseded', 'expired')"


def upgrade() -> None:
    for name, table in DROPPED.items():
        op.drop_index(name, table)
    _add("ix_offers_of_a_run", "offers", "dag_id, run_id, airflow")
    _add("ix_offers_of_a_section", "offers", "dag_id, task_id, airflow, run_after")
    _add("ix_offers_of_a_dag", "offers", "dag_id, changed_at")
    _add("ix_offers_sections", "offers", "dag_id, task_id, airflow, kind, coalesce(policy, '')")
    _add("ix_offers_by_change", "offers", "changed_at, policy, state, successor_id, id")
    for column in ("subject", "label", "run_id"):
        _add(f"ix_offers_lower_{column}", "offers", f"lower({column})")
    _add("ix_offers_to_link", "offers", "links_to_card, offered_at", "links_to_card = false AND card_id IS NOT NULL")
    _add("ix_offers_to_close", "offers", "changed_at", UNWRITTEN)
    _add("ix_cards_due", "cards", "due_at", "due_at IS NOT NULL")
    _add("ix_notices_due", "notices", "due_at", "due_at IS NOT NULL")
    _add("ix_notices_offer_id_topic_created_at", "notices", "offer_id, topic, created_at")
    _add("ix_freezes_ends_at", "freezes", "ends_at")
    _add("ix_audit_log_policy_changes", "audit_log", "number", "event = 'policy_change'")
    _add_name_search()


def _add(name: str, table: str, columns: str, where: str | None = None) -> None:
    if where and op.get_bind().dialect.name == "sqlite":
        # SQLite uses a partial index only for a query that spells its condition alike, and SQLAlchemy writes 0.
        where = where.replace("false", "0")
    op.execute(f"CREATE INDEX {name} ON {table} ({columns})" + (f" WHERE {where}" if where else ""))


def _add_name_search() -> None:
    connection = op.get_bind()
    if connection.dialect.name == "postgresql":
        # A host may withhold the extension. Searches then give the same answers, but read every offer.
        with suppress(DBAPIError), connection.begin_nested():
            op.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
            op.execute(f"CREATE INDEX ix_offers_names ON offers USING gin (({NAMES.format('')}) gin_trgm_ops)")
        return
    op.execute("CREATE VIRTUAL TABLE offer_names USING fts5(id UNINDEXED, names, tokenize=trigram, detail=none)")
    op.execute(f"INSERT INTO offer_names SELECT id, {NAMES.format('')} FROM offers")
    # An old row stays when names change. It only makes a search look at one offer more.
    for name, event in {"insert": "INSERT", "update": "UPDATE OF dag_id, task_id, subject, label, run_id"}.items():
        op.execute(
            f"CREATE TRIGGER offer_names_{name} AFTER {event} ON offers "
            f"BEGIN INSERT INTO offer_names VALUES (new.id, {NAMES.format('new.')}); END"
        )
