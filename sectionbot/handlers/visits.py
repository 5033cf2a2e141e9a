"""Remembers who has opened Home lately. Slack allows 100 publishes a minute, so only their Home is kept current."""

import asyncio
from collections.abc import MutableMapping
from dataclasses import dataclass, field

from cachetools import TTLCache

MOST_VISITORS = 5000
VISIT_SECONDS = 3600


@dataclass
class Visit:
    search: str = ""
    revisions: dict[str, int] = field(default_factory=dict)
    """Home shows these offers, at these revisions."""
    drawn_at: float = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


def recent_visits() -> MutableMapping[str, Visit]:
    return TTLCache[str, Visit](MOST_VISITORS, VISIT_SECONDS)
