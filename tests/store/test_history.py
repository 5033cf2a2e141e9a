"""No query of the loops, of a start, of a policy edit or of the everyday commands goes through the history."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import pytest
from sqlalchemy import select, update

from sectionbot.approvals.search.listing import containing, containing_in_history
from sectionbot.store.audit_table import AuditRow
from sectionbot.store.tables import Offer
from tests.support.history import add_history, policies
from tests.support.query_costs import costs, recording
from tests.support.world import policy

OFFERS = 20_000
POLICY_CHANGES = select(AuditRow.number).where(AuditRow.event == "policy_change")


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
async def test_no_statement_goes_through_most_of_the_offers(world, postgres, dialect):
    if dialect == "postgresql":
        world.database_url = postgres.new_database()
    # An Airflow that answered would say that these runs do not exist, and Slack never had their cards.
    world.airflow.fail(503, on="GET .*/dags/dag_").need_not_fire()
    world.pace = replace(world.pace, between_edits=600, poll=0.2, timers=0.2, slow_checks=0.5)
    await add_history(world.database_url, OFFERS, world.channel.id)
    ana = world.ana

    async def command(text, expected):
        ana.last_dialog = None
        await ana.command(f"/section {text}")
        await ana.sees_dialog(expected, within=60)

    def has_recorded(count):
        async def check():
            return len(await world.rows(POLICY_CHANGES)) == count or await asyncio.sleep(0.2)

        return world.slack.until(check, within=60)

    with recording() as statements:
        await world.start(*policies())
        await has_recorded(1)
        await world.change_config(*policies(["approvals = 2"]))
        await has_recorded(2)
        await command("status dag_44", "100 offers match")
        await command("status region-3044", "Succeeded")
        await command("list dag_44", "region-44")
        await command("status", "More than 1,000 offers match")
        assert len(await ana.search(ana.dialog, "Search", "publish")) == 25
        assert len(await ana.search(ana.dialog, "Search", "DAG_199 ion-19999")) == 1
        assert len(await ana.search(ana.dialog, "Search", "nowhere")) == 0
        assert "region-2" in await ana.open_home()
        await world.stop()

    rows = await asyncio.to_thread(costs, world.database_url, statements)
    assert len(rows) > 40
    assert {sql: count for sql, count in rows.items() if count >= OFFERS * 0.8} == {}


async def test_old_offers_follow_a_changed_policy_also_by_their_subjects(world):
    world.airflow.fail(503, on="GET .*/dags/dag_").need_not_fire()
    world.pace = replace(world.pace, between_edits=600, poll=0.2, timers=0.2, slow_checks=0.5)
    await add_history(world.database_url, 600, world.channel.id)

    async def follows(expected):
        async def names():
            offers = await world.rows(select(Offer).where(Offer.dag_id == "dag_2").order_by(Offer.run_after.desc()))
            return [offer.policy for offer in offers] == expected or await asyncio.sleep(0.2)

        await world.slack.until(names)

    def config(pattern, rest):
        some = policy(f'subjects = ["{pattern}"]', name="some", dags='["dag_2"]')
        others = [table for table in policies() if '"dag_2"' not in table]
        return [*([some] if pattern else []), *([policy(name=rest, dags='["dag_2"]')] if rest else []), *others]

    # The subjects are region-2, which waits, region-202 and region-402.
    await world.start(*config("*-202", "rest"))
    await follows(["rest", "some", "rest"])
    await world.change_config(*config("region-*2", "rest"))
    await follows(["some", "some", "some"])
    await world.stop()
    await world.start(*config("*-402", None))
    await follows([None, None, "some"])
    await world.change_config(*config(None, "all"))
    await follows(["all", "all", "all"])


async def test_the_index_of_names_loses_no_match(database, url):
    await add_history(url, 10, "C1")
    subjects = ["Zürich 100%", "ZÜRICH_süd", "東京", "東京都庁", "a\\b", "it's"]
    async with database.transaction() as session:
        for number, subject in enumerate(subjects, 1):
            await session.execute(update(Offer).where(Offer.dag_id == f"dag_{number}").values(subject=subject))

    async def found(condition):
        async with database.query() as session:
            return set(await session.scalars(select(Offer.id).where(condition)))

    for typed in ("zÜrich", "100%", "rich_s", "東京", "京都庁", "a\\b", "IT'S", "DAG_1 publish", "ö"):
        expected = await found(containing(typed))
        assert (
            expected and await found(await containing_in_history(SimpleNamespace(database=database), typed)) == expected
        )
