"""Measures what the bot costs at rest and under load: requests to Airflow, acks, memory and start-up."""

import asyncio
import subprocess
import sys
import time
from contextlib import AsyncExitStack

from sqlalchemy import insert, select

from benchmarks.figures import megabytes, percentile, row, spread
from benchmarks.rig import PATIENCE, Rig
from sectionbot.demo.slack.person import Person
from sectionbot.store.database import Database
from sectionbot.store.tables import Offer, Proposal

AT_REST_SECONDS = 60
CLICKS = 200
BUSY_RUNS = 30


async def busy_then_at_rest(rig: Rig) -> None:
    database = rig.new_database()
    config = await rig.config(database)
    async with AsyncExitStack() as stack:
        bot = await stack.enter_async_context(rig.bot(config))
        await rig.wait_until_quiet()
        began = time.time()
        runs = [await rig.trigger("bench_section") for _ in range(BUSY_RUNS)]
        cards = [await rig.card(run_id) for run_id in runs]
        reads = [each.answered_at for each in rig.relay.passed if each.method == "GET" and each.answered_at > began]
        worst = max(sum(start <= at < start + 10 for at in reads) for start in reads) / 10
        row(f"Reads of Airflow while {BUSY_RUNS} runs go at once", f"{worst:.1f} a second in the busiest 10 s")

        people = [rig.slack.add_person(f"Person{number}") for number in range(CLICKS)]
        next(iter(rig.slack.workspace.groups.values())).members.extend(people)
        await asyncio.sleep(11)

        async def click(person: Person) -> float:
            clicked = time.time()
            await person.click(cards[0], "Run section")
            return time.time() - clicked

        acks = await asyncio.gather(*map(click, people))
        for person in people:
            await person.sees_dialog("Will run", within=PATIENCE)
        row(f"Click, to ack, {CLICKS} at once", f"{percentile(acks, 0.99) * 1000:.0f} ms at p99")
        row("The bot's memory after that", f"{megabytes(bot.pid):.0f} MB")

        await at_rest(rig, f"{BUSY_RUNS} waiting offers, 1 replica")
        await _copy_an_offer(database, 10_000)
        for _ in range(2):
            await stack.enter_async_context(rig.bot(config))
        await at_rest(rig, "10,000 waiting offers, 3 replicas")


async def start_up(rig: Rig, count: int) -> None:
    config, starts, helps = await rig.config(), [], []
    for _ in range(count):
        began = time.time()
        async with rig.bot(config):
            starts.append(time.time() - began)
        await rig.slack.until(lambda: not rig.slack.connections)
        began = time.time()
        command = [sys.executable, "-m", "sectionbot", "--help"]
        await asyncio.to_thread(subprocess.run, command, capture_output=True, check=True)
        helps.append(time.time() - began)
    row("Start, to connected to Slack", spread(starts))
    row("`sectionbot --help`", spread(helps))


async def at_rest(rig: Rig, setting: str, polls_a_second: int = 1) -> None:
    await rig.wait_until_quiet(polls_a_second)
    before = len(rig.relay.passed)
    await asyncio.sleep(AT_REST_SECONDS)
    rate = (len(rig.relay.passed) - before) / AT_REST_SECONDS
    row(f"Requests to Airflow at rest, {setting}", f"{rate:.2f} a second")


async def _copy_an_offer(url: str, copies: int) -> None:
    database = Database(url)
    async with database.transaction() as session:
        original = (await session.execute(select(Offer.__table__).limit(1))).mappings().one()
        quiet = {**original, "card_id": None, "quiet": True}
        await session.execute(insert(Offer), [{**quiet, "id": f"z{n}", "run_id": f"copy{n}"} for n in range(copies)])
        offer = await session.get_one(Offer, original["id"])
        same = {"preview": offer.preview, "created_at": offer.offered_at}
        await session.execute(insert(Proposal), [{"offer_id": f"z{n}", **same} for n in range(copies)])
    await database.aclose()
