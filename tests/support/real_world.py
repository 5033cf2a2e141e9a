"""The scenario harness on a real Airflow, where the bot has the least role that it needs."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

from sectionbot.demo.slack import SlackStandIn
from tests.support.world import World


@asynccontextmanager
async def real_world(folder, airflow):
    account = SimpleNamespace(url=airflow.url, username="op", password=airflow.passwords["op"])
    async with SlackStandIn(rate_limits=False) as slack:
        world = World(folder, slack, account)
        yield world
        await world.close()
