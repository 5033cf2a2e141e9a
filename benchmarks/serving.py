"""Runs `sectionbot serve` as its own process, so that its time and memory are not mixed with the stand-ins'."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sectionbot.demo.processes import environment_without
from tests.support.keys import BOT_ENVIRONMENT
from tests.support.world import World


@asynccontextmanager
async def serving(world: World) -> AsyncIterator[int]:
    """Gives the process id at once, before the bot is ready."""
    command = sys.executable, "-m", "sectionbot", "serve", "--config", str(world.config)
    environment = {**environment_without("SLACK_", "SECTIONBOT_"), **BOT_ENVIRONMENT, **world.slack.environment}
    with world.config.with_name("bot.log").open("a") as log:
        bot = await asyncio.create_subprocess_exec(*command, env=environment, stderr=log)
        try:
            yield bot.pid
        finally:
            bot.terminate()
            await bot.wait()
