"""What the passing of time does to offers."""

from datetime import UTC, datetime

from sqlalchemy import ColumnElement, select, update

from sectionbot.approvals.context import Context, offers_where
from sectionbot.approvals.notify.cards import announce
from sectionbot.approvals.observing import CARD_WITHOUT_END_AFTER
from sectionbot.approvals.transaction import Transaction, begin
from sectionbot.store.chunks import OFFERS_A_TRANSACTION
from sectionbot.store.states import OPEN, State
from sectionbot.store.tables import Card, Offer


async def expire_and_announce(context: Context) -> None:
    now = datetime.now(UTC)
    expired = Offer.state.in_(OPEN) & (Offer.expires_at <= now)
    overdue = Offer.announced_at.is_(None) & (Offer.offered_at <= now - CARD_WITHOUT_END_AFTER)
    async with context.database.read() as session:
        if not await session.scalar(
            select(select(Offer.id).where(expired).exists() | select(Offer.id).where(overdue).exists())
        ):
            return
    async with begin(context) as tx:
        for offer in await offers_where(tx.session, expired, limit=OFFERS_A_TRANSACTION):
            await tx.close(offer, State.EXPIRED)
        for offer in await offers_where(tx.session, overdue, limit=OFFERS_A_TRANSACTION):
            await announce(tx, offer)


async def redraw_open_cards(tx: Transaction, *offers: ColumnElement[bool]) -> None:
    cards = select(Offer.card_id).where(Offer.state.in_(OPEN), *offers)
    await tx.session.execute(
        update(Card)
        .where(Card.id.in_(cards))
        .values(revision=Card.revision + 1, urgent=Card.urgent & Card.due_at.is_not(None), due_at=tx.now)
    )
