"""Lookups that simultaneous callers share, and later ones may reuse."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import Generic, TypeVar

from cachetools import LRUCache

from sectionbot.in_flight import InFlight

Value = TypeVar("Value")
MOST_KEPT = 5000


class SharedLookup(Generic[Value]):
    def __init__(self, fetch: Callable[[str], Awaitable[Value]]) -> None:
        self._fetch = fetch
        self._answers: LRUCache[str, tuple[datetime, Value]] = LRUCache(MOST_KEPT)
        self._in_flight: InFlight[Value] = InFlight()

    async def get(self, key: str, max_age: timedelta) -> Value:
        if (kept := self._answers.get(key)) and timedelta(0) <= datetime.now(UTC) - kept[0] < max_age:
            return kept[1]
        return await self._in_flight.share(key, lambda: self._ask(key))

    async def _ask(self, key: str) -> Value:
        asked_at = datetime.now(UTC)
        value = await self._fetch(key)
        self._answers[key] = asked_at, value
        return value
