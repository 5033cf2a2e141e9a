"""One query tells which loops may have work, so that at rest they need not each ask every second."""

from datetime import UTC, datetime
from enum import StrEnum, auto

from sqlalchemy import bindparam, exists, select

from sectionbot.store.base import UtcDateTime
from sectionbot.store.database import Database
from sectionbot.store.queries.closures import LACKS_CLOSURE
from sectionbot.store.queries.outbox import LACKS_LINK
from sectionbot.store.tables import Card, KeptVote, Notice, PermitRow


class Due(StrEnum):
    CARDS = auto()
    NOTICES = auto()
    LINKS = auto()
    CLOSURES = auto()
    VOTES = auto()
    PERMITS = auto()


_NOW = bindparam("now", type_=UtcDateTime)
_CONDITIONS = {
    Due.CARDS: Card.is_due(_NOW),
    Due.NOTICES: Notice.is_due(_NOW),
    Due.LINKS: LACKS_LINK,
    Due.CLOSURES: LACKS_CLOSURE,
    Due.VOTES: KeptVote.due_at <= _NOW,
    Due.PERMITS: PermitRow.due_at <= _NOW,
}
_QUERY = select(*(exists().where(condition) for condition in _CONDITIONS.values()))


async def what_is_due(database: Database) -> set[Due]:
    async with database.query() as session:
        found = (await session.execute(_QUERY, {"now": datetime.now(UTC)})).one()
    return {work for work, is_due in zip(_CONDITIONS, found, strict=True) if is_due}
