"""One query tells which loops may have work, so that at rest they need not each ask every second."""

from datetime import UTC, datetime
from enum import StrEnum, auto

from sqlalchemy import exists, select

from sectionbot.store.base import NOW
from sectionbot.store.database import Database
from sectionbot.store.queries.closures import LACKS_CLOSURE
from sectionbot.store.queries.intents import IS_QUEUED
from sectionbot.store.queries.outbox import LACKS_LINK
from sectionbot.store.tables import Card, Intent, KeptVote, Notice, Offer, PermitRow


class Due(StrEnum):
    INTENTS = auto()
    CARDS = auto()
    NOTICES = auto()
    LINKS = auto()
    CLOSURES = auto()
    VOTES = auto()
    PERMITS = auto()


_CONDITIONS = {
    Due.INTENTS: IS_QUEUED,
    Due.CARDS: Card.is_due(NOW),
    Due.NOTICES: Notice.is_due(NOW),
    Due.LINKS: LACKS_LINK,
    Due.CLOSURES: LACKS_CLOSURE,
    Due.VOTES: KeptVote.due_at <= NOW,
    Due.PERMITS: PermitRow.due_at <= NOW,
}
TABLES_OF_WORK = (Intent, Card, Notice, Offer, KeptVote, PermitRow)
_QUERY = select(*(exists().where(condition) for condition in _CONDITIONS.values()))


async def what_is_due(database: Database) -> set[Due]:
    [found] = await database.rows(_QUERY, now=datetime.now(UTC))
    return {work for work, is_due in zip(_CONDITIONS, found, strict=True) if is_due}
