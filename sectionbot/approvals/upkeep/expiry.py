"""Expiring offers, and posting the cards of runs that take long to end."""

from datetime import UTC, datetime

from sqlalchemy import select

from sectionbot.approvals.closing import close
from sectionbot.approvals.context import Context
from sectionbot.approvals.lifecycle import Change
from sectionbot.approvals.notify.cards import CARD_WITHOUT_END_AFTER, announce
from sectionbot.approvals.transaction import begin
from sectionbot.store.chunks import OFFERS_A_TRANSACTION
from sectionbot.store.queries.offers import offers_where
from sectionbot.store.states import OPEN
from sectionbot.store.tables import Offer


async def expire_and_announce(context: Context) -> None:
    now = datetime.now(UTC)
    expired = Offer.state.in_(OPEN) & (Offer.expires_at <= now)
    overdue = Offer.announced_at.is_(None) & (Offer.offered_at <= now - CARD_WITHOUT_END_AFTER)
    async with context.database.query() as session:
        if not await session.scalar(
            select(select(Offer.id).where(expired).exists() | select(Offer.id).where(overdue).exists())
        ):
            return
    async with begin(context) as tx:
        for offer in await offers_where(tx.session, expired, limit=OFFERS_A_TRANSACTION):
            await close(tx, offer, Change.EXPIRE)
        for offer in await offers_where(tx.session, overdue, limit=OFFERS_A_TRANSACTION):
            await announce(tx, offer)
