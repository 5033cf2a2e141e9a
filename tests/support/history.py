"""Gives a bot's database years of history, by having the database copy one row of each table.

There are 200 Dags with a policy each, runs spread over nearly three years, and a subject for each run.
The newest 1% wait. Every tenth Dag is quiet. The other offers have a card and a reminder.
Each offer has an entry in the audit log.
"""

from contextlib import aclosing
from datetime import UTC, datetime

from sqlalchemy import text

from sectionbot.sections.clearing import Clearing
from sectionbot.sections.preview import Line, Preview
from sectionbot.store.audit_table import AuditRow
from sectionbot.store.base import Base
from sectionbot.store.database import Database
from sectionbot.store.states import Topic
from sectionbot.store.tables import Card, Notice, Offer, Proposal
from tests.support.world import policy

DAGS = 200
MINUTES = 1_500_000
ROWS_AT_ONCE = 20_000
LINES = tuple(Line(task_id=f"load_table_{number}") for number in range(12))


def policies(changed=()):
    """Ana approves for half of the Dags, and can read the channel of all. `changed` are lines for the policy 44."""
    tables = [
        policy(
            'remind_after = "1h"',
            *(changed if number == 44 else ()),
            name=f"policy {number}",
            dags=f'["dag_{number}"]',
            approvers='["@security"]' if number % 2 else '["@approvers"]',
        )
        for number in range(DAGS)
    ]
    return [policy('subjects = ["DE/*"]', name="by subject", dags='["dag_2"]'), *tables]


async def add_history(url, count, channel_id):
    async with aclosing(Database(url)) as database:
        await database.migrate()
        ago = f"strftime('%Y-%m-%d %H:%M:%S.000000', 'now', -(n * {MINUTES // count}) || ' minutes')"
        if not database.is_sqlite:
            ago = f"date_trunc('second', now() AT TIME ZONE 'UTC') - n * interval '{MINUTES // count} minutes'"
        async with database.transaction() as session:
            await _add_models(session, channel_id)
        for table, (where, columns) in _copies(count, ago).items():
            names = [each.name for each in Base.metadata.tables[table].c if (table, each.name) != ("proposals", "id")]
            values = ", ".join(columns.get(name, f"model.{name}") for name in names)
            key = "offer_id" if table in ("proposals", "audit_log") else "id"
            for last in range(count, 0, -ROWS_AT_ONCE):
                first = max(1, last - ROWS_AT_ONCE + 1)
                async with database.transaction() as session:
                    await session.execute(
                        text(
                            f"WITH RECURSIVE numbers(n) AS (SELECT CAST({last} AS bigint) UNION ALL "
                            f"SELECT n - 1 FROM numbers WHERE n > {first}) "
                            f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} "
                            f"FROM numbers CROSS JOIN {table} AS model WHERE model.{key} = 'model' AND {where}"
                        )
                    )
        if not database.is_sqlite:
            # Autovacuum would have done this over the years.
            async with database.query() as session:
                for table in Base.metadata.tables:
                    await session.execute(text(f"VACUUM ANALYZE {table}"))


def _copies(count, ago):
    """Maps each table to the offers `n` that have a row in it, and to the SQL of the columns that differ."""
    own_id, dag = "(n * 2654435761 % 4294967291) || 'a' || n", f"n % {DAGS}"
    has_card, waits = "n % 10 <> 5", f"n <= {count // 100}"
    rejected = f"n / {DAGS} % 20 = 7"
    offer = {
        "id": own_id,
        "dag_id": f"'dag_' || ({dag})",
        "policy": f"'policy ' || ({dag})",
        "run_id": f"'scheduled__' || replace(substr(CAST({ago} AS text), 1, 19), ' ', 'T')",
        "subject": "'region-' || n",
        "state": f"CASE WHEN {waits} THEN 'waiting' WHEN {rejected} THEN 'rejected' ELSE 'succeeded' END",
        "card_id": f"CASE WHEN {has_card} THEN {own_id} END",
        "quiet": f"NOT ({has_card})",
        "links_to_card": has_card,
        "closure_written": f"NOT ({waits}) AND {rejected}",
        **dict.fromkeys(("run_after", "offered_at", "changed_at", "announced_at"), ago),
    }
    return {
        "cards": (has_card, {"id": own_id, "created_at": ago, "joined_at": ago}),
        "offers": ("true", offer),
        "proposals": ("true", {"offer_id": own_id}),
        "notices": (has_card, {"id": own_id, "offer_id": own_id, "created_at": ago}),
        # These entries form no chain. They are there to be in the way of a query.
        "audit_log": ("true", {"number": f"model.number + {count} + 1 - n", "offer_id": own_id, "at": ago}),
    }


async def _add_models(session, channel_id):
    now = datetime.now(UTC)
    posted = {"id": "model", "created_at": now, "channel_id": channel_id, "ts": "1700000000.000001"}
    clearing = Clearing(dag_id="model", run_id="model", instances=())
    preview = Preview(fingerprint="model", dag_version=1, lines=LINES, clearing=clearing)
    session.add(Card(channel="#deploys", joined_at=now, **posted))
    session.add(
        Offer(
            id="model",
            airflow="test",
            dag_id="model",
            run_id="model",
            task_id="publish",
            map_index=-1,
            manifest_id="model",
            label="Publish the partition",
            details={"Rows": "48,210", "Report": "https://reports.example.com/latest"},
            requested_by=("author@example.com",),
            proposals=[Proposal(preview=preview, created_at=now, votes=[])],
            attempts=[],
            state="succeeded",
            **dict.fromkeys(("run_after", "offered_at", "changed_at", "announced_at"), now),
        )
    )
    await session.flush()
    session.add(Notice(topic=Topic.REMINDER, offer_id="model", mentions=(), facts={"count": "1"}, **posted))
    last = await session.scalar(text("SELECT max(number) FROM audit_log")) or 0
    session.add(AuditRow(number=last + 1, at=now, event="offer", offer_id="model", body="{}", hash="0" * 64))
