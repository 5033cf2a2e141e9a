"""What the passing of time does to offers."""

from datetime import UTC, datetime

from sqlalchemy import ColumnElement, select, update

from sectionbot.approvals.announcing import announce
from sectionbot.approvals.desk import Desk, offers_where
from sectionbot.approvals.ledger import Ledger, open_ledger
from sectionbot.approvals.observing import CARD_WITHOUT_END_AFTER
from sectionbot.store.chunks import OFFERS_A_TRANSACTION
from sectionbot.store.states import OPEN, State
from sectionbot.store.tables import Card, Offer


async def expire_and_announce(desk: Desk) -> None:
    now = datetime.now(UTC)
    expired = Offer.state.in_(OPEN) & (Offer.expires_at <= now)
    overdue = Offer.announced_at.is_(None) & (Offer.offered_at <= now - CARD_WITHOUT_END_AFTER)
    async with desk.database.read() as session:
        if not await session.scalar(
            select(select(Offer.id).where(expired).exists() | select(Offer.id).where(overdue).exists())
        ):
            return
    async with open_ledger(desk) as ledger:
        for offer in await offers_where(ledger.session, expired, limit=OFFERS_A_TRANSACTION):
            await ledger.close(offer, State.EXPIRED)
        for offer in await offers_where(ledger.session, overdue, limit=OFFERS_A_TRANSACTION):
            await announce(ledger, offer)


async def redraw_open_cards(ledger: Ledger, *offers: ColumnElement[bool]) -> None:
    cards = select(Offer.card_id).where(Offer.state.in_(OPEN), *offers)
    await ledger.session.execute(
        update(Card)
        .where(Card.id.in_(cards))
        .values(revision=Card.revision + 1, urgent=Card.urgent & Card.due_at.is_not(None), due_at=ledger.now)
    )
