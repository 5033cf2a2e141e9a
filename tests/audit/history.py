"""A month of period closes, and ways to write and to tamper with a log."""

from datetime import UTC, datetime

from sqlalchemy import text

from sectionbot.audit.chain import append
from sectionbot.audit.entry import Actor, Entry, Event

ANA = Actor(id="U0ANA", name="Ana López", email="ana@example.com", qualification="@controllers")
BOB = Actor(id="U0BOB", name="Bob Meier", email="bob@example.com", qualification="@controllers")


def entry(event, day, country="DE", **fields):
    offer = {
        "offer_id": country,
        "airflow": "prod",
        "dag_id": "close_period",
        "run_id": "scheduled__2026-09-01T00:00:00+00:00",
        "section": "lock_books",
        "label": "Lock the books",
        "subject": f"{country}/2026-08",
        "details": {"Total": "1,204,330.10 EUR"},
        "preview": ("lock", "notify"),
        "dag_version": 3,
        "policy": "period close",
    }
    return Entry(event=event, at=datetime(2026, 9, day, 22, 30, tzinfo=UTC), **offer | fields)


SEPTEMBER = [
    Entry(event=Event.POLICY_CHANGE, at=datetime(2026, 9, 1, tzinfo=UTC), policy_text='[[policy]]\nname = "close"'),
    entry(Event.OFFER, 1),
    entry(Event.APPROVAL, 2, person=ANA, reason="Reconciled"),
    entry(Event.APPROVAL, 3, person=BOB),
    entry(Event.RELEASE, 3, person=BOB, approvers=(ANA, BOB)),
    entry(Event.OUTCOME, 4, outcome="failed", note="notify failed"),
    entry(Event.RETRY, 4, person=BOB),
    entry(Event.OUTCOME, 5, outcome="succeeded"),
    entry(Event.OVERRIDE, 6, "FR", person=BOB, reason="Filing is due tonight"),
    entry(Event.RELEASE, 6, "FR", person=BOB, approvers=(BOB,)),
    entry(Event.IRREGULARITY, 7, "IT", note="lock was marked successful without a release"),
]


async def write(database, entries, key=None):
    async with database.transaction() as session:
        return [await append(session, item, key) for item in entries]


async def tamper(database, *statements):
    """Changes the log past its triggers, as the database's owner could."""
    unguard = (
        [f"DROP TRIGGER audit_log_no_{change}" for change in ("update", "delete")]
        if database.is_sqlite
        else ["DROP TRIGGER audit_log_append_only ON audit_log"]
    )
    async with database.transaction() as session:
        for statement in (*unguard, *statements):
            await session.execute(text(statement))


async def joined(chunks):
    return "".join([chunk async for chunk in chunks])
