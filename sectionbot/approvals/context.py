"""What the approvals work with."""

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from cachetools import LRUCache, TTLCache
from sqlalchemy import ColumnElement, select
from sqlalchemy.ext.asyncio import AsyncSession

from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.errors import AirflowDenied
from sectionbot.approvals.directory import Directory
from sectionbot.in_flight import InFlight
from sectionbot.policies.policy import Policy, deciding_policy
from sectionbot.policies.refusals import Refusal
from sectionbot.sections.manifest import BY_BOT
from sectionbot.sections.preview import Line
from sectionbot.sections.records import Records
from sectionbot.sections.snapshot import RunSnapshot
from sectionbot.store.database import Database
from sectionbot.store.states import Cause
from sectionbot.store.tables import Offer

ROWS_REMEMBERED = 1500
HEAD_STARTS = 64
HEAD_START_SECONDS = 0.5


class LiveConfig(Protocol):
    """The part of the config that can change while the bot runs."""

    @property
    def policy(self) -> Sequence[Policy]: ...
    @property
    def policy_text(self) -> str: ...
    @property
    def airflow_users(self) -> Mapping[str, str]: ...
    @property
    def operators_channel(self) -> str | None: ...


@dataclass(frozen=True)
class Wording:
    """The audit log keeps the words that people were shown, and `views` owns those."""

    refusal: Callable[[Refusal], str]
    cause: Callable[[Cause, str | None], str]
    line: Callable[[Line], str]


@dataclass(frozen=True)
class Context:
    database: Database
    directory: Directory
    airflows: Mapping[str, AirflowClient]
    config: Callable[[], LiveConfig]
    words: Wording
    records: Records = field(default_factory=Records)
    readings: InFlight[Any] = field(default_factory=InFlight)
    last_readings: LRUCache[Hashable, RunSnapshot] = field(default_factory=lambda: LRUCache(ROWS_REMEMBERED, _rows))
    """Of the runs that have an open offer, by run, and without their stalls."""
    head_starts: TTLCache[str, Any] = field(
        default_factory=lambda: TTLCache(HEAD_STARTS, HEAD_START_SECONDS, time.monotonic)
    )
    """By offer id. One that was begun longer ago is too old to release on."""

    def policy_of(self, offer: Offer) -> Policy | None:
        return deciding_policy(self.config().policy, offer.target)

    def airflow_of(self, offer: Offer) -> AirflowClient:
        if offer.airflow not in self.airflows:
            raise AirflowDenied(f"The config no longer has [airflow.{offer.airflow}].")
        return self.airflows[offer.airflow]

    async def offer(self, offer_id: str) -> Offer | None:
        async with self.database.read() as session:
            return await session.get(Offer, offer_id)


def _rows(snapshot: RunSnapshot) -> int:
    return 1 + len(snapshot.instances) + sum(len(manifest.graph.nodes) for manifest in snapshot.offers.values())


async def offers_where(
    session: AsyncSession, *conditions: ColumnElement[bool], limit: int | None = None
) -> list[Offer]:
    """Oldest run first."""
    query = select(Offer).where(*conditions).order_by(Offer.run_after, Offer.map_index, Offer.offered_at).limit(limit)
    return list((await session.scalars(query)).unique())


def release_owner(offer: Offer) -> str:
    """How this bot signs the offer's release record in Airflow."""
    return BY_BOT + offer.id
