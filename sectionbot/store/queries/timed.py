"""One query tells what the passing of time can affect, so that at rest the timers need no other."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, bindparam, exists, select

from sectionbot.store.base import NOW, UtcDateTime
from sectionbot.store.database import Database
from sectionbot.store.queries.freezes import IS_ACTIVE
from sectionbot.store.states import OPEN
from sectionbot.store.tables import Delegation, Offer


@dataclass(frozen=True)
class Timed:
    """Each field says whether there are any."""

    expired_offers: bool
    overdue_cards: bool
    active_freezes: bool
    delegations: bool


def has_expired(now: datetime | ColumnElement[datetime]) -> ColumnElement[bool]:
    return Offer.state.in_(OPEN) & (Offer.expires_at <= now)


def unannounced_since(time: datetime | ColumnElement[datetime]) -> ColumnElement[bool]:
    return Offer.announced_at.is_(None) & (Offer.offered_at <= time)


_QUERY = select(
    exists().where(has_expired(NOW)),
    exists().where(unannounced_since(bindparam("overdue_since", type_=UtcDateTime))),
    exists().where(IS_ACTIVE),
    exists(Delegation.policy),
)


async def what_is_timed(database: Database, now: datetime, overdue_since: datetime) -> Timed:
    [found] = await database.rows(_QUERY, now=now, overdue_since=overdue_since)
    return Timed(*found)
