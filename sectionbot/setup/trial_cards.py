"""Posts, edits and removes one card of each kind, to see whether this Slack takes them."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any

import aiohttp

from sectionbot.approvals.directory import SlackError
from sectionbot.bot.config.settings import ConfigError, Settings, SlackSettings
from sectionbot.bot.slack.client import SlackClient
from sectionbot.bot.slack.name_checks import channels_of
from sectionbot.setup.checks import Check, Verdict, failure, passed
from sectionbot.setup.rate_limits import patiently
from sectionbot.setup.sample_cards import Sample, samples
from sectionbot.setup.slack_checks import check_channel, workspace_of
from sectionbot.views.trial_cards import as_test_card

_REPORT = "If the checks above pass, Slack differs from its documentation here. Report this line as a bug."


@dataclass(frozen=True)
class Trial:
    channel: str | None
    """None stands for the operators' channel, or else that of the first policy."""
    pause: float
    """The seconds for which people can look at the cards, before the edit and after it."""


async def send_test_cards(settings: Settings, trial: Trial) -> AsyncGenerator[Check, None]:
    channel = trial.channel or settings.operators_channel or next(iter(channels_of(settings)), None)
    if channel is None:
        yield failure("The config names no channel.", "Give one with --channel.")
        return
    async with aiohttp.ClientSession() as session:
        try:
            slack = SlackClient(SlackSettings.from_environment(), session)
            workspace = await workspace_of(slack, settings)
            bot = (await patiently(slack.auth_test))["user"]
            yield (membership := await patiently(partial(check_channel, slack, workspace, channel, bot)))
            channel_id = await workspace.channel_id(channel)
        except (ConfigError, SlackError) as error:
            yield failure(f"No card was sent. {error}", "Fix Slack's failures above.")
            return
        if channel_id and membership.verdict is Verdict.OK:
            async with aclosing(TrialCards(slack, channel_id, trial.pause).checks()) as checks:
                async for check in checks:
                    yield check


class TrialCards:
    def __init__(self, slack: SlackClient, channel_id: str, pause: float) -> None:
        self._slack = slack
        self._channel_id = channel_id
        self._pause = pause

    async def checks(self) -> AsyncGenerator[Check, None]:
        """Close this when it is cut short, so that it still removes its cards."""
        posted: list[tuple[Sample, str]] = []
        try:
            for sample in samples():
                yield await _tried("post", sample, partial(self._post, sample, posted))
            if posted and self._pause:
                text = f"Look at them for {self._pause:g} s. If the bot runs, click a button: a dialog must open."
                yield Check(Verdict.WAITING, text)
                await asyncio.sleep(self._pause)
            for sample, ts in posted:
                yield await _tried("edit", sample, partial(self._edit, sample, ts))
            await asyncio.sleep(self._pause if posted else 0)
        finally:
            remove = partial(self._slack.chat_delete, channel=self._channel_id)
            removals = [await _tried("remove", sample, partial(remove, ts=ts)) for sample, ts in posted]
        for check in removals:
            yield check

    async def _post(self, sample: Sample, posted: list[tuple[Sample, str]]) -> None:
        message = as_test_card(sample.waiting)
        answer = await self._slack.chat_postMessage(
            channel=self._channel_id, text=message.text, blocks=message.blocks, unfurl_links=False, unfurl_media=False
        )
        posted.append((sample, answer["ts"]))

    async def _edit(self, sample: Sample, ts: str) -> None:
        message = as_test_card(sample.decided)
        await self._slack.chat_update(channel=self._channel_id, ts=ts, text=message.text, blocks=message.blocks)


async def _tried(verb: str, sample: Sample, call: Callable[[], Awaitable[Any]]) -> Check:
    try:
        await patiently(call)
    except SlackError as error:
        text = f"The bot could not {verb} the card of {sample.name}: {error.code}."
        if verb == "remove" or (verb == "post" and error.uncertain):
            return failure(text, "If the card is in the channel, delete it by hand.")
        return failure(text, "Run this again." if error.may_pass else _REPORT)
    return passed(f"The bot can {verb} the card of {sample.name}.")
