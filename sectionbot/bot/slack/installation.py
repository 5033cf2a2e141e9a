"""Tells who the bot is in Slack, and in which workspaces it is installed."""

from datetime import timedelta
from typing import Any

from sectionbot.bot.slack.client import SlackClient
from sectionbot.bot.slack.lookups import SharedLookup, all_pages

FOR_EVER = timedelta.max
TEAMS_KEPT = timedelta(minutes=10)
_IDENTITY = ("team_id", "enterprise_id", "is_enterprise_install", "user_id", "bot_id", "url")


class Installation:
    def __init__(self, slack: SlackClient) -> None:
        self._slack = slack
        self._identity = SharedLookup(self._read_identity)
        self._teams = SharedLookup(self._read_teams)

    async def identity(self) -> dict[str, Any]:
        """Returns Slack's answer to auth.test."""
        return await self._identity.get("", FOR_EVER)

    async def team_ids(self) -> list[str]:
        """An org-wide token belongs to no workspace, so Slack lists groups and channels only for a named one."""
        identity = await self.identity()
        return await self._teams.get("", TEAMS_KEPT) if identity["is_enterprise_install"] else [identity["team_id"]]

    async def _read_identity(self, _: str) -> dict[str, Any]:
        answer = await self._slack.auth_test()
        return {key: answer.get(key) for key in _IDENTITY}

    async def _read_teams(self, _: str) -> list[str]:
        return [team["id"] for team in await all_pages(self._slack.auth_teams_list, "teams")]
