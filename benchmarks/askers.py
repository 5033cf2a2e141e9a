"""How much memory the bot keeps after 3,000 people, who are in 200 channels each, have asked what they may see."""

import gc
import os
from pathlib import Path

import aiohttp

from benchmarks.figures import megabytes, row
from sectionbot.bot.config.settings import SlackSettings
from sectionbot.bot.slack.client import SlackClient
from sectionbot.bot.slack.workspace import Workspace
from sectionbot.demo.slack import SlackStandIn

PEOPLE = 3000
CHANNELS = 200


async def measure(_: Path) -> None:
    async with SlackStandIn(rate_limits=False) as slack, aiohttp.ClientSession() as session:
        people = [slack.add_person(f"Asker{number}") for number in range(PEOPLE)]
        channels = [slack.add_channel(f"room-{number}", *people, private=True) for number in range(CHANNELS)]
        tokens = SlackSettings.model_validate({"bot_token": slack.bot_token, "api_url": slack.api_url})
        workspace = Workspace(SlackClient(tokens, session))
        before = megabytes(os.getpid())
        for person in people:
            assert await workspace.can_read(person.id, channels[0].id)
        gc.collect()
        added = megabytes(os.getpid()) - before
        row(f"Memory added after {PEOPLE:,} people in {CHANNELS} channels each have asked", f"{added:.0f} MB")
