"""Splits off proposals and attempts, turns the flags of a stop into states, and gives freezes a scope."""

import json
import unicodedata

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

MOVED = (
    "preview",
    "winding_down",
    "has_successor",
    "chain_head",
    "cleared",
    "rerunning",
    "progress",
    "attempt_started_at",
)
VOTE_COLUMNS = "person_id, person, reason, confirmation, protect_running, breaks_glass, cast_at, counted"
ATTEMPTS = (
    "INSERT INTO attempts (offer_id, proposal_id, job, person, started_at, chain_head, cleared) "
    "SELECT o.id, p.id, '{job}', {person}, {started_at}, {head}, o.cleared "
    "FROM offers o JOIN proposals p ON p.offer_id = o.id WHERE o.cleared IS NOT NULL AND {only}"
)


def upgrade() -> None:
    op.execute("CREATE TABLE old_votes AS SELECT * FROM votes")
    op.drop_table("votes")
    _create_tables()
    op.add_column("offers", sa.Column("kind", sa.String(32), nullable=False, server_default="section"))
    op.add_column("offers", sa.Column("successor_id", sa.Text()))
    op.add_column("offers", sa.Column("override_reason", sa.Text()))
    for choice in ("on_newest_code", "skips_failure_tasks"):
        op.add_column("intents", sa.Column(choice, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("freezes", sa.Column("scope", sa.Text()))
    _move_proposals()
    _move_attempts()
    _move_pending_retries()
    _replace_flags()
    _normalise_subjects()
    op.drop_table("old_votes")
    op.drop_column("intents", "dag_version")
    for column in MOVED:
        op.drop_column("offers", column)


def _create_tables() -> None:
    op.create_table(
        "proposals",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("offer_id", sa.Text(), nullable=False),
        sa.Column("job", sa.String(32), nullable=False),
        sa.Column("preview", sa.Text(), nullable=False),
        sa.Column("earlier_code", sa.Text()),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["offer_id"], ["offers.id"], name="fk_proposals_offer_id"),
        sa.PrimaryKeyConstraint("id", name="pk_proposals"),
    )
    op.create_index("ix_proposals_offer_id", "proposals", ["offer_id"])
    op.create_table(
        "votes",
        sa.Column("proposal_id", sa.Integer(), nullable=False),
        sa.Column("person_id", sa.Text(), nullable=False),
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("confirmation", sa.Text()),
        sa.Column("protect_running", sa.Boolean(), nullable=False),
        sa.Column("breaks_glass", sa.Boolean(), nullable=False),
        sa.Column("cast_at", sa.DateTime(), nullable=False),
        sa.Column("counted", sa.Boolean(), nullable=False),
        sa.Column("restored", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["proposal_id"], ["proposals.id"], name="fk_votes_proposal_id"),
        sa.PrimaryKeyConstraint("proposal_id", "person_id", name="pk_votes"),
    )
    op.create_table(
        "attempts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("offer_id", sa.Text(), nullable=False),
        sa.Column("proposal_id", sa.Integer(), nullable=False),
        sa.Column("job", sa.String(32), nullable=False),
        sa.Column("person", sa.Text()),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("chain_head", sa.Text()),
        sa.Column("cleared", sa.Text(), nullable=False),
        sa.Column("progress", sa.Text()),
        sa.ForeignKeyConstraint(["offer_id"], ["offers.id"], name="fk_attempts_offer_id"),
        sa.ForeignKeyConstraint(["proposal_id"], ["proposals.id"], name="fk_attempts_proposal_id"),
        sa.PrimaryKeyConstraint("id", name="pk_attempts"),
    )
    op.create_index("ix_attempts_offer_id", "attempts", ["offer_id"])
    op.create_index("ix_attempts_proposal_id", "attempts", ["proposal_id"])
    op.create_table(
        "sources",
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("hash", name="pk_sources"),
    )


def _move_proposals() -> None:
    op.execute(
        "INSERT INTO proposals (offer_id, job, preview, created_at) "
        "SELECT id, 'release', preview, offered_at FROM offers"
    )
    op.execute(
        f"INSERT INTO votes (proposal_id, restored, {VOTE_COLUMNS}) SELECT p.id, v.fingerprint = '', {VOTE_COLUMNS} "
        "FROM old_votes v JOIN proposals p ON p.offer_id = v.offer_id"
    )
    op.execute(
        "UPDATE offers SET override_reason = (SELECT reason FROM old_votes "
        "WHERE offer_id = offers.id AND breaks_glass ORDER BY cast_at DESC LIMIT 1) WHERE override_by IS NOT NULL"
    )


def _move_attempts() -> None:
    """Schema 0001 kept the first release and the latest retry. The audit log has the retries in between."""
    releaser = (
        "(SELECT person FROM votes WHERE proposal_id = p.id AND counted "
        "ORDER BY breaks_glass DESC, cast_at DESC LIMIT 1)"
    )
    # Once an offer was stopped or outdated, `decided_by` no longer says who retried it.
    retried = "o.attempt_started_at > o.released_at AND o.state <> 'stopped' AND o.decided_by IS NOT NULL"
    later = {"person": "o.decided_by", "started_at": "o.attempt_started_at", "head": "NULL"}
    first = {"person": releaser, "started_at": "o.released_at", "head": "o.chain_head"}
    op.execute(ATTEMPTS.format(job="release", only="o.released_at IS NOT NULL", **first))
    op.execute(ATTEMPTS.format(job="retry", only=retried, **later))
    op.execute(ATTEMPTS.format(job="rerun", only="o.rerunning", **later))
    op.execute(
        "UPDATE attempts SET progress = (SELECT progress FROM offers WHERE id = attempts.offer_id) "
        "WHERE id IN (SELECT max(id) FROM attempts GROUP BY offer_id)"
    )


def _move_pending_retries() -> None:
    """A retry that has not started yet becomes a proposal with the vote of the person who asked for it."""
    connection = op.get_bind()
    pending = sa.text(
        "SELECT i.id, i.person, i.clearing, i.dag_version, o.preview "
        "FROM intents i JOIN offers o ON o.id = i.offer_id WHERE i.job = 'retry'"
    )
    proposal = sa.text(
        "INSERT INTO proposals (offer_id, job, preview, created_at) "
        "SELECT offer_id, job, :preview, created_at FROM intents WHERE id = :id"
    )
    vote = sa.text(
        "INSERT INTO votes (proposal_id, person_id, person, reason, protect_running, breaks_glass, cast_at, counted, "
        "restored) SELECT (SELECT max(id) FROM proposals), :person_id, person, reason, true, false, created_at, false, "
        "false FROM intents WHERE id = :id"
    )
    for row in connection.execute(pending).all():
        preview, clearing = json.loads(row.preview), json.loads(row.clearing)
        tasks = {instance["task_id"] for instance in clearing["instances"]}
        lines = [line for line in preview["lines"] if line["task_id"] in tasks]
        preview |= {"clearing": clearing, "dag_version": row.dag_version, "lines": lines, "active": []}
        connection.execute(proposal, {"id": row.id, "preview": json.dumps(preview)})
        connection.execute(vote, {"id": row.id, "person_id": json.loads(row.person)["id"]})
    unsent = "SELECT offer_id FROM intents WHERE job = 'retry' AND stage = 'new'"
    op.execute(f"UPDATE offers SET state = 'approved', expires_at = NULL WHERE id IN ({unsent})")


def _replace_flags() -> None:
    op.execute("UPDATE offers SET state = 'stopping' WHERE stop_by IS NOT NULL")
    op.execute("UPDATE offers SET state = 'winding_down' WHERE winding_down")
    op.execute(
        "UPDATE offers SET successor_id = (SELECT later.id FROM offers later WHERE later.airflow = offers.airflow "
        "AND later.dag_id = offers.dag_id AND later.run_id = offers.run_id AND later.task_id = offers.task_id "
        "AND later.map_index = offers.map_index AND later.id <> offers.id AND later.offered_at >= offers.offered_at "
        "ORDER BY later.offered_at LIMIT 1) WHERE has_successor"
    )


def _normalise_subjects() -> None:
    connection = op.get_bind()
    rename = sa.text("UPDATE offers SET subject = :new WHERE subject = :old")
    for subject in connection.scalars(sa.text("SELECT DISTINCT subject FROM offers WHERE subject IS NOT NULL")).all():
        if not unicodedata.is_normalized("NFC", subject):
            connection.execute(rename, {"old": subject, "new": unicodedata.normalize("NFC", subject)})
