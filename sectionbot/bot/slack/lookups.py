"""Shares Slack's answers among callers, so that the bot stays within Slack's rate limits."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, TypeVar

from aiolimiter import AsyncLimiter
from cachetools import LRUCache

from sectionbot.bot.slack.names import Listed

Value = TypeVar("Value")
MOST_KEPT = 5000


@dataclass
class _Call(Generic[Value]):
    task: asyncio.Task[Value] = field(init=False)
    sent_at: datetime | None = None


class SharedLookup(Generic[Value]):
    """The age of an answer counts from when Slack was asked, so a fresh one shows every earlier change."""

    def __init__(
        self, fetch: Callable[[str], Awaitable[Value]], limiter: AsyncLimiter | None = None, most_kept: int = MOST_KEPT
    ) -> None:
        self._fetch = fetch
        self._limiter = limiter
        self._answers: LRUCache[str, tuple[datetime, Value]] = LRUCache(most_kept)
        self._newest_calls: dict[str, _Call[Value]] = {}

    def has(self, key: str, max_age: timedelta) -> bool:
        return key in self._answers and _is_within(self._answers[key][0], max_age)

    def kept(self, key: str, max_age: timedelta) -> Value | None:
        return self._answers[key][1] if self.has(key, max_age) else None

    async def get(self, key: str, max_age: timedelta) -> Value:
        """Callers who come too late for the call under way all share the next one."""
        if self.has(key, max_age):
            return self._answers[key][1]
        call = self._newest_calls.get(key)
        if call is None or (call.sent_at and not _is_within(call.sent_at, max_age)):
            previous, call = call, _Call()
            call.task = asyncio.create_task(self._ask_in_turn(key, call, previous))
            self._newest_calls[key] = call
        return await asyncio.shield(call.task)

    async def get_at_once(self, key: str, max_age: timedelta) -> Value:
        """This waits neither for other callers nor for the limiter."""
        return self._answers[key][1] if self.has(key, max_age) else await self._ask(key)

    async def _ask_in_turn(self, key: str, call: _Call[Value], previous: _Call[Value] | None) -> Value:
        try:
            if previous:
                await asyncio.wait([previous.task])
            if self._limiter:
                await self._limiter.acquire()
            call.sent_at = datetime.now(UTC)
            return await self._ask(key)
        finally:
            if self._newest_calls[key] is call:
                del self._newest_calls[key]

    async def _ask(self, key: str) -> Value:
        sent_at = datetime.now(UTC)
        value = await self._fetch(key)
        # A slow answer must not replace one that was asked for later.
        if not self.has(key, datetime.now(UTC) - sent_at):
            self._answers[key] = sent_at, value
        return value


def _is_within(moment: datetime, max_age: timedelta) -> bool:
    return timedelta(0) <= datetime.now(UTC) - moment < max_age


async def all_pages(method: Callable[..., Awaitable[Any]], key: str, **arguments: Any) -> list[dict[str, Any]]:
    items, cursor = [], None
    while True:
        page = await method(**arguments, cursor=cursor)
        items += page[key]
        if not (cursor := (page.get("response_metadata") or {}).get("next_cursor")):
            return items


def by_id_and_name(listed: list[Listed]) -> dict[str, Listed]:
    """A name that two workspaces use is left out, since either of them could be meant."""
    ids: dict[str, set[str]] = {}
    for each in listed:
        ids.setdefault(each.name, set()).add(each.id)
    return {each.name: each for each in listed if len(ids[each.name]) == 1} | {each.id: each for each in listed}
