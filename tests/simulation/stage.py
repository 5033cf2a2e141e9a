"""What all schedules share: a frozen clock, and one SQLite file that is emptied between them."""

import asyncio
import logging
from collections import Counter
from contextlib import ExitStack, aclosing, asynccontextmanager
from random import Random
from unittest.mock import patch
from uuid import UUID

import httpx
import structlog
from freezegun import freeze_time

from sectionbot.store.database import Database
from tests.simulation.kinds import SCHEDULES
from tests.simulation.schedule import Schedule
from tests.simulation.wires import FaultyDatabase

START = "2026-03-02 10:00:00"


class Stage:
    def __init__(self, database, clock):
        self.database, self.clock = database, clock
        self.wire = None
        self.ids = Random()
        self.struck = Counter()
        self.endings = Counter()
        self._empty = database.snapshot()

    async def play(self, seed, script=Schedule.play, kind="section", **chaos):
        self.database.restore(self._empty)
        self.clock.move_to(START)
        self.ids.seed(seed)
        schedule = SCHEDULES[kind](self, seed, **chaos)
        try:
            await script(schedule)
        except Exception as error:
            error.add_note(f"Seed {seed} of {kind}. Struck: {dict(schedule.chaos.struck)}")
            raise
        self.struck += schedule.chaos.struck
        self.endings.update(f"{offer.kind} {offer.state}" for offer in await schedule.offers())
        return schedule


@asynccontextmanager
async def open_stage(folder):
    def open_http(settings):
        return httpx.AsyncClient(base_url=settings.url, transport=stage.wire, trust_env=False)

    url = f"sqlite:///{folder / 'simulation.db'}"
    async with aclosing(Database(url)) as empty:
        await empty.migrate()
    with ExitStack() as stack:
        stack.enter_context(patch("sectionbot.airflow_client.connection.open_http", open_http))
        stack.callback(structlog.configure, **structlog.get_config())
        structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
        # A kill leaves tasks behind that nobody awaits.
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        database = FaultyDatabase(url)
        try:
            stage = Stage(database, stack.enter_context(freeze_time(START)))
            stack.enter_context(patch("uuid.uuid4", lambda: UUID(int=stage.ids.getrandbits(128))))
            yield stage
        finally:
            await database.aclose()
