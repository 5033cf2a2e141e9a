"""The Slack workspace's people, groups and channels."""

import asyncio
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import structlog

from sectionbot.approvals.directory import RECENT, SlackError
from sectionbot.bot.slack.client import SlackClient
from sectionbot.bot.slack.lookups import SharedLookup
from sectionbot.policies.people import Person, Standing, is_email

NAMES_CHANGE_SLOWLY = timedelta(minutes=1)
FOR_EVER = timedelta.max
log = structlog.get_logger()


@dataclass(frozen=True)
class _Account:
    person: Person
    browses_channels: bool = False
    """A full member of this very workspace, who can read its public channels without joining them."""
    utc_offset: timedelta = timedelta(0)


@dataclass(frozen=True)
class _Channel:
    id: str
    public: bool


class Workspace:
    def __init__(self, slack: SlackClient) -> None:
        self._slack = slack
        self._identity = SharedLookup(self._read_identity)
        self._people = SharedLookup(self._read_account)
        self._ids_by_email = SharedLookup(self._read_id_by_email)
        self._group_ids = SharedLookup(self._read_group_ids)
        self._rosters = SharedLookup(self._read_rosters)
        self._members = SharedLookup(self._read_members)
        self._channels = SharedLookup(self._read_channels)

    async def identity(self) -> dict[str, Any]:
        """Slack's answer to auth.test."""
        return await self._identity.get("", FOR_EVER)

    async def person(self, user_id: str, groups: frozenset[str], max_age: timedelta) -> Person:
        async def holds(group: str) -> str | None:
            return group if user_id in await self.members(group, max_age) else None

        account, held = await asyncio.gather(self._people.get(user_id, max_age), asyncio.gather(*map(holds, groups)))
        return replace(account.person, groups=frozenset(filter(None, held)))

    async def viewer(self, user_id: str) -> Person:
        # One call for all groups: a call for each would use up the 20 a minute that votes depend on.
        account, rosters = await asyncio.gather(self._people.get(user_id, RECENT), self._rosters.get("", RECENT))
        return replace(account.person, groups=frozenset(group for group, ids in rosters.items() if user_id in ids))

    async def can_read(self, user_id: str, channel: str) -> bool:
        account = await self._people.get(user_id, RECENT)
        if account.person.standing not in (Standing.MEMBER, Standing.GUEST):
            return False
        known = (await self._channels.get("", RECENT)).get(channel)
        if known and known.public and account.browses_channels:
            return True
        return channel in await self._channels.get(user_id, RECENT)

    async def utc_offset(self, user_id: str) -> timedelta:
        return (await self._people.get(user_id, NAMES_CHANGE_SLOWLY)).utc_offset

    async def has_account(self, principal: str) -> bool:
        if is_email(principal):
            return await self.slack_id(principal) is not None
        return (await self._people.get(principal, RECENT)).person.standing is not Standing.OUTSIDER

    async def members(self, group: str, max_age: timedelta) -> frozenset[str]:
        """A group that does not exist has no members."""
        group_id = await self.slack_id(group, max(max_age, NAMES_CHANGE_SLOWLY))
        if group_id is None:
            log.warning("A policy names a user group that Slack does not have", group=group)
            return frozenset()
        return await self._members.get(group_id, max_age)

    async def slack_id(self, principal: str, max_age: timedelta = NAMES_CHANGE_SLOWLY) -> str | None:
        """The id of the person or group."""
        if principal.startswith("@"):
            return (await self._group_ids.get("", max_age)).get(principal)
        return await self._ids_by_email.get(principal, max_age) if is_email(principal) else principal

    async def channels(self, user_id: str = "", max_age: timedelta = NAMES_CHANGE_SLOWLY) -> dict[str, str]:
        """The ids of the channels that the person is in, by "#name". Without a person, the bot's."""
        found = await self._channels.get(user_id, max_age)
        return {name: channel.id for name, channel in found.items() if name.startswith("#")}

    async def channel_id(self, channel: str) -> str | None:
        if not channel.startswith("#"):
            return channel
        return (await self.channels()).get(channel) or (await self.channels(max_age=RECENT)).get(channel)

    async def _read_identity(self, _: str) -> dict[str, Any]:
        answer = await self._slack.auth_test()
        return {key: answer.get(key) for key in ("team_id", "enterprise_id", "user_id", "bot_id", "url")}

    async def _read_account(self, user_id: str) -> _Account:
        try:
            user: dict[str, Any] = (await self._slack.users_info(user=user_id))["user"]
        except SlackError as error:
            if error.code in ("user_not_found", "user_not_visible"):
                return _Account(Person(user_id, user_id, standing=Standing.OUTSIDER))
            raise
        profile = user.get("profile") or {}
        name = profile.get("real_name") or user.get("real_name") or user.get("name") or user_id
        identity = await self.identity()
        person = Person(user_id, name, profile.get("email"), _standing(user, identity))
        browses = person.standing is Standing.MEMBER and user.get("team_id") == identity["team_id"]
        return _Account(person, browses, timedelta(seconds=user.get("tz_offset") or 0))

    async def _read_id_by_email(self, email: str) -> str | None:
        try:
            return str((await self._slack.users_lookupByEmail(email=email))["user"]["id"])
        except SlackError as error:
            if error.code == "users_not_found":
                return None
            raise

    async def _read_group_ids(self, _: str) -> dict[str, str]:
        return {_handle(group): group["id"] for group in await self._list_groups(with_members=False)}

    async def _read_rosters(self, _: str) -> dict[str, frozenset[str]]:
        """The members of every group, under its handle and under its id."""
        groups = await self._list_groups(with_members=True)
        return {key: frozenset(group.get("users") or ()) for group in groups for key in (_handle(group), group["id"])}

    async def _list_groups(self, *, with_members: bool) -> list[dict[str, Any]]:
        team_id = (await self.identity())["team_id"]
        try:
            return list((await self._slack.usergroups_list(team_id=team_id, include_users=with_members))["usergroups"])
        except SlackError as error:
            if error.code == "plan_upgrade_required":
                return []
            raise

    async def _read_members(self, group_id: str) -> frozenset[str]:
        team_id = (await self.identity())["team_id"]
        try:
            return frozenset((await self._slack.usergroups_users_list(usergroup=group_id, team_id=team_id))["users"])
        except SlackError as error:
            if error.code in ("no_such_subteam", "plan_upgrade_required"):
                return frozenset()
            raise

    async def _read_channels(self, user_id: str) -> dict[str, _Channel]:
        """Each under its "#name" and under its id."""
        channels: dict[str, _Channel] = {}
        cursor = None
        while True:
            page = await self._slack.users_conversations(
                user=user_id or None, types="public_channel,private_channel", limit=999, cursor=cursor
            )
            for each in page["channels"]:
                channel = _Channel(each["id"], public=each.get("is_private") is False)
                channels |= {f"#{each['name']}": channel, channel.id: channel}
            if not (cursor := (page.get("response_metadata") or {}).get("next_cursor")):
                return channels


def _handle(group: dict[str, Any]) -> str:
    return f"@{group['handle'].lower()}"


def _standing(user: dict[str, Any], identity: dict[str, Any]) -> Standing:
    enterprise = (user.get("enterprise_user") or {}).get("enterprise_id")
    same_team = user.get("team_id") and user["team_id"] == identity["team_id"]
    if not (same_team or (enterprise and enterprise == identity["enterprise_id"])):
        return Standing.OUTSIDER
    if user.get("deleted"):
        return Standing.DEACTIVATED
    if user.get("is_bot") or user["id"] == "USLACKBOT":
        return Standing.BOT
    if user.get("is_restricted") or user.get("is_ultra_restricted"):
        return Standing.GUEST
    return Standing.MEMBER
