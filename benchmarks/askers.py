"""The bot's memory after 3,000 people, who are in 200 private channels each, have opened Home."""

import asyncio
from contextlib import aclosing
from pathlib import Path

from benchmarks.figures import megabytes, row
from benchmarks.serving import serving
from sectionbot.demo.slack import SlackStandIn
from sectionbot.store.database import Database
from tests.support.fake_airflow import FakeAirflow
from tests.support.world import World, policy

PEOPLE = 3000
CHANNELS = 200
AT_ONCE = 4
PATIENCE = 60


async def measure(folder: Path, count: int = PEOPLE) -> None:
    (own := folder / "askers").mkdir()
    async with SlackStandIn(rate_limits=False) as slack, FakeAirflow() as airflow:
        world = World(own, slack, airflow)
        people = [slack.add_person(f"Asker{number}") for number in range(count)]
        rooms = [slack.add_channel(f"room-{number}", private=True).name for number in range(CHANNELS)]
        world.write_config(*(policy(name=room, dags=f'["{room}"]', channel=f"#{room}") for room in rooms))
        async with aclosing(Database(world.database_url)) as database:
            await database.migrate()
        async with serving(world) as bot:
            await slack.until(lambda: slack.connections, within=PATIENCE)
            await world.ana.open_home()
            before = megabytes(bot)
            for start in range(0, count, AT_ONCE):
                homes = await asyncio.gather(*(person.open_home() for person in people[start : start + AT_ONCE]))
                assert all("Nothing is waiting for you" in home for home in homes)
            what = f"Memory after {count:,} people in {CHANNELS} channels each have asked"
            row(what, f"{megabytes(bot):.0f} MB in all, {megabytes(bot) - before:.0f} MB more than before")
